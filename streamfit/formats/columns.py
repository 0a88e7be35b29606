"""Matches the columns that a user names to those that an input has, and picks x and y if not named."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from streamfit.errors import UsageError
from streamfit.options.reading import Reading
from streamfit.time import is_time_name

_MOST_LISTED = 60
TIME = "time"
"""The name in `Choice.named` of the time of each row, which comes last there."""


class UnknownColumnError(UsageError):
    """The input has no such column, or several."""


class OtherRecord(UnknownColumnError):
    """Keyed lines without the fields asked for, such as a device's status."""


class Pick(NamedTuple):
    """One wanted column. A time spread over several columns has several positions, counted from 0."""

    name: str
    positions: tuple[int, ...]


class Choice(NamedTuple):
    x: tuple[Pick, ...]
    y: Pick
    weight: Pick | None = None
    by: tuple[Pick, ...] = ()
    named: tuple[tuple[str, Pick], ...] = ()
    labels: tuple[tuple[str, Pick], ...] = ()

    @property
    def numbers(self) -> tuple[Pick, ...]:
        """In the order x, y, weight, named."""
        return (*self.x, self.y, *([self.weight] if self.weight else []), *(pick for _, pick in self.named))

    @property
    def texts(self) -> tuple[Pick, ...]:
        """The groups, then the labels."""
        return (*self.by, *(pick for _, pick in self.labels))

    @property
    def clock(self) -> int | None:
        """The place among `numbers` of the column that `time_unit` speaks of."""
        if self.named and self.named[-1][0] == TIME:
            return len(self.numbers) - 1
        return 0 if self.x else None

    @property
    def positions(self) -> list[int]:
        return sorted({position for pick in (*self.numbers, *self.texts) for position in pick.positions})

    def changed(self, change: Callable[[Pick], Pick]) -> "Choice":
        return Choice(
            tuple(map(change, self.x)),
            change(self.y),
            self.weight and change(self.weight),
            tuple(map(change, self.by)),
            *(tuple((name, change(pick)) for name, pick in picks) for picks in (self.named, self.labels)),
        )


class Heading(NamedTuple):
    """What is known of an input's columns before any is chosen."""

    names: Sequence[str]
    """Empty for a column that has none."""
    kinds: Sequence[str] = ()
    """Each "number", "time", "text" or, if unknown, empty."""
    examples: Sequence[str] = ()
    is_keyed: bool = False
    """Whether each field carries its name, so that their order means little."""

    def kind(self, position: int) -> str:
        return self.kinds[position] if self.kinds else ""


def fold(name: str) -> str:
    """The form in which names are compared: without case, spacing or Unicode variants."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def choose(request: Reading, heading: Heading, live: bool = False) -> Choice:
    """Finds all that `request` asks for. Unless named, x is the time, else the first of two columns.

    A file must leave no column over. A `live` feed may, and it may lack an x, as it has a time of arrival.
    """
    names = heading.names
    x = tuple(find(wanted, names) for wanted in request.x)
    y = None if request.y is None else find(request.y, names)
    weight = None if request.weight is None else find(request.weight, names)
    by = tuple(find(wanted, names) for wanted in request.by)
    timed = [] if request.time is None else [(TIME, request.time)]
    named = tuple((name, find(wanted, names)) for name, wanted in (*request.named, *timed))
    labels = tuple((name, find(wanted, names)) for name, wanted in request.labels)
    for pick in by:
        if len(pick.positions) > 1:
            raise UsageError(f"to group by several columns, repeat --by in place of {pick.name!r}")
    taken = {position for wanted in request.columns for position in find(wanted, names).positions}
    free = [position for position in range(len(names)) if position not in taken]
    if not (x and y):
        unnamed = " and ".join(option for option, given in (("-x", x), ("-y", y)) if not given)
        guessed = [] if x else _guess_x(heading, free, y, live)
        x = x or (_pick(names, guessed),) * bool(guessed)
        free = [position for position in free if position not in guessed]
        if not live and (not x or len(free) != (y is None)):
            raise UnknownColumnError(f"say which columns to fit, with {unnamed}. {_listing(names)}")
        if y is None:
            free.remove(position := _guess_y(heading, free) if live else free[0])
            y = _pick(names, [position])
    others = [_pick(names, [position]) for position in free if request.keep_others]
    return Choice(x, y, weight, by, named, (*labels, *((pick.name, pick) for pick in others)))


def time_among(heading: Heading, positions: Sequence[int]) -> list[int]:
    """The column that tells the time, or the two that hold its date and its time of day, or none."""
    dates = [position for position in positions if heading.kind(position) == "time"]
    examples = [heading.examples[position] for position in dates] if heading.examples else []
    if not heading.is_keyed and [":" in example for example in examples] == [False, True]:
        return dates
    called = [p for p in positions if heading.kind(p) != "text" and is_time_name(heading.names[p])]
    return (called or dates)[:1]


def _guess_x(heading: Heading, free: list[int], y: Pick | None, live: bool) -> list[int]:
    if time := time_among(heading, free):
        return time
    pair = sorted({*free, *(y.positions if y else ())})
    if not live:
        return free[:1]
    is_pair = not heading.is_keyed and len(pair) == 2 and pair[0] in free
    is_x = is_pair and heading.kind(pair[0]) == "number" and (y or heading.kind(pair[1]) != "text")
    return pair[:1] if is_x else []


def _guess_y(heading: Heading, free: list[int]) -> int:
    names = heading.names
    if len(free) > 1:
        free = [position for position in free if heading.kind(position) != "time"] or free
    # Without names, a number among words may as well be part of a sentence.
    may_pick = len(free) > 1 and (any(names) or list(heading.kinds) == ["number", "text"])
    numbers = [position for position in free if heading.kind(position) == "number"] if may_pick else free
    if heading.is_keyed and not any(heading.kind(position) == "number" for position in numbers):
        raise OtherRecord(f"there is no number among {', '.join(map(repr, names[:20]))}")
    if not numbers:
        raise UnknownColumnError("there is no column left to be y")
    if len(numbers) > 1:
        choices = ", ".join(repr(names[p]) if names[p] else str(p + 1) for p in numbers[:30])
        raise UnknownColumnError(f"say which column to fit, with -y: one of {choices}")
    return numbers[0]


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


def as_asked(name: str) -> str:
    """What to ask for to get the pick of this name. A column without a name is called "column 3"."""
    return "+".join(re.sub(r"^column (\d+)$", r"\1", part) for part in name.split("+"))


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
