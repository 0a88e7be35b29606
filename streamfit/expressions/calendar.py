"""Dates in expressions: those that users type, and the parts of a column of times."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Any

import numpy as np

from streamfit._kernel.columns.exact_integers import widen
from streamfit.batch import Column, Floats
from streamfit.time import SECOND

DAY = 86_400
SMALLEST_UNIX_TIME = 1e8
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# What `datetime` can hold, with room for any offset.
_EARLIEST, _LATEST = -62_135_000_000, 253_402_000_000


def moment_of(text: str, zone: tzinfo) -> int | None:
    """Nanoseconds since 1970, for an ISO date with or without a time. A month is its first day."""
    match = re.fullmatch(r"(\d{4})[-/](\d\d?)(?:[-/](\d\d?)(?:[ T](\d.*))?)?", text.strip())
    if not match:
        return None
    year, month, day, clock = match.groups()
    try:
        typed = datetime.combine(datetime(int(year), int(month), int(day or 1)), _clock(clock or "00:00"))
    except ValueError:
        return None
    finer = re.search(r"\.\d{6}(\d{1,3})", text)
    since = typed.replace(tzinfo=typed.tzinfo or zone) - _EPOCH
    return since // timedelta(microseconds=1) * 1000 + (int(finer[1].ljust(3, "0")) if finer else 0)


def seconds_of_clock(text: str) -> float | None:
    """Since midnight, for a text such as 09:30."""
    match = re.fullmatch(r"(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?", text.strip())
    return match and int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3] or 0)


def _clock(text: str) -> time:
    return time.fromisoformat(re.sub(r"^\d:", r"0\g<0>", text).replace(" ", ""))


def unix_time(column: Column) -> Column:
    """Each number is in the unit that its size implies, from seconds to nanoseconds."""
    size, values = np.abs(column.values), np.atleast_1d(column.values)
    low = np.zeros(len(values))
    scaled = np.full(len(values), np.nan)
    for least, most, unit in ((0, 1e11, SECOND), (1e11, 1e14, 1e6), (1e14, 1e17, 1e3), (1e17, np.inf, 1.0)):
        if len(rows := np.flatnonzero((size >= least) & (size < most))):
            lows = None if column.low is None else np.atleast_1d(column.low)[rows]
            scaled[rows], lost = widen(values[rows], unit, lows)
            low[rows] = 0 if lost is None else lost
    return Column(scaled, low, True)


def local_seconds(column: Column, zone: tzinfo) -> Floats:
    """Whole seconds since 1970 on the zone's clock."""
    seconds = np.rint(column.values / SECOND)
    # Exact where a time lies a nanosecond before a whole second, which a double cannot tell.
    whole, lost = widen(seconds, SECOND)
    past = (column.values - whole) + (
        (0 if column.low is None else column.low) - (0 if lost is None else lost)
    )
    seconds -= past < 0
    seconds[(seconds < _EARLIEST) | (seconds > _LATEST)] = np.nan
    return seconds if zone is UTC else seconds + _offsets(np.nan_to_num(seconds), zone, DAY)


def _offsets(seconds: Floats, zone: tzinfo, step: int) -> Floats:
    """Asks the zone once for each day, and by the minute on a day when its clocks change."""

    def at(moments: Floats) -> Floats:
        shifts = ((_EPOCH + timedelta(seconds=s)).astimezone(zone).utcoffset() for s in moments.tolist())
        return np.array([shift.total_seconds() if shift else 0.0 for shift in shifts])

    starts, places = np.unique(np.floor(seconds / step) * step, return_inverse=True)
    first = at(starts)
    offsets = first[places]
    if step == DAY and (changing := (first != at(starts + step))[places]).any():
        offsets[changing] = _offsets(seconds[changing], zone, 60)
    return offsets


def _since(days: Any, unit: str) -> Any:
    return days.astype("M8[D]").astype(f"M8[{unit}]")


def _day_in(days: Any, unit: str) -> Any:
    return days - _since(days, unit).astype("M8[D]").astype(np.int64) + 1


def _weekday(days: Any) -> Any:
    return (days + 3) % 7 + 1


# Of whole seconds. Weekdays and weeks are ISO's: Monday is 1, and a week belongs to its Thursday's year.
OF_THE_CLOCK: dict[str, Callable[[Any], Any]] = {
    "hour": lambda s: s // 3600 % 24,
    "minute": lambda s: s // 60 % 60,
    "second": lambda s: s % 60,
}
PARTS: dict[str, Callable[[Any], Any]] = OF_THE_CLOCK | {
    "year": lambda s: _since(s // DAY, "Y").astype(np.int64) + 1970,
    "quarter": lambda s: _since(s // DAY, "M").astype(np.int64) % 12 // 3 + 1,
    "month": lambda s: _since(s // DAY, "M").astype(np.int64) % 12 + 1,
    "week": lambda s: (_day_in(s // DAY + 4 - _weekday(s // DAY), "Y") + 6) // 7,
    "day": lambda s: _day_in(s // DAY, "M"),
    "weekday": lambda s: _weekday(s // DAY),
    "dayofyear": lambda s: _day_in(s // DAY, "Y"),
    "date": lambda s: s // DAY * DAY,
}


def part_of(seconds: Floats, name: str) -> Floats:
    absent = np.isnan(seconds)
    part: Floats = PARTS[name](np.where(absent, 0, seconds).astype(np.int64)).astype(np.float64)
    part[absent] = np.nan
    return part
