//! The regression that predicts a series' next change from the past, fitted by a diagonal Kalman filter.

use super::params::{MAX_RESPONSE, REGRESSION_THRESHOLD, SMOOTHING_RATE};
use super::series::{SeriesStats, clamp_abs};
use crate::arch::sqrt::sqrt;
use crate::base::scalar::Real;

pub const FEATURE_COUNT: usize = 8;

/// The prior mean and variance of each feature's coefficient. The variances are those that real series show.
const PRIORS: [[f32; 2]; FEATURE_COUNT] = [
    // The distance to the seasonal mean, over the level's variance. An AR(1) process has 0.5 or more, and a trend 0.
    [0.3, 0.15],
    // The same after a repeated reading, for a series that is sampled less often than the frames come.
    [0.0, 0.3],
    // That distance in standard deviations, times the size of the seasonal change, for a periodic reset.
    [0.0, 0.1],
    // The last change.
    [0.0, 0.01],
    // The distance to the moving average.
    [0.0, 0.02],
    // The part of the last prediction error that the factors explain.
    [0.0, 0.03],
    // The part of the distance to the mean that they do not explain, which keeps redundant sensors together in a gap.
    [0.0, 0.003],
    // The seasonal change.
    [1.0, 0.3],
];

/// For each feature, its coefficient and the variance of that.
pub type Coefficients<R> = [[R; 2]; FEATURE_COUNT];

/// What the other series contribute to a series' prediction.
pub struct SharedFeatures<R> {
    pub common_error: R,
    pub common_offset: R,
    pub season: R,
    pub season_level: R,
    pub season_loading: R,
}

pub struct Prediction<R> {
    features: [R; FEATURE_COUNT],
    /// The predicted change, in scales.
    pub change: R,
    /// The fraction of the distance to the mean that is left after a frame.
    pub persistence: R,
    /// The factor by which a prediction error that is not observed moves later frames, before that decay.
    pub response: R,
}

#[inline(never)]
pub fn reset_coefficients<R: Real>(coefficients: &mut Coefficients<R>) {
    for (coefficient, &[mean, variance]) in coefficients.iter_mut().zip(&PRIORS) {
        *coefficient = [R::from_f32(mean), R::from_f32(variance)];
    }
}

impl<R: Real> Prediction<R> {
    #[inline(never)]
    pub fn compute(
        stats: &SeriesStats<R>,
        coefficients: &Coefficients<R>,
        shared: &SharedFeatures<R>,
    ) -> Self {
        if !stats.is_continuous() {
            return Self {
                features: [R::ZERO; FEATURE_COUNT],
                change: R::ZERO,
                persistence: R::ONE,
                response: R::ONE,
            };
        }
        let (offset, precision) = (
            stats.mean_offset + shared.season_level * shared.season_loading,
            R::ONE / (R::ONE + stats.level_variance),
        );
        let repeat_gain = if stats.last_change == R::ZERO { precision } else { R::ZERO };
        let season_gain = shared.season.abs() * sqrt(precision);
        let features = [
            offset * precision,
            offset * repeat_gain,
            offset * season_gain,
            stats.last_change,
            stats.smoothed_offset,
            shared.common_error,
            stats.mean_offset - shared.common_offset,
            shared.season * shared.season_loading,
        ];
        let mut change = features
            .iter()
            .zip(coefficients)
            .fold(R::ZERO, |sum, (&feature, entry)| sum + feature * entry[0]);
        let [[usual, _], [repeated, _], [seasonal, _], [momentum, _], [smoothing, _], ..] =
            *coefficients;
        let reversion = usual * precision + repeated * repeat_gain + seasonal * season_gain;
        let stable_reversion = reversion.clamp_min(R::ZERO).clamp_max(R::ONE);
        let mut response = R::ONE + momentum - smoothing * R::from_f32(1.0 - SMOOTHING_RATE);
        if stats.is_estimate_filled() {
            // The impulse response is now nearer to its limit than to its first step.
            let damping = R::ONE - momentum + smoothing * R::from_f32(1.0 / SMOOTHING_RATE - 1.0);
            response =
                response.clamp_min(R::ONE / damping.clamp_min(R::from_f32(1.0 / MAX_RESPONSE)));
            // In a gap the regression runs on its own output, and must not diverge.
            change += (stable_reversion - reversion) * offset;
            let max_distance = offset.abs().clamp_min(R::from_f32(4.0) / sqrt(precision));
            change = offset + clamp_abs(change - offset, max_distance);
        }
        Self { features, change, persistence: R::ONE - stable_reversion, response }
    }

    /// Learns from a prediction `error` that has this `variance` if the coefficients are right. The variances of the
    /// coefficients grow at `forgetting_rate`, up to their priors.
    #[inline(never)]
    pub fn update_coefficients(
        &self,
        coefficients: &mut Coefficients<R>,
        error: R,
        variance: R,
        forgetting_rate: R,
    ) {
        let uncertainty = self
            .features
            .iter()
            .zip(&*coefficients)
            .fold(R::ZERO, |sum, (feature, entry)| sum + feature.abs2() * entry[1]);
        let excess =
            error.abs2() / ((variance + uncertainty) * R::from_f32(REGRESSION_THRESHOLD).abs2());
        let precision = R::ONE / (uncertainty + variance * excess.clamp_min(R::ONE));
        for (([mean, variance], &feature), prior) in
            coefficients.iter_mut().zip(&self.features).zip(&PRIORS)
        {
            let gain = *variance * feature * precision;
            *mean = clamp_abs(*mean + gain * error, R::from_f32(3.0));
            // The features are correlated, so each gets half the information that it would get alone.
            let growth = R::ONE + (forgetting_rate - gain * feature) * R::from_f32(0.5);
            *variance = (*variance * growth).clamp_max(R::from_f32(prior[1]));
        }
        // These bounds make an extrapolated slope, and a distance from the other series, decay.
        let [_, _, _, [momentum, _], [smoothing, _], _, [pull, _], _] = coefficients;
        *pull = pull.clamp_min(R::ZERO).clamp_max(R::from_f32(0.5));
        *momentum = clamp_abs(*momentum, R::from_f32(0.9));
        let min_smoothing = (*momentum - R::from_f32(0.9)) * R::from_f32(0.5 * SMOOTHING_RATE);
        *smoothing = smoothing.clamp_min(min_smoothing).clamp_max(R::ONE);
    }
}
