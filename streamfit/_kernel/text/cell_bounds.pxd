cimport cython
from streamfit._kernel.text.words cimport word

cdef void* resized(void* memory, size_t size) except NULL nogil

@cython.final
cdef class Splitter:
    cdef int separator
    cdef bint multiline
    cdef Py_ssize_t capacity
    cdef unsigned char* memory
    cdef unsigned char* text
    cdef unsigned char* flags
    cdef int* marks
    cdef int* row_marks
    cdef Py_ssize_t rows
    cdef Py_ssize_t common_width  # the cells in every row, or 0 if rows differ
    cdef bint all_numeric  # whether every row is known to start with a number
    cdef bint hides_lines
    cdef Py_ssize_t hidden  # line ends inside quotes that are still flagged
    cdef bint in_quote

    cdef int reserve(self, Py_ssize_t size) except -1 nogil
    cdef void split(self, Py_ssize_t size) noexcept nogil
    cdef Py_ssize_t cell_count(self, Py_ssize_t row) noexcept nogil
    cdef Py_ssize_t lines_between(self, Py_ssize_t start, Py_ssize_t end) noexcept nogil
    cdef bint _classify(self, Py_ssize_t size) noexcept nogil
    cdef Py_ssize_t _mark(self, Py_ssize_t size, bint quotes) noexcept nogil
    cdef void _hide_quoted(self, Py_ssize_t size) noexcept nogil
    cdef Py_ssize_t _closing_quote(self, Py_ssize_t opening, Py_ssize_t size, bint one_line) noexcept nogil
