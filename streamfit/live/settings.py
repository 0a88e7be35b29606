"""The options of a watch, checked before anything is opened."""

import fnmatch
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from streamfit.errors import UsageError
from streamfit.formats.columns import check_filter
from streamfit.formats.detect.separators import given_separator
from streamfit.formats.text.zones import find_zone
from streamfit.inference.season import season_names
from streamfit.models.rolling import model_for
from streamfit.options.base import declared, require
from streamfit.options.reading import Reading
from streamfit.options.solving import PLAIN, Solving
from streamfit.options.watching import SeriesOptions, Watching, flag
from streamfit.time import SECOND, parse_span

LINE_FORMATS = ("csv", "jsonl", "json", "influx", "pairs")
ARRIVAL = "arrival"
MAY_CHANGE = ("--window", "--half-life", "--outliers", "--missing")
"""Those of a saved fingerprint that a later run can take over from."""


@dataclass(frozen=True)
class Profile(SeriesOptions):
    """All the options of one series."""

    solving: Solving = PLAIN

    def model(self, names: Sequence[str], x_unit: str | None = None) -> Any:
        """An empty model of the xs and y with these names."""
        *features, target = names
        features += season_names(self.season)
        model = model_for(self.window, self.half_life, features=features, target=target)
        if x_unit:
            model._configure(replace(model.spec, x_unit=x_unit))
        model.solving = self.solving
        return model

    @cached_property
    def span(self) -> tuple[float, bool]:
        """The window or half-life in rows or seconds, 0 for none, and whether it is a duration."""
        given = self.half_life if self.window is None else self.window
        size, is_timed = (0.0, False) if given is None else parse_span(given)
        return size / SECOND if is_timed else size, is_timed

    @property
    def window_seconds(self) -> float:
        """Zero unless the model is a window by duration."""
        return self.span[0] if self.span[1] and self.window is not None else 0.0

    def portable(self) -> dict[str, Any]:
        """The options that differ from their defaults, as JSON values."""
        size, is_timed = self.span
        spans = {"window", "half_life"} & self.chosen().keys()
        spelled = dict.fromkeys(spans, f"{size:.9f}s" if is_timed else size)
        return self.chosen() | spelled | {"per": self.solving.per}


@dataclass(frozen=True)
class Settings(Watching):
    request: Reading = field(default_factory=Reading)
    solving: Solving = PLAIN

    def __post_init__(self) -> None:
        request = self.request
        require(request.format in (None, *LINE_FORMATS), f"a live feed is one of {', '.join(LINE_FORMATS)}")
        for name in ("sheet", "member"):
            require(
                getattr(request, name) is None, f"watch reads lines of text, so it has no use for --{name}"
            )
        require(not any(re.match(r"\s*C\s*\(", x) for x in request.x), "watch cannot fit C(): use --by")
        require(ARRIVAL not in request.x[1:], "-x arrival has to be the first x")
        require(len(request.x) <= 1 or not self.pair, "--pair needs a single x, the time")
        check_filter(request)
        self.solving.refuse_unused()
        if request.timezone:
            find_zone(request.timezone)
        if request.separator:
            given_separator(request.separator)
        self._check(self.profile(()))
        for place, rule in enumerate(self.series):
            try:
                self._check(self.profile((place,)))
            except UsageError as error:
                raise UsageError(f"series {rule.match[0]!r}: {error}") from None
        require(
            self.within is None or any(one.has_limits for one in self._each),
            "--within needs a limit: give --below or --above",
        )

    def _check(self, profile: Profile) -> None:
        is_judged = profile.has_limits or profile.outliers is not None or profile.season
        require(len(self.request.x) <= 1 or not is_judged, "limits, --outliers and --season need a single x")
        require(
            not (profile.season and self.pair), "--season needs the time as x, so it cannot go with --pair"
        )
        profile.model(self.default_names).fit()

    @property
    def default_names(self) -> tuple[str, ...]:
        return *(self.request.x or "x"), self.request.y[0] if len(self.request.y) == 1 else "y"

    def profile(self, rules: tuple[int, ...]) -> Profile:
        """That of a series which these of `series` match. Later ones win."""
        if rules not in self._profiles:
            profile = Profile(
                **{name: getattr(self, name) for name in declared(Profile)}, solving=self.solving
            )
            for given in (dict(self.series[place].options) for place in rules):
                solving = profile.solving.changed(per=given.pop("per", None))
                profile = replace(profile.overridden(given), solving=solving)
            self._profiles[rules] = profile
        return self._profiles[rules]

    def profile_for(self, names: Sequence[str]) -> Profile:
        """`names` are those that a series goes by."""
        rules = tuple(place for place, matches in enumerate(self._matchers) if any(map(matches, names)))
        try:
            return self.profile(rules)
        except UsageError:  # each is sound, but they contradict each other
            return self.profile(rules[-1:])

    @cached_property
    def excludes(self) -> Callable[[str], object]:
        return matcher(self.exclude)

    @cached_property
    def _profiles(self) -> dict[tuple[int, ...], Profile]:
        return {}

    @cached_property
    def _matchers(self) -> list[Callable[[str], object]]:
        return [matcher(rule.match) for rule in self.series]

    @cached_property
    def _each(self) -> list[Profile]:
        return [self.profile(()), *(self.profile((place,)) for place in range(len(self.series)))]

    @cached_property
    def is_timed(self) -> bool:
        """Whether any series forgets by a duration."""
        return any(one.span[1] for one in self._each)

    @cached_property
    def needs_time_as_x(self) -> bool:
        return bool(self.pair) or any(one.solving.per or one.within or one.season for one in self._each)

    def fingerprint(self) -> dict[str, str]:
        """The options that decide what a series is a fit of, and so must not change while a state is kept."""
        options = replace(self.request, skip_bad=False).chosen() | {"pair": self.pair}
        return {
            flag(name): ", ".join(value) if isinstance(value, tuple) else f"{value}"
            for name, value in options.items()
            if value is not None
        }

    def portable(self) -> dict[str, Any]:
        """What it takes to replay a journal as this run would, and to judge its series."""
        rules = [
            {"match": rule.match}
            | {name: self.profile((place,)).portable().get(name) for name, _ in rule.options}
            for place, rule in enumerate(self.series)
        ]
        return self.profile(()).portable() | {
            "series": rules,
            "pair": self.pair,
            "pair_within": self.pair_within,
        }

    @classmethod
    def from_portable(cls, saved: Mapping[str, Any], request: Reading, solving: Solving) -> "Settings":
        watching = Watching.of(**{name: value for name, value in saved.items() if name != "per"})
        return cls(**vars(watching), request=request, solving=solving)


def matcher(globs: Sequence[str]) -> Callable[[str], object]:
    """A name always matches itself, whatever it holds."""
    return re.compile("|".join(f"{fnmatch.translate(g)}|{re.escape(g)}\\Z" for g in globs) or "(?!)").match
