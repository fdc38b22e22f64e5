//! The result, limits and tolerances that the Jacobi kernels share.

use crate::arch::sqrt::sqrt;
use crate::base::scalar::{Real, Scalar};
use crate::tensor::MatMut;

/// Mutually orthogonal rows, unsorted. There may be more rows than columns, and a row whose squared
/// norm is below `TINY` counts as zero.
pub struct OrthogonalRows<'a, T: Scalar> {
    pub rows: MatMut<'a, T>,
    pub squared_norms: &'a mut [T::Real],
    pub converged: bool,
}

/// The iteration limit. Preconditioned matrices take about seven sweeps.
pub const MAX_SWEEPS: usize = 40;

/// The maximum number of rotations of a vector between rescalings. Each can double its stored squared
/// norm, which starts at about `HUGE`.
pub const fn get_rescale_interval<R: Real>() -> usize {
    if size_of::<R>() == size_of::<f32>() { 22 } else { 64 }
}

/// The squared cosine at or below which two vectors of `len` entries count as orthogonal.
#[inline(always)]
pub fn compute_orthogonality_tol<R: Real>(len: usize) -> R {
    R::EPSILON * R::EPSILON * sqrt(R::from_usize(len)) * R::from_f32(0.5)
}

/// The squared angle of a rotation whose second-order effect on other pairs is below rounding. A whole
/// sweep of such rotations ends the iteration, with no further sweep to check it.
#[inline(always)]
pub fn get_convergence_tol<R: Real>() -> R {
    R::EPSILON
}

/// Whether a row of this squared norm counts as zero.
#[inline(always)]
pub fn is_underflow<R: Real>(squared_norm: R) -> bool {
    squared_norm < R::TINY + R::TINY
}

/// The factor that turns A v into the left singular vector of `value`, or 0 if `value` is 0.
#[inline(always)]
pub fn compute_left_vector_factor<R: Real>(value: R, largest_value: R) -> R {
    // The rounding error of A v, divided by a smaller value, could overflow when it is squared.
    let min_divisor = (largest_value * (R::ONE / R::ROOT_HUGE)).clamp_min(R::TINY);
    let inverse = R::ONE / value.clamp_min(min_divisor).clamp_max(R::HUGE);
    if value > R::ZERO { inverse } else { value }
}
