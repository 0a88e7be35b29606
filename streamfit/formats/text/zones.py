"""Turns the readings of a local clock into UTC."""

import functools
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo

import numpy as np
from numpy.typing import NDArray

from streamfit.batch import Column, Floats
from streamfit.errors import UsageError

_DAY = 86_400
_YEAR = 366 * _DAY
# What `datetime` can hold, with room for any offset.
_EARLIEST, _LATEST = -62_135_000_000, 253_402_000_000


def find_zone(name: str) -> tzinfo:
    """A zone of the tz database, or a fixed offset such as +02:00."""
    import zoneinfo

    if name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    if match := re.fullmatch(r"(?:UTC|GMT)?([-+])([01]?\d)(?::?([0-5]\d))?", name, re.IGNORECASE):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset)
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(
            f"there is no time zone {name!r}: give a name such as Europe/Berlin, or an offset such as +02:00"
        ) from None


@functools.lru_cache(maxsize=16)
def abbreviations(name: str) -> dict[bytes, int]:
    """The minutes east of UTC that each of a zone's abbreviations has meant, such as CST in Shanghai."""
    zone = find_zone(name)
    moments = [datetime(year, month, 1, tzinfo=zone) for year in (1995, 2010, 2025) for month in (1, 7)]
    return {
        letters.lower().encode(): (moment.utcoffset() or timedelta()) // timedelta(minutes=1)
        for moment in moments
        if (letters := moment.tzname() or "").isalpha()
    }


def _offset(zone: tzinfo, moment: int) -> int:
    local = datetime.fromtimestamp(min(max(moment, _EARLIEST), _LATEST), zone)
    return int((local.utcoffset() or timedelta()).total_seconds())


@functools.lru_cache(maxsize=1024)
def _changes(zone: tzinfo, start: int) -> list[tuple[int, int]]:
    """Each moment of a year at which the offset changes, and the new offset. zoneinfo lists none."""
    changes = []
    for low in range(start, start + _YEAR, 3 * _DAY):
        high = low + 3 * _DAY
        before, after = _offset(zone, low), _offset(zone, high)
        if before != after:
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if _offset(zone, middle) == before else (low, middle)
            changes.append((high, after))
    return changes


@dataclass
class _Passage:
    """One series of rows on its way through an hour that the clock shows twice."""

    backwards: bool = False
    turned: bool = False
    time: float = np.nan
    step: float = 0
    run: int = 0
    previous_run: int = 0

    def is_second(self, time: float, shift: float) -> bool:
        step = self.time - time if self.backwards else time - self.time
        if step:
            self.step, self.previous_run, self.run = step, self.run, 0
        self.time, self.run = time, self.run + 1
        # Hourly rows never step back: one time just comes twice as often as the one before it.
        self.turned |= step < -shift / 4 or (self.step >= shift and self.run > self.previous_run > 0)
        return self.turned != self.backwards


class LocalClock:
    """Takes the rows of one input in order, since only their order tells the two passes of an hour apart."""

    def __init__(self, name: str) -> None:
        self._zone = find_zone(name)
        self._passages: dict[tuple[int, int], _Passage] = {}

    def to_utc(
        self, column: Column, local: NDArray[np.bool_] | None = None, codes: NDArray[np.int32] | None = None
    ) -> Column:
        """`local` marks the rows to convert, if not all, and `codes` gives the group of each row."""
        low = column.low if column.low is not None else np.zeros_like(column.values)
        seconds = column.values / 1e9
        known = np.isfinite(seconds) if local is None else np.isfinite(seconds) & local
        if not known.any():
            return column
        first, last = np.clip([seconds[known].min(), seconds[known].max()], _EARLIEST, _LATEST).astype(int)
        years = range((first - _DAY) // _YEAR * _YEAR, last + _DAY + 1, _YEAR)
        changes = [change for year in years for change in _changes(self._zone, year)]
        moments = np.array([moment for moment, _ in changes], dtype=np.int64)
        offsets = np.array([_offset(self._zone, years[0]), *(offset for _, offset in changes)])

        # A skipped or repeated hour has the earlier offset, unless the rows show it to be the second pass.
        spans = np.searchsorted(moments + np.maximum(offsets[:-1], offsets[1:]), seconds, "right")
        groups = np.zeros(len(seconds), np.int32) if codes is None else codes
        for span in np.flatnonzero(
            (offsets[1:] < offsets[:-1]) & (moments > first - _DAY) & (moments < last + _DAY)
        ):
            start, end = int(moments[span] + offsets[span + 1]), int(moments[span] + offsets[span])
            near = np.flatnonzero(known & (seconds >= start - 7200) & (seconds < end + 7200))
            spans[near] += self._second_pass(seconds[near], groups[near], start, end)

        shift = np.where(known, offsets[spans] * -1e9, 0)
        values = column.values + shift
        moved = values - column.values
        lost = (column.values - (values - moved)) + (shift - moved)
        return Column(values, np.where(known, low + lost, low), True)

    def _second_pass(
        self, seconds: Floats, groups: NDArray[np.int32], start: int, end: int
    ) -> NDArray[np.bool_]:
        """For rows in and around the repeated hour, whether each lies in its second pass."""
        second = []
        for time, group in zip(seconds.tolist(), groups.tolist(), strict=True):
            passage = self._passages.setdefault((start, group), _Passage())
            if start <= time < end:
                second.append(passage.is_second(time, end - start))
            else:
                passage.is_second(time, end - start)
                passage.backwards, passage.turned = time >= end, False
                second.append(False)
        return np.array(second, bool)
