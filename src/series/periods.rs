//! The periods of a log: the highest peaks of the mean autocorrelation of its changes.

use super::log::flag;
use super::params::{MIN_FUNDAMENTAL_HEIGHT, PERIOD_SIGNIFICANCE};
use super::record::{Record, field};
use super::solver::{Solver, split_rows};
use super::statistics::{clamp_magnitude, compute_dot, get_part_start, sum_terms};
use crate::arch::sqrt::sqrt;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::kernel::update_argmax;
use crate::tensor::shape::div_rem;

/// The recent lags of an equation cover shorter periods.
const MIN_PERIOD: usize = 6;
/// A day of minutes, or a week of 5-minute samples.
const MAX_PERIOD: usize = 2048;
/// The series whose autocorrelations are averaged.
const MAX_SAMPLED_SERIES: usize = 16;
/// The products for each reading of the log, which keeps the cost linear.
const PRODUCTS_PER_READING: usize = 128;

impl<R: Real> Solver<'_, R> {
    #[inline(never)]
    pub fn find_periods(&mut self, records: &[R], readings: &[R]) {
        let shape = self.shape;
        let max_lag = (shape.frame_count / 3).min(MAX_PERIOD) + 1;
        if max_lag <= MIN_PERIOD {
            return;
        }
        let sampled_count = shape.series_count.min(MAX_SAMPLED_SERIES);
        let budget = (shape.series_count * shape.frame_count).saturating_mul(PRODUCTS_PER_READING);
        let len = div_rem(budget, sampled_count * max_lag).0.min(shape.frame_count);
        let [changes, sums] = split_rows(self.scratch, shape.frame_count);
        let (sums, mut used_count) = (sums.get_range_mut(..=max_lag), 0);
        sums.fill(R::ZERO);
        for index in 0..sampled_count {
            // The second summand varies the channel, if each part of the series is a node.
            let series = get_part_start(shape.series_count, sampled_count, index)
                + div_rem(index, div_rem(shape.series_count, sampled_count).0).1;
            let (row, step) =
                (shape.get_row(series), Record::new(records, series).get(field::STEP));
            // Periodic peaks may be among the excluded spikes.
            let inputs = readings
                .get_range(shape.get_dense_row(series))
                .iter()
                .zip(self.values.get_range(row.clone()));
            let mut previous = self.values.get_element(row.start - 1);
            for ((change, (&reading, &value)), &flags) in
                changes.iter_mut().zip(inputs).zip(self.flags.get_range(row))
            {
                let value = if flags & flag::REJECTED == flag::SPIKE { reading } else { value };
                *change = clamp_magnitude(value - previous, step * R::from_f32(3.0));
                previous = value;
            }
            let mean =
                sum_terms(changes, changes, |change: R, _| change) / R::from_usize(changes.len());
            changes.iter_mut().for_each(|change| *change -= mean);
            let head = changes.get_range(..len);
            let energy = compute_dot(head, head);
            if energy > R::EPSILON.abs2() {
                used_count += 1;
                for (lag, sum) in sums.iter_mut().enumerate().skip(MIN_PERIOD - 1) {
                    *sum += compute_dot(head, changes.get_range(lag..)) / energy;
                }
            }
        }
        let bound =
            R::from_f32(PERIOD_SIGNIFICANCE) * sqrt(R::from_usize(used_count) / R::from_usize(len));
        // The changes of a smooth series are correlated at every short lag, so a peak counts only from the trough before it.
        let mut trough = R::MAX;
        for sum in sums.iter_mut().skip(MIN_PERIOD - 1) {
            trough = trough.clamp_max(*sum);
            *sum -= trough.clamp_min(R::ZERO);
        }
        let get_peaks = || {
            let triples = (1usize..).zip(sums.array_windows()).skip(MIN_PERIOD - 1);
            triples
                .filter(|(_, [before, sum, after])| *sum > bound && sum > before && sum >= after)
                .map(|(lag, window)| (lag, window[1]))
        };
        // The multiples of a period have peaks of about its height.
        let height = get_peaks().fold(R::ZERO, |height, peak| height.clamp_min(peak.1));
        let first = get_peaks()
            .find(|peak| peak.1 >= height * R::from_f32(MIN_FUNDAMENTAL_HEIGHT))
            .map_or(0, |peak| peak.0);
        let mut second = (0, R::ZERO);
        for (lag, sum) in get_peaks().filter(|peak| peak.0.abs_diff(first) > 2) {
            // A long period applies to fewer frames.
            update_argmax(&mut second, lag, sum * R::from_usize(shape.frame_count - lag));
        }
        self.periods = [first, second.0];
    }
}
