# How a record of running sums lies in memory: a header, then for each input column (the xs, then y)
# its origin and its bounds, then the upper triangle of the weighted sums of products of the expanded
# columns [1, x - origin..., y - origin], row by row. It is all doubles, and saved state holds it as is.
from libc.string cimport memcpy

from streamfit._kernel.arithmetic.double_double cimport Pair, Pairs, deviation, exact, scaled, times

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address) noexcept nogil

cdef enum:
    MAX_WIDTH = 1002  # limits.MAX_FEATURES, the constant and y

cdef struct Shape:
    Py_ssize_t inputs
    Py_ssize_t degree
    Py_ssize_t width  # expanded columns
    double shrink  # a power of two on x that keeps the powers of nanoseconds finite

cdef struct Header:
    double n
    double anchor  # the weight of the row that is the origin

cdef struct Bounds:
    double least
    double most

ctypedef Header* Record

cdef inline Shape shape_of(Py_ssize_t features, Py_ssize_t degree) noexcept nogil:
    cdef Shape shape
    shape.inputs = features + 1
    shape.degree = degree
    shape.width = features * degree + 2
    shape.shrink = 1
    return shape

cdef inline bint is_line(Shape* shape) noexcept nogil:
    return shape.width == 3

cdef inline Py_ssize_t triangle(Py_ssize_t width) noexcept nogil:
    return width * (width + 1) >> 1

cdef inline Py_ssize_t at(Py_ssize_t row, Py_ssize_t column, Py_ssize_t width) noexcept nogil:
    return triangle(width) - triangle(width - row) + column - row

cdef inline Py_ssize_t mirrored(Py_ssize_t a, Py_ssize_t b, Py_ssize_t width) noexcept nogil:
    return at(a, b, width) if a <= b else at(b, a, width)

cdef inline Pairs origin_of(Record record) noexcept nogil:
    return <Pairs>(record + 1)

cdef inline Bounds* bounds_of(Record record, Shape* shape) noexcept nogil:
    return <Bounds*>(origin_of(record) + shape.inputs)

cdef inline Pairs sums_of(Record record, Shape* shape) noexcept nogil:
    return origin_of(record) + 2 * shape.inputs

cdef inline Py_ssize_t bytes_of(Shape* shape) noexcept nogil:
    return (1 + 2 * shape.inputs + triangle(shape.width)) * sizeof(Pair)

cdef inline Record nth(Record records, Py_ssize_t index, Shape* shape) noexcept nogil:
    return <Record>(<char*>records + index * bytes_of(shape))

cdef inline void copy(Record target, Record source, Shape* shape) noexcept nogil:
    memcpy(target, source, bytes_of(shape))

cdef inline void expand(Pairs columns, Pairs row, Pairs origin, Shape* shape) noexcept nogil:
    # The columns [1, x..., y] of a row about an origin; for a polynomial, the powers of x.
    cdef Py_ssize_t j
    columns[0] = exact(1)
    for j in range(shape.inputs - 1):
        columns[j + 1] = deviation(row[j], origin[j])
    columns[shape.width - 1] = deviation(row[shape.inputs - 1], origin[shape.inputs - 1])
    if shape.degree > 1:
        columns[1] = scaled(columns[1], shape.shrink)
        for j in range(1, shape.degree):
            columns[j + 1] = times(columns[j], columns[1])
