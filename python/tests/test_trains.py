"""Tensor trains, against TensorLy and dense tensors."""

import numpy as np
import pytest
import tensorly.decomposition
from generators import build_train_difference, generate_gaussian, generate_harmonic_tensor
from numpy.random import default_rng
from numpy.testing import assert_allclose
from oracles import compute_relative_error

import tenslet


@pytest.mark.parametrize("shape", [(7, 6, 5, 8), (40, 3, 50), (3, 4, 5, 4, 3, 6), (9, 70)])
def test_tt_svd_matches_tensorly(shape, dtype):
    x = generate_gaussian(default_rng(0), shape, dtype).cumsum(0).cumsum(-1)
    train = tenslet.tt_svd(x, 3)
    expected = tensorly.decomposition.tensor_train(x.astype(complex), list(train.ranks)).to_tensor()
    assert train.cores[0].dtype == dtype
    errors = train.error, compute_relative_error(train.to_tensor(), x)
    assert_allclose(errors, compute_relative_error(expected, x), 1e-3)
    assert_allclose(train.norm(), np.linalg.norm(expected), 1e-4)
    assert_allclose(train.entry([-1] * x.ndim), expected.flat[-1], 1e-3)
    assert_allclose(train.round(2).to_tensor(), tenslet.tt_svd(expected, 2).to_tensor(), atol=1e-2)


@pytest.mark.parametrize("order", range(3, 9))
def test_tt_hsvd_recovers_trains_and_is_as_accurate_as_tensorly(order, dtype):
    rng, epsilon = default_rng(order), np.finfo(dtype).eps
    shape, ranks = rng.integers(3, 6, order), [1, *[3] * (order - 1), 1]
    core_shapes = zip(ranks[:-1], shape, ranks[1:], strict=True)
    x = tensorly.tt_to_tensor([generate_gaussian(rng, size, dtype) for size in core_shapes])
    train = tenslet.tt_hsvd(x, tol=256 * epsilon)
    assert list(train.ranks) == ranks and train.cores[0].dtype == dtype
    assert compute_relative_error(train.to_tensor(), x) < 32 * epsilon

    x = x + 0.1 * x.std() * generate_gaussian(rng, x.shape, dtype)
    expected = tensorly.decomposition.tensor_train(x.astype(complex), ranks).to_tensor()
    assert tenslet.tt_hsvd(x, 3).error < 1.02 * compute_relative_error(expected, x)
    for tol in (0.5, 0.12, 0.01):
        train = tenslet.tt_hsvd(x, tol=tol)
        assert train.error <= tol
        assert_allclose(compute_relative_error(train.to_tensor(), x), train.error, 1e-3, 1e-5)


@pytest.mark.parametrize("max_rank", [[1, 2, 5, 3, 1], (2, 5, 3), np.array([2, 5, 3])])
def test_tt_svd_takes_a_rank_for_each_bond(max_rank, dtype):
    x = generate_gaussian(default_rng(1), (6, 5, 4, 7), dtype)
    train = tenslet.tt_svd(x, max_rank)
    expected = tensorly.decomposition.tensor_train(x.astype(complex), [1, 2, 5, 3, 1]).to_tensor()
    assert train.ranks == (1, 2, 5, 3, 1)
    assert_allclose(train.to_tensor(), expected, atol=1e-3)
    memory = tenslet.device_memory("tt_svd", x.shape, max_rank, dtype)
    assert memory.output_bytes == sum(core.nbytes for core in train)
    capped = tenslet.tt_svd(x, max_rank, tol=0.01)
    assert capped.ranks == train.ranks and not capped.converged


def test_tt_svd_meets_tight_tolerances(dtype):
    tol = 1e-5 if np.finfo(dtype).bits == 32 else 1e-12
    grid = sum(np.ix_(*(np.linspace(0.1, 1, size) for size in (12, 14, 16, 13, 15))))
    x = ((np.exp(1j * grid**2) if dtype.kind == "c" else np.sin(grid**2)) / grid).astype(dtype)
    train = tenslet.tt_svd(x, tol=tol)
    assert train.converged and tol / 30 < compute_relative_error(train.to_tensor(), x) <= tol
    assert not tenslet.tt_svd(x, 2, tol).converged


def test_small_workspace_compresses_order_6_in_256_kib():
    x = generate_harmonic_tensor(default_rng(0), order=6, rank=5, mode=2)[0].astype("F")
    memory = tenslet.device_memory(tenslet.tt_svd, x.shape, 5, x.dtype, small_workspace=True)
    train = tenslet.tt_svd(x, 5, small_workspace=True)
    print(memory)
    assert memory.workspace_bytes <= 256 * 1024
    errors = train.error, compute_relative_error(train.to_tensor(), x)
    assert_allclose(errors, tenslet.tt_svd(x, 5).error, 1e-2)


@pytest.mark.parametrize("noise_std", [0.05, 0.012, 0.004])
def test_long_recording_with_an_offset_is_compressed_accurately(noise_std):
    """Repeated values round alike, which is the worst case for a long sum of squares."""
    rng = default_rng(1)
    steps = np.sign(rng.standard_normal((6, 1 << 21), np.float32))
    x = rng.uniform(0.5, 1, (6, 1)).astype("f") + noise_std * steps
    widened = x.astype("d")
    norm = np.linalg.norm(widened)
    min_error = np.linalg.eigvalsh(widened @ widened.T)[:-2].sum() ** 0.5

    capped = tenslet.tt_svd(x, max_rank=2)
    error = np.linalg.norm(capped.to_tensor() - widened)
    assert error <= 1.001 * min_error
    assert capped.error == pytest.approx(error / norm, rel=1e-3)
    assert (
        np.linalg.norm(tenslet.tt_svd(x, tol=noise_std).to_tensor() - widened) <= noise_std * norm
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_partial_products_may_leave_the_floating_point_range(dtype, sign):
    scale = 2.0 ** (sign * (np.finfo(dtype).maxexp // 2))
    train = tenslet.Train(
        [np.full((1, 3, 1), value, dtype) for value in [scale] * 3 + [1 / scale] * 3]
    )
    assert_allclose([train.entry([1] * 6), train.norm() / 27], 1, 1e-5)
    assert_allclose([train.to_tensor(), train.round(tol=1e-3).to_tensor()], 1, 1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_norm_of_a_small_difference_survives_cancellation(seed):
    rng, ranks = default_rng(seed), [1, 2, 4, 3, 2, 1]
    shapes = zip(ranks, [5] * 5, ranks[1:], strict=False)
    cores = [generate_gaussian(rng, shape, np.float32) for shape in shapes]
    difference = build_train_difference([*cores[:-1], cores[-1] * (1 + 2**-13)], cores)
    expected = np.linalg.norm(tensorly.tt_to_tensor([core.astype(float) for core in difference]))
    assert tenslet.Train(difference).norm() == pytest.approx(expected, rel=0.01)
