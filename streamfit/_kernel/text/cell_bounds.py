"""Finds the cells and rows of a block of text that begins at the start of a row.

`marks` holds -1 and then the position of each separator and line end outside quotes. Row r owns the marks
from `row_marks[r]` to `row_marks[r + 1]`, and each cell lies between two neighbouring marks.
"""

import cython
from cython.cimports.cpython.unicode import PyUnicode_Decode
from cython.cimports.libc.stdlib import free, realloc
from cython.cimports.libc.string import memchr, memcpy, memset
from cython.cimports.streamfit._kernel.text.words import (
    ALL,
    CR,
    LF,
    MARGIN,
    ONES,
    QUOTE,
    SPACE,
    TAB,
    count_ones,
    is_blank,
    load,
    trailing_zeros,
    trim,
    word,
)

# Separators that are no single byte: any run of blanks, and a run that is more than one space.
BLANKS = -1
WIDE_BLANKS = -2


def _places() -> list[int]:
    """For each byte, the places of its set bits, filled up to eight."""
    return [place for byte in range(256) for place in ([i for i in range(8) if byte >> i & 1] + [0] * 8)[:8]]


PLACES = cython.declare(cython.int[2048], _places())


def resized(memory: cython.p_void, size: cython.size_t) -> cython.p_void:
    moved: cython.p_void = realloc(memory, size)
    if moved == cython.NULL:
        with cython.gil:
            raise MemoryError
    return moved


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _pack(
    flags: cython.p_uchar, size: cython.Py_ssize_t, bit: cython.int, packed: cython.p_uchar
) -> cython.void:
    """Gathers one bit of each flag, eight to a byte."""
    i: cython.Py_ssize_t
    for i in range((size + 63) // 64 * 8):
        bits: word = load(flags + 8 * i) >> bit & ONES
        bits |= bits >> 7
        bits |= bits >> 14
        packed[i] = bits | bits >> 28


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _count_line_ends(flags: cython.p_uchar, size: cython.Py_ssize_t) -> cython.Py_ssize_t:
    total: cython.Py_ssize_t = 0
    base: cython.Py_ssize_t
    i: cython.Py_ssize_t
    for base in range(0, size, 1984):  # so that no byte of `counts` overflows
        counts: word = 0
        for i in range((min(size - base, 1984) + 63) // 64 * 8):
            counts += load(flags + base + 8 * i) >> 1 & ONES
        counts = (counts & ALL // 0x101) + (counts >> 8 & ALL // 0x101)
        total += counts * (ALL // 0xFFFF) >> 48
    return total


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _ends_line(text: cython.p_uchar, i: cython.Py_ssize_t) -> cython.uchar:
    return (text[i] == LF) | ((text[i] == CR) & (text[i + 1] != LF))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _flag(
    text: cython.p_uchar,
    flags: cython.p_uchar,
    size: cython.Py_ssize_t,
    separator: cython.uchar,
    is_plain: cython.bint,
) -> cython.bint:
    """True if every row starts like a number. Plain text has no quote and no CR."""
    highest: cython.uchar = text[0] - ord("-")
    i: cython.Py_ssize_t
    for i in range(size):
        is_lf: cython.uchar = text[i] == LF
        ends: cython.uchar = -(is_lf if is_plain else _ends_line(text, i))
        opening: cython.uchar = text[i + 1] - ord("-") & ends
        highest = opening if opening > highest else highest
        is_quote: cython.uchar = text[i] == QUOTE
        flags[i] = (text[i] == separator) | ends & 3 | -is_quote & (0 if is_plain else 4)
    return highest <= ord("9") - ord("-")


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _clear_paired(flags: cython.p_uchar, size: cython.Py_ssize_t, bits: cython.p_uchar) -> cython.Py_ssize_t:
    """Clears the bits between pairs of quotes, and leaves those of the closing quotes after them.

    Gives twice the line ends inside, plus 1 if the last stays open; or -1 if a pair starts in mid-cell.
    """
    quote_bits: cython.p_uchar = bits + size + 8
    line_ends: cython.p_uchar = quote_bits + size + 8
    _pack(flags, size, 2, quote_bits)
    _pack(flags, size, 1, line_ends)
    was_inside: word = 0
    may_open: word = 1
    hidden: cython.Py_ssize_t = 0
    at: cython.Py_ssize_t
    i: cython.int
    for at in range(0, size + 7 >> 3, 8):
        ends: word = load(bits + at)
        quotes: word = load(quote_bits + at)
        inside: word = quotes
        for i in range(6):
            inside ^= inside << (1 << i)
        inside ^= was_inside
        if inside & quotes & ~((ends | quotes) << 1 | may_open):
            return -1
        hidden += count_ones(inside & load(line_ends + at))
        was_inside = -(inside >> 63)
        may_open = (ends | quotes) >> 63
        ends &= ~inside
        quotes &= ~inside
        memcpy(bits + at, cython.address(ends), 8)
        memcpy(quote_bits + at, cython.address(quotes), 8)
    return 2 * hidden + (was_inside & 1)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _all_close_cells(
    text: cython.p_uchar, flags: cython.p_uchar, size: cython.Py_ssize_t, closing: cython.p_uchar
) -> cython.bint:
    """Whether each closing quote ends its cell or is doubled, so that none can be a stray one."""
    at: cython.Py_ssize_t
    for at in range(0, size + 7 >> 3, 8):
        quotes: word = load(closing + at)
        while quotes:
            after: cython.Py_ssize_t = 8 * at + trailing_zeros(quotes) + 1
            if not flags[after] and text[after] != CR and after < size:
                return False
            quotes &= quotes - 1
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _has_neighbours(bits: cython.p_uchar, size: cython.Py_ssize_t) -> cython.bint:
    """Whether set bits touch, as around an empty cell. If not, no byte has more than four."""
    touching: word = 0
    i: cython.Py_ssize_t
    for i in range(size + 63 >> 6):
        touching |= load(bits + 8 * i) & load(bits + 8 * i) >> 1
    return touching != 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _list_places(
    bits: cython.p_uchar, size: cython.Py_ssize_t, marks: cython.p_int, most: cython.int
) -> cython.Py_ssize_t:
    """Writes `most` places for each byte of bits, as one vector. The next overwrite those too many."""
    places = cython.declare(cython.int[8])
    bases = cython.declare(cython.int[8])
    end: cython.p_int = marks
    step: cython.Py_ssize_t
    at: cython.Py_ssize_t
    i: cython.int
    for at in range(size + 63 >> 6):
        for i in range(most):
            bases[i] = 64 * at
        for step in range(8):
            byte: cython.size_t = bits[8 * at + step]
            for i in range(most):
                places[i] = PLACES[8 * byte + i] + bases[i] + 8 * cython.cast(cython.int, step)
            memcpy(end, places, 4 * most)
            end += count_ones(byte)
    return end - marks


def lay_out(
    data: cython.const[cython.uchar][::1],
    offsets: cython.const[cython.longlong][::1],
    marks: cython.int[::1],
) -> bytearray:
    """Copies strings that touch each other into a text like a splitter's, and fills in its marks."""
    count: cython.Py_ssize_t = offsets.shape[0] - 1
    row: cython.Py_ssize_t
    for row in range(count):
        if not 0 <= offsets[row] <= offsets[row + 1] <= min(data.shape[0], offsets[0] + (1 << 30)):
            raise ValueError("the offsets of the strings are out of order or past the end")
    result = bytearray(offsets[count] - offsets[0] + count + 2 * MARGIN)
    text: cython.p_uchar = result
    with cython.nogil:
        marks[0] = MARGIN - 1
        for row in range(count):
            size: cython.Py_ssize_t = offsets[row + 1] - offsets[row]
            memcpy(text + marks[row] + 1, cython.address(data[offsets[row]]), size)
            marks[row + 1] = marks[row] + 1 + size
    return result


class Splitter:
    """In `flags`, a byte for each of `text`: 1 ends a cell, 2 ends a line, 4 is a quote."""

    def __init__(self, separator: cython.int, multiline: cython.bint = True) -> None:
        self.separator = separator
        self.multiline = multiline
        self.capacity = 0
        self.memory = self.text = self.flags = cython.NULL
        self.marks = self.row_marks = cython.NULL
        self.reserve(256)

    def __dealloc__(self) -> None:
        free(self.memory)
        free(self.flags)
        free(self.marks)
        free(self.row_marks)

    def table(self, data: bytes, most: cython.Py_ssize_t, encoding: str) -> list[tuple[int, int, list[str]]]:
        """The start, end and cells of the first whole rows, at most `most`."""
        self.reserve(len(data))
        memcpy(self.text, cython.cast(cython.p_char, data), len(data))
        self.split(len(data))
        codec: bytes = encoding.encode()
        rows = []
        row: cython.Py_ssize_t
        mark: cython.Py_ssize_t
        for row in range(min(self.rows, most)):
            first: cython.Py_ssize_t = self.row_marks[row]
            cells = []
            for mark in range(first, first + self.cell_count(row)):
                start: cython.p_const_uchar = self.text + self.marks[mark] + 1
                end: cython.p_const_uchar = self.text + self.marks[mark + 1]
                quoted: cython.bint = trim(cython.address(start), cython.address(end))
                cell = PyUnicode_Decode(cython.cast(cython.p_char, start), end - start, codec, "replace")
                cells.append(cell.replace('""', '"') if quoted else cell)
            rows.append((self.marks[first] + 1, self.marks[self.row_marks[row + 1]] + 1, cells))
        return rows

    def reserve(self, size: cython.Py_ssize_t) -> cython.int:
        if size > self.capacity:
            size = max(size, 2 * self.capacity)
            self.memory = cython.cast(cython.p_uchar, resized(self.memory, size + 2 * MARGIN))
            self.text = self.memory + MARGIN
            self.flags = cython.cast(cython.p_uchar, resized(self.flags, size + MARGIN))
            self.marks = cython.cast(cython.p_int, resized(self.marks, 4 * (size + MARGIN)))
            self.row_marks = cython.cast(cython.p_int, resized(self.row_marks, 4 * (size + MARGIN)))
            memset(self.memory, LF, 0 if self.capacity else MARGIN)
            self.capacity = size
        return 0

    def split(self, size: cython.Py_ssize_t) -> cython.void:
        memset(self.text + size, 0, MARGIN)
        self.text[size] = ord("0")  # so that the row after the last does not count against `all_numeric`
        self.hides_lines = self.in_quote = False
        self.hidden = 0
        count: cython.Py_ssize_t = self._mark(size, self._classify(size))
        if count < 0:
            self._hide_quoted(size)
            count = self._mark(size, False)

        flags: cython.p_uchar = self.flags
        marks: cython.p_int = self.marks
        row_marks: cython.p_int = self.row_marks
        rows: cython.Py_ssize_t = 0
        mark: cython.Py_ssize_t
        row_marks[0] = 0
        # Mostly all rows are as wide as the first, and then only their last marks need a look.
        width: cython.Py_ssize_t = 1
        while width < count and not flags[marks[width]] & 2:
            width += 1
        mark = width
        while mark < count and flags[marks[mark]] & 2:
            rows += 1
            row_marks[rows] = mark
            mark += width
        self.rows, self.common_width = rows, width
        if rows == _count_line_ends(flags, size) - self.hidden:
            return
        rows = self.common_width = 0
        for mark in range(1, count):
            row_marks[rows + 1] = mark
            rows += flags[marks[mark]] >> 1
        self.rows = rows

    def cell_count(self, row: cython.Py_ssize_t) -> cython.Py_ssize_t:
        """Between aligned columns, blanks at the end of a line open no further cell."""
        last: cython.Py_ssize_t = self.row_marks[row + 1]
        count: cython.Py_ssize_t = last - self.row_marks[row]
        if self.separator >= 0 or count == 1:
            return count
        at: cython.Py_ssize_t = self.marks[last] - 1
        while at > self.marks[last - 1] and is_blank(self.text[at]):
            at -= 1
        return count - (at == self.marks[last - 1])

    def lines_between(self, start: cython.Py_ssize_t, end: cython.Py_ssize_t) -> cython.Py_ssize_t:
        count: cython.int = 0
        i: cython.Py_ssize_t
        text: cython.p_uchar = self.text
        for i in range(start, end):
            count += _ends_line(text, i)
        return count

    def _classify(self, size: cython.Py_ssize_t) -> cython.bint:
        """Fills `flags`, in loops without branches that the compiler vectorises. True if there is a quote."""
        text: cython.p_uchar = self.text
        flags: cython.p_uchar = self.flags
        any_blank: cython.uchar = self.separator == -1
        flag: cython.uchar
        i: cython.Py_ssize_t
        has_quote: cython.bint = memchr(text, QUOTE, size) != cython.NULL
        if self.separator < 0:
            for i in range(size):
                flag = (text[i] == TAB) | (text[i] == SPACE) & (any_blank | (text[i + 1] == SPACE))
                flags[i] = flag & (text[i - 1] > SPACE) | -_ends_line(text, i) & 3 | -(text[i] == QUOTE) & 4
            self.all_numeric = False
        elif has_quote or memchr(text, CR, size):
            self.all_numeric = _flag(text, flags, size, self.separator, False)
        else:
            self.all_numeric = _flag(text, flags, size, self.separator, True)
        memset(flags + size, 0, 64)
        return has_quote

    def _mark(self, size: cython.Py_ssize_t, quotes: cython.bint) -> cython.Py_ssize_t:
        """Fills `marks` and counts them. Gives -1 where quotes cannot simply be taken in pairs."""
        # Until the marks are known, `row_marks` is free to hold the flags as bits.
        bits: cython.p_uchar = cython.cast(cython.p_uchar, self.row_marks)
        _pack(self.flags, size, 0, bits)
        inside: cython.Py_ssize_t = _clear_paired(self.flags, size, bits) if quotes else 0
        if inside < 0:
            return -1
        if inside > 1:
            # A quote in a comment ends with its line.
            is_sure: cython.bint = self.multiline and not memchr(self.text, ord("#"), size)
            if not (is_sure and _all_close_cells(self.text, self.flags, size, bits + size + 8)):
                return -1
            self.hidden, self.hides_lines, self.in_quote = inside >> 1, True, inside & 1 == 1
        self.marks[0] = -1
        if _has_neighbours(bits, size):
            return 1 + _list_places(bits, size, self.marks + 1, 8)
        return 1 + _list_places(bits, size, self.marks + 1, 4)

    def _hide_quoted(self, size: cython.Py_ssize_t) -> cython.void:
        """Clears the flags inside quoted cells. A quote that does not open its cell is an ordinary byte."""
        text: cython.p_uchar = self.text
        flags: cython.p_uchar = self.flags
        row: cython.Py_ssize_t = 0
        searched: cython.Py_ssize_t = 0
        quote: cython.p_uchar = cython.cast(cython.p_uchar, memchr(text, QUOTE, size))
        while quote:
            i: cython.Py_ssize_t = quote - text
            before: cython.Py_ssize_t = i - 1
            while before >= 0 and not flags[before] and is_blank(text[before]):
                before -= 1
            if before < 0 or flags[before] & 1:
                while before >= searched and not flags[before] & 2:
                    before -= 1
                row, searched = before + 1 if before >= searched else row, i
                comment: cython.bint = text[row] == ord("#") and text[row + 1] == SPACE
                closing: cython.Py_ssize_t = self._closing_quote(i, size, comment or not self.multiline)
                memset(flags + i, 0, closing - i)
                i = min(closing, size - 1)
            quote = cython.cast(cython.p_uchar, memchr(text + i + 1, QUOTE, size - i - 1))

    def _closing_quote(
        self, opening: cython.Py_ssize_t, size: cython.Py_ssize_t, one_line: cython.bint
    ) -> cython.Py_ssize_t:
        """Gives `size` while the cell is still open, and `opening` if that quote was a stray one."""
        flags: cython.p_uchar = self.flags
        breaks: cython.bint = False
        i: cython.Py_ssize_t = opening + 1
        while i < size and (flags[i] != 4 or flags[i + 1] == 4):
            if flags[i] & 2:
                if one_line:
                    return opening
                breaks = True
            i += 1 + (flags[i] == 4)
        if i == size:
            self.in_quote = True
        elif breaks:
            # Two stray quotes must not swallow the rows between them.
            after: cython.Py_ssize_t = i + 1
            while after < size and not flags[after] and is_blank(self.text[after]):
                after += 1
            if after < size and not flags[after] & 1:
                return opening
            self.hides_lines = True
        return i
