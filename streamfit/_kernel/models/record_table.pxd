from streamfit._kernel.arithmetic.time_blocks cimport Blocks
from streamfit._kernel.models.model cimport Model

cdef class BlockTable:
    cdef Model like
    cdef Blocks* homes
    cdef Py_ssize_t size, waiting_cells
    cdef list waiting
    cdef int grow(self, Py_ssize_t size) except -1

# Only once the table is settled.
cdef inline Blocks blocks_at(BlockTable table, Py_ssize_t code) noexcept nogil:
    return table.homes[code] if table is not None and code < table.size else NULL
