"""The fits of many groups as a table, a line for each."""

import itertools
import math
import unicodedata
from collections.abc import Iterator

import numpy as np

from streamfit.batch import Floats
from streamfit.inference.figures import Figures
from streamfit.inference.fit import Fit
from streamfit.inference.fit_table import FitTable
from streamfit.inference.misfit import lines_decided_by_few
from streamfit.inference.serial import is_serial, sentence
from streamfit.terminal import printable
from streamfit.time import SECONDS_PER, natural_unit
from streamfit.views.report import UNIT_WORDS, interval_text, method_lines, number

_MEASURED_ROWS = 1000
FEW = 20
_EQUATION = "fitted curve"


def group_table(table: FitTable, most: int | None = None, advice: str = "") -> Iterator[str]:
    """Lines to print as they come. Past `most` groups, a summary and `advice` stand for the rest."""
    rest = map(table.at, table.order[:most].tolist())
    head = list(itertools.islice(rest, _MEASURED_ROWS))
    if not head:
        yield "There are no rows to fit."
        return
    first = max(head, key=lambda fit: fit.status == "ok")
    per = rate_unit(head)
    equations = {fit.details["equation"] for fit in head if "equation" in fit.details}
    titles = [title for title, _ in _cells(first, per) if title != _EQUATION or len(equations) > 1]

    def texts(fit: Fit) -> list[str]:
        return [text for _, text in _cells(fit, per)][: len(titles)]

    rows = list(map(texts, head))
    widths = [max(map(_width, column)) for column in itertools.zip_longest(titles, *rows, fillvalue="")]
    labels = max(len(first.group) + table.has_y_key, 1)

    def line(cells: list[str], status: str = "ok") -> str:
        padded = [
            cell + " " * (width - _width(cell)) if place < labels else " " * (width - _width(cell)) + cell
            for place, (cell, width) in enumerate(zip(cells, widths, strict=False))
        ]
        return "  ".join(padded if status == "ok" else [*padded[: labels + 2], printable(status)]).rstrip()

    yield printable(subject_text(table, first, next(iter(equations)) if len(equations) == 1 else None))
    yield ""
    yield line(titles)
    yield from (line(row, fit.status) for row, fit in zip(rows, head, strict=True))
    yield from (line(texts(fit), fit.status) for fit in rest)
    if most is not None and len(table) > most:
        yield from (
            "...",
            "",
            *_summary(table, per),
            f"These are the first {most} of {len(table):,} groups: {advice}.",
        )
    notes = [
        *[f"Skipped {first.bad:,} bad row{'s' * (first.bad > 1)}."] * bool(first.bad),
        *[f"Filtered out {first.filtered:,} row{'s' * (first.filtered > 1)}."] * bool(first.filtered),
        *_widened(table),
        *_warned(table, first),
        *method_lines(first, is_shared=True),
        *first.notes,
    ]
    yield from map(printable, ["", *notes] if notes else ())


def subject_text(table: FitTable, first: Fit, equation: str | None = None) -> str:
    subject = equation or f"{'Each y' if table.has_y_key else first.target} against {', '.join(first.inputs)}"
    return f"{subject}, for each {' and '.join(table.by)}" if table.by else subject


def _warned(table: FitTable, first: Fit) -> list[str]:
    is_plain = (
        first.is_line
        and first.method == "ols"
        and first.has_intercept
        and first.se in ("classical", "serial")
    )
    count = is_plain and lines_decided_by_few(Figures.of(table.figures.T, table.subject))
    said = f"In {count:,} of {len(table.figures):,} fits a handful of rows decide the line."
    return [f"{said} If they are junk, --method robust discounts them."] if count else []


def _widened(table: FitTable) -> list[str]:
    figures = Figures.of(table.figures.T, table.subject)
    factors = figures.widening[is_serial(figures)]
    if not len(factors):
        said = sentence(table.at(0)) if (figures.dependence == figures.dependence[0]).all() else None
        return [said] if said else []
    most = f"{np.fmax.reduce(factors):.1f}"
    if table.subject.solving.se == "serial":
        return [f"Intervals allow for dependent residuals: errors are up to {most} times the classical."]
    return [
        f"In {len(factors):,} of {len(table.figures):,} fits the residuals depend on time, "
        f"so their intervals are widened: errors are up to {most} times the classical."
    ]


def _summary(table: FitTable, per: str | None) -> Iterator[str]:
    figures = Figures.of(table.figures.T, table.subject)
    rows, undefined = int(figures.n[table.order].sum()), table.is_undefined[table.order]
    yield f"Fitted {np.sum(~undefined):,} of {len(table):,} groups, which have {rows:,} rows."
    first = table.stacked(table.order[:0])
    if first.has_slope and not undefined.all():
        slopes = figures.estimates[int(first.has_intercept)][table.order][~undefined] * _scale(first, per)
        least, median, most = (number(slope, 4) for slope in _ends_and_median(slopes))
        unit = f" per {per}" if per else ""
        yield f"Their slopes run from {least} to {most}{unit}, with a median of {median}."


def _ends_and_median(values: Floats) -> tuple[float, float, float]:
    """NumPy's own median imports its masked arrays, which takes longer."""
    ordered = np.sort(values)
    return ordered[0], (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2, ordered[-1]


def rate_unit(fits: list[Fit]) -> str | None:
    """The one that was asked for or, if x is a time, the longest that some group spans twice."""
    clock, own = fits[0].design.clock or 0, UNIT_WORDS.get(fits[0].subject.spec.x_unit or "")
    spans = [fit.ranges[clock][1] - fit.ranges[clock][0] for fit in fits if any(fit.times) and fit.n]
    return fits[0].per or (natural_unit(max(spans)) if spans else own if own in SECONDS_PER else None)


def _scale(fit: Fit, unit: str | None) -> float:
    return fit.units_per(unit) if unit else 1.0


def _cells(fit: Fit, unit: str | None) -> list[tuple[str, str]]:
    cells = [(name, value or "(empty)") for name, value in fit.group.items()]
    cells += [("y", fit.target)] if fit.subject.provenance.has_y_key else [] if cells else [("group", "")]
    cells += [("rows", f"{fit.n:,}"), ("missing", f"{fit.missing:,}")]
    if fit.has_slope:
        slope, scale = fit.slope_term, _scale(fit, unit)
        bounds = interval_text(slope.low * scale, slope.high * scale)
        cells += [
            (f"per {unit}" if unit else "slope", _shown(slope.estimate * scale)),
            (f"{fit.level * 100:g}% interval", bounds if math.isfinite(slope.low) else "-"),
        ]
        if fit.times[0] and fit.centre:  # the intercept is the line in 1970, which tells nothing
            for title, moment in zip(("at first", "at last"), fit.ranges[0], strict=True):
                cells.append((title, _shown(fit.centre.y + fit.slope * (moment - fit.centre.x))))
        elif fit.centre and not fit.absorbed:
            cells.append(("intercept", _shown(fit.intercept)))
    else:
        cells += [
            (term.name, _shown(term.estimate)) for term in fit.terms if term.name not in fit.design.waves
        ]
        if unit and fit.has_rate:
            cells.append((f"per {unit}", _shown(fit.rate_per(unit)[0])))
    if fit.method == "robust":
        cells.append(("discounted", f"{fit.details.get('discounted', 0):,}"))
    if fit.method == "york":
        cells.append(("MSWD", _shown(fit.details.get("mswd", math.nan), 4)))
    else:
        cells.append(("R²", f"{fit.r2:.4f}" if math.isfinite(fit.r2) else "-"))
    if "equation" in fit.details:
        cells.append((_EQUATION, fit.details["equation"]))
    return [(printable(title), printable(text)) for title, text in cells]


def _shown(value: float, digits: int = 6) -> str:
    return number(value, digits) if math.isfinite(value) else "-"


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text)
