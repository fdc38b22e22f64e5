"""Cleans logs that have a time axis."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._inputs import Array, as_array
from ._layout import EventTable, Layout, Schema
from ._log import read_log
from ._modes import Mode
from ._repair import MonitoredSeries, RepairArrays, RepairedSeries
from ._storage import Storable

__all__ = ["CleanedSeries", "SeriesModel", "clean_series"]


@dataclass(frozen=True, eq=False, repr=False)
class SeriesModel(Storable):
    """The frozen model of a log, from `clean_series`.

    The series of a DataFrame or DataArray are matched to `columns` by name, in any order. Those of
    an array are matched by position.

    Attributes:
        parameters: The model in the format of C and Rust, in the precision of the log.
        frame_shape: The shape of the log without its time axis.
        columns: The pandas index of the log's series; None if it had no labels.
        frequency: The pandas frequency of its time index; None if that is unknown.
    """

    parameters: Array
    frame_shape: tuple[int, ...]
    columns: Any = None
    frequency: str | None = None

    def __repr__(self) -> str:
        frequency = f" every {self.frequency}" if self.frequency else ""
        return f"<SeriesModel of {self.parameters.dtype} frames {self.frame_shape}{frequency}>"

    def clean(
        self,
        x: ArrayLike,
        time_axis: Mode = 0,
        *,
        mask: ArrayLike | None = None,
        frequency: Any = None,
        threshold: float = _native.OUTLIER_THRESHOLD,
        replace_segments: bool = True,
    ) -> "CleanedSeries":
        """`clean_series` of new data under this model. `frequency` defaults to the model's."""
        readings, layout = read_log(x, time_axis, mask, frequency, self._get_schema())
        log, options = self._prepare_log(readings, layout), (threshold, bool(replace_segments))
        arrays, events, _ = _native.clean_series(*log, self._get_parameters(), options)
        return _build_result(readings, layout, arrays, events, self)

    def monitor(
        self,
        x: ArrayLike,
        time_axis: Mode = 0,
        *,
        mask: ArrayLike | None = None,
        frequency: Any = None,
    ) -> MonitoredSeries:
        """A statistic for each frame of new data, which shows when the process has changed.

        The arguments are as in `clean`.
        """
        readings, layout = read_log(x, time_axis, mask, frequency, self._get_schema())
        log = self._prepare_log(readings, layout)
        statistic, threshold = _native.monitor_series(*log, self._get_parameters())
        return MonitoredSeries(
            layout.wrap_frames(statistic, "statistic"),
            layout.wrap_frames(statistic > threshold, "alarms"),
            threshold,
            _layout=layout,
        )

    def _get_schema(self) -> Schema:
        return Schema(self.frame_shape, self.columns, self.frequency)

    def _get_parameters(self) -> Array:
        return np.ascontiguousarray(as_array("parameters", self.parameters, 1))

    def _prepare_log(self, readings: Array, layout: Layout) -> tuple[Array, int]:
        readings = readings.astype(self.parameters.dtype, copy=False)
        if layout.frame_shape == self.frame_shape:
            return readings, layout.time_axis
        return readings.reshape(-1, *self.frame_shape), 0


@dataclass(frozen=True, eq=False, repr=False)
class CleanedSeries(RepairedSeries):
    """A `RepairedSeries` with the log's events and its model.

    Attributes:
        model: The fitted model, for new data.
    """

    model: SeriesModel
    _event_table: EventTable = field(kw_only=True)

    @functools.cached_property
    def events(self) -> Any:
        """The faults, in the order of their starts.

        For an array, a list of `SeriesEvent`. For labelled data, a DataFrame with those fields as
        columns, in which `series`, `start` and `end` are labels. That `end` is the event's last
        time, so `repaired.loc[start:end, series]` selects the event.
        """
        order = np.argsort(self._event_table.start, kind="stable")
        return self._layout.wrap_events(self._event_table.select_rows(order))

    def _get_event_table(self) -> EventTable:
        return self._event_table


def _build_result(
    readings: Array, layout: Layout, arrays: Any, events: Any, model: SeriesModel
) -> CleanedSeries:
    fields = RepairArrays(*arrays).wrap_fields(readings, layout)
    return CleanedSeries(**fields, model=model, _event_table=EventTable(*events))


def clean_series(
    x: ArrayLike,
    time_axis: Mode = 0,
    *,
    mask: ArrayLike | None = None,
    frequency: Any = None,
    threshold: float = _native.OUTLIER_THRESHOLD,
    replace_segments: bool = True,
) -> CleanedSeries:
    """Fills the gaps of a sensor log, replaces its outliers, and lists its faults.

    Each value is predicted from its own series before and after it, and from the other series. The
    series may differ in unit and offset. Readings that are accepted do not change.

    Args:
        x: Real readings: an array of any order, a DataFrame, a Series or a DataArray. Those that
            are masked, NA or not finite are missing. The levels of MultiIndex columns are modes.
        time_axis: The index of the time axis. For labelled data, also the name of a dimension, of
            an axis or of a column.
        mask: True where a reading is missing.
        frequency: The interval of a frame, such as "5min", or a number for a numeric index. By
            default it is inferred. Rows that the index lacks are lost frames, and the results
            include them. False treats the rows as consecutive frames, whatever their labels.
        threshold: The score above which a reading is replaced; at least 3.
        replace_segments: Whether stuck, noisy, offset and drifting segments are replaced where the
            evidence is decisive. They are reported in either case.
    """
    readings, layout = read_log(x, time_axis, mask, frequency, Schema())
    options = threshold, bool(replace_segments)
    arrays, events, parameters = _native.clean_series(readings, layout.time_axis, None, options)
    model = SeriesModel(
        parameters, layout.frame_shape, layout.schema.columns, layout.schema.frequency
    )
    return _build_result(readings, layout, arrays, events, model)
