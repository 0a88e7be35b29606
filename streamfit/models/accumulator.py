"""The model that keeps every row."""

from collections.abc import Sequence
from typing import Any

from streamfit._kernel.models.accumulator import Sums
from streamfit.models.methods import ModelBase
from streamfit.options.spec import checked_spec, feature_names
from streamfit.threads import across_cores


class Accumulator(Sums, ModelBase):
    """Running sums for least squares, in constant memory.

    >>> acc = Accumulator()
    >>> acc.update_many([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
    >>> acc.slope, acc.intercept
    (0.6, 2.2)
    """

    __slots__ = ()
    late = 0

    def __init__(
        self,
        features: int | Sequence[str] = 1,
        degree: int = 1,
        *,
        target: str = "y",
        time_unit: str | None = None,
        se: str | None = None,
    ) -> None:
        self._configure(checked_spec(feature_names(features), degree, target, time_unit), se)

    def update_many(self, xs: Any, ys: Any, w: Any = None, t: Any = None) -> None:
        """Adds rows from arrays, lists or Series. With several features, xs is rows by features."""
        is_direct = w is None and t is None and self._takes_directly(xs, ys)
        if is_direct and len(xs) < 1 << 18:
            self._add_floats(xs, ys)
            return
        arrays = self._arrays(xs, ys, w, t)

        def accumulate(start: int, stop: int) -> "Accumulator":
            part: Accumulator = self._spawn()
            if is_direct:
                part._add_floats(xs[start:stop], ys[start:stop])
            else:
                for batch in arrays.batches(start, stop):
                    part.add(batch)
            return part

        total, *others = across_cores(accumulate, arrays.size, arrays.step)
        for part in others:
            total._absorb(part)
        self._absorb(total)
