"""A live series in words, the same on the terminal and on the dashboard. Times are on the local clock."""

import math
from datetime import datetime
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
    """As in "reaches 100 Tue 12:04 (09:00 to 15:00)"."""
    outlook = series.forecast
    if outlook is None or outlook.status != REACHES:
        return outlook.status if outlook else ""
    return f"reaches {short(outlook.threshold, 10)} {crossing_of(series, outlook)}"


def alert_text(series: Series) -> str:
    """What follows the name in a sentence, as in "is below 10" or "reaches 10 in 4.3 days (2 to 9)"."""
    if not series.cause:
        return "is within its limits" if series.alert else ""
    if series.alert == SOON:
        return forecast_text(series)
    limit = short(getattr(series.limits, series.cause), 10)
    side = series.cause.removeprefix("rate_")
    if side == series.cause:
        return f"is {side} {limit}, at {short(series.last, 6)}"
    return f"has a rate {side} {limit}" + f", at {rate_text(series)}" * math.isfinite(series.rate)


def crossing_of(series: Series, outlook: Forecast) -> Ranged:
    # Seconds since a device was switched on are a time without a date.
    if series.is_time and series.now < 10 * 365 * DAY:
        low, high = (duration_text(max(0.0, x - series.now)) for x in (outlook.low, outlook.high))
        return Ranged(f"in {duration_text(outlook.remaining)}", f"{low} to {high}")
    if not series.is_time:
        digits = 6 if abs(outlook.x) < 1e4 * outlook.remaining else 12
        x, low, high = (short(x, digits) for x in (outlook.x, outlook.low, outlook.high))
        return Ranged(f"at {series.fit.names[0]} = {x}", f"{low} to {high}")
    now, with_seconds = series.last_seen, outlook.remaining < 600
    low, high = (_when(x, outlook.x, now, with_seconds) for x in (outlook.low, outlook.high))
    return Ranged(_when(outlook.x, now, now, with_seconds, "at "), f"{low} to {high}")


def duration_text(seconds: float) -> str:
    for unit, length in (("years", 365.25 * DAY), ("days", DAY), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{short(seconds / length, 2)} {unit}"
    return f"{seconds:.0f} s"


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


def _when(x: float, reference: float, now: float, with_seconds: bool, today: str = "") -> str:
    """A time, with as much of its date as is needed to tell it from `reference`."""
    try:
        moment, other = datetime.fromtimestamp(x), datetime.fromtimestamp(reference)
    except (OverflowError, ValueError, OSError):
        return "far off"
    clock = f"{moment:%H:%M:%S}" if with_seconds else f"{moment:%H:%M}"
    if moment.date() == other.date():
        return today + clock
    return f"{moment:%a} {clock}" if 0 < x - now < 6 * DAY else f"{moment:%Y-%m-%d} {clock}"
