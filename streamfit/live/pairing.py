"""Gives each reading of a sensor the reading of a reference that is nearest in time."""

import math
from bisect import bisect_left, insort
from collections.abc import Iterator
from typing import Any

Reading = tuple[float, float, float, float]
"""Its time, its y, its weight and the wall clock when it came."""
MOST_KEPT = 100_000
"""Readings of one reference, and of one sensor that waits for it."""


class Pairing:
    """A reading waits until the reference has a later one, for only then is the nearest known."""

    def __init__(self, tolerance: float) -> None:
        self.tolerance = tolerance
        self.waiting: dict[int, list[Reading]] = {}
        self._references: dict[int, list[tuple[float, float]]] = {}

    def offer(self, reference: int, t: float, y: float) -> None:
        insort(self._references.setdefault(reference, []), (t, y))

    def ask(self, sensor: int, reading: Reading) -> None:
        self.waiting.setdefault(sensor, []).append(reading)

    def oldest_arrival(self) -> float:
        return min((readings[0][3] for readings in self.waiting.values()), default=math.inf)

    def resolve(self, sensor: int, reference: int | None, settled: float) -> Iterator[tuple[Reading, float]]:
        """The readings that need wait no longer, each with its partner's y, or NaN if it has none."""
        readings, known = (
            self.waiting[sensor],
            self._references.get(-1 if reference is None else reference, []),
        )
        latest, done = known[-1][0] if known else -math.inf, 0
        for reading in readings:
            t = reading[0]
            if t > latest and reading[3] > settled and len(readings) - done <= MOST_KEPT:
                break
            place, done = bisect_left(known, (t,)), done + 1
            near = min(known[max(0, place - 1) : place + 1], key=lambda one: abs(one[0] - t), default=None)
            yield reading, near[1] if near and abs(near[0] - t) <= self.tolerance else math.nan
        del readings[:done]
        if not readings:
            del self.waiting[sensor]

    def prune(self, earliest: float) -> None:
        """No sensor is expected to send readings from before that time."""
        for known in self._references.values():
            del known[: max(bisect_left(known, (earliest - self.tolerance,)) - 1, len(known) - MOST_KEPT, 0)]

    def saved(self, codes: dict[int, int] | None = None) -> list[Any]:
        """`codes` are the series that remain, with their new numbers."""
        return [
            [
                (codes[code] if codes else code, rows)
                for code, rows in table.items()
                if codes is None or code in codes
            ]
            for table in (self.waiting, self._references)
        ]

    def restore(self, saved: list[Any]) -> None:
        self.waiting, self._references = (
            {code: list(map(tuple, rows)) for code, rows in one} for one in saved
        )
