"""Deming regression, for errors in both x and y: another way to solve the same sums."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Context, Decimal, localcontext
from typing import Any

import numpy as np

from streamfit._kernel.models.solve import Solution
from streamfit.batch import Column, Floats
from streamfit.inference.fit import Centre, Fit
from streamfit.time import SECOND

_WIDE = Context(prec=60, traps=[])


@dataclass(frozen=True)
class StraightLine:
    """A line given by its centre. `x_low` is what a double cannot hold of the centre's x."""

    centre: Centre
    slope: float
    slope_variance: float
    x_low: float = 0.0

    def evaluate(self, x: Sequence[Column], variance: bool) -> tuple[Floats, Floats | None]:
        unit = SECOND if x[0].is_time else 1.0
        with localcontext(_WIDE):
            middle = (Decimal(self.centre.x) + Decimal(self.x_low)) * Decimal(unit)
            low = float(middle - Decimal(float(middle)))
        run = ((x[0].values - float(middle)) + ((0.0 if x[0].low is None else x[0].low) - low)) / unit
        return self.centre.y + self.slope * run, self.centre.variance + self.slope_variance * run * run

    def covariance(self) -> Floats:
        cross = -self.centre.x * self.slope_variance
        return np.array([[self.centre.variance - self.centre.x * cross, cross], [cross, self.slope_variance]])

    def as_fit(self, base: Fit, intercept: float, **changes: Any) -> Fit:
        return base.refitted(
            estimates=[intercept, self.slope],
            stderrs=np.sqrt(self.covariance().diagonal()).tolist(),
            surface=self,
            **{f"centre_{name}": value for name, value in self.centre._asdict().items()},
            **changes,
        )


def deming(ordinary: Fit, solution: Solution, error_ratio: float) -> Fit:
    """`error_ratio` is the variance of y's error over that of x's."""
    fit = ordinary.refitted(f=math.nan, details={**ordinary.details, "error_ratio": error_ratio})
    with localcontext(_WIDE):
        origin, sums = ([Decimal(hi) + Decimal(lo) for hi, lo in pairs] for pairs in solution.line_sums())
        weight, x, y, xx, xy, yy = sums
        unit = Decimal(10**9 if fit.times[0] else 1)
        mean_x, mean_y = (origin[0] + x / weight) / unit, origin[1] + y / weight
        xx, xy, yy = (xx - x * x / weight) / unit**2, (xy - x * y / weight) / unit, yy - y * y / weight
        if math.isnan(ordinary.slope):
            is_vertical = fit.n > 1 and yy > 0
            return fit.refitted(status="the line is vertical: x is constant") if is_vertical else fit
        stretch = Decimal(error_ratio)
        gap = yy - stretch * xx
        if ordinary.slope == 0 and gap >= -yy * Decimal("1e-28"):
            shape = "vertical" if gap > yy * Decimal("1e-28") else "undetermined"
            return fit.undefined(f"the line is {shape}: x and y are uncorrelated")
        root = (gap * gap + 4 * stretch * xy * xy).sqrt()
        slope = (gap + root) / (2 * xy) if gap > 0 else 2 * stretch * xy / (root - gap)
        if ordinary.slope == 0:
            slope = Decimal(0)
        intercept = float(mean_y - slope * mean_x)
        x_low = float(mean_x - Decimal(float(mean_x)))
        least = xy / xx
        # The analytical error of the slope is that of least squares, stretched like the slope itself.
        widening = float(slope / least if least else stretch * xx / -gap)
        excess = float((slope - least) ** 2 * xx)
        mean_square = float(xx / weight)

    slope_variance = (ordinary.terms[1].stderr * widening) ** 2
    centre = Centre(float(mean_x), float(mean_y), slope_variance * mean_square)
    line = StraightLine(centre, float(slope), slope_variance, x_low)
    growth = 1 + excess / solution.residual_sum if solution.residual_sum else 1.0
    return line.as_fit(
        fit, intercept, mse=fit.mse * growth, residual_std=fit.residual_std * math.sqrt(growth)
    )
