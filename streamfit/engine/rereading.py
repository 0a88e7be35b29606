"""Further passes over the rows, for what sums cannot give. All groups and all y share each pass."""

import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamfit.batch import Batch, Column
from streamfit.engine.parts import Consumer
from streamfit.engine.reader import Reader
from streamfit.inference.design import Design
from streamfit.inference.fit import Fit
from streamfit.inference.fit_table import FitTable
from streamfit.keys import Keys
from streamfit.texts import Codes, Texts

Steps: TypeAlias = Generator[Callable[[], Any], Any, Fit]
"""Yields what makes a part's consumer, is sent all of those merged, and in the end returns the better fit.

A consumer gets only rows that count, with the model's columns as x and any absorbed level as the code.
"""
_NUMBERING = threading.Lock()
_ROWS_AT_ONCE, _CELLS_AT_ONCE = 16_384, 1 << 20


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
        for _, piece in batch.pieces(min(_CELLS_AT_ONCE // width, batch.size if is_split else _ROWS_AT_ONCE)):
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
                    self._give(int(jobs[start]), _counting(own.sliced(slice(start, stop))))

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
