"""Reads the usual numbers, a chunk of cells at a time, in loops that the compiler vectorises.

Each result is exactly that of `float`. A cell for which that is not proven is refused, and left to the
full grammar. With up to 15 digits, one division of two exact doubles is the proof (Clinger); with up to 23,
the quotient is taken to twice the precision and must round the same way at both ends of its error bound.
"""

import cython
from cython.cimports.libc.math import fma
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.streamfit._kernel.text.number_fast import CHUNK, Chunk, Style, factor_if, value_of
from cython.cimports.streamfit._kernel.text.words import (
    ALL,
    ONES,
    SPACE,
    above_nine,
    bits_of,
    double_of,
    is_digit,
    load,
    load_first,
    trim,
    with_sign,
    word,
)


def read_plain(
    text: cython.p_const_uchar,
    marks: cython.p_const_int,
    rows: cython.p_const_int,
    count: cython.Py_ssize_t,
    style: cython.pointer[Style],
    chunk: cython.pointer[Chunk],
    values: cython.p_double,
) -> cython.bint:
    """Fills `values` for at most CHUNK cells. True if any is refused."""
    index: cython.int
    words: cython.int = style.words
    _gather(text, marks, rows, count, style, chunk)
    short: cython.bint = _measure(chunk, count, style)
    if style.words > words:
        _gather(text, marks, rows, count, style, chunk)
        _measure(chunk, count, style)
    words = style.words

    for index in range(words):
        _isolate(chunk, index, count)
    memset(chunk.text[words], 0, 8 * count)
    if style.has_exponents or not _close_up_alike(chunk, words, count, style.point):
        _close_up(chunk, 0, count, style.point, True)
        for index in range(1, words):
            _close_up(chunk, index, count, style.point, False)
        _find_powers(chunk, count, style.has_exponents)
    for index in range(words):
        _convert(cython.cast(cython.p_uchar, chunk.text[index]), count)
    chunk.has_low = False
    if short and not style.scale:
        _divide(chunk, count, words, style.has_exponents, values)
    else:
        if words == 1:
            memset(chunk.text[2], 0, 8 * count)
        _divide_long(chunk, count, values)

    i: cython.Py_ssize_t
    for index in range(style.fill_count):
        fill: cython.double = style.fills[index]
        for i in range(count):
            chunk.refused[i] |= values[i] == fill
    if style.scale:
        _scale(chunk, count, style.scale, values)
    forbidden: word = 0 if style.allows_negative else ALL
    refused: word = 0
    for i in range(count):
        chunk.refused[i] |= chunk.negative[i] & forbidden
        refused |= chunk.refused[i]
    return refused != 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _gather(
    text: cython.p_const_uchar,
    marks: cython.p_const_int,
    rows: cython.p_const_int,
    count: cython.Py_ssize_t,
    style: cython.pointer[Style],
    chunk: cython.pointer[Chunk],
) -> cython.void:
    """Copies the end of each cell, less quotes, unit and exponent. `size` gets the first byte below it."""
    words: cython.int = style.words
    decorated: cython.bint = style.has_exponents or style.prefix_size or style.suffix_size
    padded: cython.bint = style.is_padded or decorated
    i: cython.Py_ssize_t
    if not (padded or style.has_signs or words > 2):
        for i in range(count):
            edges: cython.p_const_int = marks + rows[i]
            size: cython.longlong = edges[1] - edges[0] - 1
            last: cython.p_const_uchar = text + edges[1]
            chunk.size[i], chunk.text[0][i], chunk.text[1][i] = size << 8, load(last - 8), load(last - 16)
        return
    if style.has_exponents and not (style.is_padded or style.prefix_size or style.suffix_size):
        for i in range(count):
            chunk.text[0][i] = load(text + marks[rows[i] + 1] - 8)
        _take_exponents(chunk, count)
        for i in range(count):
            edges = marks + rows[i]
            last = text + edges[1] - chunk.size[i]
            chunk.size[i] = last - text - edges[0] - 1 << 8 | text[edges[0] + 1]
            chunk.text[0][i], chunk.text[1][i], chunk.text[2][i] = (
                load(last - 8),
                load(last - 16),
                load(last - 24),
            )
        return
    for i in range(count):
        cell: cython.p_const_int = marks + rows[i]
        start: cython.p_const_uchar = text + 1 + cell[0]
        end: cython.p_const_uchar = text + cell[1]
        if padded:
            trim(cython.address(start), cython.address(end))
            if decorated:
                chunk.exponent[i] = _undecorate(cython.address(start), cython.address(end), style)
        chunk.size[i] = end - start << 8 | start[0]
        chunk.text[0][i] = load(end - 8)
        chunk.text[1][i] = load(end - 16)
        if words > 2:
            chunk.text[2][i] = load(end - 24)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _take_exponents(chunk: cython.pointer[Chunk], count: cython.Py_ssize_t) -> cython.void:
    """From the last word of each cell, an exponent of one or two digits. `size` gets its length."""
    i: cython.Py_ssize_t
    for i in range(count):
        tail: cython.uint = chunk.text[0][i] >> 32
        ones: cython.uint = (tail >> 24) - ord("0")
        tens: cython.uint = (tail >> 16 & 0xFF) - ord("0")
        has_tens: cython.int = tens < 10
        tail <<= 8 * has_tens
        sign: cython.uint = (tail >> 16 & 0xFF) - ord("+")
        has_sign: cython.int = sign | 2 == 2
        tail <<= 8 * has_sign
        is_one: cython.int = -((tail >> 16 & 0xFF | 32 == ord("e")) & (ones < 10))
        value: cython.int = ones + (10 * tens & -has_tens)
        chunk.exponent[i] = (-value if sign == 2 else value) & is_one
        chunk.size[i] = 2 + has_tens + has_sign & is_one


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _measure(
    chunk: cython.pointer[Chunk], count: cython.Py_ssize_t, style: cython.pointer[Style]
) -> cython.bint:
    """Takes off the signs and learns how many words the rest needs. True if no cell has over 15 bytes."""
    signs: cython.bint = style.has_signs
    sizes: word = 0
    last_places: word = 0
    i: cython.Py_ssize_t
    for i in range(count):
        size: word = chunk.size[i] >> 8
        chunk.negative[i] = 0
        if signs:
            first: word = (chunk.size[i] & 0xFF) - ord("+")
            size -= 1 if first | 2 == 2 else 0
            chunk.negative[i] = ~(ALL >> 1) if first == 2 else 0
        fits: word = ((size - 1 | 24 - size) >> 63) - 1
        sizes |= size & fits
        last_places |= size - 1 & fits
        chunk.size[i] = (size & fits) * ONES
    style.words = 3 if last_places >= 16 else last_places // 8 + 1
    return sizes < 16


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _isolate(chunk: cython.pointer[Chunk], index: cython.int, count: cython.Py_ssize_t) -> cython.void:
    """Turns digits into their values, and what lies before a cell into zeros."""
    text: cython.p_ulonglong = chunk.text[index]
    offsets: word = ONES * (119 - 8 * index) + ONES * ONES
    i: cython.Py_ssize_t
    for i in range(count):
        # Byte k of `reach` is at least 128 if that byte lies inside the cell.
        reach: word = chunk.size[i] + offsets & ONES * 0x80
        text[i] = (text[i] ^ ONES * ord("0")) & (reach << 1) - (reach >> 7)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _undecorate(
    start: cython.pp_const_uchar, end: cython.pp_const_uchar, style: cython.pointer[Style]
) -> cython.int:
    """Gives the exponent. Leaves the cell empty if it lacks the column's unit."""
    before: cython.Py_ssize_t = style.prefix_size
    after: cython.Py_ssize_t = style.suffix_size
    if before or after:
        if (
            max(before, after) > 8
            or end[0] - start[0] <= before + after
            or load_first(start[0], before) != load_first(style.prefix, before)
            or load_first(end[0] - after, after) != load_first(style.suffix, after)
        ):
            end[0] = start[0]
            return 0
        start[0] += before
        end[0] -= after + ((end[0] - after - 1)[0] == SPACE)
    digits: cython.p_const_uchar = end[0] - 2
    if end[0] - start[0] < 3 or not is_digit(digits[1]):
        return 0
    two: cython.bint = is_digit(digits[0])
    sign: cython.uint = (digits - two)[0] - ord("+")
    letter: cython.p_const_uchar = digits - two - (sign | 2 == 2)
    if letter[0] | SPACE != ord("e") or letter <= start[0]:
        return 0
    end[0] = letter
    return (10 * two * (digits[0] & 15) + (digits[1] & 15)) * (1 - 2 * (sign == 2))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _close_up_alike(
    chunk: cython.pointer[Chunk], words: cython.int, count: cython.Py_ssize_t, point: cython.uchar
) -> cython.bint:
    """If all cells have as many decimals, as most loggers write them, takes out the points in one sweep."""
    mark: word = point ^ ord("0")
    decimals: cython.int = 0
    power: cython.double = 1
    while chunk.text[decimals >> 3][0] >> 56 - 8 * (decimals & 7) & 0xFF != mark:
        decimals += 1
        power *= 10
        if decimals == min(8 * words, 23):
            return False
    shift: cython.int = 56 - 8 * (decimals & 7)
    unlike: word = 0
    i: cython.Py_ssize_t
    for i in range(count):
        unlike |= chunk.text[decimals >> 3][i] ^ mark << shift
    if unlike >> shift & 0xFF:
        return False

    for i in range(count):
        chunk.refused[i] = (chunk.size[i] & 31) - 2 >> 63
        chunk.has_point[i] = ALL
        chunk.power[i] = power
    index: cython.int
    for index in range(words):
        text: cython.p_ulonglong = chunk.text[index]
        own: cython.bint = index == decimals >> 3
        points: word = mark << shift if own else 0
        moving: word = ALL >> 56 - shift if own else ALL * (index > decimals >> 3)
        for i in range(count):
            chunk.refused[i] |= above_nine(text[i] ^ points)
            text[i] ^= (text[i] ^ (text[i] << 8 | text[i + CHUNK] >> 56)) & moving
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _close_up(
    chunk: cython.pointer[Chunk],
    index: cython.int,
    count: cython.Py_ssize_t,
    point: cython.uchar,
    last: cython.bint,
) -> cython.void:
    """Takes the point out of one word of each cell: what stands before it moves up."""
    points: word = ONES * (point ^ ord("0"))
    text: cython.p_ulonglong = chunk.text[index]
    i: cython.Py_ssize_t
    for i in range(count):
        digits: word = text[i]
        passed: word = 0 if last else chunk.has_point[i]
        other: word = above_nine(digits) >> 7
        found: word = 0 if other == 0 else ALL
        moving: word = (other << 8) + found | passed
        wrong: word = (digits ^ points) & (other << 8) - other | other & (other - 1 | passed)
        digits ^= (digits ^ (digits << 8 | text[i + CHUNK] >> 56)) & moving
        chunk.has_point[i] = found | passed
        chunk.refused[i] = wrong if last else wrong | chunk.refused[i]
        chunk.decimals[i] = (0 if last else chunk.decimals[i]) + (~moving & ONES)
        text[i] = digits


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _convert(text: cython.p_uchar, count: cython.Py_ssize_t) -> cython.void:
    """Replaces each four digits by their value."""
    four: cython.uint = 0
    i: cython.Py_ssize_t
    for i in range(2 * count):
        memcpy(cython.address(four), text + 4 * i, 4)
        four = four * cython.cast(cython.uint, 2561) >> 8 & 0x00FF00FF
        four = four * cython.cast(cython.uint, 6553601) >> 16
        memcpy(text + 4 * i, cython.address(four), 4)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _find_powers(
    chunk: cython.pointer[Chunk], count: cython.Py_ssize_t, exponents: cython.bint
) -> cython.void:
    """The power of ten to divide each cell's digits by; negated where it multiplies them."""
    i: cython.Py_ssize_t
    for i in range(count):
        counts: word = chunk.decimals[i] & chunk.has_point[i]
        counts += counts >> 32
        counts += counts >> 16
        places: cython.longlong = counts + (counts >> 8) & 31
        sign: cython.double = 1
        if exponents:
            places -= chunk.exponent[i]
            sign = -1.0 if places < 0 else 1.0
            places = -places if places < 0 else places
        no_digit: word = (chunk.size[i] & 31) + chunk.has_point[i] - 1
        chunk.refused[i] |= (no_digit | 22 - places) >> 63
        chunk.power[i] = (
            factor_if(places, 0, 1e1)
            * factor_if(places, 1, 1e2)
            * (factor_if(places, 2, 1e4) * factor_if(places, 3, 1e8))
        ) * (factor_if(places, 4, 1e16) * sign)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _divide(
    chunk: cython.pointer[Chunk],
    count: cython.Py_ssize_t,
    words: cython.int,
    exponents: cython.bint,
    values: cython.p_double,
) -> cython.void:
    i: cython.Py_ssize_t
    for i in range(count):
        digits: cython.double = value_of(chunk.text[0][i])
        if words > 1:
            digits = fma(value_of(chunk.text[1][i]), 1e8, digits)
        chunk.high[i] = with_sign(digits, chunk.negative[i])
        values[i] = chunk.high[i] / chunk.power[i]
    for i in range(count if exponents else 0):
        values[i] = chunk.high[i] * -chunk.power[i] if chunk.power[i] < 0 else values[i]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _divide_long(
    chunk: cython.pointer[Chunk], count: cython.Py_ssize_t, values: cython.p_double
) -> cython.void:
    """Also leaves the digits as `high + rest`, exactly, and in `low` what an integer loses."""
    i: cython.Py_ssize_t
    for i in range(count):
        upper: cython.double = value_of(chunk.text[2][i]) * 1e8 + value_of(chunk.text[1][i])
        product: cython.double = upper * 1e8
        rest: cython.double = value_of(chunk.text[0][i]) + fma(upper, 1e8, -product)
        chunk.high[i] = product + rest
        chunk.rest[i] = rest - (chunk.high[i] - product)
    points: word = ALL
    lost: word = 0
    for i in range(count):
        high: cython.double = chunk.high[i]
        power: cython.double = chunk.power[i]
        inverse: cython.double = 1 / power
        quotient: cython.double = high * inverse
        correction: cython.double = (fma(-quotient, power, high) + chunk.rest[i]) * inverse
        value: cython.double = quotient + fma(quotient, 2.0**-98, correction)
        doubt: word = bits_of(value) ^ bits_of(quotient + fma(quotient, -(2.0**-98), correction))
        chunk.refused[i] |= doubt | (bits_of(power) | bits_of(9e22 - high)) >> 63
        values[i] = with_sign(value, chunk.negative[i])
        points &= chunk.has_point[i]
    for i in range(0 if points else count):
        whole: cython.bint = (chunk.power[i] == 1) & (chunk.high[i] <= 2.0**64)
        low: word = bits_of(chunk.rest[i] if whole else 0) & ~chunk.has_point[i]
        chunk.low[i] = with_sign(double_of(low), chunk.negative[i])
        lost |= low << 1
    chunk.has_low = lost != 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _scale(
    chunk: cython.pointer[Chunk], count: cython.Py_ssize_t, scale: cython.double, values: cython.p_double
) -> cython.void:
    """Makes nanoseconds of the digits as they are written, not of the rounded number."""
    i: cython.Py_ssize_t
    for i in range(count):
        factor: cython.double = scale / chunk.power[i]
        product: cython.double = chunk.high[i] * factor
        rest: cython.double = fma(chunk.high[i], factor, -product) + chunk.rest[i] * factor
        chunk.refused[i] |= factor < 1
        values[i] = with_sign(product, chunk.negative[i])
        chunk.low[i] = with_sign(rest, chunk.negative[i])
    chunk.has_low = True
