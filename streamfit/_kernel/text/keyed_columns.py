"""Gathers the text of named fields from a block of lines, a column at a time, as Arrow lays out strings."""

from collections.abc import Sequence
from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.mem import PyMem_Free, PyMem_Malloc
from cython.cimports.libc.string import memchr, memset
from cython.cimports.streamfit._kernel.text.keyed_fields import (
    ABSENT,
    FALSE_WORD,
    STAMP,
    TRUE_WORD,
    Record,
    Wanted,
    copy_plain,
    read_influx,
    read_json,
    read_pairs,
    read_prefix,
)

DIALECTS = ("jsonl", "influx", "pairs")


@cython.final
@cython.cclass
class Picker:
    """Each column is fields joined by spaces. In the first `numeric`, true and false are 1 and 0.

    With `pads_stamps`, line protocol's timestamps in s, ms or us get the zeros of nanoseconds.
    """

    record: Record
    dialect: cython.int
    numeric: cython.int
    names: list[bytes]
    ends: cython.int[::1]
    most_joined: cython.int
    pads_stamps: cython.bint
    in_line: cython.bint

    lines = cython.declare(cython.longlong, visibility="readonly")
    messages = cython.declare(cython.longlong, visibility="readonly")
    passed = cython.declare(list, visibility="readonly")
    """The number and text of the first lines that were passed over."""

    def __init__(
        self, dialect: str, columns: Sequence[Sequence[bytes]], numeric: int, pads_stamps: bool = False
    ) -> None:
        self.pads_stamps, self.passed = pads_stamps, []
        self.dialect = DIALECTS.index(dialect)
        self.numeric = numeric
        self.names = [name for column in columns for name in column]
        self.ends = np.cumsum([len(column) for column in columns], dtype=np.intc)
        self.most_joined = max(map(len, columns), default=0)
        self.record.wanted = cython.cast(
            cython.pointer[Wanted], PyMem_Malloc(cython.sizeof(Wanted) * (len(self.names) + 1))
        )
        if not self.record.wanted:
            raise MemoryError
        self.record.count = len(self.names)
        one: cython.ulonglong = 1
        name: bytes
        for slot, name in enumerate(self.names):
            self.record.wanted[slot].name = name
            self.record.wanted[slot].name_size = len(name)
            self.record.name_sizes |= one << (len(name) & 63)

    def __dealloc__(self) -> None:
        PyMem_Free(self.record.wanted)

    def list_fields(self, data: cython.const[cython.uchar][::1]) -> list[tuple[bytes, bytes]]:
        """The name and text of every field in the well-formed lines of `data`."""
        found: list[tuple[bytes, bytes]] = []
        p: cython.p_const_uchar = _first_of(data)
        end: cython.p_const_uchar = p + data.shape[0]
        sizes = self.record.name_sizes
        self.record.listing = cython.cast(cython.p_void, found)
        self.record.name_sizes = ~cython.cast(cython.ulonglong, 0)
        while p < end:
            before = len(found)
            p = _after_blanks(p)
            if p[0] in b"#\n" or not self._read(p):
                del found[before:]
            p = _end_of_line(p, end) + 1
        self.record.listing = cython.NULL
        self.record.name_sizes = sizes
        return found

    def pick(self, data: cython.const[cython.uchar][::1], start: cython.Py_ssize_t, most: cython.int) -> Any:
        """Reads up to `most` rows from byte `start` on.

        Returns the next byte to read, each column's text and offsets, and for each row its first byte, its
        line and whether it is malformed.
        """
        first: cython.p_const_uchar = _first_of(data)
        p: cython.p_const_uchar = first + start
        end: cython.p_const_uchar = first + data.shape[0]
        most = min(most, end - p)
        width: cython.int = self.ends.shape[0]
        arrays = (
            np.empty((width, (end - p + 10 * most) * self.most_joined + 1), np.uint8),
            np.empty((width, most + 1), np.int64),
            np.empty((2, most), np.int64),
            np.empty(most, np.uint8),
        )
        texts: cython.uchar[:, ::1] = arrays[0]
        offsets: cython.longlong[:, ::1] = arrays[1]
        places: cython.longlong[:, ::1] = arrays[2]
        malformed: cython.uchar[::1] = arrays[3]
        offsets[:, 0] = 0
        rows: cython.int = 0
        column: cython.int
        with cython.nogil:
            while p < end and rows < most:
                self.lines += not self.in_line
                self.in_line = False
                places[0, rows], places[1, rows] = p - first, self.lines
                p = _after_blanks(p)
                if p[0] in b"#\n":
                    p = self._pass_over(p, end)
                    continue
                stop: cython.p_const_uchar = self._read(p)
                malformed[rows] = stop == cython.NULL
                if stop == cython.NULL:
                    stop = _end_of_line(p, end)
                    if _is_message(read_prefix(cython.address(self.record), p, False)):
                        p = self._pass_over(p, end)
                        continue
                for column in range(width):
                    at: cython.longlong = offsets[column, rows]
                    offsets[column, rows + 1] = at + self._copy(column, cython.address(texts[column, at]))
                rows += 1
                self.in_line = stop[0] != ord("\n")
                p = stop + (not self.in_line)
        columns = [(arrays[0][i, : offsets[i, rows]], arrays[1][i, : rows + 1]) for i in range(width)]
        return p - first, columns, *arrays[2][:, :rows], arrays[3][:rows].view(bool)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _pass_over(self, p: cython.p_const_uchar, end: cython.p_const_uchar) -> cython.p_const_uchar:
        stop: cython.p_const_uchar = _end_of_line(p, end)
        self.messages += stop > p
        if stop > p and self.messages <= 3:
            with cython.gil:
                self.passed.append((self.lines, p[: stop - p]))
        return stop + 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _read(self, p: cython.p_const_uchar) -> cython.p_const_uchar:
        slot: cython.int
        record = cython.address(self.record)
        for slot in range(record.count):
            record.wanted[slot].form = ABSENT
        if self.dialect == 0:
            return read_json(record, p if p[0] == ord("{") else read_prefix(record, p, True))
        return (
            read_influx(record, p) if self.dialect == 1 else read_pairs(record, read_prefix(record, p, False))
        )

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _copy(self, column: cython.int, out: cython.p_uchar) -> cython.Py_ssize_t:
        size: cython.Py_ssize_t = 0
        slot: cython.int
        for slot in range(self.ends[column - 1] if column else 0, self.ends[column]):
            field = cython.address(self.record.wanted[slot])
            if field.form == ABSENT:
                return 0
            if size:
                out[size] = ord(" ")
                size += 1
            if column < self.numeric and (field.form == TRUE_WORD or field.form == FALSE_WORD):
                out[size] = ord("0") + (field.form == TRUE_WORD)
                size += 1
            else:
                size += copy_plain(field.text, field.size, field.form, out + size)
                if field.form == STAMP and self.pads_stamps and field.size in (10, 13, 16):
                    memset(out + size, ord("0"), 19 - field.size)
                    size += 19 - field.size
        return size


@cython.cfunc
def _first_of(data: cython.const[cython.uchar][::1]) -> cython.p_const_uchar:
    if data.shape[0] == 0 or data[data.shape[0] - 1] != ord("\n"):
        raise ValueError("the data must end with a line feed")
    return cython.address(data[0])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _after_blanks(p: cython.p_const_uchar) -> cython.p_const_uchar:
    if p[0] == 0xEF and p[1] == 0xBB and p[2] == 0xBF:  # a byte order mark
        p += 3
    while p[0] in b" \t\r\x1e":
        p += 1
    return p


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _end_of_line(p: cython.p_const_uchar, end: cython.p_const_uchar) -> cython.p_const_uchar:
    return cython.cast(cython.p_const_uchar, memchr(p, ord("\n"), end - p))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _is_message(p: cython.p_const_uchar) -> cython.bint:
    """Whether a line is words, such as a device's banner, and not a piece of a record."""
    opens_like_one: cython.bint = p[0] in b"0123456789[\0"
    words: cython.int = 0
    while p[0] not in b'\n{}"=':
        if p[0] in b",;\t" and ord("0") <= p[1] <= ord("9"):
            return False
        words += p[0] == ord(" ") and ord("a") <= p[1] <= ord("z") and ord("a") <= p[2] <= ord("z")
        p += 1
    return p[0] == ord("\n") and (words > 2 or not opens_like_one)


def lay_out_records(data: cython.uchar[::1]) -> bool:
    """Rewrites an array of records, or a run of indented objects, to have one record a line.

    Returns whether all brackets were closed.
    """
    depth: cython.Py_ssize_t = 0
    in_string: cython.bint = False
    in_array: cython.bint = False
    i: cython.Py_ssize_t = 0
    with cython.nogil:
        while i < data.shape[0] and depth >= 0:
            c: cython.uchar = data[i]
            if in_string:
                in_string = c != ord('"')
                i += c == ord("\\")
            elif c == ord('"'):
                in_string = True
            elif c in b"[{":
                if depth == 0:
                    in_array = c == ord("[")
                    data[i] = ord(" ") if in_array else c
                depth += 1
            elif c in b"]}":
                depth -= 1
                if depth == 0 and c == ord("]"):
                    data[i] = ord(" ")
            elif c == ord("\n") and depth > 0:
                data[i] = ord(" ")
            elif c == ord(",") and depth == 1 and in_array:
                data[i] = ord("\n")
            i += 1
    return depth == 0 and not in_string
