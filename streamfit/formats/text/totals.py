"""Tells totals from readings by their numbers. A label only says which rows are worth checking."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamfit._kernel.text.row_kinds import Claim, word_table  # type: ignore[attr-defined]
from streamfit._kernel.text.running_sums import near_sums
from streamfit.batch import Floats

_WORDS = {
    "sum": "total totals subtotal subtotals sum summe gesamt gesamtsumme gesamtergebnis ergebnis insgesamt "
    "zwischensumme totaal totale totalt totales somme suma soma summa razem celkem yhteensä toplam "
    "overall all итого всего 合计 合計 总计 小计 小計",
    "mean": "average avg mean mittelwert durchschnitt moyenne promedio media",
    "median": "median",
    "min": "min minimum",
    "max": "max maximum",
    "deviation": "std stdev stddev",
    "count": "count anzahl",
}
_STATISTICS: dict[str, tuple[Callable[[Floats], Any], ...]] = {
    "median": (np.median,),
    "min": (np.min,),
    "max": (np.max,),
    "deviation": (np.std, functools.partial(np.std, ddof=1)),
}
_PATIENCE = 20
"""After so many rows that do not add up, a word for a sum is an ordinary label. Other words get one."""
_MOST_MARKS = 400


@functools.cache
def vocabulary(codec: str) -> tuple[Any, list[str]]:
    """The words for a sieve, and the statistic that each claim stands for."""
    meanings = {
        spelling.encode(codec, "ignore").lower(): statistic
        for statistic, words in _WORDS.items()
        for word in words.split()
        for spelling in (word, word.title(), word.upper())
    }
    meanings.pop(b"", None)
    return word_table(list(meanings)), ["sum"] * Claim.FIRST_WORD + list(meanings.values())


@dataclass
class Ledger:
    """The count and the sum of each wanted column of numbers, over the readings so far.

    A total sums up the rows back to the start or to an earlier labelled row, or those that follow it in
    its batch. A `blind` ledger begins in the middle of an input and judges nothing: see `absorb`.
    """

    statistics: Sequence[str]
    width: int
    blind: bool = False
    misses: Counter[int] = field(default_factory=Counter)
    proven: int = 0
    has_labels: bool = True
    """Without a cell for a label, an input is followed only as long as it shows totals."""
    searches: bool = True
    """Whether every row is checked: in the first batch, and on from there if that finds a total."""

    def __post_init__(self) -> None:
        self.sums: Floats = np.zeros((2, self.width))
        self.last: Floats = np.full(self.width, math.nan)
        self._marks = [self.sums]
        self._running, self._has_found = np.zeros(4), False

    def is_ordinary(self, claim: int) -> bool:
        return self.misses[claim] >= (_PATIENCE if self.statistics[claim] == "sum" else 1)

    @property
    def is_idle(self) -> bool:
        return not (self.has_labels or self.searches)

    def absorb(self, later: "Ledger") -> bool:
        """Goes on to the end of a blind ledger, unless one of its rows may be a total."""
        if self.searches or self.is_idle:
            return self.is_idle
        before_last = self.sums + later.sums - _sums(later.last[:, None])
        if not all(map(self.is_ordinary, later.misses)) or self._closes(later.last, before_last):
            return False
        self.sums = self.sums + later.sums
        return True

    def totals_in(self, columns: Sequence[Floats], rows: Any, claims: Any) -> list[int]:
        """Takes a batch, in which `rows` make `claims`. Gives the rows that are totals."""
        if not self.searches:
            return self._totals_in(columns, rows, claims)
        found = near_sums(columns[0], columns[-1], self._running) if self.width > 1 else []
        if found := found and sorted({*found} - {*rows.tolist()}):
            order = np.argsort(rows := np.append(rows, found))
            rows, claims = rows[order], np.append(claims, [Claim.UNLABELLED] * len(found))[order]
        totals = self._totals_in(columns, rows, claims) if self.has_labels or found or self._has_found else []
        self.searches = self._has_found = self._has_found or not set(found).isdisjoint(totals)
        return totals

    def _totals_in(self, columns: Sequence[Floats], rows: Any, claims: Any) -> list[int]:
        size, done, totals = len(columns[0]), 0, []
        block: Sequence[Floats] = ()
        if self.blind:
            self.misses.update(set(claims.tolist()))
        elif len(rows):
            open_claims = [claim for claim in set(claims.tolist()) if not self.is_ordinary(claim)]
            for place in np.flatnonzero(np.isin(claims, open_claims)).tolist():
                row, claim = int(rows[place]), int(claims[place])
                if self.is_ordinary(claim):
                    continue
                if row > done:
                    block = [column[done:row] for column in columns]
                    self.sums = self.sums + _sums(block)
                values = np.array([column[row] for column in columns])
                following = rows[place + 1 : place + 2].tolist() or [size]
                recurs = following[0] == row + 1 < size and claims[place + 1] == claim
                self._marks.append(self.sums)
                is_total = self._is_sum(values, claim, block) or self._leads(claim, columns, rows, place)
                if not (is_total or recurs or claim == Claim.UNLABELLED):
                    above = [np.delete(column[:row], totals) for column in columns]
                    is_total = self._is_summary(values, claim, [block, above], totals[-1:] == [row - 1])
                if is_total:
                    totals.append(row)
                    self.proven, self.misses[claim] = self.proven + 1, 0
                else:
                    self.misses[claim] += 1
                    self.sums = self.sums + _sums(values[:, None])
                    self._marks.append(self.sums)
                    block = ()
                del self._marks[1:-_MOST_MARKS]
                done = row + 1
        if done < size:
            self.last = np.array([column[-1] for column in columns])
            before_last = self.sums + _sums([column[done:-1] for column in columns])
            if self.has_labels and not self.blind and self._closes(self.last, before_last):
                totals.append(size - 1)
                self.sums = before_last
            else:
                self.sums = before_last + _sums(self.last[:, None])
        return totals

    def _closes(self, values: Floats, sums: Floats) -> bool:
        """A last row needs no label, if several of its numbers are each the sum of many rows."""
        if self.width < 2 or sums[0].min() < 8 or not math.isclose(values[-1], sums[1, -1], rel_tol=1e-3):
            return False
        return bool(values.all() and _agrees(values, sums[1], sums[0]).all())

    def _since_marks(self) -> Floats:
        """The counts and the sums of each block of rows that ends here."""
        return (self.sums - np.array(self._marks)).transpose(1, 0, 2)

    def _is_sum(self, values: Floats, claim: int, block: Sequence[Floats]) -> bool:
        """Whether a row adds up rows above it. `block` has the nearest of them, if they are at hand."""
        counts, sums = self._since_marks()
        if claim == Claim.UNLABELLED:
            # 0, 1, 2 and then 3 is a sum too, as is any number that comes twice among zeros.
            if not block:
                return bool(self.proven) and _adds_up(values, counts, sums, 5, math.inf)
            is_plain = any(
                len(cells) < 3 or value in (*cells[-50:], 2 * cells[-1] - cells[-2])
                for value, cells in zip(values, block, strict=True)
            )
            # Where y is a multiple of x, one coincidence is two.
            is_one = self.width < 2 or (
                len(block[0]) < 8 and np.allclose(block[0] * values[-1], block[-1] * values[0])
            )
            return not (is_plain or is_one) and _adds_up(values, counts, sums, 3, math.inf)
        return self.statistics[claim] == "sum" and _adds_up(values, counts, sums, 1 if self.proven else 2, 3)

    def _is_summary(self, values: Floats, claim: int, blocks: Any, follows_total: bool) -> bool:
        """The same for other statistics. One that takes the rows themselves is checked within a batch."""
        statistic, given = self.statistics[claim], np.isfinite(values)
        counts, sums = self._since_marks()
        blocks = [[cells[np.isfinite(cells)] for cells in block] for block in blocks if block]
        blocks = [block for block in blocks if min(map(len, block)) > 1]
        if not given.any() or (blocks and not any(np.ptp(cells) for cells in blocks[0])):
            return False
        if statistic in _STATISTICS:
            if follows_total and counts[0].max() > max((len(block[0]) for block in blocks), default=0):
                return True
            works = _STATISTICS[statistic]
            figures = np.array([[*map(work, block)] for work in works for block in blocks]).reshape(
                -1, self.width
            )
        elif statistic == "sum" and not self.proven and (self.misses[claim] or counts[0].min() < 5):
            return False  # "Overall" may be a mean, but so may any reading among few
        else:
            many = counts.min(axis=1) > 1
            figures = counts[many] if statistic == "count" else sums[many] / counts[many]
        return bool((_agrees(values, figures, 1, 0.01) | ~given).all(axis=1).any())

    def _leads(self, claim: int, columns: Sequence[Floats], rows: Any, place: int) -> bool:
        """Whether a row sums up those below it: up to the next labelled row, or all that have no label."""
        if claim == Claim.UNLABELLED or self.statistics[claim] != "sum":
            return False
        row, later = rows[place], rows[place + 1 :]
        values = np.array([column[row] for column in columns])
        blocks = [_sums([column[row + 1 : later[0] if len(later) else None] for column in columns])]
        if len(later) and not self.sums[0].any():
            blocks.append(_sums([np.delete(column, rows) for column in columns]))
        counts, sums = np.array(blocks).transpose(1, 0, 2)
        return _adds_up(values, counts, sums, 2, 3)

    def is_summed_up_by_first(self, values: Floats) -> bool:
        """Whether the first row of all, which was taken for a reading, is the total of the others."""
        counts, sums = (self.sums - _sums(values[:, None]))[:, None]
        return _adds_up(values, counts, sums, 2, 3)


def _sums(columns: Any) -> Floats:
    sums = np.empty((2, len(columns)))
    for place, cells in enumerate(columns):
        sums[:, place] = len(cells), cells.sum()
        if not math.isfinite(sums[1, place]):
            finite = np.isfinite(cells)
            sums[:, place] = np.count_nonzero(finite), cells.sum(where=finite)
    return sums


def _adds_up(values: Floats, counts: Floats, sums: Floats, least: float, least_for_one: float) -> bool:
    """Whether the values are the sums of one of the blocks, which has at least so many rows.

    With `least_for_one` rows one column will do, as a subtotal may repeat the year or give a mean beside it.
    """
    agree = _agrees(values, sums, counts)
    telling = agree & (values != 0)
    every = (agree | ~np.isfinite(values)).all(axis=1, keepdims=True)
    return bool((telling & np.where(every, counts >= least, counts >= least_for_one)).any())


def _agrees(values: Floats, figures: Floats, counts: Any, share: float = 1e-3) -> Any:
    """Equal but for the rounding of so many printed numbers, but by no more than a share of the value."""
    steps = np.array([10.0 ** -len(repr(value).partition(".")[2].rstrip("0")) for value in values.tolist()])
    rounding = steps / 2 * np.sqrt(counts)
    is_whole = (steps == 1) & (figures == np.rint(figures))
    slack = np.minimum(np.where(is_whole, 0, rounding), share * abs(values)) + 1e-9 * abs(values)
    return abs(values - figures) <= slack
