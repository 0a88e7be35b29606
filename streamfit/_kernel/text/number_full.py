"""Reads numbers, each to the double that `float` would give."""

from collections.abc import Iterable
from functools import partial

import cython
from cython.cimports.cpython.conversion import PyOS_string_to_double
from cython.cimports.libc.math import fabs, fma
from cython.cimports.libc.stdio import snprintf
from cython.cimports.libc.string import memcmp, memcpy, memset
from cython.cimports.streamfit._kernel.text.cell_reader import Reader, Trouble, says_nothing, space_at, strip
from cython.cimports.streamfit._kernel.text.key_table import KeyTable
from cython.cimports.streamfit._kernel.text.number_fast import CHUNK, Chunk, Number, Style, read_plain
from cython.cimports.streamfit._kernel.text.words import (
    double_of,
    is_digit,
    leading_zeros,
    trim,
    unlikely,
    wide,
    word,
)

TENS = cython.declare(cython.double[23], list(map(partial(pow, 10.0), range(23))))
SIGNS = cython.declare(cython.double[2], [1.0, -1.0])
TRUTHS = cython.declare(KeyTable, KeyTable([b"false", b"true"]))
FIVES = cython.declare(word[2 * 581])


def _tabulate_fives() -> None:
    """The first 128 bits of each power of five from -290 to 290, rounded as Eisel and Lemire need them."""
    for power in range(-290, 291):
        five = pow(int("5"), abs(power))
        bits = five.bit_length()
        if power < 0:
            five = pow(int("2"), bits + 127 if power >= -27 else 2 * bits + 128) // five + 1
        five = (five << 128) >> five.bit_length()
        FIVES[2 * (power + 290)], FIVES[2 * (power + 290) + 1] = divmod(five, 1 << 64)


_tabulate_fives()


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _nearest(digits: word, exponent: cython.Py_ssize_t) -> cython.double:
    """The Eisel-Lemire method: exact for any 64-bit digits, with an exponent between -290 and 280."""
    if unlikely(digits == 0):
        return 0
    zeros: cython.int = leading_zeros(digits)
    digits <<= zeros
    product: wide = cython.cast(wide, digits) * FIVES[2 * (exponent + 290)]
    if unlikely(cython.cast(word, product >> 64) & 0x1FF == 0x1FF):
        product += cython.cast(wide, digits) * FIVES[2 * (exponent + 290) + 1] >> 64
    high: word = product >> 64
    top: cython.int = high >> 63
    bits: word = high >> (top + 9)
    if unlikely(cython.cast(word, product) <= 1):
        if -4 <= exponent <= 23 and bits & 3 == 1 and bits << (top + 9) == high:
            bits -= 1  # exactly halfway: round to even
    # The leading bit, and a carry out of the rounding, add themselves to the binary exponent.
    bits = (bits + 1 >> 1) + (cython.cast(word, (217706 * exponent >> 16) + 1085 + top - zeros) << 52)
    return double_of(bits)


@cython.final
@cython.cclass
class NumberReader(Reader):
    """`point` is the decimal mark. With `either_point` the other may be one too, unless it could group.

    With `grouped`, the other of point and
    comma is known to separate thousands. A `shift` of 0 or more makes nanoseconds: times 10**shift.
    """

    style: Style
    owned: object
    either_point: cython.bint
    grouped: cython.bint
    shift: cython.int
    largest: cython.double

    def __init__(
        self,
        point: cython.uchar,
        either_point: cython.bint,
        grouped: cython.bint,
        prefix: bytes,
        suffix: bytes,
        fill_texts: Iterable[bytes],
        fills: cython.double[::1],
        shift: cython.int,
        largest: cython.double,
        signed: cython.bint,
    ) -> None:
        Reader.__init__(self, fill_texts)
        before: bytes = prefix + bytes(8)
        after: bytes = suffix + bytes(8)
        self.owned = before, after, fills
        self.style.prefix, self.style.prefix_size = before, len(prefix)
        self.style.suffix, self.style.suffix_size = after, len(suffix)
        self.style.fills, self.style.fill_count = cython.address(fills[0]), fills.shape[0]
        self.style.point, self.style.allows_negative, self.style.words = point, signed, 1
        self.style.scale = TENS[shift] if shift >= 0 else 0
        self.either_point, self.grouped, self.shift, self.largest = either_point, grouped, shift, largest
        self.lanes = 2 if shift >= 0 else 1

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
        chunk = cython.declare(Chunk)
        troubled: cython.Py_ssize_t = 0
        first: cython.Py_ssize_t = 0
        row: cython.Py_ssize_t
        while first < count:
            size: cython.Py_ssize_t = min(count - first, CHUNK)
            values: cython.p_double = self.values + at + first
            refused: cython.bint = read_plain(
                text, marks, rows + first, size, cython.address(self.style), cython.address(chunk), values
            )
            if chunk.has_low:
                self._open_low(at + first)
                memcpy(values + self.stride, chunk.low, 8 * size)
            elif self.lanes > 1:
                memset(values + self.stride, 0, 8 * size)
            for row in range(first, first + size if refused else 0):
                if chunk.refused[row - first]:
                    cell: cython.p_const_int = marks + rows[row]
                    trouble: cython.int = self._read_other(
                        text + cell[0] + 1, text + cell[1], at + row, at + first + size
                    )
                    if trouble:
                        self.note(trouble, at + row, troubles + row)
                        troubled += 1
            first += size
        return troubled

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _read_other(
        self,
        start: cython.p_const_uchar,
        end: cython.p_const_uchar,
        at: cython.Py_ssize_t,
        stop: cython.Py_ssize_t,
    ) -> cython.int:
        number = cython.declare(Number)
        size: cython.Py_ssize_t = end - start
        trim(cython.address(start), cython.address(end))
        self.style.is_padded |= 0 < end - start < size
        if not self._parse(start, end, cython.address(number)):
            strip(cython.address(start), cython.address(end))
            if self.is_fill(start, end):
                return Trouble.MISSING
            if says_nothing(start, end):
                truth: cython.int = TRUTHS.folded_code(start, end - start) if 3 < end - start < 6 else -1
                if truth < 0:
                    return Trouble.MISSING
                return self._store(Number(truth, 0, True, truth), at, stop)
            if not self._parse(start, _before_footnote(start, end), cython.address(number)):
                return Trouble.MALFORMED
        return self._store(number, at, stop)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _store(self, number: Number, at: cython.Py_ssize_t, stop: cython.Py_ssize_t) -> cython.int:
        value: cython.double = number.value
        i: cython.Py_ssize_t
        for i in range(self.style.fill_count):
            if value == self.style.fills[i]:
                return Trouble.MISSING
        if value < 0 and not self.style.allows_negative:
            return Trouble.NEGATIVE
        self.values[at] = value
        if self.shift >= 0:
            self._store_time(number, at)
        elif number.whole and number.digits >> 53:
            self._open_low(stop)
            self.values[self.stride + at] = _rest(number.digits, fabs(value)) * SIGNS[value < 0]
        elif self.lanes > 1:
            self.values[self.stride + at] = 0
        return Trouble.FINE if fabs(self.values[at]) <= self.largest else Trouble.TOO_LARGE

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _open_low(self, rows: cython.Py_ssize_t) -> cython.void:
        """The second lane comes into use with the first integer that needs it."""
        if self.lanes == 1:
            memset(self.values + self.stride, 0, 8 * rows)
            self.lanes = 2

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _store_time(self, number: Number, at: cython.Py_ssize_t) -> cython.void:
        """Scales the digits as written, where they make whole nanoseconds, so that none is lost."""
        high: cython.double = fabs(number.value)
        low: cython.double = 0
        scale: cython.double = TENS[self.shift]
        if 0 <= self.shift + number.exponent <= 22:
            high = number.digits
            low = _rest(number.digits, high)
            scale = TENS[self.shift + number.exponent]
        product: cython.double = high * scale
        self.values[at] = product * SIGNS[number.value < 0]
        self.values[self.stride + at] = (fma(high, scale, -product) + low * scale) * SIGNS[number.value < 0]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _parse(
        self, start: cython.p_const_uchar, end: cython.p_const_uchar, number: cython.pointer[Number]
    ) -> cython.bint:
        """The whole grammar: sign, prefix, digits in groups, point, exponent and unit."""
        sign: cython.int = _sign(cython.address(start))
        if self.style.prefix_size or self.style.suffix_size:
            if end - start <= self.style.prefix_size + self.style.suffix_size:
                return False
            end -= self.style.suffix_size
            if memcmp(start, self.style.prefix, self.style.prefix_size) or memcmp(
                end, self.style.suffix, self.style.suffix_size
            ):
                return False
            start += self.style.prefix_size
            strip(cython.address(start), cython.address(end))
            sign = sign or _sign(cython.address(start))
        while sign and start < end and start[0] == ord(" "):  # a balance prints the sign apart
            start += 1
        exponent: cython.Py_ssize_t = 0
        digits_end: cython.p_const_uchar = _exponent(start, end, cython.address(exponent))
        spelled = cython.declare(cython.uchar[832])
        size: cython.Py_ssize_t = self._respell(start, digits_end, spelled, number)
        if not size:
            return False
        self.style.has_signs |= sign != 0
        self.style.has_exponents |= digits_end != end
        number.exponent += exponent
        number.whole &= digits_end == end
        if size <= 20 and -290 <= number.exponent <= 280:
            number.value = _nearest(number.digits, number.exponent)
        else:
            number.value = _nearest_to_any(cython.cast(cython.p_char, spelled), size, number.exponent)
            if size > 20:
                number.whole, number.exponent = False, -100
        number.value *= SIGNS[sign < 0]
        return True

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _respell(
        self,
        start: cython.p_const_uchar,
        end: cython.p_const_uchar,
        spelled: cython.p_uchar,
        number: cython.pointer[Number],
    ) -> cython.Py_ssize_t:
        """Copies the significant digits and counts them; 0 if the number is malformed."""
        other: cython.uchar = ord(".") + ord(",") - self.style.point
        point: cython.p_const_uchar = start
        run: cython.Py_ssize_t = 0
        groups: cython.int = 0
        mark: cython.uchar = 0
        regular: cython.bint = start[0] != ord("0")
        last_mark: cython.p_const_uchar = start
        while point < end and point[0] != self.style.point:
            step: cython.int = 1
            if is_digit(point[0]):
                run += 1
            else:
                step = 1 if point[0] == other else _group_mark_at(point)
                if not step or (groups and point[0] != mark):
                    return 0
                # India writes groups of two before the last.
                regular &= (2 if groups else 1) <= run <= 3
                mark, groups, run, last_mark = point[0], groups + 1, 0, point
            point += step
        if groups:
            regular &= run == 3
            if mark == other and groups == 1 and point == end and not (regular and self.grouped):
                if regular or not self.either_point:
                    return 0
                point = last_mark
            elif not regular:
                return 0

        size: cython.Py_ssize_t = 0
        total: wide = 0
        seen: cython.bint = False
        number.exponent = 0
        number.whole = point >= end
        while start < end:
            if is_digit(start[0]):
                seen = True
                number.exponent -= start > point
                if size == 800:
                    # No double depends on more digits than these, but for whether any is not zero.
                    spelled[799] |= start[0] != ord("0")
                    number.exponent += 1
                elif size or start[0] != ord("0"):
                    spelled[size] = start[0]
                    size += 1
                    total = total * 10 + (start[0] & 15) if size <= 20 else total
            elif start > point:
                return 0
            start += 1
        number.digits = total
        if size == 20 and total >> 64:
            spelled[size] = ord("0")
            size += 1
            number.exponent -= 1
        if not size:
            spelled[0] = ord("0")
        return max(size, 1) if seen else 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _nearest_to_any(
    digits: cython.p_char, size: cython.Py_ssize_t, exponent: cython.Py_ssize_t
) -> cython.double:
    """The first 19 digits nearly always decide. Python reads the rest: Microsoft's strtod can misround."""
    scale: cython.Py_ssize_t = exponent + size - 19
    if size > 19 and -290 <= scale <= 280:
        first: word = 0
        at: cython.Py_ssize_t
        for at in range(19):
            first = first * 10 + (digits[at] & 15)
        if _nearest(first, scale) == _nearest(first + 1, scale):
            return _nearest(first, scale)
    snprintf(digits + size, 24, "e%zd", exponent)
    with cython.gil:
        return PyOS_string_to_double(digits, cython.NULL, cython.NULL)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _rest(digits: word, rounded: cython.double) -> cython.double:
    """What an integer lost when it was rounded to a double."""
    return cython.cast(cython.longlong, digits - 2 * cython.cast(word, rounded / 2)) if digits >> 53 else 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _sign(start: cython.pp_const_uchar) -> cython.int:
    """Takes a sign, if there is one: 1 or -1, else 0. Typeset text has its own minus, or an en dash."""
    at: cython.p_const_uchar = start[0]
    if unlikely(at[0] == 0xE2) and (
        memcmp(at + 1, b"\x88\x92", 2) == 0 or memcmp(at + 1, b"\x80\x93", 2) == 0
    ):
        start[0] += 3
        return -1
    sign: cython.int = (at[0] == ord("+")) - (at[0] == ord("-"))
    start[0] += sign & 1
    return sign


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _exponent(
    start: cython.p_const_uchar, end: cython.p_const_uchar, exponent: cython.p_Py_ssize_t
) -> cython.p_const_uchar:
    """Reads a closing `e-05`, or Fortran's `D-05`, and gives where it begins; `end` if there is none."""
    first: cython.p_const_uchar = end
    while first > start and is_digit((first - 1)[0]):
        first -= 1
    signed: cython.bint = ((first - 1)[0] == ord("-")) | ((first - 1)[0] == ord("+"))
    letter: cython.p_const_uchar = first - 1 - signed
    if first == end or letter <= start:
        return end
    if letter[0] | 32 != ord("e") and not (signed and letter[0] | 32 == ord("d")):
        return end
    sign: cython.int = 1 - 2 * ((first - 1)[0] == ord("-"))
    while first < end:
        exponent[0] = min(10 * exponent[0] + (first[0] & 15), 100_000_000)
        first += 1
    exponent[0] *= sign
    return letter


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _before_footnote(start: cython.p_const_uchar, end: cython.p_const_uchar) -> cython.p_const_uchar:
    """Drops closing stars, hashes and daggers."""
    while end - start > 1:
        if (end - 1)[0] in b"*#":
            end -= 1
        elif end - start > 3 and memcmp(end - 3, b"\xe2\x80", 2) == 0 and (end - 1)[0] | 1 == 0xA1:
            end -= 3
        else:
            break
    return end


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _group_mark_at(at: cython.p_const_uchar) -> cython.int:
    """The length of a space or apostrophe, straight or curly, between thousands."""
    if at[0] == ord("'") or at[0] == 0x92:
        return 1
    return 3 if memcmp(at, b"\xe2\x80\x99", 3) == 0 else space_at(at)
