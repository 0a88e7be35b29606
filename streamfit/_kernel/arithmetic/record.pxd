from streamfit._kernel.arithmetic.double_double cimport Pairs
from streamfit._kernel.arithmetic.held_rows cimport Rows
from streamfit._kernel.arithmetic.record_layout cimport Record, Shape

cdef void clear(Record record, Shape* shape) noexcept nogil
cdef void move_origin(Record record, Pairs target, Shape* shape) noexcept nogil
cdef void anchor(Record record, Pairs row, double w, Shape* shape) noexcept nogil
cdef void add_row(Record result, Record record, Pairs row, double w, Shape* shape) noexcept nogil
cdef Py_ssize_t add_to_lines(double* table, const int* codes, Rows rows, Py_ssize_t start, bint ahead) noexcept nogil
cdef void merge(Record result, Record a, Record b, Record spare, Shape* shape) noexcept nogil
cdef void scale(Record record, double factor, Shape* shape) noexcept nogil
cdef double vanishing_spread(Record record, Shape* shape) noexcept nogil
cdef object pack(Record record, Shape* shape)
cdef int unpack(Record record, const double[::1] numbers, Shape* shape) except -1
