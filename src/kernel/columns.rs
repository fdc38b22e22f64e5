//! Reductions with one result for each column.

use super::level1::get_square_bound;
use super::polling::InterruptPoller;
use super::summation::sum_in_blocks;
use crate::arch::IS_MICROCONTROLLER;
use crate::arch::lanes::{Lanes, SingleLane};
use crate::arch::packet::Packet;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::Scalar;
use crate::base::workspace::saturating_mul;
use crate::tensor::MatRef;

/// Replaces `values[j]` by the squared norm of `values[j]` times column j of `a`. Returns their maximum.
/// A result of at least `HUGE / 8192` may be too small: the entries are clamped to avoid overflow.
pub fn sum_column_squares<T: Scalar>(a: &MatRef<'_, T>, values: &mut [T::Real]) -> T::Real {
    poll_interrupt(a.rows().wrapping_mul(a.cols()));
    let (mut first_col, mut max_sum) = (0, T::Real::ZERO);
    if cfg!(simd) && a.strides()[1] == 1 {
        dispatch!(sum_packet_squares::<T>(a, values, &mut first_col, &mut max_sum), lanes: a.cols());
    }
    sum_packet_squares::<T, SingleLane<T::Real>>((), a, values, &mut first_col, &mut max_sum);
    max_sum
}

/// Processes whole packets of columns from `first_col` on, and advances it. With several lanes, the
/// rows of `a` must be contiguous.
#[inline(always)]
fn sum_packet_squares<T: Scalar, V: Lanes<Real = T::Real>>(
    isa: V::Isa,
    a: &MatRef<'_, T>,
    values: &mut [T::Real],
    first_col: &mut usize,
    max_sum: &mut T::Real,
) {
    let (mut max_sums, mut col) = (V::splat(isa, *max_sum), *first_col);
    let (bound, mut poller) = (V::splat(isa, get_square_bound()), InterruptPoller::default());
    while col + V::WIDTH <= a.cols().min(values.len()) {
        let mut row = a.ptr_at(0, col);
        // SAFETY: `values` and each row of `a` have `V::WIDTH` adjacent entries from `col` on.
        unsafe {
            let factor = V::load(isa, values.as_ptr().add(col));
            let sums = sum_in_blocks::<T::Real, V, ACCUMULATOR_COUNT>(
                isa,
                a.rows(),
                #[inline(always)]
                |sums| {
                    let entry = Packet::<T, V>::load(isa, row).mul_real(factor);
                    let entry = if IS_MICROCONTROLLER { entry } else { entry.clamp_abs(bound) };
                    push_sum(sums, Packet::real(entry.inner_add(entry, sums[0].parts()[0])));
                    row = row.wrapping_offset(a.strides()[0]);
                },
            );
            let [sum, _] = add_accumulators(sums).parts();
            max_sums = max_sums.max(sum);
            sum.store(values.as_mut_ptr().add(col));
        }
        col += V::WIDTH;
        poller.add_operations(a.rows());
    }
    (*first_col, *max_sum) = (col, max_sums.reduce_max());
}

/// Alternating between two sums hides the latency of an addition on a pipelined processor.
const ACCUMULATOR_COUNT: usize = if cfg!(simd) { 2 } else { 1 };

/// Replaces the first accumulator by `sum`, and moves it to the end.
#[inline(always)]
fn push_sum<P: Copy>(sums: &mut [P; ACCUMULATOR_COUNT], sum: P) {
    sums[0] = sums[ACCUMULATOR_COUNT - 1];
    sums[ACCUMULATOR_COUNT - 1] = sum;
}

#[inline(always)]
fn add_accumulators<T: Scalar, V: Lanes<Real = T::Real>>(
    sums: [Packet<T, V>; ACCUMULATOR_COUNT],
) -> Packet<T, V> {
    if ACCUMULATOR_COUNT == 1 { sums[0] } else { sums[0].add(sums[ACCUMULATOR_COUNT - 1]) }
}

/// Computes `out[o, j, r] = Σᵢ a[o, i, j, r] · weights[i, r]` for row-major tensors, where `o < outer`
/// and `j < inner`. The rows of `weights` must be contiguous.
#[inline(never)]
pub fn contract_columnwise<T: Scalar>(
    out: &mut [T],
    a: &[T],
    [outer, inner]: [usize; 2],
    weights: MatRef<'_, T>,
) {
    let out_len = saturating_mul(saturating_mul(outer, inner), weights.cols());
    let is_consistent = out_len <= out.len()
        && saturating_mul(out_len, weights.rows()) <= a.len()
        && weights.strides()[1] == 1;
    debug_assert!(is_consistent);
    if is_consistent {
        poll_interrupt(out_len * weights.rows());
        // SAFETY: `is_consistent` is the kernel's contract.
        unsafe {
            dispatch!(contract_packets::<T>(out, a, [outer, inner], &weights), lanes: weights.cols())
        }
    }
}

/// # Safety
/// `out` and `a` must hold the tensors of `contract_columnwise`, and `weights` must have contiguous rows.
#[inline(always)]
unsafe fn contract_packets<T: Scalar, V: Lanes<Real = T::Real>>(
    isa: V::Isa,
    out: &mut [T],
    a: &[T],
    [outer, inner]: [usize; 2],
    weights: &MatRef<'_, T>,
) {
    let (rows, cols, one) = (weights.rows(), weights.cols(), V::from_f32(isa, 1.0));
    let im_sign = V::from_f32(isa, if weights.is_conjugated() { -1.0 } else { 1.0 });
    let mut poller = InterruptPoller::default();
    for first_col in (0..cols.div_ceil(V::WIDTH)).map(|packet| packet * V::WIDTH) {
        let width = if V::WIDTH == 1 { 1 } else { V::WIDTH.min(cols - first_col) };
        for slab in 0..outer {
            for j in 0..inner {
                let mut a_row =
                    a.as_ptr().wrapping_add((slab * rows * inner + j) * cols + first_col);
                let mut weight_row = weights.ptr_at(0, first_col);
                // SAFETY: each access is to `width` columns of a row that the contract covers.
                unsafe {
                    let sums = sum_in_blocks::<T, V, ACCUMULATOR_COUNT>(
                        isa,
                        rows,
                        #[inline(always)]
                        |sums| {
                            let weight = Packet::load_partial(isa, weight_row, width);
                            let entry = Packet::<T, V>::load_partial(isa, a_row, width);
                            push_sum(sums, entry.mul_add(weight.mul_parts(one, im_sign), sums[0]));
                            a_row = a_row.wrapping_add(inner * cols);
                            weight_row = weight_row.wrapping_offset(weights.strides()[0]);
                        },
                    );
                    let out_row = out.as_mut_ptr().add((slab * inner + j) * cols + first_col);
                    add_accumulators(sums).store_partial(out_row, width);
                }
                poller.add_operations(rows * V::WIDTH);
            }
        }
    }
}
