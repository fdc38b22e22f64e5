//! Forward and back substitution.

use crate::base::scalar::Scalar;
use crate::base::tuning::TUNING;
use crate::kernel::{self, Update, gemm};
use crate::tensor::{MatMut, MatRef};

/// From this many right-hand sides on, a row update repays the call of a matrix product.
const MIN_GEMM_COLS: usize = 8;

/// The triangle of a square matrix that is read.
#[derive(Clone, Copy, PartialEq)]
pub enum Triangle {
    Lower,
    Upper,
}

/// B ← T⁻¹B. The diagonal of `t` is not zero, and if it is complex its squares are in range.
#[inline(never)]
pub fn solve_triangular<T: Scalar>(t: &MatRef<'_, T>, triangle: Triangle, b: &mut MatMut<'_, T>) {
    let order = b.rows();
    for step in 0..order {
        let (i, solved) = match triangle {
            Triangle::Lower => (step, 0..step),
            Triangle::Upper => (order - 1 - step, order - step..order),
        };
        let diagonal = t.at(i, i);
        let inverse = match diagonal.parts() {
            (re, im) if im == T::Real::ZERO => T::from_re(T::Real::ONE / re),
            _ => diagonal.conj_if(true).mul_real(T::Real::ONE / diagonal.abs2()),
        };
        if TUNING.use_gemm_substitution && b.cols() >= MIN_GEMM_COLS {
            let (mut row, solved_rows) = match triangle {
                Triangle::Lower => {
                    let (above, below) = b.reborrow().split_at_row(i);
                    (below.row_range(0..1), above)
                }
                Triangle::Upper => {
                    let (above, below) = b.reborrow().split_at_row(i + 1);
                    (above.row_range(i..i + 1), below)
                }
            };
            if step > 0 {
                let coefficients = t.row_range(i..i + 1).col_range(solved);
                gemm(row.reborrow(), Update::Subtract, coefficients, solved_rows.view());
            }
            kernel::scale(row, inverse);
        } else {
            for j in 0..b.cols() {
                let sum = solved.clone().fold(b.at(i, j), |sum, k| sum - t.at(i, k) * b.at(k, j));
                b.set(i, j, sum * inverse);
            }
        }
    }
}
