"""Finds the table in a sample of text: its separator, its header and where its readings start."""

import codecs
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from streamfit.errors import DataError, UsageError
from streamfit.formats.columns import fold
from streamfit.formats.request import Request
from streamfit.formats.separators import (
    ALIGNED,
    WIDELY_ALIGNED,
    Row,
    count_values,
    find_separator,
    given_separator,
    kind_of,
    split,
    spread,
    usual_width,
)
from streamfit.limits import MAX_ROW_BYTES

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "cp1250", "cp1251"]
_PLACEHOLDER = re.compile(
    r"\W*|#.*[!?]|[-+#]?(?:n/?a|nan|nat|null|none|inf|missing|unavailable|unknown|MM)", re.I
)
_UNIT = re.compile(
    r"|[(\[].*[)\]]|.*[°%/^µ].*|[-=_: ]+|deg.*|\d+[a-z]|[mknu]?(?:[sgmvawlnjkcf]|pa|hz|sec|bar|volts?|ohms?|wh)"
    r"|h|hpa|min|ts|rn|ppm|ppb|rpm|psi|ft|cm|utc|seconds?|units?",
    re.IGNORECASE,
)


class NoRowsYet(DataError):
    """The sample holds no reading."""


@dataclass(frozen=True)
class Structure:
    """The table in a sample. Offsets are into `data`, which is in the encoding `codec`."""

    data: bytes
    encoding: str
    codec: str
    separator: str
    names: list[str]
    """Empty strings where there is no header."""
    places: list[tuple[int, ...]]
    """The cells of each column. Between aligned columns, a date and its time are two cells."""
    kinds: list[str]
    """For each cell: "number", "time", "text" or, if always empty, ""."""
    header: Row | None
    misfit: Row | None
    """A line that looks like a header but has another number of cells than the rows."""
    above: list[Row]
    rows: list[Row]

    def line_at(self, offset: int) -> int:
        return len(self.data[:offset].splitlines()) + 1


def detect_structure(sample: bytes, request: Request, complete: bool = False) -> Structure:
    encoding = _encoding(sample, request.encoding, complete)
    # In these encodings a byte below 128 always stands for itself, so the scanner can take them as they are.
    direct = encoding.startswith(("utf-8", "ascii", "cp125", "iso8859", "mac", "cp437", "cp850"))
    codec = encoding.removesuffix("-sig") if direct else "utf-8"
    data = sample if direct else codecs.getincrementaldecoder(encoding)("replace").decode(sample).encode()
    if complete and not data.endswith((b"\n", b"\r")):
        data += b"\n"
    mark = len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8)
    separator = (
        given_separator(request.separator) if request.separator else find_separator(data[mark:], codec)
    )
    rows = split(data[mark:], separator, codec)
    if mark:
        rows = [Row(start + mark, end + mark, cells) for start, end, cells in rows]
    finder = _Finder(data, codec, separator, [row for row in rows if any(row.cells)], request)
    if not finder.width:
        raise _no_rows(data, rows[-1].end if rows else 0, complete)
    header, first = finder.header_and_first_row()
    kinds, misfit = finder.kinds, None
    named = finder.names_in(header) if header else None
    if named is None:
        header, misfit = None, header
        width = max(row.filled for row in finder.body) if not separator.isspace() else finder.width
        named = [""] * width, [(place,) for place in range(width)]
    names, places = named
    width = places[-1][-1] + 1
    kinds = (kinds + [""] * width)[:width]
    above, below = finder.rows[:first], finder.rows[first:]
    if not below:
        raise _no_rows(data, len(data), complete)
    return Structure(data, encoding, codec, separator, names, places, kinds, header, misfit, above, below)


def _encoding(sample: bytes, given: str | None, complete: bool) -> str:
    if given is None:
        from charset_normalizer import from_bytes

        # A sample may end inside a character. Two bytes make one in UTF-16.
        whole = (
            sample if complete else re.sub(rb"[\x80-\xff]+\Z", b"", sample[-64:]).join([sample[:-64], b""])
        )
        whole = whole[: len(whole) & ~1] if b"\0" in whole[:64] else whole
        best = from_bytes(whole, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False).best()
        if best is None:
            raise DataError("this is not text in a known encoding: name one with --encoding, or a --format")
        given = best.encoding
    try:
        b"".join([" ".encode(given)])
    except LookupError:
        raise UsageError(f"there is no encoding {given!r}") from None
    return codecs.lookup(given).name


def _no_rows(data: bytes, end: int, complete: bool) -> DataError:
    line = len(data[:end].splitlines()) + 1
    if len(data) - end > MAX_ROW_BYTES:
        return DataError(
            f"line {line} is longer than {MAX_ROW_BYTES:,} bytes, or opens a quote that never closes"
        )
    if complete and end < len(data):
        return DataError(f"line {line} opens a quote that never closes")
    return NoRowsYet("there is no row with a number or a time" if data.strip() else "the input is empty")


class _Finder:
    """Learns what a reading looks like from the bulk of the rows, then looks above the first for a header."""

    def __init__(self, data: bytes, codec: str, separator: str, rows: list[Row], request: Request) -> None:
        self.data, self.codec, self.separator, self.rows, self.request = data, codec, separator, rows, request
        wanted = [*request.x, request.y, request.weight, *request.by, *request.extra]
        self.wanted = [fold(name) for name in wanted if name and not name.replace("+", "").isdecimal()]
        plain = [row for row in rows if not row.is_comment or kind_of(row.cells[0]) != "text"]
        plain = plain or [row for row in rows if not re.match(r"#(?:\s|$)", row.cells[0])][1:]
        tested = spread(plain, 60)
        self.width = usual_width(tested)
        if not self.width:
            tested = [row for row in plain if re.search(r"\d", "".join(row.cells))][:200]
            self.width = usual_width(tested)
        self._learn(tested)
        if self.width and not any(map(self._fits, rows[: self._first_solid()])):
            # However many rows disagree later, a header and the row below it settle the width.
            for header, row in zip(rows[:200], rows[1:], strict=False):
                agree = len(header.cells) == len(row.cells) > 1 and row.start <= self.body[0].start
                if agree and not count_values(header) and count_values(row) > 1:
                    self.width = len(row.cells)
                    self._learn([row, *tested])
                    break

    def _learn(self, tested: Sequence[Row]) -> None:
        self.body = [row for row in tested if len(row.cells) == self.width and count_values(row)]
        self.kinds = []
        for cells in zip(*(row.cells for row in self.body), strict=True):
            # Later rows count for more, since export details may have the width of the readings.
            votes = Counter(kind_of(cell) for cell in reversed(cells) if not _PLACEHOLDER.fullmatch(cell))
            self.kinds.append(votes.most_common(1)[0][0] if votes else "")

    def _tally(self, cells: Sequence[str]) -> tuple[int, int]:
        """How many cells are the number or time that their column holds, and how many are something else."""
        pairs = [pair for pair in zip(cells, self.kinds, strict=False) if pair[1] in ("number", "time")]
        right = sum(kind_of(cell) == kind for cell, kind in pairs)
        return right, len(pairs) - right - sum(bool(_PLACEHOLDER.fullmatch(cell)) for cell, _ in pairs)

    def _first_solid(self) -> int:
        for index, row in enumerate(self.rows):
            if row.filled <= self.width <= len(row.cells) and not re.match(r"#(?:\s|$)", row.cells[0]):
                right, wrong = self._tally(row.cells)
                labelled = any(cell.endswith(":") for cell in row.cells)
                # pandas numbers the columns that have no name.
                numbered = self.width > 2 and row.cells == ["", *map(str, range(self.width - 1))]
                if right and not (wrong or labelled or numbered):
                    return index
        return self.rows.index(self.body[0])

    def header_and_first_row(self) -> tuple[Row | None, int]:
        solid = self._first_solid()
        if self.request.header is not None:
            index = self._given_header(self.request.header)
        else:
            index = self._named_header(solid)
            if index is None:
                index = self._likely_header(solid)
            elif index > solid + 2:
                # The capture began in mid-stream, and the device printed its header at a later restart.
                return self.rows[index], solid
        if index is None or self.names_in(self.rows[index]) is None:
            first = solid
            while first and self._is_damaged_reading(self.rows[first - 1]):
                first -= 1
            return None if index is None else self.rows[index], first
        first = index + 1
        while first < len(self.rows) and first != solid and self._is_subheading(self.rows[first]):
            first += 1
        return self.rows[index], first

    def _given_header(self, line: int) -> int | None:
        if line <= 0:
            return None
        start = sum(map(len, self.data.splitlines(keepends=True)[: line - 1]))
        for index, row in enumerate(self.rows):
            if row.start - len(codecs.BOM_UTF8) * (line == 1) <= start < row.end:
                return index
        raise NoRowsYet(f"line {line}, given as the header, is empty or past the start that is sampled")

    def _named_header(self, solid: int) -> int | None:
        """The line that holds most of the names asked for: the last above the readings, else the first."""
        best, most = None, 0
        for index, row in enumerate(self.rows if self.wanted else ()):
            if index >= solid and (most or index > solid + 500):
                break
            if (index < solid or not count_values(row)) and (named := self.names_in(row)):
                names = {fold(name) for name in named[0]}
                found = sum(name in names or set(name.split("+")) <= names for name in self.wanted)
                if found and found >= most:
                    best, most = index, found
        return best

    def _likely_header(self, solid: int) -> int | None:
        def merit(index: int) -> tuple[bool, ...]:
            names = (self.names_in(self.rows[index]) or ([""], []))[0]
            return (
                2 * sum(map(bool, names)) > len(names),
                not count_values(self.rows[index]),
                2 * sum(bool(_UNIT.fullmatch(name)) for name in names) <= len(names),
                len(set(names)) == len(names),
                not self.rows[index].is_comment,
            )

        nearest = range(solid - 1, max(solid - 200, -1), -1)
        fitting = [index for index in nearest if self._fits(self.rows[index])]
        # A comment of as many words as there are columns is a header only right above the readings.
        fitting = [index for index in fitting if not self.rows[index].is_comment or index >= solid - 3]
        if fitting:
            return max(fitting, key=merit)
        wordy = (i for i in nearest[:3] if self.rows[i].filled > 1 and not count_values(self.rows[i]))
        return next(wordy, None)

    def _fits(self, row: Row) -> bool:
        return not self._is_damaged_reading(row) and self.names_in(row) is not None

    def _is_damaged_reading(self, row: Row) -> bool:
        """A row of the right width, with no word where a number or time belongs."""
        if self.width > 2 and row.cells == ["", *map(str, range(self.width - 1))]:
            return False
        words = (
            re.match(r"[\W_]*[^\W\d]", cell) and not _PLACEHOLDER.fullmatch(cell) and kind_of(cell) == "text"
            for cell, kind in zip(row.cells, self.kinds, strict=False)
            if kind != "text"
        )
        return (
            len(row.cells) == self.width
            and not row.is_comment
            and not any(words)
            and any(map(str.isalnum, "".join(row.cells)))
        )

    def _is_subheading(self, row: Row) -> bool:
        """Units, a ruler or a comment between the header and the readings."""
        if all(re.fullmatch(r"[-=_+:| ]{2,}|", cell) for cell in row.cells) or re.match(
            r"#(?:\s|$)", row.cells[0]
        ):
            return True
        cells = [
            cell for cell, kind in zip(row.cells, self.kinds, strict=False) if kind in ("number", "time")
        ]
        units = [
            cell for cell in cells if re.search(r"[^\W\d]|%|°", cell) and not _PLACEHOLDER.fullmatch(cell)
        ]
        if not units or len(row.cells) < 2:
            return False
        if all(re.fullmatch(r"\d+[a-z]", cell) for cell in row.cells) and len(set(self.kinds)) > 1:
            return True  # the widths and types of an RDB table
        return all(
            (kind_of(cell) != "time" and not re.match(r"[-+.]?\d", cell)) or re.match(r"1$|1/|10\^", cell)
            for cell in cells
        )

    def names_in(self, row: Row) -> tuple[list[str], list[tuple[int, ...]]] | None:
        """The names in a line and the cells below each, if the line fits the readings as their header."""
        line = self.data[row.start : row.end]
        bare = re.sub(rb"^\s*(?:#+|%+|//)[ ]*(?:(?:fields|columns):\s*)?", b"", line, flags=re.IGNORECASE)
        aligned = self.separator in (ALIGNED, WIDELY_ALIGNED)
        # A mark alone in its cell is a name, as in `#,time,value`.
        lines = (
            [line]
            if bare == line
            else [bare, line]
            if aligned or len(row.cells[0]) > 1
            else [line, bare.lstrip()]
        )
        single = [(place,) for place in range(self.width)]
        for text in lines:
            for separator in [self.separator, WIDELY_ALIGNED, ","] if aligned else [self.separator]:
                for found in split(text, separator, self.codec, 1):
                    names = found.cells[: found.filled]
                    if not aligned:
                        width = self._width_under(found)
                        if width:
                            return (found.cells + [""] * width)[:width], [(place,) for place in range(width)]
                        continue
                    for spelled in (names, _with_units_attached(names)):
                        for places in (single, self._joined_places()):
                            if len(spelled) == len(places):
                                return spelled, places
                        if 1 < len(spelled) < self.width and set(self.kinds[len(spelled) - 1 :]) == {"text"}:
                            return spelled, single[: len(spelled)]
        return None

    def _width_under(self, header: Row) -> int:
        """The number of columns, if the header has a cell for each that the rows fill."""
        filled = sorted(row.filled for row in self.body)
        usual = filled[len(filled) * 3 // 4]
        if header.filled < min(2, usual) and len(header.cells) != 2:
            return 0
        if header.filled <= self.width and len(header.cells) >= usual:
            return max(header.filled, min(filled[-1], len(header.cells)))
        # Rows may leave out their last cells where those are empty.
        longer = header.filled > self.width and any(
            len(row.cells) == header.filled and row.start > header.start + 0 and count_values(row)
            for row in self.rows[-2000:]
            if len(row.cells) != self.width
        )
        return header.filled if longer else 0

    def _joined_places(self) -> list[tuple[int, ...]]:
        """The cells of aligned rows, with a time joined to its date and a unit passed over."""
        places: list[tuple[int, ...]] = []
        for place, kind in enumerate(self.kinds):
            before = self.kinds[place - 1] if place else ""
            texts = {row.cells[place].upper() for row in self.body}
            if (places and (kind == before == "time" or (before == "time" and texts <= {"AM", "PM", "UTC"}))) or (before == "number" and kind == "text" and len(texts) == 1):
                places[-1] += (place,)
            else:
                places.append((place,))
        return places


def _with_units_attached(words: list[str]) -> list[str]:
    """Makes one name of `Time (s)`."""
    names: list[str] = []
    for word in words:
        if names and (word.startswith(("(", "[")) or names[-1].count("(") > names[-1].count(")")):
            names[-1] += f" {word}"
        else:
            names.append(word)
    return names
