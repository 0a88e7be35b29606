"""What a user hands to `predict`, as columns: by name wherever there are names, else by position."""

from collections.abc import Sequence
from typing import Any

from streamfit.arrays import by_label, features_of, is_one_row, is_scalar, labels_of, named_column, sized
from streamfit.batch import Column
from streamfit.errors import UsageError
from streamfit.texts import Texts


def inputs_of(
    x: Any, numbers: Sequence[str], factors: Sequence[str], known: Sequence[str] = ()
) -> tuple[list[Column], list[Texts], bool]:
    """The numbers, the labels, and whether `x` was a single row."""
    names = (*numbers, *factors)
    if isinstance(x, Column) or (isinstance(x, list) and x and isinstance(x[0], Column)):
        return features_of(x, names), [], False
    if (labels := labels_of(x, names)) is not None:
        columns = by_label(x, labels, names, known)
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
    return list(map(named_column, numbers, columns)), texts, is_one


def _spelled(value: Any) -> str:
    value = value.as_py() if hasattr(value, "as_py") else value
    return "" if value is None or str(value) in ("nan", "<NA>") else str(value)
