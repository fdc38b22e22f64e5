"""Writes the header of exported.c: two exported models, new frames, and the results of Python.

Usage: write_exported_models.py DIRECTORY
"""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import tenslet

FRAME_COUNT = 20


def format_array(name: str, values: NDArray[np.float32]) -> str:
    literals = ("NAN" if np.isnan(value) else f"{float(value).hex()}f" for value in values.flat)
    return f"static const float {name}[] = {{{', '.join(literals)}}};\n"


def write_header(directory: Path) -> None:
    rng = np.random.default_rng(0)
    sources = np.sin(np.arange(1000)[:, None] / [20, 7])
    log = np.einsum("tr,sr,cr->tsc", sources, rng.normal(size=(6, 2)), rng.normal(size=(4, 2)))
    log = (log + rng.normal(0, 0.02, log.shape)).astype(np.float32)
    training, frames = log[:-FRAME_COUNT], log[-FRAME_COUNT:]
    frames[5, 1, 2], frames[9, 4, 0] = 30, np.nan

    fit = tenslet.robust_tucker(training, 2)
    series_filter = tenslet.SeriesFilter.from_model(tenslet.clean_series(training).model)
    models = tenslet.export_c(fit, "tucker") + tenslet.export_c(series_filter, "filter")
    arrays = {
        "frames": frames,
        "expected_cleaned": fit.clean(frames, 0).cleaned,
        "expected_repaired": series_filter.update_many(frames).repaired,
    }
    text = models + "".join(format_array(name, values) for name, values in arrays.items())
    (directory / "exported_models.h").write_text(text, encoding="ascii")


if __name__ == "__main__":
    write_header(Path(sys.argv[1]))
