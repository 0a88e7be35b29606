"""A model with other columns, as if each new one had been zero in every row so far."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from streamfit.batch import Floats
from streamfit.models.accumulator import Accumulator
from streamfit.models.forgetting import Window
from streamfit.models.methods import ModelBase

_Indices = NDArray[np.intp]


def widened(
    model: ModelBase, names: Sequence[str], times: Sequence[bool], sources: Sequence[int]
) -> ModelBase:
    """`sources` gives, for each name, the model's column or -1. Columns that it leaves out are dropped."""
    result = type(model).__new__(type(model))
    sources, spec = list(sources), model.spec
    clock = sources.index(spec.clock) if spec.x_unit and spec.clock in sources else None
    x_unit = None if clock is None else spec.x_unit
    result._configure(replace(spec, names=tuple(names), x_unit=x_unit, clock=clock or 0, labels=()))
    result.solving = model.solving
    result._expect(tuple(times), True)
    if isinstance(model, Accumulator) and not model.n + model.missing:
        return result
    inputs, columns = len(model.names) + 1, input_sources(model, sources)
    parts = []
    for kind, part in model._parts():
        if kind == "rows":
            parts.append(_rows(part, inputs, columns))
        elif kind == "record":
            parts.append(widened_records(part[None], inputs, columns)[0])
        elif kind == "plain":
            parts.append(part)
    result._restore(np.concatenate(parts))
    result._take_blocks(model, columns)
    return result


def input_sources(model: ModelBase, sources: Sequence[int]) -> _Indices:
    """Those of the x, and then y's."""
    return np.array([*sources, len(model.names)], np.intp)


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


def widened_records(records: Floats, inputs: int, columns: _Indices) -> Floats:
    pairs = records.reshape(len(records), records.shape[1] // 2, 2)
    header, origin, bounds, sums = np.split(pairs, [1, 1 + inputs, 1 + 2 * inputs], axis=1)
    is_empty = bounds[:, -1:, :1] > bounds[:, -1:, 1:]
    bounds = np.where(is_empty, bounds[:, -1:], _pick(bounds, columns, 1))
    places = np.full((inputs + 2, inputs + 2), -1)  # the last row and column are those of -1
    upper, lower = np.triu_indices(inputs + 1)
    places[upper, lower] = places[lower, upper] = np.arange(len(upper))
    terms = np.concatenate(([0], columns + (columns >= 0)))
    upper, lower = np.triu_indices(len(terms))
    pairs = np.concatenate(
        (header, _pick(origin, columns, 1), bounds, _pick(sums, places[terms[upper], terms[lower]], 1)), 1
    )
    return pairs.reshape(len(records), 2 * pairs.shape[1])
