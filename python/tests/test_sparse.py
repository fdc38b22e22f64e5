"""Pursuits and CP fits: against peers, and as docs/accuracy.md states."""

import numpy as np
import pytest
import scipy.signal
import tensorly.datasets
from generators import build_harmonic_atoms, generate_gaussian, generate_harmonic_tensor
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from oracles import compute_relative_error
from sklearn.linear_model import orthogonal_mp

import tenslet

ATOMS = build_harmonic_atoms()
both_precisions = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])


@pytest.mark.parametrize("columns", [slice(None), slice(1), 0])
def test_omp_matches_scikit_learn(columns):
    pixels = tensorly.datasets.load_indian_pines().tensor.reshape(-1, 200).T.astype(float)
    atoms = pixels[:, ::70] / np.linalg.norm(pixels[:, ::70], axis=0)
    signals = pixels[:, 35::700][:, columns]
    expected = orthogonal_mp(atoms, signals, n_nonzero_coefs=8)
    assert_allclose(tenslet.omp(atoms, signals, 8).to_dense(), expected, rtol=1e-7, strict=True)


def test_omp_reports_each_signal():
    code = tenslet.omp(np.eye(4, 3), [[1, 1, 4], [0, 0, 3], [0, 0, 2], [0, 1, 0]], 2, 0.1)
    assert code.support.tolist() == [[0, 0, 0], [-1, -1, 1]]
    assert code.stopped_by.tolist() == ["tol", "exhausted", "n_atoms"]
    assert_allclose(code.residual, [0, 0.5**0.5, 2 / 29**0.5], atol=1e-7)
    assert_allclose(code.to_dense(), [[1, 1, 4], [0, 0, 3], [0, 0, 0]])


def test_somp_matches_its_definition(dtype):
    rng = default_rng(1)
    atoms = generate_gaussian(rng, (40, 700), dtype) * rng.uniform(0.1, 10, 700).astype("f")
    residuals = signals = generate_gaussian(rng, (40, 5), dtype)
    support = []
    for _ in range(6):
        correlations = atoms.conj().T @ residuals / np.linalg.norm(atoms, axis=0)[:, None]
        support.append(np.linalg.norm(correlations, axis=1).argmax())
        coefficients = np.linalg.lstsq(atoms[:, support], signals)[0]
        residuals = signals - atoms[:, support] @ coefficients
    code = tenslet.somp(atoms, signals, 6)
    assert_array_equal(code.support, support)
    assert_allclose(code.coefficients, coefficients, atol=1e-5)
    assert code.stopped_by == "n_atoms"
    assert tenslet.somp(atoms, signals, tol=code.residual * 1.001).stopped_by == "tol"


def fit_with_polish(*arguments):
    return tenslet.d_jirafe(*arguments, polish=True)


def fit_with_rank_selection(x, atoms, _rank, mode):
    return tenslet.d_jirafe(x, atoms, 7, mode, choose_rank=True)


# The method, the trial count, the minimum fraction of exact supports, and the problem.
RECOVERY_CASES = [
    *(
        (tenslet.d_jirafe, 1000, 0.995, {"rank": rank, "snr_db": snr_db})
        for rank in (3, 5)
        for snr_db in (0, 20)
    ),
    (tenslet.d_jirafe, 1000, 0.75, {"snr_db": -10}),
    (fit_with_polish, 1000, 0.85, {"snr_db": -10}),
    (tenslet.d_jirafe, 200, 0.97, {"mode": 0}),
    (tenslet.d_jirafe, 200, 0.97, {"mode": 3}),
    (tenslet.d_jirafe, 200, 0.97, {"order": 3}),
    (tenslet.d_jirafe, 200, 0.97, {"dynamic_range_db": 30}),
    (tenslet.d_jirafe, 200, 0.97, {"atom_distance": 0}),
    (tenslet.d_jirafe, 200, 0.97, {"atom_distance": 1}),
    (tenslet.d_jirafe, 1000, 0.97, {"rank": 5, "size": 3}),
    (tenslet.d_jirafe, 200, 0.92, {"correlation": 0.99}),
    (tenslet.d_jirafe_tri_als, 200, 0.95, {}),
    (fit_with_rank_selection, 100, 0.98, {"rank": 3, "snr_db": 0}),
    (fit_with_rank_selection, 100, 0.98, {"rank": 5, "snr_db": 0}),
    (fit_with_rank_selection, 100, 0.98, {"rank": 3, "snr_db": 40}),
]


@pytest.mark.parametrize("method, trial_count, min_rate, problem", RECOVERY_CASES)
def test_support_recovery_rate(method, trial_count, min_rate, problem):
    successes = []
    for seed in range(trial_count):
        x, support = generate_harmonic_tensor(default_rng(seed), **problem)
        arguments = ATOMS, len(support), problem.get("mode", 1)
        fits = (method(x.astype(dtype), *arguments) for dtype in (np.complex64, np.complex128))
        successes.append([sorted(fit.support) == support for fit in fits])
    rates = np.mean(successes, axis=0)
    print(f"{method.__name__}, {problem}: c32 and c64 {rates}")
    assert rates.min() >= min_rate


@pytest.mark.parametrize("method", [tenslet.d_jirafe, tenslet.d_jirafe_tri_als])
def test_noiseless_tensor_is_reconstructed(method):
    errors = []
    for seed in range(200):
        x = generate_harmonic_tensor(default_rng(seed), snr_db=np.inf)[0]
        errors.append(compute_relative_error(method(x, ATOMS, 3, 1).to_tensor(), x))
    print(f"{method.__name__}: median {np.median(errors):.2g}, worst {max(errors):.2g}")
    assert max(errors) <= 1e-8


@both_precisions
@pytest.mark.parametrize("snr_db", [0, 20, 40])
def test_off_grid_frequencies_are_near_the_cramer_rao_bound(dtype, snr_db):
    (length, atom_count), variances = ATOMS.shape, []
    for seed in range(200):
        x, positions = generate_harmonic_tensor(default_rng(seed), snr_db=snr_db, off_grid=True)
        fit = tenslet.d_jirafe(x.astype(dtype), tenslet.Harmonic(atom_count), 3, 1, off_grid=True)
        noise_variance = np.mean(abs(x) ** 2) / (1 + 10 ** (snr_db / 10))
        bounds = 6 * noise_variance / (abs(2 * np.pi * fit.weights) ** 2 * length * (length**2 - 1))
        differences = fit.frequencies[:, None] - np.divide(positions, atom_count)
        variances.append([abs((differences + 0.5) % 1 - 0.5).min(axis=1) ** 2, bounds])
    rms_error, bound = np.sqrt(np.mean(variances, axis=(0, 2)))
    print(f"{snr_db} dB: {rms_error / bound:.2f} times the bound")
    assert rms_error <= 1.1 * bound


def test_radar_cube_has_two_moving_targets(load_data):
    """Four static terms explain more energy than the second target: three of them are leakage."""
    fit = tenslet.d_jirafe(load_data("radar_ti_mmwave"), tenslet.Harmonic(512), 6, 2)
    assert fit.converged and fit.error < 0.41
    spectra = abs(np.fft.fft(fit.factors[0] * scipy.signal.windows.hann(128)[:, None], axis=0))
    doppler_bins = (spectra.argmax(axis=0) + 64) % 128 - 64
    range_bins = dict(zip(doppler_bins, fit.support / 4, strict=True))
    print(range_bins)
    assert abs(range_bins[7] - 60) <= 0.5 and abs(range_bins[-6] - 61.5) <= 0.5


def test_antenna_snapshot_has_two_directions(load_data):
    snapshot, degrees = load_data("doa_86ant_snapshot"), np.arange(-600, 601) / 10
    atoms = np.exp(1j * np.pi * np.outer(np.arange(86), np.sin(np.radians(degrees))))
    hankel = snapshot[sum(np.ix_(range(29), range(29), range(30)))]
    for support in (
        tenslet.d_jirafe(hankel, atoms[:30], 2, 2).support,
        tenslet.omp(atoms, snapshot, 2).support,
    ):
        print(degrees[support])
        assert_allclose(np.sort(degrees[support]), [0, 7], atol=0.11)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_cp_als_resolves_the_amino_acids(load_data, dtype):
    x = load_data("amino_fluorescence").astype(dtype)
    fit = tenslet.cp_als(x, 3)
    assert fit.converged
    errors = fit.error, compute_relative_error(tensorly.cp_to_tensor(fit), x)
    assert_allclose(errors, 0.02505, atol=2e-5)
