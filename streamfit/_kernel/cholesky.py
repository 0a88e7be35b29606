"""The sums about zero as a triangular factor: what a QR decomposition of the rows would give."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, double
from cython.cimports.libc.math import sqrt
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.libc.string import memset
from cython.cimports.streamfit._kernel.factor import Factor, new_factor
from cython.cimports.streamfit._kernel.model import Model
from cython.cimports.streamfit._kernel.pair import Pair
from cython.cimports.streamfit._kernel.record import move_origin
from cython.cimports.streamfit._kernel.shape import Record, Shape, at, bytes_of, copy


def upper_factor(model: Model) -> Any:
    """R of the columns [x..., y], rounded from double-double. A dependent column has a zero row."""
    shape: cython.pointer[Shape] = cython.address(model.shape)
    factor: Factor = new_factor(shape)
    result = np.zeros((shape.inputs, shape.inputs))
    cells: double[:, ::1] = result
    record: Record = cython.cast(Record, malloc(bytes_of(shape)))
    if not record:
        raise MemoryError
    copy(record, model.current(), shape)
    memset(factor.work, 0, shape.inputs * cython.sizeof(Pair))
    move_origin(record, factor.work, shape)
    factor.load(record, False)
    free(record)
    j: Py_ssize_t
    k: Py_ssize_t
    for j in range(shape.inputs):
        cells[j, j] = sqrt(factor.pivot(j + 1).hi)
        for k in range(j + 1, shape.inputs):
            cells[j, k] = cells[j, j] * factor.cells[at(j + 1, k + 1, shape.width)].hi
    return result
