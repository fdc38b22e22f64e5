"""pandas and xarray objects give the results of their arrays, with their labels."""

import decimal
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from logs import (
    create_data_array,
    create_flat_table,
    create_table,
    create_times,
    generate_faulty_readings,
)
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal, assert_index_equal, assert_series_equal

import tenslet

X = generate_faulty_readings()
TABLE, FLAT_TABLE, DATA_ARRAY = create_table(X), create_flat_table(X), create_data_array(X)
FIELDS = ["readings", "repaired", "scores", "outliers", "std"]


@pytest.fixture(scope="module")
def expected():
    return tenslet.clean_series(X)


def test_import_and_array_calls_load_no_optional_library(tmp_path):
    script = """
import sys, tenslet
result = tenslet.clean_series([1.0, 2.0, 3.0])
repr(result), result.events, result.model.save(sys.argv[1]), tenslet.load(sys.argv[1])
print({"pandas", "xarray", "matplotlib", "sklearn", "dask", "scipy"} & set(sys.modules))
"""
    command = [sys.executable, "-c", script, tmp_path / "model"]
    assert subprocess.check_output(command, text=True).strip() == "set()"


@pytest.mark.parametrize("field", FIELDS)
def test_multiindex_columns_are_modes(expected, field):
    actual = getattr(tenslet.clean_series(TABLE), field)
    assert_frame_equal(actual, create_table(getattr(expected, field)), check_exact=True)


def test_column_order_and_unused_levels_do_not_change_the_modes(expected):
    table = TABLE.reindex(columns=[*TABLE, ("unused", "t")]).iloc[:, [0, 2, 4, 1, 3, 5]]
    result = tenslet.clean_series(table)
    assert result.model.frame_shape == (3, 2)
    assert_index_equal(result.repaired.columns, table.columns)
    assert_array_equal(result.repaired[TABLE.columns], expected.repaired.reshape(-1, 6))


@pytest.mark.parametrize("kept_columns, frame_shape", [([0, 1, 2, 3, 5], (3, 2)), ([0, 3], (2, 2))])
def test_absent_combination_of_levels_has_no_column_or_event(kept_columns, frame_shape):
    table = TABLE.iloc[:, kept_columns]
    result = tenslet.clean_series(table)
    assert result.model.frame_shape == frame_shape
    assert_index_equal(result.repaired.columns, table.columns)
    assert set(result.events.series) <= set(table.columns) and result.repaired.notna().all(
        axis=None
    )


def test_levels_that_are_not_a_product_are_one_mode():
    table = FLAT_TABLE.set_axis(pd.MultiIndex.from_arrays([list("abcdef"), range(6)]), axis=1)
    assert tenslet.clean_series(table).model.frame_shape == (6,)


@pytest.mark.parametrize("name", ["rh", None, ("attic", "rh"), 0])
def test_series_keeps_its_name(name):
    series = pd.Series(X[:, 2, 1], create_times(), name=name)
    result = tenslet.clean_series(series)
    repaired = tenslet.clean_series(series.to_numpy()).repaired
    assert_series_equal(result.repaired, pd.Series(repaired, series.index, name=name))
    assert set(result.events.series) == {name}
    assert result.model.clean(series).repaired.name == name
    assert result.model.clean(series.to_numpy()).repaired.shape == series.shape


@pytest.mark.parametrize("time_axis", ["time", 1, -2])
def test_data_array_keeps_its_dimensions_coordinates_and_attributes(expected, time_axis):
    def decorate(array):
        heights = {"height": ("node", [9, -2, 7]), "site": "north"}
        return array.assign_coords(heights).transpose("node", "time", "channel")

    result = tenslet.clean_series(decorate(DATA_ARRAY), time_axis)
    xr.testing.assert_identical(result.repaired, decorate(create_data_array(expected.repaired)))
    xr.testing.assert_equal(result.scores, decorate(create_data_array(expected.scores)))
    assert not result.scores.attrs


def test_data_array_needs_no_coordinates(expected):
    result = tenslet.clean_series(xr.DataArray(X))
    xr.testing.assert_identical(result.repaired, xr.DataArray(expected.repaired))


def test_data_array_gets_its_lost_frames():
    x = DATA_ARRAY.assign_coords(battery=("time", np.arange(len(X))))
    result = tenslet.clean_series(x.drop_isel(time=[7, 8]))
    assert_array_equal(result.repaired.time, x.time)
    assert_array_equal(result.repaired.battery[6:10], [6, np.nan, np.nan, 9])
    statistic = result.model.monitor(x.drop_isel(time=[7, 8])).statistic
    assert statistic.dims == ("time",) and set(statistic.coords) == {"time", "battery"}


def test_time_axis_of_a_table_can_be_named():
    repaired = tenslet.clean_series(FLAT_TABLE).repaired
    for time_axis in 1, "columns", "time":
        assert_frame_equal(tenslet.clean_series(FLAT_TABLE.T, time_axis).repaired, repaired.T)
    actual = tenslet.clean_series(FLAT_TABLE.reset_index(), "time").repaired
    assert_frame_equal(actual, repaired, check_freq=False)


def test_events_select_their_readings(expected):
    events = tenslet.clean_series(TABLE).events
    assert list(events) == list(tenslet.SeriesEvent._fields)
    assert {(e.series, e.start, e.end, e.kind) for e in expected.events} >= {
        ((1, 0), 30, 31, "spike"),
        ((2, 1), 50, 53, "gap"),
    }
    for row, event in zip(events.itertuples(), expected.events, strict=True):
        readings = X[event.start : event.end, *event.series]
        assert_array_equal(TABLE.loc[row.start : row.end, row.series], readings)
        assert (row.kind, row.is_replaced, row.score) == event[3:]


@pytest.mark.parametrize(
    "dtype, expected_dtype",
    [
        ("Int64", "Float64"),
        ("UInt16", "Float64"),
        ("Float32", "Float32"),
        ("int32[pyarrow]", "double[pyarrow]"),
        ("float32", "float32"),
        ("object", "float64"),
        ("Sparse[float64]", "Sparse[float64]"),
    ],
)
def test_column_dtypes_keep_their_backend(dtype, expected_dtype):
    table = (FLAT_TABLE + 5).mul(8).round()
    typed_table = table.astype({"e": dtype})
    repaired = tenslet.clean_series(typed_table).repaired
    assert_frame_equal(repaired, tenslet.clean_series(table).repaired.astype({"e": expected_dtype}))


def test_integer_boolean_decimal_and_empty_columns_are_numbers():
    table = FLAT_TABLE[["f"]].assign(
        count=np.arange(len(X), dtype=np.uint8),
        is_open=np.arange(len(X)) > 60,
        is_on=pd.array([True, None] * (len(X) // 2)),
        price=[decimal.Decimal("1.5"), None, pd.NA] * (len(X) // 3),
        spare=None,
    )
    readings = tenslet.clean_series(table).readings.to_numpy(float, na_value=np.nan)
    assert_array_equal(readings[61, 1:], [61, 1, np.nan, np.nan, np.nan])
    assert_array_equal(readings[0, 1:], [0, 0, 1, 1.5, np.nan])


def test_single_precision_table_gives_a_single_precision_model():
    result = tenslet.clean_series(FLAT_TABLE.astype("float32"))
    assert result.model.parameters.dtype == np.float32
    later = result.model.clean(FLAT_TABLE)
    is_accepted = (FLAT_TABLE.notna() & ~later.outliers).to_numpy()
    assert_array_equal(later.repaired.to_numpy()[is_accepted], FLAT_TABLE.to_numpy()[is_accepted])


@pytest.mark.parametrize(
    "values, message",
    [
        (["1.5"] * 7 + ["ERR"] * 113, "is not numeric: it holds 'ERR' at 2026-03-01 00:35:00"),
        ([1.5] * 119 + ["-"], "is not numeric: it holds '-' at 2026-03-01 09:55:00"),
        (create_times(), r"holds datetime64.*use set_index\('status'\)"),
        (pd.Categorical([1, 2] * 60), "holds category"),
        (1j, "holds complex128"),
    ],
)
def test_non_numeric_column_is_named(values, message):
    with pytest.raises(ValueError, match=f"x: column 'status' {message}"):
        tenslet.clean_series(FLAT_TABLE.assign(status=values))


@pytest.mark.parametrize(
    "x, time_axis, message",
    [
        (TABLE, "date", "time_axis: 'date' names neither"),
        (TABLE, 2, "time_axis: 2 is not below 2"),
        (DATA_ARRAY, "date", r"time_axis: 'date' is not one of .*'node'"),
        (X, "time", "time_axis: 'time' is not an integer"),
        (TABLE.stack("node"), 0, r"levels \['time', 'node'\].*unstack"),
        (DATA_ARRAY.to_dataset(), 0, "to_dataarray"),
        (TABLE[:0], 0, r"x: is empty, with the shape \(0, 6\)"),
        (X * 1j, 0, "x: holds complex128"),
        (1.0, 0, "x: is a scalar"),
    ],
)
def test_invalid_log_is_refused(x, time_axis, message):
    with pytest.raises(ValueError, match=message):
        tenslet.clean_series(x, time_axis)


def test_labelled_mask_is_aligned():
    nullable = FLAT_TABLE.astype("Float64")
    for x, mask in [
        (FLAT_TABLE, (FLAT_TABLE > 100).iloc[::-1, ::-1]),
        (nullable, nullable > 100),
        (DATA_ARRAY, (DATA_ARRAY > 100).transpose().sortby("node")),
    ]:
        readings = tenslet.clean_series(x, mask=mask).readings
        assert_array_equal(pd.isna(readings.to_numpy()).reshape(X.shape), ~(X <= 100))
    with pytest.raises(ValueError, match="mask: has no value for some readings"):
        tenslet.clean_series(FLAT_TABLE, mask=(FLAT_TABLE > 100).iloc[:, 1:])


def test_new_data_are_matched_by_name(expected):
    model, repaired = tenslet.clean_series(TABLE).model, expected.model.clean(X).repaired
    table = create_table(repaired)
    for convert in lambda x: x.iloc[:, ::-1], lambda x: x.swaplevel(axis=1).sort_index(axis=1):
        assert_frame_equal(model.clean(convert(TABLE)).repaired, convert(table), check_exact=True)
        assert_series_equal(model.monitor(convert(TABLE)).statistic, model.monitor(TABLE).statistic)
    actual = model.clean(DATA_ARRAY.transpose().sortby("node"), "time").repaired
    xr.testing.assert_equal(actual, create_data_array(repaired).transpose().sortby("node"))
    assert_array_equal(model.clean(X).repaired, repaired)
    assert_frame_equal(expected.model.clean(TABLE).repaired, table)


@pytest.mark.parametrize(
    "labels",
    [[5, 4, 3, 2, 1, 0], [1, "1", (1, 2), None, 2.5, pd.Timestamp(0)], pd.interval_range(0, 6)],
)
def test_labels_of_any_type_are_matched(labels):
    table = FLAT_TABLE.set_axis(pd.Index(labels, tupleize_cols=False), axis=1)
    model = tenslet.clean_series(table).model
    actual = model.clean(table.iloc[:, ::-1]).repaired
    assert_frame_equal(actual, model.clean(table).repaired.iloc[:, ::-1])


def test_mismatched_series_are_named(expected):
    model = tenslet.clean_series(FLAT_TABLE).model
    with pytest.raises(ValueError, match="lacks columns of the model: 'a'; and has .*: 'A'"):
        model.clean(FLAT_TABLE.rename(columns={"a": "A"}))
    with pytest.raises(ValueError, match=r"x: has frames of shape \(2, 3\), not \(3, 2\)"):
        expected.model.monitor(DATA_ARRAY.transpose("time", "channel", "node"))
    with pytest.raises(ValueError, match=r"x: has frames of shape \(5,\), not \(6,\)"):
        model.clean(np.ones((9, 5)))
    result = model.clean(FLAT_TABLE.drop(columns="a").reindex(columns=model.columns))
    assert result.repaired.notna().all(axis=None)


def test_duplicate_columns_are_matched_only_in_their_order():
    table = FLAT_TABLE.set_axis(list("aabbcd"), axis=1)
    result = tenslet.clean_series(table)
    assert_array_equal(result.repaired, tenslet.clean_series(FLAT_TABLE).repaired)
    assert_index_equal(result.model.clean(table).repaired.columns, table.columns)
    with pytest.raises(ValueError, match="x has duplicates: 'b', 'a'"):
        result.model.clean(table.iloc[:, ::-1])


def test_result_can_be_pickled_and_does_not_share_its_input():
    table = TABLE.copy()
    table.attrs["site"] = "north"
    result = pickle.loads(pickle.dumps(tenslet.clean_series(table)))
    assert result.repaired.attrs == table.attrs and len(result.events) >= 2
    assert repr(result).startswith("<CleanedSeries: 120 frames of 6 series, 3 readings missing")
    assert_frame_equal(table, TABLE)
