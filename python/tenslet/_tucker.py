"""Tucker fits."""

from collections.abc import Iterable

from numpy.typing import ArrayLike

from . import _native
from ._inputs import NamedRanks, as_array
from ._model import TuckerFit
from ._modes import Mode, resolve_mode, resolve_ranks
from ._solver import Init, Progress, as_initial_factors, run_solver

__all__ = ["hooi", "hosvd", "l1_hooi", "l1_hosvd"]


def _fit_iteratively(
    name: str,
    x: ArrayLike,
    ranks: NamedRanks,
    init: Init | None,
    max_iter: int | None,
    tol: float | None,
    progress: Progress,
) -> TuckerFit:
    ranks, x = resolve_ranks(ranks, x), as_array("x", x)
    arguments = x, ranks, as_initial_factors(init, x.dtype)
    solver = getattr(_native, name)
    core, factors, report = run_solver(name, solver, arguments, max_iter, tol, progress)
    return TuckerFit(name, core, factors, *report)


def hosvd(x: ArrayLike, ranks: NamedRanks | None = None, *, tol: float | None = None) -> TuckerFit:
    """A Tucker model by the sequentially truncated higher-order SVD.

    Args:
        x: A tensor of any order.
        ranks: A rank for each mode, or one for all. With `tol`, they are caps.
        tol: Select low ranks that keep the relative error within this; they need not be the
            lowest possible. If the caps prevent that, the result has `converged=False`.
    """
    ranks = None if ranks is None else resolve_ranks(ranks, x)
    if tol is not None:
        core, factors, report = _native.hosvd_to_tolerance(as_array("x", x), ranks, tol)
        return TuckerFit("hosvd_to_tolerance", core, factors, *report)
    if ranks is None:
        raise ValueError("hosvd needs ranks, tol or both")
    core, factors, report = _native.hosvd(as_array("x", x), ranks)
    return TuckerFit("hosvd", core, factors, *report)


def hooi(
    x: ArrayLike,
    ranks: NamedRanks,
    *,
    init: Init | None = None,
    fixed_factors: Iterable[Mode] | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    progress: Progress = False,
) -> TuckerFit:
    """A least-squares Tucker model, by higher-order orthogonal iteration.

    Args:
        x: A tensor of any order.
        ranks: A rank for each mode, or one for all. For a DataArray, also a dict by dimension.
        init: The initial model instead of `hosvd`: a fit, TensorLy's `TuckerTensor`, a
            `(core, factors)` pair or a list of factors.
        fixed_factors: The modes whose factors stay as they are in `init`. Their columns must be
            orthonormal.
        max_iter: The maximum number of sweeps; 100 by default.
        tol: Stop when the squared changes of the projectors onto the factors sum to at most this;
            1e-8 by default. 0 runs exactly `max_iter` sweeps.
        progress: True for a tqdm bar, or a function of the iteration and the objective.
    """
    if fixed_factors is None or not (modes := list(fixed_factors)):
        return _fit_iteratively("hooi", x, ranks, init, max_iter, tol, progress)
    if init is None:
        raise ValueError("fixed_factors: needs init, which holds those factors")
    modes = [resolve_mode("fixed_factors", mode, x) for mode in modes]
    ranks, x = resolve_ranks(ranks, x), as_array("x", x)
    modes = [_native.parse_index("fixed_factors", mode, x.ndim) for mode in modes]
    arguments = x, ranks, as_initial_factors(init, x.dtype), modes
    core, factors, report = run_solver(
        "hooi", _native.hooi_with_fixed_factors, arguments, max_iter, tol, progress
    )
    return TuckerFit("hooi", core, factors, *report)


def l1_hosvd(
    x: ArrayLike,
    ranks: NamedRanks,
    *,
    init: Init | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    progress: Progress = False,
) -> TuckerFit:
    """A Tucker model whose factors are the `l1_pca` of each unfolding.

    The arguments are as in `hooi`, but `max_iter` and `tol` apply to each mode as in `l1_pca`.
    """
    return _fit_iteratively("l1_hosvd", x, ranks, init, max_iter, tol, progress)


def l1_hooi(
    x: ArrayLike,
    ranks: NamedRanks,
    *,
    init: Init | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    progress: Progress = False,
) -> TuckerFit:
    """A Tucker model at a local maximum of the core's L1 norm, initialised by `l1_hosvd`.

    Its factors are less sensitive to outlying fibers than those of `hooi`, whose arguments it
    shares. The core is the plain projection of `x`, so outliers still affect the reconstruction.
    """
    return _fit_iteratively("l1_hooi", x, ranks, init, max_iter, tol, progress)
