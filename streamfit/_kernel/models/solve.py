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
from cython.cimports.streamfit._kernel.arithmetic.record import (
    move_origin,
    pack,
    scale,
    unpack,
    vanishing_spread,
)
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
from streamfit.time import SECOND

# A row of figures, as `inference.figures.Figures` reads it. The least and greatest of each column follow,
# then each term's estimate, and then its standard error.
Head = cython.struct(
    n=double,
    missing=double,
    rank=double,
    dof=double,
    r2=double,
    adj_r2=double,
    f=double,
    mse=double,
    residual_std=double,
    total_squares=double,
    noise=double,
    centre_x=double,
    centre_y=double,
    centre_variance=double,
    vanishing_spread=double,
)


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
    units: cython.p_double
    """For each x and for y: how many of its own units make one of the results'."""
    rank = cython.declare(Py_ssize_t, visibility="readonly")
    decays: bint
    mass: double
    """The sum of the decay factors, the newest being 1."""
    effective_rows: double
    weight = cython.declare(double, visibility="readonly")
    residual_sum = cython.declare(double, visibility="readonly")
    explained_sum: double
    width = cython.declare(Py_ssize_t, visibility="readonly")
    """That of a row of figures."""

    def __init__(self, model: Model, intercept: bint, ridge: double, pickled: Any = None) -> None:
        self.model = model.spawn()
        self.shape = cython.address(self.model.shape)
        self.terms = self.shape.width - 1
        self.intercept, self.ridge = intercept, ridge
        self.factor = new_factor(self.shape)
        self.record = cython.cast(Record, malloc(3 * bytes_of(self.shape) + 8 * self.shape.inputs))
        if not self.record:
            raise MemoryError
        self.meat = nth(self.record, 1, self.shape)
        self.units = cython.cast(cython.p_double, nth(self.record, 3, self.shape))
        for j in range(self.shape.inputs):
            self.units[j] = SECOND if j < self.shape.inputs - 1 and model.times[j] else 1.0
        self.width = cython.sizeof(Head) // 8 + 2 * (self.shape.inputs + self.terms - (not intercept))
        if pickled is None:
            self.freeze(model)
        else:
            record, meat, self.decays, self.mass, self.effective_rows = pickled
            unpack(self.record, record, self.shape)
            unpack(self.meat, meat, self.shape)
        if not (self.decays or ridge):
            self.meat = cython.NULL
        self.solve()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def solve(self) -> cython.void:
        if not self.intercept:
            memset(self.factor.work, 0, self.shape.inputs * cython.sizeof(Pair))
            move_origin(self.record, self.factor.work, self.shape)
        if self.meat:
            move_origin(self.meat, origin_of(self.record), self.shape)
        self.factor.load(self.record, self.intercept)
        if self.ridge:
            self.penalise(self.ridge)
        self.rank = self.factor.rank
        self.weight = sums_of(self.record, self.shape)[0].hi
        self.split_variation(self.ridge)

    def figures(self, missing: double) -> Floats:
        row = np.empty(self.width)
        cells: double[::1] = row
        self.write(cython.address(cells[0]), missing)
        return row

    def solve_table(self, table: cython.const[double][:, ::1], figures: double[:, ::1]) -> None:
        """Solves each row of a table of accumulators like this one's model, which spoils this solution."""
        fits: bint = 8 * (table.shape[1] - 1) == bytes_of(self.shape) and figures.shape[1] == self.width
        if self.decays or not fits or table.shape[0] != figures.shape[0]:
            raise ValueError("the sums do not fit the columns")
        with cython.nogil:
            for row in range(table.shape[0]):
                copy(self.record, cython.cast(Record, cython.address(table[row, 1])), self.shape)
                if self.meat:
                    copy(self.meat, self.record, self.shape)
                self.mass = self.effective_rows = self.record.n
                self.solve()
                self.write(cython.address(figures[row, 0]), table[row, 0])

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def write(self, row: cython.p_double, missing: double) -> cython.void:
        head = cython.cast(cython.pointer[Head], row)
        head.n, head.missing, head.rank = self.record.n, missing, self.rank
        head.vanishing_spread = vanishing_spread(self.record, self.shape)
        is_defined: bint = self.rank > (1 if self.intercept and self.shape.inputs == 2 else 0)
        unless_undefined: double = 1 if is_defined and not head.vanishing_spread else NAN

        # Under decay, rows count by their factors, and the tails by the number of equal rows that is worth.
        # tr(A⁻¹B) is the degrees of freedom that the fit takes from the residuals.
        freedom: double = self.mass - (self.trace() if self.meat else self.rank)
        head.dof = freedom * (self.effective_rows / self.mass) if self.meat else freedom
        has_errors: bint = head.n > self.rank and freedom > 1e-9 * self.mass
        head.total_squares = self.residual_sum + self.explained_sum
        head.noise = unless_undefined * self.residual_sum / freedom if has_errors else NAN
        head.residual_std = sqrt(head.noise)
        head.r2 = unless_undefined * self.explained_sum / head.total_squares
        total_freedom: double = self.mass - self.intercept * (self.mass / self.effective_rows)
        head.adj_r2 = 1 - head.noise * total_freedom / head.total_squares
        slopes: double = self.rank - self.intercept
        head.f = self.explained_sum / slopes / head.noise if slopes and not self.meat else NAN
        head.mse = unless_undefined * self.residual_sum / (self.weight if self.decays else head.n)
        head.centre_x = head.centre_y = head.centre_variance = NAN
        if self.terms == 2:
            self.write_centre(head)
            head.centre_y *= unless_undefined

        ranges = cython.cast(cython.p_double, head + 1)
        for j in range(self.shape.inputs):
            unit: double = self.units[j] if head.n else NAN
            ranges[2 * j] = bounds_of(self.record, self.shape)[j].least / unit
            ranges[2 * j + 1] = bounds_of(self.record, self.shape)[j].most / unit
        self.write_terms(ranges + 2 * self.shape.inputs, unless_undefined, head.residual_std)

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
    @cython.nogil
    @cython.exceptval(check=False)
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
    @cython.nogil
    @cython.exceptval(check=False)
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
    @cython.nogil
    @cython.exceptval(check=False)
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
    @cython.nogil
    @cython.exceptval(check=False)
    def recipe(self, term: Py_ssize_t, result: Pairs) -> cython.void:
        """The multiples of the coefficients about the origin that add up to one about zero, per second."""
        origin: Pairs = origin_of(self.record)
        memset(result, 0, self.terms * cython.sizeof(Pair))
        unit: double = self.shape.shrink
        if term:
            unit *= self.units[term - 1 if self.shape.degree == 1 else 0]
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

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def write_terms(self, cells: cython.p_double, factor: double, deviation: double) -> cython.void:
        """Each estimate times `factor`, NaN where it depends on earlier terms; then each standard error."""
        recipe = cython.declare(Pair[MAX_WIDTH])
        first: Py_ssize_t = 0 if self.intercept else 1
        for term in range(first, self.terms):
            self.recipe(term, recipe)
            estimate: Pair = self.factor.apply(recipe)
            if term == 0:
                estimate = cancel(origin_of(self.record)[self.shape.inputs - 1], negated(estimate))
            is_known: bint = self.factor.pivot(term).hi != 0
            cells[term - first] = rounded(estimate) * factor if is_known else NAN
            cells[self.terms + term - 2 * first] = (
                sqrt(self.variance(recipe)) * deviation if is_known else NAN
            )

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

    def basis(self) -> tuple[Floats, float, Floats]:
        """The origin of each x and of y as two halves, the factor on a polynomial's x, and each term's recipe."""
        recipe = cython.declare(Pair[MAX_WIDTH])
        origin: Pairs = origin_of(self.record)
        recipes = np.empty((self.terms, self.terms))
        cells: double[:, ::1] = recipes
        for j in range(self.terms):
            self.recipe(j, recipe)
            for k in range(self.terms):
                cells[j, k] = recipe[k].hi
        halves = np.array([(origin[j].hi, origin[j].lo) for j in range(self.shape.inputs)])
        return halves, self.shape.shrink, recipes if self.intercept else recipes[1:, 1:]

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

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def write_centre(self, head: cython.pointer[Head]) -> cython.void:
        """For a straight line: the x where it is known best, in seconds, and its value and variance there."""
        row = cython.declare(Pair[2])
        row[0] = row[1] = exact(0)
        if self.intercept:
            row[0] = self.mean(0)
        if self.intercept and self.meat:  # where the value and the slope are uncorrelated
            recipe = cython.declare(Pair[2])
            recipe[0], recipe[1] = exact(0), exact(1)
            left = cython.declare(Pair[2])
            right = cython.declare(Pair[2])
            self.halves(recipe, left, right)
            spread: Pair = dot(left, right, 2)
            self.factor.forward(right)
            self.factor.backward(right)
            if spread.hi > 0:
                row[0] = minus(origin_of(self.record)[0], over(right[0], spread))
        head.centre_x = over(row[0], exact(self.units[0])).hi
        head.centre_y = self.factor.predict(row).hi
        head.centre_variance = self.variance(self.factor.work) * head.noise

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def mean(self, column: Py_ssize_t) -> Pair:
        sums: Pairs = sums_of(self.record, self.shape)
        return plus(origin_of(self.record)[column], over(sums[column + 1], sums[0]))

    def line_sums(self) -> tuple[list[tuple[float, float]], list[tuple[float, float]]]:
        """For a straight line: the origin's x and y, and the sums of 1, x, y, xx, xy, yy about it."""
        self.model.line_sums()
        origin: Pairs = origin_of(self.record)
        sums: Pairs = sums_of(self.record, self.shape)
        return [(origin[j].hi, origin[j].lo) for j in range(2)], [(sums[j].hi, sums[j].lo) for j in range(6)]
