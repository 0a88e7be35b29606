"""Gives a channel its reader at the first reading, and another if its lines change for good."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from weakref import WeakSet

import numpy as np

from streamfit.errors import StreamfitError
from streamfit.formats.columns import OtherRecord
from streamfit.formats.detect.layout import NoRowsYet
from streamfit.formats.text.keyed import dialect_of, fields_of
from streamfit.live.readers import PayloadReader, Readers
from streamfit.live.settings import Settings
from streamfit.live.shapes import is_status_topic
from streamfit.live.step import Step
from streamfit.live.tracker import Tracker
from streamfit.sources.live.hub import Channel, Piece

SAMPLE_BYTES = 1 << 13
LONGEST_HEADER = 1 << 13
ATTEMPTS = 4
"""Samples tried in one piece from the network, so that a sender of noise cannot take all the time."""
TRIAL_ROWS = 3
"""Until a channel has given this many rows, as many bad lines show that a banner was taken for a reading."""

_NUMBER = re.compile(rb"(?<![A-Za-z_\d])\d")


class Newcomers:
    def __init__(self, settings: Settings, tracker: Tracker, warn: Callable[[str], None]) -> None:
        self._settings, self._tracker, self._warn = settings, tracker, warn
        self._readers = Readers(settings)
        self._bad = self._messages = 0
        self._problem: StreamfitError | None = None
        self._has_admitted = self._was_mistaken = False
        self._uncounted: WeakSet[Channel] = WeakSet()
        """Those whose header, if they have one, has been counted among the messages."""
        self._understood: list[tuple[str, str, str | None]] = []
        self._said: set[str] = set()
        words = ["".join(re.findall(r"[A-Za-z]\w*", y, re.ASCII)[-1:]) for y in settings.request.y]
        self._y_word = re.compile("|".join(words).encode(), re.IGNORECASE)

    def admit(self, piece: Piece) -> Piece:
        """Sets the channel's reader if it can. Gives the piece from its first reading on, perhaps empty."""
        channel, data, backlog = piece
        place = attempts = 0
        if not channel.header and (known := self._tracker.channels.get(channel.name)):
            channel.date_order = channel.date_order or known[1]
            if _NUMBER.search(data, 0, data.find(b"\n")):
                channel.header = known[0].encode("latin-1")
        while place < len(data):
            end = data.find(b"\n", place + SAMPLE_BYTES * (8 if channel.is_local else 1)) + 1 or len(data)
            lines = data[place:end]
            attempts += not channel.is_local
            try:
                if not _NUMBER.search(lines):
                    raise NoRowsYet
                reader, start = self._readers.find(channel, channel.header, lines)
            except NoRowsYet:
                self._keep_as_header(channel, lines)
            except OtherRecord as error:
                self._note(channel, error)
                found = self._y_word.search(data, end)
                end = max(end, data.rfind(b"\n", 0, found.start()) + 1) if found else len(data)
                self._messages += data.count(b"\n", place, end)
                attempts = 0
            except StreamfitError as error:
                if channel.is_local and backlog and not self._has_readings():
                    raise
                self._note(channel, error)
                words = [line for line in lines.splitlines(keepends=True) if not _NUMBER.search(line)]
                count = lines.count(b"\n") - len(words)
                is_status = bool(channel.topic) and (is_status_topic(channel.topic) or not _is_data(lines))
                self._bad += count * (not is_status)
                self._messages += count * is_status
                self._keep_as_header(channel, b"".join(words))
            else:
                self._keep_as_header(channel, lines[:start])
                channel.reader, channel.trial, channel.failures = reader, TRIAL_ROWS, 0
                channel.date_order, self._has_admitted = reader.shape.layout.date_order, True
                self._say_once(channel, reader.shape.describe())
                self._remember(channel, reader)
                return channel, data[place + start :], backlog
            place = end
            if attempts == ATTEMPTS:
                self._bad += data.count(b"\n", place)
                break
        return channel, b"", backlog

    def has_changed(self, channel: Channel, rest: bytes, reads_on: bool) -> bool:
        """Whether `rest`, which opens with a bad line, needs another reader. If so the old one is dropped."""
        shape = channel.reader.shape
        first = rest[: rest.find(b"\n") + 1]
        is_header = not shape.dialect and shape.layout.header_line and not _NUMBER.search(first)
        if not is_header:
            if reads_on:
                return False
            channel.failures += rest.count(b"\n")
            has_failed = channel.failures >= TRIAL_ROWS
            is_mistaken = channel.trial and has_failed
            if not has_failed and dialect_of(first) in (None, shape.dialect):
                return False
            try:
                sample = rest[: rest.find(b"\n", SAMPLE_BYTES) + 1 or None]
                other, _ = self._readers.find(channel, channel.header, sample)
            except StreamfitError:
                return False
            # A stray `error: 5` among readings is a pair, but no new kind of reading.
            is_stray = other.shape.dialect == "pairs" and other.shape.is_open and not is_mistaken
            # Later on, only the spelling may change, as when a clock is set.
            is_alike = (other.shape.fields, other.shape.unit > 0) == (shape.fields, shape.unit > 0)
            is_other = not (is_mistaken or is_alike) and other.shape.dialect == shape.dialect
            if other is channel.reader or is_stray or is_other:
                return False
            self._was_mistaken = bool(is_mistaken)
        channel.reader = None
        return True

    def settle_doubt(self, piece: Piece) -> None:
        """A date that moves on from the first lines to the next is their time."""
        channel, data, _ = piece
        (name, first), dialect = channel.reader.shape.doubted, channel.reader.shape.dialect
        if (
            dialect
            and channel.trial
            and set(fields_of(data[:SAMPLE_BYTES], dialect).get(name, [first])) != {first}
        ):
            with suppress(StreamfitError):
                sample = channel.reader.first_lines + data[: data.find(b"\n", SAMPLE_BYTES) + 1 or None]
                channel.reader, _ = self._readers.find(channel, b"", sample, is_fresh=True)
                self._say_once(channel, channel.reader.shape.describe())

    def take_skipped(self, now: float) -> Step | None:
        bad, messages, self._bad, self._messages = self._bad, self._messages, 0, 0
        channels, self._understood = self._understood, []
        if not (bad or messages or channels):
            return None
        return Step(now, bad=np.full(bad, -1, np.int32), messages=messages, channels=channels)

    def take_names(self, reader: PayloadReader) -> Sequence[str]:
        """What the xs and y are to be called, unless that is settled."""
        was_mistaken, self._was_mistaken = self._was_mistaken, False
        if self._tracker.names and (not was_mistaken or self._tracker.is_established):
            return ()
        shape = reader.shape
        # Where each channel has series of its own, it may measure something of its own.
        is_named = len(shape.fields) == 1 and (
            self._settings.request.y or (shape.fields[0] and not any(shape.by))
        )
        return *shape.x_names, shape.layout.y_name if is_named else "y"

    def insist(self) -> None:
        """At the end of the input: raises what kept all of it from being read."""
        if self._problem and not self._has_readings():
            raise self._problem

    def _has_readings(self) -> bool:
        return self._has_admitted or bool(self._tracker.names)

    def _remember(self, channel: Channel, reader: PayloadReader) -> None:
        has_header = getattr(reader.shape.layout, "header_line", None)
        if channel in self._uncounted:
            self._uncounted.discard(channel)
            self._messages -= bool(has_header)
        header = channel.header.decode("latin-1") if has_header and len(channel.header) <= 2048 else ""
        if self._tracker.channels.get(channel.name, ("", None)) != (header, channel.date_order):
            self._understood.append((channel.name, header, channel.date_order))

    def _keep_as_header(self, channel: Channel, lines: bytes) -> None:
        if count := sum(bool(line.strip()) for line in lines.splitlines()):
            self._messages += count
            self._uncounted.add(channel)
        header = channel.header + lines
        if len(header) > LONGEST_HEADER:
            header = header[header.find(b"\n", len(header) - LONGEST_HEADER) + 1 :]
        channel.header = header

    def _note(self, channel: Channel, error: StreamfitError) -> None:
        self._problem = self._problem or error
        self._say_once(channel, str(error))

    def _say_once(self, channel: Channel, message: str) -> None:
        if message not in self._said:
            if len(self._said) < 1000:
                self._said.add(message[:1000])
            self._warn(f"{channel.name}: {message}")


def _is_data(lines: bytes) -> bool:
    """As opposed to a sentence."""
    return not re.match(rb"\s*[A-Za-z]+ [A-Za-z]", lines)
