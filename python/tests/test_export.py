"""A program built from exported source gives Python's results."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from generators import generate_gaussian, generate_tucker_tensor
from logs import generate_readings
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal

import tenslet

INCLUDE_DIRECTORY = Path(__file__).parents[2] / "include"


def compile_arrays(header, expressions, directory):
    """The bytes of each C array or struct, as a strict compiler reads them."""
    definitions = "".join(
        f"const void *address_{index} = &{item}; size_t size_{index} = sizeof {item};\n"
        for index, item in enumerate(expressions)
    )
    (directory / "model.h").write_text(header)
    (directory / "main.c").write_text(f'#include "model.h"\n#include "model.h"\n{definitions}')
    flags = "-std=c99 -Wall -Wextra -Werror -pedantic -shared -fPIC -o main.so main.c"
    subprocess.run(["cc", f"-I{INCLUDE_DIRECTORY}", *flags.split()], cwd=directory, check=True)
    library = ctypes.CDLL(directory / "main.so")
    return [
        ctypes.string_at(
            ctypes.c_void_p.in_dll(library, f"address_{index}"),
            ctypes.c_size_t.in_dll(library, f"size_{index}").value,
        )
        for index in range(len(expressions))
    ]


def get_macro(header, name):
    return int(re.search(rf"#define {name} (\d+)", header)[1])


def test_exported_fit_cleans_as_the_original(dtype, tmp_path):
    rng = default_rng(0)
    x = generate_tucker_tensor(rng, (8, 300, 6), (2, 3, 2), dtype, noise_std=0.05) + 2
    fit = tenslet.robust_tucker(x[:, :290], (3, 4, 3))
    header = tenslet.export_c(fit, "pump", mode=1)
    names = ["pump_dims", "pump_core", "pump_factors", "pump_scales", "pump_noise"]
    dims, core, factors, scales, noise = compile_arrays(header, names, tmp_path)

    dims, real_dtype = np.frombuffer(dims, np.intp), x.real.dtype
    assert list(dims) == [8, 5, 6] and get_macro(header, "PUMP_MODE") == 1
    factors = np.split(np.frombuffer(factors, dtype), np.cumsum(dims * fit.ranks)[:-1])
    real, imaginary, *sizes = np.frombuffer(noise, real_dtype).tolist()
    fields = vars(fit) | {
        "core": np.frombuffer(core, dtype).reshape(fit.ranks),
        "factors": [item.reshape(size, -1) for item, size in zip(factors, dims, strict=True)],
        "scales": np.split(np.frombuffer(scales, real_dtype), np.cumsum(dims)[:-1]),
        "noise": tenslet.Noise(complex(real, imaginary), *sizes),
    }
    frames = x[:, 290:]
    frames[2, :, 3], frames[5, :, 1], frames[:, 0] = 30, np.nan, np.nan
    actual, expected = tenslet.RobustFit(**fields).clean(frames, 1), fit.clean(frames, 1)
    assert_allclose(actual.cleaned, expected.cleaned, atol=1e-5 * abs(expected.cleaned).max())
    assert_allclose(actual.scores, expected.scores, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["TuckerTracker", "JirafeStream", "SeriesFilter"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exported_state_keeps_its_bits(name, dtype, tmp_path):
    arguments = {"TuckerTracker": [2], "JirafeStream": [tenslet.Harmonic(8), 2, 0]}.get(name, [])
    stream = getattr(tenslet, name)((4, 3), *arguments)
    with pytest.raises(ValueError, match="has had no data yet"):
        tenslet.export_c(stream, "pump")
    for frame in generate_gaussian(default_rng(0), (9, 4, 3), dtype):
        stream.push(frame) if name == "JirafeStream" else stream.update(frame)
    header = tenslet.export_c(stream, "pump")
    [state] = compile_arrays(header, ["pump_state.values"], tmp_path)
    assert state == stream.state.tobytes()
    assert get_macro(header, "PUMP_STATE_LEN") == len(stream.state)
    words = re.findall(r"from_bits\((\w+)\)", tenslet.export_rust(stream, "pump"))
    assert_array_equal([int(word, 16) for word in words], stream.state.view(f"u{dtype().itemsize}"))


def test_exported_series_model_keeps_its_bits(tmp_path):
    model = tenslet.clean_series(np.float32(generate_readings())).model
    [parameters] = compile_arrays(tenslet.export_c(model, "a1"), ["a1_parameters.values"], tmp_path)
    assert parameters == model.parameters.tobytes()


@pytest.mark.parametrize("export", [tenslet.export_c, tenslet.export_rust])
def test_invalid_name_or_model_is_refused(export):
    tracker = tenslet.TuckerTracker((4, 3), 2, dtype="f")
    for name in "", "2nd", "pump-1", "pump\n", "pümp", "_Pump", None:
        with pytest.raises(ValueError, match="name: .* is not an ASCII identifier"):
            export(tracker, name)
    with pytest.raises(ValueError, match="model: is a TuckerFit"):
        export(tenslet.hosvd(np.eye(3), 1), "pump")
