# cython: infer_types=True
"""Adds rows to straight-line models and reads the fit after each, in one pass."""

from typing import Any

import cython
from cython import Py_ssize_t, bint, double, p_double
from cython.cimports.cpython.sequence import PySequence_Fast_ITEMS
from cython.cimports.libc.math import NAN, sqrt
from cython.cimports.streamfit._kernel.arithmetic.closed_form import Line, height, line_of, line_through
from cython.cimports.streamfit._kernel.arithmetic.double_double import (
    Pair,
    Pairs,
    cancel,
    exact,
    get_split,
    minus,
    plus,
    rounded,
    scaled,
    set_split,
    times,
)
from cython.cimports.streamfit._kernel.arithmetic.held_rows import COUNTS, REFUSED, Rows
from cython.cimports.streamfit._kernel.arithmetic.record_layout import Record, origin_of, sums_of
from cython.cimports.streamfit._kernel.models.model import Model
from cython.cimports.streamfit._kernel.models.time_jumps import Clocked

from streamfit.errors import RowError

# The sums after this many rows are set aside, so that their lines are solved side by side.
BLOCK = cython.declare(cython.const[Py_ssize_t], 64)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _solve(
    kept: p_double, count: Py_ssize_t, unit: double, slopes: p_double, intercepts: p_double
) -> cython.void:
    lines = cython.declare(double[128])
    for i in range(count):
        at: p_double = kept + i
        line: Line = line_through(
            get_split(at, 2, BLOCK),
            get_split(at, 3, BLOCK),
            get_split(at, 4, BLOCK),
            get_split(at, 5, BLOCK),
            get_split(at, 6, BLOCK),
        )
        lines[i] = rounded(scaled(line.slope, unit))
        lines[BLOCK + i] = height(line, get_split(at, 0, BLOCK), get_split(at, 1, BLOCK), exact(0)).hi
    for i in range(count):
        slopes[i] = lines[i]
        intercepts[i] = lines[BLOCK + i]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _statistics(model: Model, unit: double, results: p_double, step: Py_ssize_t) -> cython.void:
    """R², and the standard errors of slope and intercept: the sandwich, in closed form."""
    record: Record = model.current()
    sums: Pairs = sums_of(record, cython.address(model.shape))
    line: Line = line_of(sums)
    total: Pair = cancel(sums[5], times(sums[2], line.mean_y))
    explained: Pair = times(line.slope, line.xy)
    # The sums of 1, d and d² with squared decay factors, d being x about its mean, over the plain ones.
    w: double = 1
    x: double = 0
    xx: double = 1
    if model.squared():
        meat: Pairs = sums_of(model.squared(), cython.address(model.shape))
        shift: Pair = minus(minus(origin_of(model.squared())[0], origin_of(record)[0]), line.mean_x)
        about_mean: Pair = plus(meat[1], times(shift, meat[0]))
        w = meat[0].hi / sums[0].hi
        x = about_mean.hi / sums[0].hi
        xx = plus(meat[3], times(shift, plus(meat[1], about_mean))).hi / line.xx.hi
    freedom: double = model.mass() - w - xx
    residual: double = cancel(total, explained).hi
    deviation: double = sqrt(abs(residual) / freedom) if record.n > 2 and freedom > 0 else NAN
    mean: double = plus(origin_of(record)[0], line.mean_x).hi
    results[0] = explained.hi / total.hi
    results[step] = deviation * sqrt(xx / line.xx.hi) * unit
    results[2 * step] = deviation * sqrt(w / sums[0].hi + mean / line.xx.hi * (mean * xx - 2 * x))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _step(
    model: Model, rows: Rows, index: Py_ssize_t, kept: p_double, more: p_double, step: Py_ssize_t
) -> bint:
    """Takes one row, unless it is refused or its time has gone back too far."""
    record: Record
    if more or model.timed:
        counts: bint = rows.load(index) == COUNTS
        if counts and model.timed and cython.cast(Clocked, model).started:
            if minus(cython.cast(Clocked, model).latest, rows.t).hi > cython.cast(Clocked, model).span:
                return False
    if more:
        record = model.current()
        before: Line = line_of(sums_of(record, cython.address(model.shape)))
        forecast: Pair = height(before, origin_of(record)[0], origin_of(record)[1], rows.row[0])
        more[3 * step] = cancel(rows.row[1], forecast).hi
    if model.take(rows, index) == REFUSED:
        return False
    record = model.current()
    for j in range(2):
        set_split(kept, j, BLOCK, origin_of(record)[j])
    for j in range(5):
        set_split(kept, 2 + j, BLOCK, sums_of(record, cython.address(model.shape))[j])
    if more:
        _statistics(model, 1e9 if model.x_is_time else 1, more, step)
    return True


def trace(rows: Rows, codes: Any, slots: list[Any], results: double[:, :]) -> None:
    """Fills rows of results: slope, intercept and, if there are six, R², both errors and the residual.

    Without codes there is one model. The GIL is released, so the models must be the caller's own.
    """
    groups: cython.const[cython.int][::1] = codes
    grouped: bint = codes is not None
    models: cython.pointer[cython.p_void] = cython.cast(
        cython.pointer[cython.p_void], PySequence_Fast_ITEMS(slots)
    )
    if results.shape[1] != rows.size or (grouped and groups.shape[0] != rows.size):
        raise IndexError("there must be one result and one group for each row")
    if not rows.size:
        return
    first: Model = slots[groups[0] if grouped else 0]
    first.line_sums()
    unit: double = 1e9 if first.x_is_time else 1
    step: Py_ssize_t = results.strides[0] // 8
    kept = cython.declare(double[14 * 64])
    index: Py_ssize_t = 0
    with cython.nogil:
        while index < rows.size:
            model: cython.p_void = models[groups[index] if grouped else 0]
            if grouped or index == 0:
                cython.cast(Model, model).prepare_trace(not grouped, results.shape[0] > 2)
            more: p_double = cython.address(results[2, index]) if results.shape[0] > 2 else cython.NULL
            place: Py_ssize_t = index & (BLOCK - 1)
            if not _step(cython.cast(Model, model), rows, index, kept + place, more, step):
                break
            if place == BLOCK - 1 or index == rows.size - 1:
                slopes: p_double = cython.address(results[0, index - place])
                _solve(kept, place + 1, unit, slopes, slopes + step)
            if cython.cast(Model, model).failed:
                break
            index += 1
    if index < rows.size:
        cython.cast(Model, models[groups[index] if grouped else 0]).raise_if_failed()
        if rows.load(index) == REFUSED:
            raise rows.refuse(index)
        error = RowError("time runs backwards by more than the window; sort the rows oldest first")
        error.row = index
        raise error
