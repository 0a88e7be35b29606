"""For pictures: each series' last readings, others spread over its fit, and its spikes and steps."""

from base64 import b64decode, b64encode
from collections import defaultdict, deque
from typing import Any

import numpy as np

from streamfit._kernel.live.steps import RING, TRAIL
from streamfit.inference.snapshot import Recent

MOST_MARKED = 32
MOST_SAVED = 2000
"""Series whose points go into the state."""


class Traces:
    def __init__(self) -> None:
        # One pair, so that a reader in another thread never has arrays of different ages.
        self.arrays = np.zeros((0, RING + TRAIL, 2)), np.zeros((0, 4))
        self._marks: defaultdict[int, deque[Any]] = defaultdict(lambda: deque(maxlen=MOST_MARKED))

    def reserve(self, series: int) -> None:
        points, drawn = self.arrays
        if series > len(drawn):
            grown = np.zeros((2 * series, *points.shape[1:])), np.zeros((2 * series, 4))
            grown[0][: len(drawn)], grown[1][: len(drawn)] = points, drawn
            self.arrays = grown

    def mark(self, code: int, x: float, y: float | None) -> None:
        """A spike or, without y, a step."""
        self._marks[code].append((x, y))

    def unmark(self, code: int) -> None:
        self._marks.pop(code, None)

    def keep_only(self, codes: list[int]) -> None:
        self.reserve(max(codes, default=0) + 1)
        self.arrays = self.arrays[0][codes], self.arrays[1][codes]
        marks = {new: self._marks[old] for new, old in enumerate(codes) if old in self._marks}
        self._marks.clear()
        self._marks.update(marks)

    def recent(self, code: int) -> Recent:
        """Any thread may ask."""
        marks = list(self._marks.get(code, ()))
        spikes = np.reshape([mark for mark in marks if mark[1] is not None], (-1, 2))
        steps = np.array([x for x, y in marks if y is None])
        x, y = self._points(code).T
        return Recent(x, y, spikes[:, 0], spikes[:, 1], steps)

    def _points(self, code: int) -> Any:
        points, drawn = self.arrays
        while code < len(drawn):
            counts, own = drawn[code].tolist(), points[code].copy()
            if counts == drawn[code].tolist():  # else it was written to meanwhile
                count, trailed, stride, skipped = map(int, counts)
                ring = np.roll(own[: min(count, RING)], -count, axis=0)
                shared = -((skipped - len(ring)) // max(stride, 1))
                return np.concatenate([own[RING : RING + max(0, trailed - shared)], ring])
        return np.empty((0, 2))

    def saved(self, series: int) -> list[Any]:
        points, drawn = self.arrays
        return [
            [
                b64encode(points[code, RING : RING + int(drawn[code, 1])].tobytes()).decode(),
                drawn[code, 2],
                list(self._marks.get(code, ())),
            ]
            for code in range(min(series, len(drawn), MOST_SAVED))
        ]

    def restore(self, saved: list[Any]) -> None:
        self.reserve(len(saved))
        points, drawn = self.arrays
        for code, (text, stride, marks) in enumerate(saved):
            trail = np.frombuffer(b64decode(text)).reshape(-1, 2)
            points[code, RING : RING + len(trail)], drawn[code] = trail, (0, len(trail), stride, 0)
            for x, y in marks:
                self.mark(code, x, y)
