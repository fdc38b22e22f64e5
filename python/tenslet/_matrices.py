"""The SVD, the routines built on it, and the mode product."""

import warnings
from typing import Literal, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._inputs import Array, as_array, promote_arrays
from ._modes import Mode, resolve_mode
from ._solver import Progress, as_initial_factors, run_solver

__all__ = ["SvdResult", "l1_pca", "lstsq", "mode_product", "pinv", "polar", "svd", "svdvals"]


class SvdResult(NamedTuple):
    """The factors of `a = U * S @ Vh`, named as in NumPy."""

    U: Array
    S: Array
    Vh: Array


def svd(a: ArrayLike) -> SvdResult:
    """The thin SVD `u, s, vh`, as from `numpy.linalg.svd(a, full_matrices=False)`.

    Small values keep their relative accuracy if `a` is well conditioned but for the scales of its
    rows or columns. In each row of `vh` (column of `u`, if `a` is wide) the largest entry is real
    and positive.
    """
    # Skips the constructor, which is written in Python.
    return tuple.__new__(SvdResult, _native.svd(as_array("a", a, 2)))


def svdvals(a: ArrayLike) -> Array:
    """The singular values of a matrix, in descending order."""
    values: Array = _native.svdvals(as_array("a", a, 2))
    return values


def polar(a: ArrayLike, *, proper: bool = False) -> Array:
    """The nearest matrix to `a` with orthonormal columns (rows, if `a` is wide).

    With `proper`, the nearest rotation (determinant +1) to a real square matrix, as the alignment
    of two point sets needs.
    """
    q: Array = _native.polar(as_array("a", a, 2), bool(proper))
    return q


@overload
def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: float | None = None, *, return_rank: Literal[False] = False
) -> Array: ...
@overload
def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: float | None = None, *, return_rank: Literal[True]
) -> tuple[Array, int]: ...
def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: float | None = None, *, return_rank: bool = False
) -> Array | tuple[Array, int]:
    """The `x` of least norm among those that minimise `|a @ x - b|`, for a vector or matrix `b`.

    Args:
        a: The design matrix.
        b: One right-hand side, or one in each column.
        rcond: Singular values of `a` up to this times the largest count as zero. By default, the
            columns are first scaled to norm 1, and the cutoff is `4 * eps * sqrt(max(a.shape))`.
        return_rank: Return `x` and the numerical rank of `a`. Otherwise a rank below
            `min(a.shape)` gives a `numpy.exceptions.RankWarning`.
    """
    a, b = promote_arrays(as_array("a", a, 2), as_array("b", b))
    if b.ndim not in (1, 2):
        raise ValueError(f"b: must have 1 or 2 dimensions, not {b.ndim}")
    solution: tuple[Array, int] = _native.lstsq(a, b, rcond)
    x, rank = solution
    if return_rank:
        return x, rank
    if rank < min(a.shape):
        message = (
            f"lstsq: a has shape {a.shape} but rank {rank}, so the data do not determine x. "
            "The result is the minimum-norm solution"
        )
        warnings.warn(message, np.exceptions.RankWarning, stacklevel=2)
    return x


def pinv(a: ArrayLike, rcond: float | None = None) -> Array:
    """The Moore-Penrose pseudo-inverse. `rcond` is as in `lstsq`."""
    inverse: Array = _native.pinv(as_array("a", a, 2), rcond)
    return inverse


def l1_pca(
    a: ArrayLike,
    rank: int,
    *,
    init: ArrayLike | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    progress: Progress = False,
) -> Array:
    """`rank` orthonormal columns `q` at a local maximum of `abs(q.conj().T @ a).sum()`.

    The columns of `a` are the samples, and are not centred. The iteration starts from `init`, or
    else from the leading singular vectors. The other options are as in `hooi`, but `tol` is the
    fraction by which an iteration must increase that sum.
    """
    a = as_array("a", a, 2)
    arguments = a, rank, None if init is None else as_initial_factors([init], a.dtype)
    result: tuple[Array, bool] = run_solver(
        "l1_pca", _native.l1_pca, arguments, max_iter, tol, progress
    )
    q, converged = result
    # `tol=0` requests exactly `max_iter` iterations.
    if not converged and tol != 0:
        warnings.warn("l1_pca did not converge", RuntimeWarning, stacklevel=2)
    return q


def mode_product(x: ArrayLike, a: ArrayLike, mode: Mode) -> Array:
    """Multiplies every fiber of `x` along `mode` by `a`, as TensorLy's `mode_dot` does.

    If `a` is a vector, the result lacks that mode.
    """
    axis = resolve_mode("mode", mode, x)
    x, a = promote_arrays(as_array("x", x), as_array("a", a))
    if a.ndim == 1:
        return mode_product(x, a[None], axis).squeeze(axis)
    product: Array = _native.mode_product(x, as_array("a", a, 2), axis)
    return product
