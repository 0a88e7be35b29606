"""What dependence in time adds to a fit's bands, and how to say it. A figure is a number or an array."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from streamfit._kernel.arithmetic.drift import drift_variances, passage_ends
from streamfit.batch import Column
from streamfit.inference.figures import Figures
from streamfit.inference.terms import critical_t, ratio
from streamfit.time import SECOND

if TYPE_CHECKING:
    from streamfit.inference.fit import Fit

NOT_ASKED, INDEPENDENT, TOO_FEW, NOT_KEPT, SERIAL = range(5)
"""The values of `Figures.dependence`."""

_CLASSICAL = {
    INDEPENDENT: "The residuals show no dependence in time, so the intervals are classical.",
    TOO_FEW: "There are too few distinct times to test for dependence, so the intervals are classical.",
    NOT_KEPT: "The intervals are classical, and too narrow if the residuals depend on time: "
    "some rows were saved in format 1 or came without a time, so that cannot be tested.",
}


def is_serial(figures: Figures) -> Any:
    return figures.dependence == SERIAL


def se_of(figures: Figures) -> str:
    return "serial" if is_serial(figures) else "classical"


def sentence(fit: "Fit") -> str | None:
    """Which errors the fit has, and why. None where there was no choice to make."""
    figures = fit.figures
    if not is_serial(figures):
        return _CLASSICAL.get(figures.dependence)
    factor = f"{figures.widening:,.0f}" if figures.widening >= 9.95 else f"{figures.widening:.1f}"
    is_alone = len(fit.subject.terms) - fit.has_intercept == 1
    errors = "the slope's standard error is" if fit.is_line else "the standard errors are"
    outcome = f"{errors} {'' if is_alone else 'up to '}{factor} times the classical"
    if fit.subject.solving.se == "serial":
        return f"Allowing for dependence between neighbouring residuals, {outcome}."
    return f"The residuals depend on time, so the intervals are widened: {outcome}."


def drift_variance(figures: Figures, t: Any) -> Any:
    """That of the series' level about the fit at these times. It grows beyond the rows."""
    times = np.broadcast_arrays(np.asarray(t, float), figures.last_time)[0]
    return drift_variances(_side_by_side(*_drift(figures)), times.reshape(-1)).reshape(times.shape)


def reading_variance(fit: "Fit", columns: Sequence[Column], mean_variances: Any, w: Any = 1.0) -> Any:
    """That of a new reading of weight `w` about the fit, given the variances of the fit itself."""
    figures, w = fit.figures, np.asarray(w)
    variances = mean_variances + fit.residual_std * fit.residual_std / w
    if not (is_serial(figures) and figures.clock >= 0):
        return variances
    clock = columns[int(figures.clock)]
    drift = drift_variance(figures, clock.values / SECOND if clock.is_time else clock.values)
    return np.maximum(variances, drift + figures.jitter / w)


def passage(figures: Figures, y: Any, level: float, of_reading: bool = False) -> tuple[Any, Any, Any]:
    """For a straight line: where it reaches y, and from where to where its band holds y.

    That is the band of the series' level, or else of one reading.
    """
    slope = figures.estimates[-1]
    x = figures.centre_x + ratio(y - figures.centre_y, slope)
    line = figures.centre_x, figures.centre_variance, slope, figures.stderrs[-1]
    noises = (figures.residual_std**2, figures.jitter) if of_reading else (0, 0)
    low, high = passage_ends(
        _side_by_side(*_drift(figures), *line, *noises, critical_t(figures.dof, level), x)
    )
    return (x, low, high) if np.ndim(x) else (x, float(low[0]), float(high[0]))


def _drift(figures: Figures) -> tuple[Any, ...]:
    ahead = figures.ahead0, figures.ahead1, figures.ahead2, figures.ahead3
    # Where the time is not among the x, an x does not say how far ahead it is.
    return figures.first_time * (figures.clock >= 0), figures.last_time * (figures.clock >= 0), *ahead


def _side_by_side(*figures: Any) -> Any:
    return np.stack(np.broadcast_arrays(*figures), axis=-1, dtype=float).reshape(-1, len(figures))
