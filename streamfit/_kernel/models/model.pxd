from streamfit._kernel.arithmetic.ldl cimport Factor
from streamfit._kernel.arithmetic.double_double cimport Pair, Pairs
from streamfit._kernel.arithmetic.held_rows cimport Rows, Verdict
from streamfit._kernel.arithmetic.record_layout cimport Record, Shape
from streamfit._kernel.arithmetic.time_blocks cimport Blocks

cdef extern from "Python.h":
    ctypedef struct PyMethodDef
    ctypedef struct PyMethodDescrObject:
        PyMethodDef* d_method
    object new_method "PyDescr_NewMethod"(type owner, PyMethodDef* method)

ctypedef PyMethodDescrObject* MethodDescriptor

cdef class Model:
    cdef Shape shape
    cdef public object spec
    cdef readonly tuple times
    cdef public object solving, provenance
    cdef readonly long long missing
    cdef bint settled, timed, x_is_time, failed
    cdef double unit, most_x
    cdef Factor factor
    cdef Blocks blocks
    cdef int clock  # the one that blocks of time prefer
    cdef bint x_tells_time  # though its numbers stay plain

    cdef int setup(self) except -1
    cdef int inherit(self, Model other) except -1
    cdef Model spawn(self)
    cdef void push(self, Pairs row, double w, Pair t) noexcept nogil
    cdef Verdict take(self, Rows rows, Py_ssize_t index) noexcept nogil
    cdef void prepare_trace(self, bint alone, bint stats) noexcept nogil
    cdef Record current(self) noexcept nogil
    cdef Record squared(self) noexcept nogil
    cdef double mass(self) noexcept nogil
    cdef double squared_mass(self) noexcept nogil
    cdef double newest(self) noexcept nogil
    cdef Blocks timeline(self, Blocks* spare, bint is_forced) noexcept nogil
    cdef bint wants_blocks(self, Rows rows) noexcept nogil
    cdef void changed(self, Pairs row, double w) noexcept nogil
    cdef int raise_if_failed(self) except -1
    cdef Pair as_time(self, Pair number) except *
    cdef int choose_clock(self) except -1
    cdef Pair read_time(self, object t) except *
    cdef int read_x(self, object value, Py_ssize_t column, Pairs result) except -1
    cdef int read_features(self, object x, Pairs row) except -1
    cdef int learn(self, Pairs row, object y, object w, object t) except -1
    cdef double estimate(self, Pairs row) except? -1
    cpdef Rows hold(self, object batch)
    cdef Pairs line_sums(self) except NULL
