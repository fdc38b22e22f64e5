"""Properties of every routine, in every scalar type, on seeded inputs."""

import ctypes
import platform
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
import tensorly
from generators import generate_gaussian
from numpy.testing import assert_array_equal

import tenslet
from tenslet import _native

RANK = 2
# The noise is far below the tolerance, so that methods with several optima have one answer.
NOISE_STD, TOLERANCE = 1e-4, 1e-3
needs_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")


class Routine(NamedTuple):
    """`run(x, atoms)` returns an array that is homogeneous in `x`, of degree `degree`."""

    run: Callable
    order: int = 3
    degree: int = 1
    # The modes whose permutation permutes the result, on exact data. None if the result
    # depends on the order of the indices in every mode.
    symmetric_modes: tuple[int, ...] | None = (0, 1, 2)
    accepts_missing: bool = False
    # It takes real data only, and fills a gap in these problems only roughly.
    is_for_series: bool = False


def wrap_fit(method, **options):
    return Routine(lambda x, _: method(x, RANK, **options).to_tensor())


def wrap_dictionary_fit(method, **options):
    def run(x, atoms):
        return method(x, atoms, RANK, 0, **options).to_tensor()

    return Routine(run, symmetric_modes=(1, 2))


def wrap_matrix_routine(run, degree=1, symmetric_modes=(0, 1)):
    return Routine(run, 2, degree, symmetric_modes)


def wrap_pursuit(method):
    return wrap_matrix_routine(lambda x, atoms: atoms @ method(atoms, x, RANK).to_dense(), 1, ())


def truncate_svd(x, _):
    u, s, vh = tenslet.svd(x)
    return u[:, :RANK] * s[:RANK] @ vh[:RANK]


def project_onto_polar_factor(x, _):
    q = tenslet.polar(x)
    return q @ q.conj().T @ x


def solve_rank_deficient(x, atoms):
    return tenslet.lstsq(x, atoms, 0.03, return_rank=True)[0]


def compute_l1_projector(x, _):
    q = tenslet.l1_pca(x, RANK, tol=1e-6)
    return q @ q.conj().T


def project_and_reconstruct(x, _):
    fit = tenslet.hosvd(x, RANK)
    return tensorly.tucker_to_tensor((fit.project(x), fit.factors))


def fit_with_fixed_factor(x, _):
    return tenslet.hooi(x, RANK, init=tenslet.hosvd(x, RANK), fixed_factors=[1]).to_tensor()


def fit_without_first_entry(x, _):
    mask = np.zeros(np.shape(x), bool)
    mask.flat[:1] = True
    return tenslet.cp_als(x, RANK, mask=mask).to_tensor()


def clean_frames(x, _):
    return tenslet.robust_tucker(x, RANK).clean(x, 0).cleaned


def track_frames(x, _):
    tracker = tenslet.TuckerTracker(np.shape(x)[1:], RANK)
    return np.array([[tracker.update(frame).cleaned for frame in x] for _ in range(12)][-1])


def wrap_series_routine(clean):
    def run(x, _):
        mask = np.zeros(np.shape(x), bool)
        mask[10::4, :1, :1] = True
        return clean(x, mask=mask).repaired

    return Routine(run, symmetric_modes=None, is_for_series=True)


def fit_stream(x, atoms):
    stream = tenslet.JirafeStream(np.shape(x)[:2], atoms, RANK, 0)
    stream.push(np.transpose(x, (2, 0, 1)))
    weights, (first, second) = stream.result()
    return np.abs(first) * weights @ np.abs(second).T


ROUTINES = {
    "svd": wrap_matrix_routine(truncate_svd),
    "svdvals": wrap_matrix_routine(lambda x, _: np.diag(tenslet.svdvals(x))),
    "polar": wrap_matrix_routine(project_onto_polar_factor),
    "pinv": wrap_matrix_routine(lambda x, _: tenslet.pinv(x, 0.03).T, -1),
    "lstsq": wrap_matrix_routine(solve_rank_deficient, -1, ()),
    "lstsq, full rank": wrap_matrix_routine(
        lambda x, atoms: tenslet.lstsq(atoms[:, :10], x), 1, ()
    ),
    "l1_pca": wrap_matrix_routine(compute_l1_projector, 0, ()),
    "omp": wrap_pursuit(tenslet.omp),
    "somp": wrap_pursuit(tenslet.somp),
    "mode_product": Routine(lambda x, atoms: tenslet.mode_product(x, atoms.T, 0), 3, 1, (1, 2)),
    "hosvd": wrap_fit(tenslet.hosvd),
    "hosvd, tol": wrap_fit(tenslet.hosvd, tol=0.03),
    "hooi": wrap_fit(tenslet.hooi),
    "hooi, fixed factor": Routine(fit_with_fixed_factor),
    "l1_hosvd": wrap_fit(tenslet.l1_hosvd),
    "l1_hooi": wrap_fit(tenslet.l1_hooi),
    # The weighted data have no exact rank, so the local optimum depends on the order of modes.
    "reweighted_l1_hooi": wrap_fit(tenslet.reweighted_l1_hooi, max_iter=3)._replace(
        symmetric_modes=()
    ),
    "project": Routine(project_and_reconstruct),
    "robust_tucker": wrap_fit(tenslet.robust_tucker)._replace(accepts_missing=True),
    "clean": Routine(clean_frames, symmetric_modes=(1, 2), accepts_missing=True),
    "TuckerTracker": Routine(track_frames, symmetric_modes=(1, 2), accepts_missing=True),
    "clean_series": wrap_series_routine(tenslet.clean_series),
    "SeriesFilter": wrap_series_routine(
        lambda x, mask: tenslet.SeriesFilter().update_many(x, mask=mask)
    ),
    "tt_svd": wrap_fit(tenslet.tt_svd),
    "tt_svd, tol": wrap_fit(tenslet.tt_svd, tol=0.03),
    "tt_svd, small": wrap_fit(tenslet.tt_svd, small_workspace=True),
    "tt_hsvd": wrap_fit(tenslet.tt_hsvd),
    "tt_hsvd, tol": wrap_fit(tenslet.tt_hsvd, tol=0.03),
    "round": Routine(lambda x, _: tenslet.tt_svd(x).round(RANK).to_tensor()),
    "cp_als": wrap_fit(tenslet.cp_als)._replace(accepts_missing=True),
    "cp_als, masked": Routine(fit_without_first_entry, accepts_missing=True),
    "d_jirafe": wrap_dictionary_fit(tenslet.d_jirafe),
    "d_jirafe, small": wrap_dictionary_fit(tenslet.d_jirafe, small_workspace=True, polish=True),
    "d_jirafe, choose_rank": wrap_dictionary_fit(tenslet.d_jirafe, choose_rank=True),
    "d_jirafe_tri_als": wrap_dictionary_fit(tenslet.d_jirafe_tri_als),
    "JirafeStream": Routine(fit_stream, symmetric_modes=()),
}


def test_every_public_function_is_in_the_table():
    functions = {name for name in tenslet.__all__ if name.islower()}
    assert functions - ROUTINES.keys() == {
        "device_memory",
        "export_c",
        "export_rust",
        "load",
        "simd_level",
    }


def pytest_generate_tests(metafunc):
    """Pairs each routine with the scalar types that it takes."""
    if "dtype" in metafunc.fixturenames:
        cases = [
            pytest.param(routine, np.dtype(code), id=f"{name}-{np.dtype(code)}")
            for name, routine in ROUTINES.items()
            for code in ("fd" if routine.is_for_series else "fdFD")
        ]
        metafunc.parametrize("routine, dtype", cases)
    elif "routine" in metafunc.fixturenames:
        metafunc.parametrize("routine", ROUTINES.values(), ids=ROUTINES)


def generate_problem(routine, dtype, seed=0):
    """Two terms with atoms as their vectors of mode 0, and the dictionary."""
    rng = np.random.default_rng(seed)
    shape = [rng.integers(24, 40), *rng.integers(8, 20, routine.order - 1)]
    atoms = generate_gaussian(rng, (shape[0], 20), dtype)
    factors = [generate_gaussian(rng, (size, RANK), dtype) for size in shape[1:]]
    x = tensorly.cp_to_tensor((None, [atoms[:, [3, 11]], *factors]))
    return x + NOISE_STD * generate_gaussian(rng, shape, dtype), atoms


def generate_problems(routine, dtype):
    return (generate_problem(routine, dtype, seed) for seed in range(3))


def assert_near(actual, expected):
    assert actual.shape == expected.shape
    assert np.linalg.norm(actual - expected) <= TOLERANCE * np.linalg.norm(expected)


@pytest.mark.parametrize("exponent", [-0.85, 0.01, 0.85], ids=["tiny", "near 1", "huge"])
def test_scaling_the_input_scales_the_result(routine, dtype, exponent):
    scale = float(np.finfo(dtype).max) ** exponent
    for x, atoms in generate_problems(routine, dtype):
        actual = routine.run(x * scale, atoms).astype(complex) / scale**routine.degree
        assert_near(actual, routine.run(x, atoms))


def test_permuting_modes_permutes_the_result(routine, dtype):
    if routine.symmetric_modes is None:
        pytest.skip("depends on the order of frames and of series")
    modes = np.arange(routine.order)
    modes[list(routine.symmetric_modes)] = np.roll(routine.symmetric_modes, 1)
    for x, atoms in generate_problems(routine, dtype):
        expected = routine.run(x, atoms)
        if routine.symmetric_modes:
            assert_near(routine.run(x.transpose(modes).copy(), atoms), expected.transpose(modes))
        else:
            # With no symmetric modes, the indices of mode 0 can still be permuted.
            indices = np.random.default_rng(0).permutation(len(x))
            actual = routine.run(x[indices], atoms[indices])
            assert_near(np.sort(abs(actual), None), np.sort(abs(expected), None))


def copy_read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def copy_unaligned(x):
    records = np.zeros(x.shape, [("flag", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


def copy_with_fractional_strides(x):
    """A complex entry is aligned, but its stride is one and a half elements."""
    records = np.zeros(x.shape, [("padding", x.real.dtype), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


LAYOUTS = [
    np.asfortranarray,
    lambda x: np.moveaxis(np.moveaxis(x, 0, -1).copy(), -1, 0),
    lambda x: x.repeat(2, 0).repeat(3, -1)[::2, ..., 1::3],
    lambda x: x[::-1, ..., ::-1].copy()[::-1, ..., ::-1],
    lambda x: x.astype(x.dtype.newbyteorder()),
    copy_read_only,
    copy_unaligned,
    copy_with_fractional_strides,
]


def test_result_does_not_depend_on_the_memory_layout(routine, dtype, tmp_path):
    def copy_memory_mapped(x):
        np.save(path := tmp_path / f"{id(x)}.npy", x)
        return np.load(path, mmap_mode="r")

    x, atoms = generate_problem(routine, dtype)
    expected = routine.run(x, atoms)
    for convert in [*LAYOUTS, copy_memory_mapped]:
        assert_near(routine.run(convert(x), convert(atoms)), expected)
    assert_near(routine.run(x.tolist(), atoms), expected)


def test_integer_and_broadcast_arrays_match_their_copies(routine):
    x, atoms = generate_problem(routine, np.float64)
    integers = np.round(1000 * x).astype(np.int16)
    assert_near(routine.run(integers, atoms), routine.run(integers.astype(float), atoms))
    if routine.degree != 0:
        repeated = np.broadcast_to(x[..., :1], x.shape)
        assert_near(routine.run(repeated, atoms), routine.run(repeated.copy(), atoms))


def test_each_simd_level_matches_the_scalar_path(routine, dtype, simd_levels):
    for x, atoms in generate_problems(routine, dtype):
        _native.limit_simd("scalar")
        assert tenslet.simd_level() == "scalar"
        expected = routine.run(x, atoms)
        for level in simd_levels[1:]:
            if _native.limit_simd(level) == level:
                assert_near(routine.run(x, atoms), expected)


@needs_glibc
def test_result_does_not_depend_on_uninitialised_buffers(routine, dtype):
    # With M_PERTURB, malloc fills memory with the complement of the low byte: here NaN, or zero.
    mallopt, m_perturb = ctypes.CDLL(None).mallopt, -6
    for x, atoms in generate_problems(routine, dtype):
        input_bytes, results = x.tobytes() + atoms.tobytes(), []
        try:
            for value in (0x100, 0xFF):
                assert mallopt(m_perturb, value)
                results.append(routine.run(x, atoms))
        finally:
            mallopt(m_perturb, 0)
        assert np.isfinite(results[0]).all()
        assert_array_equal(*results)
        assert x.tobytes() + atoms.tobytes() == input_bytes


# FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW
TRAPPED_FLAGS = {"x86_64": 0b1101, "aarch64": 0b0111}.get(platform.machine())


@needs_glibc
@pytest.mark.skipif(TRAPPED_FLAGS is None, reason="needs the values of the exception flags")
def test_valid_input_raises_no_floating_point_exception(routine, dtype, monkeypatch):
    """NumPy resets the flags, so they are read directly after each call of the extension."""
    libm, raised_flags = ctypes.CDLL("libm.so.6"), []

    def record_flags(function):
        def call(*arguments):
            libm.feclearexcept(TRAPPED_FLAGS)
            result = function(*arguments)
            raised_flags.append(libm.fetestexcept(TRAPPED_FLAGS))
            return result

        return call

    for name, function in list(vars(_native).items()):
        if callable(function):
            monkeypatch.setattr(_native, name, record_flags(function))
    for x, atoms in generate_problems(routine, dtype):
        with np.errstate(invalid="raise", divide="raise", over="raise"):
            routine.run(x, atoms)
    assert set(raised_flags) == {0}


def test_non_finite_or_masked_entry_is_refused_or_missing(routine, dtype):
    x, atoms = generate_problem(routine, dtype)
    values = [np.nan, -np.inf, *[complex(1, np.nan), complex(1, np.inf)] * (dtype.kind == "c")]
    for value in [*values, np.ma.masked]:
        corrupted = np.ma.array(x, copy=True) if value is np.ma.masked else x.copy()
        corrupted[(5,) * x.ndim] = value
        if routine.is_for_series:
            gapped = np.ma.masked_invalid(corrupted).filled(np.nan)
            assert_near(routine.run(corrupted, atoms), routine.run(gapped, atoms))
        elif routine.accepts_missing:
            assert_near(routine.run(corrupted, atoms), x)
        else:
            with pytest.raises(ValueError, match="contains NaN or infinity|has masked entries"):
                routine.run(corrupted, atoms)


def test_zero_input_gives_zero(routine, dtype):
    x, atoms = generate_problem(routine, dtype)
    actual = routine.run(np.zeros_like(x), atoms)
    assert np.isclose(np.trace(actual), RANK) if routine.degree == 0 else not actual.any()


def test_empty_mode_is_named(routine, dtype):
    x, atoms = generate_problem(routine, dtype)
    with pytest.raises(ValueError, match=r"mode \d has size 0"):
        routine.run(x[:, :0], atoms)
