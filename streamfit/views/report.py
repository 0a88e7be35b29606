"""One fit in words and a table, as text or HTML."""

import math
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import numpy as np

from streamfit.batch import Column
from streamfit.inference.misfit import warnings_of
from streamfit.inference.season import periods, season_columns
from streamfit.inference.serial import INDEPENDENT, NOT_ASKED, sentence
from streamfit.terminal import printable
from streamfit.time import natural_unit

if TYPE_CHECKING:
    from streamfit.inference.fit import Fit

_METHODS = {"deming": "Deming regression", "york": "York's method", "ridge": "ridge regression"}
_FEW_CLUSTERS = 20
_METHODS["robust"] = "the robust MM method"
UNIT_WORDS = {"ms": "millisecond", "us": "microsecond", "ns": "nanosecond", "min": "minute", "h": "hour"}
"""For the units of plain numbers. Not for seconds, which may be a mere guess."""
UNIT_WORDS |= {name: name for name in ("day", "week", "month", "year")}


def number(value: float, digits: int = 6) -> str:
    return "undefined" if math.isnan(value) else f"{value + 0.0:.{digits}g}"


def interval_text(low: float, high: float) -> str:
    """With digits enough to tell the ends apart."""
    digits = next((n for n in range(4, 13) if number(low, n) != number(high, n)), 4)
    return f"{number(low, digits)} to {number(high, digits)}"


def moment(unix_seconds: float) -> str:
    """A time in UTC, to the second."""
    try:
        return (
            f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=round(unix_seconds)):%Y-%m-%d %H:%M:%S}"
        )
    except (OverflowError, ValueError):
        return f"{number(unix_seconds)} s"


def equation(fit: "Fit") -> str:
    if "equation" in fit.details:
        return str(fit.details["equation"])
    digits = _digits(fit)
    known = [(term, index == 0 and fit.has_intercept) for index, term in enumerate(fit.terms)]
    design = fit.design
    known = known[: len(known) - (len(fit.names) - len(design.numbers) - design.powers)]
    known = [entry for entry in known if not math.isnan(entry[0].estimate)]
    parts = [
        f"{'-' if term.estimate < 0 else '+'} {number(abs(term.estimate), digits)}"
        + ("" if is_constant else f" × {term.name}")
        for term, is_constant in (known[::-1] if fit.has_slope else known)
    ]
    if known:
        parts += [
            f"+ the cycle of the {season}" if season.isalpha() else f"+ a cycle of {season}"
            for season in design.seasons
        ]
        parts += [f"+ the term of its {name}" for name in design.factors]
        parts += [f"+ the intercept of its {fit.details['absorb']}"] if fit.absorbed else []
    sum_text = " ".join(parts).removeprefix("+ ")
    return f"{fit.target} = " + ("-" + sum_text[2:] if sum_text.startswith("- ") else sum_text or "undefined")


def _digits(fit: "Fit") -> int:
    """Far from zero the terms cancel, so the equation needs more digits to give the fitted values."""
    far = max(
        (max(abs(low), abs(high)) / (high - low) for low, high in fit.ranges[:-1] if high > low), default=1
    )
    return min(17, 6 + max(0, int(fit.degree * math.log10(far))))


def _meaning(fit: "Fit") -> list[str]:
    lines = [] if fit.status == "ok" else [f"Undefined: {fit.status}."]
    if (fit.has_slope or (fit.has_rate and (fit.per or any(fit.times)))) and not math.isnan(fit.rate):
        lines += _trend(fit)
    if fit.design.waves and fit.status == "ok":
        lines.append(_cycle(fit))
    if not math.isnan(fit.residual_std) and "mswd" not in fit.details:
        share = (
            ""
            if math.isnan(fit.r2) or fit.method == "deming"
            else f"explains {_percent(fit.r2)} of the variation in {fit.target}{_apart(fit)}, and "
        )
        lines.append(f"The fit {share}typically misses {_miss(fit)}.")
    warnings = warnings_of(fit)
    # The test is of blocks of time, in which a quick cycle averages out. It must not seem to deny a warning.
    lines += [
        line
        for line in method_lines(fit)
        if not (warnings and fit.figures.dependence == INDEPENDENT and line == sentence(fit))
    ]
    if "caveat" in fit.details:
        lines.append(f"Note: {fit.details['caveat']}.")
    return lines + warnings


def _apart(fit: "Fit") -> str:
    if fit.absorbed and not math.isnan(within := fit.details["r2_within"]):
        return f" ({_percent(within)} of that within each {fit.details['absorb']})"
    return " among the rows that it weighs" * (fit.method == "robust")


def _miss(fit: "Fit") -> str:
    """A weight is 1 / variance, so with weights there is no one size of a miss."""
    weight, size = fit.mean_weight, number(fit.residual_std, 3)
    if weight == 1:
        return f"a reading by {size}"
    typical = number(fit.residual_std / math.sqrt(weight), 3)
    return (
        f"a reading of weight w by {size} / √w, which is {typical} at the mean weight of {number(weight, 3)}"
    )


def method_lines(fit: "Fit", is_shared: bool = False) -> list[str]:
    """How the fit and its errors were made. With `is_shared`, only what holds for each fit of a table."""
    details, lines = fit.details, []

    def count(name: str, noun: str) -> str:
        return f"{details[name]:,} {noun}{'s' * (details[name] != 1)}"

    if "absorb" in details:
        lines.append(
            f"Each {details['absorb']} has its own intercept"
            + ("." if is_shared else f": {count('levels', 'level')}.")
        )
        is_untested = (
            fit.se == "classical" and fit.figures.dependence == NOT_ASKED and fit.design.clock is not None
        )
        if is_untested and fit.subject.solving.se != "classical":
            lines.append(
                "The intervals are classical, since saved sums of levels cannot show dependence in time."
            )
    if "discounted" in details and not is_shared:
        lines.append(f"Discounted {count('discounted', 'row')} as junk, of {fit.n:,}.")
    if not is_shared and (said := sentence(fit)):
        lines.append(said)
    if fit.se in ("hc1", "hc3"):
        lines.append(f"Errors are {fit.se.upper()}: each row may have its own variance.")
    elif fit.se == "hac":
        apart = "nearby rows" if is_shared else f"rows up to {details['lags']:,} apart"
        lines.append(f"Errors are Newey and West's (HAC): {apart} in the input may depend on each other.")
    elif fit.se == "cluster":
        lines.append(
            f"Errors are clustered by {details['cluster']}"
            + ("." if is_shared else f", in {count('clusters', 'cluster')}.")
        )
        if 1 < details["clusters"] < _FEW_CLUSTERS and not is_shared:
            lines[-1] += " With so few, intervals tend to be too narrow."
    return lines


def _trend(fit: "Fit") -> list[str]:
    design = fit.design
    clock = design.clock or 0
    name, is_time, (first, last) = fit.names[clock], fit.times[clock], fit.ranges[clock]
    per = fit.per or (natural_unit(last - first) if is_time else None)
    rate, *ends = (value / (1 if per else fit.units_per(None)) for value in fit.rate_per(per))
    unit = per or UNIT_WORDS.get(fit.subject.spec.x_unit or "")
    step = f"per {unit}" if unit else f"for each unit of {name}"
    change = f"{'rises' if rate > 0 else 'falls'} by {number(abs(rate), 4)} {step}"
    said = f"{fit.target} {change if rate else 'stays level'}"
    if not fit.rate_term:
        said = f"At the last {name}, {said}"
    elif len(fit.inputs) > 1:
        said = f"With the other terms held, {said}"
    if ends[0] < ends[1]:
        low, high = sorted(math.copysign(1, rate) * end for end in ends)
        said += f" ({100 * fit.level:g}% interval: {interval_text(low, high)})"
    lines = [said + "."]
    if ends[0] < ends[1] and ends[0] <= 0 <= ends[1]:
        lines.append("That interval includes zero, so there is no clear trend.")
    if is_time and fit.centre and not fit.absorbed:
        heights = [
            f"{number(fit.centre.y + fit.slope * (x - fit.centre.x))} at {moment(x)}" for x in (first, last)
        ]
        lines.append(f"The line runs from {heights[0]} to {heights[1]} UTC.")
    if is_time:
        lines.append(f"In the equation, {name} is in seconds since 1970.")
    return lines


def _cycle(fit: "Fit") -> str:
    design = fit.design
    times = Column(np.linspace(0, periods(design.waves)[1], 10_007))
    waves = zip(design.waves, season_columns(design.waves, times), strict=True)
    heights = sum(fit.terms[name].estimate * column.values for name, column in waves)
    low, high = number(-np.min(heights), 3), number(np.max(heights), 3)
    return f"The cycle takes it from {low} below the trend to {high} above."


def _percent(share: float) -> str:
    return "over 99.99%" if 0.9999 < share < 1 else f"{100 * share:.2f}".rstrip("0").rstrip(".") + "%"


def _table(fit: "Fit") -> list[list[str]]:
    rows = [["term", "estimate", "std. error", "t", "p", f"{100 * fit.level:g}% low", "high"]]
    for term in fit.terms if fit.n else ():
        p = "<1e-16" if term.p < 1e-16 else number(term.p, 2)
        figures = [
            number(term.estimate),
            number(term.stderr, 3),
            number(term.t, 3),
            p,
            number(term.low),
            number(term.high),
        ]
        rows.append([printable(term.name), *("-" if figure == "undefined" else figure for figure in figures)])
    return rows if any(not math.isnan(term.estimate) for term in fit.terms) else []


def _summary(fit: "Fit") -> list[str]:
    figures = {"R²": fit.r2, "adjusted R²": fit.adj_r2, "F": fit.f, "mean squared error": fit.mse}
    figures["MSWD"] = fit.details.get("mswd", math.nan)
    method = f" Fitted by {_METHODS[fit.method]}." if fit.method in _METHODS else ""
    counts = {"filtered": fit.filtered, "passed over": fit.passed_over}
    others = "".join(f", {count:,} {name}" for name, count in counts.items() if count)
    return [
        ", ".join(f"{name} {number(value)}" for name, value in figures.items() if not math.isnan(value)),
        f"Rows: {fit.n:,} used, {fit.missing:,} missing, {fit.bad:,} bad{others}.{method}",
        *fit.remarks,
        *([_ranges(fit)] if fit.n and not fit.group else []),
        *fit.notes[len(fit.remarks) :],
    ]


def _ranges(fit: "Fit") -> str:
    columns = zip((*fit.names, fit.target), (*fit.times, False), fit.ranges, strict=True)
    spans = [
        f"{name} {moment(low)} to {moment(high)} UTC"
        if is_time
        else f"{name} {number(low, 13)} to {number(high, 13)}"
        for name, is_time, (low, high) in columns
        if name == fit.target or name in fit.design.numbers
    ]
    return f"Ranges{' of the rows that it weighs' * (fit.method == 'robust')}: {'; '.join(spans)}."


def _title(fit: "Fit") -> str:
    group = ", ".join(f"{name} {value}" for name, value in fit.group.items())
    return f"{group}: {equation(fit)}" if group else equation(fit)


def as_text(fit: "Fit") -> str:
    rows = _table(fit)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = [
        "  ".join(
            cell.rjust(width) if j else cell.ljust(width)
            for j, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    ]
    blocks = ([_title(fit)], _meaning(fit), table, _summary(fit))
    return "\n\n".join("\n".join(printable(line) for line in block if line) for block in blocks if block)


def as_html(fit: "Fit") -> str:
    from html import escape

    def tags(name: str, texts: list[str]) -> str:
        return "".join(f"<{name}>{escape(text)}</{name}>" for text in texts if text)

    rows = "".join(f"<tr>{tags('td' if index else 'th', row)}</tr>" for index, row in enumerate(_table(fit)))
    # These classes keep a notebook from reading dollar signs in names as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{tags("strong", [_title(fit)])}</p>'
        f"{tags('p', _meaning(fit))}<table>{rows}</table>{tags('div', _summary(fit))}</div>"
    )
