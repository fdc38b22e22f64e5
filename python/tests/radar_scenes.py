"""Random radar scenes. The noise has variance 1, and frequencies are in cycles per sample."""

from typing import NamedTuple

import numpy as np
import tensorly
from generators import generate_gaussian

# The sizes of the modes without atoms, and the length of an atom.
SHAPES = [((16, 8), 64), ((8, 8), 128), ((12, 4), 50), ((6, 5, 4), 32), ((32, 3), 40)]


class Scene(NamedTuple):
    x: np.ndarray
    mode: int
    frequencies: np.ndarray


def build_harmonics(length, frequencies):
    return np.exp(2j * np.pi * np.outer(np.arange(length), frequencies))


def compute_distances(first, second):
    """The cyclic distance of every pair of frequencies."""
    return abs((np.subtract.outer(first, second) + 0.5) % 1 - 0.5)


def draw_frequencies(rng, count, min_distance):
    while True:
        frequencies = rng.random(count)
        if (compute_distances(frequencies, frequencies) + np.eye(count)).min() >= min_distance:
            return frequencies


def draw_layout(rng):
    """The sizes of the other modes, the length of an atom, and the dictionary's mode."""
    sizes, length = SHAPES[rng.integers(len(SHAPES))]
    return list(rng.permutation(sizes)), length, int(rng.integers(len(sizes) + 1))


def build_scene(rng, layout, frequencies, levels_db, directions=None):
    """The levels are per entry. Targets with equal `directions` are collinear in other modes."""
    (sizes, length, mode), count = layout, len(frequencies)
    columns = np.arange(count) if directions is None else directions
    factors = [build_harmonics(size, rng.random(count))[:, columns] for size in sizes]
    factors.insert(mode, build_harmonics(length, frequencies))
    weights = 10 ** (np.asarray(levels_db) / 20) * np.exp(2j * np.pi * rng.random(count))
    signal = tensorly.cp_to_tensor((weights, factors))
    return Scene(signal + generate_gaussian(rng, signal.shape, complex), mode, frequencies)


def generate_coherent_targets(rng):
    """2 to 4 targets with the same vectors in the other modes, at least one FFT bin apart."""
    layout, count = draw_layout(rng), rng.integers(2, 5)
    frequencies = draw_frequencies(rng, count, 1 / layout[1])
    return build_scene(rng, layout, frequencies, rng.uniform(0, 20, count), np.zeros(count, int))


def generate_real_tones(rng):
    """1 or 2 cosines with real vectors in the other modes, in real noise."""
    (sizes, length, mode), count = draw_layout(rng), rng.integers(1, 3)
    while True:
        tones = rng.uniform(0, 0.5, count)
        frequencies = np.concatenate([tones, 1 - tones])
        if (compute_distances(frequencies, frequencies) + np.eye(2 * count)).min() >= 1 / length:
            break
    factors = [generate_gaussian(rng, (size, count)) for size in sizes]
    factors.insert(
        mode, (build_harmonics(length, tones) * np.exp(2j * np.pi * rng.random(count))).real
    )
    signal = tensorly.cp_to_tensor((rng.uniform(5, 30, count), factors))
    return Scene(signal + generate_gaussian(rng, signal.shape), mode, frequencies)


def generate_strong_leakage(rng):
    """1 to 3 targets at 0 dB, and leakage at 70 dB. In half of the scenes, one is collinear."""
    layout, count = draw_layout(rng), rng.integers(2, 5)
    directions = np.arange(count)
    directions[1] = rng.integers(2)
    frequencies = draw_frequencies(rng, count, 2 / layout[1])
    return build_scene(rng, layout, frequencies, [70] + [0] * (count - 1), directions)


def generate_grid_mismatch(rng):
    """2 or 3 targets, of which one is 20 to 60 dB above the others."""
    layout, count = draw_layout(rng), rng.integers(2, 4)
    frequencies = draw_frequencies(rng, count, 2 / layout[1])
    return build_scene(rng, layout, frequencies, [rng.uniform(30, 70)] + [10] * (count - 1))


def generate_targets_in_one_bin(rng):
    """2 or 3 targets within one FFT bin, which only the other modes separate."""
    layout, count = draw_layout(rng), rng.integers(2, 4)
    frequencies = (rng.random() + rng.random(count) / layout[1]) % 1
    return build_scene(rng, layout, frequencies, rng.uniform(10, 40, count))


def generate_noise(rng, max_gain=1):
    """Noise alone. The slabs of one mode have standard deviations from 1 to `max_gain`."""
    sizes, length, mode = draw_layout(rng)
    noise = generate_gaussian(rng, (length, *sizes), complex)
    noise *= max_gain ** rng.random(sizes[-1])
    return Scene(np.moveaxis(noise, 0, mode), mode, np.empty(0))


def generate_targets_in_unequal_noise(rng):
    """1 to 3 targets at -5 dB. One slab has extra noise of standard deviation 3 to 30."""
    layout, count = draw_layout(rng), rng.integers(1, 4)
    scene = build_scene(rng, layout, draw_frequencies(rng, count, 2 / layout[1]), [-5] * count)
    slab = np.moveaxis(scene.x, scene.mode - 1, 0)[0]
    slab += rng.uniform(3, 30) * generate_gaussian(rng, slab.shape, complex)
    return scene


def has_all_frequencies(actual, expected, tolerance):
    """Whether the frequencies match one to one, in cyclic order."""
    actual, expected = np.sort(actual), np.sort(expected)
    return len(actual) == len(expected) and any(
        np.diag(compute_distances(np.roll(actual, shift), expected)).max() <= tolerance
        for shift in range(len(actual))
    )
