"""Compares `d_jirafe` with a windowed FFT and cell-averaging CFAR, at the same false-alarm rate.

Usage: radar_cfar.py OUTPUT_IMAGE [CHIRPS ANTENNAS SAMPLES]
"""

import sys
from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import scipy.fft
import scipy.ndimage
import scipy.signal
from numpy.typing import NDArray

import tenslet

Array = NDArray[Any]
# A detector returns the range of each detection, in FFT bins.
Detector = Callable[[Array], Array]

# Chirps, antennas and samples.
DEFAULT_SHAPE = 16, 8, 64
# For the whole cube.
FALSE_ALARM_RATE = 1e-3
CALIBRATION_TRIALS, TRIAL_COUNT = 10_000, 300
# The half widths of the CFAR windows, in Doppler and range bins.
GUARD_BINS, TRAINING_BINS = (2, 2), (6, 10)
RANGE_OVERSAMPLING = 2


def generate_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    return rng.normal(0, 0.5**0.5, (*shape, 2)).astype(np.float32).view(np.complex64)[..., 0]


def generate_cube(
    rng: np.random.Generator, shape: tuple[int, ...], ranges: Array, snr_db: float
) -> Array:
    """Targets with one speed and direction, random phases, and each with this SNR per sample."""
    doppler, steering = (np.exp(2j * np.pi * rng.random() * np.arange(size)) for size in shape[:2])
    cycles = np.outer(np.arange(shape[2]), ranges / shape[2]) + rng.random(len(ranges))
    beat = 10 ** (snr_db / 20) * np.exp(2j * np.pi * cycles).sum(axis=1)
    signal: Array = np.einsum("i,j,k", doppler, steering, beat)
    return signal.astype(np.complex64) + generate_noise(rng, shape)


def compute_cfar_ratios(cube: Array, is_beamformed: bool) -> Array:
    """Each cell's power over the mean of its training cells, by Doppler, beam and range.

    Chirps and samples have a Hann window. The antennas are beamformed, or their powers are summed.
    """
    chirp_count, antenna_count, sample_count = cube.shape
    doppler_window, range_window = (
        scipy.signal.windows.hann(size, sym=False).astype(np.float32)
        for size in (chirp_count, sample_count)
    )
    windowed = cube * doppler_window[:, None, None] * range_window
    spectrum = scipy.fft.fftn(windowed, (chirp_count, RANGE_OVERSAMPLING * sample_count), (0, 2))
    noncoherent = (abs(spectrum) ** 2).sum(axis=1, keepdims=True)
    sums, counts = [], []
    for doppler_bins, range_bins in (TRAINING_BINS, GUARD_BINS):
        size = 2 * doppler_bins + 1, 1, 2 * RANGE_OVERSAMPLING * range_bins + 1
        counts.append(np.prod(size))
        sums.append(
            counts[-1] * scipy.ndimage.uniform_filter(noncoherent.astype(float), size, mode="wrap")
        )
    power = (
        abs(scipy.fft.fft(spectrum, 2 * antenna_count, 1)) ** 2 if is_beamformed else noncoherent
    )
    ratios: Array = power * (counts[0] - counts[1]) / (sums[0] - sums[1])
    return ratios


def create_cfar_detector(
    shape: tuple[int, ...], is_beamformed: bool, trial_count: int = CALIBRATION_TRIALS
) -> Detector:
    """Calibrates the threshold on noise, as the windows correlate the cells."""
    rng = np.random.default_rng(0)
    maxima = [
        compute_cfar_ratios(generate_noise(rng, shape), is_beamformed).max()
        for _ in range(trial_count)
    ]
    threshold = np.quantile(maxima, 1 - FALSE_ALARM_RATE)

    def detect_by_cfar(cube: Array) -> Array:
        profile = compute_cfar_ratios(cube, is_beamformed).max(axis=(0, 1))
        is_peak = profile == scipy.ndimage.maximum_filter1d(profile, 3, mode="wrap")
        return np.flatnonzero(is_peak & (profile > threshold)) / RANGE_OVERSAMPLING

    return detect_by_cfar


def detect_by_d_jirafe(cube: Array) -> Array:
    sample_count = cube.shape[2]
    fit = tenslet.d_jirafe(
        cube,
        tenslet.Harmonic(sample_count),
        4,
        2,
        choose_rank=True,
        off_grid=True,
        false_alarm_rate=FALSE_ALARM_RATE,
    )
    ranges: Array = np.asarray(fit.frequencies) * sample_count
    return ranges


def measure_success_rate(
    detector: Detector,
    shape: tuple[int, ...],
    snr_db: float,
    spacing: float | None,
    trial_count: int,
) -> float:
    """The fraction of trials in which each target has a detection.

    There is one target, or two `spacing` bins apart. A detection counts within one bin of a target,
    and within half the spacing.
    """
    offsets, tolerance = ([0.0], 1.0) if spacing is None else ([0, spacing], min(1, spacing / 2))
    rng, success_count = np.random.default_rng(1), 0
    for _ in range(trial_count):
        ranges = rng.uniform(8, shape[2] - 16) + np.array(offsets)
        detections = detector(generate_cube(rng, shape, ranges, snr_db))
        success_count += (abs(detections[:, None] - ranges) < tolerance).any(axis=0).all()
    return success_count / trial_count


def find_crossing(values: Array, rates: list[float], level: float) -> float:
    """The value from which on the rate stays at or above `level`, by linear interpolation."""
    below = np.flatnonzero(np.less(rates, level))
    if len(below) == 0 or below[-1] == len(rates) - 1:
        return np.nan
    interval = slice(below[-1], below[-1] + 2)
    return float(np.interp(level, rates[interval], values[interval]))


def main(output_path: str, shape: tuple[int, ...]) -> None:
    detectors = {
        "d_jirafe": detect_by_d_jirafe,
        "FFT + CFAR, antenna powers summed": create_cfar_detector(shape, False),
        "FFT + CFAR, beamformed": create_cfar_detector(shape, True),
    }
    snrs_db, spacings = (
        np.arange(12, 23) - round(10 * np.log10(np.prod(shape))),
        np.geomspace(1 / 64, 4, 13),
    )
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
    for name, detector in detectors.items():
        detected = [
            measure_success_rate(detector, shape, snr_db, None, TRIAL_COUNT) for snr_db in snrs_db
        ]
        separated = [
            measure_success_rate(detector, shape, 20, spacing, TRIAL_COUNT) for spacing in spacings
        ]
        left.plot(snrs_db, detected, marker=".", label=name)
        right.semilogx(spacings, separated, marker=".")
        for level in (0.5, 0.9):
            snr_db, spacing = (
                find_crossing(snrs_db, detected, level),
                find_crossing(spacings, separated, level),
            )
            print(f"{name}: {level:.0%} at {snr_db:.1f} dB, and at {spacing:.2f} bins")
    left.set(title="One target", xlabel="SNR per sample, dB", ylabel="Fraction of trials")
    right.set(
        title="Two targets at 20 dB, with one speed and direction",
        xlabel="Spacing in range, FFT bins",
    )
    ticks = [1 / 64, 1 / 16, 1 / 4, 1, 4]
    right.set_xticks(ticks, ["1/64", "1/16", "1/4", "1", "4"])
    right.minorticks_off()
    for axes in (left, right):
        axes.grid(alpha=0.3)
    size = " x ".join(map(str, shape))
    figure.suptitle(
        f"{size} cube, false-alarm rate {FALSE_ALARM_RATE}, {TRIAL_COUNT} trials a point"
    )
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(output_path, dpi=90)


if __name__ == "__main__":
    main(sys.argv[1], tuple(map(int, sys.argv[2:])) or DEFAULT_SHAPE)
