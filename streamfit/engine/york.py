"""York's fit over spilled rows."""

import math
from dataclasses import replace

import numpy as np

from streamfit.batch import Batch
from streamfit.engine.descent import SAMPLE, Search
from streamfit.engine.spill import SpilledRows, Writer
from streamfit.errors import UsageError
from streamfit.inference.fit import Fit
from streamfit.inference.nonlinear.york import Upright, York, check_errors, york_fit
from streamfit.options.modelling import Modelling
from streamfit.options.reading import Reading
from streamfit.options.running import Running
from streamfit.options.solving import Solving
from streamfit.options.writing import Writing

_TIE = 1e-12
_STEEP = 1e6


class CheckedWriter(Writer):
    def add(self, batch: Batch) -> None:
        check_errors(batch)
        super().add(batch)


def york_request(
    request: Reading, modelling: Modelling, solving: Solving, writing: Writing, running: Running
) -> Reading:
    """Asks for the two uncertainties too."""
    if modelling.x_error is None or modelling.y_error is None:
        raise UsageError("--method york needs --x-error and --y-error, columns of standard deviations")
    others = {
        "--degree": modelling.degree > 1,
        "--save": writing.save is not None,
        "--scheduler": running.is_remote,
        "--no-intercept": not solving.intercept,
        "--ridge": solving.ridge,
        "several -x": len(request.x) > 1,
        "--weight": request.weight,
    }
    if clashes := [name for name, is_given in others.items() if is_given]:
        raise UsageError(f"--method york does not go with {' or '.join(clashes)}")
    return replace(request, named=(("x_error", modelling.x_error), ("y_error", modelling.y_error)))


def fit_york(line: Fit, rows: SpilledRows, search: Search) -> Fit:
    """`line` is the ordinary fit, which also counts rows that lack an uncertainty."""
    counts = {"n": rows.size, "missing": line.missing + line.n - rows.size}
    base = line.undefined("", method="york", **counts)
    if rows.size < 2:
        return base.refitted(status="too few rows: a line needs 2, each with both uncertainties")
    if line.ranges[0][0] == line.ranges[0][1] and math.isnan(line.slope):
        shape = "vertical" if line.total_squares else "undetermined"
        return base.refitted(status=f"the line is {shape}: x is constant")

    sample = rows.sample(SAMPLE)
    with np.errstate(all="ignore"):
        problem = York(sample)
    upright = search.factor(Upright(problem.x_origin), rows, Upright.start)
    vertical_misfit = math.inf if upright is None else upright[-1, -1]
    for _ in range(2):
        outcome = search.run(problem, rows, sample)
        if outcome is None:
            return base.refitted(status="an uncertainty is too small beside its value to be squared")
        if outcome.point.misfit < vertical_misfit * (1 - _TIE):
            if outcome.failure:
                return base.refitted(status=f"the fit did not converge: {outcome.failure}")
            return york_fit(base, problem, outcome.point)
        if abs(
            outcome.point.parameters[1]
        ) < _STEEP * problem.scale and outcome.point.misfit < vertical_misfit * (1 + _TIE):
            return base.refitted(status="the line is undetermined: all directions fit equally well")
        problem.start = -problem.start  # a steep line may lean the other way, and no step leads there
    return base.refitted(status="the line is vertical")
