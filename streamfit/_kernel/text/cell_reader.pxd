from streamfit._kernel.text.key_table cimport KeyTable

# What is the matter with a cell or row. A later one outranks an earlier one, and from MALFORMED on it is bad.
cpdef enum Trouble:
    FINE
    MISSING
    MALFORMED
    NO_ORDER
    TOO_LARGE
    NEGATIVE
    CELL_COUNT
    NAMES
    MIDNIGHT
    OTHER_HEADER

cdef class Reader:
    cdef KeyTable fill_texts
    cdef bint reads_times
    cdef int place
    cdef readonly int lanes
    cdef double* values
    cdef Py_ssize_t stride

    cdef Py_ssize_t read(
        self, const unsigned char* text, const int* marks, const int* rows, Py_ssize_t count, Py_ssize_t at, int* troubles
    ) except -1 nogil
    cdef bint is_fill(self, const unsigned char* start, const unsigned char* end) except -1 nogil
    cdef void note(self, int trouble, Py_ssize_t at, int* troubles) noexcept nogil

cdef void strip(const unsigned char** start, const unsigned char** end) noexcept nogil
cdef bint says_nothing(const unsigned char* start, const unsigned char* end) noexcept nogil
cdef int space_at(const unsigned char* at) noexcept nogil
