# What `watch` notes about a series besides its sums. All doubles, in the order of series.FIELDS.
cdef struct Entry:
    double rows
    double bad
    double untimed
    double outliers
    double missing  # these two: what the series' earlier models counted, before it was started afresh
    double late
    double last_seen  # the wall clock at the last reading
    double pause  # about the longest recent time between arrivals
    double began  # the first y
    double x  # of the last reading, as is t; times in seconds
    double t
    double progress  # how far the feed's time had run by then
    double by_arrival
    double scale  # the smallest power of ten that has made every y a whole number
    double run  # outliers in a row

ctypedef Entry* Entries
