"""The shapes of the benchmark grid, and seeded data for them."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import tensorly
from numpy.typing import NDArray

Array = NDArray[Any]
DataKind = Literal["gaussian", "tucker", "tucker_with_outliers", "cp", "cp_with_gaps"]

DTYPES = {"f32": np.float32, "f64": np.float64, "c32": np.complex64, "c64": np.complex128}


@dataclass(frozen=True)
class Shape:
    dims: tuple[int, ...]
    ranks: tuple[int, ...]
    layout: str = ""
    atom_count: int = 0

    def __str__(self) -> str:
        ranks = self.ranks[0] if len(set(self.ranks)) == 1 else self.ranks
        details = [
            f"rank {ranks}" if max(self.ranks) > 1 else "",
            f"{self.atom_count} atoms" if self.atom_count else "",
            self.layout,
        ]
        return ", ".join(filter(None, ["×".join(map(str, self.dims)), *details]))


def list_shapes(
    rank: int, *all_dims: tuple[int, ...], layout: str = "", atom_count: int = 0
) -> list[Shape]:
    return [
        Shape(dims, tuple(min(rank, size) for size in dims), layout, atom_count)
        for dims in all_dims
    ]


def list_strided_shapes(rank: int, dims: tuple[int, ...], atom_count: int = 0) -> list[Shape]:
    return [
        shape
        for layout in ("column-major", "sliced")
        for shape in list_shapes(rank, dims, layout=layout, atom_count=atom_count)
    ]


SMALL_TENSORS = [
    *list_shapes(2, (5, 4, 3), (3, 4, 3, 5, 3, 2, 3, 4)),
    *list_shapes(
        3, (17, 13, 11), (97, 61), (1009, 5, 7), (5, 1009, 7), (5, 7, 1009), (7, 9, 5, 6, 8)
    ),
    *list_shapes(13, (23, 19, 29)),
    *list_strided_shapes(4, (31, 23, 19)),
]
# The first shape of a group is tiny, and the last is large.
SHAPES = {
    "matrices": [
        *list_shapes(1, (5, 3), (13, 13)),
        *list_strided_shapes(1, (47, 29)),
        *list_shapes(1, (20011, 7), (11, 3001), (61, 61), (127, 127), (1499, 53)),
    ],
    "large_matrices": [Shape((257, 257), (1,)), Shape((1009, 401), (1,))],
    "sample_matrices": [
        *list_shapes(2, (5, 17)),
        *list_shapes(3, (13, 3001), (1009, 41)),
        *list_strided_shapes(5, (61, 251)),
        *list_shapes(7, (101, 2003)),
    ],
    "small_tensors": SMALL_TENSORS,
    "tensors": [*SMALL_TENSORS, *list_shapes(3, (100003, 3, 4)), *list_shapes(7, (101, 89, 97))],
    "robust_tensors": [
        *list_shapes(2, (7, 5, 6)),
        *list_shapes(3, (16, 8, 8), (97, 61), (7, 9, 5, 6)),
        Shape((150, 5, 6), (20, 4, 4)),
        *list_shapes(4, (31, 23, 19), layout="sliced"),
    ],
    "signals": [
        *list_shapes(2, (11, 1), atom_count=23),
        *list_shapes(8, (64, 1), (64, 1000), atom_count=256),
        *list_shapes(31, (127, 13), atom_count=509),
        *list_shapes(5, (29, 7), atom_count=20011),
        *list_shapes(5, (5003, 3), atom_count=41),
        *list_strided_shapes(7, (53, 37), atom_count=211),
        *list_shapes(11, (251, 307), atom_count=1009),
    ],
    # The operand is not used, so `atom_count` is 0: there are 5 harmonics for each sample.
    "harmonic_signals": list_shapes(4, (32, 1), (256, 1), (257, 16), (1200, 4), (4099, 1)),
    "dictionary_tensors": [
        *list_shapes(2, (4, 11, 5), atom_count=23),
        *list_shapes(
            3,
            (10, 30, 10, 10),
            (7, 23, 5, 6, 9),
            (2003, 17, 5),
            (5, 1009, 7),
            (5, 17, 2003),
            atom_count=500,
        ),
        *list_shapes(7, (19, 43, 23), atom_count=211),
        *list_strided_shapes(3, (13, 29, 11, 7), atom_count=307),
        *list_shapes(3, (10, 30, 10, 10, 10, 10), atom_count=500),
    ],
    "frame_sequences": [
        *list_shapes(2, (200, 12)),
        *list_shapes(3, (200, 16, 12), (200, 7, 9, 5), (100, 2003)),
        *list_shapes(7, (50, 101, 89)),
    ],
}


@dataclass
class Case:
    """`x` is a view of `storage`. `operand` is a dictionary, a right-hand side or a factor."""

    shape: Shape
    scalar_type: str
    x: Array
    storage: Array
    operand: Array


def generate_case(shape: Shape, scalar_type: str, kind: DataKind) -> Case:
    """Returns Gaussian entries, or a model of the shape's ranks plus 10% noise."""
    rng, dtype = np.random.default_rng(shape.dims), DTYPES[scalar_type]

    def generate_gaussian(*dims: int) -> Array:
        real, imaginary = rng.standard_normal((2, *dims))
        return np.asarray(real + 1j * imaginary if scalar_type.startswith("c") else real)

    x = generate_gaussian(*shape.dims)
    operand = generate_gaussian(shape.dims[0], shape.atom_count or 1)
    if kind.startswith("cp"):
        # The factor of mode 1 is the first columns of the dictionary.
        rank = shape.ranks[0]
        operand = generate_gaussian(shape.dims[1], shape.atom_count or rank)
        factors = [generate_gaussian(size, rank) for size in shape.dims]
        signal = tensorly.cp_to_tensor((None, [factors[0], operand[:, :rank], *factors[2:]]))
        x = 0.1 * x + signal / signal.std()
    elif kind != "gaussian":
        factors = [generate_gaussian(*sizes) for sizes in zip(shape.dims, shape.ranks, strict=True)]
        signal = tensorly.tucker_to_tensor((generate_gaussian(*shape.ranks), factors))
        x = 0.1 * x + signal / signal.std()
    if kind == "tucker_with_outliers":
        x += (rng.random(x.shape) < 0.1) * rng.normal(0, 10, x.shape)
    if kind == "cp_with_gaps":
        x[rng.random(x.shape) < 0.2] = np.nan
    operand = np.ascontiguousarray(operand / np.linalg.norm(operand, axis=0), dtype)

    storage = np.array(x, dtype, order="F" if shape.layout == "column-major" else "C")
    if shape.layout == "sliced":
        storage = storage.repeat(2, axis=-1)
        return Case(shape, scalar_type, storage[..., ::2], storage, operand)
    return Case(shape, scalar_type, storage, storage, operand)
