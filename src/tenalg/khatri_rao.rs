//! Factor matrices with a common number of columns, and their Khatri–Rao products.

use core::ops::Range;

use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::Scalar;
use crate::base::slices::SliceAccess;
use crate::base::workspace::min;
use crate::tensor::shape::{count_entries, get_size, sum_sizes};
use crate::tensor::{MatMut, MatRef};

/// The total number of rows of the factors before `mode`.
pub const fn count_rows_before(dims: &[usize], mode: usize) -> usize {
    sum_sizes(dims.split_at(min(mode, dims.len())).0)
}

/// One `dims[n]` × `rank` matrix per mode n, stacked vertically in one row-major matrix.
#[derive(Clone, Copy)]
pub struct FactorMatrices<'a, T> {
    pub dims: &'a [usize],
    pub entries: &'a [T],
    pub rank: usize,
    /// The distance between rows, at least `rank`.
    pub row_stride: usize,
}

impl<'a, T: Scalar> FactorMatrices<'a, T> {
    #[inline(never)]
    pub fn get_factor(&self, mode: usize) -> MatRef<'a, T> {
        let entries =
            self.entries.get_range(count_rows_before(self.dims, mode) * self.row_stride..);
        MatRef::dense(entries, get_size(self.dims, mode), self.row_stride).col_range(0..self.rank)
    }
}

/// Writes the Khatri–Rao (columnwise Kronecker) product of the factors of `modes` to `out`, row-major. The
/// index of the last mode varies fastest. The product of no factors is one row of ones.
#[inline(never)]
pub fn compute_khatri_rao<'a, T: Scalar>(
    factors: &FactorMatrices<'_, T>,
    modes: Range<usize>,
    out: &'a mut [T],
) -> MatMut<'a, T> {
    let rank = factors.rank;
    let mut product =
        MatMut::dense(out, count_entries(factors.dims.get_range(modes.clone())), rank);
    (0..rank).for_each(|r| product.set(0, r, T::ONE));
    let mut row_count = 1;
    for factor in modes.rev().map(|mode| factors.get_factor(mode)) {
        // The first block is the source of all blocks, so it is overwritten last.
        for i in (0..factor.rows()).rev() {
            for row in 0..row_count {
                for r in 0..rank {
                    product.set(i * row_count + row, r, product.at(row, r) * factor.at(i, r));
                }
            }
        }
        row_count *= factor.rows();
        poll_interrupt(row_count * rank);
    }
    product
}
