"""Units of time, durations, and whether a column is a time. Columns of times hold nanoseconds since 1970."""

import math
import re
from datetime import timedelta
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

from streamfit.errors import UsageError
from streamfit.limits import MAX_UNITLESS_TIME

if TYPE_CHECKING:
    import numpy as np

Span: TypeAlias = "float | str | timedelta | np.timedelta64"

SECOND = 1e9
NANOSECONDS = {"s": SECOND, "ms": 1e6, "us": 1e3, "ns": 1.0}
"""In each unit that a column of numbers can have."""
SECONDS_PER = {"second": 1.0, "minute": 60.0, "hour": 3600.0, "day": 86400.0, "year": 365.25 * 86400}
"""In each unit that a rate can have."""

_UNITS = NANOSECONDS | {name: seconds * SECOND for name, seconds in SECONDS_PER.items()}
_UNITS["week"] = 7 * _UNITS["day"]
_SHORT = {"µs": "us", "sec": "s", "m": "minute", "min": "minute", "h": "hour", "hr": "hour"}
_SHORT |= {"d": "day", "w": "week", "y": "year"}
_PART = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*([a-zA-Zµ]+)\s*")
# A capital T alone is a temperature.
_TIME_NAME = re.compile(
    r"(.*\.)?[_@]?((?-i:t)|ts|(date.?)?time(.?stamp)?|date|epoch|unix(.?time)?)( ?[(\[].*)?", re.IGNORECASE
)
_ELAPSED_NAME = re.compile(r"x|s|ms|.*(time|sec|millis|micros|elapsed|tick|stamp|clock).*", re.IGNORECASE)
_DATE_NAME = re.compile(r"dat[eu]|time|day|ymd|yyyy|fecha|zeit|^dt$|^ts$", re.IGNORECASE)


def parse_span(span: Any) -> tuple[float, bool]:
    """A bare number is (rows, False); a duration such as "1h30min" is (nanoseconds, True)."""
    size, timed = math.nan, True
    if isinstance(span, timedelta):
        size = round(span / timedelta(microseconds=1) * NANOSECONDS["us"])
    elif getattr(getattr(span, "dtype", None), "kind", "") == "m":
        size = float(span.astype("m8[ns]").astype(float))
    elif isinstance(span, Real) or re.fullmatch(r"[\d_]+\.?\d*(e\d+)?", str(span).strip()):
        size, timed = float(str(span).replace("_", "") if isinstance(span, str) else span), False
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
    return next((name for name in reversed(SECONDS_PER) if seconds >= 2 * SECONDS_PER[name]), "second")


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
            f"{name} holds {first:g}, like a spreadsheet's day numbers. If it is in days, save it as dates, "
            "or leave out --per and durations: the slope is per day. If it is in seconds, give --time-unit s"
        )
