//! Decodes a fuzzer's bytes into shapes, strides and values.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tenslet::{Real, Scalar};

/// No array is longer than this, whatever a routine requires.
pub const MAX_LEN: usize = 1 << 18;
const EXTREME_SIZES: [usize; 6] = [0, 33, 1 << 31, 1 << 32, usize::MAX / 2, usize::MAX];

#[derive(Clone)]
pub struct Source<'a> {
    bytes: &'a [u8],
    max_entry_count: usize,
}

pub fn count_entries(dims: &[usize]) -> usize {
    dims.iter().fold(1, |count, &size| size.saturating_mul(count))
}

impl<'a> Source<'a> {
    pub fn new(bytes: &'a [u8], max_entry_count: usize) -> Self {
        Self { bytes, max_entry_count }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// An index below `len`. It is 0 once the bytes are exhausted.
    pub fn draw_index(&mut self, len: usize) -> usize {
        let byte_count = (usize::BITS - len.saturating_sub(1).leading_zeros()).div_ceil(8) as usize;
        let bytes = self.bytes.split_off(..byte_count.min(self.bytes.len())).unwrap();
        bytes.iter().fold(0, |value, &byte| value << 8 | usize::from(byte)) % len.max(1)
    }

    pub fn choose<U: Copy>(&mut self, choices: &[U]) -> U {
        choices[self.draw_index(choices.len())]
    }

    pub fn draw_bool(&mut self) -> bool {
        self.draw_index(2) == 1
    }

    /// True with probability 1/64.
    pub fn is_rare(&mut self) -> bool {
        self.draw_index(64) == 63
    }

    /// A size from `min` to `max`, or rarely an extreme one.
    pub fn draw_size(&mut self, min: usize, max: usize) -> usize {
        if self.is_rare() {
            return self.choose(&EXTREME_SIZES);
        }
        min + self.draw_index(max.clamp(min, 300) + 1 - min)
    }

    /// The size of a mode, for a tensor that has `entry_count` entries in its other modes.
    pub fn draw_mode_size(&mut self, entry_count: usize) -> usize {
        let max = self.choose(&[4, 9, 20, 300]).min(self.max_entry_count / entry_count.max(1));
        self.draw_size(1, max)
    }

    pub fn draw_dims(&mut self) -> Vec<usize> {
        let order =
            if self.is_rare() { self.draw_index(34) } else { self.choose(&[3, 2, 4, 1, 5]) };
        let mut dims = vec![];
        for _ in 0..order {
            dims.push(self.draw_mode_size(count_entries(&dims)));
        }
        dims
    }

    pub fn draw_bond_ranks(&mut self, order: usize) -> Vec<usize> {
        let is_outer = |bond| bond == 0 || bond == order;
        (0..=order).map(|bond| self.draw_size(1, if is_outer(bond) { 1 } else { 6 })).collect()
    }

    /// A value near a limit of the type, or one that is negative or not finite.
    pub fn draw_special<R: Real>(&mut self) -> R {
        let large = [R::ROOT_HUGE, R::HUGE, R::MAX / R::from_f32(4096.0), R::MAX];
        match self.draw_index(4) {
            0 => self.choose(&[R::ONE, R::from_f32(1e-3), R::EPSILON, R::ZERO]),
            1 => self.choose(&large),
            2 => self.choose(&[R::ONE, R::EPSILON * R::from_f32(16.0)]) / self.choose(&large),
            _ => self.choose(&[-R::ONE, -R::ZERO, R::NAN, R::MAX + R::MAX]),
        }
    }

    pub fn draw_tolerance<R: Real>(&mut self) -> R {
        if self.is_rare() {
            return self.draw_special();
        }
        R::from_f32(self.choose(&[1e-8, 0.0, 1e-3, 0.3, 2.0]))
    }

    /// Random, low-rank, constant, sparse, integer or graded values at any scale, with some special ones.
    pub fn draw_values<T: Scalar>(&mut self, len: usize) -> Vec<T> {
        let (pattern, period) = (self.draw_index(8), 1 + self.draw_index(16));
        let scale = if self.draw_index(4) == 3 { self.draw_special() } else { T::Real::ONE };
        let mut rng = SmallRng::seed_from_u64(self.draw_index(256) as u64);
        let mut generate_part = |index: usize| {
            let noise = rng.random_range(-1.0..1.0f32);
            let value = match pattern {
                0 => noise,
                1 => (index as f32 / period as f32).sin(),
                2 => (index % period) as f32 + noise / 64.0,
                3 => 1.0,
                4 => f32::from(index.is_multiple_of(period)),
                5 => (2.0 * noise).round(),
                6 => noise * 0.01f32.powi((index % period) as i32),
                _ => noise * 1e-3f32.powi((index * period / len) as i32),
            };
            scale * T::Real::from_f32(value)
        };
        let mut values: Vec<_> = (0..len)
            .map(|index| T::from_parts(generate_part(index), generate_part(index)))
            .collect();
        while len > 0 && self.draw_index(4) == 3 {
            let (start, count) = (self.draw_index(len), self.choose(&[1, 1, 5, 100]));
            let part = self.draw_special();
            let special = self.choose(&[T::from_re(part), T::from_parts(T::Real::ONE, part)]);
            values[start..len.min(start + count)].fill(special);
        }
        values
    }

    /// Permuted, sliced, reversed or broadcast strides, rarely with an extreme one; or `None` for row-major.
    pub fn draw_strides(&mut self, dims: &[usize]) -> Option<Vec<isize>> {
        // A larger broadcast tensor would fit in memory, but exceed the timeout.
        if count_entries(dims) > 64 * self.max_entry_count || !self.draw_bool() {
            return None;
        }
        let mut remaining_modes: Vec<_> = (0..dims.len()).collect();
        let (mut strides, mut extent) = (vec![0; dims.len()], 1isize);
        while !remaining_modes.is_empty() {
            let mode = remaining_modes.remove(self.draw_index(remaining_modes.len()));
            let stride = extent.saturating_mul(self.choose(&[1, 1, 1, 2, -1, 0]));
            extent = stride
                .saturating_abs()
                .max(extent)
                .saturating_mul(dims[mode].min(MAX_LEN) as isize);
            let extremes = [isize::MIN, isize::MAX, 1 << 40, 512, 1];
            strides[mode] = if self.is_rare() { self.choose(&extremes) } else { stride };
        }
        Some(strides)
    }
}
