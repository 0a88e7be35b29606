"""Arrow's typed columns, decoded. Parquet, Arrow IPC, .npy and data frames all arrive this way."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from streamfit._kernel.columns.exact_integers import widen
from streamfit._kernel.text.key_table import KeyTable
from streamfit.batch import Column
from streamfit.errors import DataError
from streamfit.formats.columns import Choice, Heading, Pick, choose
from streamfit.formats.decoder import Decoded, Decoder, LineError, Tally
from streamfit.formats.prepare import sift
from streamfit.formats.recipe import Assembler, Recipe, learn_recipe
from streamfit.formats.text.cells import fill_numbers
from streamfit.formats.text.zones import LocalClock
from streamfit.options.reading import Reading
from streamfit.texts import Texts, all_of
from streamfit.time import NANOSECONDS, SECOND, unix_unit

Codes = NDArray[np.int32] | None
_INLINE = 12  # bytes of a string that Arrow keeps in its view, padded with zeros


class Leaf(NamedTuple):
    """A column, or a field within a column of structs."""

    column: int
    path: tuple[str, ...]
    type: Any

    @property
    def name(self) -> str:
        return ".".join(self.path)


class Table:
    """Typed rows that can be read in pieces. It can be pickled, unless it is in memory or a stream."""

    title: str
    schema: Any
    once = False
    """Only the first batch can be read more than once."""

    def pieces(self, size: int) -> list[tuple[range, int]]:
        """Stretches of about `size` bytes, in units of the table's own choice, each with its true size."""
        raise NotImplementedError

    def read(self, piece: range | None, leaves: Sequence[Leaf]) -> Iterator[list[Any]]:
        """For each batch of the piece, or of the whole table, the column that holds each leaf."""
        raise NotImplementedError


@dataclass(frozen=True)
class TableLayout(Recipe):
    request: Reading
    leaves: dict[int, Leaf]


def detect_table(table: Table, request: Reading) -> TableLayout:
    try:
        every = [leaf for column, field in enumerate(table.schema) for leaf in _leaves(column, (), field)]
    except UnicodeDecodeError:
        raise DataError(f"the {table.title} is damaged: a column's name is not text") from None
    choice = choose(
        request,
        Heading(
            [leaf.name for leaf in every],
            [_kind(leaf.type) for leaf in every],
            zones=[getattr(leaf.type, "tz", None) for leaf in every],
        ),
    )
    leaves = {position: every[position] for position in choice.positions}
    for leaf in leaves.values():
        if types.is_nested(leaf.type):
            raise DataError(f"column {leaf.name!r} holds {leaf.type}, not single values")

    requests: list[Reading | bool] = []
    for place, pick in enumerate(choice.numbers):
        unit = unix_unit(request.time_unit) if place == choice.clock else None
        kind = leaves[pick.positions[0]].type
        if len(pick.positions) > 1 or not _is_typed(kind):
            requests.append(replace(request, time_unit=unit))
        else:
            requests.append(_is_time(kind) or bool(unit and not types.is_duration(kind)))
    columns = _Columns(request, leaves, choice)
    chunks = (columns.numbers(columns.unpack(arrays)) for arrays in table.read(None, list(leaves.values())))
    sampled = itertools.islice(chunks, 1 if table.once else None)
    return TableLayout(choice, learn_recipe(choice, requests, sampled, not table.once).rules, request, leaves)


class TableDecoder(Decoder):
    """Takes what `Table.read` gives. It counts rows for lines."""

    def __init__(self, layout: TableLayout, name: str) -> None:
        self._layout = layout
        self._name = name
        self._columns = _Columns(layout.request, layout.leaves, layout.choice)
        self._assembler = Assembler(layout)
        self._keys = self._assembler.keys
        if layout.choice.by:
            self._keys.types = [layout.leaves[pick.positions[0]].type for pick in layout.choice.by]
        self._stored, self._code_of_stored = KeyTable(), np.empty(0, np.int32)
        self._room = np.empty(0, np.int32)
        self._tally = Tally()

    @property
    def tally(self) -> Tally:
        return self._tally

    def feed(self, data: list[Any]) -> Iterator[Decoded]:
        arrays, tally = self._columns.unpack(data), self._tally
        codes = self._codes([arrays[pick.positions[0]] for pick in self._layout.choice.by])
        labels = [_texts(arrays[pick.positions[0]]) for pick in self._layout.choice.label_places]
        decoded, bad, explain = self._assembler.assemble(self._columns.numbers(arrays, codes), codes, labels)
        keep = None
        if self._layout.request.where or self._layout.request.skip_bad:
            decoded = decoded._replace(lines=np.arange(tally.lines, tally.lines + len(data[0])))
        if verdict := sift(decoded, self._layout.choice):
            keep, bad = verdict.holds, None if bad is None else bad & ~verdict.fails
        if bad is not None and bad.any():
            row = int(bad.argmax())
            error = LineError(self._name, tally.lines + 1 + row, explain(row), "row")
            if not self._layout.request.skip_bad:
                raise error
            tally.count(Tally(bad=int(bad.sum()), first_bad=error))
            keep = ~bad if keep is None else keep & ~bad
        if keep is not None:
            rows = np.flatnonzero(keep)
            tally.filtered += len(keep) - len(rows) - (0 if bad is None else int(np.count_nonzero(bad)))
            decoded = decoded.take(rows)
        tally.lines += len(data[0])
        yield decoded

    def _codes(self, keys: list[Any]) -> Codes:
        """Where it can, it spells and looks up each distinct key only once."""
        if len(keys) == 1 and not keys[0].null_count:
            (key,) = keys
            if types.is_dictionary(key.type) and len(key.dictionary) <= len(key):
                return self._keys.number([_texts(key.dictionary)]).take(_raw(key.indices))
            if types.is_integer(key.type):
                wide = pa.uint64() if types.is_unsigned_integer(key.type) else pa.int64()
                return self._codes_by_storage(_raw(key).astype(f"{str(wide)[0]}8", copy=False), wide)
            if types.is_string_view(key.type):
                views = np.frombuffer(key.buffers()[1], "i4,V12", key.offset + len(key))[key.offset :]
                if not any(key.buffers()[2:]) or views["f0"].max(initial=0) <= _INLINE:
                    return self._codes_by_storage(views, key.type)
        return self._keys.number([_texts(key) for key in keys]) if keys else None

    def _codes_by_storage(self, values: NDArray[Any], kind: Any) -> Codes:
        known = self._stored.count
        if len(self._room) < len(values):
            self._room = np.empty(len(values), np.int32)
        places = self._room[: len(values)]
        self._stored.number_fixed(values.view(np.uint8).reshape(-1, values.itemsize), places)
        if self._stored.count > known:
            fresh = all_of(self._stored, known)
            array = pa.Array.from_buffers(kind, fresh.size, [None, pa.py_buffer(fresh.data)])
            self._code_of_stored = np.append(self._code_of_stored, self._keys.number([_texts(array)]))
        codes = self._code_of_stored
        # They differ only once some keys have come another way.
        return places if np.array_equal(codes, np.arange(len(codes))) else codes[places]


class _Columns:
    def __init__(self, request: Reading, leaves: dict[int, Leaf], choice: Choice) -> None:
        self._leaves = leaves
        self._picks = choice.numbers
        self._unit, self._clock = unix_unit(request.time_unit), choice.clock
        self._fills = fill_numbers(request.missing)
        self._clocks = [LocalClock(request.timezone) if request.timezone else None for _ in self._picks]

    def unpack(self, columns: list[Any]) -> dict[int, Any]:
        return {
            position: reduce(_member, leaf.path[1:], column)
            for (position, leaf), column in zip(self._leaves.items(), columns, strict=True)
        }

    def numbers(self, arrays: dict[int, Any], codes: Codes = None) -> list[Texts | Column]:
        return [self._source(place, pick, arrays, codes) for place, pick in enumerate(self._picks)]

    def _source(self, place: int, pick: Pick, arrays: dict[int, Any], codes: Codes) -> Texts | Column:
        if len(pick.positions) > 1:
            import pyarrow.compute as pc

            pieces = [arrays[position].cast(pa.string()) for position in pick.positions]
            return _texts(pc.binary_join_element_wise(*pieces, " "))
        array = arrays[pick.positions[0]]
        if not _is_typed(self._leaves[pick.positions[0]].type):
            return _texts(array)
        if types.is_dictionary(array.type):
            array = array.dictionary_decode()
        column = self._column(array, self._unit if place == self._clock else None)
        clock = self._clocks[place]
        is_local = _is_time(array.type) and not getattr(array.type, "tz", None)
        return clock.to_utc(column, None, codes) if clock and is_local else column

    def _column(self, array: Any, unit: str | None) -> Column:
        kind = array.type
        raw = _raw(array.cast(pa.int8()) if types.is_boolean(kind) else array)
        absent = [] if _is_time(kind) else [raw == fill for fill in self._fills]
        if array.null_count:
            bits = np.frombuffer(array.buffers()[0], np.uint8)
            absent.append(np.unpackbits(bits, bitorder="little")[array.offset :][: len(array)] == 0)

        if types.is_duration(kind):
            column = Column(raw / (SECOND / NANOSECONDS[kind.unit]))
        else:
            unit = getattr(kind, "unit", "ms") if _is_time(kind) else unit
            scale = 86400e9 if types.is_date32(kind) else NANOSECONDS[unit] if unit else 1.0
            values, low = widen(raw if raw.itemsize == 8 else raw.astype(np.float64), scale)
            column = Column(values, low, bool(unit))
        if absent:
            column = column._replace(values=np.where(reduce(np.logical_or, absent), np.nan, column.values))
        return column


def _leaves(column: int, parents: tuple[str, ...], field: Any) -> Iterator[Leaf]:
    path = (*parents, field.name)
    if types.is_struct(field.type):
        for child in field.type:
            yield from _leaves(column, path, child)
    else:
        yield Leaf(column, path, field.type.value_type if types.is_dictionary(field.type) else field.type)


def _member(structs: Any, name: str) -> Any:
    return structs.flatten()[structs.type.get_field_index(name)]


def _kind(kind: Any) -> str:
    if _is_time(kind):
        return "time"
    return "number" if _is_typed(kind) or types.is_decimal(kind) else "string"


def _is_time(kind: Any) -> bool:
    return bool(types.is_timestamp(kind) or types.is_date(kind))


def _is_typed(kind: Any) -> bool:
    """Decimals and times of day go by their text, which the cell rules read exactly."""
    return bool(types.is_primitive(kind) and not (types.is_time(kind) or types.is_null(kind)))


def _raw(array: Any) -> NDArray[Any]:
    """The stored numbers, not copied. Those of nulls mean nothing."""
    kind = array.type
    letter = "f" if types.is_floating(kind) else "u" if types.is_unsigned_integer(kind) else "i"
    stored = np.frombuffer(array.buffers()[1], f"{letter}{kind.byte_width}", array.offset + len(array))
    return np.require(stored[array.offset :], requirements="A")


def _texts(array: Any) -> Texts:
    if not (types.is_string(array.type) or types.is_large_string(array.type)):
        array = array.dictionary_decode() if types.is_dictionary(array.type) else array
        array = array.cast(pa.large_string())
    if array.null_count:
        array = array.fill_null("")
    _, offsets, data = array.buffers()
    width = np.int32 if types.is_string(array.type) else np.int64
    return Texts(
        np.frombuffer(data or b"\0", np.uint8),
        np.frombuffer(offsets, width, array.offset + len(array) + 1)[array.offset :],
    )
