from streamfit._kernel.arithmetic.double_double cimport Pairs
from streamfit._kernel.live.steps cimport Steps

cdef enum:
    REPLAYING = 1
    FILLING = 2

cdef class Clocks(Steps):
    cdef double now
    cdef dict parked

    cdef int arrive(self, Pairs reading) except -1
    cdef int count_days(self, Pairs reading) except -1
    cdef int open(self, Pairs reading) except -1
    cdef int review(self) except -1
    cdef int judge(self, Pairs reading) except -1
    cdef int advance(self, Pairs reading) except -1
    cdef int meet_old(self, Pairs reading) except -1
    cdef int wait(self, Pairs reading) except -1
    cdef int release(self) except -1
    cdef int leap(self) except -1
    cdef int go_back(self) except -1
    cdef int follow(self, Pairs reading) except -1
    cdef int insert(self, Pairs reading) except -1
    cdef int change_clock(self, int what) except -1
    cdef bint unpark(self, Pairs reading) except -1
    cdef bint has_had(self, Pairs reading) noexcept
    cdef bint is_on_grid(self) noexcept
    cdef bint is_paced(self, double seconds) noexcept
    cdef bint is_on_guide(self, Pairs reading) noexcept
