"""Times every routine and its fastest peer on one thread, and writes the rows as CSV.

Usage: grid.py RUST_SERVER_COMMAND C_SERVER_COMMAND SIMD_LEVEL CSV [ROUTINE...]

Every row is timed through Rust, at the SIMD level "best" or "avx2". At "best", a tiny and a large
shape of each routine are also timed through C and Python, in double precision.
"""

import csv
import sys
import tempfile
from dataclasses import dataclass
from itertools import chain, product
from pathlib import Path

from cases import SHAPES, Case, generate_case
from routines import ROUTINES, prepare_calls
from server import Server, write_request
from timing import configure_process, create_sampler, measure_interleaved, prepare_read

COLUMNS = ["function", "shape", "type", "rust", "c", "python", "peer", "peer_us", "read_us"]
SAMPLE_COUNT = 4
# Smaller inputs stay in the cache, where the time of a read means little.
MIN_READ_BYTES = 1e6


@dataclass
class Grid:
    rust_server: Server
    c_server: Server
    simd_level: str
    directory: Path

    def measure_row(self, name: str, case: Case) -> dict[str, object]:
        routine = ROUTINES[name]
        request = write_request(name, case, self.simd_level, self.directory)
        calls = prepare_calls(routine, case)
        samplers = {"rust": self.rust_server.create_sampler(request)}
        samplers |= {peer: create_sampler(call) for peer, call in calls.peers.items()}

        shapes = SHAPES[routine.shapes[0]]
        is_interface_case = (
            case.shape in (shapes[0], shapes[-1]) and case.scalar_type == routine.interface_type
        )
        if self.simd_level == "best" and is_interface_case:
            samplers["c"] = self.c_server.create_sampler(request)
            samplers["python"] = create_sampler(calls.tenslet)
        if case.x.nbytes > MIN_READ_BYTES:
            samplers["read_us"] = create_sampler(prepare_read(case.x))

        times = measure_interleaved(samplers, SAMPLE_COUNT)
        if peer := min(calls.peers, key=times.__getitem__, default=""):
            times["peer_us"] = times[peer]
        cells = {column: f"{times[column]:.4g}" for column in COLUMNS if column in times}
        return {
            "function": name,
            "shape": case.shape,
            "type": case.scalar_type,
            "peer": peer,
            **cells,
        }


def main(rust_command: str, c_command: str, simd_level: str, csv_path: str, *names: str) -> None:
    configure_process()
    with (
        tempfile.TemporaryDirectory() as directory,
        open(csv_path, "w", newline="", encoding="utf-8") as file,
    ):
        grid = Grid(Server(rust_command), Server(c_command), simd_level, Path(directory))
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        for name in names or ROUTINES:
            print(name, end=" ", flush=True)
            routine = ROUTINES[name]
            shapes = chain.from_iterable(SHAPES[group] for group in routine.shapes)
            for shape, scalar_type in product(shapes, routine.scalar_types):
                writer.writerow(
                    grid.measure_row(name, generate_case(shape, scalar_type, routine.data))
                )
            file.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
