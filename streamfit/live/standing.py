"""How a set of like series stands at one moment, worked out for all at once and read one at a time."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, overload

import numpy as np

from streamfit.batch import Column
from streamfit.inference.figures import Figures
from streamfit.inference.fit import Fit
from streamfit.inference.forecast import (
    ALERTS,
    OUTLOOKS,
    REACHES,
    TOO_FEW,
    Forecast,
    Outlook,
    Trend,
    alerts_of,
    outlook_of,
)
from streamfit.inference.season import periods
from streamfit.inference.serial import passage
from streamfit.inference.snapshot import COLUMNS, OK, SLOW, STALE, WARMING_UP, Counts, Series
from streamfit.inference.terms import critical_t
from streamfit.live.catalogue import group_of
from streamfit.live.settings import Profile
from streamfit.live.tracker import COUNTS, Tracker
from streamfit.models.record_table import Solved
from streamfit.options.provenance import Provenance
from streamfit.options.spec import Spec
from streamfit.texts import Texts
from streamfit.time import SECOND, SECONDS_PER
from streamfit.views.phrases import duration_text

PAUSES_OF_SILENCE = 5
SHORTEST_SILENCE, SILENCE_AT_FIRST = 2.0, 3600.0
"""In seconds: the least that makes a series stale, and the same while it has shown no pause."""
FEW_READINGS = 6
FEWEST_STACKED = 16
_NEEDED = (
    "last",
    "newest",
    "last_seen",
    "unit",
    "steps",
    "held",
    "waiting",
    "turns",
    "is_ramp",
    "side",
    "announced",
)


def silence_of(tracker: Tracker, entries: Any, now: float) -> Any:
    """In seconds. Where the others' time has run on without a series, as in a recording, that counts too."""
    silence = np.where(entries["last_seen"] > 0, np.maximum(now - entries["last_seen"], 0), 0)
    if tracker.last < 0:
        return silence
    latest = tracker.entries[tracker.last]
    behind = np.minimum(tracker.progress - entries["progress"], latest["t"] - entries["t"])
    has_clock = (
        (entries["unit"] > 0) & (entries["last_seen"] > 0) & (entries["gap"] > 0) & (latest["unit"] > 0)
    )
    return np.maximum(silence, behind * has_clock)


class Standing:
    """Nothing here refers to what the tracker goes on changing."""

    def __init__(self, tracker: Tracker, codes: Any, profile: Profile, solved: Solved, now: float) -> None:
        entries, catalogue = tracker.entries[codes], tracker.catalogue
        self.codes, self.profile, self.solved = codes, profile, solved
        self.noted = noted = {name: entries[name].copy() for name in _NEEDED}
        self.counts = tracker.counts(codes)
        self.keys, self.names, self.fields = (
            list(map(texts.__getitem__, codes.tolist()))
            for texts in (catalogue.keys, catalogue.names, catalogue.fields)
        )
        self._by, self._y, self._bad = catalogue.by, tracker.y_name(("",)), tracker.bad
        noted["waiting"] += noted["held"] * (noted["unit"] > 0)
        if tracker.pairing.waiting:
            unpaired = [len(tracker.pairing.waiting.get(code, ())) for code in codes.tolist()]
            noted["waiting"] += unpaired
            self.counts[COUNTS.index("rows")] += unpaired
        with np.errstate(all="ignore"):
            self._find_silence(tracker, entries, now)
            self._find_trend()

    def _find_silence(self, tracker: Tracker, entries: Any, now: float) -> None:
        profile, noted = self.profile, self.noted
        silence = silence_of(tracker, entries, now)
        by_feed = silence > np.maximum(now - noted["last_seen"], 0)
        # A recording that is played fast has shorter pauses than its clock says.
        own = np.where(noted["unit"] > 0, entries["gap"], 0)
        is_live = (entries["steady"] >= 4) & ~by_feed
        pause = np.where(is_live, entries["pause"], np.maximum(entries["pause"], own))
        self.pause = np.where(own > 0, own, pause)
        span = profile.window_seconds or math.inf
        patience = np.maximum(PAUSES_OF_SILENCE * pause, min(SHORTEST_SILENCE, span))
        has_no_clock = (own == 0) | (entries["by_arrival"] > 0)
        is_unknown = (pause < 0.01) & has_no_clock & (entries["arrivals"] < 16) & ~is_live
        patience = np.maximum(patience, min(60, span) * (has_no_clock & (entries["arrivals"] < 3)))
        patience[is_unknown] = min(SILENCE_AT_FIRST, span)
        self.is_stale = silence >= (profile.stale_after or patience)
        # The rows before a long silence are out of the window, though no row has yet pushed them out.
        self.is_empty = self.is_stale & (silence >= span)
        passed = np.where(self.is_stale | (noted["unit"] == 0), 0, silence / noted["unit"])
        if self.solved.like.times[0]:
            noted["unit"] = np.ones(len(passed))
        self.now = np.where(np.isnan(entries["newest"]), math.nan, entries["x"] + passed)

    def _find_trend(self) -> None:
        profile, noted, subject = self.profile, self.noted, self.solved.subject
        rows = self.solved.figures
        if subject.method != "ols":
            rows = np.array([self.solved.fit(row).figures.row() for row in range(len(rows))])
        figures = Figures.of(rows.T, subject)
        self.n = figures.n * ~self.is_empty
        self.is_fitted = ~np.isnan(figures.estimates).any(axis=0) & ~self.is_empty
        has_slope = np.where(self.is_fitted & (subject.is_line or bool(profile.season)), 1, math.nan)
        unit = np.where(noted["unit"] > 0, noted["unit"], 1)
        slope = figures.estimates[1] * has_slope
        # Degrees of freedom are rounded for the test of an alert, since each distinct one costs a quantile.
        dof = np.where(
            figures.dof > 30, np.floor(2 ** (np.floor(16 * np.log2(figures.dof)) / 16)), figures.dof
        )
        blur = critical_t(np.nan_to_num(np.round(dof, 1), nan=1), profile.solving.level) * figures.stderrs[1]
        value = figures.centre_y + slope * (self.now - figures.centre_x)
        self.per = np.where(noted["unit"] > 0, SECONDS_PER[profile.solving.per or "second"], 1)
        self.is_young = (noted["steps"] > 0) & (figures.n < FEW_READINGS)
        self.covers_cycle = np.ones(len(slope), bool)
        if profile.season:
            first, last = figures.ranges[0]
            self.covers_cycle = (last - first) * unit >= periods(subject.spec.names)[1]
            self.is_young |= ~self.covers_cycle
        trend = Trend(
            value,
            slope / unit,
            blur * has_slope / unit,
            figures.n,
            self.is_young,
            noted["newest"],
            noted["held"] > 0,
            noted["side"],
        )
        outlook = outlook_of(trend, profile)
        self._crossings: dict[int, Any] = {}
        if profile.season:
            trend = self._add_season(trend, outlook, unit)
        self.alerts = alerts_of(trend, outlook, profile, self.per, noted["announced"], self.is_stale)
        is_shown = ~self.is_stale | (noted["side"] != 0)
        self.outlook = outlook._replace(status=outlook.status * is_shown)
        self.value, self.rate = trend.value, slope / unit * self.per
        self._figures, self._scale = rows, has_slope * self.per / unit
        reaches = self.outlook.status == OUTLOOKS.index(REACHES)
        self.remaining = np.where(noted["side"] != 0, 0, np.where(reaches, outlook.remaining, math.nan))
        self.is_slow = (profile.window_seconds > 0) & (2 * self.pause >= profile.window_seconds)

    def _add_season(self, trend: Trend, outlook: Outlook, unit: Any) -> Trend:
        """A limit is reached when the peaks reach it, whether or not there is a trend."""
        blur, is_clock = trend.blur.copy(), self.solved.like.times[0]
        for row in np.flatnonzero(self.is_fitted).tolist():
            fit, now = self.solved.fit(row), self.now[row]
            at = Column(np.array([now * (SECOND if is_clock else 1)]), None, is_clock)
            trend.value[row] = fit.predict(at)[0]
            if trend.side[row] or trend.is_young[row]:
                continue
            limits = [limit for limit in (self.profile.below, self.profile.above) if limit is not None]
            found = [(fit.solve(limit, after=now), limit) for limit in limits]
            for crossing, limit in sorted(one for one in found if math.isfinite(one[0].high))[:1]:
                self._crossings[row], outlook.status[row] = crossing, OUTLOOKS.index(REACHES)
                outlook.limit[row], outlook.remaining[row] = limit, (crossing.x - now) * unit[row]
                blur[row] = min(blur[row], abs(trend.slope[row]) / 3)
            if row not in self._crossings and outlook.status[row] == OUTLOOKS.index(REACHES):
                outlook.status[row] = OUTLOOKS.index(TOO_FEW)
        return trend._replace(blur=blur)

    def statuses(self) -> Any:
        """Empty where only the fit can say what is wrong."""
        is_early = self.n <= len(self.solved.subject.terms)
        tests = [self.is_stale, self.is_fitted, self.is_slow, is_early]
        return np.array([STALE, OK, SLOW, WARMING_UP, ""], object)[np.select(tests, range(4), 4)]

    def column(self, name: str) -> Any:
        if name == "status":
            statuses = self.statuses()
            for row in np.flatnonzero(statuses == "").tolist():
                statuses[row] = self.fit(row).status
            return statuses
        if name in ("low", "high"):
            return self._intervals[name == "high"]
        if name == "alert":
            return np.array([alert for alert, _ in ALERTS], object)[self.alerts]
        if name == "last_seen":
            return np.where(self.noted[name] > 0, self.noted[name], math.nan)
        named = {"name": self.names, "field": self.fields, "rows": self.counts[0], "last": self.noted["last"]}
        return named[name] if name in named else getattr(self, name)

    @cached_property
    def _intervals(self) -> list[Any]:
        """The ends of the rate's, then the crossing and the ends of its."""
        subject, level = self.solved.subject, self.profile.solving.level
        figures = Figures.of(self._figures.T, subject)
        reach = critical_t(figures.dof, level) * figures.stderrs[1]
        rates = [(figures.estimates[1] + side * reach) * self._scale for side in (-1, 1)]
        crossings = np.full((3, len(reach)), math.nan)
        rows = np.flatnonzero(self.outlook.status == OUTLOOKS.index(REACHES))
        if len(rows) and subject.is_line:
            crossings[:, rows] = passage(
                Figures.of(self._figures[rows].T, subject), self.outlook.limit[rows], level
            )
        for row in set(rows.tolist()).intersection(self._crossings):
            crossings[:, row] = self._crossings[row]
        x = self.now + self.outlook.remaining / np.where(self.noted["unit"] > 0, self.noted["unit"], 1)
        x = np.where(crossings[0] < self.now, x, crossings[0])
        return [*rates, x, np.maximum(crossings[1], self.now), np.maximum(crossings[2], x)]

    @cached_property
    def _numbers(self) -> list[Any]:
        noted, outlook = self.noted, self.outlook
        remaining = np.where(outlook.status == OUTLOOKS.index(REACHES), outlook.remaining, math.nan)
        whole = np.array([noted["steps"], noted["waiting"], *self.counts], np.int64)
        seen = self.column("last_seen")
        return [
            self.rate,
            self.now,
            self.value,
            seen,
            noted["last"],
            outlook.limit,
            remaining,
            *self._intervals,
            *whole,
        ]

    @cached_property
    def _has_note(self) -> Any:
        is_turning = (self.noted["turns"] > 0) & (self.noted["is_ramp"] > 0)
        return self.is_slow | (self.is_fitted & (self.is_young | is_turning))

    @cached_property
    def _rows(self) -> list[tuple[Any, ...]]:
        sorts = self.statuses(), self.alerts, self.outlook.status, self.noted["unit"], self._has_note
        return list(zip(*(column.tolist() for column in (*sorts, *self._numbers)), strict=True))

    def fit(self, row: int) -> Fit:
        fit = self.solved.like.fit() if self.is_empty[row] else self.solved.fit(row)
        key, counts = self.keys[row], dict(zip(COUNTS, self.counts[:, row].tolist(), strict=True))
        return fit.refitted(  # type: ignore[no-any-return]
            group=group_of(self._by, key),
            provenance=Provenance(bad=int(counts["bad"]) + self._bad),
            missing=counts["missing"],
            spec=_aimed(fit.subject.spec, key[-1] or self._y),
        )

    def series(self, row: int) -> Series:
        status, alert, outlook, unit, has_note, *numbers = self._rows[row]
        key, series = self.keys[row], object.__new__(LiveSeries)
        vars(series).update(
            _numbered(outlook, *numbers),
            name=self.names[row],
            group=group_of(self._by, key),
            status=status or self.fit(row).status,
            per=(self.profile.solving.per or "second") if unit else None,
            is_time=unit > 0,
            alert=ALERTS[alert][0],
            cause=ALERTS[alert][1],
            limits=self.profile,
            y=key[-1] or self._y,
            field=self.fields[row],
            note=self._note(row) if has_note else "",
            unit=unit or 1.0,
            _origin=(self, row),
        )
        return series

    def stacks(self) -> Iterator[tuple[Any, Series]]:
        """Series that differ only in their names and numbers: their codes, and one `Series` of arrays."""
        figures = Figures.of(self._figures.T, self.solved.subject)
        is_plain = self.is_fitted & ~self._has_note & (figures.noise >= 0)
        if not self.solved.subject.is_line or self.solved.subject.method != "ols":
            return
        sorts: dict[Any, list[int]] = {}
        traits = self.is_stale, self.alerts, self.outlook.status, self.noted["unit"], figures.dependence
        traits += (figures.total_squares == 0, self.counts[COUNTS.index("bad")])  # type: ignore[assignment]
        tags = (key[-3] for key in self.keys)
        alike = zip(
            is_plain.tolist(), *(one.tolist() for one in traits), tags, map(bool, self.fields), strict=True
        )
        for row, sort in enumerate(alike):
            sorts.setdefault(sort, []).append(row)
        for rows in (rows for sort, rows in sorts.items() if sort[0] and len(rows) >= FEWEST_STACKED):
            yield self.codes[rows], self._stacked(rows)

    def _stacked(self, rows: list[int]) -> Series:
        def texts(values: Iterable[str]) -> Any:
            return Texts.of(list(values))

        keys, fit = [self.keys[row] for row in rows], self.fit(rows[0])
        first = self.series(rows[0])
        numbers = _numbered(int(self.outlook.status[rows[0]]), *(column[rows] for column in self._numbers))
        figures = Figures.of(self._figures[rows].T.copy(), fit.subject)
        return replace(
            first,
            **numbers,
            name=texts(self.names[row] for row in rows),
            group=first.group | {name: texts(key[j] for key in keys) for j, name in enumerate(self._by)},
            fit=replace(fit, figures=figures, details={**fit.details, "se": fit.se}),
            y=texts(key[-1] or self._y for key in keys),
            field=first.field and texts(self.fields[row] for row in rows),
        )

    def _note(self, row: int) -> str:
        if self.is_slow[row]:
            pause, span = duration_text(self.pause[row]), duration_text(self.profile.window_seconds)
            return f"readings come about every {pause}, so a window of {span} holds too few"
        if not self.covers_cycle[row]:
            return "the readings do not yet cover a whole season"
        if self.noted["turns"][row] and self.noted["is_ramp"][row]:
            return f"rests on the {self.n[row]:,.0f} readings since it changed course"
        return f"rests on {self.n[row]:.0f} readings since it started afresh"


def _numbered(outlook: int, *numbers: Any) -> dict[str, Any]:
    """The fields of a `Series` that are made of numbers, or of arrays of them."""
    rate, now, value, last_seen, last, limit, remaining, low, high, x, early, late, steps, held, *counts = (
        numbers
    )
    status = OUTLOOKS[outlook]
    return dict(
        rate=rate, low=low, high=high, now=now, value=value, last_seen=last_seen, last=last, steps=steps,
        held=held, counts=Counts(*counts), forecast=status and Forecast(limit, status, x, early, late, remaining),
    )  # fmt: skip


class LiveSeries(Series):
    """Most readers never look at the fit, which takes longer to make than all the rest."""

    _origin: tuple[Standing, int]

    @cached_property
    def fit(self) -> Fit:  # type: ignore[override]
        standing, row = self._origin
        return standing.fit(row)


class SeriesTable(Sequence[Series]):
    """Makes each `Series` when it is asked for."""

    def __init__(self, standings: list[Standing]) -> None:
        self._standings = standings
        self._starts = np.cumsum([0, *(len(one.codes) for one in standings)]).tolist()
        self._places = np.argsort(np.concatenate([[], *(one.codes for one in standings)]), kind="stable")
        self._columns: dict[str, Any] = {}
        self._made: dict[int, Series] = {}

    def column(self, name: str) -> Any:
        if name not in self._columns:
            parts = [np.array(one.column(name), COLUMNS[name]) for one in self._standings]
            self._columns[name] = np.concatenate([np.empty(0, COLUMNS[name]), *parts])[self._places]
        return self._columns[name]

    def stacks(self) -> Iterator[tuple[Any, Series]]:
        """See `Standing.stacks`. A series' code is its place here."""
        for standing in self._standings:
            yield from standing.stacks()

    def __len__(self) -> int:
        return len(self._places)

    @overload
    def __getitem__(self, index: int) -> Series: ...
    @overload
    def __getitem__(self, index: slice) -> list[Series]: ...
    def __getitem__(self, index: int | slice) -> Series | list[Series]:
        if isinstance(index, slice):
            return [self[one] for one in range(len(self))[index]]
        place = int(self._places[index])
        series = self._made.get(place)
        if series is None:
            part = bisect_right(self._starts, place) - 1
            series = self._standings[part].series(place - self._starts[part])
            if len(self._made) < 1024:
                self._made[place] = series
        return series

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return repr(self[:20]) + ("" if len(self) <= 20 else f" and {len(self) - 20:,} more")


@lru_cache(maxsize=1024)
def _aimed(spec: Spec, target: str) -> Spec:
    return replace(spec, target=target)
