# cython: infer_types=True
"""Takes a batch of live rows to their series in one pass. An ordinary reading costs a few comparisons."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double
from cython.cimports.libc.math import fabs
from cython.cimports.libc.string import memset
from cython.cimports.streamfit._kernel.arithmetic.double_double import Pair, Pairs, exact, over, pair, scaled
from cython.cimports.streamfit._kernel.arithmetic.held_rows import COUNTS, MISSING, REFUSED, Rows
from cython.cimports.streamfit._kernel.live.clocks import REPLAYING, Clocks
from cython.cimports.streamfit._kernel.live.entry import (
    Entries,
    Entry,
    jump_of,
    note_guide,
    note_limits,
    note_neighbour,
    note_time,
    off_guide,
)
from cython.cimports.streamfit._kernel.live.steps import time_of
from cython.cimports.streamfit._kernel.models.model import Model


def entry_type() -> np.dtype[np.void]:
    """That of an array of entries."""
    blank = cython.declare(Entry)
    memset(cython.address(blank), 0, cython.sizeof(Entry))
    fields: dict[str, Any] = cython.cast(object, blank)
    return np.dtype([(name, "<f8", np.shape(value)) for name, value in fields.items()])


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _note_arrival(e: Entries, now: double) -> cython.void:
    if e.last_seen:
        pause: double = now - e.last_seen
        # One outage must not pass for the usual pause.
        e.pause = max(pause if e.arrivals < 8 else min(pause, 3 * max(e.pause, 0.2)), 0.95 * e.pause)
        e.steady = e.steady + 1 if e.rows - e.rows_before <= 2 and pause > 0.005 else 0
    e.arrived_before, e.last_seen, e.rows_before, e.arrivals = e.last_seen, now, e.rows, e.arrivals + 1


@cython.final
@cython.cclass
class Intake(Clocks):
    """`progress` is how far the feed's time has run: sensors' clocks need not agree, so it goes by the steps
    that each takes. `strangers` are rows with another kind of x than their series. `passed` has the
    series, side, x and y of each reading that went past a limit.
    """

    holder: Model
    batch: Any
    rows: Rows
    spare: bytearray
    by_arrival: bint
    unit: double
    has_time: bint
    last = cython.declare(Py_ssize_t, visibility="readonly")
    strangers = cython.declare(Py_ssize_t, visibility="readonly")
    progress = cython.declare(double, visibility="readonly")
    passed = cython.declare(list, visibility="readonly")

    def __init__(self, prototype: Model, batch: Any, step: Any, progress: double) -> None:
        self.holder, self.batch = prototype.spawn(), batch
        self.rows = self.holder.hold(batch)
        self.now, self.by_arrival, self.unit, self.progress = step.time, step.by_arrival, step.unit, progress
        self.has_time = batch.t is not None or self.unit != 0
        self.width, self.last, self.passed = self.rows.inputs + 2, -1, []
        self.spare = bytearray(self.width * cython.sizeof(Pair))

    def draw_into(self, points: Any, drawn: Any) -> None:
        self.points, self.drawn, self.draws = points, drawn, True

    def run(
        self, models: list[Any], stores: list[Any], parked: dict[int, Any], table: double[:, ::1]
    ) -> None:
        batch, rows = self.batch, self.rows
        self.models, self.stores, self.parked = models, stores, parked
        clock = batch.t or batch.x[0]
        codes: cython.const[cython.int][:] = batch.codes
        xs: cython.const[double][:] = batch.x[0].values
        ys: cython.const[double][:] = batch.y.values
        ts: cython.const[double][:] = clock.values
        x_divisor: double = 1e9 if self.holder.times[0] else 1
        t_divisor: double = 1e9 if clock.is_time else 1 / (self.unit or 1)
        # A lone accumulator takes a run of rows several times quicker than one by one.
        in_bulk: bint = (
            len(models) == 1 and not self.holder.spec.span and rows.inputs == 2 and batch.w is None
        )
        unadded: Py_ssize_t = 0
        is_alike: bint = False
        is_judged: bint = False
        progress: double = self.progress
        e: Entries = cython.NULL
        self.code = -1
        for index in range(rows.size):
            if codes[index] != self.code:
                self.code = codes[index]
                self.model = cython.cast(Model, models[self.code])
                e = self.e = cython.cast(Entries, cython.address(table[self.code, 0]))
                is_alike = self.is_alike() and not e.sigmas and not e.shift
                is_judged = self.has_time and not e.raw
            x, y, t = xs[index] / x_divisor, ys[index], ts[index] / t_divisor
            ahead: double = t - e.t
            side: double = e.side
            is_ordinary: bint = is_alike and fabs(x) + fabs(y) < 1e100
            if is_ordinary and e.last_seen != self.now:
                _note_arrival(e, self.now)
            if not is_judged:
                is_ordinary = is_ordinary and not (self.has_time and ahead < -40000)
            elif e.is_calm:
                is_ordinary = is_ordinary and 0 <= ahead <= 4 * e.gap and e.due > 1
                if is_ordinary and e.unit:
                    is_ordinary = jump_of(e, t, y) <= e.near and fabs(off_guide(e, t, y)) <= e.far
            elif (
                is_ordinary and e.cursor_kind == REPLAYING and e.cursor <= t <= e.cursor_end and not e.waiting
            ):
                if unadded < index and in_bulk:
                    self.add(unadded, index)
                unadded, e.cursor, e.cursor_rows = index + 1, t, e.rows + 64
                e.rows += 1
                e.repeated += 1
                continue
            else:
                is_ordinary = False
            if is_ordinary and (in_bulk or rows.load(index) == COUNTS):
                e.rows += 1
                e.last = y
                note_time(e, x, t, y)
                note_limits(e, y)
                note_neighbour(e, t, y, 1.0 / 32)
                if is_judged:
                    note_guide(e, t, y)
                if self.draws:
                    self.draw(x, y)
                if not in_bulk:
                    self.model.push(rows.row, rows.w, rows.t)
            else:
                if in_bulk:
                    self.add(unadded, index)
                unadded, ahead = index + 1, e.t
                if not self.take(index, t):
                    continue
                ahead = e.t - ahead if e.n > 4 or not is_judged else 0
                is_alike = self.is_alike() and not e.sigmas and not e.shift
            progress = e.progress = max(progress, e.progress + ahead if e.rows > 1 else 0)
            self.last = self.code
            if e.side != side and e.side and not e.below <= e.newest <= e.above:
                self.passed.append((self.code, e.side, e.x, e.newest))
            if self.model.failed:
                self.model.raise_if_failed()
        if in_bulk:
            self.add(unadded, rows.size)
        self.progress = progress

    @cython.cfunc
    @cython.inline
    def is_alike(self) -> bint:
        model, e = self.model, self.e
        if not (model.settled and e.unit == self.unit and e.by_arrival == self.by_arrival):
            return False
        return model.x_is_time == self.holder.x_is_time and (
            self.width == 4 or model.times == self.holder.times
        )

    @cython.cfunc
    def add(self, start: Py_ssize_t, stop: Py_ssize_t) -> cython.int:
        if stop - start > 200:
            self.model.add(self.batch.take(slice(start, stop)), True)
            return 0
        for index in range(start, stop):
            self.model.take(self.rows, index)
        return 0

    @cython.cfunc
    def take(self, index: Py_ssize_t, t: double) -> bint:
        """Any row. Says whether it is a reading of its series."""
        reading: Pairs = cython.cast(Pairs, cython.cast(cython.p_char, self.spare))
        rows: Rows = self.rows
        e: Entries = self.e
        verdict = rows.load(index)
        if verdict == COUNTS and not fabs(t) < 1e100:
            verdict = MISSING
        if verdict != COUNTS:
            e.rows += verdict != REFUSED
            e.bad += verdict == REFUSED
            self.model.missing += verdict == MISSING
            return False
        reading[0], reading[1] = rows.t, pair(rows.w, t)
        for j in range(rows.inputs):
            reading[2 + j] = rows.row[j]
        if not (self.is_alike() or self.adapt(reading)):
            e.bad += 1
            self.strangers += 1
            return False
        if e.last_seen != self.now:
            _note_arrival(e, self.now)
        y: double = self.y_of(reading)
        e.rows, e.last, e.by_arrival = e.rows + 1, y, self.by_arrival
        if self.has_time and (e.shift or e.t - t > 40000) and (not e.raw or self.holder.x_is_time):
            self.count_days(reading)
        if self.has_time and not e.raw:
            self.arrive(reading)
        elif e.sigmas:
            e.x = self.x_of(reading)
            self.weigh(reading)
        else:
            if not e.seen:
                e.t, e.y1, e.t1 = t, y, t
            note_time(e, self.x_of(reading), time_of(reading), y)
            note_limits(e, y)
            note_neighbour(e, t, y, 1.0 / 32)
            self.admit(reading)
        return True

    @cython.cfunc
    def adapt(self, reading: Pairs) -> bint:
        """Settles what the series' x is, or puts a time into its terms. False if the two cannot be joined."""
        e: Entries = self.e
        if not self.model.settled:
            self.model._expect(self.holder.times, True)
            e.unit = self.unit
            return True
        if self.model.times == self.holder.times and not (e.unit and self.unit and e.unit != self.unit):
            e.unit = e.unit or self.unit
            return True
        if e.unit and self.unit and self.model.times[1:] == self.holder.times[1:]:
            nanoseconds: Pair = reading[2] if self.holder.times[0] else scaled(reading[2], 1e9 * self.unit)
            reading[2] = nanoseconds if self.model.times[0] else over(nanoseconds, exact(1e9 * e.unit))
            return True
        if e.rows >= 3:
            return False
        # So few rows may have been a banner.
        self.renew()
        self.model.settled, e.opening, e.held, e.waiting, e.seen, e.gap = False, 0, 0, 0, 0, 0
        return self.adapt(reading)
