cdef enum:
    KINDS = 8
    LOUDNESSES = 6  # the first is silence: white noise alone
    WALK = 3  # the kinds before it fade, and those after it are smooth
    BEND = 4
    MOST_TRENDS = 8
    # What a sum of block means also takes of the noise at the last block:
    NOTHING = 0
    LEVEL = 1
    RATE = 2

# From one block to the next, for each kind: the state (level, rate) is multiplied by
# [[keep, carry], [0, hold]], and gains noise with the covariance [[level, cross], [cross, rate]].
cdef struct Step:
    double keep[KINDS]
    double carry[KINDS]
    double hold[KINDS]
    double level[KINDS]
    double cross[KINDS]
    double rate[KINDS]
    double averaged[KINDS]  # what a block's mean varies less than one instant does

cdef struct Family:
    # Given, for each block:
    Py_ssize_t count
    Py_ssize_t trends
    double freedom
    double time[32]  # from 0 to 1
    double rows[32]
    double share[32]  # of the weight
    double white[32]  # the variance of the mean of white noise, about 1
    double columns[MOST_TRENDS + 1][32]  # the trends, then the residual
    # Worked out:
    Step steps[32]
    double chance[LOUDNESSES][KINDS]
    double quiet[LOUDNESSES][KINDS]  # the variance of the white part
    double loud[LOUDNESSES][KINDS]  # the factor on the kind's covariance

cdef void weigh(Family* family) noexcept nogil
cdef void covariances(Family* family, double* a, int a_end, double* b, int b_end, double* result) noexcept nogil
