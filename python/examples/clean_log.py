"""Draws what `clean_series` makes of the sample log, beside the readings before they were damaged.

Usage: clean_log.py OUTPUT_IMAGE. It also rewrites the log; see data/README.md for its source.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from telosb import load_readings

import tenslet

LOG_PATH = Path(__file__).parent / "data/motes.csv"
PLOTTED_SERIES = ["temperature_1", "humidity_2", "temperature_3"]


def load_original_log() -> pd.DataFrame:
    """Every third reading, up to the first of the data's labelled events."""
    readings = load_readings().reshape(8, -1)[:, :2304:3].T
    times = pd.date_range("2010-05-09", periods=len(readings), freq="15s", name="time")
    columns = [f"{channel}_{mote}" for mote in range(4) for channel in ("humidity", "temperature")]
    return pd.DataFrame(readings, times, columns)


def add_faults(original: pd.DataFrame) -> pd.DataFrame:
    log, times = original.copy(), original.index
    log.loc[times[570:650], "temperature_1"] = np.nan
    log.loc[times[[90, 260, 261, 540, 700]], "humidity_2"] += [6, -5, -5, 3, -8]
    log.loc[times[50:150], "temperature_3"] = original["temperature_3"].iloc[49]
    return log.drop(times[440:460]).round(2)


def main(output_path: str) -> None:
    original = load_original_log()
    add_faults(original).to_csv(LOG_PATH)
    result = tenslet.clean_series(pd.read_csv(LOG_PATH, index_col="time", parse_dates=True))

    axes = result.plot(PLOTTED_SERIES)
    for panel, name in zip(axes, PLOTTED_SERIES, strict=True):
        removed = original[name].where(original[name] != result.readings[name])
        [line] = panel.plot(removed, ":", color="black", linewidth=1)
    axes[0].legend([line], ["Before the fault was added"], frameon=False, fontsize="small")
    axes[0].figure.savefig(output_path, dpi=90)
    print(result.events.query("kind != 'gap'").to_string())


if __name__ == "__main__":
    main(sys.argv[1])
