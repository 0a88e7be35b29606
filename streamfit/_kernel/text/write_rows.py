# cython: infer_types=True
"""Writes columns of numbers, times and text as lines, without the GIL.

A double gets the fewest digits that read back as itself. It is scaled by a power of ten so that the gap to
its neighbours is from 1 to 10. The numbers that round to it then include a whole one, and at most one
multiple of ten, which if it is there is the shortest.
"""

from collections.abc import Sequence
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, longlong, p_const_uchar, p_uchar, uchar, ulonglong
from cython.cimports.libc.math import floor, fma
from cython.cimports.libc.string import memcpy
from cython.cimports.streamfit._kernel.arithmetic.double_double import (
    Pair,
    exact,
    get_split,
    over,
    scaled,
    set_split,
    tidy,
)
from cython.cimports.streamfit._kernel.text.words import double_of, leading_zeros, load, trailing_zeros

KINDS = ("text", "double", "integer", "time")
Spelled = cython.struct(digits=cython.uint[256], first=cython.int[64], point=cython.int[64])
Cursor = cython.struct(
    lead=p_const_uchar,
    lead_size=Py_ssize_t,
    kind=Py_ssize_t,
    decimals=Py_ssize_t,
    values=cython.p_longlong,
    text=p_const_uchar,
    block=Spelled,
)
ZEROS = cython.declare(cython.const[ulonglong], 0x3030303030303030)
BLOCK = cython.declare(cython.const[Py_ssize_t], 64)
BELOW = cython.declare(cython.const[Py_ssize_t], 52)  # the exponents that subnormal numbers add
WIDEST = cython.declare(cython.const[Py_ssize_t], 36)  # a cell that is no text
# For each binary exponent, the gap between doubles is GAPS times ten to the POWERS.
GAPS = cython.declare(Pair[2100])
POWERS = cython.declare(cython.int[2100])


@cython.cfunc
def _fill_gaps() -> cython.void:
    GAPS[1075 + BELOW], POWERS[1075 + BELOW] = exact(1), 0
    for up in range(1076 + BELOW, 2048 + BELOW):
        gap: Pair = scaled(GAPS[up - 1], 2)
        GAPS[up], POWERS[up] = over(gap, exact(10)) if gap.hi >= 10 else gap, POWERS[up - 1] + (gap.hi >= 10)
    for down in range(1074 + BELOW, -1, -1):
        gap = scaled(GAPS[down + 1], 0.5 if GAPS[down + 1].hi >= 2 else 5)
        GAPS[down], POWERS[down] = tidy(gap.hi, gap.lo), POWERS[down + 1] - (GAPS[down + 1].hi < 2)


_fill_gaps()


def join_cells(
    count: Py_ssize_t,
    columns: Sequence[tuple[bytes, str, Any, Any]],
    end: bytes,
    is_csv: bint,
    spare: Any = None,
) -> Any:
    """`count` lines: for each column its leading bytes and its cell, and then `end`.

    A column is (lead, kind, values, more). The values are 8 bytes each. Those of a text are the offsets into
    `more`. Those of a time are nanoseconds, with `more` decimals. CSV has nothing for null, and 1 for 1.0.
    The result is a view of `spare`, if that array is large enough.
    """
    width: Py_ssize_t = len(columns)
    room = np.zeros((width + 1) * cython.sizeof(Cursor), np.uint8)
    cursors = cython.cast(cython.pointer[Cursor], _start(room))
    leads = [lead + bytes(16) for lead, _, _, _ in columns] + [end + bytes(16)]
    size = 64
    for j in range(width + 1):
        cursors[j].lead, cursors[j].lead_size = _start(leads[j]), len(leads[j]) - 16
        size += count * cursors[j].lead_size
    for j in range(width):
        _, kind, values, more = columns[j]
        if len(values) != count + (kind == "text") or values.itemsize != 8:
            raise ValueError("the columns differ in length")
        cursors[j].kind = KINDS.index(kind)
        cursors[j].values = cython.cast(cython.p_longlong, _start(values.view(np.uint8)))
        if kind == "text":
            cursors[j].text = _start(more)
        elif kind == "time":
            cursors[j].decimals = more
        size += int(values[count] - values[0]) if kind == "text" else count * WIDEST
    lines = spare if spare is not None and len(spare) >= size else np.empty(size + size // 8, np.uint8)
    first = cython.cast(p_uchar, _start(lines))
    out = first
    with cython.nogil:
        for row in range(count):
            for j in range(0 if row & (BLOCK - 1) else width):
                if cursors[j].kind == 1:
                    next_values = cython.cast(cython.p_ulonglong, cursors[j].values + row)
                    _spell(cython.address(cursors[j].block), next_values, min(BLOCK, count - row))
            for j in range(width):
                out = _cell(cursors + j, row, _lead(cursors + j, out), is_csv)
            out = _lead(cursors + width, out)
    return lines[: out - first]


@cython.cfunc
def _start(data: cython.const[uchar][::1]) -> p_const_uchar:
    return cython.address(data[0])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _lead(cursor: cython.pointer[Cursor], out: p_uchar) -> p_uchar:
    memcpy(out, cursor.lead, 16)
    if cursor.lead_size > 16:
        memcpy(out, cursor.lead, cursor.lead_size)
    return out + cursor.lead_size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _cell(cursor: cython.pointer[Cursor], row: Py_ssize_t, out: p_uchar, is_csv: bint) -> p_uchar:
    value: longlong = cursor.values[row]
    if cursor.kind == 1:
        return _double(cython.address(cursor.block), row & (BLOCK - 1), value, out, is_csv)
    if cursor.kind == 0:
        size: Py_ssize_t = cursor.values[row + 1] - value
        memcpy(out, cursor.text + value, size)
        return out + size
    if cursor.kind == 3:  # the least integer stands for none
        return (
            out
            if value < 0 and not cython.cast(ulonglong, value) << 1
            else _time(value, cursor.decimals, out)
        )
    out[0] = ord("-")
    return _integer(cython.cast(ulonglong, -value if value < 0 else value), out + (value < 0))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _eight(value: ulonglong) -> ulonglong:
    """A digit in each byte, the first in the lowest. Each step halves all the groups at once."""
    fours: ulonglong = value // 10000 | (value % 10000) << 32
    upper: ulonglong = (fours * 10486 >> 20) & cython.cast(ulonglong, 0x0000007F0000007F)
    twos: ulonglong = upper | (fours - 100 * upper) << 16
    upper = (twos * 103 >> 10) & cython.cast(ulonglong, 0x000F000F000F000F)
    return upper | (twos - 10 * upper) << 8


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _put(out: p_uchar, digits: ulonglong) -> cython.void:
    digits |= ZEROS
    memcpy(out, cython.address(digits), 8)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _integer(value: ulonglong, out: p_uchar) -> p_uchar:
    if value < 10:
        out[0] = 48 + value
        return out + 1
    digits: ulonglong = _eight(value % 100000000)
    skipped: Py_ssize_t = 0
    if value >= 100000000:
        out = _integer(value // 100000000, out)
    else:
        skipped = trailing_zeros(digits) >> 3
    _put(out, digits >> 8 * skipped)
    return out + 8 - skipped


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _four(value: cython.uint) -> cython.uint:
    upper: cython.uint = value * 5243 >> 19
    twos: cython.uint = upper | (value - 100 * upper) << 16
    upper = (twos * 103 >> 10) & 0x000F000F
    return upper | (twos - 10 * upper) << 8


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _spell(block: cython.pointer[Spelled], values: cython.p_ulonglong, count: Py_ssize_t) -> cython.void:
    """Finds 17 digits for each double. All but the first loop vectorise, as they use no 64-bit integers."""
    wholes = cython.declare(double[64])
    gaps = cython.declare(double[128])
    reaches = cython.declare(double[64])
    halves = cython.declare(cython.int[128])
    for i in range(count):
        exponent: Py_ssize_t = values[i] >> 52 & 2047
        fraction: ulonglong = values[i] << 12 >> 12
        if not exponent and fraction:
            shift: Py_ssize_t = leading_zeros(fraction) - 11
            exponent, fraction = 1 - shift, fraction << (shift + 12) >> 12
        gap: Pair = GAPS[exponent + BELOW]
        block.point[i] = POWERS[exponent + BELOW] + 17
        reaches[i] = 0.5
        if not fraction:  # below a power of two the doubles lie twice as close
            reaches[i] = 0.25
            if 0.75 * gap.hi < 1:
                gap = scaled(gap, 10)
                block.point[i] -= 1
        wholes[i] = double_of(fraction | cython.cast(ulonglong, 1075) << 52)
        set_split(gaps + i, 0, BLOCK, gap)
    for i in range(count):
        value: Pair = scaled(get_split(gaps + i, 0, BLOCK), wholes[i])
        high: double = floor(value.hi * 1e-8)
        low: double = fma(high, -1e8, value.hi) + floor(value.lo)
        rest: double = value.lo - floor(value.lo)
        last: double = low - 10 * floor((low + 0.5) * 0.1)
        # The margins leave out what lies halfway to a neighbour, and the error of the table.
        above: double = 0.5 * gaps[i] - 1e-9
        below: double = reaches[i] * gaps[i] - 1e-9
        step: double = 1.0 if rest > min(0.5, below) else 0.0
        step = 10 - last if 10 - (last + rest) < above else step
        low += -last if last + rest < below else step
        carry: double = floor((low + 0.5) * 1e-8)
        gaps[i], wholes[i] = high + carry, low - carry * 1e8
    for i in range(count):
        factor: double = 10.0 if gaps[i] < 1e8 else 1.0
        block.point[i] -= cython.cast(cython.int, factor) >> 3
        carry = floor((wholes[i] * factor + 0.5) * 1e-8)
        high = gaps[i] * factor + carry
        first: double = floor((high + 0.5) * 1e-8)
        block.first[i] = cython.cast(cython.int, first)
        halves[2 * i] = cython.cast(cython.int, high - first * 1e8)
        halves[2 * i + 1] = cython.cast(cython.int, wholes[i] * factor - carry * 1e8)
    for i in range(2 * count):
        eight: cython.uint = halves[i]
        four: cython.uint = eight // cython.cast(cython.uint, 10000)
        block.digits[2 * i], block.digits[2 * i + 1] = _four(four), _four(eight - 10000 * four)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _double(
    block: cython.pointer[Spelled], i: Py_ssize_t, bits: ulonglong, out: p_uchar, is_csv: bint
) -> p_uchar:
    if bits >> 52 & 2047 == 2047:
        memcpy(out, cython.cast(cython.p_const_char, b"null"), 4)
        return out + (0 if is_csv else 4)
    out[0] = ord("-")
    out += bits >> 63
    if not bits << 1:
        memcpy(out, cython.cast(cython.p_const_char, b"0.0"), 4)
        return out + (1 if is_csv else 3)
    point: Py_ssize_t = block.point[i]
    upper: ulonglong = load(cython.cast(p_const_uchar, block.digits + 4 * i))
    lower: ulonglong = load(cython.cast(p_const_uchar, block.digits + 4 * i + 2))
    count: Py_ssize_t = (
        (17 if lower else 9) - (leading_zeros((lower if lower else upper) | 1) >> 3) - (not upper | lower)
    )
    if -5 < point <= 0:
        memcpy(out, cython.cast(cython.p_const_char, b"0.00000"), 8)
        out += 2 - point
    out[0] = 48 + block.first[i]
    if point <= -5 or point > 16:
        out[1] = ord(".")
        _put(out + 2, upper)
        _put(out + 10, lower)
        out += count + (count > 1)
        out[0], out[1] = ord("e"), ord("-") if point <= 0 else ord("+")
        return _integer(1 - point if point <= 0 else point - 1, out + 2)
    _put(out + 1, upper)
    _put(out + 9, lower)
    if point <= 0:
        return out + count
    if point > 8:
        _put(out + point + 1, lower >> 8 * (point - 9))
    else:
        _put(out + point + 1, upper >> 8 * (point - 1))
        _put(out + 10, lower)
    out[point] = ord(".")
    return out + (count + 1 if count > point else point if is_csv else point + 2)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _time(moment: longlong, decimals: Py_ssize_t, out: p_uchar) -> p_uchar:
    """As 2026-03-01 10:00:00Z. Years are counted from March, so that a leap day comes last."""
    seconds: longlong = moment // 1000000000 - (moment % 1000000000 < 0)
    nanoseconds: ulonglong = moment - seconds * 1000000000
    since: ulonglong = seconds + cython.cast(longlong, 719468) * 86400  # from 1 March of the year 0
    clock: ulonglong = since % 86400
    quarters: ulonglong = 4 * (since // 86400) + 3
    century: ulonglong = quarters // 146097
    quarters = quarters % 146097 | 3
    day: ulonglong = quarters % 1461 // 4
    month: ulonglong = (5 * day + 2) // 153
    day -= (153 * month + 2) // 5
    year: ulonglong = 100 * century + quarters // 1461 + (month > 9)
    month = month - 9 if month > 9 else month + 3
    _put(out, _eight(year * 10000 + month * 10))
    _put(out + 8, _eight((day + 1) * 1000000 + clock // 3600 * 1000 + clock // 60 % 60))
    _put(out + 16, _eight(clock % 60 * 100000 + nanoseconds // 100000))
    _put(out + 24, _eight(nanoseconds % 100000 * 1000))
    out[4], out[7], out[10], out[13], out[16], out[19] = ord("-"), ord("-"), 32, ord(":"), ord(":"), ord(".")
    out += 20 + decimals if decimals else 19
    out[0] = ord("Z")
    return out + 1
