# cython: infer_types=True
"""Columns made from a time: the sines and cosines of a cycle, and powers."""

import cython
from cython import Py_ssize_t, double, p_double
from cython.cimports.libc.math import M_PI, fabs, fma, rint
from cython.cimports.streamfit._kernel.arithmetic.double_double import Pair, exact, over, pair, times


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _sine(turn: double) -> double:
    """Of up to a quarter turn to either side, where this much of Taylor's series leaves under 1e-17."""
    angle: double = 2 * M_PI * turn
    square: double = angle * angle
    total: double = 1
    for k in range(10, 0, -1):
        total = fma(total * square, -1.0 / (2 * k * (2 * k + 1)), 1)
    return angle * total


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _snapped(value: double) -> double:
    """A wave that is zero at every reading must not leave rounding error to be fitted."""
    return 0 if fabs(value) < 1e-14 else value


def waves(
    values: cython.const[double][::1], low: cython.const[double][::1], period: double, table: double[:, ::1]
) -> None:
    """Fills the table's rows with the sine and the cosine of each harmonic in turn. `low` may be empty."""
    size: Py_ssize_t = values.shape[0]
    has_low: cython.bint = low.shape[0] > 0
    if table.shape[1] != size or table.shape[0] < 2 or (has_low and low.shape[0] != size):
        raise ValueError("the table does not fit the times")
    if not size:
        return
    sines: p_double = cython.address(table[0, 0])
    cosines: p_double = cython.address(table[1, 0])
    with cython.nogil:
        for i in range(size):
            sines[i] = fma(-rint(values[i] / period), period, values[i])
        for i in range(size if has_low else 0):
            sines[i] += low[i]
        for i in range(size):
            turn: double = sines[i] / period
            turn -= rint(turn)
            far: double = fabs(turn)
            sine: double = _sine(0.5 - far if far > 0.25 else far)
            sines[i] = -sine if turn < 0 else sine
            cosines[i] = _sine(0.25 - far)
        for row in range(2, table.shape[0] - 1, 2):
            before: p_double = cython.address(table[row - 2, 0])
            after: p_double = before + 2 * size
            for i in range(size):
                after[i] = _snapped(before[i] * cosines[i] + before[size + i] * sines[i])
            for i in range(size):
                after[size + i] = _snapped(before[size + i] * cosines[i] - before[i] * sines[i])


def powers(
    values: cython.const[double][::1], low: cython.const[double][::1], unit: double, table: double[:, :, ::1]
) -> None:
    """Fills the table with both halves of each power of value / unit, from the square on."""
    size: Py_ssize_t = values.shape[0]
    if table.shape[1] != 2 or table.shape[2] != size or low.shape[0] not in (0, size):
        raise ValueError("the table does not fit the values")
    with cython.nogil:
        for i in range(size):
            base: Pair = over(pair(values[i], low[i] if low.shape[0] else 0), exact(unit))
            power: Pair = base
            for row in range(table.shape[0]):
                power = times(power, base)
                table[row, 0, i], table[row, 1, i] = power.hi, power.lo
