"""What the page shows at one moment: one page of the table, the chosen series and the recent events."""

import math
import time
from collections.abc import Callable
from typing import Any, Protocol

from streamfit.inference.forecast import REACHES
from streamfit.inference.snapshot import (
    BEYOND,
    OK,
    SOON,
    SPIKE,
    STALE,
    Counts,
    Event,
    Recent,
    Series,
    Snapshot,
)
from streamfit.views.feed import rates_text
from streamfit.views.phrases import alert_text, crossing_of, date_of, duration_text, forecast_text, short
from streamfit.views.web.chart import chart
from streamfit.views.web.finding import Query, found, short_status
from streamfit.views.web.wording import compact, legible, moment_text, shortened, zone_text

RecentOf = Callable[[str], Recent | None]

LONGEST_WAIT = 60.0
PAGE_ROWS = 50
SHOWN_EVENTS, SHOWN_SPIKES = 10, 4


class Shown(Protocol):
    """What the server reads, from its own thread."""

    snapshot: Snapshot
    taken_at: float
    """On the monotonic clock."""
    events: tuple[Event, ...]
    recent: RecentOf


def problems(shown: Shown) -> list[str]:
    """Why the figures cannot be trusted to be current."""
    reasons = list(shown.snapshot.lost)
    if not shown.snapshot.is_saving:
        reasons.append("the state cannot be saved")
    if (age := time.monotonic() - shown.taken_at) > LONGEST_WAIT:
        reasons.append(f"there has been no report for {duration_text(age)}")
    return list(map(legible, reasons))


def board(shown: Shown, query: Query) -> dict[str, Any]:
    snapshot = shown.snapshot
    places, alerts = found(snapshot, query), snapshot.column("alert").tolist()
    page = min(query.page, max(0, len(places) - 1) // PAGE_ROWS)
    chosen = None if query.chosen is None else snapshot.find(query.chosen)
    chosen = chosen or (snapshot.series[places[0]] if places else None)
    return {
        "totals": {
            "series": len(snapshot.series),
            **_counts(snapshot.totals),
            "messages": snapshot.messages,
            "filtered": snapshot.filtered,
        },
        "past": alerts.count(BEYOND),
        "soon": alerts.count(SOON),
        "stale": snapshot.column("status").tolist().count(STALE),
        "has_limits": any(alerts),
        "is_lost": bool(snapshot.lost),
        "problems": problems(shown),
        "hint": _hint(snapshot),
        "zone": zone_text(snapshot.time),
        "found": len(places),
        "page": page,
        "first": page * PAGE_ROWS,
        "rows": [_row(snapshot.series[place]) for place in places[page * PAGE_ROWS :][:PAGE_ROWS]],
        "chosen": chosen and _detail(chosen, shown.recent(chosen.name), query.looks_ahead),
        "events": _events(shown.events),
    }


def _counts(counts: Counts) -> dict[str, int]:
    return {"spikes" if name == "outliers" else name: count for name, count in counts.to_dict().items()}


def _hint(snapshot: Snapshot) -> str:
    """A mistyped option must not look like a silent feed."""
    totals, last = snapshot.totals, legible(snapshot.complaint)
    if not totals.rows and (lines := totals.bad + snapshot.messages + snapshot.filtered):
        return f"Lines have come ({lines:,}), but none was a reading. Check -x, -y and --by. {last}".strip()
    if totals.rows and totals.rows == totals.missing:
        return "Every reading so far lacks its value. Check -y."
    if totals.rows and totals.rows == totals.untimed:
        return "Only old lines have come, which have no time of arrival. Name their time with -x."
    return f"The last complaint: {last}" if totals.bad and last else ""


def _row(series: Series) -> dict[str, Any]:
    silence = time.time() - series.last_seen
    rate, interval = _rate(series)
    outlook, when = _outlook(series)
    name = legible(series.name or series.y)
    alert = series.alert if series.alert in (SOON, BEYOND) else ""
    texts = {
        "name": shortened(name),
        "value": compact(series.last, 5),
        "rate": legible(rate),
        "interval": interval,
        "alert": alert,
        "outlook": outlook,
        "when": when,
        "status": "" if alert and series.status == OK else short_status(series.status),
        "seen": "–"
        if math.isnan(silence)
        else f"{duration_text(round(silence))} ago"
        if silence >= 2
        else "just now",
    }
    return {"id": series.name, "name": name, "texts": texts}


def _rate(series: Series) -> tuple[str, str]:
    if len(series.fit.names) > 1 and not series.fit.has_slope:
        return rates_text(series), ""
    if math.isnan(series.rate):
        return "–", ""
    interval = "" if math.isnan(series.low) else f"{compact(series.low)} to {compact(series.high)}"
    return f"{compact(series.rate)} per {shortened(series.per or series.fit.names[0], 24)}", interval


def _outlook(series: Series) -> tuple[str, str]:
    forecast = series.forecast
    if series.alert == BEYOND and series.cause:
        return f"{series.cause.replace('_', ' ')} {compact(getattr(series.limits, series.cause), 6)}", ""
    if not forecast or series.status == STALE:
        return "–", ""
    if forecast.status != REACHES:
        return forecast.status, ""
    limit = compact(forecast.threshold, 6)
    if not series.is_time:
        ends = (compact(x, 6) for x in (forecast.low, forecast.high))
        return f"{limit} at {compact(forecast.x, 6)}", " to ".join(ends)
    crossing = crossing_of(series, forecast)
    return f"{limit} {crossing.text}", crossing.interval


def _detail(series: Series, recent: Recent | None, looks_ahead: bool) -> dict[str, Any]:
    fit, forecast = series.fit, forecast_text(series)
    if series.forecast and series.forecast.status == REACHES and ":" in date_of(series, series.forecast):
        forecast += f" {time.localtime(series.forecast.x * series.unit).tm_zone}"
    summary = [
        series.status if series.status != short_status(series.status) else "",
        alert_text(series) if series.alert == BEYOND else "",
        "" if series.cause in ("rate_below", "rate_above") else _equation(series) or rates_text(series),
        "" if series.alert == BEYOND and series.cause in ("below", "above") else forecast,
        series.note,
    ]
    figures = {"last": compact(series.last, 6), "line now": compact(series.value, 6)}
    figures |= {"R²": short(fit.r2), "scatter": compact(fit.residual_std)}
    return {
        **_row(series),
        "summary": [legible(text) for text in summary if text.strip("–")],
        "figures": figures,
        "counts": {"in the fit": fit.n, **_counts(series.counts), "steps": series.steps},
        "level": fit.level,
        "chart": chart(series, recent, looks_ahead),
    }


def _equation(series: Series) -> str:
    """Along an x that is no time the line is a calibration, whose offset matters as much as its slope."""
    fit = series.fit
    if series.is_time or not fit.is_line or fit.status != OK:
        return ""
    offset = fit.terms[0]
    interval = "" if math.isnan(offset.low) else f" ({short(offset.low)} to {short(offset.high)})"
    return f"{rates_text(series)}, with an offset of {short(offset.estimate, 6)}{interval}"


def _events(events: tuple[Event, ...]) -> list[dict[str, Any]]:
    """The newest first."""
    now, listed, spikes = time.time(), [], 0
    for event in reversed(events):
        spikes += event.kind == SPIKE
        if event.kind != SPIKE or spikes <= SHOWN_SPIKES:
            texts = {
                "time": moment_text(event.time, now),
                "kind": event.alert or event.title,
                "name": shortened(legible(event.series or "")),
                "message": legible(event.message.removeprefix(f"{event.alert}: ")),
            }
            listed.append({"id": event.series, "texts": texts})
        if len(listed) == SHOWN_EVENTS:
            break
    return listed
