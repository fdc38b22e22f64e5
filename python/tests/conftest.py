"""Applies TENSLET_SIMD to every test, and gives access to the real data in TENSLET_DATA."""

import os
from pathlib import Path

import numpy as np
import pytest

from tenslet import _native

SIMD_LEVELS = {"scalar": "scalar", "neon": "NEON", "avx2": "AVX2", "avx512": "AVX-512"}
MAX_SIMD_LEVEL = SIMD_LEVELS[os.environ.get("TENSLET_SIMD") or "avx512"]

_native.limit_simd(MAX_SIMD_LEVEL)


def pytest_report_header():
    return f"tenslet SIMD level: {_native.get_simd_level()}"


@pytest.fixture
def simd_levels():
    """The levels up to TENSLET_SIMD, from the lowest. The limit is restored after the test."""
    levels = list(SIMD_LEVELS.values())
    yield levels[: levels.index(MAX_SIMD_LEVEL) + 1]
    _native.limit_simd(MAX_SIMD_LEVEL)


@pytest.fixture(params="fdFD", ids=["f32", "f64", "c32", "c64"])
def dtype(request):
    return np.dtype(request.param)


@pytest.fixture
def data_directory():
    if "TENSLET_DATA" not in os.environ:
        pytest.skip("needs TENSLET_DATA")
    return Path(os.environ["TENSLET_DATA"])


@pytest.fixture
def load_data(data_directory):
    return lambda name: np.load(data_directory / f"{name}.npy")
