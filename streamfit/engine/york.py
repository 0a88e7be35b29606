"""York's fit over spilled rows."""

import math

import numpy as np

from streamfit.batch import Batch
from streamfit.engine.descent import SAMPLE, Search
from streamfit.engine.plan import Plan
from streamfit.engine.spill import SpilledRows, Writer
from streamfit.inference.fit import Fit
from streamfit.inference.nonlinear.york import Upright, York, check_errors, york_fit
from streamfit.options.base import require

_TIE = 1e-12
_STEEP = 1e6


class CheckedWriter(Writer):
    def add(self, batch: Batch) -> None:
        check_errors(batch)
        super().add(batch)


def check_columns(planned: Plan) -> None:
    choice = planned.readings[0].layout.choice
    require(not (choice.has_many_y or choice.factors), "--method york fits one y against one x, without C()")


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
