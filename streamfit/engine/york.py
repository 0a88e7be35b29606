"""York's fit over spilled rows."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streamfit.batch import Batch
from streamfit.engine.descent import SAMPLE, Search
from streamfit.engine.spill import SpilledRows, Writer
from streamfit.errors import UsageError
from streamfit.inference.fit import Centre, Fit
from streamfit.inference.nonlinear.linearised import undefined
from streamfit.inference.nonlinear.york import Upright, York, check_errors, york_fit
from streamfit.options import Reading

_TIE = 1e-12
_STEEP = 1e6


class CheckedWriter(Writer):
    def add(self, batch: Batch) -> None:
        check_errors(batch)
        super().add(batch)


def york_request(request: Reading, errors: tuple[Any, Any], others: Mapping[str, bool]) -> Reading:
    """Asks for the two uncertainties too. `others` says which options that do not go with them were given."""
    if None in errors:
        raise UsageError("--method york needs --x-error and --y-error, columns of standard deviations")
    others = {**others, "several -x": len(request.x) > 1, "--weight": bool(request.weight)}
    if clashes := [name for name, is_given in others.items() if is_given]:
        raise UsageError(f"--method york does not go with {' or '.join(clashes)}")
    return replace(request, extra=tuple(map(str, errors)))


def fit_york(line: Fit, rows: SpilledRows, search: Search) -> Fit:
    """`line` is the ordinary fit, which also counts rows that lack an uncertainty."""
    counts = {"n": rows.size, "missing": line.missing + line.n - rows.size}
    names = [term.name for term in line.terms]
    base = undefined(line, names, "", method="york", centre=Centre(math.nan, math.nan, math.nan), **counts)
    if rows.size < 2:
        return base._with(status="too few rows: a line needs 2, each with both uncertainties")
    if line.ranges[0][0] == line.ranges[0][1] and math.isnan(line.slope):
        shape = "vertical" if line.total_squares else "undetermined"
        return base._with(status=f"the line is {shape}: x is constant")

    sample = rows.sample(SAMPLE)
    with np.errstate(all="ignore"):
        problem = York(sample)
    upright = search.factor(Upright(problem.x_origin), rows, Upright.start)
    vertical_misfit = math.inf if upright is None else upright[-1, -1]
    for _ in range(2):
        outcome = search.run(problem, rows, sample)
        if outcome is None:
            return base._with(status="an uncertainty is too small beside its value to be squared")
        if outcome.point.misfit < vertical_misfit * (1 - _TIE):
            if outcome.failure:
                return base._with(status=f"the fit did not converge: {outcome.failure}")
            return york_fit(base, problem, outcome.point)
        if abs(
            outcome.point.parameters[1]
        ) < _STEEP * problem.scale and outcome.point.misfit < vertical_misfit * (1 + _TIE):
            return base._with(status="the line is undetermined: all directions fit equally well")
        problem.start = -problem.start  # a steep line may lean the other way, and no step leads there
    return base._with(status="the line is vertical")
