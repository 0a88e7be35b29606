"""Snapshots on standard output: a live table on a terminal, else lines of text or of JSON."""

import heapq
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

from streamfit.inference.forecast import PAST, REACHES
from streamfit.inference.snapshot import OK, STALE, Series, Snapshot
from streamfit.terminal import json_line, printable
from streamfit.views.phrases import counts_text, duration_text, forecast_text, rate_text, short, summary_text

if TYPE_CHECKING:
    from rich.table import Table

Show = Callable[[Snapshot], None]


@contextmanager
def display(as_json: bool) -> Iterator[Show]:
    if as_json or not sys.stdout.isatty():
        yield _write_json if as_json else _write_text
        return
    from rich.live import Live

    with Live(auto_refresh=False, redirect_stderr=sys.stderr.isatty()) as live:
        yield lambda snapshot: live.update(table(snapshot, *live.console.size), refresh=True)


def _write_json(snapshot: Snapshot) -> None:
    events: defaultdict[tuple[str, ...], list[dict[str, Any]]] = defaultdict(list)
    for event in snapshot.events:
        events[tuple(event.group.values())].append(event.to_dict())
    gaps = events.pop((), [])  # what has no group may concern any series
    for series in snapshot.series:
        own = events.get(tuple(series.group.values()), [])
        record = {
            **series.to_dict(),
            "messages": snapshot.messages,
            "time": snapshot.time,
            "events": gaps + own,
        }
        sys.stdout.write(json_line(record) + "\n")
    sys.stdout.flush()


def _write_text(snapshot: Snapshot) -> None:
    moment = datetime.fromtimestamp(snapshot.time).isoformat(" ", "seconds")
    for series in snapshot.series:
        parts = [_status(series, snapshot)]
        if series.fit.status == OK:
            parts += [f"now {short(series.value, 6)}", rates_text(series), forecast_text(series)]
        parts.append(counts_text(series.counts))
        print(moment, printable(f"{_name(series)}: {'; '.join(filter(None, parts))}"))
    sys.stdout.flush()


def table(snapshot: Snapshot, width: int, height: int) -> "Table":
    """As many series as there is room for, the most urgent first."""
    from rich.table import Table
    from rich.text import Text

    lines_each = 1 if width >= 120 else 2
    shown = heapq.nsmallest(max(1, (height - 4) // lines_each), snapshot.series, key=lambda s: s.urgency)
    has_forecast = any(series.forecast for series in shown)
    summary = [f"{datetime.fromtimestamp(snapshot.time):%H:%M:%S}", summary_text(snapshot)]
    if len(shown) < len(snapshot.series):
        summary.append(f"{len(shown)} of {len(snapshot.series):,} series shown; --json gives all")
    if not shown:
        summary.append("waiting for readings")
    grid = Table(box=None, pad_edge=False, caption=Text(" · ".join(summary), "dim"), caption_justify="left")
    grid.add_column(Text(printable(", ".join(shown[0].group) if shown else "") or "series"), overflow="fold")
    grid.add_column("status")
    grid.add_column("now", justify="right", no_wrap=True)
    grid.add_column("rate (interval)")
    if has_forecast:
        grid.add_column("threshold")
    grid.add_column("rows", justify="right", no_wrap=True)
    for series in shown:
        outlook = series.forecast.status if series.forecast else ""
        rate, forecast = printable(rates_text(series)), printable(forecast_text(series))
        if lines_each == 2:
            rate, forecast = rate.replace(" (", "\n("), forecast.replace(" (", "\n(")
        grid.add_row(
            Text(printable(_name(series)[-60:]), "bold"),
            Text(printable(_status(series, snapshot)), "green" if series.status == OK else "yellow"),
            short(series.value, 6),
            Text(rate),
            *[Text(forecast, {PAST: "bold red", REACHES: ""}.get(outlook, "dim"))] * has_forecast,
            f"{series.counts.rows:,}",
        )
    return grid


def _name(series: Series) -> str:
    return series.name or series.fit.target


def _status(series: Series, snapshot: Snapshot) -> str:
    silence = snapshot.time - series.last_seen
    return f"stale ({duration_text(silence)})" if series.status == STALE and silence >= 1 else series.status


def rates_text(series: Series) -> str:
    if len(series.fit.names) == 1:
        return rate_text(series)
    return ", ".join(f"{short(term.estimate)} per {term.name}" for term in series.fit.terms[1:])
