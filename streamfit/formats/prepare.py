"""The one stage between a decoder and a model, for files and feeds alike.

It tells decoders which rows the filter keeps, works out the terms, and gives each column its role.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from streamfit._kernel.columns.min_max import extremes
from streamfit.arrays import as_column
from streamfit.batch import Batch, Column
from streamfit.errors import DataError
from streamfit.formats.choice import TIME, Choice, Pick
from streamfit.formats.decoder import Decoded
from streamfit.limits import MAX_MAGNITUDE, MAX_WEIGHT
from streamfit.texts import Texts
from streamfit.time import SECOND, settle_unit

if TYPE_CHECKING:
    from streamfit.expressions.term import Truth


def sift(decoded: Decoded, choice: Choice) -> "Truth | None":
    """The rows that the filter keeps, and those that it drops whatever their other cells hold.

    A row in neither lacks a value that the filter needs. Bad cells have to be NaN.
    """
    where = choice.where
    return where.term.truth(_operands(where, decoded, choice)) if where and where.term else None


def prepare(decoded: Decoded, choice: Choice, arrival: float | None = None) -> Batch:
    """`arrival`, in Unix seconds, is the time of rows that have none of their own. It is x if nothing is."""

    def number(pick: Pick) -> Column:
        if pick.term:
            return _within_limits(pick.term.column(_operands(pick, decoded, choice)), pick, choice)
        return decoded.numbers[choice.places[pick]]

    def text(pick: Pick) -> Texts:
        return spelled(number(pick)) if pick.term else decoded.labels[choice.label_places[pick]]

    x = [number(pick) for pick in choice.x]
    y, *more_y = map(number, choice.ys)
    named = {name: number(pick) for name, pick in choice.named}
    labels = {name: text(pick) for name, pick in choice.labels}
    factors = {pick.name: text(pick) for pick in choice.factors}
    time = _as_time(named.pop(TIME), choice) if TIME in named else None
    if time is None and arrival is not None:
        time = Column(np.full(len(y.values), arrival * SECOND), None, True)
    if time and not (x or factors):
        x, time = [time], None
    weight = number(choice.weight) if choice.weight else None
    return Batch(
        x, y, weight, time, decoded.codes, decoded.keys, named, labels, more_y, factors, decoded.lines
    )


def _within_limits(column: Column, pick: Pick, choice: Choice) -> Column:
    """A model would refuse such values too, but cannot name the term. That of a feed skips them."""
    is_weight = pick is choice.weight
    lowest, highest = (0, MAX_WEIGHT) if is_weight else (-MAX_MAGNITUDE, MAX_MAGNITUDE)
    if choice.is_live or (beyond := outside(column, lowest, highest)) is None:
        return column
    if choice.skips_bad:
        return column._replace(values=np.where(beyond, np.nan, column.values))
    raise DataError(
        f"the {'weight' if is_weight else 'term'} {pick.name!r} comes to {column.values[beyond][0]:g}, "
        f"but must be between {lowest:g} and {highest:g} (--skip-bad takes such values as missing)"
    )


def outside(column: Column, lowest: float, highest: float) -> NDArray[np.bool_] | None:
    """The rows with numbers beyond these, if there are any."""
    values = column.values
    low, high = (0.0, 0.0) if column.is_time else extremes(values)
    if low >= lowest and high <= highest:
        return None
    beyond = ((values < lowest) | (values > highest)) & np.isfinite(values)
    return beyond if beyond.any() else None


def _as_time(column: Column, choice: Choice) -> Column:
    if column.is_time:
        return column
    low, high = extremes(column.values)
    return as_column(
        column, settle_unit(choice.named[-1][1].name, choice.time_unit, low, high) if low <= high else "s"
    )


def _operands(pick: Pick, decoded: Decoded, choice: Choice) -> list[Column | Texts]:
    return [
        decoded.labels[choice.label_places[one]] if is_text else decoded.numbers[choice.places[one]]
        for one, is_text in pick.reads
    ]


def spelled(column: Column) -> Texts:
    """As labels: 7 and not 7.0."""
    distinct, codes = np.unique(column.values + 0.0, return_inverse=True)
    if column.is_time:
        moments = np.round(distinct / 1e3).astype("M8[us]")
        words = [str(word).replace("NaT", "") for word in np.datetime_as_string(moments, "auto")]
    else:
        words = [repr(value).removesuffix(".0").replace("nan", "") for value in distinct.tolist()]
    return Texts.coded(words, codes)
