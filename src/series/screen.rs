//! The spikes and jumps that a series shows without a model.

use super::log::{find_run, flag, is_accepted};
use super::params::{GROSS_READING, MAX_SCREEN_DISTANCE, MIN_SCREEN_DISTANCE, SCREEN_STEPS};
use super::record::{Record, field};
use super::runs::compact;
use super::solver::Solver;
use super::statistics::select_quantile;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;

/// The most consecutive spikes of ordinary size.
pub const MAX_PATCH_LEN: usize = 4;
/// A series with this many lasting jumps switches between levels. Fewer may be the edges of faults.
const MIN_JUMP_COUNT: usize = 5;

/// Whether `values[index]` is more than `bound` from the median of the five values around it, or of fewer at the ends.
#[inline(always)]
fn is_far_from_median<R: Real>(values: &[R], index: usize, bound: R) -> bool {
    let value = values.get_element(index);
    let window = values.get_range(index.saturating_sub(2)..(index + 3).min(values.len()));
    let (low, high) = (value - bound, value + bound);
    let count = window
        .iter()
        .filter(|&&other| other < low)
        .count()
        .max(window.iter().filter(|&&other| other > high).count());
    2 * count > window.len()
}

/// The number of consecutive spikes from `start` on, after which the series returns to its level; or 0. Unlike a
/// transient of the process, they start and end abruptly. Only gross ones, such as error codes, can be many.
#[inline(never)]
fn count_consecutive_spikes<R: Real>(values: &[R], start: usize, bound: R) -> usize {
    let before = values.get(start.wrapping_sub(1)).copied();
    let gross_count = values
        .get_range(start..)
        .iter()
        .take_while(|value| value.abs() > R::from_f32(GROSS_READING))
        .count();
    if gross_count > 0 {
        let is_jump = |outer: Option<R>, inner: usize| {
            outer.is_none_or(|outer| {
                outer.abs() * R::from_f32(3.0) < values.get_element(inner).abs()
            })
        };
        let end = start + gross_count;
        let is_burst = 8 * gross_count <= values.len()
            && is_jump(before, start)
            && is_jump(values.get(end).copied(), end - 1);
        return if is_burst { gross_count } else { 0 };
    }
    let (Some(before), mut min_size, mut max_size) = (before, R::MAX, R::ZERO) else { return 0 };
    for (count, &[value, after]) in
        (1..=MAX_PATCH_LEN).zip(values.get_range(start..).array_windows())
    {
        (min_size, max_size) = (
            min_size.clamp_max((value - before).abs()),
            max_size.clamp_min((value - before).abs()),
        );
        if min_size > bound.clamp_min(max_size * R::from_f32(0.25))
            && (after - before).abs()
                < (min_size * R::from_f32(0.125)).clamp_min(bound * R::from_f32(0.5))
        {
            return count;
        }
    }
    0
}

/// The median size of the lasting jumps of a series that switches between levels, far above its noise; or else 0.
pub fn estimate_jump_size<R: Real>(values: &[R], min_size: R, scratch: &mut [R]) -> R {
    let (mut count, mut next) = (0, 0);
    for (index, window) in values.array_windows::<{ 2 * MAX_PATCH_LEN + 2 }>().enumerate() {
        let (before, after) =
            (window.get_range(..=MAX_PATCH_LEN), window.get_range(MAX_PATCH_LEN + 1..));
        let mut sizes =
            before.iter().rev().zip(after).map(|(&before, &after)| (after - before).abs());
        if index >= next && sizes.clone().all(|size| size > min_size) {
            scratch.set_element(count, sizes.next().unwrap_or(min_size));
            // Jumps that are close together are one event.
            (count, next) = (count + 1, index + window.len().max(values.len() / 32));
        }
    }
    if count < MIN_JUMP_COUNT {
        R::ZERO
    } else {
        select_quantile(scratch.get_range_mut(..count), 0.5)
    }
}

/// The median number of frames between the spikes that start with a change above `min_change`, or 0.
#[inline(never)]
pub fn estimate_spike_interval<R: Real>(
    values: &[R],
    flags: &[u8],
    min_change: R,
    scratch: &mut [R],
) -> R {
    let (mut end, mut previous, mut count) = (0, None, 0);
    while let Some(run) = find_run(flags, end, flag::SPIKE) {
        end = run.end;
        let change =
            values.get_element(run.start) - values.get_element(run.start.saturating_sub(1));
        if change.abs() > min_change
            && let Some(start) = previous.replace(run.start)
        {
            scratch.set_element(count, R::from_usize(run.start - start));
            count += 1;
        }
    }
    select_quantile(scratch.get_range_mut(..count), 0.5)
}

impl<R: Real> Solver<'_, R> {
    /// Marks the readings that are far from their running median, so that the first fit excludes them.
    #[inline(never)]
    pub fn screen_spikes(&mut self, series: usize, record: Record<'_, R>) {
        let row = self.shape.get_row(series);
        let flags = self.flags.get_range_mut(row.clone());
        let readings = compact(self.values.get_range(row), flags, self.scratch, is_accepted);
        if record.is_discrete() || readings.len() < 5 {
            return;
        }
        let bound = (record.get(field::STEP) * R::from_f32(SCREEN_STEPS))
            .clamp_min(R::from_f32(MIN_SCREEN_DISTANCE))
            .clamp_max(R::from_f32(MAX_SCREEN_DISTANCE));
        let (mut patch_end, mut previous) = (0, R::ZERO);
        for ((index, &value), flags) in
            readings.iter().enumerate().zip(flags.iter_mut().filter(|flags| is_accepted(**flags)))
        {
            if index >= patch_end
                && (value - previous).abs() > bound
                && previous.abs() <= R::from_f32(GROSS_READING)
            {
                patch_end = index + count_consecutive_spikes(readings, index, bound);
            }
            *flags |= if index < patch_end || is_far_from_median(readings, index, bound) {
                flag::SPIKE
            } else {
                0
            };
            previous = value;
        }
    }
}
