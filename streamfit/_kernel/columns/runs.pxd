from streamfit._kernel.arithmetic.held_rows cimport Rows

cdef Rows copied(Rows rows)
cdef Rows in_runs(list pieces, int first, Py_ssize_t[::1] ends)
