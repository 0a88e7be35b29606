"""How a moving fit forgets, and how a live one is run."""

import math
import os
from dataclasses import dataclass
from typing import Any, TypedDict

from streamfit.errors import UsageError
from streamfit.options.base import Options, Path, as_given, option, require, texts, whole
from streamfit.time import SECOND, Span, parse_span


def _seconds(every: Any) -> float:
    try:
        size, is_duration = parse_span(every)
    except UsageError:
        raise UsageError(f"--every takes a duration such as 1s or 200ms, not {every!r}") from None
    return size / SECOND if is_duration else size


@dataclass(frozen=True)
class Forgetting(Options):
    window: "Span | None" = option(None, as_given, "Fit only the last rows (100) or time (15min).", "SPAN")
    half_life: "Span | None" = option(
        None, as_given, "Halve a row's weight after these rows or this time.", "SPAN"
    )

    def __post_init__(self) -> None:
        require(self.window is None or self.half_life is None, "give --window or --half-life, not both")


@dataclass(frozen=True)
class Watching(Forgetting):
    listen: tuple[str, ...] = option((), texts, "Receive on tcp://, udp:// or unix://.", "URL")
    every: float = option(1.0, _seconds, "How often to report.  [default: 1s]", "DURATION")
    limit: int | None = option(None, whole, "End after this many readings.", "ROWS")
    state: str | None = option(
        None, os.fspath, "Keep all that has arrived in this file, and resume from it.", "STATE"
    )
    threshold: float | None = option(None, float, "Say when the line reaches this value.", "Y")
    outliers: float | None = option(
        None,
        float,
        "Keep readings this far from the line out of the fit; start afresh after a run of them.",
        "SIGMAS",
    )
    keep_recent: bool = option(False, bool)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.limit is None or self.limit > 0, "--limit must be 1 or more")
        require(math.isfinite(self.threshold or 0), "--threshold must be a finite number")
        require(
            self.outliers is None or 0 < self.outliers < math.inf, "--outliers must be positive, such as 5"
        )


class WatchingKeywords(TypedDict, total=False):
    window: "Span | None"
    half_life: "Span | None"
    listen: str | list[str] | tuple[str, ...]
    every: Span
    limit: int | None
    state: Path | None
    threshold: float | None
    outliers: float | None
    keep_recent: bool
