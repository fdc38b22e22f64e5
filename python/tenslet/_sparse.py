"""Dictionaries and matching pursuits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._inputs import Array, as_array

__all__ = ["Harmonic", "SparseCode", "omp", "somp"]

_STOP_REASONS = np.array(["n_atoms", "tol", "exhausted"])


@dataclass(frozen=True)
class Harmonic:
    """A dictionary that takes no storage: entry n of atom m is exp(2πi n m / atoms)."""

    atoms: int


Dictionary = ArrayLike | Harmonic


def convert_dictionary(data: Array, dictionary: Dictionary) -> tuple[Array, Array | int]:
    """`data`, made complex if the atoms are, and the atoms in its dtype or their harmonic count."""
    if isinstance(dictionary, Harmonic):
        return _make_complex(data), _native.parse_count("dictionary", dictionary.atoms)
    atoms = as_array("dictionary", dictionary, 2)
    if atoms.dtype == data.dtype:
        return data, atoms
    data = _make_complex(data) if atoms.dtype.kind == "c" else data
    return data, atoms.astype(data.dtype, copy=False)


def _make_complex(array: Array) -> Array:
    return array.astype(np.promote_types(array.dtype, np.complex64), copy=False)


@dataclass(frozen=True, eq=False)
class SparseCode:
    """Signals as sums of a few atoms: for one support, `dictionary[:, support] @ coefficients`.

    Attributes:
        support: The indices of the atoms, in the order of selection. From `omp` on a matrix, a
            column for each signal, padded with -1 if it is shorter than another.
        coefficients: A row for each of those, and a column for each signal if they were a matrix.
        residual: For each support, the norm of the residual relative to that of the signals.
        stopped_by: For each support, "n_atoms", "tol", or "exhausted" if no atom reduces the
            residual.
        atoms: The number of atoms in the dictionary.
    """

    support: Array
    coefficients: Array
    residual: Any
    stopped_by: Any
    atoms: int

    def to_dense(self) -> Array:
        """The coefficients of all atoms, as from scikit-learn: a vector if there is one signal."""
        # The padding index -1 selects the extra row.
        dense = np.zeros((self.atoms + 1, *self.coefficients.shape[1:]), self.coefficients.dtype)
        if self.support.ndim == 1:
            dense[self.support] = self.coefficients
        else:
            np.put_along_axis(dense, self.support, self.coefficients, axis=0)
        return dense[:-1, 0] if dense.shape[1:] == (1,) else dense[:-1]


def _run_pursuit(
    name: str, dictionary: Dictionary, signals: ArrayLike, n_atoms: int | None, tol: float | None
) -> SparseCode:
    if n_atoms is None and tol is None:
        raise ValueError(f"{name} needs n_atoms, tol or both")
    signals, atoms = convert_dictionary(as_array("signals", signals), dictionary)
    if signals.ndim not in (1, 2):
        raise ValueError(f"signals: must have 1 or 2 dimensions, not {signals.ndim}")
    support, coefficients, residuals, reasons, atom_count = _native.run_pursuit(
        atoms, signals, n_atoms, tol, name == "somp"
    )
    if signals.ndim == 2 and name == "omp":
        return SparseCode(support, coefficients, residuals, _STOP_REASONS[reasons], atom_count)
    if signals.ndim == 1:
        coefficients = coefficients[:, 0]
    reason = _STOP_REASONS.item(reasons.item())
    return SparseCode(support[:, 0], coefficients, residuals.item(), reason, atom_count)


def omp(
    dictionary: Dictionary, signals: ArrayLike, n_atoms: int | None = None, tol: float | None = None
) -> SparseCode:
    """Approximates each signal by a few atoms of its own, by orthogonal matching pursuit.

    Args:
        dictionary: A matrix whose columns are atoms of any nonzero norm, or `Harmonic(atoms)`.
        signals: A vector, or a matrix whose columns are signals. They set the precision.
        n_atoms: The maximum number of atoms to select.
        tol: Stop when the norm of the residual is at most this fraction of the signal's.
    """
    return _run_pursuit("omp", dictionary, signals, n_atoms, tol)


def somp(
    dictionary: Dictionary, signals: ArrayLike, n_atoms: int | None = None, tol: float | None = None
) -> SparseCode:
    """`omp` with one support for all the signals.

    It selects the atom whose normalised correlations with the residuals have the largest ℓ2 norm,
    and `tol` applies to the Frobenius norm.
    """
    return _run_pursuit("somp", dictionary, signals, n_atoms, tol)
