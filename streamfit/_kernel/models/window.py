# cython: infer_types=True
"""A sliding window without subtraction: a suffix sum of the older rows, merged with a sum of the newer.

Rows [head, split) are the front and [split, tail) the back. When the front runs out, the back becomes
the front. Suffix sums are kept only at every `block`-th row, and for each row of the block that the
head is in, so they take O(√n) memory. All sums are brought up to date when they are read.

A late row is moved into its place among the newest rows. One that is further behind waits in a heap.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double
from cython.cimports.libc.math import INFINITY, NAN, ilogb, ldexp, sqrt
from cython.cimports.libc.stdlib import free, realloc
from cython.cimports.libc.string import memmove
from cython.cimports.streamfit._kernel.arithmetic.double_double import Pair, Pairs, exact, minus, pair
from cython.cimports.streamfit._kernel.arithmetic.late_rows import (
    Heap,
    add_late,
    drop_oldest,
    late_row,
    release,
    sum_into,
)
from cython.cimports.streamfit._kernel.arithmetic.record import add_row, anchor, clear, merge
from cython.cimports.streamfit._kernel.arithmetic.record_layout import (
    MAX_WIDTH,
    Record,
    Shape,
    bytes_of,
    copy,
    nth,
)
from cython.cimports.streamfit._kernel.arithmetic.time_blocks import (
    ALONG_X,
    BESIDE,
    MOST_BLOCKS,
    NO_CLOCK,
    Blocks,
    new_blocks,
    tally,
)
from cython.cimports.streamfit._kernel.models.time_jumps import Clocked

from streamfit.batch import Floats

# The places in `records`, after the total:
BACK = cython.declare(cython.const[Py_ssize_t], 1)
SPARE = cython.declare(cython.const[Py_ssize_t], 2)
SUFFIXES = cython.declare(cython.const[Py_ssize_t], 3)  # `block` of them, then the marks
NEAR = cython.declare(cython.const[Py_ssize_t], 256)  # the most rows that make way for a late one


def _by_time(rows: Floats) -> Floats:
    return rows[np.lexsort((rows[:, 0, 1], rows[:, 0, 0]))]


@cython.auto_pickle(False)
@cython.cclass
class Sliding(Clocked):
    # A stored row is its weight, its inputs, its time if any, and the inputs' low halves once one is needed.
    rows: p_double
    stride: Py_ssize_t
    lows: Py_ssize_t
    capacity: Py_ssize_t
    head: Py_ssize_t
    split: Py_ssize_t
    summed: Py_ssize_t
    tail: Py_ssize_t
    disorder: Py_ssize_t  # the most rows that a late row has been behind
    heap: Heap
    records: Record
    record_count: Py_ssize_t
    block: Py_ssize_t
    least_block: Py_ssize_t
    block_start: Py_ssize_t  # the suffixes begin with this many rows of the front; -1 before any
    is_fresh: bint
    has_times: bint  # for a window that counts rows: they came with times, so their order means something
    form: cython.pointer[Shape]

    def __dealloc__(self) -> None:
        free(self.rows)
        free(self.records)
        release(cython.address(self.heap))

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def setup(self) -> cython.int:
        Clocked.setup(self)
        self.form = cython.address(self.shape)
        self.leap, self.confirmations = self.span, 3
        self.stride, self.lows, self.capacity, self.least_block = (
            1 + self.shape.inputs + 2 * self.timed,
            0,
            0,
            1,
        )
        self.restart()
        self.reserve_records(SUFFIXES)
        return self.raise_if_failed()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def prepare_trace(self, alone: bint, stats: bint) -> cython.void:
        self.tracing = True
        self.least_block = 256 if alone else 1  # one block saves a third of the additions

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def restart(self) -> cython.void:
        self.head = self.split = self.summed = self.tail = self.disorder = 0
        release(cython.address(self.heap))
        self.is_fresh = False
        self.changed(cython.NULL, 0)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def reserve_records(self, count: Py_ssize_t) -> bint:
        if count > self.record_count:
            grown: Record = cython.cast(Record, realloc(self.records, count * bytes_of(self.form)))
            if not grown:
                self.failed = True
                return False
            self.records, self.record_count = grown, count
        return True

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def make_room(self, stride: Py_ssize_t) -> bint:
        """Moves the rows to the start of a buffer a quarter larger than they need."""
        size: Py_ssize_t = self.tail - self.head
        if size:
            memmove(self.rows, self.stored(self.head), size * self.stride * cython.sizeof(double))
        self.split, self.summed, self.tail, self.head = (
            self.split - self.head,
            self.summed - self.head,
            size,
            0,
        )
        capacity: Py_ssize_t = size + (size >> 2) + 4 + self.least_block
        if stride != self.stride or not capacity - (size >> 3) <= self.capacity <= 2 * capacity:
            grown: p_double = cython.cast(
                p_double, realloc(self.rows, capacity * stride * cython.sizeof(double))
            )
            if not grown:
                self.failed = True
                return False
            self.rows, self.capacity = grown, capacity
        if stride != self.stride:
            for index in range(size - 1, -1, -1):
                memmove(self.rows + index * stride, self.stored(index), self.stride * cython.sizeof(double))
                for j in range(self.stride, stride):
                    self.rows[index * stride + j] = 0
            self.lows, self.stride = self.stride, stride
        return True

    @cython.cfunc
    @cython.final
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def stored(self, index: Py_ssize_t) -> p_double:
        return self.rows + index * self.stride

    @cython.cfunc
    @cython.final
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def time_at(self, index: Py_ssize_t) -> Pair:
        return cython.cast(Pairs, self.stored(index) + 1 + self.shape.inputs)[0]

    @cython.cfunc
    @cython.final
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def key_at(self, index: Py_ssize_t, clock: cython.int) -> double:
        if clock != BESIDE:
            return self.stored(index)[1 + max(clock, 0)]
        return self.time_at(index).hi if self.timed else index - self.head

    @cython.cfunc
    @cython.final
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def fetch(self, index: Py_ssize_t, row: Pairs) -> double:
        """Writes the inputs of a row and returns its weight."""
        stored: p_double = self.stored(index)
        for j in range(self.shape.inputs):
            row[j] = pair(stored[1 + j], stored[self.lows + j] if self.lows else 0)
        return stored[0]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def accept(self, row: Pairs, w: double, t: Pair) -> cython.void:
        if self.timed and minus(self.latest, t).hi >= self.span:
            self.dropped += 1
            return
        self.has_times |= t.hi == t.hi
        if self.timed and self.tail - self.head > NEAR and minus(self.time_at(self.tail - NEAR), t).hi > 0:
            self.failed |= not add_late(cython.address(self.heap), row, w, t, self.form)
            Sliding.expire(self)
            return
        stride: Py_ssize_t = self.stride
        for j in range(0 if self.lows else self.shape.inputs):
            if row[j].lo:
                stride = self.stride + self.shape.inputs
        if (self.tail == self.capacity or stride != self.stride) and not self.make_room(stride):
            return
        place: Py_ssize_t = self.tail
        if self.timed and place > self.head and minus(self.time_at(place - 1), t).hi > 0:
            place = self.open_gap(row, w, t)
        stored: p_double = self.stored(place)
        stored[0] = w
        for j in range(self.shape.inputs):
            stored[1 + j] = row[j].hi
            if self.lows:
                stored[self.lows + j] = row[j].lo
        if self.timed:
            cython.cast(Pairs, stored + 1 + self.shape.inputs)[0] = t
        self.tail += 1
        Sliding.expire(self)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def open_gap(self, row: Pairs, w: double, t: Pair) -> Py_ssize_t:
        """Makes a place for a late row, so that the rows stay in the order in which they expire."""
        place: Py_ssize_t = self.head
        end: Py_ssize_t = self.tail
        while place < end:
            middle: Py_ssize_t = (place + end) >> 1
            place, end = (place, middle) if minus(self.time_at(middle), t).hi > 0 else (middle + 1, end)
        behind: Py_ssize_t = self.tail - place
        memmove(self.stored(place + 1), self.stored(place), behind * self.stride * cython.sizeof(double))
        self.disorder = max(self.disorder, behind)
        if place < self.split:
            self.split = self.summed = self.head
        elif place < self.summed and self.head < self.split:
            back: Record = nth(self.records, BACK, self.form)
            add_row(back, back, row, w, self.form)
            self.summed += 1
        return place

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def expire(self) -> cython.void:
        if self.timed:
            while self.head < self.tail and minus(self.latest, self.time_at(self.head)).hi >= self.span:
                self.head += 1
            heap: cython.pointer[Heap] = cython.address(self.heap)
            while heap.size and minus(self.latest, late_row(heap, 1, self.form)[0]).hi >= self.span:
                drop_oldest(heap, self.form)
        elif self.tail - self.head > self.span:
            self.head += 1
        self.is_fresh = False
        if self.factor is not None:
            self.changed(cython.NULL, 0)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def flip(self, row: Pairs) -> bint:
        """Makes the rows the front, but for the newest, among which late rows are likely to land."""
        size: Py_ssize_t = self.tail - self.head
        size -= min(self.disorder, size >> 1)
        self.block = min(size, max(self.least_block, cython.cast(Py_ssize_t, sqrt(size))))
        marks: Py_ssize_t = (size - 1) // self.block + 1
        if not self.reserve_records(SUFFIXES + self.block + marks):
            return False
        self.split = self.summed = self.head + size
        self.block_start = -1
        # The newest row of the front is in every window until the next flip, so it is everyone's origin.
        back: Record = nth(self.records, BACK, self.form)
        clear(back, self.form)
        w: double = self.fetch(self.split - 1, row)
        anchor(back, row, w, self.form)
        copy(nth(self.records, SUFFIXES + self.block, self.form), back, self.form)
        for level in range(1, marks):
            mark: Record = nth(self.records, SUFFIXES + self.block + level, self.form)
            before: Record = nth(mark, -1, self.form)
            for depth in range((level - 1) * self.block, level * self.block):
                w = self.fetch(self.split - 1 - depth, row)
                add_row(mark, before, row, w, self.form)
                before = mark
        return True

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def current(self) -> Record:
        row = cython.declare(Pair[MAX_WIDTH])
        if self.is_fresh:
            return self.records
        if self.head == self.tail or (self.head >= self.split and not self.flip(row)):
            clear(self.records, self.form)
            return self.records
        back: Record = nth(self.records, BACK, self.form)
        while self.summed < self.tail:
            w: double = self.fetch(self.summed, row)
            add_row(back, back, row, w, self.form)
            self.summed += 1
        oldest: Py_ssize_t = self.split - 1 - self.head
        if self.block_start < 0 or oldest < self.block_start:
            level: Py_ssize_t = oldest // self.block
            self.block_start = level * self.block
            before: Record = nth(self.records, SUFFIXES + self.block + level, self.form)
            for depth in range(self.block_start, oldest + 1):
                suffix: Record = nth(self.records, SUFFIXES + depth - self.block_start, self.form)
                w = self.fetch(self.split - 1 - depth, row)
                add_row(suffix, before, row, w, self.form)
                before = suffix
        front: Record = nth(self.records, SUFFIXES + oldest - self.block_start, self.form)
        merge(self.records, front, back, nth(self.records, SPARE, self.form), self.form)
        if self.heap.size:
            sum_into(self.records, cython.address(self.heap), 1, self.form)
        self.is_fresh = True
        return self.records

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def timeline(self, spare: cython.pointer[Blocks], is_forced: bint) -> Blocks:
        row = cython.declare(Pair[MAX_WIDTH])
        clock: cython.int = self.clock
        if clock < 0:
            clock = BESIDE if self.has_times else ALONG_X if is_forced else NO_CLOCK
        if spare[0] and spare[0].clock != clock:
            free(spare[0])
            spare[0] = cython.NULL
        if clock == NO_CLOCK:
            return cython.NULL
        if not spare[0]:
            spare[0] = new_blocks(clock, 0, self.form)
        if not spare[0]:
            return cython.NULL
        # If 33 rows are this far apart, narrower blocks cannot hold them all and need not be tried.
        step: Py_ssize_t = (self.tail - self.head - 1) // MOST_BLOCKS
        gap: double = INFINITY if step > 0 else 0
        for index in range(MOST_BLOCKS if step > 0 else 0):
            first: Py_ssize_t = self.head + index * step
            gap = min(gap, self.key_at(first + step, clock) - self.key_at(first, clock))
        spare[0].count, spare[0].cursor, spare[0].width = 0, 0, ldexp(2, ilogb(gap)) if gap > 0 else 0
        for index in range(self.head, self.tail):
            w: double = self.fetch(index, row)
            tally(spare, clock, row, w, self.key_at(index, clock), self.form)
        for place in range(1, self.heap.size + 1):
            late: Pairs = late_row(cython.address(self.heap), place, self.form)
            tally(spare, clock, late + 2, late[1].hi, late[0].hi, self.form)
        return spare[0]

    @property
    def n(self) -> int:
        """The rows in the window."""
        return self.tail - self.head + self.heap.size

    def _rows(self, most: Py_ssize_t = -1) -> Floats:
        """The newest rows, oldest first. Each is (high, low) for its time, its weight and its inputs."""
        start: Py_ssize_t = self.head if most < 0 else max(self.head, self.tail - most)
        size: Py_ssize_t = self.tail - start
        late: Py_ssize_t = self.heap.size
        rows = np.empty((size + late, self.shape.inputs + 2, 2))
        view: double[:, :, ::1] = rows
        for index in range(min(size, self.tail - start)):
            row: Pairs = cython.cast(Pairs, cython.address(view[index, 0, 0]))
            row[0] = self.time_at(start + index) if self.timed else exact(0)
            row[1] = exact(self.fetch(start + index, row + 2))
        if not late:
            return rows
        first: Pairs = late_row(cython.address(self.heap), 1, self.form)
        memmove(cython.address(view[size, 0, 0]), first, min(late, self.heap.size) * view.strides[0])
        return _by_time(rows)[0 if most < 0 else max(len(rows) - most, 0) :]

    def _refill(self, rows: Floats) -> None:
        view: cython.const[double][:, :, ::1] = rows.reshape(-1, self.shape.inputs + 2, 2)
        self.restart()
        for index in range(view.shape[0]):
            row: Pairs = cython.cast(Pairs, cython.address(view[index, 0, 0]))
            if not self.timed or minus(self.latest, row[0]).hi < self.span:
                self.accept(row + 2, row[1].hi, row[0] if self.timed else exact(NAN))
        self.raise_if_failed()

    def _absorb(self, other: Sliding) -> None:
        self.x_tells_time |= other.x_tells_time
        self._absorb_clock(other)
        self._refill(_by_time(np.concatenate((self._rows(), other._rows()))))

    def _parts(self) -> list[tuple[str, Any]]:
        clock = np.array([self.has_times, self.x_tells_time], np.float64)
        return [*self._clock_parts(), ("rows", self._rows()), ("plain", clock)]

    def _restore(self, state: Floats) -> None:
        state = self._restore_clock(state)
        end = len(state) - len(state) % (2 * self.shape.inputs + 4)
        if end < len(state):  # format 1 ends with the rows
            self.has_times, self.x_tells_time = bool(state[end]), bool(state[end + 1])
            self.choose_clock()
        self._refill(state[:end])
