# cython: infer_types=True
"""The sums as U'DU in double-double, with y as the last column, so its pivot is the residual sum.

`cells` is a triangle like the sums: D on the diagonal, the unit triangle U above it. A column that
depends on earlier ones has a row of zeros, which leaves it out of every solve.
"""

import cython
from cython import Py_ssize_t, bint, double
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.streamfit._kernel.line import least_pivot
from cython.cimports.streamfit._kernel.pair import (
    Pair,
    Pairs,
    cancel,
    exact,
    negated,
    over,
    pair,
    plus,
    scaled,
    times,
)
from cython.cimports.streamfit._kernel.record import expand
from cython.cimports.streamfit._kernel.shape import Record, Shape, at, origin_of, sums_of, triangle

# The share of a sum that may be rounding error: 2^-104 a step, with room for billions of steps.
PRECISION = cython.declare(cython.const[double], 2.0**-90)


def add_multiple(target: Pairs, by: Pair, source: Pairs, size: Py_ssize_t) -> cython.void:
    for k in range(size):
        value: Pair = plus(pair(target[k].hi, target[k].lo), times(by, pair(source[k].hi, source[k].lo)))
        target[k].hi = value.hi
        target[k].lo = value.lo


def dot(a: Pairs, b: Pairs, size: Py_ssize_t) -> Pair:
    lanes = cython.declare(Pair[16])  # independent sums, since each addition waits for the one before
    total: Pair = exact(0)
    bulk: Py_ssize_t = size & -16
    if bulk:
        memset(lanes, 0, 16 * cython.sizeof(Pair))
        for start in range(0, bulk, 16):
            for k in range(16):
                value: Pair = plus(lanes[k], times(a[start + k], b[start + k]))
                lanes[k].hi = value.hi
                lanes[k].lo = value.lo
        for k in range(8):
            total = plus(total, plus(lanes[k], lanes[k + 8]))
    for k in range(bulk, size):
        total = plus(total, times(a[k], b[k]))
    return total


def new_factor(shape: cython.pointer[Shape]) -> "Factor":
    factor: Factor = Factor.__new__(Factor)
    factor.shape = shape[0]
    factor.cells = cython.cast(Pairs, malloc((triangle(shape.width) + 4 * shape.width) * cython.sizeof(Pair)))
    if not factor.cells:
        raise MemoryError
    factor.origin = factor.cells + triangle(shape.width)
    factor.beta = factor.origin + shape.width
    factor.work = factor.beta + shape.width
    factor.noise = cython.cast(cython.p_double, factor.work + shape.width)
    return factor


@cython.final
@cython.cclass
class Factor:
    def __dealloc__(self) -> None:
        free(self.cells)

    def load(self, record: Record, intercept: bint) -> cython.void:
        """Factors a record, in O(p³). It may then absorb `patience` rows before it is loaded afresh."""
        width: Py_ssize_t = self.shape.width
        memcpy(self.origin, origin_of(record), self.shape.inputs * cython.sizeof(Pair))
        memcpy(self.cells, sums_of(record, cython.address(self.shape)), triangle(width) * cython.sizeof(Pair))
        for j in range(width):
            self.noise[j] = PRECISION * self.pivot(j).hi
        self.rank = 0
        for j in range(width):
            row: Pairs = self.cells + at(j, j, width)
            if not row[0].hi > max(self.noise[j], least_pivot()) or (j == 0 and not intercept):
                memset(row, 0, (width - j) * cython.sizeof(Pair))
                continue
            self.rank += j < width - 1
            for k in range(1, width - j):
                share: Pair = over(row[k], row[0])
                later: Pairs = self.cells + at(j + k, j + k, width)
                add_multiple(later, negated(share), row + k, width - j - k)
                self.noise[j + k] += share.hi * (share.hi * self.noise[j])
                row[k] = share
        self.solved = False
        self.patience = 256 + 8 * width

    def absorb(self, row: Pairs, w: double) -> cython.void:
        """Follows the record by one row in O(p²), with Givens rotations free of square roots."""
        width: Py_ssize_t = self.shape.width
        rest: Pairs = self.work
        expand(rest, row, self.origin, cython.address(self.shape))
        weight: Pair = exact(w)
        self.solved = False
        self.patience -= 1
        for j in range(width - 1):
            cells: Pairs = self.cells + at(j, j, width)
            weighted: Pair = times(weight, rest[j])
            if cells[0].hi == 0:
                if weighted.hi * rest[j].hi > self.noise[j]:  # the rank has grown
                    self.patience = 0
                    return
            elif rest[j].hi != 0:
                grown: Pair = plus(cells[0], times(weighted, rest[j]))
                if grown.hi > 1e9 * cells[0].hi:  # the update below would lose digits
                    self.patience = 0
                    return
                weight = times(weight, over(cells[0], grown))
                cells[0] = grown
                add_multiple(rest + j + 1, negated(rest[j]), cells + 1, width - j - 1)
                add_multiple(cells + 1, over(weighted, grown), rest + j + 1, width - j - 1)

    def pivot(self, column: Py_ssize_t) -> Pair:
        return self.cells[at(column, column, self.shape.width)]

    def forward(self, vector: Pairs) -> cython.void:
        """Solves U'D v = vector in place, over the terms."""
        terms: Py_ssize_t = self.shape.width - 1
        for j in range(terms):
            cells: Pairs = self.cells + at(j, j, self.shape.width)
            add_multiple(vector + j + 1, negated(vector[j]), cells + 1, terms - j - 1)
            vector[j] = over(vector[j], cells[0]) if cells[0].hi else exact(0)

    def backward(self, vector: Pairs) -> cython.void:
        """Solves U v = vector in place, over the terms."""
        terms: Py_ssize_t = self.shape.width - 1
        for j in range(terms - 2, -1, -1):
            cells: Pairs = self.cells + at(j, j, self.shape.width)
            vector[j] = cancel(vector[j], dot(cells + 1, vector + j + 1, terms - j - 1))

    def solve(self) -> cython.void:
        """Brings `beta`, the coefficients about the origin, up to date."""
        terms: Py_ssize_t = self.shape.width - 1
        if not self.solved:
            for j in range(terms):
                self.beta[j] = self.cells[at(j, terms, self.shape.width)]
            self.backward(self.beta)
            self.solved = True

    def apply(self, vector: Pairs) -> Pair:
        """The sum of the coefficients about the origin, each times its entry in the vector."""
        self.solve()
        return dot(self.beta, vector, self.shape.width - 1)

    def predict(self, row: Pairs) -> Pair:
        """Leaves the row's expanded columns in `work`. Its y is not used."""
        expand(self.work, row, self.origin, cython.address(self.shape))
        return cancel(self.origin[self.shape.inputs - 1], negated(self.apply(self.work)))
