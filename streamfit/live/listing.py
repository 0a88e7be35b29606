"""The series of a snapshot: as columns, one at a time, or stacked for writing."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, overload

import numpy as np

from streamfit.inference.figures import Figures
from streamfit.inference.fit import Fit
from streamfit.inference.forecast import (
    ALERTS,
    OUTLOOKS,
    REACHES,
    Forecast,
)
from streamfit.inference.serial import passage
from streamfit.inference.snapshot import COLUMNS, OK, SLOW, STALE, WARMING_UP, Counts, Series
from streamfit.inference.terms import critical_t
from streamfit.live.catalogue import group_of
from streamfit.live.standing import Standing
from streamfit.live.tracker import COUNTS
from streamfit.options.provenance import Provenance
from streamfit.options.spec import Spec
from streamfit.texts import Texts
from streamfit.views.phrases import duration_text

FEWEST_STACKED = 16
SINGLY = 64
"""Past this many requests for a series, the rows of all are made."""


class Listing(Standing):
    _asked = 0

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
    def _columns(self) -> list[Any]:
        return [
            self.statuses(),
            self.alerts,
            self.outlook.status,
            self.noted["unit"],
            self._has_note,
            *self._numbers,
        ]

    @cached_property
    def _rows(self) -> list[tuple[Any, ...]]:
        return list(zip(*(column.tolist() for column in self._columns), strict=True))

    def _row(self, row: int) -> Sequence[Any]:
        self._asked += 1
        return self._rows[row] if self._asked > SINGLY else [column.item(row) for column in self._columns]

    def fit(self, row: int) -> Fit:
        fit = self.solved.like.fit() if self.is_empty[row] else self.solved.fit(row)
        key, counts = self.keys[row], dict(zip(COUNTS, self.counts[:, row].tolist(), strict=True))
        return fit.refitted(
            group=group_of(self._by, key),
            provenance=Provenance(bad=int(counts["bad"]) + self._bad),
            missing=counts["missing"],
            spec=_aimed(fit.subject.spec, key[-1] or self._y),
        )

    def series(self, row: int) -> Series:
        status, alert, outlook, unit, has_note, *numbers = self._row(row)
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
    return {
        "rate": rate, "low": low, "high": high, "now": now, "value": value, "last_seen": last_seen,
        "last": last, "steps": steps, "held": held, "counts": Counts(*counts),
        "forecast": status and Forecast(limit, status, x, early, late, remaining),
    }  # fmt: skip


class LiveSeries(Series):
    """Most readers never look at the fit, which takes longer to make than all the rest."""

    _origin: tuple[Listing, int]

    @cached_property
    def fit(self) -> Fit:
        standing, row = self._origin
        return standing.fit(row)


class SeriesTable(Sequence[Series]):
    """Makes each `Series` when it is asked for."""

    def __init__(self, standings: list[Listing]) -> None:
        self._standings = standings
        self._starts = np.cumsum([0, *(len(one.codes) for one in standings)]).tolist()
        self._places = np.argsort(np.concatenate([[], *(one.codes for one in standings)]), kind="stable")
        self._columns: dict[str, Any] = {}
        self._made: dict[int, Series] = {}

    def column(self, name: str) -> Any:
        if name not in self._columns:
            parts: list[Any] = [np.array(one.column(name), COLUMNS[name]) for one in self._standings]
            self._columns[name] = np.concatenate([np.empty(0, COLUMNS[name]), *parts])[self._places]
        return self._columns[name]

    def stacks(self) -> Iterator[tuple[Any, Series]]:
        """See `Listing.stacks`. A series' code is its place here."""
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
