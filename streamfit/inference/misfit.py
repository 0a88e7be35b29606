"""What a report should warn of: a few rows that decide the line, and residuals that cycle or curve."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from streamfit.batch import Batch, Column, Floats
from streamfit.inference.figures import Figures
from streamfit.inference.serial import is_serial
from streamfit.limits import MAX_UNITLESS_TIME
from streamfit.options.modelling import period_of
from streamfit.time import SECOND

if TYPE_CHECKING:
    from streamfit.inference.fit import Fit

_GLIMPSE, _MOST_X = 4096, 8
_FEWEST_ROWS = 24
_PLAIN_SHARE, _PLAIN_F = 0.25, 15
_BINS = 1 << 14
_UNITS = {"d": 86400, "h": 3600, "min": 60, "s": 1}


class Glimpse:
    """Some thousands of rows from all over an input, as a row for each x, for y and for the weights."""

    def __init__(self) -> None:
        self._pieces: list[Floats] = []
        self._step = 1
        self._kept = 0

    def add(self, batch: Batch) -> None:
        if len(batch.x) > _MOST_X:
            return
        self._thin(batch.size)
        count = -(-batch.size // self._step)
        rows = slice(None) if self._step == 1 else (_scattered()[:count] * batch.size).astype(np.intp)
        weights = batch.w.values[rows] if batch.w else np.ones(count)
        self._pieces.append(
            np.array([*(column.values[rows] for column in (*batch.x, batch.y)), weights], float)
        )
        self._kept += count

    def merge(self, later: Self) -> None:
        while self._step != later._step:
            min(self, later, key=lambda glimpse: glimpse._step)._halve()
        self._pieces += later._pieces
        self._kept += later._kept
        self._thin(0)

    def rows(self) -> Floats | None:
        return np.hstack(self._pieces) if self._pieces else None

    def _thin(self, coming: int) -> None:
        while self._kept + coming // self._step > _GLIMPSE:
            self._halve()

    def _halve(self) -> None:
        self._step *= 2
        if self._pieces:
            self._pieces = [np.hstack(self._pieces).compress(_scattered()[: self._kept] < 0.5, axis=1)]
            self._kept = self._pieces[0].shape[1]


@lru_cache(maxsize=1)
def _scattered() -> Floats:
    """From 0 to 1, in no pattern that a cycle could fall in with."""
    return np.asarray(np.arange(1, 2 * _GLIMPSE + 2) ** 2 * math.sqrt(0.5) % 1)


def warnings_of(fit: "Fit") -> list[str]:
    if fit.method != "ols" or fit.status != "ok" or fit.absorbed or not (fit.residual_std > 0 and fit.r2 < 1):
        return []
    with np.errstate(all="ignore"):
        return _deciding_rows(fit) or _patterns(fit)


def lines_decided_by_few(figures: Figures) -> int:
    """How many of a table's straight lines have such a row."""
    (first, last), (least, most), slope = *figures.ranges, figures.estimates[-1]
    with np.errstate(all="ignore"):
        far = np.maximum(figures.centre_x - first, last - figures.centre_x)
        in_x = np.where(is_serial(figures), 0, (far * figures.stderrs[-1]) ** 2 / figures.noise)
        low, high = np.sort(
            [figures.centre_y + slope * (x - figures.centre_x) for x in (first, last)], axis=0
        )
        in_y = np.maximum(low - least, most - high).clip(0) ** 2 / (figures.mse * figures.n)
        return int(
            np.sum(_decides(np.fmax(in_x, in_y), figures.n) & (figures.mean_weight == 1) & (figures.r2 < 1))
        )


def _decides(share: Any, rows: Any) -> Any:
    return (rows >= 8) & (share > np.clip(100 / rows, 0.01, 0.75))


def _deciding_rows(fit: "Fit") -> list[str]:
    """From the sums and the ranges alone: the share of a sum of squares that the farthest row has."""
    solution = getattr(fit.surface, "solution", None)
    if solution is None or fit.mean_weight != 1 or not fit.has_intercept:
        return []
    factor, origin = solution.cholesky(), solution.basis()[0]
    shares = {}
    for place, name in enumerate(fit.design.numbers if fit.degree == 1 else ()):
        unit, column = SECOND if fit.times[place] else 1.0, factor[:, place + 1]
        mean = (origin[place, 0] + column[0] / factor[0, 0]) / unit
        far = max(fit.ranges[place], key=lambda end: abs(end - mean))
        shares[f"the variation in {name}", far, fit.times[place]] = (
            (far - mean) * unit / np.linalg.norm(column[1:])
        ) ** 2
    if fit.degree == 1:  # the least that the residual of an extreme y can be
        parts = np.array(fit.ranges[:-1]) * np.array(fit.figures.estimates[1:])[:, None]
        low, high = fit.intercept + np.sort(parts).sum(axis=0)
        miss, far = max(
            (low - fit.ranges[-1][0], fit.ranges[-1][0]), (fit.ranges[-1][1] - high, fit.ranges[-1][1])
        )
        shares[f"the squared residuals of {fit.target}", far, False] = max(miss, 0) ** 2 / (fit.mse * fit.n)
    for (what, far, is_time), share in shares.items():
        if _decides(share, fit.n):
            from streamfit.views.report import moment

            value = moment(far) if is_time else f"{far:g}"
            return [
                f"A handful of rows decide this line: one alone, at {value}, has {min(share, 1):.0%} of "
                f"{what}. If they are junk, --method robust discounts them."
            ]
    return []


def _patterns(fit: "Fit") -> list[str]:
    design, rows = fit.design, fit.glimpse
    if rows is None:
        return []
    rows = rows[:, np.isfinite(rows).all(axis=0) & (rows[-1] > 0)]
    if rows.shape[1] < _FEWEST_ROWS:
        return []
    columns = [Column(x, None, is_time) for x, is_time in zip(rows[:-2], fit.times, strict=False)]
    residuals = (rows[-2] - fit.predict(columns)) * np.sqrt(rows[-1])
    if not np.abs(residuals).mean() > 1e-9 * np.abs(rows[-2] * np.sqrt(rows[-1])).mean():
        return []
    ends = np.sort(residuals)[[len(residuals) // 50, -1 - len(residuals) // 50]]
    residuals = residuals.clip(*ends)
    clock = design.clock or 0
    first, last = fit.ranges[clock]
    if first == last:  # a line through the origin needs no spread
        return []
    place = (rows[clock] / (SECOND if fit.times[clock] else 1) - first) / (last - first)
    powers = np.vander(2 * place - 1, 4, increasing=True)
    off_line, smoothed = _left(powers[:, :2], residuals), _left(powers, residuals)
    lines = []
    has_unit = design.clock is not None and abs(last) < MAX_UNITLESS_TIME
    if has_unit and (season := _season(place, smoothed, (last - first) * design.unit, fit.n)):
        lines.append(f"The residuals cycle, which --season {season} would take out.")
    is_straight = fit.degree + design.powers == 1 and len(design.numbers) == 1
    if is_straight and _is_plain(_share(powers[:, :3], off_line), len(place), 1):
        lines.append("The residuals curve, so the slope is an average: --degree 2 would follow the curve.")
    return lines


def _season(place: Floats, residuals: Floats, span: float, rows: int) -> str | None:
    """`place` runs from 0 to 1 over `span` seconds, in which the whole input has so many `rows`."""

    def share(cycles: float, harmonics: int = 1) -> float:
        angles = 2 * np.pi * cycles * np.outer(place, np.arange(1, harmonics + 1))
        return _share(np.hstack([np.sin(angles), np.cos(angles)]), residuals)

    def stands_out(cycles: float, harmonics: int) -> bool:
        """Noise that wanders has as much at nearby frequencies."""
        if cycles < 3 or not _is_plain(own := share(cycles, harmonics), len(place), 2 * harmonics):
            return False
        return own > 6 * max(share(cycles + offset, harmonics) for offset in (-2, -1, 1, 2))

    for season in ("year", "week", "day"):
        cycles = span * SECOND / period_of(season)
        if 2 * cycles < rows and stands_out(cycles, 2):
            return season
    binned = np.bincount((place.clip(0, 1) * (_BINS - 1)).astype(np.intp), residuals, _BINS)
    power = np.abs(np.fft.rfft(binned, 2 * _BINS)[: _BINS // 2]) ** 2
    rough = np.argmax(power > 0.8 * power.max()) / 2  # the slowest of its aliases
    if not _is_plain(3 * power.max() / len(place) / (residuals @ residuals), len(place), 2):
        return None
    cycles = max((rough + np.linspace(-0.5, 1, 31)).tolist(), key=share)
    if cycles < 6 or not stands_out(cycles, 1):
        return None
    unit = next((unit for unit, seconds in _UNITS.items() if span / cycles >= 2 * seconds), "s")
    # As few digits as still keep step with the cycle
    lengths = (float(f"{span / cycles / _UNITS[unit]:.{digits}g}") for digits in range(1, 10))
    length = next(one for one in lengths if abs(span / one / _UNITS[unit] - cycles) < 0.06)
    return np.format_float_positional(length, trim="-") + unit


def _left(columns: Floats, values: Floats) -> Floats:
    return np.asarray(values - columns @ np.linalg.lstsq(columns, values, rcond=1e-6)[0])


def _share(columns: Floats, values: Floats) -> float:
    left = _left(columns, values)
    return float(1 - left @ left / (values @ values))


def _is_plain(share: float, rows: int, terms: int) -> bool:
    return share > _PLAIN_SHARE and share * (rows - terms - 4) > _PLAIN_F * terms * (1 - share)
