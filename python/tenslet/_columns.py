"""The columns of a DataFrame: their values, their modes, and their order in new data."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# The results of `infer_dtype` for an object column that holds only numbers and missing values.
NUMERIC_OBJECTS = {"boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float"}
# Levels are modes if the columns cover this fraction of their product. The others are missing.
MIN_COVERAGE = 0.5
MAX_LISTED_LABELS = 5


def convert_to_matrix(name: str, table: pd.DataFrame) -> NDArray[Any]:
    """The values with NaN where missing; in float32 if no column needs more."""
    dtypes = [getattr(dtype, "numpy_dtype", dtype) for dtype in table.dtypes]
    unchecked = [index for index, dtype in enumerate(dtypes) if dtype.kind not in "biuf"]
    if unchecked:
        table = table.copy(deep=False)
    for index in unchecked:
        column = table.iloc[:, index]
        _check_numeric(name, table.columns[index : index + 1].tolist()[0], column)
        table.isetitem(index, column.astype(object).where(column.notna(), np.nan).astype(float))
    is_single = all(dtype.kind == "f" and getattr(dtype, "itemsize", 8) <= 4 for dtype in dtypes)
    matrix: NDArray[Any] = table.to_numpy(np.float32 if is_single else np.float64, na_value=np.nan)
    return matrix


def _check_numeric(name: str, label: Any, column: pd.Series) -> None:
    values = column.dropna()
    if values.empty or pd.api.types.infer_dtype(values) in NUMERIC_OBJECTS:
        return
    cause = f"holds {column.dtype}, not real numbers"
    if column.dtype.kind == "M":
        cause += f". If it is the time, use set_index({label!r})"
    elif column.dtype == object or pd.api.types.is_string_dtype(column.dtype):
        row = pd.to_numeric(values.astype(str), errors="coerce").isna().to_numpy().argmax()
        cause = (
            f"is not numeric: it holds {values.iloc[row]!r} at {values.index[row]}. Drop it, or "
            'convert it with pandas.to_numeric(..., errors="coerce")'
        )
    raise ValueError(f"{name}: column {label!r} {cause}")


def arrange_columns(columns: pd.Index) -> tuple[tuple[int, ...], NDArray[Any]]:
    """The shape of a frame, and each column's row-major index in it."""
    if columns.nlevels > 1 and columns.is_unique:
        # A level's order is that of first appearance, and unused labels take no index.
        codes = [pd.factorize(level_codes)[0] for level_codes in columns.codes]
        shape = tuple(int(level_codes.max()) + 1 for level_codes in codes)
        if len(columns) >= MIN_COVERAGE * math.prod(shape):
            return shape, np.asarray(np.ravel_multi_index(codes, shape))
    return (len(columns),), np.arange(len(columns))


def match_columns(columns: pd.Index, expected: pd.Index) -> NDArray[Any]:
    """For each of `columns`, its index in `expected`. Both must hold the same labels."""
    names, expected_names = list(columns.names), list(expected.names)
    if names != expected_names and len(names) == len(set(names)) > 1:
        is_permutation = len(names) == len(expected_names) and set(names) == set(expected_names)
        columns = columns.reorder_levels(expected_names) if is_permutation else columns
    if columns.equals(expected):
        return np.arange(len(columns))
    for owner, labels in ("x", columns), ("the model", expected):
        if not labels.is_unique:
            raise ValueError(
                f"x: its columns differ from the model's and cannot be matched by name, as {owner} "
                f"has duplicates: {_format_labels(labels[labels.duplicated()].unique())}"
            )
    # As objects, so that pandas neither parses text as dates nor tests containment in intervals.
    columns, expected = (labels.to_flat_index().astype(object) for labels in (columns, expected))
    indices: NDArray[Any] = expected.get_indexer(columns)
    causes = [
        f"{description}: {_format_labels(labels)}"
        for description, labels in [
            ("lacks columns of the model", expected.delete(indices[indices >= 0])),
            ("has columns that the model lacks", columns[indices < 0]),
        ]
        if len(labels)
    ]
    if causes:
        raise ValueError(
            f"x: {'; and '.join(causes)}. x.reindex(columns=model.columns) drops extra columns, "
            "and adds absent ones as missing readings"
        )
    return indices


def _format_labels(labels: pd.Index) -> str:
    text = ", ".join(map(repr, labels[:MAX_LISTED_LABELS].tolist()))
    excess = len(labels) - MAX_LISTED_LABELS
    return f"{text} and {excess} more" if excess > 0 else text
