//! Copies, scalings and sums that visit each entry once.

use super::elementwise::{Operation, run_pass};
use crate::arch::IS_MICROCONTROLLER;
use crate::arch::lanes::Lanes;
use crate::arch::packet::Packet;
use crate::arch::sqrt::sqrt;
use crate::base::scalar::{Real, Scalar};
use crate::tensor::{MatMut, MatRef};

/// Defines an `Operation` that captures the listed variables, and runs it. The forms are `assign` (write
/// a `MatMut`, with or without a source), `update` (a `MatMut` in place) and `reduce` (read two `MatRef`s).
macro_rules! pass {
    (assign $target:ident from $source:expr, $($rest:tt)*) => {
        pass!(@run MatMut::view(&$target), $source, reads: [false, true], writes: true, sums: false, $($rest)*)
    };
    (assign $target:ident, $($rest:tt)*) => {
        pass!(@run MatMut::view(&$target), $target.view(), reads: [false, false], writes: true, sums: false, $($rest)*)
    };
    (update $target:ident, sums: $sums:literal, $($rest:tt)*) => {
        pass!(@run MatMut::view(&$target), $target.view(), reads: [true, false], writes: true, sums: $sums, $($rest)*)
    };
    (reduce $a:expr, $b:expr, $($rest:tt)*) => {
        pass!(@run $a, $b, reads: [true, true], writes: false, sums: true, $($rest)*)
    };
    (@run $a_matrix:expr, $b_matrix:expr, reads: [$reads_a:literal, $reads_b:literal],
     writes: $writes:literal, sums: $sums:literal,
     [$($capture:ident: $Capture:ty),*], |$isa:pat_param, $a:pat_param, $b:pat_param, $sum:pat_param| $result:expr) => {{
        #[derive(Clone, Copy)]
        struct Captures<T: Scalar> {
            $($capture: $Capture,)*
            scalar: core::marker::PhantomData<T>,
        }
        impl<T: Scalar> Operation<T> for Captures<T> {
            const READS_A: bool = $reads_a;
            const READS_B: bool = $reads_b;
            const WRITES: bool = $writes;
            const SUMS: bool = $sums;
            #[inline(always)]
            fn apply<V: Lanes<Real = T::Real>>(
                self,
                $isa: V::Isa,
                $a: Packet<T, V>,
                $b: Packet<T, V>,
                $sum: &mut Packet<T, V>,
            ) -> Packet<T, V> {
                $(let $capture = self.$capture;)*
                $result
            }
        }
        let (a, b) = (&$a_matrix, &$b_matrix);
        // SAFETY: the forms that write take a `MatMut`, and a source that is itself or another borrow.
        unsafe { run_pass(a, b, Captures::<T> { $($capture,)* scalar: core::marker::PhantomData }) }
    }};
}

/// `target = factor * source`
pub fn copy<T: Scalar>(target: MatMut<'_, T>, source: MatRef<'_, T>, factor: T::Real) {
    let im_factor = if source.is_conjugated() { -factor } else { factor };
    pass!(assign target from source, [factor: T::Real, im_factor: T::Real], |isa, _, source, _| {
        source.mul_parts(V::splat(isa, factor), V::splat(isa, im_factor))
    });
}

/// Sets every entry to zero.
pub fn fill_zero<T: Scalar>(mut target: MatMut<'_, T>) {
    if !IS_MICROCONTROLLER {
        pass!(assign target, [], |isa, _, _, _| Packet::zero(isa));
        return;
    }
    for j in 0..target.cols() {
        for i in 0..target.rows() {
            target.set(i, j, T::ZERO);
        }
    }
}

/// `target *= factor`
pub fn scale<T: Scalar>(target: MatMut<'_, T>, factor: T) {
    pass!(update target, sums: false, [factor: T], |isa, entry, _, _| entry.mul(Packet::splat(isa, factor)));
}

/// The sum of `conj(a) * b` over all entries.
pub fn dot<T: Scalar>(a: MatRef<'_, T>, b: MatRef<'_, T>) -> T {
    debug_assert!(!a.is_conjugated() && !b.is_conjugated());
    pass!(reduce a, b, [], |_, a, b, sum| {
        *sum = a.conj_mul_add(b, *sum);
        a
    })
}

/// Replaces each entry z by `scale_factor * z / |z|`, or by `scale_factor` if z is 0, and returns the
/// sum of `scale_factor * |z|`. `scale_factor` must bring the largest entries to about 1 or below.
pub fn apply_sign<T: Scalar>(target: MatMut<'_, T>, scale_factor: T::Real) -> T::Real {
    let sum = pass!(update target, sums: true, [scale_factor: T::Real], |isa, z, _, sum| {
        let (scale_factor, zero) = (V::splat(isa, scale_factor), V::zero(isa));
        let abs = z.mul_real(scale_factor).abs();
        *sum = sum.add(Packet::real(abs));
        if T::COMPLEX {
            // `abs` is a square root, so `TINY` is below its rounding error unless it is 0.
            let (one, divisor) = (V::from_f32(isa, 1.0), abs + V::splat(isa, T::Real::TINY));
            let is_nonzero = zero.select_if_less(abs, one, zero);
            z.mul_real(scale_factor).mul_real(is_nonzero / divisor).add(Packet::real(one - is_nonzero)).mul_real(scale_factor)
        } else {
            z.map(#[inline(always)] |z| z.select_if_less(zero, -scale_factor, scale_factor))
        }
    });
    sum.parts().0
}

/// The bound on the values that are squared before their range is known. In `f32`, 2⁴⁰ such squares can
/// be added without overflow.
#[inline(always)]
pub(super) fn get_square_bound<R: Real>() -> R {
    R::ROOT_HUGE * R::from_f32(1.0 / 64.0)
}

/// The entries in memory order, without conjugation, if they are dense in either layout.
#[cfg(helium)]
#[inline(always)]
fn get_dense_entries<'a, T: Scalar>(a: &MatRef<'a, T>) -> Option<&'a [T]> {
    let a = if a.strides()[1] == 1 { *a } else { a.transpose() };
    let ([row_stride, col_stride], len) = (a.strides(), a.rows() * a.cols());
    let is_dense = col_stride == 1 && (a.rows() == 1 || row_stride == a.cols() as isize);
    // SAFETY: each row is contiguous and follows the previous one.
    (is_dense && len > 0).then(|| unsafe { core::slice::from_raw_parts(a.ptr_at(0, 0), len) })
}

/// The squared norm of `factor * a`.
#[inline(always)]
fn sum_scaled_squares<T: Scalar>(a: &MatRef<'_, T>, factor: T::Real) -> T::Real {
    // The scaled pass is for entries that may be subnormal, which Helium would flush.
    #[cfg(helium)]
    if const { size_of::<T::Real>() == size_of::<f32>() }
        && factor == T::Real::ONE
        && let Some(entries) = get_dense_entries(a)
    {
        use super::summation::{SUM_BLOCK_LEN, add_carry};
        let (mut total, mut carry) = (0.0, 0.0);
        for block in bytemuck::cast_slice(entries).chunks(SUM_BLOCK_LEN) {
            carry += crate::arch::helium::sum_squares(block);
            add_carry(&mut total, &mut carry);
        }
        return bytemuck::cast(total);
    }
    let sum = pass!(reduce *a, *a, [factor: T::Real], |isa, a, _, sum| {
        *sum = sum.add_squares(a.mul_real(V::splat(isa, factor)));
        a
    });
    sum.parts().0
}

/// The squared norm of `a` with its parts clamped to `±bound`.
#[inline(always)]
fn sum_clamped_squares<T: Scalar>(a: &MatRef<'_, T>, bound: T::Real) -> T::Real {
    let sum = pass!(reduce *a, *a, [bound: T::Real], |isa, a, _, sum| {
        *sum = sum.add_squares(a.clamp_abs(V::splat(isa, bound)));
        a
    });
    sum.parts().0
}

/// The Frobenius norm, free of overflow and underflow. It is NaN if an entry is not finite, and
/// infinite if the entries are finite but the norm is not.
pub fn norm<T: Scalar>(a: MatRef<'_, T>) -> T::Real {
    if cfg!(simd)
        && T::COMPLEX
        && let Some(parts) = a.as_real_parts()
    {
        return norm(parts);
    }
    let bound = get_square_bound::<T::Real>();
    let get_factor = |squares: T::Real| match squares < T::Real::TINY {
        true => T::Real::HUGE,
        false => T::Real::ONE / (bound * bound),
    };
    let mut factor = T::Real::ONE;
    // The first pass is unscaled. Where the overflow flag can trap, it clamps the entries.
    if !IS_MICROCONTROLLER {
        let squares = sum_clamped_squares(&a, bound);
        if T::Real::TINY <= squares && squares < bound * bound * T::Real::from_f32(0.5) {
            return sqrt(squares);
        }
        factor = get_factor(squares);
    }
    loop {
        let squares = sum_scaled_squares(&a, factor);
        if factor != T::Real::ONE || (T::Real::TINY <= squares && squares <= T::Real::MAX) {
            // An infinite entry becomes NaN here.
            return sqrt(squares + squares * T::Real::ZERO) / factor;
        }
        factor = get_factor(squares);
    }
}

/// One step of a search for the first maximum, as `(index, value)`, with no data-dependent branch.
#[inline(always)]
pub fn update_argmax<R: Real>(argmax: &mut (usize, R), index: usize, value: R) {
    argmax.0 = core::hint::select_unpredictable(value > argmax.1, index, argmax.0);
    argmax.1 = argmax.1.clamp_min(value);
}
