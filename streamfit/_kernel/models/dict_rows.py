# cython: infer_types=True
"""A model fed with dicts, whose predictions are always finite. River's estimator inherits from it.

The methods must stay bound like Python's: River's pipelines read their signatures, and copy them.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double
from cython.cimports.libc.math import isfinite
from cython.cimports.libc.string import memset
from cython.cimports.streamfit._kernel.arithmetic.double_double import (
    Pair,
    Pairs,
    exact,
    over,
    plus,
    rounded,
    scaled,
)
from cython.cimports.streamfit._kernel.arithmetic.held_rows import Rows
from cython.cimports.streamfit._kernel.arithmetic.ldl import Factor, new_factor
from cython.cimports.streamfit._kernel.arithmetic.record_layout import MAX_WIDTH, Record, origin_of, sums_of
from cython.cimports.streamfit._kernel.columns.python_values import read
from cython.cimports.streamfit._kernel.models.model import Model
from cython.cimports.streamfit._kernel.models.shrinkage import Shrinkage

from streamfit.batch import Column, Floats
from streamfit.errors import KindError


def named_error(key: Hashable, error: KindError) -> KindError:
    return KindError(f"feature {key!r:.60}: {error}")


@cython.cfunc
@cython.exceptval(-1, check=False)
def _fill(model: Model, columns: dict[Any, Any], x: Any, row: Pairs) -> Py_ssize_t:
    """Writes the features that have a column, and tells how many have none."""
    unknown: Py_ssize_t = 0
    memset(row, 0, model.shape.inputs * cython.sizeof(Pair))
    for key, value in x.items():
        found = columns.get(key)
        if found is None:
            unknown += 1
            continue
        column: Py_ssize_t = found
        if isinstance(value, float) and not model.x_is_time:
            row[column].hi = value
            continue
        try:
            model.read_x(value, column, row + column)
        except KindError as error:
            raise named_error(key, error) from None
    return unknown


@cython.cfunc
@cython.exceptval(check=False)
def _mean(model: Model, column: Py_ssize_t) -> Pair:
    record: Record = model.current()
    sums: Pairs = sums_of(record, cython.address(model.shape))
    mean: Pair = plus(origin_of(record)[column], over(sums[column + 1], sums[0]))
    return mean if isfinite(mean.hi) else exact(0)


@cython.cfunc
@cython.exceptval(check=False)
def _impute(model: Model, row: Pairs) -> cython.void:
    for j in range(model.shape.inputs - 1):
        if not isfinite(row[j].hi):
            row[j] = _mean(model, j)


@cython.auto_pickle(False)
@cython.cclass
class Learner:
    """A subclass calls `_adopt` first, and has `_widened`, which makes room for new keys."""

    _model = cython.declare(Model, visibility="readonly")
    _columns = cython.declare(dict, visibility="readonly")
    _penalty = cython.declare(double, visibility="public")
    """That of a ridge; negative to guard only the predictions that need it."""
    shrinkage: Shrinkage

    def _adopt(self, model: Model, keys: Sequence[Hashable]) -> None:
        columns = {key: column for column, key in enumerate(keys)}
        if len(columns) != len(keys) or len(keys) != model.shape.inputs - 1:
            raise ValueError("the keys do not fit the model's columns")
        if model is not self._model:
            self.shrinkage = Shrinkage(model)
        self._model, self._columns, self.shrinkage.is_current = model, columns, False

    @cython.cfunc
    @cython.final
    @cython.inline
    def model(self) -> Model:
        if self._model is None:
            raise TypeError("the estimator's __init__ has not run")
        return self._model

    @cython.cfunc
    @cython.final
    def predict(self, row: Pairs, guard: bint) -> double:
        model: Model = self._model
        value: double = self.estimate(row)
        if not isfinite(value):
            _impute(model, row)
            value = self.estimate(row)
        if guard and self._penalty < 0 and isfinite(value):
            value = self.shrinkage.guarded(row, value)
        return value if isfinite(value) else _mean(model, model.shape.inputs - 1).hi

    @cython.cfunc
    @cython.final
    @cython.inline
    def estimate(self, row: Pairs) -> double:
        if self._penalty > 0:
            return self.shrinkage.ridge(self._penalty).predict(row).hi
        return self._model.estimate(row)

    def learn_one(self, x: Any, y: Any, w: Any = 1.0, t: Any = None) -> None:
        """Adds a row of weight `w`. An absent key is zero; a row with None or NaN is left out.

        `t` is the row's time, for a window or half-life that is a duration.
        """
        row = cython.declare(Pair[MAX_WIDTH])
        model: Model = self.model()
        self.shrinkage.is_current = False
        if _fill(model, self._columns, x, row):
            self.learn_new(x, y, w, t, row)
        else:
            model.learn(row, y, w, t)

    @cython.cfunc
    @cython.final
    def learn_new(self, x: Any, y: Any, w: Any, t: Any, row: Pairs) -> cython.int:
        """The wider model replaces the present one only once it has taken the row."""
        times, is_missing = {}, False
        for key, value in x.items():
            try:
                times[key] = bool(read(value, row))
            except KindError as error:
                raise named_error(key, error) from None
            is_missing |= not isfinite(row[0].hi)
        if is_missing:  # None does not tell whether its key is a time
            self._model.missing += 1
            return 0
        owner: Any = self
        model: Model
        model, keys = owner._widened(times)
        _fill(model, {key: column for column, key in enumerate(keys)}, x, row)
        model.learn(row, y, w, t)
        self._adopt(model, keys)
        return 0

    def predict_one(self, x: Any, t: Any = None) -> float:
        """The fitted value. An absent key is zero; None or NaN stands for the feature's mean.

        `t` is not used: River's evaluation passes the same keywords here as to `learn_one`.
        """
        row = cython.declare(Pair[MAX_WIDTH])
        model: Model = self.model()
        _fill(model, self._columns, x, row)
        return self.predict(row, True)

    def _predict_rows(self, x: Sequence[Column], size: Py_ssize_t) -> Floats:
        model: Model = self.model()
        results = np.zeros(size)
        rows: Rows = Rows([*model._features_of(x), Column(results), None, None], model.most_x)
        view: double[::1] = results
        for index in range(size):
            rows.load(index)
            view[index] = self.predict(rows.row, True)
        return results

    def _row(self, x: Any) -> list[Column]:
        """The features as `predict_one` reads them, each as a column of one row."""
        row = cython.declare(Pair[MAX_WIDTH])
        model: Model = self.model()
        _fill(model, self._columns, x, row)
        _impute(model, row)
        columns = []
        for j in range(model.shape.inputs - 1):
            columns.append(Column(np.array([row[j].hi]), np.array([row[j].lo]), model.times[j]))
        return columns

    @property
    def weights(self) -> dict[Any, float]:
        """Each feature's coefficient: zero where it depends on other features, per second for a time."""
        model: Model = self.model()
        factor: Factor = self.shrinkage.ridge(self._penalty) if self._penalty > 0 else model.factor
        if factor is None:
            factor = new_factor(cython.address(model.shape))
        if factor.patience <= 0:
            factor.load(model.current(), True)
        factor.solve()
        weights = {}
        for key, found in self._columns.items():
            column: Py_ssize_t = found
            is_time: bint = model.times[column]
            weights[key] = rounded(scaled(factor.beta[column + 1], 1e9 if is_time else 1))
        return weights

    @property
    def intercept(self) -> float:
        """The fitted value where every feature is zero."""
        row = cython.declare(Pair[MAX_WIDTH])
        _fill(self.model(), self._columns, {}, row)
        return self.predict(row, False)
