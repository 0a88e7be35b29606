"""Finds the header and the first reading among the rows of a sample.

The bulk of the rows shows what a reading looks like. The header is a line above the first such row that has
a name for each of its cells.
"""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from streamfit.formats.columns import fold
from streamfit.formats.detect.separators import (
    PLACEHOLDER,
    VALUES,
    WIDELY_ALIGNED,
    Row,
    count_values,
    is_aligned,
    kind_of,
    split,
    spread,
    usual_width,
)

_UNIT = re.compile(
    r"|[(\[].*[)\]]|[^(\[]{0,4}[°%/^µ][^(\[]{0,5}|[-=_: ]+|deg.*|\d+[a-z]|h|hpa|min|ts|rn|ppm|ppb|rpm"
    r"|psi|ft|cm|[mknu]?(?:[sgmvawlnjkcf]|pa|hz|sec|bar|volts?|ohms?|wh)|utc|seconds?|units?",
    re.IGNORECASE,
)
_REMARK = re.compile(r"|.*(?:note|comment|remark|event|flag|message|bemerkung|kommentar).*", re.IGNORECASE)
_HEADER_MARK = re.compile(rb"^\s*(?:#+|%+|//) *(?:(?:fields|columns):\s*)?", re.IGNORECASE)


class Columns(NamedTuple):
    names: list[str]
    places: list[tuple[int, ...]]
    """The cells of each column. Between aligned columns, a date and its time are two cells."""

    @classmethod
    def one_per_cell(cls, names: Sequence[str], width: int) -> "Columns":
        return cls([*names, *[""] * width][:width], [(place,) for place in range(width)])


class HeaderFinder:
    """`width` is the usual number of cells, or 0 if no row holds a value; `kinds` is what each cell holds."""

    def __init__(self, data: bytes, codec: str, separator: str, rows: list[Row]) -> None:
        self._data, self._codec, self._separator, self._rows = data, codec, separator, rows
        uncommented = [row for row in rows if not row.is_comment]
        # Failing others, rows that start with `#` are readings, as in `#1,20.5`.
        tested = spread(uncommented, 60)
        if not usual_width(tested):
            tested = [row for row in uncommented if row.has_digit][:200]
        if not usual_width(tested):
            tested = [row for row in rows if re.match(r"#\w+$", row.cells[0])][:200]
        self._learn(tested, usual_width(tested))
        if self.width and not any(map(self._could_be_header, rows[: self.solid][-200:])):
            # However many rows disagree later, a header and the row below it settle the width.
            for header, row in itertools.pairwise(rows[: self.solid + 1]):
                if len(header.cells) == len(row.cells) and not count_values(header) and count_values(row) > 1:
                    self._learn([row, *tested], len(row.cells))
                    break

    def _learn(self, tested: Sequence[Row], width: int) -> None:
        self.width = width
        self.body = [row for row in tested if len(row.cells) == width and count_values(row)]
        self.kinds = []
        for cells in zip(*(row.cells for row in reversed(self.body)), strict=True):
            votes = Counter(_kind_meant(cell) for cell in cells if not PLACEHOLDER.fullmatch(cell))
            self.kinds.append(votes.most_common(1)[0][0] if votes else "")
        self._labels = {
            cell for row in self.body[len(self.body) // 2 :][:1] for cell in row.cells if cell.endswith(":")
        }
        if len(self.body) < 3 or sum(bool(self._labels.intersection(row.cells)) for row in self.body) < 3:
            self._labels = set()
        solid = (index for index, row in enumerate(self._rows) if self._is_solid(row) or row is self.body[-1])
        self.solid = next(solid) if self.body else 0

    def _values_in(self, row: Row) -> list[tuple[str, str]]:
        """The cells that stand where a number or time belongs, each with that kind, but for placeholders."""
        pairs = zip(row.cells, self.kinds, strict=False)
        return [(cell, kind) for cell, kind in pairs if kind in VALUES and not PLACEHOLDER.fullmatch(cell)]

    def _is_detail(self, row: Row) -> bool:
        """Whether a row is like `Serial: 12`, and the readings are not."""
        return any(cell.endswith(":") and cell not in self._labels for cell in row.cells)

    def end_of_earlier_table(self) -> int:
        """Where readings of another width end, if they come first and begin with the same kinds of cells.

        They are the table then: a log that gains a column must not lose what came before. Else 0.
        """
        rows = self._rows[: self.solid]
        alike = [
            index
            for index, row in enumerate(rows)
            if len(row.cells) != self.width and self._begins_alike(row)
        ]
        if not alike:
            return 0
        # Two rows of numbers above a header may as well be details of the export, unless it is theirs too.
        names = [
            {fold(cell) for cell in row.cells} for row in rows if row.filled > 1 and not count_values(row)
        ]
        is_shared = any(len(one & other - {""}) > 1 for one, other in itertools.pairwise(names))
        has_header = any(not count_values(row) and self._could_be_header(row) for row in rows[alike[-1] :])
        return alike[-1] + 1 if len(alike) > 2 or is_shared or not has_header else 0

    def _begins_alike(self, row: Row) -> bool:
        pairs = [
            (kind_of(cell), kind) for cell, kind in zip(row.cells, self.kinds, strict=False) if cell and kind
        ]
        is_alike = all(own == kind for own, kind in pairs) and sum(kind in VALUES for _, kind in pairs) > 1
        return is_alike and not (row.is_comment or self._is_detail(row) or _numbers_the_columns(row))

    def _is_solid(self, row: Row) -> bool:
        """Whether a row is a reading beyond doubt."""
        if not row.filled <= self.width <= len(row.cells) or row.is_prose or _numbers_the_columns(row):
            return False
        values = self._values_in(row)
        labelled = self._is_detail(row)
        return bool(values) and not labelled and all(kind_of(cell) == kind for cell, kind in values)

    def _is_damaged_reading(self, row: Row) -> bool:
        """A row of the right width, with no word where a number or time belongs."""
        if len(row.cells) != self.width or row.is_comment or _numbers_the_columns(row):
            return False
        values = self._values_in(row)
        if not values:
            return "text" not in self.kinds and any(map(str.isalpha, "".join(row.cells)))
        labelled = self._is_detail(row)
        opens_well = kind_of(row.cells[0]) == self.kinds[0] in VALUES
        return not labelled and (opens_well or all(_kind_meant(cell) in VALUES for cell, _ in values))

    def _mostly_reads(self, row: Row) -> bool:
        """A row of the right width with several of its values in place, whatever its other cells hold."""
        in_place = sum(kind_of(cell) == kind for cell, kind in self._values_in(row))
        is_odd = row.is_comment or self._is_detail(row) or _numbers_the_columns(row)
        return len(row.cells) == self.width and in_place > 1 and not is_odd

    def _is_subheading(self, row: Row) -> bool:
        """Units, a ruler or a comment between the header and the readings."""
        if row.is_prose or all(re.fullmatch(r"[-=_+:| ]*", cell) for cell in row.cells):
            return True
        if len(set(self.kinds)) > 1 and all(re.fullmatch(r"\d+[a-z]", cell) for cell in row.cells):
            return True  # the width and type of each column, as in an RDB table
        cells = [cell for cell, _ in self._values_in(row)]
        if any(map(_UNIT.fullmatch, cells)):
            cells = [cell for cell in cells if not re.match(r"1$|1/\D|10\^", cell)]
        is_prose = any(cell.count(" ") > 1 for cell in cells)
        return len(row.cells) > 1 and not is_prose and {_kind_meant(cell) for cell in cells} == {"text"}

    def _could_be_header(self, row: Row) -> bool:
        return not self._is_damaged_reading(row) and self.columns_under(row) is not None

    def find_header(self, wanted: Sequence[str]) -> int | None:
        """The index of the header or, failing that, of a line of words that does not fit the readings."""
        index, rows = self._nearest_header(wanted), self._rows
        # A header that comes again is no reason to lose the rows below its first time.
        repeats = (i for i in range(index or 0) if rows[i].cells == rows[index or 0].cells)
        return next((i for i in repeats if any(count_values(row) > 1 for row in rows[i + 1 : i + 4])), index)

    def _nearest_header(self, wanted: Sequence[str]) -> int | None:
        named = self._line_naming([name for name in wanted if not self._is_position(name)])
        if named is not None:
            return named
        rows, nearest = self._rows, range(self.solid - 1, max(self.solid - 200, -1), -1)
        # A comment of as many words as there are columns is a header only right above the readings.
        near = [index for index in nearest if not rows[index].is_comment or index >= self.solid - 3]
        # Names may be numbers, but not in one line after the other.
        reads = {index for index in nearest if self._mostly_reads(rows[index])}
        near = [index for index in near if not (index in reads and {index - 1, index + 1} & reads)]
        if fitting := [index for index in near if self._could_be_header(rows[index])]:
            return max(fitting, key=self._merit)
        return next((i for i in nearest[:3] if rows[i].filled > 1 and not count_values(rows[i])), None)

    def _is_position(self, name: str) -> bool:
        return all(part.isdecimal() and int(part[:9]) <= self.width for part in name.split("+"))

    def _line_naming(self, wanted: list[str]) -> int | None:
        """The line that holds most of the names asked for: the last above the readings, else the first."""
        best, most = None, 0
        for index, row in enumerate(self._rows[: self.solid + 500] if wanted else ()):
            if index >= self.solid and most:
                break
            words = fold(" ".join(row.cells))
            mentioned = any(name.split("+")[0] in words for name in wanted)
            # Names may be numbers, such as years, and then the header passes for the first reading.
            is_reading = index > self.solid and self._is_solid(row)
            if mentioned and not is_reading and (columns := self.columns_under(row, wanted)):
                names = {fold(name) for name in columns.names}
                found = sum(name in names or set(name.split("+")) <= names for name in wanted)
                if found and found >= most:
                    best, most = index, found
        return best

    def _merit(self, index: int) -> tuple[bool, ...]:
        row = self._rows[index]
        names = columns.names if (columns := self.columns_under(row)) else []
        return (
            2 * sum(map(bool, names)) > len(names),
            not count_values(row),
            2 * sum(bool(_UNIT.fullmatch(name)) for name in names) <= len(names),
            len(set(names)) == len(names),
            not row.is_comment,
        )

    def first_reading(self, header: int | None) -> int:
        """The index of the first row to be read. A damaged one counts, so that it is reported."""
        # A capture may begin in mid-stream, with the header printed at a later restart.
        if header is None or header > self.solid + 2:
            first = self.solid
            while first and self._is_damaged_reading(self._rows[first - 1]):
                first -= 1
            earlier = (index for index, row in enumerate(self._rows[:first]) if self._mostly_reads(row))
            return first if header is not None else next(earlier, first)
        first = header + 1
        while first < len(self._rows) and first != self.solid and self._is_subheading(self._rows[first]):
            first += 1
        return first

    def unnamed_columns(self) -> Columns:
        places = self._joined_places(signs_only=True)[: max(row.filled for row in self.body)]
        return Columns([""] * len(places), places)

    def columns_under(self, row: Row, wanted: Sequence[str] = (), is_given: bool = False) -> Columns | None:
        """The columns that a line names, if it fits the readings as their header.

        With a `wanted` name it may have more or fewer than the rows have cells, counted from the left.
        """
        if columns := self._fitting_columns(row):
            return columns
        if not is_given:
            names = [fold(cell) for cell in row.cells[: row.filled]]
            if (
                len(names) < 2
                or count_values(row)
                or not set(wanted) & set(names)
                or self._may_be_shifted(names)
            ):
                return None
        return Columns.one_per_cell(row.cells, max(row.filled, *(one.filled for one in self.body)))

    def _may_be_shifted(self, names: Sequence[str]) -> bool:
        """Names may hold spaces, numbers may hold commas, and R leaves its column of row names unnamed."""
        if is_aligned(self._separator):
            return len(names) + 1 >= self.width or set(self.kinds) != {"number"}
        if not len(names) < self.width <= 2 * len(names):
            return False
        cells = [cell for row in self.body for cell in row.cells]
        firsts = {row.cells[0] for row in self.body}
        has_row_names = (
            len(names) == self.width - 1 and self.kinds[0] != "time" and len(firsts) == len(self.body)
        )
        return has_row_names or (self._separator == "," and not any("." in cell for cell in cells))

    def _fitting_columns(self, row: Row) -> Columns | None:
        line = self._data[row.start : row.end]
        bare = _HEADER_MARK.sub(b"", line)
        if row.filled == self.width - 1 and not row.is_comment and self._has_row_labels(line):
            return Columns.one_per_cell(["", *row.cells], self.width)
        if not is_aligned(self._separator):
            # A mark alone in its cell is a name, as in `#,time,value`.
            rows = (
                [row]
                if bare == line or len(row.cells[0]) == 1
                else [*self._split(bare, self._separator), row]
            )
            width = next(filter(None, map(self._width_under, rows)), 0)
            return Columns.one_per_cell(rows[0].cells, width) if width else None

        for separator in (self._separator, WIDELY_ALIGNED, ","):
            for found in self._split(bare, separator):
                for names in (found.cells[: found.filled], _with_units_attached(found.cells[: found.filled])):
                    remark = 1 < len(names) < self.width and set(self.kinds[len(names) - 1 :]) == {"text"}
                    unused = len(names) == self.width + 1 and _REMARK.fullmatch(names[-1])
                    if len(names) == self.width or remark or unused:
                        return Columns.one_per_cell(names, min(len(names), self.width))
                    if len(names) == len(places := self._joined_places()):
                        return Columns(names, places)
        return None

    def _has_row_labels(self, header: bytes) -> bool:
        """R quotes the numbers of its rows, and pandas indents the header past them. Neither names them."""
        first = self._rows[self.solid]
        line = self._data[first.start : first.end]
        from_r = line.startswith(b'"1"') and line.count(b'"') < 2 * self.width
        return from_r or (header.startswith(b"  ") and line.startswith(b"0 "))

    def _split(self, line: bytes, separator: str) -> list[Row]:
        return split(line, separator, self._codec, 1)

    def _width_under(self, header: Row) -> int:
        """The number of columns, if the header has a cell for each that the rows fill; else 0."""
        filled = sorted(row.filled for row in self.body)
        usual = filled[len(filled) * 3 // 4]
        if len(header.cells) < usual or (header.filled < 2 < usual):
            return 0
        if header.filled <= self.width:
            return max(header.filled, min(filled[-1], len(header.cells)))
        # Rows may leave out their last cells where those are empty.
        optional = all(map(_REMARK.fullmatch, header.cells[self.width :])) or any(
            len(row.cells) == header.filled and row.start > header.start and count_values(row) > 1
            for row in self._rows
        )
        return header.filled if optional else 0

    def _joined_places(self, signs_only: bool = False) -> list[tuple[int, ...]]:
        """The cells of aligned rows, with a time joined to its date, and a sign and unit to a number."""
        places: list[tuple[int, ...]] = [(0,)]
        for place, (before, kind) in enumerate(itertools.pairwise(self.kinds), 1):
            texts = {row.cells[place].upper() for row in self.body}
            is_unit = kind == "text" and before in VALUES and (len(texts) == 1 or texts == {"AM", "PM"})
            signs = {row.cells[place - 1] for row in self.body}
            is_signed = kind == "number" and signs <= {"+", "-"} and is_aligned(self._separator)
            if (is_signed and ("+" in signs or not signs_only)) or (
                not signs_only and (is_unit or kind == before == "time")
            ):
                places[-1] += (place,)
            else:
                places.append((place,))
        return places


def _kind_meant(cell: str) -> str:
    """Takes a damaged number for a number."""
    kind = kind_of(cell)
    return "number" if kind == "text" and re.fullmatch(r"\W{0,2}\d[^ ]*", cell) else kind


def _numbers_the_columns(row: Row) -> bool:
    """The header that pandas gives a table without names."""
    return len(row.cells) > 2 and not row.cells[0] and row.cells[1:] == [*map(str, range(len(row.cells) - 1))]


def _with_units_attached(words: list[str]) -> list[str]:
    """Makes one name of `Time (s)`."""
    names: list[str] = []
    for word in words:
        if names and (word.startswith(("(", "[")) or names[-1].count("(") > names[-1].count(")")):
            names[-1] += f" {word}"
        else:
            names.append(word)
    return names
