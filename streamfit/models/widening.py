"""A model with other columns, as if each new one had been zero in every row so far."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from streamfit.batch import Floats
from streamfit.models.forgetting import Window
from streamfit.models.methods import ModelBase

_Indices = NDArray[np.intp]


def widened(
    model: ModelBase, names: Sequence[str], times: Sequence[bool], sources: Sequence[int]
) -> ModelBase:
    """`sources` gives, for each name, the model's column or -1. Columns that it leaves out are dropped."""
    result = type(model).__new__(type(model))
    result._configure(replace(model.spec, names=tuple(names)))
    result._expect(tuple(times), True)
    inputs = len(model.names) + 1
    columns = np.array([*sources, inputs - 1])
    widen = {"rows": _rows, "record": _record}
    parts = [widen[kind](part, inputs, columns) if kind in widen else part for kind, part in model._parts()]
    result._restore(np.concatenate(parts))
    return result


def columns_in_use(model: ModelBase) -> list[bool]:
    """Only a window is ever done with a column: once it is zero in all the rows that are left."""
    if not isinstance(model, Window):
        return [True] * len(model.names)
    rows = np.concatenate([part.ravel() for kind, part in model._parts() if kind == "rows"])
    rows = rows.reshape(-1, len(model.names) + 3, 2)
    return [bool(column.any()) for column in rows[:, 2:-1, 0].T]


def _pick(pairs: Floats, indices: _Indices, axis: int = 0) -> Floats:
    """The index -1 takes zeros."""
    picked = pairs.take(indices, axis)
    np.moveaxis(picked, axis, 0)[indices < 0] = 0
    return picked


def _rows(numbers: Floats, inputs: int, columns: _Indices) -> Floats:
    rows = numbers.reshape(-1, inputs + 2, 2)  # the time and the weight come first
    return np.concatenate((rows[:, :2], _pick(rows[:, 2:], columns, 1)), axis=1).ravel()


def _record(numbers: Floats, inputs: int, columns: _Indices) -> Floats:
    header, origin, bounds, sums = np.split(numbers.reshape(-1, 2), [1, 1 + inputs, 1 + 2 * inputs])
    is_empty = bounds[-1, 0] > bounds[-1, 1]
    bounds = np.tile(bounds[-1], (len(columns), 1)) if is_empty else _pick(bounds, columns)
    square = np.empty((inputs + 1, inputs + 1, 2))
    upper, lower = np.triu_indices(inputs + 1)
    square[upper, lower] = square[lower, upper] = sums
    terms = np.concatenate(([0], columns + (columns >= 0)))
    sums = _pick(_pick(square, terms), terms, 1)[np.triu_indices(len(terms))]
    return np.concatenate((header, _pick(origin, columns), bounds, sums)).ravel()
