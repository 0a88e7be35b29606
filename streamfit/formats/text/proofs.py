"""Whether the numbers of one row sum up those of others, and how unlikely that is by chance."""

import functools
import math
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from streamfit.batch import Floats

_OF_ROWS: dict[str, tuple[Callable[[Floats], Any], ...]] = {
    "median": (np.median,),
    "min": (np.min,),
    "max": (np.max,),
    "deviation": (np.std, functools.partial(np.std, ddof=1)),
}


class Proof(IntEnum):
    NONE = 0
    WEAK = 1
    """Small numbers can agree like this by chance."""
    STRONG = 2


def sums_of(columns: Any) -> Floats:
    """The count of each column's numbers, and their sum."""
    sums = np.empty((2, len(columns)))
    for place, cells in enumerate(columns):
        sums[:, place] = len(cells), cells.sum()
        if not math.isfinite(sums[1, place]):
            finite = np.isfinite(cells)
            sums[:, place] = np.count_nonzero(finite), cells.sum(where=finite)
    return sums


def as_sum(values: Floats, blocks: Floats, least: int) -> Proof:
    """Of one of `blocks`, each as `sums_of` gives it, that has at least so many rows.

    Not every column has to add up, as a subtotal may repeat the year or give a mean.
    """
    counts, sums = blocks[:, 0], blocks[:, 1]
    agree = _agrees(values, sums, counts)
    telling = agree & (values != 0) & (counts >= least)
    every = (agree | ~np.isfinite(values)).all(axis=1)
    digits = telling * [len(f"{abs(value):.15g}".replace(".", "").lstrip("0")) for value in values.tolist()]
    rows = (counts * telling).max(axis=1)
    is_long = (digits.max(axis=1) >= 4) | (digits.sum(axis=1) >= 6)
    if (((rows >= 8) & (digits.sum(axis=1) > 1)) | (is_long & (every | (rows >= 3)))).any():
        return Proof.STRONG
    return Proof(int((every & (rows > 0)).any()))


def as_wordless_sum(values: Floats, blocks: Floats, nearest: Sequence[Floats], least: int) -> Proof:
    """Without a word, several columns must all add up. `nearest` has the last rows, if they are at hand."""
    if len(values) < 2 or not values.all():
        return Proof.NONE
    blocks = blocks[(_agrees(values, blocks[:, 1], blocks[:, 0]) | np.isnan(values)).all(axis=1)]
    if nearest and len(blocks):
        # 0, 1, 2 and then 3 is a sum too, as is any number that comes twice among zeros.
        pairs = zip(values, nearest, strict=True)
        if any(
            len(cells) < 3 or value in (*cells[-50:], 2 * cells[-1] - cells[-2]) for value, cells in pairs
        ):
            return Proof.NONE
        # Where y is a multiple of x, two coincidences are one.
        if len(nearest[0]) < 8 and np.allclose(nearest[0] * values[-1], nearest[-1] * values[0]):
            return Proof.NONE
    return as_sum(values, blocks, least)


def as_statistic(statistic: str, values: Floats, blocks: Floats, rows: Sequence[Sequence[Floats]]) -> Proof:
    """A mean or a count of one of `blocks`, or another statistic of one of the sets of `rows`."""
    given = np.isfinite(values)
    rows = [[cells[np.isfinite(cells)] for cells in columns] for columns in rows if columns]
    rows = [columns for columns in rows if min(map(len, columns)) > 1]
    if not given.any() or (rows and not any(np.ptp(cells) for cells in rows[0])):
        return Proof.NONE
    if statistic in _OF_ROWS:
        figures = np.array([[*map(work, columns)] for work in _OF_ROWS[statistic] for columns in rows])
    else:
        blocks = blocks[blocks[:, 0].min(axis=1) > 1]
        figures = blocks[:, 0] if statistic == "count" else blocks[:, 1] / blocks[:, 0]
    agree = _agrees(values, figures.reshape(-1, len(values)), 1, 0.01)
    return Proof(int((agree | ~given).all(axis=1).any()))


def needs_rows(statistic: str) -> bool:
    return statistic in _OF_ROWS


def _agrees(values: Floats, figures: Floats, counts: Any, share: float = 1e-3) -> Any:
    """Equal but for the rounding of so many printed numbers, and by no more than a share of the value."""
    steps = np.array([10.0 ** -len(repr(value).partition(".")[2].rstrip("0")) for value in values.tolist()])
    rounding = steps / 2 * np.sqrt(counts)
    is_whole = (steps == 1) & (figures == np.rint(figures))
    slack = np.minimum(np.where(is_whole, 0, rounding), share * abs(values)) + 1e-9 * abs(values)
    return abs(values - figures) <= slack
