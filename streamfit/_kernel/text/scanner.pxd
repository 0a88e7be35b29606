from cpython.ref cimport PyObject

# A wanted column: its reader or key table, and which cells it takes.
cdef struct Wanted:
    PyObject* handler
    int* cells
    Py_ssize_t count
