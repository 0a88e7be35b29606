"""Which values of a payload are its time and its readings, where the user has not said."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from streamfit.formats.columns import Heading, OtherRecord, UnknownColumnError, time_among
from streamfit.time import is_clock_name, is_time_name

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?[iu]?\s*")


class Sample(NamedTuple):
    heading: Heading
    cells: Sequence[Sequence[str]]
    """Those of each column."""
    dialect: str | None
    labels: Collection[str]
    """Fields that the format marks as text, whatever they spell."""


def guess_time(
    sample: Sample, places: list[int], is_grouped: bool
) -> tuple[list[int], tuple[str, str] | None]:
    """The columns that tell the time, if their values behave like one; and a date that has yet to show it."""
    heading, doubted = sample.heading, None
    while True:
        named = [p for p in places if heading.kind(p) == "number" and is_clock_name(heading.names[p])]
        # Beside other numbers, `uptime` and `hours` are readings too. Not so a table's first column.
        named = [
            p
            for p in named
            if re.search("(?i)millis|micros|elapsed", heading.names[p]) or not (sample.dialect or p)
        ]
        time = time_among(heading, places) or named[:1]
        if len(time) != 1:
            return time, None if time else doubted
        name, cells = heading.names[time[0]], [cell for cell in sample.cells[time[0]] if cell.strip()]
        if heading.kind(time[0]) == "time":
            is_still = len(set(cells)) == 1 and (sample.dialect or (len(cells) > 4 and not is_grouped))
            if not (name and is_still) or is_time_name(name) or "seen" in name.lower():
                return time, None
            doubted = doubted or (name, cells[0])
        elif _counts_up(name, cells, sample.dialect, is_grouped):
            return time, None
        places = [place for place in places if place != time[0]]


def _counts_up(name: str, cells: list[str], dialect: str | None, is_grouped: bool) -> bool:
    values = [float(cell.strip().rstrip("iu")) for cell in cells if _NUMBER.fullmatch(cell)]
    if not values or max(values) > 1e8:
        return True
    falls = sum(later < earlier for earlier, later in pairwise(values))
    if dialect and not is_grouped and falls >= 2 and 4 * falls >= len(values):
        return False
    # `t` is as often a temperature. A clock that is small has just started.
    return not dialect or name.rpartition(".")[2] != "t" or values[0] in (0, 1) or values[0] >= 1000


def pair_x(heading: Heading, free: list[int], y: list[int], has_y: bool) -> list[int]:
    """The first of two delimited columns, unless that is y."""
    pair = sorted({*free, *y})
    is_pair = (
        not heading.is_keyed and len(pair) == 2 and pair[0] not in y and heading.kind(pair[0]) == "number"
    )
    return pair[:1] if is_pair and (has_y or heading.kind(pair[1]) != "text") else []


def numbers_among(sample: Sample, places: list[int]) -> list[int]:
    heading, names = sample.heading, sample.heading.names
    numbers = [place for place in places if heading.kind(place) == "number"]
    if sample.dialect in ("jsonl", "influx"):
        # Text such as an address or a version may look like a number. It is one only if there is no other.
        plain = [p for p in numbers if names[p] not in sample.labels]
        spelled = [p for p in numbers if sample.dialect == "jsonl" and _NUMBER.fullmatch(heading.examples[p])]
        numbers = plain or spelled or (numbers if len(numbers) == 1 == len(places) else [])
    if sample.dialect and not numbers:
        raise OtherRecord(f"there is no number among {', '.join(map(repr, names[:20]))}")
    rest = [place for place in places if heading.kind(place) != "time"] or places
    # Without names, a number among words may as well be part of a sentence.
    if not any(names) and len(rest) > max(1, len(numbers)) and list(heading.kinds) != ["number", "text"]:
        choices = ", ".join(str(place + 1) for place in rest[:30])
        raise UnknownColumnError(f"say which column to fit, with -y: one of {choices}")
    if not numbers and len(rest) != 1:
        raise UnknownColumnError("there is no column left to be y")
    return numbers or rest
