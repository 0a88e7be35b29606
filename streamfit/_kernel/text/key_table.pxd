cimport cython
from streamfit._kernel.text.words cimport word

cdef struct Entry:
    word head
    word tail
    Py_ssize_t start
    int size
    unsigned int digest

@cython.final
cdef class KeyTable:
    cdef int* slots
    cdef size_t mask
    cdef Entry* entries
    cdef readonly Py_ssize_t count
    cdef unsigned char* store
    cdef Py_ssize_t stored
    cdef Py_ssize_t room
    cdef word seed

    cdef int code(self, const unsigned char* text, Py_ssize_t size, bint add) except -2 nogil
    cdef int folded_code(self, const unsigned char* text, Py_ssize_t size) except -2 nogil
    cdef int intern_cells(
        self, unsigned char* text, const int* marks, const int* rows, Py_ssize_t count, int* codes, Py_ssize_t step
    ) except -1 nogil
    cdef int _append(self, const unsigned char* text, Entry entry) except -2 nogil
