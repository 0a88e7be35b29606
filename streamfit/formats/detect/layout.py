"""The layout of delimited text: worked out once from a sample, and all that a decoder needs to know."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from streamfit._kernel.text.scanner import FIXED
from streamfit.batch import NOTHING
from streamfit.errors import DataError, StreamfitError
from streamfit.formats.columns import Choice, Heading, Pick, UnknownColumnError, choose, fold
from streamfit.formats.decoder import MOST_NAMED, Passed, TextDecoder, shown
from streamfit.formats.detect.rules import as_number, decimal_mark, infer_rule, spellings
from streamfit.formats.detect.separators import NAMES, VALUES, Row, count_values, is_aligned, kind_of, spread
from streamfit.formats.detect.structure import NoRowsYet, Structure, detect_structure, plain_structure
from streamfit.formats.recipe import Recipe
from streamfit.formats.text.cells import Rule
from streamfit.formats.text.zones import find_zone
from streamfit.options.reading import Reading

__all__ = ["SAMPLE_BYTES", "Layout", "NoRowsYet", "detect_layout"]

SAMPLE_BYTES = 1 << 16
_NUMBERS = re.compile(r"(?:\w+[,;|\t])?[-+]?\d[-\d.:/TZe]*+(?:[,;|\t ]++[-+]?\d[-\d.:/TZe]*+)++")
_ROLES = {"number": "n", "time": "t", "text": "s", "": "e"}


@dataclass(frozen=True)
class Layout(Recipe):
    """The positions in its `choice` are those of cells."""

    encoding: str
    codec: str
    """The encoding that the scanner sees. If it differs from `encoding`, the text is converted first."""
    separator: str
    newline: bytes
    header_line: int | None
    start: int
    first_line: int
    preamble: tuple[bytes, ...]

    names: tuple[str, ...]
    header: tuple[str, ...]
    """The name of each cell in lower case, if there is a header."""
    roles: bytes
    """What each cell holds: see `Sieve`."""
    fewest: int
    """The cells of the shortest row that is still a reading."""
    fewest_unended: int
    """The same for a last line without a line end, which may have been cut."""
    open_ended: bool
    """Whether a row may end in a remark, which may hold separators."""
    hashed: bool
    """Whether the first cells of readings start with `#`."""
    gap: tuple[int, bytes] | None
    """What follows the time or topic that a monitor prints before each line, and from which byte on."""
    passed_over: int
    """The lines above `first_line` that are below the header, or all of them if there is none."""
    first_passed: tuple[Passed, ...]
    constants: tuple[str, ...]
    """The columns that the input's path holds. Their positions count from `FIXED`."""

    rules: tuple[Rule, ...]
    skip_bad: bool

    @property
    def splittable(self) -> bool:
        """Whether a part of the file can be read without what comes before it."""
        return self.codec == self.encoding and not self.needs_order

    @property
    def can_be_joined(self) -> bool:
        """Whether the rows of several inputs can be read as one text."""
        return not self.passed_over

    @cached_property
    def own_positions(self) -> list[int]:
        return _own(self.choice)

    @cached_property
    def summed(self) -> tuple[int, ...]:
        """The places among `choice.numbers` that a total would sum up."""
        pairs = enumerate(zip(self.choice.numbers, self.rules, strict=True))
        plain = {
            pick.positions: place
            for place, (pick, rule) in pairs
            if rule.kind == "number" and not rule.is_time
        }
        return tuple(place for positions, place in plain.items() if positions[0] < FIXED)

    @property
    def has_labels(self) -> bool:
        """Whether a row can have a label and still be read."""
        return b"s" in self.roles or self.roles[:1] in b"nt" or self.roles[-1:] == b"e"

    def decoder(self, name: str = "", at_start: bool = True, live: bool = False) -> TextDecoder:
        from streamfit.formats.text.delimited import DelimitedDecoder

        return DelimitedDecoder(self, name, at_start, live)

    def with_date_order(self, order: str) -> "Layout":
        """Settles the columns that are open and allow `order`."""
        rules = (replace(rule, orders=(order,)) if order in rule.orders else rule for rule in self.rules)
        return replace(self, rules=tuple(rules))

    def describe(self) -> str:
        aligned = is_aligned(self.separator)
        facts = [
            "aligned columns" if aligned else f"{NAMES.get(self.separator, repr(self.separator))}-separated",
            self.encoding.upper().replace("CP", "Windows-") if self.encoding != "ascii" else "UTF-8",
            f"header on line {self.header_line}" if self.header_line else "no header",
        ]
        if self.first_line != (self.header_line or 0) + 1:
            facts.append(f"readings from line {self.first_line}")
        facts += ["rows that start with # as readings"] * self.hashed
        facts += [fact for rule in self.rules for fact in rule.facts()]
        return ", ".join(dict.fromkeys(facts))


def detect_layout(
    sample: bytes,
    request: Reading,
    complete: bool = False,
    live: bool = False,
    constants: Mapping[str, str] = NOTHING,
) -> Layout:
    """`sample` is the start of the input, or with `complete` all of it. `constants` are further columns."""
    if request.timezone:
        find_zone(request.timezone)
    if plain := plain_structure(sample, request):
        with suppress(StreamfitError):
            layout = _layout(plain, request, live, constants)
            # Digits that may be dates take more rows to tell.
            may_be_dates = any(re.fullmatch(r"(1[89]|2[01])\d{4,}", cell) for cell in plain.rows[0].cells)
            if not (
                may_be_dates
                or any(rule.words or rule.orders or rule.kind == "clock" for rule in layout.rules)
            ):
                return layout
    table = detect_structure(sample, request, complete)
    if request.where and not table.header and len({len(row.cells) for row in table.rows}) > 1:
        table = _of_rows_kept(table, request, live, constants)
    strays = [
        row
        for row in table.above
        if len(row.cells) == 1 < len(table.kinds) and _NUMBERS.fullmatch(row.cells[0])
    ]
    if len(strays) > 4 and request.header is None:
        raise DataError(
            f"the readings from line {table.line_at(strays[0].start)} have another separator than those from "
            f"line {table.line_at(table.rows[0].start)}: save each table in its own file"
        )
    return _layout(table, request, live, constants)


def _of_rows_kept(table: Structure, request: Reading, live: bool, constants: Mapping[str, str]) -> Structure:
    """In a log of several kinds of records, those that the filter keeps show what a reading is."""
    rows = [*table.above, *table.rows]
    for width, _ in Counter(len(row.cells) for row in rows if count_values(row)).most_common(20):
        lines = b"".join(table.data[row.start : row.end] for row in rows if len(row.cells) == width)
        with suppress(StreamfitError):
            alike = detect_structure(
                lines, replace(request, encoding=table.codec, separator=table.separator), True
            )
            decoder = _layout(alike, request, live, constants).decoder(live=True)
            if any(len(decoded.numbers[0].values) for decoded in decoder.feed(lines)):
                return replace(
                    alike, skipped=table.skipped, encoding=table.encoding, above=[], complete=False
                )
    return table


def _layout(table: Structure, request: Reading, live: bool, constants: Mapping[str, str]) -> Layout:
    constants = {name: text for name, text in constants.items() if fold(name) not in map(fold, table.names)}
    choice = _choose(table, request, live, constants)
    last = max(_own(choice), default=0)
    roles = bytearray(ord(_ROLES[kind]) for kind in table.kinds)
    for position in {position for pick in choice.numbers for position in pick.positions if position < FIXED}:
        roles[position] = ord("T" if table.kinds[position] == "time" else "N")

    def is_hashed(row: Row) -> bool:
        return row.cells[0][:1] == "#" and not row.is_prose and count_values(row) > 1

    names = {cells[0]: name.strip().lower() for name, cells in zip(table.names, table.places, strict=True)}
    start = table.above[-1].end if table.above else 0
    passed = [row for row in table.above if not table.header or row.start > table.header.start]
    return Layout(
        encoding=table.encoding,
        codec=table.codec,
        separator=table.separator,
        newline=b"\n" if table.data.find(b"\n", table.rows[0].end - 1) >= 0 else b"\r",
        header_line=table.line_at(table.header.start) if table.header else None,
        start=table.skipped + start,
        first_line=table.line_at(start),
        preamble=tuple(table.data[r.start : r.end].rstrip() for r in table.above[-200:] if not r.is_prose),
        names=tuple(name or str(place) for place, name in enumerate(table.names, 1)),
        header=tuple(names.get(place, "") for place in range(len(roles))) if table.header else (),
        roles=bytes(roles),
        fewest=_fewest_cells(table, last, False),
        fewest_unended=_fewest_cells(table, last, True),
        open_ended=last < len(roles) - 1 or table.kinds[-1] in VALUES,
        hashed=roles[0] not in b"NT" and any(map(is_hashed, table.rows)),
        gap=table.gap,
        passed_over=len(passed),
        first_passed=tuple(
            Passed(
                "",
                table.line_at(row.start),
                "above the readings",
                shown(table.data[row.start : row.end], table.codec),
            )
            for row in passed[:MOST_NAMED]
        ),
        constants=tuple(constants.values()),
        choice=choice,
        rules=tuple(_rules(table, choice, request, tuple(constants.values()))),
        skip_bad=request.skip_bad,
    )


def _own(choice: Choice) -> list[int]:
    return [position for position in choice.positions if position < FIXED]


def _rules(table: Structure, choice: Choice, request: Reading, constants: Sequence[str]) -> Iterator[Rule]:
    last = max(_own(choice), default=0)
    rows = [row.cells for row in table.rows if len(row.cells) > last and row.cells[0][:2] != "# "]
    has_commas = table.separator != "," or b'"' in table.data
    neighbours = _usual_decimal_mark(table, spread(rows, 100)) if has_commas else "."

    def column(position: int) -> list[str]:
        return (
            [row[position] for row in rows] if position < FIXED else [constants[position - FIXED]] * len(rows)
        )

    for place, pick in enumerate(choice.numbers):
        name, positions = pick.name, pick.positions
        cells = column(positions[0])
        for position in positions[1:]:
            pairs = zip(cells, column(position), strict=True)
            cells = [f"{cell.removesuffix(' 00:00:00')} {more}" for cell, more in pairs]
        rule = infer_rule(
            cells,
            request,
            name,
            clock=place == choice.clock,
            joined=len(positions) > 1 and not _is_one_number(table, positions),
            encoding=table.codec,
            separator=table.separator,
            neighbours=neighbours,
        )
        is_weight = place == choice.weight_place
        if is_weight and rule.kind != "number":
            raise DataError(f"column {name!r} holds times, which cannot be weights")
        rule = rule.narrowed(cells, last=True) if table.complete else rule
        yield replace(rule, is_weight=True) if is_weight else rule


def _is_one_number(table: Structure, positions: Sequence[int]) -> bool:
    """Whether several cells are a number with its sign or its unit, and not the parts of a time."""
    return max(positions) < FIXED and (table.kinds[positions[-1]] == "text" or not table.kinds[positions[0]])


def _choose(table: Structure, request: Reading, live: bool, constants: Mapping[str, str]) -> Choice:
    """Finds the wanted columns, and then the cells that make up each."""
    try:
        choice = choose(request, with_constants(heading_of(table), constants), live)
    except UnknownColumnError:
        if table.misfit is None or table.misfit.is_comment:
            raise
        raise DataError(
            f"line {table.line_at(table.misfit.start)} looks like a header, but it names "
            f"{table.misfit.filled} columns and the rows have {len(table.names)}: "
            "choose columns by position, as in -x 1 -y 2, or say that the names start at the left "
            f"with --header {table.line_at(table.misfit.start)}"
        ) from None

    if len(table.places) == len(table.kinds) and not constants:
        return choice
    places = [*table.places, *((FIXED + place,) for place in range(len(constants)))]

    def cells(pick: Pick) -> Pick:
        return replace(pick, positions=tuple(cell for column in pick.positions for cell in places[column]))

    return choice.changed(cells)


def with_constants(heading: Heading, constants: Mapping[str, str]) -> Heading:
    texts = list(constants.values())
    return heading._replace(
        names=[*heading.names, *constants],
        kinds=[*heading.kinds, *map(kind_of, texts)],
        examples=[*heading.examples, *texts],
    )


def heading_of(table: Structure) -> Heading:
    width = len(table.kinds)
    row = next((row.cells for row in table.rows if len(row.cells) >= width), [""] * width)
    cells = [places[0] for places in table.places]
    return Heading(table.names, [table.kinds[cell] for cell in cells], [row[cell] for cell in cells])


def _fewest_cells(table: Structure, last_wanted: int, may_be_cut: bool) -> int:
    """A short row is a reading only if what it lacks cannot have shifted or cut a wanted cell."""
    width = len(table.kinds)
    lengths = Counter([len(row.cells) for row in table.rows if len(row.cells) > last_wanted])
    short = sum(count for length, count in lengths.items() if length < width)
    # Some programs leave out empty cells at the end of a row. Between aligned columns any cell may be gone.
    habit = short > 1 and 5 * short > lengths.total()
    if habit and not is_aligned(table.separator):
        return min([width, *(length for length, count in lengths.items() if count > 1)])
    fewest = width
    while fewest > last_wanted + 1 + (may_be_cut and not habit) and table.kinds[fewest - 1] in ("text", ""):
        fewest -= 1
    return fewest


def _usual_decimal_mark(table: Structure, rows: Sequence[list[str]]) -> str | None:
    numeric = [place for place, kind in enumerate(table.kinds) if kind == "number"][:50]
    found = spellings(row[place] for row in rows for place in numeric if place < len(row))
    marks = {decimal_mark(number["body"]) for text in found if (number := as_number(text))} - {None}
    return marks.pop() if len(marks) == 1 else None
