"""Draws the readings of four sensor motes, their robust fit, and the readings that it flags.

Usage: telosb.py OUTPUT_IMAGE. See c_examples/data/README.md for the data's source.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import NDArray

import tenslet

DATA_PATH = Path(__file__).parents[2] / "c_examples/data/telosb.inc"
LABELLED_EVENTS = {0: (2343, 2459), 3: (2361, 2392)}
CHANNELS = ["Relative humidity, %", "Temperature, °C"]
SCORE_THRESHOLD = 6


def load_readings() -> NDArray[np.float64]:
    """The modes are mote, channel, block and sample."""
    readings = np.array(DATA_PATH.read_text().replace(",", " ").split(), float) / 100
    return np.asarray(readings, np.float64).reshape(4, 2, 92, 48)


def main(output_path: str) -> None:
    x = load_readings()
    fit = tenslet.robust_tucker(x, ranks=(2, 2, 4, 2))
    readings, cleaned, scores = (
        array.reshape(4, 2, -1) for array in (x, fit.to_tensor(), fit.scores)
    )
    hours = np.arange(92 * 48) * 5 / 3600

    figure, axes = plt.subplots(
        4, 2, figsize=(10, 6), sharex=True, sharey="col", layout="constrained"
    )
    for (mote, channel), axis in np.ndenumerate(axes):
        is_outlier = scores[mote, channel] > SCORE_THRESHOLD
        if mote in LABELLED_EVENTS:
            axis.axvspan(
                *hours[list(LABELLED_EVENTS[mote])], color="gold", alpha=0.3, label="Labelled event"
            )
        axis.plot(hours, readings[mote, channel], color="0.6", linewidth=1, label="Readings")
        axis.plot(hours, cleaned[mote, channel], color="C0", linewidth=1, label="robust_tucker")
        outliers = hours[is_outlier], readings[mote, channel, is_outlier]
        axis.plot(*outliers, ".", color="C3", markersize=3, label=f"Score above {SCORE_THRESHOLD}")
        axis.spines[["top", "right"]].set_visible(False)
        axis.set_title(CHANNELS[channel] if mote == 0 else "")
        axis.set_xlabel("Hours" if mote == 3 else "")
        axis.set_ylabel(f"Mote {mote}" if channel == 0 else "")
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    figure.savefig(output_path, dpi=90)
    print(fit)


if __name__ == "__main__":
    main(sys.argv[1])
