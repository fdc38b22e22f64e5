"""The modules of the package and of the extension have no import cycle."""

import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "files, import_pattern",
    [
        ("tenslet/*.py", r"from \.(?: import ([\w, ]+)|(\w+))"),
        ("native/src/*.rs", r"use crate::(?:\{([\w, ]+)\}|(\w+))"),
    ],
)
def test_imports_are_acyclic(files, import_pattern):
    graph = {}
    for path in ROOT.glob(files):
        matches = re.findall(import_pattern, path.read_text(encoding="utf-8"))
        graph[path.stem] = {name for match in matches for name in "".join(match).split(", ")}
    assert any(imports & graph.keys() for imports in graph.values())
    graphlib.TopologicalSorter(graph).prepare()
