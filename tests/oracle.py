"""Least squares in exact fractions: the answer that the product is held to."""

from fractions import Fraction

import numpy as np
import pytest


def fractions(values):
    return [Fraction(value) for value in (values.tolist() if isinstance(values, np.ndarray) else values)]


def exact_line(xs, ys, ws=None):
    """The slope and the intercept."""
    intercept, slope = exact_terms([[1, x] for x in fractions(xs)], ys, ws)
    return slope, intercept


def exact_terms(design, ys, ws=None):
    rows = [[*fractions(row), y] for row, y in zip(design, fractions(ys), strict=True)]
    ws = [1] * len(rows) if ws is None else fractions(ws)
    size = len(rows[0]) - 1
    system = [
        [sum(w * row[i] * row[j] for w, row in zip(ws, rows, strict=True)) for j in range(size + 1)]
        for i in range(size)
    ]
    for i in range(size):
        system[i] = [value / system[i][i] for value in system[i]]
        for k in set(range(size)) - {i}:
            system[k] = [a - system[k][i] * b for a, b in zip(system[k], system[i], strict=True)]
    return [float(row[-1]) for row in system]


def close(expected, rel=1e-15):
    return pytest.approx(expected, rel=rel, abs=0)
