"""Numbers byte strings in the order in which they first appear."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdlib import free
from cython.cimports.libc.string import memcmp, memcpy, memset
from cython.cimports.streamfit._kernel.arithmetic.record_layout import prefetch
from cython.cimports.streamfit._kernel.text.cell_bounds import resized
from cython.cimports.streamfit._kernel.text.key_table import Entry
from cython.cimports.streamfit._kernel.text.words import GOLDEN, QUOTE, SPACE, load_first, trim, wide, word


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _mix(a: word, b: word) -> word:
    product: wide = cython.cast(wide, a) * b
    return cython.cast(word, product) ^ cython.cast(word, product >> 64)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _entry(text: cython.p_const_uchar, size: cython.Py_ssize_t, seed: word) -> Entry:
    entry = cython.declare(Entry)
    entry.head = load_first(text, size)
    entry.tail = load_first(text + 8, size - 8) if size > 8 else 0
    digest: word = _mix(entry.head ^ seed, entry.tail ^ seed * GOLDEN)
    at: cython.Py_ssize_t
    for at in range(16, size, 8):
        digest = _mix(digest ^ load_first(text + at, size - at), seed)
    entry.digest = (digest + size) * GOLDEN >> 32
    entry.start, entry.size = 0, size
    return entry


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _known(table: KeyTable, text: cython.p_const_uchar, entry: Entry) -> cython.int:
    slot: cython.size_t = entry.digest & table.mask
    while table.slots[slot] >= 0:
        known: cython.pointer[Entry] = table.entries + table.slots[slot]
        if known.head == entry.head and known.tail == entry.tail and known.size == entry.size:
            if entry.size <= 16 or memcmp(table.store + known.start, text, entry.size) == 0:
                return table.slots[slot]
        slot = slot + 1 & table.mask
    return -1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1)
def _number_fixed(
    table: KeyTable,
    values: cython.p_const_uchar,
    size: cython.Py_ssize_t,
    count: cython.Py_ssize_t,
    codes: cython.p_int,
) -> cython.int:
    is_large: cython.bint = table.count > 8192
    row: cython.Py_ssize_t
    for row in range(count):
        text: cython.p_const_uchar = values + row * size
        if is_large and row + 32 < count:  # past the cache, a slot and then its entry are fetched early
            prefetch(table.slots + (_entry(text + 32 * size, size, table.seed).digest & table.mask))
            prefetch(
                table.entries + table.slots[_entry(text + 16 * size, size, table.seed).digest & table.mask]
            )
        code: cython.int = _known(table, text, _entry(text, size, table.seed))
        codes[row] = code if code >= 0 else table.code(text, size, True)
    return 0


class KeyTable:
    """A hash table. An entry holds its first 16 bytes, so most keys are compared without a second look."""

    def __init__(self, keys: Iterable[bytes] = ()) -> None:
        # Python's own hash differs from run to run, so no input collides by design.
        self.seed = _mix(hash("streamfit") | 1, GOLDEN)
        self.count = self.stored = self.room = self.mask = 0
        self.slots = cython.cast(cython.p_int, resized(cython.NULL, 4))
        self.slots[0] = -1
        self.entries = cython.NULL
        self.store = cython.NULL
        for key in keys:
            padded: bytes = key + bytes(16)
            self.code(padded, len(key), True)

    def __dealloc__(self) -> None:
        free(self.slots)
        free(self.entries)
        free(self.store)

    def clear(self) -> None:
        self.count = self.stored = 0
        memset(self.slots, 255, 4 * (self.mask + 1))

    def texts(self, codes: cython.const[cython.int][::1]) -> tuple[Any, Any]:
        """The keys with these codes, end to end, and the offsets where they meet."""
        places = np.zeros(codes.shape[0] + 1, np.int64)
        offsets: cython.longlong[::1] = places
        row: cython.Py_ssize_t
        for row in range(codes.shape[0]):
            if not 0 <= codes[row] < self.count:
                raise IndexError("a code has no key")
            offsets[row + 1] = offsets[row] + self.entries[codes[row]].size
        data = np.empty(offsets[codes.shape[0]], np.uint8)
        text: cython.uchar[::1] = data
        for row in range(codes.shape[0]):
            entry: cython.pointer[Entry] = self.entries + codes[row]
            memcpy(cython.address(text[offsets[row]]), self.store + entry.start, entry.size)
        return data, places

    def is_ascii(self) -> bool:
        return bool(self.store[: self.stored].isascii()) if self.stored else True

    def number_fixed(self, values: cython.const[cython.uchar][:, ::1], codes: cython.int[::1]) -> None:
        """Writes the code of each row of bytes."""
        if values.shape[1] not in (8, 16) or values.shape[0] != codes.shape[0]:
            raise ValueError("each code needs a value of 8 or 16 bytes")
        with cython.nogil:
            if values.shape[1] == 8:
                _number_fixed(self, cython.address(values[0, 0]), 8, codes.shape[0], cython.address(codes[0]))
            else:
                _number_fixed(
                    self, cython.address(values[0, 0]), 16, codes.shape[0], cython.address(codes[0])
                )

    def number(
        self,
        text: cython.const[cython.uchar][::1],
        marks: cython.const[cython.int][::1],
        codes: cython.int[::1],
    ) -> None:
        """Writes the code of each string between `marks`, exactly as it is spelled. The text has margins."""
        row: cython.Py_ssize_t
        with cython.nogil:
            for row in range(codes.shape[0]):
                start: cython.Py_ssize_t = marks[row] + 1
                codes[row] = self.code(cython.address(text[start]), marks[row + 1] - start, True)

    def code(self, text: cython.p_const_uchar, size: cython.Py_ssize_t, add: cython.bint) -> cython.int:
        """The code of a key, or -1 for an unknown one that is not to be added."""
        entry: Entry = _entry(text, size, self.seed)
        code: cython.int = _known(self, text, entry)
        return self._append(text, entry) if code < 0 and add else code

    def folded_code(self, text: cython.p_const_uchar, size: cython.Py_ssize_t) -> cython.int:
        """Looks a key up as `bytes.lower` would spell it."""
        lower = cython.declare(cython.uchar[272])
        i: cython.Py_ssize_t
        if size > 256 or not self.count:
            return -1
        for i in range(size):
            lower[i] = text[i] | SPACE if ord("A") <= text[i] <= ord("Z") else text[i]
        return self.code(lower, size, False)

    def intern_cells(
        self,
        text: cython.p_uchar,
        marks: cython.p_const_int,
        rows: cython.p_const_int,
        count: cython.Py_ssize_t,
        codes: cython.p_int,
        step: cython.Py_ssize_t,
    ) -> cython.int:
        """Writes the code of one cell of each row."""
        row: cython.Py_ssize_t
        for row in range(count):
            start: cython.p_const_uchar = text + marks[rows[row]] + 1
            end: cython.p_const_uchar = text + marks[rows[row] + 1]
            if trim(cython.address(start), cython.address(end)):
                end = _undouble_quotes(cython.cast(cython.p_uchar, start), end)
            codes[row * step] = self.code(start, end - start, True)
        return 0

    def _append(self, text: cython.p_const_uchar, entry: Entry) -> cython.int:
        if self.stored + entry.size >= self.room:
            self.room = 2 * (self.stored + entry.size) + 64
            self.store = cython.cast(cython.p_uchar, resized(self.store, self.room))
        memcpy(self.store + self.stored, text, entry.size)
        entry.start = self.stored
        self.stored += entry.size

        # A small table is kept emptier: a collision costs a mispredicted branch, and the room is cheap.
        first: cython.Py_ssize_t = self.count
        if (8 if first < 4096 else 2) * (first + 1) > cython.cast(cython.Py_ssize_t, self.mask):
            slots: cython.size_t = 2 * (self.mask + 1) if self.mask else 64
            self.entries = cython.cast(
                cython.pointer[Entry], resized(self.entries, slots // 2 * cython.sizeof(Entry))
            )
            self.slots = cython.cast(cython.p_int, resized(self.slots, 4 * slots))
            memset(self.slots, 255, 4 * slots)
            self.mask = slots - 1
            first = 0
        self.entries[self.count] = entry
        self.count += 1
        code: cython.Py_ssize_t
        for code in range(first, self.count):
            slot: cython.size_t = self.entries[code].digest & self.mask
            while self.slots[slot] >= 0:
                slot = slot + 1 & self.mask
            self.slots[slot] = code
        return self.count - 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _undouble_quotes(start: cython.p_uchar, end: cython.p_const_uchar) -> cython.p_const_uchar:
    """Rewrites a cell in place and gives its new end."""
    source: cython.p_uchar = start
    while source < end:
        start[0] = source[0]
        start += 1
        source += 1 + (source[0] == QUOTE and source[1] == QUOTE)
    return start
