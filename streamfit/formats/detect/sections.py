"""Tells the table of readings from small tables of export details above it."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from streamfit.formats.columns import fold
from streamfit.formats.detect.separators import PLACEHOLDER, VALUES, Row, count_values, kind_of, spread

_NUMBER_FIRST = re.compile(r"\0[-+.]?\d")


def table_start(rows: Sequence[Row], wanted: Sequence[str]) -> tuple[int, Row | None]:
    """The index from which to look for the header; and the header of a further table, if there is one."""
    headings = _headings(rows)
    start = 0
    for (top, first), (end, _) in itertools.pairwise([*headings, (len(rows), 0)]):
        names = _names_in(rows[top:first])
        known = _names_in(
            filter(_is_names, itertools.takewhile(_has_one_value_at_most, rows[start:top][:300]))
        )
        above = [row for row in spread(rows[start:top], 40) if count_values(row)]
        alike = sum(_are_alike(row, rows[first]) for row in above)
        apart = top > 0 and rows[top - 1].end < rows[top].start
        # A few rows of the readings' own kind are details only if something else sets them apart.
        asked_here, asked_above = len(names.intersection(wanted)), len(known.intersection(wanted))
        # Channels may be numbered, and then their line of names passes for one of values.
        asked_above = asked_above or (top > 0 and len(_names_in([rows[top - 1]]).intersection(wanted)))
        if asked_here or asked_above:
            begins = asked_here > asked_above and not (alike > 2 and not known)
        elif alike and names & known:
            begins = False
        elif alike:
            begins = alike == 1 and (apart or not known)
        else:
            widths = Counter(len(row.cells) for row in above if count_values(row) > 1)
            few = min(end - first, 10 if apart else 2)
            begins = count_values(rows[first]) > 1 and max(widths.values(), default=0) <= few
        if begins and above:
            start = top
        elif alike and apart and known and not names & known and not any(" " in name for name in names):
            return start, rows[top]
    return start, None


def _headings(rows: Sequence[Row]) -> list[tuple[int, int]]:
    """Where each of the first runs of lines of names starts, and the row of values that follows it."""
    wordy = [index for index, row in enumerate(rows) if not row.cells[0][:1].isdigit()]
    wordy = [index for index in wordy if not _NUMBER_FIRST.search("\0".join(rows[index].cells))]
    names = [index for index in wordy[:300] if _is_names(rows[index])]
    headings = []
    for _, run in itertools.groupby(enumerate(names), lambda pair: pair[1] - pair[0]):
        top, *others = (index for _, index in run)
        first = top + len(others) + 1
        if first < len(rows) and count_values(rows[first]):
            widest = max(row.filled for row in rows[top:first])
            if rows[first].filled <= widest <= len(rows[first].cells) + 1:
                headings.append((top, first))
    return headings[:20]


def _names_in(rows: Iterable[Row]) -> set[str]:
    return {fold(cell) for row in rows for cell in row.cells if cell}


def _has_one_value_at_most(row: Row) -> bool:
    return count_values(row) < 2


def _is_names(row: Row) -> bool:
    words = sum(not PLACEHOLDER.fullmatch(cell) for cell in row.cells)
    return words > 1 and not row.is_comment and not count_values(row)


def _are_alike(one: Row, other: Row) -> bool:
    """Whether two rows could be readings of one table."""
    pairs = zip(one.cells, other.cells, strict=False)
    kinds = [(kind_of(a), kind_of(b)) for a, b in pairs if not any(map(PLACEHOLDER.fullmatch, (a, b)))]
    same_width = max(one.filled, other.filled) <= min(len(one.cells), len(other.cells))
    return same_width and all(a == b for a, b in kinds) and any(a in VALUES for a, _ in kinds)
