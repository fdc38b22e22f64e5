"""Bounds the stack of a linked Thumb program from its disassembly, over every path."""

import re
from functools import cache

FUNCTION = re.compile(r"^[0-9a-f]+ <(.+)>:\n((?:.+\n)+)", re.M)
PUSH = re.compile(r"\t(?:v?push\S*|stmdb\S*)\t(?:sp!, )?\{(.+)\}")
SUBTRACT = re.compile(r"\tsub\S*\tsp, (?:sp, )?#(\d+)|\[sp, #-(\d+)\]!")
CALL = re.compile(r"\tb\S*\t[0-9a-f]+ <([^+>]+)")
INDIRECT_CALL = re.compile(r"\tbl?x\t(?!lr)")


def compute_frame_size(code: str) -> int:
    size = sum(int(first or second) for first, second in SUBTRACT.findall(code))
    for registers in PUSH.findall(code):
        for group in registers.split(", "):
            indices = [int(number) for number in re.findall(r"\d+", group)] or [0]
            size += (indices[-1] - indices[0] + 1) * (8 if group.startswith("d") else 4)
    return size


def compute_stack_bound(disassembly: str, entry: str) -> int:
    """Excludes the user's callback. Recursion in the program raises RecursionError."""
    code = dict(FUNCTION.findall(disassembly + "\n"))
    callees = {name: set(CALL.findall(text)) - {name} for name, text in code.items()}
    # The only indirect calls forward the progress callback through closures, each entered once.
    closures = set(code).difference(*callees.values(), [entry])
    indirect_depth = sum(compute_frame_size(code[name]) for name in closures)

    @cache
    def compute_depth(name: str) -> int:
        depths = [compute_depth(callee) for callee in callees[name] if callee in code]
        return compute_frame_size(code[name]) + max(
            [*depths, indirect_depth * bool(INDIRECT_CALL.search(code[name]))]
        )

    return compute_depth(entry)
