# cython: infer_types=True
"""One solve of a model's sums, frozen: coefficients, their variances and predictions."""

from collections.abc import Sequence
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double
from cython.cimports.libc.math import NAN, fabs, rint, sqrt
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.streamfit._kernel.arithmetic.closed_form import least_pivot
from cython.cimports.streamfit._kernel.arithmetic.dependence import (
    NOT_ASKED,
    NOT_KEPT,
    SERIAL,
    Classical,
    Finding,
    new_examiner,
)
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
from cython.cimports.streamfit._kernel.arithmetic.ldl import add_multiple, dot, new_factor
from cython.cimports.streamfit._kernel.arithmetic.record import (
    move_origin,
    scale,
    vanishing_spread,
)
from cython.cimports.streamfit._kernel.arithmetic.record_layout import (
    MAX_WIDTH,
    Record,
    at,
    bounds_of,
    bytes_of,
    copy,
    mirrored,
    nth,
    origin_of,
    sums_of,
)
from cython.cimports.streamfit._kernel.arithmetic.time_blocks import ALONG_X, BESIDE, Blocks, origins_of
from cython.cimports.streamfit._kernel.models.model import Model
from cython.cimports.streamfit._kernel.models.solve import Head, Known

from streamfit.batch import Column, Floats
from streamfit.time import SECOND


@cython.final
@cython.auto_pickle(False)
@cython.cclass
class Solution:
    """Variances are in units of the residual variance.

    With A the matrix that is solved, that of the coefficients is A⁻¹. Under decay or ridge it is the
    sandwich A⁻¹BA⁻¹, where B holds the sums with squared decay factors and no penalty. Dependence in time
    adds to B.
    """

    if not cython.compiled:  # for type checkers, which do not read solve.pxd
        meat: Record
        spare: Blocks
        examiner: Any
        weight: double

    def __init__(
        self, model: Model, intercept: bint, ridge: double, se: str = "classical", frozen: Any = None
    ) -> None:
        """`frozen` stands in for the model's rows: it is one that `solve_each` wrote."""
        self.model = model.spawn()
        self.shape = cython.address(self.model.shape)
        self.terms = self.shape.width - 1
        self.intercept, self.ridge = intercept, ridge
        self.factor = new_factor(self.shape)
        self.is_asked, self.is_forced = se in ("auto", "serial"), se == "serial"
        self.frozen_width = (2 * bytes_of(self.shape) + cython.sizeof(Known)) // 8
        size: Py_ssize_t = 8 * (self.frozen_width + self.shape.inputs) + bytes_of(self.shape)
        self.record = cython.cast(Record, malloc(size))
        if not self.record:
            raise MemoryError
        self.known = cython.cast(cython.pointer[Known], nth(self.record, 2, self.shape))
        self.units = cython.cast(cython.p_double, nth(cython.cast(Record, self.known + 1), 1, self.shape))
        for j in range(self.shape.inputs):
            self.units[j] = SECOND if j < self.shape.inputs - 1 and model.times[j] else 1.0
        self.has_finding = True
        self.width = (cython.sizeof(Head) + cython.sizeof(Finding)) // 8
        self.width += 2 * (self.shape.inputs + self.terms - (not intercept))
        if frozen is None:
            if self.is_asked and (model.blocks != cython.NULL or model.spec.span):
                self.examiner = new_examiner(self.factor)
            self.solve_model(model)
            return
        numbers: cython.const[double][::1] = frozen
        if numbers.shape[0] != self.frozen_width:
            raise ValueError("the sums do not fit the columns")
        memcpy(self.record, cython.address(numbers[0]), 8 * self.frozen_width)
        self.solve()
        if self.known.finding.dependence == SERIAL:
            self.meat = nth(self.record, 1, self.shape)

    def solve_model(self, model: Model) -> cython.void:
        blocks: Blocks = cython.NULL
        if self.examiner is not None:
            blocks = model.timeline(cython.address(self.spare), self.is_forced)
        newest: double = self.freeze(model)
        self.solve()
        self.count_freedom()
        self.examine(blocks, model.clock >= 0, newest)

    def solve(self) -> cython.void:
        self.meat = nth(self.record, 1, self.shape) if self.known.decays or self.ridge else cython.NULL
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

    def count_freedom(self) -> cython.void:
        # Under decay, rows count by their factors, and the tails by the number of equal rows that is worth.
        # tr(A⁻¹B) is the degrees of freedom that the fit takes from the residuals.
        known: cython.pointer[Known] = self.known
        known.freedom = known.mass - (self.trace() if self.meat else self.rank)
        known.dof = known.freedom * (known.effective_rows / known.mass) if self.meat else known.freedom
        slopes: double = self.rank - self.intercept
        known.f = self.explained_sum / slopes / self.noise() if slopes and not self.meat else NAN

    def noise(self) -> double:
        has_errors: bint = self.record.n > self.rank and self.known.freedom > 1e-9 * self.known.mass
        return self.residual_sum / self.known.freedom if has_errors else NAN

    def examine(self, blocks: Blocks, has_clock: bint, newest: double) -> cython.void:
        """Widens the variances as far as the residuals' dependence in time requires."""
        recipe = cython.declare(Pair[MAX_WIDTH])
        classical = cython.declare(double[MAX_WIDTH])
        known: cython.pointer[Known] = self.known
        finding: cython.pointer[Finding] = cython.address(known.finding)
        memset(finding, 0, cython.sizeof(Finding))
        finding.dependence, finding.widening, finding.clock = NOT_ASKED, 1, BESIDE
        if not (self.is_asked and self.noise() > 0):
            return
        if not blocks or (blocks.clock == ALONG_X and not self.is_forced):
            finding.dependence = NOT_KEPT if has_clock or self.is_forced else NOT_ASKED
            return
        fit: Classical = Classical(
            self.record.n,
            self.weight,
            known.mass,
            known.effective_rows,
            self.residual_sum,
            self.noise(),
            newest,
        )
        finding.dependence = self.examiner.examine(blocks, fit, self.is_forced)
        if finding.dependence != SERIAL:
            return
        first: Py_ssize_t = 1 if self.rank > self.intercept else 0
        for term in range(first, self.terms):
            self.recipe(term, recipe)
            classical[term] = self.variance(recipe)
        if not self.meat:
            self.meat = nth(self.record, 1, self.shape)
            copy(self.meat, self.record, self.shape)
        self.examiner.add_to(self.meat)
        for term in range(first, self.terms):
            self.recipe(term, recipe)
            if self.factor.pivot(term).hi:
                finding.widening = max(finding.widening, sqrt(self.variance(recipe) / classical[term]))
        self.examiner.look_ahead(finding)
        known.dof = min(known.dof, rint(self.examiner.family.freedom))
        if known.f == known.f:
            known.f = self.examiner.wald(1)
        column: Py_ssize_t = self.shape.inputs if blocks.clock == BESIDE else max(blocks.clock, 0)
        unit: double = 1e9 if blocks.clock == BESIDE else self.units[column]
        shrink: double = 1 if blocks.clock == BESIDE else self.shape.shrink
        finding.clock = BESIDE if blocks.clock == BESIDE else column
        finding.first_time = (origins_of(blocks)[column] + self.examiner.first / shrink) / unit
        finding.last_time = (origins_of(blocks)[column] + self.examiner.last / shrink) / unit

    def shorten_rows(self) -> None:
        """Leaves out the figures of dependence, where no model of a table can have any."""
        if self.has_finding and self.model.clock < 0 and not self.is_forced:
            self.has_finding = False
            self.width -= cython.sizeof(Finding) // 8

    def figures(self, missing: double) -> Floats:
        row = np.empty(self.width)
        cells: double[::1] = row
        self.write(cython.address(cells[0]), missing)
        return row

    def write(self, row: cython.p_double, missing: double) -> cython.void:
        head = cython.cast(cython.pointer[Head], row)
        head.n, head.missing, head.rank = self.record.n, missing, self.rank
        head.vanishing_spread = vanishing_spread(self.record, self.shape)
        is_defined: bint = self.rank > (1 if self.intercept and self.shape.inputs == 2 else 0)
        unless_undefined: double = 1 if is_defined and not head.vanishing_spread else NAN

        known: cython.pointer[Known] = self.known
        head.dof, head.f = known.dof, known.f * unless_undefined
        head.mean_weight = (
            1 if fabs(self.weight - known.mass) <= 1e-9 * known.mass else self.weight / known.mass
        )
        head.total_squares = self.residual_sum + self.explained_sum
        head.noise = unless_undefined * self.noise()
        head.residual_std = sqrt(head.noise)
        head.r2 = unless_undefined * self.explained_sum / head.total_squares
        total_freedom: double = known.mass - self.intercept * (known.mass / known.effective_rows)
        head.adj_r2 = 1 - head.noise * total_freedom / head.total_squares
        head.mse = unless_undefined * self.residual_sum / (self.weight if known.decays else head.n)
        head.centre_x = head.centre_y = head.centre_variance = NAN
        if self.terms == 2:
            self.write_centre(head)
            head.centre_y *= unless_undefined

        ranges = cython.cast(cython.p_double, head + 1)
        if self.has_finding:
            memcpy(ranges, cython.address(known.finding), cython.sizeof(Finding))
            ranges += cython.sizeof(Finding) // 8
        for j in range(self.shape.inputs):
            unit: double = self.units[j] if head.n else NAN
            ranges[2 * j] = bounds_of(self.record, self.shape)[j].least / unit
            ranges[2 * j + 1] = bounds_of(self.record, self.shape)[j].most / unit
        self.write_terms(ranges + 2 * self.shape.inputs, unless_undefined, head.residual_std)

    def __dealloc__(self) -> None:
        free(self.record)
        free(self.spare)

    def __reduce__(self) -> tuple[Any, ...]:
        frozen = np.frombuffer(cython.cast(cython.p_char, self.record)[: 8 * self.frozen_width])
        return Solution, (self.model, self.intercept, self.ridge, "classical", frozen)

    def freeze(self, model: Model) -> double:
        """Copies the sums, with decay factors scaled so that a new row's is 1. Tells what that was."""
        known: cython.pointer[Known] = self.known
        meat: Record = nth(self.record, 1, self.shape)
        known.decays = model.squared() != cython.NULL
        known.mass = known.effective_rows = model.mass()
        copy(self.record, model.current(), self.shape)
        copy(meat, model.squared() if known.decays else self.record, self.shape)
        newest: double = model.newest()
        if known.decays and known.mass:
            scale(self.record, 1 / newest, self.shape)
            scale(meat, 1 / (newest * newest), self.shape)
            known.effective_rows = known.mass * known.mass / model.squared_mass()
            known.mass /= newest
        return newest

    def penalise(self, ridge: double) -> cython.void:
        """Factors the sums again with `ridge` times each squared coefficient but the intercept added."""
        recipe = cython.declare(Pair[MAX_WIDTH])
        penalised: Record = cython.cast(Record, self.known + 1)
        copy(penalised, self.record, self.shape)
        for term in range(1, self.terms if self.record.n > 0 else 0):
            self.recipe(term, recipe)
            for j in range(self.terms):
                if recipe[j].hi:
                    row: Pairs = sums_of(penalised, self.shape) + at(j, j, self.shape.width)
                    add_multiple(row, scaled(recipe[j], ridge), recipe + j, self.terms - j)
        self.factor.load(penalised, self.intercept)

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

    def trace(self) -> double:
        column = cython.declare(Pair[MAX_WIDTH])
        sums: Pairs = sums_of(self.meat, self.shape)
        total: Pair = exact(0)
        for j in range(self.terms):
            has_faded: bint = self.known.decays and sums[at(j, j, self.shape.width)].hi < least_pivot()
            if has_faded and self.factor.pivot(j).hi:
                return NAN
            for k in range(self.terms):
                column[k] = sums[mirrored(j, k, self.shape.width)]
            self.factor.forward(column)
            self.factor.backward(column)
            total = plus(total, column[j])
        return total.hi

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

    def variance(self, recipe: Pairs) -> double:
        left = cython.declare(Pair[MAX_WIDTH])
        right = cython.declare(Pair[MAX_WIDTH])
        self.halves(recipe, left, right)
        return abs(dot(left, right, self.terms).hi)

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
        """The origin of each input as two halves, the factor on a polynomial's x, and each term's recipe."""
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

    def mean(self, column: Py_ssize_t) -> Pair:
        sums: Pairs = sums_of(self.record, self.shape)
        return plus(origin_of(self.record)[column], over(sums[column + 1], sums[0]))

    def line_sums(self) -> tuple[list[tuple[float, float]], list[tuple[float, float]]]:
        """For a straight line: the origin's x and y, and the sums of 1, x, y, xx, xy, yy about it."""
        self.model.line_sums()
        origin: Pairs = origin_of(self.record)
        sums: Pairs = sums_of(self.record, self.shape)
        return [(origin[j].hi, origin[j].lo) for j in range(2)], [(sums[j].hi, sums[j].lo) for j in range(6)]
