//! Orthonormalization and basis completion.

use crate::arch::sqrt::sqrt;
use crate::base::error::InternalResult;
use crate::base::scalar::{Real, Scalar};
use crate::base::tuning::TUNING;
use crate::base::workspace::{min, regions, saturating_mul};
use crate::kernel::{self, PaddedMatrix, Update, gemm, gemmt};
use crate::tensor::{MatMut, MatRef, split_blocks};

/// The criterion of Daniel, Gragg, Kaufman and Stewart: a unit vector that keeps about 1/√2 of its norm in a
/// Gram–Schmidt pass is orthogonal to rounding error.
const MIN_RETAINED_NORM: f32 = 0.7;
/// Two passes suffice, unless the vector is below the rounding error of its projection.
const MAX_GRAM_SCHMIDT_PASSES: usize = 4;

/// Makes `column` a unit vector orthogonal to the orthonormal `basis`. Returns false if the sine of its
/// angle to the basis is at most `min_sine`.
pub fn extend_basis<T: Scalar>(
    basis: &MatRef<'_, T>,
    column: &mut MatMut<'_, T>,
    min_sine: T::Real,
) -> bool {
    for pass in 0..=MAX_GRAM_SCHMIDT_PASSES {
        let norm = kernel::norm(column.view());
        if norm <= if pass == 1 { min_sine } else { T::Real::ZERO } {
            break;
        }
        // The next pass completes the normalization of a column whose norm is below `TINY`.
        kernel::scale(column.reborrow(), T::from_re(T::Real::ONE / norm.clamp_min(T::Real::TINY)));
        if pass > 0 && norm >= T::Real::from_f32(MIN_RETAINED_NORM) {
            return true;
        }
        kernel::subtract_projection(column, basis);
    }
    false
}

/// Orthonormalizes the columns from `first_col` on, in order; those before it are orthonormal. A linearly
/// dependent column is replaced by a coordinate axis.
pub fn orthonormalize<T: Scalar>(mut q: MatMut<'_, T>, first_col: usize) {
    for j in first_col..q.cols() {
        let (basis, mut column) = q.split_at_col(j);
        if !extend_basis(&basis, &mut column, T::Real::ZERO) {
            write_independent_axis(&basis, &mut column);
            extend_basis(&basis, &mut column, T::Real::ZERO);
        }
    }
}

/// The squared row norms of j orthonormal columns sum to j, so one of any 2j + 1 is below 1/2.
#[inline(never)]
fn write_independent_axis<T: Scalar>(basis: &MatRef<'_, T>, column: &mut MatMut<'_, T>) {
    let (mut axis, mut min_leverage) = (0, T::Real::MAX);
    for i in 0..basis.rows().min(2 * basis.cols() + 1) {
        let leverage = (0..basis.cols()).fold(T::Real::ZERO, |sum, k| sum + basis.at(i, k).abs2());
        if leverage < min_leverage {
            (axis, min_leverage) = (i, leverage);
        }
    }
    kernel::fill_zero(column.reborrow());
    column.set(axis, 0, T::ONE);
}

/// `orthonormalize`, but faster on columns that are nearly orthonormal.
pub fn reorthonormalize<T: Scalar>(
    mut q: MatMut<'_, T>,
    first_col: usize,
    work: &mut [T],
) -> InternalResult<()> {
    let orthonormal_count = refine_orthonormality(q.reborrow(), first_col, work)?;
    orthonormalize(q, orthonormal_count);
    Ok(())
}

/// Completes the first `rank` columns of the square `q`, which are orthonormal, to a unitary matrix. The
/// nonzero rows of the R factor of the projector I − QQᴴ are orthonormal. `work` holds a `PaddedMatrix`
/// of that order.
pub fn complete_unitary<T: Scalar>(
    q: MatMut<'_, T>,
    rank: usize,
    work: &mut [T],
) -> InternalResult<()> {
    let (order, basis) = (q.cols(), q.view().col_range(0..rank));
    let mut padded = PaddedMatrix::try_new(work, order, order)?;
    let mut projector = padded.as_matrix_mut();
    kernel::fill_zero(projector.reborrow());
    (0..order).for_each(|i| projector.set(i, i, T::ONE));
    gemm(projector, Update::Subtract, basis, basis.adjoint());
    padded.factor_qr_pivoted(order, T::Real::from_f32(0.5) / T::Real::from_usize(order));
    let complement = padded.as_matrix_mut().into_view().row_range(0..order - rank).adjoint();
    kernel::copy(q.col_range(rank..order), complement, T::Real::ONE);
    Ok(())
}

/// The rows of Q that are updated at a time, through a copy.
const REFINEMENT_BLOCK_ROWS: usize = 96;
/// The refinement converges quadratically for columns whose error is below this bound.
const MAX_REFINABLE_ERROR: f32 = 0.25;
const MAX_REFINEMENT_STEPS: usize = 8;

regions! {
    struct RefinementRegions { error, row_block }
}

const fn plan_refinement(rows: usize, cols: usize) -> RefinementRegions<usize> {
    RefinementRegions {
        error: saturating_mul(cols, cols),
        row_block: saturating_mul(min(rows, REFINEMENT_BLOCK_ROWS), cols),
    }
}

/// The workspace of `reorthonormalize` and `refine_orthonormality`.
pub const fn reorthonormalize_len(rows: usize, cols: usize) -> usize {
    plan_refinement(rows, cols).total_len()
}

/// Orthonormalizes nearly orthonormal columns from `first_col` on with matrix products. For QᴴQ = I + E, a
/// step is Q ← Q (I − triu(E)) with the diagonal of E halved. Returns the number of leading columns that
/// are then orthonormal.
pub fn refine_orthonormality<T: Scalar>(
    mut q: MatMut<'_, T>,
    first_col: usize,
    work: &mut [T],
) -> InternalResult<usize> {
    if !TUNING.use_gemm_orthonormalization {
        return Ok(first_col);
    }
    let regions = plan_refinement(q.rows(), q.cols()).split(work)?;
    let half = T::Real::from_f32(0.5);
    let is_refinable = |error_norm: T::Real| error_norm <= T::Real::from_f32(MAX_REFINABLE_ERROR);
    let mut end_col = q.cols();
    for _ in 0..MAX_REFINEMENT_STEPS {
        if end_col <= first_col {
            break;
        }
        let mut error = MatMut::dense(regions.error, end_col, end_col - first_col);
        let active = q.view().col_range(0..end_col);
        let refined = active.col_range(first_col..end_col);
        gemmt(error.reborrow(), Update::Assign, active.adjoint(), refined);
        for j in 0..end_col - first_col {
            let diagonal = error.at(first_col + j, j).parts().0 - T::Real::ONE;
            error.set(first_col + j, j, T::from_re(diagonal * half));
            (0..j).for_each(|k| error.set(first_col + j, k, T::ZERO));
        }
        let error_norm = kernel::norm(error.view());
        if error_norm <= T::Real::EPSILON * T::Real::from_usize(end_col) * half {
            return Ok(end_col);
        } else if !is_refinable(error_norm) {
            end_col = (first_col..end_col)
                .find(|j| !is_refinable(kernel::norm(error.view().col(j - first_col))))
                .unwrap_or(end_col);
            if end_col == first_col {
                break;
            }
        }
        let error = error.view().row_range(0..end_col).col_range(0..end_col - first_col);
        for rows in split_blocks(q.rows(), REFINEMENT_BLOCK_ROWS) {
            let block = q.reborrow().row_range(rows).col_range(0..end_col);
            let mut block_copy = MatMut::dense_like(regions.row_block, block.view());
            kernel::copy(block_copy.reborrow(), block.view(), T::Real::ONE);
            gemm(block.col_range(first_col..end_col), Update::Subtract, block_copy.view(), error);
        }
        if error_norm <= sqrt(T::Real::EPSILON * half) {
            return Ok(end_col);
        }
    }
    Ok(first_col)
}
