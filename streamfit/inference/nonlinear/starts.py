"""Named models, and starting values for them.

Each is linear in all parameters but one or two. Those are tried on a grid, and the rest solved for each.
"""

from collections.abc import Callable

import numpy as np

from streamfit.batch import Floats
from streamfit.errors import DataError

Guess = tuple[str, dict[str, float]]  # an expression and its starting values

_MAX_EXPONENT = 20.0


def _exponential(x: Floats, y: Floats, w: Floats) -> Guess:
    first, span = x.min(), np.ptp(x)
    times = span * np.concatenate([np.geomspace(1e-4, 30, 56), -np.geomspace(1e-2, 30, 28)])
    best, a, c = _best_shape(np.exp(-(x - first) / times[:, None]), y, w, has_level=True)
    tau = times[best]
    if abs(first / tau) > _MAX_EXPONENT:  # at x = 0 the curve would be too far away to describe it from there
        shift = f"{-first:+}".removesuffix(".0")
        return f"a*exp(-(x{shift})/tau) + c", {"a": a, "tau": tau, "c": c}
    return "a*exp(-x/tau) + c", {"a": a * np.exp(first / tau), "tau": tau, "c": c}


def _power(x: Floats, y: Floats, w: Floats) -> Guess:
    if x.min() < 0:
        raise DataError(f"a power law needs x of 0 or more, but x goes down to {x.min():g}")
    powers = np.arange(-8.05, 8.1, 0.1)
    best, a, _ = _best_shape((x / x.max()) ** powers[:, None], y, w, has_level=False)
    return "a*x^b", {"a": a / x.max() ** powers[best], "b": powers[best]}


def _logistic(x: Floats, y: Floats, w: Floats) -> Guess:
    span, steepness = np.ptp(x), np.geomspace(1, 300, 10)
    beyond = span * np.array([0.1, 0.3])
    places = np.concatenate([x.min() - beyond, np.quantile(x, np.linspace(0, 1, 21)), x.max() + beyond])
    k, x0 = (axis.ravel() for axis in np.meshgrid(np.append(steepness, -steepness) / span, places))
    best, a, _ = _best_shape(1 / (1 + np.exp(-k[:, None] * (x - x0[:, None]))), y, w, has_level=False)
    return "a/(1 + exp(-k*(x - x0)))", {"a": a, "k": k[best], "x0": x0[best]}


def _best_shape(shapes: Floats, y: Floats, w: Floats, has_level: bool) -> tuple[int, float, float]:
    """The row of `shapes` that fits y best, with the factor and the level that it needs."""
    means, mean = (shapes @ w / w.sum(), y @ w / w.sum()) if has_level else (np.zeros(len(shapes)), 0.0)
    centred = shapes - means[:, None]
    products = centred @ (w * (y - mean))
    factors = products / (centred**2 @ w)
    best = int(np.argmax(np.nan_to_num(factors * products, nan=-1, posinf=-1)))
    return best, factors[best], mean - factors[best] * means[best]


NAMED: dict[str, tuple[tuple[str, ...], Callable[[Floats, Floats, Floats], Guess]]] = {
    "exponential": (("a", "tau", "c"), _exponential),
    "power": (("a", "b"), _power),
    "logistic": (("a", "k", "x0"), _logistic),
}
