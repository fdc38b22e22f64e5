//! The periodic part of the changes: one profile, which each series follows with its own loading.

use super::params::{PROFILE_RATE, SEASON_GAIN};
use crate::arch::sqrt::sqrt;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::robust::masked_input::is_observed;

/// The regression covers shorter periods.
const MIN_PERIOD: usize = 4;
/// A day of half-hourly frames. A longer cycle changes little from one frame to the next.
pub const MAX_PERIOD: usize = 48;
/// The count of frames and the mean square of the common change, then two values for each lag.
pub const SEASON_LEN: usize = 2 + 2 * MAX_PERIOD;

pub struct Season<'a, R> {
    frame_count: &'a mut R,
    mean_square: &'a mut R,
    /// From lag 1 on: the profile at that lag, and the mean of its product with the common change.
    lags: &'a mut [[R; 2]],
    pub loadings: &'a mut [R],
    period: usize,
    /// The profile one period ago.
    profile: R,
    /// The expected common change.
    pub prediction: R,
    /// The sum of such changes up to the last frame, less its mean over a period.
    pub level: R,
}

impl<'a, R: Real> Season<'a, R> {
    /// Selects the lag with the largest autocovariance as the period.
    #[inline(always)]
    pub fn open(fields: &'a mut [R], loadings: &'a mut [R]) -> Option<Self> {
        let ([[frame_count, mean_square], lags @ ..], _) = fields.as_chunks_mut() else {
            return None;
        };
        let (mut period, mut profile, mut max_covariance) = (MIN_PERIOD, R::ZERO, R::ZERO);
        for (index, &[value, covariance]) in lags.get_range(MIN_PERIOD - 1..).iter().enumerate() {
            if covariance > max_covariance {
                (period, profile, max_covariance) = (MIN_PERIOD + index, value, covariance);
            }
        }
        let weight = (R::from_f32(SEASON_GAIN) * max_covariance).clamp_max(*mean_square)
            / (*mean_square + R::TINY);
        let step = R::ONE / R::from_usize(period);
        let (mut level, mut lag_weight) = (R::ZERO, (R::ONE - step) * R::from_f32(0.5));
        for &[value, _] in lags.get_range(..period) {
            level += lag_weight * value;
            lag_weight -= step;
        }
        Some(Self {
            level: level * weight,
            frame_count,
            mean_square,
            lags,
            loadings,
            period,
            profile,
            prediction: profile * weight,
        })
    }

    /// Learns from each series' change, which is NaN if unknown, and advances by one frame.
    #[inline(never)]
    pub fn update(&mut self, changes: &[R], retention: R) {
        let (mut product, mut observed_square, mut square) = (R::ZERO, R::ZERO, R::TINY);
        for (&loading, &change) in self.loadings.iter().zip(changes) {
            square += loading.abs2();
            if is_observed(change) {
                product += loading * change;
                observed_square += loading.abs2();
            }
        }
        let (mut common_change, mut rate, mut profile) = (R::ZERO, R::ZERO, self.profile);
        // A few series do not tell the common change from their own.
        if observed_square > R::from_f32(0.25) * square {
            common_change = product / observed_square;
            *self.frame_count = *self.frame_count * retention + R::ONE;
            rate = R::ONE / *self.frame_count;
            *self.mean_square += rate * (common_change.abs2() - *self.mean_square);
            let profile_rate =
                (R::from_usize(self.period) * rate).clamp_min(R::from_f32(PROFILE_RATE));
            profile += profile_rate.clamp_max(R::ONE) * (common_change - profile);

            // Oja's rule turns the loadings towards the changes' first principal component.
            let gain = rate * common_change / (R::ONE + rate * common_change.abs2());
            let normalization = sqrt(R::from_usize(self.loadings.len()) / square);
            for (loading, &change) in self.loadings.iter_mut().zip(changes) {
                if is_observed(change) {
                    *loading += gain * (change - common_change * *loading);
                }
                *loading *= normalization;
            }
        }
        for [value, covariance] in &mut *self.lags {
            *covariance += rate * (common_change * *value - *covariance);
            core::mem::swap(value, &mut profile);
        }
    }
}
