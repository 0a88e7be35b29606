cdef enum:
    LONGEST_TIME = 64

cpdef enum Order:
    OPEN
    DMY
    MDY
    YMD
    ORDINAL

# How to read every time that is spelled alike. A place is that of a field's last digit, from 1; 0 is none.
cdef struct Shape:
    unsigned char trouble
    unsigned char century, year, month, day, day_hundreds
    unsigned char hour, long_hour, hour_hundreds, minute, second
    unsigned char fraction, fraction_size
    unsigned char offset_hour, offset_minute
    unsigned char named_month, meridiem, has_zone
    signed char offset_sign
    short named_offset

cdef int find_shape(const unsigned char* text, int size, int order, bint bare, Shape* shape) except -1 nogil
cdef bint is_time_word(const unsigned char* text, int size) except -1 nogil
