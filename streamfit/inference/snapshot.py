"""What `watch` knows at one moment. Nothing here changes once made, so any thread may read it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from streamfit.batch import Column, Floats
from streamfit.inference.forecast import BEYOND as BEYOND
from streamfit.inference.forecast import OK as OK
from streamfit.inference.forecast import PAST, Forecast
from streamfit.inference.forecast import SOON as SOON
from streamfit.options.watching import Limits
from streamfit.time import SECOND

if TYPE_CHECKING:
    from streamfit.inference.fit import Fit

WARMING_UP, STALE, SLOW = "warming up", "stale", "slower than its window"
SPIKE, STEP, CLOCK, ALERT, GAP, FORGOTTEN = "outlier", "level change", "clock", "alert", "gap", "forgotten"
"""The kinds of event."""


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
    repeated: int = 0
    """Readings that the series had already, as when a history is played again."""
    unpaired: int = 0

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
    """For the limit that is passed or comes first."""
    counts: Counts
    last: float = math.nan
    """The newest reading as it came."""
    alert: str | None = None
    """OK, SOON or BEYOND; None without limits."""
    cause: str | None = None
    """The limit that an alert other than OK is about: a field of `limits`."""
    limits: Limits = field(default_factory=Limits)
    y: str = "y"
    """The name of what is measured."""
    field: str = ""
    """What tells it from the other series of its group, and then ends its name. Empty if there are none."""
    steps: int = 0
    """How often the fit has started afresh, for a step or a clock."""
    note: str = ""
    """What to know before trusting the line, such as that it rests on few readings."""
    unit: float = 1.0
    """Where x is a time: the seconds in one unit of `now`, of a forecast's x, and of the fit's ranges."""
    held: int = 0
    """Readings that wait for the next ones to show what they are."""

    @property
    def remaining(self) -> float:
        """Until the limit is reached, along x: 0 once it is past, and NaN if it is not in sight."""
        if not self.forecast:
            return math.nan
        return 0.0 if self.forecast.status == PAST else self.forecast.remaining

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
            name=self.name,
            y=self.y,
            field=None if self.field == "" else self.field,
            steps=self.steps,
            held=self.held,
        )
        record.update(alert=self.alert, cause=self.cause, note=self.note or None)
        record.update(
            _strict(
                rate=self.rate,
                rate_low=self.low,
                rate_high=self.high,
                now=self.now,
                value=self.value,
                last=self.last,
                last_seen=self.last_seen,
            )
        )
        if self.forecast:
            record["forecast"] = _strict(**vars(self.forecast))
        return record


@dataclass(frozen=True)
class Event:
    kind: str
    time: float
    group: dict[str, str]
    message: str
    x: float = math.nan
    y: float = math.nan
    expected: float = math.nan
    series: str | None = None
    """Its name. None for what may concern any."""
    alert: str | None = None
    """The new one, where that has changed. If it has ended since, `expected` is the limit that was passed."""

    @property
    def title(self) -> str:
        return {SPIKE: "spike", STEP: "step"}.get(self.kind, self.kind)

    def to_dict(self) -> dict[str, Any]:
        fields = dict(vars(self))
        return _strict(event=fields.pop("kind"), **fields)


COLUMNS: dict[str, type] = {
    **dict.fromkeys(("name", "field", "status", "alert"), object),
    **dict.fromkeys(("rows", "value", "last", "rate", "low", "high", "last_seen", "remaining"), float),
}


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
    filtered: int = 0
    """Lines that `where` or `exclude` left out."""
    lost: tuple[str, ...] = ()
    """The sources that cannot be reached."""
    complaint: str = ""
    """The last message about a bad line."""
    is_saving: bool = True

    def column(self, name: str) -> NDArray[Any]:
        """One of `COLUMNS` for every series, without making an object of each. Texts are objects."""
        if column := getattr(self.series, "column", None):
            return np.asarray(column(name))
        read = attrgetter(f"counts.{name}" if name == "rows" else name)
        return np.array(list(map(read, self.series)), COLUMNS[name])

    def find(self, name: str) -> Series | None:
        place = self._places.get(name)
        return None if place is None else self.series[place]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.column("name").tolist())}

    @cached_property
    def by_urgency(self) -> NDArray[np.intp]:
        """The places of the series: alerts first, then those heading for a limit, then the silent."""
        alert, status, remaining = map(self.column, ("alert", "status", "remaining"))
        tests = [alert == BEYOND, alert == SOON, status == STALE, remaining >= 0, status == OK]
        ranks = np.select(tests, [0, 1, 3, 2, 4], 5)
        return np.lexsort((np.nan_to_num(remaining), ranks))

    def to_dict(self) -> dict[str, Any]:
        return {
            "time": self.time,
            "totals": self.totals.to_dict(),
            "messages": self.messages,
            "filtered": self.filtered,
            "connections": self.connections,
            "series": [series.to_dict() for series in self.series],
            "events": [event.to_dict() for event in self.events],
        }


@dataclass(frozen=True)
class Recent:
    """A series' readings and spikes, oldest first, with x in the units of `Series.now`.

    The newest readings are all there, and earlier ones are thinned so that they cover the whole fit.
    """

    x: Floats
    y: Floats
    outlier_x: Floats
    outlier_y: Floats
    step_x: Floats = field(default_factory=lambda: np.empty(0))
    """Where the fit started afresh."""
