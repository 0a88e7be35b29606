from libc.string cimport memcpy

from streamfit._kernel.arithmetic.double_double cimport Pair, Pairs

ctypedef Py_buffer View

cdef enum Verdict:
    COUNTS
    MISSING
    WEIGHTLESS
    REFUSED

cdef struct Strip:
    const char* values
    const char* low
    Py_ssize_t step
    Py_ssize_t low_step
    bint is_single  # contiguous float32

# A column of a packed record array lies at any address, so it is not read through a typed pointer.
cdef inline double double_at(const char* address) noexcept nogil:
    cdef double value
    memcpy(&value, address, sizeof(double))
    return value

cdef inline double single_at(const char* address) noexcept nogil:
    cdef float value
    memcpy(&value, address, sizeof(float))
    return value

cdef Verdict judge(Pairs row, double w, double t, Py_ssize_t inputs, double most_x) noexcept nogil
cdef object refusal(Pairs row, double w, Py_ssize_t inputs, double most_x)

cdef class Rows:
    cdef View* views
    cdef Py_ssize_t pinned
    cdef Strip* strips
    cdef Py_ssize_t size, inputs
    cdef double most_x, w
    cdef bint needs_time
    cdef Pair t
    cdef Pairs row
    cdef int pin(self, object array, Strip* strip) except -1
    cdef Verdict load(self, Py_ssize_t index) noexcept nogil
    cdef object refuse(self, Py_ssize_t index)
    cpdef int check(self) except -1
