"""How a moving fit forgets, what a live series is held to, and how a watch is run."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypedDict

from streamfit.errors import UsageError
from streamfit.options.base import Options, Path, as_given, declared, option, require, texts, whole
from streamfit.options.modelling import seasons
from streamfit.time import SECOND, Span, parse_span


def seconds(duration: Any) -> float:
    """A bare number is in seconds."""
    try:
        size, is_duration = parse_span(duration)
    except UsageError:
        raise UsageError(f"{duration!r} is not a duration such as 200ms, 15min or 14d") from None
    return size / SECOND if is_duration else size


def _removed(_: Any) -> None:
    raise UsageError("--threshold is gone, since its side could only be guessed: give --below or --above")


@dataclass(frozen=True)
class Forgetting(Options):
    window: "Span | None" = option(None, as_given, "Fit only the last rows (100) or time (15min).", "SPAN")
    half_life: "Span | None" = option(
        None, as_given, "Halve a row's weight after these rows or this time.", "SPAN"
    )

    def __post_init__(self) -> None:
        require(self.window is None or self.half_life is None, "give --window or --half-life, not both")


@dataclass(frozen=True)
class Limits(Options):
    below: float | None = option(None, float, "Alert when the readings fall below this.", "Y", group="Limits")
    above: float | None = option(None, float, "Alert when the readings rise above this.", "Y", group="Limits")
    rate_below: float | None = option(
        None, float, "Alert when the rate, per --per, is clearly below this.", "R", group="Limits"
    )
    rate_above: float | None = option(
        None, float, "Alert when the rate, per --per, is clearly above this.", "R", group="Limits"
    )
    within: float | None = option(
        None, seconds, "Warn when the forecast crosses a limit within this time.", "DURATION", group="Limits"
    )

    def __post_init__(self) -> None:
        for name in ("below", "above", "rate_below", "rate_above"):
            require(math.isfinite(getattr(self, name) or 0), f"{flag(name)} must be a finite number")
        for low, high in (("below", "above"), ("rate_below", "rate_above")):
            least, most = getattr(self, low), getattr(self, high)
            require(
                None in (least, most) or least < most,
                f"{flag(low)} must be less than {flag(high)}, or every reading is past one of them",
            )

    @property
    def has_limits(self) -> bool:
        return (self.below, self.above, self.rate_below, self.rate_above) != (None,) * 4


@dataclass(frozen=True)
class SeriesOptions(Limits, Forgetting):
    """Those that can differ from series to series."""

    heading = "Series"

    season: tuple[str, ...] = option(
        (), seasons, "Take out a cycle: day, week, year or a duration. Repeat for several.", "PERIOD"
    )
    raw: bool = option(False, bool, "Fit every reading: judge no steps, spikes or clock faults.")
    outliers: float | None = option(
        None, float, "Also keep out lone readings this far from both the line and their neighbours.", "SIGMAS"
    )
    stale_after: float | None = option(
        None, seconds, "The silence that makes a series stale.  [default: 5 of its pauses]", "DURATION"
    )
    forget_after: float | None = option(None, seconds, "Drop a series after this much silence.", "DURATION")

    def __post_init__(self) -> None:
        Forgetting.__post_init__(self)
        Limits.__post_init__(self)
        require(
            self.outliers is None or 0 < self.outliers < math.inf, "--outliers must be positive, such as 5"
        )
        require(not (self.raw and self.outliers), "--raw judges no reading, so it cannot go with --outliers")

    def overridden(self, given: Mapping[str, Any]) -> Self:
        """A window replaces a half-life, and the other way round."""
        forgets_otherwise = given.keys() & {"window", "half_life"}
        base = replace(self, window=None, half_life=None) if forgets_otherwise else self
        return (replace(base, outliers=None) if given.get("raw") else base).changed(**given)


class Rule(NamedTuple):
    """Options for the series whose names match."""

    match: tuple[str, ...]
    options: tuple[tuple[str, Any], ...]


def _rules(tables: Any) -> tuple[Rule, ...]:
    rules, known = [], {*declared(SeriesOptions), "per"}
    for table in [tables] if isinstance(tables, Mapping) else tables:
        require(isinstance(table, Mapping), f"each of series must be a table of options, not {table!r}")
        given = {str(key).replace("-", "_"): value for key, value in table.items()}
        match = texts(given.pop("match", ()))
        require(match, "each of series needs a match, such as '*/battery'")
        for key in sorted(given.keys() - known):
            raise UsageError(
                f"series {match[0]!r} cannot have {key!r}: it takes match, {', '.join(sorted(known))}"
            )
        rules.append(Rule(match, tuple(given.items())))
    return tuple(rules)


@dataclass(frozen=True)
class Watching(SeriesOptions):
    heading = "Watching"

    listen: tuple[str, ...] = option((), texts, "Receive on tcp://, udp://, unix:// or http://.", "URL")
    exclude: tuple[str, ...] = option(
        (), texts, "Leave out the topics or series that match. Repeat for several.", "GLOB"
    )
    pair: str | None = option(
        None, str, "Fit the other series against this one, paired by nearest time.", "SERIES"
    )
    pair_within: float | None = option(
        None, seconds, "How far apart in time partners may be.  [default: 1min]", "DURATION"
    )
    every: float = option(1.0, seconds, "How often to report.  [default: 1s]", "DURATION")
    limit: int | None = option(None, whole, "End after this many readings.", "ROWS")
    state: str | None = option(
        None, os.fspath, "Keep all that has arrived in this file, and resume from it.", "STATE"
    )
    save_every: float | None = option(
        None, seconds, "Write the state only this often. A crash can lose that much.", "DURATION"
    )
    threshold: None = option(None, _removed, "Gone: give --below or --above.", "Y", group="Limits")
    series: tuple[Rule, ...] = option((), _rules)
    keep_recent: bool = option(False, bool)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.limit is None or self.limit > 0, "--limit must be 1 or more")
        require(self.state or not self.save_every, "--save-every needs --state")
        require(self.pair or not self.pair_within, "--pair-within needs --pair")


def flag(name: str) -> str:
    return f"{'-' * min(len(name), 2)}{name.replace('_', '-')}"


class WatchingKeywords(TypedDict, total=False):
    window: "Span | None"
    half_life: "Span | None"
    below: float | None
    above: float | None
    rate_below: float | None
    rate_above: float | None
    within: "Span | None"
    season: "Span | Sequence[Span]"
    raw: bool
    outliers: float | None
    stale_after: "Span | None"
    forget_after: "Span | None"
    listen: str | Sequence[str]
    exclude: str | Sequence[str]
    pair: str | None
    pair_within: "Span | None"
    every: Span
    limit: int | None
    state: Path | None
    save_every: "Span | None"
    series: Sequence[Mapping[str, Any]]
    keep_recent: bool
