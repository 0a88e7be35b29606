"""What to read. Options left empty are worked out from the input itself."""

from dataclasses import dataclass
from typing import TypedDict

from streamfit.options.base import ColumnName, ColumnNames, Options, option, require, texts, whole
from streamfit.time import NANOSECONDS

FORMATS = ("csv", "jsonl", "json", "influx", "pairs", "parquet", "arrow", "npy", "workbook")
DATE_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class Reading(Options):
    x: tuple[str, ...] = option(
        (),
        texts,
        "What y depends on: a name, a position from 1, a dotted path or Date+Time. Repeat for several.",
        "COLUMN",
    )
    y: str | None = option(None, str, "What to explain. Two columns need neither -x nor -y.", "COLUMN")
    by: tuple[str, ...] = option((), texts, "Fit each group apart. Repeat for several.", "COLUMN")
    weight: str | None = option(None, str, "The weight of each row, as 1 / variance.", "COLUMN")
    time: str | None = option(None, str, "The time of each row, where x is not a time.", "COLUMN")

    missing: tuple[str, ...] = option((), texts, "A fill value, such as -200. Repeat for several.", "VALUE")
    skip_bad: bool = option(False, bool, "Skip and count malformed rows.")
    date_order: str | None = option(None, str, "How to read a date such as 01/02/03.", choices=DATE_ORDERS)
    time_unit: str | None = option(
        None, str, "Read a numeric x, or --time, as Unix time in this unit.", choices=NANOSECONDS
    )
    timezone: str | None = option(None, str, "The zone of times that name none.  [default: UTC]", "ZONE")
    decimal: str | None = option(None, str, "The decimal mark.  [default: detected]", choices=(".", ","))

    format: str | None = option(None, str, "The format.  [default: detected]", choices=FORMATS)
    encoding: str | None = option(None, str, "The text encoding.  [default: detected]", "NAME")
    separator: str | None = option(None, str, "A character, tab or space.  [default: detected]", "CHAR")
    header: int | None = option(
        None, whole, "The line that names the columns; 0 for none.  [default: detected]", "LINE"
    )
    sheet: str | None = option(None, str, "A workbook's sheet.  [default: first with the columns]", "NAME")
    member: str | None = option(None, str, "The files to read in a zip archive that has several.", "GLOB")

    # Set by commands, not by users
    named: tuple[tuple[str, str], ...] = ()
    """Further columns of numbers: each one's name in `Batch.named`, and which it is."""
    labels: tuple[tuple[str, str], ...] = ()
    """The same for `Batch.labels`, which are read as text."""
    keep_others: bool = False
    """Makes a label of every other column, under its own name."""

    def __post_init__(self) -> None:
        require((self.header or 0) >= 0, f"header must be a line from 1, or 0 for none, not {self.header}")

    @property
    def columns(self) -> tuple[str, ...]:
        """All that were asked for."""
        further = (column for _, column in (*self.named, *self.labels))
        asked = (*self.x, self.y, self.weight, self.time, *self.by, *further)
        return tuple(column for column in asked if column is not None)


class ReadingKeywords(TypedDict, total=False):
    """All but x, y and by, which functions spell out."""

    weight: ColumnName | None
    time: ColumnName | None
    missing: ColumnNames | float | None
    skip_bad: bool
    date_order: str | None
    time_unit: str | None
    timezone: str | None
    decimal: str | None
    format: str | None
    encoding: str | None
    separator: str | None
    header: int | None
    sheet: ColumnName | None
    member: str | None
