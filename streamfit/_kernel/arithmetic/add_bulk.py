# cython: infer_types=True
"""Adds many rows to a record, in cache-sized blocks and loops that the compiler vectorises.

The compiler options keep GCC from unrolling the loops over lanes before it has vectorised them.
"""

import cython
from cython import Py_ssize_t, bint, double, p_const_char, p_double
from cython.cimports.libc.math import fma, sqrt
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.streamfit._kernel.arithmetic.add_bulk import Lane, Lanes, Skipped
from cython.cimports.streamfit._kernel.arithmetic.double_double import (
    Pair,
    Pairs,
    exact,
    minus,
    pair,
    plus,
    times,
)
from cython.cimports.streamfit._kernel.arithmetic.held_rows import (
    COUNTS,
    MISSING,
    REFUSED,
    Rows,
    double_at,
    judge,
    single_at,
)
from cython.cimports.streamfit._kernel.arithmetic.record import anchor, merge
from cython.cimports.streamfit._kernel.arithmetic.record_layout import (
    MAX_WIDTH,
    Bounds,
    Record,
    Shape,
    at,
    bounds_of,
    bytes_of,
    nth,
    origin_of,
    prefetch,
    sums_of,
)
from cython.cimports.streamfit._kernel.arithmetic.time_blocks import Blocks, tally_stretch

LANES = cython.declare(cython.const[Py_ssize_t], 16)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _dot(
    a: Lane,
    b: Lane,
    size: Py_ssize_t,
    offset: double,
    ahead: p_const_char,
    a_lo: bint,
    b_lo: bint,
    is_one: bint,
) -> Pair:
    """The sum of a * b, where `offset` is at least twice the sum of their magnitudes.

    A sum that starts at such an offset grows by exact differences, so a second fused multiply-add
    gives what each step rounded away: four operations a product where two-sum takes ten.
    Meanwhile, half a column's worth of memory from `ahead` is fetched for the next block.
    """
    sums = cython.declare(double[16])
    errors = cython.declare(double[16])
    for k in range(LANES):
        sums[k] = offset
        errors[k] = 0
    for i in range(0, size, 16):
        prefetch(ahead + 4 * i)
        for k in range(LANES):
            factor: double = 1 if is_one else a.hi[i + k]
            grown: double = fma(factor, b.hi[i + k], sums[k])
            error: double = fma(factor, b.hi[i + k], sums[k] - grown)
            if a_lo:
                error = fma(a.lo[i + k], b.hi[i + k], error)
            if b_lo:
                error = fma(a.hi[i + k], b.lo[i + k], error)
            errors[k] += error
            sums[k] = grown
    for k in range(LANES):
        sums[k] -= offset
    return plus(exact(_total(sums)), exact(_total(errors)))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _total(lanes: p_double) -> double:
    for k in range(4):
        lanes[k] = (lanes[k] + lanes[k + 4]) + (lanes[k + 8] + lanes[k + 12])
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _product(a: Lane, b: Lane, size: Py_ssize_t, offset: double, ahead: p_const_char, is_sum: bint) -> Pair:
    if a.has_lo and b.has_lo:
        return _dot(a, b, size, offset, ahead, True, True, False)
    if a.has_lo or b.has_lo:
        return _dot(a if a.has_lo else b, b if a.has_lo else a, size, offset, ahead, True, False, False)
    if is_sum:  # an addition is quicker than a multiply-add
        return _dot(a, b, size, offset, ahead, False, False, True)
    return _dot(a, b, size, offset, ahead, False, False, False)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _rough_dot(a: p_double, b: p_double, size: Py_ssize_t) -> double:
    sums = cython.declare(double[32])
    for k in range(2 * LANES):
        sums[k] = 0
    for i in range(0, size, 32):
        for k in range(2 * LANES):
            sums[k] = fma(a[i + k], b[i + k], sums[k])
    return _total(sums) + _total(sums + LANES)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _bounds(values: p_double, size: Py_ssize_t) -> Bounds:
    """The least and greatest value; the greatest is NaN if any value is not finite."""
    least = cython.declare(double[16])
    most = cython.declare(double[16])
    sums = cython.declare(double[16])
    for i in range(size, _padded(size)):
        values[i] = values[0]
    for k in range(LANES):
        least[k] = most[k] = values[0]
        sums[k] = 0
    for i in range(0, size, 16):
        for k in range(LANES):
            least[k] = least[k] if least[k] < values[i + k] else values[i + k]
            most[k] = most[k] if most[k] > values[i + k] else values[i + k]
            sums[k] += values[i + k]
    bounds: Bounds = Bounds(least[0], most[0])
    for k in range(4):
        bounds.least = min(bounds.least, min(min(least[k], least[k + 4]), min(least[k + 8], least[k + 12])))
        bounds.most = max(bounds.most, max(max(most[k], most[k + 4]), max(most[k + 8], most[k + 12])))
    bounds.most += 0 * _total(sums)
    return bounds


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _padded(size: Py_ssize_t) -> Py_ssize_t:
    return (size + 2 * LANES - 1) & -2 * LANES


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _gather(
    target: p_double, source: p_const_char, step: Py_ssize_t, size: Py_ssize_t, is_single: bint
) -> cython.void:
    if is_single:
        for i in range(size):
            target[i] = single_at(source + 4 * i)
    elif step == cython.sizeof(double):
        memcpy(target, source, size * cython.sizeof(double))
    else:
        for i in range(size):
            target[i] = double_at(source + i * step)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _close_up(values: p_double, gaps: p_double, size: Py_ssize_t) -> Py_ssize_t:
    kept: Py_ssize_t = 0
    for i in range(size):
        values[kept] = values[i]
        kept += gaps[i] == gaps[i]
    return kept


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _subtract(lane: Lanes, origin: Pair, size: Py_ssize_t, is_exact: bint) -> cython.void:
    hi: p_double = lane.hi
    lo: p_double = lane.lo
    if is_exact:
        for i in range(size if origin.hi else 0):
            hi[i] -= origin.hi
        return
    if not lane.has_lo:
        memset(lo, 0, size * cython.sizeof(double))
    inexact: cython.longlong = 0
    for i in range(size):
        value: Pair = minus(pair(hi[i], lo[i]), origin)
        hi[i] = value.hi
        lo[i] = value.lo
        inexact |= value.lo != 0
    lane.has_lo = inexact != 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _multiply(result: Lanes, a: Lane, b: Lane, factor: double, size: Py_ssize_t) -> cython.void:
    if not a.has_lo:
        memset(a.lo, 0, size * cython.sizeof(double))
    if not b.has_lo:
        memset(b.lo, 0, size * cython.sizeof(double))
    hi: p_double = result.hi
    lo: p_double = result.lo
    for i in range(size):
        value: Pair = times(pair(a.hi[i], a.lo[i]), pair(b.hi[i], b.lo[i]))
        hi[i] = value.hi * factor  # a power of two, so this is exact
        lo[i] = value.lo * factor
    result.has_lo = True


@cython.final
@cython.cclass
class _Block:
    """Work space for one block: its expanded columns, their weighted twins and its own record."""

    rows: Rows
    shape: cython.pointer[Shape]
    capacity: Py_ssize_t
    size: Py_ssize_t
    weighted: bint
    memory: p_double
    lanes: Lanes
    weights: Lane
    record: Record
    skipped: Skipped
    end: Py_ssize_t
    ones: Py_ssize_t

    @cython.cfunc
    def allocate(self, rows: Rows, shape: cython.pointer[Shape]) -> cython.void:
        self.rows, self.shape = rows, shape
        self.weighted = rows.strips[shape.inputs].values != cython.NULL
        self.capacity = min(_padded(rows.size), 2048 if shape.width < 4 else 1024 if shape.width < 8 else 512)
        count: Py_ssize_t = shape.width * (2 if self.weighted else 1)
        stride: Py_ssize_t = self.capacity + 8  # keeps the columns in different cache sets
        self.memory = cython.cast(p_double, malloc((2 * (count + 1) * stride + 8) * cython.sizeof(double)))
        self.lanes = cython.cast(Lanes, malloc((count + 1) * cython.sizeof(Lane)))
        self.record = cython.cast(Record, malloc(2 * bytes_of(shape)))
        if not (self.memory and self.lanes and self.record):
            raise MemoryError
        aligned: p_double = cython.cast(p_double, (cython.cast(Py_ssize_t, self.memory) + 63) & -64)
        for j in range(count + 1):
            self.lanes[j] = Lane(aligned + j * stride, aligned + (count + 1 + j) * stride, False)
        self.weights = self.lanes[count]

    def __dealloc__(self) -> None:
        free(self.memory)
        free(self.lanes)
        free(self.record)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def input(self, j: Py_ssize_t) -> Lanes:
        """The lane of an x, of y or, after those, of the weights."""
        if j == self.shape.inputs:
            return cython.address(self.weights)
        return self.lanes + (j + 1 if j < self.shape.inputs - 1 else self.shape.width - 1)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def fill(self, start: Py_ssize_t, stop: Py_ssize_t) -> cython.void:
        """Copies in the rows from `start` that count, and finds their bounds."""
        size: Py_ssize_t = min(self.capacity, stop - start)
        for j in range(self.shape.inputs + self.weighted):
            strip = self.rows.strips[j]
            lane: Lanes = self.input(j)
            lane.has_lo = strip.low != cython.NULL and j < self.shape.inputs
            _gather(lane.hi, strip.values + start * strip.step, strip.step, size, strip.is_single)
            if lane.has_lo:
                _gather(lane.lo, strip.low + start * strip.low_step, strip.low_step, size, False)
        self.size, self.end = size, start + size
        if self.all_count():
            return
        self.drop_missing()
        if not self.size or self.all_count():
            self.skipped.missing += size - self.size
            return
        self.size = 0
        for i in range(start, start + size):
            verdict = self.rows.load(i)
            self.skipped.missing += verdict == MISSING
            self.skipped.refused += verdict == REFUSED
            for j in range(self.shape.inputs):
                self.input(j).hi[self.size] = self.rows.row[j].hi
                self.input(j).lo[self.size] = self.rows.row[j].lo
            self.weights.hi[self.size] = self.rows.w
            self.size += verdict == COUNTS
        self.all_count()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def drop_missing(self) -> cython.void:
        """Closes up over the rows that hold NaN or infinity."""
        size: Py_ssize_t = self.size
        gaps: p_double = self.weights.lo  # weights have no low halves, so this is free
        memset(gaps, 0, size * cython.sizeof(double))
        for j in range(self.shape.inputs + self.weighted):
            values: p_double = self.input(j).hi
            for i in range(size):
                gaps[i] += 0 * values[i]
        for j in range(self.shape.inputs + self.weighted):
            self.size = _close_up(self.input(j).hi, gaps, size)
            if self.input(j).has_lo:
                _close_up(self.input(j).lo, gaps, size)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def all_count(self) -> bint:
        """Every row counts if a row made of the block's extremes does."""
        worst: Pairs = self.rows.row
        for j in range(self.shape.inputs):
            bounds: Bounds = _bounds(self.input(j).hi, self.size)
            bounds_of(self.record, self.shape)[j] = bounds
            worst[j] = exact(-bounds.least if -bounds.least > bounds.most else bounds.most)
        weights: Bounds = _bounds(self.weights.hi, self.size) if self.weighted else Bounds(1, 1)
        return (
            weights.least > 0 and judge(worst, weights.most, 0, self.shape.inputs, self.rows.most_x) == COUNTS
        )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def expand(self, total: Record) -> cython.void:
        """Chooses the block's origin and turns the inputs into the columns [1, x..., y] about it."""
        heaviest: Py_ssize_t = 0
        for i in range(self.size if self.weighted else 0):
            if self.weights.hi[i] > 2 * self.weights.hi[heaviest]:
                heaviest = i
        origin: Pairs = origin_of(self.record)
        for j in range(self.shape.inputs):
            lane: Lanes = self.input(j)
            origin[j] = pair(lane.hi[heaviest], lane.lo[heaviest] if lane.has_lo else 0)
        anchor(total, origin, self.weights.hi[heaviest] if self.weighted else 1, self.shape)
        for j in range(self.shape.inputs):
            lane = self.input(j)
            # Doubles within a factor of two subtract exactly. Any others are near enough to zero already,
            # unless light rows or powers of x make their spread count for less.
            bounds: Bounds = bounds_of(self.record, self.shape)[j]
            is_close: bint = bounds.most <= 2 * bounds.least or 2 * bounds.most <= bounds.least
            is_exact: bint = not lane.has_lo and (is_close or not (self.weighted or self.shape.degree > 1))
            if is_exact and not is_close:
                origin[j] = exact(0)
            _subtract(lane, origin[j], self.size, is_exact)
        for i in range(self.ones, self.size):
            self.lanes[0].hi[i] = 1
        self.ones = self.size
        if self.shape.shrink != 1:
            _multiply(self.lanes + 1, self.lanes[1], self.lanes[0], self.shape.shrink, self.size)
        for j in range(1, self.shape.degree):
            _multiply(self.lanes + j + 1, self.lanes[j], self.lanes[1], 1, self.size)
        for j in range(self.shape.width if self.weighted else 0):
            _multiply(self.lanes + self.shape.width + j, self.lanes[j], self.weights, 1, self.size)
        if self.weighted:
            self.lanes[self.shape.width].has_lo = False
        for j in range(self.shape.width * (2 if self.weighted else 1)):
            for i in range(self.size, _padded(self.size)):
                self.lanes[j].hi[i] = self.lanes[j].lo[i] = 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def ahead(self, turn: Py_ssize_t) -> p_const_char:
        """The stretch of the next block's input to fetch during the `turn`-th product."""
        column: Py_ssize_t = turn >> 1
        if not 0 <= column < self.shape.inputs + self.weighted:
            return cython.cast(p_const_char, self.lanes[0].hi)
        strip = self.rows.strips[column]
        half: Py_ssize_t = turn if strip.step > 8 else turn & 1  # strided columns share their rows' memory
        return strip.values + self.end * strip.step + half * self.capacity * 4

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def add_to(self, total: Record) -> cython.void:
        self.expand(total)
        width: Py_ssize_t = self.shape.width
        left: Lanes = self.lanes + (width if self.weighted else 0)
        norms = cython.declare(double[MAX_WIDTH])
        for j in range(width):
            norms[j] = sqrt(
                _rough_dot(left[j].hi, self.lanes[j].hi, self.size) if j or self.weighted else self.size
            )
        sums: Pairs = sums_of(self.record, self.shape)
        sums[0] = exact(self.size)
        for j in range(width):
            for k in range(j if j or self.weighted else 1, width):
                # By Cauchy-Schwarz the norms' product bounds the sum of magnitudes.
                offset: double = 2.01 * norms[j] * norms[k]
                cell: Py_ssize_t = at(j, k, width)
                is_sum: bint = not (j or self.weighted)
                sums[cell] = _product(left[j], self.lanes[k], self.size, offset, self.ahead(cell - 1), is_sum)
        self.record.n = self.size
        self.record.anchor = 0
        merge(total, total, self.record, nth(self.record, 1, self.shape), self.shape)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def add_all(
        self,
        total: Record,
        blocks: cython.pointer[Blocks],
        clock: cython.int,
        start: Py_ssize_t,
        stop: Py_ssize_t,
    ) -> cython.void:
        while start < stop:
            self.fill(start, stop)
            if self.size:
                self.add_to(total)
                if blocks:
                    tally_stretch(blocks, clock, self.record, self.rows, start, self.end, self.shape)
            start = self.end


def add_rows(
    record: Record,
    blocks: cython.pointer[Blocks],
    clock: cython.int,
    rows: Rows,
    shape: cython.pointer[Shape],
) -> Skipped:
    """Releases the GIL, so the record and the blocks of time, if not NULL, must be the caller's own."""
    block: _Block = _Block.__new__(_Block)
    block.allocate(rows, shape)
    with cython.nogil:
        block.add_all(record, blocks, clock, 0, rows.size)
    return block.skipped


def add_runs(
    table: p_double,
    blocks: cython.pointer[Blocks],
    clock: cython.int,
    rows: Rows,
    ends: cython.pointer[cython.const[cython.longlong]],
    runs: Py_ssize_t,
    shape: cython.pointer[Shape],
) -> Py_ssize_t:
    """Adds each run of rows to its row of a table: a missing count and a record. Counts the refused."""
    block: _Block = _Block.__new__(_Block)
    block.allocate(rows, shape)
    with cython.nogil:
        for run in range(runs):
            cells: p_double = table + run * (1 + bytes_of(shape) // 8)
            home: cython.pointer[Blocks] = blocks + run if blocks else cython.NULL
            block.skipped.missing = 0
            block.add_all(cython.cast(Record, cells + 1), home, clock, ends[run - 1] if run else 0, ends[run])
            cells[0] += block.skipped.missing
    return block.skipped.refused
