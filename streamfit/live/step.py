"""One change to the series: what payloads become, the tracker applies, and the journal holds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamfit.batch import Batch, Column

Key = tuple[str, ...]
"""The values of --by, then line protocol's tags and measurement, and the field. Those three may be empty."""
Codes = NDArray[np.int32]
NO_CODES: Codes = np.empty(0, np.int32)
UNKNOWN_UNIT = -1.0


class Step(NamedTuple):
    """Applying the same steps in the same order gives the same state. A code is a series' number.

    Journals hold the fields in this order, so new ones go at the end.
    """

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
    unit: float = UNKNOWN_UNIT
    """The seconds in one unit of a single x; 0 if it is no time."""
    rows: int = 0
    """The lines that the readings came in."""
    filtered: int = 0
    rekeyed: Sequence[tuple[int, Key]] = ()
    """Series that had no name for what they measure, and now have."""
    channels: Sequence[tuple[str, str, str | None]] = ()
    """The name, header and order of dates of each that has shown them."""
    announced: Sequence[tuple[int, int]] = ()
    """Series whose alert has changed, with the new one."""
    forgotten: Sequence[int] = ()
    """Series to drop. Later ones move up."""
    settled: float = 0.0
    """Readings that arrived before this time stop waiting for a nearer partner."""

    def packed(self) -> list[Any]:
        """As values that MessagePack can hold. They share the batch's memory."""
        batch = self.batch and [
            _raw(self.batch.codes, "<i4"),
            *map(_pack, (self.batch.y, self.batch.w, self.batch.t, *self.batch.x)),
        ]
        counted = [_raw(self.untimed, "<i4"), _raw(self.bad, "<i4")]
        return [self.time, self.new_keys, batch, self.by_arrival, *counted, *self[6:]]

    @classmethod
    def unpacked(cls, packed: list[Any]) -> "Step":
        time, keys, batch, by_arrival, untimed, bad, *rest = packed
        if batch:
            y, w, t, *x = map(_unpack, batch[1:])
            batch = Batch(x, y, w, t, _array(batch[0], "<i4"))
        step = cls(time, keys, batch, by_arrival, _array(untimed, "<i4"), _array(bad, "<i4"), *rest)
        plain = {"time", "new_keys", "by_arrival", *cls._fields[6 : len(packed)]}
        return step._replace(
            **{name: msgspec.convert(getattr(step, name), cls.__annotations__[name]) for name in plain}
        )


def _raw(array: Any, kind: str) -> memoryview | None:
    return None if array is None else np.ascontiguousarray(array, kind).data


def _array(raw: bytes | None, kind: str) -> Any:
    return None if raw is None else np.frombuffer(raw, kind).copy()


def _pack(column: Column | None) -> Any:
    return column and [_raw(column.values, "<f8"), _raw(column.low, "<f8"), column.is_time]


def _unpack(packed: Any) -> Any:
    return packed and Column(_array(packed[0], "<f8"), _array(packed[1], "<f8"), packed[2])
