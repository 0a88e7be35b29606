"""What a user hands to `predict`, as columns: by name wherever there are names, else by position."""

from collections.abc import Mapping, Sequence
from typing import Any

from streamfit.arrays import as_column, features_of, is_one_row, is_scalar, sized
from streamfit.batch import Column
from streamfit.errors import KindError, UsageError
from streamfit.texts import Texts


def inputs_of(
    x: Any, numbers: Sequence[str], factors: Sequence[str]
) -> tuple[list[Column], list[Texts], bool]:
    """The numbers, the labels, and whether `x` was a single row."""
    names = (*numbers, *factors)
    if isinstance(x, Column) or (isinstance(x, list) and x and isinstance(x[0], Column)):
        return features_of(x, names), [], False
    labels = _labels_of(x, names)
    if labels is not None and (set(names) <= set(labels) or not _is_unnamed(x, labels, names)):
        if lacking := [name for name in names if name not in labels]:
            raise UsageError(f"there is no column {lacking[0]!r} among {', '.join(map(repr, labels[:30]))}")
        columns = [x[name] for name in names]
        is_one = all(map(is_scalar, columns))
        size = max((len(column) for column in columns if not is_scalar(column)), default=1)
        columns = [[column] * size if is_scalar(column) else column for column in columns]
    else:
        is_one = is_one_row(x, len(names))
        rows = [x[()] if getattr(x, "ndim", None) == 0 else x] if is_one else sized(x)
        if not factors:
            return features_of(rows, names), [], is_one
        columns = [rows] if len(names) == 1 else list(zip(*rows, strict=False))
        if len(columns) != len(names):
            raise UsageError(f"each row needs a value for each of {', '.join(names)}")
    if len({len(column) for column in columns}) > 1:
        raise UsageError(f"the columns {', '.join(names)} differ in length")
    texts = [Texts.of(map(_spelled, column)) for column in columns[len(numbers) :]]
    return list(map(_numbers, numbers, columns)), texts, is_one


def _labels_of(x: Any, names: Sequence[str]) -> list[Any] | None:
    """The names of a frame's columns or of a row's cells. The index of a column of x is no such thing."""
    if isinstance(x, Mapping):
        return list(x)
    if found := getattr(x, "column_names", None) or getattr(getattr(x, "dtype", None), "names", None):
        return list(found)
    if hasattr(x, "columns"):
        return list(x.columns)
    is_row = hasattr(x, "iloc") and len(x) and isinstance(x.index[0], str)
    return list(x.index) if is_row and (len(names) > 1 or names[0] in x.index) else None


def _is_unnamed(x: Any, labels: Sequence[Any], names: Sequence[str]) -> bool:
    """A frame goes by position where it has no names, or the model was given none."""
    made_up = ("x",) if len(names) == 1 else tuple(f"x{j + 1}" for j in range(len(names)))
    has_names = tuple(names) != made_up and any(isinstance(label, str) for label in labels)
    return not isinstance(x, Mapping) and not has_names and not set(names) & set(labels)


def _numbers(name: str, values: Any) -> Column:
    try:
        return as_column(values)
    except KindError as error:
        raise KindError(f"column {name!r}: {error}") from None


def _spelled(value: Any) -> str:
    value = value.as_py() if hasattr(value, "as_py") else value
    return "" if value is None or str(value) in ("nan", "<NA>") else str(value)
