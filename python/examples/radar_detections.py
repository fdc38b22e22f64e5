"""Draws the detections of `d_jirafe` in a simulated FMCW radar cube over its range-Doppler map.

Usage: radar_detections.py OUTPUT_IMAGE
"""

import sys
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import NDArray

import tenslet

Array = NDArray[Any]
CHIRP_COUNT, ANTENNA_COUNT, SAMPLE_COUNT = 32, 8, 128
# The range in m at one cycle per sample, and the speed in m/s at one cycle per chirp.
MAX_RANGE, SPEED_SPAN = 64, 40
# The range in m, the speed in m/s, the direction in degrees, and the SNR of one sample in dB.
TARGETS = np.array(
    [
        [0.6, 0, 0, 55],  # Leakage from the transmitter.
        [9.2, 5.5, -25, -15],  # 70 dB below it.
        [24.0, 0, 10, 5],  # Two reflectors at one angle, 0.6 range bins apart.
        [24.3, 0, 10, 2],
        [41.0, -11.3, 30, 0],  # Two vehicles in one range bin.
        [41.15, 8.6, -12, -6],
        [55.4, 14.2, 5, -20],
    ]
)
# One antenna is faulty.
NOISE_STDS = np.array([1, 1, 4, 1, 1, 1, 1, 1])


def simulate_cube() -> Array:
    """Chirps by antennas by samples. The antennas are half a wavelength apart."""
    rng, shape = np.random.default_rng(0), (CHIRP_COUNT, ANTENNA_COUNT, SAMPLE_COUNT)
    ranges, speeds, degrees, snrs_db = TARGETS.T
    frequencies = speeds / SPEED_SPAN, np.sin(np.radians(degrees)) / 2, ranges / MAX_RANGE
    factors = [
        np.exp(2j * np.pi * np.outer(np.arange(size), cycles))
        for size, cycles in zip(shape, frequencies, strict=True)
    ]
    amplitudes = 10 ** (snrs_db / 20) * np.exp(2j * np.pi * rng.random(len(TARGETS)))
    noise = (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / 2**0.5
    cube: Array = np.einsum("r,ir,jr,kr", amplitudes, *factors) + noise * NOISE_STDS[:, None]
    return cube.astype(np.complex64)


def estimate_frequencies(factor: Array) -> Array:
    """The peak of each column's spectrum, from -0.5 to 0.5 cycles per entry."""
    peaks = abs(np.fft.fft(factor, 4096, axis=0)).argmax(axis=0)
    frequencies: Array = np.fft.fftfreq(4096)[peaks]
    return frequencies


def compute_range_doppler_map(cube: Array) -> Array:
    """The power of a Hann-windowed FFT, summed over the antennas, in dB above its median."""
    windowed = cube * np.hanning(CHIRP_COUNT)[:, None, None] * np.hanning(SAMPLE_COUNT)
    spectrum = np.fft.fft2(windowed, (4 * CHIRP_COUNT, 4 * SAMPLE_COUNT), axes=(0, 2))
    power = np.fft.fftshift((abs(spectrum) ** 2).sum(axis=1), axes=0)
    levels_db: Array = 10 * np.log10(power / np.median(power))
    return levels_db


def main(output_path: str) -> None:
    cube = simulate_cube()
    fit = tenslet.d_jirafe(
        cube, tenslet.Harmonic(SAMPLE_COUNT), 12, 2, choose_rank=True, off_grid=True
    )
    ranges, speeds = (
        MAX_RANGE * np.asarray(fit.frequencies),
        SPEED_SPAN * estimate_frequencies(fit.factors[0]),
    )
    degrees = np.degrees(np.arcsin(2 * estimate_frequencies(fit.factors[1])))
    snrs_db = 10 * np.log10(np.asarray(fit.snr))

    figure, axes = plt.subplots(figsize=(10, 4.8), layout="constrained")
    extent = 0, MAX_RANGE, -SPEED_SPAN / 2, SPEED_SPAN / 2
    image = axes.imshow(
        compute_range_doppler_map(cube),
        "Blues",
        aspect="auto",
        origin="lower",
        extent=extent,
        vmin=0,
        vmax=45,
    )
    figure.colorbar(image, label="Windowed FFT, dB above its median", extend="max")
    axes.plot(*TARGETS.T[:2], "+", color="black", markersize=7, label="True targets")
    axes.plot(
        ranges,
        speeds,
        "o",
        color="darkorange",
        fillstyle="none",
        markersize=13,
        markeredgewidth=1.6,
        label="Detections: range, direction and SNR",
    )
    for index, term in enumerate(np.argsort(ranges)):
        text = f"{ranges[term]:.2f} m, {round(degrees[term])}°, {snrs_db[term]:.0f} dB"
        print(f"{text}, {speeds[term]:.1f} m/s")
        # The labels alternate between below and above, so that those of neighbors do not overlap.
        offset = 12 if index == 0 else -55, 18 if index % 2 else -26
        axes.annotate(
            text,
            (ranges[term], speeds[term]),
            offset,
            textcoords="offset points",
            fontsize=9,
            bbox={"color": "white", "alpha": 0.8, "pad": 1},
        )
    axes.set(
        title=f"{fit.rank} detections of {len(TARGETS)} targets",
        xlabel="Range, m",
        ylabel="Speed, m/s",
    )
    axes.legend(loc="lower left")
    figure.savefig(output_path, dpi=90)


if __name__ == "__main__":
    main(sys.argv[1])
