# cython: infer_types=True
"""One solve of a model's sums, frozen: coefficients, their variances and predictions."""

from collections.abc import Sequence
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double
from cython.cimports.libc.math import NAN, sqrt
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.streamfit._kernel.arithmetic.closed_form import least_pivot
from cython.cimports.streamfit._kernel.arithmetic.double_double import (
    Pair,
    Pairs,
    cancel,
    exact,
    minus,
    negated,
    over,
    plus,
    rounded,
    scaled,
    times,
)
from cython.cimports.streamfit._kernel.arithmetic.held_rows import MISSING, Rows
from cython.cimports.streamfit._kernel.arithmetic.ldl import Factor, add_multiple, dot, new_factor
from cython.cimports.streamfit._kernel.arithmetic.record import move_origin, pack, scale, unpack
from cython.cimports.streamfit._kernel.arithmetic.record_layout import (
    MAX_WIDTH,
    Record,
    Shape,
    at,
    bounds_of,
    bytes_of,
    copy,
    mirrored,
    nth,
    origin_of,
    sums_of,
)
from cython.cimports.streamfit._kernel.models.model import Model

from streamfit.batch import Column, Floats


@cython.final
@cython.auto_pickle(False)
@cython.cclass
class Solution:
    """Variances are in units of the residual variance.

    With A the matrix that is solved, that of the coefficients is A⁻¹. Under decay or ridge it is the
    sandwich A⁻¹BA⁻¹, where B holds the sums with squared decay factors and no penalty.
    """

    model = cython.declare(Model, visibility="readonly")
    """An empty model that knows how to read x."""
    factor: Factor
    shape: cython.pointer[Shape]
    terms: Py_ssize_t
    record: Record
    meat: Record
    intercept: bint
    ridge: double
    n = cython.declare(cython.longlong, visibility="readonly")
    rank = cython.declare(Py_ssize_t, visibility="readonly")
    decays = cython.declare(bint, visibility="readonly")
    mass = cython.declare(double, visibility="readonly")
    """The sum of the decay factors, the newest being 1."""
    effective_rows = cython.declare(double, visibility="readonly")
    weight = cython.declare(double, visibility="readonly")
    residual_sum = cython.declare(double, visibility="readonly")
    explained_sum = cython.declare(double, visibility="readonly")
    hat_trace = cython.declare(double, visibility="readonly")
    """tr(A⁻¹B): the degrees of freedom that the fit takes from the residuals."""

    def __init__(self, model: Model, intercept: bint, ridge: double, pickled: Any = None) -> None:
        self.model = model.spawn()
        self.shape = cython.address(self.model.shape)
        self.terms = self.shape.width - 1
        self.intercept, self.ridge = intercept, ridge
        self.factor = new_factor(self.shape)
        self.record = cython.cast(Record, malloc(3 * bytes_of(self.shape)))
        if not self.record:
            raise MemoryError
        self.meat = nth(self.record, 1, self.shape)
        if pickled is None:
            self.freeze(model)
        else:
            record, meat, self.decays, self.mass, self.effective_rows = pickled
            unpack(self.record, record, self.shape)
            unpack(self.meat, meat, self.shape)
        if not (self.decays or ridge):
            self.meat = cython.NULL
        if not intercept:
            memset(self.factor.work, 0, self.shape.inputs * cython.sizeof(Pair))
            move_origin(self.record, self.factor.work, self.shape)
        if self.meat:
            move_origin(self.meat, origin_of(self.record), self.shape)
        self.factor.load(self.record, intercept)
        if ridge:
            self.penalise(ridge)
        self.n = cython.cast(cython.longlong, self.record.n)
        self.rank = self.factor.rank
        self.weight = sums_of(self.record, self.shape)[0].hi
        self.split_variation(ridge)
        self.hat_trace = self.trace() if self.meat else self.rank

    def __dealloc__(self) -> None:
        free(self.record)

    def __reduce__(self) -> tuple[Any, ...]:
        records = pack(self.record, self.shape), pack(self.meat if self.meat else self.record, self.shape)
        return Solution, (
            self.model,
            self.intercept,
            self.ridge,
            (*records, self.decays, self.mass, self.effective_rows),
        )

    @cython.cfunc
    def freeze(self, model: Model) -> cython.void:
        """Copies the sums, with decay factors scaled so that a new row's is 1."""
        self.decays = model.squared() != cython.NULL
        self.mass = self.effective_rows = model.mass()
        copy(self.record, model.current(), self.shape)
        copy(self.meat, model.squared() if self.decays else self.record, self.shape)
        if self.decays and self.mass:
            unit, squares = model._decay()
            scale(self.record, 1 / unit, self.shape)
            scale(self.meat, 1 / unit**2, self.shape)
            self.effective_rows = self.mass**2 / cython.cast(double, squares)
            self.mass /= unit

    @cython.cfunc
    def penalise(self, ridge: double) -> cython.void:
        """Factors the sums again with `ridge` times each squared coefficient but the intercept added."""
        recipe = cython.declare(Pair[MAX_WIDTH])
        penalised: Record = nth(self.record, 2, self.shape)
        copy(penalised, self.record, self.shape)
        for term in range(1, self.terms if self.record.n > 0 else 0):
            self.recipe(term, recipe)
            for j in range(self.terms):
                if recipe[j].hi:
                    row: Pairs = sums_of(penalised, self.shape) + at(j, j, self.shape.width)
                    add_multiple(row, scaled(recipe[j], ridge), recipe + j, self.terms - j)
        self.factor.load(penalised, self.intercept)

    @cython.cfunc
    def split_variation(self, ridge: double) -> cython.void:
        recipe = cython.declare(Pair[MAX_WIDTH])
        sums: Pairs = sums_of(self.record, self.shape)
        total: Pair = sums[at(self.terms, self.terms, self.shape.width)]
        if self.intercept and self.weight > 0:
            total = cancel(total, times(sums[self.terms], over(sums[self.terms], sums[0])))
        residual: Pair = self.factor.pivot(self.terms)
        for term in range(1, self.terms if ridge else 0):
            self.recipe(term, recipe)
            estimate: Pair = self.factor.apply(recipe)
            residual = minus(residual, scaled(times(estimate, estimate), ridge))
        self.residual_sum = max(residual.hi, 0)
        self.explained_sum = max(cancel(total, residual).hi, 0)

    @cython.cfunc
    def trace(self) -> double:
        column = cython.declare(Pair[MAX_WIDTH])
        sums: Pairs = sums_of(self.meat, self.shape)
        total: Pair = exact(0)
        for j in range(self.terms):
            has_faded: bint = self.decays and sums[at(j, j, self.shape.width)].hi < least_pivot()
            if has_faded and self.factor.pivot(j).hi:
                return NAN
            for k in range(self.terms):
                column[k] = sums[mirrored(j, k, self.shape.width)]
            self.factor.forward(column)
            self.factor.backward(column)
            total = plus(total, column[j])
        return total.hi

    @cython.cfunc
    def recipe(self, term: Py_ssize_t, result: Pairs) -> cython.void:
        """The multiples of the coefficients about the origin that add up to one about zero, per second."""
        origin: Pairs = origin_of(self.record)
        memset(result, 0, self.terms * cython.sizeof(Pair))
        unit: double = self.shape.shrink
        if term and self.model.times[term - 1 if self.shape.degree == 1 else 0]:
            unit *= 1e9
        result[term] = exact(1)
        if self.shape.degree == 1:
            result[term] = exact(unit)
            for j in range(1, 0 if term else self.terms):
                result[j] = negated(origin[j - 1])
            return
        for j in range(term):
            result[term] = scaled(result[term], unit)
        for j in range(term + 1, self.terms):  # the binomial theorem
            grown: Pair = times(scaled(result[j - 1], j), scaled(origin[0], -self.shape.shrink))
            result[j] = over(grown, exact(j - term))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def halves(self, recipe: Pairs, left: Pairs, right: Pairs) -> cython.void:
        """Two vectors such that one recipe's left times another's right is their covariance."""
        memcpy(left, recipe, self.terms * cython.sizeof(Pair))
        self.factor.forward(left)
        if self.meat:
            self.factor.backward(left)
        for j in range(self.terms):
            right[j] = exact(0) if self.meat else times(left[j], self.factor.pivot(j))
            for k in range(self.terms if self.meat else 0):
                cell: Pair = sums_of(self.meat, self.shape)[mirrored(j, k, self.shape.width)]
                right[j] = plus(right[j], times(cell, left[k]))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def variance(self, recipe: Pairs) -> double:
        left = cython.declare(Pair[MAX_WIDTH])
        right = cython.declare(Pair[MAX_WIDTH])
        self.halves(recipe, left, right)
        return abs(dot(left, right, self.terms).hi)

    def coefficients(self) -> tuple[list[float], list[float]]:
        """Each term's estimate, NaN where it depends on earlier ones, and the root of its variance."""
        recipe = cython.declare(Pair[MAX_WIDTH])
        estimates, spreads = [], []
        for term in range(0 if self.intercept else 1, self.terms):
            self.recipe(term, recipe)
            estimate: Pair = self.factor.apply(recipe)
            if term == 0:
                estimate = cancel(origin_of(self.record)[self.shape.inputs - 1], negated(estimate))
            is_known: bint = self.factor.pivot(term).hi != 0
            estimates.append(rounded(estimate) if is_known else NAN)
            spreads.append(sqrt(self.variance(recipe)) if is_known else NAN)
        return estimates, spreads

    def covariance(self) -> Floats:
        recipe = cython.declare(Pair[MAX_WIDTH])
        halves: double[:, :, ::1] = np.empty((self.terms, 2, 2 * self.terms))
        matrix = np.empty((self.terms, self.terms))
        cells: double[:, ::1] = matrix
        for j in range(self.terms):
            left: Pairs = cython.cast(Pairs, cython.address(halves[j, 0, 0]))
            self.recipe(j, recipe)
            self.halves(recipe, left, left + self.terms)
            for k in range(j + 1):
                right: Pairs = cython.cast(Pairs, cython.address(halves[k, 1, 0]))
                is_known: bint = self.factor.pivot(j).hi != 0 and self.factor.pivot(k).hi != 0
                cells[j, k] = cells[k, j] = dot(left, right, self.terms).hi if is_known else NAN
        return matrix if self.intercept else matrix[1:, 1:]

    def cholesky(self) -> Floats:
        """The upper triangle R, with R'R the sums of the terms and y. A dependent column's row is zero."""
        matrix = np.zeros((self.shape.width, self.shape.width))
        cells: double[:, ::1] = matrix
        for j in range(self.shape.width):
            cells[j, j] = sqrt(self.factor.pivot(j).hi)
            for k in range(j + 1, self.shape.width):
                cells[j, k] = scaled(self.factor.cells[at(j, k, self.shape.width)], cells[j, j]).hi
        return matrix if self.intercept else matrix[1:, 1:]

    def evaluate(self, x: Sequence[Column], variance: bint) -> tuple[Floats, Floats | None]:
        """The fitted values and, if asked, their variances. NaN where an x is missing."""
        columns: list[Any] = self.model._features_of(x)
        rows: Rows = Rows([*columns, columns[0], None, None], self.model.most_x)
        both = np.empty((2, rows.size))
        results: double[:, ::1] = both
        for index in range(rows.size):
            if rows.load(index) == MISSING:
                results[0, index] = results[1, index] = NAN
                continue
            results[0, index] = self.factor.predict(rows.row).hi
            if variance:
                results[1, index] = self.variance(self.factor.work)
        return both[0], both[1] if variance else None

    def ranges(self) -> tuple[tuple[float, float], ...]:
        """The least and greatest of each x, then of y. Times are in seconds."""
        ranges = []
        for j in range(self.shape.inputs):
            bounds = bounds_of(self.record, self.shape)[j]
            unit: double = 1e9 if j < self.shape.inputs - 1 and self.model.times[j] else 1
            unit = unit if self.n else NAN
            ranges.append((bounds.least / unit, bounds.most / unit))
        return tuple(ranges)

    def centre(self) -> tuple[float, float, float]:
        """For a straight line: the x where it is known best, in seconds, and its value and variance there."""
        row = cython.declare(Pair[2], [exact(0), exact(0)])
        if self.intercept:
            row[0] = self.mean(0)
        if self.intercept and self.meat:  # where the value and the slope are uncorrelated
            recipe = cython.declare(Pair[2], [exact(0), exact(1)])
            left = cython.declare(Pair[2])
            right = cython.declare(Pair[2])
            self.halves(recipe, left, right)
            spread: Pair = dot(left, right, 2)
            self.factor.forward(right)
            self.factor.backward(right)
            if spread.hi > 0:
                row[0] = minus(origin_of(self.record)[0], over(right[0], spread))
        value: double = self.factor.predict(row).hi
        unit: double = 1e9 if self.model.x_is_time else 1
        return over(row[0], exact(unit)).hi, value, self.variance(self.factor.work)

    @cython.cfunc
    def mean(self, column: Py_ssize_t) -> Pair:
        sums: Pairs = sums_of(self.record, self.shape)
        return plus(origin_of(self.record)[column], over(sums[column + 1], sums[0]))

    def line_sums(self) -> tuple[list[tuple[float, float]], list[tuple[float, float]]]:
        """For a straight line: the origin's x and y, and the sums of 1, x, y, xx, xy, yy about it."""
        self.model.line_sums()
        origin: Pairs = origin_of(self.record)
        sums: Pairs = sums_of(self.record, self.shape)
        return [(origin[j].hi, origin[j].lo) for j in range(2)], [(sums[j].hi, sums[j].lo) for j in range(6)]
