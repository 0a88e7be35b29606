# Eight bytes at a time, and the edges of a cell: helpers that have to inline into several modules.
# Text is always held with MARGIN readable bytes on both sides, and words are little-endian.
from libc.string cimport memcpy

ctypedef unsigned long long word

cdef extern from * nogil:
    ctypedef unsigned long long wide "unsigned __int128"
    const word ONES "0x0101010101010101ULL"
    const word ALL "(~0ULL)"
    const word GOLDEN "0x9E3779B97F4A7C15ULL"
    int trailing_zeros "__builtin_ctzll"(word)
    int leading_zeros "__builtin_clzll"(word)
    int count_ones "__builtin_popcountll"(word)
    bint unlikely(bint)

cdef enum:
    MARGIN = 128
    TAB = 9
    LF = 10
    CR = 13
    SPACE = 32
    QUOTE = 34

cdef inline word load(const unsigned char* at) noexcept nogil:
    cdef word value
    memcpy(&value, at, 8)
    return value

cdef inline word bits_of(double value) noexcept nogil:
    return load(<const unsigned char*>&value)

cdef inline double double_of(word bits) noexcept nogil:
    cdef double value
    memcpy(&value, &bits, 8)
    return value

cdef inline double with_sign(double value, word sign_bit) noexcept nogil:
    return double_of(bits_of(value) ^ sign_bit)

cdef inline word load_first(const unsigned char* at, Py_ssize_t count) noexcept nogil:
    # At most `count` bytes; zeros in place of the rest.
    return load(at) & (ALL if count >= 8 else ~(ALL << (8 * count)))

cdef inline word above_nine(word values) noexcept nogil:
    # The top bit of each byte above 9. Bytes after one above 127 may be flagged too.
    return ((values + ONES * 0x76) | values) & (ONES * 0x80)

cdef inline word eight_digits(word digits) noexcept nogil:
    digits = (digits * 2561 >> 8) & 0x00FF00FF00FF00FFULL
    digits = (digits * 6553601 >> 16) & 0x0000FFFF0000FFFFULL
    return digits * 42949672960001ULL >> 32

cdef inline bint is_digit(unsigned char byte) noexcept nogil:
    return <unsigned char>(byte - 48) < 10

cdef inline bint is_letter(unsigned char byte) noexcept nogil:
    return <unsigned char>((byte | 32) - 97) < 26 or byte > 127

cdef inline bint is_blank(unsigned char byte) noexcept nogil:
    # 26 is the end-of-file mark of DOS.
    return byte == SPACE or byte == CR or byte == TAB or byte == 26

cdef inline bint trim(const unsigned char** start, const unsigned char** end) noexcept nogil:
    # Drops the blanks around a cell, then its quotes. True if it had quotes.
    if start[0][0] > QUOTE and (end[0] - 1)[0] > QUOTE:
        return False
    end[0] -= start[0] < end[0] and (end[0] - 1)[0] == CR
    if end[0] - start[0] > 1 and start[0][0] == QUOTE and (end[0] - 1)[0] == QUOTE:
        start[0] += 1
        end[0] -= 1
        return True
    while start[0] < end[0] and is_blank(start[0][0]):
        start[0] += 1
    while start[0] < end[0] and is_blank((end[0] - 1)[0]):
        end[0] -= 1
    if end[0] - start[0] < 2 or start[0][0] != QUOTE or (end[0] - 1)[0] != QUOTE:
        return False
    start[0] += 1
    end[0] -= 1
    return True
