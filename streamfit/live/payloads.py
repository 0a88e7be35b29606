"""From the lines of one turn to steps. All lines of one shape are decoded together, whoever sent them."""

import re
from collections.abc import Callable, Iterator
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from streamfit._kernel.text.keyed_columns import lay_out_records
from streamfit.arrays import as_column
from streamfit.batch import Batch, Column
from streamfit.limits import MAX_UNITLESS_TIME
from streamfit.live.newcomers import Newcomers
from streamfit.live.readers import Block, PayloadReader, Places
from streamfit.live.routing import EXCLUDED, REFUSED, Router
from streamfit.live.settings import Settings
from streamfit.live.shapes import Payload
from streamfit.live.step import NO_CODES, Codes, Step
from streamfit.live.tracker import Tracker
from streamfit.sources.live.hub import Channel, Piece
from streamfit.time import SECOND, too_large_for_seconds

MOST_CHANGES = 4
"""Of shape, by one channel in one turn."""
_ARRAY = re.compile(rb"(?m)^[ \t]*\[\s*\{.*\}\s*\][ \t\r]*$")
_TERMINATED = re.compile(rb"(?m)^\0*([^\0\n]+)\0*\r?$")


class Payloads:
    def __init__(self, settings: Settings, tracker: Tracker, warn: Callable[[str], None]) -> None:
        self._settings, self._tracker, self._warn = settings, tracker, warn
        self.newcomers = Newcomers(settings, tracker, warn)
        self._router = Router(settings, tracker, warn)
        self._now = 0.0
        self._wanted: int | None = None

    def steps(
        self, pieces: list[Piece], rejected: list[tuple[Channel, str]], now: float, wanted: int | None
    ) -> Iterator[Step]:
        """Each step has to be applied before the next is asked for. They hold at most `wanted` rows."""
        self._now, self._wanted = now, wanted
        for channel, reason in rejected:
            self._warn(f"{channel.name}: {reason}")
        if rejected:
            yield Step(
                now, bad=np.array([self._router.own_series(channel) for channel, _ in rejected], np.int32)
            )
        pieces = [(p[0], _unwrapped(p[1]), p[2]) if 0 in p[1] or 91 in p[1] else p for p in pieces]
        for changes in range(MOST_CHANGES + 1):
            sorted_pieces: dict[PayloadReader, list[Piece]] = {}
            for piece in pieces:
                if piece[0].reader is None:
                    piece = self.newcomers.admit(piece)
                elif piece[0].trial and piece[0].reader.shape.doubted:
                    self.newcomers.settle_doubt(piece)
                if piece[1]:
                    sorted_pieces.setdefault(piece[0].reader, []).append(piece)
            if skipped := self.newcomers.take_skipped(now):
                yield skipped
            pieces = []
            for reader, alike in sorted_pieces.items():
                if self._wanted != 0:
                    yield self._step(reader, alike, pieces if changes < MOST_CHANGES else None)
            if not pieces:
                return

    def _step(self, reader: PayloadReader, pieces: list[Piece], again: list[Piece] | None) -> Step:
        """Lines that follow a change of shape are left out and put in `again`."""
        block = reader.decode(b"".join(map(itemgetter(1), pieces)), self._now)
        batch, bad = block.batch, NO_CODES
        has_backlog = any(map(itemgetter(2), pieces))
        ends: Places = np.cumsum(list(map(len, map(itemgetter(1), pieces))))
        if len(block.bad_places):
            if again is not None:
                self._set_aside(block, pieces, ends, again)
            batch, bad = block.batch, self._count_bad(block, pieces, ends)
        if batch is None or not batch.size:
            return Step(self._now, bad=bad, messages=block.messages, filtered=block.filtered)

        shape, router = reader.shape, self._router
        on_trial = any(channel.trial or channel.failures for channel, _, _ in pieces)
        needs_senders = (has_backlog and (shape.by_arrival or shape.dialect)) or any(shape.by) or on_trial
        senders = ends.searchsorted(block.places, "right") if needs_senders else NO_CODES
        if on_trial:
            for (channel, _, _), count in zip(pieces, np.bincount(senders).tolist(), strict=False):
                channel.trial = max(0, channel.trial - count)
                channel.failures *= bool(channel.trial or not count or len(block.bad_places))
        names = self.newcomers.take_names(reader)
        router.begin(reader, may_replace=bool(names and self._tracker.names))
        owners = router.owners(reader, block, pieces, senders)
        lines, batch, rows, fields = _readings(batch, shape, bool(self._settings.request.y), self._wanted)
        if rows is not None:
            block.messages += 0 if lines == self._wanted else len(owners) - lines
            owners, senders = owners[rows], senders[rows] if needs_senders else senders
        codes = router.codes(reader, owners, fields)
        router.end(reader)
        if len(batch.x) > 1 and self._settings.is_timed and not (batch.t or batch.x[0].is_time):
            # Of several, a model does not take the first for the time unless told.
            batch = batch._replace(t=as_column(batch.x[0], "s"))
        is_old = (
            np.array(list(map(itemgetter(2), pieces)))[senders] if has_backlog and needs_senders else None
        )
        batch = _stamped(batch, shape, self._now, is_old)._replace(codes=codes)

        untimed, filtered = NO_CODES, block.filtered
        unfit = self._unfit(batch, shape, pieces[0][0])
        if unfit is not None:
            left_out = np.count_nonzero(codes == EXCLUDED)
            bad = np.concatenate([bad, np.maximum(codes[unfit & (codes != EXCLUDED)], REFUSED)])
            batch, codes, is_old = (
                batch.take(~unfit),
                codes[~unfit],
                None if is_old is None else is_old[~unfit],
            )
            filtered += int(left_out)
            lines = len(codes) if fields is None or rows is None else len(np.unique(rows[~unfit]))
        if shape.by_arrival and is_old is not None:
            batch, untimed = batch.take(~is_old), codes[is_old]
        if self._wanted is not None:
            self._wanted -= lines
        rekeyed = [(code, key) for key, code in router.rekeyed.items()]
        return Step(
            self._now, list(router.new_keys), batch, shape.by_arrival, untimed, bad, block.messages, names,
            shape.unit, lines, filtered, rekeyed,
        )  # fmt: skip

    def _set_aside(self, block: Block, pieces: list[Piece], ends: Places, again: list[Piece]) -> None:
        senders, firsts = np.unique(ends.searchsorted(block.bad_places, "right"), return_index=True)
        changed: set[Channel] = set()
        for sender, place in zip(senders.tolist(), block.bad_places[firsts].tolist(), strict=True):
            channel, _, backlog = pieces[sender]
            rest = block.data[place : ends[sender]]
            reads_on = block.places.searchsorted(place) < block.places.searchsorted(ends[sender])
            if channel not in changed and self.newcomers.has_changed(channel, rest, bool(reads_on)):
                changed.add(channel)
                later = [other for other in range(sender + 1, len(pieces)) if pieces[other][0] is channel]
                again += [(channel, rest, backlog), *(pieces[other] for other in later)]
                rows, bad = (
                    (places < place) | ~np.isin(ends.searchsorted(places, "right"), [sender, *later])
                    for places in (block.places, block.bad_places)
                )
                block.keep(rows)
                block.bad_places = block.bad_places[bad]

    def _count_bad(self, block: Block, pieces: list[Piece], ends: Places) -> Codes:
        senders, which = np.unique(ends.searchsorted(block.bad_places, "right"), return_inverse=True)
        if len(senders):
            self._warn(f"{pieces[senders[0]][0].name}: bad line: {block.reason}")
        return np.array([self._router.own_series(pieces[sender][0]) for sender in senders], np.int32)[which]

    def _unfit(self, batch: Batch, shape: Payload, channel: Channel) -> NDArray[np.bool_] | None:
        """The rows that their series cannot take, if there are any."""
        assert batch.codes is not None
        x, settings = batch.x[0], self._settings
        unfit = batch.codes < 0
        if (settings.is_timed or settings.needs_time_as_x) and shape.unit == 1 and not (x.is_time or batch.t):
            unitless = (np.abs(x.values) > MAX_UNITLESS_TIME) & np.isfinite(x.values)
            if unitless.any():
                self._warn(f"{channel.name}: {too_large_for_seconds(x.values[unitless][0])}")
                unfit |= unitless
        return unfit if unfit.any() else None


def _unwrapped(data: bytes) -> bytes:
    """A JSON array of records is a line for each, and the NUL that ends a C string is no part of a line."""

    def laid_out(array: re.Match[bytes]) -> bytes:
        text = bytearray(array[0])
        return bytes(text) if lay_out_records(text) else array[0]

    return _TERMINATED.sub(rb"\1", data) if 0 in data else _ARRAY.sub(laid_out, data)


def _readings(
    batch: Batch, shape: Payload, has_y: bool, most: int | None
) -> tuple[int, Batch, Places | None, Places | None]:
    """A row for each value. Gives the number of lines used, those rows, and the line and field of each.

    The last two are None where they are plain. A record that lacks a field is no reading of that field.
    """
    is_sparse = shape.dialect == "influx" or (shape.is_open and (len(shape.fields) > 1 or has_y))
    if not (batch.more_y or is_sparse):
        is_cut = most is not None and batch.size > most
        return (
            (most or 0, batch.take(slice(most)), np.arange(most or 0), None)
            if is_cut
            else (batch.size, batch, None, None)
        )
    values = np.stack([y.values for y in batch.ys], axis=1)
    has_value = ~np.isnan(values) if is_sparse else np.ones(values.shape, bool)
    used = np.flatnonzero(has_value.any(axis=1))[:most]
    rows, fields = np.nonzero(has_value[: used[-1] + 1 if len(used) else 0])
    low = None
    if any(y.low is not None for y in batch.ys):
        low = np.stack([np.zeros(batch.size) if y.low is None else y.low for y in batch.ys], axis=1)[
            rows, fields
        ]
    taken = batch._replace(more_y=()).take(rows)
    return len(used), taken._replace(y=Column(values[rows, fields], low)), rows, fields


def _stamped(batch: Batch, shape: Payload, now: float, is_old: NDArray[np.bool_] | None) -> Batch:
    """Among records with a date, one that comes without has the time of its arrival."""
    x = batch.x[0]
    if not (shape.dialect and shape.x_is_guessed and shape.is_dated):
        return batch
    lacking = np.isnan(x.values) if is_old is None else np.isnan(x.values) & ~is_old
    if not lacking.any():
        return batch
    values = np.where(lacking, now * (SECOND if x.is_time else 1 / shape.unit), x.values)
    return batch._replace(
        x=[Column(values, None if x.low is None else np.where(lacking, 0, x.low), x.is_time)]
    )
