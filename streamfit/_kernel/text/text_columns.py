# cython: infer_types=True
"""Loops over whole columns of text, each given as its bytes and the offsets where its cells meet."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, longlong, p_const_uchar, p_uchar, uchar
from cython.cimports.libc.stdlib import qsort
from cython.cimports.libc.string import memcmp, memcpy

Item = cython.struct(text=p_const_uchar, size=cython.int, row=cython.int)


@cython.cfunc
def _start(data: cython.const[uchar][::1]) -> p_const_uchar:
    return cython.address(data[0])


def natural_ranks(text: cython.const[uchar][::1], offsets: cython.const[longlong][::1]) -> Any:
    """Each cell's place among the distinct ones, ignoring ASCII case and taking whole numbers by size."""
    count: Py_ssize_t = offsets.shape[0] - 1
    spelled = np.empty(3 * text.shape[0] + 1, np.uint8)
    room = np.empty(count * cython.sizeof(Item) + 1, np.uint8)
    result = np.zeros(count, np.int32)
    ranks: cython.int[::1] = result
    out = cython.cast(p_uchar, _start(spelled))
    items = cython.cast(cython.pointer[Item], _start(room))
    with cython.nogil:
        for row in range(count):
            end = _spell(cython.address(text[offsets[row]]), cython.address(text[offsets[row + 1]]), out)
            items[row].text, items[row].size, items[row].row = out, end - out, row
            out = end
        qsort(items, count, cython.sizeof(Item), _compare)
        for row in range(1, count):
            ranks[items[row].row] = ranks[items[row - 1].row] + (_compare(items + row - 1, items + row) != 0)
    return result


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _spell(at: p_const_uchar, end: p_const_uchar, out: p_uchar) -> p_uchar:
    """Bytes that sort as the text should: a run of digits is preceded by a zero and its length."""
    while at < end:
        if not ord("0") <= at[0] <= ord("9"):
            out[0] = at[0] | 32 if ord("A") <= at[0] <= ord("Z") else at[0]
            at, out = at + 1, out + 1
            continue
        while at < end and at[0] == ord("0"):
            at += 1
        size: Py_ssize_t = 0
        while at + size < end and ord("0") <= at[size] <= ord("9"):
            size += 1
        out[0], out[1] = ord("0"), min(size, 255)
        memcpy(out + 2, at, size)
        at, out = at + size, out + size + 2
    return out


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _compare(
    first: cython.pointer[cython.const[cython.void]], second: cython.pointer[cython.const[cython.void]]
) -> cython.int:
    a, b = cython.cast(cython.pointer[Item], first), cython.cast(cython.pointer[Item], second)
    order: cython.int = memcmp(a.text, b.text, min(a.size, b.size))
    return order if order else a.size - b.size
