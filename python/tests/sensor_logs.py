"""The real sensor logs of the accuracy tests, and the seeded gaps and spikes that they inject."""

import numpy as np
from numpy.random import default_rng

SEEDS = (0, 1, 2)
OUTAGE_LEN = 24
# For each kind: the missing fraction, the frames in a gap, and the number of axes on which gaps
# are independent. A gap covers all indices of the later axes.
GAP_KINDS = {
    "random gaps": (0.2, 1, None),
    "series outages": (0.1, OUTAGE_LEN, None),
    "node outages": (0.1, OUTAGE_LEN, 2),
    "lost frames": (0.05, 1, 1),
}
# The range of each kind's sizes, in channel standard deviations.
SPIKE_KINDS = {"large spikes": (5, 10), "small spikes": (1, 3)}
SPIKE_FRACTION = 0.02
FAULT_FREE_MOTE_FRAME_COUNT = 2304


def read_motes(directory):
    """All TelosB frames, as time x mote x channel."""
    folded = np.load(directory / "telosb_motes.npy")
    return folded.reshape(*folded.shape[:2], -1).transpose(2, 0, 1).astype(float)


def read_logs(directory):
    """The four logs without labelled faults. Time is axis 0, and the last axis has the channels."""
    occupancy = np.load(directory / "birmingham_parking.npy").astype(float)
    occupancy[occupancy == 0] = np.nan
    return {
        "air": np.load(directory / "beijing_air.npy").astype(float),
        "motes": read_motes(directory)[:FAULT_FREE_MOTE_FRAME_COUNT],
        "parking": occupancy.reshape(len(occupancy), -1).T,
        "plant": np.load(directory / "tennessee_eastman.npz")["test"][0].astype(float),
    }


def measure_channels(log):
    """The standard deviation of each channel, over all frames and nodes."""
    return np.nanstd(log.reshape(-1, log.shape[-1]), axis=0)


def has_gap_kind(log, kind):
    """A log without nodes has no node outages."""
    return kind != "node outages" or log.ndim > 2


def draw_gaps(log, kind, seed):
    """A mask of the readings to hide."""
    fraction, gap_len, axis_count = GAP_KINDS[kind]
    rng = default_rng([seed, list(GAP_KINDS).index(kind)])
    blocks = np.arange(len(log)) // gap_len
    mask = (rng.random((blocks[-1] + 1, *log.shape[1:axis_count])) < fraction)[blocks]
    return np.broadcast_to(mask[(..., *[None] * (log.ndim - mask.ndim))], log.shape)


def add_spikes(log, kind, seed):
    rng = default_rng(seed)
    signs = rng.choice([-1, 1], log.shape)
    spikes = signs * rng.uniform(*SPIKE_KINDS[kind], log.shape) * measure_channels(log)
    return np.where(rng.random(log.shape) < SPIKE_FRACTION, log + spikes, log)


def measure_error(estimate, log, mask=True):
    """The RMS error at the readings of `log` in `mask`, in channel standard deviations."""
    squares = np.square((estimate - log) / measure_channels(log))
    return float(np.sqrt(squares.mean(where=mask & ~np.isnan(log))))


def compute_geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def interpolate(log):
    """Fills the gaps of each series linearly."""
    times = np.arange(len(log))

    def fill_series(series):
        is_present = ~np.isnan(series)
        return np.interp(times, times[is_present], series[is_present])

    return np.apply_along_axis(fill_series, 0, log)


def add_fault(series, kind, rng):
    """Damages the last third of a series, in place. Missing readings stay missing."""
    deviation, (healthy, tail) = np.nanstd(series), np.split(series, [2 * len(series) // 3])
    if kind == "noisy":
        tail += rng.normal(0, deviation, len(tail))
    elif kind == "offset":
        tail += 2 * deviation
    elif kind == "drift":
        tail += np.linspace(0, 3 * deviation, len(tail))
    else:
        tail[~np.isnan(tail)] = 0 if kind == "dead" else healthy[~np.isnan(healthy)][-1]
