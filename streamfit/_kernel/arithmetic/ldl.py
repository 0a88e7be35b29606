# cython: infer_types=True
"""The sums as U'DU in double-double, with y as the last column, so its pivot is the residual sum.

`cells` is a triangle like the sums: D on the diagonal, the unit triangle U above it. A column that
depends on earlier ones has a row of zeros, which leaves it out of every solve.

U is worked on in `upper`, whose rows are strips: `stride` high halves, then as many low ones, zero up to
the diagonal. Loops over those run in whole vectors and shuffle nothing. `solve` copies U back to `cells`.
"""

import cython
from cython import Py_ssize_t, bint, double, p_double
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.libc.string import memcmp, memcpy, memset
from cython.cimports.streamfit._kernel.arithmetic.closed_form import least_pivot
from cython.cimports.streamfit._kernel.arithmetic.double_double import (
    Pair,
    Pairs,
    cancel,
    exact,
    get_split,
    negated,
    over,
    pair,
    plus,
    scaled,
    set_split,
    times,
)
from cython.cimports.streamfit._kernel.arithmetic.record_layout import (
    Record,
    Shape,
    at,
    expand,
    origin_of,
    sums_of,
    triangle,
)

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


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _combine(
    result: p_double, base: p_double, by: Pair, source: p_double, stride: Py_ssize_t, first: Py_ssize_t
) -> cython.void:
    """result = base + by × source, from the vector that holds the column `first`."""
    for k in range(first & -4, stride):
        set_split(
            result + k,
            0,
            stride,
            plus(get_split(base + k, 0, stride), times(by, get_split(source + k, 0, stride))),
        )


def new_factor(shape: cython.pointer[Shape]) -> "Factor":
    factor: Factor = Factor.__new__(Factor)
    factor.allocate(shape)
    return factor


@cython.final
@cython.cclass
class Factor:
    def allocate(self, shape: cython.pointer[Shape]) -> cython.int:
        self.shape = shape[0]
        width: Py_ssize_t = shape.width
        self.stride = (width + 3) & -4
        pairs: Py_ssize_t = triangle(width) + 6 * width + 2 * width * self.stride + 4
        self.cells = cython.cast(Pairs, malloc(pairs * cython.sizeof(Pair)))
        if not self.cells:
            raise MemoryError
        self.origin = self.cells + triangle(width)
        self.beta = self.origin + width
        self.work = self.beta + width
        self.swept = self.work + width
        self.leads = self.swept + width
        self.noise = cython.cast(p_double, self.leads + width)
        self.upper = cython.cast(p_double, (cython.cast(cython.size_t, self.noise + width) + 63) >> 6 << 6)
        self.rests = self.upper + 2 * width * self.stride
        return 0

    def __dealloc__(self) -> None:
        free(self.cells)

    def load(self, record: Record, intercept: bint) -> cython.void:
        """Factors a record, in O(p³). It may then absorb `patience` rows before it is loaded afresh."""
        width: Py_ssize_t = self.shape.width
        stride: Py_ssize_t = self.stride
        sums: Pairs = sums_of(record, cython.address(self.shape))
        memcpy(self.origin, origin_of(record), self.shape.inputs * cython.sizeof(Pair))
        memset(self.upper, 0, width * stride * cython.sizeof(Pair))
        for j in range(width):
            self.noise[j] = PRECISION * sums[at(j, j, width)].hi
            for k in range(j, width):
                set_split(self.upper + k, j, stride, sums[at(j, k, width)])
        self.rank = 0
        for j in range(width):
            strip: p_double = self.upper + 2 * j * stride
            row: Pairs = self.cells + at(j, j, width)
            row[0] = get_split(strip + j, 0, stride)
            if not row[0].hi > max(self.noise[j], least_pivot()) or (j == 0 and not intercept):
                memset(row, 0, (width - j) * cython.sizeof(Pair))
                memset(strip, 0, stride * cython.sizeof(Pair))
                continue
            self.rank += j < width - 1
            for k in range(j + 1, width):
                row[k - j] = over(get_split(strip + k, 0, stride), row[0])
            for k in range(j + 1, width):
                later: p_double = self.upper + 2 * k * stride
                _combine(later, later, negated(row[k - j]), strip, stride, k)
                self.noise[k] += row[k - j].hi * (row[k - j].hi * self.noise[j])
            for k in range(j & -4, width):
                set_split(strip + k, 0, stride, row[k - j] if k > j else exact(0))
        self.solved = self.is_swept = self.has_moved = False
        self.patience = 256 + 8 * width

    def sweep(self) -> Pair:
        """Eliminates the terms in `work` one by one, with y taken as zero, and returns what is left of y.

        That is minus the prediction. `leads` and `rests` keep each step, which is half the work of `absorb`.
        """
        terms: Py_ssize_t = self.shape.width - 1
        stride: Py_ssize_t = self.stride
        rest: p_double = self.rests
        for k in range(stride):
            set_split(rest + k, 0, stride, self.work[k] if k < terms else exact(0))
        for j in range(terms):
            self.leads[j] = get_split(rest + j, 0, stride)
            _combine(
                rest + 2 * stride, rest, negated(self.leads[j]), self.upper + 2 * j * stride, stride, j + 1
            )
            rest += 2 * stride
        memcpy(self.swept, self.work, terms * cython.sizeof(Pair))
        self.is_swept = True
        return get_split(rest + terms, 0, stride)

    def absorb(self, row: Pairs, w: double) -> cython.void:
        """Follows the record by one row in O(p²), with Givens rotations free of square roots."""
        width: Py_ssize_t = self.shape.width
        stride: Py_ssize_t = self.stride
        expand(self.work, row, self.origin, cython.address(self.shape))
        if not self.is_swept or memcmp(self.swept, self.work, (width - 1) * cython.sizeof(Pair)):
            self.sweep()
        self.solved = self.is_swept = False
        self.has_moved = True
        self.patience -= 1
        gains: Pairs = self.swept
        if not self.grow_pivots(w, gains):
            self.patience = 0
            return
        for j in range(width - 1):
            rest: p_double = self.rests + 2 * (j + 1) * stride
            set_split(
                rest + width - 1,
                0,
                stride,
                plus(get_split(rest + width - 1, 0, stride), self.work[width - 1]),
            )
            for k in range((j + 1) & -4, j + 1):
                set_split(rest + k, 0, stride, exact(0))
        for j in range(width - 1):
            strip: p_double = self.upper + 2 * j * stride
            _combine(strip, strip, gains[j], self.rests + 2 * (j + 1) * stride, stride, j + 1)

    def grow_pivots(self, w: double, gains: Pairs) -> bint:
        """Adds the swept row to D, and writes what U takes of each rest. False if only `load` will do."""
        width: Py_ssize_t = self.shape.width
        dilution: Pair = exact(1)  # the row's weight over what the earlier columns have left of it
        for j in range(width - 1):
            pivot: Pairs = self.cells + at(j, j, width)
            weighted: Pair = scaled(self.leads[j], w)
            gains[j] = exact(0)
            if pivot.hi == 0:
                if weighted.hi * self.leads[j].hi > self.noise[j] * dilution.hi:  # the rank has grown
                    return False
                continue
            share: Pair = over(weighted, pivot[0])
            diluted: Pair = plus(dilution, times(share, self.leads[j]))
            if not diluted.hi < min(1e9 * dilution.hi, 1e100):  # the update would lose digits
                return False
            gains[j] = over(share, diluted)
            pivot[0] = plus(pivot[0], over(times(weighted, self.leads[j]), dilution))
            dilution = diluted
        return True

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
        for j in range(terms if self.has_moved else 0):
            row: Pairs = self.cells + at(j, j, terms + 1)
            for k in range(j + 1, terms + 1):
                row[k - j] = get_split(self.upper + k, j, self.stride)
        self.has_moved = False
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
        if self.has_moved and not self.is_swept:  # rows are being predicted and then learned
            return cancel(self.origin[self.shape.inputs - 1], self.sweep())
        return cancel(self.origin[self.shape.inputs - 1], negated(self.apply(self.work)))
