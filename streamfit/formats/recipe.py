"""From the wanted columns of a keyed or typed input to numbers, by the cell rules of delimited text."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamfit.batch import Column
from streamfit.formats.choice import SPARED, Choice
from streamfit.formats.decoder import Decoded
from streamfit.formats.detect.rules import infer_rule
from streamfit.formats.prepare import outside
from streamfit.formats.text.cells import CellReader, Rule
from streamfit.keys import Keys
from streamfit.limits import MAX_MAGNITUDE, MAX_WEIGHT
from streamfit.options.reading import Reading
from streamfit.texts import Texts
from streamfit.time import stated_unit, unit_in_name

Mask = NDArray[np.bool_]
SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Recipe:
    """For each of `choice.numbers`, the rule that reads its text or, if it is typed, whether it is a time."""

    choice: Choice
    rules: tuple[Rule | bool, ...]

    @property
    def x_names(self) -> tuple[str, ...]:
        return tuple(pick.name for pick in self.choice.x)

    @property
    def y_name(self) -> str:
        return self.choice.y.name

    @property
    def y_names(self) -> tuple[str, ...]:
        return tuple(pick.name for pick in self.choice.ys)

    @property
    def by_names(self) -> tuple[str, ...]:
        return tuple(pick.name for pick in self.choice.by)

    @property
    def times(self) -> tuple[bool, ...]:
        return self.choice.x_times([r if isinstance(r, bool) else r.is_time for r in self.rules])

    def unit(self, place: int, given: str | None) -> str | None:
        """That in which one of `choice.numbers` counts time, if it is no time column and anything says so."""
        rule = self.rules[place]
        if rule is True or (isinstance(rule, Rule) and rule.is_time):
            return None
        if isinstance(rule, Rule) and rule.kind == "clock":
            return "s"
        marked = unit_in_name(f"({rule.suffix})") if isinstance(rule, Rule) else None
        return (
            (given if place == self.choice.clock else None)
            or marked
            or stated_unit(self.choice.numbers[place].name, isinstance(rule, Rule) and rule.is_huge)
        )

    @property
    def order_is_open(self) -> bool:
        return any(rule.order_is_open for rule in self._text_rules)

    @property
    def date_order(self) -> str | None:
        return next((rule.date_order for rule in self._text_rules if rule.date_order), None)

    @property
    def needs_order(self) -> bool:
        return any(rule.needs_order for rule in self._text_rules)

    def describe(self) -> str:
        """What was guessed about the text, each piece after a comma."""
        return "".join(f", {text}" for text in dict.fromkeys(r.describe() for r in self._text_rules) if text)

    @property
    def _text_rules(self) -> list[Rule]:
        return [rule for rule in self.rules if isinstance(rule, Rule)]


def learn_recipe(
    choice: Choice,
    requests: Sequence[Reading | bool],
    chunks: Iterable[Sequence[Texts | Column]],
    whole: bool,
) -> Recipe:
    """Reads on until each column of text has shown a value and its dates have shown their order.

    `requests` has the options for each column of text, and is as `Recipe.rules` for the typed ones.
    `whole` says that the chunks run to the end of the input.
    """

    def infer(place: int, request: Reading, sample: list[str]) -> Rule:
        pick = choice.numbers[place]
        clock = place == choice.clock or pick.name == "time"
        return infer_rule(sample, request, name=pick.name, clock=clock, joined=len(pick.positions) > 1)

    unsettled = {place: request for place, request in enumerate(requests) if isinstance(request, Reading)}
    rules: dict[int, Rule] = {}
    wordy: dict[int, list[str]] = {}
    for chunk in chunks if unsettled else ():
        for place, request in list(unsettled.items()):
            texts = chunk[place]
            assert isinstance(texts, Texts)
            if place not in rules:
                sample = texts.filled(SAMPLE_ROWS)
                if not any(character.isdigit() for text in sample for character in text):
                    wordy[place] = wordy.get(place) or sample
                    continue
                rules[place] = infer(place, request, sample)
            if rules[place].order_is_open:
                rules[place] = rules[place].narrowed(texts.filled())
            if not rules[place].order_is_open:
                del unsettled[place]
        if not unsettled:
            break
    for place, request in unsettled.items():
        rules[place] = (
            rules[place].narrowed([], last=whole)
            if place in rules
            else infer(place, request, wordy.get(place, []))
        )
    return Recipe(choice, tuple(r if isinstance(r, bool) else rules[i] for i, r in enumerate(requests)))


class Assembler:
    """Follows a recipe. One for each thread."""

    def __init__(self, recipe: Recipe, live: bool = False) -> None:
        self._choice = recipe.choice
        self._readers = [None if isinstance(rule, bool) else CellReader(rule, live) for rule in recipe.rules]
        self.keys = Keys(max(len(recipe.choice.by), 1))
        self.checks_range = True
        """Without, a model has to refuse the numbers that are too large. That saves a pass."""
        self.spared: Mask | None = None
        """Those of the last bad rows that some y can still use."""

    def assemble(
        self, sources: Sequence[Texts | Column], codes: NDArray[np.int32] | None, labels: Sequence[Texts]
    ) -> tuple[Decoded, Mask | None, Callable[[int], str]]:
        """Gives all rows, which of them are bad, and a function that says why one is."""
        choice = self._choice
        columns: list[Column] = []
        faults: list[tuple[Mask, int, str]] = []
        for place, (reader, source) in enumerate(zip(self._readers, sources, strict=True)):
            if isinstance(source, Column):
                column = source
            else:
                assert reader is not None
                column, malformed = reader.read_buffer(source, codes)
                if malformed is not None:
                    faults.append((malformed, place, f"not a {'time' if column.is_time else 'number'}"))
            if place == choice.weight_place:
                beyond = outside(column, 0, MAX_WEIGHT)
                reason = f"not a weight, from 0 to {MAX_WEIGHT:g}"
            else:
                beyond = outside(column, -MAX_MAGNITUDE, MAX_MAGNITUDE) if self.checks_range else None
                reason = f"beyond the supported range of ±{MAX_MAGNITUDE:g}"
            if beyond is not None:
                faults.append((beyond, place, reason))
                column = column._replace(values=np.where(beyond, np.nan, column.values))
            columns.append(column)
        bad = np.any([mask for mask, _, _ in faults], axis=0) if faults else None
        self.spared = None
        if bad is not None and choice.spared:
            self.spared = bad & ~np.any([m for m, place, _ in faults if place not in choice.spared], axis=0)

        def explain(row: int) -> str:
            place, reason = next((place, reason) for mask, place, reason in faults if mask[row])
            source, is_spared = sources[place], self.spared is not None and bool(self.spared[row])
            text = source.at(row)[:80] if isinstance(source, Texts) else float(source.values[row])
            return f"column {choice.numbers[place].name!r}: {text!r} is {reason}{SPARED * is_spared}"

        return Decoded(columns, codes, self.keys, labels), bad, explain
