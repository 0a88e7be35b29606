"""Notices the numbers that loggers write for "no reading". Only the user can call one missing."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from streamfit._kernel.columns.min_max import extremes
from streamfit.batch import Batch

_NINES = (
    99,
    99.9,
    99.99,
    999,
    999.9,
    999.99,
    9999,
    9999.9,
    9999.99,
    99999,
    999999,
    9.9e37,
    9.91e37,
    1e20,
    1e30,
)
_OTHERS = (-127, -200, -6999, -7999, -32767, -32768, 32767, 65535, 9.96921e36, 9.969209968386869e36)
_WRITTEN = (*_NINES, *(-value for value in _NINES), *_OTHERS)
# Each as it is written, under that value and the one that a 32-bit column holds for it.
_FILLS = {float(np.float32(value)): value for value in _WRITTEN} | {value: value for value in _WRITTEN}


class FillWatch:
    """For x and y: the well-known values at either end of the column, and the range of the rest."""

    def __init__(self, width: int) -> None:
        self._found: list[Counter[float]] = [Counter() for _ in range(width)]
        self._rest = [(math.inf, -math.inf)] * width

    def add(self, batch: Batch, ranges: Sequence[tuple[float, float]] | None = None) -> None:
        """`ranges` are those of all rows so far. Unless one ends at a fill, the batch need not be read."""
        for place, column in enumerate((*batch.x, *batch.ys)):
            if column.is_time:
                continue
            if ranges and ranges[place][0] not in _FILLS and ranges[place][1] not in _FILLS:
                self._rest[place] = ranges[place]
                continue
            values = np.ascontiguousarray(column.values)
            ends = extremes(values)
            while ends[0] in _FILLS or ends[1] in _FILLS:
                fill = ends[0] if ends[0] in _FILLS else ends[1]
                others = values[values != fill]
                self._found[place][_FILLS[fill]] += len(values) - len(others)
                values = others
                ends = extremes(values)
            self._widen(place, *ends)

    def merge(self, later: "FillWatch") -> None:
        for place, ends in enumerate(later._rest):
            self._found[place] += later._found[place]
            self._widen(place, *ends)

    def span(self, place: int) -> tuple[float, float]:
        """The range of a column of numbers, without those values."""
        return self._rest[place]

    def hints(self, names: Sequence[str]) -> list[str]:
        return [
            f"{name} is {fill:.15g} in {count:,} row{'s' * (count > 1)}, far from its other values "
            f"({low:g} to {high:g}). If that marks a missing reading, add --missing={fill:.15g}"
            for name, found, (low, high) in zip(names, self._found, self._rest, strict=True)
            for fill, count in found.items()
            if low <= high and max(low - fill, fill - high) > max((high - low) / 2, abs(fill) / 2)
        ]

    def _widen(self, place: int, low: float, high: float) -> None:
        self._rest[place] = (min(self._rest[place][0], low), max(self._rest[place][1], high))
