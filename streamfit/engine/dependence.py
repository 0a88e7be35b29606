"""`--se auto` and `serial` where the first pass's sums cannot tell: for curves, and with absorbed levels.

The residuals and the terms, made orthonormal, go to an accumulator, whose errors are then those of the fit.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from streamfit.arrays import as_column
from streamfit.batch import Batch, Column, Floats
from streamfit.inference.fit import Fit
from streamfit.inference.serial import is_serial
from streamfit.models.accumulator import Accumulator
from streamfit.options.solving import Solving

_TAKEN_OVER = ("dependence", "widening")


class Dependence:
    """`rows` gives the terms and then the residual. With `has_constant` the first term is constant."""

    def __init__(
        self, rows: Callable[[Batch], Floats], terms: int, has_constant: bool, clock: int, se: str
    ) -> None:
        self._rows, self._has_constant, self._clock = rows, has_constant, clock
        self._model = Accumulator(terms - has_constant)
        self._model.solving = Solving(intercept=has_constant, se=se)

    def add(self, batch: Batch) -> None:
        *terms, residuals = map(Column, self._rows(batch)[int(self._has_constant) :])
        time = batch.t or as_column(batch.x[self._clock], "s")
        self._model.add(Batch(terms, residuals, batch.w, time))

    def merge(self, later: Self) -> None:
        self._model.merge(later._model)

    def __getstate__(self) -> object:
        return {"_model": self._model}

    def covariance(self, fit: Fit) -> tuple[Floats | None, dict[str, Any]]:
        """That of the terms' coefficients, or None where the classical one stands; and what else changes."""
        own = self._model.fit()
        changes = {name: getattr(own.figures, name) for name in _TAKEN_OVER}
        changes["solving"] = fit.subject.solving.changed(se=own.subject.solving.se)
        if not is_serial(own.figures):
            return None, changes
        covariance = own.covariance * (fit.residual_std / own.residual_std) ** 2
        if self._has_constant:  # which as one of the orthonormal terms is not 1
            sizes = np.append(np.sqrt(fit.mean_weight * fit.n), np.ones(len(covariance) - 1))
            covariance = covariance * sizes * sizes[:, None]
        return covariance, changes | {"dof": min(own.dof, fit.dof)}
