"""The errors that take a second pass over the rows: hc1, hc3, hac, clustered, and some serial ones."""

import math
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from streamfit._kernel.columns.scores import checksums
from streamfit.batch import Batch, Floats
from streamfit.engine.dependence import Dependence
from streamfit.engine.reader import CLUSTER
from streamfit.engine.rereading import Steps
from streamfit.inference.fit import Fit
from streamfit.inference.linear.basis import Solved, square_root, with_errors
from streamfit.inference.linear.sandwich import Clusters, Runs, Squares, usual_lags
from streamfit.options.solving import Solving


class Whitened(NamedTuple):
    """Turns rows into terms that are orthonormal over all rows, and then the residual."""

    columns: Callable[[Batch], Floats]
    """A row for each term, or derivative, and then for y, or the residual."""
    whiten: Floats
    means: Floats | None = None
    """Those of the absorbed levels, from `centred_means`."""

    def of(self, batch: Batch) -> Floats:
        table = self.columns(batch)
        if self.means is not None and batch.codes is not None:
            table[1:] -= self.means.take(batch.codes, axis=0)[:, 1:].T
        return self.whiten @ table


class Asked(NamedTuple):
    se: str
    """As `Solving.se`, or "cluster" with the column's name in `cluster`."""
    lags: int | None = None
    cluster: str | None = None

    @classmethod
    def of(cls, solving: Solving, cluster: str | None) -> "Asked":
        return cls(solving.se if cluster is None else "cluster", solving.lags, cluster)


class Scores:
    def __init__(self, asked: Asked, rows: Whitened) -> None:
        self._se, self._rows = asked.se, rows
        terms, means = len(rows.whiten) - 1, rows.means
        self.sums: Any = (
            Clusters(terms)
            if asked.se == "cluster"
            else Runs(terms, asked.lags or 0)
            if asked.se == "hac"
            else Squares(terms)
        )
        self.nesting = None if means is None or asked.se != "cluster" else _Nesting(len(means))

    def add(self, batch: Batch) -> None:
        table, means = self._rows.of(batch), self._rows.means
        terms, residuals = table[:-1], table[-1]
        if batch.w:
            residuals *= batch.w.values
        if self._se == "hc3":
            own = terms if means is None else terms[1:]
            leverage = np.einsum("ij,ij->j", own, own) + (0 if means is None else 1 / means[batch.codes, 0])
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
        return vars(self) | {"_rows": None}

    def covariance(self, fit: Fit, asked: Asked) -> tuple[Floats, dict[str, Any]]:
        """That of the orthonormal terms' coefficients, and what else changes in the fit."""
        details: dict[str, Any] = {**fit.details, "se": asked.se}
        dof, factor = fit.dof, fit.n / fit.dof if asked.se == "hc1" else 1.0
        if asked.se == "hac":
            details["lags"] = asked.lags
            if 4 * (asked.lags or 0) > fit.n:  # over all rows the scores sum to zero
                details["caveat"] = "with lags over a quarter of the rows, these errors are too small"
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


def linear_errors(asked: Asked, fit: Fit) -> Steps:
    """For a linear fit with classical errors."""
    if math.isnan(fit.residual_std):
        return fit
    solved = Solved.of(fit)
    root, changes = yield from _reckoned(
        asked, fit, Whitened(partial(_in_basis, solved), solved.whiten, centred_means(fit))
    )
    return fit.refitted(**changes) if root is None else with_errors(fit, solved, root, **changes)


def curve_errors(asked: Asked, fit: Fit) -> Steps:
    if not fit.residual_std > 0:
        return fit
    surface: Any = fit.surface
    whiten = np.eye(len(fit.terms) + 1)
    whiten[:-1, :-1] = surface.root.T / fit.residual_std
    root, changes = yield from _reckoned(asked, fit, Whitened(surface.linearised, whiten))
    if root is not None:
        changes |= {"surface": replace(surface, root=root), "stderrs": np.linalg.norm(root, axis=1).tolist()}
    return fit.refitted(**changes)


def _reckoned(
    asked: Asked, fit: Fit, rows: Whitened
) -> Generator[Any, Any, tuple[Floats | None, dict[str, Any]]]:
    """The root of the covariance in the fit's own columns, if it changes, and what else does."""
    if asked.se in ("auto", "serial"):
        make = partial(
            Dependence, rows.of, len(rows.whiten) - 1, rows.means is not None, fit.design.clock or 0, asked.se
        )
        covariance, changes = (yield make).covariance(fit)
    else:
        asked = asked._replace(lags=usual_lags(fit.n)) if asked.lags is None else asked
        covariance, changes = (yield partial(Scores, asked, rows)).covariance(fit, asked)
    return None if covariance is None else rows.whiten[:-1, :-1].T @ square_root(covariance), changes


def centred_means(fit: Fit) -> Floats | None:
    """Each absorbed level's weight, and how far its means are from those of all rows."""
    if not fit.absorbed:
        return None
    means = fit.absorbed.means.copy()
    means[:, 1:] -= means[:, 0] @ means[:, 1:] / means[:, 0].sum()
    return means


def _in_basis(solved: Solved, batch: Batch) -> Floats:
    return solved.basis.rows(batch.x, batch.y)
