"""What the user asks of an input. Fields left empty are worked out from the input itself."""

from dataclasses import dataclass

FORMATS = ("csv", "jsonl", "json", "influx", "parquet", "arrow", "npy", "workbook")


@dataclass(frozen=True)
class Request:
    # Columns: a name, a position from 1, a dotted path, or `Date+Time`.
    x: tuple[str, ...] = ()
    y: str | None = None
    weight: str | None = None
    by: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()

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
    """The sheet of a workbook, or the file in a zip archive."""
