//! Normalization of vectors, with the library's one convention for signs and phases.

use super::polling::{InterruptPoller, for_each_polled_range};
use super::summation::sum_in_blocks;
use crate::arch::divide::divide;
use crate::arch::lanes::{Lanes, SingleLane};
use crate::arch::packet::Packet;
use crate::arch::sqrt::sqrt;
use crate::arch::strided_ptr::{StridedPtr, repeat, to_byte_stride};
use crate::base::scalar::{Real, Scalar};
use crate::tensor::MatMut;

/// Entries whose squares are within this ratio are tied, so that rounding does not choose among
/// entries that are equal in exact arithmetic.
const TIE_RATIO: f32 = 0.998;

/// The factor of magnitude 1 that makes the first of the largest entries real and positive.
///
/// # Safety
/// `entries` must be valid for reads of `len >= 1` entries, whose squared norm is at least `TINY`.
#[inline(always)]
pub(super) unsafe fn find_unit_phase<T: Scalar>(entries: *const T, len: usize) -> T {
    let (mut next, mut pivot_square, mut pivot) = (entries, T::Real::ZERO, T::ONE);
    repeat(len, || {
        // SAFETY: the loop visits each entry once.
        let entry = unsafe { *next };
        if entry.abs2() * T::Real::from_f32(TIE_RATIO) > pivot_square {
            (pivot, pivot_square) = (entry, entry.abs2());
        }
        next = next.wrapping_add(1);
    });
    let abs = if T::COMPLEX { sqrt(pivot_square) } else { pivot.parts().0.abs() };
    let (re, im) = pivot.parts();
    T::from_parts(divide(re, abs), divide(-im, abs))
}

/// Scales each column to norm 1, with the first of its largest entries real and positive. A column
/// whose squared norm is below `TINY` becomes zero. No squared norm may overflow.
pub fn normalize_columns<T: Scalar>(mut q: MatMut<'_, T>) {
    dispatch!(normalize_panels::<T>(&mut q), lanes: q.cols() / 2)
}

#[inline(always)]
fn normalize_panels<T: Scalar, V: Lanes<Real = T::Real>>(isa: V::Isa, q: &mut MatMut<'_, T>) {
    let (rows, [row_stride, col_stride], mut j) = (q.rows(), q.view().strides(), 0);
    let mut poller = InterruptPoller::default();
    while j < q.cols() && rows > 0 {
        let has_packet = V::WIDTH > 1 && col_stride == 1 && j + V::WIDTH <= q.cols();
        // SAFETY: `q` has column `j`, and with `has_packet` also `V::WIDTH` adjacent columns from it.
        unsafe {
            if has_packet {
                normalize_panel::<T, V>(isa, q.ptr_at(0, j), rows, row_stride)
            } else {
                normalize_panel::<T, SingleLane<T::Real>>((), q.ptr_at(0, j), rows, row_stride)
            }
        }
        j += if has_packet { V::WIDTH } else { 1 };
        poller.add_operations(rows);
    }
}

/// Normalizes `V::WIDTH` adjacent columns.
///
/// # Safety
/// Each of the `rows >= 1` rows from `first_row` on must be valid for reads and writes of a packet.
#[inline(always)]
unsafe fn normalize_panel<T: Scalar, V: Lanes<Real = T::Real>>(
    isa: V::Isa,
    first_row: *mut T,
    rows: usize,
    row_stride: isize,
) {
    let (stride, zero) = (to_byte_stride::<T>(row_stride), V::zero(isa));
    let mut row =
        StridedPtr(first_row.wrapping_byte_offset(stride.wrapping_mul(rows as isize - 1)));
    let (mut max_square, mut pivot) = (zero, Packet::<T, V>::zero(isa));
    // From the last row up, so that the first of the largest entries is selected last.
    let [squares] = sum_in_blocks::<T::Real, V, 1>(
        isa,
        rows,
        #[inline(always)]
        |[sum]| {
            // SAFETY: the loop visits each row once.
            let entry =
                unsafe { Packet::<T, V>::load(isa, row.post_increment(stride.wrapping_neg())) };
            let square = entry.inner(entry);
            (*sum, max_square) = (sum.add(Packet::real(square)), max_square.max(square));
            let threshold = max_square * V::from_f32(isa, TIE_RATIO);
            (pivot, _) = pivot.zip(
                entry,
                #[inline(always)]
                |pivot, entry| (square.select_if_less(threshold, pivot, entry), entry),
            );
        },
    );
    // Below rounding in every column that is kept, this keeps the divisors of the others nonzero.
    let guard = V::splat(isa, T::Real::TINY * T::Real::EPSILON);
    let [squares, _] = squares.parts();
    let is_kept = squares.select_if_less(V::splat(isa, T::Real::TINY), zero, V::from_f32(isa, 1.0));
    let factor =
        pivot.conj().div_real(pivot.abs() + guard).mul_real(is_kept / (squares + guard).sqrt());
    let mut row = StridedPtr(first_row);
    for_each_polled_range(
        rows,
        #[inline(always)]
        |range| {
            repeat(
                range.end - range.start,
                #[inline(always)]
                || {
                    let entries = row.post_increment(stride);
                    // SAFETY: the loop visits each row once.
                    unsafe { Packet::load(isa, entries).mul(factor).store(entries) };
                },
            )
        },
    );
}
