# cython: infer_types=True
"""The gate in front of models that forget: one wild timestamp must not wipe them.

A row more than `leap` from the latest time is held. If the next rows carry on from it, the jump is
real and all of them are applied; if they return to the old time, it is counted as late and dropped.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double
from cython.cimports.libc.math import NAN, rint
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.libc.string import memcpy
from cython.cimports.streamfit._kernel.arithmetic.double_double import (
    Pair,
    Pairs,
    exact,
    minus,
    over,
    pair,
    tidy,
)
from cython.cimports.streamfit._kernel.models.model import Model

from streamfit.batch import Floats
from streamfit.errors import UsageError

# Following a clock backwards discards every row, so it takes more evidence than following a gap.
RESET_ROWS = cython.declare(cython.const[Py_ssize_t], 5)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _whole(t: Pair) -> Pair:
    """In whole nanoseconds, 0.3 s is exactly 0.2 s after 0.1 s."""
    return tidy(rint(t.hi), rint((t.hi - rint(t.hi)) + t.lo))


@cython.auto_pickle(False)
@cython.cclass
class Clocked(Model):
    if not cython.compiled:  # for type checkers, which do not read time_jumps.pxd
        held: Pairs
        span: float

    def __dealloc__(self) -> None:
        free(self.held)

    def setup(self) -> cython.int:
        self.span, self.timed = self.spec.span, self.spec.timed
        self.started, self.waiting, self.dropped, self.latest = False, 0, 0, exact(0)
        return 0

    def accept(self, row: Pairs, w: double, t: Pair) -> cython.void:
        """Takes a row that has passed the gate. `latest` is up to date."""

    def restart(self) -> cython.void:
        """Forgets every row."""

    def expire(self) -> cython.void:
        """Follows `latest`."""

    def prepare_trace(self, alone: bint, stats: bint) -> cython.void:
        self.tracing = True

    def push(self, row: Pairs, w: double, t: Pair) -> cython.void:
        if not self.timed:
            self.accept(row, w, t)
            return
        t = _whole(t)
        if self.tracing or not self.started or abs(minus(t, self.latest).hi) < self.leap:
            self.dropped += self.waiting
            self.waiting = 0
            self.enter(row, w, t)
        else:
            self.hold_back(row, w, t)

    def enter(self, row: Pairs, w: double, t: Pair) -> cython.void:
        if not self.started or minus(t, self.latest).hi > 0:
            self.latest = t
        self.started = True
        self.accept(row, w, t)

    def slot(self, index: Py_ssize_t) -> Pairs:
        """A held row: its time, its weight, its inputs."""
        return self.held + index * (self.shape.inputs + 2)

    def is_rewinding(self) -> bint:
        return self.waiting > 0 and minus(self.held[0], self.latest).hi < 0

    def hold_back(self, row: Pairs, w: double, t: Pair) -> cython.void:
        if not self.held:
            self.held = cython.cast(Pairs, malloc(RESET_ROWS * (self.shape.inputs + 2) * cython.sizeof(Pair)))
        if not self.held:
            self.failed = True
            return
        rewinds: bint = minus(t, self.latest).hi < 0
        while self.waiting and (
            rewinds != self.is_rewinding() or minus(self.slot(self.waiting - 1)[0], t).hi >= self.leap
        ):
            self.waiting -= 1
            self.dropped += 1
        slot: Pairs = self.slot(self.waiting)
        if slot + 2 != row:
            memcpy(slot + 2, row, self.shape.inputs * cython.sizeof(Pair))
        slot[0], slot[1] = t, exact(w)
        self.waiting += 1
        if self.waiting >= (RESET_ROWS if rewinds else self.confirmations):
            if rewinds:
                self.restart()
                self.started = False
            self.enter(self.held + 2, self.held[1].hi, self.held[0])
            self.retry(1)

    def retry(self, first: Py_ssize_t) -> cython.void:
        """Sends held rows through the gate again, since one of them may be wild in its turn."""
        count: Py_ssize_t = self.waiting
        self.waiting = 0
        for index in range(first, count):
            slot: Pairs = self.slot(index)
            self.push(slot + 2, slot[1].hi, slot[0])

    def advance(self, t: Any) -> None:
        """Lets time pass without a new row. A time that is not later changes nothing."""
        if not self.timed:
            raise UsageError("only a model with a duration can be advanced; this one counts rows")
        moment: Pair = _whole(self.read_time(t))
        if self.started and minus(moment, self.latest).hi > 0:
            self.latest = moment
            self.expire()
            if not self.is_rewinding():
                self.retry(0)

    @property
    def now(self) -> float:
        """The latest time, in the unit of bare numbers; NaN before the first row and without a duration."""
        return over(self.latest, exact(self.unit or 1e9)).hi if self.started else NAN

    @property
    def late(self) -> int:
        """The rows left out for their time: too old, or a jump that the next rows did not confirm."""
        return self.dropped + (self.waiting if self.is_rewinding() else 0)

    @property
    def pending(self) -> int:
        """The rows held until later ones confirm a jump ahead."""
        return 0 if self.is_rewinding() else self.waiting

    def _clock_parts(self) -> list[tuple[str, Any]]:
        size: Py_ssize_t = self.waiting * (self.shape.inputs + 2) * cython.sizeof(Pair)
        held = np.frombuffer(cython.cast(cython.p_char, self.held)[:size] if size else b"")
        head = [self.missing, self.dropped, self.started, self.latest.hi, self.latest.lo, self.waiting]
        return [("plain", np.array(head, np.float64)), ("rows", held)]

    def _restore_clock(self, state: Floats) -> Floats:
        """Returns the rest of the state."""
        self.missing, self.dropped, self.started = int(state[0]), int(state[1]), bool(state[2])
        self.latest = pair(state[3], state[4])
        count: Py_ssize_t = int(state[5])
        if not 0 <= count < RESET_ROWS:
            raise ValueError("too many held rows")
        size: Py_ssize_t = 2 * (self.shape.inputs + 2)
        held: cython.const[double][:, ::1] = state[6 : 6 + count * size].reshape(count, size)
        for index in range(count):
            slot: Pairs = cython.cast(Pairs, cython.address(held[index, 0]))
            self.hold_back(slot + 2, slot[1].hi, slot[0])
        return state[6 + count * size :]

    def _absorb_clock(self, other: Clocked) -> None:
        """Takes the later time. The other's held rows have no rows left to confirm them."""
        if other.started and not (self.started and minus(other.latest, self.latest).hi <= 0):
            self.latest, self.started = other.latest, True
        self.missing += other.missing
        self.dropped += other.dropped + other.waiting
        if other.settled:
            self._expect(other.times, True)
