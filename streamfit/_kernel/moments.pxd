from streamfit._kernel.pair cimport Pairs

cdef bint read(object value, Pairs result) except -1
