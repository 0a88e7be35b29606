from streamfit._kernel.arithmetic.record_layout cimport Shape
from streamfit._kernel.arithmetic.time_blocks cimport Blocks

cdef Blocks rearranged(Blocks blocks, Shape* old, Shape* new, const Py_ssize_t* sources) noexcept nogil
cdef object pack_blocks(Blocks blocks)
cdef int unpack_blocks(Blocks* home, const double[::1] numbers, double widest, Shape* shape) except -1
