# cython: infer_types=True
"""Rows brought into the order of their groups' codes, by a counting sort."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double
from cython.cimports.libc.math import NAN
from cython.cimports.streamfit._kernel.arithmetic.held_rows import Rows, double_at, single_at
from cython.cimports.streamfit._kernel.arithmetic.record_layout import prefetch


@cython.cfunc
def _halves(rows: Rows) -> list[int]:
    """How many arrays each column has."""
    counts = []
    for j in range(rows.inputs + 2):
        counts.append(2 if rows.strips[j].low else 1 if rows.strips[j].values else 0)
    return counts


@cython.cfunc
def _held(cells: Any, halves: list[int], like: Rows) -> Rows:
    columns: list[Any] = []
    place = 0
    for count in halves:
        columns.append((cells[:, place], cells[:, place + 1] if count > 1 else None) if count else None)
        place += count
    return Rows(columns, like.most_x, like.needs_time)


@cython.cfunc
def _scatter(
    cells: double[:, ::1],
    halves: list[int],
    rows: Rows,
    codes: cython.p_const_int,
    first: cython.int,
    runs: cython.uint,
    places: cython.p_longlong,
) -> cython.void:
    """Writes each row to the next place of its run or, without codes, to its own."""
    width: Py_ssize_t = cells.shape[1]
    sources: cython.longlong[:, ::1] = np.empty(
        (width, 3), np.int64
    )  # an address, a step, and whether of float32
    absent = cython.declare(double[3], [0, 1, NAN])  # a low half, a weight and a time
    place: Py_ssize_t = 0
    for j in range(rows.inputs + 2):
        strip = rows.strips[j]
        for half in range(cython.cast(Py_ssize_t, halves[j])):
            address: cython.p_const_char = strip.low if half else strip.values
            sources[place, 1] = (strip.low_step if half else strip.step) if address else 0
            sources[place, 2] = strip.is_single and not half
            if not address:
                address = cython.cast(cython.p_const_char, absent + (0 if half else 1 + j - rows.inputs))
            sources[place, 0] = cython.cast(Py_ssize_t, address)
            place += 1
    x, y = rows.strips[0], rows.strips[1]
    is_plain: bint = width == 2 and not (x.is_single or y.is_single)
    if is_plain and codes and runs <= 2048:  # all the places are in the cache
        with cython.nogil:
            for row in range(rows.size):
                run: cython.uint = codes[row] - first
                if run < runs:
                    cell: p_double = cython.address(cells[0, 0]) + 2 * places[run]
                    places[run] += 1
                    cell[0], cell[1] = double_at(x.values + row * x.step), double_at(y.values + row * y.step)
        return
    chosen = cython.declare(cython.int[1024])
    with cython.nogil:
        for start in range(0, rows.size, 1024):
            count: Py_ssize_t = 0
            for row in range(start, min(start + 1024, rows.size)):  # without a branch that chance decides
                chosen[count] = row - start
                count += not codes or cython.cast(cython.uint, codes[row] - first) < runs
            for index in range(count):
                if runs > 2048 and index + 16 < count:
                    prefetch(cython.address(cells[places[codes[start + chosen[index + 16]] - first], 0]))
                row = start + chosen[index]
                target: p_double = cython.address(cells[places[codes[row] - first] if codes else row, 0])
                if codes:
                    places[codes[row] - first] += 1
                if is_plain:
                    target[0] = double_at(x.values + row * x.step)
                    target[1] = double_at(y.values + row * y.step)
                    continue
                for j in range(width):
                    address = cython.cast(cython.p_const_char, sources[j, 0] + row * sources[j, 1])
                    target[j] = single_at(address) if sources[j, 2] else double_at(address)


def copied(rows: Rows) -> Rows:
    halves = _halves(rows)
    cells = np.empty((rows.size, sum(halves)))
    _scatter(cells, halves, rows, cython.NULL, 0, 0, cython.NULL)
    return _held(cells, halves, rows)


def in_runs(pieces: list[Any], first: cython.int, ends: cython.longlong[::1]) -> Rows:
    """Of pairs of rows and their codes, those with a code from `first` on, one for each of the `ends`.

    Those are zeros at first, and get the end of each code's run.
    """
    rows: Rows
    codes: cython.const[cython.int][::1]
    places: cython.p_longlong = cython.address(ends[0])
    runs: cython.uint = ends.shape[0]
    aside: Py_ssize_t = 63 if runs > 63 else 0  # other rows add 0, and not all to one place
    halves = _halves(pieces[0][0])
    for piece in pieces:
        rows, codes = piece
        halves = list(map(max, halves, _halves(rows)))
        with cython.nogil:
            for row in range(rows.size):
                run: cython.uint = codes[row] - first
                places[run if run < runs else row & aside] += run < runs
    total: Py_ssize_t = 0
    for run in range(runs):
        places[run], total = total, total + places[run]
    cells = np.empty((total, sum(halves)))
    for piece in pieces:
        rows, codes = piece
        _scatter(cells, halves, rows, cython.address(codes[0]), first, runs, places)
    return _held(cells, halves, rows)
