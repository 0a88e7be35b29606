"""Reads a fit backwards, from y to x. Times are in Unix seconds."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamfit.batch import Column, Floats
from streamfit.errors import DataError, NotALineError
from streamfit.time import SECOND

if TYPE_CHECKING:
    from streamfit.inference.fit import Fit

_GRID = 2001
_REACHES = (0, 1, 30)  # beyond the data, in multiples of their range


class Crossing(NamedTuple):
    x: float
    low: float
    high: float


def crossing(fit: "Fit", y: float, kind: str) -> Crossing:
    """Where the fit reaches y, and the x around it whose intervals of that kind hold y."""
    if len(fit.names) > 1:
        raise NotALineError("only a fit in one x can be solved for x")
    if fit.centre is None:
        return _searched(fit, y, kind)
    # For a line that has a closed form, Fieller's.
    centre, slope, term = fit.centre, fit.slope, fit.terms[-1]
    run = (y - centre.y) / slope if slope else math.nan
    blur = term.reach * term.stderr / abs(slope) if slope else term.reach * term.stderr + math.inf
    firmness = 1 - blur * blur
    if firmness <= 0:
        return Crossing(centre.x + run, -math.inf, math.inf)
    width = term.reach * math.sqrt(centre.variance + fit._scatter(kind)) / (slope or math.nan)
    reach = math.sqrt(blur * run * blur * run + firmness * width * width)
    return Crossing(centre.x + run, centre.x + (run - reach) / firmness, centre.x + (run + reach) / firmness)


def _searched(fit: "Fit", y: float, kind: str) -> Crossing:
    """The crossing among the data, or else the one nearest to them."""

    def column(x: Floats) -> Column:
        return Column(x * SECOND, None, True) if fit.times[0] else Column(x)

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
