"""What curves and York's line share: distances from an origin, and the fit that has no answer."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamfit.batch import Column, Floats
from streamfit.inference.fit import Fit
from streamfit.inference.terms import make_terms


def since(column: Column, origin: Column, unit: float = 1e9) -> Floats:
    """The distance from an origin of one row, without losing a digit; for times, in `unit` nanoseconds."""
    distance = column.values - origin.values
    if column.low is not None:
        distance += column.low
    if origin.low is not None:
        distance -= origin.low
    if column.is_time:
        distance /= unit
    return distance


@dataclasses.dataclass(frozen=True)
class _Nowhere:
    terms: int

    def evaluate(self, x: Sequence[Column], variance: bool) -> tuple[Floats, Floats | None]:
        return np.full_like(x[0].values, math.nan), np.full_like(x[0].values, math.nan)

    def covariance(self) -> Floats:
        return np.full((self.terms, self.terms), math.nan)


def undefined(base: Fit, names: Sequence[str], status: str, **fields: Any) -> Fit:
    """A fit with the counts of `base` and no number that could be taken for a result."""
    nothing = [math.nan] * len(names)
    figures: dict[str, Any] = dict.fromkeys(("r2", "adj_r2", "f", "mse", "residual_std", "dof"), math.nan)
    return base._with(
        status=status,
        terms=make_terms(names, nothing, nothing, math.nan, base.level),
        surface=_Nowhere(len(names)),
        details={name: value for name, value in base.details.items() if name != "caveat"},
        **figures | fields,
    )
