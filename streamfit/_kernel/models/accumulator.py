# cython: infer_types=True
"""The model that keeps every row: one record."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import bint, double
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.streamfit._kernel.arithmetic.add_bulk import Skipped, add_rows
from cython.cimports.streamfit._kernel.arithmetic.block_forms import pack_blocks, unpack_blocks
from cython.cimports.streamfit._kernel.arithmetic.double_double import Pair, Pairs
from cython.cimports.streamfit._kernel.arithmetic.held_rows import Rows
from cython.cimports.streamfit._kernel.arithmetic.record import add_row, clear, merge, pack, unpack
from cython.cimports.streamfit._kernel.arithmetic.record_layout import Record, bytes_of
from cython.cimports.streamfit._kernel.arithmetic.time_blocks import NO_CLOCK, merge_blocks, new_blocks, tally
from cython.cimports.streamfit._kernel.models.model import Model

from streamfit.batch import Batch, Floats

_DOUBLE, _SINGLE, _ARRAY = np.dtype(np.float64), np.dtype(np.float32), np.ndarray


@cython.cfunc
def _is_floats(a: Any) -> bint:
    return (
        type(a) is _ARRAY
        and a.ndim == 1
        and (a.dtype is _DOUBLE or (a.dtype is _SINGLE and a.strides == (4,)))
    )


@cython.auto_pickle(False)
@cython.cclass
class Sums(Model):
    record: Record
    is_traced: bint

    def __dealloc__(self) -> None:
        free(self.record)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def setup(self) -> cython.int:
        free(self.record)
        self.record = cython.cast(Record, malloc(bytes_of(cython.address(self.shape))))
        if not self.record:
            raise MemoryError
        clear(self.record, cython.address(self.shape))
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def push(self, row: Pairs, w: double, t: Pair) -> cython.void:
        add_row(self.record, self.record, row, w, cython.address(self.shape))
        if (self.blocks or self.clock != NO_CLOCK or t.hi == t.hi) and not self.is_traced:
            tally(cython.address(self.blocks), self.clock, row, w, t.hi, cython.address(self.shape))
        if self.factor is not None:
            self.changed(row, w)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def prepare_trace(self, alone: bint, stats: bint) -> cython.void:
        self.is_traced = True

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def current(self) -> Record:
        return self.record

    def add(self, batch: Batch, skip_bad: bint = False) -> int:
        """Adds the rows without the GIL, and tells how many bad ones it skipped."""
        return self._add_rows(self.hold(batch), skip_bad)

    def _takes_directly(self, x: Any, y: Any) -> bool:
        """Whether this is the commonest call, two arrays of floats, which needs no conversion."""
        is_plain: bint = self.shape.inputs == 2 and not (self.x_is_time or self.unit)
        return is_plain and _is_floats(x) and _is_floats(y) and len(x) == len(y)

    def _add_floats(self, x: Floats, y: Floats) -> None:
        if not self.settled:
            self.choose_clock()
        self._add_rows(Rows([(x, None), (y, None), None, None], self.most_x), False)

    @cython.cfunc
    def _add_rows(self, rows: Rows, skip_bad: bint) -> cython.Py_ssize_t:
        part: Sums = cython.cast(Sums, self.spawn())
        if self.blocks:  # blocks only ever widen, so the part need not begin with narrow ones
            part.blocks = new_blocks(self.blocks.clock, 0, cython.address(part.shape))
        if part.blocks:
            part.blocks.width = self.blocks.width
        blocks = cython.address(part.blocks) if self.wants_blocks(rows) else cython.NULL
        skipped: Skipped = add_rows(part.record, blocks, part.clock, rows, cython.address(part.shape))
        if skipped.refused and not skip_bad:
            rows.check()
        part.missing = skipped.missing
        self._absorb(part)
        return skipped.refused

    def _absorb(self, other: Sums) -> None:
        spare: Sums = cython.cast(Sums, self.spawn())
        if other.record.n > 0 and not (self.settled and self.times == other.times):
            self._expect(other.times, True)
        merge(self.record, self.record, other.record, spare.record, cython.address(self.shape))
        if other.blocks:
            merge_blocks(cython.address(self.blocks), other.blocks, cython.address(self.shape))
        self.missing += other.missing
        self.changed(cython.NULL, 0)

    def _parts(self) -> list[tuple[str, Any]]:
        missing = np.array([self.missing], np.float64)
        record = pack(self.record, cython.address(self.shape))
        return [("plain", missing), ("record", record), ("blocks", pack_blocks(self.blocks))]

    def _restore(self, state: Floats) -> None:
        end = 1 + bytes_of(cython.address(self.shape)) // 8
        unpack(self.record, state[1:end], cython.address(self.shape))
        unpack_blocks(cython.address(self.blocks), state[end:], 0, cython.address(self.shape))
        self.missing = int(state[0])
