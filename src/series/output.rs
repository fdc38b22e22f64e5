//! The results, in the units and the layout of the input.

use super::findings::{SeriesFindings, SeriesReport};
use super::input::gather_series;
use super::log::{LogShape, flag, is_accepted, is_outlier, is_unknown};
use super::params::OPTIMISM;
use super::record::{Record, field};
use super::runs::split_runs;
use super::solver::Solver;

use super::statistics::clamp_magnitude;
use super::volatility::get_min_variance;
use crate::arch::sqrt::sqrt;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::robust::masked_input::Masked;
use crate::tensor::shape::{div_rem, split_at_mode};
use crate::tensor::{MatMut, split_blocks};

/// The scores of accepted readings above this fraction of the threshold are compressed, in order, to stay below it.
const LINEAR_FRACTION: f32 = 0.75;
/// The standard deviation of a copied sample, relative to the typical change, for the samples that are not held.
const HELD_DEVIATION: f32 = 0.05;

/// `offset + scale * value`, saturating.
fn restore_unit<R: Real>(value: R, offset: R, scale: R) -> R {
    let quarter = R::from_f32(0.25);
    if scale.clamp_min(offset.abs()) < R::ROOT_HUGE {
        return offset + scale * value;
    }
    let bound = R::MAX * R::from_f32(0.5) / (scale * quarter).clamp_min(R::ONE);
    clamp_magnitude(
        offset * quarter + scale * quarter * clamp_magnitude(value, bound),
        R::MAX * quarter,
    ) * R::from_f32(4.0)
}

/// Writes `get_value(series, time)` to `out` in the layout of the input, unless `out` is empty.
#[inline(always)]
fn scatter<T>(
    shape: &LogShape,
    inner: usize,
    out: &mut [T],
    get_value: impl Fn(usize, usize) -> T,
) {
    // In blocks, so that the cache holds the lines of `out` until the next series.
    for frames in split_blocks(if out.is_empty() { 0 } else { shape.frame_count }, 64) {
        poll_interrupt(frames.len() * shape.series_count);
        for series in 0..shape.series_count {
            let (outer, within) = div_rem(series, inner);
            for time in frames.clone() {
                out.set_element(
                    (outer * shape.frame_count + time) * inner + within,
                    get_value(series, time),
                );
            }
        }
    }
}

impl<R: Real> Solver<'_, R> {
    /// Limits the scores to their documented side of the `threshold`.
    pub fn finish_scores(&mut self, threshold: R) {
        let threshold = threshold.clamp_max(R::ROOT_HUGE);
        let (knee, margin) = (
            threshold * R::from_f32(LINEAR_FRACTION),
            threshold * R::from_f32(0.999 - LINEAR_FRACTION),
        );
        let min_outlier = threshold * (R::ONE + R::from_f32(4.0) * R::EPSILON);
        for series in 0..self.shape.series_count {
            let row = self.shape.get_row(series);
            for (score, &flags) in
                self.scores.get_range_mut(row.clone()).iter_mut().zip(self.flags.get_range(row))
            {
                if !is_accepted(flags) {
                    *score = if is_outlier(flags) { score.clamp_min(min_outlier) } else { R::ZERO };
                } else if *score > knee {
                    let excess = (*score - knee).abs();
                    *score = knee + margin * (excess / (excess + margin));
                }
            }
        }
    }

    /// Writes the outputs, after `update_variances`.
    #[inline(never)]
    pub fn write_outputs(
        &mut self,
        records: &[R],
        input: &Masked<'_, R>,
        time_axis: usize,
        repaired: &mut [R],
        findings: &mut SeriesFindings<'_, R>,
    ) -> SeriesReport {
        let (shape, inner) = (self.shape, split_at_mode(input.x.dims(), time_axis)[2]);
        gather_series(
            input,
            time_axis,
            MatMut::dense(self.gradient, shape.series_count, shape.frame_count),
        );
        let mut report = SeriesReport {
            event_count: self.write_events(records, findings.events),
            missing_count: 0,
            outlier_count: 0,
        };
        self.direction.fill(R::ZERO);
        for series in 0..shape.series_count {
            self.restore_series(series, Record::new(records, series));
            let flags = self.flags.get_range(shape.get_row(series));
            report.missing_count +=
                flags.iter().filter(|&&flags| flags & flag::MISSING != 0).count();
            report.outlier_count += flags.iter().filter(|&&flags| is_outlier(flags)).count();
        }
        let get_index = |series, time| shape.get_row(series).start + time;
        scatter(&shape, inner, repaired, |series, time| {
            self.gradient.get_element(shape.get_dense_row(series).start + time)
        });
        scatter(&shape, inner, findings.scores, |series, time| {
            self.scores.get_element(get_index(series, time))
        });
        scatter(&shape, inner, findings.deviations, |series, time| {
            self.direction.get_element(get_index(series, time))
        });
        scatter(&shape, inner, findings.outliers, |series, time| {
            is_outlier(self.flags.get_element(get_index(series, time)))
        });
        report
    }

    /// Writes the estimates of a series among its readings in `gradient`, and their deviations to `direction`.
    #[inline(never)]
    fn restore_series(&mut self, series: usize, record: Record<'_, R>) {
        let (row, mut unknown) = (self.shape.get_row(series), self.get_unknowns(series).start);
        let (values, flags) =
            (self.values.get_range(row.clone()), self.flags.get_range(row.clone()));
        let (readings, deviations) = (
            self.gradient.get_range_mut(self.shape.get_dense_row(series)),
            self.direction.get_range_mut(row),
        );
        let (center, scale) = (record.get(field::CENTER), record.get(field::SCALE));
        let inflation = record.get_inflation(OPTIMISM);
        // A discrete series has bounds, such as off and on.
        let accepted = readings.iter().zip(flags).filter(|pair| is_accepted(*pair.1));
        let bounds = accepted
            .take(if record.is_discrete() { usize::MAX } else { 0 })
            .fold([R::MAX, -R::MAX], |[low, high], (&reading, _)| {
                [low.clamp_max(reading), high.clamp_min(reading)]
            });
        let mut end = 0;
        for run in split_runs(flags, |&a, &b| is_accepted(a) == is_accepted(b)) {
            let start = end;
            end += run.len();
            for (time, &flags) in (start..end).zip(run).take_while(|pair| !is_accepted(*pair.1)) {
                let value = values.get_element(time);
                let variance = if is_unknown(flags) {
                    unknown += 1;
                    self.variances.get_element(unknown - 1) * inflation
                } else if record.get(field::HOLD_LEN) > R::ONE {
                    (record.get(field::STEP) * R::from_f32(HELD_DEVIATION)).abs2()
                } else {
                    // The chance of leaving the run and returning to it.
                    let rate =
                        R::from_usize(run.len()) / record.get(field::RUN_LEN).clamp_min(R::ONE);
                    (record.get(field::STEP) * rate).abs2() + get_min_variance(record)
                };
                // A copy of an adjacent reading has no rounding error.
                let source = [start.wrapping_sub(1), end]
                    .into_iter()
                    .find(|&other| values.get(other) == Some(&value));
                let estimate = source.map_or_else(
                    || restore_unit(value, center, scale),
                    |other| readings.get_element(other),
                );
                let estimate = if bounds[0] <= bounds[1] {
                    estimate.clamp_min(bounds[0]).clamp_max(bounds[1])
                } else {
                    estimate
                };
                readings.set_element(time, if record.is_absent() { R::NAN } else { estimate });
                deviations.set_element(
                    time,
                    if record.is_absent() {
                        R::NAN
                    } else {
                        restore_unit(sqrt(variance), R::ZERO, scale)
                    },
                );
            }
        }
    }
}
