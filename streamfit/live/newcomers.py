"""Gives a channel its reader at the first reading, and another if its lines change for good."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from streamfit.errors import StreamfitError
from streamfit.formats.columns import OtherRecord, UnknownColumnError, fold
from streamfit.formats.detect.layout import NoRowsYet
from streamfit.formats.text.keyed import dialect_of
from streamfit.live.readers import PayloadReader, Readers
from streamfit.live.settings import Settings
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
        self._said: set[str] = set()
        words = re.findall(r"[A-Za-z]\w*", " ".join(settings.request.y), re.ASCII)
        self._y_word = re.compile(words[-1].encode() if words else b"", re.IGNORECASE)

    def admit(self, piece: Piece) -> Piece:
        """Sets the channel's reader if it can. Gives the piece from its first reading on, perhaps empty."""
        channel, data, backlog = piece
        place = attempts = 0
        while place < len(data):
            end = data.find(b"\n", place + SAMPLE_BYTES * (8 if channel.is_local else 1)) + 1 or len(data)
            lines = data[place:end]
            attempts += not channel.is_local
            try:
                if not _NUMBER.search(lines):
                    raise NoRowsYet
                reader, start = self._readers.find(channel, channel.header, lines)
                self._check_y(reader)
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
                self._bad += lines.count(b"\n") - len(words)
                self._keep_as_header(channel, b"".join(words))
            else:
                self._keep_as_header(channel, lines[:start])
                channel.reader, channel.trial, channel.failures = reader, TRIAL_ROWS, 0
                channel.date_order, self._has_admitted = reader.shape.layout.date_order, True
                self._say_once(channel, reader.shape.describe())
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
            is_mistaken = channel.trial and channel.failures >= TRIAL_ROWS
            if not is_mistaken and dialect_of(first) in (None, shape.dialect):
                return False
            try:
                sample = rest[: rest.find(b"\n", SAMPLE_BYTES) + 1 or None]
                other, _ = self._readers.find(channel, channel.header, sample)
                self._check_y(other)
            except StreamfitError:
                return False
            # A stray `error: 5` among readings is a pair, but no new kind of reading.
            is_stray = other.shape.dialect == "pairs" and other.shape.y_is_guessed and not is_mistaken
            if other is channel.reader or is_stray:
                return False
            self._was_mistaken = bool(is_mistaken)
        channel.reader = None
        return True

    def take_skipped(self, now: float) -> Step | None:
        bad, messages, self._bad, self._messages = self._bad, self._messages, 0, 0
        return Step(now, bad=np.full(bad, -1, np.int32), messages=messages) if bad or messages else None

    def take_names(self, reader: PayloadReader) -> Sequence[str]:
        """What the xs and y are to be called, unless that is settled."""
        was_mistaken, self._was_mistaken = self._was_mistaken, False
        if self._tracker.names and (not was_mistaken or self._tracker.is_established):
            return ()
        is_named = self._settings.request.y or (reader.shape.y_is_guessed and not self._may_differ(reader))
        return *reader.shape.x_names, reader.shape.layout.y_name if is_named else "y"

    def insist(self) -> None:
        """At the end of the input: raises what kept all of it from being read."""
        if self._problem and not self._has_readings():
            raise self._problem

    def _has_readings(self) -> bool:
        return self._has_admitted or bool(self._tracker.names)

    def _may_differ(self, reader: PayloadReader) -> bool:
        """Whether each channel has series of its own, and so may measure something of its own."""
        return any(reader.shape.by)

    def _check_y(self, reader: PayloadReader) -> None:
        target, name = self._tracker.names[-1:], reader.shape.layout.y_name
        is_settled = target and target[0] != "y" and self._tracker.is_established
        if (
            is_settled
            and reader.shape.y_is_guessed
            and not self._may_differ(reader)
            and fold(name) != fold(target[0])
        ):
            raise UnknownColumnError(f"both {target[0]!r} and {name!r} have come: say which to fit, with -y")

    def _keep_as_header(self, channel: Channel, lines: bytes) -> None:
        header = channel.header + lines
        if len(header) > LONGEST_HEADER:
            cut = header.find(b"\n", len(header) - LONGEST_HEADER) + 1
            self._messages += header.count(b"\n", 0, cut)
            header = header[cut:]
        channel.header = header

    def _note(self, channel: Channel, error: StreamfitError) -> None:
        self._problem = self._problem or error
        self._say_once(channel, str(error))

    def _say_once(self, channel: Channel, message: str) -> None:
        if message not in self._said:
            if len(self._said) < 1000:
                self._said.add(message[:1000])
            self._warn(f"{channel.name}: {message}")
