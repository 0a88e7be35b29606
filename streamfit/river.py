"""Exact least squares as a River regressor."""

import copyreg
import math
from collections.abc import Hashable, Iterator, Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
from river import base
from river.utils import dataframe, pretty

from streamfit._kernel.models.dict_rows import Learner, named_error
from streamfit.arrays import as_column
from streamfit.batch import Column
from streamfit.errors import KindError, UsageError
from streamfit.inference.fit import Fit
from streamfit.limits import MAX_MAGNITUDE
from streamfit.models.methods import ModelBase
from streamfit.models.rolling import model_for
from streamfit.models.widening import columns_in_use, widened
from streamfit.terminal import printable
from streamfit.time import Span

__all__ = ["LinearRegression"]


class LinearRegression(Learner, base.Regressor):
    """Least squares with a fresh fit's weights after every row. It needs no scaler and no learning rate.

    Parameters
    ----------
    window
        Fits only the last so many rows, or those of the last duration, such as `"15min"`.
    half_life
        Halves a row's weight after so many rows, or after this duration.
    time_unit
        The unit of times that are given as numbers: `"s"` if not said, `"ms"`, `"us"` or `"ns"`.
    l2
        `"auto"` pulls a prediction toward the mean while the rows cannot support it, and is exact otherwise.
        0 is plain least squares always, and another number is that ridge penalty.

    Examples
    --------
    >>> model = LinearRegression(l2=0)
    >>> for x, y in [({"a": 1}, 3), ({"a": 2}, 5), ({"a": 2, "b": 1}, 4)]:
    ...     model.learn_one(x, y)
    >>> model.weights, model.intercept
    ({'a': 2.0, 'b': -1.0}, 1.0)
    >>> model.predict_one({"a": 10})
    21.0
    """

    def __init__(
        self,
        window: "Span | None" = None,
        half_life: "Span | None" = None,
        time_unit: str | None = None,
        l2: float | str = "auto",
    ) -> None:
        self.l2, self._penalty = l2, _penalty_of(l2)
        self.window, self.half_life, self.time_unit = window, half_life, time_unit
        self._adopt(widened(model_for(window, half_life, time_unit=time_unit), (), (), ()), ())

    def _widened(self, times: Mapping[Hashable, bool]) -> tuple[ModelBase, list[Hashable]]:
        """A model with a column for each of these keys too, and its keys. `times` tells which are times."""
        model, columns = self._model, self._columns
        known = zip(columns, model.times, columns_in_use(model), strict=True)
        times = {**times, **{key: is_time for key, is_time, is_used in known if is_used or key in times}}
        keys = sorted(times, key=_rank)
        sources = [columns.get(key, -1) for key in keys]
        return widened(model, [str(key) for key in keys], [times[key] for key in keys], sources), keys

    def learn_many(self, X: Any, y: Any, w: Any = None, t: Any = None) -> None:
        """Adds the rows of a pandas, Polars or Arrow frame, as `learn_one` would one by one."""
        frame = dataframe.into_frame(X)
        given = _columns_of(X, frame.columns)
        model, keys = self._model, list(self._columns)
        if given.keys() - keys:
            model, keys = self._widened({key: column.is_time for key, column in given.items()})
        model.update_many(_Table(given, keys, len(frame)), y, w, t)
        self._adopt(model, keys)

    def predict_many(self, X: Any) -> Any:
        """`predict_one` for each row of a frame, as a Series of the same library and with the same index."""
        frame = dataframe.into_frame(X)
        given = _columns_of(X, [key for key in frame.columns if key in self._columns])
        values = self._predict_rows(_Table(given, list(self._columns), len(frame))[:], len(frame))
        return dataframe.to_native_series(values, name=None, like=frame)

    def predict_interval_one(self, x: Mapping[Any, Any], level: float = 0.95) -> tuple[float, float]:
        """Where a new y of weight 1 should fall. It is unbounded until the noise can be estimated."""
        fit = self.summary(level)
        low, high = fit.interval(self._row(x)) if self._columns else ([math.nan], [math.nan])
        return (-math.inf, math.inf) if math.isnan(low[0]) else (float(low[0]), float(high[0]))

    def summary(self, level: float = 0.95) -> Fit:
        """The whole fit as it stands: standard errors, R², the count of missing rows. Print it."""
        fit: Fit = self._model.fit(level=level, ridge=max(self._penalty, 0))
        return fit

    def debug_one(self, x: Mapping[Any, Any], decimals: int = 5) -> str:
        """A table of what each feature adds to the prediction, the greatest first."""
        rows = [("Intercept", 1.0, self.intercept)]
        for (key, weight), column in zip(self.weights.items(), self._row(x), strict=True):
            if key in x:
                rows.append((str(key), column.values[0] / (1e9 if column.is_time else 1), weight))
        pull = self.predict_one(x) - math.fsum(value * weight for _, value, weight in rows)
        if abs(pull) > 1e-9 * max(abs(value * weight) for _, value, weight in rows):
            rows.append(("Pull toward the mean", 1.0, pull))
        rows.sort(key=lambda row: -row[1] * row[2])
        cells = [
            [printable(name), *(f"{number: ,.{decimals}f}" for number in (value, weight, value * weight))]
            for name, value, weight in rows
        ]
        cells += [[printable(str(key)), "unseen", "", ""] for key in x if key not in self._columns]
        headers = ["Name", "Value", "Weight", "Contribution"]
        return pretty.print_table(headers, [list(column) for column in zip(*cells, strict=True)])

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """A fresh estimator with the same parameters; with `include_attributes`, also the rows learned."""
        clone = super().clone(new_params, include_attributes)
        if include_attributes:
            if clone._get_params() != self._get_params():
                raise UsageError("the rows learned cannot be carried over to other parameters")
            clone._adopt(self._model.copy(), list(self._columns))
        return clone

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def __getstate__(self) -> dict[str, Any]:
        return {"attributes": dict(vars(self)), "keys": list(self._columns), "model": self._model}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"l2": 0} | state["attributes"])  # format 1 was always plain
        self._penalty = _penalty_of(self.l2)
        self._adopt(state["model"].copy(), state["keys"])  # after copy.copy, two must not share a model

    def __sizeof__(self) -> int:
        """River measures memory by walking objects, and would not see the sums."""
        return super().__sizeof__() + int(self._model._export().nbytes)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield from ({}, {"window": 50}, {"half_life": 50}, {"l2": 2.0})


def _penalty_of(l2: Any) -> float:
    if l2 != "auto" and not (isinstance(l2, Real) and 0 <= float(l2) <= MAX_MAGNITUDE):
        raise UsageError(f'l2 must be "auto", 0 or a positive number, not {l2!r}')
    return -1.0 if l2 == "auto" else float(l2)


def _rank(key: Hashable) -> tuple[int, Any]:
    """One order for keys of any type. Of dependent features the last is dropped, whichever came first."""
    if isinstance(key, Real):
        return 0, key
    return (1, key) if isinstance(key, str) else (2, repr(key))


def _columns_of(frame: Any, keys: list[Any]) -> dict[Hashable, Column]:
    columns = {}
    for key in keys:
        try:
            columns[key] = as_column(frame[key])
        except KindError as error:
            raise named_error(key, error) from None
    return columns


class _Table:
    """A frame's columns in the model's order, sliced by rows. Those that it lacks are zero."""

    def __init__(self, given: Mapping[Hashable, Column], keys: list[Hashable], size: int) -> None:
        zeros = Column(np.broadcast_to(0.0, size))
        self._columns, self._size = [given.get(key, zeros) for key in keys], size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, rows: slice) -> list[Column]:
        return [
            Column(values[rows], None if low is None else low[rows], is_time)
            for values, low, is_time in self._columns
        ]
