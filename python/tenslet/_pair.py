"""The base class of the models that TensorLy represents as a pair."""

from collections.abc import Iterator
from typing import Any, Self

from ._storage import Storable


class ModelPair(tuple[Any, ...], Storable):
    """A model that acts as the pair `(core or weights, factors)` and compares by identity.

    TensorLy accepts a model as `init` only if it is a `tuple`. The items are the dataclass fields
    that `__iter__` yields, and are not stored in the tuple, since unpickling sets the fields after
    it has created the object.
    """

    def __new__(cls, *_arguments: object, **_keywords: object) -> Self:
        return super().__new__(cls)

    def __iter__(self) -> Iterator[Any]:
        """Yields a copy of the list of factors, because TensorLy assigns to its items."""
        raise NotImplementedError

    def __len__(self) -> int:
        return 2

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]

    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other

    def plot(self) -> Any:
        """Draws the columns of each factor, or their magnitudes if complex. It needs matplotlib.

        Returns:
            The array of matplotlib axes, one for each mode.
        """
        from ._plots import plot_factors

        return plot_factors(self[1])

    __hash__ = object.__hash__
