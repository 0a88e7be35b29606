"""Parsed rows kept on disk, for work that needs several passes over an input that is read once.

Each column is one temporary file without a name, so the system removes it however the process ends.
"""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import IO, Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamfit.batch import Batch, Column
from streamfit.errors import FileError
from streamfit.limits import MAX_MAGNITUDE, MAX_WEIGHT
from streamfit.system import read_into

T = TypeVar("T")
Span = tuple[int, int]  # the first row and the number of rows

BLOCK = 32_768
_SLAB = 1 << 20  # rows that a writer reserves at once; those it leaves unused take no space
_SORTED_AT_ONCE = 1 << 19
_SAMPLE_RUN = 32


class Spill:
    """Use in a `with` block. `writer` makes the consumers of a pass, and `rows` reads back what they kept."""

    def __init__(self) -> None:
        self.codes: dict[Hashable, int] = {}
        self.lock = threading.Lock()
        self._files: dict[str, IO[bytes]] = {}
        self._writing: dict[str, threading.Lock] = {}
        self._is_open = True
        self._reserved = 0
        self._shape: Batch | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        # After an error a thread may still write, and must not find another file under this descriptor.
        with self.lock:
            self._is_open = False
            for name, file in self._files.items():
                with self._writing[name]:
                    file.close()

    @property
    def row_bytes(self) -> int:
        return 8 * len(self._files)

    def writer(self) -> "Writer":
        return Writer(self)

    def reserve(self, count: int) -> int:
        with self.lock:
            self._reserved += count
            return self._reserved - count

    def store(self, batch: Batch, start: int) -> None:
        self._shape = self._shape or batch.take(np.empty(0, np.intp))
        for name, column in _named(batch):
            self._write(name, column.values, start)
            if column.low is not None:
                self._write(f"{name} low", column.low, start)
        if batch.codes is not None:
            self._write("codes", batch.codes, start)

    def load(self, spans: Sequence[Span], buffers: dict[str, Any]) -> Batch:
        """The rows of `spans`, in memory that the next call with the same `buffers` reuses."""
        assert self._shape

        def column(name: str, like: Column) -> Column:
            low = self._read(f"{name} low", spans, buffers) if f"{name} low" in self._files else None
            return Column(self._read(name, spans, buffers), low, like.is_time)

        return Batch(
            [column(f"x{i}", like) for i, like in enumerate(self._shape.x)],
            column("y", self._shape.y),
            self._shape.w and column("w", self._shape.w),
            named={name: column(f"named {name}", like) for name, like in self._shape.named.items()},
        )

    def by_group(self, rows: "SpilledRows", keys: Sequence[Hashable]) -> list["SpilledRows"]:
        """Copies the rows of each of these groups into one run, so that a pass over it reads no others."""
        ranks = np.full(len(self.codes), len(keys), np.min_scalar_type(len(keys)))
        for rank, key in enumerate(keys):
            if key in self.codes:
                ranks[self.codes[key]] = rank
        buffers: dict[str, Any] = {}
        chunks = list(rows.chunks(_SORTED_AT_ONCE))

        def ranked(chunk: list[Span]) -> tuple[NDArray[Any], NDArray[np.intp]]:
            found = ranks[self._read("codes", chunk, buffers)]
            return found, np.bincount(found, minlength=len(keys))[: len(keys)]

        sizes = sum((ranked(chunk)[1] for chunk in chunks), np.zeros(len(keys), np.intp))
        starts = self.reserve(int(sizes.sum())) + np.cumsum(sizes) - sizes
        filled = starts.copy()
        for chunk in chunks:
            found, counts = ranked(chunk)
            order, ends = np.argsort(found, kind="stable")[: counts.sum()], np.cumsum(counts)
            for name in self._files.keys() - {"codes"}:
                values = self._read(name, chunk, buffers)[order]
                for rank in np.flatnonzero(counts).tolist():
                    self._write(name, values[ends[rank] - counts[rank] : ends[rank]], int(filled[rank]))
            filled += counts
        return [
            SpilledRows(self, [(int(start), int(size))]) for start, size in zip(starts, sizes, strict=True)
        ]

    def _write(self, name: str, values: NDArray[Any], start: int) -> None:
        import tempfile

        try:
            with self.lock:
                if name not in self._files and self._is_open:
                    self._writing[name] = threading.Lock()
                    self._files[name] = tempfile.TemporaryFile(buffering=0, prefix="streamfit-")  # noqa: SIM115
            rest = np.ascontiguousarray(values).data.cast("B")
            with self._writing[name]:
                self._files[name].seek(start * values.itemsize)
                while rest:
                    rest = rest[self._files[name].write(rest) :]
        except OSError as error:
            raise FileError(
                f"cannot keep the rows in a temporary file: {error.strerror}. "
                "Set TMPDIR to a folder with room for 8 bytes a value"
            ) from error

    def _read(self, name: str, spans: Sequence[Span], buffers: dict[str, Any]) -> NDArray[Any]:
        size = sum(count for _, count in spans)
        if len(buffers.get(name, ())) < size:
            buffers[name] = np.empty(size, np.int32 if name == "codes" else np.float64)
        values: NDArray[Any] = buffers[name][:size]
        filled = 0
        for start, count in spans:
            part = values[filled : filled + count]
            read = read_into(self._files[name], part.data, start * values.itemsize, self._writing[name])
            part[read // values.itemsize :] = 0  # low digits are written only where there are any
            filled += count
        return values


class Writer:
    """Keeps the rows that count in a fit."""

    def __init__(self, spill: Spill) -> None:
        self._spill = spill
        self._spans: list[Span] = []
        self._next = self._room = 0
        self._keys: Sequence[Hashable] = ()
        self._codes = np.empty(0, np.int32)

    def add(self, batch: Batch) -> None:
        batch = _counting(batch)
        if not batch.size:
            return
        if batch.codes is not None:
            batch = batch._replace(codes=self._shared_codes(batch.keys)[batch.codes])
        if batch.size > self._room:
            self._room = max(_SLAB, batch.size)
            self._next = self._spill.reserve(self._room)
        self._spill.store(batch, self._next)
        first = self._spans.pop()[0] if self._spans and sum(self._spans[-1]) == self._next else self._next
        self._next, self._room = self._next + batch.size, self._room - batch.size
        self._spans.append((first, self._next - first))

    def merge(self, later: "Writer") -> None:
        self._spans += later._spans

    def rows(self) -> "SpilledRows":
        return SpilledRows(self._spill, self._spans)

    def _shared_codes(self, keys: Sequence[Hashable]) -> NDArray[np.int32]:
        if keys is not self._keys:
            self._keys, self._codes = keys, self._codes[:0]
        if len(keys) > len(self._codes):
            with self._spill.lock:
                codes = self._spill.codes
                added = [codes.setdefault(key, len(codes)) for key in keys[len(self._codes) :]]
            self._codes = np.append(self._codes, np.array(added, np.int32))
        return self._codes


class SpilledRows:
    """Rows of a spill, in the order of the input."""

    def __init__(self, spill: Spill, spans: Sequence[Span]) -> None:
        self.spill, self._spans = spill, spans
        self.size = sum(count for _, count in spans)

    def chunks(self, size: int) -> Iterator[list[Span]]:
        """The spans of each `size` rows in turn."""
        chunk: list[Span] = []
        room = size
        for start, count in self._spans:
            while count:
                taken = min(count, room)
                chunk.append((start, taken))
                start, count, room = start + taken, count - taken, room - taken
                if not room:
                    yield chunk
                    chunk, room = [], size
        if chunk:
            yield chunk

    def sample(self, size: int) -> Batch:
        """About `size` rows from all over the input, the same on every run; all, if there are no more."""
        if self.size <= size:
            return self.spill.load(self._spans, {})
        runs = size // _SAMPLE_RUN
        stride = self.size // runs
        # Even steps could fall in with a period of the data.
        offsets = np.random.default_rng(0).integers(stride - _SAMPLE_RUN + 1, size=runs)
        offsets[0] = 0
        spans = []
        for chunk, offset in zip(self.chunks(stride), offsets.tolist(), strict=False):
            for start, count in chunk:
                first, last = max(offset, 0), min(offset + _SAMPLE_RUN, count)
                spans += [(start + first, last - first)] * (first < last)
                offset -= count
        return self.spill.load(spans, {})

    def share(self, work: Callable[[Iterable[Batch]], T], threads: int, block: int = BLOCK) -> list[T]:
        """One pass: each thread calls `work` once, with its share of the blocks."""
        threads = max(1, min(threads, self.size // (2 * block)))
        stopped = threading.Event()

        def blocks(turn: int) -> Iterator[Batch]:
            buffers: dict[str, Any] = {}
            for i, chunk in enumerate(takewhile(lambda _: not stopped.is_set(), self.chunks(block))):
                if i % threads == turn:
                    yield self.spill.load(chunk, buffers)

        if threads == 1:
            return [work(blocks(0))]
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(threads) as pool:
            try:
                return list(pool.map(work, map(blocks, range(threads))))
            finally:
                stopped.set()


def _named(batch: Batch) -> Iterator[tuple[str, Column]]:
    yield from ((f"x{i}", column) for i, column in enumerate(batch.x))
    yield from ((f"named {name}", column) for name, column in batch.named.items())
    yield "y", batch.y
    if batch.w:
        yield "w", batch.w


def _counting(batch: Batch) -> Batch:
    """Without the rows that a model counts as missing or bad, or that have no weight."""
    kept: Any = None
    for name, column in _named(batch):
        low, high = (5e-324, MAX_WEIGHT) if name == "w" else (-MAX_MAGNITUDE, MAX_MAGNITUDE)
        if not (column.values.min(initial=high) >= low and column.values.max(initial=low) <= high):
            inside = (column.values >= low) & (column.values <= high)
            kept = inside if kept is None else kept & inside
    return batch if kept is None else batch.take(kept)
