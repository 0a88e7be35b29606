# cython: infer_types=True
"""Small sums for at most 32 blocks of time, from which the residuals' dependence is judged.

A block's edges are multiples of its width, and that is the least power of two at which 32 blocks hold all
rows. Empty blocks take no place. So the blocks depend on the set of rows alone, and not on their order or on
merging. Under decay the width has a ceiling, and the oldest block also holds all that came before it.

Plain doubles are enough for an interval. A row for which there is no memory is left out, and the fit notices.
"""

import cython
from cython import Py_ssize_t, bint, double, p_double
from cython.cimports.libc.math import INFINITY, NAN, fabs, floor, ilogb, ldexp
from cython.cimports.libc.stdlib import calloc, free, realloc
from cython.cimports.libc.string import memcpy, memmove
from cython.cimports.streamfit._kernel.arithmetic.double_double import Pairs
from cython.cimports.streamfit._kernel.arithmetic.held_rows import COUNTS, Rows, double_at
from cython.cimports.streamfit._kernel.arithmetic.record_layout import (
    MAX_WIDTH,
    Record,
    Shape,
    at,
    bounds_of,
    mirrored,
    origin_of,
    sums_of,
    triangle,
)
from cython.cimports.streamfit._kernel.arithmetic.time_blocks import (
    BESIDE,
    MOST_BLOCKS,
    MOST_CELLS,
    MOST_CROSSED,
    NO_CLOCK,
    Blocks,
    Timeline,
    block_at,
    clock_for,
    origins_of,
)


def new_blocks(clock: cython.int, widest: double, shape: cython.pointer[Shape]) -> Blocks:
    blocks: Blocks = cython.cast(Blocks, calloc(1, cython.sizeof(Timeline) + 8 * (shape.inputs + 1)))
    if blocks:
        # Where the clock is the only x, next to nothing varies inside a block.
        is_crossed: bint = shape.width <= MOST_CROSSED and (shape.inputs > 2 or clock == BESIDE)
        blocks.widest, blocks.clock, blocks.inputs = widest, clock, shape.inputs
        blocks.sums = triangle(shape.width) if is_crossed else shape.width
        blocks.time_at = 2 + (blocks.sums if clock == BESIDE else 1 + max(clock, 0))
        blocks.stride = 2 + blocks.sums + (clock == BESIDE) + (widest > 0)
        blocks.squares_at = blocks.stride - 1 if widest else 2
    return blocks


def reserve(home: cython.pointer[Blocks], room: Py_ssize_t) -> bint:
    size: Py_ssize_t = cython.sizeof(Timeline) + 8 * (home[0].inputs + 1 + room * home[0].stride)
    grown: Blocks = cython.cast(Blocks, realloc(home[0], size))
    if grown:
        grown.room, home[0] = room, grown
    return grown != cython.NULL


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _edge(key: double, width: double) -> double:
    steps: double = key / width if width else INFINITY
    return floor(steps) * width if fabs(steps) < 1e16 else key


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _pour(target: p_double, source: p_double, stride: Py_ssize_t) -> cython.void:
    for k in range(1, stride):
        target[k] += source[k]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _coarsen(blocks: Blocks, width: double) -> cython.void:
    kept: Py_ssize_t = 0
    for index in range(blocks.count):
        block: p_double = block_at(blocks, index)
        block[0] = _edge(block[0], width)
        if kept and block_at(blocks, kept - 1)[0] == block[0]:
            _pour(block_at(blocks, kept - 1), block, blocks.stride)
        else:
            for k in range(blocks.stride):
                block_at(blocks, kept)[k] = block[k]
            kept += 1
    blocks.width, blocks.count, blocks.cursor = width, kept, 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _next_width(blocks: Blocks, key: double) -> double:
    if blocks.width:
        return 2 * blocks.width
    gap: double = blocks.widest or INFINITY  # a narrower block than the least gap would join nothing
    for index in range(blocks.count):
        gap = min(gap, fabs(block_at(blocks, index)[0] - key))
        if index:
            gap = min(gap, block_at(blocks, index)[0] - block_at(blocks, index - 1)[0])
    return ldexp(1, ilogb(gap))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _position(blocks: Blocks, start: double) -> Py_ssize_t:
    """That of the first block which does not begin earlier."""
    low: Py_ssize_t = 0
    high: Py_ssize_t = blocks.count
    if not high or block_at(blocks, high - 1)[0] < start:
        return high
    guess: double = (start - block_at(blocks, 0)[0]) / blocks.width  # right unless there are gaps
    if 0 <= guess < high and block_at(blocks, cython.cast(Py_ssize_t, guess))[0] == start:
        return cython.cast(Py_ssize_t, guess)
    while low < high:
        middle: Py_ssize_t = (low + high) >> 1
        low, high = (middle + 1, high) if block_at(blocks, middle)[0] < start else (low, middle)
    return low


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _open(home: cython.pointer[Blocks], key: double) -> p_double:
    """Finds or makes the key's block, which may move them all. NULL without memory."""
    blocks: Blocks = home[0]
    while True:
        start: double = _edge(key, blocks.width)
        place: Py_ssize_t = _position(blocks, start)
        if place < blocks.count and block_at(blocks, place)[0] == start:
            blocks.cursor = place
            return block_at(blocks, place)
        if blocks.count < MOST_BLOCKS:
            break
        if not 0 < blocks.widest <= blocks.width:
            _coarsen(blocks, _next_width(blocks, key))
        elif place <= 1:
            block_at(blocks, 0)[0] = max(start, block_at(blocks, 0)[0])
            return block_at(blocks, 0)
        else:
            _pour(block_at(blocks, 1), block_at(blocks, 0), blocks.stride)
            blocks.count -= 1
            memmove(block_at(blocks, 0), block_at(blocks, 1), 8 * blocks.count * blocks.stride)
    if blocks.count == blocks.room and not reserve(home, min(blocks.room + 4, MOST_BLOCKS)):
        return cython.NULL
    blocks = home[0]
    block: p_double = block_at(blocks, place)
    if place < blocks.count:
        memmove(block + blocks.stride, block, 8 * (blocks.count - place) * blocks.stride)
    for k in range(1, blocks.stride):
        block[k] = 0
    block[0], blocks.cursor, blocks.count = start, place, blocks.count + 1
    return block


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _block_for(home: cython.pointer[Blocks], key: double) -> p_double:
    block: p_double = block_at(home[0], home[0].cursor)
    return block if home[0].count and 0 <= key - block[0] < home[0].width else _open(home, key)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add_to_line(block: p_double, origins: p_double, row: Pairs, w: double) -> cython.void:
    block[1] += 1
    block[2] += w
    block[3] += w * ((row[0].hi - origins[0]) + row[0].lo)
    block[4] += w * ((row[1].hi - origins[1]) + row[1].lo)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _add_to_any(
    block: p_double, blocks: Blocks, row: Pairs, w: double, t: double, shape: cython.pointer[Shape]
) -> cython.void:
    columns = cython.declare(double[MAX_WIDTH])
    origins: p_double = origins_of(blocks)
    columns[0] = 1
    for j in range(shape.inputs):
        columns[j + 1 if j < shape.inputs - 1 else shape.width - 1] = (row[j].hi - origins[j]) + row[j].lo
    columns[1] *= shape.shrink
    for j in range(1, shape.degree):
        columns[j + 1] = columns[j] * columns[1]
    block[1] += 1
    for j in range(shape.width if blocks.sums > shape.width else 1):
        sums: p_double = block + 2 + at(j, j, shape.width) - j
        weighted: double = w * columns[j]
        for k in range(j, shape.width):
            sums[k] += weighted * columns[k]
    if blocks.clock == BESIDE:
        block[blocks.time_at] += w * (t - origins[shape.inputs])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add(
    home: cython.pointer[Blocks], row: Pairs, w: double, t: double, key: double, shape: cython.pointer[Shape]
) -> p_double:
    """The key places the row. It is NaN where that is the clock's job."""
    if home[0].clock != BESIDE:
        t = row[max(home[0].clock, 0)].hi
    elif not fabs(t) < 1e150:
        return cython.NULL
    if not home[0].count:
        follow(home[0], row, t, shape)
    block: p_double = _block_for(home, key if key == key else t)
    if block and home[0].sums == 3:
        _add_to_line(block, origins_of(home[0]), row, w)
    elif block:
        _add_to_any(block, home[0], row, w, t, shape)
    return block


def tally(
    home: cython.pointer[Blocks],
    clock: cython.int,
    row: Pairs,
    w: double,
    t: double,
    shape: cython.pointer[Shape],
) -> cython.void:
    """Adds a row. The first settles the clock: the one that is preferred, unless `t` is a better one."""
    if not home[0] and clock_for(clock, t) != NO_CLOCK:
        home[0] = new_blocks(clock_for(clock, t), 0, shape)
    if home[0]:
        _add(home, row, w, t, NAN, shape)


def tally_fading(
    home: cython.pointer[Blocks],
    row: Pairs,
    w: double,
    t: double,
    key: double,
    factor: double,
    shape: cython.pointer[Shape],
) -> cython.void:
    block: p_double = _add(home, row, w * factor, t, key, shape)
    if block:
        block[home[0].squares_at] += w * factor * factor


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _carry_on(block: p_double, blocks: Blocks, rows: Rows, start: Py_ssize_t, stop: Py_ssize_t) -> Py_ssize_t:
    """Adds plain rows of a line from `start`, which is in the block, while they stay there."""
    x, y, most = rows.strips[0], rows.strips[1], rows.most_x
    edge, width, x_origin, y_origin = block[0], blocks.width, origins_of(blocks)[0], origins_of(blocks)[1]
    x_sum: double = 0
    y_sum: double = 0
    index: Py_ssize_t = start
    while index < stop:
        time, value = double_at(x.values + index * x.step), double_at(y.values + index * y.step)
        if index > start and not (0 <= time - edge < width and fabs(time) <= most and fabs(value) <= most):
            break
        x_sum += (time - x_origin) + (double_at(x.low + index * x.low_step) if x.low else 0)
        y_sum += value - y_origin
        index += 1
    block[1] += index - start
    block[2] += index - start
    block[3] += x_sum
    block[4] += y_sum
    return index


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_plain(rows: Rows, blocks: Blocks) -> bint:
    """Whether these are doubles without weights, for a line in the clock."""
    x, y = rows.strips[0], rows.strips[1]
    return blocks.sums == 3 and not (rows.strips[2].values or x.is_single or y.is_single or y.low)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _tally_rows(
    home: cython.pointer[Blocks],
    clock: cython.int,
    rows: Rows,
    start: Py_ssize_t,
    stop: Py_ssize_t,
    shape: cython.pointer[Shape],
) -> cython.void:
    x, y, most = rows.strips[0], rows.strips[1], rows.most_x
    if not home[0] and not rows.strips[rows.inputs + 1].values and clock != NO_CLOCK:
        home[0] = new_blocks(clock, 0, shape)
    if (
        home[0] != cython.NULL
        and not home[0].width
        and stop - start > MOST_BLOCKS
        and _is_plain(rows, home[0])
    ):
        _foresee(home[0], rows, start, stop)
    while start < stop:
        if home[0] != cython.NULL and home[0].count and _is_plain(rows, home[0]):
            time, value = double_at(x.values + start * x.step), double_at(y.values + start * y.step)
            block = _block_for(home, time) if fabs(time) <= most and fabs(value) <= most else cython.NULL
            start = _carry_on(block, home[0], rows, start, stop) if block else start + 1
            continue
        if rows.load(start) == COUNTS:
            tally(home, clock, rows.row, rows.w, rows.t.hi, shape)
        start += 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _foresee(blocks: Blocks, rows: Rows, start: Py_ssize_t, stop: Py_ssize_t) -> cython.void:
    """Widens the blocks at once as far as these plain rows are sure to need."""
    x, y, most = rows.strips[0], rows.strips[1], rows.most_x
    span: double = double_at(x.values + (stop - 1) * x.step) - double_at(x.values + start * x.step)
    width: double = ldexp(1, ilogb(span) - 4) if 1e-200 < span <= most else 0
    for _ in range(4):
        if width <= blocks.width:
            return
        scale: double = 2 / width
        latest: double = -INFINITY
        count: Py_ssize_t = 0
        for index in range(start, stop):
            time, value = double_at(x.values + index * x.step), double_at(y.values + index * y.step)
            step: double = floor(time * scale) if fabs(time) <= most and fabs(value) <= most else -INFINITY
            count += step > latest
            latest = max(latest, step)
        if count > MOST_BLOCKS:
            _coarsen(blocks, width)
            return
        width /= 2


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _copy(target: Blocks, source: Blocks, room: Py_ssize_t) -> cython.void:
    memcpy(target, source, cython.sizeof(Timeline) + 8 * (source.inputs + 1 + source.count * source.stride))
    target.room = room


def tally_run(
    home: cython.pointer[Blocks],
    spare: cython.pointer[Blocks],
    clock: cython.int,
    rows: Rows,
    start: Py_ssize_t,
    stop: Py_ssize_t,
    shape: cython.pointer[Shape],
) -> cython.void:
    """Adds a group's rows. They grow its blocks in `spare`, which stays in the cache, and not in the heap."""
    if start == stop:
        return
    clock = home[0].clock if home[0] else clock_for(clock, 0 if rows.strips[rows.inputs + 1].values else NAN)
    if spare[0] != cython.NULL and spare[0].clock != clock:
        free(spare[0])
        spare[0] = cython.NULL
    if not spare[0] and clock != NO_CLOCK:
        spare[0] = new_blocks(clock, 0, shape)
    if not spare[0] or (spare[0].room < MOST_BLOCKS and not reserve(spare, MOST_BLOCKS)):
        return
    spare[0].count, spare[0].cursor, spare[0].width = 0, 0, 0
    if home[0]:
        _copy(spare[0], home[0], MOST_BLOCKS)
    _tally_rows(spare, clock, rows, start, stop, shape)
    if not home[0]:
        home[0] = new_blocks(clock, 0, shape)
    if home[0] != cython.NULL and (home[0].room >= spare[0].count or reserve(home, spare[0].count)):
        _copy(home[0], spare[0], home[0].room)


def tally_stretch(
    home: cython.pointer[Blocks],
    clock: cython.int,
    record: Record,
    rows: Rows,
    start: Py_ssize_t,
    stop: Py_ssize_t,
    shape: cython.pointer[Shape],
) -> cython.void:
    """Adds rows whose record is at hand. Most stretches lie in one block, and then its sums will do."""
    blocks: Blocks = home[0]
    sums = cython.declare(double[MOST_CELLS])
    steps = cython.declare(double[MAX_WIDTH])
    is_inside: bint = False
    if blocks != cython.NULL and blocks.count and blocks.clock != BESIDE:
        bounds = bounds_of(record, shape)[max(blocks.clock, 0)]
        key: double = bounds.least
        is_inside = _edge(key, blocks.width) == _edge(bounds.most, blocks.width)
    elif (
        blocks != cython.NULL
        and blocks.count
        and record.n == stop - start
        and not rows.strips[shape.inputs].values
    ):
        times = rows.strips[shape.inputs + 1]
        is_inside = times.values != cython.NULL and not times.is_single
        key = _edge(double_at(times.values + start * times.step), blocks.width) if is_inside else 0
        total: double = 0
        for index in range(start, stop if is_inside else start):
            past: double = double_at(times.values + index * times.step) - key
            is_inside &= (past >= 0) & (past < blocks.width)
            total += past
        sums[blocks.time_at] = total + record.n * (key - origins_of(blocks)[shape.inputs])
    if not is_inside:
        _tally_rows(home, clock, rows, start, stop, shape)
        return
    sums[1] = record.n
    for k in range(blocks.sums):
        sums[2 + k] = sums_of(record, shape)[k].hi
    for j in range(shape.inputs):
        steps[j] = (origin_of(record)[j].hi - origins_of(blocks)[j]) + origin_of(record)[j].lo
    steps[shape.inputs] = 0
    shift(sums, blocks, steps, shape)
    block: p_double = _block_for(home, key)
    if block:
        _pour(block, sums, home[0].stride)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _shear(
    sums: p_double, is_crossed: bint, column: Py_ssize_t, source: Py_ssize_t, by: double, width: Py_ssize_t
) -> cython.void:
    """As for a record: as if `by` times the source column had been added to `column` in every row."""
    if not is_crossed:
        sums[column] += by * sums[source]
        return
    cross: double = sums[at(source, column, width)]
    for j in range(width):
        if j != column:
            sums[mirrored(j, column, width)] += by * sums[mirrored(j, source, width)]
    sums[at(column, column, width)] += by * (cross + sums[at(source, column, width)])


def shift(block: p_double, blocks: Blocks, steps: p_double, shape: cython.pointer[Shape]) -> cython.void:
    """Rewrites a block about another origin. The steps lead from it to the old: each input's, then t's."""
    is_crossed: bint = blocks.sums > shape.width
    for j in range(shape.inputs - 1):
        for lowest in range(shape.degree):
            for power in range(shape.degree, lowest, -1):
                source: Py_ssize_t = j + power - 1 if power > 1 else 0
                _shear(block + 2, is_crossed, j + power, source, steps[j] * shape.shrink, shape.width)
    _shear(block + 2, is_crossed, shape.width - 1, 0, steps[shape.inputs - 1], shape.width)
    if blocks.clock == BESIDE:
        block[blocks.time_at] += steps[shape.inputs] * block[2]


def follow(blocks: Blocks, row: Pairs, t: double, shape: cython.pointer[Shape]) -> cython.void:
    """Makes the row the origin."""
    steps = cython.declare(double[MAX_WIDTH])
    origins: p_double = origins_of(blocks)
    for j in range(shape.inputs + 1):
        target: double = row[j].hi if j < shape.inputs else t if fabs(t) < 1e150 else origins[j]
        steps[j], origins[j] = origins[j] - target, target
    for index in range(blocks.count):
        shift(block_at(blocks, index), blocks, steps, shape)


def fade_blocks(blocks: Blocks, factor: double) -> cython.void:
    for index in range(blocks.count):
        block: p_double = block_at(blocks, index)
        for k in range(2, blocks.stride):
            block[k] *= factor
        block[blocks.squares_at] *= factor


def merge_blocks(home: cython.pointer[Blocks], other: Blocks, shape: cython.pointer[Shape]) -> cython.void:
    """Blocks along another clock are left out."""
    moved = cython.declare(double[MOST_CELLS])
    steps = cython.declare(double[MAX_WIDTH])
    if not (other and other.count):
        return
    if not home[0]:
        home[0] = new_blocks(other.clock, other.widest, shape)
    if not home[0] or home[0].clock != other.clock:
        return
    if not home[0].count:
        memcpy(origins_of(home[0]), origins_of(other), 8 * (shape.inputs + 1))
    if home[0].width < other.width:
        _coarsen(home[0], other.width)
    for j in range(shape.inputs + 1):
        steps[j] = origins_of(other)[j] - origins_of(home[0])[j]
    for index in range(other.count):
        memcpy(moved, block_at(other, index), 8 * other.stride)
        shift(moved, other, steps, shape)
        block: p_double = _block_for(home, moved[0])
        if block:
            _pour(block, moved, other.stride)
    if home[0].room - home[0].count >= 4:
        reserve(home, home[0].count)
