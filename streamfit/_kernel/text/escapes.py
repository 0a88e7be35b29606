"""Backslash escapes of JSON and line protocol. The plain text is never longer than the escaped one."""

import cython


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _hex4(text: cython.p_const_uchar, left: cython.Py_ssize_t) -> cython.int:
    """The value of a leading \\uXXXX, or -1."""
    if left < 6 or text[0] != ord("\\") or text[1] != ord("u"):
        return -1
    value: cython.int = 0
    i: cython.int
    for i in range(2, 6):
        c: cython.int = text[i]
        if ord("0") <= c <= ord("9"):
            value = value * 16 + c - ord("0")
        elif ord("a") <= c | 32 <= ord("f"):
            value = value * 16 + (c | 32) - ord("a") + 10
        else:
            return -1
    return value


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _put_utf8(point: cython.int, out: cython.p_uchar) -> cython.int:
    if point < 0x80:
        out[0] = point
        return 1
    size: cython.int = 2 if point < 0x800 else 3 if point < 0x10000 else 4
    i: cython.int
    for i in range(size - 1, 0, -1):
        out[i] = 0x80 | (point & 0x3F)
        point >>= 6
    out[0] = (0xF00 >> size) | point
    return size


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def unescape_json(
    text: cython.p_const_uchar, size: cython.Py_ssize_t, out: cython.p_uchar
) -> cython.Py_ssize_t:
    letters: cython.p_const_char = b"bfnrt"
    controls: cython.p_const_char = b"\b\f\n\r\t"
    i: cython.Py_ssize_t = 0
    n: cython.Py_ssize_t = 0
    k: cython.int
    while i < size:
        point: cython.int = _hex4(text + i, size - i)
        if point >= 0:
            i += 6
            if 0xD800 <= point < 0xE000:
                second: cython.int = _hex4(text + i, size - i)
                if point < 0xDC00 and 0xDC00 <= second < 0xE000:
                    point = 0x10000 + ((point - 0xD800) << 10) + second - 0xDC00
                    i += 6
                else:
                    point = 0xFFFD
            n += _put_utf8(point, out + n)
            continue
        out[n] = text[i]
        if text[i] == ord("\\") and i + 1 < size:
            i += 1
            out[n] = text[i]
            for k in range(5):
                if text[i] == letters[k]:
                    out[n] = controls[k]
        i += 1
        n += 1
    return n


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def unescape_influx(
    text: cython.p_const_uchar, size: cython.Py_ssize_t, out: cython.p_uchar
) -> cython.Py_ssize_t:
    i: cython.Py_ssize_t = 0
    n: cython.Py_ssize_t = 0
    while i < size:
        if text[i] == ord("\\") and i + 1 < size and text[i + 1] in b' ,="\\':
            i += 1
        out[n] = text[i]
        i += 1
        n += 1
    return n
