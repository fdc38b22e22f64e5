//! The entry points of the products.

use super::compensated::{gemm_compensated, is_long};
use super::problem::{GemmProblem, Update};
use super::scalar::gemm_scalar;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::Scalar;
use crate::kernel::level1::fill_zero;
use crate::tensor::{MatMut, MatRef};

/// `c = a * b`, `c += a * b` or `c -= a * b`. `Update::Assign` needs at least one column in `a`.
///
/// In `f32`, the rounding error is bounded independently of the inner dimension.
#[inline(never)]
pub fn gemm<T: Scalar>(c: MatMut<'_, T>, update: Update, a: MatRef<'_, T>, b: MatRef<'_, T>) {
    // SAFETY: the one product of the batch has a `MatMut` as its target.
    unsafe { GemmProblem::new(c, update, a, b).run() }
}

/// `gemm` for the entries of `c` on and above the diagonal that ends at its last entry. An entry below
/// it may receive only some terms of its sum, but `Update::Assign` leaves none uninitialized.
pub fn gemmt<T: Scalar>(mut c: MatMut<'_, T>, update: Update, a: MatRef<'_, T>, b: MatRef<'_, T>) {
    // Only the SIMD kernels skip tiles. Arithmetic on stale workspace could raise exception flags.
    if cfg!(simd) && update == Update::Assign {
        fill_zero(c.reborrow());
    }
    // SAFETY: the one product of the batch has a `MatMut` as its target.
    unsafe { GemmProblem { is_upper: true, ..GemmProblem::new(c, update, a, b) }.run() }
}

impl<T: Scalar> GemmProblem<'_, T> {
    /// Computes the products, unless the shapes disagree.
    ///
    /// # Safety
    /// The operands and targets of the whole batch must be valid, as the type describes.
    #[cfg_attr(not(simd), inline(always))]
    pub(super) unsafe fn run(&mut self) {
        let Self { c, a, b, .. } = &*self;
        let shapes_agree = c.rows() == a.rows() && c.cols() == b.cols() && a.cols() == b.rows();
        debug_assert!(shapes_agree, "the shapes of a product disagree");
        if !shapes_agree {
            return;
        }
        poll_interrupt((c.rows() * c.cols()).wrapping_mul(a.cols()).wrapping_mul(self.batch_count));
        if is_long(self) { gemm_compensated(self, run_kernel) } else { run_kernel(self) }
    }
}

#[cfg_attr(not(simd), inline(always))]
fn run_kernel<T: Scalar>(problem: &mut GemmProblem<'_, T>) {
    #[cfg(simd)]
    use super::{
        blocked::gemm_blocked,
        dot::gemm_dot,
        gemv::{gemv, is_gemv},
        selection::orient_and_select_dot,
    };
    #[cfg(simd)]
    if orient_and_select_dot(problem) {
        return dispatch!(gemm_dot::<T>(problem), lanes: problem.a.cols() / 2, scalar: gemm_scalar(problem));
    }
    #[cfg(simd)]
    if is_gemv(problem) {
        return dispatch!(gemv::<T>(problem), lanes: problem.c.cols(), scalar: gemm_scalar(problem));
    }
    dispatch!(gemm_blocked::<T>(problem), lanes: problem.c.cols(), scalar: gemm_scalar(problem))
}
