from streamfit._kernel.text.words cimport word

cdef enum:
    LONGEST_TIME = 64

cpdef enum Order:
    OPEN
    DMY
    MDY
    YMD
    ORDINAL

# How to read what is spelled in digits and spaces alone. Bits.
cpdef enum Bare:
    DATES = 1
    MONTHS = 2       # 202407
    MILLISECONDS = 4  # a last number after the seconds
    HHMMSS = 8
    HHMM = 16
    MINUTES = 32     # 01:30 is minutes and seconds

# How to read every time that is spelled alike. A place is that of a field's last digit, from 1; 0 is none.
cdef struct Shape:
    unsigned char trouble
    unsigned char century, year, month, day, day_hundreds
    unsigned char hour, long_hour, hour_hundreds, minute, second
    unsigned char fraction, fraction_size, fraction_lacks
    unsigned char quarter, week, weekday
    unsigned char offset_hour, offset_minute
    unsigned char named_month, meridiem, has_zone
    signed char offset_sign
    short named_offset

# A run of digits or a month's name: the place of its last byte, its size (0 for a name), the mark before it.
cdef struct Part:
    int place, size
    unsigned char mark

# A spelling that a reader has met. `clock` masks the digits of the time of day.
cdef struct Known:
    word spelling[8]
    Py_ssize_t size
    Shape shape
    word clock[4]
    word limits[4]

cdef int find_shape(const unsigned char* text, int size, int order, int bare, Shape* shape) except -1 nogil
cdef bint is_time_word(const unsigned char* text, int size) except -1 nogil
