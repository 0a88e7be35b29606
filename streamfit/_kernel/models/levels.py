# cython: infer_types=True
"""Takes the intercepts of a column's levels out of their records."""

import cython
import numpy as np
from cython import Py_ssize_t, double
from cython.cimports.libc.stdlib import calloc, free
from cython.cimports.streamfit._kernel.arithmetic.double_double import Pair, Pairs, cancel, over, plus, times
from cython.cimports.streamfit._kernel.arithmetic.record import merge, move_origin
from cython.cimports.streamfit._kernel.arithmetic.record_layout import (
    Record,
    Shape,
    at,
    bytes_of,
    copy,
    nth,
    origin_of,
    sums_of,
)
from cython.cimports.streamfit._kernel.models.model import Model

from streamfit.batch import Floats


def absorb(
    model: Model, table: cython.const[double][:, ::1], levels: cython.const[Py_ssize_t][::1]
) -> tuple[Floats, float]:
    """Gives an empty accumulator these rows of a table, as if each level had been moved to the mean of all.

    Returns each level's weight and means, about the accumulator's origin, and y's variation before the move.
    """
    shape: cython.pointer[Shape] = cython.address(model.shape)
    width: Py_ssize_t = shape.width
    places = np.asarray(levels)
    if 8 * (table.shape[1] - 1) < bytes_of(shape) or ((places < 0) | (places >= table.shape[0])).any():
        raise ValueError("the sums do not fit the columns")
    result = np.zeros((levels.shape[0], width))
    means: double[:, ::1] = result
    pooled: Record = model.current()
    level: Record = cython.cast(Record, calloc(2, bytes_of(shape)))
    if not level:
        raise MemoryError
    within: Pairs = sums_of(nth(level, 1, shape), shape)
    sums: Pairs = sums_of(level, shape)
    with cython.nogil:
        for index in range(levels.shape[0]):
            merge(pooled, pooled, cython.cast(Record, cython.address(table[levels[index], 1])), level, shape)
        # About their mean, the sums need not hold how far the levels are apart, which could drown the rest.
        if shape.degree == 1 and pooled.n:
            totals: Pairs = sums_of(pooled, shape)
            for j in range(1, width):
                origin_of(level)[j - 1] = plus(origin_of(pooled)[j - 1], over(totals[j], totals[0]))
            move_origin(pooled, origin_of(level), shape)
        for index in range(levels.shape[0]):
            copy(level, cython.cast(Record, cython.address(table[levels[index], 1])), shape)
            if not level.n:
                continue
            # About a level's own origin, a column that is constant in it is zero. Powers need a common one.
            if shape.degree > 1:
                move_origin(level, origin_of(pooled), shape)
            means[index, 0] = sums[0].hi
            for j in range(1, width):
                mean: Pair = over(sums[j], sums[0])
                means[index, j] = mean.hi
                if shape.degree == 1:
                    means[index, j] += cancel(origin_of(level)[j - 1], origin_of(pooled)[j - 1]).hi
                for k in range(j, width):
                    cell: Py_ssize_t = at(j, k, width)
                    within[cell] = plus(within[cell], cancel(sums[cell], times(mean, sums[k])))
    sums = sums_of(pooled, shape)
    variation: double = 0
    for j in range(1, width if pooled.n else 0):
        for k in range(j, width):
            between: Pair = times(over(sums[j], sums[0]), sums[k])
            variation = cancel(sums[at(j, k, width)], between).hi
            sums[at(j, k, width)] = plus(within[at(j, k, width)], between)
    free(level)
    return result, variation
