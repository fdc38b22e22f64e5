"""The results of cleaning and monitoring a log."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ._inputs import Array
from ._layout import EventTable, Layout

__all__ = ["MonitoredSeries", "RepairedSeries"]


class RepairArrays(NamedTuple):
    """The core's outputs for each reading."""

    repaired: Array
    scores: Array
    outliers: Array
    std: Array

    def match_readings(self, readings: Array) -> "RepairArrays":
        """In the shape and precision of `readings`, which a model's precision does not round."""
        repaired, scores, outliers, std = (array.reshape(readings.shape) for array in self)
        if repaired.dtype != readings.dtype:
            repaired = np.where(repaired == readings.astype(repaired.dtype), readings, repaired)
            repaired, scores, std = (
                item.astype(readings.dtype) for item in (repaired, scores, std)
            )
        return RepairArrays(repaired, scores, outliers, std)

    def wrap_fields(self, readings: Array, layout: Layout) -> dict[str, Any]:
        """The fields of a `RepairedSeries`."""
        arrays = {"readings": readings, **self.match_readings(readings)._asdict()}
        return {
            name: layout.wrap_entries(array, is_reading=name in ("readings", "repaired"))
            for name, array in arrays.items()
        } | {"_layout": layout}


@dataclass(frozen=True, eq=False, repr=False)
class RepairedSeries:
    """A repaired log. Each attribute has the type and labels of the input, and its lost frames.

    Attributes:
        readings: The input, with NaN where it is masked and in lost frames.
        repaired: The readings with gaps filled and outliers replaced. The others keep their bits.
        scores: Each reading's distance from its prediction, in standard deviations; 0 if missing.
        outliers: True where a reading was replaced.
        std: The standard deviation of each filled or replaced value; 0 for an accepted reading.
    """

    readings: Any
    repaired: Any
    scores: Any
    outliers: Any
    std: Any
    _layout: Layout = field(kw_only=True)

    def __repr__(self) -> str:
        readings, outliers = map(self._layout.unwrap_entries, (self.readings, self.outliers))
        return (
            f"<{type(self).__name__}: {len(readings)} frames of {readings.shape[1]} series, "
            f"{np.count_nonzero(~np.isfinite(readings))} readings missing, "
            f"{np.count_nonzero(outliers)} replaced>"
        )

    def plot(self, series: Hashable | list[Any] = None, start: Any = None, end: Any = None) -> Any:
        """Draws the readings and their repairs, with a panel for each series. It needs matplotlib.

        Args:
            series: A label or an array's frame index, a prefix of one, or a list of those. By
                default, the six series with the most changes.
            start: The first time to draw, as in `loc[start:end]`; for an array, the first frame.
            end: The last time to draw; for an array, the frame after the last.

        Returns:
            The array of matplotlib axes.
        """
        from ._plots import plot_repairs

        entries = self.readings, self.repaired, self.outliers, self.std
        rows = self._layout.find_rows(start, end)
        return plot_repairs(self._layout, entries, self._get_event_table(), series, rows)

    def _get_event_table(self) -> EventTable | None:
        return None


@dataclass(frozen=True, eq=False, repr=False)
class MonitoredSeries:
    """How unusual each frame is. The vectors have the time labels of the input, if it has any.

    Attributes:
        statistic: A value for each frame, about 1 on data like the training log.
        alarms: True where `statistic` exceeds `threshold`.
        threshold: The value that about 1% of the frames of such data exceed, at most.
    """

    statistic: Any
    alarms: Any
    threshold: float
    _layout: Layout = field(kw_only=True)

    def __repr__(self) -> str:
        alarm_count = np.count_nonzero(self.alarms)
        return f"<MonitoredSeries: {alarm_count} alarms in {len(self.alarms)} frames>"

    def plot(self) -> Any:
        """Draws the statistic and its threshold, and returns the axes. It needs matplotlib."""
        from ._plots import plot_statistic

        return plot_statistic(self._layout, np.asarray(self.statistic), self.threshold)
