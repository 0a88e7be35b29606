# cython: infer_types=True
"""Takes live rows to their series' models in one pass, keeping each series' counts and clocks."""

from typing import Any

import cython
from cython import Py_ssize_t, bint, double
from cython.cimports.libc.math import NAN, exp, fabs, rint, sqrt
from cython.cimports.streamfit._kernel.arithmetic.closed_form import Line, height, line_of
from cython.cimports.streamfit._kernel.arithmetic.double_double import Pairs, minus, plus, times
from cython.cimports.streamfit._kernel.arithmetic.held_rows import COUNTS, MISSING, REFUSED, Rows
from cython.cimports.streamfit._kernel.arithmetic.record_layout import Record, origin_of, sums_of
from cython.cimports.streamfit._kernel.models.model import Model
from cython.cimports.streamfit._kernel.models.series import Entries

FIELDS = (
    "rows bad untimed outliers missing late last_seen pause began x t progress by_arrival scale run".split()
)


@cython.cfunc
@cython.exceptval(check=False)
def _expected_if_outlier(model: Model, rows: Rows, sigmas: double, resolution: double) -> double:
    """The line at the row's x if the row is an outlier, else NaN."""
    record: Record = model.current()
    if record.n < 5:
        return NAN
    sums: Pairs = sums_of(record, cython.address(model.shape))
    origin: Pairs = origin_of(record)
    line: Line = line_of(sums)
    expected: double = height(line, origin[0], origin[1], rows.row[0]).hi
    error: double = fabs(rows.row[1].hi - expected)
    if not error > 1.01 * resolution + 1e-13 * fabs(expected):
        return NAN
    weight: double = sums[0].hi
    count: double = record.n
    loss: double = minus(sums[5], plus(times(sums[2], line.mean_y), times(line.slope, line.xy))).hi
    squared: Record = model.squared()
    if squared:
        count = weight * weight / sums_of(squared, cython.address(model.shape))[0].hi
    dof: double = count - 2
    if not dof > 2:
        return NAN
    variance: double = fabs(loss) / weight * count / dof + resolution * resolution / 12
    distance: double = minus(minus(rows.row[0], origin[0]), line.mean_x).hi
    own: double = 1 if squared else weight / count / rows.w
    spread: double = sqrt(variance * (own + (1 + distance * distance * weight / line.xx.hi) / count))
    if error <= sigmas * spread:
        return NAN
    # The spread is an estimate, so the bar is about the Student's t that is as rare as `sigmas` of a normal.
    bar: double = sqrt(dof * (exp(sigmas * sigmas * (dof - 1.5) / ((dof - 1) * (dof - 1))) - 1))
    return expected if error > bar * spread else NAN


@cython.final
@cython.cclass
class Intake:
    """The rows of one batch on their way in. `progress` is how far the feed's time has run: sensors' clocks
    need not agree, so it goes by the steps that each takes.
    """

    holder: Model
    batch: object
    rows: Rows
    codes: cython.const[cython.int][:]
    now: double
    by_arrival: bint
    index = cython.declare(Py_ssize_t, visibility="public")
    last = cython.declare(Py_ssize_t, visibility="readonly")
    strangers = cython.declare(Py_ssize_t, visibility="readonly")
    progress = cython.declare(double, visibility="readonly")
    expected = cython.declare(double, visibility="readonly")

    def __init__(self, prototype: Model, batch: Any, now: double, by_arrival: bint, progress: double) -> None:
        self.holder, self.batch = prototype.spawn(), batch
        self.rows = self.holder.hold(batch)
        self.codes, self.now, self.by_arrival, self.progress = batch.codes, now, by_arrival, progress
        self.last = -1

    def run(self, models: list[Any], table: Any, sigmas: double) -> bint:
        """Stops at a row that is not to be taken as it is, and says True: `index` is that row.

        It is an outlier if `expected` is a number. Else it has another kind of x than a series that has
        barely begun; for any other series such a row is bad, and one of the `strangers`.
        """
        cells: double[:, ::1] = table
        rows: Rows = self.rows
        x_unit: double = 1e9 if self.holder.times[0] else 1
        model: Model = self.holder
        code: Py_ssize_t = -1
        entry: Entries = cython.NULL
        is_alike: bint = False
        # A lone accumulator takes a whole batch several times quicker than row by row.
        in_bulk: bint = len(models) == 1 and not (sigmas or model.spec.span or self.index)
        in_bulk = in_bulk and models[0]._settled and models[0].times == model.times
        if in_bulk:
            models[0].add(self.batch, True)
        for index in range(self.index, rows.size):
            if self.codes[index] != code:
                code = self.codes[index]
                model = cython.cast(Model, models[code])
                entry = cython.cast(Entries, cython.address(cells[code, 0]))
                is_alike = model.settled and model.x_is_time == self.holder.x_is_time
                is_alike = is_alike and (rows.inputs == 2 or model.times == self.holder.times)
            verdict = rows.load(index)
            if verdict != COUNTS:
                entry.rows += verdict != REFUSED
                entry.bad += verdict == REFUSED
                model.missing += verdict == MISSING and not in_bulk
                continue
            x: double = rows.row[0].hi / x_unit
            y: double = rows.row[rows.inputs - 1].hi
            t: double = rows.t.hi * 1e-9 if model.timed else x
            if not is_alike and model.settled:
                if entry.rows < 3:
                    self.index, self.expected = index, NAN
                    return True
                entry.bad += 1
                self.strangers += 1
                continue
            if not is_alike:
                model._expect(self.holder.times, True)
                entry.began, entry.t, entry.progress, entry.scale = y, t, self.progress, 1
                entry.last_seen, is_alike = self.now, True
            if entry.last_seen != self.now:
                entry.pause = max(self.now - entry.last_seen, 0.98 * entry.pause)
                entry.last_seen = self.now
            self.progress = max(self.progress, entry.progress + (t - entry.t))
            entry.x, entry.t, entry.progress, entry.by_arrival = x, t, self.progress, self.by_arrival
            entry.rows += 1
            self.last = code
            if sigmas:
                while entry.scale < 1e30 and fabs(y * entry.scale - rint(y * entry.scale)) > 1e-15 * fabs(
                    y * entry.scale
                ):
                    entry.scale *= 10
                self.expected = _expected_if_outlier(model, rows, sigmas, 1 / entry.scale)
                if self.expected == self.expected:
                    self.index = index
                    return True
                entry.run = 0
            if not in_bulk:
                model.push(rows.row, rows.w, rows.t)
            if model.failed:
                model.raise_if_failed()
        return False


def remember(rings: Any, counts: Any, batch: Any) -> None:
    """Writes each row's x and y into its series' ring, which has a power of two of places."""
    places: double[:, :, ::1] = rings
    written: cython.longlong[::1] = counts
    codes: cython.const[cython.int][:] = batch.codes
    xs: cython.const[double][:] = batch.x[0].values
    ys: cython.const[double][:] = batch.y.values
    unit: double = 1e9 if batch.x[0].is_time else 1
    mask: Py_ssize_t = rings.shape[1] - 1
    i: Py_ssize_t
    for i in range(len(codes)):
        if fabs(xs[i] + ys[i]) < 1e308:
            places[codes[i], written[codes[i]] & mask, 0] = xs[i] / unit
            places[codes[i], written[codes[i]] & mask, 1] = ys[i]
            written[codes[i]] += 1
