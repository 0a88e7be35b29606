"""The last few points of each series, for pictures."""

import numpy as np

from streamfit._kernel.models.series import remember
from streamfit.batch import Batch, Floats


class Rings:
    def __init__(self, length: int) -> None:
        # One pair, so that a reader in another thread never has arrays of different ages.
        self._arrays = np.zeros((0, length, 2)), np.zeros(0, np.int64)

    def add(self, batch: Batch, series: int) -> None:
        points, counts = self._arrays
        if series > len(counts):
            grown = np.zeros((2 * series, *points.shape[1:])), np.zeros(2 * series, np.int64)
            grown[0][: len(counts)], grown[1][: len(counts)] = points, counts
            self._arrays = grown
        remember(*self._arrays, batch)

    def points(self, code: int) -> tuple[Floats, Floats]:
        """x and y, oldest first."""
        points, counts = self._arrays
        while code < len(counts):
            count, ring = counts[code], points[code].copy()
            if count == counts[code]:  # else it was written to meanwhile
                x, y = np.roll(ring[:count], -count, axis=0).T
                return x, y
        return np.empty(0), np.empty(0)
