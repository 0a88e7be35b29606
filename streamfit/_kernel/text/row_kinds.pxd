cimport cython
from streamfit._kernel.text.key_table cimport KeyTable
from streamfit._kernel.text.cell_bounds cimport Splitter

# Those from COMMENT to SUMMARY are passed over, and the rest are bad.
cpdef enum Kind:
    READING
    EMPTY
    COMMENT
    HEADER
    MESSAGE
    SUMMARY
    MISCOUNTED
    STRAY_NAMES
    OTHER_TABLE

# A row's claim to be a total: none, UNLABELLED, or FIRST_WORD plus the code of its word.
cpdef enum Claim:
    UNLABELLED = 1
    FIRST_WORD = 2
    AT_FRONT = 0x10000
    IN_WANTED_CELL = 0x20000

@cython.final
cdef class Sieve:
    cdef Splitter splitter
    cdef readonly Py_ssize_t width
    cdef Py_ssize_t fewest, usual_width, usual_fewest
    cdef bint open_ended, hashed
    cdef KeyTable preamble, words
    cdef unsigned char[::1] roles
    cdef int[::1] label_places
    cdef unsigned char[::1] edges
    cdef object judge_words
    cdef int claim

    cdef Py_ssize_t take_usual(self, Py_ssize_t row, Py_ssize_t stop, int* rows) noexcept nogil
    cdef inline bint _is_suspect(self, const int* marks) noexcept nogil
    cdef inline bint _may_hold_word(self, const int* marks) noexcept nogil
    cdef int judge(self, Py_ssize_t row) except -1 nogil
    cdef int judge_unread(self, const int* marks, Py_ssize_t count, int otherwise) except -1 nogil
    cdef int _judge_words(self, const int* marks, Py_ssize_t count, int otherwise) except -1 nogil
    cdef bint opens_with_hash(self, const int* marks) noexcept nogil
    cdef bint repeats_preamble(self, const int* marks, Py_ssize_t count) except -1 nogil
    cdef int _claim(self, const int* marks, Py_ssize_t count) except -1 nogil
    cdef bint _count_fits(self, const int* marks, Py_ssize_t count) except -1 nogil
    cdef inline unsigned char _role(self, Py_ssize_t cell) noexcept nogil
    cdef inline Py_ssize_t _cell(self, const int* marks, const unsigned char** start) noexcept nogil
