"""A saved `SeriesModel` or `SeriesFilter` keeps its labels."""

import datetime
import decimal
import enum
import os
import uuid

import numpy as np
import pandas as pd
import pytest
from logs import create_table, create_times, generate_readings
from pandas.testing import assert_frame_equal, assert_index_equal

import tenslet

TABLE = create_table(generate_readings())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tenslet"


def test_loaded_series_model_matches_new_columns(path):
    model = tenslet.clean_series(TABLE).model
    model.save(path)
    table = TABLE.iloc[::2, ::-1]
    assert_frame_equal(tenslet.load(path).clean(table).repaired, model.clean(table).repaired)


def test_loaded_filter_continues_after_lost_frames(path):
    stream = tenslet.SeriesFilter(frequency=pd.Timedelta(minutes=5))
    table = TABLE.tz_localize("dateutil/Asia/Tokyo")
    stream.update_many(table[:50])
    stream.save(path)
    actual = tenslet.load(path).update_many(table.iloc[53:, ::-1]).repaired
    assert_frame_equal(actual, stream.update_many(table.iloc[53:, ::-1]).repaired)
    assert actual.index[0] == table.index[50]


def test_unstarted_filter_keeps_its_options(path):
    stream = tenslet.SeriesFilter(memory=9, dtype="f")
    stream.save(path)
    loaded = tenslet.load(path)
    for instance in stream, loaded:
        instance.update_many(TABLE)
    assert loaded.state.tobytes() == stream.state.tobytes()


MIXED_LABELS = [
    *(None, True, 2**70, 1.0, np.nan, -np.inf, "1", "°C \udc80", b"\xff", ("a", (1, 2.5))),
    *(np.int8(3), np.float32(0.1), pd.NA, pd.NaT, decimal.Decimal("1.50"), uuid.UUID(int=7)),
    *(datetime.date(2026, 3, 1), datetime.time(6), datetime.datetime(2026, 3, 1, 6)),
    *(pd.Timestamp(1, tz="Asia/Kolkata"), pd.Timedelta(1, "s"), pd.Period("2026Q1")),
]
INDEXES = [
    pd.Index(MIXED_LABELS, name=("a", 1)),
    pd.Index([("a", 1), ("b", 2)], tupleize_cols=False),
    pd.Index(["a", "a", None]),
    pd.Index(["a", None], "string"),
    pd.Index(["a", "b"], object),
    pd.Index([1, None], "Int8"),
    pd.Index([2**64 - 1], "uint64"),
    pd.Index([0.1, np.nan], "float32"),
    pd.Index([1, 2], "int16[pyarrow]"),
    pd.RangeIndex(9, 0, -3, name=0),
    create_times(3),
    pd.date_range("2026-10-25 02:00+02:00", periods=3, freq="h").tz_convert("Europe/Berlin"),
    pd.DatetimeIndex(["2026-03-01 06:00+05:30", None]).as_unit("s"),
    pd.timedelta_range(0, periods=2, freq="ns"),
    pd.period_range("2026-03", periods=2, freq="M"),
    pd.interval_range(0.0, 2.0, closed="left"),
    pd.CategoricalIndex(["b", None], ["c", "b"], ordered=True),
    pd.MultiIndex.from_arrays([["b", "a", None], create_times(3), [1, 2, 1]], names=[None, 1, "c"]),
    pd.MultiIndex.from_arrays([["a"]]),
]


def create_model(columns):
    return tenslet.SeriesModel(np.zeros(1), (len(columns),), columns)


@pytest.mark.parametrize("columns", INDEXES, ids=lambda index: f"{type(index).__name__}")
def test_labels_are_preserved(columns, path):
    create_model(columns).save(path)
    actual = tenslet.load(path).columns
    assert_index_equal(actual, columns, exact=True)
    assert [(type(item), repr(item)) for item in actual] == [
        (type(item), repr(item)) for item in columns
    ]
    assert getattr(actual, "freq", None) == getattr(columns, "freq", None)


def test_unsupported_label_is_named_and_nothing_is_written(path):
    with pytest.raises(ValueError, match="<Unit.VOLT: 1> has the type Unit, which cannot be saved"):
        create_model(pd.Index(list(enum.Enum("Unit", "VOLT")))).save(path)
    assert not os.listdir(path.parent)
