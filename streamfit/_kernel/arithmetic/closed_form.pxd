# The closed form of a straight line. Inline and free of branches, so that a loop over rows vectorises.
from libc.math cimport NAN

from streamfit._kernel.arithmetic.double_double cimport Pair, Pairs, cancel, exact, minus, over, plus, times

cdef struct Line:
    Pair mean_x  # these two are about the origin
    Pair mean_y
    Pair xx  # these two are about the means
    Pair xy
    Pair slope  # NaN while x has no spread

cdef inline double least_pivot() noexcept nogil:
    # Below this the low half of a sum is subnormal and its digits are gone.
    return 1e-285

cdef inline Line line_through(Pair w, Pair x, Pair y, Pair xx, Pair xy) noexcept nogil:
    cdef Line line
    cdef Pair share = over(exact(1), w)
    line.mean_x = times(x, share)
    line.mean_y = times(y, share)
    line.xx = minus(xx, times(x, line.mean_x))
    line.xy = cancel(xy, times(x, line.mean_y))
    line.xx.hi = line.xx.hi if line.xx.hi > least_pivot() else NAN
    line.slope = over(line.xy, line.xx)
    return line

cdef inline Line line_of(Pairs sums) noexcept nogil:
    return line_through(sums[0], sums[1], sums[2], sums[3], sums[4])

cdef inline Pair height(Line line, Pair origin_x, Pair origin_y, Pair x) noexcept nogil:
    return cancel(plus(origin_y, line.mean_y), times(line.slope, plus(minus(origin_x, x), line.mean_x)))
