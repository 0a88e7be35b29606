"""Whether and when a series reaches a limit, and the alert that follows. Figures are arrays of series."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamfit.options.watching import Limits

REACHES, PAST, AWAY, NO_TREND = "reaches", "already past", "moving away", "no clear trend"
TOO_FEW = "too few readings"
OUTLOOKS = (None, REACHES, PAST, AWAY, NO_TREND, TOO_FEW)

OK, SOON, BEYOND = "ok", "soon", "past"
ALERTS = (
    (None, None),
    (OK, None),
    (SOON, "below"),
    (SOON, "above"),
    (BEYOND, "below"),
    (BEYOND, "above"),
    (BEYOND, "rate_below"),
    (BEYOND, "rate_above"),
)
"""Each with the limit that it is about. Saved state holds places in this."""


@dataclass(frozen=True)
class Forecast:
    threshold: float
    status: str
    x: float = math.nan
    low: float = math.nan
    high: float = math.nan
    remaining: float = math.nan
    """From now until `x`; in seconds where x is a time."""


class Trend(NamedTuple):
    value: Any
    """The line at the present."""
    slope: Any
    """Per second where x is a time."""
    blur: Any
    """How far the slope's interval reaches to each side."""
    n: Any
    is_young: Any
    """It rests on too few readings to go by."""
    last: Any
    """The newest reading."""
    is_in_doubt: Any
    """Readings that are held may yet prove a step."""
    side: Any
    """Where the readings are: -1 below the limits, 1 above, 0 within."""


class Outlook(NamedTuple):
    status: Any
    """A place in OUTLOOKS."""
    limit: Any
    remaining: Any


def outlook_of(trend: Trend, limits: Limits) -> Outlook:
    """For the limit that is passed, else the one ahead."""
    below, above = (math.nan if limit is None else limit for limit in (limits.below, limits.above))
    heading = np.where(trend.side != 0, trend.side, trend.slope)
    limit = np.where(heading < 0, below, above)
    is_clear = np.abs(trend.slope) > trend.blur
    tests = [trend.side != 0, np.isnan(trend.slope), trend.is_young, ~is_clear, np.isnan(limit)]
    outcomes = [OUTLOOKS.index(status) for status in (PAST, None, TOO_FEW, NO_TREND, AWAY)]
    status = np.select(tests, outcomes, OUTLOOKS.index(REACHES)) * (below == below or above == above)
    remaining = (limit - trend.value) / trend.slope
    # Where the line has gone ahead of the readings, it is they that have to get there.
    remaining = np.where(remaining > 0, remaining, np.fmax((limit - trend.last) / trend.slope, 0))
    remaining[status != OUTLOOKS.index(REACHES)] = math.nan
    return Outlook(status, np.where(np.isnan(limit), np.fmin(below, above), limit), remaining)


def alerts_of(trend: Trend, outlook: Outlook, limits: Limits, per: Any, before: Any, is_stale: Any) -> Any:
    """Places in ALERTS. `per` turns a slope into a rate.

    A trend is looked at again with every reading, so it takes over twice its interval to raise an alert.
    The alert then stays until the trend speaks against it, and so does not flap.
    """
    alerts = np.full(len(before), int(limits.has_limits))
    is_blind = is_stale | trend.is_young | np.isnan(trend.blur)
    speed, caution = np.abs(trend.slope), 2 + 8 / trend.n
    is_firm = (speed > caution * trend.blur) & ~trend.is_young & ~trend.is_in_doubt
    for limit, sign, soon in ((limits.below, -1, 2), (limits.above, 1, 3)):
        if limit is not None and limits.within:
            is_ahead = outlook.limit == limit
            latest = outlook.remaining * speed / (speed - trend.blur)
            rises = (
                is_ahead & is_firm & (outlook.remaining <= limits.within) & (latest <= 1.5 * limits.within)
            )
            soonest = np.fmin(sign * (limit - trend.value) / (speed + trend.blur), outlook.remaining)
            stays = (sign * trend.slope > 0) & (soonest <= 1.2 * limits.within)
            stays |= is_ahead & (outlook.remaining <= 1.2 * limits.within)
            was_near = (before == soon) | ((before == soon + 2) & ~trend.is_in_doubt)
            alerts[rises | (was_near & stays & ~trend.is_young) | ((before == soon) & is_stale)] = soon
    for limit, sign, past in ((limits.rate_below, -1, 6), (limits.rate_above, 1, 7)):
        if limit is not None:
            excess, blur = sign * (trend.slope * per - limit), trend.blur * per
            is_far_side = is_firm & (sign * trend.slope > 0)
            rises = (excess > 0) & ~trend.is_young & ((excess > caution * blur) | is_far_side)
            stays = is_blind | (excess > -np.minimum(2 * blur, abs(limit) / 2 or math.inf))
            alerts[rises | ((before == past) & stays)] = past
    alerts[trend.side < 0], alerts[trend.side > 0] = 4, 5
    return alerts
