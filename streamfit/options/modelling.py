"""What `fit` accumulates, beyond a line through x and y."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypedDict

from streamfit.errors import UsageError
from streamfit.options.base import ColumnName, Options, option, texts, whole
from streamfit.options.solving import CLUSTER_HELP
from streamfit.time import parse_span


@lru_cache(maxsize=64)
def period_of(season: str) -> float:
    """In nanoseconds."""
    with suppress(UsageError):
        size, is_duration = parse_span(f"1{season}" if season.isalpha() else season)
        if is_duration:
            return size
    raise UsageError(f"a season is day, week, year or a duration such as 12h, not {season!r}")


def seasons(value: Any) -> tuple[str, ...]:
    """Each once, and in one spelling, since they name terms."""
    given = value if isinstance(value, list | tuple) else [value]
    words = texts(f"{one.total_seconds():.15g}s" if hasattr(one, "total_seconds") else one for one in given)
    return tuple({period_of(word): "".join(word.lower().split()) for word in map(str.strip, words)}.values())


@dataclass(frozen=True)
class Modelling(Options):
    heading = "Model"

    degree: int = option(1, whole, "Fit a polynomial in x.", "D")
    season: tuple[str, ...] = option(
        (), seasons, "Add a cycle to a trend: day, week, year or a duration. Repeat for several.", "PERIOD"
    )
    absorb: str | None = option(None, str, "An intercept for each level: fixed effects.", "COLUMN")
    cluster: str | None = option(None, str, CLUSTER_HELP, "COLUMN", group="Errors")
    x_error: str | None = option(
        None, str, "For --method york: the standard deviation of each x.", "COLUMN", group="Method"
    )
    y_error: str | None = option(
        None, str, "For --method york: the standard deviation of each y.", "COLUMN", group="Method"
    )


class ModellingKeywords(TypedDict, total=False):
    degree: int
    season: str | Sequence[str] | None
    absorb: ColumnName | None
    cluster: ColumnName | None
    x_error: ColumnName | None
    y_error: ColumnName | None
