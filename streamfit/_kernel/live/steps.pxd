from streamfit._kernel.arithmetic.double_double cimport Pair, Pairs
from streamfit._kernel.live.entry cimport Entries
from streamfit._kernel.models.model cimport Model

# A reading is held as pairs: the model's time, its weight with its time in seconds, then the xs and y.
# A series' store has PLACES of them: those held for their value, then from WAITING those held for their time.
cdef enum:
    PLACES = 9
    WAITING = 5

cdef enum Happening:
    SPIKE
    STEP
    WILD_STAMP
    CLOCK_SET
    CLOCK_BACK
    CLOCK_RIGHT
    MIDNIGHT
    REPLAY

cdef inline double time_of(Pairs reading) noexcept nogil:
    return reading[1].lo

cdef class Steps:
    cdef list models, stores
    cdef readonly list events
    cdef Model model
    cdef Entries e
    cdef Py_ssize_t code, width
    cdef bint draws
    cdef double[:, :, ::1] points
    cdef double[:, ::1] drawn

    cdef Pairs place(self, Py_ssize_t index) except NULL
    cdef int keep(self, Py_ssize_t index, Pairs reading) except -1
    cdef double x_of(self, Pairs reading) noexcept
    cdef double y_of(self, Pairs reading) noexcept
    cdef int tell(self, Happening what, Pairs reading, double expected) except -1
    cdef void draw(self, double x, double y) noexcept
    cdef void admit(self, Pairs reading) noexcept
    cdef void learn(self, Pairs reading) noexcept
    cdef void redraw(self) noexcept
    cdef double reach(self, double t) noexcept
    cdef double neighbour_bar(self) noexcept
    cdef int doubt(self, Pairs reading, double since) noexcept
    cdef int weigh(self, Pairs reading) except -1
    cdef int weigh_by_line(self, Pairs reading) except -1
    cdef int let_go(self, bint came_back) except -1
    cdef int step(self) except -1
    cdef int renew(self) except -1
    cdef Py_ssize_t start_from(self, Py_ssize_t first, Py_ssize_t count, double tolerance) except -1
