"""Writes a model or a stream as C or Rust source, for firmware."""

import dataclasses
import math
import re
import textwrap
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._filter import SeriesFilter
from ._inputs import Array, pack_arrays
from ._matrices import polar
from ._memory import device_memory
from ._model import pack_tucker
from ._robust import Noise, RobustFit
from ._series import SeriesModel
from ._streams import JirafeStream, TuckerTracker

__all__ = ["export_c", "export_rust"]

Exportable = RobustFit | SeriesModel | SeriesFilter | TuckerTracker | JirafeStream
Shapes = dict[str, tuple[int, ...]]
C_SUFFIXES = {"f": "f32", "d": "f64", "F": "c32", "D": "c64"}
C_TYPES = {"f": "float", "d": "double", "F": "tlet_c32", "D": "tlet_c64"}
LINE_WIDTH = 92


class CStruct(NamedTuple):
    """A C type without its scalar suffix, and an initializer in which `$` is the name's prefix."""

    type_name: str
    initializer: str
    is_real: bool = False


@dataclasses.dataclass
class Export:
    """The definitions of a model, in no language.

    Attributes:
        dtype: The scalar type.
        sizes: Integer constants.
        shapes: Arrays of sizes.
        arrays: Arrays of numbers.
        encoded_arrays: Arrays with integers among their bits, which no decimal literal preserves.
        noise: That of a robust fit.
        c_structs: The descriptors that C's calls take.
    """

    dtype: np.dtype[Any]
    sizes: dict[str, int]
    shapes: Shapes
    arrays: dict[str, Array]
    encoded_arrays: dict[str, Array]
    noise: Noise | None = None
    c_structs: dict[str, CStruct] = dataclasses.field(default_factory=dict)


def export_c(model: Exportable, name: str, *, mode: int = 0) -> str:
    """A C header that defines the model, in its own precision, and the exact sizes of its buffers.

    A stream's state is a writable `static` array, so include its header in one source file only.

    Args:
        model: A `RobustFit`, a `SeriesModel`, or a stream that has had data.
        name: The prefix of each definition.
        mode: For a `RobustFit`, the mode that indexes the frames. Its factor is replaced by a few
            rows that clean a frame alike, so the size does not depend on the length of the log.
    """
    export, macro = _build_export(model, name, mode), name.upper()
    lines = [f"/* {_format_title(model, export)} */", f"#ifndef {macro}_TENSLET_H"]
    lines += [f"#define {macro}_TENSLET_H", "", '#include "tenslet.h"', ""]
    lines += [f"#define {macro}_{key.upper()} {size}" for key, size in export.sizes.items()]
    lines.append("")
    for key, shape in export.shapes.items():
        lines.append(f"static const size_t {name}_{key}[] = {{{_join_items(shape)}}};")
    for key, array in export.arrays.items():
        values = _wrap_items(_format_number(value, "f", "{{{}, {}}}") for value in array)
        lines.append(f"static const {C_TYPES[array.dtype.char]} {name}_{key}[] = {{{values}}};")
    for key, array in export.encoded_arrays.items():
        words = array.view(np.uint32)
        lines.append(
            f"static {'' if key == 'state' else 'const '}union {{ uint32_t words[{len(words)}]; "
            f"{C_TYPES[array.dtype.char]} values[{len(array)}]; }} {name}_{key} = "
            f"{{{{{_wrap_items(f'{word:#010x}' for word in words)}}}}};"
        )
    structs = dict(export.c_structs)
    if export.noise is not None:
        real, imaginary, *sizes = _format_noise(export.noise, export.dtype, "f")
        structs["noise"] = CStruct(
            "tlet_noise", f"{{{real}, {imaginary}}}, {_join_items(sizes)}", True
        )
    for key, (type_name, initializer, is_real) in structs.items():
        suffix = C_SUFFIXES[export.dtype.char.lower() if is_real else export.dtype.char]
        fields = initializer.replace("$", f"{name}_")
        lines.append(f"static const {type_name}_{suffix} {name}_{key} = {{{fields}}};")
    return "\n".join([*lines, "", "#endif", ""])


def export_rust(model: Exportable, name: str, *, mode: int = 0) -> str:
    """`export_c` as a Rust module, for `include!`. Copy a stream's `STATE` to resume it."""
    export = _build_export(model, name, mode)
    real = f"f{np.finfo(export.dtype).bits}"
    types = {"f": real, "c": f"tenslet::Complex<{real}>"}
    pair = "tenslet::Complex::new({}, {})"
    lines = [f"pub const {key.upper()}: usize = {size};" for key, size in export.sizes.items()]
    for key, shape in export.shapes.items():
        lines.append(f"pub const {key.upper()}: [usize; {len(shape)}] = [{_join_items(shape)}];")
    for key, array in (export.arrays | export.encoded_arrays).items():
        if key in export.arrays:
            items = [_format_number(value, "", pair) for value in array]
        else:
            words = array.view(f"u{array.real.itemsize}")
            items = [f"{real}::from_bits({word:#x})" for word in words]
            if array.dtype.kind == "c":
                items = list(map(pair.format, items[::2], items[1::2]))
        array_type = f"[{types[array.dtype.kind]}; {len(array)}]"
        lines.append(f"pub static {key.upper()}: {array_type} = [{_wrap_items(items)}];")
    if export.noise is not None:
        real_part, imaginary_part, *sizes = _format_noise(export.noise, export.dtype, "")
        fields = _join_items(map("{}: {}".format, Noise._fields[1:], sizes))
        lines.append(
            f"pub const NOISE: tenslet::Noise<{real}> =\n"
            f"    tenslet::Noise {{ centre: [{real_part}, {imaginary_part}], {fields} }};"
        )
    body = textwrap.indent("\n".join(lines), "    ")
    attributes = "#[allow(dead_code, non_snake_case, clippy::all)]"
    return f"/// {_format_title(model, export)}\n{attributes}\npub mod r#{name} {{\n{body}\n}}\n"


def _build_export(model: Exportable, name: str, mode: int) -> Export:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise ValueError(f"name: {name!r} is not an ASCII identifier that starts with a letter")
    if isinstance(model, RobustFit):
        return _export_fit(model, _native.parse_index("mode", mode, len(model.shape)))
    if isinstance(model, SeriesModel):
        parameters = model._get_parameters()
        sizes, dims = {"frame_len": math.prod(model.frame_shape)}, model.frame_shape or (1,)
        return Export(parameters.dtype, sizes, {"frame_dims": dims}, {}, {"parameters": parameters})
    if not isinstance(model, SeriesFilter | TuckerTracker | JirafeStream):
        raise ValueError(f"model: is a {type(model).__name__}, not a robust model or a stream")
    if (state := model.state) is None:
        raise ValueError("model: has had no data yet")
    shapes, workspace_len, c_struct = _describe_stream(model)
    sizes = {"frame_len": math.prod(shapes["dims"]), "state_len": len(state), "work": workspace_len}
    return Export(state.dtype, sizes, shapes, {}, {"state": state}, None, {"stream": c_struct})


def _describe_stream(
    stream: SeriesFilter | TuckerTracker | JirafeStream,
) -> tuple[Shapes, int, CStruct]:
    """Its shapes, the workspace length of an update, and its descriptor."""
    shapes: Shapes
    if isinstance(stream, SeriesFilter):
        shapes, type_name, ranks = {"dims": stream.frame_shape or (1,)}, "tlet_filter", ""
        workspace_len = device_memory(SeriesFilter, shapes["dims"]).workspace
    elif isinstance(stream, TuckerTracker):
        shapes = {"dims": stream.frame_shape, "ranks": stream.ranks}
        type_name, ranks = "tlet_tracker", "$ranks, "
        workspace_len = device_memory(TuckerTracker, stream.frame_shape, stream.ranks).workspace
    else:
        shapes = {"dims": stream.block_shape}
        type_name, ranks = "tlet_jirafe_stream", f"{stream.rank}, "
        workspace_len = _native.get_push_workspace_len(stream.block_shape, stream.rank)
    initializer = f"{len(shapes['dims'])}, $dims, {ranks}TLET_BUF($state.values)"
    return shapes, workspace_len, CStruct(type_name, initializer)


def _export_fit(fit: RobustFit, mode: int) -> Export:
    fit = _shorten_mode(fit, mode)
    dims, core, factors = pack_tucker(fit)
    frame_dims = dims[:mode] + dims[mode + 1 :]
    if not frame_dims:
        raise ValueError("model: has one mode, so its frames have no shape")
    scales = pack_arrays("scales", fit.scales or map(np.ones, dims), core.real.dtype)
    workspace_len = _native.get_clean_workspace_len(dims, fit.ranks, mode)
    model = f"{len(dims)}, $dims, $ranks, TLET_BUF($core), TLET_BUF($factors)"
    return Export(
        core.dtype,
        {"frame_len": math.prod(frame_dims), "mode": mode, "work": workspace_len},
        {"dims": dims, "ranks": fit.ranks, "frame_dims": frame_dims},
        {"core": core.ravel(), "factors": factors, "scales": scales},
        {},
        fit.noise,
        {"model": CStruct("tlet_model", model)},
    )


def _shorten_mode(fit: RobustFit, mode: int) -> RobustFit:
    """A model with rank + 1 slabs of `mode`, which have the mean and covariance of those of `fit`.

    `clean` depends on the slabs only through those moments.
    """
    factor = fit.factors[mode]
    row_count, rank = factor.shape
    if row_count <= rank + 1:
        return fit
    # The coordinates of the constant unit vector in the factor's columns, and beyond them.
    inside = factor.sum(0, np.result_type(factor, float)).conj() / math.sqrt(row_count)
    coordinates = np.append(inside, math.sqrt(max(0, 1 - np.vdot(inside, inside).real)))
    # The polar factor is unitary, and maps those coordinates to the new constant unit vector.
    short_factor = polar(np.outer(np.ones(rank + 1), coordinates.conj()))[:, :rank]
    factors, scales = list(fit.factors), list(fit.scales)
    factors[mode] = short_factor.astype(factor.dtype)
    if scales:
        scales[mode] = np.ones(rank + 1)
    core = fit.core * math.sqrt((rank + 1) / row_count)
    return dataclasses.replace(fit, core=core, factors=factors, scales=scales)


def _format_title(model: Exportable, export: Export) -> str:
    return f"A {type(model).__name__} in {export.dtype}, exported by Tenslet {_native.VERSION}."


def _format_number(value: Any, single_suffix: str, complex_format: str = "") -> str:
    """The shortest literal that reads back as `value`."""
    if value.dtype.kind == "c":
        parts = (_format_number(part, single_suffix) for part in (value.real, value.imag))
        return complex_format.format(*parts)
    if not np.isfinite(value):
        raise ValueError(f"model: holds {value}")
    literal = np.format_float_scientific(value, trim="0")
    return literal + single_suffix if value.dtype == np.float32 else literal


def _format_noise(noise: Noise, dtype: np.dtype[Any], single_suffix: str) -> list[str]:
    values = np.array([noise.centre.real, noise.centre.imag, *noise[1:]], np.finfo(dtype).dtype)
    return [_format_number(value, single_suffix) for value in values]


def _join_items(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _wrap_items(items: Iterable[str]) -> str:
    lines = textwrap.wrap(_join_items(items), LINE_WIDTH, break_on_hyphens=False)
    return "".join(f"\n    {line}" for line in lines) + "\n"
