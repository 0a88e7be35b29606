"""York's line, for points with an uncertainty on both x and y.

It minimises the sum of (y - a - b*x)² / (σy² + b²σx²). Linearised, that is a weighted line through each
point's most likely true x, and the covariance of that line is York's own.
"""

import math
from fractions import Fraction

import numpy as np

from streamfit.batch import Batch, Column, Floats
from streamfit.errors import DataError
from streamfit.inference.fit import Centre, Fit
from streamfit.inference.linear.deming import StraightLine
from streamfit.inference.nonlinear.linearised import since
from streamfit.inference.nonlinear.marquardt import Point
from streamfit.inference.terms import ratio

_DIRECTIONS = np.tan((np.arange(180) - 89.5) * np.pi / 180)


class York:
    """The parameters are the line's height at `x_origin` over `y_origin`, and its slope."""

    workspace_rows = 4

    def __init__(self, sample: Batch) -> None:
        self.x_origin, self.y_origin = (
            column.take(np.argsort(column.values)[[sample.size // 2]]) for column in (sample.x[0], sample.y)
        )
        # The sum can have several minima, so the search starts from the best of all directions.
        few = sample.take(slice(None, None, sample.size // 1000 + 1))
        x, y = since(few.x[0], self.x_origin), since(few.y, self.y_origin)
        x_variance, y_variance = (column.values**2 for column in few.named.values())
        self.scale = float(np.sqrt((y.var() + y_variance.mean()) / (x.var() + x_variance.mean()))) or 1.0
        slopes = self.scale * _DIRECTIONS[:, None]
        weights = 1 / (y_variance + slopes**2 * x_variance)
        heights = (weights * (y - slopes * x)).sum(1, keepdims=True) / weights.sum(1, keepdims=True)
        best = np.argmin((weights * (y - slopes * x - heights) ** 2).sum(1))
        self.start = np.array([heights[best, 0], slopes[best, 0]])

    def linearised(self, batch: Batch, parameters: Floats, workspace: Floats) -> Batch:
        height, slope = parameters
        x, y = since(batch.x[0], self.x_origin), since(batch.y, self.y_origin)
        root, true_x, residual, pull = workspace[:, : batch.size]
        np.multiply(np.square(batch.named["x_error"].values, out=pull), slope, out=pull)
        np.square(batch.named["y_error"].values, out=root)
        root += np.multiply(pull, slope, out=true_x)
        np.divide(1, np.sqrt(root, out=root), out=root)  # of the weight
        np.subtract(y, np.multiply(x, slope, out=residual), out=residual)
        residual -= height
        residual *= root
        np.multiply(pull, residual, out=true_x)
        true_x *= root
        true_x += x
        true_x *= root
        return Batch([Column(root), Column(true_x)], Column(residual))

    def size(self, batch: Batch) -> float:
        spread = np.hypot(self.start[1] * batch.named["x_error"].values, batch.named["y_error"].values)
        return float(np.linalg.norm(since(batch.y, self.y_origin) / spread))


class Upright:
    """The best vertical line, which no slope describes: x = its one parameter."""

    workspace_rows = 0
    start = np.zeros(1)

    def __init__(self, origin: Column) -> None:
        self._origin = origin

    def linearised(self, batch: Batch, parameters: Floats, workspace: Floats) -> Batch:
        root = 1 / batch.named["x_error"].values
        return Batch([Column(root)], Column(since(batch.x[0], self._origin) * root))

    def size(self, batch: Batch) -> float:
        return 0.0


def york_fit(base: Fit, problem: York, point: Point) -> Fit:
    """The uncertainties are known, so the errors owe nothing to the scatter and are normal."""
    height, slope = point.parameters.tolist()
    (weight, moment, _), (_, spread, _), (_, _, misfit) = point.factor.tolist()
    x_origin, y_origin = (
        sum(Fraction(part[0]) for part in column[:2] if isinstance(part, np.ndarray))
        / Fraction(10**9 if column.is_time else 1)
        for column in (problem.x_origin, problem.y_origin)
    )
    x = x_origin + Fraction(moment / weight)
    y = y_origin + Fraction(height) + Fraction(slope) * (x - x_origin)
    centre = Centre(float(x), float(y), 1 / weight**2)
    line = StraightLine(centre, slope, ratio(1, spread**2), float(x - Fraction(centre.x)))
    mswd = misfit**2 / (base.n - 2) if base.n > 2 else math.nan
    return line.as_fit(
        base,
        float(y - Fraction(slope) * x),
        status="ok",
        mse=misfit**2 / base.n,
        residual_std=math.sqrt(mswd),
        dof=math.inf,
        details={**base.details, "mswd": mswd},
    )


def check_errors(batch: Batch) -> None:
    if any(column.is_time for column in batch.named.values()):
        raise DataError("--x-error and --y-error must name columns of numbers, not of times")
    x_error, y_error = (column.values for column in batch.named.values())
    if x_error.min(initial=1) > 0 and y_error.min(initial=1) > 0:
        return
    wrong = (np.minimum(x_error, y_error) < 0) | ((x_error == 0) & (y_error == 0))
    wrong &= np.isfinite(batch.x[0].values) & np.isfinite(batch.y.values)
    if wrong.any():
        row = wrong.argmax()
        raise DataError(
            f"the row with y = {batch.y.values[row]:.15g} has the uncertainties "
            f"{x_error[row]:g} and {y_error[row]:g}. "
            "They are standard deviations: neither can be negative, and only one can be 0"
        )
