//! The description of a product, which all the kernels share.

use crate::base::scalar::{Real, Scalar};
use crate::tensor::{MatMut, MatRef};

/// How a product is combined with its target.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Update {
    Assign,
    Add,
    Subtract,
}

/// The maximum number of terms in one running sum (KC in BLIS), which bounds its rounding error.
pub const MAX_BLOCK_DEPTH: usize = 256;

/// The offsets, in elements, from the matrices of one product to those of the next.
#[derive(Clone, Copy, Default)]
pub struct BatchStrides {
    pub c: isize,
    pub a: isize,
    pub b: isize,
}

/// `c (+|-)= a * b`, for a batch of `batch_count` evenly spaced products of one shape.
///
/// The kernels rely on these invariants for memory safety, which `GemmProblem::run` establishes or
/// requires: the shapes agree, the operands of every product in the batch are valid for reads, and
/// their targets are valid for writes and overlap nothing else.
#[derive(Clone, Copy)]
pub struct GemmProblem<'a, T: Scalar> {
    /// The view of a `MatMut`.
    pub c: MatRef<'a, T>,
    pub a: MatRef<'a, T>,
    pub b: MatRef<'a, T>,
    pub update: Update,
    /// Whether only the entries of `c` that `gemmt` describes are required.
    pub is_upper: bool,
    pub batch_count: usize,
    pub batch_strides: BatchStrides,
}

impl<'a, T: Scalar> GemmProblem<'a, T> {
    #[inline(always)]
    pub fn new(c: MatMut<'a, T>, update: Update, a: MatRef<'a, T>, b: MatRef<'a, T>) -> Self {
        let batch_strides = BatchStrides::default();
        Self { c: c.into_view(), a, b, update, is_upper: false, batch_count: 1, batch_strides }
    }

    /// Moves the matrices to the next product of the batch.
    ///
    /// # Safety
    /// After the last product, they must not be accessed.
    #[inline(always)]
    pub unsafe fn advance_batch(&mut self) {
        // SAFETY: the invariants cover every product of the batch.
        unsafe {
            self.c.offset_origin(self.batch_strides.c);
            self.a.offset_origin(self.batch_strides.a);
            self.b.offset_origin(self.batch_strides.b);
        }
    }

    /// The number of rows of `c` that are required in the columns before `end_col`.
    #[inline(always)]
    pub fn count_required_rows(&self, end_col: usize) -> usize {
        let rows = self.c.rows();
        if self.is_upper { (rows + end_col).saturating_sub(self.c.cols()) } else { rows }
    }

    /// The factors by which the real and imaginary parts of a tile's sums are added to `c`.
    ///
    /// A tile conjugates only `b`, since conj(a) b = conj(a conj(b)).
    #[inline(always)]
    pub fn get_signs(&self) -> (T::Real, T::Real) {
        let sign = T::Real::from_f32(if self.update == Update::Subtract { -1.0 } else { 1.0 });
        (sign, if self.a.is_conjugated() { -sign } else { sign })
    }

    /// Whether a tile conjugates the entries of `b`.
    #[inline(always)]
    pub fn conjugates_b(&self) -> bool {
        self.a.is_conjugated() != self.b.is_conjugated()
    }

    /// Updates the block of `c` at `origin` with a tile's `sums` of the terms from `first_term` on.
    ///
    /// # Safety
    /// A block of the shape of `sums` at `origin` must be inside a target of the batch.
    #[cfg(simd)]
    #[inline(never)]
    pub unsafe fn scatter_tile(&self, origin: *mut T, sums: MatRef<'_, T>, first_term: usize) {
        let ([row_stride, col_stride], (re_sign, im_sign)) = (self.c.strides(), self.get_signs());
        let assigns = self.update == Update::Assign && first_term == 0;
        for i in 0..sums.rows() {
            for j in 0..sums.cols() {
                let (re, im) = sums.at(i, j).parts();
                let sum = T::from_parts(re * re_sign, im * im_sign);
                // SAFETY: entry (i, j) is inside the block.
                unsafe {
                    let entry = origin.offset(i as isize * row_stride + j as isize * col_stride);
                    *entry = if assigns { sum } else { *entry + sum };
                }
            }
        }
    }
}
