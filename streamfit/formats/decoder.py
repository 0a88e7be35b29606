"""What every decoder gives, whatever the format: columns, and an account of the lines that were no rows."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from streamfit.batch import Column
from streamfit.errors import DataError
from streamfit.texts import Codes, Texts

MOST_NAMED = 3


class LineError(DataError):
    """A row that cannot be read. `line` counts from 1 at the decoder's first byte."""

    def __init__(self, name: str, line: int, reason: str, noun: str = "line") -> None:
        super().__init__(name, line, reason, noun)
        self.name, self.line, self.reason, self.noun = name, line, reason, noun

    def __str__(self) -> str:
        return f"{self.name}{', ' * bool(self.name)}{self.noun} {self.line}: {self.reason}"

    def moved(self, lines_before: int) -> "LineError":
        return LineError(self.name, self.line + lines_before, self.reason, self.noun)


class Passed(NamedTuple):
    """A line below the header that is no reading."""

    name: str
    line: int
    why: str
    """Such as "a comment" or "a total"."""
    text: str

    def __str__(self) -> str:
        return f"line {self.line:,} ({self.why}: {self.text!r})"


@dataclass
class Tally:
    """How many lines were read, and what became of those that are neither empty nor rows of a batch."""

    lines: int = 0
    bad: int = 0
    messages: int = 0
    """All lines that were passed over, but for the totals."""
    totals: int = 0
    first_bad: LineError | None = None
    filtered: int = 0
    first_passed: tuple[Passed, ...] = ()
    doubt: Passed | None = None
    """The first row that is labelled as a total but does not add up, and so was kept."""

    @property
    def passed_over(self) -> int:
        return self.messages + self.totals

    def count(self, later: "Tally", lines_before: int = 0) -> None:
        self.lines += later.lines
        self.bad += later.bad
        self.messages += later.messages
        self.totals += later.totals
        self.filtered += later.filtered
        self.first_bad = self.first_bad or (later.first_bad and later.first_bad.moved(lines_before))
        moved = (passed._replace(line=passed.line + lines_before) for passed in later.first_passed)
        self.first_passed = (*self.first_passed, *moved)[:MOST_NAMED]
        self.doubt = self.doubt or (
            later.doubt and later.doubt._replace(line=later.doubt.line + lines_before)
        )

    def notes(self, with_files: bool = False) -> list[str]:
        """Lines for a report. `with_files` is for several inputs."""

        def named(passed: Passed) -> str:
            return f"{passed.name}, " * with_files + str(passed)

        notes = [f"The first bad row: {self.first_bad}"] if self.first_bad else []
        if self.first_passed:
            some = "; ".join(map(named, self.first_passed))
            more = self.passed_over - len(self.first_passed)
            notes.append(f"Passed over {some}{f'; and {more:,} more' * (more > 0)}.")
        if self.doubt:
            notes.append(f"Kept {named(self.doubt)}: its numbers do not sum up the rows around it.")
        return notes


def shown(line: bytes, codec: str = "utf-8") -> str:
    text = line[:400].decode(codec, "replace").strip()
    return text if len(text) <= 40 else text[:37] + "..."


class Carry(NamedTuple):
    """What the lines so far mean for those that follow."""

    ledger: Any = None
    width: int = 0
    """The cells of a row, if a later header has changed their number."""

    def joined(self, later: "Carry") -> "Carry | None":
        """After a part that was read without this. None if that could have made a difference."""
        if self.width or (self.ledger and not self.ledger.absorb(later.ledger)):
            return None
        return Carry(self.ledger, later.width)


class Decoded(NamedTuple):
    """The columns of a `Choice`. The decoder may reuse their memory for its next rows."""

    numbers: Sequence[Column]
    codes: Codes | None
    keys: Sequence[Hashable]
    labels: Sequence[Texts] = ()
    lines: NDArray[np.int64] | None = None
    """The line of each row, where the input is text."""

    def take(self, rows: NDArray[Any]) -> "Decoded":
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Decoded(
            [column.take(rows) for column in self.numbers],
            None if self.codes is None else self.codes.take(rows),
            self.keys,
            [texts.take(rows) for texts in self.labels],
            None if self.lines is None else self.lines.take(rows),
        )


class Decoder(Protocol):
    """Owns no file or socket. One for each thread."""

    @property
    def tally(self) -> Tally: ...

    def feed(self, data: Any) -> Iterator[Decoded]:
        """Takes bytes, split anywhere, or a table's columns."""

    def feed_all(self, blocks: Iterable[Any]) -> Iterator[Decoded]:
        """As `feed` for each block, but free to hold rows back until the next `feed` or `finish`."""
        for block in blocks:
            yield from self.feed(block)


class TextDecoder(Decoder, Protocol):
    """Made by its layout's `decoder(name, at_start, live)`.

    With `at_start` the bytes are those of a whole input, and otherwise they begin just after a line end.
    With `live` a row is always one line, and no bad row raises.
    """

    @property
    def keys(self) -> Sequence[Hashable]: ...

    @property
    def pending(self) -> int:
        """The bytes of an unfinished row. After a line end, any are inside a quoted cell."""

    @property
    def carry(self) -> Carry:
        return Carry()

    def resume(self, carry: Carry | None) -> None:
        """Says that other lines came before, and what they carry if that is known."""
        return

    def finish(self) -> Iterator[Decoded]:
        """Reads a last line that has no line end."""

    def take_rejected(self) -> tuple[list[int], str]:
        """With `live`: the line of each bad row since the last call, and why the first is bad."""
