"""Finds the rows that are near the sum of those above them, whatever their labels say."""

import cython
from cython.cimports.libc.math import fabs


def near_sums(
    first: cython.const[cython.double][::1],
    second: cython.const[cython.double][::1],
    sums: cython.double[::1],
) -> list[int]:
    """Looks at two columns. `sums` carries their sums since the last such row, and then since the start."""
    found = []
    run_a: cython.double = sums[0]
    run_b: cython.double = sums[1]
    all_a: cython.double = sums[2]
    all_b: cython.double = sums[3]
    last: cython.Py_ssize_t = -1 if sums[0] == 0 else -6
    row: cython.Py_ssize_t
    for row in range(min(first.shape[0], second.shape[0])):
        a: cython.double = first[row] if first[row] == first[row] else 0
        b: cython.double = second[row] if second[row] == second[row] else 0
        if (fabs(a - run_a) < 1e-3 * fabs(a) and fabs(b - run_b) < 1e-3 * fabs(b) and row - last > 4) or (
            fabs(a - all_a) < 1e-3 * fabs(a) and fabs(b - all_b) < 1e-3 * fabs(b) and row > 3
        ):
            found.append(row)
            run_a = run_b = 0
            last = row
        else:
            run_a, run_b, all_a, all_b = run_a + a, run_b + b, all_a + a, all_b + b
    sums[0], sums[1], sums[2], sums[3] = run_a, run_b, all_a, all_b
    return found
