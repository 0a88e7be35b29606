"""From the lines of one turn to steps. All lines of one shape are decoded together, whoever sent them."""

from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter

import numpy as np

from streamfit.arrays import as_column
from streamfit.batch import Batch
from streamfit.limits import MAX_SERIES, MAX_UNITLESS_TIME
from streamfit.live.newcomers import Newcomers
from streamfit.live.readers import Block, PayloadReader, Places
from streamfit.live.settings import Settings
from streamfit.live.step import NO_CODES, Codes, Key, Step
from streamfit.live.tracker import Tracker
from streamfit.sources.live.hub import Channel, Piece
from streamfit.time import too_large_for_seconds

MOST_REFUSED_KEYS = 10_000
MOST_CHANGES = 4
"""Of shape, by one channel in one turn."""


class Payloads:
    def __init__(self, settings: Settings, tracker: Tracker, warn: Callable[[str], None]) -> None:
        self._settings, self._tracker, self._warn = settings, tracker, warn
        self.newcomers = Newcomers(settings, tracker, warn)
        self._labels: dict[Key, int] = {}
        self._last_label = 0
        self._now = 0.0
        self._wanted: int | None = None
        self._new_keys: dict[Key, int] = {}

    def steps(
        self, pieces: list[Piece], rejected: list[tuple[Channel, str]], now: float, wanted: int | None
    ) -> Iterator[Step]:
        """Each step has to be applied before the next is asked for. They hold at most `wanted` rows."""
        self._now, self._wanted = now, wanted
        for channel, reason in rejected:
            self._warn(f"{channel.name}: {reason}")
        if rejected:
            yield Step(now, bad=np.array([self._own_series(channel) for channel, _ in rejected], np.int32))
        for changes in range(MOST_CHANGES + 1):
            sorted_pieces: dict[PayloadReader, list[Piece]] = {}
            for piece in pieces:
                if piece[0].reader is None:
                    piece = self.newcomers.admit(piece)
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
            return Step(self._now, bad=bad, messages=block.messages)

        on_trial = any(channel.trial for channel, _, _ in pieces)
        needs_senders = has_backlog or any(reader.shape.by) or on_trial
        senders = ends.searchsorted(block.places, "right") if needs_senders else NO_CODES
        if on_trial:
            for (channel, _, _), rows in zip(pieces, np.bincount(senders).tolist(), strict=False):
                channel.trial = max(0, channel.trial - rows)
        if self._wanted is not None and batch.size > self._wanted:
            batch, senders = batch.take(slice(self._wanted)), senders[: self._wanted]
        self._new_keys = {}
        if len(batch.x) > 1 and self._settings.is_timed and not (batch.t or batch.x[0].is_time):
            # Of several, a model does not take the first for the time unless told.
            batch = batch._replace(t=as_column(batch.x[0], "s"))
        codes = self._series(reader, batch, pieces, senders)
        batch = batch._replace(codes=codes)

        by_arrival = reader.shape.by_arrival
        unfit = self._unfit(batch, pieces[0][0])
        untimed = NO_CODES
        if unfit is not None:
            bad = np.concatenate([bad, codes[unfit]])
            batch, senders, codes = (
                batch.take(~unfit),
                senders[~unfit] if needs_senders else senders,
                codes[~unfit],
            )
        if by_arrival and has_backlog:
            is_old = np.array(list(map(itemgetter(2), pieces)))[senders]
            batch, untimed = batch.take(~is_old), codes[is_old]
        names = self.newcomers.take_names(reader)
        step = Step(self._now, list(self._new_keys), batch, by_arrival, untimed, bad, block.messages, names)
        if self._wanted is not None:
            self._wanted -= step.rows
        return step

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
                block.batch, block.places = block.batch and block.batch.take(rows), block.places[rows]
                block.bad_places = block.bad_places[bad]

    def _count_bad(self, block: Block, pieces: list[Piece], ends: Places) -> Codes:
        senders, which = np.unique(ends.searchsorted(block.bad_places, "right"), return_inverse=True)
        if len(senders):
            self._warn(f"{pieces[senders[0]][0].name}: bad line: {block.reason}")
        return np.array([self._own_series(pieces[sender][0]) for sender in senders], np.int32)[which]

    def _own_series(self, channel: Channel) -> int:
        """The series of all that a channel sends; -1 if that depends on the line, or there is none yet."""
        by = channel.reader.shape.by if channel.reader else (None,)
        return self._tracker.codes.get(_key(by, channel, ()), -1) if all(by) else -1

    def _series(
        self, reader: PayloadReader, batch: Batch, pieces: list[Piece], senders: Places | Codes
    ) -> Codes:
        """The series of each row, or -1 past the limits."""
        by = reader.shape.by
        if not by:
            return np.zeros(batch.size, np.int32)
        if not any(by):
            assert batch.codes is not None
            if fresh := reader.keys[len(reader.series) : batch.codes.max() + 1]:
                known = [self._code(reader, _key(by, pieces[0][0], key)) for key in fresh]
                reader.series = np.append(reader.series, np.array(known, np.int32))
            codes: Codes = reader.series[batch.codes]
        else:
            labels = [channel.label or self._label(channel) for channel, _, _ in pieces]
            pairs = np.array(labels)[senders] << 32
            if batch.codes is not None:
                pairs |= batch.codes
            distinct, firsts, which = np.unique(pairs, return_index=True, return_inverse=True)
            found = list(map(reader.series_of_pair.get, distinct.tolist()))
            if None in found:
                for place in firsts.argsort().tolist():
                    if found[place] is None:
                        pair, channel = int(distinct[place]), pieces[senders[firsts[place]]][0]
                        cells = () if batch.codes is None else reader.keys[pair & 0xFFFFFFFF]
                        found[place] = reader.series_of_pair[pair] = self._code(
                            reader, _key(by, channel, cells)
                        )
            codes = np.array(found, np.int32)[which]
        if reader.refused > MOST_REFUSED_KEYS:
            reader.restart()
        return codes

    def _label(self, channel: Channel) -> int:
        """A number for the channel's topic and peer, from 1."""
        if len(self._labels) > MAX_SERIES:
            self._labels.clear()
        self._last_label += 1
        channel.label = self._labels.setdefault((channel.topic, channel.peer), self._last_label)
        return channel.label

    def _code(self, reader: PayloadReader, key: Key) -> int:
        code = self._tracker.codes.get(key, self._new_keys.get(key))
        if code is not None:
            return code
        if refusal := self._tracker.refusal(key, len(self._new_keys)):
            self._warn(refusal)
            reader.refused += 1 + sum(map(len, key)) // 100
            return -1
        return self._new_keys.setdefault(key, len(self._tracker.keys) + len(self._new_keys))

    def _unfit(self, batch: Batch, channel: Channel) -> np.ndarray | None:
        """The rows that their series cannot take, if there are any."""
        assert batch.codes is not None
        x = batch.x[0]
        unfit = batch.codes < 0
        if self._settings.needs_seconds and not (x.is_time or batch.t):
            unitless = (np.abs(x.values) > MAX_UNITLESS_TIME) & np.isfinite(x.values)
            if unitless.any():
                self._warn(f"{channel.name}: {too_large_for_seconds(x.values[unitless][0])}")
                unfit |= unitless
        return unfit if unfit.any() else None


def _key(by: Sequence[str | None], channel: Channel, cells: object) -> Key:
    rest = iter(cells if isinstance(cells, tuple) else (cells,))
    return tuple(getattr(channel, name) if name else next(rest) for name in by)
