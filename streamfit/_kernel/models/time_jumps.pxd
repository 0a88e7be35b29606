from streamfit._kernel.models.model cimport Model
from streamfit._kernel.arithmetic.double_double cimport Pair, Pairs

cdef class Clocked(Model):
    cdef readonly double span
    cdef double leap
    cdef Py_ssize_t confirmations, waiting
    cdef long long dropped
    cdef bint started, tracing
    cdef Pair latest
    cdef Pairs held

    cdef void accept(self, Pairs row, double w, Pair t) noexcept nogil
    cdef void restart(self) noexcept nogil
    cdef void expire(self) noexcept nogil
    cdef void enter(self, Pairs row, double w, Pair t) noexcept nogil
    cdef void hold_back(self, Pairs row, double w, Pair t) noexcept nogil
    cdef void retry(self, Py_ssize_t first) noexcept nogil
    cdef Pairs slot(self, Py_ssize_t index) noexcept nogil
    cdef bint is_rewinding(self) noexcept nogil
