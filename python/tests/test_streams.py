"""The accuracy of the streams, as docs/accuracy.md states it, and their Python interface."""

import numpy as np
import pytest
import tensorly.datasets
from generators import (
    add_outliers,
    build_harmonic_atoms,
    generate_drifting_stream,
    generate_harmonic_tensor,
)
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from oracles import compute_auc

import tenslet

both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@both_precisions
def test_tracker_follows_drift_and_detects_a_change(dtype):
    ratios, settled = [], slice(300, None)
    for seed in range(100, 105):
        rng, tracker = default_rng(seed), tenslet.TuckerTracker((16, 12), 3)
        # The second segment has other subspaces.
        for expected_changes in ([], [10]):
            frames, truth, oracle, is_outlier = generate_drifting_stream(rng, 600)
            results = zip(*map(tracker.update, frames.astype(dtype)), strict=True)
            cleaned, scores, verdicts = map(np.array, results)
            assert cleaned.dtype == dtype
            assert np.flatnonzero(verdicts == "changed").tolist() == expected_changes
            error, oracle_error = (np.linalg.norm((x - truth)[settled]) for x in (cleaned, oracle))
            ratios.append(error / oracle_error)
            assert compute_auc(scores[settled], is_outlier[settled]) >= 0.99
    print(f"{dtype.__name__}: median {np.median(ratios):.3f}, worst {max(ratios):.3f}")
    assert max(ratios) <= 1.5


@both_precisions
def test_tracker_cleans_real_scan_lines(dtype):
    cube = tensorly.datasets.load_indian_pines().tensor[:, :48, ::8].astype(float)
    hooi_error = np.linalg.norm((tenslet.hooi(cube, (48, 12, 4)).to_tensor() - cube)[50:])
    ratios = []
    for seed in range(20):
        lines = add_outliers(default_rng(seed), cube, 0.1)[0].astype(dtype)
        tracker = tenslet.TuckerTracker((48, 25), (12, 4))
        cleaned = [tracker.update(line).cleaned for line in lines]
        ratios.append(np.linalg.norm((cleaned - cube)[50:]) / hooi_error)
    print(f"{dtype.__name__}: median {np.median(ratios):.3f}, worst {max(ratios):.3f}")
    assert max(ratios) <= 1.5


def test_tracker_from_a_fit_fills_a_gap_in_its_first_frame():
    rng = default_rng(0)
    frames = rng.standard_normal((41, 2)) @ rng.standard_normal((2, 12))
    first, second = (tenslet.TuckerTracker.from_fit(tenslet.hooi(frames[:40], 2), 0) for _ in "12")
    frame = np.ma.masked_array(frames[40], np.arange(12) == 3)
    assert_allclose(first.update(frame).cleaned, frames[40], atol=1e-3)
    second.update(frame.filled(np.inf).tolist())
    assert_array_equal(second.factors[0], first.factors[0])
    with pytest.raises(ValueError, match="frame: is complex"):
        first.update(1j * frames[0])


def test_tracker_state_fits_in_4_kib():
    assert tenslet.device_memory(tenslet.TuckerTracker, (16, 12), 3).state_bytes <= 4096


@pytest.mark.parametrize("order, trial_count", [(4, 300), (6, 4)])
def test_jirafe_stream_recovers_the_support_with_and_without_merging(order, trial_count):
    atoms, successes = build_harmonic_atoms(), []
    for seed in range(trial_count):
        x, support = generate_harmonic_tensor(default_rng(seed), order, snr_db=0, mode=order - 2)
        whole, first, second = (
            tenslet.JirafeStream((30, 10), atoms, 3, 0, dtype="F") for _ in range(3)
        )
        for stream, blocks in [(whole, x), (first, x[:4]), (second, x[4:])]:
            stream.push(blocks)
        first.merge(second)
        successes.append([sorted(stream.result().support) == support for stream in (whole, first)])
    print(f"order {order}: {np.mean(successes, axis=0)}")
    assert np.mean(successes, axis=0).min() >= 0.99


def test_jirafe_stream_validates_its_dictionary_on_construction():
    with pytest.raises(ValueError, match="dictionary: mode 0 has size 5, not 30"):
        tenslet.JirafeStream((30, 10), np.eye(5), 3, 0)
    with pytest.raises(ValueError, match="has had no block yet"):
        tenslet.JirafeStream((30, 10), tenslet.Harmonic(64), 3, 0, dtype=float).result()
