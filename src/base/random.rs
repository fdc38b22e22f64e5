//! Pseudo-random numbers, the same on every target.

use super::scalar::{Real, Scalar};

/// A linear congruential generator. Its high bits are good enough to start an iteration or pick a pivot.
pub struct Lcg(pub u32);

impl Lcg {
    #[inline(always)]
    pub fn draw_bits(&mut self) -> u32 {
        self.0 = self.0.wrapping_mul(0x2c92_77b5).wrapping_add(0xac56_4b05);
        self.0
    }

    /// A value in [0, 1).
    pub fn draw_uniform<R: Real>(&mut self) -> R {
        R::from_usize((self.draw_bits() >> 16) as usize) * R::from_f32(1.0 / 65536.0)
    }

    /// Sets each part of each entry to a value in [-0.5, 0.5).
    #[inline(never)]
    pub fn fill<T: Scalar>(&mut self, entries: &mut [T]) {
        for part in super::scalar::cast_to_reals(entries) {
            *part = self.draw_uniform::<T::Real>() - T::Real::from_f32(0.5);
        }
    }
}
