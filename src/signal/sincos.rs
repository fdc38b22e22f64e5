//! The complex exponential. libm's `sinf` computes in `f64`, which a Cortex-M4 does not have.

use crate::arch::divide::divide;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::{Real, Scalar};
use crate::tensor::MatMut;

/// exp(2πi · `numerator` / `denominator`) for `numerator >= 0`. It is exact at multiples of π/2.
#[inline(never)]
pub fn sincos_2pi<T: Scalar>(numerator: T::Real, denominator: T::Real) -> T {
    let (one, quarter_period) = (T::Real::ONE, denominator * T::Real::from_f32(0.25));
    let quadrant = (numerator / quarter_period + T::Real::from_f32(0.5)).to_usize();
    let angle =
        (numerator - T::Real::from_usize(quadrant) * quarter_period) / denominator * T::Real::TAU;
    // The Taylor series, which reach the precision of the type for |angle| <= π/4.
    let term_count = if size_of::<T::Real>() == size_of::<f32>() { 5 } else { 9 };
    let (mut cos, mut sin, square) = (one, one, angle * angle);
    for k in (1..=term_count).rev() {
        cos = one - cos * divide(square, T::Real::from_usize((2 * k - 1) * 2 * k));
        sin = one - sin * divide(square, T::Real::from_usize(2 * k * (2 * k + 1)));
    }
    let sin = sin * angle;
    let point = if quadrant & 1 == 0 { T::from_parts(cos, sin) } else { T::from_parts(-sin, cos) };
    if quadrant & 2 == 0 { point } else { -point }
}

/// Sets entry n of `column` to `first` times the product of `compute_factor(k)` over the set bits k of n. For a
/// table of phasors, that takes one product for each entry, and the rounding error grows only as log n.
#[inline(always)]
pub fn fill_subset_products<T: Scalar>(
    column: &mut MatMut<'_, T>,
    first: T,
    mut compute_factor: impl FnMut(u32) -> T,
) {
    let len = column.rows();
    if len > 0 {
        column.set(0, 0, first);
    }
    for bit in 0..usize::BITS - len.saturating_sub(1).leading_zeros() {
        let (factor, start) = (compute_factor(bit), 1 << bit);
        for n in 0..(len - start).min(start) {
            column.set(start + n, 0, column.at(n, 0) * factor);
        }
        poll_interrupt(start);
    }
}
