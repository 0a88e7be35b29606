from streamfit._kernel.arithmetic.double_double cimport Pairs
from streamfit._kernel.arithmetic.held_rows cimport Rows
from streamfit._kernel.arithmetic.record_layout cimport Record, Shape

cdef enum:
    MOST_BLOCKS = 32
    MOST_CROSSED = 34  # the widest record whose blocks keep the products of its columns too
    MOST_CELLS = 1008
    # A clock is the position of an x that is a time, or one of these:
    BESIDE = -1  # a time given beside the x
    ALONG_X = -2  # the first x, though it is no time
    NO_CLOCK = -3

# This head is followed by the origin of each input and of the time, and then by the blocks in order.
# A block is its start, its count of rows, and sums laid out as the first `sums` of a record's. Two more
# are among those unless they have to follow: the weighted time, and the weight with squared decay factors.
cdef struct Timeline:
    double width  # 0 while each block holds one instant
    double widest  # 0 where nothing decays
    short count
    short room
    short cursor  # the block of the last row
    short clock
    short inputs
    short sums
    short time_at
    short squares_at
    short stride

ctypedef Timeline* Blocks

cdef inline double* origins_of(Blocks blocks) noexcept nogil:
    return <double*>(blocks + 1)

cdef inline double* block_at(Blocks blocks, Py_ssize_t index) noexcept nogil:
    return origins_of(blocks) + blocks.inputs + 1 + index * blocks.stride

cdef inline int clock_for(int preferred, double t) noexcept nogil:
    return BESIDE if preferred < 0 and t == t else preferred

cdef Blocks new_blocks(int clock, double widest, Shape* shape) noexcept nogil
cdef void tally(Blocks* home, int clock, Pairs row, double w, double t, Shape* shape) noexcept nogil
cdef void tally_fading(
    Blocks* home, Pairs row, double w, double t, double key, double factor, Shape* shape
) noexcept nogil
cdef void tally_run(
    Blocks* home, Blocks* spare, int clock, Rows rows, Py_ssize_t start, Py_ssize_t stop, Shape* shape
) noexcept nogil
cdef void tally_stretch(
    Blocks* home, int clock, Record record, Rows rows, Py_ssize_t start, Py_ssize_t stop, Shape* shape
) noexcept nogil
cdef void shift(double* block, Blocks blocks, double* steps, Shape* shape) noexcept nogil
cdef void follow(Blocks blocks, Pairs row, double t, Shape* shape) noexcept nogil
cdef void fade_blocks(Blocks blocks, double factor) noexcept nogil
cdef void merge_blocks(Blocks* home, Blocks other, Shape* shape) noexcept nogil
cdef bint reserve(Blocks* home, Py_ssize_t room) noexcept nogil
