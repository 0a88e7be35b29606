"""Turns fits and their spilled rows into what a picture shows."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import repeat
from typing import Any

import numpy as np

from streamfit._kernel.columns.histogram import count_points
from streamfit.arrays import as_column, sized
from streamfit.batch import Batch, Column, Floats
from streamfit.engine.spill import Spill, SpilledRows
from streamfit.errors import UsageError
from streamfit.inference.fit import Fit
from streamfit.inference.fit_table import FitTable
from streamfit.threads import cores
from streamfit.time import SECONDS_PER
from streamfit.views import picture
from streamfit.views.groups import rate_unit
from streamfit.views.picture import Band, Density, Extent, Line, Panel, Points
from streamfit.views.report import equation, number

Predictor = Callable[[list[Column]], Any]

MAX_PANELS = 36
_MAX_POINTS, _MAX_POINTS_SMALL, _MAX_ERROR_BARS = 5000, 1000, 300
_CELLS, _CELLS_SMALL = (500, 220), (140, 70)
_LINE_POINTS = 1000


def plot(fit: Fit, xs: Any, ys: Any, ax: Any = None) -> Any:
    """Draws a fit with these rows on matplotlib Axes, or into a PNG, SVG or PDF file. Returns `ax`.

    Several features come as rows by features. Without `ax` it makes a new pyplot figure.
    """
    if not isinstance(fit, Fit):
        raise UsageError("plot takes one Fit. For groups, use streamfit.fit(..., by=..., plot=...)")
    batch = Batch(fit._columns(xs)[0], as_column(sized(ys)))
    if len(batch.x[0].values) != batch.size:
        raise UsageError(f"there are {len(batch.x[0].values):,} rows of x but {batch.size:,} of y")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(8, 5.6), layout="constrained")[1]
    picture.check_target(ax)
    with Spill() as spill:
        writer = spill.writer()
        writer.add(batch)
        draw(fit, writer.rows(), ax)
    return ax


def draw(result: Fit | FitTable, rows: SpilledRows, target: Any, threads: int | None = None) -> None:
    threads = threads or cores()
    if isinstance(result, Fit):
        picture.draw([_panel(result, rows, threads)], target)
    elif keys := result.group_keys.listed(result.order[:MAX_PANELS]):
        groups = zip(keys, rows.spill.by_group(rows, keys), strict=True)
        first = result[keys[0]]
        heading = f"{first.target} against {', '.join(first.names)}, for each {' and '.join(first.group)}"
        heading += f" (the first {len(keys)} of {len(result):,})" * (len(keys) < len(result))
        picture.draw([_panel(result[key], group, threads) for key, group in groups], target, heading)


def _panel(fit: Fit, rows: SpilledRows, threads: int) -> Panel:
    is_small, is_defined = bool(fit.group), _is_defined(fit)
    has_own_errors = False
    if not rows.size:
        data: Points | Density = Points(np.empty(0), np.empty(0))
        residuals: Points | Density | None = None
    else:
        first = rows.sample(_MAX_POINTS_SMALL if is_small else _MAX_POINTS)
        has_own_errors = bool(first.w or first.named)
        if first.size == rows.size:
            x, y, residual = _placed(fit, fit.predict, first)
            errors = [column.values for column in first.named.values() if rows.size <= _MAX_ERROR_BARS]
            data, residuals = Points(x, y, *errors), Points(x, residual)
        else:
            data, residuals = _densities(fit, rows, threads, _CELLS_SMALL if is_small else _CELLS)
    is_time = fit.times[0] and not _against_fitted(fit)
    return Panel(
        title=", ".join(value or "(empty)" for value in fit.group.values()) or _title(fit),
        caption=_caption(fit),
        x_label=f"fitted {fit.target}" if _against_fitted(fit) else fit.names[0] + " (UTC)" * is_time,
        y_label=fit.target,
        is_time=is_time and bool(rows.size),
        data=data,
        residuals=residuals if is_defined else None,
        line=_line(fit, data, has_own_errors) if is_defined and rows.size else None,
    )


def _against_fitted(fit: Fit) -> bool:
    return len(fit.names) > 1 and _is_defined(fit)


def _is_defined(fit: Fit) -> bool:
    return not math.isnan(fit.mse)


def _quick_predictor(fit: Fit) -> Predictor:
    """A pixel needs few digits, so a linear fit is rebuilt in doubles from a few of its values."""
    if fit.method == "curve" or not _is_defined(fit):
        return fit.predict
    units = [1e9 if is_time else 1.0 for is_time in fit.times]
    lows, highs = np.array(fit.ranges[:-1]).T * units
    middles, halves = (lows + highs) / 2, np.where(highs > lows, (highs - lows) / 2, 1)
    nodes = np.cos(np.linspace(0, np.pi, fit.degree + 1))

    def along(index: int) -> Floats:
        x = middles[:, None] + np.outer(halves * (np.arange(len(units)) == index), nodes)
        return np.asarray(fit.predict([Column(*each) for each in zip(x, repeat(None), fit.times)]))

    series = [np.polynomial.polynomial.polyfit(nodes, along(i), fit.degree) for i in range(len(units))]

    def predict(x: list[Column]) -> Floats:
        total = series[0][0]
        for column, middle, half, factors in zip(x, middles, halves, series, strict=True):
            place = (column.values - middle) / half
            total = reduce(lambda inner, factor: (inner + factor) * place, factors[:0:-1], 0.0) + total
        return np.asarray(total)

    return predict


def _placed(fit: Fit, predict: Predictor, batch: Batch) -> tuple[Floats, Floats, Floats]:
    """Each row's place across the picture, its y and its residual."""
    x, y = batch.x[0].values / 1e9 if batch.x[0].is_time else batch.x[0].values, batch.y.values
    fitted = predict(list(batch.x)) if _is_defined(fit) else y
    return fitted if _against_fitted(fit) else x, y, y - fitted


def _densities(fit: Fit, rows: SpilledRows, threads: int, cells: tuple[int, int]) -> tuple[Density, Density]:
    predict = _quick_predictor(fit)

    def placed(blocks: Iterable[Batch]) -> Iterator[tuple[Floats, Floats, Floats]]:
        return (_placed(fit, predict, batch) for batch in blocks)

    def measure(blocks: Iterable[Batch]) -> Floats:
        least = np.full((3, 2), np.inf)
        for columns in placed(blocks):
            least = np.fmin(least, [(column.min(), -column.max()) for column in columns])
        return least

    across, up, spread = (_widened(low, -high) for low, high in np.min(rows.share(measure, threads), axis=0))

    def count(blocks: Iterable[Batch]) -> tuple[Any, Any]:
        data, residuals = np.zeros(cells, np.int64), np.zeros((cells[0], cells[1] // 3), np.int64)
        for x, y, residual in placed(blocks):
            count_points(data, x, y, across, up)
            count_points(residuals, x, residual, across, spread)
        return data, residuals

    data, residuals = map(sum, zip(*rows.share(count, threads), strict=True))
    return Density(np.asarray(data), across, up), Density(np.asarray(residuals), across, spread)


def _widened(low: float, high: float) -> Extent:
    """Wide enough to be divided into cells."""
    if not low <= high:
        return -1.0, 1.0
    margin = 0.0 if high - low > 1e-13 * abs(high) else 1e-6 * abs(high) or 1.0
    return float(low - margin), float(high + margin)


def _line(fit: Fit, data: Points | Density, has_own_errors: bool) -> Line:
    first, last = data.across if isinstance(data, Density) else (data.x.min(), data.x.max())
    x = np.linspace(first, last, _LINE_POINTS)
    if _against_fitted(fit):
        return Line(x, x, [])
    at = Column(x * 1e9, None, True) if fit.times[0] else Column(x)
    kinds = {"prediction": "prediction"} if not has_own_errors else {}
    bands = [
        Band(f"{fit.level * 100:g}% {label} band", *fit.interval(at, kind=kind))
        for kind, label in (kinds | {"mean": "confidence"}).items()
    ]
    return Line(x, fit.predict(at), [band for band in bands if np.isfinite(band.low).any()])


def _title(fit: Fit) -> str:
    """The equation of a line in time is about 1970, so its rate says more."""
    if not _is_defined(fit) or (fit.times[0] and not fit.is_line and fit.method != "curve"):
        return f"{fit.target} against {', '.join(fit.names)}"
    return f"{fit.target}: {_rate(fit)}" if fit.is_line and fit.times[0] else equation(fit)


def _rate(fit: Fit) -> str:
    unit = rate_unit([fit])
    return f"{fit.slope * SECONDS_PER[unit]:+.4g} per {unit}" if unit else f"slope {fit.slope:.4g}"


def _caption(fit: Fit) -> str:
    facts = [f"{fit.n:,} row{'s' * (fit.n != 1)}"]
    if fit.status != "ok":
        return f"{facts[0]} · {fit.status}"
    if fit.method == "curve":
        facts += [f"{term.name} = {term.estimate:.4g}" for term in fit.terms]
        facts += [f"x in {fit.details['per']}s"] if "per" in fit.details else []
    elif fit.is_line and (fit.group or (fit.per and not fit.times[0])):
        facts.append(_rate(fit))
    if "mswd" in fit.details:
        facts.append(f"MSWD {number(fit.details['mswd'], 3)}")
    else:
        facts += [f"R² {fit.r2:.4f}"] * math.isfinite(fit.r2)
        if not fit.group and math.isfinite(fit.residual_std):
            facts.append(f"residual deviation {number(fit.residual_std, 3)}")
    return " · ".join(fact.replace(" ", "\N{NO-BREAK SPACE}") for fact in facts)
