"""`plot` draws the values of its result."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from logs import create_data_array, create_table, create_times, generate_faulty_readings
from numpy.testing import assert_array_equal

import tenslet

X = generate_faulty_readings()
TABLE = create_table(X)


@pytest.fixture(autouse=True)
def close_figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def get_points(panel, label):
    [line] = [line for line in panel.lines if line.get_label() == label]
    times, values = line.get_data()
    return times[np.isfinite(values)], values[np.isfinite(values)]


def get_titles(axes):
    return [panel.get_title("left") for panel in axes]


@pytest.mark.parametrize(
    "x, keys, titles, times",
    [
        (X, [(1, 0), (2, 1)], ["Series 1, 0", "Series 2, 1"], np.arange(len(X))),
        (TABLE, [("cellar", "t"), ("attic", "rh")], ["cellar, t", "attic, rh"], TABLE.index),
    ],
)
def test_panels_show_spikes_and_filled_gaps(x, keys, titles, times):
    result = tenslet.clean_series(x)
    spike_panel, gap_panel = axes = result.plot(keys)
    assert get_titles(axes) == titles
    assert_array_equal(get_points(spike_panel, "Above the scale")[0], times[30:31])
    assert spike_panel.get_ylim()[1] < 30
    repaired = np.reshape(result.repaired, (-1, 6))
    assert_array_equal(get_points(gap_panel, "Repair")[0], times[49:54])
    assert_array_equal(get_points(gap_panel, "Repair")[1], np.asarray(repaired)[49:54, 5])
    spike_panel.figure.canvas.draw()


def test_series_and_times_are_selected_by_label():
    result = tenslet.clean_series(create_data_array(X).transpose("node", "time", "channel"), "time")
    axes = result.plot("roof", "2026-03-01 01:00", "2026-03-01 02:00")
    assert get_titles(axes) == ["roof, t", "roof, rh"]
    assert_array_equal(get_points(axes[0], "Accepted reading")[0], TABLE.index[12:25])
    with pytest.raises(KeyError, match="garage"):
        result.plot("garage")
    with pytest.raises(ValueError, match="select no frame"):
        result.plot(start="2027")


def test_stuck_segment_is_shaded():
    x = X.copy()
    x[70:110, 0, 0] = x[69, 0, 0]
    result = tenslet.clean_series(x, replace_segments=False)
    [event] = [event for event in result.events if event.kind == "stuck"]
    [panel] = result.plot((0, 0))
    [span] = [patch for patch in panel.patches if patch.get_label() == "Stuck, not replaced"]
    assert (span.get_x(), span.get_x() + span.get_width()) == (event.start, event.end - 1)


def test_default_panels_include_the_changed_series():
    x = np.column_stack([np.ones((len(X), 8)), X[:, 2, 1]])
    titles = get_titles(tenslet.SeriesFilter().update_many(x).plot())
    assert len(titles) == 6 and "Series 8" in titles


@pytest.mark.parametrize(
    "index, title",
    [
        (create_times().tz_localize("Asia/Tokyo"), "time, Asia/Tokyo"),
        (create_times().to_period("5min"), "time"),
        (create_times() - create_times()[0], "time, s"),
        (pd.Index([f"row {row}" for row in range(len(X))]), "Row"),
    ],
)
def test_monitor_plot_takes_any_index(index, title):
    table = TABLE.set_axis(index)
    monitored = tenslet.clean_series(table).model.monitor(table)
    panel = monitored.plot()
    assert panel.get_xlabel() == title
    assert_array_equal(get_points(panel, "Statistic")[1], monitored.statistic)
    assert_array_equal(get_points(panel, "Alarm")[1], monitored.statistic[monitored.alarms])


@pytest.mark.parametrize("method", [tenslet.hosvd, tenslet.cp_als])
def test_fit_plot_has_a_line_for_each_factor_column(method):
    fit = method(1j * np.nan_to_num(X), 2)
    for panel, factor in zip(fit.plot(), fit.factors, strict=True):
        assert_array_equal([line.get_ydata() for line in panel.lines], abs(factor.T))
