//! Runs of equal readings that are far longer than usual.

use super::findings::{SeriesEventKind, SeriesOptions};
use super::log::{encode_kind, flag, is_accepted};
use super::params::{MIN_STUCK_LEN, SCREEN_STEPS, STUCK_RATIO};
use super::record::{Record, field};
use super::runs::{compact, split_repeats};
use super::screen::MAX_PATCH_LEN;
use super::solver::Solver;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::kernel::select_nth;

/// The length above which a run of equal `readings` is stuck.
pub fn estimate_max_run_len<R: Real>(readings: &[R], scratch: &mut [R]) -> R {
    let (mut run_count, mut long_count) = (0, 0);
    for run in split_repeats(readings) {
        scratch.set_element(long_count, R::from_usize(run.len()));
        (run_count, long_count) = (run_count + 1, long_count + usize::from(run.len() > 1));
    }
    let usual = match long_count.checked_sub(2 + run_count / 100) {
        Some(index) => select_nth(scratch.get_range_mut(..long_count), index),
        None => R::ONE,
    };
    R::from_f32(MIN_STUCK_LEN) + R::from_f32(STUCK_RATIO) * usual
}

/// What a run of equal readings that is far longer than usual indicates.
#[derive(PartialEq)]
enum RunVerdict {
    /// The value recurs, as zero does at night.
    State,
    /// It recurs once, the series saturates there, or long runs make up half of the training log.
    Ambiguous,
    Fault,
}

fn classify_run<R: Real>(readings: &[R], start: usize, len: usize, is_frozen: bool) -> RunVerdict {
    let value = readings.get_element(start);
    let (mut long_total, mut episode_count, mut distance) = (0, 0, usize::MAX);
    for run in split_repeats(readings) {
        let is_long = R::from_usize(run.len()) > R::from_f32(MIN_STUCK_LEN);
        long_total += if is_long { run.len() } else { 0 };
        // A spike does not end an episode.
        if run.first() != Some(&value) {
            distance = distance.saturating_add(run.len());
        } else if is_long || distance <= MAX_PATCH_LEN {
            (episode_count, distance) = (episode_count + usize::from(distance > MAX_PATCH_LEN), 0);
        }
    }
    let get_step = |index: usize| {
        let half = R::from_f32(0.5);
        (readings.get_element(index) * half - readings.get_element(index - 1) * half).abs()
    };
    let end = start + len;
    let is_extreme = readings.iter().all(|&other| other <= value)
        || readings.iter().all(|&other| other >= value);
    let is_saturated = is_extreme && start > 0 && end < readings.len() && {
        // A series reaches and leaves its bound by steps that are not far above the ordinary ones.
        let step = get_step(start).clamp_min(get_step(end)) / R::from_f32(SCREEN_STEPS);
        let count_steps =
            |bound: R| (1..readings.len()).filter(|&index| get_step(index) > bound).count();
        4 * count_steps(step) > count_steps(R::ZERO)
    };
    match episode_count {
        3.. => RunVerdict::State,
        1 if !is_saturated && (is_frozen || 2 * long_total < readings.len()) => RunVerdict::Fault,
        _ => RunVerdict::Ambiguous,
    }
}

impl<R: Real> Solver<'_, R> {
    /// Marks the runs of equal readings that are far longer than usual. A run continues across a gap.
    #[inline(never)]
    pub fn mark_stuck_runs(
        &mut self,
        series: usize,
        record: Record<'_, R>,
        options: &SeriesOptions<R>,
        is_frozen: bool,
    ) {
        let row = self.shape.get_row(series);
        let (flags, scores) =
            (self.flags.get_range_mut(row.clone()), self.scores.get_range_mut(row.clone()));
        let readings = &*compact(self.values.get_range(row), flags, self.scratch, is_accepted);
        let max_len = record.get(field::MAX_RUN_LEN);
        let (mut start, mut time, mut passed_count, mut state) = (0, 0, 0, None);
        for run in split_repeats(readings) {
            let len = R::from_usize(run.len());
            let is_long = len > max_len
                && if is_frozen { !record.is_discrete() } else { run.len() < readings.len() };
            if is_long && state != run.first() {
                poll_interrupt(readings.len());
                let verdict = classify_run(readings, start, run.len(), is_frozen);
                if verdict == RunVerdict::State {
                    (state, start) = (run.first(), start + run.len());
                    continue;
                }
                let is_replaced = options.replace_segments
                    && !record.is_discrete()
                    && verdict == RunVerdict::Fault;
                let marks = encode_kind(SeriesEventKind::Stuck)
                    | if is_replaced { flag::FAULTY } else { 0 };
                let score = options.threshold.clamp_max(R::ROOT_HUGE) * len / max_len;
                while passed_count < start + run.len() && time < flags.len() {
                    let is_present = flags.get_element(time) & flag::MISSING == 0;
                    if passed_count + usize::from(is_present) > start {
                        flags.set_element(time, flags.get_element(time) | marks);
                        scores.set_element(time, score);
                    }
                    (time, passed_count) = (time + 1, passed_count + usize::from(is_present));
                }
            }
            start += run.len();
        }
    }
}
