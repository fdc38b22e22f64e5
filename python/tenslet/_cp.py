"""CP models (sums of outer products), with and without a dictionary."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._inputs import Array, as_array, get_working_dtype, pack_arrays
from ._masks import get_mask_bytes, split_mask
from ._matrices import svdvals
from ._modes import Mode, resolve_mode
from ._pair import ModelPair
from ._solver import Init, Progress, as_initial_factors, run_solver
from ._sparse import Dictionary, convert_dictionary

__all__ = ["CpFit", "cp_als", "d_jirafe", "d_jirafe_tri_als"]

DEFAULT_FALSE_ALARM_RATE: float = _native.DEFAULT_FALSE_ALARM_RATE


@dataclass(frozen=True, eq=False, repr=False)
class CpFit(ModelPair):
    """A sum of outer products, the largest first. It unpacks and indexes as `weights, factors`.

    Attributes:
        method: The name of the function that returned it.
        weights: One for each term. They carry its sign or phase.
        factors: For each mode, a size-by-rank matrix. Its columns have norm 1, but those of a
            dictionary's mode are its atoms.
        support: The index of each term's atom; None with no dictionary.
        frequencies: Each term's position among the atoms divided by their number, which for
            harmonic atoms is in cycles per sample; None with no dictionary.
        error: The relative error of `to_tensor()`, in the Frobenius norm.
        converged: Whether the fit met its tolerance before `max_iter`.
        iterations: The sweep count.
        snr: Each term's squared norm over the noise variance of one entry, as a ratio and not in
            dB. Only `d_jirafe` and `JirafeStream` estimate it; otherwise None.
    """

    method: str
    weights: Array
    factors: list[Array]
    support: Array | None
    frequencies: Array | None
    error: float
    converged: bool
    iterations: int
    snr: Array | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the data."""
        return tuple(map(len, self.factors))

    @property
    def rank(self) -> int:
        """The number of terms."""
        return len(self.weights)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.weights, list(self.factors)))

    def __repr__(self) -> str:
        atoms = "" if self.support is None else f", atoms {self.support.tolist()}"
        return (
            f"<CpFit by {self.method}: {self.weights.dtype} {self.shape} at rank {self.rank}"
            f"{atoms}, error {self.error:.4g}, {'' if self.converged else 'NOT '}converged>"
        )

    def to_tensor(self) -> Array:
        """The dense tensor of the model."""
        _check_factor_shapes(self.weights, self.factors)
        dtype = get_working_dtype("weights", np.result_type(self.weights, *self.factors))
        if self.rank == 0:
            return np.zeros(self.shape, dtype)
        weights = pack_arrays("weights", [self.weights], dtype)
        factors = pack_arrays("factors", self.factors, dtype)
        tensor: Array = _native.reconstruct_cp(self.shape, weights, factors)
        return tensor

    def to_tensorly(self) -> Any:
        """A copy of the model, as a `tensorly.cp_tensor.CPTensor`."""
        import tensorly

        factors = [tensorly.tensor(factor) for factor in self.factors]
        return tensorly.cp_tensor.CPTensor((tensorly.tensor(self.weights), factors))

    @staticmethod
    def from_tensorly(model: Iterable[Any]) -> "CpFit":
        """The model of the same tensor as a `CPTensor` or a `(weights, factors)` pair.

        The weights absorb the norms of the columns, and the terms are sorted. `weights` may be
        None. `error` is 0, as there are no data to compare with.
        """
        weights, factors = model
        factors = [as_array("factors", factor) for factor in factors]
        # TensorLy allows vectors at rank 1.
        factors = [item[:, None] if item.ndim == 1 else item for item in factors]
        if weights is None:
            weights = np.ones(factors[0].shape[-1:], np.float32)
        weights = as_array("weights", weights, 1)
        _check_factor_shapes(weights, factors)
        dtype = np.result_type(weights, *factors)
        weights, factors = weights.astype(dtype), [factor.astype(dtype) for factor in factors]
        for factor in factors:
            # Unlike a sum of squares, a singular value neither overflows nor underflows.
            norms = np.concatenate([svdvals(column[:, None]) for column in factor.T])
            np.divide(factor, norms, out=factor, where=norms > 0)
            weights *= norms
        order = np.argsort(-abs(weights), kind="stable")
        factors = [factor[:, order] for factor in factors]
        return CpFit("from_tensorly", weights[order], factors, None, None, 0.0, True, 0)


def _check_factor_shapes(weights: Array, factors: list[Array]) -> None:
    for mode, factor in enumerate(factors):
        if factor.shape[1:] != weights.shape:
            raise ValueError(
                f"factors: factor {mode} has shape {factor.shape}, for {len(weights)} weights"
            )


def build_cp_fit(
    method: str, fields: tuple[Any, ...], snr: Array | None = None, *, has_dictionary: bool = True
) -> CpFit:
    """Wraps the output of the extension, without the terms that `choose_rank` left out."""
    weights, factors, support, frequencies, (error, _, converged, iterations) = fields
    if not has_dictionary:
        support = frequencies = None
    elif support[-1] < 0:
        rank = np.count_nonzero(support >= 0)
        weights, support, frequencies = weights[:rank], support[:rank], frequencies[:rank]
        factors = [factor[:, :rank] for factor in factors]
        snr = None if snr is None else snr[:rank]
    return CpFit(method, weights, factors, support, frequencies, error, converged, iterations, snr)


def cp_als(
    x: ArrayLike,
    rank: int,
    *,
    mask: ArrayLike | None = None,
    nonnegative: bool = False,
    init: Init | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    progress: Progress = False,
) -> CpFit:
    """A sum of `rank` outer products, by alternating least squares.

    Args:
        x: A tensor of any order. Entries that are masked or not finite are missing: `error` leaves
            them out, and `to_tensor()` fills them in.
        rank: The number of terms.
        mask: True where an entry is missing, as in `numpy.ma`. TensorLy's masks are the inverse.
        nonnegative: Keep all weights and factor entries at or above 0. `x` must be real.
        init: The initial model: a fit, TensorLy's `CPTensor`, a `(weights, factors)` pair or a list
            of factors. By default, terms are added one at a time to a model of the tensor's train.
        max_iter: The maximum number of sweeps on the train, and on the tensor; 100 by default.
        tol: Stop when the squared changes of the unit vectors sum to at most this, or to less near
            an exact fit; 1e-8 by default.
        progress: True for a tqdm bar, or a function of the sweep and the explained fraction of the
            squared norm.
    """
    (x, missing), rank = split_mask("x", x, mask), _native.parse_count("rank", rank)
    arguments = (
        x,
        get_mask_bytes(missing),
        rank,
        bool(nonnegative),
        as_initial_factors(init, x.dtype),
    )
    fields = run_solver("cp_als", _native.cp_als, arguments, max_iter, tol, progress)
    return build_cp_fit("cp_als", fields, has_dictionary=False)


def d_jirafe(
    x: ArrayLike,
    dictionary: Dictionary,
    rank: int,
    mode: Mode,
    *,
    choose_rank: bool = False,
    false_alarm_rate: float = DEFAULT_FALSE_ALARM_RATE,
    off_grid: bool = False,
    polish: bool = False,
    small_workspace: bool = False,
    init: Init | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    progress: Progress = False,
) -> CpFit:
    """A sum of `rank` outer products, each of which has an atom as its vector of one mode.

    Args:
        x: A tensor of order 3 or more. It sets the precision.
        dictionary: A matrix whose columns are atoms of any nonzero norm, or `Harmonic(atoms)`.
        rank: The number of terms. Two may have the same atom.
        mode: The mode whose vectors are atoms. For a DataArray, also the name of a dimension.
        choose_rank: Treat `rank` as a cap, and keep the terms that exceed the noise, if any.
        false_alarm_rate: With `choose_rank`, the probability that noise adds a term to the result.
        off_grid: Refine the `frequencies` of `Harmonic` atoms between the grid points.
        polish: End with up to 10 sweeps on the tensor itself, which helps in strong noise.
        small_workspace: Use the algorithm for devices.
        init: Only sweep the tensor itself, from this model. That is DCPD.

    The other arguments are as in `cp_als`.
    """
    mode = resolve_mode("mode", mode, x)
    x, atoms = convert_dictionary(as_array("x", x), dictionary)
    rank, mode = _native.parse_count("rank", rank), _native.parse_index("mode", mode, x.ndim)
    flags = bool(choose_rank), bool(off_grid), bool(polish), bool(small_workspace)
    arguments = (x, atoms, mode), rank, flags, false_alarm_rate, as_initial_factors(init, x.dtype)
    fields, snr = run_solver("d_jirafe", _native.d_jirafe, arguments, max_iter, tol, progress)
    return build_cp_fit("d_jirafe", fields, snr)


def d_jirafe_tri_als(
    x: ArrayLike,
    dictionary: Dictionary,
    rank: int,
    mode: Mode,
    *,
    printed_seed: int | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    progress: Progress = False,
) -> CpFit:
    """The model of `d_jirafe`, by Tri-ALS on one core of the train and Bi-ALS on the others.

    That is the scheme of "Dictionary-based tensor-train sparse coding". By default it starts from
    singular vectors. With `printed_seed` it follows the paper's schedule from a random start with
    that seed, and finds the right atoms about half the time.
    """
    mode = resolve_mode("mode", mode, x)
    x, atoms = convert_dictionary(as_array("x", x), dictionary)
    rank, mode = _native.parse_count("rank", rank), _native.parse_index("mode", mode, x.ndim)
    if printed_seed is not None:
        printed_seed = _native.parse_count("printed_seed", printed_seed) % 2**32
    arguments = (x, atoms, mode), rank, printed_seed
    fields = run_solver(
        "d_jirafe_tri_als", _native.d_jirafe_tri_als, arguments, max_iter, tol, progress
    )
    return build_cp_fit("d_jirafe_tri_als", fields)
