//! The statistic of each frame under a frozen model, and its calibration on the training log.

use super::log::{PADDING, is_accepted, to_indicator};
use super::params::{
    MONITOR_CLIP, MONITOR_RATE, OPTIMISM, RESOLUTION_FRACTION, THRESHOLD_ALLOWANCE,
    THRESHOLD_MARGIN,
};
use super::record::{RECENT_LAG_COUNT, Record, RecordMut, Scope, field};
use super::segments::{write_prediction, write_roughness};
use super::solver::{Solver, split_rows};
use super::statistics::{compute_dot, select_quantile, sum_terms};
use super::volatility::get_min_variance;
use crate::arch::divide::divide;
use crate::arch::sqrt::sqrt;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::kernel::fir::add_correlation;

/// The 99th percentile of a standard Gaussian value, raised for the skewness of a mean of squares.
const GAUSSIAN_QUANTILE_99: f32 = 3.0;
/// The blocks of the log from whose means the variance of a residual's mean is estimated.
const BLOCK_COUNT: usize = 8;

impl<R: Real> Solver<'_, R> {
    /// Writes the residuals of the prediction of a series by its neighbors to the first row of `scratch`.
    fn write_level_residuals(&mut self, series: usize, record: Record<'_, R>) {
        let row = self.shape.get_row(series);
        write_prediction(&self.shape, record, self.values, 0..row.len(), self.scratch);
        self.scratch
            .iter_mut()
            .zip(self.values.get_range(row))
            .for_each(|(residual, &value)| *residual = value - *residual);
    }

    /// Completes the records from the cleaned log, and returns the threshold of the statistic.
    #[inline(never)]
    pub fn calibrate(&mut self, records: &mut [R]) -> R {
        let len = self.shape.frame_count;
        for series in 0..self.shape.series_count {
            self.describe_residuals(series, &mut RecordMut::new(records, series));
        }
        self.write_statistics(records, false);
        let quantile = select_quantile(self.gradient.get_range_mut(..len), 0.99);
        // A short log has no reliable percentile. Independent Gaussian scores give a lower bound.
        let variance = R::from_f32(2.0 * MONITOR_RATE / (2.0 - MONITOR_RATE))
            / R::from_usize(self.shape.series_count);
        let excess =
            (quantile - R::ONE).clamp_min(R::from_f32(GAUSSIAN_QUANTILE_99) * sqrt(variance));
        R::from_f32(1.0 + THRESHOLD_ALLOWANCE) + excess * R::from_f32(THRESHOLD_MARGIN)
    }

    #[inline(never)]
    fn describe_residuals(&mut self, series: usize, record: &mut RecordMut<'_, R>) {
        let row = self.shape.get_row(series);
        self.write_level_residuals(series, record.view());
        let [residuals, known, periodic] = split_rows(self.scratch, row.len());
        known
            .iter_mut()
            .zip(self.flags.get_range(row.clone()))
            .for_each(|(known, &flags)| *known = to_indicator(is_accepted(flags)));
        let count = compute_dot(known, known).clamp_min(R::ONE);
        let mean = compute_dot(residuals, known) / count;
        residuals
            .iter_mut()
            .zip(&*known)
            .for_each(|(residual, &known)| *residual = (*residual - mean) * known);
        let variance =
            divide(compute_dot(residuals, residuals), count) + get_min_variance(record.view());
        // The fit has used up part of a slow residual, of which the log holds few independent values.
        let blocks = residuals.chunks(row.len().div_ceil(BLOCK_COUNT).max(1));
        let energy = blocks.fold(R::ZERO, |energy, block| {
            energy + sum_terms(block, block, |residual: R, _| residual).abs2()
        });
        let independent_count = count.abs2() * variance / energy.clamp_min(count * variance);
        let parameter_count = record.view().get(field::NEIGHBOR_COUNT) + R::ONE;
        write_roughness(residuals, periodic);
        record.set(field::ROUGHNESS, divide(compute_dot(periodic, known), count));
        record.set(field::LEVEL_MEAN, mean);
        record.set(field::LEVEL_VARIANCE, variance);
        record.set(
            field::NEW_LEVEL_VARIANCE,
            variance
                * (R::ONE + divide(R::from_f32(OPTIMISM) * parameter_count, independent_count)),
        );

        let first = self.periods.iter().copied().max().unwrap_or(0).min(row.len());
        let periodic = periodic.get_range_mut(first..);
        periodic.fill(R::ZERO);
        for term in
            record.view().get_equation(Scope::Joint).get_terms().filter(|term| term.lag > PADDING)
        {
            let [a, b, c] = term.taps;
            add_correlation(
                periodic,
                self.values.get_range(row.start - PADDING + first - term.lag..),
                &[c, b, a],
            );
        }
        let energy = compute_dot(periodic, periodic);
        record.set(field::PERIODIC_VARIANCE, energy / R::from_usize(periodic.len().max(1)));
    }

    /// Writes the statistics to the start of `gradient`: the moving average of the mean squared score of each frame's
    /// innovations and level residuals. On new data, the variances allow for the error of the fit.
    #[inline(never)]
    pub fn write_statistics(&mut self, records: &[R], is_new: bool) {
        let len = self.shape.frame_count;
        self.update_innovations(&self.get_operator(records, Scope::Joint));
        self.gradient.get_range_mut(..len).fill(R::ZERO);
        self.direction.get_range_mut(..len).fill(R::ZERO);
        let periodic_start = self.periods.iter().copied().max().unwrap_or(0).max(RECENT_LAG_COUNT);
        for series in 0..self.shape.series_count {
            let (record, row) = (Record::new(records, series), self.shape.get_row(series));
            if record.is_absent() {
                continue;
            }
            self.write_level_residuals(series, record);
            let equation = record.get_equation(Scope::Joint);
            let parameter_count = R::from_usize(equation.get_terms().len()) * to_indicator(is_new);
            let inflation = R::ONE
                + R::from_f32(OPTIMISM) * parameter_count
                    / record.get(field::READING_COUNT).clamp_min(R::ONE);
            let min_variance =
                (record.get(field::RESOLUTION) * R::from_f32(RESOLUTION_FRACTION)).abs2();
            let variance = (equation.variance * inflation).clamp_min(min_variance);
            let level_variance =
                record.get(if is_new { field::NEW_LEVEL_VARIANCE } else { field::LEVEL_VARIANCE });
            let flags = self.flags.get_range(row.clone());
            let mut add_scores =
                |residuals: &[R], frames: core::ops::Range<usize>, mean: R, variance: R| {
                    let frames = frames.start.min(len)..frames.end.min(len);
                    let (bound, inverse) =
                        (variance * R::from_f32(MONITOR_CLIP), R::ONE / variance);
                    let totals = self
                        .gradient
                        .get_range_mut(frames.clone())
                        .iter_mut()
                        .zip(self.direction.get_range_mut(frames.clone()));
                    for ((sum, count), (&residual, &flags)) in totals.zip(
                        residuals.get_range(frames.clone()).iter().zip(flags.get_range(frames)),
                    ) {
                        let known: R = to_indicator(is_accepted(flags));
                        *sum += (residual - mean).abs2().clamp_max(bound) * inverse * known;
                        *count += known;
                    }
                };
            let innovations = self.innovations.get_range(row);
            add_scores(
                self.scratch,
                0..len,
                record.get(field::LEVEL_MEAN),
                level_variance.clamp_min(min_variance),
            );
            add_scores(
                innovations,
                RECENT_LAG_COUNT..periodic_start,
                R::ZERO,
                variance + record.get(field::PERIODIC_VARIANCE) * R::from_f32(2.0),
            );
            add_scores(innovations, periodic_start..len.max(periodic_start), R::ZERO, variance);
        }
        // A frame has a weight in proportion to its scores, so a lost one repeats the statistic.
        let counts = self.direction.get_range(..len);
        let (max_count, mut average) =
            (counts.iter().fold(R::ONE, |maximum, &count| maximum.clamp_min(count)), R::ONE);
        for (sum, &count) in self.gradient.iter_mut().zip(counts) {
            average += (*sum - average * count) * (R::from_f32(MONITOR_RATE) / max_count);
            *sum = average;
        }
    }
}
