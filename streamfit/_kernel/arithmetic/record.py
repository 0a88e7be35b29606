# cython: infer_types=True
"""The record of running sums, and the three operations that change it: add, merge and scale.

The origin is always a row of the record whose weight is near the greatest, so the sums about it are
at most about 1024 n times the sums about the mean, and centring them loses few of their 32 digits.
"""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, double
from cython.cimports.libc.float import DBL_MAX
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.streamfit._kernel.arithmetic.double_double import (
    Pair,
    Pairs,
    minus,
    pair,
    plus,
    scaled,
    tidy,
    times,
)
from cython.cimports.streamfit._kernel.arithmetic.held_rows import Rows, double_at
from cython.cimports.streamfit._kernel.arithmetic.record_layout import (
    MAX_WIDTH,
    Bounds,
    Record,
    Shape,
    at,
    bounds_of,
    bytes_of,
    copy,
    expand,
    is_line,
    mirrored,
    origin_of,
    prefetch,
    shape_of,
    sums_of,
    triangle,
)


def clear(record: Record, shape: cython.pointer[Shape]) -> cython.void:
    memset(record, 0, bytes_of(shape))
    for j in range(shape.inputs):
        bounds_of(record, shape)[j].least = DBL_MAX
        bounds_of(record, shape)[j].most = -DBL_MAX


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _shear(sums: Pairs, column: Py_ssize_t, source: Py_ssize_t, by: Pair, width: Py_ssize_t) -> cython.void:
    """Rewrites the sums as if `by` times the source column had been added to `column` in every row."""
    if by.hi == 0:
        return
    cross: Pair = sums[at(source, column, width)]
    for j in range(width):
        if j != column:
            cell: Py_ssize_t = mirrored(j, column, width)
            sums[cell] = plus(sums[cell], times(by, sums[mirrored(j, source, width)]))
    square: Py_ssize_t = at(column, column, width)
    sums[square] = plus(sums[square], times(by, plus(cross, sums[at(source, column, width)])))


def move_origin(record: Record, target: Pairs, shape: cython.pointer[Shape]) -> cython.void:
    origin: Pairs = origin_of(record)
    sums: Pairs = sums_of(record, shape)
    y: Py_ssize_t = shape.inputs - 1
    if record.n > 0:
        for j in range(y):
            step: Pair = scaled(minus(origin[j], target[j]), shape.shrink)
            # Repeated synthetic division shifts all powers; a straight line needs one round of it.
            for lowest in range(shape.degree):
                for power in range(shape.degree, lowest, -1):
                    _shear(sums, j + power, j + power - 1 if power > 1 else 0, step, shape.width)
        _shear(sums, shape.width - 1, 0, minus(origin[y], target[y]), shape.width)
    memcpy(origin, target, shape.inputs * cython.sizeof(Pair))


def anchor(record: Record, row: Pairs, w: double, shape: cython.pointer[Shape]) -> cython.void:
    """Makes the row the origin if it far outweighs the present one, as the first row always does."""
    if w > 1024 * record.anchor:
        move_origin(record, row, shape)
        record.anchor = w


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add_row(
    record: Record, row: Pairs, w: double, form: Shape, columns: Pairs, is_unit: cython.bint
) -> cython.void:
    shape: cython.pointer[Shape] = cython.address(form)
    expand(columns, row, origin_of(record), shape)
    for i in range(shape.width):
        weighted: Pair = columns[i] if is_unit else scaled(columns[i], w)
        sums: Pairs = sums_of(record, shape) + at(i, i, shape.width) - i
        for j in range(i, shape.width):
            column: Pair = pair(columns[j].hi, columns[j].lo)  # GCC does not vectorise copies of structs
            term: Pair = column if is_unit and i == 0 else times(weighted, column)
            if is_unit and j == 0 and sums[0].lo == 0 and sums[0].hi >= 1:
                term = tidy(sums[0].hi, 1)  # a plain count
            else:
                term = plus(pair(sums[j].hi, sums[j].lo), term)
            sums[j].hi = term.hi
            sums[j].lo = term.lo
    for j in range(shape.inputs):
        bounds: Bounds = bounds_of(record, shape)[j]
        bounds_of(record, shape)[j] = Bounds(min(bounds.least, row[j].hi), max(bounds.most, row[j].hi))
    record.n += 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _add_any_row(record: Record, row: Pairs, w: double, shape: cython.pointer[Shape]) -> cython.void:
    columns = cython.declare(Pair[MAX_WIDTH])
    anchor(record, row, w, shape)
    if w == 1 and shape.degree == 1 and shape.inputs == 3:  # unrolled, for the commonest panels
        _add_row(record, row, 1, shape_of(2, 1), columns, True)
    elif w == 1 and shape.degree == 1 and shape.inputs == 4:
        _add_row(record, row, 1, shape_of(3, 1), columns, True)
    else:
        _add_row(record, row, w, shape[0], columns, False)


def add_row(
    result: Record, record: Record, row: Pairs, w: double, shape: cython.pointer[Shape]
) -> cython.void:
    """Writes the record with one more row to `result`, which may be the record itself."""
    columns = cython.declare(Pair[3])
    line: Shape = shape_of(1, 1)
    # The same code each time, unrolled by the compiler where the shape and the weight are constants.
    if not is_line(shape) or w > 1024 * record.anchor:
        if result != record:
            copy(result, record, shape)
        _add_any_row(result, row, w, shape)
        return
    if result != record:
        copy(result, record, cython.address(line))
    if w == 1:
        _add_row(result, row, 1, line, columns, True)
    else:
        _add_row(result, row, w, line, columns, False)


def add_to_lines(
    table: cython.p_double, codes: cython.p_const_int, rows: Rows, start: Py_ssize_t, ahead: cython.bint
) -> Py_ssize_t:
    """The commonest rows of a table of lines, in a loop without calls. Gives the first that is not such.

    `ahead` fetches records early, for a table that is larger than the cache.
    """
    x, y, most, size = rows.strips[0], rows.strips[1], rows.most_x, rows.size
    if rows.inputs != 2 or rows.strips[2].values or x.is_single or y.is_single or y.low:
        return start
    columns = cython.declare(Pair[3])
    row = cython.declare(Pair[2])
    line: Shape = shape_of(1, 1)
    width: Py_ssize_t = 1 + bytes_of(cython.address(line)) // 8
    for index in range(start, size):
        if ahead and index + 12 < size:
            for cell in range(0, 25, 8):
                prefetch(table + codes[index + 12] * width + cell)
        record: Record = cython.cast(Record, table + codes[index] * width + 1)
        row[0] = pair(
            double_at(x.values + index * x.step), double_at(x.low + index * x.low_step) if x.low else 0
        )
        row[1] = pair(double_at(y.values + index * y.step), 0)
        if not (abs(row[0].hi) <= most and abs(row[1].hi) <= most and record.anchor >= 1):
            return index
        _add_row(record, row, 1, line, columns, True)
    return size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _merge(result: Record, a: Record, b: Record, spare: Record, form: Shape) -> cython.void:
    shape: cython.pointer[Shape] = cython.address(form)
    differs: cython.bint = False
    for j in range(shape.inputs):
        differs |= (origin_of(a)[j].hi != origin_of(b)[j].hi) | (origin_of(a)[j].lo != origin_of(b)[j].lo)
    if differs:
        moved: Shape = form  # a copy, so that the compiler still knows the form after the call
        copy(spare, b, shape)
        move_origin(spare, origin_of(a), cython.address(moved))
        b = spare
    for j in range(triangle(shape.width)):
        total: Pair = plus(sums_of(a, shape)[j], sums_of(b, shape)[j])
        sums_of(result, shape)[j].hi = total.hi
        sums_of(result, shape)[j].lo = total.lo
    for j in range(shape.inputs):
        ours, theirs = bounds_of(a, shape)[j], bounds_of(b, shape)[j]
        bounds_of(result, shape)[j] = Bounds(min(ours.least, theirs.least), max(ours.most, theirs.most))
        origin_of(result)[j] = origin_of(a)[j]
    result.n = a.n + b.n
    result.anchor = a.anchor


def merge(result: Record, a: Record, b: Record, spare: Record, shape: cython.pointer[Shape]) -> cython.void:
    """Writes the sum of two records to `result`, which may be either. `spare` is overwritten."""
    if b.anchor > 1024 * a.anchor:
        a, b = b, a
    if is_line(shape):
        _merge(result, a, b, spare, shape_of(1, 1))
    else:
        _merge(result, a, b, spare, shape[0])


def scale(record: Record, factor: double, shape: cython.pointer[Shape]) -> cython.void:
    """Multiplies the weight of every row."""
    sums: Pairs = sums_of(record, shape)
    for j in range(triangle(shape.width)):
        sums[j] = scaled(sums[j], factor)
    record.anchor *= factor


def vanishing_spread(record: Record, shape: cython.pointer[Shape]) -> double:
    """The spread of a column that varies so little that the squares of its deviations underflow, or 0."""
    for j in range(shape.inputs if record.n > 0 else 0):
        spread: double = bounds_of(record, shape)[j].most - bounds_of(record, shape)[j].least
        if spread > 0 and spread * spread * sums_of(record, shape)[0].hi < 1e-270:
            return spread
    return 0


def pack(record: Record, shape: cython.pointer[Shape]) -> Any:
    return np.frombuffer(cython.cast(cython.p_char, record)[: bytes_of(shape)])


def unpack(record: Record, numbers: cython.const[double][::1], shape: cython.pointer[Shape]) -> cython.int:
    if numbers.shape[0] * 8 != bytes_of(shape) or not 0 <= numbers[0] < 1e18:
        raise ValueError("the sums do not fit the columns")
    memcpy(record, cython.address(numbers[0]), bytes_of(shape))
    return 0
