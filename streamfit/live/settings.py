"""The options of a watch, checked before anything is opened."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from streamfit.formats.detect.separators import given_separator
from streamfit.formats.text.zones import find_zone
from streamfit.models.rolling import model_for
from streamfit.options.base import require
from streamfit.options.reading import Reading
from streamfit.options.solving import PLAIN, Solving
from streamfit.options.watching import Watching
from streamfit.time import SECOND

LINE_FORMATS = ("csv", "jsonl", "json", "influx")


@dataclass(frozen=True)
class Settings(Watching):
    request: Reading = field(default_factory=Reading)
    solving: Solving = PLAIN

    def __post_init__(self) -> None:
        request = self.request
        is_judged = self.has_limits or self.outliers is not None
        require(len(request.x) <= 1 or not is_judged, "limits and --outliers need a single x")
        require(request.format in (None, *LINE_FORMATS), f"a live feed is one of {', '.join(LINE_FORMATS)}")
        self.solving.refuse_unused()
        if request.timezone:
            find_zone(request.timezone)
        if request.separator:
            given_separator(request.separator)
        self.model().fit()

    def model(self, names: Sequence[str] = ()) -> Any:
        """An empty model of the xs and y with these names."""
        *features, target = names or (*(self.request.x or "x"), (self.request.y or "y")[0])
        model = model_for(self.window, self.half_life, features=features, target=target)
        model.solving = self.solving
        return model

    @cached_property
    def is_timed(self) -> bool:
        return bool(self.model().spec.timed)

    @cached_property
    def needs_seconds(self) -> bool:
        return self.is_timed or self.solving.per is not None

    @cached_property
    def window_seconds(self) -> float:
        """Zero unless the model is a window by duration."""
        return self.model().spec.span / SECOND if self.is_timed and self.window is not None else 0.0

    def fingerprint(self) -> dict[str, str]:
        """The options that decide what is in the sums, and so must not change while a state is kept."""
        options = {**replace(self.request, skip_bad=False).chosen(), "outliers": self.outliers}
        if self.window is not None or self.half_life is not None:
            span = self.model().spec.span
            length = f"{span / SECOND:.15g} s" if self.is_timed else f"{span:.15g} rows"
            options["half_life" if self.window is None else "window"] = length
        return {
            f"{'-' * min(len(name), 2)}{name.replace('_', '-')}": (
                ", ".join(value)
                if isinstance(value, tuple)
                else f"{value:g}"
                if isinstance(value, float | int)
                else value
            )
            for name, value in options.items()
            if value is not None
        }
