"""Writes rows of results as CSV or Parquet, a batch at a time."""

import csv
import io
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamfit.atomic import replacing
from streamfit.batch import Batch, Column
from streamfit.errors import UsageError
from streamfit.terminal import printable

_ROW_GROUP = 2**18
_TIME_UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")  # noqa: RUF001
_NUMBER = re.compile(r"[-+]\d+(\.\d+)?")


class Labels(NamedTuple):
    """Users' text: each row has the one at its code."""

    codes: NDArray[Any]
    texts: Sequence[str]


Columns = Mapping[str, Column | Labels | NDArray[Any]]


def key_columns(by_names: Sequence[str], batch: Batch) -> dict[str, Labels]:
    if batch.codes is None:
        return {}
    used, codes = np.unique(batch.codes, return_inverse=True)
    keys: list[Any] = [batch.keys[code] for code in used.tolist()]
    if len(by_names) == 1:
        return {by_names[0]: Labels(codes, keys)}
    return {name: Labels(codes, [key[place] for key in keys]) for place, name in enumerate(by_names)}


@contextmanager
def table_writer(path: str | os.PathLike[str] | None) -> Iterator[Callable[[Columns], None]]:
    """Yields a function that writes columns. A file appears only once whole. None is standard output."""
    suffix = os.path.splitext(path or "")[1].lower()
    if suffix in (".xlsx", ".xls", ".json", ".jsonl", ".gz", ".zip", ".arrow", ".feather", ".npy", ".tsv"):
        raise UsageError(f"cannot write {suffix}: name a .csv or .parquet file")
    with ExitStack() as stack:
        out = sys.stdout.buffer if path is None or path == "-" else stack.enter_context(replacing(path))
        writer = _Parquet(out, stack) if suffix in (".parquet", ".pq") else _Csv(out)
        # Formatting and compressing take longer than fitting, so they go on in other threads.
        pool = stack.enter_context(ThreadPoolExecutor(writer.threads))
        waiting: deque[Future[Any]] = deque()

        def write(columns: Columns) -> None:
            waiting.append(pool.submit(writer.prepare(columns)))
            while len(waiting) > 2 * writer.threads + 4:
                writer.emit(waiting.popleft().result())

        yield write
        for future in waiting:
            writer.emit(future.result())
        writer.finish()


class _Csv:
    threads = min(os.cpu_count() or 1, 8)

    def __init__(self, out: IO[bytes]) -> None:
        self._out = out
        self._on_terminal = out.isatty()
        self._units: dict[str, str] | None = None

    def prepare(self, columns: Columns) -> Callable[[], Any]:
        import pyarrow.csv

        if self._units is None:
            self._units = {}
            header = io.StringIO()
            csv.writer(header, lineterminator="\r\n").writerow(map(self._harmless, columns))
            self._out.write(header.getvalue()[:-2].encode(errors="replace") + b"\n")
        arrays = [_array(column, self._harmless) for column in columns.values()]
        for place, name in enumerate(columns):
            if pa.types.is_timestamp(arrays[place].type):
                arrays[place] = arrays[place].cast(pa.timestamp(self._unit(name, arrays[place]), "UTC"))

        def format_rows() -> Any:
            text = pa.BufferOutputStream()
            options = pyarrow.csv.WriteOptions(include_header=False, batch_size=4096)
            pyarrow.csv.write_csv(pa.RecordBatch.from_arrays(arrays, list(columns)), text, options)
            return text.getvalue()

        return format_rows

    def emit(self, text: Any) -> None:
        self._out.write(text)

    def finish(self) -> None:
        self._out.flush()

    def _unit(self, name: str, times: Any) -> str:
        """The coarsest that has lost nothing so far, so that whole seconds are not followed by nine zeros."""
        assert self._units is not None
        ticks = np.frombuffer(times.buffers()[1], np.int64)
        coarsest = _TIME_UNITS[self._units.get(name, "s")]
        self._units[name] = next(
            u for u, ns in _TIME_UNITS.items() if ns <= coarsest and not (ticks % ns).any()
        )
        return self._units[name]

    def _harmless(self, text: str) -> str:
        """Spreadsheets run a cell that starts like a formula, and take one that starts with ' as text."""
        text = printable(text) if self._on_terminal else text
        return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


class _Parquet:
    threads = 1

    def __init__(self, out: IO[bytes], stack: ExitStack) -> None:
        self._out = out
        self._file: Any = None
        self._held: list[Any] = []
        stack.callback(lambda: self._file and self._file.close())

    def prepare(self, columns: Columns) -> Callable[[], Any]:
        batch = pa.RecordBatch.from_arrays(
            [_array(column, str) for column in columns.values()], list(columns)
        )
        self._held.append(batch)
        if sum(held.num_rows for held in self._held) < _ROW_GROUP:
            return lambda: None
        full, self._held = self._held, []
        return lambda: self._write(full)

    def emit(self, nothing: None) -> None:
        pass

    def finish(self) -> None:
        if self._held:
            self._write(self._held)

    def _write(self, batches: list[Any]) -> None:
        import pyarrow.parquet as pq

        schema = batches[0].schema
        texts = [field.name for field in schema if pa.types.is_string(field.type)]
        self._file = self._file or pq.ParquetWriter(self._out, schema, use_dictionary=texts)
        self._file.write_table(pa.Table.from_batches(batches))


def _array(column: Column | Labels | NDArray[Any], spell: Callable[[str], str]) -> Any:
    """A copy, since the decoder reuses its memory; made from buffers, as pa.array would import pandas."""
    if isinstance(column, Labels):
        texts = [spell(text).encode(errors="replace") for text in column.texts]
        offsets = np.cumsum([0, *map(len, texts)], dtype=np.int32)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(texts))]
        return pa.Array.from_buffers(pa.string(), len(texts), buffers).take(_array(column.codes, spell))
    values = column.values if isinstance(column, Column) else column
    present = ~np.isnan(values)
    kind = pa.from_numpy_dtype(values.dtype)
    if isinstance(column, Column) and column.is_time:
        present &= np.abs(values) < 2.0**63
        kind = pa.timestamp("ns", "UTC")
        values = _nanoseconds(column, present)
    else:
        values = np.array(values)
    validity = None if present.all() else pa.py_buffer(np.packbits(present, bitorder="little"))
    return pa.Array.from_buffers(kind, len(values), [validity, pa.py_buffer(values)])


def _nanoseconds(times: Column, present: NDArray[np.bool_]) -> NDArray[np.int64]:
    pieces = [times.values] if times.low is None else [times.values, times.low]
    total: Any = sum(np.rint(np.where(present, piece, 0)).astype(np.int64) for piece in pieces)
    return np.asarray(total, np.int64)
