# cython: infer_types=True
"""Judges the times of readings, alike for every model.

A reading far ahead of the latest, or well behind it, waits for the next. If those return, it was out of order
or had a wild stamp. If they carry on from it, there was a gap, or the clock was set or restarted, or old
readings are being sent: new ones, or ones that the series has had.
"""

from __future__ import annotations

import cython
from cython import Py_ssize_t, bint, double
from cython.cimports.libc.math import INFINITY, fabs, rint
from cython.cimports.libc.string import memcpy
from cython.cimports.streamfit._kernel.arithmetic.double_double import Pairs, exact, plus
from cython.cimports.streamfit._kernel.live.clocks import FILLING, REPLAYING
from cython.cimports.streamfit._kernel.live.entry import (
    MARKS,
    Entries,
    Entry,
    jump_of,
    mark_of,
    note_limits,
    note_time,
    off_guide,
)
from cython.cimports.streamfit._kernel.live.steps import (
    CLOCK_BACK,
    CLOCK_RIGHT,
    CLOCK_SET,
    MIDNIGHT,
    REPLAY,
    SPIKE,
    WAITING,
    WILD_STAMP,
    Happening,
    Steps,
    time_of,
)

DAY = cython.declare(cython.const[double], 86400)
YEAR = cython.declare(cython.const[double], 31557600)
LEAP = cython.declare(cython.const[double], 8)  # usual gaps


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_dated(e: Entries) -> bint:
    """No device has been switched on for ten years."""
    return e.t > 10 * YEAR


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_another_era(e: Entries, t: double) -> bint:
    away: double = max(t - e.t, e.first - t)
    has_other_kind: bint = (t > 10 * YEAR) != _is_dated(e)
    return away > max(YEAR, 100 * e.gap, 0 if has_other_kind else 20 * (e.t - e.first))


@cython.cfunc
@cython.exceptval(check=False)
def _sort(values: cython.p_double, others: cython.p_double, count: Py_ssize_t) -> double:
    """Moves `others` along, if there are any. Gives the median, or the lower of two."""
    for end in range(1, count):
        j: Py_ssize_t = end
        while j and values[j - 1] > values[j]:
            values[j - 1], values[j] = values[j], values[j - 1]
            if others:
                others[j - 1], others[j] = others[j], others[j - 1]
            j -= 1
    return values[(count - 1) >> 1] if count else 0


@cython.cclass
class Clocks(Steps):
    def arrive(self, reading: Pairs) -> cython.int:
        e: Entries = self.e
        if e.opening >= 0:
            self.open(reading)
        else:
            self.judge(reading)
        if e.cursor_kind and e.rows > e.cursor_rows:
            e.cursor_kind = 0
        e.is_calm = e.seen >= 32 and e.opening < 0 and not (e.held or e.waiting or e.turns or e.cursor_kind)
        return 0

    def count_days(self, reading: Pairs) -> cython.int:
        """A time of day that goes from just before midnight to just after it is on the next day."""
        e: Entries = self.e
        t: double = time_of(reading)
        if not 0 <= t < DAY or not 0 <= e.t - e.shift < DAY:
            return 0
        shift: double = DAY * rint((e.t - t) / DAY)
        is_close: bint = fabs(t + shift - e.t) <= min(max(LEAP * e.gap, 600), DAY / 4)
        if shift < 0 or not (is_close or (e.shift and shift >= e.shift)):
            shift = e.shift
        elif shift > e.shift:
            e.shift = shift
            if shift == DAY and not e.raw:
                self.tell(MIDNIGHT, reading, e.t)
        reading[0], reading[1].lo = plus(reading[0], exact(shift * 1e9)), t + shift
        if e.unit:
            reading[2] = plus(reading[2], exact(shift * (1e9 if self.model.times[0] else 1 / e.unit)))
        return 0

    def open(self, reading: Pairs) -> cython.int:
        """The first readings are fitted at once, and kept until there are enough to judge each other."""
        e: Entries = self.e
        t, y = time_of(reading), self.y_of(reading)
        if not e.opening:
            e.t, e.first, e.first_mark = t, t, mark_of(t, y)
        self.keep(cython.cast(Py_ssize_t, e.opening), reading)
        e.opening += 1
        if t >= e.t:
            note_time(e, self.x_of(reading), t, y)
        note_limits(e, y)
        self.learn(reading)
        return self.review() if e.opening >= 5 else 0

    def review(self) -> cython.int:
        """If any of the first readings stands out, all are taken again, by the medians of their changes."""
        e: Entries = self.e
        count: Py_ssize_t = cython.cast(Py_ssize_t, e.opening)
        ts, ys = cython.declare(double[8]), cython.declare(double[8])
        values = cython.declare(double[8])
        is_odd: bint = False
        for j in range(count):
            ts[j], ys[j] = time_of(self.place(j)), self.y_of(self.place(j))
            is_odd |= j > 0 and ts[j] < ts[j - 1]
        _sort(ts, ys, count)
        spaced: Py_ssize_t = 0
        grain: double = INFINITY
        for j in range(1, count):
            values[spaced] = ts[j] - ts[j - 1]
            spaced += ts[j] > ts[j - 1]
        _sort(values, cython.NULL, spaced)
        gap: double = values[spaced >> 1] if spaced else 0
        is_odd |= spaced > 1 and values[spaced - 1] > 100 * gap and not e.by_arrival
        for j in range(1, count):
            values[j - 1] = (ys[j] - ys[j - 1]) / (ts[j] - ts[j - 1]) if ts[j] > ts[j - 1] else 0
        slope: double = _sort(values, cython.NULL, count - 1)
        for j in range(1, count):
            values[j - 1] = fabs(ys[j] - ys[j - 1])
        usual: double = _sort(values, cython.NULL, count - 1)
        for j in range(1, count):
            values[j - 1] = min(
                fabs(ys[j] - ys[j - 1] - slope * (ts[j] - ts[j - 1])), fabs(ys[j] - ys[j - 1])
            )
            grain = min(grain, fabs(ys[j] - ys[j - 1]) or INFINITY)
        _sort(values, cython.NULL, count - 1)
        # A median of so few can be near zero by chance.
        rough: double = 1.2 * max(values[(count - 1) >> 1], 0.1 * usual)
        largest: double = values[count - 2]
        if grain > largest / 2:  # then nothing shows what a small change is
            grain = 0
        is_odd |= e.unit != 0 and largest > max(
            (180 - 18 * count) * rough, 6 * (grain or max(0.02 * fabs(ys[count >> 1]), 1))
        )
        if not is_odd:
            if count == 8:  # the first changes were measured before there was a slope
                e.opening, e.rough = -1, min(e.rough, max(2 * rough, largest / 2))
            return 0

        kept: bytes = bytes(self.stores[self.code])
        start: cython.p_char = kept
        readings: Pairs = cython.cast(Pairs, start)
        late: double = e.late
        self.renew()
        e.late = late
        if self.draws:
            self.drawn[self.code, :] = 0
        e.opening, e.t, e.gap, e.rough, e.grain, e.seen = -1, time_of(readings), gap, rough, grain, count
        e.side = e.run = e.due = 0
        e.marks = [0, 0, 0, 0, 0, 0, 0, 0]
        for j in range(count):
            self.judge(readings + j * self.width)
        return 0

    def judge(self, reading: Pairs) -> cython.int:
        e: Entries = self.e
        t: double = time_of(reading)
        if e.waiting:
            before: double = time_of(self.place(WAITING + cython.cast(Py_ssize_t, e.waiting) - 1))
            if (
                before > e.t
                and t - e.t > min((before - e.t) / 2, 100 * LEAP * e.gap)
                and t - e.t > LEAP * e.gap
            ):
                self.wait(reading)
                return self.leap() if e.waiting >= (4 if _is_another_era(e, t) else 3) else 0
            if before <= t < e.t and t - before <= max(100 * e.gap, 0.1 * (e.t - t)):
                self.wait(reading)
                return self.go_back() if e.waiting == 4 else 0
            self.release()
        if e.cursor_kind and e.cursor <= t <= e.cursor_end:
            return self.follow(reading)
        if t < e.t:
            return self.meet_old(reading)
        is_far: bint = e.gap > 0 and t - e.t > LEAP * e.gap and not e.by_arrival
        if _is_another_era(e, t) or (is_far and not self.is_paced(t - e.t)):
            return self.wait(reading)
        return self.advance(reading)

    def advance(self, reading: Pairs) -> cython.int:
        e: Entries = self.e
        t: double = time_of(reading)
        if t - e.t > 4 * e.gap > 0:
            if e.rows - e.hole_rows <= 32:  # it sends in bursts
                e.gap = max(e.gap, min(t - e.t, e.hole_to - e.hole_from))
            e.hole_from, e.hole_to, e.hole_rows = e.t, t, e.rows
        note_time(e, self.x_of(reading), t, self.y_of(reading))
        return self.weigh(reading)

    def meet_old(self, reading: Pairs) -> cython.int:
        e: Entries = self.e
        t: double = time_of(reading)
        mark: double = mark_of(t, self.y_of(reading))
        if self.has_had(reading):
            if mark == e.first_mark:
                self.tell(REPLAY, reading, e.t)
            if mark == e.first_mark or e.rows > e.messy_rows:
                e.cursor_kind, e.cursor, e.cursor_end, e.cursor_rows = REPLAYING, t, e.t, e.rows + 64
            e.repeated, e.last = e.repeated + 1, e.newest
            return 0
        # Where disorder is usual, it takes a longer run to show that something else is going on.
        e.old_run, e.old_t = e.old_run + 1 if t >= e.old_t and e.rows <= e.late_rows + 1 else 1, t
        if e.old_run >= 10:
            e.messy_rows = e.late_rows = 0
        is_close: bint = e.t - t <= (MARKS - 1 if _is_dated(e) else 3) * e.gap
        is_plausible: bint = e.first - t <= max(100 * e.gap, 10 * (e.t - e.first))
        if is_close or (is_plausible and (e.rows < e.messy_rows or (e.n < 4 and not e.steps))):
            return self.insert(reading)
        return self.wait(reading)

    def wait(self, reading: Pairs) -> cython.int:
        e: Entries = self.e
        if not e.waiting:
            e.waiting_since = self.now
        self.keep(WAITING + cython.cast(Py_ssize_t, e.waiting), reading)
        e.waiting += 1
        return 0

    def release(self) -> cython.int:
        """The next reading did not carry on from those that wait."""
        e: Entries = self.e
        for index in range(cython.cast(Py_ssize_t, e.waiting)):
            reading: Pairs = self.place(WAITING + index)
            t: double = time_of(reading)
            is_near: bint = max(t - e.t, e.first - t) <= 30 * e.gap or t < e.first <= t + e.t - e.first
            is_messy: bint = e.rows < e.messy_rows and t - e.t < 1000 * e.gap and t > e.first
            if is_messy or (is_near and (t <= e.start or self.is_on_guide(reading))):
                self.insert(reading)
            else:
                e.late += 1
                self.tell(WILD_STAMP, reading, e.t)
        e.waiting = 0
        return 0

    def leap(self) -> cython.int:
        """The readings that wait have confirmed a jump ahead."""
        e: Entries = self.e
        count: Py_ssize_t = cython.cast(Py_ssize_t, e.waiting)
        kept: bytes = bytes(self.stores[self.code])
        start: cython.p_char = kept
        readings: Pairs = cython.cast(Pairs, start) + cython.cast(Py_ssize_t, WAITING) * self.width
        closest: double = INFINITY
        is_sorted: bint = True
        for j in range(1, count):
            spacing: double = time_of(readings + j * self.width) - time_of(readings + (j - 1) * self.width)
            closest, is_sorted = min(closest, fabs(spacing)), is_sorted and spacing >= 0
        if time_of(readings) > time_of(readings + (count - 1) * self.width) + 100 * LEAP * e.gap:
            e.late, e.waiting = e.late + 1, 0
            self.tell(WILD_STAMP, readings, e.t)
        else:
            e.gap = max(e.gap, closest)
            if _is_another_era(e, time_of(readings)) and not self.unpark(readings):
                return self.change_clock(CLOCK_SET)
            e.waiting = 0
            self.advance(readings)
        for j in range(1, count):
            self.judge(readings + j * self.width)
        return 0

    def go_back(self) -> cython.int:
        """Four readings in order have come from the past."""
        e: Entries = self.e
        first: Pairs = self.place(WAITING)
        t: double = time_of(first)
        is_in_hole: bint = e.hole_from <= t and time_of(self.place(WAITING + 3)) < e.hole_to
        was_wild: bint = is_in_hole and e.rows - e.hole_rows < 16 and e.hole_to - e.hole_from > 100 * e.gap
        # A clock that was set back goes on from the last value. Old readings go on from the old ones.
        goes_on: bint = jump_of(e, e.t1 + e.gap, self.y_of(first)) < self.neighbour_bar() / 2
        is_live: bint = self.is_paced(time_of(self.place(WAITING + 3)) - t) or e.by_arrival != 0
        was_wild |= e.n <= 2 and not e.steps and t < e.first
        is_old: bint = not goes_on and self.is_on_guide(first)
        has_stamps: bint = not is_in_hole and self.is_on_grid()
        is_restart: bint = not (is_in_hole or _is_dated(e) or (is_old and t > e.first and not has_stamps))
        if was_wild or is_restart or is_live or _is_another_era(e, t):
            return self.change_clock(CLOCK_BACK)
        if goes_on and e.unit != 0 and not self.is_on_guide(first):
            return self.change_clock(CLOCK_BACK)
        e.cursor_kind = REPLAYING if has_stamps else FILLING
        e.cursor_end = e.hole_to if is_in_hole else e.first if t < e.first else e.t
        if has_stamps:
            self.tell(REPLAY, first, e.t)
        for index in range(4):
            self.follow(self.place(WAITING + index))
        e.waiting = 0
        return 0

    def follow(self, reading: Pairs) -> cython.int:
        """The next of a run of old readings."""
        e: Entries = self.e
        t: double = time_of(reading)
        e.cursor, e.cursor_rows, e.last = t, e.rows + 64, e.newest
        if e.cursor_kind == FILLING and self.has_had(reading):
            e.cursor_kind, e.cursor_end = REPLAYING, e.t
        if e.cursor_kind == REPLAYING:
            e.repeated += 1
            return 0
        self.insert(reading)
        e.late_rows = e.messy_rows = 0
        if e.hole_from <= t < e.hole_to:
            e.hole_from = t
        return 0

    def insert(self, reading: Pairs) -> cython.int:
        """Takes a reading that is out of order."""
        e: Entries = self.e
        t, y = time_of(reading), self.y_of(reading)
        if e.late_rows and e.rows <= e.late_rows + 32:
            e.messy_rows = e.rows + 64
        e.late_rows = e.rows
        if e.last == y:
            e.last = e.newest
        if e.start and t < e.start:
            e.late += 1
            return 0
        is_beside: bint = e.unit != 0 and e.seen >= 8 and not e.held and fabs(e.t1 - t) <= LEAP * e.gap
        if is_beside and fabs(y - e.y1) > 2 * self.neighbour_bar() and not self.is_on_guide(reading):
            e.outliers += 1
            return self.tell(SPIKE, reading, y - off_guide(e, t, y))
        if t < e.first:
            e.first, e.first_mark = t, mark_of(t, y)
        self.admit(reading)
        return 0

    def change_clock(self, what: cython.int) -> cython.int:
        """Starts afresh from the readings that wait."""
        e: Entries = self.e
        count: Py_ssize_t = cython.cast(Py_ssize_t, e.waiting)
        first: Pairs = self.place(WAITING)
        self.let_go(False)
        self.tell(cython.cast(Happening, what), first, e.t)
        if e.n <= 2 and not e.steps:  # it was the first stamps that were wild
            e.late += e.n
        else:
            if what == CLOCK_BACK and _is_dated(e) and _is_another_era(e, time_of(first)):
                self.parked[self.code] = self.model, cython.cast(cython.p_char, e)[: cython.sizeof(Entry)]
            e.steps += 1
        e.t, e.first, e.first_mark = time_of(first), time_of(first), mark_of(time_of(first), self.y_of(first))
        e.start = e.hole_from = e.hole_to = e.cursor_kind = e.messy_rows = e.turns = 0
        e.old_scatter = e.scatter
        for index in range(count):
            reading: Pairs = self.place(WAITING + index)
            note_time(e, self.x_of(reading), max(time_of(reading), e.t), self.y_of(reading))
            note_limits(e, self.y_of(reading))
        if self.draws:
            self.drawn[self.code, :] = 0
        # A sensor that has just been switched on may begin with a glitch.
        for index in range(self.start_from(WAITING, count, self.neighbour_bar() if e.unit else INFINITY)):
            e.outliers += 1
            self.tell(SPIKE, self.place(WAITING + index), e.y1)
        e.waiting = 0
        return 0

    def unpark(self, reading: Pairs) -> bint:
        """A fit is put by when its dates fall back to 1970, and taken up again if they return."""
        e: Entries = self.e
        if self.code not in self.parked:
            return False
        model, noted = self.parked.pop(self.code)
        start: cython.p_char = noted
        old = cython.declare(Entry)
        memcpy(cython.address(old), start, cython.sizeof(Entry))
        if time_of(reading) < old.t or _is_another_era(cython.address(old), time_of(reading)):
            return False
        self.tell(CLOCK_RIGHT, reading, e.t)
        e.late += e.n + e.held
        self.renew()
        self.model = self.models[self.code] = model
        e.missing -= self.model.missing
        e.late -= getattr(model, "late", 0)
        e.steps = old.steps
        clock: Py_ssize_t = cython.cast(cython.p_char, cython.address(e.x)) - cython.cast(cython.p_char, e)
        memcpy(cython.address(e.x), cython.address(old.x), cython.sizeof(Entry) - clock)
        if self.draws:
            self.drawn[self.code, :] = 0
        return True

    def has_had(self, reading: Pairs) -> bint:
        """Whether it is the series' first reading again, or one of its last."""
        e: Entries = self.e
        mark: double = mark_of(time_of(reading), self.y_of(reading))
        is_known: bint = mark == e.first_mark
        for j in range(MARKS):
            is_known |= mark == e.marks[j]
        return is_known and _is_dated(e) and not e.by_arrival

    def is_on_grid(self) -> bint:
        """Whether the readings that wait have stamps that a regular series has had already."""
        e: Entries = self.e
        t: double = time_of(self.place(WAITING))
        period: double = (time_of(self.place(WAITING + 3)) - t) / 3
        if not (period > 0 and t >= e.first):
            return False
        places: double = (e.t - e.first - (e.hole_to - e.hole_from)) / period
        phase: double = (e.t - t) / period
        is_full: bint = e.rows - e.repeated - e.late - e.waiting >= 0.9 * places
        return is_full and fabs(phase - rint(phase)) < 0.001 + 4e-7 * phase / period

    def is_paced(self, seconds: double) -> bint:
        """Whether the readings took about this long to arrive, so that their clock is running now."""
        e: Entries = self.e
        since: double = e.waiting_since if e.waiting else e.arrived_before
        return seconds >= 0.5 and 0.5 * seconds < self.now - since < 2 * seconds

    def is_on_guide(self, reading: Pairs) -> bint:
        e: Entries = self.e
        t: double = time_of(reading)
        return not e.unit or fabs(off_guide(e, t, self.y_of(reading))) <= e.near * self.reach(t)
