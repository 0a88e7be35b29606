"""Prints fits, and gives the exit code that they call for."""

import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from streamfit.errors import DataError
from streamfit.terminal import json_line, printable

if TYPE_CHECKING:
    from streamfit.inference.fit import Fit


def report(result: "Fit | Mapping[Any, Fit]", as_json: bool) -> None:
    """Prints every fit, and then raises if any is undefined."""
    from streamfit.views.groups import group_table, in_order

    is_grouped = isinstance(result, Mapping)
    undefined = 0
    last: Fit | None = None

    def counted() -> Iterator["Fit"]:
        nonlocal undefined, last
        for last in in_order(result) if isinstance(result, Mapping) else [result]:
            undefined += last.status != "ok"
            yield last

    if as_json:
        lines = (json_line(fit.to_dict()) for fit in counted())
    else:
        lines = group_table(counted()) if is_grouped else map(str, counted())  # type: ignore[assignment]
    while some := list(islice(lines, 256)):
        sys.stdout.write("\n".join(some) + "\n")

    if last is None:
        raise DataError("there are no rows to fit")
    for hint in last.details.get("hints", []) if as_json else []:
        click.echo(printable(hint), err=True)
    if undefined and isinstance(result, Mapping):
        raise DataError(f"{undefined:,} of {len(result):,} groups could not be fitted")
    if undefined:
        raise DataError(f"the fit is undefined: {last.status}")
