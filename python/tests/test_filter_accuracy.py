"""The accuracy of SeriesFilter on real logs, as docs/accuracy.md states it; -s prints it."""

import numpy as np
import pytest
from sensor_logs import (
    GAP_KINDS,
    SEEDS,
    SPIKE_KINDS,
    add_spikes,
    compute_geometric_mean,
    draw_gaps,
    has_gap_kind,
    measure_error,
    read_logs,
)

import tenslet


@pytest.fixture
def logs(data_directory):
    return read_logs(data_directory)


def filter_log(x):
    return tenslet.SeriesFilter(dtype=np.float32).update_many(x)


def hold_last_value(x):
    held = x.copy()
    for time in range(1, len(held)):
        np.copyto(held[time], held[time - 1], where=np.isnan(held[time]))
    return held


def format_figures(figures):
    return ", ".join(f"{name} {value:.3f}" for name, value in figures.items())


@pytest.mark.parametrize("kind", GAP_KINDS)
def test_gaps_are_filled_better_than_by_holding_the_last_value(logs, kind):
    ratios, coverages = {}, {}
    for name, log in logs.items():
        if not has_gap_kind(log, kind):
            continue
        results = []
        for seed in SEEDS:
            mask = draw_gaps(log, kind, seed)
            x = np.where(mask, np.nan, log)
            result, held = filter_log(x), hold_last_value(x)
            # No causal method has a value before a series' first reading.
            mask = mask & ~np.isnan(held) & ~np.isnan(log)
            coverage = np.mean((abs(result.repaired - log) <= 2 * result.std)[mask])
            errors = [measure_error(estimate, log, mask) for estimate in (result.repaired, held)]
            results.append([*errors, coverage])
        error, held_error, coverages[name] = np.mean(results, axis=0)
        ratios[name] = error / held_error
    mean_ratio = compute_geometric_mean(ratios.values())
    print(f"\n{kind}: {mean_ratio:.3f} ({format_figures(ratios)})")
    print(f"within 2 deviations: {format_figures(coverages)}")
    assert mean_ratio <= 0.75
    assert max(ratios.values()) <= 1
    assert 0.75 <= min(coverages.values()) <= max(coverages.values()) <= 0.99


@pytest.mark.parametrize("kind", SPIKE_KINDS)
def test_spikes_are_removed(logs, kind):
    def measure_seed(log, seed):
        return measure_error(filter_log(add_spikes(log, kind, seed)).repaired, log)

    errors = {name: np.mean([measure_seed(log, s) for s in SEEDS]) for name, log in logs.items()}
    mean_error = compute_geometric_mean(errors.values())
    print(f"\n{kind}: {mean_error:.3f} ({format_figures(errors)})")
    assert mean_error <= 0.1


def test_few_readings_of_an_unmodified_log_are_changed(logs):
    for name, log in logs.items():
        is_present = ~np.isnan(log)
        is_changed = (filter_log(log).repaired != log) & is_present
        fraction = is_changed.sum() / is_present.sum()
        max_fraction = np.max(is_changed.sum(axis=0) / is_present.sum(axis=0))
        print(f"\n{name}: {fraction:.2%} changed, and at most {max_fraction:.2%} of a series")
        assert fraction <= 0.005
        assert max_fraction <= 0.03
