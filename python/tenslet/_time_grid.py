"""Maps the rows of a time index to evenly spaced frames, so that missing rows are lost frames."""

import numbers
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ._inputs import Array

# An index is regular if REGULAR_FRACTION of its intervals are within MAX_JITTER steps of a multiple
# of the step. Half the intervals of random arrivals are.
MAX_JITTER, REGULAR_FRACTION = 0.25, 0.75
# Fewer rows are too few to estimate a frequency for later data, or to contradict one.
MIN_ROW_COUNT = 8
# The limit on inserted rows, so that memory stays linear in the input.
MAX_INSERTED_PER_ROW, MIN_INSERTED_LIMIT = 4, 1000
# The frames that stand for a gap beyond that limit. They keep the model from joining its two sides.
SEPARATOR_FRAME_COUNT = 16
# Calendar frequencies whose intervals vary. Quarters and years are multiples of the first two.
CALENDAR_OFFSETS = ("MS", "ME", "B")


class TimeGrid(NamedTuple):
    """The frames of a log.

    Attributes:
        times: The label of each frame.
        row_frames: For each row of the input, the index of its frame.
        output_frames: The frames that results include: all but the separators of a long gap.
        frequency: A pandas frequency for later data; None unless the labels are times or durations.
    """

    times: pd.Index
    row_frames: Array
    output_frames: Array | slice = slice(None)
    frequency: str | None = None


class Clock(NamedTuple):
    """Labels as numbers, the conversion back, and the frequency string of a number of ticks."""

    ticks: Array
    to_labels: Callable[[Array], pd.Index]
    format_frequency: Callable[[float], str | None] = lambda _: None
    step: float | None = None


def build_time_grid(index: pd.Index, frequency: Any) -> TimeGrid:
    """`frequency` is None to infer it, False for consecutive rows, or the interval of a frame."""
    consecutive = TimeGrid(index, np.arange(len(index)))
    if frequency is False:
        return consecutive
    times = parse_times(index)
    if times is None:
        if frequency is not None:
            raise ValueError(f"frequency: needs a time index, but the index holds {index.dtype}")
        _check_text_labels(index)
        return consecutive
    _check_order(times)
    if frequency is None and _is_time_like(times) and times.freq is not None:
        return consecutive._replace(frequency=times.freqstr)
    if len(times) < 2:
        return consecutive

    clock = _select_clock(times, frequency)
    intervals = np.diff(clock.ticks)
    step = _estimate_step(intervals) if clock.step is None else clock.step
    if clock.step is None and not _is_regular(intervals, step):
        _warn(
            "the time index is irregular, so its rows are treated as consecutive frames. Resample "
            "it, or pass frequency: the interval of a frame, or False to accept that"
        )
        return consecutive
    if len(times) >= MIN_ROW_COUNT and np.median(intervals) < (1 - MAX_JITTER) * step:
        raise ValueError(
            f"x: rows such as {times[intervals.argmin()]} and {times[intervals.argmin() + 1]} are "
            f"closer than the frequency {frequency}. Resample x to that frequency"
        )
    grid = _insert_lost_frames(index, clock, _count_steps(intervals, step))
    is_reliable = frequency is not None or len(times) >= MIN_ROW_COUNT
    return grid._replace(frequency=clock.format_frequency(step) if is_reliable else None)


def has_timestamps(index: pd.Index) -> bool:
    """Whether the labels are times or durations, as opposed to numbers, periods or text."""
    return _is_time_like(parse_times(index))


def parse_times(index: pd.Index) -> pd.Index | None:
    """The index with a NumPy-backed time, period or number dtype; None for any other labels."""
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex):
        return index
    if index.dtype == object and index.inferred_type in ("date", "datetime"):
        # Objects may differ in their UTC offsets.
        return pd.to_datetime(index, utc=getattr(index[0], "tzinfo", None) is not None)
    if index.dtype.kind in "Mm":
        return pd.DatetimeIndex(index) if index.dtype.kind == "M" else pd.TimedeltaIndex(index)
    if index.dtype.kind in "iuf":
        is_integer = index.dtype.kind != "f" and not index.hasnans
        return index.astype(np.int64 if is_integer else np.float64)
    return None


def format_frequency(frequency: Any) -> str:
    """The frequency string of anything that `build_time_grid` accepts for timestamps."""
    return str(pd.tseries.frequencies.to_offset(_parse_frequency(frequency)).freqstr)


def _is_time_like(times: pd.Index | None) -> bool:
    return isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex)


def _warn(message: str) -> None:
    """Attributes the warning to the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        frame, level = frame.f_back, level + 1
    warnings.warn(f"x: {message}", stacklevel=level)


def _check_text_labels(index: pd.Index) -> None:
    if index.inferred_type == "string" and index.str.match(r"\d+([-/.])\d+\1\d+").all():
        _warn(
            f"the time index holds text such as {index[0]!r}, so its order is not checked and "
            "missing rows are not detected. Convert it with pandas.to_datetime"
        )


def _check_order(times: pd.Index) -> None:
    is_invalid = times.isna() | (np.isinf(times) if times.dtype.kind == "f" else False)
    if is_invalid.any():
        row = is_invalid.argmax()
        raise ValueError(f"x: the time index is {times[row]} at row {row}. Drop that row")
    if times.is_monotonic_increasing and times.is_unique:
        return
    row = (times[1:] <= times[:-1]).argmax() + 1
    if (earlier_rows := np.flatnonzero(times[:row] == times[row])).size:
        cause = f"has the duplicate {times[row]} at rows {earlier_rows[0]} and {row}"
        remedy = "Keep one row for each time"
        if isinstance(times, pd.DatetimeIndex) and times.tz is None:
            remedy += ", or use tz_localize if daylight saving time ended there"
    else:
        cause = f"is not sorted: {times[row]} at row {row} follows {times[row - 1]}"
        remedy = "Sort it"
    if times.dtype.kind in "if":
        remedy += ", or pass frequency=False if these labels are not times"
    raise ValueError(f"x: the time index {cause}. {remedy}")


def _select_clock(times: pd.Index, frequency: Any) -> Clock:
    if not _is_time_like(times):
        is_number = isinstance(frequency, numbers.Real) and not isinstance(frequency, bool)
        if frequency is not None and not (is_number and 0 < frequency < np.inf):
            raise ValueError(
                f"frequency: must be a positive number for an index of {times.dtype}, "
                f"not {frequency!r}"
            )
        if isinstance(times, pd.PeriodIndex):
            return Clock(
                times.asi8,
                lambda ticks: pd.PeriodIndex.from_ordinals(ticks, freq=times.freq),
                step=frequency,
            )
        return Clock(times.to_numpy(), pd.Index, step=frequency)

    offset = None if frequency is None else _parse_frequency(frequency)
    if offset is not None and not isinstance(offset, pd.Timedelta):
        if (clock := _create_calendar_clock(times, offset)) is None:
            raise ValueError(f"x: the time index has labels off the frequency {frequency}")
        return clock._replace(step=1)
    if isinstance(times, pd.TimedeltaIndex):
        return _create_duration_clock(times, offset)
    if offset is None and (np.diff(times.tz_localize(None)) >= np.timedelta64(1, "D")).all():
        for name in CALENDAR_OFFSETS:
            if clock := _create_calendar_clock(times, pd.tseries.frequencies.to_offset(name)):
                return clock
    return _select_utc_or_local_clock(times, offset)


def _parse_frequency(frequency: Any) -> Any:
    """A `Timedelta` if the interval is fixed, and a calendar offset otherwise."""
    try:
        is_numpy = isinstance(frequency, np.timedelta64)
        offset = pd.tseries.frequencies.to_offset(
            pd.Timedelta(frequency) if is_numpy else frequency
        )
    except (TypeError, ValueError):
        offset = None
    if offset is None or offset.n <= 0:
        raise ValueError(f"frequency: {frequency!r} is not a positive interval such as '5min'")
    if isinstance(offset, pd.offsets.Day):
        return pd.Timedelta(days=offset.n)
    return pd.Timedelta(offset) if isinstance(offset, pd.offsets.Tick) else offset


def _create_duration_clock(times: pd.Index, interval: pd.Timedelta | None) -> Clock:
    """Counts the index's own units since the epoch."""
    tick = pd.Timedelta(1, times.unit)
    return Clock(
        times.asi8,
        lambda ticks: pd.Index(ticks).astype(times.dtype),
        lambda step: format_frequency(tick.as_unit("ns") * step),
        None if interval is None else interval / tick,
    )


def _create_calendar_clock(times: pd.Index, offset: Any) -> Clock | None:
    """Counts periods of `offset`. None if a label is not on it."""
    if not isinstance(times, pd.DatetimeIndex):
        return None
    local_times = times.tz_localize(None)
    calendar = pd.date_range(local_times[0], local_times[-1], freq=offset, unit=times.unit)
    ticks = calendar.get_indexer(local_times)
    if (ticks < 0).any():
        return None
    return Clock(
        ticks,
        lambda ticks: _localize(calendar[ticks], times.tz),
        lambda step: (offset * round(step)).freqstr,
    )


def _select_utc_or_local_clock(times: pd.Index, interval: pd.Timedelta | None) -> Clock:
    """A schedule such as "daily at 06:00" is regular only in local time, across daylight saving."""
    utc = _create_duration_clock(times, interval)
    if times.tz is None:
        return utc
    local = _create_duration_clock(times.tz_localize(None), interval)
    local_intervals = np.diff(local.ticks)
    # A clock change must be less than a step, or it would count as lost frames.
    if local_intervals.min() * pd.Timedelta(1, times.unit) < pd.Timedelta(hours=2):
        return utc
    step = utc.step or _estimate_step(local_intervals)
    if _get_jitter(np.diff(utc.ticks), step).sum() <= _get_jitter(local_intervals, step).sum():
        return utc
    return local._replace(to_labels=lambda ticks: _localize(local.to_labels(ticks), times.tz))


def _localize(local_times: pd.Index, time_zone: Any) -> pd.Index:
    return local_times.tz_localize(time_zone, ambiguous=True, nonexistent="shift_forward")


def _estimate_step(intervals: Array) -> float:
    """The typical interval between adjacent frames, if at least a quarter of the intervals are."""
    step = float(np.quantile(intervals, 0.25, method="lower"))
    for _ in range(2):
        single_steps = intervals[np.rint(intervals / step) == 1]
        median = np.quantile(single_steps, 0.5, method="lower")
        # Jitter cancels in a sum of consecutive intervals, but the mean of an exact grid is biased
        # by each shift of its phase.
        is_exact = 2 * np.count_nonzero(single_steps == median) > len(single_steps)
        step = float(median if is_exact else single_steps.mean())
    return step


def _get_jitter(intervals: Array, step: float) -> Array:
    jitter: Array = abs(intervals / step - np.maximum(np.rint(intervals / step), 1))
    return jitter


def _is_regular(intervals: Array, step: float) -> bool:
    return bool(np.mean(_get_jitter(intervals, step) <= MAX_JITTER) >= REGULAR_FRACTION)


def _count_steps(intervals: Array, step: float) -> Array:
    """For each interval, its number of frames, which is at least 1."""
    counts = np.minimum(np.rint(intervals / step), 2.0**53).astype(np.int64)
    # Rows that arrive in a burst after a delay are the frames of that delay.
    nonzero = np.flatnonzero(counts)
    counts[nonzero] -= np.diff(nonzero, append=len(counts)) - 1
    return np.maximum(counts, 1)


def _insert_lost_frames(index: pd.Index, clock: Clock, step_counts: Array) -> TimeGrid:
    lost_counts = step_counts - 1
    if not lost_counts.any():
        return TimeGrid(index, np.arange(len(index)))
    is_too_long = _find_long_gaps(index, lost_counts)
    inserted_counts = np.where(
        is_too_long, np.minimum(lost_counts, SEPARATOR_FRAME_COUNT), lost_counts
    )
    row_frames = np.concatenate([[0], np.cumsum(inserted_counts + 1)])
    is_inserted = np.ones(row_frames[-1] + 1, bool)
    is_inserted[row_frames] = False

    # Each inserted frame's gap, and its distance in steps from the row before that gap.
    gaps = np.repeat(np.arange(len(lost_counts)), inserted_counts)
    distances = np.flatnonzero(is_inserted) - row_frames[gaps]
    # The last separator has the label of the last lost frame, so an event spans the whole gap.
    distances = np.where(distances == inserted_counts[gaps], lost_counts[gaps], distances)
    intervals, counts = np.diff(clock.ticks)[gaps], step_counts[gaps]
    if intervals.dtype.kind == "f":
        offsets = intervals * distances / counts
    else:
        quotients, remainders = np.divmod(intervals, counts)
        offsets = quotients * distances + (remainders * (distances / counts)).astype(np.int64)
    inserted = _cast_like(clock.to_labels(clock.ticks[gaps] + offsets), index)

    order = np.argsort(np.concatenate([row_frames, np.flatnonzero(is_inserted)]), kind="stable")
    times = index.append(inserted).astype(index.dtype)[order].rename(index.name)
    if not times.is_unique:
        raise ValueError(f"frequency: is finer than the resolution of the index, {index.dtype}")
    is_output = ~is_inserted
    is_output[is_inserted] = ~is_too_long[gaps]
    return TimeGrid(times, row_frames, slice(None) if is_output.all() else is_output)


def _find_long_gaps(index: pd.Index, lost_counts: Array) -> Array:
    """Marks the longest gaps, until the others are within the limit. Equal gaps are alike."""
    limit = max(MAX_INSERTED_PER_ROW * len(index), MIN_INSERTED_LIMIT)
    sorted_counts = np.sort(lost_counts)
    excess = sorted_counts[np.cumsum(sorted_counts, dtype=float) > limit]
    if not excess.size:
        return np.zeros(len(lost_counts), bool)
    is_too_long: Array = lost_counts >= excess[0]
    row = lost_counts.argmax()
    _warn(
        f"{np.count_nonzero(is_too_long)} of its gaps are too long to fill, and get no rows in the "
        f"result. The longest has {lost_counts[row]} frames, from {index[row]} to {index[row + 1]}"
    )
    return is_too_long


def _cast_like(labels: pd.Index, index: pd.Index) -> pd.Index:
    if index.dtype == object and index.inferred_type == "date":
        return pd.Index(labels.date)
    return labels.astype(index.dtype)
