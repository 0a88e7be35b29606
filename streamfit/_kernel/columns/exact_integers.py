# cython: infer_types=True
"""Arrays of 64-bit numbers as exact sums of two doubles."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, double, longlong, ulonglong
from cython.cimports.streamfit._kernel.arithmetic.double_double import Pair, scaled, tidy
from numpy.typing import NDArray

from streamfit.batch import Floats


def widen(
    values: NDArray[Any], scale: double = 1.0, rest: Floats | None = None
) -> tuple[Floats, Floats | None]:
    """`(values + rest) * scale` as (high, low), for float64, int64 or uint64. `low` is None if all zero."""
    kind = values.dtype.kind
    if kind == "f" and scale == 1:
        return values, rest
    source: cython.const[ulonglong][::1] = np.require(values, requirements=["C", "A"]).view(np.uint64)
    size: Py_ssize_t = len(values)
    both = np.empty((2, size + 1))
    view: double[:, ::1] = both
    high: cython.p_double = cython.address(view[0, 0])
    low: cython.p_double = cython.address(view[1, 0])
    bits: cython.p_ulonglong = cython.cast(cython.p_ulonglong, cython.address(source[0]))
    is_float: cython.bint = kind == "f"
    sign: ulonglong = 1 << 31 if kind == "i" else 0
    inexact: longlong = 0
    with cython.nogil:
        for i in range(size):
            value: Pair = (
                tidy(cython.cast(cython.p_double, bits)[i], 0) if is_float else _integer(bits[i], sign)
            )
            value = scaled(value, scale)
            high[i] = value.hi
            low[i] = value.lo
            inexact |= (value.lo < 0) | (value.lo > 0)
    if rest is not None:
        both[1, :size] += rest * scale
        inexact = True
    return both[0, :size], both[1, :size] if inexact else None


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _integer(bits: ulonglong, sign: ulonglong) -> Pair:
    # AVX2 converts only 32-bit integers, so each half is offset into their range.
    top: ulonglong = 0x80000000
    half: double = 2147483648.0
    upper: double = cython.cast(cython.int, (bits >> 32) ^ sign ^ top) + (0.0 if sign else half)
    lower: double = cython.cast(cython.int, bits ^ top) + half
    return tidy(upper * (2 * half), lower)
