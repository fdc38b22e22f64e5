//! The singular values and right singular vectors of a tall matrix, and the left vectors from those.
//!
//! As in Drmač and Veselić, a pivoted QR reduces A to a square with graded rows, and one-sided Jacobi
//! orthogonalizes those rows, which leaves ΣVᴴ. Neither Q nor the rotations are stored: U is A V Σ⁻¹,
//! orthonormalized in order of decreasing singular value. That is backward stable, because the rounding
//! error of a column lies mostly in the span of the columns before it.

use crate::arch::sqrt::sqrt;
use crate::base::error::InternalResult;
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::base::workspace::{max, saturating_mul};
use crate::kernel::{self, PaddedMatrix};
use crate::linalg::eigh;
use crate::linalg::gram::Gram;
use crate::linalg::orthonormalize::{orthonormalize, reorthonormalize, reorthonormalize_len};
use crate::linalg::qr::compute_tsqr_r;
use crate::linalg::row_blocks::{LinearOperator, RowBlockSource};
use crate::tensor::MatMut;

/// The largest σ₁ / σⱼ at which column j of A V Σ⁻¹ is used without reorthonormalization.
const MAX_ORTHONORMAL_CONDITION: f32 = 8.0;

/// What to compute of an SVD.
#[derive(Clone, Copy)]
pub struct PartialSvdParams<R> {
    /// ‖A‖, or an upper bound of about its size.
    pub norm: R,
    /// Singular values below this may be returned as 0.
    pub min_value: R,
    pub vector_count: usize,
}

/// Σ and Vᴴ of a tall matrix, stored in the workspace that computed them.
pub struct PartialSvd<'a, T: Scalar> {
    /// The singular values in decreasing order: all of them, or at least one for each vector.
    pub values: &'a mut [T::Real],
    /// The norm of the singular values that are not in `values`.
    pub remaining_norm: T::Real,
    /// The leading rows of Vᴴ. Those of zero values are not set until `complete_vectors`.
    pub vh: MatMut<'a, T>,
    pub converged: bool,
    /// Whether the squared values have an absolute error of about ε σ₁².
    pub is_from_gram: bool,
}

impl<'a, T: Scalar> PartialSvd<'a, T> {
    /// Computes every value to high relative accuracy. `work` has `tsqr_len` elements, and
    /// `precondition_work` has `precondition_len` or none.
    pub fn from_qr(
        a: &impl RowBlockSource<T>,
        params: PartialSvdParams<T::Real>,
        work: &'a mut [T],
        precondition_work: &mut [T],
    ) -> InternalResult<Self> {
        let scale_factor = compute_qr_scale_factor(params.norm);
        let mut r = compute_tsqr_r(a, scale_factor, params.min_value, work)?;
        eigh::precondition_jacobi(
            r.as_matrix_mut().row_range(0..a.get_shape()[1]),
            precondition_work,
        )?;
        Ok(Self::from_r(r, scale_factor, params.vector_count))
    }

    /// Computes the SVD from the Gram matrix in `work`, which is faster than QR and less accurate. May
    /// return fewer vectors, if values are equal to that accuracy.
    pub fn from_gram(
        gram: Gram<T::Real>,
        cols: usize,
        vector_count: usize,
        work: &'a mut [T],
    ) -> InternalResult<Option<Self>> {
        let (mut matrix, work) = gram.split_matrix(cols, work)?;
        let mut svd = if eigh::is_faster_than_jacobi(cols) {
            let Some(eigh::Eigenpairs { values, remaining_trace, mut vectors }) =
                eigh::compute_leading_eigenpairs(matrix, vector_count.min(cols), work)?
            else {
                return Ok(None);
            };
            kernel::normalize_columns(vectors.reborrow());
            let (remaining_norm, vh) = (remaining_trace, vectors.transpose());
            Self { values, remaining_norm, vh, converged: true, is_from_gram: true }
        } else {
            matrix.factor_qr_pivoted(cols, T::Real::ZERO);
            Self { is_from_gram: true, ..Self::from_r(matrix, T::Real::ONE, vector_count) }
        };
        for value in svd.values.iter_mut().chain([&mut svd.remaining_norm]) {
            *value = sqrt(value.clamp_min(T::Real::ZERO)) / gram.scale_factor;
        }
        Ok(Some(svd))
    }

    /// Applies one-sided Jacobi to the R factor of a pivoted QR of `scale_factor` A, and sorts the rows by norm.
    pub fn from_r(r: PaddedMatrix<'a, T>, scale_factor: T::Real, vector_count: usize) -> Self {
        let orthogonal = r.orthogonalize_rows();
        let mut rows = orthogonal.rows;
        // There may be more rows than columns, some of them zero.
        let values = orthogonal.squared_norms;
        let mut unsorted = &mut *values;
        for i in 0..rows.cols() {
            let [first, others @ ..] = unsorted else { break };
            let mut largest = (i, *first);
            for (j, &other) in (i + 1..).zip(&*others) {
                kernel::update_argmax(&mut largest, j, other);
            }
            let (largest_index, largest_square) = largest;
            if largest_index > i {
                others.set_element(largest_index - i - 1, *first);
            }
            let is_zero = kernel::is_underflow(largest_square);
            *first = if is_zero { T::Real::ZERO } else { sqrt(largest_square) / scale_factor };
            if i < vector_count {
                rows.swap_rows(i, largest_index);
            }
            unsorted = others;
        }
        let values = values.get_range_mut(..rows.cols());
        let mut vh = rows.row_range(0..vector_count.min(values.len()));
        kernel::normalize_columns(vh.reborrow().transpose());
        let converged = orthogonal.converged;
        Self { values, remaining_norm: T::Real::ZERO, vh, converged, is_from_gram: false }
    }

    /// Sets the rows of `vh` that belong to zero values to an orthonormal completion.
    pub fn complete_vectors(&mut self) {
        complete_vectors(self.values, &mut self.vh)
    }

    pub fn get_largest_value(&self) -> T::Real {
        self.values.get_element(0)
    }

    /// The number of values above `rcond` σ₁.
    pub fn count_values_above(&self, rcond: T::Real) -> usize {
        count_values_above(self.values, rcond)
    }

    /// Writes the leading left singular vectors to `u`. `work` has `left_vectors_len` elements.
    pub fn compute_left_vectors(
        &self,
        a: &impl LinearOperator<T>,
        mut u: MatMut<'_, T>,
        work: &mut [T],
    ) -> InternalResult<()> {
        let mut scaled_v = MatMut::dense(work, self.vh.cols(), u.cols());
        for (j, &value) in self.values.iter().enumerate().take(scaled_v.cols()) {
            let factor = kernel::compute_left_vector_factor(value, self.get_largest_value());
            scaled_v
                .col(j)
                .map_column_from(self.vh.view().adjoint().col(j), |entry| entry.mul_real(factor));
        }
        a.multiply(u.reborrow(), scaled_v.view());
        // The error is larger if V is from a Gram matrix.
        let orthonormal_count = match self.is_from_gram {
            true => 0,
            false => count_orthonormal_columns(self.values, self.vh.cols()),
        };
        reorthonormalize(u, orthonormal_count, work)
    }
}

/// Sets the rows of `vh` that belong to zero `values` to an orthonormal completion.
#[inline(never)]
pub fn complete_vectors<T: Scalar>(values: &[T::Real], vh: &mut MatMut<'_, T>) {
    let (rank, vector_count) = (count_values_above(values, T::Real::ZERO), vh.rows());
    if rank < vector_count {
        kernel::fill_zero(vh.reborrow().row_range(rank..vector_count));
        orthonormalize(vh.reborrow().transpose(), rank);
        kernel::normalize_columns(vh.reborrow().transpose().col_range(rank..vector_count));
    }
}

/// The number of `values` above `rcond` times the first.
#[inline(never)]
pub fn count_values_above<R: Real>(values: &[R], rcond: R) -> usize {
    let threshold = rcond * values.get_element(0);
    values.iter().take_while(|&&value| value > threshold).count()
}

/// The number of leading columns of A V Σ⁻¹ that are orthonormal to a small multiple of `cols` ε. The error
/// of column j is ε σ₁ / σⱼ.
pub fn count_orthonormal_columns<R: Real>(values: &[R], cols: usize) -> usize {
    let max_condition =
        (R::from_usize(cols) * R::from_f32(0.5)).clamp_max(R::from_f32(MAX_ORTHONORMAL_CONDITION));
    let largest = values.get_element(0);
    let is_in_range = R::TINY * max_condition <= largest && largest <= R::HUGE;
    if is_in_range { count_values_above(values, R::ONE / max_condition) } else { 0 }
}

/// Scales a matrix to the top of the exponent range, where the squares of its smallest values do not underflow.
#[inline(always)]
pub fn compute_qr_scale_factor<R: Real>(norm: R) -> R {
    norm.compute_scale_factor(R::ROOT_HUGE)
}

pub const fn left_vectors_len(rows: usize, cols: usize, vector_count: usize) -> usize {
    max(saturating_mul(cols, vector_count), reorthonormalize_len(rows, vector_count))
}

/// The ratio to σ₁ up to which a singular value counts as rounding error.
pub fn compute_default_rcond<R: Real>(rows: usize, cols: usize) -> R {
    R::EPSILON * R::from_f32(4.0) * sqrt(R::from_usize(rows.max(cols)))
}
