"""Parquet, Arrow IPC and .npy files as tables. Each is handed a way to open its bytes."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa

from streamfit.errors import DataError, StreamfitError
from streamfit.formats.tables.arrow import Leaf, Table
from streamfit.formats.tables.values import stored

Opener = Callable[[], AbstractContextManager[IO[bytes]]]
BATCH_ROWS = 2**18
PARQUET_ROWS = 2**17


def native_opener(path: str) -> Any:
    """Arrow reads its own kind of file without the GIL, and into memory that it reuses."""
    return partial(pa.OSFile, os.fsencode(path))


def stretches(sizes: Sequence[int], size: int) -> list[tuple[range, int]]:
    """Joins neighbouring units until they reach `size`."""
    found = []
    first = total = 0
    for unit, its_size in enumerate(sizes, 1):
        total += its_size
        if total >= size or unit == len(sizes):
            found.append((range(first, unit), total))
            first, total = unit, 0
    return found


def row_stretches(rows: int, row_size: int, size: int) -> list[tuple[range, int]]:
    step = max(size // max(row_size, 1), 1)
    pieces = (range(first, min(first + step, rows)) for first in range(0, rows, step))
    return [(piece, len(piece) * row_size) for piece in pieces]


def slices(columns: list[Any]) -> Iterator[list[Any]]:
    """Cuts a large batch, so that what is made from it stays small."""
    for first in range(0, len(columns[0]), BATCH_ROWS):
        yield [column.slice(first, BATCH_ROWS) for column in columns]


class _FileTable(Table):
    def __init__(self, opener: Opener) -> None:
        self._opener = opener

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        try:
            with self._opener() as stream:
                yield stream
        except (StreamfitError, MemoryError):
            raise
        except (pa.ArrowException, OSError, ValueError, EOFError) as error:
            reason = " ".join(str(error).split())
            raise DataError(f"the {self.title} is cut short or damaged ({reason})") from error


class Parquet(_FileTable):
    title = "Parquet file"

    def __init__(self, opener: Opener) -> None:
        import pyarrow.parquet as pq

        super().__init__(opener)
        with self._open() as stream:
            file = pq.ParquetFile(stream)
            self.schema = file.schema_arrow.remove_metadata()
            self._old_times = {column.path for column in file.schema if column.physical_type == "INT96"}
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            # The unpacked size, since pyarrow aborts the process when asked about a damaged column.
            self._sizes = [max(group.total_byte_size, 1) for group in groups]

    def pieces(self, size: int) -> list[tuple[range, int]]:
        return stretches(self._sizes, size)

    def read(self, piece: range | None, leaves: Sequence[Leaf]) -> Iterator[list[Any]]:
        import pyarrow.parquet as pq

        # Reading a group's column in one go is quickest, but a huge one has to come through a buffer.
        buffer = 2**22 if max(self._sizes, default=0) > 2**26 else 0
        with self._open() as stream:
            opened = partial(
                pq.ParquetFile, stream, buffer_size=buffer, pre_buffer=False, page_checksum_verification=True
            )
            file = opened()
            # The old 96-bit times wrap around as nanoseconds, so they are also read as microseconds.
            coarse = (
                opened(coerce_int96_timestamp_unit="us")
                if self._old_times & {leaf.name for leaf in leaves}
                else None
            )
            for group in range(len(self._sizes)) if piece is None else piece:
                rows = 0
                again = coarse and self._batches(coarse, group, leaves)
                for columns in self._batches(file, group, leaves):
                    rows += len(columns[0])
                    yield list(map(_unwrapped, columns, next(again))) if again else columns
                if rows != file.metadata.row_group(group).num_rows:
                    raise EOFError(f"row group {group} lacks rows")

    def _batches(self, file: Any, group: int, leaves: Sequence[Leaf]) -> Iterator[list[Any]]:
        """pyarrow finds columns by name, and gives all that have it."""
        namesakes = [self.schema.get_all_field_indices(leaf.path[0]).index(leaf.column) for leaf in leaves]
        names = list(dict.fromkeys(leaf.name for leaf in leaves))
        for batch in file.iter_batches(PARQUET_ROWS, [group], names, use_threads=False):
            places = (batch.schema.get_all_field_indices(leaf.path[0]) for leaf in leaves)
            yield [batch.column(found[rank]) for found, rank in zip(places, namesakes, strict=True)]


def _unwrapped(fine: Any, coarse: Any) -> Any:
    if not pa.types.is_timestamp(fine.type) or fine.type == coarse.type:
        return fine
    return coarse if np.abs(stored(coarse)).max(initial=0) >= 2**63 // 1000 else fine


class ArrowFile(_FileTable):
    title = "Arrow file"

    def __init__(self, opener: Opener, size: int) -> None:
        super().__init__(opener)
        with self._open() as stream:
            file = pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(use_threads=False))
            self.schema = file.schema
            self._count: int = file.num_record_batches
        self._size = size

    def pieces(self, size: int) -> list[tuple[range, int]]:
        return stretches([self._size // max(self._count, 1)] * self._count, size)

    def read(self, piece: range | None, leaves: Sequence[Leaf]) -> Iterator[list[Any]]:
        wanted = sorted({leaf.column for leaf in leaves})
        options = pa.ipc.IpcReadOptions(included_fields=wanted, use_threads=False)
        with self._open() as stream:
            file = pa.ipc.open_file(stream, options=options)
            for number in range(self._count) if piece is None else piece:
                batch = file.get_batch(number)
                yield from slices([_checked(batch.column(wanted.index(leaf.column))) for leaf in leaves])


class ArrowStream(_FileTable):
    title = "Arrow stream"

    def __init__(self, opener: Opener, sampler: Opener, size: int, once: bool) -> None:
        super().__init__(sampler)
        with self._open() as stream:
            self.schema = pa.ipc.open_stream(stream).schema
        self._openers = (sampler, opener)
        self._size = size
        self.once = once

    def pieces(self, size: int) -> list[tuple[range, int]]:
        return [(range(1), self._size)]

    def read(self, piece: range | None, leaves: Sequence[Leaf]) -> Iterator[list[Any]]:
        self._opener = self._openers[piece is not None]
        with self._open() as stream:
            for batch in pa.ipc.open_stream(stream, options=pa.ipc.IpcReadOptions(use_threads=False)):
                yield from slices([_checked(batch.column(leaf.column)) for leaf in leaves])


def _checked(column: Any) -> Any:
    """Arrow trusts the offsets in a file, and compiled code is about to follow them."""
    column.validate(full=not pa.types.is_primitive(column.type))
    return column


class Npy(_FileTable):
    title = "NumPy array"

    def __init__(self, opener: Opener) -> None:
        super().__init__(opener)
        formats = np.lib.format
        with self._open() as stream:
            is_first_version = formats.read_magic(stream) == (1, 0)
            header = formats.read_array_header_1_0 if is_first_version else formats.read_array_header_2_0
            try:
                shape, self._by_column, self._dtype = header(stream)
            except Exception as error:  # the header is a Python literal, with all the errors of parsing one
                raise ValueError("its header cannot be read") from error
            self._start = stream.tell()
        self.schema = schema_of(self._dtype, shape)
        self._rows: int = shape[0]
        self._width: int = shape[1] if len(shape) == 2 else 1

    def pieces(self, size: int) -> list[tuple[range, int]]:
        return row_stretches(self._rows, self._width * self._dtype.itemsize, size)

    def read(self, piece: range | None, leaves: Sequence[Leaf]) -> Iterator[list[Any]]:
        piece = range(self._rows) if piece is None else piece
        step = min(BATCH_ROWS, max(2**20 // (self._width * self._dtype.itemsize), 1))
        with self._open() as stream:
            for first in piece[::step]:
                count = min(step, piece.stop - first)
                if self._by_column and self._width > 1:
                    starts = (leaf.column * self._rows + first for leaf in leaves)
                    yield [as_arrow(self._items(stream, start, count)) for start in starts]
                else:
                    rows = self._items(stream, first * self._width, count * self._width)
                    yield columns_of(rows if self._dtype.names else rows.reshape(count, -1), leaves)

    def _items(self, stream: IO[bytes], first: int, count: int) -> Any:
        stream.seek(self._start + first * self._dtype.itemsize)
        return np.frombuffer(stream.read(count * self._dtype.itemsize), self._dtype, count)


def schema_of(dtype: Any, shape: tuple[int, ...]) -> Any:
    """The columns of rows by columns, or of a list of records."""
    if dtype.hasobject or len(shape) != (1 if dtype.names else 2):
        raise DataError(
            f"an array of {dtype} with shape {shape} is not rows by columns, or records, of numbers"
        )
    kinds = (
        [(name, dtype[name]) for name in dtype.names]
        if dtype.names
        else itertools.repeat(("", dtype), shape[1])
    )
    return pa.schema([(name, as_arrow(np.empty(0, kind.base)).type) for name, kind in kinds])


def columns_of(rows: Any, leaves: Sequence[Leaf]) -> list[Any]:
    return [as_arrow(rows[leaf.path[0]] if rows.dtype.names else rows[:, leaf.column]) for leaf in leaves]


def as_arrow(values: Any) -> Any:
    if values.ndim != 1 or values.dtype.kind in "cV":
        raise DataError(f"a column of {values.dtype} with shape {values.shape} does not hold single numbers")
    dtype = values.dtype.newbyteorder("=")
    if dtype.kind in "mM" and np.datetime_data(dtype)[0] in ("Y", "M", "W", "D", "h", "m"):
        dtype = np.dtype(f"{dtype.kind}8[s]")
    values = np.ascontiguousarray(values, np.float64 if dtype.kind == "f" and dtype.itemsize > 8 else dtype)
    if dtype.kind in "iuf":  # pa.array would import pandas
        return pa.Array.from_buffers(
            pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)]
        )
    return pa.array(values)
