"""The parts that inputs are cut into, for threads and cluster workers alike, and the reading of one.

A range of text begins after a line break, on the guess that no quoted cell holds that break, and runs on to
the true end of a row. So the guess was right exactly when the part before ended where this one began.
"""

import itertools
import queue
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import IO, TYPE_CHECKING, Protocol, Self, TypeVar

import numpy as np

from streamfit.batch import Batch, Column, Floats
from streamfit.errors import RowError, StreamfitError
from streamfit.formats.decoder import Carry, Decoded, LineError, Tally, TextDecoder
from streamfit.formats.prepare import prepare
from streamfit.sources.files import Input
from streamfit.time import SECOND

if TYPE_CHECKING:
    from streamfit.formats.detect.layout import Layout
    from streamfit.formats.tables.arrow import Table, TableLayout
    from streamfit.formats.text.keyed import KeyedLayout

Advance = Callable[[int], None]
BLOCK = 2**20
_T = TypeVar("_T")


class Consumer(Protocol):
    def add(self, batch: Batch, /) -> object: ...

    def merge(self, later: Self, /) -> object: ...


C = TypeVar("C", bound=Consumer)


@dataclass
class Outcome:
    """How the reading of a part went. Its line numbers count from the part's beginning."""

    begin: int = 0
    end: int = 0
    tally: Tally = field(default_factory=Tally)
    error: StreamfitError | None = None
    carry: Carry = field(default_factory=Carry)
    clock: tuple[float, float] | None = None
    """The first and the last time of day, where that is all the time that the rows have."""


@dataclass(frozen=True)
class Part:
    name: str
    source: Input | None
    start: int
    size: int

    @property
    def is_first(self) -> bool:
        """Whether the reading of an input begins with this part."""
        return self.start == 0

    def batches(self, outcome: Outcome, advance: Advance) -> Generator[Batch, None, None]:
        raise NotImplementedError


@dataclass(frozen=True)
class TextPart(Part):
    source: Input
    layout: "Layout | KeyedLayout"
    stop: int | None = None
    """None where the input has to be read whole."""
    follows: bool = False
    carry: Carry | None = None
    """That of the parts before, once they are read."""

    @property
    def is_first(self) -> bool:
        return not self.follows

    def batches(self, outcome: Outcome, advance: Advance) -> Generator[Batch, None, None]:
        decoder = self.layout.decoder(self.name, at_start=self.start == 0)
        if self.follows:
            decoder.resume(self.carry)
        clock = self.layout.choice.clock
        is_of_day = clock is not None and getattr(self.layout.rules[clock], "kind", "") == "clock"
        for decoded in self._decoded(decoder, outcome, advance):
            if is_of_day and len(times := _seconds(decoded.numbers[clock or 0])):
                outcome.clock = (outcome.clock or times)[0], times[-1]
            yield prepare(decoded, self.layout.choice)
        outcome.tally, outcome.carry = decoder.tally, decoder.carry

    def _decoded(self, decoder: TextDecoder, outcome: Outcome, advance: Advance) -> Iterator[Decoded]:
        if self.stop is None:
            blocks = self.source.blocks(BLOCK)
            blocks = ahead(blocks) if self.size > BLOCK or not self.size else blocks
            yield from decoder.feed_all(_reported(blocks, advance))
        else:
            with self.source.open() as stream:
                views = self._range(stream, self.stop, decoder, outcome)
                yield from decoder.feed_all(_reported(((view, len(view)) for view in views), advance))
        if self.stop is None or outcome.end == self.source.size:
            yield from decoder.finish()
        else:
            yield from decoder.feed(b"")

    def _range(
        self, stream: IO[bytes], stop: int, decoder: TextDecoder, outcome: Outcome
    ) -> Iterator[memoryview]:
        lines = _lines_from(stream, self.start - 1, self.layout.newline) if self.start else iter(())
        outcome.begin = outcome.end = max(self.start - 1, 0)
        for piece, is_end in lines:
            outcome.begin = outcome.end = outcome.end + len(piece)
            if is_end:
                break
        stream.seek(outcome.begin)
        buffer = memoryview(bytearray(min(BLOCK, self.size)))
        at_line_end = True
        while outcome.end < stop and (count := stream.readinto(buffer[: stop - outcome.end])):  # type: ignore[attr-defined]
            outcome.end += count
            at_line_end = buffer[count - 1] == self.layout.newline[0]
            yield buffer[:count]
        lines = _lines_from(stream, outcome.end, self.layout.newline)
        while (decoder.pending or not at_line_end) and (line := next(lines, None)):
            piece, at_line_end = line
            outcome.end += len(piece)
            yield memoryview(piece)


@dataclass(frozen=True)
class Bundle(Part):
    """Small files of one layout, read as one text on the guess that they hold nothing but readings."""

    parts: tuple[TextPart, ...]

    def batches(self, outcome: Outcome, advance: Advance) -> Generator[Batch, None, None]:
        layout = self.parts[0].layout
        bodies = []
        for part in self.parts:
            with checked(part), part.source.open() as stream:
                body = stream.read(part.size)[layout.start :]
            bodies += [body] if body.endswith(b"\n") else [body, b"\n"]
        decoder = layout.decoder(self.name, at_start=False)
        decoder.resume(None)
        for decoded in itertools.chain(decoder.feed_all([b"".join(bodies)]), decoder.finish()):
            yield prepare(decoded, layout.choice)
        advance(self.size)
        outcome.tally, outcome.carry = decoder.tally, decoder.carry

    @staticmethod
    def is_confirmed_by(outcome: Outcome) -> bool:
        tally, ledger = outcome.tally, outcome.carry.ledger
        return not (outcome.error or tally.bad or tally.passed_over or (ledger and ledger.misses))


def _seconds(column: Column) -> Floats:
    return column.values[np.isfinite(column.values)] / (SECOND if column.is_time else 1)


def _reported(blocks: Iterator[tuple[_T, int]], advance: Advance) -> Iterator[_T]:
    for block, stored in blocks:
        yield block
        advance(stored)


def _lines_from(stream: IO[bytes], place: int, newline: bytes) -> Iterator[tuple[bytes, bool]]:
    """Short pieces that stop at each line end, and whether they do end a line."""
    stream.seek(place)
    while block := stream.read(4096):
        *lines, rest = block.split(newline)
        yield from ((line + newline, True) for line in lines)
        if rest:
            yield rest, False


@dataclass(frozen=True)
class TablePart(Part):
    table: "Table"
    layout: "TableLayout"
    piece: range
    checks_range: bool = False
    """Only to find the column and the row of a number that a model has refused."""

    def batches(self, outcome: Outcome, advance: Advance) -> Generator[Batch, None, None]:
        from streamfit.formats.tables.arrow import TableDecoder

        outcome.begin, outcome.end = self.piece.start, self.piece.stop
        decoder = TableDecoder(self.layout, self.name, self.checks_range or self.table.once)
        left = self.size
        for columns in self.table.read(self.piece, list(self.layout.leaves.values())):
            for decoded in decoder.feed(columns):
                yield prepare(decoded, self.layout.choice)
            step = min(len(columns[0]), left)  # a byte a row keeps the bar moving until the part is done
            left -= step
            advance(step)
        advance(left)
        outcome.tally = decoder.tally


def read_part(part: Part, make: Callable[[], C], advance: Advance = lambda size: None) -> tuple[Outcome, C]:
    """Errors are returned and not raised: those of a part that began inside a quote mean nothing."""
    outcome = Outcome()
    consumer = make()
    try:
        with checked(part), closing(part.batches(outcome, advance)) as batches:
            for batch in batches:
                consumer.add(batch)
    except StreamfitError as error:
        if (
            isinstance(error, RowError)
            and isinstance(part, TablePart)
            and not (part.checks_range or part.table.once)
        ):
            return read_part(replace(part, checks_range=True), make)
        outcome.error = error.with_traceback(None)
    return outcome, consumer


@contextmanager
def checked(part: Part) -> Iterator[None]:
    """Names the input in errors, and refuses one that has changed, which is also the cause of any error."""
    try:
        with naming(part.name):
            yield
    except StreamfitError:
        if part.source:
            part.source.check_unchanged()
        raise
    if part.source:
        part.source.check_unchanged()


@contextmanager
def naming(name: str) -> Iterator[None]:
    try:
        yield
    except StreamfitError as error:
        if not isinstance(error, LineError) and not str(error).startswith((name, f"cannot read {name}")):
            error.args = (f"{name}: {error}",)
        raise


def ahead(items: Iterator[_T]) -> Iterator[_T]:
    """Draws `items` in a thread of their own, so that decompressing or waiting overlaps with parsing."""
    ready: queue.Queue[tuple[list[_T], Exception | None]] = queue.Queue(4)
    abandoned = threading.Event()

    def draw() -> None:
        try:
            for item in items:
                ready.put(([item], None))
                if abandoned.is_set():
                    return
            ready.put(([], None))
        except Exception as error:
            ready.put(([], error))

    # A daemon, since a read from a silent pipe cannot be interrupted.
    threading.Thread(target=draw, daemon=True).start()
    try:
        while (drawn := ready.get())[0]:
            yield drawn[0][0]
        if drawn[1]:
            raise drawn[1]
    finally:
        abandoned.set()
        while not ready.empty():
            ready.get()
