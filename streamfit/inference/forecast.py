"""Whether and when a line reaches a threshold."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamfit.inference.fit import Fit

REACHES, PAST, AWAY, NO_TREND = "reaches", "already past", "moving away", "no clear trend"


@dataclass(frozen=True)
class Forecast:
    threshold: float
    status: str
    x: float = math.nan
    low: float = math.nan
    high: float = math.nan
    remaining: float = math.nan
    """From now until `x`."""


def forecast(fit: "Fit", threshold: float, now: float, value: float, began: float) -> Forecast:
    """`value` is the line at `now`, and `began` the series' first reading.

    A line that leads away from the threshold is past it only if the series began on the other side.
    """
    slope = fit.terms[-1]
    has_crossed = (began - threshold) * (value - threshold) <= 0
    if not (slope.low > 0 or slope.high < 0):
        # An empty tank has no trend and is still empty; noise about the threshold has crossed nothing.
        is_clear = min(abs(began - threshold), abs(value - threshold)) > 3 * fit.residual_std
        return Forecast(threshold, PAST if has_crossed and is_clear else NO_TREND)
    remaining = (threshold - value) / slope.estimate
    if remaining > 0:
        crossing = fit.solve(threshold)
        return Forecast(threshold, REACHES, crossing.x, crossing.low, crossing.high, remaining)
    return Forecast(threshold, PAST if has_crossed or now + remaining >= fit.ranges[0][0] else AWAY)
