# cython: infer_types=True
"""The tail of Fisher's F, and through it that of Student's t, whose square is F with 1 in the numerator."""

from typing import Any

import cython
import numpy as np
from cython import double
from cython.cimports.libc.math import INFINITY, NAN, exp, fabs, isinf, lgamma, log, log1p, sqrt


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _stirling(x: double) -> double:
    """What Stirling's formula leaves out of log Γ(x), for x from 15."""
    q = 1 / (x * x)
    return (1.0 / 12 - q * (1.0 / 360 - q * (1.0 / 1260 - q * (1.0 / 1680 - q / 1188)))) / x


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _log_beta(a: double, b: double) -> double:
    large, small = max(a, b), min(a, b)
    if large < 15:
        return lgamma(a) + lgamma(b) - lgamma(a + b)
    # The two large logarithms would cancel, so their difference is worked out directly.
    growth = (large - 0.5) * log1p(small / large) + small * (log(a + b) - 1)
    return lgamma(small) - growth - _stirling(a + b) + _stirling(large)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _fraction(a: double, b: double, x: double, y: double) -> double:
    """xᵃyᵇ / B(a, b) over the incomplete beta function, by DiDonato and Morris' continued fraction.

    It takes y = 1 - x apart from x, and so keeps its digits for any a.
    """
    gap = a * y - b * x + 1
    value = a * gap / (a + 1)
    above: double = value
    below: double = 0
    m: double = 1
    while m < 100_000:
        odd = a + 2 * m - 1
        share = m * (b - m) * x / odd
        top = share * (a + m - 1) * (a + b + m - 1) * x / odd
        bottom = m + share + (a + m) * (gap + m * (1 + y)) / (odd + 2)
        below = 1 / (bottom + top * below)
        above = bottom + top / above
        value *= above * below
        if not fabs(above * below - 1) > 4e-16:
            break
        m += 1
    return value


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _tail(terms: double, dof: double, f: double) -> tuple[double, double]:
    """The area beyond f, and the density of log F there."""
    if not (terms > 0 and dof > 0 and f >= 0):
        return NAN, NAN
    a, b = min(dof, 1e18) / 2, terms / 2
    odds = b * f / a
    if odds == 0 or isinf(odds):
        return 1.0 if odds == 0 else 0.0, 0.0
    height = exp(-a * log1p(odds) - b * log1p(1 / odds) - _log_beta(a, b))
    x, y = 1 / (1 + odds), odds / (1 + odds)
    if y * (a + b + 2) > b + 1:
        return height / _fraction(a, b, x, y) if height else 0.0, height
    return 1 - height / _fraction(b, a, y, x), height


def f_tail(terms: double, dof: double, f: double) -> float:
    """The chance of a larger F."""
    return _tail(terms, dof, f)[0]


def f_tails(terms: cython.const[double][:], dof: cython.const[double][:], f: cython.const[double][:]) -> Any:
    result = np.empty(min(terms.shape[0], dof.shape[0], f.shape[0]))
    areas: double[::1] = result
    with cython.nogil:
        for row in range(areas.shape[0]):
            areas[row] = _tail(terms[row], dof[row], f[row])[0]
    return result


def t_beyond(dof: double, area: double) -> float:
    """The t that leaves this area in its two tails, by Newton's method on the logarithms."""
    f: double = 4
    for _ in range(2000):
        tail, height = _tail(1, dof, f)
        step: double = log(tail / area) * tail / height if tail else -1
        if step != step:
            return NAN
        f *= exp(max(min(step, 1), -1))
        if f > 1e300:
            return INFINITY
        if fabs(step) < 1e-9:  # the next would be its square
            break
    return sqrt(f)
