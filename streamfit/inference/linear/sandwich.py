"""The middle of a sandwich estimator: sums over the rows' scores, which parts of the input keep and merge.

A score is a row's residual times its terms, both weighted, where the terms are orthonormal over all rows.
So the sums are the covariance of those terms' coefficients. The corrections are those of statsmodels.
"""

from typing import Any, Self

import numpy as np

from streamfit._kernel.columns.scores import add_at, add_products, moving_sums
from streamfit.batch import Floats
from streamfit.errors import DataError
from streamfit.keys import Keys
from streamfit.limits import MAX_GROUPS
from streamfit.texts import Codes, Texts

_FEW_TERMS = 8  # up to which a plain loop is quicker than BLAS


def usual_lags(rows: int) -> int:
    """Newey and West's rule."""
    return int(4 * (rows / 100) ** (2 / 9))


class Squares:
    """For rows that are independent, each with a variance of its own."""

    def __init__(self, terms: int) -> None:
        self._sums = np.zeros((terms, terms))

    def add(self, scores: Floats, _: Any = None) -> None:
        """`scores` has a row for each term."""
        if len(scores) > _FEW_TERMS:
            self._sums += scores @ scores.T
        else:
            add_products(self._sums, np.ascontiguousarray(scores))

    def merge(self, later: Self) -> None:
        self._sums += later._sums

    def total(self) -> Floats:
        return self._sums


class Runs(Squares):
    """Newey and West's: Bartlett's weights are how many runs of `lags + 1` rows hold both of two rows.

    So it sums the squares of moving sums, at the same cost for any lags. The runs that reach past either end
    of a part wait for its neighbour.
    """

    def __init__(self, terms: int, lags: int) -> None:
        super().__init__(terms)
        self._lags = lags
        self._head = self._tail = np.empty((terms, 0))

    def add(self, scores: Floats, _: Any = None) -> None:
        self._follow(scores, scores)

    def merge(self, later: Self) -> None:
        self._sums += later._sums
        self._follow(later._head, later._tail)

    def total(self) -> Floats:
        padded, whole = np.zeros((len(self._sums), self._lags)), Runs(len(self._sums), self._lags)
        whole.add(padded)
        whole.merge(self)
        whole.add(padded)
        return whole._sums / (self._lags + 1)

    def _follow(self, first: Floats, last: Floats) -> None:
        """Counts the runs that end among the scores `first`, after which `last` are the latest."""
        lags = self._lags
        joined = np.concatenate((self._tail, first), axis=1)
        if joined.shape[1] > lags:
            super().add(moving_sums(joined, lags + 1))
        self._head = np.concatenate((self._head, first[:, : lags - self._head.shape[1]]), axis=1)
        latest = np.concatenate((self._tail, last[:, max(last.shape[1] - lags, 0) :]), axis=1)
        self._tail = latest[:, max(latest.shape[1] - lags, 0) :]


class Clusters:
    """A sum of scores for each cluster. Rows name theirs by a text, or by a number that all parts share."""

    def __init__(self, terms: int) -> None:
        self._keys = Keys(1)
        self._sums = np.zeros((0, terms))
        self._is_met = np.zeros(0, bool)

    def add(self, scores: Floats, clusters: Texts | Codes) -> None:
        codes = self._keys.number([clusters]) if isinstance(clusters, Texts) else clusters
        if not len(codes):
            return
        if (needed := int(codes.max()) + 1) > len(self._sums):
            if needed > MAX_GROUPS:
                raise DataError(
                    f"there are more than {MAX_GROUPS:,} clusters; is that column really a label?"
                )
            more = max(needed, 2 * len(self._sums)) - len(self._sums)
            self._sums, self._is_met = (
                np.pad(self._sums, ((0, more), (0, 0))),
                np.pad(self._is_met, (0, more)),
            )
        add_at(self._sums, codes, np.ascontiguousarray(scores))
        self._is_met[codes] = True

    def merge(self, later: Self) -> None:
        met = np.flatnonzero(later._is_met).astype(np.int32)
        self.add(later._sums[met].T, later._keys.columns(met)[0] if len(later._keys) else met)

    def total(self) -> Floats:
        sums = self._tidied()._sums
        return sums.T @ sums

    @property
    def count(self) -> int:
        return int(self._tidied()._is_met.sum())

    def __getstate__(self) -> object:
        return vars(self._tidied())

    def _tidied(self) -> Self:
        """Makes one cluster of two spellings of an accent."""
        if not self._keys.are_distinct:
            fresh = Clusters(self._sums.shape[1])
            fresh.merge(self)
            vars(self).update(vars(fresh))
        return self
