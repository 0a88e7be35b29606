"""Formats that are read whole, and rewritten as lines for the decoders of text."""

import codecs
import csv
import datetime
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

from streamfit._kernel.text.keyed_columns import lay_out_records
from streamfit.errors import DataError, UsageError
from streamfit.formats.columns import fold, mentioned
from streamfit.options.reading import Reading

_LIST_OF_RECORDS = re.compile(rb"\[\s*[\[{]")
_DEEPEST = 4


def is_json_document(sample: bytes) -> bool:
    """Whether this begins an array of records or an indented object, and not JSON Lines."""
    text = sample.removeprefix(codecs.BOM_UTF8).strip()
    if re.match(rb'\[\s*[\[{]|\[\s*\]$|\{\s*\n\s*"', text):
        return True
    return bool(re.match(rb'\{\s*"', text) and b"\n" not in text and re.search(rb":\s*\[", text))


def json_lines(document: bytes, request: Reading) -> bytearray:
    """The records of a JSON document, one a line."""
    document = document.removeprefix(codecs.BOM_UTF8)
    wanted = [fold(name) for name in (*request.columns, *mentioned(request))]
    lines = bytearray(_records_within(document, wanted) if re.match(rb"\s*\{", document) else document)
    if not lay_out_records(lines):
        raise DataError("the JSON is cut short or damaged: its brackets do not match")
    return lines


def _records_within(document: bytes, wanted: list[str]) -> Any:
    """Web services wrap their records, as in `{"status": "ok", "data": [...]}`, or send an array a column."""
    import msgspec

    try:
        tables = dict(_tables(document, ()))
    except msgspec.DecodeError:  # a run of objects, or damage that the decoder will locate
        return document
    asked = [name for name in tables if any(f"{fold(name)}." in column for column in wanted)]
    lists = [name for name, table in tables.items() if not isinstance(table, dict)]
    name, *others = asked or lists or tables or [""]
    if others:
        raise DataError(
            f"the JSON holds several lists of records ({', '.join([name, *others])}): extract one of them"
        )
    table = tables.get(name, document)
    if isinstance(table, dict):
        rows = zip(*table.values(), strict=True)
        return msgspec.json.encode([dict(zip(table, row, strict=True)) for row in rows])
    return _unnested(table, wanted) if tables else table


def _decoded(raw: Any, kind: type) -> Any:
    """One level of an object or array. What is inside stays text, so that numbers keep their digits."""
    import msgspec

    return msgspec.json.decode(raw, type=dict[str, msgspec.Raw] if kind is dict else list[msgspec.Raw])


def _tables(raw: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    """Each list of records, and each object's arrays of one length, by their dotted names."""
    columns = {}
    for name, member in _decoded(raw, dict).items():
        dotted = ".".join((*path, name))
        if _LIST_OF_RECORDS.match(memoryview(member)):
            yield dotted, member
        elif memoryview(member)[0] == ord("["):
            columns[dotted] = _decoded(member, list)
        elif memoryview(member)[0] == ord("{") and len(path) < _DEEPEST:
            yield from _tables(member, (*path, name))
    longest = max(map(len, columns.values()), default=0)
    columns = {name: cells for name, cells in columns.items() if len(cells) == longest}
    if len(columns) > 1 and longest > 1:
        yield ".".join(path), columns


def _unnested(records: Any, wanted: list[str]) -> Any:
    """A record of a series and its points becomes one for each point, if their fields are asked for."""
    import msgspec

    if not re.match(rb"\[\s*\{", memoryview(records)) or not any("." in name for name in wanted):
        return records
    series = _decoded(records, list)
    inner = [
        name
        for name, member in _decoded(series[0], dict).items()
        if _LIST_OF_RECORDS.match(memoryview(member))
        and any(re.search(rf"(?<![\w.]){re.escape(fold(name))}\.(?!\d+\.)", column) for column in wanted)
    ]
    if len(inner) != 1:
        return records
    points = []
    try:
        for members in (_decoded(one, dict) for one in series):
            points += [members | {inner[0]: point} for point in _decoded(members.get(inner[0], b"[]"), list)]
    except msgspec.DecodeError as error:
        raise DataError(f"the records of the JSON differ in their shape ({error})") from None
    return msgspec.json.encode(points)


def sheets(workbook: IO[bytes], request: Reading) -> Iterator[tuple[str, bytes, Reading]]:
    """Each sheet that may be meant: its name, its rows as lines of text, and how to read those."""
    import python_calamine as calamine

    try:
        book = calamine.CalamineWorkbook.from_filelike(workbook)
        names = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
        if request.sheet is not None:
            names = [name for name in book.sheet_names if fold(name) == fold(request.sheet)]
            if not names:
                listing = ", ".join(map(repr, book.sheet_names))
                raise UsageError(f"there is no sheet {request.sheet!r}. The sheets are {listing}")
        for name in names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            if sheet.start is not None:
                title = f"sheet {name!r}" + f" of {len(names)}" * (len(names) > 1)
                yield title, *_as_text(sheet.start[0], _unmerged(sheet), request)
    except calamine.CalamineError as error:
        raise DataError(f"the workbook is cut short, damaged or locked ({error})") from error


def _unmerged(sheet: Any) -> list[list[Any]]:
    """A cell that is merged with those below it holds for each of their rows."""
    rows: list[list[Any]] = sheet.to_python()
    top, left = sheet.start
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if 0 <= first - top < len(rows) and 0 <= column - left < len(rows[0]):
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    return rows


def _as_text(empty_rows: int, rows: list[list[Any]], request: Reading) -> tuple[bytes, Reading]:
    # Numbers stored as text may have decimal commas, and the true numbers must then be written so too.
    texts = (cell for row in rows for cell in row if isinstance(cell, str))
    commas = request.decimal == "," or any(
        re.fullmatch(r"\s*-?\d+,(\d\d?|\d{4,})\s*", text) for text in texts
    )
    has_fractions = any(isinstance(cell, float) and not cell.is_integer() for row in rows for cell in row)
    decimal = request.decimal or ("," if commas else "." if has_fractions else None)

    def spell(cell: object) -> str:
        if isinstance(cell, datetime.timedelta):
            cell = cell.total_seconds()
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", decimal or ".")
        if isinstance(cell, datetime.date):  # midnight comes as a plain date
            return str(cell)
        return str(int(cell)) if isinstance(cell, bool) else " ".join(str(cell).splitlines())

    text = io.StringIO()
    text.write("\n" * empty_rows)  # a line's number is then that of its row
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(spell, row) for row in rows)
    return text.getvalue().encode(), replace(request, separator="\t", encoding="utf-8", decimal=decimal)
