from cpython.ref cimport PyObject

# A wanted column: its reader or key table, and which cells it takes.
cdef struct Wanted:
    PyObject* handler
    int* cells
    Py_ssize_t count

# What a note on a row says. That of a bad row is its trouble.
cpdef enum Noted:
    PASSED = 100  # plus the kind of row
    CLAIMED = 200
