//! Registers of real or complex values.

use core::marker::PhantomData;
use core::mem::MaybeUninit;

use super::lanes::Lanes;
use crate::base::scalar::Scalar;

/// `V::WIDTH` values of `T`, with their real and imaginary parts in separate registers, so that
/// complex arithmetic needs no shuffle. For a real `T`, `im` is never read and costs nothing.
#[derive(Clone, Copy)]
pub struct Packet<T, V> {
    re: V,
    im: V,
    scalar: PhantomData<T>,
}

impl<T: Scalar, V: Lanes<Real = T::Real>> Packet<T, V> {
    #[inline(always)]
    fn new(re: V, im: V) -> Self {
        Self { re, im: if T::COMPLEX { im } else { V::zero(re.isa()) }, scalar: PhantomData }
    }

    #[inline(always)]
    pub fn zero(isa: V::Isa) -> Self {
        Self::new(V::zero(isa), V::zero(isa))
    }

    /// `[Self::zero(isa); N]`, which would be a loop when optimizing for size.
    #[inline(always)]
    pub fn zeros<const N: usize>(isa: V::Isa) -> [Self; N] {
        const { assert!(N <= 8) };
        let mut packets = MaybeUninit::<[Self; N]>::uninit();
        // SAFETY: the unrolled writes initialize all `N` elements.
        unsafe {
            unroll!(k in 0..N => packets.as_mut_ptr().cast::<Self>().add(k).write(Self::zero(isa)));
            packets.assume_init()
        }
    }

    #[inline(always)]
    pub fn real(re: V) -> Self {
        Self::new(re, V::zero(re.isa()))
    }

    #[inline(always)]
    pub fn splat(isa: V::Isa, value: T) -> Self {
        Self::new(V::splat(isa, value.parts().0), V::splat(isa, value.parts().1))
    }

    /// # Safety
    /// `source` must be aligned for `T`, and valid for reads of `V::WIDTH` values.
    #[inline(always)]
    pub unsafe fn load(isa: V::Isa, source: *const T) -> Self {
        // SAFETY: the contract is the same.
        unsafe { Self::load_planar(isa, source) }.reorder::<false>()
    }

    /// # Safety
    /// `target` must be aligned for `T`, and valid for writes of `V::WIDTH` values.
    #[inline(always)]
    pub unsafe fn store(self, target: *mut T) {
        // SAFETY: the contract is the same.
        unsafe { self.reorder::<true>().store_planar(target) }
    }

    /// Reads the first `len` lanes, and sets the others to zero.
    ///
    /// # Safety
    /// `source` must be aligned for `T`, and valid for reads of `len` values, from 1 to `V::WIDTH`.
    #[inline(always)]
    pub unsafe fn load_partial(isa: V::Isa, source: *const T, len: usize) -> Self {
        let (source, [first, second]) = (source.cast::<T::Real>(), Self::split_len(len));
        // SAFETY: `first + second` real numbers are `len` values, and each count is at most `V::WIDTH`.
        unsafe {
            Self::new(
                V::load_partial(isa, source, first),
                V::load_partial(isa, source.add(first), second),
            )
        }
        .reorder::<false>()
    }

    /// # Safety
    /// `target` must be aligned for `T`, and valid for writes of `len` values, from 1 to `V::WIDTH`.
    #[inline(always)]
    pub unsafe fn store_partial(self, target: *mut T, len: usize) {
        let (target, [first, second]) = (target.cast::<T::Real>(), Self::split_len(len));
        let interleaved = self.reorder::<true>();
        // SAFETY: `first + second` real numbers are `len` values, and each count is at most `V::WIDTH`.
        unsafe {
            interleaved.re.store_partial(target, first);
            if T::COMPLEX {
                interleaved.im.store_partial(target.add(first), second);
            }
        }
    }

    /// How many real numbers of `len` values in memory fall in each of the two registers.
    #[inline(always)]
    fn split_len(len: usize) -> [usize; 2] {
        match V::WIDTH {
            1 => [1, usize::from(T::COMPLEX)],
            _ if T::COMPLEX => [V::WIDTH.min(2 * len), (2 * len).saturating_sub(V::WIDTH)],
            _ => [len, 0],
        }
    }

    /// Converts to the interleaved layout in memory, or from it.
    #[inline(always)]
    fn reorder<const TO_MEMORY: bool>(self) -> Self {
        let Self { re, im, .. } = self;
        match T::COMPLEX && V::WIDTH > 1 {
            true => Self::new(re.shuffle::<TO_MEMORY, 0>(im), re.shuffle::<TO_MEMORY, 1>(im)),
            false => self,
        }
    }

    /// Reads what `store_planar` wrote.
    ///
    /// # Safety
    /// As for `load`.
    #[inline(always)]
    pub unsafe fn load_planar(isa: V::Isa, source: *const T) -> Self {
        let source = source.cast::<T::Real>();
        let second = if T::COMPLEX { V::WIDTH } else { 0 };
        // SAFETY: `WIDTH` complex values are twice as many real ones.
        unsafe { Self::new(V::load(isa, source), V::load(isa, source.add(second))) }
    }

    /// Writes all the real parts, then all the imaginary ones.
    ///
    /// # Safety
    /// As for `store`.
    #[inline(always)]
    pub unsafe fn store_planar(self, target: *mut T) {
        let target = target.cast::<T::Real>();
        // SAFETY: as in `load_planar`.
        unsafe {
            self.re.store(target);
            if T::COMPLEX {
                self.im.store(target.add(V::WIDTH));
            }
        }
    }

    /// Applies one real operation to both parts.
    #[inline(always)]
    pub fn map(self, operation: impl Fn(V) -> V) -> Self {
        Self::new(operation(self.re), operation(self.im))
    }

    #[inline(always)]
    pub fn zip(self, other: Self, operation: impl Fn(V, V) -> (V, V)) -> (Self, Self) {
        let (re, im) = (operation(self.re, other.re), operation(self.im, other.im));
        (Self::new(re.0, im.0), Self::new(re.1, im.1))
    }

    #[inline(always)]
    pub fn from_fn(isa: V::Isa, get_lane: impl Fn(usize) -> T) -> Self {
        Self::new(
            V::from_fn(isa, |lane| get_lane(lane).parts().0),
            V::from_fn(isa, |lane| get_lane(lane).parts().1),
        )
    }

    #[inline(always)]
    pub fn add(self, other: Self) -> Self {
        Self::new(self.re + other.re, self.im + other.im)
    }

    #[inline(always)]
    pub fn sub(self, other: Self) -> Self {
        Self::new(self.re - other.re, self.im - other.im)
    }

    #[inline(always)]
    pub fn parts(self) -> [V; 2] {
        [self.re, self.im]
    }

    #[inline(always)]
    pub fn mul_real(self, factor: V) -> Self {
        Self::new(self.re * factor, self.im * factor)
    }

    /// Scales the parts separately. The factors 1 and -1 conjugate.
    #[inline(always)]
    pub fn mul_parts(self, re: V, im: V) -> Self {
        Self::new(self.re * re, self.im * im)
    }

    /// `self.mul_parts(re, im) + addend`
    #[cfg(simd)]
    #[inline(always)]
    pub fn parts_mul_add(self, [re, im]: [V; 2], addend: Self) -> Self {
        Self::new(self.re.mul_add(re, addend.re), self.im.mul_add(im, addend.im))
    }

    #[inline(always)]
    pub fn div_real(self, divisor: V) -> Self {
        Self::new(self.re / divisor, self.im / divisor)
    }

    #[inline(always)]
    pub fn conj(self) -> Self {
        Self::new(self.re, -self.im)
    }

    #[inline(always)]
    pub fn mul(self, factor: Self) -> Self {
        match T::COMPLEX {
            true => self.mul_add(factor, Self::zero(self.re.isa())),
            false => self.mul_real(factor.re),
        }
    }

    /// `self * factor + addend`
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        let re = self.re.mul_add(factor.re, addend.re);
        if !T::COMPLEX {
            return Self::new(re, re);
        }
        let im = self.re.mul_add(factor.im, addend.im);
        Self::new(self.im.mul_sub_from(factor.im, re), self.im.mul_add(factor.re, im))
    }

    /// `minuend - self * factor`
    #[inline(always)]
    pub fn mul_sub_from(self, factor: Self, minuend: Self) -> Self {
        match T::COMPLEX {
            true => self.mul_add(Self::new(-factor.re, -factor.im), minuend),
            false => Self::real(self.re.mul_sub_from(factor.re, minuend.re)),
        }
    }

    /// `conj(self) * factor + addend`
    #[inline(always)]
    pub fn conj_mul_add(self, factor: Self, addend: Self) -> Self {
        let im = self.im.mul_sub_from(factor.re, self.re.mul_add(factor.im, addend.im));
        Self::new(self.inner_add(factor, addend.re), im)
    }

    /// The real part of `conj(self) * other`.
    #[inline(always)]
    pub fn inner(self, other: Self) -> V {
        let re = self.re * other.re;
        if T::COMPLEX { self.im.mul_add(other.im, re) } else { re }
    }

    /// `inner(self, other) + addend`
    #[inline(always)]
    pub fn inner_add(self, other: Self, addend: V) -> V {
        let re = self.re.mul_add(other.re, addend);
        if T::COMPLEX { self.im.mul_add(other.im, re) } else { re }
    }

    /// The absolute values of the parts, limited to `bound`. NaN gives NaN or `bound`.
    #[inline(always)]
    pub fn clamp_abs(self, bound: V) -> Self {
        Self::new(self.re.abs().min(bound), self.im.abs().min(bound))
    }

    /// `self + |other|²`
    #[inline(always)]
    pub fn add_squares(self, other: Self) -> Self {
        Self::new(other.inner_add(other, self.re), self.im)
    }

    /// The absolute value; the square of a complex one must not overflow or underflow.
    #[inline(always)]
    pub fn abs(self) -> V {
        if T::COMPLEX { self.inner(self).sqrt() } else { self.re.abs() }
    }

    /// `head` in the lanes before `index`, and `tail` from there on.
    #[inline(always)]
    pub fn blend_at(index: usize, head: Self, tail: Self) -> Self {
        Self::new(V::blend_at(index, head.re, tail.re), V::blend_at(index, head.im, tail.im))
    }

    #[inline(always)]
    pub fn reduce_sum(self) -> T {
        T::from_parts(self.re.reduce_sum(), self.im.reduce_sum())
    }
}
