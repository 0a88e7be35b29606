"""The methods that every model has on top of its compiled `update`, `slope` and `predict`."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any, Self, Unpack

import numpy as np

from streamfit._kernel.models.model import Model, own_update
from streamfit._kernel.models.solve import Solution
from streamfit.arrays import (
    as_column,
    by_label,
    features_of,
    is_one_row,
    is_scalar,
    labels_of,
    named_column,
    rows_of,
    sized,
    unlabelled,
)
from streamfit.batch import Batch
from streamfit.errors import KindError, StateError, UsageError
from streamfit.inference.fit import Fit
from streamfit.inference.linear.least_squares import least_squares
from streamfit.options.base import with_keywords
from streamfit.options.solving import Solving, SolvingKeywords
from streamfit.options.spec import Spec

# Large inputs are converted this many cells at a time, so that they are never copied whole.
_CHUNK_CELLS = 1 << 18


class Arrays:
    """A user's columns, converted a stretch of rows at a time."""

    def __init__(self, names: tuple[str, ...], xs: Any, ys: Any, w: Any, t: Any) -> None:
        labels = labels_of(xs, names)
        self._names, self._is_labelled = names, labels is not None
        self._xs = [*map(sized, [xs] if labels is None else by_label(xs, labels, names))]
        if hasattr(ys, "columns") and (targets := labels_of(ys, ("y",))):
            (ys,) = by_label(ys, targets, ("y",) if len(targets) > 1 else targets)
        self._ys = unlabelled(sized(ys))
        self.size = len(self._ys)
        if w is not None and is_scalar(w) and not hasattr(w, "__next__"):
            w = np.broadcast_to(as_column([w]).values, self.size)
        self._others = [None if values is None else unlabelled(sized(values)) for values in (w, t)]
        for name, values in zip("x" * len(self._xs) + "wt", (*self._xs, *self._others), strict=True):
            if values is not None and len(values) != self.size:
                raise UsageError(f"{name} has {len(values)} rows and y has {self.size}")
        self.step = max(_CHUNK_CELLS // (len(names) + 1), 8192 if len(names) < 200 else 2048)

    def batch(self, start: int, stop: int) -> Batch:
        w, t = (
            None if values is None else as_column(rows_of(values, start, stop)) for values in self._others
        )
        xs = [rows_of(values, start, stop) for values in self._xs]
        x = list(map(named_column, self._names, xs)) if self._is_labelled else features_of(xs[0], self._names)
        return Batch(x, features_of(rows_of(self._ys, start, stop), ("y",))[0], w, t)

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        return (self.batch(first, min(first + self.step, stop)) for first in range(start, stop, self.step))


class ModelBase(Model):
    __slots__ = ()

    def __init_subclass__(cls) -> None:
        own_update(cls)

    def update_many(self, xs: Any, ys: Any, w: Any = None, t: Any = None) -> None:
        """Adds rows from arrays, lists or Series. With several features, xs is rows by features."""
        arrays = self._arrays(xs, ys, w, t)
        if arrays.size > arrays.step:  # a call that raises must change nothing
            for batch in arrays.batches(0, arrays.size):
                self.hold(batch).check()
        for batch in arrays.batches(0, arrays.size):
            self.add(batch)

    @with_keywords(Solving)
    def fit(self, **choices: Unpack[SolvingKeywords]) -> Fit:
        """Solves the sums. What is not given is as in `solving`: at first with intercept, no ridge, 95%."""
        self._check_spread()
        if self.provenance.needs_finishing:
            from streamfit.models.finishing import finished

            return finished(self, self.solving.changed(**choices))  # type: ignore[no-any-return]
        return least_squares(self, self.solving.changed(**choices))

    def _solved(self) -> Fit:
        return self.fit()

    def _by_label(self, x: Any) -> list[Any] | None:
        """The columns or cells of an x that has labels. A model without names remembers the first."""
        spec = self.spec
        if (labels := labels_of(x, spec.names)) is None:
            return None
        chosen = by_label(x, labels, spec.names, spec.labels)
        is_new = not spec.labels and len(labels) > 1 and not set(spec.names) & set(labels)
        if is_new and all(isinstance(label, str) for label in labels):
            self.spec = replace(spec, labels=tuple(labels))
        return chosen

    def _arrays(self, xs: Any, ys: Any, w: Any, t: Any) -> Arrays:
        if (columns := self._by_label(xs)) is not None:
            xs = dict(zip(self.spec.names, columns, strict=True))
        return Arrays(self.spec.names, xs, ys, w, t)

    def _is_many(self, x: Any) -> bool:
        return not is_one_row(x, len(self.spec.names))

    def _plain_sum(self, first: int, second: int) -> float:
        """The sum about zero of two of the columns [1, x, y], worked out in exact fractions."""
        solution = Solution(self, True, 0.0)
        origin, sums = ([Fraction(hi) + Fraction(lo) for hi, lo in pairs] for pairs in solution.line_sums())
        one, x, y, xx, xy, yy = sums
        table = [[one, x, y], [x, xx, xy], [y, xy, yy]]
        a, b = ([Fraction(0), *origin][column] for column in (first, second))
        total = table[first][second] + a * table[0][second] + b * table[0][first] + a * b * one
        return float(total / 10 ** (9 * [first, second].count(1) * self.times[0]))

    @property
    def sum_w(self) -> float:
        return float(Solution(self, True, 0.0).weight)

    @property
    def sum_x(self) -> float:
        return self._plain_sum(0, 1)

    @property
    def sum_y(self) -> float:
        return self._plain_sum(0, 2)

    @property
    def sum_xx(self) -> float:
        return self._plain_sum(1, 1)

    @property
    def sum_xy(self) -> float:
        return self._plain_sum(1, 2)

    @property
    def sum_yy(self) -> float:
        return self._plain_sum(2, 2)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.spec.names)

    @property
    def target(self) -> str:
        return str(self.spec.target)

    def blank(self) -> Self:
        """An empty model with the same settings."""
        model: Self = self._spawn()
        model.provenance = self.provenance.without_counts()
        return model

    def copy(self) -> Self:
        model = self.blank()
        model._restore(self._export())
        model.provenance = self.provenance
        return model

    def merge(self, other: Self) -> None:
        """Adds the other model's rows to this one's. The other stays as it is."""
        self._check_mergeable(other)
        provenance = self.provenance.merged(other.provenance)
        self._absorb(other.copy())
        self.provenance = provenance
        self._learn_from(other.spec)

    def _learn_from(self, other: Spec) -> None:
        """Takes over the unit and the labels of merged rows, where this model knew of none."""
        if other.x_unit and not self.spec.x_unit:
            self.spec = replace(self.spec, x_unit=other.x_unit, clock=other.clock)
        if other.labels and not self.spec.labels:
            self.spec = replace(self.spec, labels=other.labels)

    def _check_mergeable(self, other: Any) -> None:
        if type(other) is not type(self):
            raise (StateError if isinstance(other, Model) else KindError)(
                f"cannot merge {type(other).__name__} into {type(self).__name__}"
            )
        if self.spec.span and not self.spec.timed:
            raise StateError(
                "models that count rows cannot be merged, as their rows have no common order; use a duration"
            )
        aspects = {"names": "columns", "target": "y", "degree": "degree", "time_unit": "time unit"}
        for field, aspect in (aspects | {"timed": "span", "span": "span"}).items():
            ours, theirs = getattr(self.spec, field), getattr(other.spec, field)
            if ours != theirs:
                raise StateError(f"cannot merge models that differ in {aspect}: {ours!r} and {theirs!r}")
        labels = self.spec.labels, other.spec.labels
        if labels[0] != labels[1] and set(labels[0]) & set(labels[1]):
            raise StateError("cannot merge models that differ in columns: {!r} and {!r}".format(*labels))
        if self.spec.x_unit and other.spec.x_unit not in (None, self.spec.x_unit):
            units = f"{self.spec.x_unit!r} and {other.spec.x_unit!r}"
            raise StateError(f"cannot merge models that differ in time unit: {units}")
        if self._settled and other._settled and self.times != other.times:
            raise StateError("cannot merge models that differ in time unit: x is a time in only one of them")

    def __add__(self, other: Self) -> Self:
        total = self.copy()
        total.merge(other)
        return total

    def __radd__(self, zero: int) -> Self:
        """Lets `sum` start from its 0."""
        return self.copy() if zero == 0 else NotImplemented

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.target} on {', '.join(self.names)}: n={self.n}>"


def reduced(model: object) -> tuple[Any, ...]:
    """A pickle holds the saved form and the public name that opens it."""
    import streamfit

    return streamfit.loads, (streamfit.dumps(model),)
