//! The loop that the level-1 operations share: one pass over a pair of strided matrices.

use super::polling::{InterruptPoller, POLL_INTERVAL};
use super::summation::{SUM_BLOCK_LEN, add_carry};
use crate::arch::lanes::{Lanes, SingleLane};
use crate::arch::packet::Packet;
use crate::arch::strided_ptr::{StridedPtr, repeat, to_byte_stride};
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::Scalar;
use crate::tensor::MatRef;

/// Packets in one iteration of the unrolled loop. With SIMD, each has its own running sum.
const UNROLL: usize = 4;

/// What a pass computes for each packet of entries.
pub trait Operation<T: Scalar>: Copy {
    /// Whether `apply` uses `a`. If not, its entries may be uninitialized.
    const READS_A: bool;
    /// The same for `b`.
    const READS_B: bool;
    /// Whether the result replaces the entries of `a`.
    const WRITES: bool;
    /// Whether `apply` adds to `sum`.
    const SUMS: bool;
    fn apply<V: Lanes<Real = T::Real>>(
        self,
        isa: V::Isa,
        a: Packet<T, V>,
        b: Packet<T, V>,
        sum: &mut Packet<T, V>,
    ) -> Packet<T, V>;
}

/// Two matrices of one shape as `count` lines of `len` entries, along the smaller stride of `a`.
/// Each pair of strides is that of `a`, then that of `b`.
#[derive(Clone, Copy)]
struct Lines<T> {
    a: *mut T,
    b: *const T,
    len: usize,
    count: usize,
    entry_strides: [isize; 2],
    line_strides: [isize; 2],
}

impl<T: Scalar> Lines<T> {
    fn new(a: &MatRef<'_, T>, b: &MatRef<'_, T>) -> Self {
        debug_assert!(a.rows() == b.rows() && a.cols() == b.cols());
        let (mut count, mut len) = (a.rows().min(b.rows()), a.cols().min(b.cols()));
        let ([a_row, a_col], [b_row, b_col]) = (a.strides(), b.strides());
        let (mut line_strides, mut entry_strides) = ([a_row, b_row], [a_col, b_col]);
        if len == 1 || (count > 1 && a_row.unsigned_abs() < a_col.unsigned_abs()) {
            (len, count, entry_strides, line_strides) = (count, len, line_strides, entry_strides);
        }
        if entry_strides[0].wrapping_mul(len as isize) == line_strides[0]
            && entry_strides[1].wrapping_mul(len as isize) == line_strides[1]
        {
            (len, count) = (len * count, 1);
        }
        let (a, b) = (a.ptr_at(0, 0).cast_mut(), b.ptr_at(0, 0));
        Self { a, b, len, count, entry_strides, line_strides }
    }
}

/// Applies `operation` to the corresponding entries of `a` and `b`, and returns its sum.
///
/// # Safety
/// If the operation writes, `a` must be the view of a `MatMut`, and `b` must be `a` or disjoint from it.
#[inline(always)]
pub unsafe fn run_pass<T: Scalar, O: Operation<T>>(
    a: &MatRef<'_, T>,
    b: &MatRef<'_, T>,
    operation: O,
) -> T {
    let lines = Lines::new(a, b);
    poll_interrupt(lines.len.wrapping_mul(lines.count));
    // SAFETY: the lines cover entries of `a` and `b`, and the caller vouches for the writes.
    unsafe { dispatch!(process_lines::<T>(&lines, operation), lanes: lines.len / 2) }
}

/// # Safety
/// The entries of `lines` must be valid for the accesses of the operation.
#[inline(always)]
unsafe fn process_lines<T: Scalar, V: Lanes<Real = T::Real>>(
    isa: V::Isa,
    lines: &Lines<T>,
    operation: impl Operation<T>,
) -> T {
    #[inline(always)]
    fn has_sum<T: Scalar, O: Operation<T>>(_: O) -> bool {
        O::SUMS
    }
    let Lines { entry_strides: [a_stride, b_stride], line_strides, len, .. } = *lines;
    let is_vectorized = V::WIDTH > 1 && a_stride == 1 && len >= V::WIDTH;
    let max_block_len = match has_sum(operation) {
        true if is_vectorized => UNROLL * V::WIDTH * SUM_BLOCK_LEN,
        true => SUM_BLOCK_LEN,
        false if cfg!(feature = "interrupt") => POLL_INTERVAL,
        false => usize::MAX,
    };
    let (mut total, mut carry, mut poller) = (T::ZERO, T::ZERO, InterruptPoller::default());
    for line in 0..lines.count as isize {
        let mut block = Block {
            a: lines.a.wrapping_offset(line * line_strides[0]),
            b: lines.b.wrapping_offset(line * line_strides[1]),
            a_stride,
            b_stride,
            len: 0,
        };
        let mut remaining_len = len;
        while remaining_len > 0 {
            // The last block takes a remainder that is shorter than a packet.
            let is_last = remaining_len <= max_block_len.saturating_add(V::WIDTH - 1);
            block.len = if is_last { remaining_len } else { max_block_len };
            // SAFETY: the block is part of a line. If `is_vectorized`, it has at least one packet, and
            // `a` is contiguous.
            let sum = unsafe {
                match is_vectorized {
                    true if b_stride == 1 => Block { a_stride: 1, b_stride: 1, ..block }
                        .process::<V, _, false>(isa, operation),
                    true => Block { a_stride: 1, ..block }.process::<V, _, true>(isa, operation),
                    false => block.process::<SingleLane<T::Real>, _, false>((), operation),
                }
            };
            if has_sum(operation) {
                carry += sum;
                add_carry(&mut total, &mut carry);
            }
            poller.add_operations(block.len);
            remaining_len -= block.len;
            (block.a, block.b) = block.get_pointers(block.len);
        }
    }
    total
}

/// Consecutive entries of one line.
#[derive(Clone, Copy)]
struct Block<T> {
    a: *mut T,
    b: *const T,
    a_stride: isize,
    b_stride: isize,
    len: usize,
}

impl<T: Scalar> Block<T> {
    #[inline(always)]
    fn get_pointers(&self, index: usize) -> (*mut T, *const T) {
        let offset = |stride: isize| stride.wrapping_mul(index as isize);
        (
            self.a.wrapping_offset(offset(self.a_stride)),
            self.b.wrapping_offset(offset(self.b_stride)),
        )
    }

    /// Applies `operation` to the block, and returns its sum.
    ///
    /// # Safety
    /// The entries must be valid for the accesses of the operation, and `len >= V::WIDTH`. With several
    /// lanes, `a` must be contiguous, and so must `b` unless `GATHER` is set.
    #[inline(always)]
    unsafe fn process<V: Lanes<Real = T::Real>, O: Operation<T>, const GATHER: bool>(
        self,
        isa: V::Isa,
        operation: O,
    ) -> T {
        macro_rules! apply_at {
            ($a:expr, $b:expr, $sum:expr) => {{
                // SAFETY: both pointers are at least `V::WIDTH` entries before the end of the block.
                let (a, b) = unsafe {
                    let b = match GATHER {
                        _ if !O::READS_B => Packet::zero(isa),
                        true => Packet::from_fn(isa, |lane| *$b.offset(lane as isize * self.b_stride)),
                        false => Packet::load(isa, $b),
                    };
                    (if O::READS_A { Packet::<T, V>::load(isa, $a) } else { b }, b)
                };
                operation.apply(isa, a, b, $sum)
            }};
        }
        let (mut a, mut b) = (StridedPtr(self.a), StridedPtr::from(self.b));
        macro_rules! process_next {
            ($sum:expr) => {{
                let a = a.post_increment(to_byte_stride::<T>(self.a_stride) * V::WIDTH as isize);
                let b = b.post_increment(to_byte_stride::<T>(self.b_stride) * V::WIDTH as isize);
                let result = apply_at!(a, b, $sum);
                if O::WRITES {
                    // SAFETY: the packet at `a` is inside the block.
                    unsafe { result.store(a) };
                }
            }};
        }
        let zero = Packet::<T, V>::zero(isa);
        let (mut sums, mut tail) = ([zero, zero, zero, zero], zero);
        // A packet that overlaps the previous one covers the remainder. It is read before any write.
        let (remainder, (tail_a, tail_b)) =
            (self.len % V::WIDTH, self.get_pointers(self.len - V::WIDTH));
        if remainder > 0 {
            tail = apply_at!(tail_a, tail_b, &mut sums[3]);
            sums[3] = Packet::blend_at(V::WIDTH - remainder, zero, sums[3]);
        }
        let packet_count = self.len / V::WIDTH;
        let group_count = if cfg!(simd) || !O::WRITES { packet_count / UNROLL } else { 0 };
        if group_count > 0 {
            repeat(
                group_count,
                #[inline(always)]
                || unroll!(k in 0..UNROLL => process_next!(&mut sums[if cfg!(simd) { k } else { 0 }])),
            );
        }
        if packet_count > UNROLL * group_count {
            repeat(
                packet_count - UNROLL * group_count,
                #[inline(always)]
                || process_next!(&mut sums[0]),
            );
        }
        if O::WRITES && remainder > 0 {
            // SAFETY: this is the last packet of the block.
            unsafe { tail.store(tail_a) };
        }
        let sum = if cfg!(simd) { sums[0].add(sums[1]).add(sums[2].add(sums[3])) } else { sums[0] };
        sum.reduce_sum()
    }
}
