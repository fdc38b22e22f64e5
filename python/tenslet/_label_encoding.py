"""A pandas index as JSON, with its dtype, its names and the type of each label."""

import datetime
import decimal
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class LabelCodec(NamedTuple):
    label_type: type
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


def _encode_labels(labels: Any) -> list[Any]:
    return [_encode_label(label) for label in labels]


def _decode_labels(items: list[Any]) -> list[Any]:
    return [_decode_label(item) for item in items]


def _encode_instant(value: Any) -> list[Any]:
    """The integer ticks, their unit, and the time zone."""
    time_zone = getattr(value, "tz", None)
    return [int(value.asm8.view(np.int64)), value.unit, time_zone and str(time_zone)]


def _decode_timestamp(item: list[Any]) -> pd.Timestamp:
    timestamp = pd.Timestamp(np.datetime64(item[0], item[1]))
    return timestamp.tz_localize("UTC").tz_convert(item[2]) if item[2] else timestamp


def _create_iso_codec(label_type: Any) -> LabelCodec:
    return LabelCodec(label_type, label_type.isoformat, label_type.fromisoformat)


# None, bool, int and str are JSON values. Any other label is `{name: codec.encode(label)}`.
CODECS = {
    "float": LabelCodec(float, repr, float),
    "bytes": LabelCodec(bytes, bytes.hex, bytes.fromhex),
    "tuple": LabelCodec(tuple, _encode_labels, lambda items: tuple(_decode_labels(items))),
    "decimal": LabelCodec(decimal.Decimal, str, decimal.Decimal),
    "uuid": LabelCodec(uuid.UUID, str, uuid.UUID),
    "date": _create_iso_codec(datetime.date),
    "time": _create_iso_codec(datetime.time),
    "datetime": _create_iso_codec(datetime.datetime),
    "NA": LabelCodec(type(pd.NA), lambda _: None, lambda _: pd.NA),
    "NaT": LabelCodec(type(pd.NaT), lambda _: None, lambda _: pd.NaT),
    "Timestamp": LabelCodec(pd.Timestamp, _encode_instant, _decode_timestamp),
    "Timedelta": LabelCodec(
        pd.Timedelta, _encode_instant, lambda item: pd.Timedelta(np.timedelta64(item[0], item[1]))
    ),
    "Period": LabelCodec(
        pd.Period,
        lambda period: [period.ordinal, period.freqstr],
        lambda item: pd.Period(ordinal=item[0], freq=item[1]),
    ),
    "Interval": LabelCodec(
        pd.Interval,
        lambda interval: _encode_labels([interval.left, interval.right, interval.closed]),
        lambda items: pd.Interval(*_decode_labels(items)),
    ),
}
CODEC_NAMES = {codec.label_type: name for name, codec in CODECS.items()}


def _encode_label(label: Any) -> Any:
    if isinstance(label, np.number | np.bool_ | np.str_) and label.dtype.kind != "m":
        return {"numpy": [label.dtype.str, _encode_label(label.item())]}
    if label is None or type(label) in (bool, int, str):
        return label
    if (name := CODEC_NAMES.get(type(label))) is None:
        raise ValueError(
            f"the label {label!r} has the type {type(label).__name__}, which cannot be saved. "
            "Rename the columns to text, numbers, times or tuples of those"
        )
    return {name: CODECS[name].encode(label)}


def _decode_label(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    [(name, content)] = item.items()
    if name == "numpy":
        return np.dtype(content[0]).type(_decode_label(content[1]))
    return CODECS[name].decode(content)


def _describe_index(index: pd.Index) -> dict[str, Any]:
    description: dict[str, Any] = {"names": _encode_labels(index.names)}
    if isinstance(index, pd.MultiIndex):
        levels = [_describe_index(level) for level in index.levels]
        return description | {"levels": levels, "codes": [codes.tolist() for codes in index.codes]}
    if isinstance(index, pd.CategoricalIndex):
        return description | {
            "categories": _describe_index(index.categories),
            "codes": index.codes.tolist(),
            "ordered": bool(index.ordered),
        }
    if isinstance(index, pd.RangeIndex):
        return description | {"range": [index.start, index.stop, index.step]}
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) and index.freq is not None:
        description["freq"] = index.freqstr
    return description | {"dtype": str(index.dtype), "labels": _encode_labels(index.tolist())}


def decode_index(description: dict[str, Any]) -> pd.Index:
    match description:
        case {"levels": levels, "codes": codes}:
            index = pd.MultiIndex([decode_index(level) for level in levels], codes)
        case {"categories": categories, "codes": codes, "ordered": ordered}:
            index = pd.Index(pd.Categorical.from_codes(codes, decode_index(categories), ordered))
        case {"range": bounds}:
            index = pd.RangeIndex(*bounds)
        case _:
            labels = _decode_labels(description["labels"])
            index = pd.Index(labels, description["dtype"], tupleize_cols=False)
            if "freq" in description:
                index = type(index)(index, freq=description["freq"])
    return index.set_names(_decode_labels(description["names"]))


def encode_index(index: pd.Index) -> dict[str, Any]:
    """Refuses an index that would not load as it is, so that the error comes before the loss."""
    description = _describe_index(index)
    try:
        is_exact = _encode_labels(decode_index(description)) == _encode_labels(index)
    except (TypeError, ValueError, LookupError):
        is_exact = False
    if not is_exact:
        raise ValueError(f"labels of the dtype {index.dtype} cannot be saved exactly: {index}")
    return description
