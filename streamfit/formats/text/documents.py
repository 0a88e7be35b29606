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
from streamfit.formats.columns import fold
from streamfit.options.reading import Reading


def is_json_document(sample: bytes) -> bool:
    """Whether this begins an array of records or an indented object, and not JSON Lines."""
    text = sample.removeprefix(codecs.BOM_UTF8).strip()
    if re.match(rb'\[\s*[\[{]|\[\s*\]$|\{\s*\n\s*"', text):
        return True
    return bool(re.match(rb'\{\s*"', text) and b"\n" not in text and re.search(rb":\s*\[\s*[\[{]", text))


def json_lines(document: bytes) -> bytearray:
    """The records of a JSON document, one a line."""
    lines = bytearray(_records_within(document.removeprefix(codecs.BOM_UTF8)))
    if not lay_out_records(lines):
        raise DataError("the JSON is cut short or damaged: its brackets do not match")
    return lines


def _records_within(document: bytes) -> Any:
    """Web services wrap their records, as in `{"status": "ok", "data": [...]}`."""
    import msgspec

    try:
        members = (
            msgspec.json.decode(document, type=dict[str, msgspec.Raw])
            if re.match(rb"\s*\{", document)
            else {}
        )
    except msgspec.DecodeError:  # a run of objects, or damage that the decoder will locate
        return document
    lists = {name: raw for name, raw in members.items() if re.match(rb"\[\s*[\[{]", memoryview(raw))}
    if len(lists) > 1:
        raise DataError(f"the JSON holds several lists of records ({', '.join(lists)}): extract one of them")
    return next(iter(lists.values()), document)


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
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            if sheet.start is not None:
                title = f"sheet {name!r}" + f" of {len(names)}" * (len(names) > 1)
                yield title, *_as_text(sheet.start[0], sheet.to_python(), request)
    except calamine.CalamineError as error:
        raise DataError(f"the workbook is cut short, damaged or locked ({error})") from error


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
