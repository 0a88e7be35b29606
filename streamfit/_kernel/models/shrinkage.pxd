cimport cython

from streamfit._kernel.arithmetic.double_double cimport Pairs
from streamfit._kernel.arithmetic.ldl cimport Factor
from streamfit._kernel.arithmetic.record_layout cimport Record
from streamfit._kernel.models.model cimport Model

@cython.final
cdef class Shrinkage:
    cdef Model model
    cdef Factor factor
    cdef Record penalised
    cdef bint is_current
    cdef Factor ridge(self, double penalty)
    cdef double guarded(self, Pairs row, double exact) except? -1
    cdef void load(self, double penalty, bint standardised) noexcept
