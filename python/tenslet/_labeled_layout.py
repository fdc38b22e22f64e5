"""The layout of a DataFrame, Series or DataArray."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from ._columns import arrange_columns, convert_to_matrix, match_columns
from ._containers import Container, read_container
from ._inputs import Array
from ._layout import EVENT_KINDS, EventTable, Layout, Schema
from ._masks import fill_masked
from ._time_grid import TimeGrid, build_time_grid, has_timestamps, parse_times


class LabeledLayout(Layout):
    """The core reads an array with a frame for each time of the grid, along axis 0.

    Attributes:
        series_indices: For each column of the container, its row-major index in a frame.
    """

    def __init__(self, container: Container, grid: TimeGrid, schema: Schema) -> None:
        frame_shape, self.series_indices, columns = _arrange_series(container.columns, schema)
        last_time = _get_last_time(grid.times) if has_timestamps(grid.times) else None
        frequency = schema.frequency or grid.frequency
        super().__init__(0, frame_shape, Schema(frame_shape, columns, frequency, last_time))
        self.container, self.grid = container, grid
        self.output_times = grid.times[grid.output_frames]

    def build_frames(self, matrix: Array) -> Array:
        """The container's matrix as frames, with NaN for lost frames and absent series."""
        shape = len(self.grid.times), math.prod(self.frame_shape)
        frames = np.full(shape, np.nan, matrix.dtype)
        frames[np.ix_(self.grid.row_frames, self.series_indices)] = matrix
        return frames.reshape(len(frames), *self.frame_shape)

    def wrap_entries(self, array: Array, *, is_reading: bool = False) -> Any:
        matrix = array.reshape(len(array), -1)[self.grid.output_frames].take(self.series_indices, 1)
        return self.container.wrap_matrix(matrix, self.output_times, is_reading=is_reading)

    def wrap_frames(self, vector: Array, name: str) -> Any:
        return self.container.wrap_vector(vector[self.grid.output_frames], self.output_times, name)

    def wrap_events(self, events: EventTable) -> Any:
        events = self.find_event_columns(events)
        fields = events._asdict() | {
            "series": self.container.columns.to_flat_index()[events.series],
            "start": self.grid.times[events.start],
            "end": self.grid.times[events.end - 1],
            "kind": pd.Categorical.from_codes(events.kind, EVENT_KINDS),
        }
        return pd.DataFrame(fields)

    def unwrap_entries(self, entries: Any) -> Array:
        return convert_to_matrix("result", self.container.to_table(entries))

    def select_input_rows(self, matrix: Array) -> Array:
        output_frames = np.arange(len(self.grid.times))[self.grid.output_frames]
        return matrix[np.searchsorted(output_frames, self.grid.row_frames)]

    def get_series_names(self) -> list[str]:
        labels = (item if isinstance(item, tuple) else [item] for item in self.container.columns)
        return [", ".join(str(part) for part in label if part is not None) for label in labels]

    def find_series(self, key: Hashable) -> Array:
        columns = self.container.columns
        is_selected = np.array([_starts_with(label, key) for label in columns])
        if not is_selected.any():
            raise KeyError(key)
        return np.flatnonzero(is_selected)

    def find_event_columns(self, events: EventTable) -> EventTable:
        columns = np.full(math.prod(self.frame_shape), -1)
        columns[self.series_indices] = np.arange(len(self.series_indices))
        events = events._replace(series=columns[events.series])
        return events.select_rows(events.series >= 0)

    def get_plot_times(self, frame_count: int) -> tuple[Array, Array, str]:
        times, title = parse_times(self.grid.times), str(self.grid.times.name or "")
        if times is None:
            times, title = pd.RangeIndex(len(self.grid.times)), "Row"
        elif isinstance(times, pd.PeriodIndex):
            times = times.to_timestamp()
        elif isinstance(times, pd.TimedeltaIndex):
            times, title = times.total_seconds(), f"{title or 'Time'}, s"
        elif isinstance(times, pd.DatetimeIndex) and times.tz is not None:
            times, title = times.tz_localize(None), f"{title or 'Time'}, {times.tz}"
        return times.to_numpy(), np.arange(len(times))[self.grid.output_frames], title

    def find_rows(self, start: Any, end: Any) -> slice:
        rows: slice = self.output_times.slice_indexer(start, end)
        return rows


def read_labeled_log(
    x: Any, time_axis: Any, mask: Any, frequency: Any, schema: Schema
) -> tuple[Array, LabeledLayout]:
    container, index, matrix, mask = read_container(x, time_axis, mask)
    is_timed = frequency is not False and has_timestamps(index)
    if frequency is None and is_timed:
        frequency = schema.frequency
    if is_timed and schema.last_time is not None:
        grid = _continue_time_grid(index, schema.last_time, frequency)
    else:
        grid = build_time_grid(index, frequency)
    layout = LabeledLayout(container, grid, schema)
    return layout.build_frames(fill_masked("x", matrix, mask)), layout


def _arrange_series(columns: pd.Index, schema: Schema) -> tuple[tuple[int, ...], Array, Any]:
    """The frame shape, each column's index in a frame, and the columns for later data."""
    if schema.columns is not None and schema.frame_shape is not None:
        indices = arrange_columns(schema.columns)[1][match_columns(columns, schema.columns)]
        return schema.frame_shape, indices, schema.columns
    shape, indices = arrange_columns(columns)
    if schema.frame_shape is None or schema.frame_shape == shape:
        return shape, indices, columns
    if columns.nlevels == 1 and len(columns) == math.prod(schema.frame_shape):
        return schema.frame_shape, indices, columns
    if schema.frame_shape == (len(columns),):
        return schema.frame_shape, np.arange(len(columns)), columns.to_flat_index()
    raise ValueError(f"x: has frames of shape {shape}, not {schema.frame_shape}")


def _get_last_time(index: pd.Index) -> pd.Index:
    """In UTC if it has a time zone, since not every time zone can be saved."""
    times: Any = parse_times(index[-1:])
    return times if getattr(times, "tz", None) is None else times.tz_convert("UTC")


def _continue_time_grid(index: pd.Index, previous: pd.Index, frequency: Any) -> TimeGrid:
    """The grid of `index`, from the first frame after the time in `previous`."""
    times: Any = parse_times(index)
    has_zone = getattr(times, "tz", None) is not None
    if type(times) is not type(previous) or has_zone != (getattr(previous, "tz", None) is not None):
        raise ValueError(f"x: has times of {times.dtype}, but earlier frames had {previous.dtype}")
    previous = previous.tz_convert(times.tz) if has_zone else previous
    if times[0] <= previous[0]:
        raise ValueError(f"x: starts at {times[0]}, not after the previous frame at {previous[0]}")
    if frequency is None:
        return build_time_grid(index, None)
    grid = build_time_grid(previous.append(times).rename(index.name), frequency)
    outputs = grid.output_frames
    return TimeGrid(
        index if len(grid.times) == len(index) + 1 else grid.times[1:],
        grid.row_frames[1:] - 1,
        outputs if isinstance(outputs, slice) else outputs[1:],
        grid.frequency,
    )


def _starts_with(label: Any, key: Any) -> bool:
    prefix = key if isinstance(key, tuple) else (key,)
    return (label if isinstance(label, tuple) else (label,))[: len(prefix)] == prefix
