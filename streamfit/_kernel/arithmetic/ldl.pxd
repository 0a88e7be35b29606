from streamfit._kernel.arithmetic.double_double cimport Pair, Pairs
from streamfit._kernel.arithmetic.record_layout cimport Record, Shape

cdef class Factor:
    cdef Shape shape
    cdef Py_ssize_t rank, patience, stride
    cdef bint solved, is_swept, has_moved
    cdef Pairs origin, cells, beta, work, swept, leads
    cdef double* noise
    cdef double* upper
    cdef double* rests
    cdef int allocate(self, Shape* shape) except -1
    cdef void load(self, Record record, bint intercept) noexcept nogil
    cdef Pair sweep(self) noexcept nogil
    cdef void absorb(self, Pairs row, double w) noexcept nogil
    cdef bint grow_pivots(self, double w, Pairs gains) noexcept nogil
    cdef Pair pivot(self, Py_ssize_t column) noexcept nogil
    cdef void forward(self, Pairs vector) noexcept nogil
    cdef void backward(self, Pairs vector) noexcept nogil
    cdef void solve(self) noexcept nogil
    cdef Pair apply(self, Pairs vector) noexcept nogil
    cdef Pair predict(self, Pairs row) noexcept nogil

cdef Factor new_factor(Shape* shape)
cdef Pair dot(Pairs a, Pairs b, Py_ssize_t size) noexcept nogil
cdef void add_multiple(Pairs target, Pair by, Pairs source, Py_ssize_t size) noexcept nogil
