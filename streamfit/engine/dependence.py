"""`--se auto` and `serial` where the first pass's sums cannot tell: for curves, and with absorbed levels.

The residuals and the terms, made orthonormal, go to an accumulator, whose errors are then those of the fit.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from streamfit.batch import Batch, Column, Floats
from streamfit.inference.fit import Fit
from streamfit.inference.serial import is_serial
from streamfit.models.accumulator import Accumulator
from streamfit.options.solving import Solving

_TAKEN_OVER = (
    "dependence",
    "widening",
    "first_time",
    "last_time",
    "ahead0",
    "ahead1",
    "ahead2",
    "ahead3",
    "jitter",
)


class Dependence:
    """`rows` gives the terms and then the residual. With `has_constant` the first term is constant."""

    def __init__(
        self, rows: Callable[[Batch], Floats], terms: int, has_constant: bool, clock: int, se: str
    ) -> None:
        self._rows, self._has_constant, self._clock = rows, has_constant, clock
        self._has_own_time = False
        self._model = Accumulator(terms - has_constant)
        self._model.solving = Solving(intercept=has_constant, se=se)

    def add(self, batch: Batch) -> None:
        *terms, residuals = map(Column, self._rows(batch)[int(self._has_constant) :])
        self._has_own_time = batch.t is not None
        time = batch.t or batch.x[self._clock]
        self._model.add(Batch(terms, residuals, batch.w, time))

    def merge(self, later: Self) -> None:
        self._model.merge(later._model)
        self._has_own_time |= later._has_own_time

    def __getstate__(self) -> object:
        return vars(self) | {"_rows": None}

    def covariance(self, fit: Fit) -> tuple[Floats | None, dict[str, Any]]:
        """That of the terms' coefficients, or None where the classical one stands; and what else changes."""
        own = self._model.fit()
        changes = {name: getattr(own.figures, name) for name in _TAKEN_OVER}
        changes["solving"] = fit.subject.solving.changed(se=own.subject.solving.se)
        changes["clock"] = -1 if self._has_own_time or fit.absorbed else self._clock
        if not is_serial(own.figures):
            return None, changes
        covariance = own.covariance * (fit.residual_std / own.residual_std) ** 2
        if self._has_constant:  # which as one of the orthonormal terms is not 1
            sizes = np.append(np.sqrt(fit.mean_weight * fit.n), np.ones(len(covariance) - 1))
            covariance = covariance * sizes * sizes[:, None]
        return covariance, changes | {"dof": min(own.dof, fit.dof)}
