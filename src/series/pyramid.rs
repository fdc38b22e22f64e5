//! A multiscale test for a change in the mean of a signal, and the extent of the change.

use core::ops::Range;

use super::params::SPREAD_FRACTION;
use super::solver::split_rows;
use super::statistics::{SAMPLE_LEN, estimate_quantile};
use crate::arch::sqrt::sqrt;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::base::state::cast_to_words_mut;

/// The windows of the largest scale are at most this fraction of the log, so that most lie outside a fault.
const MIN_WINDOW_COUNT: usize = 8;
/// The median and the 90th percentile of the absolute difference of two standard Gaussian values.
const DIFFERENCE_MEDIAN: f32 = 0.95;
const DIFFERENCE_QUANTILE_90: f32 = 2.33;
/// With this many windows, the 90th percentile is used. It reflects heavy tails, and is still clear of a fault's edges.
const MIN_TAIL_COUNT: usize = 64;

pub struct ScanParams<R> {
    /// The mean of the healthy signal, if it is known.
    pub center: Option<R>,
    /// The lower bound of the standard deviation of a window's mean.
    pub min_deviation: R,
    /// The base-2 logarithm of half the shortest window.
    pub min_level: usize,
    /// Whether only an increase counts.
    pub is_one_sided: bool,
    /// The score above which a window starts a segment.
    pub threshold: R,
}

/// A signal with its sums over blocks of 2, 4, 8, … frames. A window is two adjacent blocks.
pub struct Pyramid<'a, R> {
    signal: &'a [R],
    /// 1 where the signal is valid, and 0 where it is not. The signal is 0 there.
    valid: &'a [R],
    /// The sums of the signal and of `valid`, for each level in turn.
    blocks: &'a [[R; 2]],
    max_level: usize,
}

/// The midpoint and the length of the shortest interval that holds half of `values`, which it sorts.
fn find_shortest_half<R: Real>(values: &mut [R]) -> (R, R) {
    for end in 1..values.len() {
        let (value, mut index) = (values.get_element(end), end);
        while index > 0 && values.get_element(index - 1) > value {
            values.set_element(index, values.get_element(index - 1));
            index -= 1;
        }
        values.set_element(index, value);
    }
    let mut best = (R::ZERO, R::MAX);
    for (&low, &high) in values.iter().zip(values.get_range(values.len() / 2..)) {
        if high - low < best.1 {
            best = ((low + high) * R::from_f32(0.5), high - low);
        }
    }
    best
}

impl<'a, R: Real> Pyramid<'a, R> {
    /// `work` has twice the length of `signal`.
    pub fn new(signal: &'a [R], valid: &'a [R], work: &'a mut [R]) -> Self {
        let max_level = (signal.len() / (2 * MIN_WINDOW_COUNT)).max(1).ilog2() as usize;
        let blocks = work.as_chunks_mut::<2>().0;
        let pairs = signal.as_chunks().0.iter().zip(valid.as_chunks().0);
        blocks
            .iter_mut()
            .zip(pairs)
            .for_each(|(block, (&[a, b], &[c, d]))| *block = [a + b, c + d]);
        let mut rest = &mut *blocks;
        for level in 1..max_level {
            let lower;
            (lower, rest) = rest.split_at_index(signal.len() >> level);
            for (block, &[[a, c], [b, d]]) in rest.iter_mut().zip(lower.as_chunks().0) {
                *block = [a + b, c + d];
            }
        }
        Self { signal, valid, blocks, max_level }
    }

    fn get_blocks(&self, level: usize) -> &[[R; 2]] {
        let start = (1..level).map(|lower| self.signal.len() >> lower).sum();
        self.blocks.get_range(start..start + (self.signal.len() >> level))
    }

    /// Lists the means of the windows of a level that are at least half valid, and their indices.
    fn list_means(&self, level: usize, means: &mut [R], indices: &mut [u32]) -> usize {
        let (min_count, mut count) = (R::from_usize(1 << level), 0);
        for (index, &[[a, c], [b, d]]) in self.get_blocks(level).array_windows().enumerate() {
            means.set_element(count, (a + b) / (c + d).clamp_min(R::ONE));
            indices.set_element(count, index as u32);
            count += usize::from(c + d >= min_count);
        }
        count
    }

    /// Raises `scores` to those of the windows, from the longest to the shortest, and calls `report` with the frames of
    /// each change. Returns the center. `work` has the length of the signal.
    pub fn scan(
        &self,
        params: &ScanParams<R>,
        scores: &mut [R],
        work: &mut [R],
        sample: &mut [R],
        report: &mut dyn FnMut(Range<usize>),
    ) -> R {
        let len = self.signal.len();
        let [means, indices] = split_rows(work, len / 2);
        let indices = cast_to_words_mut(indices);
        let (mut center, mut level, mut max_deviation) = (params.center, self.max_level, R::ZERO);
        while level >= params.min_level {
            let count = self.list_means(level, means, indices);
            let means = means.get_range(..count);
            if count >= MIN_WINDOW_COUNT {
                let center = *center.get_or_insert_with(|| {
                    let sample = sample.get_range_mut(..count.min(SAMPLE_LEN));
                    sample.iter_mut().zip(means).for_each(|(copy, &mean)| *copy = mean);
                    let (center, len) = find_shortest_half(sample);
                    // A healthy signal that wanders has a wide half, though adjacent windows agree.
                    max_deviation = len * R::from_f32(SPREAD_FRACTION);
                    center
                });
                // The differences of disjoint windows are not affected by an offset.
                let (fraction, quantile) = if count < MIN_TAIL_COUNT {
                    (0.5, DIFFERENCE_MEDIAN)
                } else {
                    (0.9, DIFFERENCE_QUANTILE_90)
                };
                let get_difference =
                    |index| (means.get_element(index + 2) - means.get_element(index)).abs();
                let deviation = estimate_quantile(count - 2, fraction, sample, get_difference)
                    / R::from_f32(quantile);
                // A short window also contains the slow variations, which adjacent ones share.
                max_deviation = max_deviation.clamp_min(deviation);
                let inverse = R::ONE / sqrt(max_deviation.abs2() + params.min_deviation.abs2());
                let mut covered_end = 0;
                for (&mean, &index) in means.iter().zip(&*indices) {
                    let shift = if params.is_one_sided {
                        (mean - center).clamp_min(R::ZERO)
                    } else {
                        mean - center
                    };
                    let (score, start) = (shift.abs() * inverse, (index as usize) << level);
                    if score <= R::ONE {
                        continue;
                    }
                    // The last window extends to the end.
                    let window =
                        start..if start + (3 << level) > len { len } else { start + (2 << level) };
                    scores
                        .get_range_mut(window.clone())
                        .iter_mut()
                        .for_each(|other| *other = other.clamp_min(score));
                    if score > params.threshold && window.end > covered_end {
                        let segment = self.find_extent(
                            window.start.max(covered_end)..window.end,
                            covered_end,
                            center,
                            shift * R::from_f32(if params.is_one_sided { 0.6 } else { 1.0 }),
                        );
                        covered_end = covered_end.max(segment.end);
                        report(segment);
                    }
                }
            }
            level = if level == params.min_level {
                0
            } else {
                level.saturating_sub(2).max(params.min_level)
            };
        }
        center.unwrap_or(R::ZERO)
    }

    /// The frames from `first` on, in and around `window`, in which the signal is nearer to `center` + `shift` than to
    /// `center`: the interval with the largest sum of that evidence, to which each frame contributes at most ±1/2.
    fn find_extent(&self, window: Range<usize>, first: usize, center: R, shift: R) -> Range<usize> {
        let get_evidence = |time: usize| {
            let position = (self.signal.get_element(time) - center) / shift;
            (position.clamp_min(R::ZERO).clamp_max(R::ONE) - R::from_f32(0.5))
                * self.valid.get_element(time)
        };
        let (mut best, mut best_sum, mut start, mut sum) =
            (window.start..window.start, R::ZERO, window.start, R::ZERO);
        for time in window.clone() {
            sum += get_evidence(time);
            if sum <= R::ZERO {
                (start, sum) = (time + 1, R::ZERO);
            } else if sum > best_sum {
                (best, best_sum) = (start..time + 1, sum);
            }
        }
        if best.is_empty() {
            return best;
        }
        let tolerance = R::from_usize(window.len()) * R::from_f32(0.5);
        let count_extension = |times: &mut dyn Iterator<Item = usize>| {
            let (mut deficit, mut count) = (R::ZERO, 0);
            for (index, time) in times.enumerate() {
                deficit -= get_evidence(time);
                if deficit < R::ZERO {
                    (deficit, count) = (R::ZERO, index + 1);
                } else if deficit > tolerance {
                    break;
                }
            }
            count
        };
        best.start - count_extension(&mut (first..best.start).rev())
            ..best.end + count_extension(&mut (best.end..self.signal.len()))
    }
}
