"""What the user asks of an input. Fields left empty are worked out from the input itself."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from streamfit.errors import UsageError

FORMATS = ("csv", "jsonl", "json", "influx", "pairs", "parquet", "arrow", "npy", "workbook")


@dataclass(frozen=True)
class Reading:
    # Columns: a name, a position from 1, a dotted path, or `Date+Time`.
    x: tuple[str, ...] = ()
    y: str | None = None
    weight: str | None = None
    by: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()
    keep_others: bool = False
    """Reads every other column as text, after the groups."""

    # Cells
    missing: tuple[str, ...] = ()
    date_order: str | None = None
    time_unit: str | None = None
    timezone: str | None = None
    decimal: str | None = None
    skip_bad: bool = False

    # Layout
    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header: int | None = None
    """The line that names the columns, from 1; 0 where there is none."""
    sheet: str | None = None
    member: str | None = None
    """The files to read in a zip archive: a name or a glob."""


_CHOICES = {
    "date_order": ("dmy", "mdy", "ymd"),
    "time_unit": ("s", "ms", "us", "ns"),
    "decimal": (".", ","),
    "format": FORMATS,
}


def request_of(**given: Any) -> Reading:
    """A request from Python's keywords, where a column may be a number and a single one needs no list."""
    asked = {name: value for name, value in given.items() if value is not None}
    for name, value in asked.items():
        if name not in Reading.__dataclass_fields__:
            raise UsageError(f"there is no option {name!r}")
        if name in _CHOICES and value not in _CHOICES[name]:
            raise UsageError(f"{name} must be one of {', '.join(map(repr, _CHOICES[name]))}, not {value!r}")
        if name in ("x", "by", "extra", "missing"):
            is_one = isinstance(value, str) or not isinstance(value, Iterable)
            asked[name] = tuple(map(str, [value] if is_one else value))
        elif name in ("y", "weight", "timezone", "sheet"):
            asked[name] = str(value)
    return Reading(**asked)
