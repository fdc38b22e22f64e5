"""Converts arguments to arrays that the extension can read in place."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any, SupportsIndex, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._native import MAX_ORDER, is_borrowable

Array = NDArray[Any]
Ranks = SupportsIndex | Iterable[SupportsIndex]
# The same, or a rank for each named dimension of a DataArray.
NamedRanks = Ranks | Mapping[str, SupportsIndex]


def is_instance(value: object, module_name: str, *class_names: str) -> bool:
    """`isinstance` for the classes of an optional library, which it does not import."""
    module = sys.modules.get(module_name)
    return isinstance(value, tuple(getattr(module, name, ()) for name in class_names))


def get_working_dtype(name: str, dtype: DTypeLike) -> np.dtype[Any]:
    """The scalar type in which data of `dtype` are decomposed."""
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        return np.dtype(np.complex64 if dtype.itemsize <= 8 else np.complex128)
    if dtype.kind not in "biuf":
        raise ValueError(f"{name}: holds {dtype.name}, not numbers")
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


def has_masked_entries(value: object) -> bool:
    """`np.asarray` drops masks silently, also those of arrays inside a list."""
    if isinstance(value, list | tuple):
        return any(has_masked_entries(item) for item in value if not isinstance(item, float | int))
    return isinstance(value, np.ma.MaskedArray) and bool(np.ma.is_masked(value))


def as_array(name: str, value: ArrayLike, ndim: int | None = None) -> Array:
    """An aligned array of a working dtype. It is a copy only if it has to be."""
    if is_borrowable(value, ndim):
        return cast(Array, value)
    if has_masked_entries(value):
        raise ValueError(
            f"{name}: has masked entries, which only the robust routines and cp_als can leave out"
        )
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    if array.dtype.kind not in "biufc" and is_instance(value, "pandas", "DataFrame", "Series"):
        import pandas

        from ._columns import convert_to_matrix

        array = convert_to_matrix(name, pandas.DataFrame(value)).reshape(array.shape)
    if ndim is not None and array.ndim != ndim:
        raise ValueError(f"{name}: must have {ndim} dimensions, not {array.ndim}")
    if array.ndim > MAX_ORDER:
        raise ValueError(f"{name}: order {array.ndim} is not from 1 to {MAX_ORDER}")
    array = array.astype(get_working_dtype(name, array.dtype), copy=False)
    return array if is_borrowable(array, ndim) else array.copy()


def promote_arrays(a: Array, b: Array) -> tuple[Array, Array]:
    """Both arrays in their common dtype."""
    if a.dtype == b.dtype:
        return a, b
    dtype = np.promote_types(a.dtype, b.dtype)
    return a.astype(dtype, copy=False), b.astype(dtype, copy=False)


def cast_array(name: str, array: Array, dtype: np.dtype[Any]) -> Array:
    """`array` in `dtype`. An imaginary part is never discarded."""
    if array.dtype.kind == "c" and dtype.kind != "c":
        raise ValueError(f"{name}: is complex, but the data are real")
    return array.astype(dtype, copy=False)


def pack_arrays(name: str, arrays: Iterable[Array], dtype: np.dtype[Any] | None = None) -> Array:
    """The row-major entries of each array in turn, which is how the core stores a model."""
    return as_array(name, np.concatenate(list(arrays), axis=None, dtype=dtype))
