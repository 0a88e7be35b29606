# cython: infer_types=True
"""Predictions pulled toward the mean of y: by a ridge, or only where the rows cannot support them."""

from __future__ import annotations

import cython
from cython import bint, double
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.streamfit._kernel.arithmetic.closed_form import Line, line_of
from cython.cimports.streamfit._kernel.arithmetic.double_double import (
    Pair,
    Pairs,
    exact,
    minus,
    over,
    plus,
    times,
)
from cython.cimports.streamfit._kernel.arithmetic.ldl import Factor, new_factor
from cython.cimports.streamfit._kernel.arithmetic.record_layout import (
    Record,
    Shape,
    at,
    bytes_of,
    copy,
    is_line,
    origin_of,
    sums_of,
)
from cython.cimports.streamfit._kernel.models.model import Model


@cython.cfunc
@cython.exceptval(check=False)
def _centred(record: Record, column: cython.Py_ssize_t, shape: cython.pointer[Shape]) -> double:
    """A column's sum of squares about its mean."""
    sums: Pairs = sums_of(record, shape)
    square: Pair = sums[at(column, column, shape.width)]
    return max(minus(square, times(sums[column], over(sums[column], sums[0]))).hi, 0)


@cython.cfunc
@cython.exceptval(check=False)
def _spread(factor: Factor) -> double:
    """x'A⁻¹x for the row that the factor has just predicted."""
    if not factor.is_swept:
        factor.sweep()
    total: double = 0
    for j in range(factor.shape.width - 1):
        pivot: double = factor.cells[at(j, j, factor.shape.width)].hi
        total += factor.leads[j].hi * factor.leads[j].hi / pivot if pivot else 0
    return total


@cython.cfunc
@cython.exceptval(check=False)
def _explained(factor: Factor) -> double:
    factor.solve()
    y = factor.shape.width - 1
    total: double = 0
    for j in range(1, y):
        total += factor.pivot(j).hi * factor.cells[at(j, y, y + 1)].hi ** 2
    return total


class Shrinkage:
    """For one model. Its owner clears `is_current` whenever the model has changed."""

    if not cython.compiled:  # for type checkers, which do not read shrinkage.pxd
        is_current: bool

    def __init__(self, model: Model) -> None:
        self.model, self.factor = model, new_factor(cython.address(model.shape))
        self.penalised = cython.cast(Record, malloc(bytes_of(cython.address(model.shape))))
        if not self.penalised:
            raise MemoryError

    def __dealloc__(self) -> None:
        free(self.penalised)

    def ridge(self, penalty: double) -> Factor:
        if not self.is_current:
            self.load(penalty * self.model.newest(), False)
        return self.factor

    def load(self, penalty: double, standardised: bint) -> cython.void:
        """With `standardised`, each feature's penalty is that share of its own sum of squares."""
        shape = cython.address(self.model.shape)
        record: Record = self.model.current()
        copy(self.penalised, record, shape)
        for j in range(1, shape.width - 1 if record.n > 0 else 0):
            square: Pairs = sums_of(self.penalised, shape) + at(j, j, shape.width)
            square[0] = plus(
                square[0], exact(penalty * _centred(record, j, shape) if standardised else penalty)
            )
        self.factor.load(self.penalised, True)
        self.is_current = True

    def guarded(self, row: Pairs, plain: double) -> double:
        """`plain` is the model's prediction for this row, just made. It stands unless the row's leverage is
        over 1 and its standard error is large beside both y's spread and its own distance from the mean.
        """
        model: Model = self.model
        shape = cython.address(model.shape)
        record: Record = model.current()
        sums: Pairs = sums_of(record, shape)
        y = shape.width - 1
        spread: double
        explained: double = 0
        if is_line(shape):
            line: Line = line_of(sums)
            explained = line.xy.hi * line.slope.hi
            run: double = minus(minus(row[0], origin_of(record)[0]), line.mean_x).hi
            spread = 1 / sums[0].hi + run * run / line.xx.hi
        else:
            spread = _spread(model.factor)
        rows: double = model.mass() / model.newest()
        leverage: double = spread * sums[0].hi / rows
        if not leverage > 1 + 1e-9:
            return plain

        mean: double = plus(origin_of(record)[shape.inputs - 1], over(sums[y], sums[0])).hi
        total: double = _centred(record, y, shape)
        left: double = total - (explained if is_line(shape) else _explained(model.factor))
        dof: double = rows - (2 if is_line(shape) else model.factor.rank)
        # The standard error counts for more while the noise itself is hardly known.
        doubt: double = (1 + 30 / (dof * dof)) ** 2 * spread * max(left, 0) / dof
        if dof > 0.5 and doubt <= max((plain - mean) ** 2 / 16, total / sums[0].hi / 4):
            return plain

        # A unit ridge on standardised features, weighed against the mean by their variances.
        if not self.is_current:
            self.load(1 / rows, True)
        change: double = self.factor.predict(row).hi - mean
        doubt = (_spread(self.factor) * sums[0].hi - 1) / rows
        return mean + change * total / (total + doubt * self.factor.pivot(y).hi) if total else mean
