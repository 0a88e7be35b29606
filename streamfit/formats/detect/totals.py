"""Decides what marks a totals row in one input."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from streamfit.formats.columns import Choice
from streamfit.formats.detect.separators import Row, kind_of
from streamfit.formats.detect.structure import Structure

_TOTALS = (
    "total,totals,subtotal,sub-total,sub total,grand total,grand,sum,summe,gesamt,gesamtsumme,insgesamt,"
    "zwischensumme,totaal,totale,totalt,somme,suma,soma,summa,overall,итого,всего,合计,合計"
)
_SUMMARIES = "average,avg,mean,median,minimum,maximum,std,stdev,stddev,count,mittelwert,durchschnitt,moyenne"
_LONGER_LABEL = re.compile(r"totals? (?:\W|\d|for|all).*|.* totals?")


def totals_marks(table: Structure, labels: Sequence[int], choice: Choice) -> tuple[bytes, ...]:
    """Words and whole lines, in lower case. `labels` are the places of the columns of text."""
    words = set(_TOTALS.split(","))
    clock = choice.numbers[0].positions[0]
    dated = table.kinds[clock] == "time"
    rows = [row.cells for row in table.rows if len(row.cells) > max(clock, *labels)] if labels else []
    used = [Counter(row[place].lower() for row in rows) for place in labels]
    if not (labels and dated):
        words |= set(_SUMMARIES.split(","))
        # Max is also a name.
        if not labels or any("min" in counts and "max" in counts for counts in used):
            words |= {"min", "max"}

    grouping = {position for pick in choice.by for position in pick.positions}
    for place, counts in zip(labels, used, strict=True):
        # A word that recurs as a group, from the first row on or with a time is an ordinary label.
        recurring = {word for word in words if counts[word] > 1}
        if recurring and place not in grouping:
            ordinary = [rows[0], *(row for row in rows if dated and kind_of(row[clock]) == "time")]
            recurring &= {row[place].lower() for row in ordinary}
        closing = {row[place].lower() for row in rows[-3:]}
        words = words - recurring | {w for w in closing if counts[w] == 1 and _LONGER_LABEL.fullmatch(w)}

    marks = {spelling.encode(table.codec, "ignore") for word in words for spelling in (word, word.title())}
    if table.complete and _sums_the_others(table.rows, choice.numbers[-1].positions[0]):
        marks.add(table.data[table.rows[-1].start : table.rows[-1].end].rstrip(b"\r\n"))
    return tuple(sorted({mark.lower() for mark in marks if mark.strip()}))


def _sums_the_others(rows: Sequence[Row], y: int) -> bool:
    """Whether the last row is a totals row without a label: it alone lacks a first cell, and adds up."""
    if len(rows) < 3 or rows[-1].cells[0] or not all(row.cells[0] for row in rows[:-1]):
        return False
    cells = [row.cells[y].replace(",", ".") for row in rows if len(row.cells) > y]
    *values, total = [float(cell) for cell in cells if re.fullmatch(r"-?\d*\.?\d+", cell)] or [math.nan]
    return math.isclose(math.fsum(values), total, rel_tol=1e-4)
