"""The arguments that all iterative fits share: `init`, `max_iter`, `tol` and `progress`."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from . import _native
from ._inputs import Array, as_array, cast_array

Progress = bool | Callable[[int, float], object]
# A model of this package or of TensorLy, a (core or weights, factors) pair, or a list of factors.
Init = Iterable[Any]


def as_initial_factors(init: Init | None, dtype: np.dtype[Any]) -> list[Array] | None:
    """The factors of `init`, as row-major matrices of `dtype`."""
    if init is None:
        return None
    items = list(init)
    # The items of a factor are rows, and those of a model's second part are matrices.
    if len(items) == 2 and np.iterable(items[1]) and np.ndim(next(iter(items[1]), 0)) == 2:
        items = list(items[1])
    return [
        np.ascontiguousarray(cast_array("init", as_array("init", factor, 2), dtype))
        for factor in items
    ]


def run_solver(
    name: str,
    solver: Callable[..., Any],
    arguments: tuple[object, ...],
    max_iter: int | None,
    tol: float | None,
    progress: Progress,
) -> Any:
    """Calls a function of the extension, whose last argument is `(max_iter, tol, callback)`."""
    if callable(progress):
        return solver(*arguments, (max_iter, tol, progress))
    if not progress:
        return solver(*arguments, (max_iter, tol, None))
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: pip install tqdm") from error
    total = _native.DEFAULT_MAX_ITER if max_iter is None else max_iter
    with tqdm(desc=name, total=_native.parse_count("max_iter", total)) as bar:

        def update_bar(iteration: int, objective: float) -> None:
            bar.set_postfix(objective=objective, refresh=False)
            bar.update(iteration - bar.n)

        return solver(*arguments, (max_iter, tol, update_bar))
