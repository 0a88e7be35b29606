"""What readers of numbers and of times share: their output, and what makes a cell missing."""

from collections.abc import Iterable

import cython
from cython.cimports.libc.math import NAN
from cython.cimports.libc.string import memcmp
from cython.cimports.streamfit._kernel.text.key_table import KeyTable
from cython.cimports.streamfit._kernel.text.words import CR, QUOTE, is_blank, is_digit, is_letter, trim


class Reader:
    """Turns the cells of one column into doubles.

    The output has three lanes, `stride` apart, of which the first `lanes` are in use: the values, the
    digits that a double cannot hold, and whether a time names its own zone.
    """

    def __init__(self, fill_texts: Iterable[bytes]) -> None:
        self.fill_texts = KeyTable([text.lower() for text in fill_texts])
        self.lanes = 1
        self.place = self.stride = 0
        self.values = cython.NULL

    def read_cells(
        self,
        text: cython.const[cython.uchar][::1],
        marks: cython.const[cython.int][::1],
        rows: cython.const[cython.int][::1],
        out: cython.double[:, ::1],
        troubles: cython.int[::1],
    ) -> None:
        """Reads cells that lie between `marks`, in text with margins. `troubles` starts as zeros."""
        self.values = cython.address(out[0, 0])
        self.stride = out.shape[1]
        with cython.nogil:
            self.read(
                cython.address(text[0]),
                cython.address(marks[0]),
                cython.address(rows[0]),
                rows.shape[0],
                0,
                cython.address(troubles[0]),
            )

    def read(
        self,
        text: cython.p_const_uchar,
        marks: cython.p_const_int,
        rows: cython.p_const_int,
        count: cython.Py_ssize_t,
        at: cython.Py_ssize_t,
        troubles: cython.p_int,
    ) -> cython.Py_ssize_t:
        """Reads the cell after `marks[rows[i]]` into output row `at + i`, and counts those in trouble."""
        return 0

    def is_fill(self, start: cython.p_const_uchar, end: cython.p_const_uchar) -> cython.bint:
        return self.fill_texts.folded_code(start, end - start) >= 0

    def note(self, trouble: cython.int, at: cython.Py_ssize_t, troubles: cython.p_int) -> cython.void:
        """A row keeps its worst trouble in the high half of its entry, and the column's place in the low."""
        self.values[at] = NAN
        if self.lanes > 1:
            self.values[self.stride + at] = 0
        if trouble > troubles[0] >> 16:
            troubles[0] = trouble << 16 | self.place


def space_at(at: cython.p_const_uchar) -> cython.int:
    """The length of the space here, if any: plain, no-break or thin, in UTF-8 or a Windows code page."""
    if is_blank(at[0]) or at[0] == 0xA0:
        return 1
    if at[0] == 0xC2 and at[1] == 0xA0:
        return 2
    return 3 if at[0] == 0xE2 and at[1] == 0x80 and (at[2] == 0xAF or at[2] == 0x89) else 0


def strip(start: cython.pp_const_uchar, end: cython.pp_const_uchar) -> cython.void:
    """Drops all that may surround a value: quotes, spaces, a byte order mark, a spreadsheet's `="` or `'`."""
    if end[0] - start[0] >= 3 and memcmp(start[0], b"\xef\xbb\xbf", 3) == 0:
        start[0] += 3
    end[0] -= end[0] > start[0] and (end[0] - 1)[0] == CR
    end[0] -= end[0] > start[0] and (end[0] - 1)[0] == 0  # sent with the end of a C string
    trim(start, end)
    if end[0] - start[0] > 2 and start[0][0] == ord("=") and start[0][1] == QUOTE:
        start[0] += 1
        while trim(start, end):
            pass
    if start[0] < end[0] and start[0][0] == ord("'"):
        start[0] += 1
        end[0] -= start[0] < end[0] and (end[0] - 1)[0] == ord("'")
    while start[0] < end[0] and 0 < space_at(start[0]) <= end[0] - start[0]:
        start[0] += space_at(start[0])
    size: cython.int = 3
    while size:
        if end[0] - start[0] >= size and space_at(end[0] - size) == size:
            end[0] -= size
            size = 3
        else:
            size -= 1


def says_nothing(start: cython.p_const_uchar, end: cython.p_const_uchar) -> cython.bint:
    """True without a digit, and for `#DIV/0!`, LibreOffice's `Err:502` and the `1.#INF` of Windows."""
    size: cython.Py_ssize_t = end - start
    if size > 2 and start[0] == ord("#") and is_letter(start[1]) and (end - 1)[0] == ord("!"):
        return True
    if size == 7 and memcmp(start, b"Err:", 4) == 0:
        return True
    if size > 5 and memcmp(start + (start[0] == ord("-")), b"1.#", 3) == 0:
        return True
    while start < end and not is_digit(start[0]):
        if start[0] == 0xEF and start[1] == 0xBC and 0x90 <= start[2] <= 0x99:
            return False  # a full-width digit
        start += 1
    return start == end
