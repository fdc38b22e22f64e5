//! Partial products with a binary exponent for each index of their open bond.
//!
//! A train does not change if one index of a bond is scaled up in one core and down in the next, so its
//! partial products can leave the floating-point range when its entries do not. All scaling is by powers of
//! two, and so is exact.

use core::mem::swap;
use core::slice;

use bytemuck::{cast, try_cast_slice_mut};

use super::cores::Core;
use crate::base::error::{InternalError, InternalResult};
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::{SliceAccess, try_split};

/// The exponent of zero. Any sum with it saturates to `i16::MIN`, from which no train returns into range.
pub const ZERO_EXPONENT: i32 = 2 * i16::MIN as i32;

const fn is_single_precision<R: Real>() -> bool {
    size_of::<R>() == size_of::<f32>()
}

/// The exponent of the largest finite value, which is also the bias of the format.
const fn get_max_exponent<R: Real>() -> i32 {
    if is_single_precision::<R>() { f32::MAX_EXP - 1 } else { f64::MAX_EXP - 1 }
}

/// The larger of the magnitudes of the real and the imaginary part.
#[inline(always)]
pub fn get_max_part<T: Scalar>(value: T) -> T::Real {
    let (re, im) = value.parts();
    if T::COMPLEX { re.abs().clamp_min(im.abs()) } else { re.abs() }
}

/// ⌊log₂⌋ of the larger part of `value`. All subnormal values have one exponent.
#[inline(always)]
pub fn get_exponent<T: Scalar>(value: T) -> i32 {
    let magnitude = get_max_part(value);
    let biased_exponent = match is_single_precision::<T::Real>() {
        true => (cast::<_, u32>(magnitude) >> (f32::MANTISSA_DIGITS - 1)) as i32,
        false => (cast::<_, u64>(magnitude) >> (f64::MANTISSA_DIGITS - 1)) as i32,
    };
    if value == T::ZERO { ZERO_EXPONENT } else { biased_exponent - get_max_exponent::<T::Real>() }
}

/// Multiplies every `stride`-th of `values` by 2 to the power `exponent`, as C's `ldexp`.
#[inline(never)]
pub fn scale_strided<T: Scalar>(values: &mut [T], stride: usize, exponent: i32) {
    let max_exponent = get_max_exponent::<T::Real>();
    // At this bound, every nonzero value already becomes zero or infinite.
    let mut exponent = exponent.clamp(-3 * max_exponent, 3 * max_exponent);
    while exponent != 0 {
        let step = exponent.clamp(1 - max_exponent, max_exponent);
        let biased_exponent = (step + max_exponent) as u32;
        let factor = match is_single_precision::<T::Real>() {
            true => cast(biased_exponent << (f32::MANTISSA_DIGITS - 1)),
            false => cast(u64::from(biased_exponent) << (f64::MANTISSA_DIGITS - 1)),
        };
        let mut index = 0;
        while let Some(value) = values.get_mut(index) {
            *value = value.mul_real(factor);
            index += stride;
        }
        exponent -= step;
    }
}

#[inline(always)]
pub fn scale_by_power_of_two<T: Scalar>(mut value: T, exponent: i32) -> T {
    scale_strided(slice::from_mut(&mut value), 1, exponent);
    value
}

#[inline(always)]
pub fn saturate_exponent(exponent: i32) -> i16 {
    exponent.clamp(i16::MIN.into(), i16::MAX.into()) as i16
}

/// The largest part of every `stride`-th of `values`.
#[inline(never)]
pub fn find_max_part<T: Scalar>(values: &[T], stride: usize) -> T::Real {
    let (mut max_part, mut index) = (T::Real::ZERO, 0);
    while let Some(&value) = values.get(index) {
        max_part = max_part.clamp_min(get_max_part(value));
        index += stride;
    }
    max_part
}

/// The exponents of a partial product, and scratch for those of the next bond.
pub struct BondExponents<'a> {
    pub current: &'a mut [i16],
    pub next: &'a mut [i16],
}

impl<'a> BondExponents<'a> {
    /// The exponents of an empty product. `region` has an element of 32 bits or more for each bond index.
    pub fn new<E: bytemuck::Pod>(region: &'a mut [E]) -> InternalResult<Self> {
        let exponents = try_cast_slice_mut(region).map_err(|_| InternalError)?;
        let (current, next) = try_split(exponents, exponents.len() / 2)?;
        *current.first_mut().ok_or(InternalError)? = 0;
        Ok(Self { current, next })
    }

    pub fn get_exponent(&self, index: usize) -> i32 {
        self.current.get_element(index).into()
    }

    /// Makes `next` the current exponents.
    pub fn advance(&mut self) {
        swap(&mut self.current, &mut self.next);
    }

    /// Scales `column`, the column `index` of a partial product, so that its largest part is about 1.
    pub fn normalize_column<T: Scalar>(&mut self, index: usize, column: &mut [T]) {
        let exponent = get_exponent(find_max_part(column, 1));
        scale_strided(column, 1, -exponent);
        self.current.set_element(index, saturate_exponent(self.get_exponent(index) + exponent));
    }

    /// Moves the exponents from the right bond of `core` to its left bond, and writes the equivalent core to
    /// `out`. For each index of the left bond, its largest part is about 1.
    #[inline(never)]
    pub fn equilibrate_core<T: Scalar>(&mut self, core: &Core<'_, T>, out: &mut [T]) {
        let (right_rank, row_len) = (core.right_rank, core.size * core.right_rank);
        let get_right_exponent = |right| i32::from(self.current.get_element(right));
        let mut rows = out.get_range_mut(..core.left_rank * row_len);
        rows.iter_mut().zip(core.entries).for_each(|(target, &entry)| *target = entry);
        for left_exponent in &mut *self.next {
            let Some(row) = rows.split_off_mut(..row_len) else { break };
            let mut max_exponent = i16::MIN.into();
            for right in 0..right_rank {
                let exponent = get_exponent(find_max_part(row.get_range(right..), right_rank));
                max_exponent = (get_right_exponent(right) + exponent).max(max_exponent);
            }
            for right in 0..right_rank {
                let shift = get_right_exponent(right) - max_exponent;
                scale_strided(row.get_range_mut(right..), right_rank, shift);
            }
            *left_exponent = saturate_exponent(max_exponent);
        }
        self.advance();
    }
}
