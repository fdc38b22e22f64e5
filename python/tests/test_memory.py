"""The memory that calls allocate, and the memory that `device_memory` predicts."""

import numpy as np
import pytest
from generators import generate_gaussian, generate_tucker_tensor
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from oracles import measure_peak_bytes

import tenslet

X = generate_gaussian(default_rng(0), (200, 30, 20), np.float32)
MATRIX = X.reshape(400, 300)


def count_bytes(arrays):
    return arrays.nbytes if isinstance(arrays, np.ndarray) else sum(map(count_bytes, arrays))


@pytest.mark.parametrize(
    "method, arguments",
    [
        (tenslet.svd, [MATRIX]),
        (tenslet.polar, [MATRIX]),
        (tenslet.pinv, [MATRIX]),
        (tenslet.hosvd, [X, (5, 4, 3)]),
        (tenslet.l1_hooi, [X, 3]),
        (tenslet.tt_svd, [X, 4]),
        (tenslet.tt_hsvd, [X, 4]),
        (tenslet.cp_als, [X, 2]),
    ],
)
def test_device_memory_matches_the_allocations_of_a_call(method, arguments):
    memory = tenslet.device_memory(method, arguments[0].shape, *arguments[1:])
    assert memory.output_bytes == count_bytes(method(*arguments))
    assert memory.workspace_bytes == 4 * memory.workspace
    # The factors of a model are copied out of one buffer.
    excess = measure_peak_bytes(lambda: method(*arguments)) - memory.workspace_bytes
    assert memory.output_bytes <= excess <= 2 * memory.output_bytes + 4096


def test_device_memory_matches_the_state_of_a_stream(dtype):
    tracker = tenslet.TuckerTracker((8, 6), 2, dtype=dtype)
    stream = tenslet.JirafeStream((8, 6), np.eye(8), 2, 0, dtype=dtype)
    for instance in tracker, stream:
        memory = tenslet.device_memory(type(instance), (8, 6), 2, dtype, stored_atoms=8)
        assert memory.state_bytes == instance.state.nbytes


def test_device_memory_matches_the_state_of_a_filter():
    state = tenslet.SeriesFilter((8, 6), dtype="f").state
    assert tenslet.device_memory(tenslet.SeriesFilter, (8, 6)).state_bytes == state.nbytes


def test_device_memory_matches_a_series_model():
    memory, result = (
        tenslet.device_memory("clean_series", (4, 50), mode=1),
        tenslet.clean_series(MATRIX[:4, :50], 1),
    )
    assert memory.state_bytes == result.model.parameters.nbytes
    assert memory.output_bytes == result.repaired.nbytes


def test_device_memory_covers_every_routine():
    with pytest.raises(ValueError, match="is not one of") as error:
        tenslet.device_memory("", [1])
    functions = {name for name in tenslet.__all__ if name.islower()}
    unlisted = functions - set(str(error.value).replace(",", "").split())
    assert unlisted == {
        "device_memory",
        "export_c",
        "export_rust",
        "load",
        "mode_product",
        "simd_level",
        "svdvals",
    }


@pytest.mark.parametrize("method", [tenslet.hosvd, tenslet.tt_svd, tenslet.tt_hsvd])
@pytest.mark.parametrize("shape", [(60_000, 5, 2), (5, 60_000, 2), (5, 2, 60_000)])
def test_tolerance_needs_memory_linear_in_the_entries(method, shape):
    x = generate_gaussian(default_rng(1), shape)
    assert measure_peak_bytes(lambda: method(x, tol=0.1)) < 10 * x.nbytes


@pytest.mark.parametrize("method", [tenslet.omp, tenslet.somp])
def test_pursuit_to_a_tolerance_does_not_square_the_length(method):
    signal = np.exp(2j * np.pi * np.arange(5000) / 8)
    peak = measure_peak_bytes(lambda: method(tenslet.Harmonic(len(signal)), signal, tol=0.1))
    assert peak < len(signal) * signal.nbytes / 16


def test_rounding_needs_memory_linear_in_the_cores():
    rng = default_rng(2)
    cores = [generate_gaussian(rng, shape) for shape in [(1, 50_000, 3), (3, 50_000, 2), (2, 9, 1)]]
    assert measure_peak_bytes(lambda: tenslet.Train(cores).round(tol=0.1)) < 10 * count_bytes(cores)


@pytest.mark.parametrize("method", [tenslet.omp, tenslet.somp])
def test_growing_the_cap_does_not_change_a_pursuit(method):
    """40 atoms of length 32,000 exceed the first allocation."""
    rng = default_rng(3)
    spectrum = np.zeros(50, complex)
    spectrum[rng.permutation(50)[:40]] = 1 + rng.random(40)
    signal = np.tile(np.fft.ifft(spectrum), 640)
    actual = method(tenslet.Harmonic(50), signal, tol=1e-6)
    expected = method(tenslet.Harmonic(50), signal, 40)
    assert actual.stopped_by == "tol"
    assert_array_equal(actual.support, expected.support)
    assert_allclose(actual.to_dense(), spectrum / 50, atol=1e-12)


@pytest.mark.parametrize("method", [tenslet.hosvd, tenslet.tt_svd])
def test_growing_the_cap_finds_a_high_rank(method):
    x = generate_tucker_tensor(default_rng(4), (600, 600), (560, 560), noise_std=0)
    model = method(x, tol=1e-9)
    assert model.converged and max(model.ranks) == 560
    assert_allclose(model.to_tensor(), x, atol=1e-8)
