"""A live series in words, the same on the terminal and on the dashboard. Times are on the local clock."""

import math
import time
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from streamfit.inference.forecast import REACHES, Forecast
from streamfit.inference.snapshot import SOON, Counts, Series, Snapshot

DAY = 86400


def short(value: float, digits: int = 4) -> str:
    if not math.isfinite(value):
        return "–"
    return f"{value:.0f}" if 10**digits - 1 <= abs(value) < 1e12 else f"{value + 0.0:.{digits}g}"


class Ranged(NamedTuple):
    """A figure and its interval, which may be empty."""

    text: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.text} ({self.interval})" if self.interval else self.text


def rate_of(series: Series) -> Ranged:
    """As in "-4.2 per hour (-4.4 to -4)"."""
    if math.isnan(series.rate):
        return Ranged("–")
    text = f"{short(series.rate)} per {series.per or series.fit.names[0]}"
    return Ranged(text, "" if math.isnan(series.low) else f"{short(series.low)} to {short(series.high)}")


def rate_text(series: Series) -> str:
    return str(rate_of(series))


def forecast_text(series: Series) -> str:
    """As in "reaches 100 in 4.3 days (2 to 9), on Tue 12:04"."""
    outlook = series.forecast
    if outlook is None or outlook.status != REACHES:
        return outlook.status if outlook else ""
    text = f"reaches {short(outlook.threshold, 10)} {crossing_of(series, outlook)}"
    return f"{text}, {date}" if (date := date_of(series, outlook)) else text


def alert_text(series: Series) -> str:
    """What follows the name in a sentence, as in "is below 10" or "reaches 10 in 4.3 days (2 to 9)"."""
    if not series.cause:
        return "is within its limits" if series.alert else ""
    if series.alert == SOON:
        return (
            forecast_text(series)
            if series.remaining >= 0
            else f"was heading for {short(getattr(series.limits, series.cause), 10)}"
        )
    limit = short(getattr(series.limits, series.cause), 10)
    side = series.cause.removeprefix("rate_")
    if side == series.cause:
        return f"is {side} {limit}, at {short(series.last, 6)}"
    return f"has a rate {side} {limit}" + f", at {rate_text(series)}" * math.isfinite(series.rate)


def crossing_of(series: Series, outlook: Forecast) -> Ranged:
    if not series.is_time:
        digits = 6 if abs(outlook.x) < 1e4 * outlook.remaining else 12
        x, low, high = (short(x, digits) for x in (outlook.x, outlook.low, outlook.high))
        return Ranged(f"at {series.fit.names[0]} = {x}", f"{low} to {high}")
    unit, length = _unit_for(outlook.remaining)
    ends = [max(0.0, x - series.now) * series.unit for x in (outlook.low, outlook.high)]
    digits = 2 if len({_count_text(seconds, length) for seconds in ends}) == 2 else 3
    low, high = (_count_text(seconds, length, digits) for seconds in ends)
    interval = (
        "" if math.isnan(outlook.low) else f"{low} to {high}" if outlook.high < math.inf else f"{low} or more"
    )
    return Ranged(f"in {_count_text(outlook.remaining, length, digits)} {unit}", interval)


def date_of(series: Series, outlook: Forecast) -> str:
    """As in "at 12:04" or "on Tue 12:04". The time since a device was switched on has no date."""
    now, x = series.now * series.unit, outlook.x * series.unit
    if not series.is_time or now < 10 * 365 * DAY or series.unit > 1:
        return ""
    exactness = 1 if outlook.remaining < 600 else 60
    return _moment_text(
        x // exactness * exactness, exactness == 1, outlook.remaining < 6 * DAY, time.time() // 60
    )


@lru_cache(maxsize=4096)
def _moment_text(x: float, with_seconds: bool, with_clock: bool, this_minute: float) -> str:
    try:
        moment = datetime.fromtimestamp(x)
    except (OverflowError, ValueError, OSError):
        return ""
    clock = f"{moment:%H:%M:%S}" if with_seconds else f"{moment:%H:%M}"
    if moment.date() == datetime.fromtimestamp(60 * this_minute).date():
        return f"at {clock}"
    if 0 < x - 60 * this_minute < 6 * DAY:
        return f"on {moment:%a} {clock}"
    return f"on {moment:%Y-%m-%d}" + f" {clock}" * with_clock


def duration_text(seconds: float) -> str:
    unit, length = _unit_for(seconds)
    return f"{_count_text(seconds, length)} {unit}"


def _unit_for(seconds: float) -> tuple[str, float]:
    units = ("years", 365.25 * DAY), ("days", DAY), ("h", 3600), ("min", 60)
    return next(((unit, length) for unit, length in units if seconds >= 2 * length), ("s", 1))


def _count_text(seconds: float, length: float, digits: int = 2) -> str:
    return short(seconds / length, digits)


def counts_text(counts: Counts) -> str:
    """As in "1,200 rows, 3 bad"."""
    return ", ".join(
        f"{count:,} {name.removesuffix('s') if count == 1 else name}"
        for name, count in counts.to_dict().items()
        if count or name == "rows"
    )


def summary_text(snapshot: Snapshot) -> str:
    others = f", {snapshot.messages:,} other line{'s' * (snapshot.messages > 1)}"
    return counts_text(snapshot.totals) + others * bool(snapshot.messages)
