"""Splits a sample into rows, and finds the separator that makes a table of it."""

import functools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from streamfit._kernel.text.cell_bounds import BLANKS, WIDE_BLANKS, Splitter
from streamfit._kernel.text.row_kinds import is_time
from streamfit.errors import UsageError
from streamfit.formats.detect.rules import as_number

_T = TypeVar("_T")

# Any run of blanks, and a run of more than one space.
ALIGNED, WIDELY_ALIGNED = " ", "  "
NAMES = {"\t": "tab", ";": "semicolon", "|": "pipe", ",": "comma", ALIGNED: "space"}
VALUES = ("number", "time")
PLACEHOLDER = re.compile(
    r"\W*|#.*[!?]|[-+#]?(?:n/?a|nan|nat|null|none|inf|missing|unavailable|unknown)|(?-i:MM)", re.IGNORECASE
)

_SEVERAL_CELLS = re.compile(r"\d\"?[,;|\t]|[,;|\t]\s*\"?[-+.]?\d|^[-+\d.,:/]+ +[-+.]?\d[-+\d.,:/eE ]*$")
_LEADING_COMMENTS = re.compile(rb"(?:#[^\r\n]*[\r\n]+)*(?=#)")


class Row(NamedTuple):
    start: int
    end: int
    cells: list[str]

    @property
    def filled(self) -> int:
        """The number of cells up to the last that is not empty."""
        count = len(self.cells)
        while count and not self.cells[count - 1]:
            count -= 1
        return count

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#")

    @property
    def is_prose(self) -> bool:
        """A comment that cannot be a reading whose first cell starts with `#`."""
        return self.cells[0][:2] in ("#", "# ", "##")

    @property
    def has_digit(self) -> bool:
        return any(map(str.isdigit, "".join(self.cells)))


def is_aligned(separator: str) -> bool:
    return separator in (ALIGNED, WIDELY_ALIGNED)


def splitter(separator: str, multiline: bool = True) -> Splitter:
    return Splitter(
        {ALIGNED: BLANKS, WIDELY_ALIGNED: WIDE_BLANKS}.get(separator) or ord(separator), multiline
    )


def split(data: bytes, separator: str, encoding: str, most: int = 1 << 30) -> list[Row]:
    return [tuple.__new__(Row, row) for row in splitter(separator).table(data, most, encoding)]


def spread(items: Sequence[_T], count: int) -> Sequence[_T]:
    """About `count` of the items, from all over."""
    return items[:: len(items) // count | 1]


@functools.lru_cache(maxsize=4096)
def kind_of(cell: str) -> str:
    """One of "number", "time", "text" and, for an empty cell, ""."""
    text = cell.strip().removeprefix("'").removeprefix("=").strip('"')
    number = as_number(text)
    if number and not (number["suffix"] or number["prefix"]):
        return "number"
    if is_time(text.encode("utf-8", "replace")):
        return "time"
    return "number" if number else "text" if text else ""


def count_values(row: Row) -> int:
    return sum(kind_of(cell) in VALUES for cell in row.cells)


def usual_width(rows: Sequence[Row]) -> int:
    """The number of cells in the rows that hold most of the values, or 0 if none holds any."""
    weights: Counter[int] = Counter()
    for row in rows:
        weights[len(row.cells)] += count_values(row) ** 2
    return max(+weights, key=lambda width: weights[width], default=0)


def given_separator(text: str) -> str:
    separator = {name: mark for mark, name in NAMES.items()}.get(
        text.lower(), "\t" if text == "\\t" else text
    )
    if separator != WIDELY_ALIGNED and not re.fullmatch(r'(?![\d"])[ -~\t\x01\x1f]', separator):
        raise UsageError(
            f"the separator is one character or one of {', '.join(NAMES.values())}, not {text!r}"
        )
    return separator


class _Trial(NamedTuple):
    """What a separator makes of the sample. Each figure is a mean over the rows."""

    separator: str
    width: int
    regular: float
    """The share of rows of that width, from the first on."""
    coverage: float
    """Their share of all rows."""
    values: float
    unsplit: float
    named: bool

    @property
    def score(self) -> float:
        return self.values - 2 * self.unsplit + self.named * self.regular


def find_separator(data: bytes, encoding: str) -> str:
    comments = _LEADING_COMMENTS.match(data)
    data = data[comments.end() if comments else 0 :]
    marks = [trial for mark in "\t;|," if mark.encode() in data and (trial := _try(data, mark, encoding))]
    best = max(marks, key=lambda trial: trial.score, default=None)
    if best and best.regular > 0.8 and (best.named or not best.unsplit) and best.separator != "\t":
        return best.separator

    aligned = _try(data, ALIGNED, encoding)
    wide = _try(data, WIDELY_ALIGNED, encoding) if b"  " in data else None
    if wide and not wide.unsplit and not (aligned and aligned.width == wide.width):
        titled = wide.named and not (aligned and aligned.named and aligned.coverage >= wide.coverage)
        if not aligned or titled or wide.coverage > aligned.coverage:
            aligned = wide
    if best and aligned and (best.named or not best.unsplit) and best.regular >= min(aligned.regular, 0.9):
        # Tabs that line columns up leave the header with another number of cells than the rows.
        lined_up = best.separator == "\t" and aligned.named and not best.named and aligned.width < best.width
        return (aligned if lined_up else best).separator
    chosen = max(filter(None, (best, aligned)), key=lambda trial: trial.score, default=None)
    if chosen:
        return chosen.separator
    return max(",;\t|", key=lambda mark: data.count(mark.encode()))


def _try(data: bytes, separator: str, encoding: str) -> _Trial | None:
    rows = [row for row in split(data, separator, encoding, 500) if any(row.cells)]
    # A line of words alone tells nothing about the separator.
    tested = [row for row in spread(rows, 30) if row.has_digit]
    tested = [row for row in tested if not row.is_comment] or tested
    width = usual_width(tested)
    if width < 2:
        return None
    regular = [row for row in tested if len(row.cells) == width and count_values(row)]
    unsplit = sum(
        kind_of(cell) == "text" and bool(_SEVERAL_CELLS.search(cell)) for row in regular for cell in row.cells
    )
    marked = is_aligned(separator)
    named = any(
        regular[0].filled <= len(row.cells) - hashes and 1 < row.filled - hashes <= width
        for row in rows[: rows.index(regular[0])][-20:]
        if not count_values(row)
        for hashes in [marked and row.cells[0] == "#"]
    )
    values = sum(map(count_values, regular))
    count = sum(row.start >= regular[0].start for row in tested)
    size = len(tested)
    return _Trial(
        separator, width, len(regular) / count, len(regular) / size, values / size, unsplit / size, named
    )
