"""Users' arrays, lists, Series and frames as exact columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamfit._kernel.columns.exact_integers import widen
from streamfit._kernel.columns.python_values import read_all, ticks_of
from streamfit.batch import Column
from streamfit.errors import KindError, UsageError
from streamfit.time import NANOSECONDS


def as_column(values: Any, time_unit: str | None = None) -> Column:
    """With a unit, plain numbers become times. Arrays of float64 are not copied."""
    column = values if isinstance(values, Column) else _convert(values)
    if time_unit is None or column.is_time:
        return column
    return Column(*widen(column.values, NANOSECONDS[time_unit], column.low), is_time=True)


def _convert(values: Any) -> Column:
    if isinstance(values, (list, tuple, range)):
        return read_all(values)
    dtype = getattr(values, "dtype", None)
    if getattr(dtype, "tz", None):  # NumPy would make an object of each of pandas' zoned times
        values = values.to_numpy(f"datetime64[{values.dtype.unit}]")
    array = np.asarray(values)
    if array.ndim != 1:
        raise UsageError(f"expected one column of values, not the shape {array.shape}")
    kind = array.dtype.kind
    if kind == "O":
        column = read_all(array)
    elif kind == "f" and dtype is not None and "int64" in str(getattr(values, "dtype", "")).lower():
        column = read_all(values.to_list())  # with nulls, NumPy has rounded the integers
    elif kind in "Mm":
        ticks, unit = ticks_of(array.astype(array.dtype.newbyteorder("="), copy=False))
        column = Column(*widen(ticks, unit), is_time=True)
        column.values[np.isnat(array)] = np.nan
    elif kind in "iu" and array.itemsize == 8:
        column = Column(*widen(array.astype(f"{kind}8", copy=False)))
    elif kind in "fiub":
        high = array.astype(np.float64, copy=False)
        column = Column(high, (array - high).astype(np.float64) if array.itemsize > 8 else None)
    else:
        raise KindError(f"expected numbers or times, not values of type {array.dtype}")
    if isinstance(values, np.ma.MaskedArray):
        return column._replace(values=np.where(np.ma.getmaskarray(values), np.nan, column.values))
    return column


def is_scalar(value: Any) -> bool:
    return isinstance(value, (str, bytes)) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def is_one_row(x: Any, features: int) -> bool:
    if features == 1 or is_scalar(x):
        return is_scalar(x)
    return isinstance(x, dict) or (not hasattr(x, "columns") and len(x) > 0 and is_scalar(next(iter(x))))


def sized(values: Any) -> Any:
    """Anything that can be measured and sliced; an iterator is read out."""
    if hasattr(values, "__len__") and hasattr(values, "__getitem__") and not is_scalar(values):
        return values
    if isinstance(values, (str, bytes)) or not hasattr(values, "__iter__") or hasattr(values, "ndim"):
        raise KindError(f"expected an array or a list, not {type(values).__name__}")
    return list(values)


def rows_of(values: Any, start: int, stop: int) -> Any:
    return getattr(values, "iloc", values)[start:stop]


def features_of(xs: Any, names: Sequence[str]) -> list[Column]:
    """The columns of rows by features. A frame's are matched by name where it has all the names."""
    columns: Sequence[Any]
    if isinstance(xs, Column):
        columns = [xs]
    elif hasattr(xs, "columns"):
        labels = list(xs.columns)
        columns = [xs[label] for label in (names if set(names) <= set(labels) else labels)]
    elif getattr(xs, "ndim", 1) == 2:
        columns = list((xs if isinstance(xs, np.ma.MaskedArray) else np.asarray(xs)).T)
    elif not len(xs):
        columns = [[]] * len(names)
    elif is_scalar(first := next(iter(xs))):
        columns = [xs]
    elif isinstance(first, Column):
        columns = xs
    elif len(widths := {-1 if is_scalar(row) else len(row) for row in xs}) > 1:
        raise UsageError(
            f"every row must have {len(names)} values of x; one has {max(widths - {len(names)})}"
        )
    else:
        columns = list(zip(*xs, strict=True))
    if len(columns) != len(names):
        raise UsageError(f"expected rows of {len(names)} values of x, not {len(columns)}")
    return [as_column(column) for column in columns]
