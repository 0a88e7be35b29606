# cython: infer_types=True
"""Tells apart lines of named fields by what stays the same from one reading to the next."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, p_const_uchar, ulonglong
from cython.cimports.libc.string import memchr


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _mixed(digest: ulonglong, byte: cython.uchar) -> ulonglong:
    return (digest ^ byte) * cython.cast(ulonglong, 1099511628211)


@cython.cfunc
@cython.exceptval(check=False)
def _names(p: p_const_uchar, end: p_const_uchar, is_json: bint) -> ulonglong:
    """Of the words before a colon or equals sign, and whether a number follows."""
    digest: ulonglong = 1
    word: ulonglong = 1
    is_quoted: bint = False
    while p < end:
        if p[0] == ord("\\") and p + 1 < end:
            word = _mixed(word, p[1])
            p += 1
        elif p[0] == ord('"'):
            is_quoted = not is_quoted
        elif is_quoted:
            word = _mixed(word, p[0])
        elif p[0] == ord("=") or p[0] == ord(":"):
            while p[1] == ord(" "):
                p += 1
            first: cython.uchar = p[1 + (p[1] == ord('"'))]
            digest = _mixed(digest * 31 + word, ord("0") <= first <= ord("9") or first == ord("-"))
            word = 1
            while not is_json and p + 1 < end and p[1] not in b' \t,;|"':
                p += 1
        elif p[0] in b",;|{}[]":
            word = 1
        elif p[0] > ord(" "):
            word = _mixed(word, p[0])
        p += 1
    return digest


def outlines(data: bytes, dialect: str, with_names: bint) -> tuple[Any, Any]:
    """For each line, a digest of its fields' names and one of line protocol's measurement and tags."""
    if not data.endswith(b"\n"):
        raise ValueError("the data must end with a line feed")
    digests = np.zeros((2, data.count(b"\n")), np.uint64)
    cells: ulonglong[:, ::1] = digests
    has_head: bint = dialect == "influx"
    is_json: bint = dialect == "jsonl"
    p: p_const_uchar = data
    stop: p_const_uchar = p + len(data)
    line: Py_ssize_t
    for line in range(cells.shape[1]):
        end: p_const_uchar = cython.cast(p_const_uchar, memchr(p, ord("\n"), stop - p))
        head: ulonglong = 1
        while p[0] == ord(" "):
            p += 1
        while has_head and p < end and p[0] != ord(" "):
            p += p[0] == ord("\\") and p + 1 < end
            head = _mixed(head, p[0])
            p += 1
        cells[0, line], cells[1, line] = _names(p, end, is_json) if with_names else 0, head
        p = end + 1
    return digests[0], digests[1]
