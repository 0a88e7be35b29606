"""Prints fits, and gives the exit code that they call for."""

import sys
from itertools import islice
from typing import TYPE_CHECKING

import click

from streamfit.errors import DataError
from streamfit.terminal import json_line, printable

if TYPE_CHECKING:
    from streamfit.inference.fit import Fit
    from streamfit.inference.fit_table import FitTable

_MOST_ON_A_TERMINAL = 200


def report(result: "Fit | FitTable", as_json: bool, output: str | None) -> None:
    """Prints the fits, unless their table went to standard output, and then raises if any is undefined."""
    from streamfit.inference.fit import Fit

    if output == "-":
        pass
    elif isinstance(result, Fit):
        sys.stdout.write(f"{json_line(result.to_dict()) if as_json else result}\n")
    elif as_json:
        _print_records(result)
    else:
        _print_table(result, output)
    for hint in result.subject.provenance.hints if as_json or output == "-" else ():
        click.echo(printable(hint), err=True)

    if isinstance(result, Fit):
        if result.status != "ok":
            raise DataError(f"the fit is undefined: {result.status}")
    elif not len(result):
        raise DataError("there are no rows to fit")
    elif undefined := result.is_undefined.sum():
        noun = "groups" if result.by else "y"
        raise DataError(f"{undefined:,} of {len(result.figures):,} {noun} could not be fitted")


def _print_records(table: "FitTable") -> None:
    import numpy as np

    from streamfit.views.lines import json_lines

    for rows in table.stretches():
        if callable(table.fits) and not table.has_own_rates:
            with np.errstate(all="ignore"):
                sys.stdout.buffer.write(json_lines(table.stacked(rows).to_dict(), len(rows), ("caveat",)))
        else:
            sys.stdout.write("".join(f"{json_line(table.at(row).to_dict())}\n" for row in rows.tolist()))


def _print_table(table: "FitTable", output: str | None) -> None:
    from streamfit.views.groups import FEW, group_table

    if output:
        lines = group_table(table, FEW, f"all are in {printable(output)}")
    elif len(table) > _MOST_ON_A_TERMINAL and len(table) == len(table.figures) and sys.stdout.isatty():
        lines = group_table(table, FEW, "-o fits.csv writes all, and --sort and --top choose others")
    else:
        lines = group_table(table)
    while some := list(islice(lines, 256)):
        sys.stdout.write("\n".join(some) + "\n")
