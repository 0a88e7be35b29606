"""The model that keeps every row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamfit._kernel.sums import Sums
from streamfit.models.spec import Spec, feature_names
from streamfit.models.surface import Arrays, Surface
from streamfit.threads import across_cores


class Accumulator(Sums, Surface):
    """Running sums for least squares, in constant memory.

    >>> acc = Accumulator()
    >>> acc.update_many([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
    >>> acc.slope, acc.intercept
    (0.6, 2.2)
    """

    __slots__ = ()
    late = 0

    def __init__(
        self, features: int | Sequence[str] = 1, degree: int = 1, *, target: str = "y", time_unit: str | None = None
    ) -> None:
        self._configure(Spec(feature_names(features), degree, target, time_unit))

    def update_many(self, xs: Any, ys: Any, w: Any = None, t: Any = None) -> None:
        """Adds rows from arrays, lists or Series. With several features, xs is rows by features."""
        is_small = type(xs) is type(ys) is np.ndarray and xs.size < 1 << 18
        if is_small and w is None and t is None and self._add_floats(xs, ys):
            return
        arrays = Arrays(self.spec.names, xs, ys, w, t)

        def accumulate(start: int, stop: int) -> "Accumulator":
            part: Accumulator = self._spawn()
            for batch in arrays.batches(start, stop):
                part.add(batch)
            return part

        total, *others = across_cores(accumulate, arrays.size, arrays.step)
        for part in others:
            total._absorb(part)
        self._absorb(total)
