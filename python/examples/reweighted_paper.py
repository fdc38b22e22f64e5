"""Reruns Figures 3 and 4 of "Iteratively Re-weighted L1-PCA of Tensor Data".

The paper's pick-up counts are not available, so these are SYNTHETIC counts of the same shape.

Usage: reweighted_paper.py OUTPUT_IMAGE
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import NDArray
from tensorly.decomposition import robust_pca

import tenslet

Array = NDArray[Any]
SHAPE, TRIAL_COUNT = (150, 5, 6), 15
# The standard deviation of each effect on the log of the rate, by the modes along which it varies.
EFFECT_STDS = {(0,): 1.5, (1,): 0.7, (2,): 0.25, (0, 1): 0.3, (0, 2): 0.15, (1, 2): 0.2}


def generate_counts(rng: np.random.Generator) -> Array:
    """Poisson counts by location, driver and month, with a median rate of 20."""
    log_rate = np.zeros(SHAPE)
    for modes, std in EFFECT_STDS.items():
        effect_shape = [size if mode in modes else 1 for mode, size in enumerate(SHAPE)]
        log_rate += rng.normal(0, std, effect_shape)
    return rng.poisson(20 * np.exp(log_rate - np.median(log_rate))).astype(float)


def fit_horpca(x: Array, _ranks: Sequence[int]) -> Array:
    """With TensorLy's default weights. It takes no ranks."""
    return np.asarray(robust_pca(x, verbose=0)[0])


def wrap_reconstruction(
    fit: Callable[..., tenslet.TuckerFit],
) -> Callable[[Array, Sequence[int]], Array]:
    return lambda x, ranks: fit(x, ranks).to_tensor()


METHODS = {
    "HOSVD": wrap_reconstruction(tenslet.hosvd),
    "HOOI": wrap_reconstruction(tenslet.hooi),
    "L1-HOOI": wrap_reconstruction(tenslet.l1_hooi),
    "Algorithm 1": wrap_reconstruction(tenslet.reweighted_l1_hooi),
    "HoRPCA (TensorLy)": fit_horpca,
    "robust_tucker": wrap_reconstruction(tenslet.robust_tucker),
}


def compute_median_errors(rank: int, percent: int) -> Array:
    errors = []
    for seed in range(TRIAL_COUNT):
        rng = np.random.default_rng(seed)
        truth = generate_counts(rng)
        x = np.where(rng.random(SHAPE) < percent / 100, rng.integers(10, 101, SHAPE), truth)
        fits = np.array([method(x, (5 * rank, rank, rank)) for method in METHODS.values()])
        errors.append(((fits - truth) ** 2).sum(axis=(1, 2, 3)) / (truth**2).sum())
    return np.asarray(np.median(errors, axis=0))


def main(output_path: str) -> None:
    experiments = {
        "Rank r, at 20% corruption": {rank: (rank, 20) for rank in range(1, 6)},
        "Corruption in %, at r = 4": {percent: (4, percent) for percent in (5, 10, 20, 30, 40, 50)},
    }
    figure, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
    for axis, (title, points) in zip(axes, experiments.items(), strict=True):
        errors = np.array([compute_median_errors(*point) for point in points.values()])
        print(f"\n| {title} | {' | '.join(METHODS)} |\n{'|---' * (1 + len(METHODS))}|")
        for point, row in zip(points, errors, strict=True):
            print(f"| {point} | {' | '.join(f'{error:.3f}' for error in row)} |")
        axis.semilogy(list(points), errors, "o-", markersize=4, label=list(METHODS))
        axis.set(xlabel=title, xticks=list(points))
    axes[0].set_ylabel(f"Relative squared error, median of {TRIAL_COUNT}")
    axes[1].legend(frameon=False)
    figure.suptitle("Synthetic counts, 150×5×6, at ranks (5r, r, r)")
    figure.savefig(output_path, dpi=90)


if __name__ == "__main__":
    main(sys.argv[1])
