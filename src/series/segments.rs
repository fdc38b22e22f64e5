//! Persistent faults: segments in which a series leaves the prediction by its neighbors, or gains noise.
//!
//! A fault also shows in the residuals of the series that have it as a neighbor. So each pass accepts only the segments
//! that are stronger than those of the neighbors, corrects them, and scans the affected series again.

use core::ops::Range;

use super::findings::{SeriesEventKind, SeriesOptions};
use super::log::{LogShape, encode_kind, find_run, flag, to_indicator};
use super::params::{
    DECISIVE_RATIO, GRADUAL_RATIO, GROSS_RATIO, ISOLATION_FRACTION, MAX_MISFIT,
    MAX_NOISE_CORRELATION, MIN_ATTRIBUTION, MIN_BIAS_DEVIATION, MIN_DRIFT_RISE, MIN_EDGE_JUMP,
    MIN_NOISE_DEVIATION, MIN_REDUNDANCY, RESOLUTION_FRACTION,
};
use super::pyramid::{Pyramid, ScanParams};
use super::record::{Record, field};
use super::solver::{Solver, split_rows};
use super::statistics::{clamp_magnitude, compute_dot, estimate_quantile, sum_terms};
use crate::arch::sqrt::sqrt;

use crate::arch::divide::divide;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::kernel::fir::add_correlation;

/// The passes that accept segments. A fault that two others hide is rare.
const PASS_COUNT: usize = 2;
/// Shorter segments are spikes.
const MIN_SEGMENT_LEN: usize = 3;
/// The frames within which an abrupt fault reaches its size.
const EDGE_LEN: usize = 2;
/// A spike counts with at most this size in the roughness, so that a few of them are not noise.
const MAX_SPIKE: f32 = 3.0;
const NOISY: u8 = encode_kind(SeriesEventKind::Noisy);
const OFFSET: u8 = encode_kind(SeriesEventKind::Offset);

#[derive(Clone, Copy)]
pub struct SegmentParams<'a, R> {
    pub records: &'a [R],
    /// The standardized readings, in rows without padding.
    pub readings: &'a [R],
    pub options: SeriesOptions<R>,
    /// Whether the records hold the healthy residual's mean and variance.
    pub is_frozen: bool,
}

/// Writes the prediction of a series' `frames` by its neighbors in `values`, without the intercept.
pub fn write_prediction<R: Real>(
    shape: &LogShape,
    record: Record<'_, R>,
    values: &[R],
    frames: Range<usize>,
    out: &mut [R],
) {
    let out = out.get_range_mut(..frames.len());
    out.fill(R::ZERO);
    for (neighbor, weight) in record.get_neighbors() {
        add_correlation(
            out,
            values.get_range(shape.get_row(neighbor).start + frames.start..),
            &[weight, R::ZERO, R::ZERO],
        );
    }
}

/// Writes, for each frame, the smaller of two changes of `residuals` that no single spike or step affects both of.
pub fn write_roughness<R: Real>(residuals: &[R], out: &mut [R]) {
    out.fill(R::ZERO);
    for (value, &[a, b, c, d]) in out.iter_mut().skip(1).zip(residuals.array_windows()) {
        *value = (b - a).abs().clamp_max((d - c).abs());
    }
}

/// The score of a segment. Unlike the maximum, it is not that of a few spikes in it.
fn compute_segment_score<R: Real>(scores: &[R], sample: &mut [R]) -> R {
    estimate_quantile(scores.len(), 0.75, sample, |index| scores.get_element(index))
}

/// The fraction of the residual's changes in and around `segment` that the series itself shows.
fn compute_attribution<R: Real>(own: &[R], residuals: &[R], segment: &Range<usize>) -> R {
    let lag = segment.len() / 8 + 1;
    let (mut product, mut energy) = (R::ZERO, R::EPSILON.abs2());
    for time in segment.start.max(lag)..(segment.end + lag).min(own.len()) {
        let change = residuals.get_element(time) - residuals.get_element(time - lag);
        product += change * (own.get_element(time) - own.get_element(time - lag));
        energy += change.abs2();
    }
    (product / energy).clamp_min(R::from_f32(0.25)).clamp_max(R::ONE)
}

/// A straight line through the residuals of a segment.
struct Line<R> {
    mean: R,
    /// The change from the middle of the segment to its end.
    half_rise: R,
    /// The RMS distance of the residuals from the line.
    misfit: R,
}

impl<R: Real> Line<R> {
    /// `positions` is scratch.
    fn fit(residuals: &[R], positions: &mut [R]) -> Self {
        let count = R::from_usize(residuals.len()).clamp_min(R::ONE);
        for (index, position) in positions.iter_mut().enumerate() {
            *position = R::from_usize(2 * index + 1) / count - R::ONE;
        }
        let mean = divide(sum_terms(residuals, positions, |residual: R, _| residual), count);
        let half_rise = divide(compute_dot(residuals, positions) * R::from_f32(3.0), count);
        let get_square = |residual: R, position: R| (residual - mean - half_rise * position).abs2();
        Self { mean, half_rise, misfit: sqrt(sum_terms(residuals, positions, get_square) / count) }
    }

    fn is_drifting(&self) -> bool {
        self.half_rise * self.mean > self.mean.abs2() * R::from_f32(MIN_DRIFT_RISE)
    }
}

/// Whether consecutive `residuals` are nearly uncorrelated, as sensor noise is and the turbulence of a process is not.
fn is_white<R: Real>(residuals: &[R], mean: R) -> bool {
    let get_covariance =
        |later: &[R]| sum_terms(residuals, later, |a: R, b: R| (a - mean) * (b - mean));
    get_covariance(residuals.get_range(1..))
        < get_covariance(residuals) * R::from_f32(MAX_NOISE_CORRELATION)
}

impl<R: Real> Solver<'_, R> {
    /// Marks and scores the segments. It uses `innovations` for the corrected log, and `gradient` for the strength of
    /// each candidate. The two halves of `per_series` hold the residual's center, and the last pass that changed the series.
    #[inline(never)]
    pub fn find_segments(&mut self, params: &SegmentParams<'_, R>) {
        let count = self.shape.series_count;
        self.innovations.iter_mut().zip(&*self.values).for_each(|(copy, &value)| *copy = value);
        self.gradient.fill(R::ZERO);
        self.per_series.fill(R::ZERO);
        for pass in 0..=PASS_COUNT {
            for series in 0..count {
                let record = Record::new(params.records, series);
                let has_changed =
                    |series| self.per_series.get_element(count + series).to_usize() == pass;
                if !record.is_discrete()
                    && (has_changed(series)
                        || record.get_neighbors().any(|pair| has_changed(pair.0)))
                {
                    self.scan_series(series, params);
                }
            }
            for series in (0..count).filter(|_| pass < PASS_COUNT) {
                if self.accept_segments(series, params) {
                    self.per_series.set_element(count + series, R::from_usize(pass + 1));
                }
            }
        }
        for series in 0..count {
            for flags in self.flags.get_range_mut(self.shape.get_row(series)) {
                let is_dropped =
                    *flags & flag::CANDIDATE != 0 || *flags & flag::KIND == flag::SUSPECTED;
                *flags &= if is_dropped { !(flag::CANDIDATE | flag::KIND) } else { u8::MAX };
            }
        }
    }

    /// Writes some `frames` of a series to the first row of `scratch`, and their residuals to the second.
    fn write_residuals(
        &mut self,
        series: usize,
        frames: Range<usize>,
        keeps_spikes: bool,
        params: &SegmentParams<'_, R>,
    ) {
        let first = self.shape.get_row(series).start + frames.start;
        let readings =
            params.readings.get_range(self.shape.get_dense_row(series).start + frames.start..);
        let [own, residuals] = split_rows(self.scratch, frames.len());
        write_prediction(
            &self.shape,
            Record::new(params.records, series),
            self.innovations,
            frames,
            residuals,
        );
        let inputs = readings
            .iter()
            .zip(self.innovations.get_range(first..))
            .zip(self.flags.get_range(first..));
        for ((own, residual), ((&reading, &value), &flags)) in
            own.iter_mut().zip(residuals).zip(inputs)
        {
            let is_kept = keeps_spikes & (flags & flag::REJECTED == flag::SPIKE);
            *own = value
                + clamp_magnitude(reading - value, R::from_f32(MAX_SPIKE)) * to_indicator(is_kept);
            *residual = *own - *residual;
        }
    }

    /// Scores a series outside its accepted segments, and marks its candidates.
    #[inline(never)]
    fn scan_series(&mut self, series: usize, params: &SegmentParams<'_, R>) {
        let (record, row) = (Record::new(params.records, series), self.shape.get_row(series));
        for flags in self.flags.get_range_mut(row.clone()) {
            *flags &= if *flags & flag::CANDIDATE != 0 {
                !(flag::CANDIDATE | flag::KIND)
            } else {
                u8::MAX
            };
        }
        self.write_residuals(series, 0..row.len(), true, params);
        let (len, flags) = (row.len(), self.flags.get_range_mut(row.clone()));
        let (rows, blocks) = self.scratch.split_at_index(6 * len);
        let [own, residuals, signal, valid, scores, work] = split_rows(rows, len);
        valid.iter_mut().zip(&*flags).for_each(|(valid, &flags)| {
            *valid = to_indicator(flags & (flag::MISSING | flag::KIND) == 0)
        });
        scores.fill(R::ZERO);
        let threshold = params.options.threshold * R::from_f32(ISOLATION_FRACTION);
        let mut mark_segment = |segment: Range<usize>, kind: u8| {
            let flags = flags.get_range_mut(segment);
            if flags.len() >= MIN_SEGMENT_LEN {
                flags
                    .iter_mut()
                    .filter(|flags| **flags & flag::KIND == 0)
                    .for_each(|flags| *flags |= kind | flag::CANDIDATE);
            }
        };

        write_roughness(residuals, signal);
        signal.iter_mut().zip(&*valid).for_each(|(value, &valid)| *value *= valid);
        let noise_params = ScanParams {
            center: params.is_frozen.then(|| record.get(field::ROUGHNESS)),
            min_deviation: R::from_f32(MIN_NOISE_DEVIATION),
            min_level: 4,
            is_one_sided: true,
            threshold,
        };
        Pyramid::new(signal, valid, blocks).scan(
            &noise_params,
            scores,
            work,
            self.sample,
            &mut |segment| mark_segment(segment, NOISY),
        );

        let spikeless =
            self.innovations.get_range(row.clone()).iter().zip(own.iter().zip(&*residuals));
        signal
            .iter_mut()
            .zip(spikeless)
            .for_each(|(signal, (&value, (&own, &residual)))| *signal = residual + (value - own));
        signal.iter_mut().zip(&*valid).for_each(|(value, &valid)| *value *= valid);
        // A change of level is no offset in a series that often has them.
        let resolution = record.get(field::RESOLUTION)
            * R::from_f32(RESOLUTION_FRACTION)
            * to_indicator(record.get(field::HOLD_LEN) == R::ONE);
        let known_variance = record.get(field::NEW_LEVEL_VARIANCE) * to_indicator(params.is_frozen);
        let bias_params = ScanParams {
            center: params.is_frozen.then(|| record.get(field::LEVEL_MEAN)),
            min_deviation: sqrt(
                R::from_f32(MIN_BIAS_DEVIATION).clamp_min(resolution).abs2() + known_variance,
            ),
            min_level: 1,
            is_one_sided: false,
            threshold,
        };
        let center = Pyramid::new(signal, valid, blocks).scan(
            &bias_params,
            scores,
            work,
            self.sample,
            &mut |segment| mark_segment(segment, OFFSET),
        );
        self.per_series.set_element(series, center);

        for ((kept, &score), &valid) in
            self.scores.get_range_mut(row.clone()).iter_mut().zip(&*scores).zip(&*valid)
        {
            *kept = if valid > R::ZERO { score } else { *kept };
        }
        let (strengths, mut start) = (self.gradient.get_range_mut(row), 0);
        strengths.fill(R::ZERO);
        while let Some(segment) = find_run(flags, start, flag::CANDIDATE) {
            let strength = compute_segment_score(scores.get_range(segment.clone()), self.sample)
                * compute_attribution(own, residuals, &segment);
            strengths.get_range_mut(segment.clone()).fill(strength);
            start = segment.end;
        }
    }

    /// Accepts the candidates of a series that no neighbor's explain, and returns whether there are any.
    #[inline(never)]
    fn accept_segments(&mut self, series: usize, params: &SegmentParams<'_, R>) -> bool {
        let (shape, record, row) =
            (self.shape, Record::new(params.records, series), self.shape.get_row(series));
        let (mut start, mut has_accepted) = (0, false);
        while let Some(segment) =
            find_run(self.flags.get_range(row.clone()), start, flag::CANDIDATE)
        {
            start = segment.end;
            let get_strengths =
                |series| self.gradient.get_range(shape.get_row(series)).get_range(segment.clone());
            let strength = get_strengths(series).get_element(0);
            let is_explained = record.get_neighbors().any(|(neighbor, _)| {
                2 * get_strengths(neighbor).iter().filter(|&&other| other > strength).count()
                    > segment.len()
            });
            if !is_explained {
                self.accept_segment(series, segment, strength, params);
                has_accepted = true;
            }
        }
        has_accepted
    }

    /// The kind of a segment, and the score above which it is decisive, relative to the threshold. Healthy sensors also
    /// diverge, but rarely by white noise or by an abrupt and constant offset.
    #[inline(never)]
    fn classify_segment(
        &mut self,
        series: usize,
        segment: &Range<usize>,
        params: &SegmentParams<'_, R>,
    ) -> (SeriesEventKind, f32) {
        let (row, center) = (self.shape.get_row(series), self.per_series.get_element(series));
        let frames =
            segment.start.saturating_sub(EDGE_LEN)..(segment.end + EDGE_LEN).min(row.len());
        let inside = segment.start - frames.start..segment.end - frames.start;
        let flags = self.flags.get_range(row).get_range(segment.clone());
        let is_noisy =
            2 * flags.iter().filter(|&&flags| flags & flag::KIND == NOISY).count() > flags.len();
        self.write_residuals(series, frames.clone(), is_noisy, params);
        let [positions, residuals] = split_rows(self.scratch, frames.len());
        residuals.iter_mut().for_each(|residual| *residual -= center);
        let line = Line::fit(
            residuals.get_range(inside.clone()),
            positions.get_range_mut(..segment.len()),
        );
        if is_noisy {
            let is_typical =
                is_white(residuals.get_range(inside), line.mean) && line.mean.abs() < line.misfit;
            return (SeriesEventKind::Noisy, if is_typical { DECISIVE_RATIO } else { GROSS_RATIO });
        }
        let get_jump = |outer: usize, inner: usize| {
            (residuals.get_element(inner) - residuals.get_element(outer)).abs()
        };
        let min_jump = line.mean.abs() * R::from_f32(MIN_EDGE_JUMP);
        let is_abrupt = get_jump(0, inside.start) > min_jump
            || get_jump(frames.len() - 1, inside.end - 1) > min_jump;
        let ratio = match (line.misfit < line.mean.abs() * R::from_f32(MAX_MISFIT), is_abrupt) {
            (true, true) => DECISIVE_RATIO,
            (true, false) => GRADUAL_RATIO,
            (false, _) => GROSS_RATIO,
        };
        (if line.is_drifting() { SeriesEventKind::Drift } else { SeriesEventKind::Offset }, ratio)
    }

    #[inline(never)]
    fn accept_segment(
        &mut self,
        series: usize,
        segment: Range<usize>,
        strength: R,
        params: &SegmentParams<'_, R>,
    ) {
        let (kind, decisive_ratio) = self.classify_segment(series, &segment, params);
        let (record, start) =
            (Record::new(params.records, series), self.shape.get_row(series).start);
        let indices = start + segment.start..start + segment.end;
        write_prediction(&self.shape, record, self.innovations, segment, self.scratch);
        let (corrected, center) =
            (self.innovations.get_range_mut(indices.clone()), self.per_series.get_element(series));
        corrected
            .iter_mut()
            .zip(&*self.scratch)
            .for_each(|(value, &prediction)| *value = prediction + center);

        let (flags, scores) =
            (self.flags.get_range_mut(indices.clone()), self.scores.get_range_mut(indices.clone()));
        let (score, threshold) =
            (compute_segment_score(scores, self.sample), params.options.threshold);
        let is_replaced = params.options.replace_segments
            && score / R::from_f32(decisive_ratio) > threshold
            && record.get(field::REDUNDANCY) >= R::from_f32(MIN_REDUNDANCY)
            && strength >= score * R::from_f32(MIN_ATTRIBUTION);
        let marks = if score > threshold { encode_kind(kind) } else { flag::SUSPECTED };
        flags
            .iter_mut()
            .for_each(|flags| *flags = *flags & !(flag::CANDIDATE | flag::KIND) | marks);
        if is_replaced {
            flags
                .iter_mut()
                .for_each(|flags| *flags = *flags & !(flag::SPIKE | flag::HELD) | flag::FAULTY);
            scores.fill(score);
            self.values
                .get_range_mut(indices)
                .iter_mut()
                .zip(corrected)
                .for_each(|(value, corrected)| *value = *corrected);
        }
    }
}
