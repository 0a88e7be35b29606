"""Users' arrays, lists, Series and frames as exact columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamfit._kernel.columns.exact_integers import widen
from streamfit._kernel.columns.python_values import read_all, ticks_of
from streamfit.batch import Column
from streamfit.errors import KindError, UsageError
from streamfit.options.spec import feature_names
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
    if "Int128" in type(dtype).__name__:  # NumPy has no such type
        return read_all(values.to_list())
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
        # Where a longdouble is a double, as on Windows and Apple Silicon, astype keeps its type.
        high = array.astype(np.float64, copy=False).view(np.float64)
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
    if isinstance(x, Mapping):
        return all(map(is_scalar, x.values()))
    return not hasattr(x, "columns") and len(x) > 0 and is_scalar(next(iter(x)))


def sized(values: Any) -> Any:
    """Anything that can be measured and sliced; an iterator is read out."""
    if isinstance(values, (Mapping, set, frozenset, np.void)):
        raise KindError(f"expected an array or a list, not {type(values).__name__}")
    if hasattr(values, "__len__") and hasattr(values, "__getitem__") and not is_scalar(values):
        return values
    if isinstance(values, (str, bytes)) or not hasattr(values, "__iter__") or hasattr(values, "ndim"):
        raise KindError(f"expected an array or a list, not {type(values).__name__}")
    return list(values)


def unlabelled(values: Any) -> Any:
    """The array of numbers inside a pandas Series, which is far quicker to slice."""
    dtype = getattr(values, "dtype", None)
    return (
        values.values
        if hasattr(values, "iloc") and isinstance(dtype, np.dtype) and dtype.kind in "fiu"
        else values
    )


def rows_of(values: Any, start: int, stop: int) -> Any:
    return getattr(values, "iloc", values)[start:stop]


def labels_of(x: Any, names: Sequence[str]) -> list[Any] | None:
    """The names of a frame's columns or of a row's cells. The index of a column of x is no such thing."""
    if isinstance(x, Mapping):
        return list(x)
    if isinstance(x, tuple):
        return list(x._fields) if hasattr(x, "_fields") and not isinstance(x, Column) else None
    if hasattr(x, "iloc") and x.ndim == 1:
        is_row = len(x) > 0 and isinstance(x.index[0], str) and (len(names) > 1 or names[0] in x.index)
        return list(x.index) if is_row else None
    if found := getattr(x, "column_names", None) or getattr(getattr(x, "dtype", None), "names", None):
        return list(found)
    return list(x.columns) if hasattr(x, "__len__") and hasattr(x, "columns") else None


def by_label(x: Any, labels: Sequence[Any], names: Sequence[str], known: Sequence[str] = ()) -> list[Any]:
    """The columns or cells of these names, or else of the labels that were `known` in their place.

    Only where one side has no names do they go by position.
    """
    wanted: Sequence[Any] = known if set(known) & set(labels) and not set(names) <= set(labels) else names
    is_named = tuple(wanted) != feature_names(len(names)) and any(isinstance(label, str) for label in labels)
    if not (is_named or isinstance(x, Mapping) or set(wanted) <= set(labels)):
        if len(labels) != len(names):
            raise UsageError(f"expected rows of {len(names)} values of x, not {len(labels)}")
        wanted = labels
    for name in wanted:
        if name not in labels:
            raise UsageError(f"x has no value for {name!r}, only for {', '.join(map(repr, labels[:30]))}")
    if len(set(labels)) < len(labels) and (twice := [name for name in wanted if labels.count(name) > 1]):
        raise UsageError(f"x has more than one column {twice[0]!r}")
    return [getattr(x, name) if isinstance(x, tuple) else x[name] for name in wanted]


def named_column(name: str, values: Any) -> Column:
    try:
        return as_column(values)
    except KindError as error:
        raise KindError(f"column {name!r}: {error}") from None


def features_of(xs: Any, names: Sequence[str]) -> list[Column]:
    """The columns of rows by features. A frame's are matched by name."""
    columns: Sequence[Any]
    if isinstance(xs, Column):
        columns = [xs]
    elif hasattr(xs, "columns"):
        columns = by_label(xs, labels_of(xs, names) or [], names)
    elif getattr(xs, "ndim", 1) == 2:
        columns = list((xs if isinstance(xs, np.ma.MaskedArray) else np.asarray(xs)).T)
    elif not len(xs):
        columns = [[]] * len(names)
    elif is_scalar(first := next(iter(xs))):
        columns = [xs]
    elif isinstance(first, Column):
        columns = xs
    elif labels_of(first, names):
        return features_of([_cells(row, names) for row in xs], names)
    elif len(widths := {-1 if is_scalar(row) else len(row) for row in xs}) > 1:
        raise UsageError(
            f"every row must have {len(names)} values of x; one has {max(widths - {len(names)})}"
        )
    else:
        columns = list(zip(*xs, strict=True))
    if len(columns) != len(names):
        raise UsageError(f"expected rows of {len(names)} values of x, not {len(columns)}")
    return list(map(named_column, names, columns))


def _cells(row: Any, names: Sequence[str]) -> Any:
    return by_label(row, labels, names) if (labels := labels_of(row, names)) else row
