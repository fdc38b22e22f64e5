//! The working copy on which Householder reflections and Jacobi rotations operate.

use crate::arch::lanes::MAX_LANES;
use crate::base::error::{InternalError, InternalResult};
use crate::base::scalar::{Scalar, cast_to_reals};
use crate::base::slices::SliceAccess;
use crate::base::workspace::{max, round_up, saturating_mul};
use crate::tensor::MatMut;

/// A column-major matrix with `rows >= cols`, whose columns are aligned and padded to whole registers.
/// The padding is that of the widest register on every target, so that a workspace has the same length
/// everywhere. It is uninitialized, and no kernel computes with it.
///
/// The kernels rely on the invariants of the fields for memory safety.
pub struct PaddedMatrix<'a, T> {
    /// `stride * cols` elements.
    pub(super) entries: &'a mut [T],
    /// At least `SCRATCH_COLUMN_COUNT * pad_len(cols)` elements.
    pub(super) column_scratch: &'a mut [T],
    /// A multiple of `MAX_LANES` that is at least `rows` and `pad_len(cols)`.
    pub(super) stride: usize,
    pub(super) rows: usize,
    pub(super) cols: usize,
    /// At most `cols`. The rows of the top square from this index on are zero.
    pub(super) rank: usize,
}

const SCRATCH_COLUMN_COUNT: usize = 3;
const ALIGNMENT_BYTES: usize = 64;

/// Pads `len` for kernels that process two registers at a time. Up to `MAX_LANES`, `dispatch!` gives
/// them registers of half that width.
pub(super) const fn pad_len(len: usize) -> usize {
    if len <= MAX_LANES { MAX_LANES } else { round_up(len, 2 * MAX_LANES) }
}

const fn compute_stride(rows: usize, cols: usize) -> usize {
    let stride = max(round_up(rows, MAX_LANES), pad_len(cols));
    // An odd multiple spreads the entries of a row over the cache sets.
    if stride >= 4 * MAX_LANES { stride | MAX_LANES } else { stride }
}

impl<'a, T: Scalar> PaddedMatrix<'a, T> {
    /// A matrix in a buffer of `padded_matrix_len(rows, cols)` elements. It does not write the entries.
    #[inline(always)]
    pub fn try_new(buffer: &'a mut [T], rows: usize, cols: usize) -> InternalResult<Self> {
        if cols > rows || padded_matrix_len(rows, cols) > buffer.len() {
            return Err(InternalError);
        }
        let stride = compute_stride(rows, cols);
        let misalignment = buffer.as_ptr().addr().wrapping_neg() % ALIGNMENT_BYTES;
        let offset = if cfg!(simd) { misalignment / size_of::<T>() } else { 0 };
        let (entries, column_scratch) =
            buffer.split_at_index(offset).1.split_at_index(stride * cols);
        Ok(Self { entries, column_scratch, stride, rows, cols, rank: cols })
    }

    #[inline(always)]
    pub fn as_matrix_mut(&mut self) -> MatMut<'_, T> {
        MatMut::dense(self.entries, self.cols, self.stride).transpose().row_range(0..self.rows)
    }

    /// The first `row_count` rows, which may include padding, and as many real numbers of the scratch.
    #[inline(always)]
    pub(super) fn into_parts(self, row_count: usize) -> (MatMut<'a, T>, &'a mut [T::Real]) {
        let matrix = MatMut::dense(self.entries, self.cols, self.stride).transpose();
        (
            matrix.row_range(0..row_count),
            cast_to_reals(self.column_scratch).split_at_index(row_count).0,
        )
    }
}

/// The number of elements that a [`PaddedMatrix`] needs.
pub const fn padded_matrix_len(rows: usize, cols: usize) -> usize {
    let scratch_len = saturating_mul(SCRATCH_COLUMN_COUNT, pad_len(cols))
        .saturating_add(ALIGNMENT_BYTES / size_of::<f32>());
    saturating_mul(compute_stride(rows, cols), cols).saturating_add(scratch_len)
}
