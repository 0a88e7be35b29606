# What `watch` notes about a series besides its sums, and what every ordinary reading does to that.
# All are doubles, and saved state holds them by name. Times are in seconds.
from libc.math cimport fabs

cdef enum:
    MARKS = 8

cdef struct Entry:
    # Counts. The next two are those of the series' earlier models.
    double missing
    double late
    double rows
    double bad
    double untimed
    double outliers
    double repeated
    double unpaired
    double steps

    # Options. Without a limit, it is infinite.
    double below
    double above
    double sigmas
    double raw
    double span_rows
    double span_seconds

    # Arrivals
    double last_seen  # the wall clock at the last one
    double arrived_before
    double pause  # about the longest recent time between two
    double arrivals
    double steady  # those in a row that brought a reading or two, as a live sensor's do
    double rows_before  # the count before the last one
    double by_arrival
    double unit  # the seconds in one of x; 0 where it is no time
    double progress  # how far the feed's time had run
    double last  # y as it came

    # Limits
    double newest  # the y with the latest time, and the one before it
    double previous
    double side  # -1 below, 1 above, 0 within
    double run  # the readings in a row that speak for another side, and how strongly
    double excess
    double announced  # the alert as last reported

    # The clock
    double x  # of the latest reading, as is t
    double t
    double gap  # about the longest recent time between readings
    double first  # the earliest time on this clock, and a mark of that reading
    double first_mark
    double start  # the time of the last step
    double shift  # the days that a time of day has counted
    double hole_from  # the last long stretch without readings
    double hole_to
    double hole_rows
    double cursor  # how far a run of old readings has come, and where it will end
    double cursor_end
    double cursor_kind
    double cursor_rows
    double late_rows  # the count at the last reading out of order, and up to which more are expected
    double messy_rows
    double old_run
    double old_t
    double waiting  # readings held for their time, and the wall clock at the first
    double waiting_since

    # Values. The guide is a line of the recent past, in plain doubles and alike for every model.
    double opening  # the first readings kept for review; -1 after that
    double held
    double seen
    double n  # readings since the last step
    double y1  # the last one fitted
    double t1
    double rough  # the mean change between neighbours that the slope does not explain
    double change  # the last one
    double grain  # the smallest change, or difference of two
    double scale  # the smallest power of ten that has made every y a whole number
    double guide_t
    double guide_y
    double slope
    double w  # sums of u, the time from guide_t, and r, the distance from the guide
    double u
    double r
    double uu
    double ur
    double rr
    double scatter
    double old_scatter  # before the step; it fades
    double near  # a reading within this of the last, and within `far` of the guide, is ordinary
    double far
    double due  # readings until the guide is redrawn
    double block
    double put_off
    double close_t  # the last time that a reading was close to the guide
    double was_gradual  # the last step
    double turns  # how often the fit may yet start afresh as part of the last step
    double is_ramp
    double usual_slope  # before the step
    double is_calm  # nothing is held or in doubt
    double next_mark
    double marks[MARKS]  # of the last readings

ctypedef Entry* Entries

cdef inline double mark_of(double t, double y) noexcept nogil:
    return t + 1234.56789 * y

cdef inline double noise_of(Entries e) noexcept nogil:
    # A reading's standard deviation, from its neighbours or from rounding.
    return max(0.886 * e.rough, 0.29 * e.grain)

cdef inline double jump_of(Entries e, double t, double y) noexcept nogil:
    return min(fabs(y - e.y1), fabs(y - e.y1 - e.slope * (t - e.t1)))

cdef inline double off_guide(Entries e, double t, double y) noexcept nogil:
    return y - e.guide_y - e.slope * (t - e.guide_t)

cdef inline void note_time(Entries e, double x, double t, double y) noexcept nogil:
    cdef int place = <int>e.next_mark & (MARKS - 1)
    if t > e.t:
        e.gap = max(min(t - e.t, 3 * e.gap), 0.95 * e.gap) if e.gap else t - e.t
    e.x, e.t, e.marks[place], e.next_mark = x, t, mark_of(t, y), place + 1

cdef inline void note_neighbour(Entries e, double t, double y, double share) noexcept nogil:
    cdef double change = fabs(y - e.y1)
    # The last term keeps a constant series' roughness from fading into slow subnormal numbers.
    e.rough += share * (fabs(y - e.y1 - e.slope * (t - e.t1)) - e.rough) + 1e-290
    if change < e.grain or not e.grain:
        if change:
            e.grain = change
    e.y1, e.t1, e.change = y, t, change
    e.seen += 1

cdef inline void note_guide(Entries e, double t, double y) noexcept nogil:
    cdef double u = t - e.guide_t, r = off_guide(e, t, y)
    e.w += 1
    e.u += u
    e.r += r
    e.uu += u * u
    e.ur += u * r
    e.rr += r * r
    e.close_t = t if fabs(r) <= 2.5 * e.scatter else e.close_t
    e.n += 1
    e.due -= 1

cdef inline void note_limits(Entries e, double y) noexcept nogil:
    # It takes two readings to change sides, and more if they are within the noise of the limit.
    cdef double noise, margin
    cdef bint was_below = e.newest < e.below
    e.previous, e.newest = e.newest, y
    if not e.side and e.below <= y <= e.above:
        e.run = 0
        return
    noise = noise_of(e) + 1e-300
    if not e.run or (not e.side and was_below != (y < e.below)):
        e.run = e.excess = 0
    if not e.side:
        e.run += 1
        e.excess += min(max(e.below - y, y - e.above) / noise, 3)
        if e.run >= 2 and (e.excess > 4 or e.run >= 6):
            e.side, e.run = -1 if y < e.below else 1, 0
        return
    margin = y - e.below if e.side < 0 else e.above - y
    e.run = e.run + 1 if margin >= 0 else 0
    e.excess = max(0, e.excess + min(margin / noise - 1, 3.5))
    if e.run >= 2 and (e.excess > 6 or e.run >= 40):
        e.side, e.run = -1 if max(y, e.previous) < e.below else 1 if min(y, e.previous) > e.above else 0, 0
