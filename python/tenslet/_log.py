"""Reads a log of any supported type. pandas is imported only if the log has labels."""

from typing import Any

from . import _native
from ._inputs import Array, is_instance
from ._layout import Layout, Schema
from ._masks import fill_masked


def has_labels(x: object) -> bool:
    return is_instance(x, "pandas", "DataFrame", "Series") or is_instance(
        x, "xarray", "DataArray", "Dataset"
    )


def read_log(
    x: Any, time_axis: Any, mask: Any, frequency: Any, schema: Schema
) -> tuple[Array, Layout]:
    """The readings with NaN where missing, and the layout that converts results back."""
    if has_labels(x):
        from ._labeled_layout import read_labeled_log

        return read_labeled_log(x, time_axis, mask, frequency, schema)
    if frequency is not None and frequency is not False:
        raise ValueError("frequency: needs a DataFrame, Series or DataArray with a time index")
    readings = fill_masked("x", x, mask)
    if readings.dtype.kind == "c":
        raise ValueError(f"x: holds {readings.dtype}, not real numbers")
    if readings.ndim == 0:
        raise ValueError("x: is a scalar, and needs a time axis")
    time_axis = _native.parse_index("time_axis", time_axis, readings.ndim)
    frame_shape = readings.shape[:time_axis] + readings.shape[time_axis + 1 :]
    # One series has the frame shape () in a vector, and (1,) in a table.
    if schema.frame_shape is not None and (frame_shape or (1,)) != (schema.frame_shape or (1,)):
        raise ValueError(f"x: has frames of shape {frame_shape}, not {schema.frame_shape}")
    return readings, Layout(time_axis, frame_shape, schema._replace(last_time=None))
