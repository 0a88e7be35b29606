"""Yohai's MM estimate with Tukey's bisquare. A table has a row of doubles for each term, and then for y.

An S estimate, which half the rows cannot carry off, gives the scale and the start of an M estimate that has
95% of the efficiency of least squares.
"""

import math
from typing import NamedTuple

import numpy as np

from streamfit.batch import Floats

RESISTANT, EFFICIENT = 1.547645, 4.685061
"""The residuals, in scales, from which a row counts for nothing."""
_CLOSE = 1e-6  # scales; Newton's next step would be about the square of that
_NEAR = 0.2
_TRIED_ON, _MOST_STARTS, _KEPT_STARTS = 500, 500, 5


def closeness(residuals: Floats, limit: float | Floats) -> Floats:
    """1 - (residual / limit)², and zero beyond. Its square is the row's weight."""
    shares = np.abs(residuals) / limit
    np.minimum(shares, 1, out=shares)
    shares *= shares
    return np.subtract(1, shares, out=shares)


class Sums(NamedTuple):
    """What a step needs of the rows. All of it adds up over parts."""

    loss: float
    loss_slope: float
    """How the loss falls as the logarithm of the scale grows."""
    pulls: Floats
    """The terms by the terms and the residual, under the weights."""
    curvature: Floats
    """The same under the slopes of the influence."""

    @classmethod
    def of(cls, table: Floats, coefficients: Floats, limit: float) -> "Sums":
        terms = table[:-1]
        residuals = table[-1] - coefficients @ terms
        close = closeness(residuals, limit)
        weights = close * close
        cubes = float(weights @ close)
        products = []
        for factors in (weights, 5 * weights - 4 * close):
            weighted = terms * factors
            products.append(np.column_stack([weighted @ terms.T, weighted @ residuals]))
        return cls(len(close) - cubes, 6 * (float(weights.sum()) - cubes), *products)

    def plus(self, other: "Sums") -> "Sums":
        return Sums._make(ours + theirs for ours, theirs in zip(self, other, strict=True))  # type: ignore[operator]

    def step(self, scale: float, stretch: float, rows: int) -> tuple[Floats, float]:
        """The change of the coefficients as the scale grows by e ** `stretch`, and its size in scales."""
        gram, pull = self.pulls[:, :-1], self.pulls[:, -1]
        sizes = np.sqrt(gram.diagonal())
        sizes[sizes == 0] = 1

        def solved(matrix: Floats, vector: Floats) -> tuple[Floats, float]:
            change = np.linalg.lstsq(matrix / sizes / sizes[:, None], vector / sizes, rcond=1e-14)[0] / sizes
            return change, math.sqrt(abs(change @ gram @ change) / rows) / scale

        # Reweighting always descends, but slowly. Newton's step is taken where it agrees and is short.
        safe = solved(gram, pull)
        drift = (pull - self.curvature[:, -1]) * stretch
        quick = solved(self.curvature[:, :-1], pull + drift)
        return quick if quick[1] < _NEAR and quick[0] @ (pull + drift) >= 0 else safe


class Estimate(NamedTuple):
    resistant: Floats
    scale: float
    efficient: Floats
    change: float = math.inf

    @property
    def has_settled(self) -> bool:
        return self.change < _CLOSE

    def sums(self, table: Floats) -> tuple[Sums, Sums]:
        resistant = Sums.of(table, self.resistant, RESISTANT * self.scale)
        return resistant, Sums.of(table, self.efficient, EFFICIENT * self.scale)

    def improved(self, sums: tuple[Sums, Sums], rows: int, least_scale: float) -> "Estimate":
        excess = sums[0].loss - (rows - len(self.resistant)) / 2
        stretch = (
            min(max(excess / sums[0].loss_slope, -1), 1) if sums[0].loss_slope else math.copysign(1, excess)
        )
        scale = max(self.scale * math.exp(stretch), least_scale)
        stretch = math.log(scale / self.scale)
        (first, first_size), (second, second_size) = (one.step(self.scale, stretch, rows) for one in sums)
        # Near the least scale, as where most rows lie on the line itself, steps are mostly rounding error.
        change = max(abs(stretch), first_size, second_size) * min(1.0, 1e-4 * scale / least_scale)
        return Estimate(self.resistant + first, scale, self.efficient + second, change)


def start(table: Floats, least_scale: float) -> Estimate:
    """Tries lines through few rows each, as in Salibian-Barrera and Yohai's fast S. The same on every run."""
    terms, rows = len(table) - 1, table.shape[1]
    random = np.random.default_rng(0)
    few = table[:, random.permutation(rows)[: max(_TRIED_ON, 20 * terms)]]
    # Enough that one is all but sure to be clean, with half the rows junk
    count = max(min(15 << terms, _MOST_STARTS, 2_000_000 // terms**3), 4)
    picked = few[:, random.random((count, few.shape[1])).argsort(axis=1)[:, :terms]].transpose(1, 2, 0)
    tries = (np.linalg.pinv(picked[..., :-1]) @ picked[..., -1:])[..., 0]
    # One more start, for terms that few rows have: all rows but those far out in some column
    plain = table[:, (np.abs(table) < 10).all(axis=0)]
    tries = np.vstack([tries, np.linalg.lstsq(plain[:-1].T, plain[-1], rcond=None)[0]])
    tries, scales = _reweighted(few, tries, 2, least_scale)
    tries, scales = _reweighted(table, tries[np.argsort(scales)[:_KEPT_STARTS]], 8, least_scale)
    best = int(np.argmin(scales))
    estimate = Estimate(tries[best], float(scales[best]), tries[best])
    for _ in range(200):
        if (estimate := estimate.improved(estimate.sums(table), rows, least_scale)).has_settled:
            break
    return estimate


def _reweighted(table: Floats, tries: Floats, steps: int, least_scale: float) -> tuple[Floats, Floats]:
    """Improves all the tries at once. Returns them with their scales."""
    terms, y = table[:-1], table[-1]
    wanted = max(table.shape[1] - len(terms), 1) / 2
    for step in range(steps + 1):
        residuals = y - tries @ terms
        if not step:
            scales = np.maximum(np.median(np.abs(residuals), axis=1, keepdims=True) / 0.6745, least_scale)
        for _ in range(8 if step == steps else 2):
            close = closeness(residuals, RESISTANT * scales)
            loss = table.shape[1] - np.einsum("ij,ij,ij->i", close, close, close)[:, None]
            scales = np.maximum(scales * np.sqrt(loss / wanted), least_scale)
        if step < steps:
            weighted = (close * close)[:, None, :] * terms
            grams = weighted @ terms.T
            sizes = np.sqrt(grams.diagonal(0, 1, 2))[..., None]
            sizes = np.where(sizes > 0, sizes, 1)
            inverse = np.linalg.pinv(grams / sizes / sizes.transpose(0, 2, 1), hermitian=True)
            tries = tries + (inverse @ (weighted @ residuals[..., None] / sizes) / sizes)[..., 0]
    return tries, scales[:, 0]
