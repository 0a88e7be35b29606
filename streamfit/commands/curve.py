"""`streamfit.curve`: nonlinear least squares over any source."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from streamfit.batch import Batch, Column
from streamfit.commands.fit import fit_model
from streamfit.engine.descent import SAMPLE, Search, refit_each
from streamfit.engine.plan import plan
from streamfit.engine.results import Columns, fits_of, keyed_as_asked
from streamfit.engine.spill import Spill, SpilledRows
from streamfit.errors import DataError, UsageError
from streamfit.inference.fit import Fit
from streamfit.inference.nonlinear.curve import Function, Maker, Start, curve_maker
from streamfit.inference.nonlinear.curve_fit import Clock, CurveProblem, curve_fit
from streamfit.inference.nonlinear.linearised import since, undefined
from streamfit.inference.nonlinear.marquardt import ConvergenceError, undetermined
from streamfit.inference.terms import SECONDS_PER
from streamfit.options import Reading, request_of
from streamfit.views.picture import check_target

_GUESSED_FROM = 1000  # rows


def curve(
    source: Any,
    model: str | Function,
    start: Start = None,
    *,
    x: Columns = None,
    y: str | int | None = None,
    by: Columns = None,
    per: str | None = None,
    level: float | None = None,
    plot: Any = None,
    max_passes: int | None = None,
    threads: int | None = None,
    progress: bool = False,
    **reading: Any,
) -> Any:
    """Fits a nonlinear model to any source that `fit` takes, with the same `reading` options.

    `model` is "exponential", "power", "logistic", an expression such as "a*exp(-x/tau) + c", or a function
    of x and the parameters. `start` has a value for each parameter, by name or in order.
    Returns a Fit or raises ConvergenceError. With `by` it returns a mapping to Fit, in which a group
    that failed has the reason as its status.
    """
    request = request_of(x=x, y=y, by=by, **reading)
    result = curve_request(source, request, model, start, per, level, plot, max_passes, threads, progress)
    return keyed_as_asked(result, by)


def curve_request(
    source: Any,
    request: Reading,
    model: str | Function,
    start: Start,
    per: str | None,
    level: float | None,
    plot: Any,
    max_passes: int | None,
    threads: int | None,
    progress: bool,
) -> Any:
    """What the function and the command share."""
    names, make = curve_maker(model, start, len(request.x) or 1)
    if per is not None and per not in SECONDS_PER:
        raise UsageError(f"per must be one of {', '.join(SECONDS_PER)}, not {per!r}")
    if plot is not None:
        check_target(plot)
    planned = plan(source, request)
    if per and not any(planned.times):
        raise UsageError(
            f"--per needs a time as x, but {planned.x_names[0]!r} holds plain numbers. "
            "If those are Unix times, give --time-unit"
        )
    with Spill() as spill:
        options = {} if level is None else {"level": level}
        sums, kept = fit_model(
            planned, options=options, threads=threads, progress=progress, also=spill.writer
        )
        fit_one = partial(_fit, names, make, per or "second")
        result = refit_each(fits_of(sums), kept.rows(), fit_one, threads, progress, max_passes)
        if plot is not None:
            from streamfit.commands.plot import draw

            draw(result, kept.rows(), plot, threads)
    return result


def _fit(
    names: Sequence[str],
    make: Maker,
    per: str,
    line: Fit,
    rows: SpilledRows,
    search: Search,
) -> Fit:
    """`line` is the ordinary fit of the same rows."""
    base = undefined(line, names, "", method="curve", centre=None, has_intercept=False)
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
        return base._with(status=str(error))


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
