cimport cython
from streamfit._kernel.text.key_table cimport KeyTable
from streamfit._kernel.text.cell_bounds cimport Splitter

cdef enum Kind:
    READING
    IGNORED
    MESSAGE
    TOTALS
    MISCOUNTED
    MOVED_HEADER

@cython.final
cdef class Sieve:
    cdef Splitter splitter
    cdef Py_ssize_t width, fewest
    cdef bint open_ended
    cdef KeyTable preamble, names, totals
    cdef int[::1] name_places
    cdef int[::1] label_places
    cdef unsigned char[::1] openings

    cdef Py_ssize_t take_usual(self, Py_ssize_t row, Py_ssize_t stop, int* rows) noexcept nogil
    cdef inline bint _is_suspect(self, const int* marks) noexcept nogil
    cdef int judge(self, Py_ssize_t row) except -1 nogil
    cdef int judge_unread(self, const int* marks, Py_ssize_t count, int otherwise) except -1 nogil
    cdef bint repeats_preamble(self, const int* marks, Py_ssize_t count) except -1 nogil
    cdef bint _is_totals(self, const int* marks, Py_ssize_t count) except -1 nogil
    cdef bint _count_fits(self, const int* marks, Py_ssize_t count) except -1 nogil
    cdef inline Py_ssize_t _cell(self, const int* marks, const unsigned char** start) noexcept nogil
