//! Tall matrices that are read in blocks of rows, and so need not be stored as a whole.

use core::ops::Range;

use crate::base::scalar::Scalar;
use crate::kernel::copy_block;
use crate::kernel::{self, Update, gemm};
use crate::tensor::shape::div_rem;
use crate::tensor::{MatMut, MatRef, Unfolding};

/// Enough rows to amortize refactoring R with each block.
pub const DEFAULT_TSQR_BLOCK_ROWS: usize = 160;
/// The rows that `read_rows` copies at a time, which is enough for a fast matrix product.
pub const COPY_BLOCK_ROWS: usize = 64;

/// A matrix with no more columns than rows.
pub trait RowBlockSource<T: Scalar> {
    /// The minimum number of rows that TSQR merges into R at a time.
    const TSQR_BLOCK_ROWS: usize = DEFAULT_TSQR_BLOCK_ROWS;

    fn get_shape(&self) -> [usize; 2];

    /// Fills `block` with `scale_factor` times the rows from `first_row` on.
    fn copy_rows(&self, block: MatMut<'_, T>, first_row: usize, scale_factor: T::Real);

    /// A view of one or more rows from `first_row` on, if they have a unit stride.
    fn get_contiguous_rows(&self, _first_row: usize) -> Option<MatRef<'_, T>> {
        None
    }
}

/// A matrix that can be multiplied from the right, as its left singular vectors require.
pub trait LinearOperator<T: Scalar> {
    /// `out = self * right`
    fn multiply(&self, out: MatMut<'_, T>, right: MatRef<'_, T>);
}

/// `scale_factor` times the first one or more of `rows`: a view if possible, or else a copy in `buffer`.
pub fn read_rows<'a, T: Scalar>(
    a: &'a impl RowBlockSource<T>,
    rows: Range<usize>,
    scale_factor: T::Real,
    buffer: &'a mut [T],
) -> MatRef<'a, T> {
    if scale_factor == T::Real::ONE
        && let Some(block) = a.get_contiguous_rows(rows.start)
    {
        return block.row_range(0..block.rows().min(rows.len()));
    }
    let mut block = MatMut::dense(buffer, rows.len().min(COPY_BLOCK_ROWS), a.get_shape()[1]);
    a.copy_rows(block.reborrow(), rows.start, scale_factor);
    block.into_view()
}

impl<T: Scalar> RowBlockSource<T> for MatRef<'_, T> {
    fn get_shape(&self) -> [usize; 2] {
        [self.rows(), self.cols()]
    }

    fn copy_rows(&self, block: MatMut<'_, T>, first_row: usize, scale_factor: T::Real) {
        let rows = first_row..first_row + block.rows();
        kernel::copy(block, self.row_range(rows), scale_factor);
    }

    fn get_contiguous_rows(&self, first_row: usize) -> Option<MatRef<'_, T>> {
        self.strides().contains(&1).then(|| self.row_range(first_row..self.rows()))
    }
}

impl<T: Scalar> LinearOperator<T> for MatRef<'_, T> {
    fn multiply(&self, out: MatMut<'_, T>, right: MatRef<'_, T>) {
        gemm(out, Update::Assign, *self, right);
    }
}

/// An unfolding with its columns in any order, transposed unless it has more rows than columns.
pub struct TallUnfolding<'a, T: Scalar>(Unfolding<'a, T>);

impl<'a, T: Scalar> TallUnfolding<'a, T> {
    #[inline(always)]
    pub fn new(a: &Unfolding<'a, T>) -> Self {
        Self(a.widen_slabs())
    }

    pub fn is_transposed(&self) -> bool {
        self.0.rows() <= self.0.cols()
    }
}

impl<T: Scalar> RowBlockSource<T> for TallUnfolding<'_, T> {
    fn get_shape(&self) -> [usize; 2] {
        [self.0.rows().max(self.0.cols()), self.0.rows().min(self.0.cols())]
    }

    fn copy_rows(&self, block: MatMut<'_, T>, first_row: usize, scale_factor: T::Real) {
        match self.is_transposed() {
            true => copy_block(block.transpose(), &self.0, [0, first_row], scale_factor),
            false => copy_block(block, &self.0, [first_row, 0], scale_factor),
        }
    }

    fn get_contiguous_rows(&self, first_row: usize) -> Option<MatRef<'_, T>> {
        let (slab, first_row) = match self.is_transposed() {
            true => {
                let (index, first_col) = div_rem(first_row, self.0.slab_cols());
                (self.0.slab(index).transpose(), first_col)
            }
            false => (self.0.slab(0), first_row),
        };
        let is_large =
            self.0.slab_count() == 1 || (self.is_transposed() && slab.rows() >= COPY_BLOCK_ROWS);
        (is_large && slab.strides().contains(&1)).then(|| slab.row_range(first_row..slab.rows()))
    }
}

impl<T: Scalar> LinearOperator<T> for TallUnfolding<'_, T> {
    fn multiply(&self, mut out: MatMut<'_, T>, right: MatRef<'_, T>) {
        debug_assert!(!self.is_transposed());
        for (index, slab) in self.0.slabs().enumerate() {
            let update = if index == 0 { Update::Assign } else { Update::Add };
            let first_col = index * slab.cols();
            gemm(out.reborrow(), update, slab, right.row_range(first_col..first_col + slab.cols()));
        }
    }
}
