"""Empties a UDP socket without a Python call for each datagram."""

import cython
from cython.cimports.libc.string import memcmp, memcpy
from cython.cimports.streamfit._kernel.datagrams import recvfrom, sockaddr, socklen_t

LARGEST = cython.declare(cython.Py_ssize_t, 65536)


def receive(
    descriptor: cython.int, is_ipv6: cython.bint, budget: cython.Py_ssize_t
) -> list[tuple[bytes, bytes]]:
    """Reads about `budget` bytes from a non-blocking socket, ending each datagram with a line feed.

    Gives the packed address and the lines of each run of datagrams from one host.
    """
    space = bytearray(budget + LARGEST + 1)
    data: cython.p_char = space
    addresses = bytearray(128 + 16)
    sender: cython.p_char = addresses
    previous: cython.p_char = sender + 128
    host: cython.p_char = sender + (8 if is_ipv6 else 4)  # sin6_addr or sin_addr
    width: cython.Py_ssize_t = 16 if is_ipv6 else 4
    length: socklen_t
    start: cython.Py_ssize_t = 0
    end: cython.Py_ssize_t = 0
    size: cython.Py_ssize_t
    runs = []
    while end < budget:
        length = 128
        place: cython.pointer[sockaddr] = cython.cast(cython.pointer[sockaddr], sender)
        size = recvfrom(descriptor, data + end, LARGEST, 0, place, cython.address(length))
        if size < 0:
            break
        if end > start and memcmp(host, previous, width):
            runs.append((previous[:width], data[start:end]))
            start = end
        memcpy(previous, host, width)
        end += size
        if size == 0 or data[end - 1] != 10:
            data[end] = 10
            end += 1
    if end > start:
        runs.append((previous[:width], data[start:end]))
    return runs
