"""Times several implementations of one computation in the same run."""

import os
import time
import warnings
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from cases import Array
from threadpoolctl import threadpool_limits

Call = Callable[[], object]
# Takes one sample, and returns its mean microseconds per call.
Sampler = Callable[[], float]

SAMPLE_SECONDS = 0.01
# A call that exceeds this time, or this multiple of the first sampler's, is sampled once.
MAX_RESAMPLED_MICROSECONDS, MAX_RESAMPLED_RATIO = 2e5, 20


def configure_process() -> None:
    """Pins this process and its children to one core, so that load affects them equally."""
    warnings.simplefilter("ignore")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    threadpool_limits(1)


def measure_microseconds(call: Call) -> float:
    start, call_count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < SAMPLE_SECONDS:
        call()
        call_count += 1
    return 1e6 * elapsed / call_count


def create_sampler(call: Call) -> Sampler:
    return partial(measure_microseconds, call)


def measure_interleaved(samplers: Mapping[str, Sampler], sample_count: int) -> dict[str, float]:
    """Returns each sampler's minimum. Interleaving spreads a change in load over all of them."""
    min_times = {name: sampler() for name, sampler in samplers.items()}
    first_time = next(iter(min_times.values()))
    max_time = MAX_RESAMPLED_MICROSECONDS
    limit = max(max_time / 10, min(max_time, MAX_RESAMPLED_RATIO * first_time))
    for _ in range(sample_count - 1):
        for name, sampler in samplers.items():
            if min_times[name] < limit:
                min_times[name] = min(min_times[name], sampler())
    return min_times


def measure_calls(**calls: Call) -> dict[str, float]:
    return measure_interleaved({name: create_sampler(call) for name, call in calls.items()}, 7)


def prepare_read(x: Array) -> Call:
    """Returns a call that reads a contiguous copy of `x` once, as a measure of memory bandwidth."""
    reals = x.flatten().view(x.real.dtype)
    return partial(np.dot, reals, reals)
