"""NumPy implementations, for computations that no library provides or provides as fast."""

import importlib
import os
import sys
from functools import cache
from types import ModuleType

import numpy as np
import scipy.fft
from cases import Array
from tensorly.decomposition import parafac

# An optional directory of NumPy prototypes that are not part of the project.
PROTOTYPE_DIRECTORY = os.environ.get("TENSLET_REFERENCE", "")
MAX_PARAFAC_SWEEPS = 30


@cache
def import_prototype(module_name: str) -> ModuleType:
    sys.path.append(PROTOTYPE_DIRECTORY)
    return importlib.import_module(module_name)


def compute_leading_vectors(a: Array, rank: int) -> Array:
    """Returns `rank` left singular vectors, from the smaller Gram matrix."""
    if len(a) > a.shape[1]:
        image = a @ compute_leading_vectors(a.conj().T, rank)
        return np.asarray(image / np.linalg.norm(image, axis=0))
    return np.asarray(np.linalg.eigh(a @ a.conj().T)[1][:, : -rank - 1 : -1])


def compute_gram_hosvd(x: Array, ranks: tuple[int, ...]) -> Array:
    for size, rank in zip(x.shape, ranks, strict=True):
        unfolding = x.reshape(size, -1)
        x = unfolding.T @ compute_leading_vectors(unfolding, rank).conj()
    return x


def compute_gram_tt_svd(x: Array, rank: int) -> Array:
    remainder = x.reshape(1, -1)
    for size in x.shape[:-1]:
        unfolding = remainder.reshape(len(remainder) * size, -1)
        remainder = compute_leading_vectors(unfolding, rank).conj().T @ unfolding
    return remainder


def project_on_random_range(a: Array, sketch: Array) -> Array:
    """A randomized range finder with one power iteration, for a real matrix."""
    q = np.linalg.qr(a @ sketch).Q
    return np.asarray(np.linalg.qr(a @ (a.T @ q)).Q.T @ a)


def fit_l1_pca(a: Array, rank: int, iteration_count: int) -> Array:
    q = compute_leading_vectors(a, rank)
    for _ in range(iteration_count):
        u, _, vh = np.linalg.svd(a @ np.sign(a.conj().T @ q), full_matrices=False)
        q = u @ vh
    return q


def run_batch_pursuit(atoms: Array, signals: Array, atom_count: int, is_joint: bool) -> Array:
    """Returns the residuals of OMP, or of SOMP if `is_joint`. The atoms have norm 1."""
    adjoint, residual, basis = atoms.conj().T, signals, list[Array]()
    for _ in range(atom_count):
        scores = abs(adjoint @ residual) ** 2
        selected = atoms[
            :, (scores.sum(axis=1, keepdims=True) if is_joint else scores).argmax(axis=0)
        ]
        for vector in basis:
            selected = selected - vector * (vector.conj() * selected).sum(axis=0)
        basis.append(selected / np.linalg.norm(selected, axis=0))
        residual = residual - basis[-1] * (basis[-1].conj() * residual).sum(axis=0)
    return residual


def run_fft_pursuit(signals: Array, harmonic_count: int, atom_count: int) -> Array:
    """Returns the residuals of SOMP on `harmonic_count` harmonics, as rows."""
    residuals, samples = np.ascontiguousarray(signals.T), np.arange(len(signals))
    basis = np.empty((atom_count, len(signals)), signals.dtype)
    for step in range(atom_count):
        parts = scipy.fft.fft(residuals, harmonic_count).view(signals.real.dtype)
        squares = np.einsum("ij,ij->j", parts, parts)
        phases = samples * (squares[::2] + squares[1::2]).argmax() % harmonic_count
        atom = np.exp(1j * (phases * (2 * np.pi / harmonic_count)).astype(parts.dtype))
        atom -= (basis[:step] @ atom.conj()).conj() @ basis[:step]
        basis[step] = atom / np.linalg.norm(atom)
        residuals = residuals - np.outer(residuals @ basis[step].conj(), basis[step])
    return residuals


def compute_balanced_tt_svd(x: Array, rank: int) -> list[Array]:
    """TT-HSVD with Gram matrices. The first and the last mode of `x` are bonds."""
    if x.ndim == 3:
        return [x]
    sizes = np.cumprod(x.shape[1:-1])
    bond = int(np.maximum(sizes, sizes[-1] // sizes)[:-1].argmin()) + 2
    unfolding = x.reshape(np.prod(x.shape[:bond]), -1)
    left = compute_leading_vectors(unfolding, rank)
    halves = (
        left.reshape(*x.shape[:bond], -1),
        (left.conj().T @ unfolding).reshape(-1, *x.shape[bond:]),
    )
    return [core for half in halves for core in compute_balanced_tt_svd(half, rank)]


def count_parafac_sweeps(x: Array, rank: int, error: float, mask: Array | None = None) -> int:
    """Returns the median of three random starts' sweep counts to get within 1% of `error`."""

    def count_sweeps(seed: int) -> int:
        _, errors = parafac(
            x,
            rank,
            MAX_PARAFAC_SWEEPS,
            "random",
            tol=1e-30,
            random_state=seed,
            return_errors=True,
            mask=mask,
        )
        return int(np.argmax([*np.less(errors, 1.01 * error), True])) + 1

    return sorted(map(count_sweeps, range(3)))[1]
