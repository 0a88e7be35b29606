cdef extern from *:
    const bint CPU_IS_FIT  # defined by setup.py
    const bint CPU_IS_WIDE
