"""`streamfit.rolling`: the fit after every row, of arrays or of a frame."""

from typing import Any, Unpack

from streamfit._kernel.models.groups import number_keys
from streamfit.arrays import is_scalar, sized
from streamfit.errors import RowError, UsageError
from streamfit.models.methods import Arrays
from streamfit.models.rolling import Roller, Rolling, model_for, roll_arrays
from streamfit.options.base import ColumnNames, require
from streamfit.options.reading import ReadingKeywords
from streamfit.options.rolling import Tracing
from streamfit.time import Span


def rolling(
    xs: Any,
    ys: Any = None,
    *in_order: Any,
    window: "Span | None" = None,
    half_life: "Span | None" = None,
    x: ColumnNames | None = None,
    y: Any = None,
    by: Any = None,
    w: Any = None,
    t: Any = None,
    min_rows: int | None = None,
    stats: bool = False,
    per: str | None = None,
    keep: ColumnNames | None = None,
    **reading: Unpack[ReadingKeywords],
) -> Rolling:
    """The fit after each row: over a window, with a half-life or, with neither, over all rows so far.

    It takes arrays, as `rolling(xs, ys, window)`, or what `fit` takes, as `rolling(frame, x, y, window)`.
    With `by`, each row gets the fit of its own group. The results are in the order of the rows.
    `stats` adds R², standard errors and each row's residual from the fit before it.

    >>> rolling([0, 1, 2, 3], [0, 1, 4, 9], 2).slope
    array([nan,  1.,  3.,  5.])
    """
    is_table = ys is None or _is_names(ys)
    rest = list(in_order)
    if is_table and ys is not None:
        require(x is None, "x was given twice")
        x, y = ys, rest.pop(0) if rest and y is None else y
    require(len(rest) <= (window is None), "give one window, and the options after it by name")
    window = rest[0] if rest else window
    if is_table:
        from streamfit.commands.rolling_table import roll_table

        for name, value in {"x": x, "y": y, "by": by, "w": w, "t": t}.items():
            require(type(value).__name__ != "Series", f"with a frame, {name} takes the name of a column")
        named = {"weight": w, "time": t} | dict(reading)
        return roll_table(
            xs, x=x, y=y, by=by, window=window, half_life=half_life,
            min_rows=min_rows, stats=stats, per=per, keep=keep, **named,
        )  # fmt: skip

    time_unit = reading.pop("time_unit", None)
    for name, value in {"x": x, "y": y, "per": per, "keep": keep, **reading}.items():
        require(value is None, f"{name} goes with a frame and the names of its columns, not with arrays")
    xs = sized(xs)
    prototype = model_for(window, half_life, features=_features(xs), time_unit=time_unit)
    tracing = Tracing.of(min_rows=min_rows, stats=stats)
    roller, arrays = Roller(prototype, tracing.stats, tracing.min_rows), Arrays(prototype.names, xs, ys, w, t)
    results = roll_arrays(roller, arrays) if by is None else _by_keys(roller, arrays, by)
    made = Rolling.of(results, prototype.names)
    made.row_labels = ys.index if hasattr(ys, "iloc") else None
    return made


def _is_names(value: Any) -> bool:
    first = value[0] if isinstance(value, list | tuple) and value else None
    return isinstance(value, str | int) or isinstance(first, str)


def _features(xs: Any) -> int | list[str]:
    if hasattr(xs, "columns"):
        return [str(label) for label in xs.columns]
    first: Any = next(iter(xs), 0)
    return 1 if is_scalar(first) else len(first)


def _by_keys(roller: Roller, arrays: Arrays, by: Any) -> Any:
    keys = sized(by)
    if len(keys) != arrays.size:
        raise UsageError(f"by has {len(keys)} rows and y has {arrays.size}")
    listed = keys.tolist() if hasattr(keys, "tolist") else list(keys)
    codes = number_keys([None if isinstance(key, float) and key != key else key for key in listed], {})
    try:
        return roller.trace(arrays.batch(0, arrays.size)._replace(codes=codes))
    except RowError as error:
        raise RowError(f"row {error.row}: {error}") from None
