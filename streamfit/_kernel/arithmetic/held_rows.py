# cython: infer_types=True
"""Columns held for a compiled loop, and the one rule for which rows count."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cython
from cython import Py_ssize_t, double
from cython.cimports.cpython.buffer import PyBUF_FORMAT, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cython.cimports.libc.math import NAN, isfinite
from cython.cimports.libc.stdlib import calloc, free
from cython.cimports.streamfit._kernel.arithmetic.double_double import Pair, Pairs, exact, pair
from cython.cimports.streamfit._kernel.arithmetic.held_rows import (
    COUNTS,
    MISSING,
    REFUSED,
    WEIGHTLESS,
    Strip,
    Verdict,
    View,
    double_at,
    single_at,
)

from streamfit import limits
from streamfit.batch import Column
from streamfit.errors import RowError, UsageError

MAX_MAGNITUDE = cython.declare(double, limits.MAX_MAGNITUDE)
MAX_WEIGHT = cython.declare(double, limits.MAX_WEIGHT)


def judge(row: Pairs, w: double, t: double, inputs: Py_ssize_t, most_x: double) -> Verdict:
    fine: cython.bint = 0 < w <= MAX_WEIGHT and abs(row[inputs - 1].hi) <= MAX_MAGNITUDE
    for j in range(inputs - 1):
        if not abs(row[j].hi) <= most_x:
            fine = False
            break
    if fine and abs(t) <= MAX_MAGNITUDE:
        return COUNTS
    for j in range(inputs):
        if not isfinite(row[j].hi):
            return MISSING
    if not (isfinite(w) and isfinite(t)):
        return MISSING
    return WEIGHTLESS if w == 0 else REFUSED


def refusal(row: Pairs, w: double, inputs: Py_ssize_t, most_x: double) -> Any:
    if not 0 <= w <= MAX_WEIGHT:
        return RowError(f"a weight must be between 0 and {MAX_WEIGHT:g}, not {w:g}")
    for j in range(inputs):
        most: double = most_x if j < inputs - 1 else MAX_MAGNITUDE
        if abs(row[j].hi) > most:
            return RowError(
                f"{row[j].hi:g} is beyond the supported range of ±{most:.3g}; rescale that column"
            )
    return RowError("a time is beyond the supported range")


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _cell(strip: cython.pointer[Strip], index: Py_ssize_t) -> Pair:
    if strip.is_single:
        return exact(single_at(strip.values + 4 * index))
    hi: double = double_at(strip.values + index * strip.step)
    return pair(hi, double_at(strip.low + index * strip.low_step) if strip.low else 0)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _load(rows: Rows, index: Py_ssize_t, inputs: Py_ssize_t) -> Verdict:
    for j in range(inputs):
        rows.row[j] = _cell(rows.strips + j, index)
    weights: cython.pointer[Strip] = rows.strips + inputs
    rows.w = _cell(weights, index).hi if weights.values else 1
    rows.t = _cell(weights + 1, index) if weights[1].values else exact(NAN)
    return judge(rows.row, rows.w, rows.t.hi if rows.needs_time else 0, inputs, rows.most_x)


@cython.final
@cython.cclass
class Rows:
    """`columns` are the xs, y, the weights or None, and the times or None. For one thread at a time.

    A row without its time is missing only if `needs_time`. Else it counts, and its `t` is not finite.
    """

    if not cython.compiled:  # for type checkers, which do not read held_rows.pxd
        w: double
        t: Pair
        pinned: int

    def __init__(
        self, columns: Sequence[Column | None], most_x: double, needs_time: cython.bint = True
    ) -> None:
        self.views = cython.cast(cython.pointer[View], calloc(2 * len(columns), cython.sizeof(View)))
        self.inputs = len(columns) - 2
        self.most_x, self.needs_time = most_x, needs_time and columns[len(columns) - 1] is not None
        self.strips = cython.cast(cython.pointer[Strip], calloc(len(columns), cython.sizeof(Strip)))
        self.row = cython.cast(Pairs, calloc(self.inputs, cython.sizeof(Pair)))
        if not (self.views and self.strips and self.row):
            raise MemoryError
        self.size = -1
        for j, column in enumerate(columns):
            if column is not None:
                self.pin(column[0], self.strips + cython.cast(Py_ssize_t, j))
                if column[1] is not None:
                    self.pin(column[1], self.strips + cython.cast(Py_ssize_t, j))

    def pin(self, array: Any, strip: cython.pointer[Strip]) -> cython.int:
        """Makes the array the strip's values or, if it has them, its low halves."""
        view: cython.pointer[View] = self.views + self.pinned
        PyObject_GetBuffer(array, view, PyBUF_STRIDES | PyBUF_FORMAT)
        self.pinned += 1
        code: cython.char = view.format[view.format[0] == ord("=")]
        is_single: cython.bint = code == ord("f") and not strip.values
        if view.ndim != 1 or not (code == ord("d") or (is_single and view.strides[0] == 4)):
            raise TypeError("a column must be a flat array of doubles")
        if self.size not in (-1, view.shape[0]):
            raise UsageError(f"the columns differ in length: {self.size} and {view.shape[0]}")
        self.size = view.shape[0]
        if strip.values:
            strip.low, strip.low_step = cython.cast(cython.p_char, view.buf), view.strides[0]
        else:
            strip.values, strip.step, strip.is_single = (
                cython.cast(cython.p_char, view.buf),
                view.strides[0],
                is_single,
            )
        return 0

    def __dealloc__(self) -> None:
        for j in range(self.pinned):
            PyBuffer_Release(self.views + j)
        free(self.views)
        free(self.strips)
        free(self.row)

    def load(self, index: Py_ssize_t) -> Verdict:
        """Puts one row into `row`, `w` and `t`."""
        return _load(self, index, 2) if self.inputs == 2 else _load(self, index, self.inputs)

    def refuse(self, index: Py_ssize_t) -> Any:
        self.load(index)
        error = refusal(self.row, self.w, self.inputs, self.most_x)
        error.row = index
        return error

    def check(self) -> cython.int:
        """Raises for the first refused row, before anything has been changed."""
        index: Py_ssize_t = 0
        with cython.nogil:
            while index < self.size and self.load(index) != REFUSED:
                index += 1
        if index < self.size:
            raise self.refuse(index)
        return 0
