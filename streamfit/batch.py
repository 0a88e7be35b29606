"""Rows in columns: what every format yields and every model takes."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from streamfit.texts import Texts

Floats = NDArray[np.float64]
NOTHING: Mapping[str, Any] = {}


class Column(NamedTuple):
    """Numbers, each exactly `values + low`. NaN or infinity in `values` marks a missing one.

    `low` holds the digits of 64-bit integers that a double cannot, and is None where all are zero.
    Times are nanoseconds since the Unix epoch.
    """

    values: Floats
    low: Floats | None = None
    is_time: bool = False

    def take(self, rows: slice | NDArray[np.intp] | NDArray[np.bool_]) -> "Column":
        if isinstance(rows, np.ndarray) and rows.dtype.kind == "i":  # twice as quick as indexing
            return Column(
                self.values.take(rows), None if self.low is None else self.low.take(rows), self.is_time
            )
        return Column(self.values[rows], None if self.low is None else self.low[rows], self.is_time)


class Batch(NamedTuple):
    """Columns of one length. A decoder may reuse their memory for its next batch."""

    x: Sequence[Column]
    y: Column
    w: Column | None = None
    t: Column | None = None
    """The time of each row, where that is not the first x."""
    codes: NDArray[np.int32] | None = None
    """The group of each row, as a position in `keys`."""
    keys: Sequence[Hashable] = ()
    """A decoder passes the same keys with each batch, and only ever adds to them."""
    named: Mapping[str, Column] = NOTHING
    """Further numbers that a command asked for, such as "x_error"."""
    labels: Mapping[str, "Texts"] = NOTHING
    """Further columns as text."""
    more_y: Sequence[Column] = ()
    """With several y, those after the first. Each has its own missing rows."""
    factors: Mapping[str, "Texts"] = NOTHING
    """The levels of each C(column), which is not among `x`. An empty text is missing."""
    positions: NDArray[np.int64] | None = None
    """Where each row stood in its input, if known: a line of its part of text, or a table's row from 0."""

    @property
    def ys(self) -> list[Column]:
        return [self.y, *self.more_y]

    @property
    def size(self) -> int:
        return len(self.y.values)

    def take(self, rows: slice | NDArray[np.intp] | NDArray[np.bool_]) -> "Batch":
        return Batch(
            [column.take(rows) for column in self.x],
            self.y.take(rows),
            self.w and self.w.take(rows),
            self.t and self.t.take(rows),
            None if self.codes is None else self.codes[rows],
            self.keys,
            {name: column.take(rows) for name, column in self.named.items()},
            {name: texts.take(rows) for name, texts in self.labels.items()},
            [column.take(rows) for column in self.more_y],
            {name: texts.take(rows) for name, texts in self.factors.items()},
            None if self.positions is None else self.positions[rows],
        )

    def sliced(self, rows: slice) -> "Batch":
        """As `take`, but texts are not copied."""

        def texts(columns: Mapping[str, "Texts"]) -> dict[str, "Texts"]:
            ends = slice(rows.start, rows.stop + 1)
            return {name: one._replace(offsets=one.offsets[ends]) for name, one in columns.items()}

        numbers = self._replace(labels={}, factors={}).take(rows)
        return numbers._replace(labels=texts(self.labels), factors=texts(self.factors))

    def pieces(self, size: int) -> Iterator[tuple[slice, "Batch"]]:
        for start in range(0, self.size, size or 1):
            rows = slice(start, min(start + size, self.size))
            yield rows, self.sliced(rows)


def joined(batches: Sequence[Batch]) -> Batch:
    """A copy of the rows of all, which have the same columns and keys."""

    def join(*parts: Any) -> Any:
        first = parts[0]
        if isinstance(first, Column):
            has_low = any(part.low is not None for part in parts)
            lows = (np.zeros(len(part.values)) if part.low is None else part.low for part in parts)
            return Column(
                join(*(part.values for part in parts)), join(*lows) if has_low else None, first.is_time
            )
        if isinstance(first, Mapping):
            return {name: join(*(part[name] for part in parts)) for name in first}
        if hasattr(first, "offsets"):
            return first.joined(parts)
        if isinstance(first, list | tuple):
            return list(map(join, *parts))
        return None if first is None else np.concatenate(parts)

    return Batch._make(map(join, *(batch._replace(keys=()) for batch in batches)))._replace(
        keys=batches[0].keys
    )
