"""Parses the output of suite.c."""

import struct
from pathlib import Path
from typing import NamedTuple


class CaseKey(NamedTuple):
    symbol: str
    name: str

    def __str__(self) -> str:
        return f"{self.symbol} ({self.name})"


class CaseResult(NamedTuple):
    status: int
    instructions: int
    stack: int
    workspace: int
    outputs: tuple[float, ...]


def read_results(path: Path) -> dict[CaseKey, CaseResult]:
    results = {}
    for line in path.read_text(encoding="utf-8").splitlines():
        symbol, name, *counts, bits = line.split("|")
        status, instructions, stack, workspace = map(int, counts)
        outputs = struct.unpack(f">{len(bits) // 8}f", bytes.fromhex(bits))
        results[CaseKey(symbol, name)] = CaseResult(status, instructions, stack, workspace, outputs)
    return results
