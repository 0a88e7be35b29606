"""`--method robust` over any number of rows: a start from a sample, and then a few passes over all."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from streamfit.batch import Batch, Column, Floats
from streamfit.engine.rereading import Steps
from streamfit.inference.fit import Fit
from streamfit.inference.linear.basis import Basis, scaled_errors
from streamfit.inference.linear.bisquare import EFFICIENT, Estimate, Sums, closeness, start
from streamfit.inference.linear.least_squares import least_squares
from streamfit.inference.terms import ratio
from streamfit.models.accumulator import Accumulator

_SAMPLE, _SAMPLE_A_TERM = 2000, 200
_MOST_PASSES = 100
_FAR = 1e100  # keeps squares finite


class _Scaling(NamedTuple):
    """Columns about their medians and in units of their spread, which junk does not move."""

    basis: Basis
    spreads: Floats

    @classmethod
    def of(cls, fit: Fit, sample: Batch) -> "_Scaling":
        has_intercept = fit.subject.solving.intercept
        origin = np.array([(np.median(column.values) * has_intercept, 0) for column in (*sample.x, sample.y)])
        basis = Basis(origin, fit.surface.solution.basis()[1], fit.degree, has_intercept)  # type: ignore[attr-defined]
        sizes = np.abs(basis.rows(sample.x, sample.y))
        return cls(basis, np.array([np.median(row[row > 0]) if row.any() else 1 for row in sizes])[:, None])

    def table(self, batch: Batch) -> Floats:
        table = self.basis.rows(batch.x, batch.y)
        with np.errstate(over="ignore"):
            table *= 1 / self.spreads
        if batch.w:
            table *= np.sqrt(batch.w.values)
        return np.clip(table, -_FAR, _FAR, out=table)


class _Sample:
    def __init__(self, share: float) -> None:
        self._share, self._random = share, np.random.default_rng(0)
        self._pieces: list[Batch] = []

    def add(self, batch: Batch) -> None:
        count = self._random.binomial(batch.size, self._share)
        self._pieces.append(batch.take(np.sort(self._random.choice(batch.size, count, replace=False))))

    def merge(self, later: Self) -> None:
        self._pieces += later._pieces

    def rows(self) -> Batch:
        each = zip(*([*piece.x, piece.y, *filter(None, [piece.w])] for piece in self._pieces), strict=True)
        columns = [
            Column(np.concatenate([c.values for c in parts], dtype=float), None, parts[0].is_time)
            for parts in each
        ]
        count = len(self._pieces[0].x)
        return Batch(columns[:count], *columns[count:][:2])  # type: ignore[arg-type]


class _Step:
    def __init__(self, scaling: _Scaling, estimate: Estimate) -> None:
        self._scaling, self._estimate = scaling, estimate
        self.sums: Any = None

    def add(self, batch: Batch) -> None:
        self._take(self._estimate.sums(self._scaling.table(batch)))

    def merge(self, later: Self) -> None:
        self._take(later.sums)

    def _take(self, sums: Any) -> None:
        self.sums = tuple(map(Sums.plus, self.sums, sums)) if self.sums else sums


class _Weighted:
    """The exact sums of the rows under their final weights."""

    def __init__(self, blank: Any, scaling: _Scaling, estimate: Estimate) -> None:
        self._scaling, self._estimate, self.model = scaling, estimate, blank._spawn()
        self.totals = np.zeros(4)
        """Of the weights, the slopes of the influence and its squares; and the rows without weight."""

    def add(self, batch: Batch) -> None:
        table = self._scaling.table(batch)
        residuals = table[-1] - self._estimate.efficient @ table[:-1]
        close = closeness(residuals, EFFICIENT * self._estimate.scale)
        weights = close * close
        self.model.add(batch._replace(w=Column(weights * batch.w.values if batch.w else weights)))
        residuals *= weights
        total = weights.sum()
        self.totals += (
            total,
            5 * total - 4 * close.sum(),
            residuals @ residuals,
            batch.size - np.count_nonzero(close),
        )

    def merge(self, later: Self) -> None:
        self.model.merge(later.model)
        self.totals += later.totals


def robust(se: str, plain: Fit) -> Steps:
    """`plain` is the least-squares fit of the same rows."""
    rows, terms = plain.n, len(plain.terms)
    if math.isnan(plain.mse):
        return plain.refitted(method="robust")
    if rows <= 2 * terms:
        status = f"too few rows to tell junk from the rest: it takes {2 * terms + 1}, and there are {rows}"
        return plain.undefined(status, method="robust")
    sample = (yield partial(_Sample, min(max(_SAMPLE, _SAMPLE_A_TERM * terms) / rows, 1))).rows()
    scaling = _Scaling.of(plain, sample)
    spread = float(scaling.spreads[-1, 0])
    weight = math.sqrt(np.median(sample.w.values)) if sample.w else 1.0
    least_scale = weight * (1e-12 + 1e-15 * abs(scaling.basis.origin[-1, 0]) / spread)
    estimate = start(scaling.table(sample) / weight, least_scale / weight)
    estimate = estimate._replace(
        scale=estimate.scale * weight, change=estimate.change if sample.size == rows else 1
    )
    for _ in range(_MOST_PASSES):
        if estimate.has_settled:
            break
        estimate = estimate.improved((yield partial(_Step, scaling, estimate)).sums, rows, least_scale)
    else:
        return plain.undefined(f"the robust fit did not settle in {_MOST_PASSES} passes", method="robust")

    blank = Accumulator.__new__(Accumulator)
    blank._configure(plain.subject.spec)
    blank.solving = solving = replace(plain.subject.solving, se=se)
    blank._expect(plain.times, True)
    weighted = yield partial(_Weighted, blank, scaling, estimate)
    weights, slopes, squares, discounted = weighted.totals.tolist()
    fit = least_squares(weighted.model, solving)
    # Huber's variance, with the weighted sums standing for those of all rows
    noise = squares * spread**2 / (rows - terms) * ratio(rows, slopes) ** 2
    factor = ratio(noise * weights / rows, fit.figures.noise) if fit.figures.noise else 1.0
    is_exact = estimate.scale <= least_scale
    details = {**fit.details, "discounted": int(discounted)}
    if is_exact and discounted:
        details["caveat"] = "over half the rows lie exactly on this line, so all others count as junk"
    return scaled_errors(fit, factor).refitted(
        method="robust",
        spec=plain.subject.spec,
        provenance=plain.subject.provenance,
        group=plain.group,
        n=rows,
        mean_weight=plain.mean_weight,
        missing=plain.missing,
        f=math.nan,
        residual_std=fit.residual_std if is_exact else estimate.scale * spread,
        details=details,
    )
