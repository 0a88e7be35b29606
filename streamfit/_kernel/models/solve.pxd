from streamfit._kernel.arithmetic.dependence cimport Examiner, Finding
from streamfit._kernel.arithmetic.double_double cimport Pair, Pairs
from streamfit._kernel.arithmetic.ldl cimport Factor
from streamfit._kernel.arithmetic.record_layout cimport Record, Shape
from streamfit._kernel.arithmetic.time_blocks cimport Blocks
from streamfit._kernel.models.model cimport Model

# A row of figures, as `inference.figures.Figures` reads it. The Finding follows, then the least and greatest
# of each column, each term's estimate, and then its standard error.
cdef struct Head:
    double n
    double missing
    double rank
    double dof
    double r2
    double adj_r2
    double f
    double mse
    double residual_std
    double total_squares
    double noise
    double centre_x
    double centre_y
    double centre_variance
    double vanishing_spread
    double mean_weight

# With the record and the meat, this is all that a solution is made again from.
cdef struct Known:
    double decays
    double mass  # the sum of the decay factors, the newest being 1
    double effective_rows
    double freedom
    double dof
    double f
    Finding finding

cdef class Solution:
    cdef readonly Model model  # an empty one that knows how to read x
    cdef readonly Py_ssize_t rank
    cdef readonly Py_ssize_t width  # that of a row of figures
    cdef readonly Py_ssize_t frozen_width
    cdef readonly double weight, residual_sum
    cdef Factor factor
    cdef Examiner examiner
    cdef Shape* shape
    cdef Known* known
    cdef Record record, meat
    cdef Blocks spare
    cdef Py_ssize_t terms
    cdef bint intercept, is_asked, is_forced, has_finding
    cdef double ridge, explained_sum
    cdef double* units  # for each x and for y: how many of its own units make one of the results'

    cdef void solve_model(self, Model model) noexcept nogil
    cdef void solve(self) noexcept nogil
    cdef void count_freedom(self) noexcept nogil
    cdef double noise(self) noexcept nogil
    cdef void examine(self, Blocks blocks, bint has_clock, double newest) noexcept nogil
    cdef void write(self, double* row, double missing) noexcept nogil
    cdef double freeze(self, Model model) noexcept nogil
    cdef void penalise(self, double ridge) noexcept nogil
    cdef void split_variation(self, double ridge) noexcept nogil
    cdef double trace(self) noexcept nogil
    cdef void recipe(self, Py_ssize_t term, Pairs result) noexcept nogil
    cdef void halves(self, Pairs recipe, Pairs left, Pairs right) noexcept nogil
    cdef double variance(self, Pairs recipe) noexcept nogil
    cdef void write_terms(self, double* cells, double factor, double deviation) noexcept nogil
    cdef void write_centre(self, Head* head) noexcept nogil
    cdef Pair mean(self, Py_ssize_t column) noexcept nogil
