//! The fills that need no model: interpolation, and copies of held samples.

use super::log::{flag, is_accepted};
use super::params::HOLD_FRACTION;
use super::record::{Record, field};
use super::runs::split_runs_mut;
use super::solver::Solver;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::base::state::cast_to_words_mut;
use crate::tensor::shape::div_rem;

/// A gap between equal readings has their value if the typical run is this many times as long.
const RUN_LEN_RATIO: usize = 6;
pub const MAX_HOLD_LEN: usize = 60;
/// With fewer changes, one phase could have most of them by chance.
pub const MIN_HOLD_CHANGES: usize = 32;

/// The phase at which a series that holds each sample for `hold_len` frames changes, and whether it does.
pub fn find_hold_phase(changes: &[u32], hold_len: usize) -> (usize, bool) {
    let mut counts = [0u16; MAX_HOLD_LEN];
    let changes = changes.get_range(..changes.len().min(256));
    for &time in changes {
        let phase = div_rem(time as usize, hold_len).1;
        let count = counts.get_element(phase);
        counts.set_element(phase, count + 1);
    }
    let (phase, &count) = counts.iter().enumerate().max_by_key(|pair| pair.1).unwrap_or((0, &0));
    (phase, f32::from(count) > HOLD_FRACTION * changes.len() as f32)
}

/// Lists the frames in which an accepted value differs from an accepted one in the frame before.
pub fn list_changes<'a, R: Real>(values: &[R], flags: &[u8], out: &'a mut [u32]) -> &'a [u32] {
    let mut count = 0;
    for (time, (values, flags)) in values.array_windows().zip(flags.array_windows()).enumerate() {
        let ([previous, value], [previous_flags, flags]) = (*values, *flags);
        out.set_element(count, time as u32 + 1);
        count += usize::from(previous != value && is_accepted(previous_flags | flags));
    }
    out.get_range(..count)
}

impl<R: Real> Solver<'_, R> {
    /// Interpolates linearly between the accepted readings. That is final within a run of equal ones, if such runs are long.
    #[inline(never)]
    pub fn interpolate_gaps(&mut self, series: usize, record: Record<'_, R>) {
        let row = self.shape.get_row(series);
        let (values, flags) =
            (self.values.get_range_mut(row.clone()), self.flags.get_range_mut(row));
        let mut start = 0;
        for run in split_runs_mut(flags, |&a, &b| is_accepted(a) == is_accepted(b)) {
            let end = start + run.len();
            if !is_accepted(run.get_element(0)) {
                let (before, after) =
                    (values.get(start.wrapping_sub(1)).copied(), values.get(end).copied());
                let (before, after) =
                    (before.or(after).unwrap_or(R::ZERO), after.or(before).unwrap_or(R::ZERO));
                let slope = (after - before) / R::from_usize(run.len() + 1);
                for (index, value) in values.get_range_mut(start..end).iter_mut().enumerate() {
                    *value = before + slope * R::from_usize(index + 1);
                }
                let is_within_run = before == after
                    && R::from_usize(RUN_LEN_RATIO * run.len()) <= record.get(field::RUN_LEN);
                if record.is_absent()
                    || (is_within_run
                        && run.iter().all(|flags| flags & flag::REJECTED == flag::MISSING))
                {
                    run.iter_mut().for_each(|flags| *flags |= flag::HELD);
                }
            }
            start = end;
        }
        self.write_padding(series);
    }

    /// Fills the missing repetitions of a held sample with an accepted one.
    #[inline(never)]
    pub fn copy_held_samples(&mut self, series: usize, record: Record<'_, R>) {
        let (row, hold_len) = (self.shape.get_row(series), record.get(field::HOLD_LEN).to_usize());
        if !(2..=MAX_HOLD_LEN).contains(&hold_len) || record.is_discrete() {
            return;
        }
        let (values, flags) =
            (self.values.get_range_mut(row.clone()), self.flags.get_range_mut(row));
        let changes = list_changes(values, flags, cast_to_words_mut(self.scratch));
        let (phase, is_held) = find_hold_phase(changes, hold_len);
        let (mut start, mut end) = (0, phase);
        while start < values.len() {
            let block = start..end.min(values.len());
            let (values, flags) = (values.get_range_mut(block.clone()), flags.get_range_mut(block));
            let sample = values
                .iter()
                .zip(&*flags)
                .find(|pair| is_held && is_accepted(*pair.1))
                .map(|pair| *pair.0);
            for (value, flags) in
                values.iter_mut().zip(flags).filter(|pair| *pair.1 & flag::MISSING != 0)
            {
                *value = sample.unwrap_or(*value);
                *flags = if sample.is_some() { *flags | flag::HELD } else { *flags & !flag::HELD };
            }
            (start, end) = (end, end + hold_len);
        }
    }
}
