"""Saves and loads models.

A file is a ZIP archive. Its member `model.json` holds the format's name and version, the model's
class and its fields. Each array is a member in NumPy's `.npy` format. Nothing is pickled.
"""

import dataclasses
import io
import json
import math
import os
import shutil
import zipfile
import zlib
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from . import _native
from ._inputs import is_instance

__all__ = ["load"]

FORMAT_NAME, FORMAT_VERSION = "tenslet", 1
HEADER_NAME = "model.json"
FilePath = str | os.PathLike[str]
# What zipfile, json, NumPy and the constructors raise for malformed content.
CONTENT_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    OverflowError,
    RuntimeError,
    OSError,
)


class Storable:
    """Adds `save` and `load` to a class. By default, it stores the fields of a dataclass."""

    _classes: ClassVar[dict[str, type["Storable"]]] = {}

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("tenslet."):
            Storable._classes[cls.__name__] = cls

    def save(self, path: FilePath) -> None:
        """Writes the model to a file for `tenslet.load`. If that fails, `path` is unchanged."""
        class_name = next(
            base.__name__ for base in type(self).__mro__ if base in Storable._classes.values()
        )
        members: dict[str, bytes] = {}
        header = {
            "format": FORMAT_NAME,
            "version": FORMAT_VERSION,
            "written_by": _native.VERSION,
            "class": class_name,
            "fields": {
                name: _encode_value(value, name, members)
                for name, value in self._get_fields().items()
            },
        }
        _write_archive(path, {HEADER_NAME: json.dumps(header, indent=1).encode(), **members})

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """`tenslet.load`, for a file that must hold a model of this class."""
        model = load(path)
        if not isinstance(model, cls):
            raise ValueError(f"{path}: holds a {type(model).__name__}, not a {cls.__name__}")
        return model

    def _get_fields(self) -> dict[str, Any]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {field.name: getattr(self, field.name) for field in fields}

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields)


def load(path: FilePath) -> Any:
    """The fit, model or stream that its `save` method wrote. Loading runs no code from the file.

    Raises:
        ValueError: If the file is damaged, is not a model, or needs a newer release.
    """
    content = Path(path).read_bytes()
    try:
        # `read` verifies the CRC-32 of a member.
        archive = zipfile.ZipFile(io.BytesIO(content))
        header = json.loads(archive.read(HEADER_NAME))
        if header["format"] != FORMAT_NAME:
            raise ValueError(f"its format is {header['format']!r}")
        if header["version"] <= FORMAT_VERSION and header["class"] in Storable._classes:
            fields = {name: _decode_value(item, archive) for name, item in header["fields"].items()}
            return Storable._classes[header["class"]]._from_fields(fields)
    except CONTENT_ERRORS as error:
        raise ValueError(f"{path}: is damaged, or is not a Tenslet model: {error}") from error
    raise ValueError(
        f"{path}: holds a {header.get('class')} in format version {header['version']}, from "
        f"Tenslet {header.get('written_by')}. Tenslet {_native.VERSION} cannot read it: upgrade"
    )


def _encode_value(value: Any, name: str, members: dict[str, bytes]) -> Any:
    """JSON for `value`, in which an object has one key: the type. Arrays go to `members`."""
    if isinstance(value, np.ndarray):
        np.save(buffer := io.BytesIO(), value, allow_pickle=False)
        members[f"{name}.npy"] = buffer.getvalue()
        return {"array": f"{name}.npy"}
    if isinstance(value, list | tuple):
        items = [
            _encode_value(item, f"{name}/{index}", members) for index, item in enumerate(value)
        ]
        return items if isinstance(value, list) else {"tuple": items}
    if is_instance(value, "pandas", "Index"):
        from ._label_encoding import encode_index

        return {"index": encode_index(value)}
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, complex):
        return {"complex": repr(value)}
    return (
        {"float": repr(value)} if isinstance(value, float) and not math.isfinite(value) else value
    )


def _decode_value(item: Any, archive: zipfile.ZipFile) -> Any:
    match item:
        case list():
            return [_decode_value(element, archive) for element in item]
        case {"tuple": items}:
            return tuple(_decode_value(items, archive))
        case {"array": name}:
            return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
        case {"index": description}:
            from ._label_encoding import decode_index

            return decode_index(description)
        case {"complex": text}:
            return complex(text)
        case {"float": text}:
            return float(text)
        case dict():
            raise ValueError(f"a field has the unknown type {list(item)}")
    return item


def _write_archive(path: FilePath, members: dict[str, bytes]) -> None:
    """Writes a temporary file and renames it, so that a reader sees the old file or the new one."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".tenslet-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                for name, content in members.items():
                    # A `ZipInfo` has a fixed date, so equal models give equal files.
                    archive.writestr(zipfile.ZipInfo(name), content)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if temporary.exists():
            temporary.unlink()
