//! Contractions of tensors along one mode.
//!
//! A shape `[outer, size, inner]` counts the entries of a dense tensor before the mode, along it and after it.

use crate::base::error::{Argument, Result, check_index, check_len};
use crate::base::scalar::Scalar;
use crate::base::workspace::{checked_size, saturating_mul};
use crate::kernel::{self, Update, gemm, multiply_fibers};
use crate::linalg::norms::{check_norm, compute_checked_norm};
use crate::tensor::shape::{check_dims, check_size, get_size};
use crate::tensor::{MatMut, MatRef, ModeOrder, Unfolding, View};

/// Multiplies every fiber of `x` along `mode` by `a`, which has a column for each index of that mode.
/// `out` is row-major, and has as many indices there as `a` has rows. It needs no workspace.
pub fn mode_product<'a, T: Scalar>(
    x: impl Into<View<'a, T>>,
    mode: usize,
    a: impl Into<MatRef<'a, T>>,
    out: &mut [T],
) -> Result<()> {
    let (x, a) = (x.into(), a.into());
    check_dims(Argument::X, x.dims())?;
    check_dims(Argument::A, &[a.rows(), a.cols()])?;
    check_index(Argument::Mode, mode, x.dims().len())?;
    check_size(Argument::A, 1, a.cols(), get_size(x.dims(), mode))?;
    let order = ModeOrder::row_major(x.dims().len());
    let fibers = Unfolding::from_view(&x, &order, mode);
    check_len(
        Argument::Out,
        out.len(),
        checked_size(Argument::Out, saturating_mul(a.rows(), fibers.cols()))?,
    )?;
    let bound = compute_checked_norm(&x)? * check_norm(Argument::A, kernel::norm(a))?;
    check_norm(Argument::Out, bound)?;
    multiply_fibers(out, order.stride(x.dims(), mode), a, &fibers);
    Ok(())
}

/// `out` = A₍ₙ₎ B₍ₙ₎ᴴ, for two tensors that differ only in the size of mode n.
#[inline(never)]
pub fn multiply_unfoldings<T: Scalar>(
    mut out: MatMut<'_, T>,
    a: &[T],
    b: &[T],
    [outer, inner]: [usize; 2],
) {
    let a = Unfolding::along_middle_mode(a, [outer, out.rows(), inner]).widen_slabs();
    let b = Unfolding::along_middle_mode(b, [outer, out.cols(), inner]).widen_slabs();
    for index in 0..a.slab_count() {
        let update = if index == 0 { Update::Assign } else { Update::Add };
        gemm(out.reborrow(), update, a.slab(index), b.slab(index).adjoint());
    }
}
