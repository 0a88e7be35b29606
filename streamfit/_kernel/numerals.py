"""Reads numbers, each to the double that `float` would give."""

from collections.abc import Iterable

import cython
from cython.cimports.libc.math import fabs, fma
from cython.cimports.libc.stdio import snprintf
from cython.cimports.libc.stdlib import strtod
from cython.cimports.libc.string import memcmp, memcpy, memset
from cython.cimports.streamfit._kernel.bits import (
    ALL,
    ONES,
    above_nine,
    eight_digits,
    is_digit,
    leading_zeros,
    load,
    trailing_zeros,
    trim,
    unlikely,
    wide,
    word,
)
from cython.cimports.streamfit._kernel.reader import Reader, Trouble, says_nothing, space_at, strip

# A number is digits * 10**exponent. `whole` says that it was written as an integer.
Number = cython.struct(digits=word, exponent=cython.Py_ssize_t, whole=cython.bint, value=cython.double)

TENS = cython.declare(cython.double[23], [10.0**power for power in range(23)])
SIGNS = cython.declare(cython.double[2], [1.0, -1.0])
# The eight bytes from offset n + 24 - k mask the word k bytes before a cell's end to that cell's last n bytes.
LAST = cython.declare(cython.uchar[64], [0] * 24 + [255] * 40)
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
    value: cython.double = 0
    memcpy(cython.address(value), cython.address(bits), 8)
    return value


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _digits_before(
    end: cython.p_const_uchar, back: cython.int, unmoved: cython.Py_ssize_t, count: cython.Py_ssize_t
) -> word:
    """Eight of the `count` digits before `end`. All but the last `unmoved` move up over the decimal point."""
    moved: word = load(end - back - 1)
    joined: word = moved ^ (moved ^ load(end - back)) & load(cython.address(LAST[24 - back]) + unmoved)
    return (joined ^ ONES * ord("0")) & load(cython.address(LAST[24 - back]) + count)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _plain(
    start: cython.p_const_uchar,
    end: cython.p_const_uchar,
    point: cython.uchar,
    words: cython.int,
    number: cython.pointer[Number],
) -> cython.bint:
    """Reads nothing but digits and a point, `words` times eight digits at most, with no loop over bytes."""
    size: cython.Py_ssize_t = end - start
    others: word = above_nine(load(start) ^ ONES * ord("0"))
    before: cython.Py_ssize_t = 0
    while not others and before < 24:
        before += 8
        others = above_nine(load(start + before) ^ ONES * ord("0"))
    before += (trailing_zeros(others) if others else 64) >> 3
    has_point: cython.Py_ssize_t = start[before] == point and before < size
    count: cython.Py_ssize_t = size - has_point
    if unlikely(cython.cast(cython.size_t, count - 1) >= cython.cast(cython.size_t, 8 * words)):
        return False
    decimals: cython.Py_ssize_t = count - before & -has_point
    unmoved: cython.Py_ssize_t = decimals if has_point else 24
    eight: word = _digits_before(end, 8, unmoved, count)
    others = above_nine(eight)
    digits: word = eight_digits(eight)
    if words > 1:
        eight = _digits_before(end, 16, unmoved, count)
        others |= above_nine(eight)
        digits += eight_digits(eight) * 100_000_000
    if words > 2:
        eight = _digits_before(end, 24, unmoved, count)
        others |= above_nine(eight) | (eight_digits(eight) > 1843)
        digits += eight_digits(eight) * 100_000_000 * 100_000_000
    number.digits = digits
    number.exponent = -decimals
    number.whole = not has_point
    return not others


@cython.final
@cython.cclass
class NumberReader(Reader):
    """`point` is the decimal mark, or 0 where the sample showed none. With `grouped`, the other of point and
    comma is known to separate thousands. A `shift` of 0 or more makes nanoseconds: times 10**shift.
    """

    point: cython.uchar
    either_point: cython.bint
    grouped: cython.bint
    prefix: bytes
    suffix: bytes
    prefix_at: cython.p_const_uchar
    suffix_at: cython.p_const_uchar
    prefix_size: cython.Py_ssize_t
    suffix_size: cython.Py_ssize_t
    fills: cython.double[::1]
    shift: cython.int
    largest: cython.double
    signed: cython.bint

    def __init__(
        self,
        point: cython.uchar,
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
        self.point, self.either_point, self.grouped = point or ord("."), not point, grouped
        self.prefix, self.prefix_at, self.prefix_size = prefix, prefix, len(prefix)
        self.suffix, self.suffix_at, self.suffix_size = suffix, suffix, len(suffix)
        self.fills, self.shift, self.largest, self.signed = fills, shift, largest, signed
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
        values: cython.p_double = self.values + at
        point: cython.uchar = self.point
        affixed: cython.bint = self.prefix_size or self.suffix_size
        checked: cython.bint = self.fills.shape[0] or self.shift >= 0 or not self.signed
        number = cython.declare(Number)
        troubled: cython.Py_ssize_t = 0
        # Following the longest cell so far, not each cell's length, keeps the branches below predictable.
        longest: cython.Py_ssize_t = 25 if affixed else 0
        row: cython.Py_ssize_t
        if self.lanes > 1:
            memset(values + self.stride, 0, 8 * count)
        for row in range(count):
            start: cython.p_const_uchar = text + marks[rows[row]] + 1
            end: cython.p_const_uchar = text + marks[rows[row] + 1]
            trim(cython.address(start), cython.address(end))
            negative: cython.Py_ssize_t = start[0] == ord("-")
            start += negative
            longest = max(longest, end - start)
            value: cython.double
            done: cython.bint
            if longest <= 8:
                done = _plain(start, end, point, 1, cython.address(number))
                value = cython.cast(cython.longlong, number.digits) / TENS[-number.exponent] if done else 0
            elif longest <= 15:
                done = _plain(start, end, point, 2, cython.address(number))
                value = cython.cast(cython.longlong, number.digits) / TENS[-number.exponent] if done else 0
            else:
                done = not affixed and _plain(start, end, point, 3, cython.address(number))
                value = _nearest(number.digits, number.exponent) if done else 0
                if done and number.whole and not checked:
                    number.value = value * SIGNS[negative]
                    self._keep_digits(number, at + row, at + count)
            value *= SIGNS[negative]
            values[row] = value
            if done and not checked:
                continue
            number.value = value
            trouble: cython.int = (
                self._store(number, at + row, at + count)
                if done
                else self._read_other(
                    text + marks[rows[row]] + 1, text + marks[rows[row] + 1], at + row, at + count
                )
            )
            if trouble:
                self.note(trouble, at + row, troubles + row)
                troubled += 1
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
        trim(cython.address(start), cython.address(end))
        if not self._parse(start, end, cython.address(number)):
            strip(cython.address(start), cython.address(end))
            if says_nothing(start, end) or self.is_fill(start, end):
                return Trouble.MISSING
            if not self._parse(start, end, cython.address(number)):
                return Trouble.MALFORMED
        return self._store(number, at, stop)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _store(self, number: Number, at: cython.Py_ssize_t, stop: cython.Py_ssize_t) -> cython.int:
        value: cython.double = number.value
        i: cython.Py_ssize_t
        for i in range(self.fills.shape[0]):
            if value == self.fills[i]:
                return Trouble.MISSING
        if value < 0 and not self.signed:
            return Trouble.NEGATIVE
        self.values[at] = value
        if self.shift >= 0:
            self._store_time(number, at)
        elif number.whole:
            self._keep_digits(number, at, stop)
        return Trouble.FINE if fabs(self.values[at]) <= self.largest else Trouble.TOO_LARGE

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _keep_digits(self, number: Number, at: cython.Py_ssize_t, stop: cython.Py_ssize_t) -> cython.void:
        if number.digits >> 53:
            if self.lanes == 1:
                memset(self.values + self.stride, 0, 8 * stop)
                self.lanes = 2
            self.values[self.stride + at] = _rest(number.digits, fabs(number.value)) * SIGNS[number.value < 0]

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
        if self.prefix_size or self.suffix_size:
            if end - start <= self.prefix_size + self.suffix_size:
                return False
            end -= self.suffix_size
            if memcmp(start, self.prefix_at, self.prefix_size) or memcmp(
                end, self.suffix_at, self.suffix_size
            ):
                return False
            start += self.prefix_size
            strip(cython.address(start), cython.address(end))
            sign = sign or _sign(cython.address(start))
        exponent: cython.Py_ssize_t = 0
        digits_end: cython.p_const_uchar = _exponent(start, end, cython.address(exponent))
        spelled = cython.declare(cython.uchar[832])
        size: cython.Py_ssize_t = 0
        if not _plain(start, digits_end, self.point, 3, number):
            size = self._respell(start, digits_end, spelled, number)
            if not size:
                return False
        number.exponent += exponent
        number.whole &= digits_end == end
        if size <= 20 and number.digits != ALL and -290 <= number.exponent <= 280:
            number.value = _nearest(number.digits, number.exponent)
        else:
            # Digits without a point mean the same to strtod in every locale.
            letters: cython.p_char = cython.cast(cython.p_char, spelled)
            size = size or snprintf(letters, 24, "%llu", number.digits)
            snprintf(letters + size, 24, "e%zd", number.exponent)
            number.value = strtod(letters, cython.NULL)
            if size > 20 or (number.digits == ALL and not number.whole):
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
        """Copies the significant digits of a long or grouped number and counts them; 0 if it is malformed."""
        other: cython.uchar = ord(".") + ord(",") - self.point
        point: cython.p_const_uchar = start
        run: cython.Py_ssize_t = 0
        groups: cython.int = 0
        mark: cython.uchar = 0
        regular: cython.bint = start[0] != ord("0")
        last_mark: cython.p_const_uchar = start
        while point < end and point[0] != self.point:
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
        if size > 20 or total >> 64:
            number.digits, number.whole = ALL, False
        if not size:
            spelled[0] = ord("0")
        return max(size, 1) if seen else 0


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
def _group_mark_at(at: cython.p_const_uchar) -> cython.int:
    """The length of a space or apostrophe, straight or curly, between thousands."""
    if at[0] == ord("'") or at[0] == 0x92:
        return 1
    return 3 if memcmp(at, b"\xe2\x80\x99", 3) == 0 else space_at(at)
