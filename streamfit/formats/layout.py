"""The layout of delimited text: worked out once from a sample, and all that a decoder needs to know."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from streamfit.errors import DataError
from streamfit.formats.cells import Rule
from streamfit.formats.columns import Choice, Pick, UnknownColumnError, choose, find
from streamfit.formats.request import Request
from streamfit.formats.rules import as_number, decimal_mark, infer_rule, spellings
from streamfit.formats.separators import ALIGNED, NAMES, WIDELY_ALIGNED, kind_of, spread
from streamfit.formats.structure import NoRowsYet, Structure, detect_structure
from streamfit.formats.zones import find_zone

__all__ = ["SAMPLE_BYTES", "Layout", "NoRowsYet", "detect_layout"]

SAMPLE_BYTES = 1 << 17

_TOTALS = (
    "total,totals,subtotal,sub-total,sub total,grand total,grand,sum,summe,gesamt,gesamtsumme,insgesamt,"
    "zwischensumme,totaal,totale,totalt,somme,suma,soma,summa,overall,итого,всего,合计,合計"
)
_SUMMARIES = "average,avg,mean,median,minimum,maximum,std,stdev,stddev,count,mittelwert,durchschnitt,moyenne"


@dataclass(frozen=True)
class Layout:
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

    choice: Choice
    """The wanted columns, with the positions of their cells."""
    rules: tuple[Rule, ...]
    """One for each of `choice.numbers`."""
    skip_bad: bool

    @property
    def x_names(self) -> tuple[str, ...]:
        return tuple(pick.name for pick in self.choice.x)

    @property
    def y_name(self) -> str:
        return self.choice.y.name

    @property
    def by_names(self) -> tuple[str, ...]:
        return tuple(pick.name for pick in self.choice.by)

    @property
    def times(self) -> tuple[bool, ...]:
        return tuple(rule.is_time for rule in self.rules[: len(self.choice.x)])

    @property
    def splittable(self) -> bool:
        """Whether a part of the file can be read without what comes before it."""
        in_order = any(rule.needs_order for rule in self.rules)
        return self.codec == self.encoding.removesuffix("-sig") and not in_order

    @property
    def order_is_open(self) -> bool:
        return any(rule.order_is_open for rule in self.rules)

    @property
    def date_order(self) -> str | None:
        return next((rule.date_order for rule in self.rules if rule.date_order), None)

    def with_date_order(self, order: str) -> "Layout":
        """Settles the columns that are open and allow `order`."""
        rules = (replace(rule, orders=(order,)) if order in rule.orders else rule for rule in self.rules)
        return replace(self, rules=tuple(rules))

    def describe(self) -> str:
        aligned = self.separator in (ALIGNED, WIDELY_ALIGNED)
        facts = [
            "aligned columns" if aligned else f"{NAMES.get(self.separator, repr(self.separator))}-separated",
            self.encoding.upper().replace("CP", "Windows-") if self.encoding != "ascii" else "UTF-8",
            f"header on line {self.header_line}" if self.header_line else "no header",
        ]
        if self.first_line != (self.header_line or 0) + 1:
            facts.append(f"readings from line {self.first_line}")
        facts += [fact for rule in self.rules for fact in rule.facts()]
        return ", ".join(dict.fromkeys(facts))


def detect_layout(sample: bytes, request: Request, complete: bool = False, need_x: bool = True) -> Layout:
    """`sample` is the start of the input, or with `complete` all of it."""
    if request.timezone:
        find_zone(request.timezone)
    table = detect_structure(sample, request, complete)
    choice = _choose(table, request, need_x)
    width = len(table.kinds)
    fewest = _fewest_cells(table, choice.positions[-1])
    rows = [row.cells for row in table.rows if len(row.cells) >= fewest and not row.cells[0].startswith("# ")]
    neighbours = _usual_decimal_mark(table, spread(rows, 100))

    rules = []
    for place, pick in enumerate(choice.numbers):
        if len(pick.positions) == 1:
            cells = [row[pick.positions[0]] for row in rows if len(row) > pick.positions[0]]
        else:
            cells = [" ".join([row[position] for position in pick.positions]) for row in rows]
        joined = len(pick.positions) > 1 and table.kinds[pick.positions[-1]] != "text"
        rule = infer_rule(
            cells,
            request,
            pick.name,
            clock=place == 0 and bool(choice.x),
            joined=joined,
            encoding=table.codec,
            separator=table.separator,
            neighbours=neighbours,
        )
        rule = rule.narrowed(cells, last=True) if complete else rule
        is_weight = choice.weight is not None and place == len(choice.x) + 1
        if is_weight and rule.kind != "number":
            raise DataError(f"column {pick.name!r} holds times, which cannot be weights")
        rules.append(replace(rule, is_weight=is_weight))

    labels = tuple(place for place, kind in enumerate(table.kinds) if kind == "text")[:3]
    places = {place[0]: name for name, place in zip(table.names, table.places, strict=True) if name}
    spelled = {place: name.strip().encode(table.codec, "replace").lower() for place, name in places.items()}
    twice = Counter(spelled.values())
    start = table.above[-1].end if table.above else table.rows[0].start
    return Layout(
        encoding=table.encoding,
        codec=table.codec,
        separator=table.separator,
        newline=b"\r" if table.data[table.rows[0].end - 1 : table.rows[-1].end].count(b"\n") == 0 else b"\n",
        header_line=table.line_at(table.header.start).__sub__(table.header.start == 3)
        if table.header
        else None,
        start=start,
        first_line=table.line_at(start) - (start == 3 and not table.above),
        preamble=tuple(
            table.data[row.start : row.end].rstrip()
            for row in table.above[-200:]
            if not row.cells[0].startswith("# ")
        ),
        names=tuple(name or str(place) for place, name in enumerate(table.names, 1)),
        header=tuple((name, place if twice[name] == 1 else -1) for place, name in spelled.items()),
        width=width,
        fewest=fewest,
        open_ended=table.kinds[-1] in ("text", "") and choice.positions[-1] < width - 1,
        totals=_totals(table, rows, labels, choice, rules[0].kind == "date"),
        labels=labels,
        choice=choice,
        rules=tuple(rules),
        skip_bad=request.skip_bad,
    )


def _choose(table: Structure, request: Request, need_x: bool) -> Choice:
    """Finds the wanted columns, and then the cells that make up each."""
    try:
        if need_x or request.x or (request.y is None and len(table.names) - len(request.by) > 1):
            choice = choose(request, table.names)
        else:
            y = request.y or next(
                str(place + 1)
                for place in reversed(range(len(table.names)))
                if (place,) not in [find(name, table.names).positions for name in request.by] or not place
            )
            choice = choose(replace(request, x=(y,), y=y), table.names)._replace(x=())
    except UnknownColumnError:
        if table.misfit is None or table.misfit.is_comment:
            raise
        raise DataError(
            f"line {table.line_at(table.misfit.start)} looks like a header, but it names {table.misfit.filled} "
            f"columns and the rows have {len(table.names)}: choose columns by position, as in -x 1 -y 2"
        ) from None

    def cells(pick: Pick) -> Pick:
        return Pick(pick.name, tuple(cell for column in pick.positions for cell in table.places[column]))

    return Choice(
        tuple(map(cells, choice.x)),
        cells(choice.y),
        choice.weight and cells(choice.weight),
        tuple(map(cells, choice.by)),
        tuple(map(cells, choice.extra)),
    )


def _fewest_cells(table: Structure, last_wanted: int) -> int:
    """A short row is a reading only if what it lacks cannot have shifted or cut a wanted cell."""
    width = len(table.kinds)
    lengths = Counter(len(row.cells) for row in table.rows if len(row.cells) > last_wanted)
    short = sum(count for length, count in lengths.items() if length < width)
    # Some programs leave out empty cells at the end of a row. Between aligned columns any cell may be gone.
    habit = short > 1 and 5 * short > lengths.total()
    if habit and table.separator not in (ALIGNED, WIDELY_ALIGNED):
        return min(length for length, count in lengths.items() if count > 1 or length >= width)
    fewest = width
    while fewest > last_wanted + 2 - habit and table.kinds[fewest - 1] in ("text", ""):
        fewest -= 1
    return fewest


def _usual_decimal_mark(table: Structure, rows: Sequence[list[str]]) -> str | None:
    numeric = [place for place, kind in enumerate(table.kinds) if kind == "number"][:50]
    found = spellings(row[place] for row in rows for place in numeric if place < len(row))
    marks = {decimal_mark(number["body"]) for text in found if (number := as_number(text))} - {None}
    return marks.pop() if len(marks) == 1 else None


def _totals(
    table: Structure, rows: Sequence[list[str]], labels: Sequence[int], choice: Choice, dated: bool
) -> tuple[bytes, ...]:
    """The words that mark a totals row, less those that the sample uses as ordinary labels."""
    words = set(_TOTALS.split(","))
    used = [Counter(row[place].lower() for row in rows if place < len(row)) for place in labels]
    if not (labels and dated):
        words |= set(_SUMMARIES.split(","))
        # Max is also a name.
        if not labels or any("min" in counts and "max" in counts for counts in used):
            words |= {"min", "max"}
    grouping = {position for pick in choice.by for position in pick.positions}
    for place, counts in zip(labels, used, strict=True):
        first = next(iter(counts), "")
        timed = dated and Counter(
            row[place].lower()
            for row in rows
            if place < len(row)
            and row[place].lower() in words
            and kind_of(row[choice.numbers[0].positions[0]]) != ""
        )
        words -= {
            w
            for w in words
            if counts[w] > 1 and (place in grouping or w == first or (timed and timed[w] > 1))
        }
        closing = [row[place].lower() for row in rows[-3:] if place < len(row)]
        words |= {
            w for w in closing if counts[w] == 1 and re.fullmatch(r"totals? (\W|\d|for|all).*|.* totals?", w)
        }
    return tuple(
        sorted(
            {
                spelling.encode(table.codec, "ignore").lower()
                for word in words
                for spelling in (word, word.title())
            }
            - {b""}
        )
    )
