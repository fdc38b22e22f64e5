"""Tensor trains."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, SupportsIndex, overload

from numpy.typing import ArrayLike

from . import _native
from ._inputs import Array, Ranks, as_array, pack_arrays
from ._storage import Storable

__all__ = ["Train", "tt_hsvd", "tt_svd"]


@dataclass(frozen=True, eq=False, repr=False)
class Train(Storable):
    """A tensor train: an entry is the product of one matrix from each core.

    It iterates and indexes as `cores`, so TensorLy's functions accept it.

    Attributes:
        cores: For each mode, an array of shape (left rank, size, right rank), as in TensorLy.
        error: The relative error of `to_tensor()` against the tensor that was compressed.
        converged: False if a rank cap kept the error above the tolerance.
    """

    cores: list[Array]
    error: float = 0.0
    converged: bool = True

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the tensor."""
        return tuple([core.shape[1] for core in self.cores])

    @property
    def ranks(self) -> tuple[int, ...]:
        """The left rank of each core, and a final 1."""
        return (*map(len, self.cores), 1)

    def __iter__(self) -> Iterator[Array]:
        return iter(self.cores)

    def __len__(self) -> int:
        return len(self.cores)

    @overload
    def __getitem__(self, index: SupportsIndex) -> Array: ...
    @overload
    def __getitem__(self, index: slice) -> list[Array]: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Array | list[Array]:
        return self.cores[index]

    def __repr__(self) -> str:
        compression = math.prod(self.shape) / sum(core.size for core in self.cores)
        return (
            f"<Train: {self.cores[0].dtype} {self.shape} at ranks {self.ranks}, "
            f"error {self.error:.4g}, compression {compression:.3g}"
            f"{'' if self.converged else ', tolerance NOT met'}>"
        )

    def to_tensor(self) -> Array:
        """The dense tensor of the train."""
        tensor: Array = _native.reconstruct_train(self._pack_cores())
        return tensor

    def entry(self, index: Sequence[SupportsIndex]) -> Any:
        """`to_tensor()[index]`, without forming the rest."""
        if len(index) != len(self.cores):
            raise ValueError(f"index: {len(index)} given for a tensor with {len(self.cores)} modes")
        indices = [
            _native.parse_index("index", *pair) for pair in zip(index, self.shape, strict=True)
        ]
        return _native.compute_train_entry(self._pack_cores(), indices)[()]

    def norm(self) -> float:
        """The Frobenius norm of the tensor."""
        return float(_native.compute_train_norm(self._pack_cores()))

    def round(self, max_rank: int | None = None, tol: float | None = None) -> "Train":
        """The `tt_svd` of this train's tensor, without forming it. `error` is relative to it."""
        return Train(*_native.round_train(self._pack_cores(), max_rank, tol or 0))

    def to_tensorly(self) -> Any:
        """A copy of the train, as a `tensorly.tt_tensor.TTTensor`."""
        import tensorly

        return tensorly.tt_tensor.TTTensor([tensorly.tensor(core) for core in self.cores])

    @staticmethod
    def from_tensorly(model: Iterable[ArrayLike]) -> "Train":
        """A copy of a `TTTensor` or of a list of cores."""
        train = Train([as_array("cores", core, 3).copy() for core in model])
        train._check_ranks()
        return train

    def _check_ranks(self) -> None:
        if [core.shape[2:] for core in self.cores] != [(rank,) for rank in self.ranks[1:]]:
            raise ValueError("cores: their ranks do not chain")

    def _pack_cores(self) -> tuple[tuple[int, ...], tuple[int, ...], Array]:
        self._check_ranks()
        return self.shape, self.ranks, pack_arrays("cores", self.cores)


def tt_svd(
    x: ArrayLike,
    max_rank: Ranks | None = None,
    tol: float | None = None,
    *,
    small_workspace: bool = False,
) -> Train:
    """A tensor train of `x`, by a sweep of truncated SVDs from the first mode to the last.

    Args:
        x: A tensor of any order.
        max_rank: One cap for all ranks, or a cap for each of the `x.ndim - 1` bonds, with or
            without the 1 at both ends that TensorLy requires.
        tol: Select low ranks that keep the relative error within this. If `max_rank` prevents
            that, it takes precedence and the result has `converged=False`.
        small_workspace: Use the algorithm for devices, which needs one `max_rank` for all bonds
            and sweeps from both ends.
    """
    x = as_array("x", x)
    if small_workspace and max_rank is None:
        raise ValueError("max_rank: small_workspace needs it")
    return Train(*_native.tt_svd(x, max_rank, tol or 0, False, bool(small_workspace)))


def tt_hsvd(x: ArrayLike, max_rank: Ranks | None = None, tol: float | None = None) -> Train:
    """A tensor train of `x`, by the hierarchical TT-SVD of Zniyed and others.

    It splits the most balanced unfolding, and then both of its factors in the same way. The
    arguments and the result are as in `tt_svd`.
    """
    return Train(*_native.tt_svd(as_array("x", x), max_rank, tol or 0, True, False))
