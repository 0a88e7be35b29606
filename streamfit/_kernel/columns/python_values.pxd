from streamfit._kernel.arithmetic.double_double cimport Pairs

cdef bint read(object value, Pairs result) except -1
