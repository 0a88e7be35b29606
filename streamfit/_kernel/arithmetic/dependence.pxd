from streamfit._kernel.arithmetic.ldl cimport Factor
from streamfit._kernel.arithmetic.noise_family cimport Family
from streamfit._kernel.arithmetic.record_layout cimport Record, Shape
from streamfit._kernel.arithmetic.time_blocks cimport Blocks

cdef enum:  # as in inference/serial.py
    NOT_ASKED = 0
    INDEPENDENT = 1
    TOO_FEW = 2
    NOT_KEPT = 3
    SERIAL = 4

cdef struct Classical:  # of a fit. The newest row's decay factor is 1.
    double rows
    double weight
    double mass
    double effective_rows
    double residual_sum
    double noise
    double newest  # that factor as the blocks have it

cdef struct Finding:  # the figures of these names
    double dependence
    double widening
    double clock
    double first_time
    double last_time
    double ahead[4]
    double jitter

cdef class Examiner:
    cdef Factor factor
    cdef Shape* shape
    cdef Py_ssize_t terms
    cdef Blocks blocks
    cdef Classical fit
    cdef Family family
    cdef double* kept[32]
    cdef double weights[32]
    cdef double residuals[32]
    cdef double* steps
    cdef double* roots
    cdef double* loads
    cdef double* scores
    cdef double* extra
    cdef double* work
    cdef double unit, first, last, between, within, within_freedom, trace, fading, lag
    cdef int allocate(self, Factor factor) except -1
    cdef int examine(self, Blocks blocks, Classical fit, bint is_forced) noexcept nogil
    cdef bint choose(self) noexcept nogil
    cdef void load(self, Py_ssize_t index, double* block) noexcept nogil
    cdef void read(self) noexcept nogil
    cdef void detrend(self) noexcept nogil
    cdef bint is_dependent(self) noexcept nogil
    cdef void score(self) noexcept nogil
    cdef double white_covariance(self, double* a, double* b) noexcept nogil
    cdef void widen(self) noexcept nogil
    cdef void look_ahead(self, Finding* finding) noexcept nogil
    cdef void add_to(self, Record meat) noexcept nogil
    cdef double wald(self, Py_ssize_t first) noexcept nogil

cdef Examiner new_examiner(Factor factor)
