"""Modes by name: the dimensions of a DataArray, or the axis names of a DataFrame."""

from collections.abc import Mapping
from typing import Any, SupportsIndex

from ._inputs import is_instance

Mode = SupportsIndex | str


def get_mode_names(x: Any) -> list[Any]:
    if is_instance(x, "pandas", "DataFrame", "Series"):
        return [labels.name for labels in x.axes]
    return list(x.dims) if is_instance(x, "xarray", "DataArray") else []


def resolve_mode(name: str, mode: Any, x: object) -> Any:
    """The index of the mode of `x` that a string names. Any other value is returned as it is."""
    if not isinstance(mode, str) or not (mode_names := get_mode_names(x)):
        return mode
    if mode not in mode_names:
        raise ValueError(f"{name}: {mode!r} is not one of the modes {mode_names}")
    return mode_names.index(mode)


def resolve_ranks(ranks: Any, x: object) -> Any:
    """A mapping from mode names as a list of ranks. Any other value is returned as it is."""
    # The first test spares common calls the cost of an abstract base class.
    if type(ranks) in (int, tuple, list) or not isinstance(ranks, Mapping):
        return ranks
    mode_names = get_mode_names(x)
    if set(ranks) != set(mode_names) or len(ranks) != len(mode_names):
        raise ValueError(f"ranks: names {list(ranks)}, but the named modes of x are {mode_names}")
    return [ranks[mode_name] for mode_name in mode_names]
