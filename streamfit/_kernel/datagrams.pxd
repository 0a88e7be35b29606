cdef extern from "<sys/socket.h>" nogil:
    ctypedef unsigned int socklen_t
    cdef struct sockaddr:
        pass
    Py_ssize_t recvfrom(int descriptor, void* data, size_t size, int flags, sockaddr* sender, socklen_t* length)
