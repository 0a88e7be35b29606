"""What `fit`, `curve` and `show` do with sums: solve them, order the fits, and write their table."""

from dataclasses import replace
from typing import Any

import numpy as np

from streamfit.inference.design import design_of
from streamfit.inference.figures import Figures
from streamfit.inference.fit import Fit
from streamfit.inference.fit_table import FitTable, as_table
from streamfit.inference.linear.least_squares import least_squares
from streamfit.models.accumulator import Accumulator
from streamfit.models.finishing import finished, owner_of
from streamfit.models.groups import Groups
from streamfit.models.record_table import RecordTable
from streamfit.options.base import require
from streamfit.options.provenance import UNKNOWN
from streamfit.options.writing import Writing
from streamfit.time import is_clock_name, settle_unit

_LONGEST_STOPWATCH = 1e8  # seconds


def fits_of(model: Any, **choices: Any) -> Fit | FitTable:
    """The fits of a model or table of sums that a command made."""
    owner = owner_of(model)
    solving = owner.solving.changed(**choices)
    if isinstance(model, RecordTable) or owner.provenance.needs_finishing:
        result = finished(model, solving)
    else:
        result = model.fits(**choices) if isinstance(model, Groups) else model.fit(**choices)
    return (
        _with_unit(result) if solving.per and owner.provenance.understood and not any(owner.times) else result
    )


def _with_unit(result: Fit | FitTable) -> Fit | FitTable:
    """A rate needs the unit of a time that was read as plain numbers. Asks, if nothing says it."""
    subject, spec = result.subject, result.subject.spec
    require(design_of(spec, subject.times, subject.provenance.levels).numbers, "--per needs a time as an x")
    figures = result.figures if isinstance(result, Fit) else Figures.of(result.figures.T, subject)
    ends = np.ravel(figures.ranges[spec.clock])
    name, ends = spec.names[spec.clock], ends[~np.isnan(ends)]
    if not len(ends):
        return result
    is_guess = spec.x_unit == "s" and (is_clock_name(name) or ends.min() > _LONGEST_STOPWATCH)
    stated = None if is_guess else spec.x_unit
    unit = settle_unit(name, stated, ends.min(), ends.max())
    return replace(result, subject=subject._replace(spec=replace(spec, x_unit=unit)))


def has_any_fit(result: Fit | FitTable) -> bool:
    """A run that has none has failed, and changes no file."""
    return result.status == "ok" if isinstance(result, Fit) else not result.is_undefined.all()


def check_listing(blank: Accumulator, writing: Writing) -> None:
    """Refuses before a long pass what would be refused after it."""
    known = blank.provenance
    if (
        writing.sort
        and not known.levels
        and writing.sort.removeprefix("-").casefold() not in map(str.casefold, known.by)
    ):
        as_table(least_squares(blank, blank.solving).refitted(provenance=UNKNOWN)).listed(writing.sort)


def listed(result: Fit | FitTable, writing: Writing) -> Fit | FitTable:
    if isinstance(result, FitTable):
        result = result.listed(writing.sort, writing.top)
    if writing.output == "-" or (writing.output is not None and has_any_fit(result)):
        from streamfit.views.tables import table_writer

        table = as_table(result)
        with table_writer(writing.output) as write:
            for rows in table.stretches():
                write(table.columns(rows))
    return result


def keyed_as_asked(result: Fit | FitTable, by: Any) -> Fit | FitTable:
    """A list of one column gives keys that are tuples of one."""
    is_listed = isinstance(by, list | tuple) and len(by) == 1
    return (
        replace(result, in_tuples=True)
        if isinstance(result, FitTable) and is_listed and not result.has_y_key
        else result
    )
