"""The options of a watch, checked before anything is opened."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from streamfit.errors import UsageError
from streamfit.formats.detect.separators import given_separator
from streamfit.formats.text.zones import find_zone
from streamfit.models.accumulator import Accumulator
from streamfit.models.forgetting import Decay, Window
from streamfit.models.spec import Span
from streamfit.options import Reading

LINE_FORMATS = ("csv", "jsonl", "json", "influx")


@dataclass(frozen=True)
class Settings:
    request: Reading
    window: Span | None = None
    half_life: Span | None = None
    every: float = 1.0
    limit: int | None = None
    state: str | None = None
    threshold: float | None = None
    outliers: float | None = None
    per: str | None = None
    level: float | None = None
    method: str = "ols"
    error_ratio: float | None = None
    keep_recent: bool = False

    def __post_init__(self) -> None:
        request, is_line = self.request, len(self.request.x) <= 1
        for is_fine, complaint in [
            (self.window is None or self.half_life is None, "give --window or --half-life, not both"),
            (self.limit is None or self.limit > 0, "--limit must be 1 or more"),
            (math.isfinite(self.threshold or 0), "--threshold must be a finite number"),
            (self.outliers is None or 0 < self.outliers < math.inf, "--outliers must be positive, such as 5"),
            (
                is_line or (self.threshold is self.outliers is None),
                "--threshold and --outliers need a single x",
            ),
            (self.error_ratio is None or self.method == "deming", "--error-ratio needs --method deming"),
            (request.format in (None, *LINE_FORMATS), f"a live feed is one of {', '.join(LINE_FORMATS)}"),
        ]:
            if not is_fine:
                raise UsageError(complaint)
        if request.timezone:
            find_zone(request.timezone)
        if request.separator:
            given_separator(request.separator)
        self.model().fit()

    def model(self, names: Sequence[str] = ()) -> Any:
        """An empty model of the xs and y with these names."""
        *features, target = names or (*(self.request.x or "x"), self.request.y or "y")
        model: Any
        if self.window is not None:
            model = Window(self.window, features, target=target)
        elif self.half_life is not None:
            model = Decay(self.half_life, features, target=target)
        else:
            model = Accumulator(features, target=target)
        options = {"per": self.per, "level": self.level, "error_ratio": self.error_ratio}
        options["method"] = None if self.method == "ols" else self.method
        model.options = {name: value for name, value in options.items() if value is not None}
        return model

    @cached_property
    def is_timed(self) -> bool:
        return bool(self.model().spec.timed)

    @cached_property
    def needs_seconds(self) -> bool:
        return self.is_timed or self.per is not None

    @cached_property
    def window_seconds(self) -> float:
        """Zero unless the model is a window by duration."""
        return self.model().spec.span / 1e9 if self.is_timed and self.window is not None else 0.0

    def fingerprint(self) -> dict[str, str]:
        """The options that decide what is in the sums, and so must not change while a state is kept."""
        options = {**asdict(replace(self.request, skip_bad=False)), "outliers": self.outliers}
        if self.window is not None or self.half_life is not None:
            span = self.model().spec.span
            length = f"{span / 1e9:.15g} s" if self.is_timed else f"{span:.15g} rows"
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
            if value is not None and value is not False and value != ()
        }
