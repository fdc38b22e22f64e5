"""Models go to and from TensorLy, and the constrained CP fits reach its error."""

import copy
import dataclasses

import numpy as np
import pytest
import tensorly
from generators import generate_cp_tensor, generate_gaussian
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_close, compute_relative_error
from tensorly.decomposition import non_negative_parafac_hals, parafac, tensor_train, tucker

import tenslet

X = generate_cp_tensor(default_rng(0), (9, 7, 5), 3)
FORMATS = {
    "Tucker": (tenslet.hooi, tensorly.tucker_to_tensor, tensorly.tucker_tensor.TuckerTensor),
    "CP": (tenslet.cp_als, tensorly.cp_to_tensor, tensorly.cp_tensor.CPTensor),
    "TT": (tenslet.tt_svd, tensorly.tt_to_tensor, tensorly.tt_tensor.TTTensor),
}


@pytest.mark.parametrize("name", FORMATS)
def test_round_trip_keeps_the_tensor(name, dtype):
    method, to_tensor, tensorly_class = FORMATS[name]
    model = method(generate_gaussian(default_rng(1), (6, 5, 4), dtype), 2)
    expected, converted = model.to_tensor(), model.to_tensorly()
    assert isinstance(converted, tensorly_class)
    assert_close(to_tensor(model), expected, dtype)
    assert_close(converted.to_tensor(), expected, dtype)
    assert_close(type(model).from_tensorly(converted).to_tensor(), expected, dtype)


@pytest.mark.parametrize("ranks", [(2, 3, 2), (2, 7, 4)])
def test_imported_tucker_model_has_orthonormal_factors(ranks, dtype):
    rng = default_rng(2)
    factors = [generate_gaussian(rng, shape, dtype) for shape in zip((6, 5, 4), ranks, strict=True)]
    factors[0][:, 1] = 0
    pair = generate_gaussian(rng, ranks, dtype), factors
    model, expected = tenslet.TuckerFit.from_tensorly(pair), tensorly.tucker_to_tensor(pair)
    assert_close(model.to_tensor(), expected, dtype)
    assert_close(model.project(expected), model.core, dtype)
    assert model.objective == pytest.approx(np.linalg.norm(expected), rel=1e-5)


@pytest.mark.parametrize("weights", [None, [1, -50, 2]])
def test_imported_cp_model_is_normalised_and_sorted(weights):
    factors = [generate_gaussian(default_rng(size), (size, 3)) for size in (6, 5, 4)]
    factors[1][:, 0] = 0
    model = tenslet.CpFit.from_tensorly((weights, factors))
    expected = tensorly.cp_to_tensor((weights and np.array(weights), factors))
    assert_allclose(model.to_tensor(), expected, atol=1e-12)
    assert_allclose([np.linalg.norm(factor[:, :2], axis=0) for factor in model.factors], 1)
    assert abs(model.weights[0]) > abs(model.weights[1]) > model.weights[2] == 0


def test_imported_train_can_be_rounded():
    train = tenslet.Train.from_tensorly(tensor_train(X, [1, 5, 5, 1])).round(tol=1e-10)
    assert train.ranks == (1, 3, 3, 1)
    assert_allclose(train.to_tensor(), X, atol=1e-10)


@pytest.mark.parametrize("method", [tenslet.hooi, tenslet.l1_hooi, tenslet.cp_als])
@pytest.mark.parametrize("shape", [(9, 7, 5), (3, 3)])
def test_all_forms_of_init_are_equivalent(method, shape):
    x = generate_gaussian(default_rng(3), shape)
    model = method(x[::-1], 2, max_iter=2)
    expected = method(x, 2, init=model.factors, max_iter=1).to_tensor()
    assert not np.array_equal(method(x, 2, max_iter=1).to_tensor(), expected)
    nested_lists = [factor.tolist() for factor in model.factors]
    for init in (
        model,
        model.to_tensorly(),
        tuple(model),
        (None, tuple(model.factors)),
        nested_lists,
        [model[0], nested_lists],
    ):
        assert_array_equal(method(x, 2, init=init, max_iter=1).to_tensor(), expected)


@pytest.mark.parametrize(
    "method, peer, rank",
    [
        (tenslet.hooi, tucker, [3, 3, 3]),
        (tenslet.robust_tucker, tucker, [3, 3, 3]),
        (tenslet.cp_als, parafac, 3),
    ],
)
def test_tensorly_accepts_a_fit_as_init_and_leaves_it_unchanged(method, peer, rank):
    model = method(X, 3)
    expected = model.to_tensor()
    assert compute_relative_error(peer(X, rank, init=model, n_iter_max=1).to_tensor(), X) < 1e-6
    assert_array_equal(model.to_tensor(), expected)


@pytest.mark.parametrize("method", [tenslet.hooi, tenslet.robust_tucker, tenslet.cp_als])
def test_model_is_a_pair_that_compares_by_identity(method):
    model = method(X, 2)
    first, factors = model
    assert len(model) == 2 and model[0] is first and model[-1][2] is factors[2]
    for duplicate in copy.copy(model), dataclasses.replace(model, error=1):
        assert duplicate[0] is first and duplicate != model and len({model, duplicate, model}) == 2


@pytest.mark.parametrize("operand_shape", [(7,), (1, 7), (4, 7)])
def test_mode_product_matches_mode_dot(operand_shape, dtype):
    a, x = generate_gaussian(default_rng(4), operand_shape, dtype), X.astype(dtype)
    for mode in (1, -2):
        assert_close(tenslet.mode_product(x, a, mode), tensorly.tenalg.mode_dot(x, a, 1), dtype)


def assert_cp_reaches_tensorly(x, rank, missing, nonnegative):
    """With `nonnegative`, nothing may be missing: the peer takes no mask."""
    observed = np.where(missing, 0, x).astype(float)
    if nonnegative:
        peer = non_negative_parafac_hals(observed, rank, random_state=0)
    else:
        peer = parafac(observed, rank, mask=~missing, random_state=0)
    fit = tenslet.cp_als(np.where(missing, np.nan, x), rank, nonnegative=nonnegative)
    error, peer_error = (
        compute_relative_error(model.to_tensor()[~missing], x[~missing]) for model in (fit, peer)
    )
    assert fit.converged and error < 1.01 * peer_error
    assert fit.error == pytest.approx(error, rel=1e-3)
    assert not nonnegative or min(factor.min() for factor in fit.factors) >= 0
    return fit


@pytest.mark.parametrize("real_dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape, rank", [((12, 30, 9), 4), ((6, 7, 5, 8), 3)])
@pytest.mark.parametrize("missing_fraction, nonnegative", [(0.4, False), (0, True)])
def test_constrained_cp_reaches_tensorly(missing_fraction, nonnegative, shape, rank, real_dtype):
    rng = default_rng(5)
    x = tensorly.cp_to_tensor((None, [rng.random((size, rank)) ** 3 for size in shape]))
    x = (x + 0.05 * x.std() * rng.normal(size=shape)).astype(real_dtype)
    assert_cp_reaches_tensorly(x, rank, rng.random(shape) < missing_fraction, nonnegative)


@pytest.mark.parametrize("real_dtype", [np.float32, np.float64])
@pytest.mark.parametrize("nonnegative", [False, True])
def test_constrained_cp_resolves_the_amino_acids(load_data, nonnegative, real_dtype):
    x = load_data("amino_fluorescence").astype(real_dtype)
    emission, excitation = np.arange(250, 451), np.arange(240, 301)
    scatter = np.broadcast_to(emission[:, None] <= excitation + 10, x.shape)
    fit = assert_cp_reaches_tensorly(x, 3, scatter & (not nonnegative), nonnegative)
    assert_allclose(emission[fit.factors[1].argmax(0)], [358, 305, 286], atol=2)
