"""The slope of a polynomial at the last x, which is its rate now."""

import math
from typing import TYPE_CHECKING

import numpy as np

from streamfit.batch import Column
from streamfit.time import SECOND

if TYPE_CHECKING:
    from streamfit.inference.fit import Fit


def last_slope(fit: "Fit") -> tuple[float, float]:
    """With its standard error. Coefficients about 1970 cancel badly, so the slope comes from fitted values.

    The error is NaN where too few of its digits are left.
    """
    first, last = fit.ranges[0]
    if isinstance(first, np.ndarray) or not first < last or math.isnan(fit.mse):
        return math.nan, math.nan
    design, degree = fit.design, fit.degree + fit.design.powers
    nodes = np.cos(np.linspace(0, np.pi, degree + 1))
    x = last + (nodes - 1) * (last - first) / 2
    columns = design.numeric([Column(x * SECOND, None, True) if fit.times[0] else Column(x)])
    columns[1 + design.powers :] = [Column(np.zeros_like(x))] * (len(fit.names) - 1 - design.powers)
    series = np.polynomial.Chebyshev.fit(x, fit.surface.evaluate(columns, False)[0], degree, (first, last))
    gradient = np.zeros(len(fit.terms))
    powers = np.arange(1, degree + 1)
    gradient[fit.has_intercept : fit.has_intercept + degree] = powers * last ** (powers - 1.0)
    pieces = fit.covariance * gradient * gradient[:, None]
    is_accurate = pieces.sum() > 1e-13 * np.abs(pieces).sum()
    return float(series.deriv()(last)), math.sqrt(pieces.sum()) if is_accurate else math.nan
