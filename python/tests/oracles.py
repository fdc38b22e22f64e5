"""Error measures, and direct NumPy implementations of the algorithms for real data."""

import tracemalloc

import numpy as np
import scipy.linalg
import scipy.stats
import tensorly
from numpy.testing import assert_allclose
from tensorly.tenalg import mode_dot, multi_mode_dot


def assert_close(actual, expected, dtype):
    assert (actual.dtype, actual.shape) == (dtype, expected.shape)
    assert_allclose(actual, expected, atol=300 * np.finfo(dtype).eps * np.abs(expected).max())


def compute_relative_error(actual, expected):
    """In double precision, over the finite entries of `expected`."""
    is_observed = np.isfinite(expected)
    expected = expected[is_observed].astype(complex)
    return np.linalg.norm(actual[is_observed] - expected) / np.linalg.norm(expected)


def compute_auc(scores, is_positive):
    """The area under the ROC curve."""
    positives, negatives = scores[is_positive], scores[~is_positive]
    statistic = scipy.stats.mannwhitneyu(positives, negatives).statistic
    return statistic / positives.size / negatives.size


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def compute_leading_vectors(x, mode, rank):
    unfolding = tensorly.unfold(x, mode)
    return np.linalg.eigh(unfolding @ unfolding.T).eigenvectors[:, : -rank - 1 : -1]


def compute_hosvd_factors(x, ranks):
    return [compute_leading_vectors(x, mode, rank) for mode, rank in enumerate(ranks)]


def project_onto_factors(x, factors):
    return multi_mode_dot(multi_mode_dot(x, factors, transpose=True), factors)


def compute_hooi_approximation(x, ranks, sweep_count=60):
    """The least-squares Tucker approximation. Each sweep imputes the entries that are NaN."""
    is_missing = np.isnan(x)
    imputed = np.where(is_missing, np.nanmean(x), x)
    factors = compute_hosvd_factors(imputed, ranks)
    for _ in range(sweep_count):
        for mode, rank in enumerate(ranks):
            partial_core = multi_mode_dot(imputed, factors, skip=mode, transpose=True)
            factors[mode] = compute_leading_vectors(partial_core, mode, rank)
        approximation = project_onto_factors(imputed, factors)
        imputed[is_missing] = approximation[is_missing]
    return approximation


def compute_l1_components(a, q):
    """Iterates Q = polar(A sign(AᵀQ)) to a fixed point. A rank-deficient step is an error."""
    for _ in range(100):
        signs = np.sign(a.T @ q)
        if np.linalg.matrix_rank(a @ signs) < q.shape[1]:
            raise np.linalg.LinAlgError("the polar factor is not unique")
        q = scipy.linalg.polar(a @ signs)[0]
        if np.array_equal(signs, np.sign(a.T @ q)):
            break
    return q


def compute_l1_hooi_factors(x, initial_factors):
    factors = list(initial_factors)
    for _ in range(100):
        squared_change = 0
        for mode, previous in enumerate(factors):
            partial_core = multi_mode_dot(x, factors, skip=mode, transpose=True)
            current = compute_l1_components(tensorly.unfold(partial_core, mode), previous)
            squared_change += np.linalg.norm(current @ current.T - previous @ previous.T) ** 2
            factors[mode] = current
        if squared_change <= 1e-8:
            break
    return factors


def compute_reweighted_l1_hooi(x, factors, alpha, iteration_count):
    """Algorithm 1 of "Iteratively Re-weighted L1-PCA of Tensor Data": the factors and weights."""
    weights = 1
    for _ in range(iteration_count):
        factors = compute_l1_hooi_factors(weights * x, factors)
        conformity = sum(
            alpha[mode] * np.linalg.norm(mode_dot(x, u @ u.T, mode), axis=mode, keepdims=True)
            for mode, u in enumerate(factors)
        )
        weights = (conformity - conformity.min()) / (conformity.max() - conformity.min())
    return factors, weights
