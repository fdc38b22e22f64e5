"""Times `hosvd` and `tt_svd` at rank 3 against the entry count, for each choice of long modes.

Calls are made from Python, in f64 on one thread. A cost that is linear in the entries gives a
constant time per entry along a row. The output is Markdown.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from cases import Array, generate_case, list_shapes
from peers import project_on_random_range
from timing import configure_process, measure_calls

import tenslet

RANK, SHORT_MODE = 3, 8
ENTRY_COUNTS = (2**16, 2**18, 2**20, 2**22)
PATTERNS = ("n×n", "n×8×8", "8×n×8", "8×8×n", "n×n×8", "n×8×n", "8×n×n", "n×n×n")
# The noise is 10% of the signal, so rank 3 meets this tolerance.
TOLERANCE = 0.12
FITS: dict[str, Callable[[Array], object]] = {
    "`hosvd`, rank 3": partial(tenslet.hosvd, ranks=RANK),
    f"`hosvd`, tol {TOLERANCE}": partial(tenslet.hosvd, tol=TOLERANCE),
    "`tt_svd`, rank 3": partial(tenslet.tt_svd, max_rank=RANK),
    f"`tt_svd`, tol {TOLERANCE}": partial(tenslet.tt_svd, tol=TOLERANCE),
}


def generate_tensor(pattern: str, entry_count: int) -> Array:
    """Chooses n so that the tensor has about `entry_count` entries."""
    modes = pattern.split("×")
    long_count = modes.count("n")
    n = round((entry_count / SHORT_MODE ** (len(modes) - long_count)) ** (1 / long_count))
    [shape] = list_shapes(RANK, tuple(n if mode == "n" else SHORT_MODE for mode in modes))
    return generate_case(shape, "f64", "cp").x


def print_time_per_entry() -> None:
    print("| ns per entry | Shape |", " | ".join(f"{count:,}" for count in ENTRY_COUNTS), "|")
    print("|---|---|" + "--:|" * len(ENTRY_COUNTS))
    for pattern in PATTERNS:
        tensors = [generate_tensor(pattern, count) for count in ENTRY_COUNTS]
        for label, fit in FITS.items():
            times = (1e3 * measure_calls(fit=partial(fit, x))["fit"] / x.size for x in tensors)
            print(f"| {label} | {pattern} |", " | ".join(f"{time:.1f}" for time in times), "|")


def print_range_finder_ratios() -> None:
    x, sketch = generate_tensor("n×n", 1000**2), np.random.default_rng(0).normal(size=(1000, 8))
    fits = {label: partial(fit, x) for label, fit in FITS.items()}
    times = measure_calls(**fits, range_finder=partial(project_on_random_range, x, sketch))
    print("\n| 1000×1000 | ms | Time / NumPy's randomized range finder |\n|---|--:|--:|")
    for label in FITS:
        print(
            f"| {label} | {times[label] / 1e3:.1f} | {times[label] / times['range_finder']:.1f} |"
        )


if __name__ == "__main__":
    configure_process()
    print_time_per_entry()
    print_range_finder_ratios()
