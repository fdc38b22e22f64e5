"""Streams, whose memory does not grow with the data."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._cp import DEFAULT_FALSE_ALARM_RATE, CpFit, build_cp_fit
from ._inputs import Array, Ranks, as_array, cast_array, get_working_dtype
from ._masks import as_frame
from ._model import TuckerFit, pack_tucker
from ._solver import Progress, run_solver
from ._sparse import Dictionary, Harmonic, convert_dictionary
from ._state import Stream

__all__ = ["JirafeStream", "Tracked", "TuckerTracker"]


class _TrackedFields(NamedTuple):
    cleaned: Array
    scores: Array
    verdict: str


class Tracked(_TrackedFields):
    """The triple `(cleaned, scores, verdict)` for one frame, with the attribute `repaired`.

    Attributes:
        cleaned: The fit, without outliers and gaps.
        scores: Each leave-one-out residual in standard deviations; 0 if missing.
        verdict: "usual"; "empty" if the frame is all missing or zero; "surprising" if most of it
            does not fit; or "changed" if that has persisted, and the tracker restarts.
        repaired: The readings, with only those that are missing or score above 6 replaced.
    """

    repaired: Array


class TuckerTracker(Stream):
    """Cleans one frame at a time, while it estimates and tracks the subspace of each mode.

    Args:
        frame_shape: The shape of a vector, a matrix or a tensor.
        ranks: A rank for each mode, or one for all.
        memory: A frame's weight falls by the factor e over this many later ones; 30 by default.
        dtype: The scalar type of the computation. By default, that of the first frame.
    """

    def __init__(
        self,
        frame_shape: Iterable[SupportsIndex],
        ranks: Ranks,
        *,
        memory: int = _native.DEFAULT_MEMORY,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.frame_shape: tuple[int, ...] = _parse_shape("frame_shape", frame_shape)
        self.ranks: tuple[int, ...] = tuple(_native.parse_ranks(ranks, len(self.frame_shape)))
        self._memory: int = _native.parse_count("memory", memory)
        # Validates the sizes now, also if the dtype is not known yet.
        state = self._create_state(get_working_dtype("dtype", "f" if dtype is None else dtype))
        self._state = None if dtype is None else state

    @classmethod
    def from_fit(
        cls, fit: TuckerFit, mode: int, *, memory: int = _native.DEFAULT_MEMORY
    ) -> "TuckerTracker":
        """Starts from a fit of frames that are stacked along `mode`."""
        mode, model = _native.parse_index("mode", mode, len(fit.shape)), pack_tucker(fit)
        shape, ranks = (sizes[:mode] + sizes[mode + 1 :] for sizes in (fit.shape, fit.ranks))
        tracker = cls(shape, ranks, memory=memory, dtype=model[1].dtype)
        tracker._state = _native.start_tracker_from_fit(shape, ranks, memory, model, mode)
        return tracker

    def __repr__(self) -> str:
        return f"<TuckerTracker of {self.frame_shape} at ranks {self.ranks}>"

    @property
    def factors(self) -> list[Array]:
        """For each mode, the current size-by-rank matrix with orthonormal columns."""
        if (state := self._state) is None:
            raise ValueError("state: has had no frame yet")
        return list(_native.get_tracker_factors(self.frame_shape, self.ranks, state))

    def update(self, frame: ArrayLike, *, mask: ArrayLike | None = None) -> Tracked:
        """Fits a frame and updates the model. Entries that are masked or not finite are missing."""
        frame = as_frame(frame, mask)
        with self._lock:
            state = previous_state = self._state
            if state is None:
                if frame.shape != self.frame_shape:
                    raise ValueError(f"frame: has shape {frame.shape}, not {self.frame_shape}")
                state = self._create_state(frame.dtype)
            frame = cast_array("frame", frame, state.dtype)
            next_state, fields, repaired = _native.update_tracker(
                self.frame_shape, self.ranks, state, frame
            )
            self._commit_state(previous_state, next_state)
        result = Tracked(*fields)
        result.repaired = repaired
        return result

    def _get_fields(self) -> dict[str, Any]:
        sizes = {"frame_shape": self.frame_shape, "ranks": self.ranks, "memory": self._memory}
        return sizes | {"state": self._state}

    def _create_state(self, dtype: np.dtype[Any]) -> Array:
        state: Array = _native.start_tracker(self.frame_shape, self.ranks, self._memory, dtype)
        return state


class JirafeStream(Stream):
    """The `d_jirafe` model of a block's modes, from blocks that are each read once.

    Args:
        block_shape: The shape of a block, of order 2 or more.
        dictionary: A matrix whose columns are atoms, or `Harmonic(atoms)`.
        rank: The number of terms.
        mode: The mode of a block whose vectors are atoms.
        memory: A block's energy falls by the factor e over this many later ones; by default, never.
        dtype: The scalar type of the computation. By default, that of the first block.
    """

    def __init__(
        self,
        block_shape: Iterable[SupportsIndex],
        dictionary: Dictionary,
        rank: int,
        mode: int,
        *,
        memory: int | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.block_shape: tuple[int, ...] = _parse_shape("block_shape", block_shape)
        self.rank: int = _native.parse_count("rank", rank)
        self.mode: int = _native.parse_index("mode", mode, len(self.block_shape))
        self.dictionary = (
            dictionary
            if isinstance(dictionary, Harmonic)
            else as_array("dictionary", dictionary, 2)
        )
        if memory == 0:
            raise ValueError("memory: setting is out of range")
        # 0 means no forgetting, as in stored pickles.
        self._memory: int = _native.parse_count("memory", memory or 0)
        # A trial fit reports invalid sizes and atoms now, and not after a long recording.
        state = self._create_state(get_working_dtype("dtype", float if dtype is None else dtype))
        self._fit_state(self._push_blocks(state, np.zeros(self.block_shape, state.dtype)), 1)
        self._state = None if dtype is None else state

    def __repr__(self) -> str:
        return f"<JirafeStream of {self.block_shape} at rank {self.rank}>"

    def push(self, block: ArrayLike) -> None:
        """Adds a block, or several: any modes before those of a block index the blocks."""
        block = as_array("block", block)
        with self._lock:
            previous_state = self._state
            state = self._create_state(block.dtype) if previous_state is None else previous_state
            next_state = self._push_blocks(state, cast_array("block", block, state.dtype))
            self._commit_state(previous_state, next_state)

    def merge(self, other: "JirafeStream") -> None:
        """Adds all the data of another stream of the same shape, rank and dtype."""
        if (other_state := other.state) is None:
            return
        if other is self:
            raise ValueError("other: buffer overlaps another argument")
        with self._lock:
            state = previous_state = self._state
            if state is None:
                state = self._create_state(other_state.dtype)
            if state.dtype != other_state.dtype:
                raise ValueError(f"other: holds {other_state.dtype}, not {state.dtype}")
            stream = self.block_shape, self.rank, state
            self._commit_state(previous_state, _native.merge_jirafe_states(stream, other_state))

    def result(
        self,
        *,
        choose_rank: bool = False,
        false_alarm_rate: float = DEFAULT_FALSE_ALARM_RATE,
        off_grid: bool = False,
        max_iter: int | None = None,
        tol: float | None = None,
        progress: Progress = False,
    ) -> CpFit:
        """The factors of the blocks' modes. The weights are the terms' norms over all blocks.

        The arguments are as in `d_jirafe`. The stream is not changed.
        """
        if (state := self._state) is None:
            raise ValueError("state: has had no block yet")
        return self._fit_state(
            state, max_iter, tol, progress, choose_rank, false_alarm_rate, off_grid
        )

    def _get_fields(self) -> dict[str, Any]:
        dictionary = self.dictionary
        return {
            "block_shape": self.block_shape,
            "dictionary": dictionary.atoms if isinstance(dictionary, Harmonic) else dictionary,
            "rank": self.rank,
            "mode": self.mode,
            "memory": self._memory or None,
            "state": self._state,
        }

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        if isinstance(fields["dictionary"], int):
            fields = fields | {"dictionary": Harmonic(fields["dictionary"])}
        return super()._from_fields(fields)

    def _create_state(self, dtype: np.dtype[Any]) -> Array:
        dtype = convert_dictionary(np.empty(0, dtype), self.dictionary)[0].dtype
        memory = self._memory or None
        state: Array = _native.start_jirafe_stream(self.block_shape, self.rank, memory, dtype)
        return state

    def _push_blocks(self, state: Array, blocks: Array) -> Array:
        next_state: Array = _native.push_blocks((self.block_shape, self.rank, state), blocks)
        return next_state

    def _fit_state(
        self,
        state: Array,
        max_iter: int | None,
        tol: float | None = None,
        progress: Progress = False,
        choose_rank: bool = False,
        false_alarm_rate: float = DEFAULT_FALSE_ALARM_RATE,
        off_grid: bool = False,
    ) -> CpFit:
        atoms = convert_dictionary(state, self.dictionary)[1]
        stream, flags = (self.block_shape, self.rank, state), (bool(choose_rank), bool(off_grid))
        arguments = stream, atoms, self.mode, flags, false_alarm_rate
        fields, snr = run_solver(
            "jirafe_result", _native.fit_jirafe_stream, arguments, max_iter, tol, progress
        )
        return build_cp_fit("jirafe_result", fields, snr)


def _parse_shape(name: str, shape: Iterable[SupportsIndex]) -> tuple[int, ...]:
    return tuple(_native.parse_count(name, size) for size in shape)
