# cython: infer_types=True
"""Exponential forgetting. New rows get growing weights, and the sums are scaled down now and then.

The scale is a power of two, so it is exact, and no rounding builds up however long the run. Since
new rows outweigh old ones, the origin follows them.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, double
from cython.cimports.libc.math import ceil, exp2, ilogb, ldexp
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.streamfit._kernel.arithmetic.block_forms import pack_blocks, unpack_blocks
from cython.cimports.streamfit._kernel.arithmetic.double_double import (
    Pair,
    Pairs,
    exact,
    minus,
    pair,
    plus,
    scaled,
)
from cython.cimports.streamfit._kernel.arithmetic.record import add_row, clear, merge, pack, scale, unpack
from cython.cimports.streamfit._kernel.arithmetic.record_layout import Record, Shape, bytes_of, nth
from cython.cimports.streamfit._kernel.arithmetic.time_blocks import (
    NO_CLOCK,
    clock_for,
    fade_blocks,
    follow,
    merge_blocks,
    new_blocks,
    tally_fading,
)
from cython.cimports.streamfit._kernel.models.time_jumps import Clocked

from streamfit.batch import Floats

STEP = cython.declare(cython.const[double], 16)  # half-lives from one scaling to the next
FORGOTTEN = cython.declare(cython.const[double], 960)  # half-lives after which no weight is left


@cython.auto_pickle(False)
@cython.cclass
class Fading(Clocked):
    record: Record
    second: Record  # the same rows with squared factors
    if not cython.compiled:  # for type checkers, which do not read model.pxd
        blocks: Any

    line_only: bint  # no intervals will be asked for, so `second` stays empty
    widest: double  # of its blocks of time, so that they cover 5 to 10 half-lives; 0 for no blocks
    form: cython.pointer[Shape]
    horizon: Pair  # the time, or row number, at which a row's factor is 1
    factors = cython.declare(double[2])  # the sums of the factors and of their squares

    def __dealloc__(self) -> None:
        free(self.record)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def setup(self) -> cython.int:
        Clocked.setup(self)
        self.form = cython.address(self.shape)
        self.leap, self.confirmations = STEP * self.span, 2
        self.widest = max(ldexp(1, ilogb(self.span / 3.2)), 1)
        free(self.record)
        self.record = cython.cast(Record, malloc(2 * bytes_of(self.form)))
        if not self.record:
            raise MemoryError
        self.second = nth(self.record, 1, self.form)
        self.record.n = 0
        self.restart()
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def prepare_trace(self, alone: bint, stats: bint) -> cython.void:
        self.tracing, self.line_only, self.widest = True, not stats, 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def restart(self) -> cython.void:
        seen: double = self.record.n
        clear(self.record, self.form)
        clear(self.second, self.form)
        self.record.n = seen
        free(self.blocks)
        self.blocks = cython.NULL
        self.factors[0] = self.factors[1] = 0
        self.changed(cython.NULL, 0)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def fade(self, half_lives: double) -> cython.void:
        if not half_lives < FORGOTTEN:
            self.restart()
            return
        factor: double = exp2(-half_lives)
        scale(self.record, factor, self.form)
        scale(self.second, factor * factor, self.form)
        if self.blocks:
            fade_blocks(self.blocks, factor)
        self.factors[0] *= factor
        self.factors[1] *= factor * factor
        self.changed(cython.NULL, 0)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def accept(self, row: Pairs, w: double, t: Pair) -> cython.void:
        given: double = t.hi
        if not self.timed:
            t = exact(self.record.n)
        ahead: double = minus(t, self.horizon).hi / self.span
        if ahead > 0 and self.factors[0]:
            half_lives: double = STEP * ceil(ahead / STEP)
            self.fade(half_lives)
            if self.blocks:
                follow(self.blocks, row, given, self.form)
            self.horizon = plus(self.horizon, scaled(exact(self.span), half_lives))
            ahead = minus(t, self.horizon).hi / self.span
        if not self.factors[0]:
            self.horizon, ahead = t, 0
        factor: double = exp2(ahead)
        add_row(self.record, self.record, row, w * factor, self.form)
        if not self.line_only:
            add_row(self.second, self.second, row, w * factor * factor, self.form)
        if self.widest and not self.blocks and clock_for(self.clock, given) != NO_CLOCK:
            self.blocks = new_blocks(clock_for(self.clock, given), self.widest, self.form)
        if self.blocks:
            tally_fading(cython.address(self.blocks), row, w, given, t.hi, factor, self.form)
        self.factors[0] += factor
        self.factors[1] += factor * factor
        if self.factor is not None:
            self.changed(row, w * factor)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def current(self) -> Record:
        return self.record

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def squared(self) -> Record:
        return self.second

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def mass(self) -> double:
        return self.factors[0]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def squared_mass(self) -> double:
        return self.factors[1]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def newest(self) -> double:
        now: Pair = self.latest if self.timed else exact(self.record.n - 1)
        ahead: double = min(max(minus(now, self.horizon).hi / self.span, -400), 400)
        return exp2(ahead) if self.factors[0] else 1

    def _absorb(self, other: Fading) -> None:
        spare: Fading = cython.cast(Fading, self.spawn())
        self._absorb_clock(other)
        ahead: double = minus(other.horizon, self.horizon).hi / self.span
        if other.factors[0] and (ahead > 0 or not self.factors[0]):
            self.fade(max(ahead, 0))
            self.horizon = other.horizon
        else:
            other.fade(max(-ahead, 0))
        merge(self.record, self.record, other.record, spare.record, self.form)
        merge(self.second, self.second, other.second, spare.record, self.form)
        merge_blocks(cython.address(self.blocks), other.blocks, self.form)
        for j in range(2):
            self.factors[j] += other.factors[j]
        self.changed(cython.NULL, 0)

    def _parts(self) -> list[tuple[str, Any]]:
        head = [self.horizon.hi, self.horizon.lo, self.factors[0], self.factors[1]]
        records = [("record", pack(self.record, self.form)), ("record", pack(self.second, self.form))]
        return [
            *self._clock_parts(),
            ("plain", np.array(head)),
            *records,
            ("blocks", pack_blocks(self.blocks)),
        ]

    def _restore(self, state: Floats) -> None:
        state = self._restore_clock(state)
        self.horizon = pair(state[0], state[1])
        self.factors = state[2:4]
        if min(state[2:4]) < 0:
            raise ValueError("a sum of decay factors is negative")
        size = bytes_of(self.form) // 8
        record, second, blocks = np.split(state[4:], [size, 2 * size])
        unpack_blocks(cython.address(self.blocks), blocks, self.widest, self.form)
        unpack(self.record, record, self.form)
        unpack(self.second, second, self.form)
