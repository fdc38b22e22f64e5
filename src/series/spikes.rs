//! The score of each reading against its prediction by all others, and the decision which are spikes.

use super::log::{flag, is_accepted, is_unknown, to_indicator};
use super::operator::Operator;
use super::params::{
    MAX_NEARBY_ENERGY, MIN_SPIKE_FRACTION, RESOLUTION_FRACTION, SMALL_SAMPLE_INFLATION,
    TRAINING_FRACTION,
};
use super::record::{MAX_PERIODS, RECENT_LAG_COUNT, Record, field};
use super::solver::{Solver, split_rows};
use crate::arch::sqrt::sqrt;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;

#[derive(Clone, Copy)]
pub struct SpikeParams<'a, R> {
    /// The standardized readings, in rows without padding.
    pub readings: &'a [R],
    pub threshold: R,
    /// Whether the scores are kept. Before that, the decision only excludes readings from the next fit.
    pub is_final: bool,
}

/// Whether the readings one and two periods away agree with the one at `time`, whose prediction has this `error`. At
/// least two must, and more than disagree.
#[inline(never)]
fn is_recurring<R: Real>(
    readings: &[R],
    flags: &[u8],
    periods: &[usize],
    time: usize,
    error: R,
) -> bool {
    periods.iter().filter(|&&period| 0 < period && period < flags.len()).any(|&period| {
        let others = [
            time.wrapping_sub(2 * period),
            time.wrapping_sub(period),
            time + period,
            time + 2 * period,
        ];
        let (mut count, mut match_count) = (0, 0);
        for other in others
            .into_iter()
            .filter(|&other| flags.get(other).is_some_and(|flags| flags & flag::MISSING == 0))
        {
            // In a log with large cycles, one reading often agrees by chance. So must those just before it.
            let mut distance = R::ZERO;
            for lag in 0..=RECENT_LAG_COUNT.min(time).min(other) {
                let is_present = (flags.get_element(time - lag) | flags.get_element(other - lag))
                    & flag::MISSING
                    == 0;
                let difference =
                    readings.get_element(time - lag) - readings.get_element(other - lag);
                distance = distance.clamp_min(difference.abs() * to_indicator(is_present));
            }
            (count, match_count) =
                (count + 1, match_count + usize::from(distance * R::from_f32(3.0) < error.abs()));
        }
        match_count >= 2 && 2 * match_count > count
    })
}

impl<R: Real> Solver<'_, R> {
    /// The periods of the log, and the one that a series may have alone.
    fn list_periods(&self, record: Record<'_, R>) -> [usize; MAX_PERIODS + 1] {
        [self.periods[0], self.periods[1], record.get(field::PULSE_INTERVAL).to_usize()]
    }

    /// Accepts the screened spikes that are periodic peaks.
    #[inline(never)]
    pub fn accept_periodic_peaks(&mut self, records: &[R], readings: &[R]) {
        for series in 0..self.shape.series_count {
            let periods = self.list_periods(Record::new(records, series));
            let (row, readings) =
                (self.shape.get_row(series), readings.get_range(self.shape.get_dense_row(series)));
            let flags = self.flags.get_range_mut(row.clone());
            for (time, (value, &reading)) in
                self.values.get_range_mut(row).iter_mut().zip(readings).enumerate()
            {
                let old_flags = flags.get_element(time);
                if old_flags & flag::SPIKE != 0
                    && is_recurring(readings, flags, &periods, time, reading - *value)
                {
                    flags.set_element(time, old_flags & !flag::SPIKE);
                    *value = reading;
                }
            }
        }
    }

    /// Scores the readings after `fill_unknowns`, and updates their flags and values.
    #[inline(never)]
    pub fn classify_spikes(&mut self, operator: &Operator<'_, R>, params: &SpikeParams<'_, R>) {
        self.update_variances(operator);
        self.update_innovations(operator);
        self.update_gradient(operator);
        operator.apply_adjoint(self.weights, true, self.direction);
        for series in 0..self.shape.series_count {
            let record = Record::new(operator.records, series);
            if !record.is_discrete() {
                self.classify_series(operator, series, params);
                self.copy_held_samples(series, record);
                self.write_padding(series);
            }
        }
    }

    #[inline(never)]
    fn classify_series(
        &mut self,
        operator: &Operator<'_, R>,
        series: usize,
        params: &SpikeParams<'_, R>,
    ) {
        let (record, row, unknowns) = (
            Record::new(operator.records, series),
            self.shape.get_row(series),
            self.get_unknowns(series),
        );
        let (readings, periods) = (
            params.readings.get_range(self.shape.get_dense_row(series)),
            self.list_periods(record),
        );
        let (values, flags) =
            (self.values.get_range_mut(row.clone()), self.flags.get_range_mut(row.clone()));
        let (weights, innovations) =
            (self.weights.get_range(row.clone()), self.innovations.get_range(row.clone()));
        let [errors, variances, squares] = split_rows(self.scratch, row.len());
        poll_interrupt(8 * row.len());

        // The error of each leave-one-out prediction, and its variance.
        let inputs =
            self.gradient.get_range(row.clone()).iter().zip(self.direction.get_range(row.clone()));
        for ((error, variance), (&gradient, &precision)) in
            errors.iter_mut().zip(&mut *variances).zip(inputs)
        {
            *variance = R::ONE / (precision + R::TINY);
            *error = gradient * *variance;
        }
        for (&time, &variance) in
            self.times.get_range(unknowns.clone()).iter().zip(self.variances.get_range(unknowns))
        {
            let time = time as usize;
            let is_spike = flags.get_element(time) & flag::REJECTED == flag::SPIKE;
            errors.set_element(
                time,
                if is_spike {
                    readings.get_element(time) - values.get_element(time)
                } else {
                    R::ZERO
                },
            );
            variances.set_element(time, variance);
        }
        let inflation = record.get_inflation(SMALL_SAMPLE_INFLATION);
        let min_variance = (record.get(field::RESOLUTION) * R::from_f32(RESOLUTION_FRACTION))
            .abs2()
            + R::EPSILON.abs2();
        let overall = record.get_equation(operator.scope).variance;
        for ((square, variance), (error, &weight)) in
            squares.iter_mut().zip(&mut *variances).zip(errors.iter().zip(weights))
        {
            *variance *= inflation * (weight * overall).clamp_min(R::ONE);
            *square = error.abs2() / variance.clamp_min(min_variance);
        }

        let threshold = params.threshold.clamp_max(R::ROOT_HUGE)
            * R::from_f32(if params.is_final { 1.0 } else { TRAINING_FRACTION });
        let squared_threshold = threshold.abs2();
        let own_taps = operator.get_terms(series).next().map_or([R::ZERO; 3], |term| term.taps);
        let scores = self.scores.get_range_mut(row);
        for (time, &square) in squares.iter().enumerate() {
            let old_flags = flags.get_element(time);
            if (square <= squared_threshold && old_flags & flag::SPIKE == 0)
                || old_flags & (flag::MISSING | flag::FAULTY) != 0
            {
                continue;
            }
            // The part of the error that the innovations still contain.
            let error = if is_unknown(old_flags) { R::ZERO } else { errors.get_element(time) };
            let get_energy =
                |time: usize, change: R| match (innovations.get(time), weights.get(time)) {
                    (Some(&innovation), Some(&weight)) => (innovation - change).abs2() * weight,
                    _ => R::ZERO,
                };
            // A step or the onset of a transient leaves large innovations when the reading is replaced. A spike does not.
            let nearby = (0..3).fold(get_energy(time.wrapping_sub(1), R::ZERO), |sum, tap| {
                sum + get_energy(time + tap, error * own_taps.get_element(tap))
            });
            let factor = (nearby * R::from_f32(1.0 / MAX_NEARBY_ENERGY)).clamp_min(R::ONE);
            let robust_square = errors.get_element(time).abs2()
                / (variances.get_element(time).clamp_max(R::ROOT_HUGE)
                    * factor.clamp_max(R::ROOT_HUGE))
                .clamp_min(min_variance);
            let adjacent = [time.wrapping_sub(1), time + 1];
            let is_peak = adjacent
                .iter()
                .all(|&other| squares.get(other).is_none_or(|&other| other <= square));
            let is_repeated = record.get(field::RESOLUTION) > R::ZERO
                && adjacent.iter().any(|&other| readings.get(other) == readings.get(time));
            // Spikes that are close together inflate each other's variance, until the next fit excludes both.
            let is_suspect = !params.is_final
                && is_accepted(old_flags)
                && square
                    >= R::from_f32(MIN_SPIKE_FRACTION).abs2()
                        * get_energy(time, R::ZERO).clamp_min(get_energy(time + 1, R::ZERO))
                        / inflation;
            let is_spike = (robust_square > squared_threshold || is_suspect)
                && (is_peak || !is_accepted(old_flags))
                && !is_repeated
                && !is_recurring(readings, flags, &periods, time, errors.get_element(time));
            flags.set_element(
                time,
                if is_spike { old_flags | flag::SPIKE } else { old_flags & !flag::SPIKE },
            );
            values.set_element(
                time,
                if is_spike {
                    values.get_element(time) - error
                } else {
                    readings.get_element(time)
                },
            );
            if is_spike && params.is_final {
                scores.set_element(time, scores.get_element(time).clamp_min(sqrt(robust_square)));
            }
        }
        if params.is_final {
            for ((score, &square), &flags) in scores.iter_mut().zip(&*squares).zip(&*flags) {
                *score = score.clamp_min(sqrt(if is_accepted(flags) { square } else { R::ZERO }));
            }
        }
    }
}
