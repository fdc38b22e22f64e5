"""Synthetic test problems. Each draws from the `numpy.random.Generator` that it is given."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import tensorly

HARMONIC_ATOM_LENGTH, HARMONIC_ATOM_COUNT = 30, 500


def generate_gaussian(rng, shape, dtype=np.float64):
    """Independent entries of mean 0 and variance 1."""
    if np.dtype(dtype).kind != "c":
        return rng.standard_normal(shape).astype(dtype, copy=False)
    parts = rng.standard_normal((*shape, 2))
    parts *= 0.5**0.5
    return parts.view(complex)[..., 0].astype(dtype, copy=False)


def generate_orthonormal(rng, row_count, column_count, dtype=np.float64):
    return np.linalg.qr(generate_gaussian(rng, (row_count, column_count), dtype)).Q


def generate_tucker_tensor(rng, shape, ranks, dtype=np.float64, noise_std=0.2):
    """A tensor of multilinear rank `ranks` and standard deviation 1, plus white noise."""
    factors = [generate_orthonormal(rng, *pair, dtype) for pair in zip(shape, ranks, strict=True)]
    signal = tensorly.tucker_to_tensor((generate_gaussian(rng, ranks, dtype), factors))
    return signal / signal.std() + noise_std * generate_gaussian(rng, shape, dtype)


def generate_cp_tensor(rng, shape, rank, dtype=np.float64):
    factors = [generate_gaussian(rng, (size, rank), dtype) for size in shape]
    return tensorly.cp_to_tensor((None, factors))


def generate_counts(rng):
    """150 x 5 x 6 Poisson counts. The log of the rate is a sum of effects, and its median is 20."""
    shape = 150, 5, 6
    effect_stds = {(0,): 1.5, (1,): 0.7, (0, 1): 0.3, (0, 2): 0.15, (1, 2): 0.2}
    log_rate = np.log(np.linspace(1, 2, shape[2]))
    for modes, std in effect_stds.items():
        effect_shape = [size if mode in modes else 1 for mode, size in enumerate(shape)]
        log_rate = log_rate + rng.normal(0, std, effect_shape)
    return rng.poisson(20 * np.exp(log_rate - np.median(log_rate))).astype(float)


def add_outliers(rng, x, fraction, kind="two-sided"):
    """Returns a corrupted copy of `x`, and which of its finite entries were changed.

    A "two-sided" or "positive" outlier adds 5 to 20 standard deviations of `x`. A "replaced" entry
    is an integer from 10 to 100.
    """
    is_outlier = np.isfinite(x) & (rng.uniform(size=x.shape) < fraction)
    corrupted, count = x.copy(), np.count_nonzero(is_outlier)
    if kind == "replaced":
        corrupted[is_outlier] = rng.integers(10, 100, count, endpoint=True)
    else:
        signs = {"two-sided": 2 * rng.integers(2, size=count) - 1, "positive": 1}[kind]
        corrupted[is_outlier] += signs * rng.uniform(5, 20, count) * np.nanstd(x)
    return corrupted, is_outlier


def generate_sensor_fault(rng, kind):
    """Readings of 10 sensors, and the one that is "stuck", "dead" or "noisy" in the last third."""
    x = generate_tucker_tensor(rng, (10, 8, 48), (3, 3, 3), noise_std=0.05)
    sensor, onset = rng.integers(len(x)), 32
    faulty = x[sensor, :, onset:]
    match kind:
        case "stuck":
            faulty[:] = x[sensor, :, onset - 1, None]
        case "dead":
            faulty[:] = 0
        case "noisy":
            faulty += rng.normal(0, 0.5, faulty.shape)
    return x, sensor


class DriftingStream(NamedTuple):
    frames: np.ndarray
    truth: np.ndarray
    # The projection of the frames without their outliers onto the true subspaces.
    oracle: np.ndarray
    is_outlier: np.ndarray


def generate_drifting_stream(rng, frame_count):
    """16 x 12 frames of ranks (3, 3) and variance 1, with 5% noise and 10% large outliers.

    Each subspace rotates by 1e-4 radians per frame.
    """
    angles = 1e-4 * np.arange(frame_count)[:, None, None]

    def generate_bases(size):
        start, direction = np.hsplit(generate_orthonormal(rng, size, 6), 2)
        return start * np.cos(angles) + direction * np.sin(angles)

    left, right = generate_bases(16), generate_bases(12)
    cores = rng.normal(0, np.sqrt(16 * 12) / 3, (frame_count, 3, 3))
    truth = left @ cores @ right.mT
    noisy = truth + rng.normal(0, 0.05, truth.shape)
    frames, is_outlier = zip(*(add_outliers(rng, frame, 0.1) for frame in noisy), strict=True)
    oracle = left @ left.mT @ noisy @ right @ right.mT
    return DriftingStream(np.array(frames), truth, oracle, np.array(is_outlier))


def build_harmonic_atoms(positions=range(HARMONIC_ATOM_COUNT)):
    """The atoms of `Harmonic(500)` at these positions, which may be fractional."""
    steps = np.exp(2j * np.pi * np.asarray(positions) / HARMONIC_ATOM_COUNT)
    return np.vander(steps, HARMONIC_ATOM_LENGTH, increasing=True).T


def generate_harmonic_tensor(
    rng,
    order=4,
    rank=3,
    snr_db=20,
    mode=1,
    size=10,
    correlation=0,
    dynamic_range_db=0,
    atom_distance=None,
    off_grid=False,
):
    """The experiment of "Dictionary-based tensor-train sparse coding", and its sorted support.

    The factor of `mode` has harmonic atoms, of which the first two are `atom_distance` apart if
    that is given. The other factors have `size` rows, and Gaussian columns of this `correlation`.
    """
    support = rng.permutation(HARMONIC_ATOM_COUNT)[:rank]
    if atom_distance is not None:
        support[0] = (support[1] + atom_distance) % HARMONIC_ATOM_COUNT
    if off_grid:
        support = support + rng.random(rank) - 0.5
    mixing = np.linalg.cholesky(correlation + (1 - correlation) * np.eye(rank)).T
    factors = [generate_gaussian(rng, (size, rank), complex) @ mixing for _ in range(order - 1)]
    factors.insert(mode, build_harmonic_atoms(support))
    weights = np.logspace(0, -dynamic_range_db / 20, rank)
    signal = tensorly.cp_to_tensor((weights, factors))
    # In place, because the recovery rates take thousands of these tensors.
    x = generate_gaussian(rng, signal.shape, complex)
    x *= np.sqrt(np.vdot(signal, signal).real / (signal.size * 10 ** (snr_db / 10)))
    x += signal
    return x, sorted(support)


def build_train_difference(minuend, subtrahend):
    """The cores of the difference of two trains, whose ranks are the sums of theirs."""
    cores = [
        np.stack([scipy.linalg.block_diag(a[:, i], b[:, i]) for i in range(a.shape[1])], axis=1)
        for a, b in zip(minuend, subtrahend, strict=True)
    ]
    cores[0] = cores[0][:1] - cores[0][1:]
    cores[-1] = cores[-1][..., :1] + cores[-1][..., 1:]
    return cores
