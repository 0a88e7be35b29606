"""Columns as lines of CSV or JSON, without a Python object for each cell."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamfit._kernel.text.write_rows import join_cells
from streamfit.terminal import printable
from streamfit.texts import Texts

_PLAIN = bytes(set(range(32, 127)) - set(b'"\\'))
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")  # noqa: RUF001
_NUMBER = re.compile(r"[-+]\d+(\.\d+)?")
_MAY_OPEN_FORMULA = np.frombuffer(b" =+-@", np.uint8)


class Times(NamedTuple):
    """Nanoseconds since 1970, the least integer where there is none, and how many decimals a second needs."""

    ticks: Any
    decimals: int


def csv_lines(columns: list[Any], on_terminal: bool, spare: Any = None) -> Any:
    """Each column is an array of numbers, `Times` or `Texts`. `spare` is the `base` of an earlier result."""
    cells, after = [], b""
    for column in columns:
        quote = b'"' * isinstance(column, Texts)
        if quote and not _is_harmless(column):
            column = column.rewritten(lambda text: harmless(text, on_terminal).replace('"', '""'))
        cells.append((after + quote, *_cells(column)))
        after = quote + b","
    return join_cells(len(cells[0][2]) - (cells[0][1] == "text"), cells, after[:-1] + b"\n", True, spare)


def harmless(text: str, on_terminal: bool) -> str:
    """Spreadsheets run a cell that starts like a formula, and take one that starts with ' as text."""
    text = printable(text) if on_terminal else text
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _is_harmless(texts: Texts) -> bool:
    starts = texts.offsets[:-1][np.diff(texts.offsets) > 0]
    return texts.holds_only(_PLAIN) and not np.isin(texts.data[starts], _MAY_OPEN_FORMULA).any()


def json_lines(record: Mapping[str, Any], count: int, optional: tuple[str, ...] = ()) -> Any:
    """`count` records in ASCII. Arrays and `Texts` in `record` have a value for each; the rest is shared.

    The `optional` fields, which are `Texts` and come last, are left out where they are empty.
    """
    cells, lead = [], ""
    pieces = [*_pieces({name: value for name, value in record.items() if name not in optional})]
    pieces[-1:-1] = [_if_filled(name, record[name]) for name in optional if len(record[name].data)]
    for piece in pieces:
        if isinstance(piece, str):
            lead += piece
        else:
            cells.append((lead.encode(), *_cells(piece)))
            lead = ""
    return join_cells(count, cells, f"{lead}\n".encode(), False)


def _pieces(value: Any) -> Iterator[Any]:
    """Fixed text, and the columns between."""
    if isinstance(value, Texts):
        yield from ('"', value if value.holds_only(_PLAIN) else value.rewritten(_escaped), '"')
    elif isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, Mapping):
        yield "{"
        for place, (name, member) in enumerate(value.items()):
            yield f"{',' * bool(place)}{json.dumps(name)}:"
            yield from _pieces(member)
        yield "}"
    elif isinstance(value, list):
        yield "["
        for place, member in enumerate(value):
            yield "," * bool(place)
            yield from _pieces(member)
        yield "]"
    else:
        yield json.dumps(value, allow_nan=False)


def _if_filled(name: str, texts: Texts) -> Texts:
    return texts.rewritten(lambda text: text and f",{json.dumps(name)}:{json.dumps(text)}")


def _escaped(text: str) -> str:
    return json.dumps(text)[1:-1]


def _cells(column: Any) -> tuple[str, Any, Any]:
    if isinstance(column, Times):
        return "time", *column
    if isinstance(column, Texts):
        return "text", np.ascontiguousarray(column.offsets, np.int64), column.data
    if column.dtype.kind == "b":
        return _cells(Texts.coded(["false", "true"], column.astype(np.intp)))
    if column.dtype.kind == "f":
        return "double", np.ascontiguousarray(column, np.float64), None
    return "integer", np.ascontiguousarray(column, np.int64), None
