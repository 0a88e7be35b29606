"""A model's sums read as a least-squares fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from streamfit._kernel.models.solve import Solution
from streamfit.batch import Column, Floats
from streamfit.errors import UsageError
from streamfit.inference.fit import Centre, Fit
from streamfit.inference.linear.deming import deming
from streamfit.inference.terms import SECONDS_PER, make_terms, ratio
from streamfit.limits import MAX_MAGNITUDE, MAX_UNITLESS_TIME


@dataclass(frozen=True, slots=True)
class _Linear:
    solution: Solution
    noise: float
    is_defined: bool

    def evaluate(self, x: Sequence[Column], variance: bool) -> tuple[Floats, Floats | None]:
        values, variances = self.solution.evaluate(x, variance)
        if not self.is_defined:
            values[:] = math.nan
        return values, None if variances is None else variances * self.noise

    def covariance(self) -> Floats:
        return self.solution.covariance() * self.noise


def least_squares(
    model: Any,
    *,
    intercept: bool = True,
    ridge: float = 0.0,
    level: float = 0.95,
    per: str | None = None,
    method: str = "ols",
    error_ratio: float = 1.0,
) -> Fit:
    spec = model.spec
    is_line = len(spec.names) == 1 and spec.degree == 1
    _check(ridge, level, per, method, is_line and intercept and not ridge)
    solution = Solution(model, intercept, ridge)
    names = ["intercept"] * intercept + [*spec.names]
    names += [f"{spec.names[0]}^{power}" for power in range(2, spec.degree + 1)]
    estimates, spreads = solution.coefficients()
    unknown = [name for name, estimate in zip(names, estimates, strict=True) if math.isnan(estimate)]
    is_defined = solution.rank > (intercept if len(spec.names) == 1 else 0)
    if not is_defined:
        estimates = spreads = [math.nan] * len(names)

    # Under decay, rows count by their factors, and the tails by the number of equal rows that is worth.
    freedom = solution.mass - solution.hat_trace
    is_plain = not (ridge or solution.decays)
    dof = freedom if is_plain else freedom * ratio(solution.effective_rows, solution.mass)
    has_errors = is_defined and solution.n > solution.rank and freedom > 1e-9 * solution.mass
    residual, total = solution.residual_sum, solution.residual_sum + solution.explained_sum
    noise = residual / freedom if has_errors else math.nan
    deviation = math.sqrt(noise)
    total_freedom = solution.mass - intercept * ratio(solution.mass, solution.effective_rows)
    ranges = solution.ranges()
    if per and is_line and not any(model.times) and max(map(abs, ranges[0])) > MAX_UNITLESS_TIME:
        raise UsageError(
            "x is too large for a time in seconds; say its unit, ms, us or ns, with time_unit (--time-unit)"
        )

    centre = None
    if is_line:
        x, y, variance = solution.centre()
        centre = Centre(x, y if is_defined else math.nan, variance * noise)
    mean_loss = ratio(residual, solution.weight if solution.decays else solution.n)
    fit = Fit(
        status=_status(solution, names, unknown, is_defined, spec.names),
        n=solution.n,
        missing=model.missing,
        terms=make_terms(names, estimates, [spread * deviation for spread in spreads], dof, level),
        r2=ratio(solution.explained_sum, total) if is_defined else math.nan,
        adj_r2=1 - ratio(noise * total_freedom, total),
        f=ratio(solution.explained_sum / (solution.rank - intercept or math.nan), noise)
        if is_plain
        else math.nan,
        mse=mean_loss if is_defined else math.nan,
        residual_std=deviation,
        total_squares=total,
        dof=dof,
        level=level,
        names=spec.names,
        target=spec.target,
        times=model.times,
        ranges=ranges,
        surface=_Linear(solution, noise, is_defined),
        centre=centre,
        degree=spec.degree,
        has_intercept=intercept,
        method="ridge" if ridge else "ols",
        time_unit=spec.time_unit,
        per=per,
        bad=model.notes.get("bad", 0),
        details=_reasons(is_defined, has_errors, total),
    )
    return deming(fit, solution, error_ratio) if method == "deming" else fit


def _check(ridge: float, level: float, per: str | None, method: str, is_plain_line: bool) -> None:
    if not 0 <= ridge <= MAX_MAGNITUDE:
        raise UsageError(f"ridge must be zero or a positive number, not {ridge}")
    if not 0 < level < 1:
        raise UsageError(f"level must be between 0 and 1, such as 0.95, not {level}")
    if per is not None and per not in SECONDS_PER:
        raise UsageError(f"per must be one of {', '.join(SECONDS_PER)}, not {per!r}")
    if method not in ("ols", "deming"):
        raise UsageError(f'the sums can be solved by the method "ols" or "deming", not {method!r}')
    if method == "deming" and not is_plain_line:
        raise UsageError("Deming regression fits a straight line in one x, with an intercept and no ridge")


def _status(
    solution: Solution, names: list[str], unknown: list[str], is_defined: bool, x: Sequence[str]
) -> str:
    if not solution.n:
        return "no rows to fit"
    if not unknown:
        return "ok"
    if solution.n < len(names):
        found = "there is 1" if solution.n == 1 else f"there are {solution.n}"
        reason = f"{len(names)} terms need at least {len(names)} rows, and {found}"
        return f"too few rows for {', '.join(unknown)}: {reason}"
    if not is_defined:
        return f"{x[0]} is constant, so no slope can be estimated"
    if len(x) == 1:
        return f"{', '.join(unknown)} cannot be estimated: {x[0]} has too few distinct values"
    return f"{', '.join(unknown)} cannot be estimated: constant, or a combination of earlier columns"


def _reasons(is_defined: bool, has_errors: bool, total: float) -> dict[str, str]:
    """Why figures are undefined although the coefficients are not."""
    if is_defined and not has_errors:
        return {"caveat": "no rows are left over to estimate errors and intervals from"}
    if is_defined and not total:
        return {"caveat": "y is constant, so R² is undefined"}
    return {}
