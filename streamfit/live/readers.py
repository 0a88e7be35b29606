"""A decoder for each shape of payload, shared by all channels of that shape."""

import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfit._kernel.live.outlines import outlines
from streamfit.arrays import as_column
from streamfit.batch import Batch, Column
from streamfit.errors import StreamfitError
from streamfit.formats.prepare import prepare
from streamfit.formats.text.keyed import fields_of
from streamfit.live.settings import ARRIVAL, Settings
from streamfit.live.shapes import MOST_FIELDS, Payload, detect_shape, is_status_topic
from streamfit.live.step import Key
from streamfit.sources.live.hub import Channel
from streamfit.time import SECOND

MOST_REMEMBERED = 2048
UNSEEN = -3
DECODED_BYTES = 1 << 25
"""A decoder of named fields sets aside room for all its input in each column."""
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
        self.messages = self.filtered = 0
        self.heads: NDArray[np.uint64] | None = None
        """For line protocol, a digest of each line's measurement and tags."""

    def line(self, row: int) -> bytes:
        return self.data[self.places[row] : self.data.index(b"\n", self.places[row])]

    def keep(self, rows: NDArray[np.bool_] | slice) -> None:
        self.batch, self.places, self.rows = (
            self.batch and self.batch.take(rows),
            self.places[rows],
            self.rows[rows],
        )

    @cached_property
    def line_starts(self) -> Places:
        return np.concatenate([[0], np.flatnonzero(np.frombuffer(self.data, np.uint8) == 10) + 1])

    @cached_property
    def places(self) -> Places:
        return self.line_starts[self.rows]


class PayloadReader:
    def __init__(self, shape: Payload, redetect: Callable[[bytes], Payload], sample: bytes) -> None:
        self.shape, self._redetect = shape, redetect
        self.first_lines = sample if shape.doubted else b""
        self._outlines: set[int] = set()
        self._sample, self._known = b"", set[str]()
        if shape.is_open:
            self._learn(sample, outlines(sample, shape.dialect or "", True)[0])
        self.restart()

    def restart(self) -> None:
        """Forgets the keys met so far."""
        self._decoder = self.shape.layout.decoder(at_start=False, live=True)
        self.keys: Sequence[Hashable] = self._decoder.keys
        self.owners: list[Key] = []
        """This and the next are filled in by the router."""
        self.owner_of_mark: dict[int, int] = {}
        self.refused = 0
        self.forget_series(-1)

    def forget_series(self, epoch: int) -> None:
        self.series, self.epoch = np.empty((0, len(self.shape.fields)), np.int32), epoch

    def series_table(self) -> NDArray[np.int32]:
        """The series of each owner and field, as far as known."""
        if len(self.series) < len(self.owners):
            more = np.full(
                (len(self.owners) * 5 // 4 - len(self.series), self.series.shape[1]), UNSEEN, np.int32
            )
            self.series = np.concatenate([self.series, more])
        return self.series

    def _learn(self, data: bytes, digests: NDArray[np.uint64]) -> bool:
        """Adds to the sample the lines that have a new field. True if there are any."""
        distinct, firsts = np.unique(digests, return_index=True)
        if self._outlines.issuperset(distinct.tolist()) or len(self._known) > 2 * MOST_FIELDS:
            return False
        if len(self._outlines) > 16 * MOST_REMEMBERED:
            self._outlines.clear()
        lines, size = data.split(b"\n"), len(self._sample)
        for first in np.sort(firsts).tolist():
            if int(digests[first]) not in self._outlines:
                fields = fields_of(lines[first], self.shape.dialect or "")
                names = {name for name, texts in fields.items() if any(map(str.isdigit, texts[0]))}
                if fields:
                    self._outlines.add(int(digests[first]))
                if not names <= self._known and len(self._known) <= 2 * MOST_FIELDS:
                    self._known |= names
                    self._sample += lines[first] + b"\n"
        return len(self._sample) > size

    def decode(self, data: bytes, now: float) -> Block:
        block, dialect = Block(data), self.shape.dialect
        if dialect == "influx" or self.shape.is_open:
            digests, heads = outlines(data, dialect or "", self.shape.is_open)
            block.heads = heads if dialect == "influx" else None
            if self.shape.is_open and self._learn(data, digests):
                with suppress(StreamfitError):
                    self.shape = self._redetect(self._sample)
                    self.restart()
        decoder, choice = self._decoder, self.shape.layout.choice
        before = decoder.tally
        batches, rows = [], []
        size = DECODED_BYTES // len(self.shape.fields)
        for start in range(0, len(data), size):
            for decoded in decoder.feed(data[start : start + size]):
                assert decoded.lines is not None
                if len(decoded.lines):
                    batch = prepare(decoded, choice, now if self.shape.clock == ARRIVAL else None)
                    if self.shape.x_names[0] == ARRIVAL:
                        batch = batch._replace(
                            x=[Column(np.full(batch.size, now * SECOND), None, True), *batch.x[1:]]
                        )
                    elif self.shape.stamp_unit:
                        batch = batch._replace(x=[as_column(batch.x[0], self.shape.stamp_unit)])
                    batches.append(_joined([batch]))  # the decoder reuses its memory
                    rows.append(decoded.lines - (before.lines + 1))
        if batches:
            block.batch = batches[0] if len(batches) == 1 else _joined(batches)
            block.rows = rows[0] if len(rows) == 1 else np.concatenate(rows)
        after = decoder.tally
        block.messages = after.messages + after.totals - before.messages - before.totals
        block.filtered = after.filtered - before.filtered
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
        more_y=list(map(column, zip(*(batch.more_y for batch in batches), strict=True))),
    )


class Readers:
    """Detecting a shape takes a millisecond or more, so thousands of like sensors share one detection."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._by_shape: dict[Payload, PayloadReader] = {}
        self._by_look: dict[Hashable, PayloadReader] = {}
        self._failures: dict[Hashable, StreamfitError] = {}

    def find(
        self, channel: Channel, header: bytes, lines: bytes, is_fresh: bool = False
    ) -> tuple[PayloadReader, int]:
        """The reader for `lines`, and where in them the readings begin."""
        for start in (0, lines.find(b"\n") + 1) * (not is_fresh):
            reader = self._by_look.get(_look(channel, header, lines, start))
            if reader and _has_same_fields(reader.shape, lines[start : lines.find(b"\n", start)]):
                return reader, start
        attempt = (_sort_of(channel), channel.date_order, header, lines) if len(lines) < 1024 else None
        if attempt in self._failures:
            raise self._failures[attempt].with_traceback(None)
        for table in (self._by_shape, self._by_look, self._failures):
            if len(table) > MOST_REMEMBERED:
                table.clear()
        try:
            shape = detect_shape(header, lines, channel, self._settings)
            reader = None if shape.doubted else self._by_shape.get(shape)
            if reader is None or reader.shape != shape:
                redetect = partial(detect_shape, b"", channel=copy(channel), settings=self._settings)
                reader = self._by_shape[shape] = PayloadReader(shape, redetect, lines)
        except StreamfitError as error:
            if attempt:
                self._failures[attempt] = error
            raise
        start = 0 if shape.dialect else max(0, shape.layout.start - len(header))
        # The order of day and month rests on the digits, which a look leaves out.
        if (self._settings.request.date_order or not shape.layout.date_order) and not shape.doubted:
            self._by_look[_look(channel, header, lines, start)] = reader
        return reader, start


def _sort_of(channel: Channel) -> Hashable:
    return bool(channel.topic), is_status_topic(channel.topic), channel.format, channel.time_unit


def _look(channel: Channel, header: bytes, lines: bytes, start: int) -> Hashable:
    first = lines[start : lines.find(b"\n", start)]
    return (
        _sort_of(channel),
        (header + lines[:start])[-2048:],
        re.sub(rb"-(?=0)", b"", first[:2048].translate(_DIGITS)),
    )


def _has_same_fields(shape: Payload, line: bytes) -> bool:
    """Names such as ch1 and ch2 look alike."""
    return not shape.dialect or shape.is_open or tuple(fields_of(line, shape.dialect)) == shape.layout.names
