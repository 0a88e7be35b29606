"""What chart.js draws for one series."""

import time
from typing import Any

import numpy as np

from streamfit.inference.forecast import REACHES
from streamfit.inference.snapshot import OK, Recent, Series
from streamfit.views.phrases import DAY
from streamfit.views.web.wording import legible, shortened

BAND_POINTS = 48
FARTHEST_AHEAD = 3
"""In spans of the readings, which so keep a quarter of the width."""


def chart(series: Series, recent: Recent | None, looks_ahead: bool) -> dict[str, Any]:
    fit, forecast = series.fit, series.forecast
    points = _pairs(recent.x, recent.y) if recent else []
    spikes = _pairs(recent.outlier_x, recent.outlier_y) if recent else []
    has_line = fit.status == OK and fit.has_slope
    xs = [x for x, _ in points] + list(fit.ranges[0] if has_line else ())
    start, last = min(xs, default=0.0), max(xs, default=0.0)
    # Spikes are kept for longer than readings; only the newest may widen the chart.
    spikes = [point for point in spikes if point[0] >= start or not series.is_time]
    last = max([last, *(x for x, _ in spikes)])
    now = series.now if series.is_time and series.now > last else last
    farthest = last + FARTHEST_AHEAD * (last - start)

    end = min(now, farthest)
    crossing = None
    if forecast and forecast.status == REACHES:
        crossing = [forecast.x, forecast.low, forecast.high]
        if looks_ahead:
            beyond = min(forecast.high, forecast.x + (forecast.x - now) / 2)
            end = max(end, min(beyond, farthest) if forecast.x <= farthest else 2 * last - start)

    line = []
    if has_line:
        along = np.linspace(
            fit.ranges[0][0], end if crossing else fit.ranges[0][1], BAND_POINTS * (1 if fit.is_line else 8)
        )
        line = np.column_stack([along, *series.band(along)]).tolist()

    # Seconds and their parts are drawn as a time. Hours, days and years stay the numbers that they are.
    is_clock = series.is_time and series.unit <= 1
    unit = series.unit if is_clock else 1.0
    # The time since a device was switched on has no date.
    clock = time.localtime(now * unit) if is_clock and 10 * 365 * DAY <= now * unit < 3e10 else None
    x_name = "time on the sensor's clock" if is_clock else shortened(legible(fit.names[0]), 40)
    for rows in (points, spikes, line):
        for row in rows:
            row[0] *= unit
    return {
        "x_name": f"time ({clock.tm_zone})" if clock else x_name,
        "y_name": shortened(legible(series.y), 30),
        # The words use this machine's clock, so the axis must too, wherever the browser is.
        "utc_offset": clock and clock.tm_gmtoff,
        "is_time": series.is_time,
        "is_clock": is_clock,
        "span": [start * unit, end * unit],
        "now": now * unit,
        "points": points,
        "spikes": spikes,
        "steps": [x * unit for x in recent.step_x.tolist() if start <= x <= end] if recent else [],
        "line": line,
        "limits": [limit for limit in (series.limits.below, series.limits.above) if limit is not None],
        "threshold": forecast and forecast.threshold,
        "crossing": crossing and [x * unit for x in crossing],
    }


def _pairs(x: Any, y: Any) -> list[list[float]]:
    pairs = np.column_stack([x, y])
    return list(pairs[np.isfinite(pairs).all(axis=1)].tolist())
