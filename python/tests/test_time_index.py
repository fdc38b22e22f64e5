"""Missing rows of a regular time index are lost frames."""

import numpy as np
import pandas as pd
import pytest
from logs import create_flat_table, create_times, generate_readings
from numpy.random import default_rng
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import tenslet

ROW_COUNT = 60
TIMES, TABLE = create_times(ROW_COUNT), create_flat_table(generate_readings(ROW_COUNT))
KEPT_ROWS = np.setdiff1d(np.arange(ROW_COUNT), [1, 20, 21, 22, 23, 24, 40, 58])


def assert_index_equal(actual, expected):
    pd.testing.assert_index_equal(actual, expected, check_freq=False)


def create_range(start, frequency, time_zone=None, **options):
    return pd.date_range(start, periods=ROW_COUNT, freq=frequency, tz=time_zone, **options)


def clean_times(times, **options):
    return tenslet.clean_series(pd.Series(np.arange(len(times)), times), **options)


# In Berlin, 02:00 to 03:00 did not occur on 29 March 2026, and occurred twice on 25 October.
REGULAR_INDEXES = {
    "naive": TIMES,
    "seconds": TIMES.as_unit("s"),
    "nanoseconds": create_range("2026-03-01", "1001ns"),
    "hourly, spring": create_range("2026-03-28 04:00", "h", "Europe/Berlin"),
    "hourly, autumn": create_range("2026-10-24 05:00", "h", "Europe/Berlin"),
    "every 6 hours of UTC": create_range("2026-03-23 12:00", "6h", "Europe/Berlin"),
    "every 6 local hours": create_range("2026-03-23 12:00", "6h").tz_localize("Europe/Berlin"),
    "daily, spring": create_range("2026-03-08", "D", "Europe/Berlin"),
    "daily, autumn": create_range("2026-10-03", "D", "Europe/Berlin"),
    "weekly": create_range("2026-03-01", "W"),
    "business days": create_range("2026-03-02", "B"),
    "month starts": create_range("2020-01-01 06:00", "MS", "Europe/Berlin"),
    "quarter ends": create_range("2000-03-31", "QE"),
    "durations": pd.timedelta_range(0, periods=ROW_COUNT, freq="250ms"),
    "periods": pd.period_range("2026-03", periods=ROW_COUNT, freq="M"),
    "periods of 5 minutes": TIMES.to_period("5min"),
    "row numbers": pd.Index(np.arange(ROW_COUNT)),
    "epoch seconds": pd.Index(1_772_000_000 + 30 * np.arange(ROW_COUNT), "uint32"),
    "nullable integers": pd.Index(np.arange(ROW_COUNT), "Int64"),
    "floats": pd.Index(np.arange(ROW_COUNT) / 4),
    "date objects": pd.Index(create_range("2026-03-01", "D").date),
    "datetime objects": TIMES.tz_localize("UTC").astype(object),
    "arrow": TIMES.tz_localize("Europe/Berlin").astype("timestamp[us, tz=Europe/Berlin][pyarrow]"),
}


@pytest.fixture(scope="module")
def expected():
    readings = TABLE.iloc[KEPT_ROWS].reindex(TIMES).to_numpy()
    return tenslet.clean_series(readings).repaired


@pytest.mark.parametrize("name", REGULAR_INDEXES)
def test_missing_rows_get_their_labels_and_the_values_of_nan_rows(name, expected):
    index = REGULAR_INDEXES[name]
    table = TABLE.set_axis(index).iloc[KEPT_ROWS]
    result = tenslet.clean_series(table)
    assert_index_equal(result.repaired.index, index)
    assert_array_equal(result.repaired, expected)
    gaps = result.events.query("kind == 'gap' and series == 'a'")
    assert (gaps.start.iloc[1], gaps.end.iloc[1]) == (index[20], index[24])
    assert_index_equal(result.model.clean(table).repaired.index, index)


@pytest.mark.parametrize("seed", range(5))
def test_jitter_keeps_each_label_and_the_frame_count(seed):
    rng = default_rng(seed)
    exact = pd.date_range("2026-03-29", periods=2000, freq="min", tz="Europe/Berlin")
    jittered = exact + pd.to_timedelta(rng.integers(-10_000, 10_000, len(exact)), "ms")
    is_kept = rng.random(len(exact)) > 0.4
    is_kept[[0, -1]], is_kept[700:760] = True, False
    times = clean_times(jittered[is_kept]).repaired.index
    assert_index_equal(times[is_kept], jittered[is_kept])
    assert abs(times - exact).max() < pd.Timedelta(seconds=10)


def test_delayed_burst_and_phase_shift_lose_no_frame():
    seconds = 60 * np.arange(100)
    seconds[10:14] = seconds[13] + np.arange(4)
    seconds[50:] += 20
    times = pd.to_datetime(seconds, unit="s")
    assert_index_equal(clean_times(times.delete(slice(60, 90))).repaired.index, times)


def test_irregular_index_warns_and_keeps_its_rows():
    times = pd.to_datetime(default_rng(0).exponential(60, 200).cumsum(), unit="s")
    with pytest.warns(UserWarning, match="irregular") as warnings:
        result = clean_times(times)
    assert warnings[0].filename == __file__
    assert_index_equal(result.repaired.index, times)
    assert_array_equal(result.repaired, clean_times(times, frequency=False).repaired)


def test_enormous_gap_is_reported_and_not_filled():
    """A clock that had not been set yet."""
    times = TIMES.delete([0, 30]).insert(0, pd.Timestamp(0)).as_unit("ns")
    with pytest.warns(UserWarning, match="1 of its gaps .* from 1970-01-01 00:00:00 to 2026-03-01"):
        result = clean_times(times)
    assert_index_equal(result.repaired.index, times.insert(30, TIMES[30]))
    gap = result.events.query("kind == 'gap'").iloc[0]
    assert (gap.start, gap.end) == (pd.Timestamp("1970-01-01 00:05"), TIMES[0])


def test_inserted_rows_are_linear_in_the_input():
    with pytest.warns(UserWarning, match="199 of its gaps"):
        result = clean_times(pd.Index((np.arange(200)[:, None] * 300 + np.arange(3)).ravel()))
    assert len(result.repaired) == 600


@pytest.mark.parametrize(
    "frequency", ["5min", pd.Timedelta(minutes=5), np.timedelta64(300, "s"), pd.offsets.Minute(5)]
)
def test_given_frequency_sets_the_grid(frequency):
    result = clean_times(TIMES[::2], frequency=frequency)
    assert_index_equal(result.repaired.index, TIMES[:-1])
    assert result.model.frequency == "5min"


def test_model_applies_its_frequency_to_new_data():
    model = tenslet.clean_series(TABLE.iloc[KEPT_ROWS]).model
    assert_index_equal(model.monitor(TABLE.iloc[[0, 3]]).alarms.index, TIMES[:4])
    assert len(model.clean(TABLE.iloc[[0, 3]], frequency=False).repaired) == 2
    assert len(model.clean(TABLE.reset_index(drop=True)).repaired) == ROW_COUNT
    with pytest.raises(ValueError, match="closer than the frequency 5min"):
        model.clean(TABLE.set_axis(create_range("2026-03-01", "min")))


@pytest.mark.parametrize("index", [TIMES[:1], TIMES[[0, 7]], pd.Index(list("cab"))])
def test_short_or_textual_index_is_kept(index):
    assert_index_equal(clean_times(index).repaired.index, index)


def test_unparsed_timestamps_warn():
    with pytest.warns(UserWarning, match="text such as '2026-03-01 00:00:00'.*to_datetime"):
        clean_times(TIMES.astype(str))


@pytest.mark.parametrize(
    "index, message",
    [
        (TIMES[[0, 2, 1]], "is not sorted: 2026-03-01 00:05:00 at row 2 follows 2026-03-01 00:10"),
        (TIMES[[0, 1, 1]], "has the duplicate 2026-03-01 00:05:00 at rows 1 and 2"),
        (REGULAR_INDEXES["hourly, autumn"].tz_localize(None), "has the dup.*25 02:00.*daylight"),
        (TIMES.insert(3, pd.NaT), "is NaT at row 3"),
        (pd.Index([0, 1, np.inf]), "is inf at row 2"),
        (pd.Index([0, 1, 0, 1]), "has the duplicate 0 at rows 0 and 2.*frequency=False"),
    ],
)
def test_invalid_time_is_named(index, message):
    with pytest.raises(ValueError, match=f"x: the time index {message}"):
        clean_times(index)
    assert_index_equal(clean_times(index, frequency=False).repaired.index, index)


@pytest.mark.parametrize(
    "index, frequency, message",
    [
        (TIMES, "often", "frequency: 'often' is not a positive interval"),
        (TIMES, "-5min", "frequency: '-5min' is not a positive interval"),
        (TIMES, 5, "frequency: 5 is not a positive interval"),
        (TIMES, "MS", "labels off the frequency MS"),
        (pd.RangeIndex(9), "5min", "frequency: must be a positive number"),
        (pd.RangeIndex(9), 0.5, "frequency: is finer than the resolution"),
        (pd.Index(list("ab")), 1, "frequency: needs a time index"),
    ],
)
def test_invalid_frequency_is_refused(index, frequency, message):
    with pytest.raises(ValueError, match=message):
        clean_times(index, frequency=frequency)


def test_filter_counts_frames_lost_between_calls():
    table = TABLE.iloc[KEPT_ROWS]
    expected = tenslet.SeriesFilter().update_many(table.reindex(TIMES)).repaired
    by_block, by_row = tenslet.SeriesFilter(), tenslet.SeriesFilter(frequency="5min")
    blocks = [by_block.update_many(block).repaired for block in (table[:19], table[19:])]
    assert_frame_equal(pd.concat(blocks), expected, check_freq=False)
    rows = pd.DataFrame([by_row.update(row).repaired for _, row in table.iterrows()])
    assert_frame_equal(rows.rename_axis("time"), expected.iloc[KEPT_ROWS])
    with pytest.raises(ValueError, match="starts at 2026-03-01 04:55:00, not after the previous"):
        by_block.update_many(table[-1:])
    with pytest.raises(ValueError, match="has times of .*UTC.*, but earlier frames had"):
        by_block.update_many(table.tz_localize("UTC"))
