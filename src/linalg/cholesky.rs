//! The Cholesky factorization of small normal equations.

use super::triangular::{Triangle, solve_triangular};
use crate::arch::sqrt::sqrt;
use crate::base::scalar::{Real, Scalar};
use crate::tensor::{MatMut, MatRef};

/// Replaces the lower triangle of `gram`, a Gram matrix of unit vectors, by L with LLᴴ = `gram` + δI.
/// The ridge δ is at rounding level, and keeps L invertible if the vectors are linearly dependent.
#[inline(never)]
pub fn factor_cholesky<T: Scalar>(gram: &mut MatMut<'_, T>) {
    let ridge = T::Real::EPSILON * T::Real::from_usize(4 * gram.rows());
    for j in 0..gram.rows() {
        let mut inverse_diagonal = T::Real::ZERO;
        for i in j..gram.rows() {
            let mut entry = (0..j)
                .fold(gram.at(i, j), |sum, k| sum - gram.at(i, k) * gram.at(j, k).conj_if(true));
            if i == j {
                let pivot = (entry.parts().0 + ridge).clamp_min(ridge);
                (entry, inverse_diagonal) = (T::from_re(pivot), T::Real::ONE / sqrt(pivot));
            }
            gram.set(i, j, entry.mul_real(inverse_diagonal));
        }
    }
}

/// Replaces each row z of `rows` by the solution f of LLᴴ f = z, where L is `factor`.
#[inline(never)]
pub fn solve_cholesky_rows<T: Scalar>(factor: &MatRef<'_, T>, rows: &mut MatMut<'_, T>) {
    let mut columns = rows.reborrow().transpose();
    solve_triangular(factor, Triangle::Lower, &mut columns);
    solve_triangular(&factor.adjoint(), Triangle::Upper, &mut columns);
}
