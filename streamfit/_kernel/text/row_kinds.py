"""Tells readings from the other rows: empty ones, comments, repeated headers, messages and totals."""

from array import array
from collections.abc import Iterable, Mapping

import cython
from cython.cimports.libc.string import memchr, memcmp, memcpy
from cython.cimports.streamfit._kernel.text.cell_bounds import Splitter
from cython.cimports.streamfit._kernel.text.cell_reader import Trouble, says_nothing, strip
from cython.cimports.streamfit._kernel.text.key_table import KeyTable
from cython.cimports.streamfit._kernel.text.row_kinds import Kind
from cython.cimports.streamfit._kernel.text.time_grammar import Order, Shape, find_shape
from cython.cimports.streamfit._kernel.text.words import (
    CR,
    GOLDEN,
    ONES,
    QUOTE,
    SPACE,
    is_digit,
    is_letter,
    load,
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _opening(text: cython.p_const_uchar) -> cython.int:
    """A ten-bit digest of three bytes, whatever their case."""
    return ((load(text) | ONES * SPACE) << 40) * (GOLDEN >> 40 | 1) >> 54


@cython.cfunc
@cython.nogil
@cython.exceptval(-1)
def _is_value(start: cython.p_const_uchar, size: cython.Py_ssize_t) -> cython.bint:
    """Whether a stripped cell is a number or time, even a damaged one, as opposed to words."""
    end: cython.p_const_uchar = start + size
    if says_nothing(start, end):
        return False
    at: cython.p_const_uchar = start + (start[0] in b'+-#$"')
    if is_digit(at[at[0] in b".,"]):
        letters: cython.int = 0
        spaces: cython.int = 0
        while at < end and not (spaces and letters > 2):
            letters = letters + 1 if is_letter(at[0]) else 0
            spaces += at[0] == SPACE
            at += 1
        if not (spaces and letters > 2):
            return True
    shape = cython.declare(Shape)
    return find_shape(start, min(size, 100), Order.OPEN, False, cython.address(shape)) != Trouble.MALFORMED


def is_time(cell: bytes) -> bool:
    """Whether a cell is spelled as a date or a time of day, in any date order."""
    shape = cython.declare(Shape)
    padded: bytes = cell + bytes(8)
    return (
        find_shape(padded, min(len(cell), 100), Order.OPEN, False, cython.address(shape)) != Trouble.MALFORMED
    )


class Sieve:
    """A reading has from `fewest` to `width` cells, or more if those are empty or continue a closing remark
    (`open_ended`). `preamble` holds the lines above the data, and `names` the place of each column's name.
    A totals row is one of `totals`, or has one in its first filled cell or in a column of `label_places`.
    """

    def __init__(
        self,
        splitter: Splitter,
        width: cython.Py_ssize_t,
        fewest: cython.Py_ssize_t,
        open_ended: cython.bint,
        preamble: Iterable[bytes],
        names: Mapping[bytes, int],
        totals: Iterable[bytes],
        label_places: Iterable[int],
    ) -> None:
        self.splitter, self.width, self.fewest, self.open_ended = splitter, width, fewest, open_ended
        self.preamble, self.names, self.totals = KeyTable(preamble), KeyTable(names), KeyTable(totals)
        self.name_places = array("i", [*names.values(), 0])
        self.label_places = array("i", [*label_places, -1])
        self.openings = bytearray(1024)
        for text in [*totals, *preamble]:
            padded: bytes = text.lstrip(b'"\t ,;|') + bytes(8)
            self.openings[_opening(padded)] = True

    def take_usual(
        self, row: cython.Py_ssize_t, stop: cython.Py_ssize_t, rows: cython.p_int
    ) -> cython.Py_ssize_t:
        """Copies the first mark of each row from `row` on, up to one that needs judging, and counts them."""
        text: cython.p_const_uchar = self.splitter.text
        marks: cython.p_const_int = self.splitter.marks
        row_marks: cython.p_const_int = self.splitter.row_marks + row
        width: cython.Py_ssize_t = self.width
        aligned: cython.bint = self.splitter.separator < 0
        openings: cython.p_const_uchar = cython.address(self.openings[0])
        label: cython.int = self.label_places[0]
        sure: cython.Py_ssize_t = 0
        if self.splitter.all_numeric and self.splitter.common_width == width:
            if label < 0:
                sure = stop - row
            elif self.label_places[1] < 0:
                while sure < stop - row:
                    at: cython.p_const_uchar = text + 1 + (marks + label)[row_marks[sure]]
                    if openings[_opening(at + 1)] if at[0] <= QUOTE else openings[_opening(at)]:
                        break
                    sure += 1
            memcpy(rows, row_marks, 4 * sure)
        i: cython.Py_ssize_t
        for i in range(sure, stop - row):
            first: cython.int = row_marks[i]
            rows[i] = first
            count: cython.Py_ssize_t = (
                self.splitter.cell_count(row + i) if aligned else row_marks[i + 1] - first
            )
            if count > width:
                end: cython.int = marks[first + count]
                if end - (text[end - 1] == CR) - marks[first + width] == count - width:
                    count = width  # nothing but trailing separators
            if count != width or self._is_suspect(marks + first):
                return i
        return stop - row

    def _is_suspect(self, marks: cython.p_const_int) -> cython.bint:
        """A quick look at a row of the usual width: false only if it is no totals row or header."""
        text: cython.p_const_uchar = self.splitter.text
        at: cython.p_const_uchar = text + marks[0] + 1
        if not is_digit(at[at[0] == QUOTE]):
            end: cython.p_const_uchar = text + marks[self.width]
            while at < end and (at[0] <= QUOTE or at[0] == self.splitter.separator):
                at += 1
            if at[0] == 0xEF or at[0] == ord("#") or self.openings[_opening(at)]:
                return True
        place: cython.p_int = cython.address(self.label_places[0])
        while place[0] >= 0:
            at = text + marks[place[0]] + 1
            while at[0] == SPACE or at[0] == QUOTE:
                at += 1
            if self.openings[_opening(at)]:
                return True
            place += 1
        return False

    def judge(self, row: cython.Py_ssize_t) -> cython.int:
        """The kind of a suspect row, or of one with an unusual number of cells."""
        marks: cython.p_const_int = self.splitter.marks + self.splitter.row_marks[row]
        count: cython.Py_ssize_t = self.splitter.cell_count(row)
        start: cython.p_const_uchar = cython.NULL
        size: cython.Py_ssize_t = self._cell(marks, cython.address(start))
        if count != self.width and size and start[0] == ord("#") and (start - 1)[0] != QUOTE:
            # `#N/A` in the first cell opens no comment.
            if not (count > 1 and size > 3 and self._count_fits(marks, count) and is_letter(start[1])):
                return Kind.IGNORED
        if self.repeats_preamble(marks, count):
            return Kind.IGNORED
        if self._is_totals(marks, count):
            return Kind.TOTALS
        if self._count_fits(marks, count):
            return Kind.READING
        return self.judge_unread(marks, count, Kind.MISCOUNTED)

    def judge_unread(
        self, marks: cython.p_const_int, count: cython.Py_ssize_t, otherwise: cython.int
    ) -> cython.int:
        """The kind of a row that gave no number: `otherwise`, if it was meant as a reading."""
        start: cython.p_const_uchar = cython.NULL
        filled: cython.Py_ssize_t = 0
        named: cython.Py_ssize_t = 0
        moved: cython.Py_ssize_t = 0
        has_value: cython.bint = False
        has_prose: cython.bint = False
        comment: cython.bint = False
        cell: cython.Py_ssize_t
        for cell in range(count):
            size: cython.Py_ssize_t = self._cell(marks + cell, cython.address(start))
            if not size:
                continue
            if not cell and start[0] == ord("#"):
                comment = size == 1 or start[1] == SPACE
            filled += 1
            has_value = has_value or _is_value(start, size)
            has_prose = has_prose or memchr(start, SPACE, size) != cython.NULL
            code: cython.int = self.names.folded_code(start, size)
            if code >= 0:
                named += 1
                moved += self.name_places[code] >= 0 and self.name_places[code] != cell
        if not filled or (comment and not has_value):
            return Kind.IGNORED
        if named >= min(2, self.width) and (named == filled or not has_value):
            return Kind.MOVED_HEADER if moved else Kind.IGNORED
        if has_value or (otherwise == Kind.READING and not has_prose):
            return otherwise
        return Kind.MESSAGE

    def repeats_preamble(self, marks: cython.p_const_int, count: cython.Py_ssize_t) -> cython.bint:
        start: cython.p_const_uchar = self.splitter.text + marks[0] + 1
        end: cython.p_const_uchar = self.splitter.text + marks[count]
        end -= end > start and (end - 1)[0] == CR
        if end - start >= 3 and memcmp(start, b"\xef\xbb\xbf", 3) == 0:
            start += 3
        while end > start and (end - 1)[0] <= SPACE:
            end -= 1
        return self.preamble.code(start, end - start, False) >= 0

    def _is_totals(self, marks: cython.p_const_int, count: cython.Py_ssize_t) -> cython.bint:
        start: cython.p_const_uchar = cython.NULL
        size: cython.Py_ssize_t = 0
        place: cython.p_int = cython.address(self.label_places[0])
        first: cython.bint = True
        start = self.splitter.text + marks[0] + 1
        size = marks[count] - marks[0] - 1
        if self.totals.folded_code(start, size - (size > 0 and start[size - 1] == CR)) >= 0:
            return True
        cell: cython.Py_ssize_t
        for cell in range(count):
            labelled: cython.bint = cell == place[0]
            place += labelled
            if first or labelled:
                size = self._cell(marks + cell, cython.address(start))
                if not size:
                    continue
                first = False
                # Among labels "Total phosphorus" is one more label. Among numbers its first word says enough.
                word: cython.Py_ssize_t = 0
                while word < size and is_letter(start[word]):
                    word += 1
                if labelled:
                    word = size - (start[size - 1] == ord(":"))
                if self.totals.folded_code(start, word) >= 0:
                    return True
        return False

    def _count_fits(self, marks: cython.p_const_int, count: cython.Py_ssize_t) -> cython.bint:
        if count <= self.width:
            return count >= self.fewest
        start: cython.p_const_uchar = cython.NULL
        size: cython.Py_ssize_t = self._cell(marks + self.width - 1, cython.address(start))
        if self.open_ended and size and not _is_value(start, size):
            return True
        cell: cython.Py_ssize_t
        for cell in range(self.width, count):
            if self._cell(marks + cell, cython.address(start)):
                return False
        return True

    def _cell(self, marks: cython.p_const_int, start: cython.pp_const_uchar) -> cython.Py_ssize_t:
        """Points `start` at the stripped cell after `marks[0]` and gives its size."""
        end: cython.p_const_uchar = self.splitter.text + marks[1]
        start[0] = self.splitter.text + marks[0] + 1
        strip(start, cython.address(end))
        return end - start[0]
