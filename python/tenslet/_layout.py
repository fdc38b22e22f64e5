"""How the core's arrays and events map to what the caller passed: here, a plain array."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ._inputs import Array

__all__ = ["SeriesEvent"]

EVENT_KINDS = ("spike", "gap", "stuck", "noisy", "offset", "drift")


class SeriesEvent(NamedTuple):
    """A fault of one series in an array. It covers `x[start:end, *series]` if time is axis 0.

    Attributes:
        series: The index in a frame.
        start: The first frame.
        end: The frame after the last.
        kind: "spike", "gap", "stuck", "noisy", "offset" or "drift".
        is_replaced: Whether `repaired` differs from the readings there.
        score: The largest score in the event; 0 for a gap.
    """

    series: tuple[int, ...]
    start: int
    end: int
    kind: str
    is_replaced: bool
    score: float


class EventTable(NamedTuple):
    """The core's events, with an array for each field. Series and kinds are flat indices."""

    series: Array
    start: Array
    end: Array
    kind: Array
    is_replaced: Array
    score: Array

    def select_rows(self, rows: Array) -> "EventTable":
        return EventTable(*(field[rows] for field in self))


class Schema(NamedTuple):
    """What later data must match. None leaves a field open.

    Attributes:
        frame_shape: The shape without the time axis.
        columns: The pandas index of the series' labels.
        frequency: The pandas frequency of the frames.
        last_time: In a stream, an index with one label: that of the frame before these data.
    """

    frame_shape: tuple[int, ...] | None = None
    columns: Any = None
    frequency: str | None = None
    last_time: Any = None


class Layout:
    """The layout of an array, whose results need no conversion.

    Attributes:
        time_axis: That of the array that the core reads.
        frame_shape: The shape of that array without `time_axis`.
        schema: What the data after these must match.
    """

    def __init__(self, time_axis: int, frame_shape: tuple[int, ...], schema: Schema) -> None:
        self.time_axis, self.frame_shape = time_axis, frame_shape
        self.schema = schema._replace(frame_shape=frame_shape)

    def wrap_entries(self, array: Array, *, is_reading: bool = False) -> Any:
        """A value for each reading, in the caller's type."""
        return array

    def wrap_frames(self, vector: Array, name: str) -> Any:
        """A value for each frame, in the caller's type."""
        return vector

    def wrap_events(self, events: EventTable) -> Any:
        indices = list(np.ndindex(self.frame_shape))
        return [
            SeriesEvent(indices[series], start, end, EVENT_KINDS[kind], is_replaced, score)
            for series, start, end, kind, is_replaced, score in zip(
                *(field.tolist() for field in events), strict=True
            )
        ]

    def unwrap_entries(self, entries: Any) -> Array:
        """A result of `wrap_entries` as a matrix, with a column for each of `get_series_names`."""
        frames: Array = np.moveaxis(entries, self.time_axis, 0)
        return frames.reshape(len(frames), -1)

    def select_input_rows(self, matrix: Array) -> Array:
        """A result of `unwrap_entries` without the lost frames."""
        return matrix

    def get_series_names(self) -> list[str]:
        indices = np.ndindex(self.frame_shape)
        return [f"Series {', '.join(map(str, index))}".strip() for index in indices]

    def find_series(self, key: Hashable) -> Array:
        """The columns of `unwrap_entries` that an index, or a prefix of one, selects."""
        columns: Any = np.arange(math.prod(self.frame_shape)).reshape(self.frame_shape)
        return np.ravel(columns[key])

    def find_event_columns(self, events: EventTable) -> EventTable:
        """The events, with their series as columns of `unwrap_entries`."""
        return events

    def get_plot_times(self, frame_count: int) -> tuple[Array, Array, str]:
        """The coordinates of the core's frames, the frames that results have, and an axis title."""
        return np.arange(frame_count), np.arange(frame_count), "Frame"

    def find_rows(self, start: Any, end: Any) -> slice:
        """The rows of `unwrap_entries` in a range of times."""
        return slice(start, end)
