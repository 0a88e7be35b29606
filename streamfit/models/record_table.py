"""The sums of many groups in one array, for a pass that may meet millions."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from streamfit._kernel.models.record_table import add_to_table, merge_tables
from streamfit._kernel.models.solve import Solution
from streamfit.batch import Batch, Floats
from streamfit.errors import DataError
from streamfit.inference.figures import Figures
from streamfit.inference.fit import Fit
from streamfit.inference.fit_table import FitTable
from streamfit.inference.linear.least_squares import check_unit, least_squares, subject_of
from streamfit.keys import Keys, ListedKeys
from streamfit.limits import MAX_GROUPS
from streamfit.models.accumulator import Accumulator
from streamfit.options.solving import Solving
from streamfit.texts import Codes
from streamfit.threads import across_cores


class RecordTable:
    """Row `code` is what an Accumulator like `prototype` exports for the key with that code.

    It takes the batches of one decoder, whose keys it shares, and then only merges.
    """

    def __init__(self, prototype: Accumulator, width: int) -> None:
        self.prototype = prototype.blank()
        self._blank = self.prototype._export()
        self.keys = Keys(width)
        self.rows: Floats = np.empty((0, len(self._blank)))
        self._met = np.empty(0, np.uint8)
        self._is_tidy = True

    def add(self, batch: Batch) -> None:
        assert isinstance(batch.keys, Keys) and batch.codes is not None
        assert batch.keys is self.keys or not len(self.keys)
        self.keys, self._is_tidy = batch.keys, False
        self._grow()
        rows = self.prototype.hold(batch)
        add_to_table(self.prototype, self.rows, self._met, rows, np.ascontiguousarray(batch.codes))

    def merge(self, later: "RecordTable") -> None:
        self.tidy()
        self._take(later, later._in_use())

    def tidy(self, without: Sequence[int] = ()) -> None:
        """Leaves one row for each distinct key that some row has had, but for those at these codes."""
        if self._is_tidy and not without:
            return
        used = np.setdiff1d(self._in_use(), without).astype(np.int32) if without else self._in_use()
        if len(used) < len(self.keys) or not self.keys.are_distinct:
            fresh = RecordTable(self.prototype, self.keys.width)
            fresh._take(self, used)
            self.keys, self.rows, self._met = fresh.keys, fresh.rows, fresh._met
        self._is_tidy = True

    def drop_nameless(self) -> int:
        """Lines with neither a group nor a reading, such as status records, are no group. Counts them."""
        self.tidy()
        empty = np.flatnonzero(self.rows[:, 1] == 0)
        nameless = empty[sum(np.diff(texts.offsets) for texts in self.keys.columns(empty)) == 0]
        lines = int(self.rows[nameless, 0].sum())
        self.tidy(nameless.tolist())
        return lines

    def fits(self, solving: Solving) -> FitTable:
        self.tidy()
        return solve_all(self.prototype, self.keys, self.rows, solving)

    def __getstate__(self) -> object:
        self.tidy()
        return vars(self)

    def _in_use(self) -> Codes:
        return np.flatnonzero((self._met > 0) | (self.rows[:, 1] > 0)).astype(np.int32)

    def _take(self, other: "RecordTable", theirs: Codes) -> None:
        if len(theirs):
            self.prototype._expect(other.prototype.times)
            ours = self.keys.adopt(other.keys, theirs)
            self._grow()
            merge_tables(self.prototype, self.rows, ours, other.rows, theirs)
            self._met[ours] = True

    def _grow(self) -> None:
        known, count = len(self.rows), len(self.keys)
        check_group_count(count)
        if count > known:  # in place, so that a large table is never there twice
            self.rows = np.require(self.rows, requirements=["O", "W"])
            self.rows.resize((count, len(self._blank)), refcheck=False)
            self._met = np.append(self._met, np.zeros(count - known, np.uint8))
            self.rows[known:] = self._blank


def check_group_count(count: int) -> None:
    if count > MAX_GROUPS:
        raise DataError(f"there are more than {MAX_GROUPS:,} groups; is that column really a label?")


def solve_all(prototype: Accumulator, keys: Keys | ListedKeys, rows: Floats, solving: Solving) -> FitTable:
    """`rows` are the exports of accumulators like `prototype`."""
    subject = subject_of(prototype, solving)
    solution = partial(Solution, prototype, solving.intercept, solving.ridge)
    figures = np.empty((len(rows), solution().width))
    across_cores(lambda a, b: solution().solve_table(rows[a:b], figures[a:b]), len(rows), 4096)
    if solving.per:
        check_unit(subject, np.fmax.reduce(np.abs(Figures.of(figures.T, subject).ranges[0]), None, initial=0))
    table = FitTable(subject, keys, figures, partial(_fit_at, prototype, solving, rows, figures))
    return table if solving.method == "ols" else table.refitted([table.at(row) for row in range(len(rows))])


def _fit_at(prototype: Accumulator, solving: Solving, rows: Floats, figures: Floats, row: int) -> Fit:
    model = prototype._spawn()
    model._restore(rows[row])
    model._expect(prototype.times, True)
    return least_squares(model, solving, figures[row])
