"""Reruns Figure 2 and Tables I and II of "Dictionary-based tensor-train sparse coding".

DCPD is this library's own, from a random start. Order 8 takes about 8 GB of memory.

Usage: d_jirafe_paper.py OUTPUT_IMAGE [--order-8]
"""

import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import NDArray

import tenslet

Array = NDArray[Any]
RANK, MODE, SNR_DB, TRIAL_COUNT, TIMED_TRIAL_COUNT = 3, 1, 20, 100, 9
ATOM_COUNTS = range(50, 501, 50)


def generate_gaussian(rng: np.random.Generator, *shape: int) -> Array:
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] / 2**0.5


@cache
def get_noise_pool(size: int) -> Array:
    """Generating new noise for each trial would take longer than the fits."""
    return generate_gaussian(np.random.default_rng(size), size + 100_000)


def generate_problem(
    rng: np.random.Generator, order: int, atom_count: int
) -> tuple[Array, list[int]]:
    """A tensor and its support."""
    support = rng.choice(atom_count, RANK, replace=False)
    factors = generate_gaussian(rng, order, 10, RANK)
    harmonics = np.exp(2j * np.pi * np.outer(np.arange(30), support / atom_count)).astype("F")
    all_factors = [*factors[:MODE], harmonics, *factors[MODE + 1 :]]
    x = tenslet.CpFit("", np.ones(RANK, "F"), all_factors, None, None, 0, True, 0).to_tensor()
    noise = get_noise_pool(x.size)[rng.integers(100_000) :][: x.size].reshape(x.shape)
    x += noise * float(np.linalg.norm(x) / x.size**0.5 * 10 ** (-SNR_DB / 20))
    return x, sorted(support)


def fit_dcpd(x: Array, atoms: tenslet.Harmonic, seed: int) -> tenslet.CpFit:
    init = [
        generate_gaussian(np.random.default_rng([seed, mode]), size, RANK)
        for mode, size in enumerate(x.shape)
    ]
    return tenslet.d_jirafe(x, atoms, RANK, MODE, init=init, tol=1e-5)


METHODS: dict[str, Callable[[Array, tenslet.Harmonic, int], tenslet.CpFit]] = {
    "d_jirafe": lambda x, atoms, _: tenslet.d_jirafe(x, atoms, RANK, MODE),
    "d_jirafe_tri_als": lambda x, atoms, _: tenslet.d_jirafe_tri_als(x, atoms, RANK, MODE),
    "As printed": lambda x, atoms, seed: tenslet.d_jirafe_tri_als(
        x, atoms, RANK, MODE, printed_seed=seed
    ),
    "DCPD": fit_dcpd,
}


def measure_methods(order: int, atom_count: int, trial_count: int) -> tuple[Array, Array]:
    """For each method, the percentage of exact supports and the median milliseconds."""
    results = []
    for seed in range(trial_count):
        rng = np.random.default_rng([order, atom_count, seed])
        x, expected_support = generate_problem(rng, order, atom_count)
        for method in METHODS.values():
            start_time = time.perf_counter()
            support = method(x, tenslet.Harmonic(atom_count), seed).support
            duration = time.perf_counter() - start_time
            results.append((sorted(np.asarray(support)) == expected_support, duration))
    table = np.reshape(results, (trial_count, len(METHODS), 2))
    return 100 * table[..., 0].mean(axis=0), 1e3 * np.median(table[..., 1], axis=0)


def main(output_path: str, orders: list[int]) -> None:
    figure, axes = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
    for axis, order in zip(axes[0], (4, 6), strict=True):
        rates = [measure_methods(order, count, TRIAL_COUNT)[0] for count in ATOM_COUNTS]
        axis.plot(ATOM_COUNTS, rates, "o-", markersize=4, label=list(METHODS))
        axis.set(
            title=f"Figure 2, order {order}",
            xlabel="Atoms",
            ylabel="Exact support, %",
            ylim=(0, 103),
        )
    tables = {
        "Table I: atoms, at order 6": {count: (6, count) for count in (50, 250, 500)},
        "Table II: order, with 250 atoms": {order: (order, 250) for order in orders},
    }
    for axis, (title, points) in zip(axes[1], tables.items(), strict=True):
        print(f"\n| {title} | {', ms | '.join(METHODS)}, ms |\n{'|---' * (1 + len(METHODS))}|")
        times = [measure_methods(*point, TIMED_TRIAL_COUNT)[1] for point in points.values()]
        for point, row in zip(points, times, strict=True):
            print(f"| {point} | {' | '.join(f'{value:.2f}' for value in row)} |")
        axis.semilogy(list(points), times, "o-", markersize=4)
        axis.set(title=title, xticks=list(points), ylabel="Milliseconds")
    axes[0, 0].legend(frameon=False)
    figure.suptitle(f"Rank {RANK}, {SNR_DB} dB, complex64, {TRIAL_COUNT} trials a point")
    figure.savefig(output_path, dpi=80)


if __name__ == "__main__":
    main(sys.argv[1], [4, 6, 8] if "--order-8" in sys.argv else [4, 6])
