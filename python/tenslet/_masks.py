"""Missing entries of the input to a robust routine."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._inputs import Array, as_array, has_masked_entries


def split_mask(
    name: str, value: ArrayLike, mask: ArrayLike | None, *, is_frame: bool = False
) -> tuple[Array, Array | None]:
    """`value` as an array, and the union of `mask` and its `numpy.ma` mask; None with neither."""
    missing = None
    if type(value) is not np.ndarray and has_masked_entries(value):
        masked_array = _as_masked_array(value)
        value, missing = masked_array.data, np.ma.getmaskarray(masked_array)
    array = as_array(name, value)
    if mask is None:
        return array, missing

    mask = np.asarray(mask)
    # TensorLy's masks are numbers, and are 1 where observed.
    if mask.dtype != bool:
        raise ValueError(f"mask: must be booleans, True where missing, not {mask.dtype.name}")
    if mask.shape != array.shape:
        raise ValueError(f"mask: has shape {mask.shape}, not {array.shape}")
    # A single frame may well be constant, so it is suspect only if most of it is masked.
    if not is_frame or 2 * np.count_nonzero(mask) > mask.size:
        _check_polarity(name, array, mask)
    return array, mask if missing is None else missing | mask


def get_mask_bytes(missing: Array | None) -> Array | None:
    """The form in which the extension takes a mask."""
    return None if missing is None else missing.ravel().view(np.uint8)


def fill_masked(
    name: str, value: ArrayLike, mask: ArrayLike | None, *, is_frame: bool = False
) -> Array:
    """`value` as an array with NaN at its masked entries."""
    array, missing = split_mask(name, value, mask, is_frame=is_frame)
    return array if missing is None else np.where(missing, np.nan, array)


def as_frame(value: ArrayLike, mask: ArrayLike | None) -> Array:
    return fill_masked("frame", value, mask, is_frame=True)


def _as_masked_array(value: Any) -> Any:
    if isinstance(value, list | tuple) and has_masked_entries(value):
        return np.ma.stack([_as_masked_array(item) for item in value])
    return np.ma.asarray(value)


def _check_polarity(name: str, array: Array, mask: Array) -> None:
    """Refuses a mask that keeps only a constant fill value and hides all data that vary."""
    if array.size == 0:
        return
    fill_value = array.flat[mask.argmin()]
    if mask.size - np.count_nonzero(mask) < 2 or not ((array == fill_value) | mask).all():
        return
    hidden = array[mask & np.isfinite(array)]
    if (hidden != hidden[:1]).any():
        raise ValueError(
            f"mask: looks inverted, as every unmasked entry of {name} is {fill_value} and the "
            "masked ones vary. It must be True where missing: pass ~mask, or mark gaps with NaN"
        )
