from libc.math cimport fma
from streamfit._kernel.text.words cimport double_of, word

cdef enum:
    CHUNK = 256

# How the numbers of a column are written, and what to make of them.
cdef struct Style:
    unsigned char point
    const unsigned char* prefix
    const unsigned char* suffix
    Py_ssize_t prefix_size, suffix_size
    const double* fills
    Py_ssize_t fill_count
    bint allows_negative
    double scale  # nanoseconds in a unit, or 0 where the numbers are no times
    # Learned from the cells so far
    bint has_signs
    bint is_padded
    bint has_exponents
    int words

# A number is digits * 10**exponent. `whole` says that it was written as an integer.
cdef struct Number:
    word digits
    Py_ssize_t exponent
    bint whole
    double value

cdef struct Chunk:
    # The text that ends each cell, a word at a time from the right; then the value of those digits.
    word text[4][CHUNK]
    word negative[CHUNK]
    long long exponent[CHUNK]
    word size[CHUNK]
    word has_point[CHUNK]
    word decimals[CHUNK]
    # What a caller reads: nonzero for each cell that is left to it, and the digits beyond a double's.
    word refused[CHUNK]
    double low[CHUNK]
    bint has_low
    double high[CHUNK]
    double rest[CHUNK]
    double power[CHUNK]

cdef inline double value_of(word fours) noexcept nogil:
    # A small integer in the last bits of 2**52 is a conversion that AVX2 can do.
    cdef word unit = 0x4330000000000000ULL
    cdef double upper = double_of(fours & 0xFFFFFFFFULL | unit) - 4503599627370496.0
    return fma(upper, 1e4, double_of(fours >> 32 | unit) - 4503599627370496.0)

cdef inline double factor_if(long long places, int bit, double factor) noexcept nogil:
    return factor if <long long>(<word>places << (63 - bit)) < 0 else 1.0

cdef bint read_plain(
    const unsigned char* text, const int* marks, const int* rows, Py_ssize_t count, Style* style, Chunk* chunk, double* values
) noexcept nogil
