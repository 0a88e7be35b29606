from streamfit._kernel.arithmetic.held_rows cimport Rows

cdef Rows copied(Rows rows)
cdef Rows in_runs(list pieces, int first, long long[::1] ends)
