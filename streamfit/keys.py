"""The names of groups, numbered in order of first appearance. A million of them are no Python objects."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import date
from functools import partial
from typing import Any
from unicodedata import normalize

import numpy as np

from streamfit._kernel.text.key_table import KeyTable
from streamfit.texts import ASCII, Codes, Texts, all_of

_AT_ONCE = 1 << 14
_ARROW_TYPES = {int: "int64", float: "double", bool: "bool", date: "date32"}
_composed = partial(normalize, "NFC")


class Keys(Sequence[Hashable]):
    """Each key is a text, or a tuple of them where there are several `tables`, one for each column.

    Two spellings of one accent, or 1 and 1.0, get two codes, until other Keys `adopt` them.
    """

    def __init__(
        self, tables: int | Sequence[KeyTable], combined: KeyTable | None = None, encoding: str = "utf-8"
    ) -> None:
        self._tables = [KeyTable() for _ in range(tables)] if isinstance(tables, int) else list(tables)
        self.width = len(self._tables)
        self._whole = self._tables[0] if self.width == 1 else combined or KeyTable()
        self._encoding = encoding
        self._objects: list[Any] = []  # made only for those who ask
        self._spellings: dict[int, dict[str, str]] = {}  # for each column with a key such as 1.0
        self.types: Sequence[Any] = [None] * self.width
        """The Arrow type that each column had before it was spelled as text, if it had one."""

    def number(self, columns: Sequence[Texts]) -> Codes:
        """The code of each row. New keys are added."""
        parts = [texts.numbered(table) for texts, table in zip(columns, self._tables, strict=True)]
        if self.width == 1:
            return parts[0]
        together = np.column_stack(parts).view(np.uint8).ravel()
        return Texts(together, np.arange(len(parts[0]) + 1) * 4 * self.width).numbered(self._whole)

    def columns(self, codes: Any) -> list[Texts]:
        """The keys with these codes, in UTF-8."""
        parts = [np.ascontiguousarray(codes, np.int32)]
        if self.width > 1:
            parts = list(self._whole.texts(parts[0])[0].view(np.int32).reshape(-1, self.width).T.copy())
        return [spelled(table, part, self._encoding) for table, part in zip(self._tables, parts, strict=True)]

    def adopt(self, other: "Keys", codes: Codes) -> Codes:
        """The own code of each of these codes of the other's. New keys are added."""
        self.types = other.types if not len(self) or self.types == other.types else [None] * self.width
        pieces = np.split(codes, range(_AT_ONCE, len(codes), _AT_ONCE))
        return np.concatenate([self.admit(other.columns(piece)) for piece in pieces])

    def admit(self, columns: Sequence[Texts]) -> Codes:
        """As `number`, but 1 and 1.0 are one key, which keeps the spelling that came first."""
        return self.number([self._as_first_spelled(place, texts) for place, texts in enumerate(columns)])

    def _as_first_spelled(self, place: int, texts: Texts) -> Texts:
        if place not in self._spellings:
            if not _may_end_in_zeros(texts):
                return texts
            self._spellings[place] = {_bare(key): key for key in all_of(self._tables[place]).strings()}
        first = self._spellings[place]
        return texts.rewritten(lambda key: first.setdefault(_bare(key), key))

    @property
    def are_distinct(self) -> bool:
        """True where it is plain that no two codes have the same key."""
        return all(table.is_ascii() and not _may_end_in_zeros(all_of(table)) for table in self._tables)

    def __len__(self) -> int:
        return int(self._whole.count)

    def __getitem__(self, place: Any) -> Any:
        if len(self._objects) < len(self):
            self._objects += self.listed(np.arange(len(self._objects), len(self)))
        return self._objects[place]

    def listed(self, codes: Any) -> list[Any]:
        columns = [texts.strings() for texts in self.columns(codes)]
        return columns[0] if self.width == 1 else list(zip(*columns, strict=True))

    def __iter__(self) -> Iterator[Hashable]:
        yield from self[:]

    def __reduce__(self) -> tuple[Any, ...]:
        """Only for keys that are distinct."""
        return _rebuilt, (self.columns(np.arange(len(self))), self.types)


class Renumbering:
    """Turns the codes of one decoder after another into those of the same `Keys`."""

    def __init__(self, keys: Keys) -> None:
        self.keys = keys
        self._source: object = None
        self._own: Codes = np.empty(0, np.int32)

    def codes(self, source: Sequence[Hashable], codes: Codes) -> Codes:
        assert isinstance(source, Keys)
        if source is not self._source:
            self._source, self._own = source, self._own[:0]
        if len(fresh := np.arange(len(self._own), len(source), dtype=np.int32)):
            self._own = np.append(self._own, self.keys.adopt(source, fresh))
        return self._own.take(codes)


class ListedKeys:
    """A program's own keys, of any type, with what a table needs of `Keys`."""

    def __init__(self, keys: Iterable[Hashable]) -> None:
        self._keys = list(keys)
        self._parts = [key if isinstance(key, tuple) else (key,) for key in self._keys]
        self.width = max(map(len, self._parts), default=1)
        kinds = [{type(part) for part in self._column(place, self._parts)} for place in range(self.width)]
        self.types = [_ARROW_TYPES.get(kind.pop()) if len(kind) == 1 else None for kind in kinds]

    def listed(self, codes: Any) -> list[Any]:
        return [self._keys[code] for code in codes]

    def columns(self, codes: Any) -> list[Texts]:
        parts = [self._parts[code] for code in codes]
        return [Texts.of(map(str, self._column(place, parts))) for place in range(self.width)]

    @staticmethod
    def _column(place: int, parts: list[tuple[Any, ...]]) -> list[Any]:
        return [key[place] if place < len(key) else "" for key in parts]


def _rebuilt(columns: list[Texts], types: Sequence[Any]) -> Keys:
    keys = Keys(len(columns))
    keys.admit(columns)
    keys.types = types
    return keys


def _may_end_in_zeros(texts: Texts) -> bool:
    """Whether any ends as 1.0 or 1.00 does."""
    if b".0" not in texts.data.tobytes():
        return False
    ends = texts.offsets[1:][np.diff(texts.offsets) > 2]
    return bool(np.any((texts.data[ends - 1] == ord("0")) & np.isin(texts.data[ends - 2], list(b".0"))))


def _bare(key: str) -> str:
    whole, point, rest = key.partition(".")
    return whole if point and rest and not rest.strip("0") and whole.removeprefix("-").isdecimal() else key


def spelled(table: KeyTable, codes: Codes, encoding: str) -> Texts:
    texts = Texts(*table.texts(codes))
    return texts if texts.holds_only(ASCII) else texts.rewritten(_composed, encoding)
