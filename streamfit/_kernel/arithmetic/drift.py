# cython: infer_types=True
"""The band of a series that drifts about its line, and when that band meets a value."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, double
from cython.cimports.libc.math import INFINITY, NAN, fabs, isfinite, sqrt

Drift = cython.struct(first=double, last=double, a0=double, a1=double, a2=double, a3=double)
# `scatter` is a reading's variance about the line, and `jitter` that about the drifting level.
Band = cython.struct(
    drift=Drift,
    centre_x=double,
    centre_variance=double,
    slope=double,
    slope_error=double,
    scatter=double,
    jitter=double,
    reach=double,
    crossing=double,
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _variance(drift: cython.pointer[Drift], t: double) -> double:
    if not drift.last > drift.first:
        return 0
    spans: double = max(t - drift.last, drift.first - t) / (drift.last - drift.first)
    if spans < 0:  # among the rows the line is held on both sides
        outward: double = (1 + 2 * spans) * (1 + 2 * spans)
        return drift.a0 * outward * outward
    return drift.a0 + spans * (drift.a1 + spans * (drift.a2 + spans * drift.a3))


def drift_variances(drifts: cython.const[double][:, ::1], times: cython.const[double][:]) -> Any:
    """There is one drift, or one for each time."""
    if 8 * drifts.shape[1] != cython.sizeof(Drift) or drifts.shape[0] not in (1, times.shape[0]):
        raise ValueError("there must be one drift for each time")
    result = np.empty(times.shape[0])
    cells: double[::1] = result
    with cython.nogil:
        for row in range(times.shape[0]):
            drift = cython.address(drifts[row if drifts.shape[0] > 1 else 0, 0])
            cells[row] = _variance(cython.cast(cython.pointer[Drift], drift), times[row])
    return result


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _excess(band: cython.pointer[Band], run: double) -> double:
    """By how much the band misses the value at this distance from the crossing."""
    t: double = band.crossing + run
    tilt: double = band.slope_error * ((band.crossing - band.centre_x) + run)
    line: double = band.centre_variance + tilt * tilt + band.scatter
    variance: double = max(line, _variance(cython.address(band.drift), t) + band.jitter)
    return fabs(band.slope * run) - band.reach * sqrt(variance)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _end(band: cython.pointer[Band], direction: double) -> double:
    """The nearest place in that direction where the band lets go of the value."""
    inner: double = 0
    below: double = _excess(band, 0)
    if not (isfinite(band.crossing) and below < 0):
        return band.crossing if below == 0 else NAN
    outer: double = band.centre_x - band.crossing
    if not (outer * direction > 0 and _excess(band, outer) > 0):
        outer = -direction * below / fabs(band.slope)
        for _ in range(40):
            if _excess(band, outer) > 0:
                break
            inner, outer = outer, 1.25 * outer
        else:
            outer *= 1e6
            if not _excess(band, outer) > 0:
                return direction * INFINITY
    below, above = _excess(band, inner), _excess(band, outer)
    moved: Py_ssize_t = 0
    run: double = outer
    for _ in range(100):  # false position, with the Illinois rule
        run = inner + (outer - inner) * (below / (below - above))
        excess: double = _excess(band, run)
        if fabs(excess) <= 1e-11 * fabs(band.slope * run):
            break
        if excess > 0:
            outer, above, below, moved = run, excess, below / 2 if moved > 0 else below, 1
        else:
            inner, below, above, moved = run, excess, above / 2 if moved < 0 else above, -1
    return band.crossing + run


def passage_ends(bands: cython.const[double][:, ::1]) -> Any:
    if 8 * bands.shape[1] != cython.sizeof(Band):
        raise ValueError("these are not the figures of bands")
    result = np.empty((2, bands.shape[0]))
    ends: double[:, ::1] = result
    with cython.nogil:
        for row in range(bands.shape[0]):
            band = cython.cast(cython.pointer[Band], cython.address(bands[row, 0]))
            ends[0, row], ends[1, row] = _end(band, -1), _end(band, 1)
    return result
