"""Judges a line of delimited text that holds no number: a header, a message, or a row with nothing in it."""

import functools
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from streamfit._kernel.text.row_kinds import Kind  # type: ignore[attr-defined]
from streamfit.formats.detect.separators import PLACEHOLDER, VALUES, kind_of, splitter

if TYPE_CHECKING:
    from streamfit.formats.detect.layout import Layout

_FAILURE = re.compile(r"err|fail|warn|time.?out|ovf|off|no.?(data|value|sig)|invalid|bdl|lod|n\.?d\b|[<>!?]")
_UNIT = re.compile(r"[(\[]\S{1,8}[)\]]$")
_PROSE = re.compile(r"[^(\[]*\w \w")
_OTHER_SEPARATOR = re.compile(r"[,;|\t]\s*\"?[-+.]?\d[^a-z ]*(?:$|[,;|\t])")


def judge_of(layout: "Layout") -> Callable[[bytes, bool, bool], int]:
    """The judge takes a line, whether an empty one precedes it, and whether it has the cells of a reading."""

    @functools.lru_cache(maxsize=1024)
    def judge(line: bytes, is_apart: bool, fits: bool) -> int:
        line = line.lstrip(b"\xef\xbb\xbf" * (layout.codec == "utf-8"))
        rows = splitter(layout.separator, False).table(line + b"\n", 1, layout.codec)
        return int(_kind(rows[0][2], layout, is_apart, fits))

    return judge


def _kind(cells: list[str], layout: "Layout", is_apart: bool, fits: bool) -> Kind:
    is_titled = all(cell[:1].isupper() for cell in cells if cell)
    cells = [cell.strip().lower() for cell in cells]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    if cells[0].startswith("#") and cells[0] not in layout.header and not (layout.hashed or fits):
        return Kind.COMMENT
    wanted = [place for place in layout.own_positions if place < len(layout.header) and layout.header[place]]
    here = dict(enumerate(cells))
    known = sum(cell in layout.header for cell in cells if cell)
    if wanted and all(here.get(place) == layout.header[place] for place in wanted):
        return Kind.HEADER
    if known > 1 and known == len(list(filter(None, cells))):
        return Kind.OTHER_TABLE

    values = [here.get(place, "") for place, role in enumerate(layout.roles) if role in b"NT"]
    are_names = len(set(cells)) == len(cells) > 1 and not any(
        PLACEHOLDER.fullmatch(cell) or _FAILURE.search(cell) for cell in values
    )
    has_prose = any(map(_PROSE.match, cells)) and not (is_titled or any(map(_UNIT.search, cells)))
    if are_names and (known or (is_apart and fits)):
        return Kind.OTHER_TABLE
    if are_names and fits and not has_prose and len(values) > 1:
        return Kind.STRAY_NAMES
    words = cells[0].split()
    is_aligned = len(words) == len(layout.roles) and sum(kind_of(word) in VALUES for word in words) > 1
    if not fits and (is_aligned or any(map(_OTHER_SEPARATOR.search, cells))):
        return Kind.MISCOUNTED
    has_prose = any(map(_PROSE.match, values))
    return Kind.READING if fits and not has_prose else Kind.MESSAGE
