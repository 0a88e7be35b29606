"""The layout of delimited text: worked out once from a sample, and all that a decoder needs to know."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from streamfit.errors import DataError
from streamfit.formats.columns import Choice, Heading, Pick, UnknownColumnError, choose
from streamfit.formats.decoder import TextDecoder
from streamfit.formats.detect.rules import as_number, decimal_mark, infer_rule, spellings
from streamfit.formats.detect.separators import NAMES, VALUES, is_aligned, spread
from streamfit.formats.detect.structure import NoRowsYet, Structure, detect_structure
from streamfit.formats.detect.totals import totals_marks
from streamfit.formats.recipe import Recipe
from streamfit.formats.text.cells import Rule
from streamfit.formats.text.zones import find_zone
from streamfit.options.reading import Reading

__all__ = ["SAMPLE_BYTES", "Layout", "NoRowsYet", "detect_layout"]

SAMPLE_BYTES = 1 << 16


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
    header: tuple[tuple[bytes, int], ...]
    """Each name in lower case, and its cell."""
    width: int
    fewest: int
    """The cells of the shortest row that is still a reading."""
    open_ended: bool
    """Whether the last column is a remark, which may hold separators."""
    totals: tuple[bytes, ...]
    labels: tuple[int, ...]

    rules: tuple[Rule, ...]
    skip_bad: bool

    @property
    def splittable(self) -> bool:
        """Whether a part of the file can be read without what comes before it."""
        return self.codec == self.encoding and not self.needs_order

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
        facts += [fact for rule in self.rules for fact in rule.facts()]
        return ", ".join(dict.fromkeys(facts))


def detect_layout(sample: bytes, request: Reading, complete: bool = False, live: bool = False) -> Layout:
    """`sample` is the start of the input, or with `complete` all of it."""
    if request.timezone:
        find_zone(request.timezone)
    table = detect_structure(sample, request, complete)
    choice = _choose(table, request, live)
    labels = tuple(place for place, kind in enumerate(table.kinds) if kind == "text")[:3]
    header = {
        cells[0]: name.strip().encode(table.codec, "replace").lower()
        for name, cells in zip(table.names, table.places, strict=True)
        if name
    }
    uses = Counter(header.values())
    start = table.above[-1].end if table.above else 0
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
        header=tuple((name, place if uses[name] == 1 else -1) for place, name in header.items()),
        width=len(table.kinds),
        fewest=_fewest_cells(table, choice.positions[-1]),
        open_ended=table.kinds[-1] not in VALUES and choice.positions[-1] < len(table.kinds) - 1,
        totals=totals_marks(table, labels, choice),
        labels=labels,
        choice=choice,
        rules=tuple(_rules(table, choice, request)),
        skip_bad=request.skip_bad,
    )


def _rules(table: Structure, choice: Choice, request: Reading) -> Iterator[Rule]:
    last = choice.positions[-1]
    rows = [row.cells for row in table.rows if len(row.cells) > last and row.cells[0][:2] != "# "]
    neighbours = _usual_decimal_mark(table, spread(rows, 100))
    for place, pick in enumerate(choice.numbers):
        name, positions = pick.name, pick.positions
        cells = [row[positions[0]] for row in rows]
        for position in positions[1:]:
            pairs = zip(cells, rows, strict=True)
            cells = [f"{cell.removesuffix(' 00:00:00')} {row[position]}" for cell, row in pairs]
        rule = infer_rule(
            cells,
            request,
            name,
            clock=place == choice.clock,
            joined=len(positions) > 1 and table.kinds[positions[-1]] != "text",
            encoding=table.codec,
            separator=table.separator,
            neighbours=neighbours,
        )
        is_weight = place == choice.weight_place
        if is_weight and rule.kind != "number":
            raise DataError(f"column {name!r} holds times, which cannot be weights")
        yield replace(rule.narrowed(cells, last=True) if table.complete else rule, is_weight=is_weight)


def _choose(table: Structure, request: Reading, live: bool) -> Choice:
    """Finds the wanted columns, and then the cells that make up each."""
    try:
        choice = choose(request, heading_of(table), live)
    except UnknownColumnError:
        if table.misfit is None or table.misfit.is_comment:
            raise
        raise DataError(
            f"line {table.line_at(table.misfit.start)} looks like a header, but it names "
            f"{table.misfit.filled} columns and the rows have {len(table.names)}: "
            "choose columns by position, as in -x 1 -y 2"
        ) from None

    def cells(pick: Pick) -> Pick:
        return replace(
            pick, positions=tuple(cell for column in pick.positions for cell in table.places[column])
        )

    return choice.changed(cells)


def heading_of(table: Structure) -> Heading:
    width = len(table.kinds)
    row = next((row.cells for row in table.rows if len(row.cells) >= width), [""] * width)
    cells = [places[0] for places in table.places]
    return Heading(table.names, [table.kinds[cell] for cell in cells], [row[cell] for cell in cells])


def _fewest_cells(table: Structure, last_wanted: int) -> int:
    """A short row is a reading only if what it lacks cannot have shifted or cut a wanted cell."""
    width = len(table.kinds)
    lengths = Counter([len(row.cells) for row in table.rows if len(row.cells) > last_wanted])
    short = sum(count for length, count in lengths.items() if length < width)
    # Some programs leave out empty cells at the end of a row. Between aligned columns any cell may be gone.
    habit = short > 1 and 5 * short > lengths.total()
    if habit and not is_aligned(table.separator):
        return min([width, *(length for length, count in lengths.items() if count > 1)])
    fewest = width
    while fewest > last_wanted + 2 - habit and table.kinds[fewest - 1] in ("text", ""):
        fewest -= 1
    return fewest


def _usual_decimal_mark(table: Structure, rows: Sequence[list[str]]) -> str | None:
    numeric = [place for place, kind in enumerate(table.kinds) if kind == "number"][:50]
    found = spellings(row[place] for row in rows for place in numeric if place < len(row))
    marks = {decimal_mark(number["body"]) for text in found if (number := as_number(text))} - {None}
    return marks.pop() if len(marks) == 1 else None
