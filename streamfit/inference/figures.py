"""The numbers of a fit, and what they are the numbers of."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamfit.options.provenance import Provenance
from streamfit.options.solving import Solving
from streamfit.options.spec import Spec


class Subject(NamedTuple):
    """What all the fits of one table share."""

    spec: Spec
    times: tuple[bool, ...]
    """Which of the x are times."""
    solving: Solving
    provenance: Provenance
    terms: tuple[str, ...]
    method: str

    @property
    def is_line(self) -> bool:
        return len(self.spec.names) == 1 and self.spec.degree == 1 and self.method != "curve"


class Figures(NamedTuple):
    """One row as the kernel writes it or, with an array for each number, many. Times are in seconds."""

    n: Any
    missing: Any
    rank: Any
    dof: Any
    r2: Any
    adj_r2: Any
    f: Any
    mse: Any
    residual_std: Any
    total_squares: Any
    noise: Any
    centre_x: Any
    centre_y: Any
    centre_variance: Any
    vanishing_spread: Any
    mean_weight: Any
    dependence: Any
    """What became of the test for it: one of the constants of `serial`. The rest matter if it shows."""
    widening: Any
    """The greatest factor on a standard error, the intercept's aside."""
    clock: Any
    """Which x is the time; -1 for none."""
    first_time: Any
    last_time: Any
    """The mean times of the first and the last block."""
    ahead0: Any
    ahead1: Any
    ahead2: Any
    ahead3: Any
    """The variance of the series' level about the fit: a cubic in the spans from the first to the last."""
    jitter: Any
    """The variance of a reading about that level."""
    ranges: Sequence[tuple[Any, Any]]
    estimates: Sequence[Any]
    stderrs: Sequence[Any]

    @classmethod
    def of(cls, cells: Any, subject: Subject) -> "Figures":
        """A table of rows without a time leaves out the figures of dependence."""
        last = len(cells) - len(subject.terms)
        middle = last - len(subject.terms)
        first = middle - 2 * len(subject.times) - 2
        ranges = tuple(zip(cells[first:middle:2], cells[first + 1 : middle : 2], strict=True))
        rest: Any = _NO_DEPENDENCE[: _SINGLE - first]
        if rest and isinstance(cells[0], np.ndarray):
            rest = [np.broadcast_to(value, cells[0].shape) for value in rest]
        return cls._make((*cells[:first], *rest, ranges, cells[middle:last], cells[last:]))

    def row(self) -> list[Any]:
        return [
            *self[:_SINGLE],
            *(end for ends in self.ranges for end in ends),
            *self.estimates,
            *self.stderrs,
        ]

    def undefined(self, terms: int) -> "Figures":
        """The same counts and ranges, and no number that could be taken for a result."""
        kept = ("n", "missing", "rank", "total_squares", "vanishing_spread", "mean_weight")
        blank: dict[str, Any] = {name: math.nan for name in self._fields[:_SINGLE] if name not in kept}
        return self._replace(**blank, estimates=[math.nan] * terms, stderrs=[math.nan] * terms)


_SINGLE = Figures._fields.index("ranges")
_NO_DEPENDENCE = (0.0, 1.0, -1.0, *[0.0] * 7)
