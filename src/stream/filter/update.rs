//! The update by one frame: predict each series, fit the factors to the errors, score and repair, and learn.

use super::factors::{FactorModel, LeaveOneOut, count_factors, plan_factors};
use super::params::*;
use super::regression::{Coefficients, Prediction, SharedFeatures, reset_coefficients};
use super::repair::{Comparison, Repair, accept_reading, fill_value};
use super::season::Season;
use super::series::{STATS_LEN, SeriesStats, clamp_abs, clip_square};
use super::state::plan_state;
use crate::arch::sqrt::sqrt;
use crate::base::error::{InternalError, InternalResult};
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::base::workspace::regions;
use crate::robust::diagnostics::OUTLIER_THRESHOLD;
use crate::robust::masked_input::is_observed;
use crate::tensor::shape::count_entries;

regions! {
    pub struct UpdateRegions { factors, common_errors, common_offsets, variances, squares, changes, steps }
}

pub const fn plan_update(series_count: usize) -> UpdateRegions<usize> {
    UpdateRegions {
        factors: plan_factors(series_count).total_len(),
        common_errors: series_count,
        common_offsets: series_count,
        variances: series_count,
        squares: series_count,
        changes: series_count,
        steps: series_count,
    }
}

pub struct FrameUpdate<'a, R> {
    retention: R,
    pub stats: &'a mut [[R; STATS_LEN]],
    coefficients: &'a mut [Coefficients<R>],
    last_factors: &'a mut [R],
    level_factors: &'a mut [R],
    factors: FactorModel<'a, R>,
    season: Season<'a, R>,
    common_errors: &'a mut [R],
    common_offsets: &'a mut [R],
    /// The variance of each series' prediction error, but for the factors' part.
    variances: &'a mut [R],
    /// What each series adds to the volatility: its clipped squared score, or −1 if its reading is no evidence of it.
    squares: &'a mut [R],
    /// What each series teaches the season, or NaN.
    changes: &'a mut [R],
    /// The step of each series' loadings.
    steps: &'a mut [R],
    /// The sum and the number of the `squares`, with the prior's.
    square_sum: R,
    square_count: R,
}

#[inline(always)]
fn estimate_volatility<R: Real>(square_sum: R, square_count: R) -> R {
    (square_sum / square_count)
        .clamp_min(R::from_f32(MIN_VOLATILITY))
        .clamp_max(R::from_f32(MAX_VOLATILITY))
}

/// The precision of a reading with this noise `variance`. If its `square` exceeds `threshold`, it is as if the noise were
/// as much larger, so that many readings that agree still move the factors.
#[inline(always)]
fn compute_precision<R: Real>(variance: R, square: R, threshold: R) -> R {
    threshold / (square.clamp_min(threshold) * variance)
}

impl<'a, R: Real> FrameUpdate<'a, R> {
    #[inline(always)]
    pub fn open(dims: &[usize], state: &'a mut [R], work: &'a mut [R]) -> InternalResult<Self> {
        let series_count = count_entries(dims);
        let (state, work) =
            (plan_state(dims).split(state)?, plan_update(series_count).split(work)?);
        Ok(Self {
            retention: state.retention.get_element(0),
            stats: state.stats.as_chunks_mut().0,
            coefficients: state.coefficients.as_chunks_mut().0.as_chunks_mut().0,
            last_factors: state.last_factors,
            level_factors: state.level_factors,
            factors: FactorModel {
                series_count,
                factor_count: count_factors(series_count),
                loadings: state.loadings,
                work: plan_factors(series_count).split(work.factors)?,
            },
            season: Season::open(state.season, state.season_loadings).ok_or(InternalError)?,
            common_errors: work.common_errors,
            common_offsets: work.common_offsets,
            variances: work.variances,
            squares: work.squares,
            changes: work.changes,
            steps: work.steps,
            square_sum: R::ONE,
            square_count: R::ONE,
        })
    }

    #[inline(never)]
    fn predict_series(
        &self,
        series: usize,
        stats: &SeriesStats<R>,
        coefficients: &Coefficients<R>,
    ) -> Prediction<R> {
        let shared = SharedFeatures {
            common_error: self.common_errors.get_element(series),
            common_offset: self.common_offsets.get_element(series),
            season: self.season.prediction,
            season_level: self.season.level,
            season_loading: self.season.loadings.get_element(series),
        };
        Prediction::compute(stats, coefficients, &shared)
    }

    /// Writes each series' prediction error, and its precision before the other series are taken into account.
    #[inline(never)]
    pub fn predict_frame(&mut self, readings: &[R]) {
        self.factors.multiply_loadings(self.last_factors, self.common_errors);
        self.factors.multiply_loadings(self.level_factors, self.common_offsets);
        for (series, ((record, coefficients), &reading)) in
            self.stats.iter().zip(&*self.coefficients).zip(readings).enumerate()
        {
            let stats = SeriesStats::load(record);
            let variance = stats.noise_variance + stats.get_carried_variance(reading);
            let (mut error, mut precision, mut square) = (R::ZERO, R::ZERO, -R::ONE);
            if is_observed(reading) && stats.is_continuous() {
                error = stats.normalize_difference(reading, stats.estimate)
                    - self.predict_series(series, &stats, coefficients).change;
                let total_variance = variance + self.factors.compute_prior_variance(series);
                precision = compute_precision(
                    variance,
                    error.abs2() / total_variance,
                    R::from_f32(FIRST_WEIGHT_THRESHOLD),
                );
                if reading != stats.last_reading {
                    square = R::ZERO;
                }
            }
            self.variances.set_element(series, variance);
            self.squares.set_element(series, square);
            self.factors.work.errors.set_element(series, error);
            self.factors.work.precisions.set_element(series, precision);
        }
    }

    /// Fits the factors and the volatility to the errors, by iteratively reweighted least squares.
    #[inline(never)]
    pub fn fit_factors(&mut self) {
        for pass in 1..=PASS_COUNT {
            self.factors.compute_posterior();
            let volatility =
                estimate_volatility(self.square_sum, self.square_count).clamp_min(R::ONE);
            (self.square_sum, self.square_count) =
                (R::from_f32(VOLATILITY_PRIOR), R::from_f32(VOLATILITY_PRIOR));
            for (series, (clipped, &variance)) in
                self.squares.iter_mut().zip(&*self.variances).enumerate()
            {
                if self.factors.work.precisions.get_element(series) == R::ZERO {
                    continue;
                }
                let others = self.factors.get_leave_one_out(series);
                let square = others.residual.abs2() / ((variance + others.variance) * volatility);
                if *clipped >= R::ZERO {
                    *clipped = clip_square(square) * volatility;
                    self.square_sum += *clipped;
                    self.square_count += R::ONE;
                }
                if pass < PASS_COUNT {
                    let precision =
                        compute_precision(variance, square, R::from_f32(WEIGHT_THRESHOLD));
                    self.factors.work.precisions.set_element(series, precision);
                }
            }
        }
    }

    /// The frame's volatility, estimated without `series`, so that an outlier cannot mask itself.
    #[inline(always)]
    fn get_volatility(&self, series: usize) -> R {
        let square = self.squares.get_element(series);
        let own_count = if square < R::ZERO { R::ZERO } else { R::ONE };
        estimate_volatility(self.square_sum - square * own_count, self.square_count - own_count)
    }

    /// Scores and repairs one series' reading, and updates everything that belongs to that series alone.
    #[inline(never)]
    pub fn update_series(&mut self, series: usize, reading: R) -> InternalResult<Repair<R>> {
        let mut stats = SeriesStats::load(self.stats.get(series).ok_or(InternalError)?);
        self.changes.set_element(series, R::NAN);
        self.steps.set_element(series, R::ZERO);
        let mut repair = Repair { value: reading, score: R::ZERO, deviation: R::ZERO };
        if stats.has_scale() {
            self.update_scaled_series(series, &mut stats, &mut repair)?;
        } else if is_observed(reading) {
            stats.accept_unscaled_reading(reading, self.retention);
            if stats.has_scale() {
                self.reset_series(series);
            }
        } else if stats.reading_count == R::ZERO {
            (repair.value, repair.deviation) = (R::NAN, R::NAN);
        } else {
            repair.value = stats.estimate;
        }
        stats.store(self.stats.get_mut(series).ok_or(InternalError)?);
        Ok(repair)
    }

    /// Gives a series its first coefficients and loadings.
    #[inline(never)]
    fn reset_series(&mut self, series: usize) {
        self.coefficients.get_range_mut(series..series + 1).iter_mut().for_each(reset_coefficients);
        self.factors.reset_loadings(series);
        self.season.loadings.set_element(series, R::ONE);
    }

    /// Compares a reading with its prediction from the past and from the other series.
    #[inline(always)]
    fn compare_reading(
        &self,
        series: usize,
        stats: &SeriesStats<R>,
        reading: R,
        predicted_change: R,
    ) -> Comparison<R> {
        let change = match is_observed(reading) {
            true => stats.normalize_difference(reading, stats.estimate),
            false => predicted_change,
        };
        let (error, is_continuous) = (change - predicted_change, stats.is_continuous());
        let (mut others, mut noise, mut volatility) =
            (LeaveOneOut { residual: error, variance: R::ZERO }, R::ONE, R::ONE);
        if is_continuous {
            others = self.factors.get_leave_one_out(series);
            (noise, volatility) = (stats.noise_variance, self.get_volatility(series));
        }
        Comparison {
            is_continuous,
            change,
            error,
            residual: others.residual,
            variance: noise
                + others.variance
                + (R::from_f32(MODEL_ERROR) * predicted_change).abs2(),
            carried_variance: stats.get_carried_variance(reading),
            volatility,
        }
    }

    /// On entry, `repair` is that of an accepted reading.
    #[inline(always)]
    fn update_scaled_series(
        &mut self,
        series: usize,
        stats: &mut SeriesStats<R>,
        repair: &mut Repair<R>,
    ) -> InternalResult<()> {
        let (reading, threshold) = (repair.value, R::from_f32(OUTLIER_THRESHOLD));
        let prediction =
            self.predict_series(series, stats, self.coefficients.get(series).ok_or(InternalError)?);
        let comparison = self.compare_reading(series, stats, reading, prediction.change);
        if !is_observed(reading) {
            *repair = fill_value(stats, &comparison, &prediction);
            return Ok(());
        }

        let (is_change, was_outlier) = (reading != stats.last_reading, stats.run_len > R::ZERO);
        let square = comparison.compute_square(comparison.carried_variance);
        let score = sqrt(square / stats.get_score_inflation());
        // A reading that stays, or that turns at the speed of the last change, is no spike, however well that was predicted.
        let is_abrupt =
            comparison.change.abs() > R::from_f32(MIN_ACCELERATION) * stats.last_change.abs();
        let is_outlier = is_change && is_abrupt && score > threshold;
        repair.score = score.clamp_max(threshold);
        if stats.update_run(reading, is_outlier) {
            stats.restart(reading);
            return Ok(());
        }
        stats.count_reading(reading, self.retention);
        if is_outlier {
            *repair = Repair { score, ..fill_value(stats, &comparison, &prediction) };
        } else {
            accept_reading(stats, &comparison, reading, was_outlier);
            let max_change =
                R::from_f32(if comparison.is_continuous { MAX_SEASON_CHANGE } else { 0.0 });
            self.changes.set_element(series, clamp_abs(stats.last_change, max_change));
        }

        let error_variance = R::ONE + comparison.carried_variance;
        if comparison.is_continuous && !is_outlier {
            let weight = self.factors.work.precisions.get_element(series) * stats.noise_variance;
            let rate =
                R::from_f32(LOADING_GAIN) / (stats.reading_count + R::from_f32(LOADING_DELAY));
            self.steps.set_element(series, weight * rate);
            if !was_outlier {
                let variance =
                    error_variance * (R::ONE + R::from_f32(WARMUP_INFLATION) / stats.reading_count);
                let coefficients = self.coefficients.get_mut(series).ok_or(InternalError)?;
                prediction.update_coefficients(
                    coefficients,
                    comparison.error,
                    variance,
                    R::ONE - self.retention,
                );
            }
        }
        stats.update_mean();
        // A repeated reading says nothing about the size of a change.
        if is_change {
            if comparison.is_continuous {
                stats.update_noise(square, comparison.carried_variance);
            }
            // The wide clip of the scale would not withstand the spikes among the few changes of a quantized series.
            // In a mostly-zero series, they are the signal.
            if !is_outlier || stats.has_majority() {
                stats.update_scale(comparison.error.abs2() / error_variance);
            }
        }
        Ok(())
    }

    /// Updates everything that the series share.
    #[inline(never)]
    pub fn update_shared_model(&mut self) {
        self.last_factors
            .iter_mut()
            .zip(self.factors.get_factors())
            .for_each(|(last, &factor)| *last = factor);
        // The levels change little, so one step of iterative least squares in each frame follows their factors.
        self.level_factors.iter_mut().for_each(|level| *level *= R::from_f32(1.0 - LEVEL_DECAY));
        self.factors.multiply_loadings(self.level_factors, self.common_offsets);
        for (residual, record) in self.common_offsets.iter_mut().zip(&*self.stats) {
            *residual = SeriesStats::load(record).mean_offset - *residual;
        }
        self.factors.add_factors(self.common_offsets, self.level_factors);
        self.factors
            .update_loadings(self.steps, estimate_volatility(self.square_sum, self.square_count));
        self.season.update(self.changes, self.retention);
    }
}
