"""`streamfit.curve`: nonlinear least squares over any source."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack, overload

import numpy as np

from streamfit.atomic import all_or_none
from streamfit.batch import Batch, Column
from streamfit.commands.listing import fits_of, has_any_fit, keyed_as_asked, listed
from streamfit.engine.descent import SAMPLE, Search, refit_each
from streamfit.engine.plan import plan
from streamfit.engine.reader import CLUSTER, Reader
from streamfit.engine.rereading import refined
from streamfit.engine.scoring import Asked, curve_errors
from streamfit.engine.spill import Spill, SpilledRows
from streamfit.engine.summing import blank_model, has_time, sum_rows
from streamfit.errors import DataError
from streamfit.inference.fit import Fit
from streamfit.inference.fit_table import FitTable
from streamfit.inference.nonlinear.curve import Function, Maker, Start, curve_maker
from streamfit.inference.nonlinear.curve_fit import Clock, CurveProblem, curve_fit
from streamfit.inference.nonlinear.linearised import since
from streamfit.inference.nonlinear.marquardt import ConvergenceError, undetermined
from streamfit.options.base import ColumnName, ColumnNames, Path, require, share_out, with_keywords
from streamfit.options.reading import Reading, ReadingKeywords
from streamfit.options.running import Running
from streamfit.options.solving import Curving, Solving
from streamfit.options.writing import Writing
from streamfit.outputs import check_outputs
from streamfit.views.picture import check_target

_GUESSED_FROM = 1000  # rows


class _Keywords(ReadingKeywords, total=False):
    x: ColumnNames | None
    y: ColumnName | None
    per: str | None
    level: float | None
    max_passes: int | None
    se: str | None
    lags: int | None
    cluster: ColumnName | None
    output: Path | None
    sort: str | None
    top: int | None
    plot: Any
    force: bool
    threads: int | None
    progress: bool


@overload
def curve(
    source: Any, model: str | Function, start: Start = None, *, by: None = None, **options: Unpack[_Keywords]
) -> Fit: ...
@overload
def curve(
    source: Any, model: str | Function, start: Start = None, *, by: ColumnNames, **options: Unpack[_Keywords]
) -> FitTable: ...
@with_keywords(Reading, Curving, Writing, Running, without=("save", "update", "scheduler", "client"))
def curve(
    source: Any,
    model: str | Function,
    start: Start = None,
    *,
    by: ColumnNames | None = None,
    **options: Unpack[_Keywords],
) -> Fit | FitTable:
    """Fits a nonlinear model to any source that `fit` takes, with the same options for reading.

    `model` is "exponential", "power", "logistic", an expression such as "a*exp(-x/tau) + c", or a function
    of x and the parameters. `start` has a value for each parameter, by name or in order.
    Returns a Fit or raises ConvergenceError. With `by` it returns a FitTable, in which a group
    that failed has the reason as its status.
    """
    request, curving, writing, running = share_out({"by": by, **options}, Reading, Curving, Writing, Running)
    require(
        writing.save is writing.update is None and not running.is_remote,
        "a curve needs its rows: it has no state or cluster",
    )
    names, make = curve_maker(model, start, len(request.x) or 1)
    if curving.cluster is not None:
        request = replace(request, labels=((CLUSTER, curving.cluster),))
    if writing.plot is not None:
        check_target(writing.plot)
    planned = plan(source, request)
    check_outputs(planned.inputs, writing.force, fits=writing.output, picture=writing.plot)
    require(
        not curving.per or any(planned.times),
        f"--per needs a time as x, but {planned.x_names[0]!r} holds plain numbers. "
        "If those are Unix times, give --time-unit",
    )
    choice = planned.readings[0].layout.choice
    require(not (choice.has_many_y or choice.factors), "a curve takes one y, and no C()")
    blank = blank_model(planned, solving=Solving.of(level=curving.level, se="classical"))
    asked = Asked.of(Solving(se=curving.se, lags=curving.lags), curving.cluster)
    reads_again = has_time(planned, blank.spec) if asked.se == "auto" else asked.se != "classical"
    with all_or_none(), Spill() as spill, Reader(planned, running, planned.once and reads_again) as reader:
        summed = sum_rows(reader, blank, spill.writer)
        rows, fit_one = summed.also.rows(), partial(_fit, names, make, curving.per or "second")
        result = refit_each(
            fits_of(summed.model), rows, fit_one, running.threads, running.progress, curving.max_passes
        )
        # Only the pass may have shown that an x is a time.
        if reads_again or (asked.se == "auto" and not planned.once and result.subject.spec.x_unit):
            if callable(model):  # which need not be safe on several threads
                reader.running = replace(running, threads=1)
            result = refined(
                result, getattr(summed.model, "keys", None), reader, partial(curve_errors, asked)
            )
        result = listed(result, writing)
        if writing.plot is not None and has_any_fit(result):
            from streamfit.commands.plot import draw

            draw(result, rows, writing.plot, running.threads)
    return keyed_as_asked(result, by)


def _fit(
    names: Sequence[str],
    make: Maker,
    per: str,
    line: Fit,
    rows: SpilledRows,
    search: Search,
) -> Fit:
    """`line` is the ordinary fit of the same rows."""
    base = line.undefined("", method="curve", terms=tuple(names))
    try:
        if rows.size < len(names):
            raise ConvergenceError(f"too few rows for {', '.join(names)}: there are only {rows.size}")
        sample = rows.sample(SAMPLE)
        clock = Clock([_earliest(rows, i) if is_time else None for i, is_time in enumerate(base.times)], per)
        few = sample.take(slice(None, None, math.ceil(sample.size / _GUESSED_FROM)))
        with np.errstate(all="ignore"):
            curve = make(clock.read(few.x), few.y.values, few.w.values if few.w else np.ones(few.size))
        return _converged(base, CurveProblem(curve, clock), rows, sample, search)
    except DataError as error:
        if not base.group:
            raise
        return base.refitted(status=str(error))


def _converged(base: Fit, problem: CurveProblem, rows: SpilledRows, sample: Batch, search: Search) -> Fit:
    curve = problem.curve
    outcome = (search if curve.is_exact else replace(search, threads=1)).run(problem, rows, sample)
    estimate = dict(
        zip(curve.names, (outcome.point.parameters if outcome else curve.start).tolist(), strict=True)
    )
    if outcome is None:
        reason = "the model or a derivative is not finite at the start, for some rows"
    elif loose := ", ".join(curve.names[i] for i in undetermined(outcome.point)):
        reason = f"the fit did not converge: from this start, the data cannot determine {loose}"
    elif outcome.failure:
        reason = f"the fit did not converge: {outcome.failure}"
    else:
        return curve_fit(base, problem, outcome.point)
    shown = ",".join(f"{name}={value:.10g}" for name, value in estimate.items())
    raise ConvergenceError(f"{reason}. The last estimate for {curve.text[:200]} was {shown}", estimate)


def _earliest(rows: SpilledRows, index: int) -> Column:
    earliest = None
    for chunk in rows.chunks(8 * SAMPLE):
        times = rows.spill.load(chunk, {}).x[index]
        least = times.take(np.array([times.values.argmin()]))
        least = times.take(np.array([since(times, least).argmin()]))
        if earliest is None or since(least, earliest)[0] < 0:
            earliest = least
    assert earliest
    return earliest
