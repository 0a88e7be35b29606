"""A model's sums read as a least-squares fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from streamfit._kernel.models.solve import Solution
from streamfit.batch import Column, Floats
from streamfit.errors import SpreadError, UsageError
from streamfit.inference.figures import Figures, Subject
from streamfit.inference.fit import Fit, Nowhere
from streamfit.inference.linear.deming import deming
from streamfit.inference.serial import NOT_KEPT
from streamfit.options.base import require
from streamfit.options.solving import FROM_ROWS, Solving
from streamfit.time import check_seconds

NO_ERRORS = "no rows are left over to estimate errors and intervals from"
CONSTANT_Y = "y is constant, so R² is undefined"


@dataclass(frozen=True, slots=True)
class _Linear:
    solution: Solution
    noise: float

    def evaluate(self, x: Sequence[Column], variance: bool) -> tuple[Floats, Floats | None]:
        values, variances = self.solution.evaluate(x, variance)
        return values, None if variances is None else variances * self.noise

    def covariance(self) -> Floats:
        return self.solution.covariance() * self.noise


def least_squares(
    model: Any, solving: Solving, row: Floats | None = None, frozen: Floats | None = None
) -> Fit:
    """`row` has the model's figures and `frozen` its solution, where a table has worked them out."""
    subject = subject_of(model, solving)
    solution = Solution(model, solving.intercept, solving.ridge, solving.se, frozen)
    figures = Figures.of((solution.figures(model.missing) if row is None else row).tolist(), subject)
    check_unit(subject, max(figures.ranges[0], key=abs))
    check_kept(solving, figures.dependence)
    is_defined = not math.isnan(figures.mse)
    surface = _Linear(solution, figures.noise) if is_defined else Nowhere(len(subject.terms))
    # Why figures are undefined although the coefficients are not
    caveat = NO_ERRORS if math.isnan(figures.noise) else None if figures.total_squares else CONSTANT_Y
    details = {"caveat": caveat} if is_defined and caveat else {}
    fit = Fit(subject, figures, status_of(subject, figures), surface, {}, details)
    return deming(fit, solution, solving.error_ratio or 1.0) if solving.method == "deming" else fit


def subject_of(model: Any, solving: Solving) -> Subject:
    spec, method = model.spec, "ridge" if solving.ridge else solving.method
    terms = _term_names(spec.names, spec.degree, solving.intercept)
    subject = Subject(spec, model.times, solving, model.provenance, terms, method)
    if solving.se in FROM_ROWS:
        raise UsageError(
            f"{solving.se} errors need the rows, and a model has only their sums: use streamfit.fit"
        )
    if solving.method != "ols":
        require(solving.method == "deming", f'sums are solved by "ols" or "deming", not {solving.method!r}')
        require(
            subject.is_line and solving.intercept and not solving.ridge,
            "Deming regression fits a straight line in one x, with an intercept and no ridge",
        )
    return subject


def check_kept(solving: Solving, dependence: Any) -> None:
    if solving.se == "serial" and np.any(dependence == NOT_KEPT):
        raise UsageError(
            "serial errors need sums for blocks of time, and these rows were added without them. "
            'Fit them again with --se serial or, in Python, with their times or a model made with se="serial"'
        )


def check_unit(subject: Subject, largest_x: float) -> None:
    if subject.solving.per and subject.is_line and not (subject.times[0] or subject.spec.x_unit):
        check_seconds(largest_x)


@lru_cache(maxsize=64)
def _term_names(names: tuple[str, ...], degree: int, intercept: bool) -> tuple[str, ...]:
    return (*["intercept"] * intercept, *names, *(f"{names[0]}^{power}" for power in range(2, degree + 1)))


def status_of(subject: Subject, figures: Figures) -> str:
    if not figures.n:
        return "no rows to fit"
    if figures.vanishing_spread:
        return str(SpreadError(figures.vanishing_spread))
    names, x = subject.terms, subject.spec.names
    unknown = ", ".join(
        [name for name, value in zip(names, figures.estimates, strict=True) if value != value]
    )
    if not unknown:
        return "ok"
    if figures.n < len(names):
        found = "there is 1" if figures.n == 1 else f"there are {figures.n:.0f}"
        return f"too few rows for {unknown}: {len(names)} terms need at least {len(names)} rows, and {found}"
    if math.isnan(figures.mse):
        return f"{x[0]} is constant, so no slope can be estimated"
    if len(x) == 1:
        return f"{unknown} cannot be estimated: {x[0]} has too few distinct values"
    return f"{unknown} cannot be estimated: constant, or a combination of earlier columns"
