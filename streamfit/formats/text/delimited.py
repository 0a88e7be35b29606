"""Decodes delimited text into columns. It holds at most one unfinished row."""

import codecs
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from streamfit._kernel.text.cell_reader import Trouble  # type: ignore[attr-defined]
from streamfit._kernel.text.row_kinds import Sieve
from streamfit._kernel.text.scanner import Scanner
from streamfit.formats.decoder import Decoded, LineError, Tally, TextDecoder
from streamfit.formats.detect.layout import Layout
from streamfit.formats.detect.separators import split, splitter
from streamfit.formats.prepare import sift
from streamfit.formats.text.cells import CellReader, Rule
from streamfit.keys import Keys, spelled
from streamfit.limits import MAX_MAGNITUDE, MAX_ROW_BYTES, MAX_WEIGHT
from streamfit.texts import all_of

_BATCH_ROWS = 1 << 15
_BATCH_CELLS = 1 << 18


class _Feed:
    """Takes bytes through a scanner, past the lines above the readings."""

    def __init__(self, layout: Layout, name: str, at_start: bool, scanner: Scanner, columns: int) -> None:
        self.name, self.scanner = name, scanner
        self._skip = layout.start * at_start
        self._columns = columns
        self._held = 0
        direct = layout.codec == layout.encoding
        self._converter = None if direct else codecs.getincrementaldecoder(layout.encoding)("replace")
        self._make_room(0)
        scanner.lines = (layout.first_line - 1) * at_start

    def _make_room(self, rows: int) -> None:
        self.out = np.empty((self._columns, 3, rows))
        self.codes = np.empty((1 + len(self.scanner.tables), rows), np.int32)
        self.lines = np.empty(rows, np.int64)

    def _release(self) -> int:
        rows, self._held = self._held, 0
        return rows

    def rows(self, data: Any, last: bool = False, hold: bool = False) -> Iterator[int]:
        """Fills `out` and `codes` again and again, and yields the number of rows in them.

        With `hold`, rows that do not fill them stay for the next call, and 0 is yielded in their place.
        """
        if self._converter:
            data = self._converter.decode(data, last).encode()
        view = memoryview(data).cast("B")
        view, self._skip = view[self._skip :], max(self._skip - len(view), 0)
        if last and (self.scanner.pending or view):
            view = memoryview(bytes(view) + b"\n")
        rows = min(len(view), _BATCH_ROWS, _BATCH_CELLS // max(self._columns, 1) + 1)
        if rows > len(self.lines):
            yield self._release()
            self._make_room(rows)
        while view or self.scanner.has_rows:
            outputs = self.out, self.codes, self.lines
            taken, self._held = self.scanner.scan(view, MAX_ROW_BYTES, *outputs, self._held)
            view = view[taken:]
            yield 0 if hold and self._held < len(self.lines) else self._release()
            if self.scanner.pending > MAX_ROW_BYTES and not self.scanner.has_rows:
                reason = f"the row is longer than {MAX_ROW_BYTES:,} bytes, or has a quote that never closes"
                raise LineError(self.name, self.scanner.lines + 1, reason)
        if self._held and not hold:
            yield self._release()
        if last and self.scanner.pending:
            raise LineError(self.name, self.scanner.lines + 1, "a quote opens in this row and never closes")


def _sieve(layout: Layout, multiline: bool = True) -> Sieve:
    return Sieve(
        splitter(layout.separator, multiline),
        layout.width,
        layout.fewest,
        layout.open_ended,
        layout.preamble,
        dict(layout.header),
        layout.totals,
        layout.labels,
    )


class DelimitedDecoder(TextDecoder):
    def __init__(self, layout: Layout, name: str, at_start: bool, live: bool) -> None:
        self.layout, self._live = layout, live
        self._filtered = 0
        self._readers = [CellReader(rule) for rule in layout.rules]
        picks = layout.choice.numbers
        columns = [
            (reader.compiled, pick.positions) for reader, pick in zip(self._readers, picks, strict=True)
        ]
        texts, keyed = [pick.positions for pick in layout.choice.texts], len(layout.choice.by)
        self._scanner = Scanner(_sieve(layout, not live), columns, texts, keyed)
        self._scanner.rejected = [] if live else None
        self._feed = _Feed(layout, name, at_start, self._scanner, len(columns))
        self._keys = Keys(self._scanner.tables[:keyed], self._scanner.combined, layout.codec)

    @property
    def keys(self) -> Keys:
        return self._keys

    @property
    def pending(self) -> int:
        return int(self._scanner.pending)

    @property
    def tally(self) -> Tally:
        scanner = self._scanner
        first_bad = self._error(*scanner.first_bad) if scanner.first_bad and not self._live else None
        return Tally(scanner.lines, scanner.bad, scanner.messages, scanner.totals, first_bad, self._filtered)

    def take_rejected(self) -> tuple[list[int], str]:
        rejected, self._scanner.rejected = sorted(self._scanner.rejected), []
        return [row[0] for row in rejected], self._error(*rejected[0]).reason if rejected else ""

    def feed(self, data: Any) -> Iterator[Decoded]:
        return self._decoded(self._feed.rows(data))

    def feed_all(self, blocks: Iterable[Any]) -> Iterator[Decoded]:
        for block in blocks:
            yield from self._decoded(self._feed.rows(block, hold=True))
        yield from self.feed(b"")

    def finish(self) -> Iterator[Decoded]:
        return self._decoded(self._feed.rows(b"", last=True))

    def _decoded(self, counts: Iterator[int]) -> Iterator[Decoded]:
        keyed, feed = len(self.layout.choice.by), self._feed
        for rows in counts:
            if self._scanner.bad and not self._live:
                stop = self._scanner.fatal if self.layout.skip_bad else self._scanner.first_bad
                if stop:
                    raise self._error(*stop)
            if not rows:
                continue
            codes = feed.codes[0, :rows] if keyed else None
            numbers = [reader.column(feed.out[i, :, :rows], codes) for i, reader in enumerate(self._readers)]
            labels = []
            for place, table in enumerate(self._scanner.tables[keyed:], 1):
                labels.append(spelled(table, feed.codes[place, :rows], self.layout.codec))
                table.clear()
            decoded = Decoded(numbers, codes, self._keys, labels, feed.lines[:rows])
            if truth := sift(decoded, self.layout.choice):
                kept = np.flatnonzero(truth.holds)
                self._filtered += rows - len(kept)
                decoded = decoded.take(kept)
            yield decoded

    def _error(self, line: int, trouble: int, place: int, row: bytes) -> LineError:
        layout = self.layout
        text = _shown(row.decode(layout.codec, "replace").strip())
        # Alone, a row with a stray quote has no end, unless it is taken as one line.
        rows = split(row + b"\n", layout.separator, layout.codec, 1)
        cells = (rows or splitter(layout.separator, False).table(row + b"\n", 1, layout.codec))[0][2]
        if trouble == Trouble.OTHER_HEADER:
            reason = f"a header with the columns in another order, {text}: give the joined files one by one"
        elif trouble == Trouble.CELL_COUNT:
            reason = f"{len(cells)} field{'s' * (len(cells) != 1)} where {layout.width} belong, in {text}"
        else:
            pick = layout.choice.numbers[place]
            cell = _shown(" ".join(cells[position] for position in pick.positions if position < len(cells)))
            reason = f"column {pick.name!r} holds {cell}, {_complaint(trouble, layout.rules[place], cell)}"
        if trouble < Trouble.MIDNIGHT and not (layout.skip_bad or self._live):
            reason += " (--skip-bad skips such rows)"
        return LineError(self._feed.name, line, reason)


def _shown(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:77] + "...")


def _complaint(trouble: int, rule: Rule, cell: str) -> str:
    if trouble == Trouble.NO_ORDER:
        return "unlike the dates above it; --date-order says how to read it"
    if trouble == Trouble.TOO_LARGE:
        return f"which is past the limit of {MAX_WEIGHT if rule.is_weight else MAX_MAGNITUDE:g}"
    if trouble == Trouble.NEGATIVE:
        return "but a weight cannot be negative"
    if trouble == Trouble.MIDNIGHT:
        return "so the clock seems to pass midnight: add the column with the date, as in -x Date+Time"
    if rule.kind != "number":
        return "which is not a time" + (f" in the order {rule.date_order}" if rule.date_order else "")
    if rule.prefix or rule.suffix:
        return f"which is not a number marked {rule.prefix + rule.suffix!r} like the others"
    if rule.decimal and ("," if rule.decimal == "." else ".") in cell:
        mark = "comma" if rule.decimal == "," else "point"
        return f"which is not a number with a decimal {mark} (--decimal sets the mark)"
    return (
        "which is neither a number nor a whole date"
        if re.search(r"\w[-/:]\d", cell)
        else "which is not a number"
    )


def settle_date_order(layout: Layout, reread: Callable[[], Iterable[bytes]]) -> Layout:
    """Reads an input from its start until a date shows the order of day and month, if one does."""
    if layout.codec == layout.encoding:
        layout = _narrowed(layout, _skimmed(reread(), layout.newline), False)
    return _narrowed(layout, reread(), True)


def _skimmed(chunks: Iterable[bytes], newline: bytes) -> Iterator[bytes]:
    """A few lines of each chunk but the first. In a log they reach the 13th of a month at little cost."""
    for chunk in itertools.islice(chunks, 1, None):
        lines = chunk[:2048].split(newline)[1:-1]
        if not any(line.count(b'"') % 2 for line in lines):  # a cell may hold line breaks
            yield newline.join([*lines, b""])


def _narrowed(layout: Layout, chunks: Iterable[bytes], is_whole: bool) -> Layout:
    if not layout.order_is_open:
        return layout
    rules = list(layout.rules)
    places = [place for place, rule in enumerate(rules) if rule.order_is_open]
    groups = [layout.choice.numbers[place].positions for place in places]
    # The dates are gathered as if they were group keys, so only distinct ones reach Python.
    scanner = Scanner(_sieve(layout), [], groups)
    feed = _Feed(layout, "", is_whole, scanner, 0)

    def narrow(counts: Iterator[int], last: bool) -> None:
        for _ in counts:
            pass
        for place, table in zip(places, scanner.tables, strict=False):
            texts = all_of(table).strings(layout.codec)
            rules[place] = rules[place].narrowed(texts, last)
        for table in scanner.tables:
            table.clear()

    try:
        for chunk in chunks:
            narrow(feed.rows(chunk), False)
            if not any(rule.order_is_open for rule in rules):
                break
        else:
            narrow(feed.rows(b"", last=True), is_whole)
    except LineError:
        pass  # the pass that fits meets the same row, and knows the file's name
    layout = replace(layout, rules=tuple(rules))
    return layout.with_date_order(layout.date_order) if layout.date_order else layout
