"""What `fit`, `curve` and `show` do with their fits: order them, and write their table."""

from dataclasses import replace
from typing import Any

from streamfit.inference.fit import Fit
from streamfit.inference.fit_table import FitTable, as_table
from streamfit.models.accumulator import Accumulator
from streamfit.options.provenance import UNKNOWN
from streamfit.options.writing import Writing
from streamfit.views.tables import check_suffix, table_writer


def check_listing(blank: Accumulator, writing: Writing, by: tuple[str, ...]) -> None:
    """Refuses before a long pass what would be refused after it."""
    check_suffix(writing.output)
    if writing.sort and writing.sort.removeprefix("-").casefold() not in map(str.casefold, by):
        as_table(blank.fit().refitted(provenance=UNKNOWN)).listed(writing.sort)


def listed(result: Fit | FitTable, writing: Writing) -> Fit | FitTable:
    if isinstance(result, FitTable):
        result = result.listed(writing.sort, writing.top)
    if writing.output is not None:
        table = as_table(result)
        with table_writer(writing.output) as write:
            for rows in table.stretches():
                write(table.columns(rows))
    return result


def keyed_as_asked(result: Fit | FitTable, by: Any) -> Fit | FitTable:
    """A list of one column gives keys that are tuples of one."""
    is_listed = isinstance(by, list | tuple) and len(by) == 1
    return replace(result, in_tuples=True) if isinstance(result, FitTable) and is_listed else result
