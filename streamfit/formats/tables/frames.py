"""Data frames, arrays and Arrow streams as tables. Only the wanted columns are converted."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from narwhals.dependencies import (
    is_pandas_dataframe,
    is_pandas_series,
    is_polars_dataframe,
    is_polars_lazyframe,
)

from streamfit.errors import DataError, KindError
from streamfit.formats.columns import Heading, UnknownColumnError, choose
from streamfit.formats.tables.arrow import Leaf, Table
from streamfit.formats.tables.files import BATCH_ROWS, columns_of, row_stretches, schema_of, slices
from streamfit.options.reading import Reading

_ROW_SIZE = 16


def table_of(source: Any, request: Reading) -> Table:
    if isinstance(source, np.ndarray) and not np.ma.isMaskedArray(source):
        return _Array(source)
    if isinstance(source, pa.Table | pa.RecordBatch):
        return _InMemory(pa.table(source))
    if is_pandas_dataframe(source) or is_pandas_series(source):
        return _InMemory(_from_pandas(source.to_frame() if source.ndim == 1 else source, request))
    if isinstance(source, Mapping):
        return _InMemory(_wanted_only(list(source), list(source.values()), request))
    if is_polars_lazyframe(source):
        return _Lazy(source)
    if is_polars_dataframe(source):
        return _InMemory(pa.table(source))
    if hasattr(source, "__arrow_c_stream__"):
        return _Stream(pa.RecordBatchReader.from_stream(source))
    if hasattr(source, "to_arrow_reader"):  # a DuckDB connection after execute()
        return _Stream(source.to_arrow_reader(BATCH_ROWS))
    raise KindError(f"cannot fit a {type(source).__name__}: give paths, a data frame or an Arrow stream")


def _from_pandas(frame: Any, request: Reading) -> Any:
    names = list(frame.columns)
    columns = [frame.iloc[:, position] for position in range(len(names))]
    try:
        return _wanted_only(names, columns, request)
    except UnknownColumnError:  # the index counts only then, so that two columns still need no naming
        levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
        index_names = ["index" if level.name is None else level.name for level in levels]
        if not request.x and not request.y:
            return _wanted_only(index_names + names, levels + columns, request)
        return _wanted_only(names + index_names, columns + levels, request)


def _wanted_only(labels: Sequence[object], columns: Sequence[Any], request: Reading) -> Any:
    names = [str(label) for label in labels]
    wanted = {
        position: _converted(columns[position]) for position in choose(request, Heading(names)).positions
    }
    if len(lengths := {len(array) for array in wanted.values()}) > 1:
        raise DataError(f"the columns differ in length: {' and '.join(map(str, sorted(lengths)))}")
    unwanted = pa.Array.from_buffers(pa.null(), lengths.pop(), [None])
    return pa.Table.from_arrays([wanted.get(position, unwanted) for position in range(len(names))], names)


def _converted(column: Any) -> Any:
    try:
        # A plain array of numbers is shared as it is: NaN needs no mask.
        is_plain = isinstance(getattr(column, "dtype", None), np.dtype) and column.dtype.kind == "f"
        return pa.array(column, from_pandas=not is_plain)
    except (pa.ArrowException, OverflowError):  # numbers mixed with text
        return pa.array([None if cell is None else str(cell) for cell in column])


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

    def __init__(self, reader: Any) -> None:
        self.schema = reader.schema
        self._rest = (batch for batch in reader if batch.num_rows)
        self._first = list(itertools.islice(self._rest, 1))

    def pieces(self, size: int) -> list[tuple[range, int]]:
        return [(range(1), 0)]

    def read(self, piece: range | None, leaves: Sequence[Leaf]) -> Iterator[list[Any]]:
        for batch in self._first if piece is None else itertools.chain(self._first, self._rest):
            yield from slices([batch.column(leaf.column) for leaf in leaves])


class _Lazy(Table):
    title = "lazy frame"

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self.schema = pa.table(frame.clear().collect()).schema

    def pieces(self, size: int) -> list[tuple[range, int]]:
        return [(range(1), 0)]

    def read(self, piece: range | None, leaves: Sequence[Leaf]) -> Iterator[list[Any]]:
        import polars

        wanted = sorted({leaf.column for leaf in leaves})
        for frame in self._frame.select(polars.nth(wanted)).collect_batches():
            for batch in pa.table(frame).to_batches():
                yield from slices([batch.column(wanted.index(leaf.column)) for leaf in leaves])
