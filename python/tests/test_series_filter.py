"""The Python interface of `SeriesFilter`."""

import numpy as np
import pytest
import xarray as xr
from logs import create_data_array, create_table, generate_faulty_readings, generate_readings
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import tenslet

X = generate_faulty_readings()


@pytest.mark.parametrize("x", [X, X[:, 2, 1]], ids=["matrices", "scalars"])
def test_block_equals_its_frames(x):
    by_frame, by_block = tenslet.SeriesFilter(), tenslet.SeriesFilter(x.shape[1:])
    frames = [by_frame.update(frame) for frame in x]
    block = by_block.update_many(np.moveaxis(x, 0, -1), -1)
    for name, values in zip(tenslet.RepairedFrame._fields, zip(*frames, strict=True), strict=True):
        assert_array_equal(np.moveaxis(getattr(block, name), -1, 0), values)
    assert by_frame.state.tobytes() == by_block.state.tobytes()


def test_labelled_frames_are_matched_to_the_first():
    expected, table = tenslet.SeriesFilter().update_many(X).repaired, create_table(X)
    stream = tenslet.SeriesFilter()
    stream.update_many(table[:40])
    actual = stream.update_many(table.iloc[40:51, ::-1]).repaired
    assert_frame_equal(actual, create_table(expected).iloc[40:51, ::-1])
    frame = stream.update(create_data_array(X)[51].transpose()).repaired
    xr.testing.assert_identical(frame, create_data_array(expected)[51].transpose())
    assert_array_equal(stream.update(X[52]).repaired, expected[52])
    with pytest.raises(ValueError, match=r"lacks columns of the model: \('roof', 't'\)"):
        stream.update(table.iloc[53, 1:])


def test_filter_from_a_model_needs_no_warm_up():
    table = create_table(generate_readings())
    stream = tenslet.SeriesFilter.from_model(tenslet.clean_series(table).model)
    row = table.iloc[0, ::-1].copy()
    row["cellar", "t"] = 1000
    result = stream.update(row)
    assert list(row.index[result.outliers]) == [("cellar", "t")]
    assert abs(result.repaired - table.iloc[0]).max() < 1


def test_single_precision_filter_keeps_accepted_double_readings():
    result = tenslet.SeriesFilter(dtype=np.float32).update_many(X)
    is_accepted = np.isfinite(X) & ~result.outliers
    assert_array_equal(result.repaired[is_accepted], X[is_accepted])


def test_masked_reading_is_missing():
    stream, mask = tenslet.SeriesFilter(), np.arange(6).reshape(3, 2) == 4
    stream.update_many(X[:20])
    assert_array_equal(stream.update(X[20], mask=mask).std > 0, mask)
    row = create_table(X).iloc[21]
    assert_array_equal(stream.update(row, mask=mask.ravel()).std > 0, mask.ravel())


@pytest.mark.parametrize(
    "options, message",
    [({"memory": 1}, "memory"), ({"dtype": complex}, "dtype"), ({"frame_shape": [0]}, "size 0")],
)
def test_invalid_argument_is_refused_at_construction(options, message):
    with pytest.raises(ValueError, match=message):
        tenslet.SeriesFilter(**options)
