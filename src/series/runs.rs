//! Runs of equivalent elements. The iterators of `slice::chunk_by` link a panic.

use core::iter::from_fn;

use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;

fn count_first_run<T>(values: &[T], is_equivalent: impl Fn(&T, &T) -> bool) -> usize {
    values.first().map_or(0, |first| {
        1 + values.iter().skip(1).take_while(|value| is_equivalent(first, value)).count()
    })
}

pub fn split_runs<T>(
    mut rest: &[T],
    is_equivalent: impl Fn(&T, &T) -> bool + Copy,
) -> impl Iterator<Item = &[T]> {
    from_fn(move || {
        let run;
        (run, rest) = rest.split_at_checked(count_first_run(rest, is_equivalent))?;
        (!run.is_empty()).then_some(run)
    })
}

pub fn split_runs_mut<T>(
    mut rest: &mut [T],
    is_equivalent: impl Fn(&T, &T) -> bool + Copy,
) -> impl Iterator<Item = &mut [T]> {
    from_fn(move || {
        let (len, run) = (count_first_run(rest, is_equivalent), core::mem::take(&mut rest));
        let (run, later) = run.split_at_mut_checked(len)?;
        rest = later;
        (len > 0).then_some(run)
    })
}

/// Copies the values that satisfy `is_kept` to the start of `out`, and returns that part.
#[inline(always)]
pub fn compact<'a, R: Real>(
    values: &[R],
    flags: &[u8],
    out: &'a mut [R],
    is_kept: impl Fn(u8) -> bool,
) -> &'a mut [R] {
    let mut count = 0;
    for (&value, &flags) in values.iter().zip(flags) {
        out.set_element(count, value);
        count += usize::from(is_kept(flags));
    }
    out.get_range_mut(..count)
}

pub fn split_repeats<R: Real>(values: &[R]) -> impl Iterator<Item = &[R]> {
    split_runs(values, |a, b| a == b)
}
