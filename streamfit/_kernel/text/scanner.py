"""The scanner of delimited text: bytes in, the wanted columns out.

Text passes through in blocks that fit the processor's cache. Each is split, its rows are sieved, and then
one tight loop per wanted column converts the cells. An unfinished row stays at the front of the block.
"""

from array import array
from collections.abc import Sequence
from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.ref import PyObject
from cython.cimports.libc.stdlib import free
from cython.cimports.libc.string import memchr, memcmp, memcpy, memmove, memset
from cython.cimports.streamfit._kernel.text.cell_bounds import Splitter, resized
from cython.cimports.streamfit._kernel.text.cell_reader import Reader, Trouble, says_nothing, strip
from cython.cimports.streamfit._kernel.text.key_table import KeyTable
from cython.cimports.streamfit._kernel.text.row_kinds import Claim, Kind, Sieve
from cython.cimports.streamfit._kernel.text.scanner import Noted, Wanted
from cython.cimports.streamfit._kernel.text.time_grammar import is_time_word
from cython.cimports.streamfit._kernel.text.words import CR, LF, MARGIN, QUOTE, SPACE, is_digit, trim

FIXED = 1 << 30
BLOCK = cython.declare(cython.Py_ssize_t, 1 << 14)


@cython.cfunc
def fill_gaps(
    text: cython.p_uchar,
    size: cython.Py_ssize_t,
    gap: bytes,
    offset: cython.Py_ssize_t,
    separator: cython.uchar,
) -> cython.int:
    width: cython.Py_ssize_t = len(gap)
    spelled: cython.p_const_uchar = gap
    start: cython.Py_ssize_t = 0
    while start < size:
        end: cython.Py_ssize_t = start
        while end < size and text[end] != LF and text[end] != CR:
            end += 1
        at: cython.Py_ssize_t = start + offset
        while at + width <= end and text[at] != separator and memcmp(text + at, spelled, width):
            at += 1
        if at + width <= end and text[at] != separator:
            memset(text + at, SPACE, width)
            text[at] = separator
        start = end + 1
    return 0


def with_gaps_filled(data: bytes, gap: bytes, offset: cython.Py_ssize_t, separator: cython.uchar) -> bytes:
    """As a scanner sees the text."""
    text = bytearray(data)
    fill_gaps(text, len(text), gap, offset, separator)
    return bytes(text)


@cython.final
@cython.cclass
class Scanner:
    """`columns` pairs each reader with the places of its cells, and `groups` gives those of each text.

    `tables` numbers the values of each text. The first `keyed` are the row's group, and where they are
    several, `combined` numbers their combinations. Places from `FIXED` on stand for `constants`.

    With `keeps_bad`, bad rows stay in the output for a filter to see, with NaN for what cannot be read.
    """

    splitter: Splitter
    sieve = cython.declare(Sieve, visibility="readonly")
    owned: list[Any]
    wanted: cython.pointer[Wanted]
    columns: cython.Py_ssize_t
    groups: cython.Py_ssize_t
    keyed: cython.Py_ssize_t
    code_stride: cython.Py_ssize_t
    combined = cython.declare(KeyTable, visibility="readonly")
    tables = cython.declare(list, visibility="readonly")

    # Work space for one block
    room: cython.Py_ssize_t
    rows: cython.p_int
    troubles: cython.p_int
    claims: cython.p_int
    parts: cython.p_int
    joined: Splitter
    has_odd: cython.bint
    has_short: cython.bint

    pending = cython.declare(cython.Py_ssize_t, visibility="readonly")
    has_rows = cython.declare(cython.bint, visibility="readonly")
    lines = cython.declare(cython.Py_ssize_t, visibility="public")
    last_line = cython.declare(cython.Py_ssize_t, visibility="readonly")
    messages = cython.declare(cython.Py_ssize_t, visibility="readonly")
    summaries = cython.declare(cython.Py_ssize_t, visibility="readonly")
    keeps_bad = cython.declare(cython.bint, visibility="public")
    numbers_rows = cython.declare(cython.bint, visibility="public")
    """Whether `scan` gives the line of every row."""
    gap = cython.declare(bytes, visibility="public")
    """If set, the first of these in a line, from byte `gap_from` on, stands for a separator."""
    gap_from = cython.declare(cython.Py_ssize_t, visibility="public")
    notes: cython.p_longlong
    noted = cython.declare(cython.Py_ssize_t, visibility="readonly")
    note_room: cython.Py_ssize_t
    noted_rows: KeyTable
    names_passed: cython.bint
    constants: Splitter
    after_cr: cython.bint

    def __init__(
        self,
        sieve: Sieve,
        columns: Sequence[tuple[Any, Sequence[int]]],
        groups: Sequence[Sequence[int]],
        keyed: int = 0,
        constants: Sequence[bytes] = (),
    ) -> None:
        self.sieve, self.splitter, self.joined = sieve, sieve.splitter, Splitter(0)
        self.columns, self.groups, self.keyed = len(columns), len(groups), keyed
        self.tables = [KeyTable() for _ in range(self.groups)]
        self.combined = KeyTable()
        self.noted_rows = KeyTable()
        if constants:
            self.constants = Splitter(0, False)
            self.constants.table(b"\0".join(constants) + b"\n", 0, "latin-1")
        self.owned = []
        (self.splitter.text - 2)[0] = SPACE  # nothing is known of the line before the first
        size: cython.size_t = (self.columns + self.groups + 1) * cython.sizeof(Wanted)
        self.wanted = cython.cast(cython.pointer[Wanted], resized(cython.NULL, size))
        for place, (handler, cells) in enumerate([*columns, *zip(self.tables, groups, strict=False)]):
            view: cython.int[::1] = array("i", cells)
            self.owned.append((handler, view))
            self.wanted[place] = Wanted(
                cython.cast(cython.pointer[PyObject], handler), cython.address(view[0]), len(cells)
            )

    def __dealloc__(self) -> None:
        free(self.wanted)
        free(self.rows)
        free(self.notes)

    def take_notes(self) -> tuple[Any, KeyTable]:
        """The rows that are bad, claim to be totals or are the first passed over, in their order.

        For each: its line, its place in the output or -1, what is `Noted`, the column or claim, and the code
        of its text in the table.
        """
        notes = np.empty((self.noted + 1, 5), np.int64)
        view: cython.longlong[:, ::1] = notes
        if self.noted:
            memcpy(cython.address(view[0, 0]), self.notes, 40 * self.noted)
        texts, self.noted_rows = self.noted_rows, KeyTable()
        count, self.noted = self.noted, 0
        return notes[np.argsort(notes[:count, 0], kind="stable")], texts

    def scan(
        self,
        data: cython.const[cython.uchar][::1],
        longest: cython.Py_ssize_t,
        out: cython.double[:, :, ::1],
        codes: cython.int[:, ::1],
        lines: cython.longlong[::1],
        written: cython.Py_ssize_t,
    ) -> tuple[int, int]:
        """Fills `out` (columns, lanes, rows), `codes` and `lines` from row `written` on.

        The first row of `codes` is for the group, and one follows for each further text.
        Gives the bytes taken and the rows now written. Stops when the output is full, the data is used up,
        or a row has grown past `longest`.
        """
        place: cython.Py_ssize_t
        for place in range(self.columns):
            reader: Reader = cython.cast(Reader, self.wanted[place].handler)
            reader.values, reader.stride, reader.place = cython.address(out[place, 0, 0]), out.shape[2], place
        self.code_stride = codes.shape[1]
        size: cython.Py_ssize_t = data.shape[0]
        taken: cython.Py_ssize_t = 0
        with cython.nogil:
            while (taken < size or self.has_rows) and written < out.shape[2]:
                if not self.has_rows:
                    if self.pending > longest:
                        break
                    taken += self._append(cython.address(data[taken]), size - taken)
                if self.has_rows:
                    written += self._scan_block(
                        written,
                        out.shape[2],
                        cython.address(codes[0, written]),
                        cython.address(lines[written]),
                    )
        return taken, written

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _append(self, data: cython.p_const_uchar, size: cython.Py_ssize_t) -> cython.Py_ssize_t:
        if self.after_cr:
            self.after_cr = False
            if data[0] == LF:
                return 1
        size = min(size, max(BLOCK, self.pending))
        self.splitter.reserve(self.pending + size)
        memcpy(self.splitter.text + self.pending, data, size)
        self.pending += size
        # A long row that trickles in is not split again until something could end it.
        if self.splitter.in_quote:
            self.splitter.in_quote = memchr(data, QUOTE, size) == cython.NULL
        if not self.splitter.in_quote:
            self.has_rows = memchr(data, LF, size) != cython.NULL or memchr(data, CR, size) != cython.NULL
        return size

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _scan_block(
        self, at: cython.Py_ssize_t, stop: cython.Py_ssize_t, codes: cython.p_int, lines: cython.p_longlong
    ) -> cython.Py_ssize_t:
        if self.gap is not None:
            with cython.gil:
                fill_gaps(self.splitter.text, self.pending, self.gap, self.gap_from, self.splitter.separator)
        self.splitter.split(self.pending)
        rows: cython.Py_ssize_t = min(self.splitter.rows, stop - at)
        if rows > self.room:
            self.room = 2 * rows
            self.rows = cython.cast(cython.p_int, resized(self.rows, 4 * (self.room * (3 + self.groups) + 4)))
            self.troubles, self.claims = self.rows + self.room, self.rows + 2 * self.room
            self.parts = self.rows + 3 * self.room

        self.names_passed = self.messages + self.summaries < 3
        count: cython.Py_ssize_t = self._sieve(rows)
        if count:
            count = self._convert(count, at)
        row: cython.Py_ssize_t
        kept: cython.Py_ssize_t = 0
        if self.numbers_rows:
            for row in range(rows):
                if kept < count and self.rows[kept] == self.splitter.row_marks[row]:
                    lines[kept] = self.lines + row + 1
                    kept += 1

        end: cython.Py_ssize_t = self.splitter.marks[self.splitter.row_marks[rows]] + 1
        self.lines += self.splitter.lines_between(0, end) if self.splitter.hides_lines else rows
        if count:
            last: cython.Py_ssize_t = self.splitter.marks[self.rows[count - 1]] + 1
            self.last_line = self.lines + 1 - self.splitter.lines_between(last, end)
        self._intern(count, codes)  # last, since it rewrites cells in place
        self.after_cr = end == self.pending and self.splitter.text[end - 1] == CR
        self.has_rows = rows < self.splitter.rows
        self.pending -= end
        memmove(self.splitter.text - 3, self.splitter.text + end - 3, self.pending + 3)  # shows an empty line
        return count

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _sieve(self, rows: cython.Py_ssize_t) -> cython.Py_ssize_t:
        """Lists the first mark of each row that looks like a reading."""
        count: cython.Py_ssize_t = 0
        row: cython.Py_ssize_t = 0
        self.has_odd = self.has_short = False
        if rows:
            memset(self.troubles, 0, 4 * rows)
        while row < rows:
            usual: cython.Py_ssize_t = self.sieve.take_usual(row, rows, self.rows + count)
            count += usual
            row += usual
            if row == rows:
                break
            first: cython.int = self.splitter.row_marks[row]
            kind: cython.int = self.sieve.judge(row)
            is_held: cython.bint = kind == Kind.MISCOUNTED and self.keeps_bad
            if is_held or self._keeps(kind, first):
                if not self.has_odd and (is_held or self.sieve.claim):
                    self.has_odd = True
                    memset(self.claims, 0, 4 * rows)
                self.rows[count], self.claims[count] = first, self.sieve.claim
                self.troubles[count] = is_held * Trouble.CELL_COUNT << 16
                self.has_short |= is_held and self.splitter.cell_count(row) < self.sieve.width
                count += 1
            row += 1
        return count

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _keeps(self, kind: cython.int, first: cython.int) -> cython.bint:
        """Accounts for a row that is no reading."""
        if Kind.COMMENT <= kind <= Kind.SUMMARY:
            self.summaries += kind == Kind.SUMMARY
            self.messages += kind != Kind.SUMMARY
            if self.names_passed:
                self._note(first, -1, Noted.PASSED + kind, 0)
        elif kind == Kind.OTHER_TABLE:
            self._note(first, -1, Trouble.OTHER_HEADER, 0)
        elif kind > Kind.SUMMARY:
            self._note(first, -1, Trouble.CELL_COUNT if kind == Kind.MISCOUNTED else Trouble.NAMES, 0)
        return kind == Kind.READING

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _convert(self, count: cython.Py_ssize_t, at: cython.Py_ssize_t) -> cython.Py_ssize_t:
        """Reads the wanted cells, and then closes up over the rows that turn out to be no readings."""
        troubled: cython.Py_ssize_t = 0
        place: cython.Py_ssize_t
        for place in range(self.columns):
            wanted: Wanted = self.wanted[place]
            text: cython.p_uchar = self.splitter.text
            marks: cython.p_int = self.splitter.marks
            rows: cython.p_int = self.rows
            if self._needs_copy(wanted):
                self._join(wanted, count, cython.cast(Reader, wanted.handler).reads_times)
                text, marks, rows = self.joined.text, self.joined.marks, self.joined.row_marks
            else:
                marks += wanted.cells[0]
            troubled += cython.cast(Reader, wanted.handler).read(text, marks, rows, count, at, self.troubles)
        if not (troubled or self.has_odd):
            return count

        kept: cython.Py_ssize_t = 0
        row: cython.Py_ssize_t
        lane: cython.Py_ssize_t
        for row in range(count):
            claim: cython.int = self.claims[row] if self.has_odd else 0
            if self.troubles[row] and not self._keeps_troubled(row, claim, at + row, at + kept):
                continue
            if claim and self.troubles[row] >> 16 <= Trouble.MISSING:
                self._note(self.rows[row], at + kept, Noted.CLAIMED, claim & 0xFFFF)
            if kept < row:
                self.rows[kept] = self.rows[row]
                for place in range(self.columns):
                    reader: cython.pointer[PyObject] = self.wanted[place].handler
                    for lane in range(cython.cast(Reader, reader).lanes):
                        values: cython.p_double = cython.cast(Reader, reader).values + at
                        values += lane * cython.cast(Reader, reader).stride
                        values[kept] = values[row]
            kept += 1
        return kept

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _keeps_troubled(
        self, row: cython.Py_ssize_t, claim: cython.int, at: cython.Py_ssize_t, bound_for: cython.Py_ssize_t
    ) -> cython.bint:
        trouble: cython.int = self.troubles[row] >> 16
        first: cython.int = self.rows[row]
        if claim & Claim.IN_WANTED_CELL:
            return self._keeps(Kind.SUMMARY, first)
        gave_number: cython.bint = trouble > Trouble.MALFORMED
        place: cython.Py_ssize_t
        for place in range(self.columns):
            value: cython.double = cython.cast(Reader, self.wanted[place].handler).values[at]
            gave_number |= value == value and self.wanted[place].cells[0] < 1 << 30
        if trouble == Trouble.MISSING and gave_number:
            return True

        marks: cython.p_int = self.splitter.marks + first
        cells: cython.Py_ssize_t = self._cells_of(first)
        if self.sieve.repeats_preamble(marks, cells):
            return self._keeps(Kind.HEADER, first)
        if trouble == Trouble.MALFORMED and self.sieve.opens_with_hash(marks) and not self.sieve.hashed:
            return self._keeps(Kind.COMMENT, first)
        if not (gave_number or self._keeps(self.sieve.judge_unread(marks, cells, Kind.READING), first)):
            return False
        if trouble == Trouble.MISSING:
            return True
        self._note(first, bound_for if self.keeps_bad else -1, trouble, self.troubles[row] & 0xFFFF)
        return self.keeps_bad

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _cells_of(self, first: cython.int) -> cython.Py_ssize_t:
        cells: cython.Py_ssize_t = 1
        while not self.splitter.flags[self.splitter.marks[first + cells]] & 2:
            cells += 1
        return cells

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _line_of(self, first: cython.int) -> cython.Py_ssize_t:
        if self.splitter.hides_lines:
            return self.lines + self.splitter.lines_between(0, self.splitter.marks[first] + 1) + 1
        low: cython.Py_ssize_t = 0
        high: cython.Py_ssize_t = self.splitter.rows
        while high - low > 1:
            middle: cython.Py_ssize_t = (low + high) >> 1
            if self.splitter.row_marks[middle] <= first:
                low = middle
            else:
                high = middle
        return self.lines + low + 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _note(
        self, first: cython.int, row: cython.Py_ssize_t, what: cython.int, detail: cython.int
    ) -> cython.int:
        if self.noted == self.note_room:
            self.notes = cython.cast(cython.p_longlong, resized(self.notes, 40 * (2 * self.noted + 16)))
            self.note_room = 2 * self.noted + 16
        start: cython.Py_ssize_t = self.splitter.marks[first] + 1
        size: cython.Py_ssize_t = self.splitter.marks[first + self._cells_of(first)] + 1 - start
        note: cython.p_longlong = self.notes + 5 * self.noted
        note[0], note[1], note[2], note[3] = self._line_of(first), row, what, detail
        note[4] = self.noted_rows.code(self.splitter.text + start, size, True)
        self.noted += 1
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _needs_copy(self, wanted: Wanted) -> cython.bint:
        return wanted.count > 1 or self.has_short or wanted.cells[0] >= 1 << 30

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _join(self, wanted: Wanted, count: cython.Py_ssize_t, is_time: cython.bint) -> cython.int:
        """Copies each row's cells, with spaces between, into `joined`. A time that lacks one is empty."""
        fixed: cython.Py_ssize_t = 0
        if self.constants is not None:
            fixed = self.constants.marks[self.constants.row_marks[1]]
        self.joined.reserve(wanted.count * (self.pending + count * (1 + fixed)))
        text: cython.p_uchar = self.joined.text
        size: cython.Py_ssize_t = 0
        row: cython.Py_ssize_t
        cell: cython.Py_ssize_t
        self.joined.marks[0] = -1
        for row in range(count):
            cells: cython.Py_ssize_t = self._cells_of(self.rows[row]) if self.has_short else 1 << 30
            for cell in range(wanted.count):
                place: cython.Py_ssize_t = wanted.cells[cell]
                start: cython.p_const_uchar = self.splitter.text
                end: cython.p_const_uchar = start
                if place >= 1 << 30:
                    start = self.constants.text + self.constants.marks[place - (1 << 30)] + 1
                    end = self.constants.text + self.constants.marks[place - (1 << 30) + 1]
                elif place < cells:
                    start += self.splitter.marks[self.rows[row] + place] + 1
                    end += self.splitter.marks[self.rows[row] + place + 1]
                if wanted.count > 1:
                    trim(cython.address(start), cython.address(end))
                if is_time and not (start < end and is_digit(start[0])):
                    strip(cython.address(start), cython.address(end))
                    if says_nothing(start, end) and not is_time_word(start, end - start):
                        size = self.joined.marks[row] + 2
                        text[size - 1] = SPACE
                        break
                # A spreadsheet writes a date with a time of 00:00:00, even where the time has its own column.
                if end - start > 16 and cell + 1 < wanted.count and memcmp(end - 9, b" 00:00:00", 9) == 0:
                    end -= 9
                if end - start <= 16:
                    memcpy(text + size, start, 16)
                else:
                    memcpy(text + size, start, end - start)
                size += end - start + 1
                text[size - 1] = SPACE
            self.joined.row_marks[row] = row
            self.joined.marks[row + 1] = size - 1
        memset(text + size, 0, MARGIN)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _intern(self, count: cython.Py_ssize_t, codes: cython.p_int) -> cython.int:
        group: cython.Py_ssize_t
        for group in range(self.groups):
            wanted: Wanted = self.wanted[self.columns + group]
            text: cython.p_uchar = self.splitter.text
            marks: cython.p_int = self.splitter.marks
            rows: cython.p_int = self.rows
            if self._needs_copy(wanted):
                self._join(wanted, count, False)
                text, marks, rows = self.joined.text, self.joined.marks, self.joined.row_marks
            else:
                marks += wanted.cells[0]
            target: cython.p_int = codes + max(group + 1 - self.keyed, 0) * self.code_stride
            step: cython.Py_ssize_t = 1
            if 1 < self.keyed > group:
                target, step = self.parts + group, self.keyed
            cython.cast(KeyTable, wanted.handler).intern_cells(text, marks, rows, count, target, step)
        row: cython.Py_ssize_t
        if self.keyed > 1:
            for row in range(count):
                key: cython.p_uchar = cython.cast(cython.p_uchar, self.parts + row * self.keyed)
                codes[row] = self.combined.code(key, 4 * self.keyed, True)
        return 0
