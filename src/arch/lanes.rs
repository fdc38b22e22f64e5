//! A register of real numbers, and its one-lane form.
//!
//! The trait does not expose a register's storage. Single lanes are accessed by safe byte copies, or
//! in an array of `Real`, so no access depends on the register's alignment.

use core::mem::MaybeUninit;
use core::ops::{Add, Div, Mul, Neg, Sub};

use super::divide::divide;
use super::sqrt::sqrt;
use crate::base::scalar::{Real, Scalar};

/// The maximum number of lanes in a register: `f32` under AVX-512.
pub(crate) const MAX_LANES: usize = 16;

/// `WIDTH` real numbers that are processed together.
pub trait Lanes:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    type Real: Real;
    /// The zero-sized proof that the CPU supports this register. `dispatch!` passes it to a kernel.
    type Isa: Copy;
    const WIDTH: usize;

    fn isa(self) -> Self::Isa;
    fn splat(isa: Self::Isa, value: Self::Real) -> Self;
    /// `self * factor + addend`
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// `minuend - self * factor`
    fn mul_sub_from(self, factor: Self, minuend: Self) -> Self;
    fn sqrt(self) -> Self;
    /// The reciprocal of a positive normal value below `HUGE * 2²⁶`, too large by at most 12.5%.
    fn approx_reciprocal(self) -> Self;
    fn abs(self) -> Self;
    /// 1 or -1; either, for a zero.
    fn sign(self) -> Self;
    /// The exponent bits alone. NaN gives infinity.
    fn floor_power_of_two(self) -> Self;
    fn max(self, other: Self) -> Self;
    fn min(self, other: Self) -> Self;
    /// `then` in the lanes where `self < bound`, and `otherwise` in the rest. Like `min` and `max`,
    /// it may raise the invalid flag if it compares a NaN.
    fn select_if_less(self, bound: Self, then: Self, otherwise: Self) -> Self;
    /// `head` in the lanes before `index`, and `tail` from there on.
    fn blend_at(index: usize, head: Self, tail: Self) -> Self;
    fn reduce_sum(self) -> Self::Real;
    fn reduce_max(self) -> Self::Real;

    /// # Safety
    /// `source` must be aligned for `Real`, and valid for reads of `WIDTH` values.
    unsafe fn load(isa: Self::Isa, source: *const Self::Real) -> Self;

    /// # Safety
    /// `target` must be aligned for `Real`, and valid for writes of `WIDTH` values.
    unsafe fn store(self, target: *mut Self::Real);

    /// Reads the first `len` lanes, and sets the others to zero.
    ///
    /// # Safety
    /// `source` must be aligned for `Real`, and valid for reads of `len <= WIDTH` values.
    unsafe fn load_partial(isa: Self::Isa, source: *const Self::Real, len: usize) -> Self;

    /// Writes the first `len` lanes.
    ///
    /// # Safety
    /// `target` must be aligned for `Real`, and valid for writes of `len <= WIDTH` values.
    unsafe fn store_partial(self, target: *mut Self::Real, len: usize);

    /// With `INTERLEAVE`, one `HALF` of the alternating lanes of both registers. Without it, their even
    /// (`HALF` = 0) or odd lanes.
    fn shuffle<const INTERLEAVE: bool, const HALF: usize>(self, other: Self) -> Self;

    /// Exchanges lanes 2k and 2k + 1.
    #[cfg(simd)]
    fn swap_pairs(self) -> Self;

    /// Moves lane k + 1 to lane k, and the first lane to the last.
    #[cfg(simd)]
    fn rotate_lanes(self) -> Self;

    #[inline(always)]
    fn zero(isa: Self::Isa) -> Self {
        Self::splat(isa, Self::Real::ZERO)
    }

    #[inline(always)]
    fn from_f32(isa: Self::Isa, constant: f32) -> Self {
        Self::splat(isa, Self::Real::from_f32(constant))
    }

    /// Builds a register lane by lane. The compiler turns a fixed pattern into a shuffle.
    fn from_fn(isa: Self::Isa, get_lane: impl FnMut(usize) -> Self::Real) -> Self;

    /// The value in lane `index % WIDTH`.
    fn get_lane(self, index: usize) -> Self::Real;

    /// `then` in the lanes where `self` is finite, and `otherwise` in the rest. It raises no flag.
    #[inline(always)]
    fn select_if_finite(self, then: Self, otherwise: Self) -> Self {
        let bound = Self::splat(self.isa(), Self::Real::MAX);
        self.floor_power_of_two().select_if_less(bound, then, otherwise)
    }

    /// 1 in `lane` and 0 in the other lanes; all zeros if `lane` is `WIDTH`.
    #[cfg(simd)]
    #[inline(always)]
    fn one_hot(isa: Self::Isa, lane: usize) -> Self {
        let zero = Self::zero(isa);
        Self::blend_at(lane, zero, Self::blend_at(lane + 1, Self::from_f32(isa, 1.0), zero))
    }
}

/// The portable `Lanes::load_partial`.
///
/// # Safety
/// As for that method.
#[inline(always)]
pub(super) unsafe fn load_by_lanes<V: Lanes>(isa: V::Isa, source: *const V::Real, len: usize) -> V {
    // SAFETY: only the first `len` values are read.
    let read_lane = |lane| unsafe { source.add(lane).read() };
    V::from_fn(isa, |lane| if lane < len { read_lane(lane) } else { V::Real::ZERO })
}

/// The portable `Lanes::store_partial`, with one copy for each bit of `len`: the masked store of AVX2
/// is slow on AMD, and NEON has none.
///
/// # Safety
/// As for that method.
#[inline(always)]
pub(super) unsafe fn store_in_pieces<V: Lanes>(value: V, target: *mut V::Real, len: usize) {
    const { assert!(V::WIDTH <= MAX_LANES) };
    let mut buffer = MaybeUninit::<[V::Real; MAX_LANES]>::uninit();
    let (lanes, mut offset) = (buffer.as_mut_ptr().cast::<V::Real>(), 0);
    // SAFETY: `buffer` has at least `WIDTH` values, and the pieces add up to `len <= WIDTH`.
    unsafe {
        value.store(lanes);
        unroll!(shift in 0..V::WIDTH.ilog2() as usize + 1 => {
            let piece_len = V::WIDTH >> shift;
            if len & piece_len != 0 {
                target.add(offset).copy_from_nonoverlapping(lanes.add(offset), piece_len);
                offset += piece_len;
            }
        });
    }
    let _ = offset;
}

/// The source of `lane` in `Lanes::shuffle`, as an index into two concatenated registers.
pub(super) const fn get_shuffle_index(
    interleave: bool,
    half: usize,
    width: usize,
    lane: usize,
) -> usize {
    if interleave { lane % 2 * width + (half * width + lane) / 2 } else { 2 * lane + half }
}

/// The portable `Lanes::shuffle`. The compiler finds the instructions for up to 8 lanes.
#[inline(always)]
pub(super) fn shuffle_by_lanes<V: Lanes, const INTERLEAVE: bool, const HALF: usize>(
    a: V,
    b: V,
) -> V {
    V::from_fn(
        a.isa(),
        #[inline(always)]
        |lane| {
            let index = get_shuffle_index(INTERLEAVE, HALF, V::WIDTH, lane);
            if index < V::WIDTH { a.get_lane(index) } else { b.get_lane(index) }
        },
    )
}

/// The register of the scalar path. Its token is `()`.
#[derive(Clone, Copy)]
pub struct SingleLane<R>(pub R);

macro_rules! forward_operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<R: Real> $trait for SingleLane<R> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }
    )*};
}

forward_operators!(Add add, Sub sub, Mul mul);

impl<R: Real> Div for SingleLane<R> {
    type Output = Self;
    #[inline(always)]
    fn div(self, other: Self) -> Self {
        Self(divide(self.0, other.0))
    }
}

impl<R: Real> Neg for SingleLane<R> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl<R: Real> Lanes for SingleLane<R> {
    type Real = R;
    type Isa = ();
    const WIDTH: usize = 1;

    #[inline(always)]
    fn isa(self) {}
    #[inline(always)]
    fn splat((): (), value: R) -> Self {
        Self(value)
    }
    #[inline(always)]
    fn from_fn((): (), mut get_lane: impl FnMut(usize) -> R) -> Self {
        Self(get_lane(0))
    }
    #[inline(always)]
    fn get_lane(self, _: usize) -> R {
        self.0
    }
    #[inline(always)]
    unsafe fn load((): (), source: *const R) -> Self {
        // SAFETY: `source` is aligned, and valid for one value.
        Self(unsafe { source.read() })
    }
    #[inline(always)]
    unsafe fn store(self, target: *mut R) {
        // SAFETY: `target` is aligned, and valid for one value.
        unsafe { target.write(self.0) }
    }
    #[inline(always)]
    unsafe fn load_partial((): (), source: *const R, len: usize) -> Self {
        // SAFETY: the contract is the same.
        unsafe { load_by_lanes((), source, len) }
    }
    #[inline(always)]
    unsafe fn store_partial(self, target: *mut R, len: usize) {
        // SAFETY: the contract is the same.
        unsafe { store_in_pieces(self, target, len) }
    }
    #[inline(always)]
    fn shuffle<const INTERLEAVE: bool, const HALF: usize>(self, other: Self) -> Self {
        shuffle_by_lanes::<Self, INTERLEAVE, HALF>(self, other)
    }
    #[cfg(simd)]
    #[inline(always)]
    fn swap_pairs(self) -> Self {
        self
    }
    #[cfg(simd)]
    #[inline(always)]
    fn rotate_lanes(self) -> Self {
        self
    }
    // Not fused: without the instruction, that would be a slow library call.
    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        addend + self * factor
    }
    #[inline(always)]
    fn mul_sub_from(self, factor: Self, minuend: Self) -> Self {
        minuend - self * factor
    }
    #[inline(always)]
    fn sqrt(self) -> Self {
        Self(sqrt(self.0))
    }
    #[inline(always)]
    fn approx_reciprocal(self) -> Self {
        Self(divide(R::ONE, self.0))
    }
    #[inline(always)]
    fn abs(self) -> Self {
        Self(self.0.abs())
    }
    #[inline(always)]
    fn sign(self) -> Self {
        Self(if self.0 < R::ZERO { -R::ONE } else { R::ONE })
    }
    #[inline(always)]
    fn floor_power_of_two(self) -> Self {
        Self(self.0.floor_power_of_two())
    }
    #[inline(always)]
    fn max(self, other: Self) -> Self {
        Self(self.0.clamp_min(other.0))
    }
    #[inline(always)]
    fn min(self, other: Self) -> Self {
        Self(self.0.clamp_max(other.0))
    }
    #[inline(always)]
    fn select_if_less(self, bound: Self, then: Self, otherwise: Self) -> Self {
        if self.0 < bound.0 { then } else { otherwise }
    }
    #[inline(always)]
    fn blend_at(index: usize, head: Self, tail: Self) -> Self {
        if index > 0 { head } else { tail }
    }
    #[inline(always)]
    fn reduce_sum(self) -> R {
        self.0
    }
    #[inline(always)]
    fn reduce_max(self) -> R {
        self.0
    }
}
