# cython: infer_types=True
# distutils: extra_compile_args = --param=max-completely-peel-times=8 -finline-limit=2000
"""The line of every full window of rows in an array: the window's two stacks, sixteen side by side.

Each lane has a front of `span` rows, whose last is the origin, and the next `span` rows as its back.
The compiler options keep GCC from unrolling the loops over lanes before it has vectorised them.
"""

import cython
import numpy as np
from cython import Py_ssize_t, double, p_double
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.streamfit._kernel.line import Line, height, line_through
from cython.cimports.streamfit._kernel.pair import Pair, exact, minus, pair, plus, rounded, scaled, times
from cython.cimports.streamfit._kernel.rows import Rows

LANES = cython.declare(cython.const[Py_ssize_t], 16)
PITCH = cython.declare(cython.const[Py_ssize_t], 20)  # room for the back of the last lane
SUMS = cython.declare(cython.const[Py_ssize_t], 160)  # Σx, Σy, Σxx and Σxy of all lanes
CELLS = cython.declare(cython.const[Py_ssize_t], 80)  # x and y of all lanes


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _get(lane: p_double, which: Py_ssize_t) -> Pair:
    return pair(lane[2 * which * PITCH], lane[(2 * which + 1) * PITCH])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _grow(lane: p_double, which: Py_ssize_t, term: Pair) -> cython.void:
    total: Pair = plus(_get(lane, which), term)
    lane[2 * which * PITCH] = total.hi
    lane[(2 * which + 1) * PITCH] = total.lo


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add(sums: p_double, row: p_double, origin: p_double) -> cython.void:
    for k in range(LANES):
        x: Pair = minus(_get(row + k, 0), _get(origin + k, 0))
        y: Pair = minus(_get(row + k, 1), _get(origin + k, 1))
        _grow(sums + k, 0, x)
        _grow(sums + k, 1, y)
        _grow(sums + k, 2, times(x, x))
        _grow(sums + k, 3, times(x, y))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _lanes(cells: p_double, suffixes: p_double, span: Py_ssize_t, unit: double) -> cython.void:
    """Leaves the slopes and intercepts of each step in place of its suffix sums."""
    sums = cython.declare(double[160])
    lines = cython.declare(double[32])
    origin: p_double = cells + (span - 1) * CELLS
    memset(sums, 0, SUMS * cython.sizeof(double))
    for step in range(span - 1, -1, -1):
        _add(sums, cells + step * CELLS, origin)
        memcpy(suffixes + step * SUMS, sums, SUMS * cython.sizeof(double))
    memset(sums, 0, SUMS * cython.sizeof(double))
    for step in range(span):
        front: p_double = suffixes + step * SUMS
        for k in range(LANES):
            line: Line = line_through(
                exact(span),
                plus(_get(front + k, 0), _get(sums + k, 0)),
                plus(_get(front + k, 1), _get(sums + k, 1)),
                plus(_get(front + k, 2), _get(sums + k, 2)),
                plus(_get(front + k, 3), _get(sums + k, 3)),
            )
            lines[k] = rounded(scaled(line.slope, unit))
            lines[LANES + k] = height(line, _get(origin + k, 0), _get(origin + k, 1), exact(0)).hi
        memcpy(front, lines, 2 * LANES * cython.sizeof(double))
        _add(sums, cells + step * CELLS + 1, origin)


def sweep(rows: Rows, span: Py_ssize_t, unit: double, results: double[:, :]) -> None:
    """Writes the slope and intercept of rows [i, i + span) to column i. Every row must count."""
    count: Py_ssize_t = results.shape[1]
    if span < 1 or count + span - 1 != rows.size:
        raise IndexError("there must be one result for each full window")
    work: double[::1] = np.zeros(span * (CELLS + SUMS) + 4)
    cells: p_double = cython.cast(p_double, (cython.cast(Py_ssize_t, cython.address(work[0])) + 31) & -32)
    suffixes: p_double = cells + span * CELLS
    start: Py_ssize_t = 0
    with cython.nogil:
        while start < count:
            for k in range(LANES + 1):
                first: Py_ssize_t = start + k * span
                for j in range(4):
                    strip = rows.strips[j >> 1]
                    source: cython.p_const_char = strip.low if j & 1 else strip.values
                    stride: Py_ssize_t = strip.low_step if j & 1 else strip.step
                    for step in range(min(span, rows.size - first) if source else 0):
                        value: double = cython.cast(p_double, source + (first + step) * stride)[0]
                        cells[step * CELLS + j * PITCH + k] = value
            _lanes(cells, suffixes, span, unit)
            for k in range(LANES):
                for step in range(min(span, count - start)):
                    results[0, start + step] = suffixes[step * SUMS + k]
                    results[1, start + step] = suffixes[step * SUMS + LANES + k]
                start += span
