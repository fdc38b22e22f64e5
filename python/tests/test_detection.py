"""D-JIRAFE as a detector: the figures of docs/accuracy.md, on random radar scenes.

With TENSLET_ALL_TRIALS=1 they run all the trials of those figures, and otherwise a tenth.
"""

import os

import numpy as np
import pytest
import radar_scenes
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal

import tenslet

TRIAL_COUNT = 200 if os.environ.get("TENSLET_ALL_TRIALS") else 20
MAX_RANK, ATOMS_PER_BIN = 6, 4
both_precisions = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])


def fit_tensor(x, mode, rank, **options):
    return tenslet.d_jirafe(
        x, tenslet.Harmonic(ATOMS_PER_BIN * x.shape[mode]), rank, mode, **options
    )


def fit_stream(x, mode, rank, **options):
    """The blocks are the slabs of the first mode without atoms."""
    blocks, mode = (x.swapaxes(0, 1), 0) if mode == 0 else (x, mode - 1)
    dictionary = tenslet.Harmonic(ATOMS_PER_BIN * blocks.shape[1 + mode])
    stream = tenslet.JirafeStream(blocks.shape[1:], dictionary, rank, mode, dtype=x.dtype)
    stream.push(blocks)
    return stream.result(**options)


def measure_success_rates(generate_scene, choose_rank):
    """For each method and precision. A success has exactly the targets, each within 1/4 bin."""
    successes = []
    for seed in range(TRIAL_COUNT):
        x, mode, expected = generate_scene(default_rng(seed))
        rank = MAX_RANK if choose_rank else len(expected)
        fits = (
            method(x.astype(dtype), mode, rank, choose_rank=choose_rank, off_grid=seed % 2 == 1)
            for method in (fit_tensor, fit_stream)
            for dtype in (np.complex64, np.complex128)
        )
        tolerance = 0.25 / x.shape[mode]
        successes.append(
            [radar_scenes.has_all_frequencies(fit.frequencies, expected, tolerance) for fit in fits]
        )
    rates = np.mean(successes, axis=0)
    print(f"{generate_scene.__name__}, choose_rank={choose_rank}: {rates}")
    return rates


@pytest.mark.parametrize("choose_rank", [False, True])
@pytest.mark.parametrize(
    "generate_scene",
    [
        radar_scenes.generate_coherent_targets,
        radar_scenes.generate_real_tones,
        radar_scenes.generate_strong_leakage,
        radar_scenes.generate_grid_mismatch,
        radar_scenes.generate_targets_in_one_bin,
    ],
)
def test_every_target_is_found_and_no_other(generate_scene, choose_rank):
    assert measure_success_rates(generate_scene, choose_rank).min() >= 0.95


def test_targets_are_found_beside_a_noisy_antenna():
    assert measure_success_rates(radar_scenes.generate_targets_in_unequal_noise, True).min() >= 0.95


@pytest.mark.parametrize("max_gain", [1, 10])
@pytest.mark.parametrize("method, dtype", [(fit_tensor, np.complex64), (fit_stream, np.complex128)])
def test_noise_has_rank_zero(method, dtype, max_gain):
    scenes = (
        radar_scenes.generate_noise(default_rng(seed), max_gain) for seed in range(10 * TRIAL_COUNT)
    )
    alarm_count = sum(
        method(x.astype(dtype), mode, 2, choose_rank=True).rank > 0 for x, mode, _ in scenes
    )
    print(f"{method.__name__}, gains up to {max_gain}: {alarm_count} false alarms")
    assert alarm_count <= 0.005 * 10 * TRIAL_COUNT


def test_false_alarms_occur_at_the_requested_rate():
    """The expected count is 50, with a standard deviation of 7."""
    scenes = (radar_scenes.generate_noise(default_rng(seed), 3) for seed in range(500))
    alarm_count = sum(
        fit_tensor(x, mode, 2, choose_rank=True, false_alarm_rate=0.1).rank > 0
        for x, mode, _ in scenes
    )
    print(f"{alarm_count} false alarms in 500 trials")
    assert 25 <= alarm_count <= 70


@both_precisions
def test_weak_target_survives_the_compression_of_a_long_mode(dtype):
    """Its energy is 165. In an unfolding's singular vectors it would appear only from 512 on."""
    for seed in range(5):
        rng = default_rng(seed)
        scene = radar_scenes.build_scene(rng, ([16, 16], 1024, 2), rng.random(1), [-32])
        fit = fit_tensor(scene.x.astype(dtype), 2, 1)
        assert radar_scenes.has_all_frequencies(fit.frequencies, scene.frequencies, 0.5 / 1024)


@both_precisions
@pytest.mark.parametrize("is_warm", [False, True])
def test_weak_term_keeps_its_vectors_beside_grid_mismatch(dtype, is_warm):
    rng = default_rng(0)
    expected = [
        radar_scenes.build_harmonics(*pair)
        for pair in [(8, [0, 0.1]), (6, [0, 0.3]), (64, [10.5 / 64, 14 / 64])]
    ]
    x = np.einsum("r,ir,jr,kr", [3000, 1], *expected) + 0.01 * rng.normal(size=(8, 6, 64))
    x = x.astype(dtype)
    fit = tenslet.d_jirafe(x, tenslet.Harmonic(64), 2, 2)
    if is_warm:
        fit = tenslet.d_jirafe(x, tenslet.Harmonic(64), 2, 2, init=fit.factors)
    weak = list(fit.support).index(14)
    for actual, factor in zip(fit.factors[:2], expected, strict=False):
        assert_allclose(
            abs(np.vdot(actual[:, weak], factor[:, 1])), np.sqrt(len(factor)), rtol=1e-3
        )


@pytest.mark.parametrize("atom_count", [1, 5, 100, 2**24])
def test_support_is_the_nearest_atom_on_any_grid(atom_count):
    frequencies = np.array([3, 11]) / 16
    x = np.einsum(
        "r,ir,jr,kr",
        [2, 1],
        *(radar_scenes.build_harmonics(size, frequencies) for size in (4, 5, 40)),
    )
    fit = tenslet.d_jirafe(x, tenslet.Harmonic(atom_count), 4, 2, choose_rank=True, off_grid=True)
    assert_allclose(fit.frequencies, frequencies, atol=1e-10)
    assert_array_equal(fit.support, np.round(frequencies * atom_count) % atom_count)
    assert fit.error < 1e-8
