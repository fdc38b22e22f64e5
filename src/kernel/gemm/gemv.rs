//! The SIMD kernel for one row times a wide matrix, each entry of which is read once.

use super::problem::{GemmProblem, MAX_BLOCK_DEPTH, Update};
use crate::arch::lanes::Lanes;
use crate::arch::packet::Packet;
use crate::base::scalar::Scalar;
use crate::kernel::polling::InterruptPoller;

const MAX_REGISTER_BYTES: usize = 64;

/// Enough independent sums to hide the latency of a multiply-add.
const fn get_packet_count<T: Scalar>() -> usize {
    if T::COMPLEX { 4 } else { 8 }
}

pub fn is_gemv<T: Scalar>(problem: &GemmProblem<'_, T>) -> bool {
    let GemmProblem { c, b, update, batch_count, .. } = problem;
    let is_contiguous = c.strides()[1] == 1 && b.strides()[1] == 1;
    let is_wide = c.cols() * size_of::<T::Real>() >= get_packet_count::<T>() * MAX_REGISTER_BYTES;
    c.rows() == 1
        && is_wide
        && is_contiguous
        && (*update, *batch_count) == (Update::Assign, 1)
        && b.rows() <= MAX_BLOCK_DEPTH
}

/// `problem` must satisfy `is_gemv`.
#[inline(always)]
pub fn gemv<T: Scalar, V: Lanes<Real = T::Real>>(isa: V::Isa, problem: &GemmProblem<'_, T>) {
    debug_assert!(is_gemv(problem));
    let (GemmProblem { c, a, b, .. }, tile_cols) = (problem, get_packet_count::<T>() * V::WIDTH);
    let (conjugates, one) = (b.is_conjugated(), V::from_f32(isa, 1.0));
    let im_sign = V::from_f32(isa, if conjugates { -1.0 } else { 1.0 });
    let mut poller = InterruptPoller::default();
    // A partial last tile overlaps the previous one.
    for col in (0..c.cols()).step_by(tile_cols).map(|col| col.min(c.cols() - tile_cols)) {
        let mut sums = [Packet::<T, V>::zero(isa); 8];
        // SAFETY: by `is_gemv`, `c` and each row of `b` have `tile_cols` adjacent entries from `col` on.
        unsafe {
            for term in 0..b.rows() {
                let (factor, b_row) =
                    (Packet::splat(isa, a.at(0, term).conj_if(conjugates)), b.ptr_at(term, col));
                unroll!(j in 0..get_packet_count::<T>() => {
                    sums[j] = factor.mul_add(Packet::load(isa, b_row.add(j * V::WIDTH)), sums[j])
                });
            }
            let c_row = c.ptr_at(0, col).cast_mut();
            unroll!(j in 0..get_packet_count::<T>() => sums[j].mul_parts(one, im_sign).store(c_row.add(j * V::WIDTH)));
        }
        poller.add_operations(b.rows() * tile_cols);
    }
}
