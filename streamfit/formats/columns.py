"""Matches the columns that a user names to those that an input has."""

import difflib
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from streamfit.errors import UsageError
from streamfit.options import Reading

_MOST_LISTED = 60


class UnknownColumnError(UsageError):
    """The input has no such column, or several."""


class Pick(NamedTuple):
    """One wanted column. A time spread over several columns has several positions, counted from 0."""

    name: str
    positions: tuple[int, ...]


class Choice(NamedTuple):
    x: tuple[Pick, ...]
    y: Pick
    weight: Pick | None = None
    by: tuple[Pick, ...] = ()
    extra: tuple[Pick, ...] = ()

    @property
    def numbers(self) -> tuple[Pick, ...]:
        """All but the groups, in the order x, y, weight, extra."""
        return (*self.x, self.y, *([self.weight] if self.weight else []), *self.extra)

    @property
    def positions(self) -> list[int]:
        return sorted({position for pick in (*self.numbers, *self.by) for position in pick.positions})


def fold(name: str) -> str:
    """The form in which names are compared: without case, spacing or Unicode variants."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def choose(request: Reading, names: Sequence[str]) -> Choice:
    """Finds all that `request` asks for. `names` has an entry for each column, empty where it has no name."""
    x = tuple(find(wanted, names) for wanted in request.x)
    y = None if request.y is None else find(request.y, names)
    weight = None if request.weight is None else find(request.weight, names)
    by = tuple(find(wanted, names) for wanted in request.by)
    extra = tuple(find(wanted, names) for wanted in request.extra)
    for pick in by:
        if len(pick.positions) > 1:
            raise UsageError(f"to group by several columns, repeat --by in place of {pick.name!r}")
    taken = {position for pick in (*x, y, weight, *by, *extra) if pick for position in pick.positions}
    left = [_pick(names, [position]) for position in range(len(names)) if position not in taken]
    if x and y:
        return Choice(x, y, weight, (*by, *left) if request.keep_others else by, extra)
    unnamed = [option for option, given in (("-x", x), ("-y", y)) if not given]
    if len(left) != len(unnamed):
        raise UnknownColumnError(f"say which columns to fit, with {' and '.join(unnamed)}. {_listing(names)}")
    return Choice(x or (left[0],), y or left[-1], weight, by, extra)


def find(wanted: str, names: Sequence[str]) -> Pick:
    """The column that `wanted` means: a name, else a position from 1, else several of those joined by `+`."""
    whole = _position(wanted, names)
    if whole is not None:
        return _pick(names, [whole])
    positions = []
    for piece in wanted.split("+"):
        position = _position(piece, names)
        if position is None:
            folded = {fold(name): name for name in names if name}
            close = [name for name in folded if fold(piece) and name.startswith(fold(piece))]
            close = close or difflib.get_close_matches(fold(piece), folded, 1)
            hint = f" (did you mean {folded[close[0]]!r}?)" if close else ""
            raise UnknownColumnError(f"there is no column {piece.strip()!r}{hint}. {_listing(names)}")
        positions.append(position)
    return _pick(names, positions)


def _position(wanted: str, names: Sequence[str]) -> int | None:
    # The exact spelling comes first, since `MM` and `mm` may be month and minute.
    for form in (str, str.strip, fold):
        matches = [position for position, name in enumerate(names) if name and form(name) == form(wanted)]
        if len(matches) > 1:
            places = " and ".join(str(position + 1) for position in matches)
            raise UnknownColumnError(
                f"columns {places} are all called {wanted!r}: choose one by its position"
            )
        if matches:
            return matches[0]
    digits = wanted.strip()
    if digits.isdecimal() and len(digits) < 10 and 1 <= int(digits) <= len(names):
        return int(digits) - 1
    return None


def _pick(names: Sequence[str], positions: list[int]) -> Pick:
    return Pick("+".join(names[p].strip() or f"column {p + 1}" for p in positions), tuple(positions))


def _listing(names: Sequence[str]) -> str:
    if not any(names):
        return (
            f"The input has {len(names)} column{'s' * (len(names) != 1)} and no names: use positions, from 1"
        )
    shown = [repr(name.strip()) if name else f"{place} (no name)" for place, name in enumerate(names, 1)]
    more = f" and {len(shown) - _MOST_LISTED} more" if len(shown) > _MOST_LISTED else ""
    return f"The columns are {', '.join(shown[:_MOST_LISTED])}{more}"
