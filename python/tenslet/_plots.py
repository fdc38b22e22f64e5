"""Draws results with matplotlib."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._inputs import Array
from ._layout import EVENT_KINDS, EventTable, Layout

try:
    import matplotlib.dates
    import matplotlib.pyplot as plt
except ImportError as error:
    raise ImportError("plot needs matplotlib: pip install matplotlib") from error

DEFAULT_PANEL_COUNT = 6
# From the Okabe-Ito and Tol palettes, which are designed for color-vision deficiency.
REPAIR_COLOR, OUTLIER_COLOR = "#0072B2", "#D55E00"
SEGMENT_COLORS = {"stuck": "#E69F00", "noisy": "#CC79A7", "offset": "#009E73", "drift": "#999933"}
# An outlier further than this many ranges of the repaired series is drawn at the panel's edge.
MAX_OVERSHOOT = 0.6


class Trace(NamedTuple):
    """The vectors of one series."""

    readings: Array
    repaired: Array
    outliers: Array
    std: Array


def plot_repairs(
    layout: Layout, entries: Sequence[Any], events: EventTable | None, series: Any, rows: slice
) -> Any:
    """`entries` has the fields of `Trace`, as the caller's type."""
    matrices = Trace(*map(layout.unwrap_entries, entries))
    frame_times, frames, time_title = layout.get_plot_times(len(matrices.readings))
    matrices, frames = Trace(*(matrix[rows] for matrix in matrices)), frames[rows]
    if not len(frames):
        raise ValueError("start, end: select no frame")
    if series is None:
        change_counts = (matrices.readings != matrices.repaired).sum(
            0, where=np.isfinite(matrices.repaired)
        )
        columns = np.sort(np.argsort(-change_counts, kind="stable")[:DEFAULT_PANEL_COUNT])
    else:
        keys = series if isinstance(series, list) else [series]
        columns = np.concatenate([layout.find_series(key) for key in keys])

    axes, names = _create_panels(len(columns), is_shared=True), layout.get_series_names()
    events = None if events is None else layout.find_event_columns(events)
    for panel, column in zip(axes, columns, strict=True):
        _draw_trace(panel, frame_times, frames, Trace(*(matrix[:, column] for matrix in matrices)))
        if events is not None:
            is_visible = (events.end > frames[0]) & (events.start <= frames[-1])
            _draw_segments(
                panel, frame_times, events.select_rows(is_visible & (events.series == column))
            )
        panel.set_title(names[column], loc="left", fontsize="medium", pad=4)
    _format_time_axis(axes[-1], frame_times[frames], time_title)
    _add_legend(axes)
    return axes


def plot_statistic(layout: Layout, statistic: Array, threshold: float) -> Any:
    frame_times, frames, time_title = layout.get_plot_times(len(statistic))
    [panel], times = _create_panels(1, is_shared=True), frame_times[frames]
    panel.plot(times, statistic, color=REPAIR_COLOR, linewidth=0.8, label="Statistic")
    panel.axhline(threshold, color="0.3", linestyle="--", linewidth=0.8, label="Threshold")
    if (is_alarm := statistic > threshold).any():
        alarms = times[is_alarm], statistic[is_alarm]
        panel.plot(*alarms, ".", color=OUTLIER_COLOR, markersize=3, label="Alarm")
    # Linear up to the threshold, since a fault can exceed it by orders of magnitude.
    panel.set_yscale("symlog", linthresh=threshold, linscale=1)
    panel.set_ylim(bottom=0)
    panel.yaxis.set_major_formatter("{x:g}")
    _format_time_axis(panel, times, time_title)
    _add_legend([panel])
    return panel


def plot_factors(factors: Sequence[Array]) -> Any:
    axes = _create_panels(len(factors), is_shared=False)
    for mode, (panel, factor) in enumerate(zip(axes, factors, strict=True)):
        is_complex = factor.dtype.kind == "c"
        for index, column in enumerate((abs(factor) if is_complex else factor).T):
            panel.plot(column, ".-", linewidth=1, markersize=3, label=f"Column {index}")
        title = f"Mode {mode}, magnitude" if is_complex else f"Mode {mode}"
        panel.set_title(title, loc="left", fontsize="medium", pad=4)
        panel.xaxis.get_major_locator().set_params(integer=True)
    axes[-1].set_xlabel("Index")
    _add_legend(axes)
    return axes


def _create_panels(count: int, *, is_shared: bool) -> Any:
    size = 10, 1.2 + 1.4 * count
    _, axes = plt.subplots(
        count, sharex=is_shared, squeeze=False, figsize=size, layout="constrained"
    )
    for panel in axes[:, 0]:
        panel.spines[["top", "right"]].set_visible(False)
    return axes[:, 0]


def _draw_trace(panel: Any, frame_times: Array, frames: Array, trace: Trace) -> None:
    times = frame_times[frames]
    is_changed = np.isfinite(trace.repaired) & (trace.repaired != trace.readings)
    # A repair joins the accepted readings on both sides of it.
    is_joined = np.convolve(is_changed, np.ones(3))[1:-1] > 0
    # A NaN before the first row after an unfilled gap breaks each line there.
    breaks = np.flatnonzero(np.diff(frames) > 1) + 1
    line_times = np.insert(times, breaks, times[breaks])

    def select_values(values: Array, is_selected: Array) -> Array:
        return np.insert(np.where(is_selected, values, np.nan), breaks, np.nan)

    accepted = select_values(trace.repaired, ~is_changed)
    panel.plot(line_times, accepted, color="0.25", linewidth=0.8, label="Accepted reading")
    if not is_changed.any():
        return
    repairs, margins = (
        select_values(trace.repaired, is_joined),
        select_values(2 * trace.std, is_joined),
    )
    panel.plot(line_times, repairs, color=REPAIR_COLOR, linewidth=1.2, label="Repair")
    style = {"color": REPAIR_COLOR, "alpha": 0.25, "linewidth": 0, "label": "Repair ± 2 std"}
    panel.fill_between(line_times, repairs - margins, repairs + margins, **style)

    low, high = np.nanmin(trace.repaired), np.nanmax(trace.repaired)
    overshoot = MAX_OVERSHOOT * (high - low) or np.inf
    clipped = np.clip(trace.readings, low - overshoot, high + overshoot)
    for marker, label, is_selected in [
        (".", "Replaced reading", clipped == trace.readings),
        ("^", "Above the scale", clipped < trace.readings),
        ("v", "Below the scale", clipped > trace.readings),
    ]:
        if (is_drawn := is_selected & (trace.outliers != 0)).any():
            # Many large markers would merge into a bar that hides the repair.
            points, size = (times[is_drawn], clipped[is_drawn]), 5 if is_drawn.sum() < 30 else 2
            panel.plot(*points, marker, color=OUTLIER_COLOR, markersize=size, label=label)


def _draw_segments(panel: Any, frame_times: Array, events: EventTable) -> None:
    for _, start, end, kind_index, is_replaced, _ in zip(*events, strict=True):
        if (kind := EVENT_KINDS[kind_index]) in SEGMENT_COLORS:
            label = kind.title() if is_replaced else f"{kind.title()}, not replaced"
            style = {"color": SEGMENT_COLORS[kind], "alpha": 0.2 if is_replaced else 0.08}
            bounds = frame_times[start], frame_times[end - 1]
            panel.axvspan(*bounds, linewidth=0, zorder=0, label=label, **style)


def _format_time_axis(panel: Any, times: Array, title: str) -> None:
    if times.dtype.kind == "M":
        dates: Any = matplotlib.dates
        panel.xaxis.set_major_formatter(dates.ConciseDateFormatter(panel.xaxis.get_major_locator()))
    if len(times) > 1:
        panel.set_xlim(times[0], times[-1])
    panel.set_xlabel(title)


def _add_legend(axes: Any) -> None:
    """One entry for each label of any panel."""
    handles = {
        label: handle
        for panel in axes
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    if handles:
        style = {"loc": "outside lower center", "frameon": False, "fontsize": "small"}
        axes[0].figure.legend(handles.values(), handles, ncols=min(len(handles), 6), **style)
