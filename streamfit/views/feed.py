"""Snapshots on standard output: a live table on a terminal, else lines of text or of JSON."""

import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

from streamfit.inference.forecast import REACHES
from streamfit.inference.snapshot import BEYOND, OK, SOON, STALE, Series, Snapshot
from streamfit.terminal import json_line, printable
from streamfit.views.lines import json_lines
from streamfit.views.phrases import (
    alert_text,
    counts_text,
    duration_text,
    forecast_text,
    rate_text,
    short,
    summary_text,
)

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


def write(snapshot: Snapshot, as_json: bool, is_stamped: bool = True) -> None:
    if as_json:
        _write_json(snapshot)
    else:
        _write_text(snapshot, is_stamped)


def _write_json(snapshot: Snapshot) -> None:
    events: defaultdict[str | None, list[dict[str, Any]]] = defaultdict(list)
    for event in snapshot.events:
        events[event.series].append(event.to_dict())
    shared: dict[str, Any] = {
        "messages": snapshot.messages,
        "passed_over": snapshot.messages,
        "filtered": snapshot.filtered,
    }
    gaps = events.pop(None, [])  # what names no series may concern any
    shared["time"] = snapshot.time
    lines: list[Any] = [None] * len(snapshot.series)
    for places, stack in getattr(snapshot.series, "stacks", tuple)():
        text = bytes(json_lines(stack.to_dict() | shared | {"events": gaps}, len(places))).decode("ascii")
        for place, line in zip(places.tolist(), text.split("\n"), strict=False):
            lines[place] = line
    names = snapshot.column("name").tolist()
    for place, name in enumerate(names):
        if lines[place] is None or name in events:
            own = {"events": gaps + events.get(name, [])}
            lines[place] = json_line(snapshot.series[place].to_dict() | shared | own)
    for start in range(0, len(lines), 1024):
        sys.stdout.write("\n".join(lines[start : start + 1024]) + "\n")
    sys.stdout.flush()


def _write_text(snapshot: Snapshot, is_stamped: bool = True) -> None:
    moment = datetime.fromtimestamp(snapshot.time).isoformat(" ", "seconds")
    for series in snapshot.series:
        parts = [_status(series, snapshot)]
        if series.cause:
            parts.append(_alert(series))
        if series.status != OK:
            parts.append(f"last {short(series.last, 6)}" * math.isfinite(series.last))
        else:
            parts += [f"now {short(series.value, 6)}", rates_text(series)]
            parts.append("" if series.cause and series.alert == BEYOND else forecast_text(series))
        parts += [series.note, counts_text(series.counts)]
        line = printable(f"{_name(series)}: {'; '.join(filter(None, parts))}")
        sys.stdout.write(f"{moment} {line}\n" if is_stamped else f"{line}\n")
    sys.stdout.flush()


def table(snapshot: Snapshot, width: int, height: int) -> "Table":
    """As many series as there is room for, the most urgent first."""
    from rich.table import Table
    from rich.text import Text

    lines_each = 1 if width >= 120 else 2
    shown = [snapshot.series[place] for place in snapshot.by_urgency[: max(1, (height - 4) // lines_each)]]
    has_forecast = any(series.alert for series in shown)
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
        grid.add_column("limit")
    grid.add_column("rows", justify="right", no_wrap=True)
    for series in shown:
        is_heading = series.forecast and series.forecast.status == REACHES
        style = {BEYOND: "bold red", SOON: "bold yellow"}.get(series.alert or "", "" if is_heading else "dim")
        rate = printable(rates_text(series))
        forecast = printable(alert_text(series) if series.cause else forecast_text(series))
        if lines_each == 2:
            rate, forecast = rate.replace(" (", "\n("), forecast.replace(" (", "\n(")
        grid.add_row(
            Text(printable(_name(series)[-60:]), "bold"),
            Text(printable(_status(series, snapshot)), "green" if series.status == OK else "yellow"),
            short(series.value if series.status == OK else series.last, 6),
            Text(rate),
            *[Text(forecast, style)] * has_forecast,
            f"{series.counts.rows:,}",
        )
    return grid


def _alert(series: Series) -> str:
    return "SOON" if series.alert == SOON else f"PAST: {alert_text(series).removeprefix('is ')}"


def _name(series: Series) -> str:
    return series.name or series.y


def _status(series: Series, snapshot: Snapshot) -> str:
    silence = snapshot.time - series.last_seen
    return f"stale ({duration_text(silence)})" if series.status == STALE and silence >= 1 else series.status


def rates_text(series: Series) -> str:
    if not math.isnan(series.rate) or series.fit.has_slope or len(series.fit.names) == 1:
        return rate_text(series)
    return ", ".join(f"{short(term.estimate)} per {term.name}" for term in series.fit.terms[1:])
