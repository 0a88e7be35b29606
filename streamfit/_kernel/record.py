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
from cython.cimports.streamfit._kernel.pair import Pair, Pairs, exact, minus, plus, scaled, times
from cython.cimports.streamfit._kernel.shape import (
    MAX_WIDTH,
    Record,
    Shape,
    at,
    bounds_of,
    bytes_of,
    copy,
    is_line,
    mirrored,
    origin_of,
    shape_of,
    sums_of,
    triangle,
)


def clear(record: Record, shape: cython.pointer[Shape]) -> cython.void:
    memset(record, 0, bytes_of(shape))
    for j in range(shape.inputs):
        bounds_of(record, shape)[j].least = DBL_MAX
        bounds_of(record, shape)[j].most = -DBL_MAX


def expand(columns: Pairs, row: Pairs, origin: Pairs, shape: cython.pointer[Shape]) -> cython.void:
    """Writes the columns [1, x..., y] of a row about an origin; for a polynomial, the powers of x."""
    columns[0] = exact(1)
    for j in range(shape.inputs - 1):
        columns[j + 1] = minus(row[j], origin[j])
    columns[shape.width - 1] = minus(row[shape.inputs - 1], origin[shape.inputs - 1])
    if shape.degree > 1:
        columns[1] = scaled(columns[1], shape.shrink)
        for j in range(1, shape.degree):
            columns[j + 1] = times(columns[j], columns[1])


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
    result: Record, record: Record, row: Pairs, w: double, shape: cython.pointer[Shape], columns: Pairs
) -> cython.void:
    expand(columns, row, origin_of(record), shape)
    before: Pairs = sums_of(record, shape)
    after: Pairs = sums_of(result, shape)
    for i in range(shape.width):
        weighted: Pair = columns[i] if w == 1 else scaled(columns[i], w)
        start: Py_ssize_t = at(i, i, shape.width) - i
        for j in range(i, shape.width):
            term: Pair = plus(before[start + j], times(weighted, columns[j]))
            after[start + j].hi = term.hi
            after[start + j].lo = term.lo
    for j in range(shape.inputs):
        origin_of(result)[j] = origin_of(record)[j]
        bounds_of(result, shape)[j].least = min(bounds_of(record, shape)[j].least, row[j].hi)
        bounds_of(result, shape)[j].most = max(bounds_of(record, shape)[j].most, row[j].hi)
    result.n = record.n + 1
    result.anchor = record.anchor


def add_row(result: Record, record: Record, row: Pairs, w: double, shape: cython.pointer[Shape]) -> cython.void:
    """Writes the record with one more row to `result`, which may be the record itself."""
    line: Shape = shape_of(1, 1)
    few = cython.declare(Pair[3])
    many = cython.declare(Pair[MAX_WIDTH])
    if w > 1024 * record.anchor:
        if result != record:
            copy(result, record, shape)
        record = result
        anchor(record, row, w, shape)
    if is_line(shape):  # the same code, unrolled by the compiler for a constant shape
        _add_row(result, record, row, w, cython.address(line), few)
    else:
        _add_row(result, record, row, w, shape, many)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _combine(result: Record, a: Record, b: Record, shape: cython.pointer[Shape]) -> cython.void:
    for j in range(triangle(shape.width)):
        sums_of(result, shape)[j] = plus(sums_of(a, shape)[j], sums_of(b, shape)[j])
    for j in range(shape.inputs):
        origin_of(result)[j] = origin_of(a)[j]
        bounds_of(result, shape)[j].least = min(bounds_of(a, shape)[j].least, bounds_of(b, shape)[j].least)
        bounds_of(result, shape)[j].most = max(bounds_of(a, shape)[j].most, bounds_of(b, shape)[j].most)
    result.n = a.n + b.n
    result.anchor = a.anchor


def merge(
    result: Record, record: Record, other: Record, spare: Record, shape: cython.pointer[Shape]
) -> cython.void:
    """Writes the sum of two records to `result`, which may be either. `spare` is overwritten."""
    line: Shape = shape_of(1, 1)
    if other.anchor > 1024 * record.anchor:
        record, other = other, record
    for j in range(shape.inputs):
        if origin_of(record)[j].hi != origin_of(other)[j].hi or origin_of(record)[j].lo != origin_of(other)[j].lo:
            copy(spare, other, shape)
            move_origin(spare, origin_of(record), shape)
            other = spare
            break
    if is_line(shape):
        _combine(result, record, other, cython.address(line))
    else:
        _combine(result, record, other, shape)


def scale(record: Record, factor: double, shape: cython.pointer[Shape]) -> cython.void:
    """Multiplies the weight of every row."""
    sums: Pairs = sums_of(record, shape)
    for j in range(triangle(shape.width)):
        sums[j] = scaled(sums[j], factor)
    record.anchor *= factor


def pack(record: Record, shape: cython.pointer[Shape]) -> Any:
    return np.frombuffer(cython.cast(cython.p_char, record)[: bytes_of(shape)])


def unpack(record: Record, numbers: cython.const[double][::1], shape: cython.pointer[Shape]) -> cython.int:
    if numbers.shape[0] * 8 != bytes_of(shape) or not 0 <= numbers[0] < 1e18:
        raise ValueError("the sums do not fit the columns")
    memcpy(record, cython.address(numbers[0]), bytes_of(shape))
    return 0
