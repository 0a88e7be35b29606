"""Finds the series of each reading, and opens those that are new."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from streamfit.limits import MAX_SERIES
from streamfit.live.catalogue import BLANK, head_of
from streamfit.live.readers import UNSEEN, Block, PayloadReader, Places
from streamfit.live.settings import Settings
from streamfit.live.step import Codes, Key
from streamfit.live.tracker import Tracker
from streamfit.sources.live.hub import Channel, Piece

REFUSED, EXCLUDED = -1, -2
MOST_REFUSED_KEYS = 10_000
MOST_CELLS = 1 << 24
"""Of a reader's table of series."""


class Router:
    """An owner is whatever has a series for each field: a group and, in line protocol, a measurement."""

    def __init__(self, settings: Settings, tracker: Tracker, warn: Callable[[str], None]) -> None:
        self._settings, self._tracker, self._warn = settings, tracker, warn
        self._labels: dict[Key, int] = {}
        self._last_label = 0
        self.new_keys: dict[Key, int] = {}
        self.rekeyed: dict[Key, int] = {}
        self.may_replace = False
        """What has come so far was a banner."""

    def begin(self, reader: PayloadReader, may_replace: bool) -> None:
        """For each step."""
        self.new_keys, self.rekeyed, self.may_replace = {}, {}, may_replace
        if reader.epoch != self._tracker.epoch or may_replace:
            reader.forget_series(self._tracker.epoch)

    def end(self, reader: PayloadReader) -> None:
        if (
            reader.refused > MOST_REFUSED_KEYS
            or reader.series.size > MOST_CELLS
            or len(reader.keys) > 3 * MAX_SERIES
        ):
            reader.restart()

    def own_series(self, channel: Channel) -> int:
        """The series of all that a channel sends; -1 if that depends on the line, or there is none yet."""
        by = channel.reader.shape.by if channel.reader else (None,)
        members = self._tracker.catalogue.members((*_group(by, channel, ()), *BLANK)) if all(by) else []
        return members[0] if len(members) == 1 else -1

    def owners(
        self, reader: PayloadReader, block: Block, pieces: list[Piece], senders: Places | Codes
    ) -> Codes:
        """That of each row of the block."""
        by, batch = reader.shape.by, block.batch
        assert batch
        if not any(by) and block.heads is None:
            count = 1 if batch.codes is None else int(batch.codes.max()) + 1
            fresh = (
                [()] * (count - len(reader.owners))
                if batch.codes is None
                else reader.keys[len(reader.owners) : count]
            )
            reader.owners += [(*_group(by, pieces[0][0], cells), "", "") for cells in fresh]
            return np.zeros(batch.size, np.int32) if batch.codes is None else batch.codes
        marks = np.zeros(batch.size, np.uint64)
        if any(by):
            labels = [channel.label or self._label(channel) for channel, _, _ in pieces]
            marks = np.array(labels, np.uint64)[senders] << np.uint64(32)
        if batch.codes is not None:
            marks |= batch.codes.astype(np.uint64)
        if block.heads is not None:
            marks = marks * np.uint64(0x9E3779B97F4A7C15) + block.heads[block.rows]
        distinct, firsts, which = np.unique(marks, return_index=True, return_inverse=True)
        found = list(map(reader.owner_of_mark.get, distinct.tolist()))
        for place in firsts.argsort().tolist() if None in found else ():
            if found[place] is None:
                row = firsts[place]
                channel = pieces[senders[row] if any(by) else 0][0]
                group = _group(by, channel, () if batch.codes is None else reader.keys[batch.codes[row]])
                tags, measurement = ("", "") if block.heads is None else head_of(block.line(row))
                found[place] = reader.owner_of_mark[int(distinct[place])] = len(reader.owners)
                reader.owners.append((*group, tags * all(by), measurement))
        return np.array(found, np.int32)[which]

    def codes(self, reader: PayloadReader, owners: Codes, fields: NDArray[np.intp] | None) -> Codes:
        """The series of each reading, or why it has none. `fields` is None where there is only one."""
        table = reader.series_table()
        if table.shape == (1, 1) and table[0, 0] != UNSEEN:
            return np.full(len(owners), table[0, 0], np.int32)
        cells = owners if fields is None else owners * table.shape[1] + fields
        codes: Codes = table.ravel()[cells]
        unseen = cells[codes == UNSEEN]
        if len(unseen):
            distinct, firsts = np.unique(unseen, return_index=True)
            for cell in distinct[firsts.argsort()].tolist():
                owner, field = divmod(cell, table.shape[1])
                table[owner, field] = self._code(reader, (*reader.owners[owner], reader.shape.fields[field]))
            codes = table.ravel()[cells]
        return codes

    def _label(self, channel: Channel) -> int:
        """A number for the channel's topic and peer, from 1."""
        if len(self._labels) > MAX_SERIES:
            self._labels.clear()
        self._last_label += 1
        channel.label = self._labels.setdefault((channel.topic, channel.peer), self._last_label)
        return channel.label

    def _code(self, reader: PayloadReader, key: Key) -> int:
        tracker = self._tracker
        if self._settings.exclude and any(map(self._settings.excludes, tracker.aliases(key))):
            return EXCLUDED
        code = tracker.catalogue.codes.get(key, self.new_keys.get(key, self.rekeyed.get(key)))
        if code is None:
            code = self._kin(key, len(reader.shape.fields) == 1)
        if code is not None:
            return code
        if refusal := tracker.refusal(key, len(self.new_keys)):
            self._warn(refusal)
            reader.refused += 1 + sum(map(len, key)) // 100
            return REFUSED
        return self.new_keys.setdefault(key, len(tracker.models) + len(self.new_keys))

    def _kin(self, key: Key, is_only_field: bool) -> int | None:
        """A value without a name belongs to its group's only series, and such a series to the first name."""
        tracker = self._tracker
        members = tracker.catalogue.members(key)
        if key[-2:] == ("", "") and len(members) == 1 and not self.may_replace:
            return members[0]
        code = tracker.catalogue.codes.get(
            (*key[:-3], *BLANK), members[0] if self.may_replace and members else None
        )
        if code is None or code in self.rekeyed.values():
            return None
        is_empty = self.may_replace or not tracker.entries["rows"][code]
        if not (is_empty or is_only_field or key[-1] in tracker.names[-1:]):
            return None
        self.rekeyed[key] = code
        return code


def _group(by: Sequence[str | None], channel: Channel, cells: object) -> Key:
    rest = iter(cells if isinstance(cells, tuple) else (cells,))
    return tuple(getattr(channel, name) if name else next(rest) for name in by)
