//! The loss and the estimators of noise scales that all robust fits share.

use bytemuck::cast;

use super::masked_input::is_observed;
use super::params::{LOG_SCALE_VARIANCE, SIGNIFICANCE};
use crate::arch::lanes::SingleLane;
use crate::arch::sqrt::sqrt;
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::kernel::select_nth;
use crate::kernel::weights::{ROUNDING_ERROR, compute_weights};

/// The weight of a residual whose square is `ratio` times its squared threshold.
#[inline(always)]
pub fn compute_weight<R: Real>(ratio: R) -> R {
    compute_weights(SingleLane(ratio)).0
}

/// The c at which min(z², c) has the mean c / 2 for a standard Gaussian z. A scale that gives the clipped squared
/// scores that mean is an M-estimate with a breakdown point of 50%.
pub const fn get_score_clip<T: Scalar>() -> f32 {
    if T::COMPLEX { 1.594 } else { 1.083 }
}

/// The smallest noise scale in the units of the data: near the smallest normal `f32`.
#[inline(always)]
pub fn get_min_noise<R: Real>() -> R {
    R::TINY * R::from_f32(1e-7)
}

/// The median of z² for a standard Gaussian z.
pub const fn get_median_square<T: Scalar>() -> f32 {
    if T::COMPLEX { 0.693 } else { 0.455 }
}

#[inline(never)]
pub fn compute_log<R: Real>(x: R) -> R {
    match size_of::<R>() {
        4 => cast(libm::logf(cast(x))),
        _ => cast(libm::log(cast(x))),
    }
}

#[inline(never)]
pub fn compute_exp<R: Real>(x: R) -> R {
    match size_of::<R>() {
        4 => cast(libm::expf(cast(x))),
        _ => cast(libm::exp(cast(x))),
    }
}

/// The logarithm of a positive `x` to within 0.03, from its bits.
#[inline(always)]
pub fn approximate_log<R: Real>(x: R) -> R {
    let exponent = match size_of::<R>() {
        4 => cast::<R, i32>(x) as f32 / (1 << 23) as f32 - 126.957,
        _ => (cast::<R, i64>(x) >> 32) as i32 as f32 / (1 << 20) as f32 - 1022.957,
    };
    R::from_f32(exponent * core::f32::consts::LN_2)
}

/// The bound of the logarithm of a slab's scale relative to the others, which keeps their products in range.
#[inline(always)]
pub fn clamp_log_scale<R: Real>(log_scale: R) -> R {
    let bound = approximate_log(R::ROOT_HUGE) * R::from_f32(0.5);
    log_scale.clamp_min(-bound).clamp_max(bound)
}

/// The median of `values`, or of their absolute values. `scratch` is at least as long.
#[inline(never)]
pub fn compute_median<R: Real>(values: &[R], is_absolute: bool, scratch: &mut [R]) -> R {
    let copies = scratch.get_range_mut(..values.len());
    for (copy, &value) in copies.iter_mut().zip(values) {
        *copy = if is_absolute { value.abs() } else { value };
    }
    select_nth(copies, values.len() / 2)
}

/// Shrinks the `log_scales` of a mode's slabs towards their median, which it removes and returns. Each has the
/// sampling variance `LOG_SCALE_VARIANCE` / `freedom`. The prior variance is the excess of their dispersion over that;
/// a slab that differs significantly from the others keeps its own scale.
#[inline(never)]
pub fn shrink_log_scales<R: Real>(log_scales: &mut [R], freedom: &[R], scratch: &mut [R]) -> R {
    let median = compute_median(log_scales, false, scratch);
    let (significance, mut excess) = (R::from_f32(SIGNIFICANCE).abs2(), R::ZERO);
    let get_variance = |freedom: R| R::from_f32(LOG_SCALE_VARIANCE) / (freedom + R::from_f32(0.5));
    for (log_scale, &freedom) in log_scales.iter_mut().zip(freedom) {
        *log_scale -= median;
        excess += log_scale.abs2().clamp_max(significance * get_variance(freedom))
            - get_variance(freedom);
    }
    let shared_prior = (excess / R::from_usize(log_scales.len())).clamp_min(R::ZERO);
    for (log_scale, &freedom) in log_scales.iter_mut().zip(freedom) {
        let prior = shared_prior.clamp_min(log_scale.abs2() - significance * get_variance(freedom));
        *log_scale = clamp_log_scale(*log_scale * prior / (prior + get_variance(freedom)));
    }
    median
}

/// The factor by which a direction of a factor is shrunk, after Gavish and Donoho. Its squared singular value is
/// `energy`, in a `rows` × `cols` matrix with noise of this `variance`.
#[inline(never)]
pub fn compute_shrinkage<R: Real>(energy: R, variance: R, [rows, cols]: [usize; 2]) -> R {
    let (rows, cols) = (R::from_usize(rows) * variance, R::from_usize(cols) * variance);
    let (inverse, spread) =
        (R::ONE / (energy + R::TINY), R::from_f32(2.0) * sqrt(rows) * sqrt(cols));
    if energy <= rows + cols + spread {
        return R::ZERO;
    }
    sqrt(((R::ONE - (rows + cols) * inverse).abs2() - (spread * inverse).abs2()).clamp_min(R::ZERO))
}

/// Readings are multiplied by this before they are summed for `update_quantization`, so that the sums cannot overflow.
pub const QUANTIZATION_UNIT: f32 = 1.0 / (1 << 24) as f32;

/// The term of a reading in its slabs' sums. A missing one makes them NaN, since its absence would look like a step.
#[inline(always)]
pub fn get_quantization_term<T: Scalar>(reading: T) -> T::Real {
    match is_observed(reading) {
        true => reading.parts().0 * T::Real::from_f32(QUANTIZATION_UNIT),
        false => T::Real::NAN,
    }
}

/// Finds the quantization step of a slab from its sums in consecutive frames: the smallest change that recurs,
/// if the sum also repeats itself. Its state is `[last_sum, step, count]`, which starts as zeros. The count is
/// that of the changes by `step`, and is positive once the sum has repeated.
#[inline(always)]
pub fn update_quantization<R: Real>(state: &mut [R; 3], sum: R) {
    if !is_observed(sum) {
        return;
    }
    let [last_sum, step, count] = state;
    let is_first = *last_sum == R::ZERO && *step == R::ZERO;
    let change = (sum - core::mem::replace(last_sum, sum)).abs();
    let sign = if *count > R::ZERO { R::ONE } else { -R::ONE };
    if is_first || change <= sum.abs() * R::EPSILON * R::from_f32(ROUNDING_ERROR) {
        *count = count.abs();
    } else if *step == R::ZERO || change < *step * R::from_f32(0.75) {
        (*step, *count) = (change, sign);
    } else if change * R::from_f32(0.75) < *step {
        *count += sign;
    }
}

/// The standard deviation of the quantization error, or 0, given the `count` of changes by the step. A single spike
/// changes the sum twice, and is no step.
#[inline(always)]
pub fn get_quantization_error<R: Real>(&[_, step, own_count]: &[R; 3], count: R) -> R {
    if own_count > R::ZERO && count > R::from_f32(2.0) {
        step.clamp_max(R::MAX * R::from_f32(QUANTIZATION_UNIT))
            * R::from_f32(0.288_675 / QUANTIZATION_UNIT)
    } else {
        R::ZERO
    }
}
