//! Gathering a block of an unfolding.

use super::level1::copy;
use crate::base::scalar::Scalar;
use crate::tensor::shape::div_rem;
use crate::tensor::{MatMut, Unfolding};

/// Fills `block` with `factor` times the entries of `a` from `[first_row, first_col]` on.
pub fn copy_block<T: Scalar>(
    mut block: MatMut<'_, T>,
    a: &Unfolding<'_, T>,
    [first_row, first_col]: [usize; 2],
    factor: T::Real,
) {
    let (mut slab, mut slab_col) = div_rem(first_col, a.slab_cols());
    let mut col = 0;
    while col < block.cols() && slab < a.slab_count() {
        let count = (block.cols() - col).min(a.slab_cols() - slab_col);
        let rows = a.slab(slab).row_range(first_row..first_row + block.rows());
        let source = rows.col_range(slab_col..slab_col + count);
        copy(block.reborrow().col_range(col..col + count), source, factor);
        (slab, slab_col, col) = (slab + 1, 0, col + count);
    }
}
