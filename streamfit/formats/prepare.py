"""The one stage between a decoder and a model, for files and feeds alike: it gives each column its role."""

import numpy as np

from streamfit.arrays import as_column
from streamfit.batch import Batch, Column
from streamfit.formats.columns import TIME, Choice
from streamfit.formats.decoder import Decoded
from streamfit.time import SECOND


def prepare(decoded: Decoded, choice: Choice, arrival: float | None = None) -> Batch:
    """`arrival`, in Unix seconds, is the time of rows that have none of their own. It is x if nothing is."""
    x, (y, *rest) = decoded.numbers[: len(choice.x)], decoded.numbers[len(choice.x) :]
    weight = rest.pop(0) if choice.weight else None
    named = {name: column for (name, _), column in zip(choice.named, rest, strict=True)}
    labels = {name: texts for (name, _), texts in zip(choice.labels, decoded.labels, strict=True)}
    time = as_column(named.pop(TIME), "s") if TIME in named else None
    if time is None and arrival is not None:
        time = Column(np.full(len(y.values), arrival * SECOND), None, True)
    if time and not x:
        x, time = [time], None
    return Batch(x, y, weight, time, decoded.codes, decoded.keys, named, labels)
