"""The matrix routines, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.linalg
from generators import generate_gaussian
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_close
from scipy.spatial.transform import Rotation

import tenslet


@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (3, 7), (50, 30)])
def test_results_match_lapack(dtype, shape):
    rng = default_rng(0)
    a, b = generate_gaussian(rng, shape, dtype), generate_gaussian(rng, (shape[0], 2), dtype)
    u, s, vh = tenslet.svd(a)
    assert_close(s, np.linalg.svd(a, compute_uv=False), a.real.dtype)
    assert_close(u * s @ vh, a, dtype)
    assert_array_equal(tenslet.svdvals(a), s)
    assert_close(tenslet.polar(a), scipy.linalg.polar(a)[0], dtype)
    assert_close(tenslet.pinv(a), np.linalg.pinv(a), dtype)
    assert_close(tenslet.lstsq(a, b), np.linalg.lstsq(a, b)[0], dtype)
    assert_close(tenslet.lstsq(a, b[:, 0]), np.linalg.lstsq(a, b[:, 0])[0], dtype)


def test_svd_has_the_field_names_of_numpy():
    result = tenslet.svd([[3, 0], [0, -4], [0, 0]])
    assert result._fields == np.linalg.svd(np.eye(2))._fields
    assert_allclose(result.S, [4, 3])
    assert_allclose(result.U * result.S @ result.Vh, [[3, 0], [0, -4], [0, 0]])


def test_lstsq_reports_rank_deficiency():
    """A sphere fit to points on a horizontal circle cannot determine the height of the centre."""
    angles = np.linspace(0, 6, 60)
    points = np.stack([12 + 30 * np.cos(angles), 30 * np.sin(angles) - 7, np.full(60, 41)], axis=1)
    a, b = np.column_stack([2 * points, np.ones(60)]), (points**2).sum(axis=1)
    with pytest.warns(np.exceptions.RankWarning, match=r"\(60, 4\) but rank 3") as warnings:
        x = tenslet.lstsq(a, b)
    assert warnings[0].filename == __file__
    assert_allclose(x, np.linalg.lstsq(a, b)[0], rtol=1e-8)

    same_x, rank = tenslet.lstsq(a, b, return_rank=True)
    assert rank == 3 and np.array_equal(same_x, x)
    assert tenslet.lstsq(a[:, :3], b, return_rank=True)[1] == 3


def test_lstsq_is_insensitive_to_column_scales():
    counts = np.arange(0, 4096, 100, dtype=np.float32)
    coefficients = [3e-6, 0.02, -25]
    a = np.vander(counts, 3).astype(np.float32)
    assert_allclose(tenslet.lstsq(a, (a @ coefficients).astype(np.float32)), coefficients, 1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_proper_polar_factor_aligns_coplanar_points(seed):
    rng = default_rng(seed)
    expected = Rotation.random(rng=rng).as_matrix()
    points = rng.standard_normal((3, 10)) * [[1], [1], [0]]
    assert_allclose(tenslet.polar(expected @ points @ points.T, proper=True), expected, atol=1e-12)


def test_l1_pca_is_a_fixed_point():
    a = generate_gaussian(default_rng(4), (6, 90))
    q = tenslet.l1_pca(a, 2)
    assert_allclose(q, scipy.linalg.polar(a @ np.sign(a.T @ q))[0], atol=1e-12)
    assert_allclose(tenslet.l1_pca(a, 2, init=q), q, atol=1e-12)


def test_l1_pca_warns_only_if_it_misses_a_tolerance():
    a = generate_gaussian(default_rng(4), (6, 90))
    with pytest.warns(RuntimeWarning, match="l1_pca did not converge"):
        expected = tenslet.l1_pca(a, 2, max_iter=1)
    assert_array_equal(tenslet.l1_pca(a, 2, max_iter=1, tol=0), expected)
