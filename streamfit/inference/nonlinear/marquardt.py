"""Levenberg-Marquardt with a trust region, for a problem that is only ever seen through its sums.

A pass over the rows yields the triangular factor of [derivatives..., residual]. It holds the sum of squares
and all that a step needs, so choosing the damping costs no pass.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm

from streamfit.batch import Floats
from streamfit.errors import DataError

_EPSILON = float(np.finfo(float).eps)
_SETTLED = 1e-11  # of each parameter
_NEGLIGIBLE = 1e-4  # of a standard error
_NEAR = 0.03  # of the residuals
_DEPENDENT = 1e-13


class ConvergenceError(DataError):
    """A nonlinear fit found no answer. `estimate` is where it stopped, by parameter."""

    def __init__(self, message: str, estimate: dict[str, float] | None = None) -> None:
        super().__init__(message)
        self.estimate = estimate or {}


class Point(NamedTuple):
    parameters: Floats
    factor: Floats

    @property
    def triangle(self) -> Floats:
        return self.factor[:-1, :-1]

    @property
    def misfit(self) -> float:
        """The length of the residuals."""
        return float(norm(self.factor[:, -1]))

    @property
    def removable(self) -> Floats:
        """The part of the residuals that the linearised model can remove."""
        return self.factor[:-1, -1]


class Outcome(NamedTuple):
    point: Point
    failure: str | None


def minimise(
    linearise: Callable[[Floats], Floats | None], start: Point, rows: int, size: float, max_passes: int
) -> Outcome:
    """`linearise` makes a pass, and gives None where the model is not finite. `size` is the length of y."""
    passes = 0

    def visit(parameters: Floats) -> Point | None:
        nonlocal passes
        passes += 1
        factor = linearise(parameters)
        return None if factor is None else Point(parameters, factor)

    point, previous = start, None
    scale = _scale(point)
    radius = float(norm(scale * point.parameters)) or point.misfit
    while passes < max_passes:
        lengths = norm(point.triangle, axis=0)
        scale = np.maximum(scale, lengths)
        rounding = 4 * _EPSILON * (size + float(lengths @ abs(point.parameters)))
        newton = _step(point, _scale(point), np.inf)
        offset = float(norm(point.triangle @ newton))
        is_settled = np.all(abs(newton) <= _SETTLED * abs(point.parameters))
        if is_settled or offset <= max(rounding / np.sqrt(rows), _SETTLED / 10 * point.misfit):
            return Outcome(Point(point.parameters + newton, point.factor), None)

        is_damped = norm(scale * newton) > radius
        if previous and not is_damped and offset < _NEAR * point.misfit:
            trial = visit(_extrapolate(point, newton, *previous))
            if trial and _gain(point, trial, offset**2, rounding) > 0.25:
                point, previous = trial, (point.parameters, newton)
                continue

        step = _step(point, scale, radius) if is_damped else newton
        length, moved = float(norm(scale * step)), point.triangle @ step
        if norm(moved) <= rounding / np.sqrt(rows) / 4:
            # No step is left to try. Rounding alone may stop the search this close to the minimum.
            is_close = offset <= max(_NEGLIGIBLE * point.misfit / np.sqrt(rows), 16 * rounding)
            return Outcome(point, None if is_close else "no step improves the fit")

        promised = float(moved @ (2 * point.removable - moved))
        trial = visit(point.parameters + step)
        gain = _gain(point, trial, promised, rounding)
        if trial and is_damped and gain < 0.75:
            # A straight step leaves a curved valley. A short second one can lead back to its floor.
            corrected = visit(trial.parameters + _step(trial, scale, length / 10))
            if (better := _gain(point, corrected, promised, rounding)) > gain:
                trial, gain = corrected, better
        if gain < 0.25:
            radius = length / (4 if gain < 0 else 2)
        elif gain > 0.75:
            radius = max(radius, 2 * length)
        if trial and gain > 1e-4:
            point, previous = trial, (point.parameters, newton)
        else:
            previous = None
    return Outcome(point, f"it was still moving after {max_passes:,} passes")


def _scale(point: Point) -> Floats:
    lengths = norm(point.triangle, axis=0)
    return np.where(lengths > 0, lengths, 1)


def _extrapolate(point: Point, newton: Floats, earlier: Floats, earlier_newton: Floats) -> Floats:
    """With large residuals each step is a fixed share of the last. A secant finds where they would end."""
    change = point.triangle @ (newton - earlier_newton)
    share = float(change @ point.triangle @ newton / (change @ change))
    return (1 - share) * (point.parameters + newton) + share * (earlier + earlier_newton)


def _gain(point: Point, trial: Point | None, promised: float, rounding: float) -> float:
    """How much of the promised fall in the sum of squares came true."""
    if trial is None:
        return -1.0
    fall = (point.misfit - trial.misfit) * (point.misfit + trial.misfit)
    noise = 4 * rounding * point.misfit
    if promised < noise and abs(fall) < noise:
        # The sum of squares no longer tells the two apart, but the distance to the minimum still does.
        return 1.0 if norm(trial.removable) < norm(point.removable) else 0.0
    return fall / promised if promised > 0 else -1.0


def _step(point: Point, scale: Floats, radius: float) -> Floats:
    """The best step of the linearised model whose scaled length is about `radius` at most."""
    left, strengths, right = np.linalg.svd(point.triangle / scale)
    kept = strengths > (_DEPENDENT * strengths[0] if radius == np.inf else 1e-100)
    pull, squares = (strengths * (point.removable @ left))[kept], strengths[kept] ** 2
    damping = 0.0
    for _ in range(50):  # Newton's method on the reciprocal of the length, which is nearly linear
        step = pull / (squares + damping)
        length = norm(step)
        if length <= 1.1 * radius:
            break
        damping += (length / radius - 1) / np.sum((step / length) ** 2 / (squares + damping))
    return np.asarray(step @ right[kept] / scale)


def undetermined(point: Point) -> list[int]:
    """The parameters that can change, alone or together, without changing the model."""
    _, strengths, right = np.linalg.svd(point.triangle / _scale(point))
    return [
        int(i) for i in np.flatnonzero(norm(right[strengths <= _DEPENDENT * strengths[0]], axis=0) > 1e-3)
    ]
