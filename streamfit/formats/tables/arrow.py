"""Arrow's typed columns to batches. Parquet, Arrow IPC, .npy and data frames all arrive this way."""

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
from streamfit._kernel.columns.python_values import NANOSECONDS
from streamfit.batch import Batch, Column
from streamfit.errors import DataError
from streamfit.formats.columns import Choice, Pick, choose
from streamfit.formats.recipe import Assembler, Recipe, Texts, learn_recipe
from streamfit.formats.text.cells import fill_numbers
from streamfit.formats.text.delimited import LineError
from streamfit.formats.text.zones import LocalClock
from streamfit.options import Reading

Codes = NDArray[np.int32] | None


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
    choice = choose(request, [leaf.name for leaf in every])
    leaves = {position: every[position] for position in choice.positions}
    for leaf in leaves.values():
        if types.is_nested(leaf.type):
            raise DataError(f"column {leaf.name!r} holds {leaf.type}, not single values")

    requests: list[Reading | bool] = []
    for place, pick in enumerate(choice.numbers):
        unit = None if place else request.time_unit
        kind = leaves[pick.positions[0]].type
        if len(pick.positions) > 1 or not _is_typed(kind):
            requests.append(replace(request, time_unit=unit))
        else:
            requests.append(_is_time(kind) or bool(unit and not types.is_duration(kind)))
    columns = _Columns(request, leaves, choice)
    chunks = (columns.numbers(columns.unpack(arrays)) for arrays in table.read(None, list(leaves.values())))
    sampled = itertools.islice(chunks, 1 if table.once else None)
    return TableLayout(choice, learn_recipe(choice, requests, sampled, not table.once).rules, request, leaves)


class TableDecoder:
    """Counts as the decoders of text do, with rows for lines. One for each thread."""

    messages = totals = 0

    def __init__(self, layout: TableLayout, name: str) -> None:
        self._layout = layout
        self._name = name
        self._columns = _Columns(layout.request, layout.leaves, layout.choice)
        self._assembler = Assembler(layout)
        self.lines = 0
        self.bad = 0
        self.first_bad: LineError | None = None

    def decode(self, columns: list[Any]) -> Batch:
        arrays = self._columns.unpack(columns)
        codes = self._codes(arrays)
        batch, bad, explain = self._assembler.assemble(self._columns.numbers(arrays, codes), codes)
        first = self.lines + 1
        self.lines += batch.size
        if bad is None:
            return batch
        row = int(bad.argmax())
        self.first_bad = self.first_bad or LineError(self._name, first + row, explain(row), "row")
        if not self._layout.request.skip_bad:
            raise self.first_bad
        self.bad += int(bad.sum())
        return batch.take(~bad)

    def _codes(self, arrays: dict[int, Any]) -> Codes:
        keys = [arrays[pick.positions[0]] for pick in self._layout.choice.by]
        intern = self._assembler.key_reader.read_buffers
        if len(keys) == 1 and not keys[0].null_count:
            # Each distinct key is spelled and looked up once.
            key = keys[0].dictionary_encode() if types.is_integer(keys[0].type) else keys[0]
            if types.is_dictionary(key.type) and len(key.dictionary) <= len(key):
                return intern([_texts(key.dictionary)]).take(_raw(key.indices))
        return intern([_texts(key) for key in keys]) if keys else None


class _Columns:
    def __init__(self, request: Reading, leaves: dict[int, Leaf], choice: Choice) -> None:
        self._leaves = leaves
        self._picks = choice.numbers
        self._unit = request.time_unit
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
        column = self._column(array, None if place else self._unit)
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
            column = Column(raw / (1e9 / NANOSECONDS[kind.unit]))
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
