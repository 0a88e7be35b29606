"""One fit in words and a table, as text or HTML."""

import math
from datetime import UTC, datetime, timedelta
from html import escape
from typing import TYPE_CHECKING

from streamfit.terminal import printable
from streamfit.time import SECONDS_PER, natural_unit

if TYPE_CHECKING:
    from streamfit.inference.fit import Fit

_METHODS = {"deming": "Deming regression", "york": "York's method", "ridge": "ridge regression"}


def number(value: float, digits: int = 6) -> str:
    return "undefined" if math.isnan(value) else f"{value + 0.0:.{digits}g}"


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
    known = [entry for entry in known if not math.isnan(entry[0].estimate)]
    parts = [
        f"{'-' if term.estimate < 0 else '+'} {number(abs(term.estimate), digits)}"
        + ("" if is_constant else f" × {term.name}")
        for term, is_constant in (known[::-1] if fit.is_line else known)
    ]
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
    if fit.is_line and not math.isnan(fit.slope):
        lines += _trend(fit)
    if not math.isnan(fit.residual_std) and "mswd" not in fit.details:
        share = (
            ""
            if math.isnan(fit.r2) or fit.method == "deming"
            else f"explains {_percent(fit.r2)} of the variation in {fit.target}, and "
        )
        lines.append(f"The fit {share}typically misses a reading by {number(fit.residual_std, 3)}.")
    if "caveat" in fit.details:
        lines.append(f"Note: {fit.details['caveat']}.")
    return lines


def _trend(fit: "Fit") -> list[str]:
    term, is_time = fit.terms[-1], fit.times[0]
    first, last = fit.ranges[0]
    per = fit.per
    if is_time and not per:
        per = natural_unit(last - first)
    scale = SECONDS_PER[per or "second"]
    step = f"per {per}" if per else f"for each unit of {fit.names[0]}"
    change = f"{'rises' if fit.slope > 0 else 'falls'} by {number(abs(fit.slope) * scale, 4)} {step}"
    sentence = f"{fit.target} {change if fit.slope else 'stays level'}"
    if term.stderr > 0:
        low, high = sorted(math.copysign(scale, fit.slope) * end for end in (term.low, term.high))
        sentence += f" ({100 * fit.level:g}% interval: {number(low, 4)} to {number(high, 4)})"
    lines = [sentence + "."]
    if term.stderr > 0 and term.low <= 0 <= term.high:
        lines.append("That interval includes zero, so there is no clear trend.")
    if is_time and fit.centre:
        ends = [
            f"{number(fit.centre.y + fit.slope * (x - fit.centre.x))} at {moment(x)}" for x in (first, last)
        ]
        lines.append(f"The line runs from {ends[0]} to {ends[1]} UTC.")
        lines.append(f"In the equation, {fit.names[0]} is in seconds since 1970.")
    return lines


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
    return [
        ", ".join(f"{name} {number(value)}" for name, value in figures.items() if not math.isnan(value)),
        f"Rows: {fit.n:,} used, {fit.missing:,} missing, {fit.bad:,} bad.{method}",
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
    ]
    return f"Ranges: {'; '.join(spans)}."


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
    def tags(name: str, texts: list[str]) -> str:
        return "".join(f"<{name}>{escape(text)}</{name}>" for text in texts if text)

    rows = "".join(f"<tr>{tags('td' if index else 'th', row)}</tr>" for index, row in enumerate(_table(fit)))
    # These classes keep a notebook from reading dollar signs in names as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{tags("strong", [_title(fit)])}</p>'
        f"{tags('p', _meaning(fit))}<table>{rows}</table>{tags('div', _summary(fit))}</div>"
    )
