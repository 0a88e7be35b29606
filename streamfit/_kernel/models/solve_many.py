# cython: infer_types=True
"""Loops that solve many models like a solution's own, and so spoil that solution."""

from typing import Any

import cython
from cython import Py_ssize_t, bint, double
from cython.cimports.cpython.sequence import PySequence_Fast_ITEMS
from cython.cimports.libc.string import memcpy
from cython.cimports.streamfit._kernel.arithmetic.dependence import new_examiner
from cython.cimports.streamfit._kernel.arithmetic.record_layout import Record, bytes_of, copy, nth
from cython.cimports.streamfit._kernel.models.model import Model
from cython.cimports.streamfit._kernel.models.record_table import BlockTable, blocks_at
from cython.cimports.streamfit._kernel.models.solve import Solution


def solve_table(
    solution: Solution,
    table: cython.const[double][:, ::1],
    blocks: BlockTable | None,
    start: Py_ssize_t,
    figures: double[:, ::1],
) -> None:
    """Solves a table's rows from `start`, as many as there are rows of figures."""
    fits: bint = 8 * (table.shape[1] - 1) == bytes_of(solution.shape) and figures.shape[1] == solution.width
    if solution.known.decays or not fits or not 0 <= start <= table.shape[0] - figures.shape[0]:
        raise ValueError("the sums do not fit the columns")
    if blocks is not None and blocks.size:
        solution.examiner = new_examiner(solution.factor)
    with cython.nogil:
        for row in range(start, start + figures.shape[0]):
            copy(solution.record, cython.cast(Record, cython.address(table[row, 1])), solution.shape)
            if solution.ridge:
                copy(nth(solution.record, 1, solution.shape), solution.record, solution.shape)
            solution.known.mass = solution.known.effective_rows = solution.record.n
            solution.solve()
            solution.count_freedom()
            solution.examine(blocks_at(blocks, row), solution.model.clock >= 0, 1)
            solution.write(cython.address(figures[row - start, 0]), table[row, 0])


def solve_each(
    solution: Solution, models: list[Any], figures: double[:, ::1], frozen: double[:, ::1], exclusive: bint
) -> None:
    """`exclusive` promises that no other thread uses the models, so the GIL can be released."""
    sizes = solution.width, solution.frozen_width, len(models), len(models)
    if (figures.shape[1], frozen.shape[1], figures.shape[0], frozen.shape[0]) != sizes:
        raise ValueError("the sums do not fit the columns")
    model: Model
    for model in models:
        if model.shape.width != solution.shape.width or model.shape.inputs != solution.shape.inputs:
            raise ValueError("the sums do not fit the columns")
    if solution.is_asked:
        solution.examiner = new_examiner(solution.factor)
    items = cython.cast(cython.pointer[cython.p_void], PySequence_Fast_ITEMS(models))
    if exclusive:
        with cython.nogil:
            _solve_each(solution, items, figures, frozen)
    else:
        _solve_each(solution, items, figures, frozen)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _solve_each(
    solution: Solution, models: cython.pointer[cython.p_void], figures: double[:, ::1], frozen: double[:, ::1]
) -> cython.void:
    for row in range(figures.shape[0]):
        solution.solve_model(cython.cast(Model, models[row]))
        solution.write(cython.address(figures[row, 0]), cython.cast(Model, models[row]).missing)
        memcpy(cython.address(frozen[row, 0]), solution.record, 8 * solution.frozen_width)
