//! The statistics of one series: its level, scale and noise, and whether it is discrete.

use super::params::*;
use crate::arch::sqrt::sqrt;
use crate::base::scalar::Real;
use crate::robust::masked_input::is_observed;
use crate::robust::scale::get_min_noise;

/// Defines a struct of reals, and its conversions from and to the array that stores its fields in order.
macro_rules! record {
    ($(#[$attribute:meta])* $name:ident[$len:ident] { $($(#[$doc:meta])* $field:ident,)* }) => {
        pub const $len: usize = [$(stringify!($field)),*].len();

        $(#[$attribute])*
        #[derive(Clone, Copy)]
        pub struct $name<R> {
            $($(#[$doc])* pub $field: R,)*
        }

        impl<R: Real> $name<R> {
            #[inline(always)]
            pub fn load(&[$($field),*]: &[R; $len]) -> Self {
                Self { $($field),* }
            }

            #[inline(always)]
            pub fn store(&self, record: &mut [R; $len]) {
                *record = [$(self.$field),*];
            }
        }
    };
}

record! {
    /// The first five fields are in the series' unit, and the others are relative to `scale` or are counts. Levels are
    /// stored as offsets from `estimate`, so that a large offset of the series costs no precision.
    SeriesStats[STATS_LEN] {
        /// The last repaired value.
        estimate,
        /// The last accepted reading.
        last_reading,
        /// The candidate of a Boyer-Moore majority vote among the readings.
        majority_value,
        /// Half the size of the last jump that lasted. It is positive if the one before had that size too, as where a
        /// noisy series switches between two levels, and negative otherwise. A spike resets it to 0.
        half_jump,
        /// The RMS prediction error where the reading changes, with the sign of the first change; 0 before that.
        scale,
        mean_offset,
        smoothed_offset,
        last_change,
        /// The variance about the mean.
        level_variance,
        /// The variance of the part of a prediction error that no other series shares.
        noise_variance,
        /// The variance that the error of `estimate` adds to the next prediction. It is positive if the estimate was
        /// filled in, and is stored negated if that is an accepted reading.
        signed_variance,
        /// This and the next two counts decay over the memory.
        reading_count,
        change_count,
        majority_votes,
        /// The number of consecutive outliers, or minus that of consecutive changes far below the scale.
        run_len,
    }
}

#[inline(always)]
pub fn clamp_abs<R: Real>(value: R, bound: R) -> R {
    value.clamp_min(-bound).clamp_max(bound)
}

/// Half of `a` − `b`, which cannot overflow.
#[inline(always)]
fn subtract_halves<R: Real>(a: R, b: R) -> R {
    a * R::from_f32(0.5) - b * R::from_f32(0.5)
}

impl<R: Real> SeriesStats<R> {
    /// The statistics of a series whose only reading is `reading`.
    #[inline(always)]
    pub fn start(reading: R) -> Self {
        Self {
            estimate: reading,
            last_reading: reading,
            majority_value: reading,
            noise_variance: R::ONE,
            reading_count: R::ONE,
            ..Self::load(&[R::ZERO; STATS_LEN])
        }
    }

    #[inline(always)]
    pub fn has_scale(&self) -> bool {
        self.scale != R::ZERO
    }

    #[inline(always)]
    pub fn is_estimate_filled(&self) -> bool {
        self.signed_variance > R::ZERO
    }

    #[inline(always)]
    pub fn get_estimate_variance(&self) -> R {
        self.signed_variance.abs()
    }

    #[inline(always)]
    pub fn has_majority(&self) -> bool {
        self.majority_votes > R::from_f32(MAJORITY_MARGIN) * self.reading_count + R::from_f32(2.0)
    }

    /// Whether the series is predicted by a regression and shares the factors. One that rarely changes, as a switch or a
    /// setpoint, is not, and holds its last value.
    #[inline(always)]
    pub fn is_continuous(&self) -> bool {
        self.has_scale() && self.reading_count < self.change_count * R::from_f32(DISCRETE_RUN_LEN)
    }

    /// Whether the change to `reading` has the size of the last jump that lasted.
    #[inline(always)]
    fn matches_jump(&self, reading: R) -> bool {
        let (size, expected) =
            (subtract_halves(reading, self.last_reading).abs(), self.half_jump.abs());
        (size - expected).abs() < R::from_f32(JUMP_TOLERANCE) * expected
    }

    #[inline(always)]
    pub fn is_recurring_jump(&self, reading: R) -> bool {
        self.half_jump > R::ZERO && is_observed(reading) && self.matches_jump(reading)
    }

    /// The value of `half_jump` after a lasting jump to `reading`.
    #[inline(always)]
    fn measure_jump(&self, reading: R) -> R {
        let size = subtract_halves(reading, self.last_reading).abs();
        if self.matches_jump(reading) { size } else { -size }
    }

    /// Forgets all but the size of the jump to `reading`.
    #[inline(always)]
    pub fn restart(&mut self, reading: R) {
        *self = Self { half_jump: self.measure_jump(reading), ..Self::start(reading) };
    }

    /// The variance that earlier frames add to a prediction. Each consecutive outlier doubles its square root, so a
    /// lasting change is accepted after a number of frames that is logarithmic in its score. A recurring jump is
    /// accepted at once.
    #[inline(never)]
    pub fn get_carried_variance(&self, reading: R) -> R {
        if self.has_scale() && self.is_recurring_jump(reading) {
            return self.get_estimate_variance()
                + self.normalize_difference(reading, self.estimate).abs2();
        }
        let outlier_count = self.run_len.clamp_min(R::ZERO).to_usize() & 15;
        self.get_estimate_variance() + R::from_usize((1 << (2 * outlier_count)) - 1)
    }

    /// The factor on the variance of a score that allows for a scale from few changes, and for rare changes.
    #[inline(always)]
    pub fn get_score_inflation(&self) -> R {
        let inverse_count = R::ONE / self.change_count.clamp_min(R::ONE);
        let run_ratio =
            (self.reading_count * inverse_count - R::ONE) / R::from_f32(DISCRETE_RUN_LEN);
        (R::ONE + R::from_f32(WARMUP_INFLATION) * inverse_count.abs2())
            * (R::ONE + run_ratio.abs2())
            * R::from_f32(if self.has_majority() { MAJORITY_INFLATION } else { 1.0 })
    }

    /// (`value` − `origin`) / `scale`, saturating.
    #[inline(never)]
    pub fn normalize_difference(&self, value: R, origin: R) -> R {
        let half = subtract_halves(value, origin);
        let divisor = self.scale.abs().clamp_min(half.abs() * R::from_f32(2.0 / MAX_RATIO));
        half / divisor * R::from_f32(if self.scale < R::ZERO { -2.0 } else { 2.0 })
    }

    /// `value` × `scale`, saturating.
    #[inline(never)]
    pub fn denormalize(&self, value: R) -> R {
        clamp_abs(value, R::MAX * R::from_f32(0.5) / self.scale.abs().clamp_min(R::ONE))
            * self.scale
    }

    /// `estimate` + `change` × `scale`, saturating.
    #[inline(always)]
    pub fn add_change(&self, change: R) -> R {
        let half = subtract_halves(self.estimate, -self.denormalize(change));
        clamp_abs(half, R::MAX * R::from_f32(0.5)) * R::from_f32(2.0)
    }

    /// The estimate, or the majority value if that is within half a scale, so that a mostly-zero series is filled with zeros.
    #[inline(always)]
    pub fn round_estimate(&self) -> R {
        let is_near =
            self.normalize_difference(self.estimate, self.majority_value).abs() < R::from_f32(0.5);
        if is_near && self.has_majority() { self.majority_value } else { self.estimate }
    }

    /// Sets the scale, at least to the rounding error of the estimate, and so that its next step cannot overflow.
    #[inline(never)]
    pub fn set_scale(&mut self, scale: R) {
        let min_scale = (self.estimate.abs() * R::EPSILON).clamp_min(get_min_noise());
        let magnitude = scale.abs().clamp_min(min_scale).clamp_max(R::MAX * R::from_f32(0.25));
        self.scale = if scale < R::ZERO { -magnitude } else { magnitude };
    }

    /// Counts a reading. `retention` is the factor by which the counts decay.
    #[inline(always)]
    pub fn count_reading(&mut self, reading: R, retention: R) {
        let is_change = reading != self.last_reading;
        self.reading_count = self.reading_count * retention + R::ONE;
        self.change_count =
            self.change_count * retention + if is_change { R::ONE } else { R::ZERO };
        let vote = if reading == self.majority_value { R::ONE } else { -R::ONE };
        self.majority_votes = self.majority_votes * retention + vote;
        if self.majority_votes < R::ZERO {
            (self.majority_value, self.majority_votes) = (reading, -self.majority_votes);
        }
    }

    /// Accepts a reading of a series that has no scale yet. Its first change becomes the scale.
    #[inline(always)]
    pub fn accept_unscaled_reading(&mut self, reading: R, retention: R) {
        if self.reading_count == R::ZERO {
            *self = Self::start(reading);
            return;
        }
        self.count_reading(reading, retention);
        let half_change =
            clamp_abs(subtract_halves(reading, self.last_reading), R::MAX * R::from_f32(0.25));
        (self.estimate, self.last_reading) = (reading, reading);
        if half_change != R::ZERO {
            self.set_scale(half_change + half_change);
        }
    }

    /// Extends or ends the run of evidence against the scale, and returns whether the series must restart.
    #[inline(always)]
    pub fn update_run(&mut self, reading: R, is_outlier: bool) -> bool {
        let change = self.normalize_difference(reading, self.last_reading).abs();
        self.run_len = if is_outlier {
            self.run_len.clamp_min(R::ZERO) + R::ONE
        } else if change == R::ZERO {
            self.run_len.clamp_max(R::ZERO)
        } else if change < R::from_f32(SMALL_CHANGE) {
            self.run_len.clamp_max(R::ZERO) - R::ONE
        } else {
            R::ZERO
        };
        let max_run_len = R::ONE + self.change_count * R::from_f32(0.25);
        self.run_len.abs() > max_run_len.clamp_max(R::from_f32(MAX_RUN_LEN))
    }

    /// Moves the estimate by `change`, of which `correction` belongs to earlier frames.
    #[inline(always)]
    pub fn advance_level(&mut self, change: R, correction: R) {
        self.last_change = change - correction;
        self.smoothed_offset =
            (self.smoothed_offset - self.last_change) * R::from_f32(1.0 - SMOOTHING_RATE);
        self.mean_offset -= change;
    }

    /// Follows a lasting `jump` to `reading`. It halves the evidence, so that a series that jumps often
    /// adapts quickly, and it moves the mean if the level has left its usual range.
    #[inline(always)]
    pub fn confirm_jump(&mut self, reading: R, jump: R) {
        self.half_jump = self.measure_jump(reading);
        for count in [&mut self.reading_count, &mut self.change_count, &mut self.majority_votes] {
            *count *= R::from_f32(0.5);
        }
        if self.mean_offset.abs2() > R::from_f32(16.0) * self.level_variance {
            self.mean_offset += jump;
        }
    }

    /// Adds the estimate to the mean and to the variance about it.
    #[inline(always)]
    pub fn update_mean(&mut self) {
        let rate = R::ONE / self.reading_count.clamp_min(R::ONE);
        self.level_variance += rate * (self.mean_offset.abs2() - self.level_variance);
        self.mean_offset -= rate * self.mean_offset;
    }

    /// Takes a step of the M-estimate of the noise. `square` is a residual's square over its expected value, and counts
    /// less where much of that is `carried_variance`.
    #[inline(always)]
    pub fn update_noise(&mut self, square: R, carried_variance: R) {
        let weight = self.noise_variance / (self.noise_variance + carried_variance);
        let rate =
            weight / self.change_count.clamp_min(R::ONE).clamp_max(R::from_f32(NOISE_MEMORY));
        let variance = self.noise_variance * (R::ONE + rate * (clip_square(square) - R::ONE));
        self.noise_variance =
            variance.clamp_min(R::from_f32(MIN_NOISE)).clamp_max(R::from_f32(MAX_NOISE));
    }

    /// The same for the scale, given a prediction error's `square`. The levels keep their values in the series' unit.
    #[inline(always)]
    pub fn update_scale(&mut self, square: R) {
        let excess = square.clamp_max(R::from_f32(SCALE_CLIP)) - R::ONE;
        let previous_scale = self.scale;
        self.set_scale(
            self.scale * sqrt(R::ONE + excess / self.change_count.clamp_min(R::from_f32(2.0))),
        );
        let (ratio, bound) = (previous_scale / self.scale, R::from_f32(MAX_RATIO));
        for offset in [&mut self.mean_offset, &mut self.smoothed_offset, &mut self.last_change] {
            *offset = clamp_abs(*offset * ratio, bound);
        }
        self.level_variance = (self.level_variance * ratio.abs2()).clamp_max(bound.abs2());
    }
}

/// The clipped value of a squared score, which has the mean 1 for Gaussian noise.
#[inline(always)]
pub fn clip_square<R: Real>(square: R) -> R {
    square.clamp_max(R::from_f32(SCORE_CLIP)) * R::from_f32(1.0 / CLIPPED_MEAN)
}
