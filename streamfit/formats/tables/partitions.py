"""A table with the columns that the `name=value` folders above its file stand for."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from streamfit.formats.columns import fold
from streamfit.formats.tables.arrow import Leaf, Table


class WithConstants(Table):
    """They are text, which the rules for cells read. A column that the file has itself wins."""

    def __init__(self, table: Table, constants: Mapping[str, str]) -> None:
        own = {fold(field.name) for field in table.schema}
        added = {name: text for name, text in constants.items() if fold(name) not in own}
        self._table, self._texts = table, list(added.values())
        self.title, self.once = table.title, table.once
        self.schema = pa.schema([*table.schema, *(pa.field(name, pa.string()) for name in added)])

    def pieces(self, size: int) -> list[tuple[range, int]]:
        return self._table.pieces(size)

    def read(self, piece: range | None, leaves: Sequence[Leaf]) -> Iterator[list[Any]]:
        width = len(self._table.schema)
        own = [leaf for leaf in leaves if leaf.column < width]
        first = self._table.schema[0]
        for columns in self._table.read(piece, own or [Leaf(0, (first.name,), first.type)]):
            stored, size = iter(columns), len(columns[0])
            yield [
                next(stored) if leaf.column < width else pa.repeat(self._texts[leaf.column - width], size)
                for leaf in leaves
            ]
