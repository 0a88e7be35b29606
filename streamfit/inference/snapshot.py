"""What `watch` knows at one moment. Nothing here changes once made, so any thread may read it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from streamfit.batch import Column, Floats
from streamfit.inference.forecast import PAST, REACHES, Forecast
from streamfit.time import SECOND

if TYPE_CHECKING:
    from streamfit.inference.fit import Fit

OK, WARMING_UP, STALE = "ok", "warming up", "stale"


def _strict(**fields: object) -> dict[str, Any]:
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in fields.items()}


@dataclass(frozen=True)
class Counts:
    """Since the very start, across restarts. `rows` is every reading, whatever became of it."""

    rows: int = 0
    missing: int = 0
    bad: int = 0
    late: int = 0
    untimed: int = 0
    outliers: int = 0

    def to_dict(self) -> dict[str, int]:
        return dict(vars(self))


@dataclass(frozen=True)
class Series:
    """One sensor. Times are Unix seconds, and what is undefined is NaN."""

    name: str
    group: dict[str, str]
    status: str
    fit: "Fit"
    rate: float
    low: float
    high: float
    per: str | None
    """The unit of time of the rate; None where x is not a time."""
    is_time: bool
    now: float
    """The x that stands for the present, by the sensor's own clock."""
    value: float
    last_seen: float
    forecast: Forecast | None
    counts: Counts

    @property
    def urgency(self) -> tuple[int, float, str]:
        """Sorts those past the threshold first, then those about to reach it, then the silent."""
        outlook = self.forecast.status if self.forecast else None
        if self.status == STALE:
            return 2, self.last_seen, self.name
        if self.forecast and outlook == REACHES:
            return 1, self.forecast.remaining, self.name
        return 0 if outlook == PAST else 3 if self.status == OK else 4, 0.0, self.name

    def band(self, xs: Floats) -> tuple[Floats, Floats, Floats]:
        """The line and its prediction band, at xs in the units of `now`."""
        is_clock = any(self.fit.times[:1])
        x = Column(np.asarray(xs, float) * (SECOND if is_clock else 1), None, is_clock)
        low, high = self.fit.interval(x)
        return np.asarray(self.fit.predict(x)), np.asarray(low), np.asarray(high)

    def to_dict(self) -> dict[str, Any]:
        record = self.fit.to_dict()
        record.update(vars(self.counts), bad=self.fit.bad, group=self.group, status=self.status, per=self.per)
        record.update(
            _strict(
                rate=self.rate,
                rate_low=self.low,
                rate_high=self.high,
                now=self.now,
                value=self.value,
                last_seen=self.last_seen,
            )
        )
        if self.forecast:
            record["forecast"] = _strict(**vars(self.forecast))
        return record


@dataclass(frozen=True)
class Event:
    kind: str
    """One of "outlier", "level change" and "gap"."""
    time: float
    group: dict[str, str]
    message: str
    x: float = math.nan
    y: float = math.nan
    expected: float = math.nan

    def to_dict(self) -> dict[str, Any]:
        fields = dict(vars(self))
        return _strict(event=fields.pop("kind"), **fields)


@dataclass(frozen=True)
class Snapshot:
    time: float
    series: Sequence[Series] = ()
    """In order of first appearance."""
    totals: Counts = Counts()
    """Of all series, and the bad lines that belong to none."""
    events: tuple[Event, ...] = ()
    """Those since the previous snapshot."""
    connections: int = 0
    final: bool = False
    messages: int = 0
    """Lines that were not meant as readings, such as a device's banner or status."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "time": self.time,
            "totals": self.totals.to_dict(),
            "messages": self.messages,
            "connections": self.connections,
            "series": [series.to_dict() for series in self.series],
            "events": [event.to_dict() for event in self.events],
        }


@dataclass(frozen=True)
class Recent:
    """A series' last readings and outliers, oldest first, with x in the units of `Series.now`."""

    x: Floats
    y: Floats
    outlier_x: Floats
    outlier_y: Floats
