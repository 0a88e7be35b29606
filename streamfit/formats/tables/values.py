"""An Arrow array of any type as numbers or as text."""

import json
import uuid
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from streamfit._kernel.columns.exact_integers import widen
from streamfit._kernel.text.key_table import KeyTable
from streamfit.batch import Column
from streamfit.frames import need
from streamfit.texts import Texts, all_of
from streamfit.time import NANOSECONDS, SECOND, SECONDS_PER

_INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])


def period_of(field: Any) -> str | None:
    """The frequency of a column of pandas' Periods. Until pandas is imported, only the metadata tell."""
    kind = field.type.value_type if types.is_dictionary(field.type) else field.type
    if getattr(kind, "extension_name", None) == "pandas.period":
        return str(kind.freq)
    notes = field.metadata or {}
    is_period = notes.get(b"ARROW:extension:name") == b"pandas.period"
    return str(json.loads(notes[b"ARROW:extension:metadata"])["freq"]) if is_period else None


def periods(array: Any, frequency: str) -> Any:
    """As pandas has them, since only it knows its fiscal years and weeks."""
    need("pandas")
    import pandas

    ordinals = np.where(nulls(array := plain(array)), np.iinfo(np.int64).min, stored(array))
    return pandas.PeriodIndex.from_ordinals(ordinals, freq=frequency)


def plain_type(kind: Any) -> Any:
    """That of the values, without the dictionary or the runs that they may be stored in."""
    return (
        plain_type(kind.value_type) if types.is_dictionary(kind) or types.is_run_end_encoded(kind) else kind
    )


def plain(array: Any) -> Any:
    if types.is_dictionary(array.type):
        return plain(array.dictionary_decode())
    if types.is_run_end_encoded(array.type):
        import pyarrow.compute as pc

        return plain(pc.run_end_decode(array))
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def is_time(kind: Any) -> bool:
    return bool(types.is_timestamp(kind) or types.is_date(kind))


def is_duration(kind: Any) -> bool:
    return bool(types.is_duration(kind) or types.is_interval(kind))


def is_typed(kind: Any) -> bool:
    """Decimals and times of day go by their text, which the cell rules read exactly."""
    if getattr(kind, "extension_name", None) == "arrow.bool8":
        return True
    return bool(types.is_primitive(kind) and not (types.is_time(kind) or types.is_null(kind)))


def nulls(array: Any) -> NDArray[np.bool_]:
    if not array.null_count:
        return np.zeros(len(array), bool)
    bits = np.frombuffer(array.buffers()[0], np.uint8)
    return np.asarray(np.unpackbits(bits, bitorder="little")[array.offset :][: len(array)] == 0)


def stored(array: Any) -> NDArray[Any]:
    """The numbers as they lie, not copied. Those of nulls mean nothing."""
    kind = array.type
    letter = "f" if types.is_floating(kind) else "u" if types.is_unsigned_integer(kind) else "i"
    dtype = _INTERVAL if types.is_interval(kind) else np.dtype(f"{letter}{kind.byte_width}")
    values = np.frombuffer(array.buffers()[1] or b"", dtype, array.offset + len(array))[array.offset :]
    return values if values.flags.aligned else values.copy()


def numbers_of(array: Any, unit: str | None, fills: Sequence[float]) -> Column:
    """With a unit, plain numbers become times. Durations are seconds."""
    array = plain(array)
    kind = array.type
    raw = stored(array.cast(pa.int8()) if types.is_boolean(kind) else array)
    absent = [nulls(array)] if array.null_count else []
    if types.is_interval(kind):
        days = raw["months"] * SECONDS_PER["month"] + raw["days"] * SECONDS_PER["day"]
        column = Column(days + raw["nanoseconds"] / SECOND)
    elif types.is_duration(kind):
        column = Column(raw / (SECOND / NANOSECONDS[kind.unit]))
    else:
        if is_time(kind):
            unit = "day" if types.is_date32(kind) else getattr(kind, "unit", "ms")
            most = np.iinfo(raw.dtype).max  # DuckDB and PostgreSQL keep this for infinity
            if raw.max(initial=0) == most or raw.min(initial=0) <= -most:
                absent.append((raw == most) | (raw <= -most))
        else:
            absent += [raw == fill for fill in fills]
        values, low = widen(
            raw if raw.itemsize == 8 else raw.astype(np.float64), NANOSECONDS[unit] if unit else 1.0
        )
        column = Column(values, low, bool(unit))
    return (
        column._replace(values=np.where(reduce(np.logical_or, absent), np.nan, column.values))
        if absent
        else column
    )


def texts_of(array: Any) -> Texts:
    """A null is empty."""
    kind = array.type
    if types.is_dictionary(kind):  # each value is spelled once
        words = Texts.joined([texts_of(array.dictionary), Texts.of([""])])
        return words.take(np.where(nulls(array.indices), -1, stored(array.indices).astype(np.intp)))
    if isinstance(array, pa.ExtensionArray) or types.is_interval(kind) or "binary" in str(kind):
        return _spelled_by_python(array)
    if not (types.is_string(kind) or types.is_large_string(kind)):
        array = plain(array).cast(pa.large_string())
    if array.null_count:
        array = array.fill_null("")
    _, offsets, data = array.buffers()
    width = np.int32 if types.is_string(array.type) else np.int64
    return Texts(
        np.frombuffer(data or b"\0", np.uint8),
        np.frombuffer(offsets or bytes(8), width, array.offset + len(array) + 1)[array.offset :],
    )


def _spelled_by_python(array: Any) -> Texts:
    name, storage = getattr(array.type, "extension_name", None), plain(array)
    if name == "pandas.interval":
        opening, closing = (
            "(["[array.type.closed in ("left", "both")],
            ")]"[array.type.closed in ("right", "both")],
        )
        ends = (Texts.of([]) if not len(array) else texts_of(end) for end in storage.flatten())
        pairs = zip(*(texts.strings() for texts in ends), strict=True)
        return Texts.of(left and f"{opening}{left}, {right}{closing}" for left, right in pairs)
    if types.is_interval(storage.type):
        return Texts.of(
            None if span is None else "P{}M{}DT{:g}S".format(*span[:2], span[2] / SECOND)
            for span in storage.to_pylist()
        )
    if "binary" not in str(storage.type):
        return texts_of(storage)
    table = KeyTable()
    codes = texts_of(storage.cast(pa.large_binary()).view(pa.large_string())).numbered(table)
    distinct = all_of(table)
    cells = [
        distinct.data[a:b].tobytes() for a, b in zip(distinct.offsets, distinct.offsets[1:], strict=False)
    ]
    return Texts.coded((_of_bytes(cell, name == "arrow.uuid") for cell in cells), codes)


def _of_bytes(cell: bytes, is_uuid: bool) -> str:
    if is_uuid and cell:
        return str(uuid.UUID(bytes=cell))
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return cell.hex()
