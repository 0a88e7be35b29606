"""The errors that take a second pass: hc1, hc3, hac and clustered."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from streamfit._kernel.models.levels import checksums
from streamfit.batch import Batch, Floats
from streamfit.engine.rereading import CLUSTER, Steps
from streamfit.inference.fit import Fit
from streamfit.inference.linear.basis import Solved, square_root, with_errors
from streamfit.inference.linear.sandwich import Clusters, Runs, Squares, usual_lags
from streamfit.options.solving import Solving

Columns = Callable[[Batch], Floats]
"""A row for each term, or derivative, and then for y, or the residual."""


class Asked(NamedTuple):
    se: str
    """One of hc1, hc3, hac and cluster."""
    lags: int | None = None
    cluster: str | None = None

    @classmethod
    def of(cls, solving: Solving, cluster: str | None) -> "Asked":
        return cls(solving.se if cluster is None else "cluster", solving.lags, cluster)


class Scores:
    """`whiten` turns the columns into orthonormal terms and the residual. `means` are the absorbed ones."""

    def __init__(self, asked: Asked, columns: Columns, whiten: Floats, means: Floats | None = None) -> None:
        self._se, self._columns, self._whiten, self._means = asked.se, columns, whiten, means
        terms = len(whiten) - 1
        self.sums: Any = (
            Clusters(terms)
            if asked.se == "cluster"
            else Runs(terms, asked.lags or 0)
            if asked.se == "hac"
            else Squares(terms)
        )
        self.nesting = None if means is None or asked.se != "cluster" else _Nesting(len(means))

    def add(self, batch: Batch) -> None:
        table = self._columns(batch)
        if self._means is not None:
            means = self._means.take(batch.codes, axis=0)  # type: ignore[arg-type]
            table[1:] -= means[:, 1:].T
        table = self._whiten @ table
        terms, residuals = table[:-1], table[-1]
        if batch.w:
            residuals *= batch.w.values
        if self._se == "hc3":
            own = terms if self._means is None else terms[1:]
            leverage = np.einsum("ij,ij->j", own, own) + (0 if self._means is None else 1 / means[:, 0])
            free = 1 - leverage * (batch.w.values if batch.w else 1)
            residuals /= np.where(free > 1e-12, free, np.inf)  # a row that is fitted whatever its y
        terms *= residuals
        self.sums.add(terms, batch.labels.get(CLUSTER, batch.codes))
        if self.nesting and self.nesting.holds and CLUSTER in batch.labels:
            data, ends = batch.labels[CLUSTER]
            self.nesting.add(batch.codes, checksums(data, np.ascontiguousarray(ends, np.int64)))

    def merge(self, later: Self) -> None:
        self.sums.merge(later.sums)
        if self.nesting and later.nesting:
            self.nesting.merge(later.nesting)

    def __getstate__(self) -> object:
        return {"sums": self.sums, "nesting": self.nesting}

    def covariance(self, fit: Fit, asked: Asked) -> tuple[Floats, dict[str, Any]]:
        """That of the orthonormal terms' coefficients, and what else changes in the fit."""
        details: dict[str, Any] = {**fit.details, "se": asked.se}
        dof, factor = fit.dof, fit.n / fit.dof if asked.se == "hc1" else 1.0
        if asked.se == "hac":
            details["lags"] = asked.lags
        if asked.se == "cluster":
            count = self.sums.count
            details |= {"cluster": asked.cluster, "clusters": count}
            # An intercept inside one cluster costs nothing that counting clusters has not already paid.
            nested = fit.details["levels"] - 1 if self.nesting and self.nesting.holds else 0
            dof, factor = count - 1, count / (count - 1 or math.nan) * (fit.n - 1) / (fit.dof + nested)
            if count < 2:
                details["caveat"] = "errors cannot be estimated from a single cluster"
        return self.sums.total() * factor, {"dof": float(dof), "details": details}


class _Nesting:
    """Whether each absorbed level lies inside one cluster."""

    def __init__(self, levels: int) -> None:
        self.holds = True
        self._clusters = np.zeros(levels, np.int64)  # a checksum of the name, which all parts agree on

    def add(self, levels: Any, clusters: Any) -> None:
        before = self._clusters[levels]
        self._clusters[levels] = clusters
        agrees = ((before == 0) | (before == clusters)) & (self._clusters[levels] == clusters)
        self.holds &= bool(agrees.all())

    def merge(self, later: Self) -> None:
        self.holds &= later.holds
        levels = np.flatnonzero(later._clusters)
        self.add(levels, later._clusters[levels])


def with_lags(asked: Asked, rows: int) -> Asked:
    return asked._replace(lags=usual_lags(rows)) if asked.lags is None else asked


def sandwiched(asked: Asked, fit: Fit) -> Steps:
    """For a linear fit with classical errors."""
    if math.isnan(fit.residual_std):
        return fit
    asked, solved = with_lags(asked, fit.n), Solved.of(fit)
    scores = yield partial(Scores, asked, partial(_in_basis, solved), solved.whiten, centred_means(fit))
    covariance, changes = scores.covariance(fit, asked)
    return with_errors(fit, solved, solved.whiten[:-1, :-1].T @ square_root(covariance), **changes)


def centred_means(fit: Fit) -> Floats | None:
    """Each absorbed level's weight, and how far its means are from those of all rows."""
    if not fit.absorbed:
        return None
    means = fit.absorbed.means.copy()
    means[:, 1:] -= means[:, 0] @ means[:, 1:] / means[:, 0].sum()
    return means


def _in_basis(solved: Solved, batch: Batch) -> Floats:
    return solved.basis.rows(batch.x, batch.y)
