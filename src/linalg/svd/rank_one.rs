//! The best rank-one approximation, by power iteration with no workspace.

use crate::base::scalar::{Real, Scalar};
use crate::kernel::{self, Update, gemm};
use crate::linalg::orthonormalize::orthonormalize;
use crate::tensor::{MatMut, MatRef};

/// The result only initializes another iteration, so slow convergence is not waited for.
const MAX_ITERATIONS: usize = 24;
/// A relative increase of the singular value, in units of ε, that is only rounding error.
const MIN_INCREASE: f32 = 16.0;

/// Writes the columns for which `a` ≈ `left` `right`ᵀ and ‖`left`‖ = 1, starting from the largest column.
#[inline(never)]
pub fn approximate_rank_one<T: Scalar>(
    a: &MatRef<'_, T>,
    left: &mut MatMut<'_, T>,
    right: &mut MatMut<'_, T>,
) {
    let mut largest = (0, T::Real::ZERO);
    (0..a.cols()).for_each(|j| kernel::update_argmax(&mut largest, j, kernel::norm(a.col(j))));
    kernel::copy(left.reborrow(), a.col(largest.0), T::Real::ONE);
    let min_ratio = T::Real::ONE + T::Real::EPSILON * T::Real::from_f32(MIN_INCREASE);
    let mut previous_value = T::Real::ZERO;
    for iteration in 1.. {
        orthonormalize(left.reborrow(), 0);
        gemm(right.reborrow().transpose(), Update::Assign, left.view().adjoint(), *a);
        let value = kernel::norm(right.view());
        if iteration == MAX_ITERATIONS || value <= previous_value * min_ratio {
            return;
        }
        gemm(left.reborrow(), Update::Assign, *a, right.view().conjugate());
        previous_value = value;
    }
}
