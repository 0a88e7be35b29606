# cython: infer_types=True
"""Tests a fit's residuals for dependence in time, and works out what that adds to its covariance.

The terms are whitened, so that each has a variance of 1 in units of the noise and they do not mix.
docs/intervals.md describes the method.
"""

from __future__ import annotations

import cython
from cython import Py_ssize_t, bint, double, p_double
from cython.cimports.libc.math import NAN, cbrt, erfc, fabs, isfinite, log, sqrt
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.libc.string import memset
from cython.cimports.streamfit._kernel.arithmetic.dependence import (
    INDEPENDENT,
    NOT_KEPT,
    SERIAL,
    TOO_FEW,
    Classical,
    Finding,
)
from cython.cimports.streamfit._kernel.arithmetic.double_double import Pair, Pairs, exact
from cython.cimports.streamfit._kernel.arithmetic.ldl import Factor, add_multiple
from cython.cimports.streamfit._kernel.arithmetic.noise_family import (
    BEND,
    KINDS,
    LEVEL,
    LOUDNESSES,
    MOST_TRENDS,
    NOTHING,
    RATE,
    WALK,
    Family,
    covariances,
    weigh,
)
from cython.cimports.streamfit._kernel.arithmetic.record_layout import (
    MAX_WIDTH,
    Record,
    at,
    mirrored,
    sums_of,
)
from cython.cimports.streamfit._kernel.arithmetic.time_blocks import (
    BESIDE,
    MOST_BLOCKS,
    MOST_CELLS,
    Blocks,
    block_at,
    origins_of,
    shift,
)

# Independent noise has this much surprise in 8.5% of fits: in two tests (Fisher's method), and in one.
TOGETHER = cython.declare(cython.const[double], 4.1)
ALONE = cython.declare(cython.const[double], 2.47)
LEAST_FREEDOM = cython.declare(cython.const[double], 4)
FADED = cython.declare(cython.const[double], 2.0**-24)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _dot(a: p_double, b: p_double, size: Py_ssize_t) -> double:
    lanes = cython.declare(double[4], [0, 0, 0, 0])
    for start in range(0, size - 3, 4):
        for k in range(4):
            lanes[k] += a[start + k] * b[start + k]
    total: double = (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])
    for k in range(size & -4, size):
        total += a[k] * b[k]
    return total


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _surprise(score: double) -> double:
    """Minus the logarithm of the chance of a greater normal score."""
    return -log(erfc(score / sqrt(2)) / 2)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _normal_score(f: double, above: double, below: double) -> double:
    """Paulson's approximation to the distribution of F."""
    a, b, root = 2 / (9 * above), 2 / (9 * below), cbrt(f)
    return ((1 - b) * root - (1 - a)) / sqrt(a + b * root * root)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _whiten(examiner: Examiner, vector: p_double, terms: Py_ssize_t) -> cython.void:
    for j in range(terms):
        cells: Pairs = examiner.factor.cells + at(j, j, terms + 1) - j
        for k in range(j + 1, terms):
            vector[k] -= vector[j] * cells[k].hi
        vector[j] *= examiner.roots[j]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _reduce(
    examiner: Examiner, sums: p_double, terms: Py_ssize_t, loads: p_double, scale: double, size: p_double
) -> double:
    """Writes a block's loads, and gives the sum of its residuals. `size` gets that of what cancelled."""
    residual: double = sums[terms]
    size[0] = fabs(residual)
    for j in range(terms):
        part: double = examiner.factor.beta[j].hi * sums[j]
        residual -= part
        size[0] += fabs(part)
    _whiten(examiner, sums, terms)
    for j in range(terms):
        loads[j * MOST_BLOCKS] = sums[j] * scale
    return residual


def new_examiner(factor: Factor) -> Examiner:
    examiner: Examiner = Examiner.__new__(Examiner)
    examiner.allocate(factor)
    return examiner


@cython.final
@cython.cclass
class Examiner:
    """`loads` and `scores` have a row of blocks for each term; `extra` is a square of terms."""

    if not cython.compiled:  # for type checkers, which do not read dependence.pxd
        family: Family
        kept: p_double
        weights: p_double
        residuals: p_double

    def allocate(self, factor: Factor) -> cython.int:
        self.factor, self.shape = factor, cython.address(factor.shape)
        terms: Py_ssize_t = factor.shape.width - 1
        self.terms = terms
        self.steps = cython.cast(p_double, malloc(8 * (terms + 2) * (3 + 2 * MOST_BLOCKS + terms)))
        if not self.steps:
            raise MemoryError
        self.roots = self.steps + terms + 2
        self.work = self.roots + terms
        self.loads = self.work + terms
        self.scores = self.loads + terms * MOST_BLOCKS
        self.extra = self.scores + terms * MOST_BLOCKS
        return 0

    def __dealloc__(self) -> None:
        free(self.steps)

    def examine(self, blocks: Blocks, fit: Classical, is_forced: bint) -> cython.int:
        """Gives the verdict. If that is SERIAL, `extra` is what the terms' covariance gains."""
        self.blocks, self.fit = blocks, fit
        if not self.choose():
            return NOT_KEPT
        if self.family.count <= LEAST_FREEDOM or not self.last > self.first:
            return TOO_FEW
        self.read()
        self.detrend()
        if not self.family.freedom >= LEAST_FREEDOM:
            return TOO_FEW
        if not (self.between > 0 and (is_forced or self.is_dependent())):
            return INDEPENDENT
        weigh(cython.address(self.family))
        self.score()
        self.widen()
        return SERIAL if isfinite(_dot(self.extra, self.extra, self.terms * self.terms)) else TOO_FEW

    def choose(self) -> bint:
        """Lists the blocks that have not faded, by their mean time. Tells whether they hold the rows."""
        blocks: Blocks = self.blocks
        family: cython.pointer[Family] = cython.address(self.family)
        rows: double = 0
        weight: double = 0
        family.count = 0
        for index in range(blocks.count):
            block: p_double = block_at(blocks, index)
            rows += block[1]
            weight += block[2]
            if block[1] >= 1 and block[blocks.squares_at] > FADED * self.fit.newest * block[2] > 0:
                time: double = block[blocks.time_at] / block[2]
                place: Py_ssize_t = family.count
                while place and family.time[place - 1] > time:
                    family.time[place], self.kept[place] = family.time[place - 1], self.kept[place - 1]
                    place -= 1
                family.time[place], self.kept[place] = time, block
                family.count += 1
        if family.count:
            self.first, self.last = family.time[0], family.time[family.count - 1]
        if blocks.clock == BESIDE:  # some rows may lack their time
            return weight > self.fit.newest * self.fit.weight / 2
        return weight > 0.99 * self.fit.newest * self.fit.weight if blocks.widest else rows == self.fit.rows

    def load(self, index: Py_ssize_t, block: p_double) -> cython.void:
        """Copies a block, about the fit's origin."""
        for k in range(self.blocks.stride):
            block[k] = self.kept[index][k]
        shift(block, self.blocks, self.steps, self.shape)

    def read(self) -> cython.void:
        """Each block's mean residual, in residual deviations, and its sum of each whitened term."""
        block = cython.declare(double[MOST_CELLS])
        family: cython.pointer[Family] = cython.address(self.family)
        self.factor.solve()
        inputs: Py_ssize_t = self.shape.inputs
        for j in range(inputs):
            self.steps[j] = (origins_of(self.blocks)[j] - self.factor.origin[j].hi) - self.factor.origin[j].lo
        self.steps[inputs] = 0
        for j in range(self.terms):
            pivot: double = self.factor.cells[at(j, j, self.terms + 1)].hi
            self.roots[j] = 1 / sqrt(pivot) if pivot else 0
        scale: double = 1 / self.fit.newest
        precision: double = 0
        total: double = 0
        largest: double = 0
        self.fading = 0
        for b in range(family.count):
            if self.blocks.sums == 3:
                kept: p_double = self.kept[b]
                block[1], block[2] = kept[1], kept[2]
                block[3], block[4] = kept[3] + self.steps[0] * kept[2], kept[4] + self.steps[1] * kept[2]
            else:
                self.load(b, block)
            mean: double = 1 / block[2]
            size: double = 0
            residual: double = 0
            if self.terms == 2:  # unrolled
                residual = _reduce(self, block + 2, 2, self.loads + b, scale, cython.address(size))
            else:
                residual = _reduce(self, block + 2, self.terms, self.loads + b, scale, cython.address(size))
            largest = max(largest, size * mean)
            self.residuals[b], self.weights[b] = residual * mean, self.kept[b][2] * scale
            factor: double = self.kept[b][self.blocks.squares_at] * mean * scale
            family.rows[b], family.white[b] = block[1], factor / self.weights[b]
            family.time[b] = (family.time[b] - self.first) / (self.last - self.first)
            precision += 1 / family.white[b]
            total += self.weights[b]
            self.fading += factor
        self.unit = family.count / precision
        largest += fabs(self.steps[inputs - 1])
        level: double = fabs(self.factor.origin[inputs - 1].hi)
        deviation: double = sqrt(self.fit.noise)
        self.within = self.fit.residual_sum / self.fit.noise
        for b in range(family.count):
            # What rounding alone can leave, of the sums or of y itself, is no residual.
            is_rounding: bint = fabs(self.residuals[b]) < 2e-16 * (
                level + largest * (8 + sqrt(family.rows[b]))
            )
            self.residuals[b] = 0 if is_rounding else self.residuals[b] / deviation
            self.within -= self.weights[b] * self.residuals[b] * self.residuals[b]
            family.white[b] /= self.unit
            family.share[b] = self.weights[b] / total

    def detrend(self) -> cython.void:
        """Takes out of the blocks' residuals the terms that vary mostly from block to block: the trends."""
        family: cython.pointer[Family] = cython.address(self.family)
        count: Py_ssize_t = family.count
        sharpness = cython.declare(double[MOST_BLOCKS])
        bases = cython.declare(double[32][9])
        for b in range(count):
            sharpness[b] = 1 / sqrt(family.white[b])
        family.trends, self.trace = 0, 0
        smoothness: double = 0
        for j in range(self.terms + 1):
            column: p_double = family.columns[family.trends]
            base: p_double = bases[family.trends]
            for b in range(count):
                if j < self.terms:
                    column[b] = self.loads[j * MOST_BLOCKS + b] / self.weights[b]
                else:
                    column[b] = self.residuals[b] / sqrt(self.unit)
                base[b] = column[b] * sharpness[b]
            if j < self.terms:
                share: double = _dot(column, self.loads + j * MOST_BLOCKS, count)
                self.trace += share
                if share < 0.25 or family.trends == MOST_TRENDS:
                    continue
            whole: double = _dot(base, base, count)
            for k in range(family.trends):
                along: double = _dot(base, bases[k], count)
                for b in range(count):
                    base[b] -= along * bases[k][b]
            left: double = _dot(base, base, count)
            if j < self.terms and not left > 1e-6 * whole:
                continue
            norm: double = 1 / sqrt(left)
            for b in range(count):
                base[b] *= norm
                column[b] = base[b] / sharpness[b]
            if j < self.terms:
                smoothness += _dot(base, base + 1, count - 1)
                family.trends += 1
                continue
            family.freedom = count - max(family.trends, self.trace - 1e-6)
            self.between = left
            self.lag = _dot(base, base + 1, count - 1) + smoothness / (count - family.trends)
            for b in range(count):
                column[b] /= norm
        taken: double = max(self.factor.rank - self.trace, 0) * self.fit.mass / self.fit.effective_rows
        self.within_freedom = max(self.fit.mass - self.fading - taken, 0)

    def is_dependent(self) -> bint:
        """Do the blocks' means scatter more than their rows do, or does each resemble the one before?"""
        neighbours: double = _surprise(self.lag * sqrt(self.family.count + 3))
        freedom: double = self.within_freedom * self.fit.effective_rows / self.fit.mass
        if freedom < LEAST_FREEDOM:
            return neighbours > ALONE
        f: double = self.between / self.family.freedom * self.within_freedom / max(self.within, 1e-300)
        return neighbours + _surprise(_normal_score(f, self.family.freedom, freedom)) > TOGETHER

    def score(self) -> cython.void:
        """For each block: the sum of each whitened term, about the block's mean, times the residual."""
        block = cython.declare(double[MOST_CELLS])
        width: Py_ssize_t = self.terms + 1
        memset(self.scores, 0, 8 * self.terms * MOST_BLOCKS)
        scale: double = sqrt(self.family.count / self.family.freedom / self.fit.noise) / self.fit.newest
        for b in range(self.family.count if self.blocks.sums > width else 0):
            self.load(b, block)
            for j in range(self.terms):
                self.work[j] = block[2 + at(j, self.terms, width)]
                for k in range(self.terms):
                    self.work[j] -= block[2 + mirrored(j, k, width)] * self.factor.beta[k].hi
            mean: double = self.work[0] / block[2]
            for j in range(self.terms):
                self.work[j] -= mean * block[2 + j]
            _whiten(self, self.work, self.terms)
            for j in range(self.terms):
                self.scores[j * MOST_BLOCKS + b] = self.work[j] * scale

    def white_covariance(self, a: p_double, b: p_double) -> double:
        total: double = 0
        for index in range(self.family.count):
            total += a[index] * b[index] * self.family.white[index]
        return total

    def widen(self) -> cython.void:
        """Each term's standard error is the family's weighted mean. Their correlations are the mixture's."""
        family: cython.pointer[Family] = cython.address(self.family)
        slow = cython.declare(double[KINDS])
        loud = cython.declare(double[KINDS])
        chances: double = 0
        quiet: double = 0
        for k in range(WALK + 1):  # the smooth kinds would call any curve noise
            loud[k] = 0
            for which in range(LOUDNESSES):
                chances += family.chance[which][k]
                quiet += family.chance[which][k] * family.quiet[which][k]
                loud[k] += family.chance[which][k] * family.loud[which][k]
        terms: Py_ssize_t = self.terms
        for i in range(terms):
            loads: p_double = self.loads + i * MOST_BLOCKS
            for j in range(i + 1):
                others: p_double = self.loads + j * MOST_BLOCKS
                covariances(family, loads, NOTHING, others, NOTHING, slow)
                white: double = self.white_covariance(loads, others)
                inside: double = _dot(
                    self.scores + i * MOST_BLOCKS, self.scores + j * MOST_BLOCKS, family.count
                )
                mixed: double = self.unit * (quiet * white + _dot(loud, slow, WALK + 1)) / chances + inside
                self.extra[i * terms + j] = mixed
            deviation: double = 0
            for which in range(LOUDNESSES):
                for k in range(WALK + 1):
                    variance: double = family.quiet[which][k] * white + family.loud[which][k] * slow[k]
                    deviation += family.chance[which][k] / chances * sqrt(max(variance, 0))
            classical_inside: double = self.fit.mass / self.fit.effective_rows if self.roots[i] else 0
            for b in range(family.count):
                classical_inside -= (
                    loads[b] * loads[b] / self.weights[b] * self.fit.mass / self.fit.effective_rows
                )
            if self.blocks.sums <= terms + 1:  # without products, take a term to vary as slowly as the noise
                inside = max(classical_inside, 0) * max(quiet / chances, 1)
                self.extra[i * terms + i] += inside
            gain: double = self.unit * (deviation * deviation - white) + inside - max(classical_inside, 0)
            self.work[i] = sqrt(gain / self.extra[i * terms + i]) if gain > 0 else 0
        for i in range(terms):
            for j in range(i + 1):
                self.extra[i * terms + j] *= self.work[i] * self.work[j]
                self.extra[j * terms + i] = self.extra[i * terms + j]

    def look_ahead(self, finding: cython.pointer[Finding]) -> cython.void:
        """How the level strays from a line through the blocks: a cubic in the spans since the last."""
        family: cython.pointer[Family] = cython.address(self.family)
        level = cython.declare(double[MOST_BLOCKS])
        rate = cython.declare(double[MOST_BLOCKS])
        slow = cython.declare(double[KINDS])
        loud = cython.declare(double[KINDS])
        middle: double = _dot(family.share, family.time, family.count)
        for b in range(family.count):
            rate[b] = family.share[b] * (family.time[b] - middle)
        spread: double = _dot(rate, family.time, family.count)
        for b in range(family.count):
            rate[b] /= -spread
            level[b] = (1 - middle) * rate[b] - family.share[b]
        chances: double = 0
        quiet: double = 0
        for k in range(KINDS):
            loud[k] = 0
            for which in range(LOUDNESSES):
                chances += family.chance[which][k]
                quiet += family.chance[which][k] * family.quiet[which][k]
                loud[k] += family.chance[which][k] * family.loud[which][k]
        covariances(family, level, LEVEL, level, LEVEL, slow)
        for k in range(KINDS):
            slow[k] += k not in (WALK, BEND)
        finding.ahead[0] = _dot(loud, slow, KINDS) + quiet * self.white_covariance(level, level)
        covariances(family, level, LEVEL, rate, RATE, slow)
        finding.ahead[1] = (
            2 * (_dot(loud, slow, KINDS) + quiet * self.white_covariance(level, rate)) + loud[WALK]
        )
        covariances(family, rate, RATE, rate, RATE, slow)
        finding.ahead[2] = _dot(loud, slow, KINDS) + quiet * self.white_covariance(rate, rate)
        finding.ahead[3] = loud[BEND] / 3
        for power in range(4):
            finding.ahead[power] = max(finding.ahead[power], 0) * self.unit / chances * self.fit.noise
        own: double = (max(self.within, 0) + 4 * quiet / chances) / (self.within_freedom + 4)
        finding.jitter = min(own, 1) * self.fit.noise

    def add_to(self, meat: Record) -> cython.void:
        """Adds `extra` to the middle of the sandwich, in the record's own terms."""
        row = cython.declare(Pair[MAX_WIDTH])
        terms: Py_ssize_t = self.terms
        for i in range(terms):
            memset(row, 0, terms * cython.sizeof(Pair))
            for j in range(terms):
                if self.extra[i * terms + j] and self.roots[i] and self.roots[j]:
                    by: Pair = exact(self.extra[i * terms + j] * (1 / self.roots[i] * (1 / self.roots[j])))
                    _add_unit_row(row + j, by, self.factor.cells + at(j, j, terms + 1), terms - j)
            cells: Pairs = self.factor.cells + at(i, i, terms + 1) - i
            for j in range(i, terms):
                sums: Pairs = sums_of(meat, self.shape) + at(j, j, terms + 1)
                add_multiple(sums, cells[j] if j > i else exact(1), row + j, terms - j)

    def wald(self, first: Py_ssize_t) -> double:
        """F for the terms from `first` on, without decay or ridge. It spoils `extra`."""
        terms: Py_ssize_t = self.terms
        total: double = 0
        count: double = 0
        for j in range(first, terms):
            explained: double = self.factor.cells[at(j, terms, terms + 1)].hi
            self.work[j] = explained / self.roots[j] if self.roots[j] else 0
            count += self.roots[j] != 0
        for j in range(first, terms):
            pivot: double = 1 + self.extra[j * terms + j]
            total += self.work[j] * self.work[j] / pivot
            for i in range(j + 1, terms):
                along: double = self.extra[j * terms + i] / pivot
                self.work[i] -= along * self.work[j]
                for k in range(i, terms):
                    self.extra[i * terms + k] -= along * self.extra[j * terms + k]
        return total / count / self.fit.noise if count else NAN


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _add_unit_row(target: Pairs, by: Pair, cells: Pairs, size: Py_ssize_t) -> cython.void:
    """Adds a multiple of a row of U, whose diagonal of ones is not stored."""
    one: Pair = exact(1)
    add_multiple(target, by, cython.address(one), 1)
    add_multiple(target + 1, by, cells + 1, size - 1)
