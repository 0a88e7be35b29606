# cython: infer_types=True
"""Adds rows to models and reads the fit after each, in one pass."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double
from cython.cimports.cpython.sequence import PySequence_Fast_ITEMS
from cython.cimports.libc.math import NAN, isfinite, rint, sqrt
from cython.cimports.streamfit._kernel.arithmetic.closed_form import Line, height, line_of, line_through
from cython.cimports.streamfit._kernel.arithmetic.double_double import (
    Pair,
    Pairs,
    cancel,
    exact,
    get_split,
    minus,
    over,
    plus,
    rounded,
    scaled,
    set_split,
    tidy,
    times,
)
from cython.cimports.streamfit._kernel.arithmetic.held_rows import COUNTS, REFUSED, Rows
from cython.cimports.streamfit._kernel.arithmetic.ldl import Factor, new_factor
from cython.cimports.streamfit._kernel.arithmetic.record import move_origin
from cython.cimports.streamfit._kernel.arithmetic.record_layout import (
    Record,
    Shape,
    bytes_of,
    copy,
    expand,
    is_line,
    mirrored,
    origin_of,
    sums_of,
)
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


@cython.final
@cython.cclass
class _Plane:
    """Reads the fit in several x, by factoring the sums afresh."""

    factor: Factor
    shape: Shape
    room: double[::1]
    zero: Pairs
    vector: Pairs
    meat: Record
    units: double[::1]

    def __init__(self, model: Model) -> None:
        self.shape = model.shape
        self.factor = new_factor(cython.address(self.shape))
        self.room = np.zeros(4 * self.shape.width + bytes_of(cython.address(self.shape)) // 8)
        self.zero = cython.cast(Pairs, cython.address(self.room[0]))
        self.vector = self.zero + self.shape.width
        self.meat = cython.cast(Record, self.vector + self.shape.width)
        self.units = np.where([*model.times, False], 1e9, 1.0)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def height(self, record: Record, row: Pairs) -> Pair:
        self.factor.load(record, True)
        return self.factor.predict(row) if self.factor.rank == self.shape.width - 1 else exact(NAN)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def read(self, model: Model, results: p_double, step: Py_ssize_t, stats: bint) -> bint:
        """Writes the slopes and the intercept, then R² and their errors. False if they are undefined."""
        features: Py_ssize_t = self.shape.width - 2
        results[features * step] = self.height(model.current(), self.zero).hi
        if self.factor.rank <= features:
            return False
        self.factor.solve()
        for j in range(features):
            results[j * step] = rounded(scaled(self.factor.beta[j + 1], self.units[j]))
        if stats:
            self.statistics(model, results + (features + 1) * step, step)
        return True

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def statistics(self, model: Model, results: p_double, step: Py_ssize_t) -> cython.void:
        shape: cython.pointer[Shape] = cython.address(self.shape)
        record: Record = model.current()
        terms: Py_ssize_t = shape.width - 1
        copy(self.meat, model.squared() if model.squared() else record, shape)
        move_origin(self.meat, origin_of(record), shape)
        meat: Pairs = sums_of(self.meat, shape)
        freedom: double = model.mass()
        for j in range(terms + 1):  # each coefficient about the origin, and then the intercept at zero
            expand(self.vector, self.zero, origin_of(record), shape)
            for k in range(terms if j < terms else 0):
                self.vector[k] = exact(j == k)
            self.factor.forward(self.vector)
            self.factor.backward(self.vector)
            variance: Pair = exact(0)
            for k in range(terms):
                pull: Pair = exact(0)
                for i in range(terms):
                    pull = plus(pull, times(meat[mirrored(k, i, terms + 1)], self.vector[i]))
                variance = plus(variance, times(pull, self.vector[k]))
                freedom -= pull.hi if j == k else 0
            if j:
                results[j * step] = sqrt(variance.hi) * self.units[j - 1]
        residual: double = self.factor.pivot(terms).hi
        deviation: double = sqrt(residual / freedom) if record.n > terms and freedom > 0 else NAN
        for j in range(1, terms + 1):
            results[j * step] *= deviation
        sums: Pairs = sums_of(record, shape)
        y: Pair = sums[terms]
        total: Pair = cancel(sums[mirrored(terms, terms, terms + 1)], times(y, over(y, sums[0])))
        results[0] = minus(total, self.factor.pivot(terms)).hi / total.hi


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_fresh(model: Model, rows: Rows, lag: double, patience: double, is_window: bint) -> bint:
    """Whether there is a fit to give for a row that brings no reading. A duration's window moves on."""
    if not model.timed:
        return lag <= patience
    clocked: cython.p_void = cython.cast(cython.p_void, model)
    if not (isfinite(rows.t.hi) and cython.cast(Clocked, clocked).started):
        return False
    t: Pair = tidy(rint(rows.t.hi), rint((rows.t.hi - rint(rows.t.hi)) + rows.t.lo))
    since: double = minus(t, cython.cast(Clocked, clocked).latest).hi
    if is_window and since > 0:
        cython.cast(Clocked, clocked).latest = t
        cython.cast(Clocked, clocked).expire()
    return is_window or since <= cython.cast(Clocked, clocked).span


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_far_behind(model: Model, t: Pair) -> bint:
    if not (model.timed and cython.cast(Clocked, model).started):
        return False
    return minus(cython.cast(Clocked, model).latest, t).hi > cython.cast(Clocked, model).span


@cython.final
@cython.cclass
class Tracer:
    """Holds the rules for one kind of model. The GIL is released, so the models must be the caller's own.

    There is no fit with fewer than `least` rows, or after more than `patience` rows without a reading.
    """

    plane: _Plane
    stats: bint
    is_window: bint
    least: double
    patience: double
    unit: double
    kept = cython.declare(double[14 * 64])

    def __init__(self, model: Model, stats: bint, least: double, patience: double, is_window: bint) -> None:
        if not is_line(cython.address(model.shape)):
            self.plane = _Plane(model)
        self.stats, self.least, self.patience, self.is_window = stats, least, patience, is_window
        self.unit = 1e9 if model.x_is_time else 1

    def trace(
        self, rows: Rows, codes: Any, slots: list[Any], lags: double[::1], results: double[:, :]
    ) -> None:
        """Fills rows of results: slopes and intercept and, with `stats`, R², their errors and the residual.

        Without codes there is one model. `lags` counts each one's rows since its last reading.
        """
        groups: cython.const[cython.int][::1] = codes
        grouped: bint = codes is not None
        models: cython.pointer[cython.p_void] = cython.cast(
            cython.pointer[cython.p_void], PySequence_Fast_ITEMS(slots)
        )
        if results.shape[1] != rows.size or (grouped and groups.shape[0] != rows.size):
            raise IndexError("there must be one result and one group for each row")
        if results.shape[0] != (2 * rows.inputs + 2 if self.stats else rows.inputs):
            raise IndexError("there must be a row for each kind of result")
        step: Py_ssize_t = results.strides[0] // 8
        index: Py_ssize_t = 0
        code: Py_ssize_t = 0
        with cython.nogil:
            while index < rows.size:
                code = groups[index] if grouped else 0
                model: cython.p_void = models[code]
                if grouped or index == 0:
                    cython.cast(Model, model).prepare_trace(not grouped, self.stats)
                out: p_double = cython.address(results[0, index])
                if not self.step(
                    cython.cast(Model, model), rows, index, cython.address(lags[code]), out, step
                ):
                    break
                place: Py_ssize_t = index & (BLOCK - 1)
                if self.plane is None and (place == BLOCK - 1 or index == rows.size - 1):
                    _solve(self.kept, place + 1, self.unit, out - place, out - place + step)
                index += 1
        if index < rows.size:
            cython.cast(Model, models[code]).raise_if_failed()
            if rows.load(index) == REFUSED:
                raise rows.refuse(index)
            error = RowError("time runs backwards by more than the window; sort the rows oldest first")
            error.row = index
            raise error

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def step(
        self, model: Model, rows: Rows, index: Py_ssize_t, lag: p_double, out: p_double, step: Py_ssize_t
    ) -> bint:
        """Takes one row, unless it is refused or its time has gone back too far."""
        verdict = rows.load(index)
        if verdict == REFUSED or (verdict == COUNTS and _is_far_behind(model, rows.t)):
            return False
        inputs: Py_ssize_t = rows.inputs
        if self.stats:
            out[(2 * inputs + 1) * step] = self.residual(model, rows.row) if lag[0] >= 0 else NAN
        is_fresh: bint = True
        if verdict == COUNTS:
            model.settled = True
            model.push(rows.row, rows.w, rows.t)
            lag[0] = 0
        else:
            model.missing += 1
            is_fresh = _is_fresh(model, rows, abs(lag[0]) + 1, self.patience, self.is_window)
            lag[0] = abs(lag[0]) + 1 if is_fresh else -abs(lag[0]) - 1  # negative once the fit is stale
        record: Record = model.current()
        is_known: bint = is_fresh and record.n >= self.least
        if self.plane is not None:
            is_known = is_known and self.plane.read(model, out, step, self.stats)
        else:
            kept: p_double = self.kept + (index & (BLOCK - 1))
            for j in range(2):
                set_split(kept, j, BLOCK, origin_of(record)[j])
            for j in range(5):
                set_split(kept, 2 + j, BLOCK, sums_of(record, cython.address(model.shape))[j])
            if not is_known:
                set_split(kept, 2, BLOCK, exact(NAN))
            elif self.stats:
                _statistics(model, self.unit, out + 2 * step, step)
        for j in range(0 if is_known else 2 * inputs + 1 if self.stats else inputs):
            out[j * step] = NAN
        return not model.failed

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def residual(self, model: Model, row: Pairs) -> double:
        record: Record = model.current()
        if record.n < self.least:
            return NAN
        if self.plane is not None:
            return cancel(row[model.shape.inputs - 1], self.plane.height(record, row)).hi
        before: Line = line_of(sums_of(record, cython.address(model.shape)))
        return cancel(row[1], height(before, origin_of(record)[0], origin_of(record)[1], row[0])).hi
