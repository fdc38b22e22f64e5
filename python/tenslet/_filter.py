"""The causal form of `clean_series`."""

import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._inputs import Array, get_working_dtype
from ._layout import Layout, Schema
from ._log import has_labels, read_log
from ._masks import as_frame
from ._modes import Mode
from ._repair import RepairArrays, RepairedSeries
from ._series import SeriesModel
from ._state import Stream

__all__ = ["RepairedFrame", "SeriesFilter"]


class RepairedFrame(NamedTuple):
    """The attributes of a `RepairedSeries` for one frame, with its type and labels."""

    repaired: Any
    scores: Any
    outliers: Any
    std: Any


class SeriesFilter(Stream):
    """Repairs each frame from those before it, in fixed memory, as firmware does.

    The first labelled data set `columns`, by which later series are matched. Once `frequency` is
    known, times that are missing between two calls are lost frames too.

    Args:
        frame_shape: The shape of a frame. By default, that of the first.
        memory: A frame's weight falls by the factor e over this many later ones; 500 by default.
        dtype: The real type of the computation. By default, that of the first frame.
        frequency: The interval of a frame, as in `clean_series`. By default, it is inferred from
            the first block with enough timestamps.
    """

    def __init__(
        self,
        frame_shape: Iterable[SupportsIndex] | None = None,
        *,
        memory: int = _native.DEFAULT_FILTER_MEMORY,
        dtype: DTypeLike | None = None,
        frequency: Any = None,
    ) -> None:
        super().__init__()
        shape = None
        if frame_shape is not None:
            shape = tuple(_native.parse_count("frame_shape", size) for size in frame_shape)
        if not isinstance(frequency, numbers.Real | None):
            from ._time_grid import format_frequency

            frequency = format_frequency(frequency)
        self._schema, self._frequency_option = Schema(shape), frequency
        self._memory: int = _native.parse_count("memory", memory)
        self._dtype = None if dtype is None else get_working_dtype("dtype", dtype)
        if self._dtype is not None and self._dtype.kind == "c":
            raise ValueError(f"dtype: must be real, not {self._dtype}")
        # Validates the arguments now, also if the shape or the dtype is not known yet.
        state = self._create_state(shape or (), np.dtype(np.float32))
        self._state = None if shape is None or dtype is None else state

    @classmethod
    def from_model(cls, model: SeriesModel, *, memory: int = _native.DEFAULT_FILTER_MEMORY) -> Self:
        """Starts from the model of a log, with its labels and precision, and needs no warm-up."""
        stream = cls(model.frame_shape, memory=memory, dtype=model.parameters.dtype)
        stream._schema = model._get_schema()
        dims = model.frame_shape or (1,)
        stream._state = _native.start_filter_from_model(dims, model._get_parameters(), memory)
        return stream

    def __repr__(self) -> str:
        return f"<SeriesFilter of frames {self.frame_shape}>"

    @property
    def frame_shape(self) -> tuple[int, ...] | None:
        """The shape of a frame; None until it is known."""
        return self._schema.frame_shape

    @property
    def columns(self) -> Any:
        """The pandas index of the series; None until labelled data arrive."""
        return self._schema.columns

    def update(self, frame: ArrayLike, *, mask: ArrayLike | None = None) -> RepairedFrame:
        """Repairs a frame and updates the model. Entries that are masked or not finite are missing.

        `frame` is an array, a DataArray, or a row of a DataFrame, whose name may be its time.
        """
        if not has_labels(frame):
            result = self.update_many(as_frame(frame, mask)[None])
            return RepairedFrame(*(getattr(result, name)[0] for name in RepairedFrame._fields))
        from ._containers import select_last_frame, stack_frame

        if mask is not None:
            mask = stack_frame(mask) if has_labels(mask) else np.asarray(mask)[None]
        result = self.update_many(stack_frame(frame), mask=mask)
        fields = (getattr(result, name) for name in RepairedFrame._fields)
        return RepairedFrame(*(select_last_frame(item, frame) for item in fields))

    def update_many(
        self, x: ArrayLike, time_axis: Mode = 0, *, mask: ArrayLike | None = None
    ) -> RepairedSeries:
        """`update` for each frame of a block in turn. The arguments are as in `clean_series`."""
        with self._lock:
            frequency = self._frequency_option if has_labels(x) else None
            readings, layout = read_log(x, time_axis, mask, frequency, self._schema)
            state = previous_state = self._state
            if state is None:
                state = self._create_state(layout.frame_shape, readings.dtype)
            schema = layout.schema
            if self.frame_shape is not None:
                schema = schema._replace(frame_shape=self.frame_shape)
            next_state, arrays = _filter_frames(state, schema, readings, layout)
            result = RepairedSeries(**arrays.wrap_fields(readings, layout))
            self._commit_state(previous_state, next_state)
            self._schema = schema
        return result

    def _create_state(self, frame_shape: tuple[int, ...], data_dtype: np.dtype[Any]) -> Array:
        dtype = data_dtype if self._dtype is None else self._dtype
        state: Array = _native.start_filter(frame_shape or (1,), self._memory, dtype)
        return state

    def _get_fields(self) -> dict[str, Any]:
        with self._lock:
            schema, state = self._schema, self._state
        return {
            "frame_shape": schema.frame_shape,
            "memory": self._memory,
            "dtype": self._dtype and self._dtype.name,
            "frequency": self._frequency_option,
            "state": state,
            "schema": tuple(schema),
        }

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        stream = super()._from_fields(
            {key: item for key, item in fields.items() if key != "schema"}
        )
        stream._schema = Schema(*fields["schema"])
        return stream


def _filter_frames(
    state: Array, schema: Schema, readings: Array, layout: Layout
) -> tuple[Array, RepairArrays]:
    frames = np.moveaxis(readings, layout.time_axis, 0)
    shape = len(frames), *(schema.frame_shape or (1,))
    next_state, repaired, scores, std = _native.update_filter(
        state, np.ascontiguousarray(frames, state.dtype).reshape(shape)
    )
    outputs = repaired, scores, scores > _native.OUTLIER_THRESHOLD, std
    arrays = (np.moveaxis(item.reshape(frames.shape), 0, layout.time_axis) for item in outputs)
    return next_state, RepairArrays(*arrays)
