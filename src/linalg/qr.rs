//! The R factor of a tall matrix by sequential TSQR: each block of rows is stacked under R and refactored.

use super::row_blocks::RowBlockSource;
use crate::base::error::InternalResult;
use crate::base::scalar::Scalar;
use crate::base::tuning::TUNING;
use crate::base::workspace::{max, min, regions, saturating_mul};
use crate::kernel::{self, PaddedMatrix, padded_matrix_len};
use crate::tensor::MatMut;

/// The blocks that are merged into one R. Merging those in a second level bounds the rounding error.
const GROUP_BLOCK_COUNT: usize = 64;

regions! {
    struct TsqrRegions {
        /// R above a block of rows.
        stacked,
        /// The R of the completed groups.
        completed_r,
    }
}

const fn count_stacked_rows(rows: usize, cols: usize, block_rows: usize) -> usize {
    min(rows, cols.saturating_add(max(cols, block_rows)))
}

const fn plan_tsqr(rows: usize, cols: usize, block_rows: usize) -> TsqrRegions<usize> {
    let has_groups = rows > GROUP_BLOCK_COUNT * block_rows;
    TsqrRegions {
        stacked: padded_matrix_len(count_stacked_rows(rows, cols, block_rows), cols),
        completed_r: if has_groups { saturating_mul(cols, cols) } else { 0 },
    }
}

/// The workspace of `compute_tsqr_r`, where `block_rows` is the source's `TSQR_BLOCK_ROWS`.
pub const fn tsqr_len(rows: usize, cols: usize, block_rows: usize) -> usize {
    plan_tsqr(rows, cols, block_rows).total_len()
}

/// Returns a matrix whose top square is R Pᵀ, for the pivoted QR `scale_factor` A P = Q R. The trailing
/// rows are zero once no column of A has a remaining norm of `min_pivot`.
#[inline(always)]
pub fn compute_tsqr_r<'a, T: Scalar, A: RowBlockSource<T>>(
    a: &A,
    scale_factor: T::Real,
    min_pivot: T::Real,
    work: &'a mut [T],
) -> InternalResult<PaddedMatrix<'a, T>> {
    let [rows, cols] = a.get_shape();
    let regions = plan_tsqr(rows, cols, A::TSQR_BLOCK_ROWS).split(work)?;
    let stacked_rows = count_stacked_rows(rows, cols, A::TSQR_BLOCK_ROWS);
    let mut stacked = PaddedMatrix::try_new(regions.stacked, stacked_rows, cols)?;
    let (mut next_row, mut block_count) = (0, 0);
    while next_row < rows {
        let r_rows = if next_row == 0 { 0 } else { cols };
        let block_rows = (stacked_rows - r_rows).min(rows - next_row);
        let block = stacked.as_matrix_mut().row_range(r_rows..r_rows + block_rows);
        a.copy_rows(block, next_row, scale_factor);
        (next_row, block_count) = (next_row + block_rows, block_count + 1);
        let is_last = next_row == rows;
        let min_pivot = if is_last { min_pivot * scale_factor } else { T::Real::ZERO };
        stacked.factor_qr_pivoted(r_rows + block_rows, min_pivot);

        if TUNING.use_two_level_sums
            && block_count > GROUP_BLOCK_COUNT
            && (block_count % GROUP_BLOCK_COUNT == 1 || is_last)
        {
            let completed_r = MatMut::dense(regions.completed_r, cols, cols).transpose();
            if block_count > GROUP_BLOCK_COUNT + 1 {
                let below_r = stacked.as_matrix_mut().row_range(cols..2 * cols);
                kernel::copy(below_r, completed_r.view(), T::Real::ONE);
                stacked.factor_qr_pivoted(2 * cols, T::Real::ZERO);
            }
            if !is_last {
                let r = stacked.as_matrix_mut().row_range(0..cols);
                kernel::copy(completed_r, r.view(), T::Real::ONE);
                kernel::fill_zero(r);
            }
        }
    }
    Ok(stacked)
}
