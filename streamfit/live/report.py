"""Reads the series into a snapshot, a few at a time so that the loop can go on between them."""

import math
import time
from collections.abc import Callable, Generator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from streamfit.inference.fit import Fit
from streamfit.inference.forecast import forecast
from streamfit.inference.linear.least_squares import least_squares
from streamfit.inference.snapshot import OK, STALE, WARMING_UP, Counts, Event, Series, Snapshot
from streamfit.limits import MAX_UNITLESS_TIME
from streamfit.live.tracker import Tracker
from streamfit.options.provenance import Provenance
from streamfit.time import is_time_name

SERIES_PER_SLICE = 16
SHORTEST_SILENCE, PAUSES_OF_SILENCE = 60.0, 5
"""Without a window by duration, a series is stale after this long and this many of its pauses."""


class Reporter:
    def __init__(self, tracker: Tracker, warn: Callable[[str], None]) -> None:
        self._tracker, self._settings, self._warn = tracker, tracker.settings, warn
        self._gaps: list[Event] = []
        self._fits: dict[int, tuple[object, Fit]] = {}
        self._strangers = 0
        self._x_is_seconds = False

    def note_gap(self, message: str) -> None:
        self._gaps.append(Event("gap", time.time(), {}, message))

    def build(self, connections: int, final: bool = False) -> Generator[None, None, Snapshot]:
        tracker, series = self._tracker, []
        self._x_is_seconds = self._settings.solving.per is not None or is_time_name(
            "".join(tracker.names[:1])
        )
        for code in range(len(tracker.keys)):
            series.append(self._series(code))
            if code % SERIES_PER_SLICE == SERIES_PER_SLICE - 1:
                yield
        events, self._gaps = (*self._gaps, *tracker.take_events()), []
        # Rare and weighty events first, since few messages may be let through.
        for event in sorted(events, key=lambda event: event.kind == "outlier"):
            self._warn(
                f"{event.kind}{' in ' * bool(event.group)}{', '.join(event.group.values())}: {event.message}"
            )
        if tracker.strangers > self._strangers:
            self._warn("bad readings: a series cannot have both times and plain numbers as x")
        self._strangers = tracker.strangers
        totals = Counts(*map(sum, zip(*(vars(one.counts).values() for one in series), strict=True)))
        totals = replace(totals, bad=totals.bad + tracker.bad)
        return Snapshot(time.time(), series, totals, events, connections, final, tracker.messages)

    def _series(self, code: int) -> Series:
        tracker, settings, now = self._tracker, self._settings, time.time()
        model, entry = tracker.models[code], tracker.entries[code]
        last_seen, pause, began, x, _, progress, by_arrival = entry.item()[6:13]
        silence = max(0.0, now - last_seen) if last_seen else 0.0
        span = settings.window_seconds
        if settings.is_timed and by_arrival:
            if span or model.pending:
                model.advance(datetime.fromtimestamp(now, UTC))
        elif span and model.n and tracker.last not in (code, -1):
            # Other sensors' time has run on without this one, and their clock is ahead of its own.
            silence = max(
                silence, min(tracker.progress - progress, tracker.models[tracker.last].now - model.now)
            )
        is_stale = silence >= (span or max(SHORTEST_SILENCE, PAUSES_OF_SILENCE * pause))
        # The rows before a long silence are out of the window, though no row has yet pushed them out.
        is_empty = span and (is_stale or (model.pending and pause >= span))

        counts = tracker.counts(code)
        fit = self._fit(code, model, bool(is_empty), counts)
        is_ok, is_line = fit.status == OK, fit.is_line
        is_along_x = settings.is_timed and entry["t"] and abs(entry["t"] - x) <= 1e-9 * abs(x)
        is_time = is_line and bool(
            model.times[0] or self._x_is_seconds or is_along_x or 1e9 < x < MAX_UNITLESS_TIME
        )
        if not last_seen:
            x = math.nan
        elif is_time and not is_stale:
            x = (model.now if is_along_x and not by_arrival and model.n else x) + silence

        value = rate = low = high = math.nan
        outlook = None
        if is_ok and fit.centre:
            rate, (low, high) = fit.rate, fit.rate_interval
            value = fit.centre.y + fit.slope * (x - fit.centre.x)
            if (limit := settings.above if settings.below is None else settings.below) is not None:
                outlook = forecast(fit, limit, x, value, began)
        status = (
            STALE if is_stale else OK if is_ok else WARMING_UP if fit.n <= len(fit.names) + 1 else fit.status
        )
        alert = cause = None
        if settings.has_limits:
            cause = "below" if settings.below is not None and value < settings.below else None
            cause = "above" if settings.above is not None and value > settings.above else cause
            alert = "past" if cause else OK
        per = (settings.solving.per or "second") if is_time else None
        return Series(
            tracker.labels[code], dict(fit.group), status, fit, rate, low, high, per, is_time, x, value,
            last_seen or math.nan, outlook, counts, value, alert, cause, settings, fit.target,
        )  # fmt: skip

    def _fit(self, code: int, model: Any, is_empty: bool, counts: Counts) -> Fit:
        """Most of many series have not changed since the last report."""
        bad = counts.bad + self._tracker.bad
        version = (id(model), counts.rows, model.n, bad, is_empty)
        known, fit = self._fits.get(code, (None, None))
        if fit is None or known != version:
            fit = least_squares(model._spawn() if is_empty else model, model.solving)
            fit = fit.refitted(
                group=self._tracker.group(code), provenance=Provenance(bad=bad), missing=counts.missing
            )
            self._fits[code] = version, fit
        return fit
