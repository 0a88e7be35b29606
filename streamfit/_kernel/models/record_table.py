# cython: infer_types=True
"""Loops over a table with a row for each group: its missing count and record. Blocks of time lie apart."""

from typing import Any

import cython
from cython import Py_ssize_t, double
from cython.cimports.libc.stdlib import free, malloc, realloc
from cython.cimports.streamfit._kernel.arithmetic.block_forms import pack_blocks, rearranged, unpack_blocks
from cython.cimports.streamfit._kernel.arithmetic.held_rows import COUNTS, MISSING, REFUSED, Rows
from cython.cimports.streamfit._kernel.arithmetic.record import add_row, add_to_lines, merge
from cython.cimports.streamfit._kernel.arithmetic.record_layout import Record, Shape, bytes_of, is_line
from cython.cimports.streamfit._kernel.arithmetic.time_blocks import Blocks, merge_blocks, tally_rows
from cython.cimports.streamfit._kernel.models.model import Model
from cython.cimports.streamfit._kernel.models.record_table import blocks_at


@cython.final
@cython.auto_pickle(False)
@cython.cclass
class BlockTable:
    """The blocks of time of each group. It stays empty while rows have no time."""

    if not cython.compiled:  # for type checkers, which do not read record_table.pxd
        size: int
        homes: Any

    def __init__(self, like: Model) -> None:
        self.like = like

    def __dealloc__(self) -> None:
        for code in range(self.size):
            free(self.homes[code])
        free(self.homes)

    def __len__(self) -> int:
        return self.size

    def grow(self, size: Py_ssize_t) -> cython.int:
        if size > self.size:
            grown = cython.cast(cython.pointer[Blocks], realloc(self.homes, size * cython.sizeof(Blocks)))
            if not grown:
                raise MemoryError
            for code in range(self.size, size):
                grown[code] = cython.NULL
            self.homes, self.size = grown, size
        return 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (self.like, [self.packed(code) for code in range(self.size)])

    def packed(self, code: Py_ssize_t) -> Any:
        return pack_blocks(blocks_at(self, code))

    def restore(self, code: Py_ssize_t, numbers: Any) -> None:
        if len(numbers):
            self.grow(code + 1)
            unpack_blocks(self.homes + code, numbers, 0, cython.address(self.like.shape))

    def rearranged(self, new: Model, sources: cython.const[Py_ssize_t][::1]) -> Any:
        table: BlockTable = BlockTable(new)
        table.grow(self.size)
        for code in range(self.size):
            table.homes[code] = rearranged(
                self.homes[code],
                cython.address(self.like.shape),
                cython.address(new.shape),
                cython.address(sources[0]),
            )
        return table


def _unpacked(like: Model, numbers: list[Any]) -> BlockTable:
    table: BlockTable = BlockTable(like)
    table.grow(len(numbers))
    for code in range(len(numbers)):
        table.restore(code, numbers[code])
    return table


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
    blocks: BlockTable | None,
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
    if blocks is not None and rows.size and model.wants_blocks(rows):
        blocks.grow(table.shape[0])
        with cython.nogil:
            tally_rows(
                blocks.homes, cython.address(codes[0]), model.clock, rows, 0, rows.size, cython.address(shape)
            )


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


def merge_block_tables(
    model: Model,
    table: BlockTable,
    codes: cython.const[cython.int][::1],
    other: BlockTable,
    other_codes: cython.const[cython.int][::1],
) -> None:
    """As `merge_tables`, which has checked the codes."""
    count: Py_ssize_t = min(codes.shape[0], other_codes.shape[0]) if other.size else 0
    size: Py_ssize_t = 0
    for index in range(count):
        size = max(size, codes[index] + 1)
    table.grow(size)
    with cython.nogil:
        for index in range(count):
            theirs: Blocks = blocks_at(other, other_codes[index])
            merge_blocks(table.homes + codes[index], theirs, cython.address(model.shape))
