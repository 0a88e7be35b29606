"""Writes rows of results as CSV or Parquet, a batch at a time."""

import csv
import io
import os
import stat
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import numpy as np

from streamfit.atomic import replacing
from streamfit.batch import Batch, Column
from streamfit.frames import Columns, Spelled, arrow_table, ticks_of
from streamfit.keys import Keys
from streamfit.options.writing import check_suffix
from streamfit.texts import Texts
from streamfit.threads import cores
from streamfit.views.lines import Times, csv_lines, harmless

_ROW_GROUP = 2**18
_SYNC_BYTES = 2**25


def key_columns(by_names: Sequence[str], batch: Batch) -> dict[str, Texts]:
    if batch.codes is None:
        return {}
    assert isinstance(batch.keys, Keys)
    return dict(zip(by_names, batch.keys.columns(batch.codes), strict=True))


@contextmanager
def table_writer(path: str | os.PathLike[str] | None) -> Iterator[Callable[[Columns], None]]:
    """Yields a function that writes columns. A file appears only once whole. None is standard output."""
    from concurrent.futures import Future, ThreadPoolExecutor

    suffix = check_suffix(path)
    with ExitStack() as stack:
        out = sys.stdout.buffer if path is None or path == "-" else stack.enter_context(replacing(path))
        is_file = path not in (None, "-") and stat.S_ISREG(os.fstat(out.fileno()).st_mode)
        writer = _Parquet(out, stack) if suffix in (".parquet", ".pq") else _Csv(out)
        # Formatting and compressing take longer than fitting, so they go on in other threads.
        pool = stack.enter_context(ThreadPoolExecutor(writer.threads))
        waiting: deque[Future[Any]] = deque()

        # The disk takes the rows meanwhile, which leaves little for the sync at the end.
        syncer, syncing, synced = stack.enter_context(ThreadPoolExecutor(1)), None, 0

        def write(columns: Columns) -> None:
            nonlocal syncing, synced
            if is_file and out.tell() > synced + _SYNC_BYTES and (syncing is None or syncing.done()):
                if syncing:
                    syncing.result()
                syncing, synced = syncer.submit(os.fsync, out.fileno()), out.tell()
            waiting.append(pool.submit(writer.prepare(columns)))
            while len(waiting) > 2 * writer.threads:
                writer.emit(waiting.popleft().result())

        yield write
        for future in waiting:
            writer.emit(future.result())
        writer.finish()
        if syncing:
            syncing.result()


class _Csv:
    threads = min(cores(), 8)

    def __init__(self, out: IO[bytes]) -> None:
        self._out = out
        self._on_terminal = out.isatty()
        self._spares: list[Any] = []  # fresh memory for each batch costs a fifth of the time
        self._decimals: dict[str, int] | None = None

    def prepare(self, columns: Columns) -> Callable[[], Any]:
        if self._decimals is None:
            self._decimals = {}
            header = io.StringIO()
            csv.writer(header, lineterminator="\r\n").writerow(
                harmless(name, self._on_terminal) for name in columns
            )
            self._out.write(header.getvalue()[:-2].encode(errors="replace") + b"\n")
        copies = [self._copied(name, column) for name, column in columns.items()]
        spare = self._spares.pop() if self._spares else None
        return lambda: csv_lines(copies, self._on_terminal, spare)

    def _copied(self, name: str, column: Any) -> Any:
        if isinstance(column, Spelled):
            return column.texts
        if isinstance(column, Column) and column.is_time:
            return self._times(name, column)
        if isinstance(column, Texts):
            return Texts(column.data.copy(), column.offsets.copy())
        return np.array(column.values if isinstance(column, Column) else column)

    def emit(self, text: Any) -> None:
        self._out.write(text)
        self._spares.append(text.base)

    def finish(self) -> None:
        self._out.flush()

    def _times(self, name: str, column: Column) -> Times | Texts:
        """With the fewest decimals that have lost nothing so far."""
        assert self._decimals is not None
        ticks, present = ticks_of(column)
        if not present.all() and (np.isfinite(column.values) != present).any():  # before 1678 or after 2261
            spelled = np.datetime_as_string(np.rint(column.values / 1e9).astype("M8[s]"), timezone="UTC")
            return Texts.of(text.replace("NaT", "").replace("T", " ") for text in spelled.tolist())
        decimals = self._decimals.get(name, 0)
        while decimals < 9 and (ticks // (step := 10 ** (9 - decimals)) * step != ticks).any():
            decimals += 3
        self._decimals[name] = decimals
        ticks[~present] = np.iinfo(np.int64).min
        return Times(ticks, decimals)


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
