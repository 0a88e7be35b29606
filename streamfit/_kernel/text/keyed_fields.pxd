cdef enum:
    LONGEST_PATH = 1024

cdef enum Form:
    ABSENT
    PLAIN
    JSON_ESCAPED
    INFLUX_ESCAPED
    TRUE_WORD
    FALSE_WORD
    STAMP

ctypedef struct Wanted:
    const unsigned char* name
    Py_ssize_t name_size
    const unsigned char* text
    Py_ssize_t size
    Form form

ctypedef struct Record:
    Wanted* wanted
    int count
    unsigned long long name_sizes  # a bit for each length of a wanted name, modulo 64
    void* listing                  # a list that receives every field, or NULL
    unsigned char path[LONGEST_PATH]

cdef Py_ssize_t copy_plain(const unsigned char* text, Py_ssize_t size, Form form, unsigned char* out) noexcept nogil
cdef const unsigned char* read_prefix(Record* record, const unsigned char* p, bint has_topic) noexcept nogil
cdef const unsigned char* read_json(Record* record, const unsigned char* p) noexcept nogil
cdef const unsigned char* read_influx(Record* record, const unsigned char* p) noexcept nogil
cdef const unsigned char* read_pairs(Record* record, const unsigned char* p) noexcept nogil
