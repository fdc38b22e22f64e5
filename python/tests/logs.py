"""Small labelled logs."""

import numpy as np
import pandas as pd
import xarray as xr

FRAME_COUNT, NOISE_STD, SPIKE = 120, 0.02, 1000
NODES, CHANNELS = ["roof", "cellar", "attic"], ["t", "rh"]


def generate_readings(frame_count=FRAME_COUNT):
    """Frames of 3 x 2 series: mixtures of two slow tones, at offsets that identify each series."""
    rng = np.random.default_rng(0)
    tones = np.sin(np.arange(frame_count)[:, None] / [9, 14])
    x = tones @ rng.uniform(0.5, 1, (2, 6)) + 10 * np.arange(6)
    return (x + rng.normal(0, NOISE_STD, x.shape)).reshape(-1, 3, 2)


def generate_faulty_readings():
    x = generate_readings()
    x[30, 1, 0], x[50:53, 2, 1] = SPIKE, np.nan
    return x


def create_times(frame_count=FRAME_COUNT):
    return pd.date_range("2026-03-01", periods=frame_count, freq="5min", name="time")


def create_table(x):
    """A DataFrame whose two column levels are not in sorted order."""
    columns = pd.MultiIndex.from_product([NODES, CHANNELS], names=["node", "channel"])
    return pd.DataFrame(x.reshape(len(x), -1), create_times(len(x)), columns)


def create_flat_table(x):
    return create_table(x).set_axis(list("fbadce"), axis=1)


def create_data_array(x):
    coords = {"time": create_times(len(x)), "node": NODES, "channel": CHANNELS}
    return xr.DataArray(x, coords, list(coords), "climate", {"units": "K"})
