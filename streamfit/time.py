"""Units of time, durations, and whether a column is a time. Columns of times hold nanoseconds since 1970."""

import math
import re
from datetime import timedelta
from functools import lru_cache
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

from streamfit.errors import UsageError
from streamfit.limits import MAX_UNITLESS_TIME

if TYPE_CHECKING:
    import numpy as np

Span: TypeAlias = "float | str | timedelta | np.timedelta64"

SECOND = 1e9
UNIX_UNITS = {"s": SECOND, "ms": 1e6, "us": 1e3, "ns": 1.0}
"""Given as `time_unit`, these make numbers Unix times. The longer units leave them plain counts."""
SECONDS_PER = {"second": 1.0, "minute": 60.0, "hour": 3600.0, "day": 86400.0, "week": 7 * 86400.0}
"""In each unit that a rate can have."""
SECONDS_PER |= {
    name: years * 365.25 * 86400 for name, years in (("month", 1 / 12), ("year", 1), ("decade", 10))
}
NANOSECONDS = UNIX_UNITS | {"min": 60 * SECOND, "h": 3600 * SECOND}
"""In each unit that a column of numbers can have."""
NANOSECONDS |= {name: SECONDS_PER[name] * SECOND for name in ("day", "week", "month", "year")}
UNIX_TIMES = (6.3e8, 4.2e9)
"""The seconds from 1990 to about 2100."""

_UNITS = NANOSECONDS | {name: seconds * SECOND for name, seconds in SECONDS_PER.items()}
_SHORT = {"µs": "us", "sec": "s", "m": "minute", "min": "minute", "h": "hour", "hr": "hour"}
_SHORT |= {"d": "day", "w": "week", "y": "year"}
_PART = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*([a-zA-Zµ]+)\s*")
# A capital T alone is a temperature.
_TIME_NAME = re.compile(
    r"(.*\.)?[_@]?((?-i:t)|ts|(date.?)?time(.?stamp)?|date|epoch|unix(.?time)?)( ?[(\[].*)?", re.IGNORECASE
)
_ELAPSED_NAME = re.compile(r"x|s|ms|.*(time|sec|millis|micros|elapsed|tick|stamp|clock).*", re.IGNORECASE)
_SPELLINGS = {
    "ns": "ns nanos nanosec nanosecs nanosecond nanoseconds",
    "us": "us µs μs usec micros microsec microsecs microsecond microseconds",
    "ms": "ms msec msecs millis millisec millisecs millisecond milliseconds",
    "s": "s sec secs second seconds sek sekunden",
    "min": "min mins minute minutes minuten",
    "h": "h hr hrs hour hours stunde stunden",
    "day": "d day days doy jd mjd tag tage",
    "week": "wk week weeks woche wochen",
    "month": "month months monat monate",
    "year": "y yr yrs year years yyyy jahr jahre année año",
}
_UNIT_WORDS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_OTHER_MEANINGS = {"us", "ns", "s", "min", "h", "d", "y", "tag", "second"}
_TIME_WORD = re.compile(r"t|ts|.*(time|zeit|stamp).*|elapsed|epoch|unix|utc|clock|duration|age")
_PLAIN_WORD = re.compile(
    r"in|run|test|total|rel(ative)?|sample|local|device|sys(tem)?|decimal|frac\w*|julian"
)
_DATE_NAME = re.compile(r"dat[eu]|time|day|ymd|yyyy|fecha|zeit|^dt$|^ts$", re.IGNORECASE)


def parse_span(span: Any) -> tuple[float, bool]:
    """A bare number is (rows, False); a duration such as "1h30min" is (nanoseconds, True)."""
    size, timed = math.nan, True
    if isinstance(span, timedelta):
        size = round(span / timedelta(microseconds=1) * NANOSECONDS["us"])
    elif getattr(getattr(span, "dtype", None), "kind", "") == "m":
        size = float(span.astype("m8[ns]").astype(float))
    elif isinstance(span, Real) or re.fullmatch(r"[\d_]+\.?\d*(e\d+)?", str(span).strip()):
        size, timed = float(span.replace("_", "") if isinstance(span, str) else min(span, 1e30)), False
    elif isinstance(span, str) and len(span) < 100 and not _PART.sub("", span):
        size = round(math.fsum(float(count) * _unit(word) for count, word in _PART.findall(span)), 0)
    if not 0 < size < 1e30:
        raise UsageError(
            f'{span!r} is neither a positive number of rows nor a duration such as "15min" or "2h"'
        )
    return float(size), timed


def _unit(word: str) -> float:
    if word == "M":  # minutes to some, months to others
        return math.nan
    spellings = (_SHORT.get(one, one) for one in (word.lower(), word.lower().removesuffix("s")))
    return next((_UNITS[name] for name in spellings if name in _UNITS), math.nan)


def natural_unit(seconds: float) -> str:
    """The longest unit that fits twice into so many seconds."""
    return next((n for n in ("year", "day", "hour", "minute") if seconds >= 2 * SECONDS_PER[n]), "second")


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower())


@lru_cache(maxsize=256)
def unit_in_name(name: str) -> str | None:
    """The key of `NANOSECONDS` that a name states, as in `Run Time (h)`, `time_ms` or `days since 2000`."""
    words = _words(re.split(r"(?i)[\W_](?:since|of|from|after)(?![a-z])", name)[0])
    if re.fullmatch(r"dec(imal)?date|datedec(imal)?", "".join(words)):
        return "year"
    is_timed = any(map(_TIME_WORD.fullmatch, words))
    if "per" in words or ("/" in name and not is_timed):  # a rate; but Time/s is a time
        return None
    bracketed = _words(" ".join(re.findall(r"[(\[](\w+)[)\]]", name)))
    units = {
        _UNIT_WORDS[word]
        for word in words
        if word in _UNIT_WORDS
        and (word not in _OTHER_MEANINGS or is_timed or word in bracketed or name == word == "s")
    }
    if not units and len(words) == 1 and words[0] in ("min", "second", "ns", "us"):
        return _UNIT_WORDS[words[0]]
    return units.pop() if len(units) == 1 else None


def stated_unit(name: str, is_huge: bool) -> str | None:
    """A column called `day` may hold the Unix time of each day, as nobody counts a billion of them."""
    unit = unit_in_name(name)
    return None if is_huge and unit not in UNIX_UNITS else unit


def is_clock_name(name: str) -> bool:
    """Whether the name speaks of time alone, as `Run Time (h)` does and `latency (ms)` does not."""
    if re.search(r"(?<![A-Za-z])T(?![A-Za-z])", name) and not unit_in_name(name):  # a temperature
        return False
    words = _words(re.split(r"(?i)[\W_](?:since|of|from|after)(?![a-z])", name.rpartition(".")[2] or name)[0])
    others = [word for word in words if word not in _UNIT_WORDS and not _PLAIN_WORD.fullmatch(word)]
    if unit_in_name(name):
        return all(word == "date" or _TIME_WORD.fullmatch(word) for word in others)
    return bool(others) and all(_TIME_WORD.fullmatch(word) and word != "age" for word in others)


def unix_unit(time_unit: str | None) -> str | None:
    return time_unit if time_unit in UNIX_UNITS else None


def is_unix_time(low: float, high: float) -> bool:
    return UNIX_TIMES[0] <= low <= high <= UNIX_TIMES[1]


def settle_unit(name: str, unit: str | None, low: float = math.nan, high: float = math.nan) -> str:
    """The unit of plain numbers from `low` to `high` that are needed as a time. Asks if nothing says it.

    `unit` is the one that the cells or --time-unit gave, if any.
    """
    if unit := unit or stated_unit(name, low >= UNIX_TIMES[0]):
        return unit
    largest = max(abs(low), abs(high))
    if is_clock_name(name) or largest > MAX_UNITLESS_TIME:
        check_seconds(largest)
        refuse_serial_days(name, low, high)
        return "s"
    if is_unix_time(low, high):
        return "s"
    refuse_serial_days(name, low, high)
    raise UsageError(
        f"nothing says that {name!r} is a time, or in which unit: give that with --time-unit "
        f"({', '.join(NANOSECONDS)}). For a duration, --time can name another column"
    )


def is_time_name(name: str) -> bool:
    """Whether the name says that this column is the time of the row."""
    return bool(_TIME_NAME.fullmatch(name.strip()))


def may_be_time_name(name: str) -> bool:
    return is_time_name(name) or bool(_ELAPSED_NAME.fullmatch(name.strip()))


def may_be_date_name(name: str) -> bool:
    return bool(_DATE_NAME.search(name))


def check_seconds(largest: float) -> None:
    """For numbers without a unit that are about to be taken as seconds."""
    if MAX_UNITLESS_TIME < abs(largest) < math.inf:
        raise UsageError(too_large_for_seconds(largest))


def too_large_for_seconds(value: float) -> str:
    advice = "give its unit, ms, us or ns, with --time-unit (time_unit)"
    return f"{value:.0f} is too large for a time in seconds: {advice}"


def refuse_serial_days(name: str, first: float, last: float) -> None:
    """For numbers about to be taken as seconds. A spreadsheet saves the dates from 1982 to 2064 as these."""
    if 30_000 <= first <= last <= 60_000 and may_be_date_name(name):
        raise UsageError(
            f"{name} holds {first:g}, like a spreadsheet's day numbers. If it is in days, give "
            "--time-unit day. If it is in seconds, give --time-unit s"
        )
