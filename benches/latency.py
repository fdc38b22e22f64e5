"""Measures the Python package's overhead per call over Rust, and its response time to Ctrl-C.

Usage: latency.py RUST_SERVER_COMMAND
"""

import signal
import sys
import tempfile
import time
from pathlib import Path

from cases import DTYPES, Shape, generate_case
from routines import ROUTINES, prepare_calls
from server import Server, write_request
from timing import Call, configure_process, create_sampler, measure_interleaved

import tenslet

SAMPLE_COUNT = 30
SIGNAL_DELAY_SECONDS = 0.05


def print_call_overhead(server: Server, directory: Path) -> None:
    print("| 8×8 `svd` | Rust, µs | Python, µs | Overhead, µs |\n|---|--:|--:|--:|")
    for scalar_type in DTYPES:
        case = generate_case(Shape((8, 8), (1,)), scalar_type, "gaussian")
        samplers = {
            "rust": server.create_sampler(write_request("svd", case, "best", directory)),
            "python": create_sampler(prepare_calls(ROUTINES["svd"], case).tenslet),
        }
        rust, python = measure_interleaved(samplers, SAMPLE_COUNT).values()
        print(f"| {scalar_type} | {rust:.2f} | {python:.2f} | {python - rust:.2f} |")


def measure_interrupt_seconds(call: Call) -> float:
    """Returns the time from a signal until `call` raises KeyboardInterrupt."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    start = time.perf_counter()
    try:
        signal.setitimer(signal.ITIMER_REAL, SIGNAL_DELAY_SECONDS)
        call()
    except KeyboardInterrupt:
        return time.perf_counter() - start - SIGNAL_DELAY_SECONDS
    signal.setitimer(signal.ITIMER_REAL, 0)
    raise RuntimeError(f"the call returned within {SIGNAL_DELAY_SECONDS} s, before the signal")


def print_interrupt_latency() -> None:
    matrix = generate_case(Shape((1500, 1500), (1,)), "f64", "gaussian").x
    tensor = generate_case(Shape((200, 200, 200), (1,)), "f64", "gaussian").x
    signals = generate_case(Shape((256, 400), (1,), atom_count=4096), "f64", "gaussian")
    calls: dict[str, Call] = {
        "`svd`, 1500×1500": lambda: tenslet.svd(matrix),
        "`hooi`, 200³, rank 50": lambda: tenslet.hooi(tensor, 50),
        "`robust_tucker`, 200³, rank 10": lambda: tenslet.robust_tucker(tensor, 10),
        "`tt_svd`, 200³, rank 100": lambda: tenslet.tt_svd(tensor, 100),
        "`omp`, 400 signals, 30 of 4,096 atoms": lambda: tenslet.omp(
            signals.operand, signals.x, 30
        ),
    }
    print("\n| Call | From Ctrl-C to `KeyboardInterrupt`, ms |\n|---|--:|")
    for label, call in calls.items():
        print(f"| {label} | {1e3 * measure_interrupt_seconds(call):.0f} |")


if __name__ == "__main__":
    configure_process()
    with tempfile.TemporaryDirectory() as directory:
        print_call_overhead(Server(sys.argv[1]), Path(directory))
    print_interrupt_latency()
