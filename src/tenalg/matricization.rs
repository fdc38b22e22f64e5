//! A tensor as a matrix, whose rows index its first modes and whose columns index the others.

use core::ops::Range;

use crate::base::scalar::Scalar;
use crate::kernel::copy_block;
use crate::tensor::{MatMut, MatRef, ModeOrder, Unfolding, View};

/// The entries of a tensor in row-major order, whatever its strides.
pub struct Matricization<'a, T: Scalar>(Unfolding<'a, T>);

impl<'a, T: Scalar> Matricization<'a, T> {
    pub fn new(x: &'a View<'a, T>, row_major: &'a ModeOrder) -> Self {
        Self(Unfolding::flatten(x, row_major))
    }

    /// The matrix with `col_count` columns, if the strides allow it to be read without a copy.
    pub fn get_matrix(&self, col_count: usize) -> Option<MatRef<'a, T>> {
        (self.0.slab_count() == 1).then(|| self.0.slab(0).reshape_row(col_count))
    }

    /// A block of that matrix. It is gathered in `scratch` if the strides require a copy.
    #[inline(never)]
    pub fn get_block<'b>(
        &'b self,
        col_count: usize,
        rows: Range<usize>,
        cols: Range<usize>,
        scratch: &'b mut [T],
    ) -> MatRef<'b, T> {
        if let Some(matrix) = self.get_matrix(col_count) {
            return matrix.row_range(rows).col_range(cols);
        }
        let mut block = MatMut::dense(scratch, rows.len(), cols.len());
        for (i, row) in rows.enumerate() {
            let target = block.reborrow().row_range(i..i + 1);
            copy_block(target, &self.0, [0, row * col_count + cols.start], T::Real::ONE);
        }
        block.into_view()
    }
}
