//! The two ways in which a series advances: it accepts a reading, or it fills in a value.

use super::params::DOUBT_FRACTION;
use super::regression::Prediction;
use super::series::SeriesStats;
use crate::arch::sqrt::sqrt;
use crate::base::scalar::Real;
use crate::robust::diagnostics::OUTLIER_THRESHOLD;
use crate::robust::params::INLIER_THRESHOLD;
use crate::robust::scale::compute_weight;

/// The outputs for one series.
pub struct Repair<R> {
    pub value: R,
    pub score: R,
    pub deviation: R,
}

/// A reading against its prediction, in scales. A missing reading counts as the prediction from the past.
pub struct Comparison<R> {
    pub is_continuous: bool,
    /// The reading less the last estimate.
    pub change: R,
    /// The reading less its prediction from the past.
    pub error: R,
    /// The reading less its prediction from the past and the other series.
    pub residual: R,
    /// The variance of `residual` if the last estimate is exact.
    pub variance: R,
    /// What earlier frames add to that.
    pub carried_variance: R,
    /// The factor on both in this frame.
    pub volatility: R,
}

impl<R: Real> Comparison<R> {
    /// The squared score, if earlier frames add `carried_variance`.
    #[inline(always)]
    pub fn compute_square(&self, carried_variance: R) -> R {
        self.residual.abs2() / ((self.variance + carried_variance) * self.volatility)
    }
}

#[inline(always)]
pub fn accept_reading<R: Real>(
    stats: &mut SeriesStats<R>,
    comparison: &Comparison<R>,
    reading: R,
    was_outlier: bool,
) {
    let Comparison { residual, variance, carried_variance, .. } = *comparison;
    // This score allows for a gap, but not for a jump.
    let square = comparison.compute_square(stats.get_estimate_variance());
    let is_jump = square > R::from_f32(OUTLIER_THRESHOLD).abs2()
        && (was_outlier || stats.is_recurring_jump(reading));
    let correction = match is_jump || stats.is_estimate_filled() {
        true => residual * carried_variance / (variance + carried_variance),
        false => R::ZERO,
    };
    stats.advance_level(comparison.change, correction);
    if is_jump {
        stats.confirm_jump(reading, correction);
    } else if was_outlier {
        stats.half_jump = R::ZERO;
    }
    let doubt = R::ONE - compute_weight(square / R::from_f32(INLIER_THRESHOLD).abs2());
    stats.signed_variance = -R::from_f32(DOUBT_FRACTION) * doubt * residual.abs2();
    (stats.estimate, stats.last_reading) = (reading, reading);
}

/// Returns the value of a missing or rejected reading, with a score of 0.
#[inline(never)]
pub fn fill_value<R: Real>(
    stats: &mut SeriesStats<R>,
    comparison: &Comparison<R>,
    prediction: &Prediction<R>,
) -> Repair<R> {
    let change = comparison.change - comparison.residual;
    stats.advance_level(change, R::ZERO);
    stats.estimate = stats.add_change(change);
    let new_variance = match comparison.is_continuous {
        true => comparison.variance,
        false => stats.change_count / stats.reading_count,
    };
    let deviation = stats
        .denormalize(sqrt((stats.get_estimate_variance() + new_variance) * comparison.volatility));
    let next_variance = (stats.get_estimate_variance() + new_variance * prediction.response.abs2())
        * prediction.persistence.abs2();
    // The error of a long extrapolation is that between two independent levels, or twice that for a trend.
    let max_variance = R::from_f32(4.0) * (R::ONE + stats.level_variance);
    stats.signed_variance = next_variance.clamp_min(R::EPSILON).clamp_max(max_variance);
    let value = if comparison.is_continuous { stats.round_estimate() } else { stats.estimate };
    Repair { value, score: R::ZERO, deviation: deviation.abs() }
}
