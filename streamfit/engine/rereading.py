"""Further passes over the rows, for what sums cannot give. All groups and all y share each pass."""

import pickle
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamfit.batch import Batch, Column
from streamfit.engine.parts import C, Consumer
from streamfit.engine.passes import consume
from streamfit.engine.plan import Plan
from streamfit.errors import FileError
from streamfit.formats.decoder import Tally
from streamfit.inference.design import Design
from streamfit.inference.fit import Fit
from streamfit.inference.fit_table import FitTable
from streamfit.keys import Keys
from streamfit.options.running import Running
from streamfit.texts import Codes, Texts

CLUSTER = "cluster"
"""The name among `Batch.labels` of each row's cluster."""
Steps: TypeAlias = Generator[Callable[[], Any], Any, Fit]
"""Yields what makes a part's consumer, is sent all of those merged, and in the end returns the better fit.

A consumer gets only rows that count, with the model's columns as x and any absorbed level as the code.
"""
_NUMBERING = threading.Lock()
_ROWS_AT_ONCE, _CELLS_AT_ONCE = 16_384, 1 << 20


class Reader(ExitStack):
    """Makes passes over a plan, on threads or a cluster. Use in a `with` block.

    With `keeps`, the first pass copies its batches to a temporary file, and later ones read that.
    """

    def __init__(self, plan: Plan, running: Running, keeps: bool = False) -> None:
        super().__init__()
        self.plan, self.running, self._keeps = plan, running, keeps and not running.is_remote
        self._client = running.client
        self._kept: _Kept | None = None

    @property
    def y_names(self) -> tuple[str, ...]:
        return tuple(pick.name for pick in self.plan.readings[0].layout.choice.ys)

    def read(self, make: Callable[[], C]) -> tuple[C, Tally]:
        running = self.running
        if running.is_remote:
            from streamfit.engine.cluster import connected, consume_on

            if self._client is None:
                self._client = self.enter_context(connected(running.scheduler or ""))
            return consume_on(self._client, self.plan, make, running.progress)
        if self._kept:
            consumer = make()
            for batch in self._kept.batches():
                consumer.add(batch)
            return consumer, Tally()
        if not self._keeps:
            return consume(self.plan, make, running.threads, running.progress)
        import tempfile

        file = self.enter_context(tempfile.TemporaryFile(prefix="streamfit-"))  # noqa: SIM115
        keep = partial(_Kept, file, threading.Lock(), make)
        self._kept, tally = consume(self.plan, keep, running.threads, running.progress)
        return self._kept.consumer, tally


class _Kept:
    def __init__(self, file: IO[bytes], lock: threading.Lock, make: Callable[[], Any]) -> None:
        self._file, self._lock, self.consumer = file, lock, make()
        self._places: list[tuple[int, Any]] = []

    def add(self, batch: Batch) -> None:
        self.consumer.add(batch)
        try:
            with self._lock:
                self._places.append((self._file.tell(), batch.keys))
                pickle.dump(batch._replace(keys=()), self._file, 5)
                self._file.flush()
        except OSError as error:
            raise FileError(
                f"cannot keep the rows in a temporary file: {error.strerror}. Set TMPDIR"
            ) from error

    def merge(self, later: Self) -> None:
        self.consumer.merge(later.consumer)
        self._places += later._places

    def batches(self) -> Iterator[Batch]:
        for place, keys in self._places:
            self._file.seek(place)
            yield pickle.load(self._file)._replace(keys=keys)


def refined(
    result: Fit | FitTable, keys: Any, reader: Reader, steps: Callable[[Fit], Steps]
) -> Fit | FitTable:
    """Takes each fit through its steps. `keys` are those of the table of sums, if there is one."""
    fits = [result] if isinstance(result, Fit) else [result.at(row) for row in range(len(result.figures))]
    if not fits:
        return result
    routes = _Routes.of(fits, keys, reader.y_names if result.subject.provenance.has_y_key else ())
    running = {job: steps(fit) for job, fit in enumerate(fits)}
    answers: Mapping[int, Any] = dict.fromkeys(running)
    while True:
        makers = {}
        for job, answer in answers.items():
            try:
                makers[job] = running[job].send(answer)
            except StopIteration as end:
                fits[job] = end.value
        if not makers:
            return fits[0] if isinstance(result, Fit) else result.refitted(fits)
        met = reader.read(partial(_Dispatch, routes, makers))[0].consumers
        answers = {job: met[job] if job in met else make() for job, make in makers.items()}


@dataclass(frozen=True)
class _Routes:
    """Which fit a row belongs to."""

    design: Design
    keys: Keys
    """Those that a batch has: without the name of y."""
    rows: NDArray[np.intp]
    """For each y and key, the row in the table of sums, or -1. The last is for unknown keys."""
    jobs: NDArray[np.int32]
    """The fit of each such row, or -1. The last is for no row."""
    levels: Codes | None
    """Which of its fit's absorbed levels each such row is."""

    @classmethod
    def of(cls, fits: Sequence[Fit], keys: Any, ys: Sequence[str]) -> "_Routes":
        every = np.arange(0 if keys is None else len(keys))
        columns = [] if keys is None else keys.columns(every)
        which = Keys(1)
        which.number([Texts.of(ys)])
        own_y = which.number([columns.pop()]) if ys else 0
        groups = Keys(len(columns) or 1)
        codes = groups.number(columns) if columns else 0
        rows = np.full((len(ys) or 1, len(groups) + 1), -1)
        if len(every):
            rows[own_y, codes] = every
        jobs, levels = np.append(every, -1).astype(np.int32), None
        if fits[0].absorbed:
            jobs[:], levels = -1, np.zeros_like(jobs)
            for job, absorbed in enumerate(fit.absorbed for fit in fits if fit.absorbed):
                jobs[absorbed.rows], levels[absorbed.rows] = job, np.arange(len(absorbed.rows))
        return cls(fits[0].design, groups, rows, jobs, levels)

    def rows_of(self, keys: Keys, first: int) -> NDArray[np.intp]:
        """For each y, those of a decoder's keys from `first` on."""
        with _NUMBERING:
            codes = self.keys.adopt(keys, np.arange(first, len(keys), dtype=np.int32))
        return self.rows.take(codes, axis=1, mode="clip")


class _Dispatch:
    def __init__(self, routes: _Routes, makers: Mapping[int, Callable[[], Consumer]]) -> None:
        self._routes, self._makers = routes, makers
        self.consumers: dict[int, Any] = {}
        self._keys: Any = None
        self._found = routes.rows[:, :0]

    def add(self, batch: Batch) -> None:
        routes, design = self._routes, self._routes.design
        width = len(design.numbers) + len(design.waves) + sum(len(levels) for _, levels in design.levels)
        is_split = batch.codes is not None and len(self._makers) > 1
        for _, piece in pieces(
            batch, min(_CELLS_AT_ONCE // width, batch.size if is_split else _ROWS_AT_ONCE)
        ):
            x = design.expanded(piece.x, list(piece.factors.values()))
            for which, y in enumerate(piece.ys):
                own = Batch(x, y, piece.w, piece.t, labels=piece.labels)
                if piece.codes is None:
                    self._give(which, _counting(own))
                    continue
                rows = self._rows(piece.keys)[which][piece.codes]
                own = own._replace(codes=None if routes.levels is None else routes.levels[rows])
                jobs = routes.jobs[rows]
                if jobs.min() == jobs.max():
                    self._give(int(jobs[0]), _counting(own))
                    continue
                order = np.argsort(jobs, kind="stable")
                own, jobs = own.take(order), jobs[order]
                starts = [0, *(np.flatnonzero(np.diff(jobs)) + 1).tolist()]
                for start, stop in zip(starts, [*starts[1:], len(jobs)], strict=True):
                    self._give(int(jobs[start]), _counting(_sliced(own, slice(start, stop))))

    def merge(self, later: Self) -> None:
        for job, theirs in later.consumers.items():
            if self.consumers.setdefault(job, theirs) is not theirs:
                self.consumers[job].merge(theirs)

    def __getstate__(self) -> object:
        return {"consumers": self.consumers}

    def _give(self, job: int, batch: Batch) -> None:
        if job in self._makers and batch.size:
            if job not in self.consumers:
                self.consumers[job] = self._makers[job]()
            self.consumers[job].add(batch)

    def _rows(self, keys: Any) -> NDArray[np.intp]:
        if keys is not self._keys:
            self._keys, self._found = keys, self._found[:, :0]
        if len(keys) > self._found.shape[1]:
            self._found = np.hstack((self._found, self._routes.rows_of(keys, self._found.shape[1])))
        return self._found


def pieces(batch: Batch, size: int) -> Iterator[tuple[slice, Batch]]:
    for start in range(0, batch.size, size or 1):
        rows = slice(start, min(start + size, batch.size))
        yield rows, _sliced(batch, rows)


def _sliced(batch: Batch, rows: slice) -> Batch:
    """As `take`, but texts are not copied."""

    def texts(columns: Mapping[str, Texts]) -> dict[str, Texts]:
        return {name: Texts(data, ends[rows.start : rows.stop + 1]) for name, (data, ends) in columns.items()}

    numbers = batch._replace(labels={}, factors={}).take(rows)
    return numbers._replace(labels=texts(batch.labels), factors=texts(batch.factors))


def _counting(batch: Batch) -> Batch:
    """Without the rows that are missing or have no weight."""
    columns: list[Column] = [*batch.x, batch.y, *filter(None, [batch.w])]
    with np.errstate(all="ignore"):
        tests = [np.isfinite(column.values) for column in columns if not np.isfinite(column.values.sum())]
    tests += [batch.w.values > 0] if batch.w else []
    tests += [np.diff(texts.offsets) > 0 for texts in batch.labels.values()]
    if all(test.all() for test in tests):
        return batch
    return batch.take(np.flatnonzero(np.logical_and.reduce(tests)))
