"""Writes rows of results as CSV or Parquet, a batch at a time."""

import csv
import io
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import numpy as np

from streamfit.atomic import replacing
from streamfit.batch import Batch, Column
from streamfit.errors import UsageError
from streamfit.frames import Columns, Spelled, arrow_array, arrow_table
from streamfit.keys import Keys
from streamfit.texts import Texts
from streamfit.time import NANOSECONDS
from streamfit.views.lines import csv_lines, harmless

_ROW_GROUP = 2**18


def key_columns(by_names: Sequence[str], batch: Batch) -> dict[str, Texts]:
    if batch.codes is None:
        return {}
    assert isinstance(batch.keys, Keys)
    return dict(zip(by_names, batch.keys.columns(batch.codes), strict=True))


def check_suffix(path: str | os.PathLike[str] | None) -> str:
    suffix = os.path.splitext(path or "")[1].lower()
    if suffix in (".xlsx", ".xls", ".json", ".jsonl", ".gz", ".zip", ".arrow", ".feather", ".npy", ".tsv"):
        raise UsageError(f"cannot write {suffix}: name a .csv or .parquet file")
    return suffix


@contextmanager
def table_writer(path: str | os.PathLike[str] | None) -> Iterator[Callable[[Columns], None]]:
    """Yields a function that writes columns. A file appears only once whole. None is standard output."""
    suffix = check_suffix(path)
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
        if self._units is None:
            self._units = {}
            header = io.StringIO()
            csv.writer(header, lineterminator="\r\n").writerow(
                harmless(name, self._on_terminal) for name in columns
            )
            self._out.write(header.getvalue()[:-2].encode(errors="replace") + b"\n")
        copies = [self._copied(name, column) for name, column in columns.items()]
        return lambda: csv_lines([_spelled(column) for column in copies], self._on_terminal)

    def _copied(self, name: str, column: Any) -> Any:
        if isinstance(column, Spelled):
            return column.texts
        if isinstance(column, Column) and column.is_time:
            import pyarrow as pa

            times = arrow_array(column)
            return times.cast(pa.timestamp(self._unit(name, times)))
        if isinstance(column, Texts):
            return Texts(column.data.copy(), column.offsets.copy())
        return np.array(column.values if isinstance(column, Column) else column)

    def emit(self, text: Any) -> None:
        self._out.write(text)

    def finish(self) -> None:
        self._out.flush()

    def _unit(self, name: str, times: Any) -> str:
        """The coarsest that has lost nothing so far, so that whole seconds are not followed by nine zeros."""
        assert self._units is not None
        ticks = np.frombuffer(times.buffers()[1], np.int64)
        coarsest = NANOSECONDS[self._units.get(name, "s")]
        self._units[name] = next(
            u for u, ns in NANOSECONDS.items() if ns <= coarsest and not (ticks % int(ns)).any()
        )
        return self._units[name]


def _spelled(column: Any) -> Any:
    if isinstance(column, np.ndarray | Texts):
        return column
    import pyarrow.compute as pc

    texts = pc.utf8_replace_slice(column.cast("large_string"), 99, 99, "Z")
    _, offsets, data = texts.buffers()
    return np.frombuffer(data or b"", np.uint8), np.frombuffer(offsets, np.int64, len(texts) + 1)


class _Parquet:
    threads = 1

    def __init__(self, out: IO[bytes], stack: ExitStack) -> None:
        self._out = out
        self._file: Any = None
        self._held: list[Any] = []
        stack.callback(lambda: self._file and self._file.close())

    def prepare(self, columns: Columns) -> Callable[[], Any]:
        self._held.append(arrow_table(columns))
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
        import pyarrow as pa
        import pyarrow.parquet as pq

        schema = batches[0].schema
        texts = [field.name for field in schema if pa.types.is_large_string(field.type)]
        self._file = self._file or pq.ParquetWriter(self._out, schema, use_dictionary=texts)
        self._file.write_table(pa.concat_tables(batches))
