"""A linear fit in plain doubles about its own origin, which is accurate enough for errors and weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamfit.batch import Column, Floats
from streamfit.inference.fit import Fit, Surface
from streamfit.inference.terms import ratio
from streamfit.time import SECOND


class Basis(NamedTuple):
    """The columns that a fit was solved in."""

    origin: Floats
    """Of each x and of y, as two halves."""
    shrink: float
    degree: int
    has_intercept: bool

    def rows(self, x: Sequence[Column], y: Column | None = None) -> Floats:
        """A row for the constant, if there is one, for each term, and for y if it is given."""
        columns = [*x, y] if y else x
        table = np.empty((1 + len(x) * self.degree + bool(y), len(x[0].values)))
        table[0] = 1
        places = [*range(1, len(x) + 1), -1]
        for place, column, (high, low) in zip(places, columns, self.origin.tolist(), strict=False):
            np.subtract(column.values, high, out=table[place], dtype=np.float64)
            if low or column.low is not None:
                table[place] += -low if column.low is None else column.low - low
        if self.degree > 1:
            table[1] *= self.shrink
            for power in range(2, self.degree + 1):
                np.multiply(table[power - 1], table[1], out=table[power])
        return table if self.has_intercept else table[1:]


class Solved(NamedTuple):
    basis: Basis
    whiten: Floats
    """Turns the basis with y into terms that are orthonormal over the rows, and then the residual."""
    recipes: Floats
    """Turns coefficients in the basis into those that are reported."""

    @classmethod
    def of(cls, fit: Fit) -> "Solved":
        solution = fit.surface.solution  # type: ignore[attr-defined]
        origin, shrink, recipes = solution.basis()
        basis = Basis(origin, shrink, fit.degree, fit.subject.solving.intercept)
        return cls(basis, whitening(solution.cholesky()), recipes[len(recipes) - len(fit.terms) :])


def whitening(factor: Floats) -> Floats:
    """From the Cholesky factor of the terms and y. A term that depends on earlier ones is left out."""
    kept = np.append(np.flatnonzero(factor.diagonal()[:-1]), len(factor) - 1)
    triangle = factor[np.ix_(kept, kept)]
    triangle[-1, -1] = 1
    whiten = np.zeros((len(kept), len(factor)))
    whiten[:, kept] = np.linalg.inv(triangle).T
    return whiten


@dataclass(frozen=True)
class _Reckoned:
    """The values of another surface, with errors of its own."""

    plain: Surface
    solved: Solved
    root: Floats
    """Times its own transpose, the covariance in the basis."""
    is_known: Any

    @property
    def solution(self) -> Any:
        return self.plain.solution  # type: ignore[attr-defined]

    def evaluate(self, x: Sequence[Column], variance: bool) -> tuple[Floats, Floats | None]:
        values = self.plain.evaluate(x, False)[0]
        return values, np.square(self.root.T @ self.solved.basis.rows(x)).sum(axis=0) if variance else None

    def covariance(self) -> Floats:
        half = self.solved.recipes @ self.root * np.where(self.is_known, 1, np.nan)[:, None]
        return half @ half.T


@dataclass(frozen=True)
class _Scaled:
    plain: Any
    factor: float

    @property
    def solution(self) -> Any:
        return self.plain.solution

    def evaluate(self, x: Sequence[Column], variance: bool) -> tuple[Floats, Floats | None]:
        values, variances = self.plain.evaluate(x, variance)
        return values, None if variances is None else variances * self.factor

    def covariance(self) -> Floats:
        return np.asarray(self.plain.covariance() * self.factor)


def scaled_errors(fit: Fit, factor: float) -> Fit:
    """The same coefficients with `factor` times the covariance."""
    return fit.refitted(
        surface=_Scaled(fit.surface, factor),
        stderrs=[stderr * factor**0.5 for stderr in fit.figures.stderrs],
        centre_variance=fit.figures.centre_variance * factor,
        f=ratio(fit.f, factor),
    )


def square_root(covariance: Floats) -> Floats:
    """Of a matrix that may be singular, or hold columns of very different sizes."""
    if not np.isfinite(covariance).all():
        return np.full_like(covariance, np.nan)
    sizes = np.sqrt(covariance.diagonal())
    sizes[sizes == 0] = 1
    values, vectors = np.linalg.eigh(covariance / sizes / sizes[:, None])
    return np.asarray(sizes[:, None] * vectors * np.sqrt(values.clip(0)))


def with_errors(fit: Fit, solved: Solved, root: Floats, **changes: Any) -> Fit:
    """The same coefficients with the covariance `root @ root.T` in the basis, and Wald's F."""
    surface = _Reckoned(fit.surface, solved, root, ~np.isnan(fit.figures.estimates))
    first = int(solved.basis.has_intercept)
    if fit.is_line and first:
        level, slope = root
        shift = -float(level @ slope) / (float(slope @ slope) or np.inf)
        x = solved.basis.origin[0].sum() + shift
        if np.isfinite(x):
            x, variance = x / (SECOND if fit.times[0] else 1), float(np.sum((level + shift * slope) ** 2))
            y = fit.figures.centre_y + fit.slope * (x - fit.figures.centre_x)
            changes |= {"centre_x": float(x), "centre_y": float(y), "centre_variance": variance}
    stderrs = np.sqrt(surface.covariance().diagonal()).tolist()
    return fit.refitted(**{"surface": surface, "stderrs": stderrs, "f": _wald(solved, root, first)} | changes)


def _wald(solved: Solved, root: Floats, first: int) -> float:
    """In the orthonormal terms, where it is plain whether the errors leave some direction unknown."""
    if len(solved.whiten) - 1 <= first or not np.isfinite(root).all():
        return np.nan
    kept = np.flatnonzero(solved.whiten.any(axis=0))[:-1]
    both = np.column_stack([root[kept], -solved.whiten[-1, kept]])
    whitened = np.linalg.solve(solved.whiten[:-1, kept].T, both)[first:]
    steps, _, rank, _ = np.linalg.lstsq(whitened[:, :-1], whitened[:, -1], rcond=1e-7)
    return float(steps @ steps / rank) if rank == len(whitened) else np.nan
