# cython: infer_types=True
"""Loops for sandwich errors. A table of scores has a row for each term."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, double, p_double

from streamfit.batch import Floats


def add_products(sums: double[:, ::1], scores: double[:, ::1]) -> None:
    """Adds `scores @ scores.T`."""
    lanes = cython.declare(double[16])
    terms: Py_ssize_t = scores.shape[0]
    size: Py_ssize_t = scores.shape[1]
    if sums.shape[0] != terms or sums.shape[1] != terms:
        raise IndexError("the scores do not fit the sums")
    with cython.nogil:
        for j in range(terms if size else 0):
            for k in range(j + 1):
                a: p_double = cython.address(scores[j, 0])
                b: p_double = cython.address(scores[k, 0])
                for lane in range(16):
                    lanes[lane] = 0
                for i in range(0, size & -16, 16):
                    for lane in range(16):
                        lanes[lane] += a[i + lane] * b[i + lane]
                for i in range(size & -16, size):
                    lanes[0] += a[i] * b[i]
                for lane in range(16):
                    sums[j, k] += lanes[lane]
                sums[k, j] = sums[j, k]


def moving_sums(scores: double[:, ::1], run: Py_ssize_t) -> Floats:
    """Those of every `run` scores in a row."""
    if not 0 < run <= scores.shape[1]:
        raise IndexError("there are too few scores")
    result = np.empty((scores.shape[0], scores.shape[1] - run + 1))
    sums: double[:, ::1] = result
    with cython.nogil:
        for j in range(scores.shape[0]):
            total: double = 0
            for i in range(run):
                total += scores[j, i]
            sums[j, 0] = total
            for i in range(1, sums.shape[1]):
                total += scores[j, i + run - 1] - scores[j, i - 1]
                sums[j, i] = total
    return result


def add_at(table: double[:, ::1], codes: cython.const[cython.int][::1], columns: double[:, ::1]) -> None:
    """Adds each column to the table's row at its code."""
    most: cython.uint = 0
    for i in range(codes.shape[0]):
        most = max(most, cython.cast(cython.uint, codes[i]))
    if columns.shape[0] != table.shape[1] or columns.shape[1] != codes.shape[0] or most >= table.shape[0]:
        raise IndexError("the scores do not fit the clusters")
    with cython.nogil:
        for i in range(codes.shape[0]):
            for j in range(table.shape[1]):
                table[codes[i], j] += columns[j, i]


def checksums(data: cython.const[cython.uchar][::1], ends: cython.const[cython.longlong][::1]) -> Any:
    """For each text, a number that is not zero and is the same in every process."""
    result = np.empty(ends.shape[0] - 1, np.int64)
    sums: cython.longlong[::1] = result
    with cython.nogil:
        for i in range(sums.shape[0]):
            total: cython.ulonglong = 0
            for at_byte in range(max(ends[i], 0), min(ends[i + 1], data.shape[0])):
                total = total * 1_000_003 + data[at_byte]
            sums[i] = 2 * total + 1
    return result
