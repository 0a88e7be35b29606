"""What the page shows at one moment: one page of the table, and the chosen series' chart.

Searching and sorting happen here, so what is sent does not grow with the number of series.
"""

import math
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from streamfit.errors import UsageError
from streamfit.inference.forecast import PAST, REACHES
from streamfit.inference.snapshot import OK, STALE, WARMING_UP, Event, Recent, Series, Snapshot
from streamfit.limits import MAX_SERIES
from streamfit.terminal import printable
from streamfit.views.feed import _name as name_text
from streamfit.views.feed import rates_text
from streamfit.views.phrases import DAY, crossing_of, duration_text, forecast_text, rate_of, short

RecentOf = Callable[[str], Recent | None]

LONGEST_WAIT = 60.0
PAGE_ROWS = 50
BAND_POINTS = 48


class Shown(Protocol):
    """What the server reads, from its own thread."""

    snapshot: Snapshot
    taken_at: float
    """On the monotonic clock."""
    events: tuple[Event, ...]
    recent: RecentOf


@lru_cache(MAX_SERIES)
def _natural(name: str) -> str:
    """Puts tank-2 before tank-10."""
    return re.sub("[0-9]+", lambda digits: f"{len(digits[0]):04}{digits[0]}", name.casefold())


def short_status(series: Series) -> str:
    """Any other status is a sentence on why there is no fit."""
    return series.status if series.status in (OK, WARMING_UP, STALE) else "undefined"


def _is_past(series: Series) -> bool:
    return bool(series.forecast and series.forecast.status == PAST)


ORDERS: dict[str, Callable[[Series], Any]] = {
    "urgency": lambda s: s.urgency,
    "name": lambda s: _natural(s.name),
    "value": lambda s: s.value,
    "rate": lambda s: s.rate,
    "threshold": lambda s: 0.0 if _is_past(s) else s.forecast.remaining if s.forecast else math.nan,
    "status": lambda s: (s.status == OK, s.status),
    "seen": lambda s: -s.last_seen,
}


@dataclass(frozen=True)
class Query:
    words: list[str]
    order: str
    is_reversed: bool
    page: int
    chosen: str | None
    """The first row stands in until the user chooses."""
    looks_ahead: bool

    @classmethod
    def parse(cls, given: Mapping[str, str]) -> "Query":
        order, page = given.get("sort", "urgency"), given.get("page", "0")
        if order.removeprefix("-") not in ORDERS or not re.fullmatch("[0-9]{1,9}", page):
            raise UsageError(f"sort takes one of {', '.join(ORDERS)}, and page a number")
        words = list(set(given.get("search", "").casefold().split()))
        looks_ahead = given.get("ahead") != "false"
        return cls(
            words, order.removeprefix("-"), order[0] == "-", int(page), given.get("series"), looks_ahead
        )


def problems(shown: Shown) -> list[str]:
    """Why the figures cannot be trusted to be current."""
    found = list(shown.snapshot.lost)
    if not shown.snapshot.is_saving:
        found.append("the state cannot be saved")
    if (age := time.monotonic() - shown.taken_at) > LONGEST_WAIT:
        found.append(f"there has been no report for {duration_text(age)}")
    return list(map(printable, found))


def board(snapshot: Snapshot, recent: RecentOf, query: Query) -> dict[str, Any]:
    found = _ordered(snapshot, query)
    page = min(query.page, max(0, len(found) - 1) // PAGE_ROWS)
    shown = found[page * PAGE_ROWS :][:PAGE_ROWS]
    chosen = next((s for s in snapshot.series if s.name == query.chosen), found[0] if found else None)
    return {
        "totals": {
            "series": len(snapshot.series),
            **snapshot.totals.to_dict(),
            "messages": snapshot.messages,
        },
        "past": sum(map(_is_past, snapshot.series)),
        "stale": sum(series.status == STALE for series in snapshot.series),
        "threshold": next((short(s.forecast.threshold, 10) for s in snapshot.series if s.forecast), None),
        "found": len(found),
        "page": page,
        "first": page * PAGE_ROWS,
        "rows": [_row(series) for series in shown],
        "chosen": chosen and _detail(chosen, recent(chosen.name), query.looks_ahead),
    }


def _ordered(snapshot: Snapshot, query: Query) -> list[Series]:
    """Those with nothing to sort by come last in either direction."""
    found = list(snapshot.series)
    for word in query.words:
        found = [s for s in found if word in name_text(s).casefold() or word in short_status(s).split()]
    keys = list(map(ORDERS[query.order], found))
    known = [i for i, key in enumerate(keys) if key == key]
    known.sort(key=keys.__getitem__, reverse=query.is_reversed)
    return [found[i] for i in known] + [s for s, key in zip(found, keys, strict=True) if key != key]


def _row(series: Series) -> dict[str, Any]:
    rate, interval = rate_of(series) if series.fit.is_line else (rates_text(series), "")
    outlook, when = forecast_text(series) or "–", ""
    if series.forecast and series.forecast.status == REACHES:
        remaining = series.forecast.remaining
        crossing = crossing_of(series, series.forecast)
        outlook = f"in {duration_text(remaining)}" if series.is_time else f"{short(remaining)} to go"
        when = crossing.interval if crossing.text == outlook else str(crossing)
    silence = time.time() - series.last_seen
    texts = {
        "name": name_text(series),
        "value": short(series.value, 5),
        "rate": rate,
        "interval": interval,
        "outlook": outlook,
        "when": when,
        "status": short_status(series),
        "seen": "–"
        if math.isnan(silence)
        else f"{duration_text(silence)} ago"
        if silence >= 2
        else "just now",
    }
    return {
        "id": series.name,
        "texts": {part: printable(text) for part, text in texts.items()},
        "is_ok": series.status == OK,
        "is_past": _is_past(series),
    }


def _detail(series: Series, recent: Recent | None, looks_ahead: bool) -> dict[str, Any]:
    fit = series.fit
    points = _pairs(recent.x, recent.y) if recent else []
    outliers = _pairs(recent.outlier_x, recent.outlier_y) if recent else []
    xs = [x for x, _ in points] or list(fit.ranges[0])
    start, end = min(xs), max(xs)
    # Outliers are kept for longer than readings; only the newest may widen the chart.
    outliers = [point for point in outliers if point[0] >= start or not series.is_time]
    end = max([end, series.now, *(x for x, _ in outliers)])

    forecast = series.forecast
    has_crossing = bool(forecast and forecast.status == REACHES)
    if forecast and has_crossing and looks_ahead:
        end = max(end, min(forecast.high, forecast.x + forecast.remaining / 2))

    line = []
    if fit.status == OK and fit.is_line:
        along = np.linspace(max(start, fit.ranges[0][0]), end, BAND_POINTS)
        line = np.column_stack([along, *series.band(along)]).tolist()

    reason = series.status if series.status != short_status(series) else ""
    summary = reason, rates_text(series), forecast_text(series)
    clock = time.localtime(series.now) if series.is_time and 10 * 365 * DAY <= series.now < 1e11 else None
    return {
        **_row(series),
        "summary": [printable(text) for text in summary if text.strip("–")],
        "counts": {"in the fit": fit.n, **series.counts.to_dict()},
        "r2": short(fit.r2),
        "scatter": short(fit.residual_std),
        "level": fit.level,
        "chart": {
            "x_name": f"time ({clock.tm_zone})" if clock else printable(fit.names[0]),
            "y_name": printable(fit.target),
            # The words use this machine's clock, so the axis must too, wherever the browser is.
            "utc_offset": clock and clock.tm_gmtoff,
            "is_time": series.is_time,
            "span": [start, end],
            "now": series.now if series.is_time else max(xs),
            "points": points,
            "outliers": outliers,
            "line": line,
            "threshold": forecast and forecast.threshold,
            "crossing": forecast and has_crossing and [forecast.x, forecast.low, forecast.high],
        },
    }


def _pairs(x: Any, y: Any) -> list[list[float]]:
    pairs = np.column_stack([x, y])
    return list(pairs[np.isfinite(pairs).all(axis=1)].tolist())
