"""Times `clean_series` against LRTC-TNN on the air log, and against the size of a synthetic log.

Calls are made from Python, in f64 on one thread. TENSLET_DATA names the directory of the air log.
The output is Markdown.
"""

import math
import os
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from cases import Array
from scipy.signal import lfilter
from timing import configure_process, measure_calls

import tenslet

HOURS_PER_DAY = 24
# Each pair differs by a factor of 10 in frames or in nodes.
SHAPE_PAIRS = [
    ((2160, 12, 10), (21600, 12, 10)),
    ((2160, 12, 10), (2160, 120, 10)),
    ((500, 4, 2), (5000, 4, 2)),
    ((2160, 4, 2), (2160, 40, 2)),
    ((500, 100, 4), (500, 1000, 4)),
]


def shrink_tail(matrix: Array, kept_fraction: float, amount: float) -> Array:
    """Lowers all singular values but the largest by `amount`, through the smaller Gram matrix."""
    if len(matrix) > matrix.shape[1]:
        return shrink_tail(matrix.T, kept_fraction, amount).T
    squares, basis = np.linalg.eigh(matrix @ matrix.T)
    factors = 1 - amount / np.sqrt(np.maximum(squares, amount**2))
    factors[len(matrix) - math.ceil(kept_fraction * len(matrix)) :] = 1
    shrunk: Array = (basis * factors) @ basis.T @ matrix
    return shrunk


def complete_lrtc_tnn(log: Array, iteration_count: int = 70) -> Array:
    """Minimizes the truncated nuclear norms of the day x hour x series tensor by ADMM.

    This is the method of Chen, Yang and Sun (2020).
    """
    mean, deviation = np.nanmean(log, axis=0), np.nanstd(log, axis=0)
    readings = ((log - mean) / deviation).reshape(-1, HOURS_PER_DAY, log[0].size)
    is_missing, tensor = np.isnan(readings), np.nan_to_num(readings)
    duals = np.zeros((3, *tensor.shape))
    copies = np.empty_like(duals)
    for penalty in 1e-3 * 1.1 ** np.arange(1, iteration_count + 1):
        for mode in range(3):
            target = (tensor - duals[mode] / penalty).swapaxes(0, mode)
            shrunk = shrink_tail(target.reshape(len(target), -1), 0.1, 1 / (3 * penalty))
            copies[mode] = shrunk.reshape(target.shape).swapaxes(0, mode)
        tensor = np.where(is_missing, np.mean(copies + duals / penalty, axis=0), readings)
        duals += penalty * (copies - tensor)
    completed: Array = mean + deviation * tensor.reshape(log.shape)
    return completed


def hide_readings(log: Array, fraction: float) -> Array:
    return np.where(np.random.default_rng(0).random(log.shape) < fraction, np.nan, log)


def generate_log(shape: tuple[int, ...]) -> Array:
    """Five slow factors, a daily cycle and noise, with 5% of the readings missing."""
    rng, frame_count = np.random.default_rng(0), shape[0]
    factors = lfilter([0.3], [1, -0.95], rng.normal(size=(frame_count, 6)), axis=0)
    factors[:, 0] = np.sin(2 * np.pi * np.arange(frame_count) / HOURS_PER_DAY)
    log = np.tensordot(factors, rng.normal(size=(6, *shape[1:])), 1)
    return hide_readings(log + rng.normal(0, 0.2, shape), 0.05)


def measure_peak_bytes(log: Array) -> int:
    tracemalloc.start()
    tenslet.clean_series(log)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure_milliseconds(log: Array) -> float:
    return min(measure_calls(fit=partial(tenslet.clean_series, log))["fit"] for _ in range(2)) / 1e3


def print_comparison(air: Array) -> None:
    print("| Air log | `clean_series`, ms | LRTC-TNN, ms | Ratio |\n|---|--:|--:|--:|")
    for label, log in (("As recorded, 2% missing", air), ("20% more", hide_readings(air, 0.2))):
        own = measure_milliseconds(log)
        peer = measure_calls(fit=partial(complete_lrtc_tnn, log))["fit"] / 1e3
        print(f"| {label} | {own:.0f} | {peer:.0f} | {peer / own:.1f} |")


def print_scaling() -> None:
    print("\n| Shape | Larger shape | ms | Time ratio | Memory ratio |\n|---|---|--:|--:|--:|")
    for shapes in SHAPE_PAIRS:
        logs = [generate_log(shape) for shape in shapes]
        times, sizes = ([*map(f, logs)] for f in (measure_milliseconds, measure_peak_bytes))
        names = " | ".join("×".join(map(str, shape)) for shape in shapes)
        ratios = f"{times[1] / times[0]:.1f} | {sizes[1] / sizes[0]:.1f}"
        print(f"| {names} | {times[0]:.1f}, {times[1]:.0f} | {ratios} |")


if __name__ == "__main__":
    configure_process()
    if directory := os.environ.get("TENSLET_DATA"):
        print_comparison(np.load(Path(directory) / "beijing_air.npy").astype(float))
    print_scaling()
