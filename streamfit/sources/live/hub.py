"""Where all live sources meet, on one thread.

There is no queue. A turn reads a bounded share from each source that is ready, and nothing more is read
until that has been used. So a flood backs up to its sender, and takes no other source's share.
"""

import selectors
import socket
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

TURN_BYTES = 1 << 22
LARGEST_READ = 1 << 19


class Channel:
    """A run of lines of one shape: a connection, a file, a topic or a UDP sender."""

    def __init__(self, name: str, peer: str = "", topic: str = "", local: bool = False):
        self.name, self.peer, self.topic = name, peer or name, topic
        self.is_local = local
        """The user's own file or pipe, as opposed to whatever the network brings."""
        self.header = b""
        """The lines above the first reading. This and the rest belong to whoever decodes."""
        self.date_order: str | None = None
        self.reader: Any = None
        self.format: str | None = None
        self.time_unit: str | None = None
        """What the sender has declared, if anything."""
        self.is_rationed = False
        """Its source answers for each line that it hands over, so none may be dropped for a limit."""
        self.label = self.trial = self.failures = 0

    def successor(self) -> "Channel":
        """For after a reconnection or rotation, whose lines may rely on what came before them."""
        channel = Channel(self.name, self.peer, self.topic, self.is_local)
        channel.header, channel.date_order = self.header, self.date_order
        channel.is_rationed = self.is_rationed
        return channel


Piece = tuple[Channel, bytes, bool]
"""Whole lines, and whether they are a backlog, whose time of arrival says nothing."""


class Source:
    url: str | None = None
    """Where a listener can be reached, once started."""
    ended = False
    lost: str | None = None
    """Why nothing can arrive at present, in a sentence without secrets."""
    awaits_saving = False
    """The sender holds further data back until `saved` has been called."""

    def start(self) -> None:
        pass

    def poll(self) -> bool:
        """Does the work that no descriptor announces. True if there is more to read at once."""
        return False

    def mark(self) -> None:
        """Notes in the hub how far it has been read. All that it delivered has been used."""

    def saved(self) -> None:
        """All that it delivered is now as safe as it will get."""

    def close(self) -> None:
        pass


class Hub:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self.warn = warn
        self.pieces: list[Piece] = []
        self.rejected: list[tuple[Channel, str]] = []
        self.gaps: list[str] = []
        self.marks: dict[str, Any] = {}
        """What the sources need in order to resume, as JSON values."""
        self.new_marks: dict[str, Any] = {}
        self.identity = ""
        """The same in each run that resumes the same state."""
        self.is_durable = False
        self.claimed: set[str] = set()
        """The marks that belong to this run's sources by name. Others may be taken over."""
        self.excluded: Sequence[str] = ()
        """Patterns of topics that are left out."""
        self.is_own: Callable[[str, bytes], bool] | None = None
        """Whether a message, by its topic and body, is one that we published."""
        self.rows_wanted: int | None = None
        self.connections = 0
        self.share = LARGEST_READ
        self.closing = threading.Event()
        self._calls: deque[Callable[[], None]] = deque()
        self._selector = selectors.DefaultSelector()
        self._bell, self._clapper = socket.socketpair()
        self._clapper.setblocking(False)
        self.register(self._bell.fileno(), self._answer)

    def register(self, descriptor: int, on_ready: Callable[[], object]) -> None:
        self._selector.register(descriptor, selectors.EVENT_READ, on_ready)

    def unregister(self, descriptor: int) -> None:
        self._selector.unregister(descriptor)

    def turn(self, timeout: float) -> bool:
        """Waits for sources to be ready and reads from each. False if none was."""
        ready = self._selector.select(timeout)
        self.share = min(LARGEST_READ, TURN_BYTES // max(1, len(ready)))
        for key, _ in ready:
            key.data()
        return bool(ready)

    def room(self, most: int) -> int:
        """How many more lines, up to `most`, are sure to be used. A source that resumes reads no further."""
        if self.rows_wanted is None or self.rows_wanted >= most + sum(len(p[1]) for p in self.pieces):
            return most
        return max(0, min(most, self.rows_wanted - sum(p[1].count(b"\n") for p in self.pieces)))

    @property
    def cut_at(self) -> int | None:
        """The rows of this turn past which the rest may be dropped."""
        if self.rows_wanted is None or any(piece[0].is_rationed for piece in self.pieces):
            return None
        return self.rows_wanted

    def set_mark(self, name: str, value: object) -> None:
        if self.marks.get(name) != value:
            self.marks[name] = self.new_marks[name] = value

    def wake(self) -> None:
        """Ends the wait of the present turn. Safe in any thread and in a signal handler."""
        with suppress(OSError):
            self._clapper.send(b".")

    def call(self, work: Callable[[], None]) -> None:
        """Has the next turn do this. For other threads."""
        self._calls.append(work)
        self.wake()

    def close(self) -> None:
        self.closing.set()
        for part in (self._selector, self._bell, self._clapper):
            part.close()

    def _answer(self) -> None:
        self._bell.recv(4096)
        while self._calls:
            self._calls.popleft()()
