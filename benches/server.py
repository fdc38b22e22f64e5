"""The client of src/serve.rs and serve.cpp, which time calls in their own process.

A request is one line of nine fields: routine, scalar type, SIMD level ("best" or "avx2"), dims,
strides, ranks, sweep count, and the files of the data and of the operand. The reply is a line with
the microseconds of one call.
"""

import shlex
import subprocess
from functools import partial
from pathlib import Path

from cases import Case
from routines import SWEEP_COUNT
from timing import Sampler


def write_request(routine_name: str, case: Case, simd_level: str, directory: Path) -> str:
    """Writes the case's arrays to `directory`, and returns the request that names them."""
    data_path, operand_path = directory / "data", directory / "operand"
    case.storage.ravel("K").tofile(data_path)
    case.operand.tofile(operand_path)
    strides = [stride // case.x.itemsize for stride in case.x.strides]
    sizes = (",".join(map(str, values)) for values in (case.shape.dims, strides, case.shape.ranks))
    fields = (
        routine_name,
        case.scalar_type,
        simd_level,
        *sizes,
        SWEEP_COUNT,
        data_path,
        operand_path,
    )
    return " ".join(map(str, fields))


class Server:
    def __init__(self, command: str) -> None:
        self.process = subprocess.Popen(
            shlex.split(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def send_request(self, request: str) -> float:
        assert self.process.stdin and self.process.stdout
        print(request, file=self.process.stdin, flush=True)
        if not (reply := self.process.stdout.readline()):
            raise RuntimeError(f"{self.process.args!r} exited on the request {request!r}")
        return float(reply)

    def create_sampler(self, request: str) -> Sampler:
        return partial(self.send_request, request)
