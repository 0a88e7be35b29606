# cython: infer_types=True
"""Columns held for a compiled loop, and the one rule for which rows count."""

from collections.abc import Sequence
from typing import Any

import cython
from cython import Py_ssize_t, double
from cython.cimports.libc.math import isfinite
from cython.cimports.libc.stdlib import calloc, free
from cython.cimports.streamfit._kernel.pair import Pair, Pairs, exact, pair
from cython.cimports.streamfit._kernel.rows import COUNTS, MISSING, REFUSED, WEIGHTLESS, Strip, Verdict

from streamfit import limits
from streamfit.batch import Column
from streamfit.errors import RowError, UsageError

MAX_MAGNITUDE = cython.declare(double, limits.MAX_MAGNITUDE)
MAX_WEIGHT = cython.declare(double, limits.MAX_WEIGHT)


def judge(row: Pairs, w: double, t: Pair, inputs: Py_ssize_t, most_x: double) -> Verdict:
    fine: cython.bint = 0 < w <= MAX_WEIGHT and abs(row[inputs - 1].hi) <= MAX_MAGNITUDE
    for j in range(inputs - 1):
        fine &= abs(row[j].hi) <= most_x
    if fine and abs(t.hi) <= MAX_MAGNITUDE:
        return COUNTS
    for j in range(inputs):
        if not isfinite(row[j].hi):
            return MISSING
    if not (isfinite(w) and isfinite(t.hi)):
        return MISSING
    return WEIGHTLESS if w == 0 else REFUSED


def refusal(row: Pairs, w: double, inputs: Py_ssize_t, most_x: double) -> Any:
    if not 0 <= w <= MAX_WEIGHT:
        return RowError(f"a weight must be between 0 and {MAX_WEIGHT:g}, not {w:g}")
    for j in range(inputs):
        most: double = most_x if j < inputs - 1 else MAX_MAGNITUDE
        if abs(row[j].hi) > most:
            return RowError(f"{row[j].hi:g} is beyond the supported range of ±{most:.3g}; rescale that column")
    return RowError("a time is beyond the supported range")


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _cell(strip: cython.pointer[Strip], index: Py_ssize_t) -> Pair:
    hi: double = cython.cast(cython.p_double, strip.values + index * strip.step)[0]
    return pair(hi, cython.cast(cython.p_double, strip.low + index * strip.low_step)[0] if strip.low else 0)


@cython.final
@cython.cclass
class Rows:
    """`columns` are the xs, y, the weights or None, and the times or None. For one thread at a time."""

    def __cinit__(self, columns: Sequence[Column | None], most_x: double) -> None:
        self.views = []
        self.inputs = len(columns) - 2
        self.most_x = most_x
        self.strips = cython.cast(cython.pointer[Strip], calloc(len(columns), cython.sizeof(Strip)))
        self.row = cython.cast(Pairs, calloc(self.inputs, cython.sizeof(Pair)))
        if not self.strips or not self.row:
            raise MemoryError
        self.size = -1
        view: cython.const[double][:]
        for j, column in enumerate(columns):
            strip: cython.pointer[Strip] = self.strips + cython.cast(Py_ssize_t, j)
            for array in (None, None) if column is None else (column[0], column[1]):
                if array is None:
                    continue
                view = array
                if self.size not in (-1, view.shape[0]):
                    raise UsageError(f"the columns differ in length: {self.size} and {view.shape[0]}")
                self.size = view.shape[0]
                self.views.append(view)
                start: cython.p_char = cython.cast(cython.p_char, cython.address(view[0]))
                if strip.values:
                    strip.low, strip.low_step = start, view.strides[0]
                else:
                    strip.values, strip.step = start, view.strides[0]

    def __dealloc__(self) -> None:
        free(self.strips)
        free(self.row)

    def load(self, index: Py_ssize_t) -> Verdict:
        """Puts one row into `row`, `w` and `t`."""
        for j in range(self.inputs):
            self.row[j] = _cell(self.strips + j, index)
        weights: cython.pointer[Strip] = self.strips + self.inputs
        self.w = _cell(weights, index).hi if weights.values else 1
        self.t = _cell(weights + 1, index) if weights[1].values else exact(0)
        return judge(self.row, self.w, self.t, self.inputs, self.most_x)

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
