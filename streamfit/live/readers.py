"""A decoder for each shape of payload, shared by all channels of that shape."""

import re
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfit.batch import Batch, Column
from streamfit.errors import StreamfitError
from streamfit.formats.prepare import prepare
from streamfit.formats.text.keyed import fields_of
from streamfit.live.settings import Settings
from streamfit.live.shapes import Payload, detect_shape
from streamfit.sources.live.hub import Channel

MOST_REMEMBERED = 2048
Places = NDArray[np.int64]
_DIGITS = bytes.maketrans(b"123456789", b"000000000")
_NO_PLACES: Places = np.empty(0, np.int64)


class Block:
    """Whole lines, decoded. Places are where a line begins."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.batch: Batch | None = None
        self.rows: Places = _NO_PLACES
        """The line of each row, from 0."""
        self.bad_places: Places = _NO_PLACES
        self.reason = ""
        """Why the first bad line is."""
        self.messages = 0

    @cached_property
    def line_starts(self) -> Places:
        return np.concatenate([[0], np.flatnonzero(np.frombuffer(self.data, np.uint8) == 10) + 1])

    @cached_property
    def places(self) -> Places:
        return self.line_starts[self.rows]


class PayloadReader:
    def __init__(self, shape: Payload) -> None:
        self.shape = shape
        self.restart()

    def restart(self) -> None:
        """Forgets the keys met so far."""
        self._decoder = self.shape.layout.decoder(at_start=False, live=True)
        self.keys: Sequence[Hashable] = self._decoder.keys
        self.series: NDArray[np.int32] = np.empty(0, np.int32)
        """The series of each of `keys`, as far as known. Filled in by the caller, as is the next."""
        self.series_of_pair: dict[int, int] = {}
        self.refused = 0

    def decode(self, data: bytes, now: float) -> Block:
        decoder, block, choice = self._decoder, Block(data), self.shape.layout.choice
        arrival = now if self.shape.by_arrival else None
        before = decoder.tally
        batches, rows = [], []
        for decoded in decoder.feed(data):
            assert decoded.lines is not None
            if len(decoded.lines):
                batches.append(_joined([prepare(decoded, choice, arrival)]))  # the decoder reuses its memory
                rows.append(decoded.lines - (before.lines + 1))
        if batches:
            block.batch = batches[0] if len(batches) == 1 else _joined(batches)
            block.rows = rows[0] if len(rows) == 1 else np.concatenate(rows)
        after = decoder.tally
        block.messages = after.messages + after.totals - before.messages - before.totals
        lines, block.reason = decoder.take_rejected()
        if lines:
            block.bad_places = block.line_starts[np.array(lines) - (before.lines + 1)]
        return block


def _joined(batches: list[Batch]) -> Batch:
    def column(parts: Sequence[Any]) -> Any:
        if parts[0] is None:
            return None
        low = None
        if any(part.low is not None for part in parts):
            low = np.concatenate([np.zeros(len(p.values)) if p.low is None else p.low for p in parts])
        return Column(np.concatenate([part.values for part in parts]), low, parts[0].is_time)

    x, y, w, t, codes, *_ = zip(*batches, strict=True)
    return Batch(
        list(map(column, zip(*x, strict=True))),
        column(y),
        column(w),
        column(t),
        None if codes[0] is None else np.concatenate(codes),
    )


class Readers:
    """Detecting a shape takes a millisecond or more, so thousands of like sensors share one detection."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._by_shape: dict[Payload, PayloadReader] = {}
        self._by_look: dict[Hashable, PayloadReader] = {}
        self._failures: dict[Hashable, StreamfitError] = {}

    def find(self, channel: Channel, header: bytes, lines: bytes) -> tuple[PayloadReader, int]:
        """The reader for `lines`, and where in them the readings begin."""
        for start in (0, lines.find(b"\n") + 1):
            reader = self._by_look.get(_look(channel, header, lines, start))
            if reader and _has_same_fields(reader.shape, lines[start : lines.find(b"\n", start)]):
                return reader, start
        attempt = (bool(channel.topic), channel.date_order, header, lines) if len(lines) < 1024 else None
        if attempt in self._failures:
            raise self._failures[attempt].with_traceback(None)
        for table in (self._by_shape, self._by_look, self._failures):
            if len(table) > MOST_REMEMBERED:
                table.clear()
        try:
            shape = detect_shape(header, lines, channel, self._settings)
            reader = self._by_shape.get(shape) or self._by_shape.setdefault(shape, PayloadReader(shape))
        except StreamfitError as error:
            if attempt:
                self._failures[attempt] = error
            raise
        start = 0 if shape.dialect else max(0, shape.layout.start - len(header))
        # The order of day and month rests on the digits, which a look leaves out.
        if self._settings.request.date_order or not shape.layout.date_order:
            self._by_look[_look(channel, header, lines, start)] = reader
        return reader, start


def _look(channel: Channel, header: bytes, lines: bytes, start: int) -> Hashable:
    first = lines[start : lines.find(b"\n", start)]
    return (
        bool(channel.topic),
        (header + lines[:start])[-2048:],
        re.sub(rb"-(?=0)", b"", first[:2048].translate(_DIGITS)),
    )


def _has_same_fields(shape: Payload, line: bytes) -> bool:
    """Names such as ch1 and ch2 look alike."""
    return not shape.dialect or tuple(fields_of(line, shape.dialect)) == shape.layout.names
