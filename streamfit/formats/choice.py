"""The columns of one input that a request uses: the role of each, and what a decoder has to read for them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from streamfit.errors import DataError

if TYPE_CHECKING:
    from streamfit.expressions.term import Term

TIME = "time"
"""The name in `Choice.named` of the time of each row, which comes last there."""
SPARED = ". The other y keep that row"
"""Ends the complaint about a cell in one of `Choice.spared`."""


@dataclass(frozen=True)
class Pick:
    """One wanted column. A time spread over several columns has several positions, counted from 0.

    One that is worked out from other columns has no position, but a term and its operands.
    """

    name: str
    positions: tuple[int, ...]
    term: "Term | None" = None
    operands: tuple["Pick", ...] = ()
    use: str = ""
    """Sets apart the readings of one column that follow different rules."""

    @property
    def reads(self) -> Iterator[tuple["Pick", bool]]:
        """Each operand, and whether it is read as text."""
        return zip(self.operands, self.term.reads_text if self.term else (), strict=True)

    @property
    def sources(self) -> list[int]:
        """The positions that it or its operands have."""
        return [position for pick in (self, *self.operands) for position in pick.positions]


@dataclass(frozen=True)
class Choice:
    x: tuple[Pick, ...]
    """Without the factors."""
    y: Pick
    weight: Pick | None = None
    by: tuple[Pick, ...] = ()
    named: tuple[tuple[str, Pick], ...] = ()
    labels: tuple[tuple[str, Pick], ...] = ()
    more_y: tuple[Pick, ...] = ()
    factors: tuple[Pick, ...] = ()
    """What stands inside each C()."""
    where: Pick | None = None
    has_many_y: bool = False
    """Several were asked for, though a glob may have matched only one."""
    time_unit: str | None = None
    """That of the time of each row, where it is plain numbers and its cells or an option say."""
    outcome: str = ""
    """Is "no x" or "no y" where the request allowed the input to lack it."""
    skips_bad: bool = False
    is_live: bool = False

    @property
    def ys(self) -> tuple[Pick, ...]:
        return (self.y, *self.more_y)

    @cached_property
    def numbers(self) -> tuple[Pick, ...]:
        """What a decoder reads as numbers: x, y, weight and named, then what the terms need besides."""
        plain = [pick for pick in self._number_roles if not pick.term]
        return (*plain, *self._operands(False, plain))

    @cached_property
    def texts(self) -> tuple[Pick, ...]:
        """What it reads as text: the groups, then what becomes `Decoded.labels`."""
        plain = [*dict.fromkeys(pick for pick in self._text_roles if not pick.term)]
        return (*self.by, *plain, *self._operands(True, plain))

    @cached_property
    def places(self) -> dict[Pick, int]:
        return {pick: place for place, pick in reversed([*enumerate(self.numbers)])}

    @cached_property
    def label_places(self) -> dict[Pick, int]:
        return {pick: place for place, pick in enumerate(self.texts[len(self.by) :])}

    def place_of(self, pick: Pick | None) -> int | None:
        """Among `numbers`. None for a term."""
        return self.places.get(pick) if pick else None

    @property
    def weight_place(self) -> int | None:
        return self.place_of(self.weight)

    @cached_property
    def clock(self) -> int | None:
        """The place among `numbers` of the column that `time_unit` speaks of."""
        if self.named and self.named[-1][0] == TIME:
            return self.place_of(self.named[-1][1])
        return self.place_of(self.x[0]) if self.x else None

    @cached_property
    def spared(self) -> list[int]:
        """The places among `numbers` that only some of several y need. A bad cell there is just missing."""
        if self.is_live or not (self.skips_bad and self.more_y):
            return []
        others = [*self.x, self.weight, self.where, *(pick for _, pick in self.named), *self._text_roles]
        shared = {one for pick in others if pick for one in (pick, *pick.operands)}
        shared |= set.intersection(*({y, *y.operands} for y in self.ys))
        return [place for place, pick in enumerate(self.numbers) if pick not in shared]

    @property
    def positions(self) -> list[int]:
        return sorted({position for pick in (*self.numbers, *self.texts) for position in pick.positions})

    @property
    def terms(self) -> dict[str, list[str]]:
        """What saved state keeps of each term, under its name: its text, and then the columns in it."""
        picks = [*self._number_roles, *self.factors]
        return {pick.name: [pick.term.text, *pick.term.names] for pick in picks if pick.term}

    def term_with(self, operand: Pick) -> str | None:
        """The first term or filter that reads this column as numbers."""
        return next((pick.name for pick in self._all_roles if (operand, False) in pick.reads), None)

    def is_time(self, pick: Pick, times: Sequence[bool]) -> bool:
        """`times` says which of `numbers` are."""
        if not pick.term:
            return times[self.places[pick]]
        return pick.term.is_time([not is_text and times[self.places[one]] for one, is_text in pick.reads])

    def x_times(self, times: Sequence[bool]) -> tuple[bool, ...]:
        if self.weight and self.is_time(self.weight, times):
            raise DataError(f"column {self.weight.name!r} holds times, which cannot be weights")
        return tuple(self.is_time(pick, times) for pick in self.x)

    def changed(self, change: Callable[[Pick], Pick]) -> "Choice":
        """Changes every pick that has positions."""

        def each(pick: Pick) -> Pick:
            if pick.term:
                return replace(pick, operands=tuple(map(each, pick.operands)))
            return replace(change(pick), use=pick.use)

        return replace(
            self,
            x=tuple(map(each, self.x)),
            y=each(self.y),
            weight=self.weight and each(self.weight),
            by=tuple(map(each, self.by)),
            named=tuple((name, each(pick)) for name, pick in self.named),
            labels=tuple((name, each(pick)) for name, pick in self.labels),
            more_y=tuple(map(each, self.more_y)),
            factors=tuple(map(each, self.factors)),
            where=self.where and each(self.where),
        )

    @property
    def _number_roles(self) -> list[Pick]:
        return [*self.x, *self.ys, *filter(None, [self.weight]), *(pick for _, pick in self.named)]

    @property
    def _text_roles(self) -> list[Pick]:
        return [*(pick for _, pick in self.labels), *self.factors]

    @property
    def _all_roles(self) -> list[Pick]:
        return [*self._number_roles, *self._text_roles, *filter(None, [self.where])]

    def _operands(self, as_text: bool, known: Sequence[Pick]) -> list[Pick]:
        read = dict.fromkeys(
            one for pick in self._all_roles for one, is_text in pick.reads if is_text == as_text
        )
        return [one for one in read if one not in known]
