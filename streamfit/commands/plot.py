"""Turns fits and their spilled rows into what a picture shows."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import repeat
from typing import Any

import numpy as np

from streamfit._kernel.columns.histogram import count_points
from streamfit.arrays import as_column, sized
from streamfit.batch import Batch, Column, Floats
from streamfit.engine.reader import Reader
from streamfit.engine.rereading import Steps, refined
from streamfit.engine.scoring import centred_means
from streamfit.engine.spill import Spill, SpilledRows, Writer
from streamfit.errors import UsageError
from streamfit.inference.fit import Fit
from streamfit.inference.fit_table import FitTable
from streamfit.inference.linear.basis import Solved
from streamfit.inference.season import periods
from streamfit.threads import cores
from streamfit.views import picture
from streamfit.views.groups import rate_unit, subject_text
from streamfit.views.picture import Band, Density, Extent, Line, Panel, Points
from streamfit.views.report import equation, number

Predictor = Callable[[list[Column]], Any]

MAX_PANELS = 36
_MAX_POINTS, _MAX_POINTS_SMALL, _MAX_ERROR_BARS = 5000, 1000, 300
_CELLS, _CELLS_SMALL = (500, 220), (140, 70)
_CLEAR_WAVES = 150
_LINE_POINTS, _MOST_LINE_POINTS = 1000, 20_000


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
        _draw_sheet(result, rows.spill.by_group(rows, keys), target, threads)


def draw_again(
    result: Fit | FitTable, keys: Any, reader: Reader, spill: Spill, target: Any, threads: int | None
) -> None:
    """Reads the rows once more, for fits that decide where they go. `keys` are those of the table of sums."""
    shown = [result] if isinstance(result, Fit) else map(result.at, result.order[:MAX_PANELS].tolist())
    rows = {(fit.target, *fit.group.values()): SpilledRows(spill, []) for fit in shown}

    def steps(fit: Fit) -> Steps:
        if (name := (fit.target, *fit.group.values())) in rows:
            rows[name] = (yield partial(_Placing, spill, fit)).rows()
        return fit

    refined(result, keys, reader, steps)
    if isinstance(result, Fit):
        draw(result, rows[result.target,], target, threads)
    else:
        _draw_sheet(result, list(rows.values()), target, threads or cores())


class _Placing(Writer):
    """Takes off absorbed intercepts, and leaves out junk so far off that it would hide the rest."""

    def __init__(self, spill: Spill, fit: Fit) -> None:
        super().__init__(spill)
        self._fit, means = fit, centred_means(fit) if _is_defined(fit) else None
        self._offsets = None if means is None else means[:, 1:] @ Solved.of(fit).whiten[-1, 1:]

    def add(self, batch: Batch) -> None:
        if self._offsets is not None:
            batch = batch._replace(y=Column(batch.y.values - self._offsets[batch.codes]))
        if self._fit.method == "robust":
            values = np.array([c.values / 1e9 if c.is_time else c.values for c in (*batch.x, batch.y)]).T
            low, high = np.transpose(self._fit.ranges)
            reach = 2 * (high - low)
            batch = batch.take(
                np.flatnonzero(((values >= low - reach) & (values <= high + reach)).all(axis=1))
            )
        super().add(batch._replace(codes=None))


def _draw_sheet(table: FitTable, rows: Sequence[SpilledRows], target: Any, threads: int) -> None:
    fits = [table.at(row) for row in table.order[:MAX_PANELS].tolist()]
    heading = subject_text(table, fits[0]) + f" (the first {len(fits)} of {len(table):,})" * (
        len(fits) < len(table)
    )
    panels = [_panel(fit, own, threads, True) for fit, own in zip(fits, rows, strict=True)]
    picture.draw(panels, target, heading)


def _panel(fit: Fit, rows: SpilledRows, threads: int, is_small: bool = False) -> Panel:
    is_defined = _is_defined(fit)
    labels = [*fit.group.values(), *[fit.target] * fit.subject.provenance.has_y_key]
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
        title=", ".join(value or "(empty)" for value in labels) if is_small else _title(fit),
        caption=_caption(fit, is_small, fit.n - rows.size),
        x_label=f"fitted {fit.target}" if _against_fitted(fit) else fit.names[0] + " (UTC)" * is_time,
        y_label=("y" if fit.subject.provenance.has_y_key else fit.target)
        + f", less each {fit.details.get('absorb')}'s own level" * bool(fit.absorbed),
        is_time=is_time and bool(rows.size),
        data=data,
        residuals=residuals if is_defined else None,
        line=_line(fit, data, has_own_errors) if is_defined and rows.size else None,
    )


def _against_fitted(fit: Fit) -> bool:
    return bool(len(fit.inputs) > 1 or fit.design.factors) and _is_defined(fit)


def _is_defined(fit: Fit) -> bool:
    return not math.isnan(fit.mse)


def _quick_predictor(fit: Fit) -> Predictor:
    """A pixel needs few digits, so a linear fit is rebuilt in doubles from a few of its values."""
    if fit.method == "curve" or fit.design.powers or not _is_defined(fit):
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
        total, x = series[0][0], x if len(x) == len(series) else fit.design.numeric(x)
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
    waves = (last - first) * fit.design.unit / periods(fit.names)[0] if fit.design.waves else 0
    x = np.linspace(first, last, int(min(max(8 * waves, _LINE_POINTS), _MOST_LINE_POINTS)))
    if _against_fitted(fit):
        return Line(x, x, [])
    at = Column(x * 1e9, None, True) if fit.times[0] else Column(x)
    kinds = {"prediction": "prediction"} if not has_own_errors else {}
    bands = [
        Band(f"{fit.level * 100:g}% {label} band", *fit.interval(at, kind=kind))
        for kind, label in (kinds | {"mean": "confidence"}).items()
    ]
    return Line(
        x, fit.predict(at), [band for band in bands if np.isfinite(band.low).any()], waves > _CLEAR_WAVES
    )


def _title(fit: Fit) -> str:
    """The equation of a line in time is about 1970, so its rate says more."""
    if _is_defined(fit) and fit.has_slope and (fit.times[0] or fit.design.waves):
        return f"{fit.target}: {_rate(fit)}"
    if (
        not _is_defined(fit)
        or fit.design.waves
        or fit.design.levels
        or (fit.times[0] and fit.method != "curve")
    ):
        return f"{fit.target} against {', '.join(fit.inputs)}"
    return equation(fit)


def _rate(fit: Fit) -> str:
    unit = rate_unit([fit])
    return f"{fit.slope * fit.units_per(unit):+.4g} per {unit}" if unit else f"slope {fit.slope:.4g}"


def _caption(fit: Fit, is_small: bool, hidden: int) -> str:
    facts = [f"{fit.n:,} row{'s' * (fit.n != 1)}"]
    if fit.status != "ok":
        return f"{facts[0]} · {fit.status}"
    if fit.method == "curve":
        facts += [f"{term.name} = {term.estimate:.4g}" for term in fit.terms]
        facts += [f"x in {fit.details['per']}s"] if "per" in fit.details else []
    elif fit.has_slope and (is_small or (fit.per and not fit.times[0] and fit.is_line)):
        facts.append(_rate(fit))
    if "discounted" in fit.details:
        facts.append(
            f"{fit.details['discounted']:,} discounted" + f", {hidden:,} too far off to draw" * (hidden > 0)
        )
    if "mswd" in fit.details:
        facts.append(f"MSWD {number(fit.details['mswd'], 3)}")
    else:
        facts += [f"R² {fit.r2:.4f}"] * math.isfinite(fit.r2)
        if not is_small and math.isfinite(fit.residual_std):
            facts.append(f"residual deviation {number(fit.residual_std, 3)}")
    return " · ".join(fact.replace(" ", "\N{NO-BREAK SPACE}") for fact in facts)
