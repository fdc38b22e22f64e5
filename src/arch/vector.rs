//! [`Lanes`] on pulp's registers.

use core::marker::PhantomData;
use core::ops::{Add, Div, Mul, Neg, Sub};

use bytemuck::Pod;
use pulp::Simd;

use super::lanes::{Lanes, MAX_LANES, load_by_lanes, shuffle_by_lanes, store_in_pieces};
use crate::base::scalar::Real;

/// A register of `R` in the instruction set `S`. It holds the zero-sized token of `S`, so it can
/// exist only on a CPU that supports `S`.
#[derive(Clone, Copy)]
pub struct Vector<R, S: Simd> {
    /// Aligned only for `f32`, whatever `R` is. It is accessed only by value or as bytes.
    pub(super) register: S::f32s,
    isa: S,
    real: PhantomData<R>,
}

/// A pulp token, with portable defaults for the operations that some targets do better.
/// Each method is the `Lanes` method of the same name, with the same contract.
pub trait InstructionSet: Simd {
    #[inline(always)]
    unsafe fn load_partial<R: Real>(self, source: *const R, len: usize) -> Vector<R, Self> {
        // SAFETY: the contract is the same.
        unsafe { load_by_lanes(self, source, len) }
    }

    #[inline(always)]
    unsafe fn store_partial<R: Real>(self, value: Vector<R, Self>, target: *mut R, len: usize) {
        // SAFETY: the contract is the same.
        unsafe { store_in_pieces(value, target, len) }
    }

    #[inline(always)]
    fn shuffle<R: Real, const INTERLEAVE: bool, const HALF: usize>(
        self,
        a: Vector<R, Self>,
        b: Vector<R, Self>,
    ) -> Vector<R, Self> {
        shuffle_by_lanes::<_, INTERLEAVE, HALF>(a, b)
    }

    #[inline(always)]
    fn rotate_lanes<R: Real>(self, value: Vector<R, Self>) -> Vector<R, Self> {
        Vector::new(self, self.rotate_left_f32s(value.register, size_of::<R>() / size_of::<f32>()))
    }
}

/// Runs `kernel` with the target features of `S`, which apply only to code that is inlined here.
/// The bound matters: a closure that is also `Fn` is called through a shim that may not be inlined.
#[inline(always)]
pub fn run_with_features<S: Simd, Output>(isa: S, kernel: impl FnOnce(S) -> Output) -> Output {
    isa.vectorize(
        #[inline(always)]
        move || kernel(isa),
    )
}

/// `bytemuck::cast`, without the layers that would dominate the compile time of the kernels.
#[inline(always)]
pub(super) fn cast<Source: Pod, Target: Pod>(source: Source) -> Target {
    #[repr(C)]
    union Bits<Source: Copy, Target: Copy> {
        source: Source,
        target: Target,
    }
    if const { size_of::<Source>() != size_of::<Target>() } {
        unreachable!()
    }
    // SAFETY: both types are plain data of the same size, and the union is aligned for both.
    unsafe { Bits { source }.target }
}

/// Calls pulp's `f32` or `f64` form of an operation.
macro_rules! call_for_precision {
    ($isa:expr, $single:ident | $double:ident ($($arg:expr),*)) => {
        if const { size_of::<R>() == size_of::<f32>() } {
            cast($isa.$single($(cast($arg)),*))
        } else {
            cast($isa.$double($(cast($arg)),*))
        }
    };
}

macro_rules! forward_methods {
    ($($method:ident($($arg:ident),*) = $single:ident | $double:ident;)*) => {$(
        #[inline(always)]
        fn $method(self $(, $arg: Self)*) -> Self {
            let Self { register, isa, .. } = self;
            Self::new(isa, call_for_precision!(isa, $single | $double(register $(, $arg.register)*)))
        }
    )*};
}

macro_rules! forward_operators {
    ($($trait:ident: $method:ident = $single:ident | $double:ident;)*) => {$(
        impl<R: Real, S: InstructionSet> $trait for Vector<R, S> {
            type Output = Self;
            forward_methods!($method(other) = $single | $double;);
        }
    )*};
}

forward_operators! {
    Add: add = add_f32s | add_f64s;
    Sub: sub = sub_f32s | sub_f64s;
    Mul: mul = mul_f32s | mul_f64s;
    Div: div = div_f32s | div_f64s;
}

// pulp's `neg` and `abs` are not always inlined.
impl<R: Real, S: InstructionSet> Neg for Vector<R, S> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        let sign_mask = Self::from_f32(self.isa, -0.0).register;
        Self::new(self.isa, self.isa.xor_f32s(self.register, sign_mask))
    }
}

impl<R: Real, S: InstructionSet> Vector<R, S> {
    #[inline(always)]
    pub(super) fn new(isa: S, register: S::f32s) -> Self {
        Self { register, isa, real: PhantomData }
    }

    /// A register with all the bits of the first `len` lanes set.
    #[inline(always)]
    pub(super) fn get_lane_mask(len: usize) -> S::f32s {
        static MASKS: [[u32; MAX_LANES]; 2] = [[u32::MAX; MAX_LANES], [0; MAX_LANES]];
        const { assert!(size_of::<S::f32s>() <= size_of::<[u32; MAX_LANES]>()) };
        let start = MAX_LANES - len.min(Self::WIDTH) * size_of::<R>() / size_of::<u32>();
        // SAFETY: `start` and a register are each at most `MAX_LANES` words, half of `MASKS`.
        unsafe { MASKS.as_ptr().cast::<u32>().add(start).cast::<S::f32s>().read_unaligned() }
    }

    #[inline(always)]
    fn mask_bits(self, mask: f32) -> S::f32s {
        self.isa.and_f32s(self.register, Self::from_f32(self.isa, mask).register)
    }
}

impl<R: Real, S: InstructionSet> Lanes for Vector<R, S> {
    type Real = R;
    type Isa = S;
    const WIDTH: usize = size_of::<S::f32s>() / size_of::<R>();

    forward_methods! {
        mul_add(factor, addend) = mul_add_e_f32s | mul_add_e_f64s;
        mul_sub_from(factor, minuend) = negate_mul_add_e_f32s | negate_mul_add_e_f64s;
        sqrt() = sqrt_f32s | sqrt_f64s;
        max(other) = max_f32s | max_f64s;
        min(other) = min_f32s | min_f64s;
    }

    #[inline(always)]
    fn isa(self) -> S {
        self.isa
    }

    #[inline(always)]
    fn splat(isa: S, value: R) -> Self {
        Self::new(isa, call_for_precision!(isa, splat_f32s | splat_f64s(value)))
    }

    #[inline(always)]
    unsafe fn load(isa: S, source: *const R) -> Self {
        // SAFETY: a register has the size of `WIDTH` values, and the read needs no alignment.
        Self::new(isa, unsafe { source.cast::<S::f32s>().read_unaligned() })
    }

    #[inline(always)]
    unsafe fn store(self, target: *mut R) {
        // SAFETY: a register has the size of `WIDTH` values, and the write needs no alignment.
        unsafe { target.cast::<S::f32s>().write_unaligned(self.register) }
    }

    #[inline(always)]
    unsafe fn load_partial(isa: S, source: *const R, len: usize) -> Self {
        // SAFETY: the contract is the same.
        unsafe { isa.load_partial(source, len) }
    }

    #[inline(always)]
    unsafe fn store_partial(self, target: *mut R, len: usize) {
        // SAFETY: the contract is the same.
        unsafe { self.isa.store_partial(self, target, len) }
    }

    #[inline(always)]
    fn from_fn(isa: S, mut get_lane: impl FnMut(usize) -> R) -> Self {
        let mut register = Self::zero(isa).register;
        for lane in 0..Self::WIDTH {
            let bytes = &mut bytemuck::bytes_of_mut(&mut register)[lane * size_of::<R>()..];
            bytes[..size_of::<R>()].copy_from_slice(bytemuck::bytes_of(&get_lane(lane)));
        }
        Self::new(isa, register)
    }

    #[inline(always)]
    fn get_lane(self, index: usize) -> R {
        let bytes = &bytemuck::bytes_of(&self.register)[index % Self::WIDTH * size_of::<R>()..];
        bytemuck::pod_read_unaligned(&bytes[..size_of::<R>()])
    }

    /// Reflects the bit pattern about that of 1, which negates the exponent.
    #[inline(always)]
    fn approx_reciprocal(self) -> Self {
        let (isa, one) = (self.isa, Self::from_f32(self.isa, 1.0).register);
        let twice: S::f32s = call_for_precision!(isa, add_u32s | add_u64s(one, one));
        Self::new(isa, call_for_precision!(isa, sub_u32s | sub_u64s(twice, self.register)))
    }

    #[inline(always)]
    fn shuffle<const INTERLEAVE: bool, const HALF: usize>(self, other: Self) -> Self {
        self.isa.shuffle::<R, INTERLEAVE, HALF>(self, other)
    }

    #[inline(always)]
    fn swap_pairs(self) -> Self {
        let Self { register, isa, .. } = self;
        Self::new(isa, call_for_precision!(isa, swap_re_im_c32s | swap_re_im_c64s(register)))
    }

    #[inline(always)]
    fn rotate_lanes(self) -> Self {
        self.isa.rotate_lanes(self)
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self::new(self.isa, self.isa.xor_f32s(self.register, self.mask_bits(-0.0)))
    }

    #[inline(always)]
    fn sign(self) -> Self {
        let one = Self::from_f32(self.isa, 1.0).register;
        Self::new(self.isa, self.isa.or_f32s(self.mask_bits(-0.0), one))
    }

    #[inline(always)]
    fn floor_power_of_two(self) -> Self {
        Self::new(self.isa, self.mask_bits(f32::INFINITY))
    }

    #[inline(always)]
    fn select_if_less(self, bound: Self, then: Self, otherwise: Self) -> Self {
        let isa = self.isa;
        let register = if const { size_of::<R>() == size_of::<f32>() } {
            let is_less = isa.less_than_f32s(self.register, bound.register);
            isa.select_f32s(is_less, then.register, otherwise.register)
        } else {
            let is_less = isa.less_than_f64s(cast(self.register), cast(bound.register));
            cast(isa.select_f64s(is_less, cast(then.register), cast(otherwise.register)))
        };
        Self::new(isa, register)
    }

    /// Uses bit masks: the compiler would turn a select before a store into a masked store, which is
    /// slow on AMD.
    #[inline(always)]
    fn blend_at(index: usize, head: Self, tail: Self) -> Self {
        let (isa, mask) = (head.isa, Self::get_lane_mask(index));
        let difference = isa.and_f32s(isa.xor_f32s(head.register, tail.register), mask);
        Self::new(isa, isa.xor_f32s(difference, tail.register))
    }

    #[inline(always)]
    fn reduce_sum(self) -> R {
        call_for_precision!(self.isa, reduce_sum_f32s | reduce_sum_f64s(self.register))
    }

    #[inline(always)]
    fn reduce_max(self) -> R {
        call_for_precision!(self.isa, reduce_max_f32s | reduce_max_f64s(self.register))
    }
}
