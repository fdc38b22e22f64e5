"""Converts a DataFrame, Series or DataArray to a table with a row for each time, and back."""

from typing import Any

import numpy as np
import pandas as pd

from . import _native
from ._columns import convert_to_matrix
from ._inputs import Array, is_instance


class PandasContainer:
    """A DataFrame or Series. It keeps the metadata of `x`, and none of its values."""

    def __init__(self, x: Any, time_axis: Any) -> None:
        self.is_series = isinstance(x, pd.Series)
        self.name = x.name if self.is_series else None
        self.is_transposed = _find_time_axis(x, time_axis) == 1
        self.attrs = dict(x.attrs)
        table = self.to_table(x)
        self.columns, self.dtypes = table.columns, list(table.dtypes)
        if table.index.nlevels > 1:
            raise ValueError(
                f"x: the time axis has the levels {list(table.index.names)}. Move all but the time "
                "to the columns with unstack, or clean each group separately"
            )

    def to_table(self, x: Any) -> pd.DataFrame:
        if self.is_series:
            return x.to_frame().set_axis(pd.Index([self.name], tupleize_cols=False), axis=1)
        return x.T if self.is_transposed else x

    def align_mask(self, mask: Any, x: Any) -> Array:
        """`mask` in the shape of the table of `x`."""
        if isinstance(mask, type(x)) and not all(map(pd.Index.equals, mask.axes, x.axes)):
            mask = mask.reindex_like(x)
        array = _as_mask_array(mask, x)
        return array[:, None] if self.is_series else array.T if self.is_transposed else array

    def wrap_matrix(self, matrix: Array, times: pd.Index, *, is_reading: bool) -> Any:
        """Readings get the attributes of the input, and each column's float type."""
        table = pd.DataFrame(matrix, times, copy=False)
        if is_reading:
            dtypes = enumerate(map(_get_float_dtype, self.dtypes))
            casts = {index: dtype for index, dtype in dtypes if dtype != matrix.dtype}
            table = table.astype(casts) if casts else table
        table.columns = self.columns
        if self.is_series:
            table = table.iloc[:, 0]
            table.name = self.name
        result = table.T if self.is_transposed else table
        result.attrs = self.attrs if is_reading else {}
        return result

    def wrap_vector(self, vector: Array, times: pd.Index, name: str) -> Any:
        return pd.Series(vector, times, name=name)


class XarrayContainer:
    """A DataArray. Its columns are the product of the coordinates of all dimensions but time."""

    def __init__(self, x: Any, time_axis: Any) -> None:
        if time_axis in x.dims:
            self.time_dim = time_axis
        elif isinstance(time_axis, str):
            raise ValueError(f"time_axis: {time_axis!r} is not one of the dimensions {x.dims}")
        else:
            self.time_dim = x.dims[_native.parse_index("time_axis", time_axis, x.ndim)]
        self.frame_sizes = {dim: size for dim, size in x.sizes.items() if dim != self.time_dim}
        self.dims, self.name, self.attrs = x.dims, x.name, dict(x.attrs)
        self.coords = x.coords.to_dataset()
        levels = [x.get_index(dim).to_flat_index().rename(dim) for dim in self.frame_sizes]
        if len(levels) > 1:
            self.columns = pd.MultiIndex.from_product(levels)
        else:
            self.columns = levels[0] if levels else pd.Index([x.name], tupleize_cols=False)

    def to_table(self, x: Any) -> pd.DataFrame:
        times = x.get_index(self.time_dim).to_flat_index()
        return pd.DataFrame(self._flatten(x.to_numpy()), times, self.columns, copy=False)

    def align_mask(self, mask: Any, x: Any) -> Array:
        """`mask` in the shape of the table of `x`."""
        if isinstance(mask, type(x)):
            mask = mask.reindex_like(x).broadcast_like(x).transpose(*x.dims)
        return self._flatten(_as_mask_array(mask, x))

    def wrap_matrix(self, matrix: Array, times: pd.Index, *, is_reading: bool) -> Any:
        """Readings get the attributes of the input, such as their unit."""
        import xarray

        values = matrix.reshape(len(times), *self.frame_sizes.values())
        values = np.moveaxis(values, 0, self.dims.index(self.time_dim))
        attrs = self.attrs if is_reading else None
        return xarray.DataArray(values, self._extend_coords(times), self.dims, self.name, attrs)

    def wrap_vector(self, vector: Array, times: pd.Index, name: str) -> Any:
        import xarray

        coords = self._extend_coords(times).to_dataset()
        coords = coords.drop_dims(self.frame_sizes, errors="ignore").coords
        return xarray.DataArray(vector, coords, [self.time_dim], name)

    def _flatten(self, values: Array) -> Array:
        values = np.moveaxis(values, self.dims.index(self.time_dim), 0)
        return values.reshape(len(values), len(self.columns))

    def _extend_coords(self, times: pd.Index) -> Any:
        if self.coords.sizes.get(self.time_dim, len(times)) == len(times):
            return self.coords.coords
        return self.coords.reindex({self.time_dim: times}).coords


Container = PandasContainer | XarrayContainer


def read_container(x: Any, time_axis: Any, mask: Any) -> tuple[Container, pd.Index, Array, Any]:
    """The container of `x`, the labels of its rows, its matrix, and `mask` in that shape."""
    if is_instance(x, "xarray", "Dataset"):
        raise ValueError("x: is a Dataset. Select a variable, or stack them with to_dataarray()")
    if isinstance(x, pd.DataFrame) and _is_time_column(x, time_axis):
        if mask is not None:
            raise ValueError(f"mask: needs the time in the index. Use set_index({time_axis!r})")
        x = x.set_index(time_axis)
    is_pandas = isinstance(x, pd.DataFrame | pd.Series)
    container = PandasContainer(x, time_axis) if is_pandas else XarrayContainer(x, time_axis)
    table = container.to_table(x)
    if table.empty:
        raise ValueError(f"x: is empty, with the shape {x.shape}")
    mask = None if mask is None else container.align_mask(mask, x)
    return container, table.index, convert_to_matrix("x", table), mask


def stack_frame(frame: Any) -> Any:
    """A labelled frame as a log of one frame, with time as its first axis."""
    if isinstance(frame, pd.Series):
        return frame.to_frame().T
    if isinstance(frame, pd.DataFrame):
        raise ValueError("frame: is a DataFrame. Pass one row, or call update_many")
    times = [
        name for name, item in frame.coords.items() if not item.ndim and item.dtype.kind in "Mm"
    ]
    return frame.expand_dims(times[0] if len(times) == 1 else "frame_index")


def select_last_frame(log: Any, frame: Any) -> Any:
    """The inverse of `stack_frame(frame)`."""
    return log.iloc[-1].rename(frame.name) if isinstance(frame, pd.Series) else log[-1]


def _is_time_column(x: pd.DataFrame, time_axis: Any) -> bool:
    return isinstance(time_axis, str) and time_axis not in x.index.names and time_axis in x.columns


def _find_time_axis(x: Any, time_axis: Any) -> int:
    if not isinstance(time_axis, str):
        return int(_native.parse_index("time_axis", time_axis, x.ndim))
    for axis, (alias, labels) in enumerate(zip(["index", "columns"], x.axes, strict=False)):
        if time_axis == alias or time_axis in labels.names:
            return axis
    raise ValueError(f"time_axis: {time_axis!r} names neither an axis nor a column of x")


def _as_mask_array(mask: Any, x: Any) -> Array:
    array = np.asarray(mask)
    if array.shape != x.shape:
        raise ValueError(f"mask: has shape {array.shape}, not {x.shape}")
    if array.dtype != object:
        return array
    # Comparing a nullable column gives NA where its reading is missing.
    is_undefined = pd.isna(array)
    if (is_undefined & ~pd.isna(np.asarray(x))).any():
        raise ValueError("mask: has no value for some readings of x")
    return np.array(np.where(is_undefined, True, array).tolist())


def _get_float_dtype(dtype: Any) -> Any:
    """Filled values are fractional, so integers and booleans become floats of the same backend."""
    if dtype.kind == "f" and dtype != np.float16:
        return dtype
    if isinstance(dtype, pd.ArrowDtype):
        return pd.api.types.pandas_dtype("double[pyarrow]")
    if isinstance(dtype, np.dtype):
        return np.dtype(np.float32 if dtype == np.float16 else np.float64)
    return pd.Float64Dtype()
