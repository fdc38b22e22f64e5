"""Tucker fits and models, against TensorLy and direct implementations."""

import numpy as np
import pytest
import tensorly.decomposition
from generators import generate_cp_tensor, generate_gaussian, generate_tucker_tensor
from numpy.random import default_rng
from numpy.testing import assert_allclose
from oracles import (
    assert_close,
    compute_hosvd_factors,
    compute_l1_hooi_factors,
    compute_relative_error,
    compute_reweighted_l1_hooi,
    project_onto_factors,
)
from tensorly.tenalg import multi_mode_dot

import tenslet


def test_hooi_matches_tensorly(dtype):
    ranks = 3, 2, 4
    x = generate_tucker_tensor(default_rng(0), (14, 9, 20), ranks, dtype)
    widened = x.astype(np.result_type(dtype, np.float64))
    expected = tensorly.decomposition.tucker(widened, ranks, tol=1e-12).to_tensor()
    fit = tenslet.hooi(x, ranks)
    assert fit.converged and fit.core.dtype == dtype and (fit.shape, fit.ranks) == (x.shape, ranks)
    assert_allclose(fit.to_tensor(), expected, atol=1e-3)
    assert_allclose(fit.error, compute_relative_error(expected, x), rtol=1e-4)


@pytest.mark.parametrize("fixed_modes", [[1], [0, 2]])
def test_hooi_with_fixed_factors_matches_tensorly(fixed_modes):
    rng, shape, ranks = default_rng(6), (14, 9, 20), (3, 2, 4)
    x = generate_tucker_tensor(rng, shape, ranks)
    init = tenslet.hosvd(x + 2 * generate_gaussian(rng, shape), ranks)
    # The optimal free factors are those of the projection onto the fixed ones.
    projectors = [init.factors[mode] @ init.factors[mode].T for mode in fixed_modes]
    projection = multi_mode_dot(x, projectors, fixed_modes)
    expected = tensorly.decomposition.tucker(projection, ranks, tol=1e-14).to_tensor()
    fit = tenslet.hooi(x, ranks, init=init, fixed_factors=[mode - 3 for mode in fixed_modes])
    assert all(np.array_equal(fit.factors[mode], init.factors[mode]) for mode in fixed_modes)
    assert_allclose(fit.to_tensor(), expected, atol=1e-3)
    assert_allclose(fit.error, compute_relative_error(expected, x), rtol=1e-6)


@pytest.mark.parametrize("method", [tenslet.hosvd, tenslet.l1_hosvd, tenslet.l1_hooi])
def test_model_operations_match_tensorly(method, dtype):
    rng = default_rng(1)
    x = generate_tucker_tensor(rng, (8, 7, 6), (3, 3, 2), dtype)
    frames = generate_gaussian(rng, (8, 11, 6), dtype)
    core, factors = fit = method(x, (3, 3, 2))
    adjoints = [factor.conj().T for factor in factors]
    assert_close(fit.to_tensor(), multi_mode_dot(core, factors), dtype)
    assert_close(fit.slab(-1, 4), fit.to_tensor()[:, :, 4], dtype)
    assert_close(core, multi_mode_dot(x, adjoints), dtype)
    assert_close(fit.project(x), core, dtype)
    assert_close(fit.project(frames, 1), multi_mode_dot(frames, adjoints, skip=1), dtype)


def test_tolerance_selects_ranks():
    x = generate_tucker_tensor(default_rng(3), (12, 11, 10), (2, 3, 4))
    fit = tenslet.hosvd(x, tol=0.35)
    assert fit.converged and all(np.less_equal(fit.ranks, (2, 3, 4)))
    assert compute_relative_error(fit.to_tensor(), x) <= 0.35
    capped = tenslet.hosvd(x, 2, tol=0.01)
    assert capped.ranks == (2, 2, 2) and "NOT converged" in repr(capped)


def test_tolerance_below_rounding_converges_without_caps():
    fit = tenslet.hosvd(generate_gaussian(default_rng(0), (50, 3, 2)), tol=1e-30)
    assert fit.converged and fit.ranks == (6, 3, 2)


@pytest.mark.parametrize("method", [tenslet.hosvd, tenslet.tt_svd])
def test_tolerance_just_above_the_noise_selects_the_true_ranks(method):
    rng = default_rng(5)
    signal = generate_cp_tensor(rng, (150, 20, 9), 4)
    fit = method(signal / signal.std() + rng.normal(0, 0.1, signal.shape), tol=0.115)
    assert max(fit.ranks) == 4 and fit.error <= 0.115


def test_single_precision_keeps_the_mean_of_a_long_mode():
    x = default_rng(2).normal(98_000, 3, (150_000, 3, 2)).astype(np.float32)
    actual = tenslet.hooi(x, 1).to_tensor().mean(dtype=float)
    assert actual == pytest.approx(x.mean(dtype=float), rel=2e-6)


def test_hooi_leaves_a_saddle_point():
    """The best rank-1 approximation of the W state has 4/9 of its squared norm."""
    x = np.zeros((3, 3, 3))
    x[1, 0, 0] = x[0, 1, 0] = x[0, 0, 1] = 2
    assert tenslet.hooi(x, 1).error ** 2 == pytest.approx(5 / 9, abs=1e-4)


def solve_with_oracle(generate_problem, solve, problem_count):
    """Yields `(problem, solution)` for the first seeds at which the solution is unique."""
    for seed in range(10 * problem_count):
        problem = generate_problem(default_rng(seed))
        try:
            yield problem, solve(problem)
        except np.linalg.LinAlgError:
            continue
        if (problem_count := problem_count - 1) == 0:
            return
    pytest.fail("too few problems have a unique solution")


@pytest.mark.parametrize("shape, ranks", [((16, 8, 8), (3, 3, 3)), ((30, 20, 9, 8), (5, 4, 3, 2))])
def test_l1_hooi_matches_its_definition(shape, ranks):
    def generate_problem(rng):
        return generate_tucker_tensor(rng, shape, ranks) + 10 * (rng.random(shape) < 0.02)

    def solve(x):
        return compute_l1_hooi_factors(x, compute_hosvd_factors(x, ranks))

    for x, factors in solve_with_oracle(generate_problem, solve, 6):
        objectives = {}
        init = compute_hosvd_factors(x, ranks)
        fit = tenslet.l1_hooi(x, ranks, init=init, progress=objectives.__setitem__)
        assert_allclose(fit.objective, abs(multi_mode_dot(x, factors, transpose=True)).sum(), 1e-9)
        assert list(objectives.values()) == sorted(objectives.values())


@pytest.mark.parametrize("alpha", [None, [0.2, 0.5, 0.3]])
def test_reweighted_l1_hooi_matches_its_definition(alpha):
    ranks = 4, 4, 4

    def generate_problem(rng):
        return generate_tucker_tensor(rng, (16, 12, 10), ranks)

    def solve(x):
        return compute_reweighted_l1_hooi(x, compute_hosvd_factors(x, ranks), alpha or [1] * 3, 3)

    for x, (factors, weights) in solve_with_oracle(generate_problem, solve, 3):
        init = compute_hosvd_factors(x, ranks)
        fit = tenslet.reweighted_l1_hooi(x, ranks, alpha=alpha, init=init, max_iter=3)
        assert_allclose(fit.weights, weights, rtol=0, atol=1e-6)
        assert_allclose(fit.to_tensor(), project_onto_factors(x, factors), rtol=0, atol=1e-6)
