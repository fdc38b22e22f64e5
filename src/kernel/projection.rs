//! One Gram–Schmidt pass over a column.

use super::gemm::{Update, gemm};
use super::polling::for_each_polled_range;
use super::summation::sum_in_blocks;
use crate::arch::lanes::SingleLane;
use crate::arch::packet::Packet;
use crate::arch::strided_ptr::repeat;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::Scalar;
use crate::base::tuning::TUNING;
use crate::tensor::{MatMut, MatRef, split_blocks};

/// The basis vectors in one pair of products. Their coefficients are on the stack.
const BASIS_BLOCK_LEN: usize = 24;

/// Subtracts from `column` its projection on the orthonormal columns of `basis`.
#[inline(always)]
pub fn subtract_projection<T: Scalar>(column: &mut MatMut<'_, T>, basis: &MatRef<'_, T>) {
    if TUNING.use_gemm_orthonormalization {
        for basis in split_blocks(basis.cols(), BASIS_BLOCK_LEN).map(|cols| basis.col_range(cols)) {
            let mut coefficients = [T::ZERO; BASIS_BLOCK_LEN];
            let mut coefficients = MatMut::dense(&mut coefficients, basis.cols(), 1);
            gemm(coefficients.reborrow(), Update::Assign, basis.adjoint(), column.view());
            gemm(column.reborrow(), Update::Subtract, basis, coefficients.view());
        }
    } else {
        subtract_by_columns(column, basis);
    }
}

/// Modified Gram–Schmidt. The square tile of `gemm_scalar` would waste three quarters of its work.
#[inline(always)]
fn subtract_by_columns<T: Scalar>(column: &mut MatMut<'_, T>, basis: &MatRef<'_, T>) {
    let is_consistent = column.cols() > 0 && column.rows() > 0 && column.rows() == basis.rows();
    debug_assert!(is_consistent && !basis.is_conjugated());
    if !is_consistent {
        return;
    }
    let (q_stride, x_stride) = (basis.strides()[0], column.view().strides()[0]);
    for j in 0..basis.cols() {
        poll_interrupt(basis.rows());
        let start = (basis.ptr_at(0, j), column.ptr_at(0, 0));
        // SAFETY: each loop visits the `basis.rows()` entries of both columns, and `column` is exclusive.
        unsafe {
            let (mut q, mut x) = start;
            let [coefficient] = sum_in_blocks::<T, SingleLane<T::Real>, 1>(
                (),
                basis.rows(),
                #[inline(always)]
                |[sum]| {
                    *sum = Packet::load((), q).conj_mul_add(Packet::load((), x), *sum);
                    (q, x) = (q.wrapping_offset(q_stride), x.wrapping_offset(x_stride));
                },
            );
            let ((mut q, mut x), coefficient) = (start, coefficient.reduce_sum());
            for_each_polled_range(basis.rows(), |rows| {
                repeat(rows.end - rows.start, || {
                    *x -= *q * coefficient;
                    (q, x) = (q.wrapping_offset(q_stride), x.wrapping_offset(x_stride));
                })
            });
        }
    }
}
