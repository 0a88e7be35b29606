"""A column of users' text, held without a Python object for each cell."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfit._kernel.text.cell_bounds import lay_out
from streamfit._kernel.text.key_table import KeyTable

Codes = NDArray[np.int32]


class Texts(NamedTuple):
    """UTF-8 strings end to end, and where each begins, with the end of the last: Arrow's layout."""

    data: NDArray[np.uint8]
    offsets: NDArray[Any]

    @classmethod
    def of(cls, strings: Iterable[str | None], encoding: str = "utf-8") -> "Texts":
        cells = [text.encode(encoding, "replace") if text else b"" for text in strings]
        return cls(np.frombuffer(b"".join(cells), np.uint8), np.cumsum([0, *map(len, cells)], dtype=np.int64))

    @classmethod
    def coded(cls, strings: Iterable[str], codes: NDArray[Any]) -> "Texts":
        """Each row has the string at its code."""
        return cls.of(strings).take(codes)

    @classmethod
    def joined(cls, pieces: Sequence["Texts"]) -> "Texts":
        """A copy of them all, one after the other."""
        data = np.concatenate([piece.data[piece.offsets[0] : piece.offsets[-1]] for piece in pieces])
        return cls(data, np.cumsum(np.concatenate([[0], *(np.diff(piece.offsets) for piece in pieces)])))

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    def at(self, row: int) -> str:
        return self.data[self.offsets[row] : self.offsets[row + 1]].tobytes().decode(errors="replace")

    def strings(self, encoding: str = "utf-8") -> list[str]:
        data, ends = self.data.tobytes(), itertools.pairwise(self.offsets.tolist())
        return [data[start:stop].decode(encoding, "backslashreplace") for start, stop in ends]

    def filled(self, most: int | None = None) -> list[str]:
        return [self.at(row) for row in np.flatnonzero(np.diff(self.offsets))[:most].tolist()]

    def holds_only(self, allowed: bytes) -> bool:
        return not self.data[self.offsets[0] : self.offsets[-1]].tobytes().translate(None, allowed)

    def with_margins(self) -> tuple[bytearray, Codes]:
        """As the compiled readers take cells: a copy with room around it, and the marks between them."""
        marks = np.empty(len(self.offsets), np.int32)
        return lay_out(self.data, np.ascontiguousarray(self.offsets, np.int64), marks), marks

    def numbered(self, table: KeyTable) -> Codes:
        """The code of each cell. New ones are added to the table."""
        codes = np.empty(self.size, np.int32)
        table.number(*self.with_margins(), codes)
        return codes

    def take(self, rows: slice | NDArray[Any]) -> "Texts":
        if isinstance(rows, slice) and rows.step is None:
            start, stop, _ = rows.indices(self.size)
            return Texts(self.data, self.offsets[start : max(start, stop) + 1])
        table = KeyTable()
        return Texts(*table.texts(np.ascontiguousarray(self.numbered(table)[rows])))

    def rewritten(self, rewrite: Callable[[str], str], encoding: str = "utf-8") -> "Texts":
        """Each distinct cell is rewritten once."""
        table = KeyTable()
        codes = self.numbered(table)
        return Texts.coded(map(rewrite, all_of(table).strings(encoding)), codes)


def all_of(table: KeyTable, first: int = 0) -> Texts:
    return Texts(*table.texts(np.arange(first, table.count, dtype=np.int32)))


ASCII = bytes(range(128))
