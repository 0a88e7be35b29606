# cython: infer_types=True
"""Loops over a table with a row for each group: what an accumulator exports, its missing count and record."""

import cython
from cython import Py_ssize_t, double
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.streamfit._kernel.arithmetic.held_rows import COUNTS, MISSING, REFUSED, Rows
from cython.cimports.streamfit._kernel.arithmetic.record import add_row, add_to_lines, merge
from cython.cimports.streamfit._kernel.arithmetic.record_layout import Record, Shape, bytes_of, is_line
from cython.cimports.streamfit._kernel.models.model import Model


@cython.cfunc
def _shape_for(model: Model, table: double[:, ::1], codes: cython.const[cython.int][::1]) -> Shape:
    most: cython.uint = 0
    for row in range(codes.shape[0]):
        most = max(most, cython.cast(cython.uint, codes[row]))
    if codes.shape[0] and most >= table.shape[0]:
        raise IndexError("a group's code has no key")
    if 8 * (table.shape[1] - 1) != bytes_of(cython.address(model.shape)):
        raise ValueError("the sums do not fit the columns")
    return model.shape


def add_to_table(
    model: Model,
    table: double[:, ::1],
    met: cython.uchar[::1],
    rows: Rows,
    codes: cython.const[cython.int][::1],
) -> None:
    """`met` marks the groups of rows that do not count. A refused row raises, and spoils the table."""
    shape: Shape = _shape_for(model, table, codes)
    if codes.shape[0] != rows.size or met.shape[0] != table.shape[0]:
        raise IndexError("there must be one group for each row")
    refused: cython.bint = False
    index: Py_ssize_t = 0
    with cython.nogil:
        while index < rows.size:
            if is_line(cython.address(shape)):
                first = cython.address(table[0, 0])
                index = add_to_lines(first, cython.address(codes[0]), rows, index, table.shape[0] > 2048)
                if index == rows.size:
                    break
            verdict = rows.load(index)
            if verdict == COUNTS:
                record: Record = cython.cast(Record, cython.address(table[codes[index], 1]))
                add_row(record, record, rows.row, rows.w, cython.address(shape))
            else:
                table[codes[index], 0] += verdict == MISSING
                met[codes[index]] = True
                refused |= verdict == REFUSED
            index += 1
    if refused:
        rows.check()


def merge_tables(
    model: Model,
    table: double[:, ::1],
    codes: cython.const[cython.int][::1],
    other: double[:, ::1],
    other_codes: cython.const[cython.int][::1],
) -> None:
    """Adds the other table's row at each of its codes to this one's at the same place in `codes`."""
    shape: Shape = _shape_for(model, table, codes)
    _shape_for(model, other, other_codes)
    spare: Record = cython.cast(Record, malloc(bytes_of(cython.address(shape))))
    if not spare:
        raise MemoryError
    with cython.nogil:
        for index in range(min(codes.shape[0], other_codes.shape[0])):
            table[codes[index], 0] += other[other_codes[index], 0]
            ours: Record = cython.cast(Record, cython.address(table[codes[index], 1]))
            theirs: Record = cython.cast(Record, cython.address(other[other_codes[index], 1]))
            merge(ours, ours, theirs, spare, cython.address(shape))
    free(spare)
