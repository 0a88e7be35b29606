# cython: infer_types=True
"""Judges the values of readings that come in the order of their time.

A reading is held if it jumps from its neighbour, or leaves the recent line far and fast.
If the series comes straight back, what was held were spikes. If it stays away, that is a step, and the fit
starts afresh. Where the change takes many readings, the fit starts afresh again at its end.
"""

from __future__ import annotations

from typing import Any

import cython
from cython import Py_ssize_t, bint, double
from cython.cimports.libc.math import INFINITY, copysign, exp, fabs, floor, rint, sqrt
from cython.cimports.libc.string import memcpy, memmove
from cython.cimports.streamfit._kernel.arithmetic.double_double import Pair, Pairs
from cython.cimports.streamfit._kernel.live.entry import (
    Entries,
    jump_of,
    noise_of,
    note_guide,
    note_limits,
    note_neighbour,
    off_guide,
)
from cython.cimports.streamfit._kernel.live.outliers import expected_if_outlier
from cython.cimports.streamfit._kernel.live.steps import PLACES, SPIKE, STEP, Happening, time_of
from cython.cimports.streamfit._kernel.models.time_jumps import Clocked

ORDINARY = cython.declare(cython.const[cython.int], 0)
SLIGHT = cython.declare(cython.const[cython.int], 1)  # may be a spike, but no step
TURN = cython.declare(cython.const[cython.int], 2)  # may end a step
GRAVE = cython.declare(cython.const[cython.int], 3)

JUMP = cython.declare(cython.const[double], 10)  # mean changes between neighbours
JUMP_SCATTERS = cython.declare(cython.const[double], 6)
DEPARTURE = cython.declare(cython.const[double], 9)  # scatters, where the line leaves only noise
WANDERING_DEPARTURE = cython.declare(cython.const[double], 16)
RING = 256
TRAIL = 128
"""A series' picture is its last RING readings, and up to TRAIL spread over its fit."""


def ungate(model: object, is_judged: bint) -> None:
    """A model that forgets has its own guard against wild times, for where they are not judged."""
    if isinstance(model, Clocked):
        cython.cast(Clocked, model).tracing = is_judged


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _memory(e: Entries) -> double:
    """About how many readings the model remembers."""
    if e.span_seconds:
        return e.span_seconds * e.w / max(sqrt(12 * e.uu / e.w), 1e-9) if e.w > 1 else INFINITY
    return e.span_rows or INFINITY


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _grain(e: Entries) -> double:
    """That of a series which has never changed can only be guessed."""
    return (e.grain or max(0.02 * fabs(e.y1), 1 if e.y1 == floor(e.y1) else 0)) + 1e-12 * fabs(e.y1)


@cython.cclass
class Steps:
    """`model`, `e` and `code` are those of the series at hand."""

    if not cython.compiled:  # for type checkers, which do not read steps.pxd
        models: list[Any]
        stores: list[Any]
        events: list[tuple[int, int, float, float, float]]
        model: Any
        e: Entries
        code: int
        width: int
        draws: bool
        points: Any
        drawn: Any

    def __cinit__(self) -> None:
        self.events = []

    def place(self, index: Py_ssize_t) -> Pairs:
        if self.stores[self.code] is None:
            self.stores[self.code] = bytearray(PLACES * self.width * cython.sizeof(Pair))
        start: cython.p_char = cython.cast(bytearray, self.stores[self.code])
        return cython.cast(Pairs, start) + index * self.width

    def keep(self, index: Py_ssize_t, reading: Pairs) -> cython.int:
        memcpy(self.place(index), reading, self.width * cython.sizeof(Pair))
        return 0

    def x_of(self, reading: Pairs) -> double:
        return reading[2].hi / 1e9 if self.model.times[0] else reading[2].hi

    def y_of(self, reading: Pairs) -> double:
        return reading[self.width - 1].hi

    def tell(self, what: Happening, reading: Pairs, expected: double) -> cython.int:
        self.events.append((what, self.code, self.x_of(reading), self.y_of(reading), expected))
        return 0

    def draw(self, x: double, y: double) -> cython.void:
        """`drawn` has the readings in the ring and in the trail, the trail's stride, and those skipped."""
        drawn: cython.p_double = cython.address(self.drawn[self.code, 0])
        points: Pairs = cython.cast(Pairs, cython.address(self.points[self.code, 0, 0]))
        place: Py_ssize_t = cython.cast(Py_ssize_t, drawn[0]) & 255
        points[place].hi, points[place].lo = x, y
        drawn[0] += 1
        drawn[3] += 1
        if drawn[3] < drawn[2]:
            return
        trail: Pairs = points + 256
        if drawn[1] == 128 and 96 * max(drawn[2], 1) < _memory(self.e):
            for j in range(64):
                trail[j] = trail[2 * j]
            drawn[1], drawn[2] = 64, 2 * max(drawn[2], 1)
        elif drawn[1] == 128:
            memmove(trail, trail + 32, 96 * cython.sizeof(Pair))
            drawn[1] = 96
        trail[cython.cast(Py_ssize_t, drawn[1])] = points[place]
        drawn[1], drawn[3] = drawn[1] + 1, 0

    def admit(self, reading: Pairs) -> cython.void:
        self.model.push(reading + 2, reading[1].hi, reading[0])
        if self.draws:
            self.draw(self.x_of(reading), self.y_of(reading))

    def learn(self, reading: Pairs) -> cython.void:
        """Fits a reading, and judges the next by it."""
        e: Entries = self.e
        t, y = time_of(reading), self.y_of(reading)
        self.admit(reading)
        if e.n:
            rough, bend = e.rough, fabs(fabs(y - e.y1) - e.change)
            if e.seen and 1e-9 * fabs(y) < bend < e.grain:
                e.grain = bend
            note_neighbour(
                e, t, y, 0 if e.turns and e.is_ramp and e.seen >= 12 else max(1 / (e.seen + 1), 1.0 / 32)
            )
            if e.seen > 5 and e.unit:  # the start of a change is no noise
                e.rough = min(e.rough, max((1.1 + 3 / e.seen) * rough, e.grain))
        else:
            e.y1, e.t1, e.guide_y, e.guide_t, e.close_t = y, t, y, t, t
        note_guide(e, t, y)
        if e.due > 0:
            return
        # A guide that took in the start of a slow change would hide the rest of it.
        e.put_off = not e.put_off and e.n > 5 and fabs(off_guide(e, t, y)) > 2.5 * e.scatter
        if e.put_off:
            e.due = max(e.block, 3)
        else:
            self.redraw()

    def redraw(self) -> cython.void:
        e: Entries = self.e
        mean_u, mean_r = e.u / e.w, e.r / e.w
        uu, ur = max(e.uu - e.u * mean_u, 0), e.ur - e.u * mean_r
        turn: double = ur / uu if uu > 1e-12 * e.uu and e.unit else 0
        e.rr = max(e.rr - e.r * mean_r - turn * ur, 0)
        e.guide_t += mean_u
        e.guide_y += mean_r + e.slope * mean_u
        e.slope += turn
        e.u, e.r, e.uu, e.ur = 0, 0, uu, 0

        noise: double = noise_of(e)
        own: double = sqrt(e.rr / (e.w - 2)) if e.w > 4 else 0
        is_white: bint = own < 1.4 * noise
        e.old_scatter *= exp(-e.block / 32)
        e.scatter = max(own, noise, e.old_scatter)
        e.near = max(JUMP_SCATTERS * e.scatter, 3 * _grain(e))
        e.far = max((DEPARTURE if is_white else WANDERING_DEPARTURE) * e.scatter, 4 * _grain(e))
        if e.n >= (4096 if e.is_ramp else 48) or (e.n >= 16 and own > 3 * noise):
            e.turns = 0

        memory: double = max(_memory(e), 32)
        e.due = e.block = min(max(floor(min(e.n, memory) / 8), 1), 16384)
        if 0 < e.turns < 15:  # a filling that slows by degrees would take the guide along
            e.due = e.block = min(e.n, 64)
        fading: double = min(max(1 - 2 * e.block / memory, 0.5), 1) if e.w > memory / 2 else 1
        e.w *= fading
        e.uu *= fading
        e.rr *= fading
        if not (e.held or e.waiting or e.opening >= 0):
            self.stores[self.code] = None

    def reach(self, t: double) -> double:
        """How much less sure the guide is at this time than among its readings."""
        e: Entries = self.e
        distance: double = t - e.guide_t
        lever: double = distance * distance / e.uu if e.uu else INFINITY if distance else 0
        return sqrt(1 + 1 / e.w + lever) * (1 + 6 / max(e.seen, 1))

    def neighbour_bar(self) -> double:
        e: Entries = self.e
        return max(JUMP * e.rough * (1 + 8 / max(e.seen, 1)), e.near)

    def doubt(self, reading: Pairs, since: double) -> cython.int:
        """`since` is the time of the reading before."""
        e: Entries = self.e
        if e.seen < 4 or not e.n:
            return ORDINARY
        t, y = time_of(reading), self.y_of(reading)
        pauses: double = max((t - since) / e.gap, 1) if e.gap else 1
        jump, off, reach = jump_of(e, t, y), fabs(off_guide(e, t, y)), self.reach(t)
        if e.turns and off > (3.5 * max(noise_of(e), e.old_scatter) + _grain(e) / 2) * reach:
            return TURN
        if jump > self.neighbour_bar() * pauses:
            return GRAVE
        # A series that turns about at its usual speed has made no step, and one that keeps doing so cycles.
        gained: double = copysign(max(off - 2 * e.scatter, 0), off_guide(e, t, y))
        usual: double = e.slope * (t - e.close_t)
        is_fast: bint = fabs(gained) > 3 * fabs(usual) or 3 * fabs(usual + gained) < fabs(usual) or pauses > 8
        cycles: bint = e.was_gradual != 0 and e.n < min(_memory(e), 120)
        if off > e.far * reach and is_fast and not cycles:
            return GRAVE
        if e.sigmas and self.width == 4 and jump > 0.7 * e.sigmas * noise_of(e) * sqrt(pauses):
            line: double = expected_if_outlier(self.model, reading + 2, reading[1].hi, e.sigmas, 1 / e.scale)
            return SLIGHT if line == line else ORDINARY
        return ORDINARY

    def weigh(self, reading: Pairs) -> cython.int:
        e: Entries = self.e
        t, y = time_of(reading), self.y_of(reading)
        note_limits(e, y)
        while (
            e.sigmas and e.scale < 1e30 and fabs(y * e.scale - rint(y * e.scale)) > 1e-15 * fabs(y * e.scale)
        ):
            e.scale *= 10
        if not e.unit:
            return self.weigh_by_line(reading)
        held: Py_ssize_t = cython.cast(Py_ssize_t, e.held)
        since: double = time_of(self.place(held - 1)) if held else e.t1
        doubt: cython.int = self.doubt(reading, since)
        if held:
            last: Pairs = self.place(held - 1)
            away: double = jump_of(e, since, self.y_of(last))
            came_back: bint = 3 * jump_of(e, t, y) < away and away > 4 * noise_of(e)
            if came_back or doubt == ORDINARY:
                self.let_go(came_back or 2 * jump_of(e, t, y) < fabs(y - self.y_of(last)))
                held, doubt = 0, self.doubt(reading, e.t1)
        if doubt == ORDINARY:
            self.learn(reading)
            return 0
        self.keep(held, reading)
        e.held = held + 1
        if e.held < (3 if doubt == TURN and e.is_ramp else 4):
            return 0
        return self.let_go(False) if doubt == SLIGHT else self.step()

    def weigh_by_line(self, reading: Pairs) -> cython.int:
        """Where x is no time, a reading has no neighbours, and only --outliers judges it."""
        e: Entries = self.e
        held: Py_ssize_t = cython.cast(Py_ssize_t, e.held)
        line: double = INFINITY
        if e.sigmas:
            line = expected_if_outlier(self.model, reading + 2, reading[1].hi, e.sigmas, 1 / e.scale)
        if not line < INFINITY:
            e.held = 0
            self.learn(reading)
            return 0
        e.outliers += 1
        self.tell(SPIKE, reading, line)
        self.keep(held, reading)
        e.held = held + 1
        if e.held == 5:
            self.tell(STEP, reading, line)
            e.outliers, e.steps = e.outliers - 5, e.steps + 1
            self.start_from(0, 5, INFINITY)
        return 0

    def let_go(self, came_back: bint) -> cython.int:
        e: Entries = self.e
        caution: double = 1 + 144 / (e.seen * e.seen + 1)  # few readings can make the noise seem small
        bar: double = max(min(0.7 * e.sigmas or INFINITY, 8) * caution * noise_of(e), 2 * _grain(e))
        bar = max(bar, 0 if e.sigmas else 4 * e.scatter)
        for index in range(cython.cast(Py_ssize_t, e.held) if e.unit else 0):
            reading: Pairs = self.place(index)
            if came_back and jump_of(e, time_of(reading), self.y_of(reading)) > bar:
                e.outliers += 1
                e.rough = max(1.25 * e.rough, e.grain / 4)  # many spikes are noise
                self.tell(
                    SPIKE, reading, e.y1 + e.slope * min(time_of(reading) - e.t1, 4 * e.gap) * (e.n >= 8)
                )
            else:
                self.learn(reading)
        e.held = 0
        return 0

    def step(self) -> cython.int:
        e: Entries = self.e
        count: Py_ssize_t = cython.cast(Py_ssize_t, e.held)
        first: Pairs = self.place(0)
        last: Pairs = self.place(count - 1)
        zigzags: bint = False
        for index in range(2, count):
            middle: double = self.y_of(self.place(index - 1))
            up, down = middle - self.y_of(self.place(index - 2)), middle - self.y_of(self.place(index))
            zigzags |= up * down > 0 and min(fabs(up), fabs(down)) > 6 * noise_of(e)  # the noise has grown
        is_sudden: bint = jump_of(e, time_of(first), self.y_of(first)) > self.neighbour_bar()
        if is_sudden and e.n >= (8 if e.is_ramp else 5):
            e.turns = 0
        if not e.turns:
            e.usual_slope = e.slope
        if e.n <= 2 and not e.steps:  # it was the first readings that were astray
            e.outliers += e.n
            self.events.append((SPIKE, self.code, e.t1 / e.unit, e.y1, self.y_of(first)))
            if self.draws:
                self.drawn[self.code, :] = 0
        elif not e.turns:
            e.steps, e.was_gradual = e.steps + 1, not is_sudden
            self.tell(STEP, first, e.y1)
        rise: double = self.y_of(last) - self.y_of(first) - e.usual_slope * (time_of(last) - time_of(first))
        was_ramp: double = e.is_ramp
        # The end of a ramp is looked for as long as the ramp lasts.
        e.is_ramp = not (e.turns or is_sudden) or fabs(rise) > 6 * noise_of(e) + 2 * _grain(e)
        e.old_scatter = e.old_scatter if e.turns else e.scatter
        e.turns = max(e.turns - (7 if e.is_ramp > was_ramp else 1), 0) if e.turns else 16
        if not e.turns:  # ramp after ramp is a cycle
            e.old_scatter = max(e.old_scatter, fabs(self.y_of(last) - e.y1))
        start: Py_ssize_t = self.start_from(0, count, 5 * noise_of(e) + _grain(e))
        e.start = time_of(self.place(start))
        e.rough *= 1.5 if zigzags else 1
        return 0

    def renew(self) -> cython.int:
        """Empties the model and the guide."""
        e: Entries = self.e
        e.missing += self.model.missing
        e.late += self.model.late if isinstance(self.model, Clocked) else 0
        self.model = self.models[self.code] = self.model.spawn()
        ungate(self.model, True)
        e.n = e.w = e.u = e.r = e.uu = e.ur = e.rr = e.slope = e.put_off = 0
        return 0

    def start_from(self, first: Py_ssize_t, count: Py_ssize_t, tolerance: double) -> Py_ssize_t:
        """A new fit of the last held readings that are in line. Gives how many before them are not."""
        e: Entries = self.e
        last: Pairs = self.place(first + count - 1)
        start: Py_ssize_t = 0
        index: Py_ssize_t = 1
        while index < count - 1:
            origin: Pairs = self.place(first + start)
            between: Pairs = self.place(first + index)
            length: double = time_of(last) - time_of(origin)
            share: double = (time_of(between) - time_of(origin)) / length if length else 0.5
            line: double = self.y_of(origin) + share * (self.y_of(last) - self.y_of(origin))
            if fabs(self.y_of(between) - line) > tolerance:
                start += 1
                index = start
            index += 1
        self.renew()
        rough, e.due, e.held = e.rough, INFINITY, 1  # the last keeps the store
        for index in range(start, count):
            self.learn(self.place(first + index))
        e.rough, e.block = rough, 0  # changes that no slope was known for say nothing of the noise
        self.redraw()
        e.held = 0
        return start
