"""The memory that a call needs on a device."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._inputs import Ranks, get_working_dtype

__all__ = ["Memory", "device_memory"]


@dataclass(frozen=True)
class Memory:
    """The RAM of one call, beside its input and stack.

    The workspace is that of the host's algorithms. A microcontroller needs more for a CP fit with a
    long mode, and where both sides of an unfolding exceed 192; see the firmware guide.

    Attributes:
        workspace: The length of the workspace, in elements, as C and Rust count it.
        workspace_bytes: The same in bytes.
        output_bytes: The size of the outputs, without those that are optional.
        state_bytes: The size of a stream's state, or of the model of `clean_series`.
    """

    workspace: int
    workspace_bytes: int
    output_bytes: int
    state_bytes: int = 0


def device_memory(
    method: str | Callable[..., object],
    shape: Iterable[SupportsIndex],
    ranks: Ranks | None = None,
    dtype: DTypeLike = np.float32,
    *,
    stored_atoms: int = 0,
    mode: int = 0,
    small_workspace: bool = False,
) -> Memory:
    """The memory that a method needs for data of this shape.

    Args:
        method: A function or a stream class of this package, or its name; or "cp_als_masked"
            for `cp_als` with missing entries or `nonnegative`.
        shape: The shape of the data, a frame or a block.
        ranks: The ranks or the rank; the column count of `b` in `lstsq`; `n_atoms` in a pursuit.
        dtype: The scalar type on the device.
        stored_atoms: The number of atoms in the dictionary, or 0 if they are harmonic.
        mode: The dictionary's mode, or the time axis of `clean_series`.
        small_workspace: As in `tt_svd` and `d_jirafe`.
    """
    name = method if isinstance(method, str) else method.__name__
    dims = [_native.parse_count("shape", size) for size in shape]
    itemsize = get_working_dtype("dtype", dtype).itemsize
    lengths = _native.get_footprint(name, dims, ranks, stored_atoms, mode, bool(small_workspace))
    return Memory(
        workspace=lengths["workspace_len"],
        workspace_bytes=lengths["workspace_len"] * itemsize,
        output_bytes=lengths["output_len"] * itemsize,
        state_bytes=lengths["state_len"] * itemsize,
    )
