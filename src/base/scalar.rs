//! The four element types, behind one trait.

use core::fmt::Debug;
use core::ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Sub, SubAssign};

use bytemuck::Pod;
use num_complex::Complex;

mod sealed {
    pub trait Sealed {}
}

/// An element type: `f32`, `f64`, `Complex<f32>` or `Complex<f64>`.
pub trait Scalar:
    sealed::Sealed
    + Pod
    + Debug
    + PartialEq
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
{
    /// The type of each part, and of norms, tolerances and singular values.
    type Real: Real;
    /// Whether a view is conjugated. Real views have no such field, so they are faster to copy.
    #[doc(hidden)]
    type Conjugation: Copy + Debug + Default + PartialEq;
    /// Whether values have an imaginary part.
    const COMPLEX: bool;
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;

    /// Builds a value; real types drop `im`.
    fn from_parts(re: Self::Real, im: Self::Real) -> Self;
    /// The real and imaginary parts.
    fn parts(self) -> (Self::Real, Self::Real);

    #[doc(hidden)]
    fn flip(conjugation: Self::Conjugation) -> Self::Conjugation;

    #[doc(hidden)]
    #[inline(always)]
    fn from_re(re: Self::Real) -> Self {
        Self::from_parts(re, Self::Real::ZERO)
    }

    #[doc(hidden)]
    #[inline(always)]
    fn conj_if(self, conjugate: bool) -> Self {
        let (re, im) = self.parts();
        Self::from_parts(re, if conjugate { -im } else { im })
    }

    #[doc(hidden)]
    #[inline(always)]
    fn abs2(self) -> Self::Real {
        let (re, im) = self.parts();
        if Self::COMPLEX { re * re + im * im } else { re * re }
    }

    #[doc(hidden)]
    #[inline(always)]
    fn mul_real(self, factor: Self::Real) -> Self {
        let (re, im) = self.parts();
        Self::from_parts(re * factor, im * factor)
    }
}

/// A real element type: `f32` or `f64`.
pub trait Real: Scalar<Real = Self> + PartialOrd + Div<Output = Self> {
    /// The gap between 1 and the next larger value.
    const EPSILON: Self;
    /// The largest finite value.
    const MAX: Self;
    #[doc(hidden)]
    const NAN: Self;
    #[doc(hidden)]
    const TAU: Self;
    /// A power of two that leaves a margin for sums and rounding errors at both ends of the range.
    #[doc(hidden)]
    const HUGE: Self;
    /// The reciprocal of `HUGE`.
    #[doc(hidden)]
    const TINY: Self;
    /// The square root of `HUGE`.
    #[doc(hidden)]
    const ROOT_HUGE: Self;

    #[doc(hidden)]
    fn from_f32(constant: f32) -> Self;
    #[doc(hidden)]
    fn from_usize(count: usize) -> Self;
    #[doc(hidden)]
    fn to_usize(self) -> usize;
    #[doc(hidden)]
    fn abs(self) -> Self;
    /// Rounds a positive value down to a power of two, and a subnormal one to zero.
    #[doc(hidden)]
    fn floor_power_of_two(self) -> Self;

    // Comparisons, because `f32::max` is a library call on a Cortex-M4.
    #[doc(hidden)]
    #[inline(always)]
    fn clamp_min(self, bound: Self) -> Self {
        if self < bound { bound } else { self }
    }

    #[doc(hidden)]
    #[inline(always)]
    fn clamp_max(self, bound: Self) -> Self {
        if self > bound { bound } else { self }
    }

    /// The power of two that brings `self` to between `target` and twice that, as far as the range
    /// allows. Multiplying by it is exact.
    #[doc(hidden)]
    #[inline(always)]
    fn compute_scale_factor(self, target: Self) -> Self {
        (target / self.floor_power_of_two().clamp_min(target * Self::TINY)).clamp_min(Self::TINY)
    }
}

macro_rules! scalars {
    ($real:ty, root_huge = 2 ^ $exponent:literal) => {
        impl sealed::Sealed for $real {}
        impl sealed::Sealed for Complex<$real> {}

        impl Scalar for $real {
            type Real = $real;
            type Conjugation = ();
            const COMPLEX: bool = false;
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;

            #[inline(always)]
            fn flip((): ()) {}
            #[inline(always)]
            fn from_parts(re: $real, _: $real) -> Self {
                re
            }
            #[inline(always)]
            fn parts(self) -> ($real, $real) {
                (self, 0.0)
            }
        }

        impl Scalar for Complex<$real> {
            type Real = $real;
            type Conjugation = usize;
            const COMPLEX: bool = true;
            const ZERO: Self = Complex::new(0.0, 0.0);
            const ONE: Self = Complex::new(1.0, 0.0);

            #[inline(always)]
            fn flip(conjugation: usize) -> usize {
                !conjugation
            }
            #[inline(always)]
            fn from_parts(re: $real, im: $real) -> Self {
                Complex::new(re, im)
            }
            #[inline(always)]
            fn parts(self) -> ($real, $real) {
                (self.re, self.im)
            }
        }

        impl Real for $real {
            const EPSILON: Self = <$real>::EPSILON;
            const MAX: Self = <$real>::MAX;
            const NAN: Self = <$real>::NAN;
            const TAU: Self = core::f64::consts::TAU as $real;
            const HUGE: Self = Self::ROOT_HUGE * Self::ROOT_HUGE;
            const TINY: Self = 1.0 / Self::HUGE;
            const ROOT_HUGE: Self = <$real>::from_bits(
                Self::ONE.to_bits() + ($exponent << (<$real>::MANTISSA_DIGITS - 1)),
            );

            #[inline(always)]
            fn from_f32(constant: f32) -> Self {
                constant.into()
            }
            #[inline(always)]
            fn from_usize(count: usize) -> Self {
                count as $real
            }
            #[inline(always)]
            fn to_usize(self) -> usize {
                self as usize
            }
            #[inline(always)]
            fn abs(self) -> Self {
                self.abs()
            }
            #[inline(always)]
            fn floor_power_of_two(self) -> Self {
                <$real>::from_bits(self.to_bits() & <$real>::INFINITY.to_bits())
            }
        }
    };
}

scalars!(f32, root_huge = 2 ^ 50);
scalars!(f64, root_huge = 2 ^ 450);

/// Reinterprets a workspace of `T` as real numbers.
#[inline(always)]
pub(crate) fn cast_to_reals<T: Scalar>(elements: &mut [T]) -> &mut [T::Real] {
    bytemuck::must_cast_slice_mut(elements)
}
