"""Pickles and names of release 0.1.0."""

import pickle
import tomllib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import compute_relative_error

import tenslet

TEST_DIRECTORY = Path(__file__).parent


@pytest.fixture(params=["as stored", "pickled again"])
def release(request):
    """One object of each class, and plain arrays of what release 0.1.0 computed from them.

    That release wrote the file, from synthetic data. Its streams have state layout 1.
    """
    objects = pickle.loads((TEST_DIRECTORY / "data/release_0_1_0.pickle").read_bytes())
    return objects if request.param == "as stored" else pickle.loads(pickle.dumps(objects))


@pytest.mark.parametrize("name", ["TuckerFit", "RobustFit", "CpFit", "Train"])
def test_stored_model_gives_its_tensor(release, name):
    model, expected = release[name]
    assert type(model) is getattr(tenslet, name)
    assert_allclose(model.to_tensor(), expected, atol=1e-5)
    assert_allclose(model.to_tensorly().to_tensor(), expected, atol=1e-5)
    assert model[0] is next(iter(model))


def test_stored_robust_fit_cleans_a_frame(release):
    fit, tensor = release["RobustFit"]
    assert_allclose(fit.clean(tensor[3], 0).cleaned, tensor[3], atol=1e-2)


def test_stored_records_keep_their_fields(release):
    code, expected = release["SparseCode"]
    assert_array_equal(code.to_dense(), expected)
    for name in "Cleaned", "Harmonic", "Memory", "Noise", "Tracked":
        record, fields = release[name]
        assert type(record) is getattr(tenslet, name)
        for field, value in fields.items():
            assert_array_equal(getattr(record, field), value)


def test_stored_tracker_resumes(release):
    tracker, (expected_factors, next_frame) = release["TuckerTracker"]
    for actual, expected in zip(tracker.factors, expected_factors, strict=True):
        assert_allclose(actual, expected, atol=1e-6)
    result = tracker.update(next_frame)
    assert result.verdict == "usual" and compute_relative_error(result.cleaned, next_frame) < 0.05


def test_stored_jirafe_stream_resumes(release):
    stream, (support, weights, blocks) = release["JirafeStream"]
    assert_array_equal(stream.result().support, support)
    assert_allclose(abs(stream.result().weights), abs(weights), 1e-3)
    stream.push(blocks)
    assert_allclose(abs(stream.result().weights), abs(weights) * 2**0.5, 1e-2)


def test_stored_stream_without_data_starts(release):
    tracker = release["unstarted TuckerTracker"]
    assert tracker.state is None
    assert tracker.update(np.ones(tracker.frame_shape, "f")).cleaned.dtype == np.float32


def test_streams_in_the_data_directory_resume(data_directory):
    directory = data_directory / "stored-66aef62"
    streams = pickle.loads((directory / "streams.pickle").read_bytes())
    with np.load(directory / "states.npz") as states, np.load(directory / "expected.npz") as stored:
        next_frames, expected = states["next_frames"], dict(stored)
    assert len(streams) == 6
    for name, stream in streams.items():
        if isinstance(stream, tenslet.JirafeStream):
            fit = stream.result()
            assert_array_equal(np.sort(fit.support), expected[f"{name}_support"])
            assert_allclose(np.sort(abs(fit.weights)), expected[f"{name}_weights"], 1e-3)
            continue
        for mode, factor in enumerate(stream.factors):
            assert_allclose(factor, expected[f"{name}_factor{mode}"], atol=1e-6)
        for frame in next_frames:
            assert compute_relative_error(stream.update(frame).cleaned, frame) < 0.05


def test_released_names_are_exported(release):
    assert set(release["__all__"]) <= set(tenslet.__all__) <= set(vars(tenslet))


def test_version_is_that_of_the_core():
    manifest = tomllib.loads((TEST_DIRECTORY.parents[1] / "Cargo.toml").read_text())
    assert tenslet.__version__ == manifest["workspace"]["package"]["version"]
