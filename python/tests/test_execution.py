"""Progress callbacks, signals and threads."""

import contextlib
import functools
import multiprocessing
import signal
import sys
import threading

import numpy as np
import pytest
from generators import generate_gaussian
from numpy.random import default_rng

import tenslet

X = generate_gaussian(default_rng(0), (20, 20, 20))
UNBOUNDED = {"max_iter": 10**9, "tol": 0}
needs_timer = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs setitimer")


@contextlib.contextmanager
def call_on_third_signal(function):
    """Sends a signal every 20 ms of CPU time.

    Pending signals coalesce. So the handler of a call that never checks for them runs at most
    once before it and once after it, and a third run proves a check from inside the call.
    """
    run_count = 0

    def handle_signal(*_):
        nonlocal run_count
        run_count += 1
        if run_count == 3:
            function()

    previous_handler = signal.signal(signal.SIGVTALRM, handle_signal)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02, 0.02)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)


def raise_keyboard_interrupt():
    raise KeyboardInterrupt


@functools.cache
def get_large_matrix():
    return generate_gaussian(default_rng(1), (4000, 4000))


def repeat_row(a, count):
    return np.broadcast_to(a[0], (count, a.shape[1]))


def build_large_train(a):
    return tenslet.Train([a[None], a[:, None], a[..., None]])


# Each takes seconds or more on the large matrix, unless it is interrupted.
LONG_CALLS = {
    "svd": tenslet.svd,
    "svdvals": tenslet.svdvals,
    "polar": tenslet.polar,
    "pinv": tenslet.pinv,
    "lstsq": lambda a: tenslet.lstsq(a, a),
    "l1_pca": lambda a: tenslet.l1_pca(a, 3000),
    "mode_product": lambda a: tenslet.mode_product(
        repeat_row(a, 50_000), repeat_row(a, 50_000).T, 0
    ),
    "hosvd": lambda a: tenslet.hosvd(a, 3000),
    "hosvd to a tolerance": lambda a: tenslet.hosvd(a, tol=0.1),
    "hooi": lambda a: tenslet.hooi(a, 3000),
    "tiny hooi": lambda a: tenslet.hooi(a[:2, :2], 1, **UNBOUNDED),
    "l1_hooi": lambda _: tenslet.l1_hooi(X, 3, **UNBOUNDED),
    "reweighted_l1_hooi": lambda _: tenslet.reweighted_l1_hooi(X, 3, **UNBOUNDED),
    "robust_tucker": lambda a: tenslet.robust_tucker(a, 1000),
    "clean_series": lambda a: tenslet.clean_series(a[:, :1000]),
    "SeriesFilter": lambda a: tenslet.SeriesFilter().update_many(a),
    "tt_hsvd": lambda a: tenslet.tt_hsvd(a, 3000),
    "tt_svd": lambda a: tenslet.tt_svd(a, 3000),
    "tt_svd with a small workspace": lambda a: tenslet.tt_svd(a, 3000, small_workspace=True),
    "round": lambda a: build_large_train(a[:2500, :2500]).round(tol=0.1),
    "omp": lambda a: tenslet.omp(a[:256], a[256:512], 200),
    "somp": lambda a: tenslet.somp(a, a, 2000),
    "cp_als": lambda _: tenslet.cp_als(X, 3, **UNBOUNDED),
    "d_jirafe": lambda a: tenslet.d_jirafe(a.reshape(100, 400, 400), a[:100], 200, 0),
}


@needs_timer
@pytest.mark.parametrize("name", LONG_CALLS)
def test_long_call_is_interrupted(name):
    a = get_large_matrix()
    with pytest.raises(KeyboardInterrupt), call_on_third_signal(raise_keyboard_interrupt):
        LONG_CALLS[name](a)


@pytest.fixture(params=["TuckerTracker", "JirafeStream"])
def long_update(request):
    """A stream, and a function that updates it for a long time."""
    if request.param == "TuckerTracker":
        frame = get_large_matrix()[:2000].reshape(200, 200, 200)
        tracker = tenslet.TuckerTracker(frame.shape, 180, dtype=float)
        return tracker, lambda: tracker.update(frame)
    stream = tenslet.JirafeStream((20, 20), np.eye(20), 3, 0, dtype=float)
    return stream, lambda: stream.push(np.broadcast_to(X, (100_000, *X.shape)))


@needs_timer
def test_interrupted_update_leaves_the_previous_state(long_update):
    stream, update = long_update
    expected = stream.state.tobytes()
    with pytest.raises(KeyboardInterrupt), call_on_third_signal(raise_keyboard_interrupt):
        update()
    assert stream.state.tobytes() == expected


@needs_timer
def test_update_from_a_signal_handler_does_not_deadlock():
    stream = tenslet.JirafeStream((20, 20), np.eye(20), 3, 0)

    def push_and_interrupt():
        stream.push(np.outer(np.eye(20)[7], np.ones(20)))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), call_on_third_signal(push_and_interrupt):
        stream.push(np.broadcast_to(X, (100_000, *X.shape)))
    assert stream.result().support[0] == 7


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_process_forked_from_a_worker_thread_is_interrupted():
    def interrupt_fit():
        with pytest.raises(KeyboardInterrupt), call_on_third_signal(raise_keyboard_interrupt):
            tenslet.hooi(X, 3, max_iter=10**6, tol=0)

    def fit_and_fork():
        tenslet.hooi(X, 3)
        child.start()

    child = multiprocessing.get_context("fork").Process(target=interrupt_fit)
    worker = threading.Thread(target=fit_and_fork)
    worker.start()
    worker.join()
    child.join()
    assert child.exitcode == 0


def test_exception_in_a_callback_stops_a_fit():
    with pytest.raises(ZeroDivisionError):
        tenslet.l1_hooi(X, 3, **UNBOUNDED, progress=lambda iteration, _: 1 / (3 - iteration))


def test_progress_bar_counts_sweeps(capsys):
    assert tenslet.hooi(X, 3, max_iter=7, tol=0, progress=True).iterations == 7
    assert "7/7" in capsys.readouterr().err


@pytest.mark.parametrize(
    "call",
    [lambda: tenslet.hooi(X, 3, max_iter=100, tol=0), lambda: tenslet.svd(X.reshape(80, 100))],
)
def test_call_releases_the_gil(call):
    """With no forced switches, the main thread runs only when the worker releases the GIL."""
    is_stopped, call_count, max_call_count = False, 0, 1000

    def run_calls():
        nonlocal call_count
        while not is_stopped and call_count < max_call_count:
            call()
            call_count += 1

    worker, switch_interval = threading.Thread(target=run_calls), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        worker.start()
        is_stopped = True
        worker.join()
    finally:
        sys.setswitchinterval(switch_interval)
    assert call_count < max_call_count
