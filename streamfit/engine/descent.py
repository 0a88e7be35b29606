"""Runs the damped search over spilled rows: each pass adds the linearised rows to an accumulator."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from streamfit._kernel.models.solve import Solution
from streamfit.batch import Batch, Floats
from streamfit.engine.spill import BLOCK, SpilledRows
from streamfit.errors import DataError
from streamfit.inference.fit import Fit
from streamfit.inference.fit_table import FitTable
from streamfit.inference.nonlinear.marquardt import Outcome, Point, minimise
from streamfit.models.accumulator import Accumulator
from streamfit.threads import cores
from streamfit.views.progress import progress_bar

SAMPLE = 32_768
_MAX_PASSES = 1000
_WORKSPACE = 1 << 20  # values for each thread


class Problem(Protocol):
    start: Floats
    workspace_rows: int

    def linearised(self, batch: Batch, parameters: Floats, workspace: Floats) -> Batch:
        """The derivatives as x and the residuals as y."""

    def size(self, batch: Batch) -> float:
        """The length of the weighted y, on which the rounding in the residuals depends."""


@dataclass(frozen=True)
class Search:
    threads: int
    max_passes: int
    on_pass: Callable[[int], None]
    """Told the bytes that each pass has read."""

    def run(self, problem: Problem, rows: SpilledRows, sample: Batch) -> Outcome | None:
        """None if the problem is not finite at its start."""
        size = problem.size(sample)
        on_sample = partial(self._pass_in_memory, problem, sample)
        rough = _descend(on_sample, problem.start, sample.size, size, self.max_passes)
        if rough is None or sample.size == rows.size:
            return rough
        on_all = partial(self.factor, problem, rows)
        size *= np.sqrt(rows.size / sample.size)
        if not rough.failure:
            outcome = _descend(on_all, rough.point.parameters, rows.size, size, self.max_passes)
            if outcome and not outcome.failure:
                return outcome
        # The sample may lack the very rows that settle the fit.
        return _descend(on_all, problem.start, rows.size, size, self.max_passes)

    def factor(self, problem: Problem, rows: SpilledRows, parameters: Floats) -> Floats | None:
        """One pass. None if a row is not finite."""
        shares = rows.share(
            partial(_sums, problem, parameters, _block(problem)), self.threads, _block(problem)
        )
        self.on_pass(rows.size * rows.spill.row_bytes)
        return _factor(shares)

    def _pass_in_memory(self, problem: Problem, batch: Batch, parameters: Floats) -> Floats | None:
        block = min(_block(problem), batch.size)
        blocks = (batch.take(slice(start, start + block)) for start in range(0, batch.size, block))
        self.on_pass(8 * batch.size * (len(batch.x) + 1))
        return _factor([_sums(problem, parameters, block, blocks)])


def refit_each(
    result: Fit | FitTable,
    rows: SpilledRows,
    refit: Callable[[Fit, SpilledRows, Search], Fit],
    threads: int | None,
    progress: bool,
    max_passes: int | None = None,
) -> Fit | FitTable:
    """Replaces an ordinary fit, or that of each group, by another of the same rows."""
    with progress_bar(None, "Fitting", progress) as advance:
        search = Search(threads or cores(), max_passes or _MAX_PASSES, advance)
        if isinstance(result, Fit):
            return refit(result, rows, search)
        groups = zip(result.values(), rows.spill.by_group(rows, list(result)), strict=True)
        return result.refitted([refit(fit, group, search) for fit, group in groups])


def _descend(
    linearise: Callable[[Floats], Floats | None], start: Floats, rows: int, size: float, max_passes: int
) -> Outcome | None:
    factor = linearise(start)
    with np.errstate(all="ignore"):
        return None if factor is None else minimise(linearise, Point(start, factor), rows, size, max_passes)


def _block(problem: Problem) -> int:
    return min(BLOCK, _WORKSPACE // (problem.workspace_rows + len(problem.start)))


def _sums(problem: Problem, parameters: Floats, block: int, blocks: Iterable[Batch]) -> Accumulator | None:
    sums = Accumulator(len(parameters))
    workspace = np.empty((problem.workspace_rows, block))
    with np.errstate(all="ignore"):
        for batch in blocks:
            linearised = problem.linearised(batch, parameters, workspace)
            try:
                sums.add(linearised)
            except DataError:  # too large to be summed, which is as good as infinite
                return None
            if sums.missing:
                return None
    return sums


def _factor(shares: list[Accumulator | None]) -> Floats | None:
    total, *others = shares
    for share in others:
        if total is None or share is None:
            return None
        total.merge(share)
    return None if total is None else Solution(total, False, 0.0).cholesky()
