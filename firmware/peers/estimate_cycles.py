"""Prints the instructions and estimated Cortex-M4F cycles of the SVDs in svd.cpp.

Usage: estimate_cycles.py ELF EMULATOR..., where EMULATOR is a QEMU command that ends in `-kernel`.

The timings follow the Cortex-M4 Technical Reference Manual, for memory with no wait states. The
model ignores stalls on a result, pipelined loads, and instructions that fail their condition.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

LIBRARIES = ("Tenslet", "Eigen", "nalgebra")
# The manual gives 1 to 3 cycles for the pipeline refill after a taken branch.
REFILL_CYCLES = 2
# By mnemonic prefix; the others take 1. An integer division takes 2 to 12.
CYCLES = {
    "vdiv|vsqrt": 14,
    "[su]div": 7,
    "vn?ml[as]|vfn?m[as]|ldrd|strd": 3,
    "v?ldr|v?str|tb[bh]|ml[as]": 2,
}
INSTRUCTION = re.compile(r"0x(\w+):  (\w{4}(?: \w{4})?) +(\S+) *(.*)")


@dataclass
class Cost:
    instructions: int = 0
    cycles: int = 0


@dataclass
class Block(Cost):
    """A sequence of instructions that QEMU executes as a whole."""

    start: int = 0
    end: int = 0


def estimate_cycles(mnemonic: str, operands: str) -> int:
    """Returns the cycles of one instruction, without a pipeline refill."""
    if "{" in operands:
        # A load or store of several registers, which the trace lists one by one.
        registers = operands[operands.index("{") + 1 :].split(", ")
        return 1 + sum(2 if register.startswith("d") else 1 for register in registers)
    if mnemonic.startswith("vmov") and operands.count(",") > 1:
        return 2
    return next((cycles for prefix, cycles in CYCLES.items() if re.match(prefix, mnemonic)), 1)


def read_sections(trace: Iterable[str]) -> Iterator[Cost]:
    """Yields the cost between each call of `begin_section` and the next of `end_section`."""
    blocks: dict[str, Block] = {}
    translated, section, next_address = Block(), Cost(), 0
    for line in trace:
        if line.startswith("Trace"):
            # A translation is listed just before its first execution.
            if translated.instructions:
                blocks[line], translated = translated, Block()
            block = blocks[line]
            if line.endswith(" begin_section\n"):
                section = Cost()
            elif line.endswith(" end_section\n"):
                yield Cost(section.instructions, section.cycles)
            else:
                section.instructions += block.instructions
                section.cycles += block.cycles + REFILL_CYCLES * (block.start != next_address)
            next_address = block.end
        elif match := INSTRUCTION.match(line):
            address = int(match[1], 16)
            if not translated.instructions:
                translated.start = address
            translated.end = address + len(match[2].replace(" ", "")) // 2
            translated.instructions += 1
            translated.cycles += estimate_cycles(match[3], match[4])


def format_means(totals: list[int], trial_count: int) -> str:
    """Returns the table cells of each library's mean, and the faster peer's ratio to Tenslet."""
    means = [f"{total // trial_count:,}" for total in totals]
    return " | ".join([*means, f"{min(totals[1:]) / totals[0]:.2f}"])


def main() -> None:
    elf, *emulator = sys.argv[1:]
    with tempfile.NamedTemporaryFile("r") as trace:
        command = [*emulator, elf, "-d", "in_asm,exec,nochain", "-D", trace.name]
        output = subprocess.check_output(command, stdin=subprocess.DEVNULL, encoding="utf-8")
        sections = list(read_sections(trace))
    # The program prints the size of each trial, which has one section for each library.
    sizes = output.split()
    if len(sections) != len(LIBRARIES) * len(sizes) or not sections[0].instructions:
        sys.exit(
            f"The trace has {len(sections)} sections for {len(sizes)} trials, or no disassembly"
        )
    names = " | ".join(LIBRARIES[1:])
    print(f"| Size | Instructions: Tenslet | {names} | Ratio | Cycles: Tenslet | {names} | Ratio |")
    print("|---" * 9 + "|")
    for size in dict.fromkeys(sizes):
        trials = [trial for trial, trial_size in enumerate(sizes) if trial_size == size]
        costs = [
            [sections[len(LIBRARIES) * trial + library] for trial in trials]
            for library in range(len(LIBRARIES))
        ]
        instructions = [sum(cost.instructions for cost in column) for column in costs]
        cycles = [sum(cost.cycles for cost in column) for column in costs]
        cells = [format_means(totals, len(trials)) for totals in (instructions, cycles)]
        print(f"| {size} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
