"""Counts points into the cells of a picture."""

from typing import Any

import cython


def count_points(grid: Any, x: Any, y: Any, left: float, right: float, bottom: float, top: float) -> None:
    """Adds each point to `grid[column, row]`. One on or beyond an edge goes to the nearest cell."""
    cells: Any = cython.declare(cython.longlong[:, ::1], grid)
    xs: Any = cython.declare(cython.const[cython.double][::1], x)
    ys: Any = cython.declare(cython.const[cython.double][::1], y)
    last_column: cython.double = cells.shape[0] - 1
    last_row: cython.double = cells.shape[1] - 1
    across: cython.double = cells.shape[0] / (right - left)
    up: cython.double = cells.shape[1] / (top - bottom)
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(min(xs.shape[0], ys.shape[0])):
            column: cython.double = (xs[i] - left) * across
            row: cython.double = (ys[i] - bottom) * up
            if column == column and row == row:
                column = min(max(column, 0.0), last_column)
                row = min(max(row, 0.0), last_row)
                cells[cython.cast(cython.int, column), cython.cast(cython.int, row)] += 1
