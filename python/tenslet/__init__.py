"""Tensor decompositions, by the same heap-free code that runs in sensor firmware.

An input is anything that NumPy converts to an array. Results have the input's precision: float32,
float64, complex64 or complex128. Integers become float64. Invalid input raises ValueError.
"""

from . import (
    _cp,
    _export,
    _filter,
    _layout,
    _matrices,
    _memory,
    _model,
    _native,
    _repair,
    _robust,
    _series,
    _sparse,
    _storage,
    _streams,
    _train,
    _tucker,
)
from ._cp import *
from ._export import *
from ._filter import *
from ._layout import *
from ._matrices import *
from ._memory import *
from ._model import *
from ._repair import *
from ._robust import *
from ._series import *
from ._sparse import *
from ._storage import *
from ._streams import *
from ._train import *
from ._tucker import *

__version__: str = _native.VERSION

# Stored pickles name these modules, so none of them can be renamed.
__all__ = ["simd_level"]
__all__ += _cp.__all__
__all__ += _export.__all__
__all__ += _filter.__all__
__all__ += _layout.__all__
__all__ += _matrices.__all__
__all__ += _memory.__all__
__all__ += _model.__all__
__all__ += _repair.__all__
__all__ += _robust.__all__
__all__ += _series.__all__
__all__ += _sparse.__all__
__all__ += _storage.__all__
__all__ += _streams.__all__
__all__ += _train.__all__
__all__ += _tucker.__all__


def simd_level() -> str:
    """The instruction set in use: "AVX-512", "AVX2", "NEON" or "scalar"."""
    return str(_native.get_simd_level())
