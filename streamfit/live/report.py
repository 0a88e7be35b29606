"""Reads the series into a snapshot, some at a time so that the loop can go on between them."""

import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import numpy as np

from streamfit.inference.forecast import ALERTS, OK
from streamfit.inference.snapshot import ALERT, BEYOND, GAP, SPIKE, Counts, Event, Series, Snapshot
from streamfit.limits import MAX_EVENTS
from streamfit.live.listing import Listing, SeriesTable
from streamfit.live.standing import silence_of
from streamfit.live.step import Step
from streamfit.live.tracker import COUNTS, Tracker
from streamfit.models.record_table import Solved, solve_models
from streamfit.views.phrases import alert_text

SERIES_PER_SLICE = 8192


class Reporter:
    def __init__(self, tracker: Tracker, warn: Callable[[str], None]) -> None:
        self._tracker, self._settings, self._warn = tracker, tracker.settings, warn
        self._gaps: list[Event] = []
        self._solved: dict[Any, tuple[Any, Solved]] = {}
        self._strangers = 0

    def note_gap(self, message: str) -> None:
        self._gaps.append(Event(GAP, time.time(), {}, message))

    def snapshot(self, final: bool = False) -> Snapshot:
        """All at once."""
        building = self.build(0, final)
        try:
            while True:
                next(building)
        except StopIteration as done:
            snapshot: Snapshot = done.value
            return snapshot

    def build(self, connections: int, final: bool = False) -> Generator[None, None, Snapshot]:
        tracker, standings = self._tracker, []
        self._let_time_pass(final)
        known, self._solved = self._solved, {}
        count = len(tracker.models)
        for start in range(0, count, SERIES_PER_SLICE):
            if start:
                yield
            now = time.time()
            for kind, codes in self._alike(np.arange(start, min(count, start + SERIES_PER_SLICE))):
                solved = self._solve(kind, codes, now, known)
                standings.append(Listing(tracker, codes, tracker.kinds[kind].profile, solved, now))
        changes = self._announce(standings)
        events, self._gaps = (*self._gaps, *tracker.take_events(), *changes), []
        # Rare and weighty events first, since few messages may be let through.
        for event in sorted(events, key=lambda event: (event.kind == SPIKE, event.kind != ALERT)):
            self._warn(f"{event.kind}{f' in {event.series}' if event.series else ''}: {event.message}")
        if tracker.strangers > self._strangers:
            self._warn("bad readings: a series cannot have both times and plain numbers as x")
        self._strangers = tracker.strangers
        counts = np.sum([tracker.retired, *(one.counts.sum(axis=1) for one in standings)], axis=0)
        totals = Counts(**dict(zip(COUNTS, map(int, counts), strict=True)))
        totals = replace(totals, bad=totals.bad + tracker.bad)
        series = SeriesTable(standings)
        return Snapshot(
            time.time(), series, totals, events, connections, final, tracker.messages, tracker.filtered
        )

    def _let_time_pass(self, final: bool) -> None:
        tracker, now = self._tracker, time.time()
        settled = now if final else now - tracker.pairing.tolerance - 1
        if tracker.pairing.oldest_arrival() <= settled:
            tracker.commit(Step(now, settled=settled))
        patience = np.array([kind.profile.forget_after or np.inf for kind in tracker.kinds])
        if np.isfinite(patience).any():
            count = len(tracker.models)
            # The time for which nobody listened is no silence of theirs.
            silence = silence_of(tracker, tracker.entries[:count], now)
            heard = np.maximum(now - tracker.began, silence_of(tracker, tracker.entries[:count], 0))
            dead = np.flatnonzero(np.minimum(silence, heard) > patience[tracker.kind_of[:count]]).tolist()
            if dead:
                tracker.commit(Step(now, forgotten=dead))

    def _alike(self, codes: Any) -> Iterator[tuple[int, Any]]:
        """The sets that can be solved together."""
        models, kinds = self._tracker.models, self._tracker.kind_of[codes].tolist()
        sorts: dict[Any, list[int]] = {}
        for code, kind in zip(codes.tolist(), kinds, strict=True):
            sorts.setdefault((kind, models[code].times, models[code].spec.x_unit), []).append(code)
        return ((sort[0], np.array(alike)) for sort, alike in sorts.items())

    def _solve(self, kind: int, codes: Any, now: float, known: dict[Any, tuple[Any, Solved]]) -> Solved:
        """Most of many series have not changed since the last report."""
        tracker, profile = self._tracker, self._tracker.kinds[kind].profile
        models = list(map(tracker.models.__getitem__, codes.tolist()))
        moving = np.flatnonzero(tracker.entries["by_arrival"][codes] * profile.window_seconds)
        moment = datetime.fromtimestamp(now, UTC)
        for place in moving.tolist():
            models[place].advance(moment)
        name, rows = (tracker.epoch, codes.tobytes()), tracker.entries["rows"][codes]
        solving = profile.solving if tracker.entries["unit"][codes[0]] else replace(profile.solving, per=None)
        rows_then, solved = known.get(name, (np.nan, None))
        is_changed = rows != rows_then
        is_changed[moving] = True
        if solved is None or is_changed.all():
            solved = solve_models(models, models[0], solving, exclusive=True)
        elif len(changed := np.flatnonzero(is_changed)):
            fresh = solve_models([models[place] for place in changed], models[0], solving, exclusive=True)
            solved = solved._replace(figures=solved.figures.copy(), frozen=solved.frozen.copy())
            solved.figures[changed], solved.frozen[changed] = fresh.figures, fresh.frozen
        self._solved[name] = rows, solved
        return solved

    def _announce(self, standings: list[Listing]) -> list[Event]:
        """Saves the alerts that have changed. A first "ok" is no event."""
        now = time.time()
        changed: list[tuple[int, int]] = []
        events: list[Event] = []
        passed, self._tracker.passed = self._tracker.passed, {}
        for standing in standings:
            events += islice(self._brief_alerts(standing, passed, now), max(0, MAX_EVENTS - len(events)))
            before = standing.noted["announced"].astype(int)
            rows = np.flatnonzero(standing.alerts != before)
            changed += zip(standing.codes[rows].tolist(), standing.alerts[rows].tolist(), strict=True)
            for row in rows[
                np.maximum(standing.alerts[rows], before[rows]) > ALERTS.index((OK, None))
            ].tolist():
                if len(events) < MAX_EVENTS and standing.alerts[row]:
                    events.append(_alert_event(standing.series(row), now))
        if changed:
            self._tracker.commit(Step(now, announced=changed))
        return events

    def _brief_alerts(self, standing: Listing, passed: dict[str, Any], now: float) -> Iterator[Event]:
        """For each series that went past a limit and came back unseen by any report."""
        well = ALERTS.index((OK, None))
        for row, name in enumerate(standing.names if passed else ()):
            before = int(standing.noted["announced"][row])
            if not passed.get(name) or BEYOND in (ALERTS[before][0], ALERTS[standing.alerts[row]][0]):
                continue
            if self._tracker.entries["side"][standing.codes[row]]:  # since this report began
                self._tracker.passed[name] = passed[name]
                continue
            one, ((x, y), side) = standing.series(row), passed[name].popitem()
            cause = "below" if side < 0 else "above"
            then = replace(one, alert=BEYOND, cause=cause, now=x, last=y)
            yield replace(_alert_event(then, now), expected=getattr(one.limits, cause))
            if one.alert and (standing.alerts[row] == before or max(standing.alerts[row], before) <= well):
                yield _alert_event(one, now)


def _alert_event(one: Series, now: float) -> Event:
    message = f"{one.alert}: {one.y} {alert_text(one)}"
    return Event(ALERT, now, one.group, message, one.now, one.last, series=one.name, alert=one.alert)
