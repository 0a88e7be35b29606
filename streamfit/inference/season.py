"""A repeating cycle as further columns: the sine and cosine of its first few harmonics.

Their names say all there is to know of them, so any model that has such columns is a seasonal one.
"""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamfit._kernel.columns.waves import powers, waves
from streamfit.batch import Column, Floats
from streamfit.options.modelling import period_of
from streamfit.time import SECOND

HARMONICS = 4
_NAME = re.compile(r"season_(.+)_(sin|cos)([1-9])")
_WEEK = 7 * 86400 * SECOND


class Wave(NamedTuple):
    season: str
    is_cosine: bool
    harmonic: int

    @property
    def period(self) -> float:
        """That of the whole cycle, in nanoseconds."""
        return period_of(self.season)


def season_names(seasons: Iterable[str], harmonics: int = HARMONICS) -> tuple[str, ...]:
    """The names of the columns, which follow those of x. A wave that two seasons share is there once."""
    named: dict[float, tuple[str, int]] = {}
    for season in sorted(seasons, key=period_of):
        period = period_of(season)
        # Daily readings cannot tell a week's fourth harmonic from its third.
        for harmonic in range(1, min(harmonics, 3 if period == _WEEK else 9) + 1):
            named.setdefault(period / harmonic, (season, harmonic))
    return tuple(f"season_{season}_{part}{k}" for season, k in named.values() for part in ("sin", "cos"))


@lru_cache(maxsize=4096)
def wave_of(name: str) -> Wave | None:
    found = _NAME.fullmatch(name)
    return Wave(found[1], found[2] == "cos", int(found[3])) if found else None


def season_columns(names: Sequence[str], time: Column, unit: float = 1.0) -> list[Column]:
    """`unit` is the seconds in one unit of a time that is plain numbers. Every cycle begins at time zero."""
    wanted = [wave for wave in map(wave_of, names) if wave]
    values, low = _halves(time)
    tables = {}
    for wave in sorted(wanted, key=lambda wave: -wave.harmonic):
        if wave.season not in tables:
            table = tables[wave.season] = np.empty((2 * wave.harmonic, len(values)))
            waves(values, low, wave.period / (1 if time.is_time else unit * SECOND), table)
    return [Column(tables[wave.season][2 * wave.harmonic - 2 + wave.is_cosine]) for wave in wanted]


def power_columns(count: int, x: Column) -> list[Column]:
    """The square and further powers, of a time in seconds. A model's own degree takes no other column."""
    table = np.empty((count, 2, len(x.values)))
    powers(*_halves(x), SECOND if x.is_time else 1.0, table)
    return [Column(*halves) for halves in table]


def _halves(column: Column) -> tuple[Floats, Floats]:
    values = np.ascontiguousarray(column.values, np.float64)
    return values, values[:0] if column.low is None else np.ascontiguousarray(column.low)


def periods(names: Sequence[str]) -> tuple[float, float]:
    """The shortest wave and the longest cycle among these columns, in seconds."""
    found = [wave for wave in map(wave_of, names) if wave]
    shortest = min((wave.period / wave.harmonic for wave in found), default=math.nan)
    return shortest / SECOND, max((wave.period for wave in found), default=math.nan) / SECOND
