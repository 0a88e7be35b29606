"""How a user's columns become those of a model: the numbers, their powers, seasons, then levels."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from streamfit._kernel.text.key_table import KeyTable
from streamfit.batch import Column, Floats
from streamfit.inference.season import power_columns, season_columns, wave_of
from streamfit.options.spec import Spec
from streamfit.texts import Texts, all_of
from streamfit.time import NANOSECONDS, SECOND

Levels = tuple[tuple[str, tuple[str, ...]], ...]
"""Each `C(column)` with its levels, sorted. The first has no term."""


class Design(NamedTuple):
    numbers: tuple[str, ...]
    powers: int
    """How many powers of the first number follow, from its square on."""
    waves: tuple[str, ...]
    levels: Levels
    clock: int | None
    """Which of the numbers is the time, if any is."""
    unit: float
    """The seconds in one unit of that time's coefficient."""

    @property
    def factors(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.levels)

    @property
    def seasons(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(wave.season for wave in map(wave_of, self.waves) if wave))

    def numeric(self, x: Sequence[Column]) -> list[Column]:
        """The model's columns, but for those of levels."""
        powers = power_columns(self.powers, x[0]) if self.powers else ()
        waves = season_columns(self.waves, x[self.clock or 0], self.unit) if self.waves else ()
        return [*x, *powers, *waves]

    def expanded(self, x: Sequence[Column], labels: Sequence[Texts] = ()) -> list[Column]:
        """The model's columns. A row whose level is empty or unknown is missing."""
        columns = self.numeric(x)
        for texts, (_, levels) in zip(labels, self.levels, strict=True):
            places = _places(texts, levels)
            columns += indicators(places, len(levels))[1:]
            if len(levels) == 1:
                columns[0] = columns[0]._replace(values=np.where(places < 0, math.nan, columns[0].values))
        return columns

    def unknown(self, labels: Sequence[Texts]) -> NDArray[np.bool_]:
        """The rows with a level that the fit has not seen."""
        pairs = zip(labels, self.levels, strict=True)
        found = [(_places(texts, levels) < 0) & (np.diff(texts.offsets) > 0) for texts, (_, levels) in pairs]
        return np.asarray(np.any(found, axis=0))


@lru_cache(maxsize=64)
def design_of(spec: Spec, times: tuple[bool, ...], levels: Levels) -> Design:
    names = spec.names
    made = {level_term(name, level) for name, known in levels for level in known}
    waves = tuple(name for name in names[1:] if wave_of(name))
    powers = [name for k, name in enumerate(names[1:], 2) if name == f"{names[0]}^{k}" and (waves or levels)]
    numbers = tuple(name for name in names if name not in made.union(waves, powers))
    if any(times):
        return Design(numbers, len(powers), waves, levels, times.index(True), 1.0)
    unit = NANOSECONDS[spec.x_unit or "s"] / SECOND
    return Design(numbers, len(powers), waves, levels, spec.clock if spec.x_unit else None, unit)


def level_term(factor: str, level: str) -> str:
    return f"{factor}={level}"


def levels_in(texts: Texts) -> tuple[list[str], NDArray[np.int32]]:
    """The distinct cells as levels, and the place of each row among them."""
    table = KeyTable()
    codes = texts.numbered(table)
    return list(map(_level, all_of(table).strings())), codes


def in_order(levels: Iterable[str]) -> tuple[str, ...]:
    """Numbers by size, and then words as Python sorts them."""
    return tuple(sorted(levels, key=lambda level: (_number(level), level)))


def indicators(places: NDArray[np.intp], count: int) -> list[Column]:
    """A column for each place: 1 in its rows, 0 in the others, and NaN where the place is negative."""
    table: Floats = np.zeros((count, len(places)))
    if count:
        table[places, np.arange(len(places))] = 1
        table[:, places < 0] = math.nan
    return list(map(Column, table))


def placed(found: Sequence[str], codes: NDArray[np.int32], known: Mapping[str, int]) -> NDArray[np.intp]:
    return np.array([known.get(level, -1) for level in found], np.intp)[codes]


def _places(texts: Texts, levels: Sequence[str]) -> NDArray[np.intp]:
    return placed(*levels_in(texts), {level: place for place, level in enumerate(levels) if level})


def _level(cell: str) -> str:
    """One level for 7 and 7.0, as a program that meets a missing value writes its whole numbers."""
    whole, point, rest = cell.partition(".")
    is_whole = point and not rest.strip("0") and whole.removeprefix("-").isdecimal()
    return whole if is_whole else normalize("NFC", cell)


def _number(level: str) -> float:
    try:
        return math.inf if math.isnan(value := float(level)) else value
    except ValueError:
        return math.inf
