cdef Py_ssize_t unescape_json(const unsigned char* text, Py_ssize_t size, unsigned char* out) noexcept nogil
cdef Py_ssize_t unescape_influx(const unsigned char* text, Py_ssize_t size, unsigned char* out) noexcept nogil
