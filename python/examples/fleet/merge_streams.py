"""Finds the frequencies that many recordings share, by merging a `JirafeStream` of each on Dask.

Usage: merge_streams.py RECORDING_DIRECTORY MAX_RANK

A recording is a `.npy` file of complex blocks, with the modes block × antenna × sample. A stream's
state has a fixed size, so the data that workers exchange do not grow with the recordings. The tasks
run on local processes, or on the cluster of an active `dask.distributed.Client`.
"""

import copy
import sys
from pathlib import Path

import dask.bag
import numpy as np

import tenslet

ATOMS_PER_SAMPLE = 4


def summarize_recording(path: Path, max_rank: int) -> tenslet.JirafeStream:
    blocks = np.load(path, mmap_mode="r")
    dictionary = tenslet.Harmonic(ATOMS_PER_SAMPLE * blocks.shape[-1])
    stream = tenslet.JirafeStream(blocks.shape[1:], dictionary, max_rank, mode=-1)
    stream.push(blocks)
    return stream


def merge_pair(first: tenslet.JirafeStream, second: tenslet.JirafeStream) -> tenslet.JirafeStream:
    # Dask may run a task again, so a task must not change its inputs.
    merged = copy.copy(first)
    merged.merge(second)
    return merged


def fit_recordings(directory: Path, max_rank: int) -> tenslet.CpFit:
    if not (paths := sorted(directory.glob("*.npy"))):
        raise ValueError(f"{directory}: has no .npy file")
    streams = dask.bag.from_sequence(paths).map(summarize_recording, max_rank)
    merged: tenslet.JirafeStream = streams.fold(merge_pair).compute()
    return merged.result(choose_rank=True, off_grid=True)


def main(directory: str, max_rank: str) -> None:
    print("Cycles per sample:", fit_recordings(Path(directory), int(max_rank)).frequencies)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
