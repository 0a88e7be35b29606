"""One change to the series: what payloads become, the tracker applies, and the journal holds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfit.batch import Batch, Column

Key = tuple[str, ...]
Codes = NDArray[np.int32]
NO_CODES: Codes = np.empty(0, np.int32)


class Step(NamedTuple):
    """Applying the same steps in the same order gives the same state. A code is a series' number."""

    time: float
    new_keys: Sequence[Key] = ()
    batch: Batch | None = None
    by_arrival: bool = False
    """The time of the batch's rows is that of their arrival."""
    untimed: Codes = NO_CODES
    bad: Codes = NO_CODES
    """The series of each bad line; -1 where that cannot be told."""
    messages: int = 0
    """Lines that were not meant as readings."""
    names: Sequence[str] = ()
    """Those of the xs and y, with the first readings."""

    @property
    def rows(self) -> int:
        return (self.batch.size if self.batch else 0) + len(self.untimed)

    def packed(self) -> list[Any]:
        """As values that MessagePack can hold. They share the batch's memory."""
        batch = self.batch and [
            _raw(self.batch.codes, "<i4"),
            *map(_pack, (self.batch.y, self.batch.w, self.batch.t, *self.batch.x)),
        ]
        counted = [_raw(self.untimed, "<i4"), _raw(self.bad, "<i4")]
        return [self.time, self.new_keys, batch, self.by_arrival, *counted, self.messages, self.names]

    @classmethod
    def unpacked(cls, packed: list[Any]) -> "Step":
        time, keys, batch, by_arrival, untimed, bad, *rest = packed
        if batch:
            y, w, t, *x = map(_unpack, batch[1:])
            batch = Batch(x, y, w, t, _array(batch[0], "<i4"))
        return cls(
            time, list(map(tuple, keys)), batch, by_arrival, _array(untimed, "<i4"), _array(bad, "<i4"), *rest
        )


def _raw(array: Any, kind: str) -> memoryview | None:
    return None if array is None else np.ascontiguousarray(array, kind).data


def _array(raw: bytes | None, kind: str) -> Any:
    return None if raw is None else np.frombuffer(raw, kind).copy()


def _pack(column: Column | None) -> Any:
    return column and [_raw(column.values, "<f8"), _raw(column.low, "<f8"), column.is_time]


def _unpack(packed: Any) -> Any:
    return packed and Column(_array(packed[0], "<f8"), _array(packed[1], "<f8"), packed[2])
