"""Counts points into the cells of a picture."""

from collections.abc import Sequence

import cython
from cython import double


def count_points(
    cells: cython.longlong[:, ::1],
    xs: cython.const[double][:],
    ys: cython.const[double][:],
    across: Sequence[float],
    up: Sequence[float],
) -> None:
    """Adds each point to `cells[column, row]`. One on or beyond an edge goes to the nearest cell."""
    left: double = across[0]
    bottom: double = up[0]
    x_scale: double = cells.shape[0] / (across[1] - left)
    y_scale: double = cells.shape[1] / (up[1] - bottom)
    last_column: double = cells.shape[0] - 1
    last_row: double = cells.shape[1] - 1
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(min(xs.shape[0], ys.shape[0])):
            column: double = (xs[i] - left) * x_scale
            row: double = (ys[i] - bottom) * y_scale
            if column == column and row == row:
                column = min(max(column, 0.0), last_column)
                row = min(max(row, 0.0), last_row)
                cells[cython.cast(cython.int, column), cython.cast(cython.int, row)] += 1
