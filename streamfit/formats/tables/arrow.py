"""Arrow's typed columns, decoded. Parquet, Arrow IPC, .npy and data frames all arrive this way."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from streamfit._kernel.text.key_table import KeyTable
from streamfit.batch import Column
from streamfit.errors import DataError, StreamfitError
from streamfit.formats.choice import TIME
from streamfit.formats.columns import Choice, Heading, Pick, choose
from streamfit.formats.decoder import Decoded, Decoder, LineError, Tally
from streamfit.formats.prepare import sift
from streamfit.formats.recipe import Assembler, Recipe, learn_recipe
from streamfit.formats.tables.values import (
    is_duration,
    is_time,
    is_typed,
    numbers_of,
    period_of,
    periods,
    plain_type,
    stored,
    texts_of,
)
from streamfit.formats.text.cells import fill_numbers
from streamfit.formats.text.zones import LocalClock
from streamfit.frames import arrow_array
from streamfit.options.reading import Reading
from streamfit.texts import Texts, all_of
from streamfit.time import unix_unit

Codes = NDArray[np.int32] | None
KIND = b"streamfit.kind"
"""Marks a column of a frame that was not converted with what it holds, so that the choice stays the same."""
_SMALL = 1 << 18
_INLINE = 12  # bytes of a string that Arrow keeps in its view, padded with zeros


class Leaf(NamedTuple):
    """A column, or a field within a column of structs."""

    column: int
    path: tuple[str, ...]
    type: Any
    period: str | None = None
    """The frequency, where it holds pandas' Periods."""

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

    def unit(self, place: int, given: str | None) -> str | None:
        holds = self.leaves[self.choice.numbers[place].positions[0]].type
        return "s" if is_duration(holds) else super().unit(place, given)


def detect_table(table: Table, request: Reading) -> TableLayout:
    try:
        every = [leaf for column, field in enumerate(table.schema) for leaf in _leaves(column, (), field)]
    except UnicodeDecodeError:
        raise DataError(f"the {table.title} is damaged: a column's name is not text") from None
    marks = [(table.schema.field(leaf.column).metadata or {}).get(KIND, b"").decode() for leaf in every]
    kinds = [mark or kind_of(leaf.type) for mark, leaf in zip(marks, every, strict=True)]
    zones = [getattr(leaf.type, "tz", None) for leaf in every]
    choice = choose(request, Heading([leaf.name for leaf in every], kinds, zones=zones))
    leaves = {position: every[position] for position in choice.positions}
    for leaf in leaves.values():
        if types.is_nested(leaf.type):
            raise DataError(f"column {leaf.name!r} holds {leaf.type}, not single values")
    if choice.named and choice.named[-1][0] == TIME:
        holds = leaves[choice.named[-1][1].positions[0]].type
        choice = replace(choice, time_unit="s") if is_duration(holds) or types.is_time(holds) else choice

    requests: list[Reading | bool] = []
    for place, pick in enumerate(choice.numbers):
        unit = unix_unit(request.time_unit) if place == choice.clock else None
        kind = leaves[pick.positions[0]].type
        if len(pick.positions) > 1 or not is_typed(kind):
            is_exact = types.is_decimal(kind) or types.is_time(kind)  # spelled by Arrow, not by the user
            requests.append(replace(request, time_unit=unit, decimal="." if is_exact else request.decimal))
        else:
            requests.append(is_time(kind) or bool(unit and not is_duration(kind)))
    columns = _Columns(request, leaves, choice)
    chunks = (columns.numbers(columns.unpack(arrays)) for arrays in table.read(None, list(leaves.values())))
    sampled = itertools.islice(chunks, 1 if table.once else None)
    return TableLayout(choice, learn_recipe(choice, requests, sampled, not table.once).rules, request, leaves)


class TableDecoder(Decoder):
    """Takes what `Table.read` gives. It counts rows for lines."""

    def __init__(self, layout: TableLayout, name: str, checks_range: bool = True) -> None:
        self._layout = layout
        self._name = name
        self._columns = _Columns(layout.request, layout.leaves, layout.choice)
        self._assembler = Assembler(layout)
        self._assembler.checks_range = checks_range or layout.request.skip_bad
        self._keys = self._assembler.keys
        if groups := [layout.leaves[pick.positions[0]] for pick in layout.choice.by]:
            self._keys.types = [None if leaf.period else leaf.type for leaf in groups]
        self._stored, self._code_of_stored = KeyTable(), np.empty(0, np.int32)
        self._room = np.empty(0, np.int32)
        self._code_of_small: Codes = None
        self._tally = Tally()

    @property
    def tally(self) -> Tally:
        return self._tally

    def feed(self, data: list[Any]) -> Iterator[Decoded]:
        arrays, tally = self._columns.unpack(data), self._tally
        codes = self._codes(arrays)
        labels = [self._columns.texts(pick, arrays) for pick in self._layout.choice.label_places]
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
            if self._assembler.spared is not None:
                bad = bad & ~self._assembler.spared
            tally.count(Tally(bad=int(bad.sum()), first_bad=error))
            keep = ~bad if keep is None else keep & ~bad
        if keep is not None:
            rows = np.flatnonzero(keep)
            tally.filtered += len(keep) - len(rows) - (0 if bad is None else int(np.count_nonzero(bad)))
            decoded = decoded.take(rows)
        tally.lines += len(data[0])
        yield decoded

    def _codes(self, arrays: dict[int, Any]) -> Codes:
        """Where it can, it spells and looks up each distinct key only once."""
        by = self._layout.choice.by
        key = arrays[by[0].positions[0]] if len(by) == 1 else None
        if key is not None and not key.null_count and not self._layout.leaves[by[0].positions[0]].period:
            if types.is_dictionary(key.type) and len(key.dictionary) <= len(key):
                return self._keys.number([texts_of(key.dictionary)]).take(stored(key.indices))
            if types.is_integer(key.type):
                wide = pa.uint64() if types.is_unsigned_integer(key.type) else pa.int64()
                return self._codes_by_value(stored(key).astype(f"{str(wide)[0]}8", copy=False), wide)
            if types.is_string_view(key.type):
                views = np.frombuffer(key.buffers()[1], "i4,V12", key.offset + len(key))[key.offset :]
                if not any(key.buffers()[2:]) or views["f0"].max(initial=0) <= _INLINE:
                    return self._codes_by_storage(views, key.type)
        return self._keys.number([self._columns.texts(pick, arrays) for pick in by]) if by else None

    def _codes_by_value(self, values: NDArray[Any], kind: Any) -> Codes:
        """Most numbered groups have small numbers, which need no hashing."""
        if len(values) < _SMALL // 16 or not 0 <= values[-1] < _SMALL:
            return self._codes_by_storage(values, kind)
        if self._code_of_small is None:
            self._code_of_small = np.full(_SMALL + 1, -1, np.int32)  # both ends stay unknown
        codes = self._code_of_small.take(values.view(np.int64), mode="clip")
        unknown = np.flatnonzero(codes < 0)
        codes[unknown] = self._codes_by_storage(values[unknown], kind)
        small = unknown[(values[unknown] > 0) & (values[unknown] < _SMALL)]
        self._code_of_small[values[small]] = codes[small]
        return codes

    def _codes_by_storage(self, values: NDArray[Any], kind: Any) -> NDArray[np.int32]:
        known = self._stored.count
        if len(self._room) < len(values):
            self._room = np.empty(len(values), np.int32)
        places = self._room[: len(values)]
        self._stored.number_fixed(values.view(np.uint8).reshape(-1, values.itemsize), places)
        if self._stored.count > known:
            fresh = all_of(self._stored, known)
            array = pa.Array.from_buffers(kind, fresh.size, [None, pa.py_buffer(fresh.data)])
            self._code_of_stored = np.append(self._code_of_stored, self._keys.number([texts_of(array)]))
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

    def texts(self, pick: Pick, arrays: dict[int, Any]) -> Texts:
        with naming_column(pick.name):
            if len(pick.positions) > 1:
                import pyarrow.compute as pc

                pieces = [arrow_array(texts_of(arrays[position])) for position in pick.positions]
                joined = pc.binary_join_element_wise(*pieces, pa.scalar(" ", pa.large_string()))
                is_whole = reduce(pc.and_, (arrays[position].is_valid() for position in pick.positions))
                return texts_of(pc.if_else(is_whole, joined, None))
            array, period = arrays[pick.positions[0]], self._leaves[pick.positions[0]].period
            return texts_of(pa.array(periods(array, period).astype("string")) if period else array)

    def _source(self, place: int, pick: Pick, arrays: dict[int, Any], codes: Codes) -> Texts | Column:
        array, leaf = arrays[pick.positions[0]], self._leaves[pick.positions[0]]
        if len(pick.positions) > 1 or not is_typed(leaf.type):
            return self.texts(pick, arrays)
        with naming_column(pick.name):
            if leaf.period:
                array = pa.array(periods(array, leaf.period).to_timestamp())
            elif array.type != leaf.type and not is_typed(plain_type(array.type)):  # in a later chunk
                array = array.cast(leaf.type if is_time(leaf.type) else pa.float64())
            column = numbers_of(array, self._unit if place == self._clock else None, self._fills)
        clock = self._clocks[place]
        is_local = is_time(leaf.type) and not getattr(leaf.type, "tz", None)
        return clock.to_utc(column, None, codes) if clock and is_local else column


@contextmanager
def naming_column(name: str) -> Iterator[None]:
    try:
        yield
    except (StreamfitError, MemoryError):
        raise
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise DataError(f"column {name!r} cannot be read: {' '.join(str(error).split())[:200]}") from error


def _leaves(column: int, parents: tuple[str, ...], field: Any) -> Iterator[Leaf]:
    path = (*parents, field.name)
    if types.is_struct(field.type):
        for child in field.type:
            yield from _leaves(column, path, child)
    elif period := period_of(field):
        yield Leaf(column, path, pa.timestamp("us"), period)
    else:
        yield Leaf(column, path, plain_type(field.type))


def _member(structs: Any, name: str) -> Any:
    return structs.flatten()[structs.type.get_field_index(name)]


def kind_of(kind: Any) -> str:
    """As in a `Heading`."""
    if is_time(kind):
        return "time"
    return "number" if is_typed(kind) or types.is_decimal(kind) else "string"
