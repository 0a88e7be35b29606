# cython: infer_types=True
"""The line after every row of arrays, over a duration or with a half-life in rows. Every row must count.

Rows go a block at a time through three loops: their terms, the running sums of those, and the lines. Only the
second waits for the row before, so the others vectorise. A block has a strip for each of
the sums of 1, x, y, xx and xy.
"""

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double
from cython.cimports.libc.math import exp2, rint
from cython.cimports.libc.string import memset
from cython.cimports.streamfit._kernel.arithmetic.closed_form import Line, height, line_through
from cython.cimports.streamfit._kernel.arithmetic.double_double import (
    Pair,
    Pairs,
    exact,
    get_split,
    minus,
    pair,
    plus,
    rounded,
    scaled,
    set_split,
    tidy,
    times,
    two_sum,
)
from cython.cimports.streamfit._kernel.arithmetic.held_rows import Rows, Strip, double_at

BLOCK = cython.declare(cython.const[Py_ssize_t], 64)
PITCH = cython.declare(cython.const[Py_ssize_t], 68)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _cell(strip: cython.pointer[Strip], index: Py_ssize_t) -> Pair:
    hi: double = double_at(strip.values + index * strip.step)
    return pair(hi, double_at(strip.low + index * strip.low_step) if strip.low else 0)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _terms(
    block: p_double, rows: Rows, first: Py_ssize_t, step: Py_ssize_t, count: Py_ssize_t, origin: Pairs
) -> cython.void:
    """Fills the strips of x, y, xx and xy, about the origin, from every `step`-th row."""
    for j in range(2):
        strip: Strip = rows.strips[j]
        for i in range(count):
            set_split(block + i, 1 + j, PITCH, _cell(cython.address(strip), first + i * step))
    about_x, about_y = origin[0], origin[1]
    for i in range(count):
        x: Pair = minus(get_split(block + i, 1, PITCH), about_x)
        y: Pair = minus(get_split(block + i, 2, PITCH), about_y)
        set_split(block + i, 1, PITCH, x)
        set_split(block + i, 2, PITCH, y)
        set_split(block + i, 3, PITCH, times(x, x))
        set_split(block + i, 4, PITCH, times(x, y))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _accumulate(block: p_double, strip: Py_ssize_t, count: Py_ssize_t, sums: Pairs) -> cython.void:
    """Turns two strips of terms into running sums. Their halves are left to overlap until the block ends."""
    a, b = sums[strip], sums[strip + 1]
    for i in range(count):
        term: Pair = get_split(block + i, strip, PITCH)
        total: Pair = two_sum(a.hi, term.hi)
        a = pair(total.hi, a.lo + (total.lo + term.lo))
        set_split(block + i, strip, PITCH, a)
        term = get_split(block + i, strip + 1, PITCH)
        total = two_sum(b.hi, term.hi)
        b = pair(total.hi, b.lo + (total.lo + term.lo))
        set_split(block + i, strip + 1, PITCH, b)
    sums[strip], sums[strip + 1] = two_sum(a.hi, a.lo), two_sum(b.hi, b.lo)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _solve(
    block: p_double, count: Py_ssize_t, origin: Pairs, unit: double, slopes: p_double, intercepts: p_double
) -> cython.void:
    """In short loops, since the processor overlaps only those."""
    about_x, about_y = origin[0], origin[1]
    for j in range(1, 5):
        for i in range(count):
            loose: Pair = get_split(block + i, j, PITCH)
            set_split(block + i, j, PITCH, two_sum(loose.hi, loose.lo))
    for i in range(count):
        at: p_double = block + i
        line: Line = line_through(
            get_split(at, 0, PITCH),
            get_split(at, 1, PITCH),
            get_split(at, 2, PITCH),
            get_split(at, 3, PITCH),
            get_split(at, 4, PITCH),
        )
        set_split(at, 1, PITCH, line.mean_x)
        set_split(at, 2, PITCH, line.mean_y)
        set_split(at, 3, PITCH, line.slope)
    for i in range(count):
        at = block + i
        line.mean_x, line.mean_y, line.slope = (
            get_split(at, 1, PITCH),
            get_split(at, 2, PITCH),
            get_split(at, 3, PITCH),
        )
        set_split(
            at, 4, PITCH, pair(rounded(scaled(line.slope, unit)), height(line, about_x, about_y, exact(0)).hi)
        )
    for i in range(count):
        slopes[i] = block[8 * PITCH + i]
    for i in range(count):
        intercepts[i] = block[9 * PITCH + i]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _moment(clock: cython.pointer[Strip], index: Py_ssize_t) -> Pair:
    """In whole nanoseconds, as a window has it."""
    t: Pair = _cell(clock, index)
    return pair(rint(t.hi), rint((t.hi - rint(t.hi)) + t.lo))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _since(later: Pair, earlier: Pair) -> double:
    return (later.hi - earlier.hi) + (later.lo - earlier.lo)


@cython.ccall
def slide(
    rows: Rows, start: Py_ssize_t, span: double, unit: double, slopes: double[::1], intercepts: double[::1]
) -> bint:
    """Writes the lines of the last `span` nanoseconds for the rows from `start`.

    Gives up, with False, where time goes back or a window holds more than a million rows.
    """
    _check(rows, start, slopes, intercepts)
    block = cython.declare(double[10 * 68])
    origin = cython.declare(Pair[2])
    sums = cython.declare(Pair[5])
    heads = cython.declare(Py_ssize_t[64])
    clock: Strip = rows.strips[3]
    suffixes: double[::1] = np.empty(0)  # a block for each 64 rows of the front, from its newest row back
    head: Py_ssize_t = start
    row: Py_ssize_t = start
    latest: Pair = _moment(cython.address(clock), start)
    while head and 0 <= _since(latest, _moment(cython.address(clock), head - 1)) < span:
        head -= 1
    if head and _since(latest, _moment(cython.address(clock), head - 1)) < 0:
        return False
    with cython.nogil:
        while row < rows.size:
            # The window of this row becomes the front, and the row itself the origin.
            last: Py_ssize_t = row
            now: Pair = _moment(cython.address(clock), row)
            while head < row and _since(now, _moment(cython.address(clock), head)) >= span:
                head += 1
            size: Py_ssize_t = last + 1 - head
            if size > 1 << 20:
                return False
            if suffixes.shape[0] < (size // BLOCK + 1) * 10 * PITCH:
                with cython.gil:
                    suffixes = np.empty((size // BLOCK + 1) * 20 * PITCH)
            origin[0], origin[1] = _cell(rows.strips, last), _cell(rows.strips + 1, last)
            memset(sums, 0, 5 * cython.sizeof(Pair))
            for piece in range((size + BLOCK - 1) // BLOCK):
                front: p_double = cython.address(suffixes[piece * 10 * PITCH])
                count: Py_ssize_t = min(BLOCK, size - piece * BLOCK)
                _terms(front, rows, last - piece * BLOCK, -1, count, origin)
                _accumulate(front, 1, count, sums)
                _accumulate(front, 3, count, sums)
            memset(sums, 0, 5 * cython.sizeof(Pair))
            count = BLOCK
            while count == BLOCK:
                count = 0
                while count < BLOCK and row + count < rows.size:
                    now = _moment(cython.address(clock), row + count)
                    if _since(now, latest) < 0:
                        return False
                    latest = now
                    while _since(now, _moment(cython.address(clock), head)) >= span:
                        head += 1
                    if head > last:
                        break
                    heads[count] = head
                    count += 1
                _terms(block, rows, row, 1, count, origin)
                _accumulate(block, 1, count, sums)
                _accumulate(block, 3, count, sums)
                _join(block, cython.address(suffixes[0]), heads, last, row, count)
                place: Py_ssize_t = row - start
                _solve(
                    block,
                    count,
                    origin,
                    unit,
                    cython.address(slopes[place]),
                    cython.address(intercepts[place]),
                )
                row += count
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _join(
    block: p_double,
    suffixes: p_double,
    heads: cython.pointer[Py_ssize_t],
    last: Py_ssize_t,
    row: Py_ssize_t,
    count: Py_ssize_t,
) -> cython.void:
    """Adds to the sums of the back those of each row's part of the front. The origin is in both, as zeros."""
    fronts = cython.declare(double[10 * 68])
    for i in range(count):
        depth: Py_ssize_t = last - heads[i]
        front: p_double = suffixes + (depth >> 6) * 10 * PITCH + (depth & 63)
        for j in range(2, 10):
            fronts[j * PITCH + i] = front[j * PITCH]
        set_split(block + i, 0, PITCH, exact(row + i + 1 - heads[i]))
    for j in range(1, 5):
        for i in range(count):
            a: Pair = get_split(block + i, j, PITCH)
            b: Pair = get_split(fronts + i, j, PITCH)
            total: Pair = two_sum(a.hi, b.hi)
            set_split(block + i, j, PITCH, pair(total.hi, total.lo + (a.lo + b.lo)))


def fade(
    rows: Rows,
    start: Py_ssize_t,
    half_life: double,
    unit: double,
    slopes: double[::1],
    intercepts: double[::1],
) -> None:
    """Writes the lines for the rows from `start`. The half-life is at least one row.

    Within a block the weights grow. Between blocks the sums are scaled down, and the origin moves on.
    """
    _check(rows, start, slopes, intercepts)
    block = cython.declare(double[10 * 68])
    origin = cython.declare(Pair[2])
    sums = cython.declare(Pair[5])
    factors = cython.declare(double[64])
    masses = cython.declare(double[128])
    most: Py_ssize_t = cython.cast(Py_ssize_t, min(BLOCK, 8 * half_life))
    mass: Pair = exact(0)
    for i in range(most):
        factors[i] = exp2((i + 1) / half_life)
        mass = plus(mass, exact(factors[i]))
        set_split(masses + i, 0, BLOCK, mass)
    memset(sums, 0, 5 * cython.sizeof(Pair))
    origin[0], origin[1] = _cell(rows.strips, 0), _cell(rows.strips + 1, 0)
    row: Py_ssize_t = 0
    with cython.nogil:
        while row < rows.size:
            count: Py_ssize_t = min(most, (start if row < start else rows.size) - row)
            _terms(block, rows, row, 1, count, origin)
            for j in range(1, 5):
                for i in range(count):
                    set_split(block + i, j, PITCH, scaled(get_split(block + i, j, PITCH), factors[i]))
            mass = sums[0]
            for i in range(count):
                set_split(block + i, 0, PITCH, plus(mass, get_split(masses + i, 0, BLOCK)))
            sums[0] = get_split(block + count - 1, 0, PITCH)
            _accumulate(block, 1, count, sums)
            _accumulate(block, 3, count, sums)
            if row >= start:
                place: Py_ssize_t = row - start
                _solve(
                    block,
                    count,
                    origin,
                    unit,
                    cython.address(slopes[place]),
                    cython.address(intercepts[place]),
                )
            row += count
            _move(sums, origin, _cell(rows.strips, row - 1), _cell(rows.strips + 1, row - 1))
            for j in range(5):
                shrunk: Pair = scaled(sums[j], 1 / factors[count - 1])
                sums[j] = tidy(shrunk.hi, shrunk.lo)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _move(sums: Pairs, origin: Pairs, x: Pair, y: Pair) -> cython.void:
    dx, dy = minus(origin[0], x), minus(origin[1], y)
    new_x, new_y = plus(sums[1], times(sums[0], dx)), plus(sums[2], times(sums[0], dy))
    sums[3] = plus(sums[3], times(dx, plus(sums[1], new_x)))
    sums[4] = plus(sums[4], plus(times(dx, new_y), times(dy, sums[1])))
    sums[1], sums[2], origin[0], origin[1] = new_x, new_y, x, y


@cython.cfunc
def _check(rows: Rows, start: Py_ssize_t, slopes: double[::1], intercepts: double[::1]) -> cython.int:
    if not 0 <= start < rows.size or not slopes.shape[0] == intercepts.shape[0] == rows.size - start:
        raise IndexError("there must be one result for each row")
    return 0
