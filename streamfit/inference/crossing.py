"""Reads a fit backwards, from y to x. Times are in Unix seconds."""

import math
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamfit.batch import Column, Floats
from streamfit.errors import DataError, NotALineError
from streamfit.inference.season import periods
from streamfit.inference.serial import is_serial, passage
from streamfit.time import SECOND

if TYPE_CHECKING:
    from streamfit.inference.fit import Fit

_GRID = 2001
_STEPS_A_WAVE, _MOST_STEPS, _MOST_CYCLES = 48, 50_000, 10**6
_REACHES = (0, 1, 30)  # beyond the data, in multiples of their range


class Crossing(NamedTuple):
    """Numbers, or arrays for many y."""

    x: Any
    low: Any
    high: Any


def crossing(fit: "Fit", y: float, kind: str, after: float | None = None, w: float = 1.0) -> Crossing:
    """Where the fit reaches y, and the x around it whose intervals of that kind hold y."""
    _check(fit)
    if fit.design.waves:
        return _seasonal(fit, y, kind, fit.ranges[0][1] if after is None else after, w)
    return (
        Crossing(*map(float, _fieller(fit, np.float64(y), kind, w)))
        if fit.centre
        else _searched(fit, y, kind, w)
    )


def crossings(
    fit: "Fit", ys: Floats, kind: str, w: Any = 1.0, after: float | None = None
) -> tuple[Floats, Floats, Floats]:
    """The same for many y. NaN where x is ambiguous."""
    _check(fit)
    if fit.centre:
        return _fieller(fit, ys, kind, w)
    found = np.full((3, len(ys)), math.nan)
    for place, (y, weight) in enumerate(np.broadcast(ys, w)):
        with suppress(DataError):
            found[:, place] = crossing(fit, y, kind, after, weight) if math.isfinite(y) else math.nan
    return found[0], found[1], found[2]


def _check(fit: "Fit") -> None:
    if len(fit.inputs) > 1 or fit.design.factors:
        raise NotALineError("only a fit in one x can be solved for x")


def _fieller(fit: "Fit", y: Any, kind: str, w: Any) -> tuple[Any, Any, Any]:
    """The closed form that a line has."""
    centre, slope, term, figures = fit.centre, fit.slope, fit.terms[-1], fit.figures
    assert centre
    if fit._scatter(kind) and is_serial(figures):
        figures = figures._replace(residual_std=figures.residual_std / np.sqrt(w), jitter=figures.jitter / w)
        return passage(figures, y, fit.level, of_reading=True)
    run = (y - centre.y) / (slope or math.nan)
    blur = term.reach * term.stderr / abs(slope) if slope else term.reach * term.stderr + math.inf
    firmness = 1 - blur * blur
    if firmness <= 0:
        endless = np.where(np.isnan(y), math.nan, math.inf)
        return centre.x + run, -endless, endless
    width = term.reach * np.sqrt(centre.variance + fit._scatter(kind) / w) / (slope or math.nan)
    reach = np.sqrt(blur * run * blur * run + firmness * width * width)
    return centre.x + run, centre.x + (run - reach) / firmness, centre.x + (run + reach) / firmness


def _column(fit: "Fit", x: Floats) -> Column:
    return Column(x * SECOND, None, True) if fit.times[0] else Column(x)


def _seasonal(fit: "Fit", y: float, kind: str, after: float, w: float) -> Crossing:
    """The first time from `after` at which the curve, with its peaks, is at y; and the same of its band."""
    shortest, longest = (period / fit.design.unit for period in periods(fit.names))
    cycle = np.linspace(0, longest, int(min(_STEPS_A_WAVE * longest / shortest, _MOST_STEPS)) + 1)
    side = math.copysign(1, y - fit.predict(_column(fit, np.array([after])))[0])

    def first(edge: int) -> float:
        """Where the middle (0), the nearer edge (1) or the farther edge (-1) first gets to y."""

        def reached(x: Floats) -> "np.ndarray[tuple[int, ...], np.dtype[np.intp]]":
            at = _column(fit, x)
            curve = fit.interval(at, kind, w)[int(edge * side > 0)] if edge else fit.predict(at)
            return np.flatnonzero(side * (curve - y) >= 0)

        # Peaks rise or fall steadily, so the first cycle that gets there is found by doubling and halving.
        short, enough = -1, 0
        while not len(reached(after + enough * longest + cycle)):
            if enough > _MOST_CYCLES:
                return math.inf
            short, enough = enough, 4 * enough + 1
        while enough - short > 1:
            middle = (short + enough) // 2
            short, enough = (
                (short, middle) if len(reached(after + middle * longest + cycle)) else (middle, enough)
            )
        grid = after + enough * longest + cycle
        for _ in range(4):
            place = min(reached(grid), default=len(grid) - 1)
            grid = np.linspace(grid[max(place - 1, 0)], grid[place], 100)
        return float(grid[-1])

    x = first(0)
    if math.isinf(x):
        return Crossing(math.nan, math.nan, math.nan)
    return Crossing(x, first(1), first(-1)) if fit.residual_std >= 0 else Crossing(x, math.nan, math.nan)


def _searched(fit: "Fit", y: float, kind: str, w: float) -> Crossing:
    """The crossing among the data, or else the one nearest to them."""

    column = partial(_column, fit)

    def is_above(x: Floats) -> Floats:
        return np.asarray(np.sign(fit.predict(column(x)) - y))

    def end(x: float, direction: float) -> float:
        grid = x + direction * span * np.append(0, np.geomspace(1e-12, _REACHES[-1], _GRID))
        for _ in range(5):
            low, high = fit.interval(column(grid), kind, w)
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
