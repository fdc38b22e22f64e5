"""Checks the instructions, flash, stack, workspace and linked symbols of each M4F entry point."""

import argparse
import math
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from stack import compute_stack_bound
from suite_output import CaseKey, CaseResult, read_results

ROOT = Path(__file__).parent.parent
MANUAL_PATH = ROOT / "docs/firmware.md"
BUDGET_MARGIN = 1.05
MAX_STACK_BYTES = 2048
FORBIDDEN_SYMBOLS = {
    "a panic": r"panic|begin_unwind",
    "an allocator": r"alloc|sbrk",
    "formatting code": r"core.{1,3}fmt|printf",
    "a double-precision helper": r"__aeabi_(d|\w+2d$)|df\d$",
}


class Cost(NamedTuple):
    instructions: int
    flash: int
    stack: int
    workspace: int


class LinkReport(NamedTuple):
    flash: int
    stack: int
    forbidden_items: list[str]


def read_budgets() -> dict[CaseKey, Cost]:
    """The table in the manual is the only copy of the budgets."""
    manual = MANUAL_PATH.read_text(encoding="utf-8")
    rows = [line.split("|")[1:-1] for line in manual.splitlines() if line.startswith("| `tlet_")]
    return {
        CaseKey(symbol.strip(" `"), name.strip()): Cost(*(int(c.replace(",", "")) for c in cells))
        for symbol, name, *cells in rows
    }


def add_margin(value: int) -> int:
    """Adds the margin for another compiler version, and rounds up to three significant digits."""
    step = 10 ** max(len(str(value)) - 3, 1)
    return int(math.ceil(value * BUDGET_MARGIN / step) * step)


def write_budget(key: CaseKey, cost: Cost) -> Cost:
    """Replaces or appends the case's row in the manual's table, and returns its budget."""
    instructions, flash, stack = map(add_margin, cost[:-1])
    budget = Cost(instructions, flash, min(stack, MAX_STACK_BYTES), cost.workspace)
    lines = MANUAL_PATH.read_text(encoding="utf-8").splitlines(keepends=True)
    prefix = f"| `{key.symbol}` | {key.name} | "
    row = prefix + " | ".join(f"{value:,}" for value in budget) + " |\n"
    if any(line.startswith(prefix) for line in lines):
        lines = [row if line.startswith(prefix) else line for line in lines]
    else:
        last_row = max(index for index, line in enumerate(lines) if line.startswith("| `tlet_"))
        lines.insert(last_row + 1, row)
    MANUAL_PATH.write_text("".join(lines), encoding="utf-8")
    return budget


def run_command(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True)


def link_entry_point(directory: Path, compiler: list[str], symbol: str) -> LinkReport:
    """Links `symbol` as the only root of a program, and inspects that program."""
    program, prefix = directory / "entry_point.elf", compiler[0].removesuffix("gcc")
    # Undefined symbols are accepted here so that FORBIDDEN_SYMBOLS can name them.
    options = f"-Wl,-S,-e,{symbol},-u,{symbol},--unresolved-symbols=ignore-all,-z,noexecstack"
    libraries = ["--specs=nano.specs", "--specs=nosys.specs", "-nostartfiles"]
    run_command(*compiler, *libraries, options, directory / "libtenslet.a", "-o", program)
    text, data, bss = map(int, run_command(f"{prefix}size", program).splitlines()[1].split()[:3])
    symbols = run_command(f"{prefix}nm", "--format=just-symbols", program)
    items = [item for item, regex in FORBIDDEN_SYMBOLS.items() if re.search(regex, symbols, re.M)]
    if data + bss > 0:
        items.append("a writable global")
    stack = compute_stack_bound(run_command(f"{prefix}objdump", "-d", program), symbol)
    return LinkReport(text + data, stack, items)


def check_link(symbol: str, link: LinkReport) -> Iterator[str]:
    yield from (f"{symbol} links {item}" for item in link.forbidden_items)
    if link.stack > MAX_STACK_BYTES:
        yield f"{symbol} may use {link.stack:,} bytes of stack, above {MAX_STACK_BYTES:,}"


def check_case(
    key: CaseKey, result: CaseResult, link: LinkReport, budget: Cost | None
) -> Iterator[str]:
    """Prints the case's row of the table, and yields its failures."""
    cost = Cost(result.instructions, link.flash, link.stack, result.workspace)
    if budget is None:
        budget = write_budget(key, cost)
        yield f"{key} has a new budget: commit the row that is now in docs/firmware.md"
    cells = (f"{measured:,} / {limit:,}" for measured, limit in zip(cost, budget, strict=True))
    print(f"| `{key.symbol}` | {key.name} | {' | '.join(cells)} |")
    if result.status < 0:
        yield f"{key}: failed with status {result.status}"
    if result.stack > link.stack:
        yield f"{key}: used {result.stack:,} bytes of stack, above its static bound {link.stack:,}"
    for field, measured, limit in zip(Cost._fields, cost, budget, strict=True):
        if measured > limit:
            yield f"{key}: {field} {measured:,} exceeds the budget of {limit:,}"


def check_entry_points(args: argparse.Namespace) -> Iterator[str]:
    directory, compiler, selection = args.directory, args.compiler, "|".join(args.patterns)
    header = (ROOT / "include/tenslet.h").read_text(encoding="utf-8")
    single_precision = set(re.findall(r"\b(tlet_\w+_[fc]32)\(", header))
    results, budgets = read_results(directory / "suite.txt"), read_budgets()
    suite_symbols = {key.symbol for key in results}
    links = {
        symbol: link_entry_point(directory, compiler, symbol)
        for symbol in sorted(single_precision | suite_symbols)
        if re.search(selection, symbol)
    }
    if not links:
        yield f"no entry point matches {selection}"
    for symbol in sorted(single_precision & links.keys()):
        yield from check_link(symbol, links[symbol])
        if symbol.endswith("f32") and "options" not in symbol and symbol not in suite_symbols:
            yield f"{symbol} has no case in suite.c"
    yield from (f"{key} has a budget but did not run" for key in budgets if key not in results)

    print("| Entry point | Case | Instructions / budget | Flash | Stack | Workspace |")
    for key, result in results.items():
        if key.symbol in links:
            budget = None if args.reset_budgets else budgets.get(key)
            yield from check_case(key, result, links[key.symbol], budget)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="contains libtenslet.a and suite.txt")
    parser.add_argument("compiler", type=str.split, help="the C compiler and its flags")
    parser.add_argument("patterns", nargs="*", help="regular expressions that select entry points")
    parser.add_argument("--reset-budgets", action="store_true", help="rewrite the selected rows")
    failures = list(check_entry_points(parser.parse_args()))
    print("\n".join(failures) or "Every link check passes, and every cost is within its budget.")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
