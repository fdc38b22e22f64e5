"""Invalid input, and the cost of taking valid input."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import measure_peak_bytes

import tenslet

X = np.random.default_rng(0).integers(-50, 50, (6, 5, 4)).astype(float)
MASKED = np.ma.masked_less(X, 0)


def test_masked_array_without_masked_entries_is_accepted():
    fits = (tenslet.hooi(x, 2) for x in (np.ma.masked_greater(X, 1000), X))
    assert_allclose(*(fit.to_tensor() for fit in fits))


def test_strided_input_is_not_copied():
    x = np.random.default_rng(1).random((120, 120, 120))[::-1, :, ::2].transpose(2, 0, 1)
    assert measure_peak_bytes(lambda: tenslet.hooi(x, 2, max_iter=1)) < x.nbytes / 4


@pytest.mark.parametrize(
    "ranks", [np.int8(2), np.array(2), np.full(3, 2), iter([2, 2, 2]), [np.uint64(2)] * 3]
)
def test_ranks_accept_any_integer_type(ranks):
    assert tenslet.hosvd(X, ranks).ranks == (2, 2, 2)


@pytest.mark.parametrize("method", [tenslet.hooi, tenslet.robust_tucker])
def test_ranks_of_none_are_full(method):
    assert method(X, None).ranks == X.shape


INVALID_CALLS = {
    "ranks: rank 5 exceeds size 4 of mode 2": lambda: tenslet.hooi(X, (4, 3, 5)),
    "ranks: rank 9 exceeds size 6 of mode 0": lambda: tenslet.hosvd(X, 9, tol=0.1),
    "ranks: rank of mode 0 is 0": lambda: tenslet.l1_hooi(X, (0, 1, 1)),
    "ranks: -1 is negative": lambda: tenslet.hosvd(X, (2, -1, 2)),
    "ranks: 2.5 is not an integer": lambda: tenslet.hosvd(X, 2.5),
    f"ranks: {2**70} is too large": lambda: tenslet.hosvd(X, 2**70),
    "ranks: 2 given for a tensor with 3 modes": lambda: tenslet.hooi(X, (2, 2)),
    "hosvd needs ranks, tol or both": lambda: tenslet.hosvd(X),
    "x: contains NaN or infinity": lambda: tenslet.hooi(np.where(X > 0, X, np.nan), 2),
    "x: has masked entries": lambda: tenslet.hooi(MASKED, 2),
    "a: has masked entries": lambda: tenslet.svd(list(MASKED[0])),
    "x: mode 1 has size 0": lambda: tenslet.hosvd(np.ones((3, 0)), 1),
    "x: order 0 is not from 1 to 32": lambda: tenslet.hosvd(3.0, 1),
    "a: mode 0 has size 0": lambda: tenslet.svd(np.ones((0, 3))),
    "a: must have 2 dimensions, not 3": lambda: tenslet.svd(X),
    "a: holds str": lambda: tenslet.svd([["1", "2"]]),
    "a: setting an array element with a sequence": lambda: tenslet.svd([[1, 2], [3]]),
    "b: mode 0 has size 3, not 5": lambda: tenslet.lstsq(X[0], [1, 2, 3]),
    "a: mode 1 has size 4, not 5": lambda: tenslet.polar(X[0], proper=True),
    "rcond: -1 is negative": lambda: tenslet.pinv(X[0], -1),
    "rank: rank 6 exceeds size 5 of mode 0": lambda: tenslet.l1_pca(X[0], 6),
    "tol: setting is out of range": lambda: tenslet.hooi(X, 2, tol=-1),
    "max_iter: -1 is negative": lambda: tenslet.hooi(X, 2, max_iter=-1),
    "max_rank: must be at least 1": lambda: tenslet.tt_svd(X, 0, 0.1),
    "max_rank: [2, 2, 2] is not a rank for each of the 2 bonds": lambda: tenslet.tt_svd(X, [2] * 3),
    "max_rank: [2, 2, 2, 1] is not a rank": lambda: tenslet.tt_svd(X, [2, 2, 2, 1]),
    "max_rank: small_workspace needs one rank": lambda: tenslet.tt_svd(
        X, [2, 2], small_workspace=True
    ),
    "x: mode 0 has size 0": lambda: tenslet.tt_svd(X[:0], tol=0.1),
    "fixed_factors: needs init": lambda: tenslet.hooi(X, 2, fixed_factors=[0]),
    "fixed_factors: 3 is not below 3": lambda: tenslet.hooi(
        X, 2, init=tenslet.hosvd(X, 2), fixed_factors=[3]
    ),
    "orthonormal": lambda: tenslet.hooi(X, 2, init=tenslet.cp_als(X, 2), fixed_factors=[0]),
    "n_atoms: must be at least 1": lambda: tenslet.omp(X[0], X[1], 0, 0.1),
    "init: 2 factors for 3 modes": lambda: tenslet.hooi(X, 2, init=tenslet.hosvd(X[0], 2)),
    "init: has a factor of shape (6, 1), not (6, 2)": lambda: tenslet.hooi(
        X, 2, init=tenslet.hosvd(X, 1)
    ),
    "init: is complex": lambda: tenslet.cp_als(X, 1, init=tenslet.cp_als(1j * X, 1)),
    "mode: 3 is not below 3": lambda: tenslet.hosvd(X, 1).slab(3, 0),
    "mode: -4 is negative": lambda: tenslet.mode_product(X, X[0], -4),
    "x: mode 0 has size 5, not 6": lambda: tenslet.hosvd(X, 1).project(X[1:]),
    "cores: their ranks do not chain": lambda: tenslet.Train([X[:1], X]).norm(),
    "ranks: rank 9 exceeds size 8 of mode 1": lambda: tenslet.device_memory(
        "hooi", (16, 8), (2, 9)
    ),
    "ranks: hooi needs them": lambda: tenslet.device_memory("hooi", (16, 8)),
    "shape: must have 2 dimensions, not 3": lambda: tenslet.device_memory("svd", X.shape),
    "shape: has 2 modes, but needs at least 3": lambda: tenslet.device_memory(
        "d_jirafe", (3, 3), 1
    ),
    "method: qr is not one of": lambda: tenslet.device_memory("qr", (3, 3)),
}


@pytest.mark.parametrize("message", INVALID_CALLS)
def test_error_names_its_cause(message):
    with pytest.raises(ValueError, match=re.escape(message)):
        INVALID_CALLS[message]()


def broadcast_one(*shape, dtype=np.float32):
    return np.broadcast_to(np.ones(1, dtype), shape)


CALLS_OVER_LIMITS = {
    "x: order 33 is not from 1 to 32": lambda: tenslet.hooi(broadcast_one(*[2] * 33, dtype="b"), 1),
    "dictionary: has 16777217 atoms, but may have at most 16777216": lambda: tenslet.d_jirafe(
        broadcast_one(999, 999, 999, dtype="F"), tenslet.Harmonic(2**24 + 1), 1, 0
    ),
    "size overflows the address space": lambda: tenslet.cp_als(X, 2**32),
    "ranks: rank 2000000 exceeds size": lambda: tenslet.robust_tucker(
        broadcast_one(10**6, 10**6), 2 * 10**6
    ),
    "memory: setting is out of range": lambda: tenslet.TuckerTracker((3, 3), 1, memory=10**6 + 1),
    "dims: size overflows": lambda: tenslet.JirafeStream((2**31, 2**31), np.eye(2), 1, 0),
    "dims: order 32 is not from 1 to 31": lambda: tenslet.JirafeStream([2] * 32, np.eye(2), 1, 0),
}


@pytest.mark.parametrize("message", CALLS_OVER_LIMITS)
def test_limits_are_checked_before_large_allocations(message):
    def call():
        with pytest.raises(ValueError, match=re.escape(message)):
            CALLS_OVER_LIMITS[message]()

    assert measure_peak_bytes(call) < 1e7


def test_failed_allocation_raises_memory_error():
    with pytest.raises(MemoryError):
        tenslet.svd(broadcast_one(2**52, 2))
