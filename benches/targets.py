"""Times large problems against the machine's limits, and each routine's growth with one mode.

Calls are made from Python, on one thread. The output is Markdown.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from cases import SHAPES, Shape, generate_case, list_shapes
from routines import ROUTINES, prepare_calls
from timing import configure_process, measure_calls, prepare_read

import tenslet


def measure_sweep(name: str, scalar_type: str) -> str:
    """The bound is 1.5 products with the tensor per sweep: each serves two of the three modes."""
    size, rank = 200, 10
    x = generate_case(Shape((size,) * 3, (rank,) * 3), scalar_type, "tucker").x
    square = np.ones((1500, 1500), x.dtype)
    fit = partial(getattr(tenslet, name), x, rank, tol=0, init=tenslet.hosvd(x, rank).factors)
    times = measure_calls(
        short_fit=partial(fit, max_iter=2),
        long_fit=partial(fit, max_iter=12),
        read=prepare_read(x),
        gemm=partial(np.matmul, square, square),
    )
    sweep_time = (times["long_fit"] - times["short_fit"]) / 10
    bound = 1.5 * max(times["read"], times["gemm"] * x.size * rank / len(square) ** 3)
    title = f"A sweep of `{name}`, 200³ at rank 10"
    return (
        f"| {title} | {x.dtype} | {sweep_time / 1e3:.1f} | {sweep_time / bound:.1f} × the limit |"
    )


def measure_problem(name: str, shape: Shape, scalar_type: str) -> str:
    case = generate_case(shape, scalar_type, ROUTINES[name].data)
    calls = prepare_calls(ROUTINES[name], case)
    times = measure_calls(tenslet=calls.tenslet, read=prepare_read(case.x), **calls.peers)
    ratios = [f"{times[peer] / times['tenslet']:.1f} × {peer}" for peer in calls.peers]
    if case.x.nbytes > 1e7:
        ratios.append(f"{times['tenslet'] / times['read']:.1f} reads")
    milliseconds = times["tenslet"] / 1e3
    return f"| `{name}`, {shape} | {case.x.dtype} | {milliseconds:.3g} | {', '.join(ratios)} |"


def measure_large_problems() -> Iterator[str]:
    for name in ("hooi", "l1_hooi"):
        yield from (measure_sweep(name, scalar_type) for scalar_type in ("f32", "f64"))
    paper_dims = {order: (10, 30, *[10] * (order - 2)) for order in (4, 6, 7)}
    for name, scalar_type, shapes in [
        ("tt_svd", "c64", list_shapes(3, paper_dims[6], paper_dims[7], (9, 31, 11, 9, 11, 10))),
        (
            "d_jirafe",
            "c64",
            list_shapes(3, paper_dims[4], (9, 31, 11, 9), paper_dims[6], atom_count=500),
        ),
        ("omp", "f64", [Shape((64, count), (8,), atom_count=256) for count in (1, 1000)]),
        ("omp", "f64", [Shape((61, count), (7,), atom_count=251) for count in (1, 997)]),
        ("robust_tucker", "f64", list_shapes(4, (16, 8, 8), (150, 5, 6), (64, 64, 64))),
    ]:
        yield from (measure_problem(name, shape, scalar_type) for shape in shapes)


def measure_growth(name: str) -> str:
    """The largest growth of time and of workspace when one mode goes from 1,009 to 10,090."""
    routine = ROUTINES[name]
    first_shape = SHAPES[routine.shapes[0]][0]
    base_dims = (13, 11, 7)[: len(first_shape.dims)]
    atom_count = 100 if first_shape.atom_count else 0
    rank = 3 if max(first_shape.ranks) > 1 else None
    max_growth = np.zeros(2)
    for mode in range(len(base_dims)):
        costs = []
        for size in (1009, 10090):
            dims = (*base_dims[:mode], size, *base_dims[mode + 1 :])
            case = generate_case(
                Shape(dims, (3,) * len(dims), atom_count=atom_count), "f64", routine.data
            )
            time = measure_calls(tenslet=prepare_calls(routine, case).tenslet)["tenslet"]
            memory = tenslet.device_memory(name, dims, rank, stored_atoms=atom_count, mode=1)
            costs.append((time, memory.workspace))
        max_growth = np.maximum(max_growth, np.divide(costs[1], costs[0]))
    return f"| `{name}` | {max_growth[0]:.1f} | {max_growth[1]:.1f} |"


def main() -> None:
    configure_process()
    print(
        "| Problem | Type | ms | Against |\n|---|---|--:|---|", *measure_large_problems(), sep="\n"
    )
    print("\n| Growth with 10 × one mode | Time | Workspace |\n|---|--:|--:|")
    for name, routine in ROUTINES.items():
        if not routine.skip_growth:
            print(measure_growth(name))


if __name__ == "__main__":
    main()
