# Double-double arithmetic: a number is the unevaluated sum of two doubles, about 32 digits.
# These live in a .pxd because calls between compiled modules do not inline.
from libc.math cimport fabs, fma

cdef struct Pair:
    double hi
    double lo

ctypedef Pair* Pairs

cdef inline Pair pair(double hi, double lo) noexcept nogil:
    cdef Pair result
    result.hi = hi
    result.lo = lo
    return result

cdef inline Pair exact(double value) noexcept nogil:
    return pair(value, 0)

cdef inline Pair tidy(double big, double small) noexcept nogil:
    cdef double hi = big + small
    return pair(hi, small - (hi - big))

cdef inline Pair two_sum(double a, double b) noexcept nogil:
    cdef double hi = a + b
    cdef double part = hi - a
    return pair(hi, (a - (hi - part)) + (b - part))

cdef inline Pair plus(Pair a, Pair b) noexcept nogil:
    cdef Pair high = two_sum(a.hi, b.hi)
    return tidy(high.hi, high.lo + (a.lo + b.lo))

cdef inline Pair negated(Pair a) noexcept nogil:
    return pair(-a.hi, -a.lo)

cdef inline Pair minus(Pair a, Pair b) noexcept nogil:
    return plus(a, negated(b))

cdef inline Pair deviation(Pair a, Pair b) noexcept nogil:
    # a - b in half the steps where both are plain doubles. The branch rules it out for vector loops.
    return two_sum(a.hi, -b.hi) if a.lo == b.lo else minus(a, b)

cdef inline Pair cancel(Pair a, Pair b) noexcept nogil:
    # a - b, but exactly zero where only rounding error is left.
    cdef Pair rest = minus(a, b)
    cdef bint is_noise = fabs(rest.hi) <= 1e-29 * fabs(a.hi)
    return pair(0 if is_noise else rest.hi, 0 if is_noise else rest.lo)

cdef inline double product(double a, double b) noexcept nogil:
    # GCC 12's vectoriser fuses a plain a * b into a following sum even with -ffp-contract=off.
    return fma(a, b, 0)

cdef inline Pair times(Pair a, Pair b) noexcept nogil:
    cdef double hi = product(a.hi, b.hi)
    return pair(hi, fma(a.lo, b.hi, fma(a.hi, b.lo, fma(a.hi, b.hi, -hi))))

cdef inline Pair scaled(Pair a, double factor) noexcept nogil:
    cdef double hi = product(a.hi, factor)
    return pair(hi, fma(a.lo, factor, fma(a.hi, factor, -hi)))

cdef inline Pair over(Pair a, Pair b) noexcept nogil:
    cdef double inverse = 1 / b.hi
    cdef double hi = product(a.hi, inverse)
    return tidy(hi, (fma(-hi, b.hi, a.hi) + fma(-hi, b.lo, a.lo)) * inverse)

cdef inline double rounded(Pair a) noexcept nogil:
    return a.hi + a.lo

# Loops vectorise best over strips: `gap` high halves side by side, then as many low ones, then the next strip.
cdef inline Pair get_split(const double* lane, Py_ssize_t strip, Py_ssize_t gap) noexcept nogil:
    return pair(lane[2 * strip * gap], lane[(2 * strip + 1) * gap])

cdef inline void set_split(double* lane, Py_ssize_t strip, Py_ssize_t gap, Pair value) noexcept nogil:
    lane[2 * strip * gap] = value.hi
    lane[(2 * strip + 1) * gap] = value.lo
