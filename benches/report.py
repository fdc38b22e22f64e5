"""Summarizes the rows of grid.py as Markdown, and plots them.

Usage: report.py BEST_CSV AVX2_CSV FIGURE
"""

import csv
import sys
from itertools import chain, groupby
from operator import itemgetter
from statistics import geometric_mean

import matplotlib.pyplot as plt
import numpy as np

Row = dict[str, str]
Table = dict[str, list[Row]]


def read_table(path: str) -> Table:
    """Returns the rows that have a peer, by function."""
    with open(path, encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["peer"]]
    return {name: list(group) for name, group in groupby(rows, itemgetter("function"))}


def compute_speedups(rows: list[Row], interface: str = "rust") -> list[float]:
    return [float(row["peer_us"]) / float(row[interface]) for row in rows if row[interface]]


def format_summary(name: str, best_rows: list[Row], avx2_rows: list[Row]) -> str:
    cells = [", ".join(sorted({row["peer"] for row in best_rows}))]
    for speedups in map(compute_speedups, (best_rows, avx2_rows)):
        cells.append(f"{geometric_mean(speedups):.1f} ({min(speedups):.1f})")
    for interface in ("c", "python"):
        cells.append(", ".join(f"{value:.1f}" for value in compute_speedups(best_rows, interface)))
    # A pursuit's time depends on its dictionary, which the read does not include.
    reads = [float(row["rust"]) / float(row["read_us"]) for row in best_rows if row["read_us"]]
    cells.append(f"{min(reads):.1f}" if reads and not name.endswith("omp") else "")
    return f"| `{name}` | {' | '.join(cells)} |"


def print_slower_rows(tables: dict[str, Table]) -> None:
    slower_rows: dict[tuple[str, str], dict[str, list[str]]] = {}
    for level, table in tables.items():
        for row in chain.from_iterable(table.values()):
            [speedup] = compute_speedups([row])
            if speedup < 1:
                key = row["function"], row["shape"]
                cells = slower_rows.setdefault(key, {name: [] for name in tables})
                cells[level].append(f"{row['type']} {speedup:.2f}")
    print(f"\n| Function | Shape | {' | '.join(tables)} |\n|---|---|---|---|")
    for (name, shape), cells in sorted(slower_rows.items()):
        print(f"| `{name}` | {shape} | {' | '.join(map(', '.join, cells.values()))} |")


def plot_speedups(tables: dict[str, Table], path: str) -> None:
    figure, axes = plt.subplots(figsize=(9, 7), layout="constrained")
    for (level, table), offset in zip(tables.items(), (-0.15, 0.15), strict=True):
        points = [
            (speedup, index + offset)
            for index, rows in enumerate(table.values())
            for speedup in compute_speedups(rows)
        ]
        axes.semilogx(*np.transpose(points), ".", markersize=4, label=level)
    for speedup, style in [(1, "-"), (2, ":")]:
        axes.axvline(speedup, color="grey", linestyle=style)
    axes.set_yticks(range(len(table)), list(table))
    axes.set(xlabel="Time of the fastest peer / time of Tenslet from Rust", ylim=(len(table), -1))
    axes.legend(frameon=False)
    figure.savefig(path, dpi=90)


def main(best_path: str, avx2_path: str, figure_path: str) -> None:
    best, avx2 = read_table(best_path), read_table(avx2_path)
    print("| Function | Fastest peers | Best level | AVX2 | C | Python | Reads |")
    print("|---|---|--:|--:|--:|--:|--:|")
    print("\n".join(format_summary(name, best[name], avx2[name]) for name in best))
    tables = {"Best level": best, "AVX2": avx2}
    print_slower_rows(tables)
    plot_speedups(tables, figure_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
