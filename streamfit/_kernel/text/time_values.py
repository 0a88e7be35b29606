"""Reads times as nanoseconds since the Unix epoch.

The grammar runs once for each spelling. A cell with its digits blanked out is the key to that result, so
every spelling is read at the same speed.
"""

from collections.abc import Iterable, Mapping

import cython
from cython.cimports.libc.math import NAN, fma
from cython.cimports.libc.stdlib import free
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.streamfit._kernel.text.cell_bounds import resized
from cython.cimports.streamfit._kernel.text.cell_reader import Reader, Trouble, says_nothing, strip
from cython.cimports.streamfit._kernel.text.key_table import KeyTable
from cython.cimports.streamfit._kernel.text.time_grammar import LONGEST_TIME, Known, Shape, find_shape
from cython.cimports.streamfit._kernel.text.words import (
    GOLDEN,
    ONES,
    eight_digits,
    is_digit,
    is_letter,
    load,
    load_first,
    trim,
    unlikely,
    word,
)

MONTH_DAYS = cython.declare(cython.int[13], [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
DAYS_BEFORE = cython.declare(cython.int[13], [0, 0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _seconds(shape: cython.pointer[Shape], pairs: cython.p_const_uchar) -> cython.double:
    """The whole seconds of a time, or NaN if no clock or calendar shows it."""
    hour: cython.int = pairs[shape.hour]
    minute: cython.int = pairs[shape.minute]
    second: cython.int = pairs[shape.second]
    if minute > 59 or second > 60:
        return NAN
    if shape.meridiem:
        if hour > 12:
            return NAN
        hour = hour - 12 * (hour == 12) + 12 * (shape.meridiem - 1)
    if not shape.year:
        return (pairs[shape.hour_hundreds] * 100 + hour) * 3600 + minute * 60 + second
    if hour > 23 and (hour > 24 or minute or second):
        return NAN
    minute -= shape.named_offset
    if shape.offset_sign:
        if pairs[shape.offset_hour] > 23 or pairs[shape.offset_minute] > 59:
            return NAN
        minute -= shape.offset_sign * (pairs[shape.offset_hour] * 60 + pairs[shape.offset_minute])

    year: cython.uint = pairs[shape.year]
    century: cython.uint = pairs[shape.century] if shape.century else 19 + (year < 69)
    leap: cython.int = (year or century) & 3 == 0
    year += 100 * century
    month: cython.uint = pairs[shape.month] + shape.named_month
    day: cython.int = pairs[shape.day] if shape.day else 1
    if unlikely(shape.quarter or shape.week):
        month, day = 3 * pairs[shape.quarter] - 2 if shape.quarter else 1, 1
        if month - 1 > 11:
            return NAN
    elif unlikely(not (shape.month or shape.named_month)):
        month, day = 1, day + 100 * pairs[shape.day_hundreds]
        if day > 365 + leap:
            return NAN
    elif month - 1 > 11 or day > MONTH_DAYS[month] + (leap & (month == 2)):
        return NAN
    if not day or not year:
        return NAN
    year -= 1
    days: cython.int = 365 * year + year // 4 - year // 100 + year // 400 - 719163
    days += DAYS_BEFORE[month] + (leap & (month > 2)) + day
    if unlikely(shape.week):
        weekday: cython.int = pairs[shape.weekday] if shape.weekday else 1
        # A week belongs to the year of its Thursday, and 1970 began on one.
        thursday: cython.int = (7_000_000 - days) % 7 + 7 * (pairs[shape.week] - 1)
        if not (0 <= thursday < 365 + leap and 1 <= weekday <= 7):
            return NAN
        days += thursday + weekday - 4
    return cython.cast(cython.longlong, days) * 86400 + (hour * 3600 + minute * 60 + second)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _pair(text: cython.p_const_uchar, place: cython.int) -> cython.int:
    return (text[place - 2] & 15) * 10 + (text[place - 1] & 15)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _time_of_day(shape: cython.pointer[Shape], text: cython.p_const_uchar) -> cython.int:
    """The seconds since midnight, or -1 for anything unusual."""
    hour: cython.int = _pair(text, shape.hour) if shape.long_hour else text[shape.hour - 1] & 15
    minute: cython.int = _pair(text, shape.minute)
    second: cython.int = _pair(text, shape.second) if shape.second else 0
    if unlikely(hour > (12 if shape.meridiem else 23) or minute > 59 or second > 59):
        return -1
    if shape.meridiem:
        hour += 12 * (shape.meridiem - 1 - (hour == 12))
    return hour * 3600 + minute * 60 + second


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _mask_clock(known: cython.pointer[Known], text: cython.p_const_uchar) -> cython.void:
    """Prepares the shortcut for later times of the same day. `limits` stays zero where there is none.

    Added to a byte's difference from that day's spelling, its limit sets the top bit if it is too large.
    """
    shape: cython.pointer[Shape] = cython.address(known.shape)
    clock: cython.p_uchar = cython.cast(cython.p_uchar, known.clock)
    limits: cython.p_uchar = cython.cast(cython.p_uchar, known.limits)
    memset(clock, 0, 32)
    memset(limits, 0, 32)
    if shape.trouble or known.size > 32 or not (shape.year and shape.minute):
        return
    if not is_digit(text[shape.minute - 2]) or (shape.second and not is_digit(text[shape.second - 2])):
        return
    shape.long_hour = shape.hour > 1 and is_digit(text[shape.hour - 2])
    end: cython.int = shape.fraction + shape.fraction_size or shape.second or shape.minute
    i: cython.int
    for i in range(known.size):
        varies: cython.bint = shape.hour - 1 - shape.long_hour <= i < end and is_digit(text[i])
        clock[i], limits[i] = 255 * varies, 0x76 if varies else 0x7F


@cython.final
@cython.cclass
class TimeReader(Reader):
    """Reads dates or, if not `dated`, times of day. With `zones` it fills the third lane.

    `letters` has the minutes east of UTC for each abbreviation of the local zone. With `wraps`, a time of day
    that passes midnight counts on.
    """

    order: cython.int
    bare: cython.int
    letters: KeyTable
    offsets: cython.int[16]
    wraps = cython.declare(cython.bint, visibility="public")
    days: cython.int
    was_short: cython.bint
    dated: cython.bint
    known: cython.pointer[Known]
    previous: cython.double
    # The latest date: its spelling with the time of day as zeros, and its first second.
    latest: cython.pointer[Known]
    day: word[4]
    midnight: cython.double

    def __init__(
        self,
        order: cython.int,
        bare: cython.int,
        dated: cython.bint,
        zones: cython.bint,
        fill_texts: Iterable[bytes],
        letters: Mapping[bytes, int],
    ) -> None:
        Reader.__init__(self, fill_texts)
        self.order, self.bare, self.dated = order, bare, dated
        self.reads_times = True
        self.letters = KeyTable(list(letters)[:16])
        for place, minutes in enumerate(list(letters.values())[:16]):
            self.offsets[place] = minutes
        self.lanes = 3 if zones else 2
        self.previous = NAN
        self.known = cython.cast(cython.pointer[Known], resized(cython.NULL, 256 * cython.sizeof(Known)))
        slot: cython.int
        for slot in range(256):
            self.known[slot].size = -1

    def __dealloc__(self) -> None:
        free(self.known)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def read(
        self,
        text: cython.p_const_uchar,
        marks: cython.p_const_int,
        rows: cython.p_const_int,
        count: cython.Py_ssize_t,
        at: cython.Py_ssize_t,
        troubles: cython.p_int,
    ) -> cython.Py_ssize_t:
        troubled: cython.Py_ssize_t = 0
        has_fills: cython.bint = self.fill_texts.count > 0
        row: cython.Py_ssize_t
        for row in range(count):
            start: cython.p_const_uchar = text + marks[rows[row]] + 1
            end: cython.p_const_uchar = text + marks[rows[row] + 1]
            trim(cython.address(start), cython.address(end))
            if self.latest and not has_fills and self._read_same_day(start, end - start, at + row):
                continue
            trouble: cython.int = Trouble.MISSING
            if not (has_fills and self.is_fill(start, end)):
                trouble = self._read_one(start, end - start, at + row)
            if unlikely(trouble == Trouble.MALFORMED):
                strip(cython.address(start), cython.address(end))
                absent: cython.bint = says_nothing(start, end) or self.is_fill(start, end)
                trouble = Trouble.MISSING if absent else self._read_one(start, end - start, at + row)
            if unlikely(trouble):
                self.note(trouble, at + row, troubles + row)
                troubled += 1
        return troubled

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1)
    def _read_one(
        self, start: cython.p_const_uchar, size: cython.Py_ssize_t, at: cython.Py_ssize_t
    ) -> cython.int:
        self.latest = cython.NULL
        if unlikely(size > LONGEST_TIME or size <= 0):
            return Trouble.MALFORMED
        # Byte n of `pairs` is the two-digit number that ends at place n of the cell.
        pairs = cython.declare(word[10])
        spelling = cython.declare(word[8])
        pairs[0] = pairs[9] = 0
        words: cython.Py_ssize_t = size + 7 >> 3
        digest: word = 0
        carried: word = 0
        i: cython.Py_ssize_t
        for i in range(words):
            values: word = load_first(start + 8 * i, size - 8 * i) ^ ONES * ord("0")
            others: word = (((values & ONES * 0x7F) + ONES * 0x76 | values) >> 7 & ONES) * 0xFF
            digits: word = values & ~others
            spelling[i] = values & others
            digest = (digest + spelling[i]) * GOLDEN
            pairs[i + 1] = digits + 10 * (digits << 8 | carried)
            carried = digits >> 56
        known: cython.pointer[Known] = self.known + (digest >> 56)
        differs: word = known.size ^ size
        for i in range(words):
            differs |= known.spelling[i] ^ spelling[i]
        shape: cython.pointer[Shape] = cython.address(known.shape)
        if unlikely(differs != 0):
            memcpy(known.spelling, spelling, 8 * words)
            known.size = size
            self._learn(start, size, shape)
            _mask_clock(known, start)
        if unlikely(shape.trouble):
            return shape.trouble

        seconds: cython.double = _seconds(shape, cython.cast(cython.p_uchar, pairs) + 7)
        if unlikely(seconds != seconds):
            return Trouble.MALFORMED
        trouble: cython.int = Trouble.FINE if self.dated else self._follow(seconds, shape)
        self._store(seconds + 86400.0 * self.days, start, shape, at)
        if known.limits[0] and self.dated:
            for i in range(4):
                self.day[i] = load(start + 8 * i) & ~(known.clock[i] & ONES * 15)
            since_midnight: cython.int = _time_of_day(shape, start)
            if since_midnight >= 0:
                self.latest, self.midnight = known, seconds - since_midnight
        return trouble

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _learn(
        self, start: cython.p_const_uchar, size: cython.Py_ssize_t, shape: cython.pointer[Shape]
    ) -> cython.int:
        word_start: cython.Py_ssize_t = size
        while word_start and is_letter(start[word_start - 1]):
            word_start -= 1
        zone: cython.int = self.letters.folded_code(start + word_start, size - word_start)
        find_shape(start, size if zone < 0 else word_start, self.order, self.bare, shape)
        if (shape.year > 0) != self.dated:
            shape.trouble = Trouble.MALFORMED
        if zone >= 0 and not shape.offset_sign:
            shape.has_zone, shape.named_offset = True, self.offsets[zone]
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _follow(self, seconds: cython.double, shape: cython.pointer[Shape]) -> cython.int:
        """Notices a time of day that passes midnight, and a stopwatch whose 59:59 turns out to be minutes."""
        step: cython.double = seconds - self.previous
        within_a_day: cython.bint = max(seconds, self.previous) <= 86400
        grew: cython.bint = self.was_short and shape.second and not within_a_day and step < 0
        self.previous, self.was_short = seconds, not shape.second
        if within_a_day and (step < -12 * 3600 or step > (12 if self.wraps and self.days else 20) * 3600):
            self.days += (1 if step < 0 else -1) * self.wraps
            return Trouble.FINE if self.wraps else Trouble.MIDNIGHT
        return Trouble.MIDNIGHT if grew else Trouble.FINE

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _read_same_day(
        self, start: cython.p_const_uchar, size: cython.Py_ssize_t, at: cython.Py_ssize_t
    ) -> cython.bint:
        """Most cells differ from the one before only in the digits of the time of day."""
        known: cython.pointer[Known] = self.latest
        excess: word = 0
        i: cython.int
        for i in range(4):
            difference: word = load(start + 8 * i) ^ self.day[i]
            excess |= (difference + known.limits[i] | difference) & known.limits[i] << 1
        if excess & ONES * 0x80 or size != known.size:
            return False
        seconds: cython.int = _time_of_day(cython.address(known.shape), start)
        if seconds >= 0:
            self._store(self.midnight + seconds, start, cython.address(known.shape), at)
        return seconds >= 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _store(
        self,
        seconds: cython.double,
        start: cython.p_const_uchar,
        shape: cython.pointer[Shape],
        at: cython.Py_ssize_t,
    ) -> cython.void:
        nanoseconds: cython.longlong = 0
        if shape.fraction_size:
            fraction: cython.p_const_uchar = start + shape.fraction
            nanoseconds = 10 * eight_digits(load_first(fraction, shape.fraction_size) & ONES * 15)
            nanoseconds += fraction[8] & 15 if shape.fraction_size > 8 else 0
            if unlikely(shape.fraction_lacks):
                nanoseconds //= 10 if shape.fraction_lacks == 1 else 100
        high: cython.double = fma(seconds, 1e9, nanoseconds)
        self.values[at] = high
        self.values[self.stride + at] = fma(seconds, 1e9, -high) + nanoseconds
        if self.lanes > 2:
            self.values[2 * self.stride + at] = shape.has_zone
