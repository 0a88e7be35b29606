"""Tells readings from the other rows: empty ones, comments, repeated headers, messages and totals."""

from array import array
from collections.abc import Callable, Iterable

import cython
from cython.cimports.libc.string import memcmp, memcpy
from cython.cimports.streamfit._kernel.text.cell_bounds import Splitter
from cython.cimports.streamfit._kernel.text.cell_reader import Trouble, says_nothing, strip
from cython.cimports.streamfit._kernel.text.key_table import KeyTable
from cython.cimports.streamfit._kernel.text.row_kinds import Claim, Kind
from cython.cimports.streamfit._kernel.text.time_grammar import Order, Shape, find_shape
from cython.cimports.streamfit._kernel.text.words import (
    CR,
    GOLDEN,
    LF,
    ONES,
    QUOTE,
    SPACE,
    is_digit,
    is_letter,
    load,
)

PLACEHOLDERS = cython.declare(KeyTable, KeyTable(b"na n/a nan nat null none inf missing true false".split()))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _digest(text: cython.p_const_uchar) -> cython.int:
    """Thirteen bits for three bytes, whatever their case."""
    return ((load(text) | ONES * SPACE) << 40) * (GOLDEN >> 40 | 1) >> 51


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
        while at < end and letters <= (2 if spaces else 4):
            letters += is_letter(at[0]) and at[0] < 128
            spaces += at[0] == SPACE
            at += 1
        if letters <= (2 if spaces else 4):
            return True
    return _is_stamp(start, size)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1)
def _is_stamp(start: cython.p_const_uchar, size: cython.Py_ssize_t) -> cython.bint:
    shape = cython.declare(Shape)
    return find_shape(start, min(size, 100), Order.OPEN, False, cython.address(shape)) != Trouble.MALFORMED


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _is_jumble(start: cython.p_const_uchar, size: cython.Py_ssize_t) -> cython.bint:
    """Letters among digits, as in a signature: no piece of a reading."""
    letters: cython.int = 0
    i: cython.Py_ssize_t
    for i in range(size):
        if start[i] in b" \t,;|:":
            return False
        letters += is_letter(start[i]) or start[i] == ord("=")
    return letters > 1


@cython.cfunc
@cython.nogil
@cython.exceptval(-1)
def _is_word(start: cython.p_const_uchar, size: cython.Py_ssize_t) -> cython.bint:
    """Text that does not stand for a missing number."""
    return says_nothing(start, start + size) and PLACEHOLDERS.folded_code(start, size) < 0


def word_table(words: list[bytes]) -> tuple[KeyTable, bytes]:
    """For a sieve: the words, and for each digest whether one begins (1) or ends (2) so."""
    edges = bytearray(1 << 13)
    for word in words:
        opening: bytes = word + bytes(8)
        ending: bytes = word[max(len(word) - 3, 0) :] + bytes(8)
        edges[_digest(opening)] |= 1
        edges[_digest(ending)] |= 2
    return KeyTable(words), bytes(edges)


def is_time(cell: bytes) -> bool:
    """Whether a cell is spelled as a date or a time of day, in any date order."""
    padded: bytes = cell + bytes(8)
    return _is_stamp(padded, len(cell))


class Sieve:
    """`roles` has a letter for each cell: n, t, s or e for numbers, times, text or nothing, and a capital
    where it is read as a number or time. `preamble` holds the lines above the readings.

    A row with one of `words` at its front or in a column of `label_places` claims to be a total. `hashed`
    says that readings start with `#`. `judge_words` gives the kind of a line without a number.
    """

    def __init__(
        self,
        splitter: Splitter,
        roles: bytes,
        fewest: cython.Py_ssize_t,
        open_ended: cython.bint,
        hashed: cython.bint,
        preamble: Iterable[bytes],
        words: tuple[KeyTable, bytes],
        label_places: Iterable[int],
        judge_words: Callable[[bytes, bool, bool], int],
    ) -> None:
        self.splitter, self.open_ended, self.hashed = splitter, open_ended, hashed
        self.width = self.usual_width = len(roles)
        self.fewest = self.usual_fewest = fewest
        self.roles, self.judge_words = bytearray(roles), judge_words
        self.preamble, self.words, self.edges = KeyTable(preamble), words[0], bytearray(words[1])
        self.label_places = array("i", [*label_places, -1])
        for text in preamble:
            padded: bytes = text.lstrip(b'"\t ,;|') + bytes(8)
            self.edges[_digest(padded)] |= 1

    def set_width(self, width: cython.Py_ssize_t) -> None:
        """For the rows below a header that has the wanted columns in their places, and others besides."""
        self.width = width
        self.fewest = self.usual_fewest if width == self.usual_width else width
        place: cython.Py_ssize_t
        for place in range(len(self.label_places)):
            if self.label_places[place] >= width:
                self.label_places[place] = -1

    def expect_cut(self, fewest: cython.Py_ssize_t) -> None:
        self.fewest = max(self.fewest, min(fewest, self.width))

    def take_usual(
        self, row: cython.Py_ssize_t, stop: cython.Py_ssize_t, rows: cython.p_int
    ) -> cython.Py_ssize_t:
        """Copies the first mark of each row from `row` on, up to one that needs judging, and counts them."""
        text: cython.p_const_uchar = self.splitter.text
        marks: cython.p_const_int = self.splitter.marks
        row_marks: cython.p_const_int = self.splitter.row_marks + row
        width: cython.Py_ssize_t = self.width
        aligned: cython.bint = self.splitter.separator < 0
        ends_in_value: cython.bint = self._role(width - 1) | SPACE in b"nt"
        label: cython.int = self.label_places[0]
        sure: cython.Py_ssize_t = 0
        if self.splitter.all_numeric and self.splitter.common_width == width:
            if label < 0:
                sure = stop - row
            elif self.label_places[1] < 0:
                while sure < stop - row and not self._may_hold_word(marks + label + row_marks[sure]):
                    sure += 1
            memcpy(rows, row_marks, 4 * sure)
        i: cython.Py_ssize_t
        for i in range(sure, stop - row):
            first: cython.int = row_marks[i]
            rows[i] = first
            count: cython.Py_ssize_t = (
                self.splitter.cell_count(row + i) if aligned else row_marks[i + 1] - first
            )
            if count > width and ends_in_value:
                end: cython.int = marks[first + count]
                if end - (text[end - 1] == CR) - marks[first + width] == count - width:
                    count = width  # nothing but trailing separators
            if count != width or self._is_suspect(marks + first):
                return i
        return stop - row

    def _is_suspect(self, marks: cython.p_const_int) -> cython.bint:
        """A quick look at a row of the usual width: false only if it is no total, comment or header."""
        text: cython.p_const_uchar = self.splitter.text
        at: cython.p_const_uchar = text + marks[0] + 1
        if not is_digit(at[at[0] == QUOTE]):
            if self.roles[0] == ord("n") or (self.roles[0] in b"st" and marks[1] - marks[0] == 1):
                return True
            end: cython.p_const_uchar = text + marks[self.width]
            while at < end and (at[0] <= QUOTE or at[0] == self.splitter.separator):
                at += 1
            if at[0] == 0xEF or at[0] == ord("#") or self.edges[_digest(at)] & 1:
                return True
            if self.roles[0] in b"NTt" and self._may_hold_word(marks):
                return True
        place: cython.p_int = cython.address(self.label_places[0])
        while place[0] >= 0:
            if self._may_hold_word(marks + place[0]):
                return True
            place += 1
        return False

    def _may_hold_word(self, marks: cython.p_const_int) -> cython.bint:
        """Looks at both ends of a cell."""
        start: cython.p_const_uchar = self.splitter.text + marks[0] + 1
        last: cython.p_const_uchar = self.splitter.text + marks[1] - 1
        if (start[0] <= QUOTE) | (last[0] <= QUOTE) | (last[0] == ord(":")):
            while start[0] <= QUOTE and start < last:
                start += 1
            while (last[0] <= QUOTE or last[0] == ord(":")) and start < last:
                last -= 1
        return self.edges[_digest(start)] & 1 | self.edges[_digest(last - 2)] & 2

    def judge(self, row: cython.Py_ssize_t) -> cython.int:
        """The kind of a suspect row, or of one with an unusual number of cells. Sets `claim`."""
        marks: cython.p_const_int = self.splitter.marks + self.splitter.row_marks[row]
        count: cython.Py_ssize_t = self.splitter.cell_count(row)
        start: cython.p_const_uchar = cython.NULL
        size: cython.Py_ssize_t = self._cell(marks, cython.address(start))
        self.claim = 0
        if self.opens_with_hash(marks):
            # A spreadsheet fills a cell that is too narrow with hashes.
            overflows: cython.bint = size > 2 and start[size - 1] == ord("#") and count == self.width
            if not overflows and (
                start[1] == SPACE or start[1] == ord("#") or _is_stamp(start + 1, size - 1)
            ):
                return Kind.COMMENT
        if self.repeats_preamble(marks, count):
            return Kind.HEADER
        self.claim = self._claim(marks, count)
        if count == self.width:
            return Kind.READING
        fits: cython.bint = self._count_fits(marks, count)
        if self.claim & Claim.AT_FRONT and not fits:
            return Kind.SUMMARY
        kind: cython.int = self.judge_unread(marks, count, Kind.READING if fits else Kind.MISCOUNTED)
        if kind == Kind.HEADER:
            while count > 1 and not self._cell(marks + count - 1, cython.address(start)):
                count -= 1
            with cython.gil:
                self.set_width(self.usual_width if count < self.usual_width and fits else count)
        return kind

    def judge_unread(
        self, marks: cython.p_const_int, count: cython.Py_ssize_t, otherwise: cython.int
    ) -> cython.int:
        """The kind of a row that has given no number: `otherwise`, if it was meant as a reading."""
        start: cython.p_const_uchar = cython.NULL
        filled: cython.bint = False
        has_time: cython.bint = False
        has_word: cython.bint = False
        if self.opens_with_hash(marks) and not self.hashed and (otherwise != Kind.READING or count < 2):
            return Kind.COMMENT
        cell: cython.Py_ssize_t
        for cell in range(count):
            size: cython.Py_ssize_t = self._cell(marks + cell, cython.address(start))
            role: cython.uchar = self._role(cell) | SPACE
            filled |= size > 0
            if not size:
                continue
            if not _is_value(start, size):
                if not cell and otherwise != Kind.READING and is_letter(start[0]):
                    # A detail such as `Flux: 0.5` shows two of these signs.
                    if (start[size - 1] == ord(":")) + (role in b"nt") + (2 * count < self.width) > 1:
                        return Kind.MESSAGE
                has_word |= (
                    is_letter(start[0]) and size > 3 and (role == ord("n") or self.splitter.separator < 0)
                )
            elif count == 1 < self.width and _is_jumble(start, size):
                continue
            elif role == ord("t"):
                has_time = True
            else:
                return otherwise
        if has_time:  # a message may bear the time like a reading
            return Kind.MESSAGE if has_word and otherwise != Kind.READING else otherwise
        return self._judge_words(marks, count, otherwise) if filled else Kind.EMPTY

    def _judge_words(
        self, marks: cython.p_const_int, count: cython.Py_ssize_t, otherwise: cython.int
    ) -> cython.int:
        start: cython.p_const_uchar = self.splitter.text + marks[0] + 1
        end: cython.p_const_uchar = self.splitter.text + marks[count]
        is_apart: cython.bint = (start - 2)[0] == LF or ((start - 2)[0] == CR and (start - 3)[0] in b"\r\n")
        with cython.gil:
            return cython.cast(
                cython.int, self.judge_words(start[: end - start], is_apart, otherwise == Kind.READING)
            )

    def opens_with_hash(self, marks: cython.p_const_int) -> cython.bint:
        start: cython.p_const_uchar = cython.NULL
        return self._cell(marks, cython.address(start)) and start[0] == ord("#") and (start - 1)[0] != QUOTE

    def repeats_preamble(self, marks: cython.p_const_int, count: cython.Py_ssize_t) -> cython.bint:
        start: cython.p_const_uchar = self.splitter.text + marks[0] + 1
        end: cython.p_const_uchar = self.splitter.text + marks[count]
        end -= end > start and (end - 1)[0] == CR
        if end - start >= 3 and memcmp(start, b"\xef\xbb\xbf", 3) == 0:
            start += 3
        while end > start and (end - 1)[0] <= SPACE:
            end -= 1
        return self.preamble.code(start, end - start, False) >= 0

    def _claim(self, marks: cython.p_const_int, count: cython.Py_ssize_t) -> cython.int:
        start: cython.p_const_uchar = cython.NULL
        size: cython.Py_ssize_t
        at_front: cython.bint = True
        cell: cython.Py_ssize_t
        for cell in range(count):
            role: cython.uchar = self._role(cell)
            if not (at_front or role == ord("s")):
                continue
            size = self._cell(marks + cell, cython.address(start))
            if not size or _is_value(start, size):
                at_front &= not size
                continue
            size -= start[size - 1] == ord(":")
            first: cython.Py_ssize_t = 0
            last: cython.Py_ssize_t = size
            while first < size and is_letter(start[first]):
                first += 1
            while last > 0 and is_letter(start[last - 1]):
                last -= 1
            code: cython.int = self.words.folded_code(start, first)
            code = code if code >= 0 else self.words.folded_code(start + last, size - last)
            if code >= 0:
                place: cython.int = Claim.AT_FRONT | Claim.IN_WANTED_CELL * (role in b"NT")
                return Claim.FIRST_WORD + code | place * at_front
        size = self._cell(marks, cython.address(start))
        is_odd: cython.bint = not size or (self.roles[0] != ord("s") and not _is_value(start, size))
        return Claim.UNLABELLED if is_odd and self.roles[0] in b"nst" else 0

    def _count_fits(self, marks: cython.p_const_int, count: cython.Py_ssize_t) -> cython.bint:
        """A row of another width is a reading only if no cell seems to have moved to the wrong column."""
        if count < self.fewest:
            return False
        start: cython.p_const_uchar = cython.NULL
        cell: cython.Py_ssize_t
        last: cython.Py_ssize_t = count
        while last > self.width and not self._cell(marks + last - 1, cython.address(start)):
            last -= 1
        if last > self.width and not self.open_ended:
            return False
        # A shift shows in the cells next to the end.
        for cell in range(max(min(last, self.width) - 3, 0), last):
            size: cython.Py_ssize_t = self._cell(marks + cell, cython.address(start))
            role: cython.uchar = self._role(cell) | SPACE
            if not size:
                continue
            if role in b"nt":
                if last != self.width and size > 1 and is_letter(start[0]) and _is_word(start, size):
                    return False
            elif _is_value(start, size):
                continues: cython.bint = cell >= self.width and self._role(self.width - 1) in b"se"
                if not (continues and (start - 1)[0] == SPACE) and (
                    cell >= self.width or role == ord("s") or count > last
                ):
                    return False
        return True

    def _role(self, cell: cython.Py_ssize_t) -> cython.uchar:
        return self.roles[cell] if cell < self.usual_width else ord("n") if cell < self.width else ord("e")

    def _cell(self, marks: cython.p_const_int, start: cython.pp_const_uchar) -> cython.Py_ssize_t:
        """Points `start` at the stripped cell after `marks[0]` and gives its size."""
        end: cython.p_const_uchar = self.splitter.text + marks[1]
        start[0] = self.splitter.text + marks[0] + 1
        strip(start, cython.address(end))
        return end - start[0]
