"""A curve as a problem for the search, and its solution as a Fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamfit.batch import Batch, Column, Floats
from streamfit.inference.fit import Fit
from streamfit.inference.linear.least_squares import NO_ERRORS
from streamfit.inference.nonlinear.curve import Curve
from streamfit.inference.nonlinear.linearised import since
from streamfit.inference.nonlinear.marquardt import Point
from streamfit.inference.terms import ratio
from streamfit.time import SECOND, SECONDS_PER
from streamfit.views.report import moment

_BLOCK = 8192


@dataclass(frozen=True)
class Clock:
    """Turns columns into the model's x. A time counts from its origin, in units of `per`."""

    origins: Sequence[Column | None]
    per: str

    def read(self, x: Sequence[Column]) -> list[Floats]:
        return [
            since(column, origin, SECONDS_PER[self.per] * SECOND) if origin else column.values
            for column, origin in zip(x, self.origins, strict=True)
        ]


class CurveProblem:
    def __init__(self, curve: Curve, clock: Clock) -> None:
        self.curve, self.clock = curve, clock
        self.start = curve.start
        self.workspace_rows = curve.workspace_rows + 1

    def linearised(self, batch: Batch, parameters: Floats, workspace: Floats) -> Batch:
        values, *derivatives = self.curve.linearise(self.clock.read(batch.x), parameters, workspace)
        residuals = np.subtract(batch.y.values, values, out=workspace[-1, : batch.size])
        return Batch([Column(derivative) for derivative in derivatives], Column(residuals), batch.w)

    def size(self, batch: Batch) -> float:
        return math.sqrt(np.sum(batch.y.values**2 * (batch.w.values if batch.w else 1)))


@dataclass(frozen=True)
class _Surface:
    curve: Curve
    clock: Clock
    parameters: Floats
    root: Floats
    """Times its own transpose, the covariance."""

    def evaluate(self, x: Sequence[Column], variance: bool) -> tuple[Floats, Floats | None]:
        columns = self.clock.read(x)
        values, variances = np.empty((2, len(columns[0])))
        workspace = np.empty((self.curve.workspace_rows, _BLOCK))
        with np.errstate(all="ignore"):
            for start in range(0, len(values), _BLOCK):
                rows = slice(start, start + _BLOCK)
                block = [column[rows] for column in columns]
                if variance:
                    values[rows], *derivatives = self.curve.linearise(block, self.parameters, workspace)
                    variances[rows] = np.square(self.root.T @ derivatives).sum(axis=0)
                else:
                    values[rows] = self.curve.values(block, self.parameters)
        return values, variances if variance else None

    def linearised(self, batch: Batch) -> Floats:
        """A row for each derivative, and one of residuals."""
        workspace = np.empty((self.curve.workspace_rows, batch.size))
        with np.errstate(all="ignore"):
            values, *derivatives = self.curve.linearise(self.clock.read(batch.x), self.parameters, workspace)
        return np.array([*derivatives, batch.y.values - values])

    def covariance(self) -> Floats:
        return self.root @ self.root.T


def curve_fit(base: Fit, problem: CurveProblem, point: Point) -> Fit:
    """`base` has the counts, names and ranges of the same rows."""
    curve, clock = problem.curve, problem.clock
    dof = base.n - len(curve.names)
    squares = float(point.factor[-1, -1] ** 2)
    noise = squares / dof if dof else math.nan
    root = np.linalg.inv(point.triangle) * math.sqrt(noise)
    total = base.total_squares or math.nan
    details: dict[str, Any] = {**base.details, "equation": f"{base.target} = {curve.text}"}
    if not dof:
        details["caveat"] = NO_ERRORS
    meanings = []
    for index, (name, origin) in enumerate(zip(base.names, clock.origins, strict=True)):
        symbol = f"x{index + 1}" if len(base.names) > 1 else "x"
        if origin:
            details.setdefault("origin", base.ranges[index][0])
            details["per"] = clock.per
            first = "the group's first reading" if base.group else f"{moment(base.ranges[index][0])} UTC"
            meanings.append(f"{symbol} is {name} in {clock.per}s since {first}")
        elif name != symbol:
            meanings.append(f"{symbol} is {name}")
    return base.refitted(
        status="ok",
        estimates=point.parameters.tolist(),
        stderrs=np.linalg.norm(root, axis=1).tolist(),
        r2=1 - squares / total,
        adj_r2=1 - ratio(noise * (base.n - 1), total),
        mse=squares / base.n,
        residual_std=math.sqrt(noise),
        dof=dof,
        surface=_Surface(curve, clock, point.parameters, root),
        remarks=(f"In the equation, {' and '.join(meanings)}.",) * bool(meanings),
        details=details,
    )
