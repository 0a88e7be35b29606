"""Reads a fit that is no straight line backwards, by searching along x."""

import math

import numpy as np

from streamfit.batch import Column, Floats
from streamfit.errors import DataError, UsageError
from streamfit.inference.fit import Crossing, Fit

_GRID = 2001
_REACHES = (0, 1, 30)  # beyond the data, in multiples of their range


def search_crossing(fit: Fit, y: float, kind: str) -> Crossing:
    """Where the fit reaches y among the data, or else nearest to them, and the x around it whose intervals
    hold y. Times are in Unix seconds."""
    if len(fit.names) > 1:
        raise UsageError("only a fit in one x can be solved for x")

    def column(x: Floats) -> Column:
        return Column(x * 1e9, None, True) if fit.times[0] else Column(x)

    def is_above(x: Floats) -> Floats:
        return np.asarray(np.sign(fit.predict(column(x)) - y))

    def end(x: float, direction: float) -> float:
        grid = x + direction * span * np.append(0, np.geomspace(1e-12, _REACHES[-1], _GRID))
        for _ in range(5):
            low, high = fit.interval(column(grid), kind)
            outside = np.flatnonzero((y < low) | (y > high))
            if not len(outside):
                return math.nan if math.isnan(low[0]) else direction * math.inf
            grid = np.linspace(grid[max(outside[0] - 1, 0)], grid[outside[0]], 200)
        return float(grid[0])

    first, last = fit.ranges[0]
    span = last - first
    for reach in _REACHES:
        grid = np.linspace(first - reach * span, last + reach * span, _GRID)
        places = _changes(is_above(grid))
        if len(places) > 1 and not reach:
            raise DataError(
                f"the fit reaches {y:g} at {len(places)} places among the data, so x is ambiguous"
            )
        if len(places):
            for _ in range(6):
                place = places[np.argmin(abs(grid[places] - (first + last) / 2))]
                grid = np.linspace(grid[place], grid[min(place + 1, _GRID - 1)], _GRID)
                if not len(places := _changes(is_above(grid))):
                    break
            return Crossing(x := float(grid[0]), end(x, -1), end(x, 1))
    return Crossing(math.nan, math.nan, math.nan)


def _changes(signs: Floats) -> "np.ndarray[tuple[int, ...], np.dtype[np.intp]]":
    return np.flatnonzero((signs == 0) | np.append(signs[:-1] * signs[1:] < 0, False))
