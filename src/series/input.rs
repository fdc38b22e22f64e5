//! The readings of each series: their loading, description and standardization.

use super::findings::SeriesOptions;
use super::holds::{MAX_HOLD_LEN, MIN_HOLD_CHANGES, find_hold_phase, list_changes};
use super::log::{flag, is_accepted, to_indicator};
use super::params::{MAX_READING, MIN_JUMP_STEPS, SCREEN_STEPS};
use super::record::{Record, RecordMut, field};
use super::runs::{compact, split_repeats};
use super::screen::{MAX_PATCH_LEN, estimate_jump_size, estimate_spike_interval};
use super::solver::{Solver, split_rows};
use super::statistics::{SAMPLE_LEN, estimate_quantile, select_quantile};
use super::stuck::estimate_max_run_len;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::robust::masked_input::{Masked, MaskedInput, is_observed};
use crate::tensor::{MatMut, ModeOrder};

/// The 80th percentile of |z| for a standard Gaussian z. Unlike the median, it is not 0 for a coarsely quantized series.
const GAUSSIAN_QUANTILE_80: f32 = 1.28;
/// The bound of a standard deviation, relative to the median magnitude. For a Gaussian signal the ratio is 1.5.
const MAX_DEVIATION_RATIO: f32 = 6.0;

/// Writes the readings to `out`, with one row without padding for each series.
#[inline(never)]
pub fn gather_series<R: Real>(input: &Masked<'_, R>, time_axis: usize, out: MatMut<'_, R>) {
    let order = ModeOrder::row_major(input.x.dims().len());
    MaskedInput::new(input, &order, time_axis).gather(out.transpose(), [0, 0]);
}

/// (`reading` − `center`) / `scale`, clamped, with no overflow.
#[inline(always)]
fn standardize<R: Real>(reading: R, center: R, scale: R) -> R {
    let half = R::from_f32(0.5);
    let difference = reading * half - center * half;
    let min_scale = difference.abs() * R::from_f32(2.0 / MAX_READING);
    difference / scale.clamp_min(min_scale) * R::from_f32(2.0)
}

/// The standard deviation of a signal, from its nonzero `magnitudes`. The median bounds it if many are gross.
fn estimate_deviation<R: Real>(magnitudes: &[R], sample: &mut [R]) -> R {
    let upper =
        estimate_quantile(magnitudes.len(), 0.8, sample, |index| magnitudes.get_element(index));
    let median = select_quantile(sample.get_range_mut(..magnitudes.len().min(SAMPLE_LEN)), 0.5);
    (upper * R::from_f32(1.0 / (GAUSSIAN_QUANTILE_80 * MAX_DEVIATION_RATIO)))
        .clamp_max(median.clamp_max(R::MAX * R::from_f32(0.5 / MAX_DEVIATION_RATIO)))
        * R::from_f32(MAX_DEVIATION_RATIO)
}

/// The center and the scale of some readings. The scale is positive.
fn estimate_location<R: Real>(readings: &[R], scratch: &mut [R], sample: &mut [R]) -> (R, R) {
    let center =
        estimate_quantile(readings.len(), 0.5, sample, |index| readings.get_element(index));
    let half = R::from_f32(0.5);
    let mut count = 0;
    for &reading in readings {
        scratch.set_element(count, (reading * half - center * half).abs());
        count += usize::from(reading != center);
    }
    let deviation = estimate_deviation(scratch.get_range(..count), sample) * R::from_f32(2.0);
    // A series that is idle in most frames takes its scale from the others, which must last longer than spikes.
    let peak =
        estimate_quantile(readings.len().saturating_sub(MAX_PATCH_LEN), 0.98, sample, |index| {
            let window = readings.get_range(index..=index + MAX_PATCH_LEN);
            window.iter().fold(R::MAX, |smallest, &reading| {
                smallest.clamp_max((reading * half - center * half).abs())
            })
        });
    let scale = deviation.clamp_min(peak * half);
    let fallback = if center == R::ZERO { R::ONE } else { center.abs() };
    (center, if scale > R::ZERO { scale } else { fallback })
}

impl<R: Real> Solver<'_, R> {
    /// Loads the readings into `values`, with 0 for the missing ones. Returns whether any is present.
    #[inline(never)]
    pub fn load_readings(&mut self, input: &Masked<'_, R>, time_axis: usize) -> bool {
        let shape = self.shape;
        gather_series(
            input,
            time_axis,
            MatMut::dense(self.gradient, shape.series_count, shape.frame_count),
        );
        self.values.fill(R::ZERO);
        self.scores.fill(R::ZERO);
        self.weights.fill(R::ZERO);
        let mut has_reading = false;
        for series in 0..shape.series_count {
            let row = shape.get_row(series);
            let targets = self
                .values
                .get_range_mut(row.clone())
                .iter_mut()
                .zip(self.flags.get_range_mut(row));
            for ((value, flags), &reading) in
                targets.zip(self.gradient.get_range(shape.get_dense_row(series)))
            {
                let is_present = is_observed(reading);
                (*value, *flags) = if is_present { (reading, 0) } else { (R::ZERO, flag::MISSING) };
                has_reading |= is_present;
            }
        }
        has_reading
    }

    /// Estimates the fields of a record that describe the readings alone, and screens the series.
    #[inline(never)]
    pub fn describe_series(
        &mut self,
        series: usize,
        record: &mut RecordMut<'_, R>,
        options: &SeriesOptions<R>,
    ) {
        let row = self.shape.get_row(series);
        let [readings, scratch] = split_rows(self.scratch, row.len());
        let readings = compact(
            self.values.get_range(row.clone()),
            self.flags.get_range(row.clone()),
            readings,
            is_accepted,
        );
        record.set(field::READING_COUNT, R::from_usize(readings.len()));
        record.set(field::MAX_RUN_LEN, estimate_max_run_len(readings, scratch));
        self.mark_stuck_runs(series, record.view(), options, false);

        let [readings, scratch] = split_rows(self.scratch, row.len());
        let readings = compact(
            self.values.get_range(row.clone()),
            self.flags.get_range(row.clone()),
            readings,
            is_accepted,
        );
        let (center, scale) = estimate_location(readings, scratch, self.sample);
        let center_count = readings.iter().filter(|&&reading| reading == center).count();
        let minimum = readings.iter().fold(R::MAX, |minimum, &reading| minimum.clamp_max(reading));
        let minimum_count = readings.iter().filter(|&&reading| reading == minimum).count();
        record.set(
            field::IS_DISCRETE,
            to_indicator((2 * center_count).max(3 * minimum_count) >= readings.len()),
        );
        readings.iter_mut().for_each(|reading| *reading = standardize(*reading, center, scale));

        let mut change_count = 0;
        for [previous, value] in readings.array_windows() {
            scratch.set_element(change_count, (*value - *previous).abs());
            change_count += usize::from(value != previous);
        }
        let changes = scratch.get_range(..change_count);
        let step = estimate_deviation(changes, self.sample);
        let resolution = match 3 * change_count <= 2 * readings.len() {
            true => estimate_quantile(change_count, 0.5, self.sample, |index| {
                changes.get_element(index)
            }),
            false => R::ZERO,
        };
        let run_sum =
            split_repeats(readings).fold(R::ZERO, |sum, run| sum + R::from_usize(run.len()).abs2());
        record.set(field::RUN_LEN, run_sum / R::from_usize(readings.len().max(1)));
        record.set(field::CENTER, center);
        record.set(field::SCALE, scale);
        record.set(field::STEP, step);
        let jump_size = estimate_jump_size(
            readings,
            (step * R::from_f32(MIN_JUMP_STEPS)).clamp_min(R::ONE),
            scratch,
        );
        record.set(field::RESOLUTION, resolution.clamp_min(jump_size));
        self.standardize_series(series, record.view());
        self.screen_spikes(series, record.view());
        let (values, flags) = (self.values.get_range(row.clone()), self.flags.get_range(row));
        let min_change = step * R::from_f32(0.5 * SCREEN_STEPS);
        record.set(
            field::PULSE_INTERVAL,
            estimate_spike_interval(values, flags, min_change, self.scratch),
        );

        let changes = list_changes(values, flags, self.times);
        let can_hold = resolution > R::ZERO && changes.len() >= MIN_HOLD_CHANGES;
        let hold_len =
            (2..=MAX_HOLD_LEN).rev().find(|&len| can_hold && find_hold_phase(changes, len).1);
        record.set(field::HOLD_LEN, R::from_usize(hold_len.unwrap_or(1)));
    }

    pub fn standardize_series(&mut self, series: usize, record: Record<'_, R>) {
        let (center, scale) = (record.get(field::CENTER), record.get(field::SCALE));
        let values = self.values.get_range_mut(self.shape.get_row(series));
        poll_interrupt(values.len());
        values.iter_mut().for_each(|value| *value = standardize(*value, center, scale));
    }
}
