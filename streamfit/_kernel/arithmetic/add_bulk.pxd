from streamfit._kernel.arithmetic.held_rows cimport Rows
from streamfit._kernel.arithmetic.record_layout cimport Record, Shape
from streamfit._kernel.arithmetic.time_blocks cimport Blocks

cdef struct Lane:  # one column of a block
    double* hi
    double* lo  # counts only where `has_lo` is set
    bint has_lo

ctypedef Lane* Lanes

cdef struct Skipped:
    Py_ssize_t missing
    Py_ssize_t refused

cdef Py_ssize_t add_runs(
    double* table, Blocks* blocks, int clock, Rows rows, const long long* ends, Py_ssize_t runs, Shape* shape
) except -1
cdef Skipped add_rows(Record record, Blocks* blocks, int clock, Rows rows, Shape* shape) except *
