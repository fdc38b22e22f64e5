//! Blocked, compensated summation, whose error does not grow with the number of terms.

use super::polling::InterruptPoller;
use crate::arch::lanes::Lanes;
use crate::arch::packet::Packet;
use crate::arch::strided_ptr::repeat;
use crate::base::scalar::Scalar;

/// The terms in one uncompensated sum.
pub const SUM_BLOCK_LEN: usize = 64;

/// Adds `carry` to `total`, and leaves the rounding error of that addition in `carry` (Kahan).
#[inline(always)]
pub fn add_carry<T: Scalar>(total: &mut T, carry: &mut T) {
    let sum = *total + *carry;
    (*total, *carry) = (sum, *carry - (sum - *total));
}

/// Calls `add_terms` `count` times on `N` running sums that start at zero, and returns their totals.
#[inline(always)]
pub fn sum_in_blocks<T: Scalar, V: Lanes<Real = T::Real>, const N: usize>(
    isa: V::Isa,
    mut count: usize,
    mut add_terms: impl FnMut(&mut [Packet<T, V>; N]),
) -> [Packet<T, V>; N] {
    let mut sums = Packet::zeros(isa);
    // A second copy of the loop is faster for short sums, but a device has no flash for it.
    if cfg!(simd) && count <= SUM_BLOCK_LEN {
        for _ in 0..count {
            add_terms(&mut sums);
        }
        return sums;
    }
    let (mut totals, mut poller) = (sums, InterruptPoller::default());
    while count > 0 {
        let block_len = count.min(SUM_BLOCK_LEN);
        repeat(
            block_len,
            #[inline(always)]
            || add_terms(&mut sums),
        );
        // `add_carry` in each lane: the rounding error starts the next block.
        unroll!(k in 0..N => {
            let total = totals[k].add(sums[k]);
            (totals[k], sums[k]) = (total, sums[k].sub(total.sub(totals[k])))
        });
        count -= block_len;
        poller.add_operations(SUM_BLOCK_LEN * V::WIDTH);
    }
    totals
}
