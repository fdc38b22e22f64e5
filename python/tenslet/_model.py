"""A fitted Tucker model."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._inputs import Array, as_array, get_working_dtype, pack_arrays
from ._matrices import mode_product, polar, svdvals
from ._modes import Mode, resolve_mode
from ._pair import ModelPair

__all__ = ["TuckerFit"]


@dataclass(frozen=True, eq=False, repr=False)
class TuckerFit(ModelPair):
    """A Tucker model and the report of its fit. It unpacks and indexes as `core, factors`.

    Attributes:
        method: The name of the function that returned it.
        core: The projection of the data, or of a robust fit's inliers, onto the factors.
        factors: For each mode, a size-by-rank matrix with orthonormal columns.
        error: The relative error of `to_tensor()`, in the Frobenius norm.
        objective: The norm of the core that the method maximises.
        converged: Whether the fit met its tolerance before `max_iter` or a rank cap.
        iterations: The iteration count.
        weights: The weight of each entry, from 0 to 1; None if the method has no weights.
    """

    method: str
    core: Array
    factors: list[Array]
    error: float
    objective: float
    converged: bool
    iterations: int
    weights: Array | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the data."""
        return tuple(map(len, self.factors))

    @property
    def ranks(self) -> tuple[int, ...]:
        """The shape of the core."""
        return self.core.shape

    def __iter__(self) -> Iterator[Any]:
        return iter((self.core, list(self.factors)))

    def __repr__(self) -> str:
        parameter_count = self.core.size + sum(factor.size for factor in self.factors)
        status = "converged" if self.converged else "NOT converged"
        return (
            f"<TuckerFit by {self.method}: {self.core.dtype} {self.shape} at ranks {self.ranks}, "
            f"error {self.error:.4g}, compression {math.prod(self.shape) / parameter_count:.3g}, "
            f"{status}{f' at iteration {self.iterations}' if self.iterations else ''}>"
        )

    def to_tensor(self) -> Array:
        """The dense tensor of the model."""
        tensor: Array = _native.reconstruct_tucker(pack_tucker(self))
        return tensor

    def slab(self, mode: int, index: int) -> Array:
        """`to_tensor().take(index, mode)`, without forming the rest."""
        mode = _native.parse_index("mode", mode, len(self.factors))
        index = _native.parse_index("index", index, len(self.factors[mode]))
        slab: Array = _native.reconstruct_slab(pack_tucker(self), mode, index)
        return slab

    def project(self, x: ArrayLike, mode: Mode | None = None) -> Array:
        """The core of new data under these factors.

        With `mode`, that mode is not projected and may have any size, as for later frames.
        """
        mode, x = resolve_mode("mode", mode, x), as_array("x", x, len(self.factors))
        model = pack_tucker(self, x)
        x = x.astype(model[1].dtype, copy=False)
        core: Array = (
            _native.project_tensor(model, x)
            if mode is None
            else _native.project_slabs(model, x, _native.parse_index("mode", mode, x.ndim))
        )
        return core

    def to_tensorly(self) -> Any:
        """A copy of the model, as a `tensorly.tucker_tensor.TuckerTensor`."""
        import tensorly

        factors = [tensorly.tensor(factor) for factor in self.factors]
        return tensorly.tucker_tensor.TuckerTensor((tensorly.tensor(self.core), factors))

    @staticmethod
    def from_tensorly(model: Iterable[Any]) -> "TuckerFit":
        """The model of the same tensor as a `TuckerTensor` or a `(core, factors)` pair.

        Each factor is replaced by the nearest orthonormal one, and the core absorbs the change.
        `error` is 0, as there are no data to compare with.
        """
        core, factors = model
        core, factors = as_array("core", core), [as_array("factors", item, 2) for item in factors]
        _check_factor_shapes(core, factors)
        dtype = np.result_type(core, *factors)
        # A rank above the size of its mode is reduced to that size.
        bases = [polar(factor[:, : len(factor)].astype(dtype)) for factor in factors]
        for mode, (basis, factor) in enumerate(zip(bases, factors, strict=True)):
            core = mode_product(core, mode_product(factor, basis.conj().T, 0), mode)
        norm = float(svdvals(core.reshape(-1, 1))[0])
        return TuckerFit("from_tensorly", core, bases, 0.0, norm, True, 0)


def _check_factor_shapes(core: Array, factors: list[Array]) -> None:
    if tuple([factor.shape[1] for factor in factors]) != core.shape:
        raise ValueError("factors: their columns do not match the shape of the core")


def pack_tucker(fit: TuckerFit, *operands: Array) -> tuple[tuple[int, ...], Array, Array]:
    """The shape, the core and the packed factors, in a dtype that also holds `operands`."""
    _check_factor_shapes(fit.core, fit.factors)
    dtype = get_working_dtype("core", np.result_type(fit.core, *fit.factors, *operands))
    core = as_array("core", np.ascontiguousarray(fit.core, dtype))
    return fit.shape, core, pack_arrays("factors", fit.factors, dtype)
