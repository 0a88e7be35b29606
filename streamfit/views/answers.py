"""Predictions and readings backwards, in words and as records."""

import math
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from streamfit.batch import Column
from streamfit.inference.fit import Fit
from streamfit.terminal import printable
from streamfit.time import SECOND
from streamfit.views.report import moment, number


class Moment(float):
    """Unix seconds, shown as a date."""


class Answer(NamedTuple):
    """A point on a fit. The interval is that of y, or of x where the fit was read backwards."""

    fit: Fit
    x: Mapping[str, float | str]
    y: tuple[str, float]
    """Its name and its value."""
    low: float
    high: float
    extrapolated: bool
    is_backwards: bool = False

    @property
    def _found(self) -> Any:
        return next(iter(self.x.values())) if self.is_backwards else self.y[1]

    @property
    def status(self) -> str:
        if math.isfinite(self._found):
            return "ok"
        if self.fit.status != "ok":
            return self.fit.status
        if self.fit.design.waves:
            return "the fit does not reach this value after the last reading"
        return "the fit never reaches this value"

    def to_dict(self) -> dict[str, Any]:
        x = [value if isinstance(value, str) else _finite(value) for value in self.x.values()]
        return {
            "group": self.fit.group,
            "status": self.status,
            "x": x if len(x) > 1 else x[0],
            "y" if self.is_backwards else "prediction": _finite(self.y[1]),
            "low": _finite(self.low),
            "high": _finite(self.high),
            "level": self.fit.level,
            "extrapolated": self.extrapolated,
        } | ({"target": self.fit.target} if self.fit.subject.provenance.has_y_key else {})

    def __str__(self) -> str:
        fit = self.fit
        x = ", ".join(f"{name} = {_spelled(value)}" for name, value in self.x.items() if value == value)
        y = f"{self.y[0]} = {number(self.y[1])}"
        given, found = (y, x) if self.is_backwards else (x, y)
        spell = moment if isinstance(self._found, Moment) else number
        group = ", ".join(f"{name} {value}" for name, value in fit.group.items())
        opening = f"{group}: at {given}" if group else f"At {given}"
        if self.status != "ok":
            return printable(f"{opening}: {self.status}")
        if math.isnan(self.low):
            interval = "too few rows for an interval"
        else:
            ends = [spell(end) if math.isfinite(end) else "unbounded" for end in (self.low, self.high)]
            interval = f"{fit.level * 100:g}% interval {' to '.join(dict.fromkeys(ends))}"
        ranges = [
            f"{name} {' to '.join(map(moment if is_time else number, ends))}"
            for name, is_time, ends in zip(fit.design.numbers, fit.times, fit.ranges, strict=False)
        ]
        warning = f"\n  Extrapolated: the data cover {printable(', '.join(ranges))}." * self.extrapolated
        return printable(f"{opening}: {found} ({interval})") + warning


def write_records(columns: Mapping[str, Any]) -> None:
    """Prints the rows that a table writer would take as JSON Lines. Times are Unix seconds."""

    from streamfit.views.lines import json_lines

    def plain(column: Any) -> Any:
        if isinstance(column, Column):
            return column.values / (SECOND if column.is_time else 1)
        return column.astype(bool) if getattr(column, "dtype", None) == "int8" else column

    record = {name: plain(column) for name, column in columns.items()}
    sys.stdout.buffer.write(json_lines(record, len(record[next(reversed(record))])))


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _spelled(value: float | str) -> str:
    return value if isinstance(value, str) else moment(value) if isinstance(value, Moment) else number(value)
