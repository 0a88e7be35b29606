"""Rows in columns: what every format yields and every model takes."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Once glibc has freed a block this large, it keeps smaller ones for reuse. Without that, the memory of each
# batch goes back to the system and is faulted in again, which can double the time of a pass.
np.empty(8 << 20, np.uint8)


class Column(NamedTuple):
    """Numbers, each exactly `values + low`. NaN or infinity in `values` marks a missing one.

    `low` holds the digits of 64-bit integers that a double cannot, and is None where all are zero.
    Times are nanoseconds since the Unix epoch.
    """

    values: Floats
    low: Floats | None = None
    is_time: bool = False

    def take(self, rows: slice | NDArray[np.intp] | NDArray[np.bool_]) -> "Column":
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
    """A decoder passes the same list with each batch, and only ever appends to it."""
    extra: Sequence[Column] = ()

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
            [column.take(rows) for column in self.extra],
        )
