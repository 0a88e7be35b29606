"""The sums of many groups in one array, for a pass that may meet millions."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamfit._kernel.models.record_table import BlockTable, add_to_table, merge_block_tables, merge_tables
from streamfit._kernel.models.solve import Solution
from streamfit._kernel.models.solve_many import solve_each, solve_table
from streamfit.batch import Batch, Floats
from streamfit.errors import DataError
from streamfit.inference.figures import Figures, Subject
from streamfit.inference.fit import Fit
from streamfit.inference.fit_table import FitTable
from streamfit.inference.linear.least_squares import check_kept, check_unit, least_squares, subject_of
from streamfit.keys import Keys, ListedKeys
from streamfit.limits import MAX_GROUPS
from streamfit.models.accumulator import Accumulator
from streamfit.models.methods import ModelBase
from streamfit.models.widening import input_sources, widened, widened_records
from streamfit.options.solving import Solving
from streamfit.texts import Codes
from streamfit.threads import across_cores


class RecordTable:
    """Row `code` is the missing count and the record of an Accumulator like `prototype` for that key.

    It takes the batches of one decoder, whose keys it shares, and then only merges.
    """

    def __init__(self, prototype: Accumulator, width: int, blocks: bool = True) -> None:
        """Without `blocks` of time it takes less memory, and its intervals are classical."""
        self.prototype = prototype.blank()
        self._blank = self.prototype._export()
        self.keys = Keys(width)
        self.rows: Floats = np.empty((0, len(self._blank)))
        self._met = np.empty(0, np.uint8)
        self._is_tidy = True
        self.blocks = BlockTable(self.prototype) if blocks else None

    @classmethod
    def of(cls, prototype: Accumulator, keys: Keys, models: Sequence[Accumulator]) -> "RecordTable":
        """There is one model for each key, in order."""
        table = cls(prototype, keys.width)
        table.keys = keys
        table._grow()
        table._met[:] = True
        for code, model in enumerate(models):
            if model._settled:
                table.prototype._expect(model.times)
            table.rows[code], blocks = np.split(model._export(), [len(table._blank)])
            assert table.blocks is not None
            table.blocks.restore(code, blocks)
        return table

    def exported(self, code: int) -> Floats:
        """What the key's Accumulator would export."""
        return _exported(self.rows, self.blocks, code)

    def pooled(self) -> Accumulator:
        """All the rows in one model."""
        total = RecordTable(self.prototype, 0)
        codes = np.arange(len(self.rows), dtype=np.int32)
        total.rows = self._blank[None].copy()
        total._pour(np.zeros_like(codes), self, codes)
        model = self.prototype.blank()
        model._restore(total.exported(0))
        model._expect(self.prototype.times, model.n > 0)
        return model

    def widened(self, names: Sequence[str], times: Sequence[bool], sources: Sequence[int]) -> "RecordTable":
        """Each row as `widening.widened` would make it. The two tables share their keys."""
        prototype: Any = widened(self.prototype, names, times, sources)
        prototype.provenance = self.prototype.provenance
        table = RecordTable(prototype, self.keys.width, False)
        table.keys, table._met, table._is_tidy = self.keys, self._met.copy(), self._is_tidy
        columns = input_sources(self.prototype, sources)
        records = widened_records(self.rows[:, 1:], len(self.prototype.names) + 1, columns)
        table.rows = np.concatenate((self.rows[:, :1], records), axis=1)
        if self.blocks is not None:
            table.blocks = self.blocks.rearranged(table.prototype, columns)
        return table

    def add(self, batch: Batch) -> None:
        assert isinstance(batch.keys, Keys) and batch.codes is not None
        assert batch.keys is self.keys or not len(self.keys)
        self.keys, self._is_tidy = batch.keys, False
        self._grow()
        rows = self.prototype.hold(batch)
        add_to_table(
            self.prototype, self.rows, self.blocks, self._met, rows, np.ascontiguousarray(batch.codes)
        )

    def merge(self, later: "RecordTable") -> None:
        """The later table must not be used again."""
        self.tidy()
        self._take(later, later._in_use())

    def tidy(self, without: Sequence[int] = ()) -> None:
        """Leaves one row for each distinct key that some row has had, but for those at these codes."""
        if self._is_tidy and not without:
            return
        used = np.setdiff1d(self._in_use(), without).astype(np.int32) if without else self._in_use()
        if len(used) < len(self.keys) or not self.keys.are_distinct:
            fresh = RecordTable(self.prototype, self.keys.width, self.blocks is not None)
            fresh._take(self, used)
            self.keys, self.rows, self._met, self.blocks = fresh.keys, fresh.rows, fresh._met, fresh.blocks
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
        return solve_all(self.prototype, self.keys, self.rows, solving, self.blocks)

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
            self._pour(ours, other, theirs, spend=True)
            self._met[ours] = True

    def _pour(self, ours: Codes, other: "RecordTable", theirs: Codes, spend: bool = False) -> None:
        merge_tables(self.prototype, self.rows, ours, other.rows, theirs)
        if self.blocks is not None and other.blocks is not None:
            merge_block_tables(self.prototype, self.blocks, ours, other.blocks, theirs, spend)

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


def solve_all(
    prototype: Accumulator, keys: Keys | ListedKeys, rows: Floats, solving: Solving, blocks: Any = None
) -> FitTable:
    """`rows` and `blocks` are as a RecordTable has them."""
    subject = subject_of(prototype, solving)
    if blocks:
        blocks.settle(across_cores)

    def solution() -> Solution:
        made = Solution(prototype, solving.intercept, solving.ridge, solving.se)
        if not blocks:
            made.shorten_rows()
        return made

    figures = np.empty((len(rows), solution().width))
    across_cores(lambda a, b: solve_table(solution(), rows, blocks, a, figures[a:b]), len(rows), 4096)
    return _table(subject, keys, figures, partial(_fit_at, prototype, solving, rows, blocks, figures))


def _table(subject: Subject, keys: Keys | ListedKeys, figures: Floats, fit_at: Any) -> FitTable:
    named = Figures.of(figures.T, subject)
    check_kept(subject.solving, named.dependence)
    if subject.solving.per:
        check_unit(subject, np.fmax.reduce(np.abs(named.ranges[0]), None, initial=0))
    table = FitTable(subject, keys, figures, fit_at)
    is_plain = subject.solving.method == "ols"
    return table if is_plain else table.refitted([table.at(row) for row in range(len(figures))])


def _exported(rows: Floats, blocks: Any, code: int) -> Floats:
    return np.concatenate((rows[code], blocks.packed(code))) if blocks else rows[code]


def _fit_at(
    prototype: Accumulator, solving: Solving, rows: Floats, blocks: Any, figures: Floats, row: int
) -> Fit:
    model = prototype._spawn()
    model._restore(_exported(rows, blocks, row))
    model._expect(prototype.times, True)
    return least_squares(model, solving, figures[row])


class Solved(NamedTuple):
    """Models as they were at one moment, with a row of `figures` for each."""

    like: ModelBase
    subject: Subject
    figures: Floats
    frozen: Floats

    def fit(self, row: int) -> Fit:
        return least_squares(self.like, self.subject.solving, self.figures[row], self.frozen[row])

    def table(self, keys: Keys | ListedKeys) -> FitTable:
        return _table(self.subject, keys, self.figures, self.fit)


def solve_models(
    models: list[ModelBase], like: ModelBase, solving: Solving, exclusive: bool = False
) -> Solved:
    """The models must have the spec and the `times` of `like`.

    `exclusive` promises that they are distinct and that no other thread uses them, so all cores can work.
    """
    blank = like._spawn()
    blank.provenance = like.provenance
    solution = partial(Solution, blank, solving.intercept, solving.ridge, solving.se)
    first = solution()
    figures, frozen = (np.empty((len(models), width)) for width in (first.width, first.frozen_width))
    if exclusive:
        across_cores(
            lambda a, b: solve_each(solution(), models[a:b], figures[a:b], frozen[a:b], True),
            len(models),
            2048,
        )
    else:
        solve_each(first, models, figures, frozen, False)
    return Solved(blank, subject_of(blank, solving), figures, frozen)
