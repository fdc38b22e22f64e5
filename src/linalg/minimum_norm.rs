//! The minimum-norm solution of a consistent system W X = C whose columns differ widely in scale.
//!
//! The rounding error of a large column can exceed a whole small column, and the minimum norm would then be
//! reached by amplifying that error. So W is first reduced to echelon form, in which each column is exactly
//! zero below the row at which it became negligible relative to its own norm. Together the two steps are a
//! complete orthogonal decomposition, as in LAPACK's `gelsy`.

use crate::arch::sqrt::sqrt;
use crate::base::scalar::{Real, Scalar};
use crate::kernel::{self, Update, gemm};
use crate::tensor::{MatMut, MatRef};

/// W X = C, where W has full row rank.
pub struct LinearSystem<'a, T: Scalar> {
    pub w: MatMut<'a, T>,
    pub c: MatMut<'a, T>,
}

impl<T: Scalar> LinearSystem<'_, T> {
    /// Transforms the system to one with the same solutions and orthonormal rows, so that the minimum-norm
    /// solution is Wᴴ C. The remainder of column j is negligible if its norm times `column_scale_factors[j]` is
    /// at most `threshold`. `scratch` has an element for each row.
    #[inline(never)]
    pub fn orthonormalize_rows(
        &mut self,
        column_scale_factors: &[T::Real],
        threshold: T::Real,
        scratch: &mut [T],
    ) {
        let rows = self.w.rows();
        // Householder QR with column pivoting.
        for i in 0..rows {
            let mut remainder = self.w.reborrow().row_range(i..rows);
            let mut pivot = (0, T::Real::ZERO);
            for (j, &scale_factor) in column_scale_factors.iter().enumerate() {
                let column = remainder.col(j);
                let norm = kernel::norm(column.view());
                match norm * scale_factor > threshold {
                    true => kernel::update_argmax(&mut pivot, j, norm),
                    false => kernel::fill_zero(column),
                }
            }
            let (pivot_col, pivot_norm) = pivot;
            let mut reflector = MatMut::dense(scratch, rows - i, 1);
            compute_reflector(&mut reflector, &remainder.view().col(pivot_col), pivot_norm);
            for matrix in [&mut self.w, &mut self.c] {
                for j in 0..matrix.cols() {
                    let mut column = matrix.col(j).row_range(i..rows);
                    kernel::subtract_projection(&mut column, &reflector.view());
                }
            }
            kernel::fill_zero(self.w.col(pivot_col).row_range(i + 1..rows));
        }
        // Modified Gram–Schmidt on the rows. The pivoting has made them well-conditioned up to their scales.
        for i in 0..rows {
            let norm = kernel::norm(self.w.view().row_range(i..i + 1));
            divide_row(&mut self.w, i, norm);
            divide_row(&mut self.c, i, norm);
            let mut coefficients = MatMut::dense(scratch, rows - i - 1, 1);
            let (below, row) =
                (self.w.view().row_range(i + 1..rows), self.w.view().row_range(i..i + 1));
            gemm(coefficients.reborrow(), Update::Assign, below, row.adjoint());
            for matrix in [&mut self.w, &mut self.c] {
                let (above, below) = matrix.reborrow().split_at_row(i + 1);
                gemm(
                    below,
                    Update::Subtract,
                    coefficients.view(),
                    above.view().row_range(i..i + 1),
                );
            }
        }
    }
}

/// Writes the v for which (I − vvᴴ) maps `column`, of this norm, to a multiple of the first axis.
#[inline(always)]
fn compute_reflector<T: Scalar>(v: &mut MatMut<'_, T>, column: &MatRef<'_, T>, norm: T::Real) {
    let mut row = v.reborrow().transpose();
    kernel::copy(row.reborrow(), column.transpose(), T::Real::ONE);
    divide_row(&mut row, 0, norm);
    let first = row.at(0, 0);
    let first_abs = if T::COMPLEX { sqrt(first.abs2()) } else { first.parts().0.abs() };
    // The compiler may evaluate both branches, so the divisor is never 0.
    let phase = match T::COMPLEX {
        true if first_abs > T::Real::EPSILON => {
            first.mul_real(T::Real::ONE / (first_abs + T::Real::TINY))
        }
        false if first.parts().0 < T::Real::ZERO => -T::ONE,
        _ => T::ONE,
    };
    row.set(0, 0, first + phase);
    divide_row(&mut row, 0, sqrt(T::Real::ONE + first_abs));
}

/// Divides, because the reciprocal of `divisor` could overflow.
#[inline(never)]
pub fn divide_row<T: Scalar>(matrix: &mut MatMut<'_, T>, i: usize, divisor: T::Real) {
    for j in 0..matrix.cols() {
        let (re, im) = matrix.at(i, j).parts();
        matrix.set(i, j, T::from_parts(re / divisor, im / divisor));
    }
}
