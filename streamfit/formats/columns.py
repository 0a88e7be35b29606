"""Matches the columns that a user names to those that an input has, and picks x and y if not named."""

import fnmatch
import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from streamfit.errors import UsageError
from streamfit.expressions.syntax import Syntax, closest, names_in, with_back_quotes
from streamfit.formats.choice import TIME
from streamfit.formats.choice import Choice as Choice
from streamfit.formats.choice import Pick as Pick
from streamfit.formats.text.zones import find_zone
from streamfit.options.reading import Reading
from streamfit.time import is_clock_name, is_time_name, unit_in_name, unix_unit

if TYPE_CHECKING:
    from streamfit.expressions.translate import Operand

_MOST_LISTED = 60
_FACTOR = re.compile(r"\s*C\s*\((.+)\)\s*", re.DOTALL)
_PART_OF_A_DATE = re.compile(r"#?(y+|yr|year|mo|mm|month|dd|day|doy|hh(mm)?|hr|hour)|.*(date|time).*")


class UnknownColumnError(UsageError):
    """The input has no such column, or several."""


class OtherRecord(UnknownColumnError):
    """Keyed lines without the fields asked for, such as a device's status."""


class Heading(NamedTuple):
    """What is known of an input's columns before any is chosen."""

    names: Sequence[str]
    """Empty for a column that has none."""
    kinds: Sequence[str] = ()
    """Each "number", "time", "text" or, if unknown, empty. "string" is text that may spell a number."""
    examples: Sequence[str] = ()
    is_keyed: bool = False
    """Whether each field carries its name, so that their order means little."""
    zones: Sequence[str | None] = ()
    """That of each column, where its type has one."""

    def kind(self, position: int) -> str:
        return self.kinds[position] if self.kinds else ""


def fold(name: str) -> str:
    """The form in which names are compared: without case, spacing or Unicode variants."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def choose(request: Reading, heading: Heading, live: bool = False) -> Choice:
    """Finds all that `request` asks for. Unless named, x is the time, else the first of two columns.

    A file must leave no column over. A `live` feed may, and it may lack an x, as it has a time of arrival.
    """
    if request.may_lack:
        return _choose_what_is_there(request, heading)
    names, finder = heading.names, _Finder(heading, request)
    inner = [_factor(wanted, names) for wanted in request.x]
    x = tuple(finder.pick(w, may_join=True) for w, text in zip(request.x, inner, strict=True) if not text)
    factors = tuple(finder.pick(text, may_join=True) for text in inner if text)
    weight = None if request.weight is None else replace(finder.pick(request.weight), use="weight")
    by = tuple(map(finder.group, request.by))
    named = tuple((name, finder.pick(wanted)) for name, wanted in request.named)
    if request.time is not None:
        named += ((TIME, replace(find(request.time, names), use=TIME)),)
    labels = tuple((name, finder.pick(wanted)) for name, wanted in request.labels)
    where = None if request.where is None else finder.term(request.where, "filter")
    for pick in by:
        if len(pick.positions) > 1:
            raise UsageError(f"to group by several columns, repeat --by in place of {pick.name!r}")

    picks = [*x, *factors, *filter(None, [weight]), *by, *(pick for _, pick in (*named, *labels))]
    taken = {position for pick in picks for position in pick.sources}
    # The column of a filter's text is never x or y. That of its numbers may well be.
    taken |= {p for one, is_text in (where.reads if where else ()) if is_text for p in one.positions}
    ys, has_many_y = finder.ys(request.y, taken)
    taken |= {position for pick in ys for position in pick.sources}
    free = [position for position in range(len(names)) if position not in taken]
    if not (request.x and ys):
        unnamed = " and ".join(option for option, given in (("-x", request.x), ("-y", ys)) if not given)
        guessed = [] if request.x else _guess_x(heading, free, ys[0] if ys else None, live)
        x = x or (_pick(names, guessed),) * bool(guessed)
        free = [position for position in free if position not in guessed]
        if where and len(free) > (not ys):
            free = [position for position in free if position not in where.sources] or free * (not ys)
        if not live and (not (x or factors) or len(free) != (not ys)):
            raise UnknownColumnError(f"say which columns to fit, with {unnamed}. {_listing(names)}")
        ys = ys or [_pick(names, [_guess_y(heading, free) if live else free[0]])]
    if request.needs_time and request.time is None and not any(_may_be_clock(heading, pick) for pick in x):
        spare = [position for position in range(len(names)) if position not in ys[0].sources]
        if (clock := time_among(heading, spare)) and not (
            request.time_unit and heading.kind(clock[0]) == "time"
        ):
            named += ((TIME, replace(_pick(names, clock), use=TIME)),)
    is_timed = bool(named) and named[-1][0] == TIME
    if request.keep_others:
        shown = {position for pick in (*picks, *x, *ys) for position in pick.positions}
        others = (_pick(names, [position]) for position in range(len(names)) if position not in shown)
        labels += tuple((pick.name, pick) for pick in others)
    if x and not x[0].term and unix_unit(request.time_unit) and not is_timed:
        x = (replace(x[0], use=TIME), *x[1:])  # an expression sees its numbers as they stand in the input
    is_stopwatch = is_timed and heading.kind(named[-1][1].positions[0]) == "time"
    unit = "s" if is_stopwatch else request.time_unit
    roles = x, ys[0], weight, by, named, labels, tuple(ys[1:]), factors, where
    return Choice(*roles, has_many_y, unit, skips_bad=request.skip_bad, is_live=live)


def _choose_what_is_there(request: Reading, heading: Heading) -> Choice:
    def lacks(role: str, wanted: str | None) -> bool:
        try:
            if role in may_lack and wanted:
                needed(wanted, heading.names)
        except UnknownColumnError:
            return True
        return False

    may_lack, request = request.may_lack, replace(request, may_lack=())
    if lacks("weight", request.weight):
        request = replace(request, weight=None)
    if lacks("y", request.y[0]):
        stand_in = next((text for text in request.x if not _factor(text, heading.names)), None)
        stand_in = stand_in or f"`{needed(request.x[0], heading.names)[0] + 1}` == ''"
        return replace(choose(replace(request, y=(stand_in,)), heading), outcome="no y")
    if lacks("x", request.x[0]):
        choice = choose(replace(request, x=request.y), heading)
        return replace(choice, x=(replace(choice.y, use=TIME),), outcome="no x")
    return choose(request, heading)


class _Finder:
    """Reads what a user typed as a name or a position, else as an expression, else as a glob."""

    def __init__(self, heading: Heading, request: Reading) -> None:
        self._heading, self._request = heading, request

    def pick(self, wanted: str, may_join: bool = False) -> Pick:
        names = self._heading.names
        try:
            found = find(wanted, names)
        except UnknownColumnError as error:
            if _is_meant_as_name(wanted, names):
                raise
            try:
                return self.term(wanted, "expression")
            except UsageError as reason:
                raise error if _is_misspelled(wanted, names) else UnknownColumnError(*reason.args) from None
        if len(found.positions) == 1 or (may_join and self._is_spread_time(wanted, found)):
            return found
        pieces = [f"`{piece.strip().replace('`', '``')}`" for piece in wanted.split("+")]
        return replace(self.term(" + ".join(pieces), "expression"), name=wanted.strip())

    def group(self, wanted: str) -> Pick:
        try:
            return find(wanted, self._heading.names)
        except UnknownColumnError:
            if not _positions_in(wanted, self._heading.names) or _is_misspelled(wanted, self._heading.names):
                raise
            self.pick(wanted)
        raise UnknownColumnError(
            f"groups and absorbed levels come from a column, and {wanted!r} is an expression. "
            f"In `fit`, -x 'C({wanted})' gives each of its values a term"
        )

    def term(self, text: str, noun: str) -> Pick:
        from streamfit.expressions.translate import translate

        zone = find_zone(self._request.timezone) if self._request.timezone else None
        try:
            term, operands = translate(text, noun, self._operand, zone)
        except UsageError:
            if (quoted := with_back_quotes(text, self._heading.names)) == text:
                raise
            term, operands = translate(quoted, noun, self._operand, zone)
        return Pick(term.text, (), term, operands)

    def ys(self, asked: Sequence[str], taken: Collection[int]) -> tuple[list[Pick], bool]:
        heading, found, has_glob = self._heading, [], False
        for wanted in asked:
            try:
                found.append(self.pick(wanted))
            except UnknownColumnError:
                matches = _matches(wanted, heading.names)
                usable = [p for p in matches if p not in taken and heading.kind(p) in ("number", "")]
                if not self._request.x:
                    usable = [p for p in usable if p not in time_among(heading, matches)]
                if not usable and (matches or re.search(r"^\*|\*$|\?", wanted)):
                    problem = f"no {'other ' * bool(matches)}column of numbers matches {wanted!r}"
                    raise UnknownColumnError(f"{problem}. {_listing(heading.names)}") from None
                if not usable:
                    raise
                found += [_pick(heading.names, [position]) for position in usable]
                has_glob = True
        return list(dict.fromkeys(found)), has_glob or len(asked) > 1

    def _operand(self, name: str) -> "Operand":
        from streamfit.expressions.translate import Operand

        heading, request = self._heading, self._request
        pick = find(name, heading.names)
        first, clock = pick.positions[0], request.time or next(iter(request.x), None)
        is_clock = clock is None or first in _positions_in(clock, heading.names)
        zone = None
        with suppress(UsageError):
            zone = find_zone(heading.zones[first] or "UTC") if heading.zones else None
        kind = "time" if len(pick.positions) > 1 else heading.kind(first)
        unit = (request.time_unit if is_clock else None) or unit_in_name(pick.name)
        return Operand(pick, kind, unix_unit(unit), zone)

    def _is_spread_time(self, wanted: str, pick: Pick) -> bool:
        """Date+Time and year+month+day are times, while a+b is a sum."""
        heading = self._heading
        if any(heading.kind(position) != "number" for position in pick.positions):
            return True
        if any(_PART_OF_A_DATE.fullmatch(fold(heading.names[position])) for position in pick.positions):
            return True
        cells = [heading.examples[position].strip() for position in pick.positions if heading.examples]
        has_year = any(re.fullmatch(r"(1[89]|2[01])\d\d([01]\d[0-3]\d)?", cell) for cell in cells)
        is_whole = has_year and all(map(str.isdecimal, cells)) and " +" not in wanted
        return is_whole or all(piece.strip().isdecimal() for piece in wanted.split("+"))


def needed(wanted: str, names: Sequence[str]) -> tuple[int, ...]:
    """The positions that a name, an expression or a glob uses."""
    try:
        return tuple(_Finder(Heading(names), Reading()).pick(_factor(wanted, names) or wanted).sources)
    except UnknownColumnError:
        if matches := _matches(wanted, names):
            return tuple(matches)
        raise


def check_filter(request: Reading) -> None:
    """Before any column is known, so an odd name has to have its back quotes."""
    if request.where is not None:
        Syntax(request.where, "filter", has_logic=True)


def mentioned(request: Reading) -> list[str]:
    """The names that stand inside its expressions."""
    texts = (*request.columns, *filter(None, [request.where]))
    return list(dict.fromkeys(name for text in texts for name in names_in(text)))


def _may_be_clock(heading: Heading, pick: Pick) -> bool:
    """An x called `hour` goes round and round, so a date beside it is the better clock."""
    from streamfit.expressions.calendar import PARTS

    is_named_so = is_clock_name(pick.name) and fold(pick.name) not in PARTS.keys() - {"year", "date"}
    return not pick.term and (is_named_so or any(heading.kind(p) == "time" for p in pick.positions))


def _factor(wanted: str, names: Sequence[str]) -> str | None:
    match = _FACTOR.fullmatch(wanted)
    if not match or _position(wanted, names) is not None or re.match(r"[^(]*\)", match[1]):
        return None
    return re.sub(r"^`([^`]*)`$", r"\1", match[1].strip())


def _matches(glob: str, names: Sequence[str]) -> list[int]:
    patterns = (fold(glob), fold(glob).replace("[", "[[]"))  # brackets often hold a unit
    return [p for p, name in enumerate(names) if any(fnmatch.fnmatchcase(fold(name), g) for g in patterns)]


def _positions_in(wanted: str, names: Sequence[str]) -> tuple[int, ...]:
    with suppress(UnknownColumnError):
        return find(wanted, names).positions
    return tuple(p for name in names_in(wanted) if (p := _position(name, names)) is not None)


def _is_meant_as_name(wanted: str, names: Sequence[str]) -> bool:
    return bool(re.fullmatch(r"[\w. ]*", wanted)) or fold(wanted) in map(fold, names)


def _is_misspelled(wanted: str, names: Sequence[str]) -> bool:
    """Whether what is no valid expression is more like an odd name, such as `Run Time (h)`."""
    odd = [fold(name) for name in names if not name.strip().isidentifier()]
    is_close = closest(fold(wanted), odd, 0.85)
    return bool(is_close or re.fullmatch(r"[\w. ]+( \([^()]*\)|\[.*\])|\w+(\+\w+)+", wanted.strip()))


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
    pair = sorted({*free, *(y.sources if y else ())})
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
            close = close or closest(fold(piece), folded)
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
