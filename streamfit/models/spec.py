"""What a model is a model of: its columns and, if it forgets, how fast."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from numbers import Real

import numpy as np

from streamfit._kernel.columns.python_values import NANOSECONDS
from streamfit.arrays import as_column
from streamfit.errors import UsageError
from streamfit.inference.terms import SECONDS_PER
from streamfit.limits import MAX_DEGREE, MAX_FEATURES

Span = float | str | timedelta | np.timedelta64

_SPELLINGS = {
    1.0: "ns",
    1e3: "us µs",
    1e6: "ms",
    1e9: "s sec second",
    6e10: "m min minute",
    36e11: "h hr hour",
    864e11: "d day",
    6048e11: "w week",
    SECONDS_PER["year"] * 1e9: "y year",
}
_UNITS = {word: size for size, words in _SPELLINGS.items() for word in words.split()}
_PART = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*([a-zA-Zµ]+)\s*")


@dataclass(frozen=True)
class Spec:
    names: tuple[str, ...]
    degree: int = 1
    target: str = "y"
    time_unit: str | None = None
    span: float = 0.0
    """A window's length or a half-life: in nanoseconds if `timed`, else in rows."""
    timed: bool = False

    def __post_init__(self) -> None:
        if len(self.names) > MAX_FEATURES:
            raise UsageError(f"at most {MAX_FEATURES} features are supported, not {len(self.names)}")
        if not all(isinstance(name, str) for name in (*self.names, self.target)):
            raise UsageError("the names of columns must be text")
        if not isinstance(self.degree, (int, np.integer)) or not 1 <= self.degree <= MAX_DEGREE:
            raise UsageError(f"the degree must be a whole number from 1 to {MAX_DEGREE}, not {self.degree!r}")
        if self.degree > 1 and len(self.names) != 1:
            raise UsageError("a polynomial takes one x")
        if self.time_unit is not None and self.time_unit not in NANOSECONDS:
            raise UsageError(f"time_unit must be one of {', '.join(NANOSECONDS)}, not {self.time_unit!r}")


# Making a model should not take longer than a small fit.
checked_spec = lru_cache(maxsize=64, typed=True)(Spec)


def feature_names(features: int | Sequence[str]) -> tuple[str, ...]:
    if isinstance(features, (int, np.integer)):
        if not 1 <= features <= MAX_FEATURES:
            raise UsageError(f"features must be from 1 to {MAX_FEATURES}, not {features}")
        return ("x",) if features == 1 else tuple(f"x{j + 1}" for j in range(features))
    if isinstance(features, float) or not len(features):
        raise UsageError(f"features must be a count or a list of names, not {features!r}")
    return (features,) if isinstance(features, str) else tuple(features)


def parse_span(span: Span) -> tuple[float, bool]:
    """A bare number is (rows, False); a duration such as "1h30min" is (nanoseconds, True)."""
    size, timed = math.nan, True
    if isinstance(span, (timedelta, np.timedelta64)):
        size = float(as_column([span]).values[0])
    elif isinstance(span, Real) or re.fullmatch(r"[\d_]+\.?\d*(e\d+)?", str(span).strip()):
        size, timed = float(str(span).replace("_", "") if isinstance(span, str) else span), False
    elif isinstance(span, str) and len(span) < 100 and not _PART.sub("", span):
        size = float(np.rint(sum(float(count) * _unit(word) for count, word in _PART.findall(span))))
    if not 0 < size < 1e30:
        raise UsageError(
            f'{span!r} is neither a positive number of rows nor a duration such as "15min" or "2h"'
        )
    return size, timed


def _unit(word: str) -> float:
    if word == "M":  # minutes to some, months to others
        return math.nan
    return _UNITS.get(word.lower()) or _UNITS.get(word.lower().removesuffix("s"), math.nan)
