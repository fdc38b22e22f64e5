"""A stream owns its state: under copying, read-only buffers, errors and threads."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from generators import generate_gaussian
from numpy.random import default_rng

import tenslet

# Large enough that an update releases the GIL.
FRAMES = generate_gaussian(default_rng(0), (3, 32, 24), np.complex64)
STREAM_FACTORIES = {
    "TuckerTracker": lambda: tenslet.TuckerTracker(FRAMES.shape[1:], 2),
    "JirafeStream": lambda: tenslet.JirafeStream(FRAMES.shape[1:], tenslet.Harmonic(64), 2, 0),
    "SeriesFilter": tenslet.SeriesFilter,
}


@pytest.fixture(params=STREAM_FACTORIES)
def stream(request):
    stream = STREAM_FACTORIES[request.param]()
    add_frame(stream, FRAMES[0])
    return stream


def add_frame(stream, frame):
    """Returns the bytes of the new state."""
    frame = frame.real if isinstance(stream, tenslet.SeriesFilter) else frame
    (stream.push if isinstance(stream, tenslet.JirafeStream) else stream.update)(frame)
    return stream.state.tobytes()


def read_model(stream):
    if isinstance(stream, tenslet.SeriesFilter):
        return stream.state
    return stream.factors if isinstance(stream, tenslet.TuckerTracker) else stream.result().factors


def copy_through_shared_buffers(stream):
    buffers = []
    return pickle.loads(pickle.dumps(stream, 5, buffer_callback=buffers.append), buffers=buffers)


@pytest.mark.parametrize("copy_stream", [copy.copy, copy.deepcopy, copy_through_shared_buffers])
def test_copy_is_independent(stream, copy_stream):
    duplicate, initial_state = copy_stream(stream), stream.state.tobytes()
    assert not np.shares_memory(duplicate.state, stream.state)
    next_state = add_frame(duplicate, FRAMES[1])
    assert stream.state.tobytes() == initial_state != next_state
    assert add_frame(stream, FRAMES[1]) == next_state


@pytest.mark.parametrize("mmap_mode", ["r", "r+"])
def test_assigned_buffer_is_not_written(stream, mmap_mode, tmp_path):
    np.save(path := tmp_path / "state.npy", stream.state)
    stored, expected_state = path.read_bytes(), add_frame(stream, FRAMES[1])
    stream.state = np.load(path, mmap_mode)
    read_model(stream)
    assert add_frame(stream, FRAMES[1]) == expected_state
    assert path.read_bytes() == stored


def test_immutable_pickle_buffers_are_not_written(stream):
    buffers = []
    payload = pickle.dumps(stream, 5, buffer_callback=buffers.append)
    immutable = [bytes(buffer) for buffer in buffers]
    expected = [bytearray(buffer) for buffer in buffers]
    next_state = add_frame(pickle.loads(payload, buffers=immutable), FRAMES[1])
    assert immutable and immutable == expected
    assert next_state == add_frame(stream, FRAMES[1])


def test_refused_frame_leaves_the_state(stream):
    expected = stream.state.tobytes()
    with pytest.raises(ValueError, match=r"has size 23, not 24|\(32, 23\), not \(32, 24\)"):
        add_frame(stream, FRAMES[1, :, 1:])
    assert stream.state.tobytes() == expected


def test_concurrent_updates_are_serialized(stream):
    """All updates add the same frame, so their order does not matter and a lost one shows."""
    sequential = copy.copy(stream)
    for _ in range(120):
        expected_state = add_frame(sequential, FRAMES[1])

    def update_and_read(_):
        add_frame(stream, FRAMES[1])
        read_model(stream)
        read_model(copy.copy(stream))

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(update_and_read, range(120)))
    assert stream.state.tobytes() == expected_state


def test_streams_can_merge_each_other_concurrently():
    first, second = (STREAM_FACTORIES["JirafeStream"]() for _ in range(2))
    tone = np.outer(np.exp(2j * np.pi * np.arange(32) * 5 / 64), np.ones(24))
    first.push(tone)
    second.push(tone)
    with ThreadPoolExecutor(2) as executor:
        list(executor.map(tenslet.JirafeStream.merge, [first, second] * 10, [second, first] * 10))
    assert first.result().support[0] == second.result().support[0] == 5
    with pytest.raises(ValueError, match="other: buffer overlaps"):
        first.merge(first)


def test_progress_callback_can_update_the_stream():
    stream = STREAM_FACTORIES["JirafeStream"]()
    initial_state, expected = add_frame(stream, FRAMES), stream.result()
    actual = stream.result(progress=lambda *_: stream.push(FRAMES[0]))
    assert np.array_equal(actual.weights, expected.weights)
    assert stream.state.tobytes() != initial_state
