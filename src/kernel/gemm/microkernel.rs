//! The register tile of `gemm_blocked`.

use crate::arch::lanes::Lanes;
use crate::arch::packet::Packet;
use crate::base::scalar::Scalar;

const CACHE_LINE_BYTES: usize = 64;

/// `COUNT` pointers into one operand, which all advance by `stride` for each term.
#[derive(Clone, Copy)]
pub struct Micropanel<T, const COUNT: usize> {
    pub starts: [*const T; COUNT],
    pub stride: isize,
}

/// The operands of a tile of `ROWS` rows and `PACKETS` packets.
#[derive(Clone, Copy)]
pub struct TileOperands<T, const ROWS: usize, const PACKETS: usize> {
    pub a: Micropanel<T, ROWS>,
    pub b: Micropanel<T, PACKETS>,
    /// The addresses to prefetch, which need not be valid.
    pub prefetch: Micropanel<T, 1>,
    /// The number of terms.
    pub depth: usize,
    /// The number of columns of a `NARROW` tile.
    pub narrow_cols: usize,
    pub conjugates_b: bool,
}

impl<T: Scalar, const ROWS: usize, const PACKETS: usize> TileOperands<T, ROWS, PACKETS> {
    /// Returns the sums of the tile.
    ///
    /// # Safety
    /// For each of the `depth` terms, each pointer of `a` must be valid for one entry, and each pointer of
    /// `b` for one packet or, if `NARROW`, for `narrow_cols` entries, from 1 to `V::WIDTH`.
    #[inline(always)]
    pub unsafe fn run_microkernel<V: Lanes<Real = T::Real>, const NARROW: bool>(
        self,
        isa: V::Isa,
    ) -> [[Packet<T, V>; PACKETS]; ROWS] {
        let Self { a, b, prefetch: next, depth, narrow_cols, conjugates_b } = self;
        let im_sign = V::from_f32(isa, if conjugates_b { -1.0 } else { 1.0 });
        let mut sums = [[Packet::zero(isa); PACKETS]; ROWS];
        for term in 0..depth as isize {
            let mut b_row = [Packet::zero(isa); PACKETS];
            unroll!(j in 0..PACKETS => {
                let source = b.starts[j].wrapping_offset(term * b.stride);
                // SAFETY: `term < depth`.
                let packet = unsafe {
                    if NARROW { Packet::load_partial(isa, source, narrow_cols) } else { Packet::load(isa, source) }
                };
                b_row[j] = packet.mul_parts(V::from_f32(isa, 1.0), im_sign)
            });
            unroll!(line in 0..(PACKETS * V::WIDTH * size_of::<T>()).div_ceil(CACHE_LINE_BYTES) => {
                prefetch(next.starts[0].wrapping_offset(term * next.stride).wrapping_byte_add(line * CACHE_LINE_BYTES))
            });
            unroll!(i in 0..ROWS => {
                // SAFETY: `term < depth`.
                let a_entry = Packet::splat(isa, unsafe { a.starts[i].offset(term * a.stride).read() });
                unroll!(j in 0..PACKETS => sums[i][j] = a_entry.mul_add(b_row[j], sums[i][j]))
            });
        }
        sums
    }
}

#[inline(always)]
pub fn prefetch<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch does not fault on any address, and `cfg(simd)` implies SSE.
    unsafe {
        use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(_address.cast());
    }
}
