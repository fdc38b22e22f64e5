"""Ownership of a stream's state."""

import threading
from typing import Any, Self

from numpy.typing import ArrayLike

from ._inputs import Array, as_array
from ._storage import Storable


class Stream(Storable):
    """Holds a state array that no call writes to: an update replaces it with a new one.

    So a reader needs no lock and always sees a whole state, and an update that fails or is
    interrupted changes nothing. Updates hold `_lock`, and never that of another stream.
    """

    def __init__(self) -> None:
        # Reentrant, so that an update from a signal handler cannot deadlock.
        self._lock = threading.RLock()
        self._state: Array | None = None

    @property
    def state(self) -> Array | None:
        """The current state in the format of C and Rust; None until the dtype is known.

        Later updates do not change the returned array. Assigning an array stores a copy of it.
        """
        return self._state

    @state.setter
    def state(self, value: ArrayLike | None) -> None:
        state = None if value is None else as_array("state", value).copy()
        with self._lock:
            self._state = state

    def _commit_state(self, previous_state: Array | None, next_state: Array) -> None:
        if self._state is not previous_state:
            raise RuntimeError("state: was changed by a signal handler during this update")
        self._state = next_state

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        """The fields are `state` and the arguments of the constructor."""
        stream = cls(**{name: value for name, value in fields.items() if name != "state"})
        stream.state = fields["state"]
        return stream

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        del attributes["_lock"]
        attributes["state"] = attributes.pop("_state")
        return attributes

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        Stream.__init__(self)
        for name, value in attributes.items():
            setattr(self, name, value)
