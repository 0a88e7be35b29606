"""Settles once, before the pass, what each input is and how its columns are read."""

import itertools
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from streamfit.engine.inputs import Understood, understand, understand_table
from streamfit.engine.lookalikes import Lookalikes
from streamfit.engine.parts import Bundle, Part, TextPart, naming
from streamfit.errors import DataError, StreamfitError, UsageError
from streamfit.formats.choice import Pick
from streamfit.formats.columns import fold
from streamfit.formats.detect.layout import SAMPLE_BYTES, NoRowsYet
from streamfit.formats.text.cells import Rule
from streamfit.options.reading import Reading
from streamfit.sources.compression import Compressed, head_of, unpacked
from streamfit.sources.files import Input, RemoteFile, find_all

SMALLEST_PART = 2**21
LARGEST_PART = 2**27
_MOST_DESCRIPTIONS = 3
_BUNDLE = range(32, 256)
"""How many small files are read as one."""


@dataclass(frozen=True)
class Plan:
    request: Reading
    readings: tuple[Understood, ...]
    inputs: tuple[Input, ...] = ()
    empty: tuple[str, ...] = ()
    """The inputs that hold no row."""

    @property
    def x_names(self) -> tuple[str, ...]:
        return tuple(self.readings[0].layout.x_names)

    @property
    def y_name(self) -> str:
        return str(self.readings[0].layout.y_name)

    @property
    def y_names(self) -> tuple[str, ...]:
        return tuple(self.readings[0].layout.y_names)

    @property
    def factor_names(self) -> tuple[str, ...]:
        return tuple(pick.name for pick in self.readings[0].layout.choice.factors)

    @property
    def by_names(self) -> tuple[str, ...]:
        return tuple(self.readings[0].layout.by_names)

    @property
    def times(self) -> tuple[bool, ...]:
        return tuple(self.readings[0].layout.times)

    @property
    def x_units(self) -> tuple[str | None, ...]:
        """For each x that is plain numbers, the unit of time that its cells, an option or its name give."""
        layout = self.readings[0].layout
        places = map(layout.choice.place_of, layout.choice.x)
        return tuple(
            None if place is None else layout.unit(place, self.request.time_unit) for place in places
        )

    @property
    def once(self) -> bool:
        return any(reading.once for reading in self.readings)

    @property
    def size(self) -> int | None:
        sizes = [reading.size for reading in self.readings]
        return None if None in sizes else sum(filter(None, sizes))

    @property
    def notes(self) -> tuple[str, ...]:
        """What was understood, in lines for the report."""
        alike: dict[str, list[str]] = {}
        for reading in self.readings:
            alike.setdefault(reading.description, []).append(reading.name)
        lines = [
            f"Read {_some(names)}: {description}." if self.inputs else f"Read a table: {description}."
            for description, names in alike.items()
        ]
        if len(lines) > _MOST_DESCRIPTIONS:
            lines[_MOST_DESCRIPTIONS:] = [f"Read files of {len(lines) - _MOST_DESCRIPTIONS} more layouts."]
        if self.empty:
            lines.append(f"No rows in {_some(self.empty)}.")
        return tuple(lines)

    def parts(self, workers: int | None = None) -> list[Part]:
        """Parts enough to keep `workers` busy to the end; with None, each input whole."""
        size = None
        if workers and workers > 1:
            total = sum(reading.size or 0 for reading in self.readings)
            # Each part makes its own model of every group, so with groups there are as few as will do.
            # A frame is summed so quickly that the cost of beginning a part would show.
            share, largest = (4, LARGEST_PART) if self.inputs and not self.by_names else (1, 8 * LARGEST_PART)
            size = min(max(total // (workers * share), SMALLEST_PART), largest)
        parts = [part for reading in self.readings for part in reading.parts(size)]
        return _bundled(parts) if workers else parts


def plan(source: Any, request: Reading) -> Plan:
    """`source` is a path, glob or URL, several of them or of `Input`, a data frame or an Arrow stream."""
    patterns = [source] if isinstance(source, str | os.PathLike) else source
    if (
        hasattr(source, "__next__")
        and not hasattr(source, "__arrow_c_stream__")
        and not hasattr(source, "read")
    ):
        first = next(source, None)
        source = itertools.chain([] if first is None else [first], source)
        if first is None or isinstance(first, str | os.PathLike):  # as from Path.glob
            patterns = list(source)
    if isinstance(patterns, list | tuple) and all(isinstance(p, str | os.PathLike | Input) for p in patterns):
        if not patterns or [*patterns].count("-") > 1:
            raise UsageError(
                "standard input can be named only once" if patterns else "there is no file to read"
            )
        inputs = tuple(patterns if isinstance(patterns[0], Input) else find_all(patterns))
        members = _each(lambda file: unpacked(file, request.member), inputs, inputs)
        return _plan_files([member for found in members for member in found], request, inputs)
    from streamfit.formats.tables.frames import table_of

    table = table_of(source, request)
    return _checked(Plan(request, (understand_table(table.title, table, None, request),)))


def _plan_files(files: Sequence[Input], request: Reading, inputs: tuple[Input, ...]) -> Plan:
    known = Lookalikes(request) if len(files) > 1 else None

    def attempt(file: Input, asked: Reading = request) -> Understood | None:
        try:
            with naming(file.name):
                return known.understand(file) if known and asked is request else understand(file, asked)
        except NoRowsYet:
            # A logger that has only just begun today's file must not stop the fit of all the others.
            if len(files) == 1 or (file.stored_size or 0) > 2**16:
                raise
            return None
        except StreamfitError:
            if isinstance(file, Compressed):  # damage looks like a strange layout until a checksum is reached
                head_of(file, 2**20)
            raise

    found = _each(attempt, files, inputs)
    orders = {r.layout.date_order for r in found if r and not r.layout.order_is_open} & {"dmy", "mdy"}
    if len(orders) == 1:
        settled = replace(request, date_order=orders.pop())
        found = [
            attempt(f, settled) if r and r.layout.order_is_open else r
            for f, r in zip(files, found, strict=True)
        ]
    for place, mark in _proven_marks(found).items():
        settled = replace(request, decimal=mark)
        found = [
            attempt(f, settled) if r and _guesses_otherwise(r.layout.rules[place], mark) else r
            for f, r in zip(files, found, strict=True)
        ]
    readings = tuple(filter(None, found))
    if not readings:
        raise NoRowsYet(f"there are no rows in {_some([file.name for file in files])}")
    empty = tuple(file.name for file, reading in zip(files, found, strict=True) if not reading)
    # Unnamed columns go by their order only in the first file: the others are held to its names.
    first = readings[0].layout
    spellings = {tuple(map(fold, (*r.layout.x_names, r.layout.y_name))) for r in _unlike(readings)}
    if not (request.x and request.y) and len(set(map(frozenset, spellings))) < len(spellings):
        return _plan_files(files, replace(request, x=first.x_names, y=first.y_name), inputs)
    return _checked(Plan(request, readings, inputs, empty))


def _bundled(parts: list[Part]) -> list[Part]:
    def likeness(part: Any) -> Any:
        is_small = isinstance(part, TextPart) and part.start == 0 and part.stop == part.source.size
        is_small = is_small and 0 < part.size == part.stop < SAMPLE_BYTES and part.layout.splittable
        return is_small and part.layout.can_be_joined and part.layout

    bundled: list[Part] = []
    for layout, alike in itertools.groupby(parts, likeness):
        run: list[Any] = list(alike)
        while layout and len(run) >= _BUNDLE.start:
            some, run = run[: _BUNDLE.stop], run[_BUNDLE.stop :]
            bundled.append(Bundle(some[0].name, None, 0, sum(part.size for part in some), tuple(some)))
        bundled += run
    return bundled


def _unlike(found: Iterable[Understood | None]) -> list[Understood]:
    """The first input of each layout."""
    return list({id(r.layout.rules): r for r in reversed([*found]) if r}.values())[::-1]


def _proven_marks(found: Sequence[Understood | None]) -> dict[int, str]:
    """The decimal mark of each column of numbers for which the inputs prove just one."""
    every = [reading.layout.rules for reading in _unlike(found)]
    if len(every) < 2 or len(set(map(len, every))) > 1:
        return {}
    proven = [
        {rule.decimal for rule in rules if isinstance(rule, Rule) and rule.decimal and not rule.is_guessed}
        for rules in zip(*every, strict=True)
    ]
    return {place: marks.pop() for place, marks in enumerate(proven) if len(marks) == 1}


def _guesses_otherwise(rule: Rule | bool, mark: str) -> bool:
    # Between commas a point is no guess.
    return isinstance(rule, Rule) and rule.is_guessed and rule.likely == "," and rule.decimal != mark


def _refuse_words(reading: Understood, pick: Pick, word: str) -> None:
    """Unless the column is one of several y, or the like, which can do without numbers."""
    choice = reading.layout.choice
    problem = f"{reading.name}: column {pick.name!r} holds text such as {word!r}, not numbers"
    if pick == choice.y:
        raise DataError(problem)
    if pick in choice.x:
        raise DataError(
            f"{problem}: fit each value apart with --by, or give each a term with -x 'C({pick.name})'"
        )
    if term := choice.term_with(pick):
        raise DataError(f"{problem} as {term!r} needs. A text to compare it with goes in quotes")


def _check_cells(readings: Sequence[Understood]) -> None:
    """Refuses a column that holds only text, and one whose unit differs from input to input."""
    choice = readings[0].layout.choice
    if len({len(reading.layout.rules) for reading in readings}) > 1:
        raise DataError(f"{readings[0].name} and the files after it do not all have the same columns")
    is_small = all(0 < (reading.size or 0) < SAMPLE_BYTES for reading in readings)
    for place, pick in enumerate(choice.numbers):
        words: list[Sequence[str]] = [
            getattr(reading.layout.rules[place], "words", ()) for reading in readings
        ]
        # One word, such as "offline", may give way to numbers after the sample.
        if all(words) and (is_small or len(words[0]) > 1):
            _refuse_words(readings[0], pick, words[0][0][:40])
        units = {_unit_of(reading.layout, place): reading.name for reading in readings}
        if len(stated := [f"{unit!r} in {name}" for unit, name in units.items() if unit]) > 1:
            raise DataError(
                f"column {pick.name!r} is in {stated[0]} but in {stated[1]}: units are not converted"
            )


def _unit_of(layout: Any, place: int) -> str:
    """The one that the cells or the name of a column of numbers show."""
    rule = layout.rules[place]
    if rule is True or (rule and rule.kind != "number"):
        return ""
    marked = rule and (rule.suffix or re.sub(r".*[:=]", "", rule.prefix))
    in_name = re.search(r"[(\[](.+)[)\]]\s*$", layout.choice.numbers[place].name)
    return str(marked or (in_name[1] if in_name else ""))


def _checked(made: Plan) -> Plan:
    readings = _unlike(made.readings)
    _check_cells(readings)
    for reading in readings:
        for name, first, this in zip(made.x_names, made.times, reading.layout.times, strict=True):
            if first != this:
                with_times, without = [made.readings[0].name, reading.name][:: 1 if first else -1]
                raise DataError(
                    f"column {name!r} holds times in {with_times} but plain numbers in {without}. "
                    "If those are Unix times, give --time-unit"
                )
    return made


def _each(work: Any, files: Sequence[Input], inputs: Sequence[Input]) -> list[Any]:
    """Sampling remote files is mostly waiting, so many are sampled at a time."""
    if len(files) == 1 or not all(isinstance(source, RemoteFile) and source.size for source in inputs):
        return list(map(work, files))
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(16)
    try:
        return list(pool.map(work, files))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _some(names: Sequence[str]) -> str:
    return names[0] + f" and {len(names) - 1:,} more file{'s' * (len(names) > 2)}" * (len(names) > 1)
