"""Tells totals from readings by their numbers. A label only says which rows are worth checking."""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streamfit._kernel.text.row_kinds import Claim, word_table  # type: ignore[attr-defined]
from streamfit._kernel.text.running_sums import near_sums
from streamfit.batch import Floats
from streamfit.formats.text.proofs import Proof, as_statistic, as_sum, as_wordless_sum, needs_rows, sums_of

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
    has_labels: bool = True
    """Without a cell for a label, an input is followed only as long as it shows totals."""
    searches: bool = True
    """Whether every row is checked: in the first batch, and on from there if that has a wordless total."""
    blind: bool = False
    misses: Counter[int] = field(default_factory=Counter)
    """For each claim, the rows that made it in vain since it last held."""
    failed: frozenset[int] = frozenset()
    proven: int = 0

    def __post_init__(self) -> None:
        self.sums: Floats = np.zeros((2, self.width))
        self.last: Floats = np.full(self.width, math.nan)
        self._marks = [self.sums]
        self._running, self._has_found = np.zeros(4), False
        self._done = 0  # the rows of this batch that are in the sums

    @property
    def is_idle(self) -> bool:
        return not (self.has_labels or self.searches)

    def is_ordinary(self, claim: int) -> bool:
        return self.misses[claim] >= (_PATIENCE if self.statistics[claim] == "sum" else 1)

    def absorb(self, later: "Ledger") -> bool:
        """Goes on to the end of a blind ledger, unless one of its rows may be a total."""
        if self.searches or self.is_idle:
            return self.is_idle
        before_last = self.sums + later.sums - sums_of(later.last[:, None])
        if not all(map(self.is_ordinary, later.misses)) or _closes(later.last, before_last):
            return False
        self.sums = self.sums + later.sums
        return True

    def totals_in(self, columns: Sequence[Floats], rows: Any, claims: Any) -> list[int]:
        """Takes a batch, in which `rows` make `claims`. Gives the rows that are totals."""
        found = near_sums(columns[0], columns[-1], self._running) if self.searches and self.width > 1 else []
        if found := found and sorted({*found} - {*rows.tolist()}):
            order = np.argsort(rows := np.append(rows, found))
            rows, claims = rows[order], np.append(claims, [Claim.UNLABELLED] * len(found))[order]
        totals: list[int] = []
        if self.blind:
            self.misses.update(set(claims.tolist()))
        elif len(rows):
            totals = self._judge(columns, rows, claims)
        self.searches = self._has_found = self._has_found or not set(found).isdisjoint(totals)
        done = 0 if self.blind or not len(rows) else self._done
        if done < len(columns[0]) and not self.is_idle:
            self.last = np.array([column[-1] for column in columns])
            self.sums = self.sums + sums_of([column[done:-1] for column in columns])
            if self.has_labels and not self.blind and _closes(self.last, self.sums):
                return [*totals, len(columns[0]) - 1]
            self.sums = self.sums + sums_of(self.last[:, None])
        return totals

    def _judge(self, columns: Sequence[Floats], rows: Any, claims: Any) -> list[int]:
        """A weak proof counts if its word never fails, and the row is the last or one total of several."""
        while True:
            trial = replace(self, misses=self.misses.copy())
            trial.sums, trial._marks = self.sums, [*self._marks]
            proofs = trial._prove(columns, rows, claims)
            weak = {claim for claim, proof in proofs.values() if proof == Proof.WEAK}
            is_alone = trial.proven == 1 and len(columns[0]) - 1 not in proofs
            if not (doubted := weak if is_alone else weak & trial.failed):
                break
            self.failed |= doubted
        for name in ("misses", "failed", "proven", "sums", "_marks", "_done"):
            setattr(self, name, getattr(trial, name))
        return list(proofs)

    def _prove(self, columns: Sequence[Floats], rows: Any, claims: Any) -> dict[int, tuple[int, Proof]]:
        """Goes on to the last row that makes a claim worth checking."""
        proofs: dict[int, tuple[int, Proof]] = {}
        nearest: Sequence[Floats] = ()
        self._done = 0
        open_claims = [claim for claim in set(claims.tolist()) if not self.is_ordinary(claim)]
        for place in np.flatnonzero(np.isin(claims, open_claims)).tolist():
            row, claim = int(rows[place]), int(claims[place])
            if self.is_ordinary(claim):
                continue
            if row > self._done:
                nearest = [column[self._done : row] for column in columns]
                self.sums = self.sums + sums_of(nearest)
            values = np.array([column[row] for column in columns])
            proof = self._proof(claim, values, columns, rows[place:], nearest, [*proofs])
            self._marks.append(self.sums)
            if proof > (claim in self.failed):
                proofs[row] = claim, proof
                self.proven, self.misses[claim] = self.proven + 1, 0
            else:
                self.misses[claim] += 1
                self.failed |= {claim}
                self.sums, nearest = self.sums + sums_of(values[:, None]), ()
                self._marks.append(self.sums)
            del self._marks[1:-_MOST_MARKS]
            self._done = row + 1
        return proofs

    def _proof(
        self,
        claim: int,
        values: Floats,
        columns: Sequence[Floats],
        rows: Any,
        nearest: Sequence[Floats],
        totals: list[int],
    ) -> Proof:
        """For the first of `rows`. The others are those of the batch that make a claim after it."""
        statistic, row = self.statistics[claim], rows[0]
        blocks = self.sums - np.array(self._marks)
        if claim == Claim.UNLABELLED:
            return as_wordless_sum(values, blocks, nearest, 3 if nearest else 5)
        if statistic == "sum":
            if (proof := as_sum(values, blocks, 1 if self.proven else 2)) == Proof.STRONG:
                return proof
            below = [sums_of([column[row + 1 : rows[1] if len(rows) > 1 else None] for column in columns])]
            if len(rows) > 1 and not self.sums[0].any():
                below.append(sums_of([np.delete(column, rows) for column in columns]))
            # "Overall" may be a mean.
            return max(
                proof, as_sum(values, np.array(below), 2), as_statistic("mean", values, blocks, [nearest])
            )
        above = [np.delete(column[:row], totals) for column in columns] if needs_rows(statistic) else ()
        if above and totals[-1:] == [row - 1] and self.sums[0].max() > row:
            return Proof.WEAK  # its rows are no longer at hand, but it stands with a total
        return as_statistic(statistic, values, blocks, [nearest, above])

    def is_summed_up_by_first(self, values: Floats) -> bool:
        """Whether the first row of all, which was taken for a reading, is the total of the others."""
        return as_sum(values, (self.sums - sums_of(values[:, None]))[None], 2) == Proof.STRONG


def _closes(values: Floats, sums: Floats) -> bool:
    """A last row needs no label, if several of its numbers are each the sum of many rows."""
    is_near = math.isclose(values[-1], sums[1, -1], rel_tol=1e-3) and np.isfinite(values).all()
    return bool(is_near and as_wordless_sum(values, sums[None], (), 8) == Proof.STRONG)
