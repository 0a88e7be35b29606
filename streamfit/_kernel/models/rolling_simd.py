# cython: infer_types=True
"""The line of every full window of rows in an array: the window's two stacks, sixteen side by side.

Each lane has a front of `span` rows, whose last is the origin, and the next `span` rows as its back.
The compiler options keep GCC from unrolling the loops over lanes before it has vectorised them.
"""

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_const_char, p_double
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.streamfit._kernel.arithmetic.closed_form import Line, height, line_through
from cython.cimports.streamfit._kernel.arithmetic.double_double import (
    Pair,
    exact,
    get_split,
    minus,
    plus,
    rounded,
    scaled,
    set_split,
    times,
    two_sum,
)
from cython.cimports.streamfit._kernel.arithmetic.held_rows import Rows, double_at
from cython.cimports.streamfit._kernel.arithmetic.record_layout import prefetch

LANES = cython.declare(cython.const[Py_ssize_t], 16)
PITCH = cython.declare(cython.const[Py_ssize_t], 20)  # room for the back of the last lane
SUMS = cython.declare(cython.const[Py_ssize_t], 160)  # Σx, Σy, Σxx and Σxy of all lanes
CELLS = cython.declare(cython.const[Py_ssize_t], 80)  # x and y of all lanes


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add(sums: p_double, row: p_double, origin: p_double, has_lo: bint) -> cython.void:
    """Each stage is a loop of its own, since the processor overlaps only short ones."""
    deviations = cython.declare(double[80])
    for j in range(2):
        if has_lo:
            for k in range(LANES):
                set_split(
                    deviations + k,
                    j,
                    PITCH,
                    minus(get_split(row + k, j, PITCH), get_split(origin + k, j, PITCH)),
                )
        else:
            for k in range(LANES):
                set_split(
                    deviations + k,
                    j,
                    PITCH,
                    two_sum(get_split(row + k, j, PITCH).hi, -get_split(origin + k, j, PITCH).hi),
                )
    for k in range(LANES):
        x: Pair = get_split(deviations + k, 0, PITCH)
        y: Pair = get_split(deviations + k, 1, PITCH)
        set_split(sums + k, 0, PITCH, plus(get_split(sums + k, 0, PITCH), x))
        set_split(sums + k, 1, PITCH, plus(get_split(sums + k, 1, PITCH), y))
        set_split(sums + k, 2, PITCH, plus(get_split(sums + k, 2, PITCH), times(x, x)))
        set_split(sums + k, 3, PITCH, plus(get_split(sums + k, 3, PITCH), times(x, y)))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _lanes(
    cells: p_double,
    suffixes: p_double,
    span: Py_ssize_t,
    unit: double,
    has_lo: bint,
    ahead: cython.pointer[p_const_char],
) -> cython.void:
    """Leaves the slopes and intercepts of each step in place of its suffix sums.

    Meanwhile the next inputs and the place of these results are fetched, from the four addresses `ahead`.
    """
    sums = cython.declare(double[160])
    totals = cython.declare(double[160])
    lines = cython.declare(double[32])
    origin: p_double = cells + (span - 1) * CELLS
    memset(sums, 0, SUMS * cython.sizeof(double))
    for step in range(span - 1, -1, -1):
        _add(sums, cells + step * CELLS, origin, has_lo)
        memcpy(suffixes + step * SUMS, sums, SUMS * cython.sizeof(double))
    memset(sums, 0, SUMS * cython.sizeof(double))
    for step in range(span):
        front: p_double = suffixes + step * SUMS
        for j in range(4):
            prefetch(ahead[j] + 128 * step)
            prefetch(ahead[j] + 128 * step + 64)
            for k in range(LANES):
                set_split(
                    totals + k, j, PITCH, plus(get_split(front + k, j, PITCH), get_split(sums + k, j, PITCH))
                )
        for k in range(LANES):
            at: p_double = totals + k
            line: Line = line_through(
                exact(span),
                get_split(at, 0, PITCH),
                get_split(at, 1, PITCH),
                get_split(at, 2, PITCH),
                get_split(at, 3, PITCH),
            )
            set_split(at, 0, PITCH, line.mean_x)
            set_split(at, 1, PITCH, line.mean_y)
            set_split(at, 2, PITCH, line.slope)
        for k in range(LANES):
            line.mean_x, line.mean_y, line.slope = (
                get_split(totals + k, 0, PITCH),
                get_split(totals + k, 1, PITCH),
                get_split(totals + k, 2, PITCH),
            )
            lines[k] = rounded(scaled(line.slope, unit))
            lines[LANES + k] = height(
                line, get_split(origin + k, 0, PITCH), get_split(origin + k, 1, PITCH), exact(0)
            ).hi
        memcpy(front, lines, 2 * LANES * cython.sizeof(double))
        _add(sums, cells + step * CELLS + 1, origin, has_lo)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _spread(
    cells: p_double, source: p_const_char, stride: Py_ssize_t, size: Py_ssize_t, span: Py_ssize_t
) -> cython.void:
    """Deals the `size` values that are left of a column out to the lanes, `span` to each."""
    for step in range(span):
        if size >= (LANES + 1) * span:
            for k in range(LANES + 1):
                cells[step * CELLS + k] = double_at(source + (k * span + step) * stride)
        else:
            for k in range(LANES + 1):
                cells[step * CELLS + k] = double_at(source + min(k * span + step, size - 1) * stride)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _collect(target: p_double, lines: p_double, size: Py_ssize_t, span: Py_ssize_t) -> cython.void:
    for step in range(span):
        if size >= LANES * span:
            for k in range(LANES):
                target[k * span + step] = lines[step * SUMS + k]
        else:
            for k in range((size - step + span - 1) // span):
                target[k * span + step] = lines[step * SUMS + k]


def sweep(rows: Rows, span: Py_ssize_t, unit: double, slopes: double[::1], intercepts: double[::1]) -> None:
    """Writes the line of rows [i, i + span) to place i. Every row must count."""
    count: Py_ssize_t = slopes.shape[0]
    if span < 1 or count + span - 1 != rows.size or count != intercepts.shape[0]:
        raise IndexError("there must be one result for each full window")
    work: double[::1] = np.zeros(span * (CELLS + SUMS) + 4)
    cells: p_double = cython.cast(p_double, (cython.cast(Py_ssize_t, cython.address(work[0])) + 31) & -32)
    suffixes: p_double = cells + span * CELLS
    ahead = cython.declare(p_const_char[4])
    start: Py_ssize_t = 0
    with cython.nogil:
        while start < count:
            for j in range(2):
                strip = rows.strips[j]
                _spread(
                    cells + 2 * j * PITCH,
                    strip.values + start * strip.step,
                    strip.step,
                    rows.size - start,
                    span,
                )
                ahead[j] = strip.values + (start + (LANES + 1) * span) * strip.step
                ahead[2 + j] = cython.cast(
                    p_const_char, cython.address(intercepts[start]) if j else cython.address(slopes[start])
                )
                if strip.low:
                    low: p_const_char = strip.low + start * strip.low_step
                    _spread(cells + (2 * j + 1) * PITCH, low, strip.low_step, rows.size - start, span)
            _lanes(cells, suffixes, span, unit, rows.strips[0].low or rows.strips[1].low, ahead)
            _collect(cython.address(slopes[start]), suffixes, count - start, span)
            _collect(cython.address(intercepts[start]), suffixes + LANES, count - start, span)
            start += LANES * span
