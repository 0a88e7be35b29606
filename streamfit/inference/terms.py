"""A coefficient and what Student's t says of it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

SECONDS_PER = {"second": 1.0, "minute": 60.0, "hour": 3600.0, "day": 86400.0, "year": 365.25 * 86400}


@cache
def special() -> Any:
    """Imported on first use, since that takes longer than most fits."""
    return import_module("scipy.special")


@lru_cache(maxsize=4096)
def critical_t(dof: float, level: float) -> float:
    """How many standard errors an interval reaches to each side."""
    return -float(special().stdtrit(dof, (1 - level) / 2)) if dof > 0 else math.nan


def ratio(top: float, bottom: float) -> float:
    """Division as IEEE defines it: infinite or NaN instead of an exception."""
    return top / bottom if bottom else top * math.inf


@dataclass(frozen=True, slots=True)
class Term:
    name: str
    estimate: float
    stderr: float
    dof: float
    level: float

    @property
    def t(self) -> float:
        return ratio(self.estimate, self.stderr)

    @property
    def p(self) -> float:
        """The chance of an estimate this far from zero if the true value were zero."""
        return 2 * float(special().stdtr(self.dof, -abs(self.t))) if self.dof > 0 else math.nan

    @property
    def low(self) -> float:
        return self.estimate - critical_t(self.dof, self.level) * self.stderr

    @property
    def high(self) -> float:
        return self.estimate + critical_t(self.dof, self.level) * self.stderr


def make_terms(
    names: Iterable[str], estimates: Iterable[float], stderrs: Iterable[float], dof: float, level: float
) -> tuple[Term, ...]:
    return tuple(
        Term(name, float(estimate), float(stderr), dof, level)
        for name, estimate, stderr in zip(names, estimates, stderrs, strict=True)
    )
