# cython: infer_types=True
"""Blocks of time in other forms: with other columns, and as the numbers of saved state."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double
from cython.cimports.libc.stdlib import free
from cython.cimports.libc.string import memcpy
from cython.cimports.streamfit._kernel.arithmetic.record_layout import Shape, at, mirrored
from cython.cimports.streamfit._kernel.arithmetic.time_blocks import (
    ALONG_X,
    BESIDE,
    MOST_BLOCKS,
    Blocks,
    block_at,
    new_blocks,
    origins_of,
    reserve,
)


def rearranged(
    blocks: Blocks,
    old: cython.pointer[Shape],
    new: cython.pointer[Shape],
    sources: cython.pointer[cython.const[Py_ssize_t]],
) -> Blocks:
    """The blocks with other columns. `sources` has the old input for each new one, or -1 for zeros."""
    if not blocks:
        return cython.NULL
    clock: cython.int = ALONG_X if blocks.clock == ALONG_X and sources[0] == 0 else BESIDE
    for j in range(new.inputs - 1):
        clock = j if sources[j] == blocks.clock >= 0 else clock
    if blocks.clock == ALONG_X != clock:
        return cython.NULL
    result: Blocks = new_blocks(clock, blocks.widest, new)
    if not result or not reserve(cython.address(result), blocks.count):
        return result
    result.width, result.count = blocks.width, blocks.count
    for j in range(new.inputs):
        origins_of(result)[j] = origins_of(blocks)[sources[j]] if sources[j] >= 0 else 0
    origins_of(result)[new.inputs] = origins_of(blocks)[old.inputs if blocks.clock < 0 else blocks.clock]
    for index in range(blocks.count):
        source: p_double = block_at(blocks, index)
        block: p_double = block_at(result, index)
        block[0], block[1] = source[0], source[1]
        for j in range(new.width if result.sums > new.width else 1):
            for k in range(j, new.width):
                a: Py_ssize_t = sources[j - 1] + 1 if j else 0
                b: Py_ssize_t = sources[k - 1] + 1 if k else 0
                value: double = 0
                if (a or not j) and (b or not k) and source[2] > 0:
                    is_known: bint = blocks.sums > old.width or not j
                    means: double = source[2 + a] / source[2] * source[2 + b]
                    value = source[2 + mirrored(a, b, old.width)] if is_known else means
                block[2 + at(j, k, new.width)] = value
        block[result.time_at], block[result.squares_at] = source[blocks.time_at], source[blocks.squares_at]
    return result


def pack_blocks(blocks: Blocks) -> Any:
    """The clock, the width, the origins and the blocks. Nothing where there are none."""
    size: Py_ssize_t = (
        blocks.inputs + 1 + blocks.count * blocks.stride if blocks != cython.NULL and blocks.count else -2
    )
    numbers = np.empty(2 + size)
    if size > 0:
        cells: double[::1] = numbers
        cells[0], cells[1] = blocks.clock, blocks.width
        memcpy(cython.address(cells[2]), origins_of(blocks), 8 * size)
    return numbers


def unpack_blocks(
    home: cython.pointer[Blocks],
    numbers: cython.const[double][::1],
    widest: double,
    shape: cython.pointer[Shape],
) -> cython.int:
    free(home[0])
    home[0] = cython.NULL
    if not numbers.shape[0]:
        return 0
    size: Py_ssize_t = numbers.shape[0] - 3 - shape.inputs
    if size <= 0 or not (ALONG_X <= numbers[0] < shape.inputs - 1 and 0 <= numbers[1] < 1e160):
        raise ValueError("the blocks of time do not fit the columns")
    home[0] = new_blocks(cython.cast(cython.int, numbers[0]), widest, shape)
    if home[0] != cython.NULL and (size % home[0].stride or size // home[0].stride > MOST_BLOCKS):
        raise ValueError("the blocks of time do not fit the columns")
    if not (home[0] and reserve(home, size // home[0].stride)):
        raise MemoryError
    memcpy(origins_of(home[0]), cython.address(numbers[2]), 8 * (numbers.shape[0] - 2))
    for index in range(home[0].room):
        if not (block_at(home[0], index - 1)[0] if index else -1e160) < block_at(home[0], index)[0] < 1e160:
            raise ValueError("the blocks of time are out of order")
    home[0].width, home[0].count = numbers[1], home[0].room
    return 0
