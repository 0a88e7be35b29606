# cython: infer_types=True
"""Loops over a table with a row for each group: its missing count and record. Blocks of time lie apart."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, double
from cython.cimports.libc.stdlib import free, malloc, realloc
from cython.cimports.streamfit._kernel.arithmetic.add_bulk import add_runs
from cython.cimports.streamfit._kernel.arithmetic.block_forms import pack_blocks, rearranged, unpack_blocks
from cython.cimports.streamfit._kernel.arithmetic.held_rows import (
    COUNTS,
    MISSING,
    REFUSED,
    Rows,
)
from cython.cimports.streamfit._kernel.arithmetic.record import add_row, add_to_lines, merge
from cython.cimports.streamfit._kernel.arithmetic.record_layout import (
    Record,
    Shape,
    bytes_of,
    is_line,
    prefetch,
)
from cython.cimports.streamfit._kernel.arithmetic.time_blocks import Blocks, merge_blocks, tally_run
from cython.cimports.streamfit._kernel.columns.runs import copied, in_runs
from cython.cimports.streamfit._kernel.models.model import Model
from cython.cimports.streamfit._kernel.models.record_table import blocks_at

# With this many rows of a batch for each group, sorting them for the sums in bulk pays.
LONG_RUN = cython.declare(cython.const[Py_ssize_t], 48)
CELLS_A_GROUP = cython.declare(cython.const[Py_ssize_t], 128)
MOST_CELLS_WAITING = cython.declare(cython.const[Py_ssize_t], 1 << 23)


@cython.final
@cython.auto_pickle(False)
@cython.cclass
class BlockTable:
    """The blocks of time of each group. It stays empty while rows have no time."""

    if not cython.compiled:  # for type checkers, which do not read record_table.pxd
        size: int
        homes: Any
        waiting: list[Any]

    def __init__(self, like: Model) -> None:
        self.like, self.waiting, self.waiting_cells = like, [], 0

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

    def put_off(self, rows: Rows, codes: Any) -> None:
        """Keeps a copy of rows that would each meet another group's blocks, far from the cache."""
        self.waiting.append((copied(rows), codes.copy()))
        self.waiting_cells += rows.size * rows.pinned
        if self.waiting_cells > min(CELLS_A_GROUP * self.size, MOST_CELLS_WAITING):
            self.settle()

    def settle(self, spread: Any = None) -> None:
        """Adds the rows that wait. `spread` may share out the codes, as `across_cores` does."""
        if self.waiting and spread is None:
            self._settle(0, self.size)
        elif self.waiting:
            spread(self._settle, self.size, 4096)
        self.waiting, self.waiting_cells = [], 0

    def _settle(self, first: cython.int, stop: cython.int) -> None:
        ends: cython.longlong[::1] = np.zeros(stop - first, np.int64)
        rows: Rows = in_runs(self.waiting, first, ends)
        spare: Blocks = cython.NULL
        with cython.nogil:
            for run in range(stop - first):
                start: Py_ssize_t = ends[run - 1] if run else 0
                home: cython.pointer[Blocks] = self.homes + first + run
                shape = cython.address(self.like.shape)
                tally_run(home, cython.address(spare), self.like.clock, rows, start, ends[run], shape)
        free(spare)

    def packed(self, code: Py_ssize_t) -> Any:
        if self.waiting:
            self.settle()
        return pack_blocks(blocks_at(self, code))

    def restore(self, code: Py_ssize_t, numbers: Any) -> None:
        if len(numbers):
            self.grow(code + 1)
            unpack_blocks(self.homes + code, numbers, 0, cython.address(self.like.shape))

    def rearranged(self, new: Model, sources: cython.const[Py_ssize_t][::1]) -> Any:
        self.settle()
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
    if not rows.size:
        return
    homes: cython.pointer[Blocks] = cython.NULL
    if blocks is not None and model.wants_blocks(rows):
        blocks.grow(table.shape[0])
        homes = blocks.homes
    least: cython.int = codes[0]
    most: cython.int = codes[0]
    for row in range(rows.size):
        least, most = min(least, codes[row]), max(most, codes[row])
    runs: Py_ssize_t = most - least + 1
    if rows.size >= runs * (LONG_RUN if is_line(cython.address(shape)) else LONG_RUN // 3):
        ends: cython.longlong[::1] = np.zeros(runs, np.int64)
        ordered: Rows = in_runs([(rows, codes)], least, ends)
        for run in range(runs):
            met[least + run] |= ends[run] > (ends[run - 1] if run else 0)
        homes = homes + least if homes else cython.NULL
        cells = cython.address(table[least, 0])
        if add_runs(cells, homes, model.clock, ordered, cython.address(ends[0]), runs, cython.address(shape)):
            rows.check()
        return
    refused: cython.bint = False
    index: Py_ssize_t = 0
    with cython.nogil:
        while index < rows.size:
            if is_line(cython.address(shape)):
                first = cython.address(table[0, 0])
                index = add_to_lines(first, cython.address(codes[0]), rows, index, table.shape[0] > 2048)
                if index == rows.size:
                    break
            elif index + 6 < rows.size:  # a large table is mostly out of the cache
                for cell in range(0, min(table.shape[1] + 7, 96), 8):
                    prefetch(cython.address(table[codes[index + 6], 0]) + cython.cast(Py_ssize_t, cell))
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
    if blocks is not None and homes != cython.NULL:
        blocks.put_off(rows, np.asarray(codes))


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
    spend: cython.bint,
) -> None:
    """As `merge_tables`, which has checked the codes. `spend` frees the other's blocks as they are taken."""
    count: Py_ssize_t = min(codes.shape[0], other_codes.shape[0]) if other.size else 0
    size: Py_ssize_t = 0
    for index in range(count):
        size = max(size, codes[index] + 1)
    table.grow(size)
    if other.waiting:
        own = np.full(max(other.size, np.max(other_codes, initial=0) + 1), -1, np.int32)
        own[np.asarray(other_codes)[:count]] = np.asarray(codes)[:count]
        table.waiting += [(rows, own[given]) for rows, given in other.waiting]
        table.waiting_cells += other.waiting_cells
        if table.waiting_cells > 2 * MOST_CELLS_WAITING:
            table.settle()
    with cython.nogil:
        for index in range(count):
            theirs: Blocks = blocks_at(other, other_codes[index])
            merge_blocks(table.homes + codes[index], theirs, cython.address(model.shape))
            if spend and theirs != cython.NULL:
                free(theirs)
                other.homes[other_codes[index]] = cython.NULL
