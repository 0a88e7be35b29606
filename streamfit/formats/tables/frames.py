"""Data frames, arrays and Arrow streams as tables. Only the wanted columns are converted."""

import io
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
from narwhals.dependencies import (
    is_pandas_dataframe,
    is_pandas_series,
    is_polars_dataframe,
    is_polars_lazyframe,
    is_polars_series,
)

from streamfit.errors import DataError, KindError, StreamfitError
from streamfit.formats.columns import Heading, UnknownColumnError, choose
from streamfit.formats.tables.arrow import KIND, Leaf, Table, kind_of, naming_column
from streamfit.formats.tables.files import BATCH_ROWS, as_arrow, columns_of, row_stretches, schema_of, slices
from streamfit.formats.tables.values import plain_type
from streamfit.options.reading import Reading

_ROW_SIZE = 2
"""The bytes of a file that take as long as a row in memory. It sets the size of parts."""
_KINDS = ("number", "time", "string")
_TYPE_NAMES = {
    "string": ("interval",),
    "time": ("date", "period", "timestamp"),
    "number": ("int", "uint", "float", "double", "bool", "decimal", "duration", "timedelta", "sparse"),
    "struct": ("struct",),
}


def table_of(source: Any, request: Reading) -> Table:
    if isinstance(source, np.ndarray) and not np.ma.isMaskedArray(source):
        return _Array(source)
    if (whole := _in_memory(source, request)) is not None:
        return _InMemory(whole)
    if is_polars_lazyframe(source):
        return _Lazy(source, request)
    if hasattr(source, "__arrow_c_stream__") or hasattr(source, "to_arrow_reader"):
        with _reading(source):
            # A DuckDB connection, after execute(), has only the second.
            has_stream = hasattr(source, "__arrow_c_stream__")
            reader = (
                pa.RecordBatchReader.from_stream(source) if has_stream else source.to_arrow_reader(BATCH_ROWS)
            )
        return _Stream(reader.schema, _guarded(reader, source))
    if isinstance(source, list | tuple | Iterator) and not isinstance(source, io.IOBase):
        tables = (_chunk(chunk, request) for chunk in _guarded(source, source))
        if (first := next(tables, None)) is None:
            raise DataError("there are no rows to fit")
        return _Stream(first.schema, _alike(first, tables))
    raise _refusal(source)


def _refusal(source: Any) -> KindError:
    return KindError(f"cannot fit a {type(source).__name__}: give paths, a data frame or an Arrow stream")


def _in_memory(source: Any, request: Reading) -> Any:
    if isinstance(source, pa.Table | pa.RecordBatch):
        return pa.table(source)
    if is_pandas_dataframe(source) or is_pandas_series(source):
        return _from_pandas(source.to_frame() if source.ndim == 1 else source, request)
    if is_polars_series(source):
        source = (
            source.struct.unnest()
            if source.dtype.is_nested() and hasattr(source.dtype, "fields")
            else source.to_frame()
        )
    if is_polars_dataframe(source):
        return _wanted_only(source.columns, source.get_columns(), request)
    return _wanted_only(list(source), list(source.values()), request) if isinstance(source, Mapping) else None


def _chunk(chunk: Any, request: Reading) -> Any:
    if (table := _in_memory(chunk, request)) is None:
        raise _refusal(chunk)
    return table


def _alike(first: Any, later: Iterator[Any]) -> Iterator[Any]:
    """The batches of all, with their columns in the order of the first."""
    names = first.column_names
    for table in itertools.chain([first], later):
        if table.column_names != names and sorted(table.column_names) != sorted(names):
            raise DataError(f"the frames differ in their columns: {names} and {table.column_names}")
        yield from (table if table.column_names == names else table.select(names)).to_batches()


@contextmanager
def _reading(source: Any) -> Iterator[None]:
    """Whatever another library raises while it makes the rows."""
    try:
        yield
    except (StreamfitError, MemoryError):
        raise
    except Exception as error:
        raise DataError(
            f"cannot read the {type(source).__name__}: {' '.join(str(error).split())[:300]}"
        ) from error


def _guarded(items: Iterable[Any], source: Any) -> Iterator[Any]:
    with _reading(source):
        yield from items


def _from_pandas(frame: Any, request: Reading) -> Any:
    names = list(frame.columns)
    columns = [frame.iloc[:, position] for position in range(len(names))]
    # The index counts only where it is needed, so that two columns still need no naming.
    if not (request.needs_time and request.x and request.y and _is_timed_by_index(frame)):
        with suppress(UnknownColumnError):
            return _wanted_only(names, columns, request)
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    index_names = ["index" if level.name is None else level.name for level in levels]
    if not request.x and not request.y:
        return _wanted_only(index_names + names, levels + columns, request)
    return _wanted_only(names + index_names, columns + levels, request)


def _is_timed_by_index(frame: Any) -> bool:
    return _kind(frame.index) == "time" and frame.index.name not in frame.columns


def _wanted_only(labels: Sequence[object], columns: Sequence[Any], request: Reading) -> Any:
    """The others are nulls, marked with what they held."""
    names, kinds = [str(label) for label in labels], list(map(_kind, columns))
    nested = [position for position, kind in enumerate(kinds) if kind == "struct"]
    wanted = {position: _converted(names[position], columns[position], request) for position in nested}
    if nested:  # their fields are columns too, which only Arrow can list
        positions: Iterable[int] = (p for p, kind in enumerate(kinds) if kind != "object")
    else:
        choice = choose(request, Heading(names, [kind if kind in _KINDS else "string" for kind in kinds]))
        for pick in (*choice.x, *choice.ys):
            if len(pick.positions) == 1 and kinds[pick.positions[0]] == "category":
                raise KindError(
                    f"column {pick.name!r} is categorical: fit 'C({pick.name})' for a term for each level, "
                    "or convert it to numbers"
                )
        positions = choice.positions
    wanted |= {position: _converted(names[position], columns[position], request) for position in positions}
    if len(lengths := {len(array) for array in wanted.values()}) > 1:
        sizes = (f"{names[position]!r} has {len(array)}" for position, array in wanted.items())
        raise DataError(f"the columns differ in length: {', '.join(sizes)}")
    unwanted = pa.Array.from_buffers(pa.null(), lengths.pop(), [None])
    arrays = [wanted.get(position, unwanted) for position in range(len(names))]
    marks = [
        {KIND: kind if kind in _KINDS else "string"} if array is unwanted else None
        for kind, array in zip(kinds, arrays, strict=True)
    ]
    fields = map(pa.field, names, [array.type for array in arrays], itertools.repeat(True), marks)
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _kind(column: Any) -> str:
    """One of `_KINDS`, or "category", "struct" or "object", from the type alone."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return kind_of(plain_type(column.type))
    dtype = getattr(column, "dtype", None)
    if dtype is None:
        first = next((cell for cell in column if cell is not None), 0) if isinstance(column, Sequence) else 0
        return "string" if isinstance(first, str) else "time" if isinstance(first, date) else "number"
    name = str(dtype).lower()
    if name.startswith(("categor", "enum")):
        return "time" if _kind(getattr(dtype, "categories", [])) == "time" else "category"
    for kind, starts in _TYPE_NAMES.items():
        if name.startswith(starts):
            return kind
    return "object" if is_polars_series(column) and name == "object" else "string"


def _converted(name: str, column: Any, request: Reading) -> Any:
    with naming_column(name):
        if is_polars_series(column):
            return _from_polars(column, request)
        if isinstance(column, pa.Array | pa.ChunkedArray):
            return column
        if isinstance(column, str | bytes) or not hasattr(column, "__iter__"):
            raise KindError(f"column {name!r} must be an array or a list, not {type(column).__name__}")
        dtype = getattr(column, "dtype", np.dtype(object))
        if dtype == np.dtype(object):
            return _from_objects(list(column), request)
        if getattr(dtype, "kind", "") == "c" or np.ndim(column) != 1:
            raise KindError(f"column {name!r} must hold single real numbers, not {dtype} {np.shape(column)}")
        if isinstance(column, np.ndarray) and not np.ma.isMaskedArray(column):
            return as_arrow(column)
        try:
            # A plain array of numbers is shared as it is: NaN needs no mask.
            return pa.array(column, from_pandas=not (isinstance(dtype, np.dtype) and dtype.kind == "f"))
        except pa.ArrowException:  # such as sparse columns, or categories of mixed types
            return _from_objects(list(column), request)


def _from_polars(series: Any, request: Reading) -> Any:
    if str(series.dtype) == "Object":
        return _from_objects(series.to_list(), request)
    return pa.chunked_array(series.cast(str) if str(series.dtype).endswith("Int128") else series)


def _from_objects(cells: list[Any], request: Reading) -> Any:
    """Arrow would force all cells into the type of the first, so mixed ones go by their text."""
    absent = {"NoneType", "NaTType", "NAType"}
    kinds = {kind for kind in set(map(type, cells)) if kind.__name__ not in absent}
    is_numeric = all(issubclass(kind, float | int | np.number) and kind is not bool for kind in kinds)
    if not is_numeric and float in kinds:
        cells = [None if isinstance(cell, float) and cell != cell else cell for cell in cells]
        kinds = {kind for kind in set(map(type, cells)) if kind.__name__ not in absent}
    has_zones = any(issubclass(kind, datetime) for kind in kinds) and {
        cell.tzinfo is None for cell in cells if isinstance(cell, datetime) and cell == cell
    }
    if (
        (is_numeric or len(kinds) == 1)
        and has_zones != {True, False}
        and not any(hasattr(k, "nanosecond") for k in kinds)
    ):
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(cells, from_pandas=True)

    def spelled(cell: Any) -> str | None:
        if type(cell).__name__ in absent:
            return None
        is_number = isinstance(cell, float | Decimal)
        return str(cell).replace(".", request.decimal or ".") if is_number else str(cell)

    return pa.array(list(map(spelled, cells)), pa.large_string())


class _InMemory(Table):
    title = "data frame"

    def __init__(self, table: Any) -> None:
        self._table = table
        self.schema = table.schema

    def pieces(self, size: int) -> list[tuple[range, int]]:
        return row_stretches(self._table.num_rows, _ROW_SIZE, size)

    def read(self, piece: range | None, leaves: Sequence[Leaf]) -> Iterator[list[Any]]:
        wanted = self._table.select([leaf.column for leaf in leaves])
        for batch in (wanted if piece is None else wanted.slice(piece.start, len(piece))).to_batches():
            yield from slices(batch.columns)


class _Array(Table):
    title = "NumPy array"

    def __init__(self, rows: Any) -> None:
        self._rows = np.asarray(rows)
        self.schema = schema_of(rows.dtype, rows.shape)

    def pieces(self, size: int) -> list[tuple[range, int]]:
        return row_stretches(len(self._rows), _ROW_SIZE, size)

    def read(self, piece: range | None, leaves: Sequence[Leaf]) -> Iterator[list[Any]]:
        rows = self._rows if piece is None else self._rows[piece.start : piece.stop]
        for first in range(0, len(rows), BATCH_ROWS):
            yield columns_of(rows[first : first + BATCH_ROWS], leaves)


class _Stream(Table):
    title = "Arrow stream"
    once = True

    def __init__(self, schema: Any, batches: Iterable[Any]) -> None:
        self.schema = schema
        self._rest = (batch for batch in batches if batch.num_rows)
        self._first = list(itertools.islice(self._rest, 1))

    def pieces(self, size: int) -> list[tuple[range, int]]:
        return [(range(1), 0)]

    def read(self, piece: range | None, leaves: Sequence[Leaf]) -> Iterator[list[Any]]:
        for batch in self._first if piece is None else itertools.chain(self._first, self._rest):
            yield from slices([batch.column(leaf.column) for leaf in leaves])


class _Lazy(Table):
    title = "lazy frame"

    def __init__(self, frame: Any, request: Reading) -> None:
        self._frame, self._request = frame, request
        with _reading(frame):
            empty = frame.clear().collect()
        self.schema = _in_memory(empty, request).schema

    def pieces(self, size: int) -> list[tuple[range, int]]:
        return [(range(1), 0)]

    def read(self, piece: range | None, leaves: Sequence[Leaf]) -> Iterator[list[Any]]:
        import polars

        wanted = sorted({leaf.column for leaf in leaves})
        for frame in _guarded(self._frame.select(polars.nth(wanted)).collect_batches(), self._frame):
            arrays = [_converted(series.name, series, self._request) for series in frame.get_columns()]
            for batch in pa.Table.from_arrays(arrays, frame.columns).to_batches():
                yield from slices([batch.column(wanted.index(leaf.column)) for leaf in leaves])
