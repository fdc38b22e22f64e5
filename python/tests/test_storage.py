"""`save` and `load`."""

import contextlib
import dataclasses
import io
import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from generators import generate_gaussian
from numpy.random import default_rng
from numpy.testing import assert_allclose

import tenslet

X = generate_gaussian(default_rng(0), (8, 6, 5), np.complex64)


def create_tracker():
    tracker = tenslet.TuckerTracker((6, 5), 2, memory=7)
    tracker.update(X[0])
    return tracker


def create_jirafe_stream(dictionary):
    stream = tenslet.JirafeStream((6, 5), dictionary, 2, 0, memory=9)
    stream.push(X)
    return stream


MODEL_FACTORIES = {
    "TuckerFit": lambda: tenslet.hooi(X, 2),
    "RobustFit": lambda: tenslet.robust_tucker(X, 2),
    "CpFit": lambda: tenslet.d_jirafe(X, tenslet.Harmonic(16), 2, 0),
    "empty CpFit": lambda: tenslet.d_jirafe(0 * X, tenslet.Harmonic(16), 2, 0, choose_rank=True),
    "Train": lambda: tenslet.Train(tenslet.tt_svd(X).cores, np.nan),
    "TuckerTracker": create_tracker,
    "unstarted TuckerTracker": lambda: tenslet.TuckerTracker((6, 5), 2),
    "harmonic JirafeStream": lambda: create_jirafe_stream(tenslet.Harmonic(16)),
    "JirafeStream": lambda: create_jirafe_stream(np.eye(6)),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tenslet"


def describe_value(value):
    """Equal only for values of equal types and bits."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, list | tuple):
        return type(value), [describe_value(item) for item in value]
    return type(value), repr(value)


def describe_model(model):
    attributes = vars(model).items()
    return type(model), {name: describe_value(item) for name, item in attributes if name != "_lock"}


@pytest.mark.parametrize("name", MODEL_FACTORIES)
def test_loaded_model_has_the_same_attributes(name, path):
    model = MODEL_FACTORIES[name]()
    model.save(path)
    assert describe_model(type(model).load(str(path))) == describe_model(model)
    assert os.listdir(path.parent) == [path.name]


def test_files_of_format_version_1_load():
    paths = sorted((Path(__file__).parent / "data/format_1").iterdir())
    assert [type(tenslet.load(path)).__name__ for path in paths] == [path.stem for path in paths]
    # All but the SeriesModel hold an exact model of this tensor, or of its slabs.
    expected = np.einsum("i,j,k", [1, 2, 3], [1, 1j, -1, -1j], [2, 1])
    models = {path.stem: tenslet.load(path) for path in paths}
    for name in "TuckerFit", "RobustFit", "CpFit", "Train":
        assert_allclose(models[name].to_tensor(), expected, atol=1e-4)
    assert_allclose(models["TuckerTracker"].update(expected[1]).cleaned, expected[1], atol=1e-3)
    assert list(models["JirafeStream"].result().frequencies) == [0.25]
    series_model = models["SeriesModel"]
    assert (series_model.columns[2], series_model.frequency) == (("cellar", "t"), "5min")


def test_failed_save_leaves_the_previous_file(path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    path.write_bytes(b"previous")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space left.*model.tenslet"):
        tenslet.hosvd(X, 2).save(path)
    with pytest.raises(FileNotFoundError, match="absent/model"):
        tenslet.hosvd(X, 2).save(path.parent / "absent/model")
    assert path.read_bytes() == b"previous" and os.listdir(path.parent) == [path.name]


def test_save_keeps_a_symbolic_link_and_the_permissions(path):
    path.touch(0o600)
    (link := path.with_name("link")).symlink_to(path)
    tenslet.hosvd(X, 2).save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert tenslet.load(path).ranks == (2, 2, 2)


def test_damaged_file_is_refused_or_loads_unchanged(path):
    model = tenslet.Train([np.ones((1, 2, 1))])
    model.save(path)
    content = path.read_bytes()
    for index in range(len(content)):
        path.write_bytes(content[:index])
        with pytest.raises(ValueError, match="model.tenslet: is damaged"):
            tenslet.load(path)
        # Fields such as a member's date do not affect the content.
        flipped = bytes([content[index] ^ 1 << index % 8])
        path.write_bytes(content[:index] + flipped + content[index + 1 :])
        with contextlib.suppress(ValueError):
            assert describe_model(tenslet.load(path)) == describe_model(model)


def replace_member(path, name, convert):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, convert(content) if member == name else content)


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"version": 2, "written_by": "9.0"}, "format version 2, from Tenslet 9.0.*upgrade"),
        ({"class": "FutureFit"}, "holds a FutureFit.*upgrade"),
        ({"format": "other"}, "is not a Tenslet model: its format is 'other'"),
        ({"fields": {}}, "is damaged.*'core'"),
    ],
)
def test_unreadable_header_is_explained(changes, message, path):
    tenslet.hosvd(X, 2).save(path)
    replace_member(path, "model.json", lambda text: json.dumps(json.loads(text) | changes))
    with pytest.raises(ValueError, match=message):
        tenslet.load(path)


def test_pickles_and_other_classes_are_refused(path):
    fit = tenslet.hosvd(X, 2)
    fit.save(path)
    with pytest.raises(ValueError, match="holds a TuckerFit, not a Train"):
        tenslet.Train.load(path)
    np.save(buffer := io.BytesIO(), np.array([{}]))
    replace_member(path, "core.npy", lambda _: buffer.getvalue())
    with pytest.raises(ValueError, match="Object arrays cannot be loaded"):
        tenslet.load(path)
    with pytest.raises(ValueError, match="Object arrays cannot be saved"):
        dataclasses.replace(fit, core=np.array([{}])).save(path)
    path.write_bytes(pickle.dumps(fit))
    with pytest.raises(ValueError, match="is not a Tenslet model"):
        tenslet.load(path)
