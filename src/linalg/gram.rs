//! The Gram matrix AᴴA of a tall matrix A.

use super::blocked_sum::{BlockedSum, GROUP_DEPTH, Part, blocked_sum_len};
use super::eigh;
use super::row_blocks::{COPY_BLOCK_ROWS, RowBlockSource, read_rows};
use crate::arch::sqrt::sqrt;
use crate::base::error::InternalResult;
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::try_split;
use crate::base::workspace::{max, min, regions, saturating_mul};
use crate::kernel::{self, PaddedMatrix, padded_matrix_len};

regions! {
    struct GramRegions { gram, row_block, blocked_sum }
}

const fn plan_gram(rows: usize, cols: usize) -> GramRegions<usize> {
    GramRegions {
        gram: padded_matrix_len(cols, cols),
        row_block: saturating_mul(min(rows, COPY_BLOCK_ROWS), cols),
        blocked_sum: blocked_sum_len(saturating_mul(cols, cols), rows),
    }
}

/// The workspace for a Gram matrix and then for `vector_count` of its eigenvectors.
pub const fn gram_len(rows: usize, cols: usize, vector_count: usize) -> usize {
    let plan = plan_gram(rows, cols);
    let eigenpairs_len = eigh::eigenpairs_len(cols, min(cols, vector_count));
    max(plan.total_len(), plan.gram.saturating_add(eigenpairs_len))
}

/// Describes the Gram matrix of `scale_factor` A, whose upper triangle is at the start of a workspace.
#[derive(Clone, Copy)]
pub struct Gram<R> {
    pub scale_factor: R,
    /// ‖A‖
    pub norm: R,
}

/// Whether a matrix of this norm can be squared with no overflow and no significant underflow.
fn is_in_range<R: Real>(norm: R) -> bool {
    R::ONE / sqrt(R::ROOT_HUGE) <= norm && norm <= R::ROOT_HUGE
}

/// The power of two that brings `norm` to where the entries of the Gram matrix can be squared again.
fn compute_gram_scale_factor<R: Real>(norm: R) -> R {
    norm.compute_scale_factor(sqrt(R::ROOT_HUGE) * R::from_f32(0.5))
}

/// The factor by which to multiply a matrix of about this norm before squaring it. It is 1 if possible,
/// because the rows are then read in place.
pub fn choose_input_scale_factor<R: Real>(norm: R) -> R {
    if is_in_range(norm) { R::ONE } else { compute_gram_scale_factor(norm) }
}

/// The number of additions of block products that an entry goes through, with which its error grows.
pub fn count_additions(rows: usize) -> usize {
    rows.min(GROUP_DEPTH) / COPY_BLOCK_ROWS + rows / GROUP_DEPTH
}

impl<R: Real> Gram<R> {
    /// Returns `None` if the norm of `input_scale_factor` A is not finite or out of range.
    pub fn compute<T: Scalar<Real = R>>(
        a: &impl RowBlockSource<T>,
        input_scale_factor: R,
        work: &mut [T],
    ) -> InternalResult<Option<Self>> {
        let [rows, cols] = a.get_shape();
        let regions = plan_gram(rows, cols).split(work)?;
        let mut padded = PaddedMatrix::try_new(regions.gram, cols, cols)?;
        // `gemmt` is fastest on a row-major target.
        let mut gram = padded.as_matrix_mut().transpose();
        let mut sum = BlockedSum::new(gram.reborrow(), Part::Upper, regions.blocked_sum);
        let mut next_row = 0;
        while next_row < rows {
            let range = next_row..rows.min(next_row + GROUP_DEPTH);
            let block = read_rows(a, range, input_scale_factor, regions.row_block);
            next_row += block.rows().max(1);
            // Either solver then returns the rows of Vᴴ: `eigh` as columns, and Jacobi as rows.
            let block = if eigh::is_faster_than_jacobi(cols) { block } else { block.conjugate() };
            sum.add_product(block.adjoint(), block);
        }
        sum.finish();

        let norm = sqrt((0..cols).fold(R::ZERO, |trace, i| trace + gram.at(i, i).parts().0));
        if !is_in_range(norm) {
            return Ok(None);
        }
        // A matrix that was scaled on input is as near the target as the exponent range allows.
        let scale_factor =
            if input_scale_factor == R::ONE { compute_gram_scale_factor(norm) } else { R::ONE };
        eigh::fill_lower_triangle(gram.reborrow());
        kernel::scale(gram, T::from_re(scale_factor * scale_factor));
        let (scale_factor, norm) = (scale_factor * input_scale_factor, norm / input_scale_factor);
        Ok(Some(Self { scale_factor, norm }))
    }

    /// Returns the matrix that `compute` left in `work`, and the remaining workspace.
    pub fn split_matrix<T: Scalar>(
        self,
        cols: usize,
        work: &mut [T],
    ) -> InternalResult<(PaddedMatrix<'_, T>, &mut [T])> {
        let (gram, work) = try_split(work, padded_matrix_len(cols, cols))?;
        Ok((PaddedMatrix::try_new(gram, cols, cols)?, work))
    }
}
