"""Finds the table in a sample of text: its encoding, separator, header and first reading."""

import codecs
import re
import string
from dataclasses import dataclass

from streamfit._kernel.text.scanner import with_gaps_filled
from streamfit.errors import DataError, UsageError
from streamfit.formats.columns import fold, mentioned
from streamfit.formats.detect.header import Columns, HeaderFinder
from streamfit.formats.detect.sections import table_start
from streamfit.formats.detect.separators import (
    ALIGNED,
    Row,
    count_values,
    find_separator,
    given_separator,
    is_aligned,
    kind_of,
    split,
)
from streamfit.limits import MAX_PREAMBLE_LINES, MAX_ROW_BYTES
from streamfit.options.reading import Reading

# A table has too few words to tell Windows-1250 from -1252, so the commoner one is taken.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1251"]
# In these a byte below 128 always stands for itself, so the scanner can take them as they are.
_DIRECT = ("utf-8", "ascii", "cp125", "iso8859", "mac", "cp437", "cp850")
_TIME = rb"\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:\.\d++)?Z?\]?"
_PREFIX = re.compile(
    rb"(?m)^(?:(?P<time>%s)|[A-Za-z][\w-]*+(?:/[\w-]++)++)(?P<gap> -> | (?=-?\d++[.,;|\t]))" % _TIME
)
_PREFIXED_NAMES = re.compile(
    rb"(?m)^%s(?= (?:-> )?(?:[A-Za-z][^,;|\t\n]*+[,;|\t] *+)++[A-Za-z][^,;|\t\n]*+$)" % _TIME
)
_FILLING = (string.ascii_letters + string.digits + "-+._").encode()
_PLAIN_SHAPE = re.compile(rb"(?:[ :]*,)+[ :]*\r?\n")


class NoRowsYet(DataError):
    """The sample holds no reading."""


@dataclass(frozen=True)
class Structure:
    """The table in a sample. Offsets are into `data`: the sample in the encoding `codec`, after `skipped`."""

    data: bytes
    skipped: int
    """The size of a byte order mark."""
    encoding: str
    codec: str
    separator: str
    names: list[str]
    """Empty strings where there is no header."""
    places: list[tuple[int, ...]]
    kinds: list[str]
    """For each cell: "number", "time", "text" or, if always empty, ""."""
    header: Row | None
    misfit: Row | None
    """A line that looks like a header but has another number of cells than the rows."""
    above: list[Row]
    rows: list[Row]
    complete: bool
    """Whether those are all the rows of the input."""
    gap: tuple[int, bytes] | None = None

    def line_at(self, offset: int) -> int:
        return _line_at(self.data, offset)


def detect_structure(sample: bytes, request: Reading, complete: bool = False) -> Structure:
    encoding = _encoding(sample, request.encoding)
    codec = encoding if encoding.startswith(_DIRECT) else "utf-8"
    if codec != encoding:
        sample = codecs.getincrementaldecoder(encoding)("replace").decode(sample).encode()
    data = sample.removeprefix(codecs.BOM_UTF8)
    skipped = len(sample) - len(data)
    if complete and not data.endswith((b"\n", b"\r")):
        data += b"\n"
    separator, gap = _separator(data, codec, request)
    if gap:
        # A header has a prefix too.
        data = _PREFIXED_NAMES.sub(lambda match: b"time".ljust(len(match[0])), data) if gap[0] else data
        data = with_gaps_filled(data, gap[1], gap[0], ord(separator))
    every = split(data, separator, codec, MAX_PREAMBLE_LINES)
    if len(every) == MAX_PREAMBLE_LINES:
        data, complete = data[: every[-1].end], False
    rows = [row for row in every if any(row.cells)]
    asked = [*request.columns, *mentioned(request)]
    wanted = [fold(name) for name in asked if name]
    start, further = table_start(rows, wanted) if request.header is None else (0, None)
    if further:
        raise DataError(
            f"line {_line_at(data, further.start)} starts a second table: save each in its own file"
        )
    if request.header:
        start = _row_on_line(data, rows, request.header)
    details, rows = rows[:start], rows[start:]
    finder = HeaderFinder(data, codec, separator, rows)
    if end := request.header is None and finder.end_of_earlier_table():
        finder = HeaderFinder(data, codec, separator, rows[:end])
    if not finder.width:
        raise _no_rows(data, every[-1].end if every else 0, complete)

    index = finder.find_header(wanted) if request.header is None else 0 if request.header else None
    line = None if index is None else rows[index]
    columns = finder.columns_under(line, wanted, bool(request.header)) if line else None
    header, misfit = (line, None) if columns else (None, line)
    first = finder.first_reading(index if columns else None)
    if first == len(rows):
        raise _no_rows(data, len(data), complete)
    names, places = columns or finder.unnamed_columns()
    width = places[-1][-1] + 1
    kinds = (finder.kinds + [""] * width)[:width]
    return Structure(
        data,
        skipped,
        encoding,
        codec,
        separator,
        names,
        places,
        kinds,
        header,
        misfit,
        details + rows[:first],
        rows[first:],
        complete,
        gap,
    )


def _separator(data: bytes, codec: str, request: Reading) -> tuple[str, tuple[int, bytes] | None]:
    """And the gap after a time or topic that stands before each line, if the rest has several cells."""
    given = given_separator(request.separator) if request.separator else None
    middle = _PREFIX.match(data, data.rfind(b"\n", 0, len(data) // 2) + 1)
    if middle and not (given and is_aligned(given)):
        payloads, count = _PREFIX.subn(b"", data)
        separator = given or find_separator(payloads, codec)
        mark = separator.encode()
        # A header without the prefix says that it is part of a cell, and one comma may be a decimal mark.
        first = data.rfind(b"\n", 0, data.find(mark)) + 1
        is_plain = middle["gap"] != b" " or (
            _PREFIX.match(data, first)
            and (mark != b"," or b"." in payloads or payloads.count(mark) > 1.5 * count)
        )
        if is_plain and 2 * count > data.count(b"\n") and not is_aligned(separator) and mark in payloads:
            return separator, (len(middle["time"] or b""), middle["gap"])
        if middle["gap"] != b" " and 2 * count > data.count(b"\n"):
            return given or ALIGNED, None
    return given or find_separator(data, codec), None


def line_shapes(lines: bytes) -> bytes:
    """What is left of lines without their words and plain numbers."""
    return lines.translate(None, _FILLING)


def plain_structure(sample: bytes, request: Reading) -> Structure | None:
    """A short way for the commonest input: a header, and rows of one shape with commas between their cells.

    A few rows from all over stand for the others.
    """
    if request.encoding or request.separator or request.header is not None or not sample.isascii():
        return None
    start, end = sample.find(b"\n") + 1, sample.rfind(b"\n") + 1
    shapes = line_shapes(sample[start:end])
    shape = shapes[: shapes.find(b"\n") + 1]
    count = len(shapes) // (len(shape) or 1)
    if count < 10 or not _PLAIN_SHAPE.fullmatch(shape) or shapes != shape * count:
        return None
    cuts = [sample.rfind(b"\n", 0, at) + 1 for at in range(end - 1, start, (start - end) // 5)]
    first = sample.split(b"\n", 4)[:4]
    data = b"\n".join([*first, *(sample[at : sample.find(b"\n", at)] for at in reversed(cuts)), b""])
    header, *rows = split(data, ",", "utf-8")
    kinds, *others = {tuple(map(kind_of, row.cells)) for row in rows}
    is_named = all(cell[:1].isalpha() and kind_of(cell) == "text" for cell in header.cells)
    if others or not is_named or len(header.cells) != len(kinds) or "" in kinds or count_values(rows[0]) < 2:
        return None
    names, places = Columns.one_per_cell(header.cells, len(kinds))
    return Structure(
        data, 0, "utf-8", "utf-8", ",", names, places, [*kinds], header, None, [header], rows, False
    )


def _encoding(sample: bytes, given: str | None) -> str:
    if given is None and sample.isascii() and b"\0" not in sample:
        return "utf-8"  # importing the library takes longer than a small fit
    if given is None:
        import chardet

        given = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    if given is None:
        raise DataError("this is not text in a known encoding: name one with --encoding, or a --format")
    try:
        " ".encode(given)
        codecs.getincrementaldecoder(given)("replace").decode(sample[:4])
    except LookupError:
        raise UsageError(f"there is no encoding {given!r}") from None
    except UnicodeError as error:
        raise DataError(f"this is not {given}: {error}. Name the byte order, as in utf-16-le") from None
    return codecs.lookup(given).name.removesuffix("-sig")


def _line_at(data: bytes, offset: int) -> int:
    return len(data[:offset].splitlines()) + 1


def _row_on_line(data: bytes, rows: list[Row], line: int) -> int:
    start = sum(map(len, data.splitlines(keepends=True)[: line - 1]))
    for index, row in enumerate(rows):
        if row.start <= start < row.end:
            return index
    raise NoRowsYet(f"line {line}, given as the header, is empty or not there")


def _no_rows(data: bytes, end: int, complete: bool) -> DataError:
    line = _line_at(data, end)
    if len(data) - end > MAX_ROW_BYTES:
        return DataError(
            f"line {line} is longer than {MAX_ROW_BYTES:,} bytes, or has a quote that never closes"
        )
    if complete and end < len(data):
        return DataError(f"line {line} opens a quote that never closes")
    if not complete:
        return NoRowsYet(f"there is no row with a number or a time in the first {line - 1:,} lines")
    return NoRowsYet("there is no row with a number or a time" if data.strip() else "the input is empty")
