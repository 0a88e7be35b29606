from streamfit._kernel.arithmetic.double_double cimport Pair, Pairs
from streamfit._kernel.arithmetic.record_layout cimport Record, Shape

cdef struct Heap:  # all zeros is an empty one
    Pairs rows  # each is its time, its weight and its inputs
    Record totals  # that at place 0 is spare
    char* is_stale
    Py_ssize_t size
    Py_ssize_t capacity
    Py_ssize_t summed  # the places below this have totals

cdef inline Pairs late_row(Heap* heap, Py_ssize_t place, Shape* shape) noexcept nogil:
    return heap.rows + place * (shape.inputs + 2)

cdef bint add_late(Heap* heap, Pairs row, double w, Pair t, Shape* shape) noexcept nogil
cdef void drop_oldest(Heap* heap, Shape* shape) noexcept nogil
cdef void sum_into(Record record, Heap* heap, Py_ssize_t place, Shape* shape) noexcept nogil
cdef void release(Heap* heap) noexcept nogil
