"""Keeps what the web server shows: the newest snapshot, and the events before it."""

import time
from collections import deque
from contextlib import ExitStack
from heapq import merge
from operator import attrgetter

from streamfit.inference.snapshot import SPIKE, Event, Snapshot
from streamfit.sources.live.access import parse_address
from streamfit.views.web import serve
from streamfit.views.web.board import RecentOf

KEPT_EVENTS = 500


class Dashboard:
    def __init__(self, address: str, recent: RecentOf) -> None:
        self._address, self.recent = parse_address(address), recent
        self._stack = ExitStack()
        # Apart, so that a noisy sensor's spikes push out nothing that matters more.
        self._spikes: deque[Event] = deque(maxlen=KEPT_EVENTS)
        self._others: deque[Event] = deque(maxlen=KEPT_EVENTS)
        self.snapshot, self.taken_at = Snapshot(time.time()), time.monotonic()
        self.events: tuple[Event, ...] = ()
        self.url = ""

    def start(self) -> None:
        self.url = self._stack.enter_context(serve(*self._address, self))

    def take(self, snapshot: Snapshot) -> None:
        for event in snapshot.events:
            (self._spikes if event.kind == SPIKE else self._others).append(event)
        if snapshot.events:
            self.events = tuple(merge(self._spikes, self._others, key=attrgetter("time")))
        self.snapshot, self.taken_at = snapshot, time.monotonic()

    def close(self) -> None:
        self._stack.close()
