# cython: infer_types=True
"""The test of --outliers: how far a reading is from the model's own line."""

import cython
from cython import double
from cython.cimports.libc.math import NAN, exp, fabs, sqrt
from cython.cimports.streamfit._kernel.arithmetic.closed_form import Line, height, line_of
from cython.cimports.streamfit._kernel.arithmetic.double_double import Pairs, minus, plus, times
from cython.cimports.streamfit._kernel.arithmetic.record_layout import Record, origin_of, sums_of
from cython.cimports.streamfit._kernel.models.model import Model


def expected_if_outlier(model: Model, row: Pairs, w: double, sigmas: double, resolution: double) -> double:
    """The line at the row's x if the row is an outlier, else NaN."""
    record: Record = model.current()
    if record.n < 5:
        return NAN
    sums: Pairs = sums_of(record, cython.address(model.shape))
    origin: Pairs = origin_of(record)
    line: Line = line_of(sums)
    expected: double = height(line, origin[0], origin[1], row[0]).hi
    error: double = fabs(row[1].hi - expected)
    if not error > 1.01 * resolution + 1e-13 * fabs(expected):
        return NAN
    weight: double = sums[0].hi
    count: double = record.n
    loss: double = minus(sums[5], plus(times(sums[2], line.mean_y), times(line.slope, line.xy))).hi
    squared: Record = model.squared()
    if squared:
        count = weight * weight / sums_of(squared, cython.address(model.shape))[0].hi
    dof: double = count - 2
    if not dof > 2:
        return NAN
    variance: double = fabs(loss) / weight * count / dof + resolution * resolution / 12
    distance: double = minus(minus(row[0], origin[0]), line.mean_x).hi
    own: double = 1 if squared else weight / count / w
    spread: double = sqrt(variance * (own + (1 + distance * distance * weight / line.xx.hi) / count))
    if error <= sigmas * spread:
        return NAN
    # The spread is an estimate, so the bar is about the Student's t that is as rare as `sigmas` of a normal.
    bar: double = sqrt(dof * (exp(sigmas * sigmas * (dof - 1.5) / ((dof - 1) * (dof - 1))) - 1))
    return expected if error > bar * spread else NAN
