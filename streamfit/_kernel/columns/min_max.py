"""The lowest and highest of an array, in one pass."""

import cython
from cython.cimports.libc.math import INFINITY


def extremes(values: cython.const[cython.double][::1]) -> tuple[float, float]:
    """NaN is passed over. With no other value, the lowest is infinity and the highest its negative."""
    if values.shape[0] < 1 << 17:  # getting the GIL back can take longer than this
        return _extremes(cython.address(values[0]), values.shape[0])
    with cython.nogil:
        ends: tuple[cython.double, cython.double] = _extremes(cython.address(values[0]), values.shape[0])
    return ends


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _extremes(p: cython.p_const_double, size: cython.Py_ssize_t) -> tuple[cython.double, cython.double]:
    low = cython.declare(cython.double[64])
    high = cython.declare(cython.double[64])
    lane: cython.Py_ssize_t
    step: cython.Py_ssize_t
    row: cython.Py_ssize_t
    for lane in range(64):
        low[lane] = INFINITY
        high[lane] = -low[lane]
    for row in range(0, size - 255, 256):
        for lane in range(64):
            for step in range(4):
                _widen(p[row + 64 * step + lane], low + lane, high + lane)
    for row in range(size - size % 256, size):
        _widen(p[row], low, high)
    for lane in range(1, 64):
        low[0] = min(low[0], low[lane])
        high[0] = max(high[0], high[lane])
    return low[0], high[0]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _widen(value: cython.double, low: cython.p_double, high: cython.p_double) -> cython.void:
    low[0] = value if value < low[0] else low[0]
    high[0] = value if value > high[0] else high[0]
