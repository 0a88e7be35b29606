"""What to read. Options left empty are worked out from the input itself."""

from dataclasses import dataclass
from typing import TypedDict

from streamfit.options.base import ColumnName, ColumnNames, Options, option, require, texts, whole
from streamfit.time import NANOSECONDS

FORMATS = ("csv", "jsonl", "json", "influx", "pairs", "parquet", "arrow", "npy", "workbook")
DATE_ORDERS = ("dmy", "mdy", "ymd")
_CELLS, _LAYOUT = "How cells are read", "The layout of a file"


def _columns(value: object) -> tuple[str, ...]:
    _refuse_values(value)
    return texts(value)


def _column(value: object) -> str:
    _refuse_values(value)
    return str(value)


def _refuse_values(value: object) -> None:
    """Each of a column's values would be looked up as a name or a position."""
    is_values = type(value).__name__ == "Series" or getattr(getattr(value, "dtype", None), "kind", "") == "f"
    require(not is_values, "columns are given by name, as in x='time', and not by their values")


def _filter(value: object) -> str:
    require(
        isinstance(value, str), f"where takes a text such as 'Year >= 1970', not a {type(value).__name__}"
    )
    return str(value)


@dataclass(frozen=True)
class Reading(Options):
    heading = "Columns and rows"

    x: tuple[str, ...] = option(
        (),
        _columns,
        "What y depends on: a name, a position from 1, a dotted path, Date+Time, an expression such as "
        "log(price), or C(column) for a term for each level. Repeat for several.",
        "COLUMN",
    )
    y: tuple[str, ...] = option(
        (),
        _columns,
        "What to explain: a column or an expression. Repeat it, or give a glob such as 'temp*', for several. "
        "Two columns need neither -x nor -y.",
        "COLUMN",
    )
    by: tuple[str, ...] = option((), _columns, "Fit each group apart. Repeat for several.", "COLUMN")
    weight: str | None = option(
        None, _column, "The weight of each row, as 1 / variance: a column or an expression.", "COLUMN"
    )
    time: str | None = option(None, _column, "The time of each row, where x is not a time.", "COLUMN")
    where: str | None = option(
        None, _filter, "Keep only rows such as \"Year >= 1970 and site == 'north'\".", "EXPR"
    )

    missing: tuple[str, ...] = option(
        (), texts, "A fill value, such as -200. Repeat for several.", "VALUE", group=_CELLS
    )
    skip_bad: bool = option(False, bool, "Skip and count malformed rows.", group=_CELLS)
    date_order: str | None = option(
        None, str, "How to read a date such as 01/02/03.", choices=DATE_ORDERS, group=_CELLS
    )
    time_unit: str | None = option(
        None,
        str,
        "Read a numeric x, or --time, as Unix time in this unit.",
        choices=NANOSECONDS,
        group=_CELLS,
    )
    timezone: str | None = option(
        None, str, "The zone of times that name none.  [default: UTC]", "ZONE", group=_CELLS
    )
    decimal: str | None = option(
        None, str, "The decimal mark.  [default: detected]", choices=(".", ","), group=_CELLS
    )

    format: str | None = option(None, str, "The format.  [default: detected]", choices=FORMATS, group=_LAYOUT)
    encoding: str | None = option(None, str, "The text encoding.  [default: detected]", "NAME", group=_LAYOUT)
    separator: str | None = option(
        None, str, "A character, tab or space.  [default: detected]", "CHAR", group=_LAYOUT
    )
    header: int | None = option(
        None,
        whole,
        "The line that names the columns; 0 for none.  [default: detected]",
        "LINE",
        group=_LAYOUT,
    )
    sheet: str | None = option(
        None, str, "A workbook's sheet.  [default: first with the columns]", "NAME", group=_LAYOUT
    )
    member: str | None = option(
        None, str, "The files to read in a zip archive that has several.", "GLOB", group=_LAYOUT
    )

    # Set by commands, not by users
    named: tuple[tuple[str, str], ...] = ()
    """Further columns of numbers: each one's name in `Batch.named`, and which it is."""
    labels: tuple[tuple[str, str], ...] = ()
    """The same for `Batch.labels`, which are read as text."""
    keep_others: bool = False
    """Makes a label of every other column, under its own name."""
    may_lack: tuple[str, ...] = ()
    """Which of "weight", "y" and "x" an input may be without. Of x and y, the other then stands in."""
    needs_time: bool = False
    """Where no x is a time and `time` is not given, a column that plainly is the time serves as that."""

    def __post_init__(self) -> None:
        if not isinstance(self.y, tuple):
            object.__setattr__(self, "y", () if self.y is None else texts(self.y))
        require((self.header or 0) >= 0, f"header must be a line from 1, or 0 for none, not {self.header}")

    @property
    def columns(self) -> tuple[str, ...]:
        """All that were asked for, as they were typed. The filter is not among them."""
        further = (column for _, column in (*self.named, *self.labels))
        asked = (*self.x, *self.y, self.weight, self.time, *self.by, *further)
        return tuple(column for column in asked if column is not None)


class ReadingKeywords(TypedDict, total=False):
    """All but x, y and by, which functions spell out."""

    weight: ColumnName | None
    time: ColumnName | None
    where: str | None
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
