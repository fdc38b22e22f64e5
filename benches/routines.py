"""Loads routines.toml, and turns its Python expressions into callables."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import peers
import scipy.linalg
import sklearn.linear_model
import tensorly.decomposition
from cases import DTYPES, Case, DataKind
from timing import Call

import tenslet

SWEEP_COUNT = 5
MODULES = {module.__name__: module for module in (peers, scipy, sklearn, tenslet, tensorly)} | {
    "np": np
}


class Calls(NamedTuple):
    tenslet: Call
    peers: dict[str, Call]


@dataclass(frozen=True)
class Routine:
    """An entry of routines.toml, whose first comment describes the fields."""

    shapes: list[str]
    data: DataKind
    rust: dict[str, str]
    cpp: dict[str, str]
    python: dict[str, str]
    interface_type: str = "f64"
    scalar_types: list[str] = field(default_factory=lambda: list(DTYPES))
    skip_growth: bool = False
    peers: dict[str, str] = field(default_factory=dict)
    real_peers: dict[str, str] = field(default_factory=dict)
    complex_peers: dict[str, str] = field(default_factory=dict)


def prepare_calls(routine: Routine, case: Case) -> Calls:
    """Defines the variables that the routine's Python expressions use, and runs its setup."""
    ranks = case.shape.ranks
    scope: dict[str, object] = {
        **MODULES,
        "x": case.x,
        "operand": case.operand,
        "ranks": ranks,
        "rank": ranks[0],
        "sweep_count": SWEEP_COUNT,
    }
    exec(routine.python.get("setup", ""), scope)

    def compile_call(expression: str) -> Call:
        return cast(Call, eval(f"lambda: {expression}", scope))

    typed_peers = routine.complex_peers if np.iscomplexobj(case.x) else routine.real_peers
    peer_calls = {
        name: compile_call(expression)
        for name, expression in (routine.peers | typed_peers).items()
        if peers.PROTOTYPE_DIRECTORY or "import_prototype" not in expression
    }
    return Calls(compile_call(routine.python["call"]), peer_calls)


with Path(__file__).with_name("routines.toml").open("rb") as table:
    ROUTINES = {name: Routine(**fields) for name, fields in tomllib.load(table).items()}
