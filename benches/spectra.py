"""Times harmonic pursuits against `scipy.fft`, and masked and non-negative CP against TensorLy.

Calls are made from Python, on one thread. The output is Markdown. The CP rows need the amino acid
tensor in TENSLET_DATA.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import tensorly
from cases import Array
from peers import run_fft_pursuit
from tensorly.decomposition import non_negative_parafac, non_negative_parafac_hals, parafac
from timing import Call, configure_process, measure_calls

import tenslet

TONE_COUNT = 4
# The atom counts are powers of two, products of small primes, and primes.
LENGTHS_AND_ATOM_COUNTS = [
    (64, 1024),
    (1024, 1024),
    (256, 4096),
    (300, 4001),
    (1500, 6000),
    (6000, 6000),
    (6000, 10007),
    (1024, 16384),
    (4096, 65521),
    (4096, 65536),
    (16384, 65536),
]
AMINO_RANK = 3
SWEEP_COUNTS = [2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 100, 150, 250]


def measure_pursuits(length: int, atom_count: int) -> str:
    rng, cells = np.random.default_rng(length), []
    tones = np.exp(2j * np.pi * np.outer(np.arange(length), rng.random(TONE_COUNT)))
    dictionary = tenslet.Harmonic(atom_count)
    for signal_count, dtype in product((1, 4, 16), (np.complex64, np.complex128)):
        amplitudes = rng.normal(size=(TONE_COUNT, signal_count))
        noise = rng.normal(size=(length, signal_count))
        signals: Array = (tones @ amplitudes + noise).astype(dtype)
        method = tenslet.omp if signal_count == 1 else tenslet.somp
        times = measure_calls(
            tenslet=partial(method, dictionary, signals, TONE_COUNT),
            peer=partial(run_fft_pursuit, signals, atom_count, TONE_COUNT),
        )
        cells.append(f"{times['peer'] / times['tenslet']:.1f}")
    return f"| {length} | {atom_count} | {' | '.join(cells)} |"


def measure_cp(title: str, x: Array, missing: Array, peer: Callable[..., object]) -> str:
    """Times the peer with its defaults, and with the fewest sweeps that come within 1% of that."""
    observed = np.where(missing, 0, x)
    options = {"mask": (~missing).astype(x.dtype)} if missing.any() else {}
    fit_peer = partial(peer, observed, AMINO_RANK, random_state=0, **options)
    mask = missing if missing.any() else None
    fit = partial(tenslet.cp_als, x, AMINO_RANK, mask=mask, nonnegative=peer is not parafac)

    def compute_error(model: object) -> float:
        residual = (tensorly.cp_to_tensor(model) - x)[~missing]
        return float(np.linalg.norm(residual) / np.linalg.norm(observed))

    peer_error = compute_error(fit_peer())
    calls: dict[str, Call] = {"tenslet": fit, "default": fit_peer}
    for init in ("svd", "random"):
        candidates = (partial(fit_peer, init=init, n_iter_max=count) for count in SWEEP_COUNTS)
        accurate = (call for call in candidates if compute_error(call()) <= 1.01 * peer_error)
        calls[init] = next(accurate, fit_peer)
    times = measure_calls(**calls)
    time = times.pop("tenslet")
    return (
        f"| {title} | `{peer.__name__}` | {x.dtype} | {compute_error(fit()):.5f} "
        f"| {peer_error:.5f} | {time / 1e3:.1f} | {times['default'] / time:.1f} "
        f"| {min(times.values()) / time:.1f} |"
    )


def measure_amino_acids(path: Path) -> Iterator[str]:
    data = np.load(path)
    emission, excitation = np.arange(250, 451)[:, None], np.arange(240, 301)
    scatter = np.broadcast_to(emission <= excitation + 10, data.shape)
    random_gaps = np.random.default_rng(0).random(data.shape) < 0.3
    complete = np.zeros(data.shape, bool)
    for x in (data.astype(np.float32), data.astype(np.float64)):
        yield measure_cp("Scatter masked", x, scatter, parafac)
        yield measure_cp("30% missing", x, random_gaps, parafac)
        yield measure_cp("Non-negative", x, complete, non_negative_parafac)
        yield measure_cp("Non-negative", x, complete, non_negative_parafac_hals)


def main() -> None:
    configure_process()
    print(f"The time of a pursuit on `scipy.fft` over Tenslet's, for {TONE_COUNT} atoms:\n")
    print(
        "| Length | Atoms | `omp`, c32 | c64 | `somp` of 4, c32 | c64 | `somp` of 16, c32 | c64 |"
    )
    print("|--:" * 8 + "|")
    for length, atom_count in LENGTHS_AND_ATOM_COUNTS:
        print(measure_pursuits(length, atom_count), flush=True)
    if "TENSLET_DATA" in os.environ:
        print("\n| `cp_als` | Peer | Type | Error | Peer's | ms | × default | × fewest sweeps |")
        print("|---" * 3 + "|--:" * 5 + "|")
        for row in measure_amino_acids(Path(os.environ["TENSLET_DATA"]) / "amino_fluorescence.npy"):
            print(row, flush=True)


if __name__ == "__main__":
    main()
