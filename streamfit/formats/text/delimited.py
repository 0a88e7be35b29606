"""Decodes delimited text into columns. It holds at most one unfinished row."""

import codecs
import contextlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from streamfit._kernel.text.cell_reader import Trouble  # type: ignore[attr-defined]
from streamfit._kernel.text.row_kinds import Claim, Kind, Sieve  # type: ignore[attr-defined]
from streamfit._kernel.text.scanner import FIXED, Noted, Scanner  # type: ignore[attr-defined]
from streamfit.formats.choice import SPARED
from streamfit.formats.decoder import MOST_NAMED, Carry, Decoded, LineError, Passed, Tally, TextDecoder, shown
from streamfit.formats.detect.layout import Layout
from streamfit.formats.detect.separators import split, splitter
from streamfit.formats.prepare import sift
from streamfit.formats.text.cells import CellReader, Rule
from streamfit.formats.text.totals import Ledger, vocabulary
from streamfit.formats.text.wordy import judge_of
from streamfit.keys import Keys, spelled
from streamfit.limits import MAX_MAGNITUDE, MAX_ROW_BYTES, MAX_WEIGHT
from streamfit.texts import all_of

_BATCH_ROWS = 1 << 15
_BATCH_CELLS = 1 << 18
_MOST_NOTES = 4096
_WHY = {
    Kind.COMMENT: "a comment",
    Kind.HEADER: "a title or header",
    Kind.MESSAGE: "a message",
    Kind.SUMMARY: "a summary",
}


class _Feed:
    """Takes bytes through a scanner, past the lines above the readings."""

    def __init__(self, layout: Layout, name: str, at_start: bool, scanner: Scanner, columns: int) -> None:
        self.name, self.scanner = name, scanner
        self._skip = layout.start * at_start
        self._columns, self._fewest_unended = columns, layout.fewest_unended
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

        With `hold`, rows that do not fill them stay for the next call, and -1 is yielded in their place.
        """
        if self._converter:
            data = self._converter.decode(data, last).encode()
        view = memoryview(data).cast("B")
        view, self._skip = view[self._skip :], max(self._skip - len(view), 0)
        if last and (self.scanner.pending or view):
            view = memoryview(bytes(view) + b"\n")
            self.scanner.sieve.expect_cut(self._fewest_unended)
        rows = min(len(view), _BATCH_ROWS, _BATCH_CELLS // max(self._columns, 1) + 1)
        if rows > len(self.lines) and not (last and self._held):
            yield self._release()
            self._make_room(rows)
        while view or self.scanner.has_rows:
            outputs = self.out, self.codes, self.lines
            taken, self._held = self.scanner.scan(view, MAX_ROW_BYTES, *outputs, self._held)
            view = view[taken:]
            is_full = self._held == len(self.lines) or self.scanner.noted > _MOST_NOTES
            yield -1 if hold and not is_full else self._release()
            if self.scanner.pending > MAX_ROW_BYTES and not self.scanner.has_rows:
                yield self._release()
                reason = f"the row is longer than {MAX_ROW_BYTES:,} bytes, or has a quote that never closes"
                raise LineError(self.name, self.scanner.lines + 1, reason)
        if (self._held or self.scanner.noted) and not hold:
            yield self._release()
        if last and self.scanner.pending:
            raise LineError(self.name, self.scanner.lines + 1, "a quote opens in this row and never closes")


def _scanner(layout: Layout, columns: Any, texts: Any, keyed: int = 0, multiline: bool = True) -> Scanner:
    sieve = Sieve(
        splitter(layout.separator, multiline),
        layout.roles,
        layout.fewest,
        layout.open_ended,
        layout.hashed,
        layout.preamble,
        vocabulary(layout.codec)[0],
        [place for place, role in enumerate(layout.roles) if role == ord("s")][:3],
        judge_of(layout),
    )
    constants = [text.encode(layout.codec, "replace") for text in layout.constants]
    scanner = Scanner(sieve, columns, texts, keyed, constants)
    if layout.gap:
        scanner.gap_from, scanner.gap = layout.gap
    return scanner


class DelimitedDecoder(TextDecoder):
    def __init__(self, layout: Layout, name: str, at_start: bool, live: bool) -> None:
        self.layout, self._live = layout, live
        self._readers = [CellReader(rule, live) for rule in layout.rules]
        picks = layout.choice.numbers
        columns = [
            (reader.compiled, pick.positions) for reader, pick in zip(self._readers, picks, strict=True)
        ]
        texts, keyed = [pick.positions for pick in layout.choice.texts], len(layout.choice.by)
        self._scanner = _scanner(layout, columns, texts, keyed, not live)
        self._scanner.keeps_bad = layout.choice.where is not None or bool(layout.choice.spared)
        self._feed = _Feed(layout, name, at_start, self._scanner, len(columns))
        self._keys = Keys(self._scanner.tables[:keyed], self._scanner.combined, layout.codec)
        self._tally = Tally()
        if at_start and not live:
            self._tally.messages = layout.passed_over
            self._tally.first_passed = tuple(passed._replace(name=name) for passed in layout.first_passed)
        self._rejected: list[int] = []
        self._reason = ""
        self._summed = () if live else layout.summed
        self.ledger = Ledger(vocabulary(layout.codec)[1], len(self._summed), has_labels=layout.has_labels)
        if len(self._summed) < 2 - layout.has_labels:
            self.ledger.has_labels = self.ledger.searches = False
        self._scanner.numbers_rows = live or self.ledger.searches

    @property
    def keys(self) -> Keys:
        return self._keys

    @property
    def pending(self) -> int:
        return int(self._scanner.pending)

    @property
    def tally(self) -> Tally:
        own, scanner = self._tally, self._scanner
        counts = own.messages + scanner.messages, own.totals + scanner.summaries
        return Tally(
            scanner.lines, own.bad, *counts, own.first_bad, own.filtered, own.first_passed, own.doubt
        )

    @property
    def carry(self) -> Carry:
        width = self._scanner.sieve.width
        return Carry(self.ledger, width if width != len(self.layout.roles) else 0)

    def resume(self, carry: Carry | None) -> None:
        if carry:
            self.ledger = deepcopy(carry.ledger)
            self._scanner.sieve.set_width(carry.width or len(self.layout.roles))
        else:
            self.ledger.blind, self.ledger.searches = True, False
        self._scanner.numbers_rows = self.ledger.searches

    def take_rejected(self) -> tuple[list[int], str]:
        taken, self._rejected, self._reason = (self._rejected, self._reason), [], ""
        return taken

    def feed(self, data: Any) -> Iterator[Decoded]:
        return self._decoded(self._feed.rows(data))

    def feed_all(self, blocks: Iterable[Any]) -> Iterator[Decoded]:
        for block in blocks:
            yield from self._decoded(self._feed.rows(block, hold=True))

    def finish(self) -> Iterator[Decoded]:
        return self._decoded(self._feed.rows(b"", last=True))

    def _decoded(self, counts: Iterator[int]) -> Iterator[Decoded]:
        keyed, feed, scanner = len(self.layout.choice.by), self._feed, self._scanner
        for rows in counts:
            if rows < 0 or not (rows or scanner.noted):
                continue
            codes = feed.codes[0, :rows] if keyed else None
            numbers = [reader.column(feed.out[i, :, :rows], codes) for i, reader in enumerate(self._readers)]
            labels = []
            for place, table in enumerate(scanner.tables[keyed:], 1):
                labels.append(spelled(table, feed.codes[place, :rows], self.layout.codec))
                table.clear()
            decoded = Decoded(numbers, codes, self._keys, labels, feed.lines[:rows])
            if scanner.noted or not self.ledger.is_idle or scanner.keeps_bad:
                decoded = self._screened(decoded, rows)
            if rows:
                yield decoded

    def _screened(self, decoded: Decoded, size: int) -> Decoded:
        """Without totals, bad rows and those that the filter drops. All are accounted for."""
        notes, texts = self._scanner.take_notes() if self._scanner.noted else (_NO_NOTES, None)

        def text_of(note: Any) -> bytes:
            return bytes(texts.texts(note[4:].astype(np.int32))[0])  # type: ignore[union-attr]

        totals = self._totals(decoded, notes, text_of) if size and not self.ledger.is_idle else []
        passed = notes[(notes[:, 2] > Noted.PASSED) & (notes[:, 2] < Noted.CLAIMED)] if texts else ()
        for note in passed[:MOST_NAMED]:
            self._name_passed(note[0], _WHY[note[2] - Noted.PASSED], text_of(note))
        bad = notes[notes[:, 2] < Noted.PASSED] if texts else notes
        truth = sift(decoded, self.layout.choice) if size else None
        if truth and len(bad):
            bad = bad[(bad[:, 1] < 0) | (bad[:, 2] >= Trouble.MIDNIGHT) | ~truth.fails[bad[:, 1]]]
        dropped = [*totals, *(self._reject(bad, text_of) if len(bad) else ())]
        kept = np.delete(np.arange(size), dropped) if dropped else None
        if truth:
            kept = np.flatnonzero(truth.holds) if kept is None else kept[truth.holds[kept]]
            self._tally.filtered += size - len(kept) - len(dropped)
        return decoded if kept is None or len(kept) == size else decoded.take(kept)

    def _totals(self, decoded: Decoded, notes: Any, text_of: Callable[[Any], bytes]) -> list[int]:
        claimed = notes[notes[:, 2] == Noted.CLAIMED]
        columns = [decoded.numbers[place].values for place in self._summed]
        was_searched = self.ledger.searches
        totals = self.ledger.totals_in(columns, claimed[:, 1], claimed[:, 3])
        self._scanner.numbers_rows = self.ledger.searches
        if not (totals or len(claimed)):
            return totals
        self._tally.totals += len(totals)
        for row in totals[:MOST_NAMED]:
            if len(found := claimed[claimed[:, 1] == row]):
                self._name_passed(found[0, 0], "a total", text_of(found[0]))
            else:
                line = self._feed.lines[row] if was_searched else self._scanner.last_line
                numbers = ", ".join(f"{column[row]:.15g}" for column in columns)
                self._name_passed(line, "a total", numbers.encode())
        if len(claimed) and not (self._tally.doubt or self.ledger.blind):
            for note in claimed[~np.isin(claimed[:, 1], totals)][:MOST_NAMED]:
                is_sum = note[3] >= Claim.FIRST_WORD and self.ledger.statistics[note[3]] == "sum"
                if is_sum and not (self._tally.doubt or self.ledger.is_ordinary(note[3])):
                    self._tally.doubt = self._passed(note[0], "labelled like a total", text_of(note))
        return totals

    def _passed(self, line: int, why: str, text: bytes) -> Passed:
        return Passed(self._feed.name, int(line), why, shown(text, self.layout.codec))

    def _name_passed(self, line: int, why: str, text: bytes) -> None:
        named = sorted([*self._tally.first_passed, self._passed(line, why, text)])
        self._tally.first_passed = tuple(named[:MOST_NAMED])

    def _reject(self, bad: Any, text_of: Callable[[Any], bytes]) -> list[int]:
        """Gives the rows that have to go from the batch."""

        def error(note: Any) -> LineError:
            return self._error(int(note[0]), int(note[2]), int(note[3]), text_of(note))

        lost = bad[
            (bad[:, 2] == Trouble.CELL_COUNT)
            | (bad[:, 1] < 0)
            | ~np.isin(bad[:, 3], self.layout.choice.spared)
        ]
        self._tally.bad += len(lost)
        if self._live:
            self._rejected += bad[:, 0].tolist()
            self._reason = self._reason or error(bad[0]).reason
        elif len(stops := bad[bad[:, 2] >= Trouble.MIDNIGHT] if self.layout.skip_bad else bad):
            raise error(stops[0])
        else:
            self._tally.first_bad = self._tally.first_bad or error(bad[0])
        return [row for row in lost[:, 1].tolist() if row >= 0]

    def _error(self, line: int, trouble: int, place: int, row: bytes) -> LineError:
        layout, width = self.layout, self._scanner.sieve.width
        text = _shown(row.decode(layout.codec, "replace").strip())
        # Alone, a row with a stray quote has no end, unless it is taken as one line.
        rows = split(row + b"\n", layout.separator, layout.codec, 1)
        cells = (rows or splitter(layout.separator, False).table(row + b"\n", 1, layout.codec))[0][2]
        if trouble == Trouble.OTHER_HEADER and {cell.strip().lower() for cell in cells} <= {
            "",
            *layout.header,
        }:
            reason = f"a header with the columns in another order, {text}: give the joined files one by one"
        elif trouble == Trouble.OTHER_HEADER:
            reason = f"{text} starts a second table, with other columns: save each in its own file"
        elif trouble == Trouble.NAMES:
            reason = f"{text} is no reading, and may be the header of another table"
        elif trouble == Trouble.CELL_COUNT:
            reason = f"{len(cells)} field{'s' * (len(cells) != 1)} where {width} belong, in {text}"
        else:
            pick = layout.choice.numbers[place]
            every = dict(enumerate(cells)) | dict(enumerate(layout.constants, FIXED))
            cell = _shown(" ".join(every.get(position, "") for position in pick.positions))
            reason = f"column {pick.name!r} holds {cell}, {_complaint(trouble, layout.rules[place], cell)}"
            reason += SPARED * (place in layout.choice.spared)
        if trouble < Trouble.MIDNIGHT and not (layout.skip_bad or self._live):
            reason += " (--skip-bad skips such rows)"
        return LineError(self._feed.name, line, reason)


_NO_NOTES = np.empty((0, 5), np.int64)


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
        return (
            "so the clock seems to pass midnight: add the column with the date, as in -x Date+Time. "
            "For a stopwatch that began with minutes and seconds, put mm:ss in the column's name"
        )
    if rule.kind != "number" and not rule.timezone and re.search(r"\d [A-Z]{3,4}'$", cell):
        return "which is not a time, or has the letters of a zone that only --timezone can explain"
    if rule.kind != "number":
        return "which is not a time" + (f" in the order {rule.date_order}" if rule.date_order else "")
    if rule.prefix or rule.suffix:
        return f"which is not a number marked {rule.prefix + rule.suffix!r} like the others"
    if rule.decimal is None and re.fullmatch(r"'\s*-?\d{1,3}[.,]\d{3}\s*'", cell):
        return "which may hold a decimal mark or a thousands separator (--decimal sets the mark)"
    if rule.decimal and ("," if rule.decimal == "." else ".") in cell:
        mark = "comma" if rule.decimal == "," else "point"
        return f"which is not a number with a decimal {mark} (--decimal sets the mark)"
    return (
        "which is neither a number nor a whole date"
        if re.search(r"\w[-/:]\d", cell)
        else "which is not a number"
    )


def settle_top_total(layout: Layout, reread: Callable[[], Iterable[bytes]]) -> Layout:
    """A first row that is labelled as a total takes all the others to prove, so they are read ahead."""
    plain = replace(layout, skip_bad=True)
    decoder = DelimitedDecoder(plain, "", True, False)
    blocks = iter(reread())
    with contextlib.suppress(LineError):
        head = next(blocks)
        end = head.find(layout.newline, layout.start) + 1
        for _ in decoder.feed(head[:end]):
            pass
        doubt = decoder.tally.doubt
        if not (doubt and layout.codec == layout.encoding):
            return layout
        first = decoder.ledger.sums[1] / np.where(decoder.ledger.sums[0], 1, np.nan)
        for _ in itertools.chain(decoder.feed_all(itertools.chain([head[end:]], blocks)), decoder.finish()):
            pass
        if decoder.ledger.is_summed_up_by_first(first):
            passed = (*layout.first_passed, doubt._replace(why="a total"))[:MOST_NAMED]
            moved = {"start": end, "first_line": doubt.line + 1, "passed_over": layout.passed_over + 1}
            return replace(layout, first_passed=passed, **moved)  # type: ignore[arg-type]
    return layout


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
    scanner = _scanner(layout, [], groups)
    feed = _Feed(layout, "", is_whole, scanner, 0)

    def narrow(counts: Iterator[int], last: bool) -> None:
        for _ in counts:
            scanner.take_notes()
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
