# cython: infer_types=True
"""Loops over whole columns of text, each given as its bytes and the offsets where its cells meet."""

from collections.abc import Sequence
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, longlong, p_const_uchar, p_uchar, uchar
from cython.cimports.libc.stdlib import qsort
from cython.cimports.libc.string import memchr, memcmp, memcpy

Cursor = cython.struct(
    lead=p_const_uchar,
    lead_size=Py_ssize_t,
    text=p_const_uchar,
    end=p_const_uchar,
    offsets=cython.p_longlong,
)
Item = cython.struct(text=p_const_uchar, size=cython.int, row=cython.int)


def join_rows(
    count: Py_ssize_t, columns: Sequence[tuple[bytes, Any, Any]], ending: bytes, is_csv: bint
) -> Any:
    """`count` lines: for each column its leading bytes and its cell, and then `ending`.

    A column without offsets is a JSON array of numbers. In CSV, null is empty and 1.0 is 1.
    """
    room = np.zeros(len(columns) * cython.sizeof(Cursor) + 1, np.uint8)
    cursors = cython.cast(cython.pointer[Cursor], _start(room))
    size = count * len(ending)
    width: Py_ssize_t = len(columns)
    for j in range(width):
        lead, text, offsets = columns[j]
        cursors[j].lead, cursors[j].lead_size = _start(lead), len(lead)
        cursors[j].text = _start(text)
        cursors[j].end = cursors[j].text + cython.cast(Py_ssize_t, len(text))
        if offsets is None:
            cursors[j].text += 1
        else:
            places: cython.const[longlong][::1] = offsets
            if places.shape[0] != count + 1:
                raise ValueError("the columns differ in length")
            cursors[j].offsets = cython.cast(cython.p_longlong, cython.address(places[0]))
        size += count * len(lead) + len(text)
    lines = np.empty(size + 1, np.uint8)
    first = cython.cast(p_uchar, _start(lines))
    out = first
    last: p_const_uchar = ending
    last_size: Py_ssize_t = len(ending)
    with cython.nogil:
        for row in range(count):
            for j in range(width):
                out = _copy_cell(cursors + j, row, out, is_csv)
            memcpy(out, last, last_size)
            out += last_size
    return lines[: out - first]


@cython.cfunc
def _start(data: cython.const[uchar][::1]) -> p_const_uchar:
    return cython.address(data[0])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _copy_cell(cursor: cython.pointer[Cursor], row: Py_ssize_t, out: p_uchar, is_csv: bint) -> p_uchar:
    memcpy(out, cursor.lead, cursor.lead_size)
    out += cursor.lead_size
    start: p_const_uchar = cursor.text
    size: Py_ssize_t = 0
    if cursor.offsets:
        start += cursor.offsets[row]
        size = cursor.offsets[row + 1] - cursor.offsets[row]
    elif start < cursor.end:
        comma = cython.cast(p_const_uchar, memchr(start, ord(","), cursor.end - start))
        size = (comma if comma else cursor.end - 1) - start
        cursor.text += size + 1
        if is_csv and start[0] == ord("n"):
            size = 0
        elif is_csv and size > 2 and start[size - 2] == ord(".") and start[size - 1] == ord("0"):
            size -= 2
    memcpy(out, start, size)
    return out + size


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
