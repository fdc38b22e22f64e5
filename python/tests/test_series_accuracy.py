"""The accuracy of `clean_series` on real logs. `pytest -s` prints the figures of docs/series.md."""

import math

import numpy as np
import pytest
from numpy.random import default_rng
from sensor_logs import (
    SEEDS,
    add_fault,
    add_spikes,
    compute_geometric_mean,
    draw_gaps,
    has_gap_kind,
    interpolate,
    measure_error,
    read_logs,
    read_motes,
)

import tenslet

FAULT_KINDS = ("stuck", "dead", "noisy", "offset", "drift")
# The frames in which each mote was disturbed, from the data set's labels.
MOTE_EVENTS = {0: range(2343, 2460), 3: range(2361, 2393)}
FIRST_FAULTY_FRAME = 160


@pytest.fixture
def logs(data_directory):
    return read_logs(data_directory)


def print_row(label, values):
    print(f"\n{label}:", *(f"{value:.3g}" for value in values))


@pytest.mark.parametrize(
    ("kind", "max_error"),
    [
        ("random gaps", 0.09),
        ("series outages", 0.21),
        ("node outages", 0.12),
        ("lost frames", 0.12),
    ],
)
def test_gaps_are_filled_better_than_by_interpolation(logs, kind, max_error):
    def measure_fills(log, seed):
        mask = draw_gaps(log, kind, seed)
        damaged = np.where(mask, np.nan, log)
        result = tenslet.clean_series(damaged)
        is_covered = abs(result.repaired - log) <= 2 * result.std
        errors = (measure_error(x, log, mask) for x in (result.repaired, interpolate(damaged)))
        return *errors, is_covered.mean(where=mask & ~np.isnan(log))

    logs = [log for log in logs.values() if has_gap_kind(log, kind)]
    figures = [[measure_fills(log, seed) for seed in SEEDS] for log in logs]
    errors, baselines, coverages = np.mean(figures, axis=1).T
    print_row(kind, [*errors, compute_geometric_mean(errors), compute_geometric_mean(baselines)])
    print_row("within 2 std", coverages)
    assert compute_geometric_mean(errors) <= max_error
    assert (errors <= 1.1 * baselines).all()
    assert ((coverages > 0.88) & (coverages < 0.99)).all()


@pytest.mark.parametrize(("kind", "max_error"), [("large spikes", 0.03), ("small spikes", 0.05)])
def test_spikes_are_removed(logs, kind, max_error):
    def measure_repair(log, seed):
        return measure_error(tenslet.clean_series(add_spikes(log, kind, seed)).repaired, log)

    errors = [np.mean([measure_repair(log, seed) for seed in SEEDS]) for log in logs.values()]
    print_row(kind, [*errors, compute_geometric_mean(errors)])
    assert compute_geometric_mean(errors) <= max_error


def test_unmodified_logs_are_hardly_changed(logs):
    for name, log in logs.items():
        is_changed = (tenslet.clean_series(log).repaired != log) & ~np.isnan(log)
        fractions = is_changed.sum(axis=0) / (~np.isnan(log)).sum(axis=0)
        print_row(f"{name}, % changed", [100 * is_changed.mean(), 100 * fractions.max()])
        assert is_changed.mean() <= 0.005
        assert fractions.max() <= 0.03


def measure_located_fraction(log, kind, seed):
    """Six series fail, one in 20 at a time. Those located have the highest scores in that run."""
    rng, table, start = default_rng(seed), log.reshape(len(log), -1), 2 * len(log) // 3
    has_history = ~np.isnan(table[:start]).all(axis=0)
    order = rng.permutation(table.shape[1])
    failing, count = order[has_history[order]][:6], math.ceil(table.shape[1] / 20)
    located_count = 0
    for group in np.split(failing, len(failing) // count):
        damaged = table.copy()
        for series in group:
            add_fault(damaged[:, series], kind, rng)
        scores = tenslet.clean_series(damaged.reshape(log.shape)).scores[start:].mean(axis=0)
        located_count += np.isin(group, np.argsort(scores, axis=None)[-count:]).sum()
    return located_count / len(failing)


def test_persistent_faults_are_located(logs):
    fractions = [
        [measure_located_fraction(log, kind, seed) for log in logs.values() for seed in SEEDS]
        for kind in FAULT_KINDS
    ]
    print_row(f"located of {FAULT_KINDS}, and of all", [*np.mean(fractions, 1), np.mean(fractions)])
    assert np.mean(fractions) >= 0.9


def test_labelled_mote_events_are_detected(data_directory):
    scores = tenslet.clean_series(read_motes(data_directory)).scores.max(axis=2)
    is_event = np.zeros(scores.shape, bool)
    for mote, frames in MOTE_EVENTS.items():
        is_event[frames, mote] = True
    detected = np.mean(scores[is_event] > np.quantile(scores[~is_event], 0.99))
    print_row("mote events detected", [detected])
    assert detected >= 0.95


def test_frozen_model_detects_process_faults(data_directory):
    plant = np.load(data_directory / "tennessee_eastman.npz")
    model = tenslet.clean_series(plant["train"].astype(float)).model
    normal, *faulty = (model.monitor(run) for run in plant["test"])
    statistics = np.array([result.statistic[FIRST_FAULTY_FRAME:] for result in faulty])
    thresholds = np.quantile(normal.statistic, 0.99), normal.threshold
    detected = [np.mean(statistics > threshold) for threshold in thresholds]
    print_row("detected at 1%, at the threshold; false alarms", [*detected, normal.alarms.mean()])
    assert min(detected) >= 0.8
    assert normal.alarms.mean() <= 0.02


def test_monitor_has_few_false_alarms_on_later_half_of_log(logs):
    halves = (np.array_split(log, 2) for log in logs.values())
    rates = [tenslet.clean_series(old).model.monitor(new).alarms.mean() for old, new in halves]
    print_row("false alarms", rates)
    assert max(rates) <= 0.05
