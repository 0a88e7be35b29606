# cython: infer_types=True
"""Rows that came far out of order: a heap by time, with the oldest at place 1.

The upper places keep the sums of all rows below them. A change spoils those of one path, so adding a row,
dropping the oldest and reading the sums each take O(log n), and nothing is ever subtracted.
"""

import cython
from cython import Py_ssize_t, bint, double
from cython.cimports.libc.stdlib import free, realloc
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.streamfit._kernel.arithmetic.double_double import Pair, Pairs, exact, minus
from cython.cimports.streamfit._kernel.arithmetic.late_rows import Heap, late_row
from cython.cimports.streamfit._kernel.arithmetic.record import add_row, clear, merge
from cython.cimports.streamfit._kernel.arithmetic.record_layout import Record, Shape, bytes_of, nth


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _grow(heap: cython.pointer[Heap], shape: cython.pointer[Shape]) -> bint:
    capacity: Py_ssize_t = max(2 * heap.capacity, 16)
    summed: Py_ssize_t = capacity // (shape.width + 4) + 1  # so that the totals take less room than the rows
    row_bytes: Py_ssize_t = capacity * (shape.inputs + 2) * cython.sizeof(Pair)
    rows: Pairs = cython.cast(Pairs, realloc(heap.rows, row_bytes + summed * (bytes_of(shape) + 1)))
    if not rows:
        return False
    heap.rows, heap.capacity, heap.summed = rows, capacity, summed
    heap.totals = cython.cast(Record, late_row(heap, capacity, shape))
    heap.is_stale = cython.cast(cython.p_char, nth(heap.totals, summed, shape))
    memset(heap.is_stale, 1, summed)
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _spoil(heap: cython.pointer[Heap], place: Py_ssize_t) -> cython.void:
    while place:
        if place < heap.summed:
            heap.is_stale[place] = True
        place >>= 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _move(
    heap: cython.pointer[Heap], target: Py_ssize_t, source: Py_ssize_t, shape: cython.pointer[Shape]
) -> Py_ssize_t:
    memcpy(
        late_row(heap, target, shape), late_row(heap, source, shape), (shape.inputs + 2) * cython.sizeof(Pair)
    )
    return source


def add_late(
    heap: cython.pointer[Heap], row: Pairs, w: double, t: Pair, shape: cython.pointer[Shape]
) -> bint:
    """False without memory."""
    if heap.size + 1 >= heap.capacity and not _grow(heap, shape):
        return False
    heap.size += 1
    place: Py_ssize_t = heap.size
    _spoil(heap, place)
    while place > 1 and minus(late_row(heap, place >> 1, shape)[0], t).hi > 0:
        place = _move(heap, place, place >> 1, shape)
    stored: Pairs = late_row(heap, place, shape)
    stored[0], stored[1] = t, exact(w)
    memcpy(stored + 2, row, shape.inputs * cython.sizeof(Pair))
    return True


def drop_oldest(heap: cython.pointer[Heap], shape: cython.pointer[Shape]) -> cython.void:
    last: Py_ssize_t = heap.size
    _spoil(heap, last)
    heap.size -= 1
    place: Py_ssize_t = 1
    while 2 * place < last:
        child: Py_ssize_t = 2 * place
        if (
            child + 1 < last
            and minus(late_row(heap, child, shape)[0], late_row(heap, child + 1, shape)[0]).hi > 0
        ):
            child += 1
        if minus(late_row(heap, last, shape)[0], late_row(heap, child, shape)[0]).hi <= 0:
            break
        place = _move(heap, place, child, shape)
    if heap.size:
        _move(heap, place, last, shape)
        _spoil(heap, place)
    else:
        release(heap)


def sum_into(
    record: Record, heap: cython.pointer[Heap], place: Py_ssize_t, shape: cython.pointer[Shape]
) -> cython.void:
    """Adds the row at this place and all below it."""
    if place > heap.size:
        return
    is_kept: bint = place < heap.summed
    total: Record = nth(heap.totals, place, shape) if is_kept else record
    if not is_kept or heap.is_stale[place]:
        if is_kept:
            clear(total, shape)
            heap.is_stale[place] = False
        row: Pairs = late_row(heap, place, shape)
        add_row(total, total, row + 2, row[1].hi, shape)
        sum_into(total, heap, 2 * place, shape)
        sum_into(total, heap, 2 * place + 1, shape)
    if is_kept:
        merge(record, record, total, heap.totals, shape)


def release(heap: cython.pointer[Heap]) -> cython.void:
    free(heap.rows)
    memset(heap, 0, cython.sizeof(Heap))
