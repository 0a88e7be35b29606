# cython: infer_types=True
"""Python's numbers and times as double-doubles. Times become nanoseconds since the Unix epoch."""

from collections.abc import Collection
from datetime import UTC, date, datetime, timedelta
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, double
from cython.cimports.libc.math import NAN
from cython.cimports.streamfit._kernel.arithmetic.double_double import (
    Pair,
    Pairs,
    exact,
    pair,
    plus,
    scaled,
    tidy,
)

from streamfit.batch import Column
from streamfit.errors import DataError, KindError
from streamfit.limits import MAX_MAGNITUDE
from streamfit.time import NANOSECONDS

NUMPY_NANOSECONDS = {"W": 6048e11, "D": 864e11, "h": 36e11, "m": 6e10, **NANOSECONDS}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = datetime(1970, 1, 1)


def ticks_of(times: Any) -> tuple[Any, float]:
    """NumPy times as integers, and the nanoseconds in each."""
    unit, count = np.datetime_data(times.dtype)
    if unit not in NUMPY_NANOSECONDS:
        unit, count = "D" if unit in "YM" and times.dtype.kind == "M" else "ns", 1
        times = times.astype(f"{times.dtype.kind}8[{unit}]")
    return times.view(np.int64), NUMPY_NANOSECONDS[unit] * count


@cython.cfunc
def _integer(value: Any) -> Pair:
    try:
        hi: double = value
    except OverflowError:
        raise DataError(f"a number is beyond the supported range of ±{MAX_MAGNITUDE:g}") from None
    return exact(hi) if abs(hi) < 9e15 else pair(hi, value - int(cython.cast(object, hi)))


@cython.cfunc
def _elapsed(span: Any, nanoseconds: double) -> Pair:
    seconds: double = cython.cast(double, span.days) * 86400 + cython.cast(double, span.seconds)
    return plus(
        scaled(exact(seconds), 1e9), exact(cython.cast(double, span.microseconds) * 1e3 + nanoseconds)
    )


def read(value: Any, result: Pairs) -> cython.bint:
    """Writes the value, NaN if it is missing, and tells whether it is a time."""
    if isinstance(value, float):
        result[0] = exact(value)
    elif isinstance(value, int):
        result[0] = _integer(value)
    elif value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        result[0] = exact(NAN)
    elif isinstance(value, datetime):
        since = datetime.__sub__(value, _NAIVE_EPOCH if value.tzinfo is None else _EPOCH)
        result[0] = _elapsed(since, 0 if type(value) is datetime else getattr(value, "nanosecond", 0))
        return True
    elif isinstance(value, (np.datetime64, np.timedelta64)):
        ticks, unit = ticks_of(value)
        result[0] = exact(NAN) if np.isnat(value) else scaled(_integer(int(ticks)), unit)
        result[0] = tidy(result[0].hi, result[0].lo)
        return True
    elif isinstance(value, date):
        result[0] = _elapsed(value - _EPOCH.date(), 0)
        return True
    elif isinstance(value, timedelta):
        result[0] = _elapsed(value, getattr(value, "nanoseconds", 0))
        return True
    elif isinstance(value, np.integer):
        result[0] = _integer(int(value))
    elif (
        hasattr(value, "__float__")
        and not isinstance(value, (str, bytes, np.complexfloating, np.void))
        and not np.ndim(value)
    ):
        result[0] = exact(float(value))
    else:
        raise KindError(f"expected a number or a time, not {type(value).__name__} {value!r:.40}")
    return False


def read_all(values: Collection[Any]) -> Column:
    items: tuple[Any, ...] = tuple(values)
    both = np.empty((2, len(items)))
    view: double[:, ::1] = both
    value: Pair = exact(0)
    found = cython.declare(cython.bint[2], [False, False])
    inexact: cython.bint = False
    i: Py_ssize_t
    for i in range(len(items)):
        is_time: cython.bint = read(items[i], cython.address(value))
        found[is_time] |= value.hi == value.hi
        inexact |= value.lo != 0
        view[0, i] = value.hi
        view[1, i] = value.lo
    if found[0] and found[1]:
        raise KindError("a column mixes times and plain numbers")
    return Column(both[0], both[1] if inexact else None, found[1])
