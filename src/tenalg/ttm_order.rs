//! The order of a chain of tensor-times-matrix (TTM) products, and the buffers that it needs.

use crate::base::workspace::{max, regions, saturating_mul};
use crate::tensor::shape::{count_entries, div_rem, get_size};

/// A set of modes, one bit for each.
pub type ModeSet = u32;

pub const fn get_mode_bit(mode: usize) -> ModeSet {
    1u32.wrapping_shl(mode as u32)
}

regions! {
    /// Two buffers that receive the products of a chain alternately.
    pub struct TtmBuffers { first, second }
}

impl TtmBuffers<usize> {
    pub const EMPTY: Self = Self { first: 0, second: 0 };

    /// Extends the plan to hold product number `step`, which has `len` entries.
    pub const fn reserve(&mut self, step: usize, len: usize) {
        let buffer = if step.is_multiple_of(2) { &mut self.first } else { &mut self.second };
        *buffer = max(*buffer, len);
    }
}

/// An iterator over the modes, in the order that keeps the intermediate tensors smallest: by the ratio of
/// the output size to the input size.
#[derive(Clone, Copy)]
pub struct TtmOrder<'a> {
    input_dims: &'a [usize],
    output_dims: &'a [usize],
    /// The modes whose output size is 1, whatever `output_dims` says.
    sliced_modes: ModeSet,
    /// The modes that are done or excluded.
    skipped_modes: ModeSet,
    /// The number of entries after the products so far.
    pub entry_count: usize,
}

impl<'a> TtmOrder<'a> {
    pub const fn new(input_dims: &'a [usize], output_dims: &'a [usize]) -> Self {
        let entry_count = count_entries(input_dims);
        Self { input_dims, output_dims, sliced_modes: 0, skipped_modes: 0, entry_count }
    }

    /// Excludes `mode`, which keeps its input size.
    pub const fn skip_mode(self, mode: usize) -> Self {
        Self { skipped_modes: self.skipped_modes | get_mode_bit(mode), ..self }
    }

    pub const fn slice_modes(self, sliced_modes: ModeSet) -> Self {
        Self { sliced_modes, ..self }
    }

    const fn get_output_size(&self, mode: usize) -> usize {
        if self.sliced_modes & get_mode_bit(mode) == 0 {
            get_size(self.output_dims, mode)
        } else {
            1
        }
    }

    pub const fn is_done(&self) -> bool {
        self.skipped_modes.count_ones() as usize >= self.input_dims.len()
    }

    /// `Iterator::next`, as a `const fn`.
    pub const fn take_next_mode(&mut self) -> Option<usize> {
        let (mut best, mut mode) = (None, 0);
        while mode < self.input_dims.len() {
            let has_lower_ratio = match best {
                Some(best) => {
                    saturating_mul(self.get_output_size(mode), get_size(self.input_dims, best))
                        < saturating_mul(self.get_output_size(best), self.input_dims[mode])
                }
                None => true,
            };
            if self.skipped_modes & get_mode_bit(mode) == 0 && has_lower_ratio {
                best = Some(mode);
            }
            mode += 1;
        }
        if let Some(mode) = best {
            self.skipped_modes |= get_mode_bit(mode);
            let fiber_count = div_rem(self.entry_count, get_size(self.input_dims, mode)).0;
            self.entry_count = saturating_mul(fiber_count, self.get_output_size(mode));
        }
        best
    }

    /// The buffers for the remaining products. Unless `includes_last`, the last one is written elsewhere.
    pub const fn plan_buffers(mut self, includes_last: bool) -> TtmBuffers<usize> {
        let (mut buffers, mut step) = (TtmBuffers::EMPTY, 0);
        while self.take_next_mode().is_some() && (includes_last || !self.is_done()) {
            buffers.reserve(step, self.entry_count);
            step += 1;
        }
        buffers
    }
}

impl Iterator for TtmOrder<'_> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        self.take_next_mode()
    }
}
