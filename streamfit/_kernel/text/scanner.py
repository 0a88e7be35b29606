"""The scanner of delimited text: bytes in, the wanted columns out.

Text passes through in blocks that fit the processor's cache. Each is split, its rows are sieved, and then
one tight loop per wanted column converts the cells. An unfinished row stays at the front of the block.
"""

from array import array
from collections.abc import Sequence
from typing import Any

import cython
from cython.cimports.cpython.ref import PyObject
from cython.cimports.libc.stdlib import free
from cython.cimports.libc.string import memchr, memcmp, memcpy, memmove, memset
from cython.cimports.streamfit._kernel.text.cell_bounds import Splitter, resized
from cython.cimports.streamfit._kernel.text.cell_reader import Reader, Trouble, says_nothing, strip
from cython.cimports.streamfit._kernel.text.key_table import KeyTable
from cython.cimports.streamfit._kernel.text.row_kinds import Kind, Sieve
from cython.cimports.streamfit._kernel.text.scanner import Wanted
from cython.cimports.streamfit._kernel.text.time_grammar import is_time_word
from cython.cimports.streamfit._kernel.text.words import CR, LF, MARGIN, QUOTE, SPACE, is_digit, trim

BLOCK = cython.declare(cython.Py_ssize_t, 1 << 14)


@cython.final
@cython.cclass
class Scanner:
    """`columns` pairs each reader with the places of its cells, and `groups` gives those of each text.

    `tables` numbers the values of each text. The first `keyed` are the row's group, and where they are
    several, `combined` numbers their combinations.
    """

    splitter: Splitter
    sieve: Sieve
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
    parts: cython.p_int
    joined: Splitter

    pending = cython.declare(cython.Py_ssize_t, visibility="readonly")
    has_rows = cython.declare(cython.bint, visibility="readonly")
    lines = cython.declare(cython.Py_ssize_t, visibility="public")
    bad = cython.declare(cython.Py_ssize_t, visibility="readonly")
    messages = cython.declare(cython.Py_ssize_t, visibility="readonly")
    totals = cython.declare(cython.Py_ssize_t, visibility="readonly")
    # The first bad row, and the first that makes all later ones doubtful: line, trouble, column, text.
    first_bad = cython.declare(object, visibility="readonly")
    fatal = cython.declare(object, visibility="readonly")
    # Set to a list, this receives every bad row, and `scan` gives the line of every good one.
    rejected = cython.declare(list, visibility="public")
    first_bad_at: cython.Py_ssize_t
    has_fatal: cython.bint
    consumed: cython.Py_ssize_t
    after_cr: cython.bint

    def __init__(
        self,
        sieve: Sieve,
        columns: Sequence[tuple[Any, Sequence[int]]],
        groups: Sequence[Sequence[int]],
        keyed: int = 0,
    ) -> None:
        self.sieve, self.splitter, self.joined = sieve, sieve.splitter, Splitter(0)
        self.columns, self.groups, self.keyed = len(columns), len(groups), keyed
        self.tables = [KeyTable() for _ in range(self.groups)]
        self.combined = KeyTable()
        self.first_bad_at = -1
        self.owned = []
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
        self.splitter.split(self.pending)
        rows: cython.Py_ssize_t = min(self.splitter.rows, stop - at)
        if rows > self.room:
            self.room = 2 * rows
            self.rows = cython.cast(cython.p_int, resized(self.rows, 4 * (self.room * (2 + self.groups) + 4)))
            self.troubles, self.parts = self.rows + self.room, self.rows + 2 * self.room

        count: cython.Py_ssize_t = self._sieve(rows)
        if count:
            count = self._convert(count, at)
        row: cython.Py_ssize_t
        kept: cython.Py_ssize_t = 0
        if self.rejected is not None:
            for row in range(rows):
                if kept < count and self.rows[kept] == self.splitter.row_marks[row]:
                    lines[kept] = self.lines + row + 1
                    kept += 1

        end: cython.Py_ssize_t = self.splitter.marks[self.splitter.row_marks[rows]] + 1
        self.lines += self.splitter.lines_before(end) if self.splitter.hides_lines else rows
        self._intern(count, codes)  # last, since it rewrites cells in place
        self.after_cr = end == self.pending and self.splitter.text[end - 1] == CR
        self.has_rows = rows < self.splitter.rows
        self.consumed += end
        self.pending -= end
        memmove(self.splitter.text, self.splitter.text + end, self.pending)
        return count

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _sieve(self, rows: cython.Py_ssize_t) -> cython.Py_ssize_t:
        """Lists the first mark of each row that looks like a reading."""
        count: cython.Py_ssize_t = 0
        row: cython.Py_ssize_t = 0
        while row < rows:
            usual: cython.Py_ssize_t = self.sieve.take_usual(row, rows, self.rows + count)
            count += usual
            row += usual
            if row < rows:
                first: cython.int = self.splitter.row_marks[row]
                if self._keeps(self.sieve.judge(row), first, self.splitter.cell_count(row)):
                    self.rows[count] = first
                    count += 1
                row += 1
        return count

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _keeps(self, kind: cython.int, first: cython.int, cells: cython.Py_ssize_t) -> cython.bint:
        """Counts a row that is no reading."""
        self.messages += kind == Kind.MESSAGE
        self.totals += kind == Kind.TOTALS
        if kind == Kind.MISCOUNTED:
            self._reject(first, cells, Trouble.CELL_COUNT, -1)
        elif kind == Kind.MOVED_HEADER:
            self._reject(first, cells, Trouble.OTHER_HEADER, -1)
        return kind == Kind.READING

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _convert(self, count: cython.Py_ssize_t, at: cython.Py_ssize_t) -> cython.Py_ssize_t:
        """Reads the wanted cells, and then closes up over the rows that turn out to be no readings."""
        troubled: cython.Py_ssize_t = 0
        place: cython.Py_ssize_t
        memset(self.troubles, 0, 4 * count)
        for place in range(self.columns):
            wanted: Wanted = self.wanted[place]
            text: cython.p_uchar = self.splitter.text
            marks: cython.p_int = self.splitter.marks + wanted.cells[0]
            rows: cython.p_int = self.rows
            if wanted.count > 1:
                self._join(wanted, count, cython.cast(Reader, wanted.handler).reads_times)
                text, marks, rows = self.joined.text, self.joined.marks, self.joined.row_marks
            troubled += cython.cast(Reader, wanted.handler).read(text, marks, rows, count, at, self.troubles)
        if not troubled:
            return count

        kept: cython.Py_ssize_t = 0
        row: cython.Py_ssize_t
        lane: cython.Py_ssize_t
        for row in range(count):
            if self.troubles[row] and not self._keeps_troubled(row, at + row):
                continue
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
    def _keeps_troubled(self, row: cython.Py_ssize_t, at: cython.Py_ssize_t) -> cython.bint:
        trouble: cython.int = self.troubles[row] >> 16
        first: cython.int = self.rows[row]
        gave_number: cython.bint = trouble > Trouble.MALFORMED
        place: cython.Py_ssize_t
        for place in range(self.columns):
            value: cython.double = cython.cast(Reader, self.wanted[place].handler).values[at]
            gave_number |= value == value
        if trouble == Trouble.MISSING and gave_number:
            return True

        marks: cython.p_int = self.splitter.marks + first
        cells: cython.Py_ssize_t = 1
        while not self.splitter.flags[marks[cells]] & 2:
            cells += 1
        if self.sieve.repeats_preamble(marks, cells):
            return False
        if not gave_number:
            kind: cython.int = self.sieve.judge_unread(marks, cells, Kind.READING)
            if not self._keeps(kind, first, cells):
                return False
        if trouble != Trouble.MISSING:
            self._reject(first, cells, trouble, self.troubles[row] & 0xFFFF)
        return trouble == Trouble.MISSING

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _reject(
        self, first: cython.int, cells: cython.Py_ssize_t, trouble: cython.int, place: cython.int
    ) -> cython.int:
        marks: cython.p_int = self.splitter.marks + first
        start: cython.Py_ssize_t = marks[0] + 1
        earliest: cython.bint = self.first_bad_at < 0 or self.consumed + start < self.first_bad_at
        fatal: cython.bint = trouble >= Trouble.MIDNIGHT and not self.has_fatal
        self.bad += 1
        if earliest or fatal or self.rejected is not None:
            line: cython.Py_ssize_t = self.lines + self.splitter.lines_before(start) + 1
            with cython.gil:
                text: bytes = self.splitter.text[start : marks[cells] + 1]
                if self.rejected is not None:
                    self.rejected.append((line, trouble, place, text))
                if earliest:
                    self.first_bad, self.first_bad_at = (line, trouble, place, text), self.consumed + start
                if fatal:
                    self.fatal, self.has_fatal = (line, trouble, place, text), True
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _join(self, wanted: Wanted, count: cython.Py_ssize_t, is_time: cython.bint) -> cython.int:
        """Copies each row's cells, with spaces between, into `joined`. A time that lacks one is empty."""
        self.joined.reserve(wanted.count * (self.pending + count))
        text: cython.p_uchar = self.joined.text
        size: cython.Py_ssize_t = 0
        row: cython.Py_ssize_t
        cell: cython.Py_ssize_t
        self.joined.marks[0] = -1
        for row in range(count):
            for cell in range(wanted.count):
                marks: cython.p_int = self.splitter.marks + self.rows[row] + wanted.cells[cell]
                start: cython.p_const_uchar = self.splitter.text + marks[0] + 1
                end: cython.p_const_uchar = self.splitter.text + marks[1]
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
            marks: cython.p_int = self.splitter.marks + wanted.cells[0]
            rows: cython.p_int = self.rows
            if wanted.count > 1:
                self._join(wanted, count, False)
                text, marks, rows = self.joined.text, self.joined.marks, self.joined.row_marks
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
