"""Messages for whoever runs the watch. No sender can make them a flood, and no reader can hold them up."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from streamfit.terminal import printable

BURST = 10
SECONDS_EACH = 5.0
MOST_UNWRITTEN = 10_000


class Notices:
    """Passes on a burst at once, then one in every few seconds, saying how many it has left out."""

    def __init__(self, write: Callable[[str], None], burst: int = BURST) -> None:
        self._write, self._burst = write, burst
        self._credit, self._updated, self._left_out = float(burst), time.monotonic(), 0
        self.last = ""

    def __call__(self, message: str) -> None:
        self.last = message[:400]
        now = time.monotonic()
        self._credit = min(self._burst, self._credit + (now - self._updated) / SECONDS_EACH)
        self._updated = now
        if self._credit < 1:
            self._left_out += 1
            return
        self._credit -= 1
        more = f" (and {self._left_out:,} more messages not shown)" if self._left_out else ""
        self._left_out = 0
        self._write(printable(self.last) + more)


class Log:
    """Writes in a thread of its own, since a full pipe or a paused terminal must not stop the saving."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._unwritten: SimpleQueue[str | None] = SimpleQueue()
        self._left_out = 0
        self._thread = threading.Thread(target=self._run, name="streamfit-log", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def __call__(self, message: str) -> None:
        if self._unwritten.qsize() >= MOST_UNWRITTEN:
            self._left_out += 1
            return
        if self._left_out:
            self._unwritten.put(f"{self._left_out:,} messages were left out while nobody read this log")
            self._left_out = 0
        self._unwritten.put(message)

    def close(self, patience: float = float("inf")) -> None:
        self._unwritten.put(None)
        deadline = time.monotonic() + patience
        while self._thread.is_alive() and time.monotonic() < deadline:
            self._thread.join(0.2)

    def _run(self) -> None:
        while (message := self._unwritten.get()) is not None:
            with suppress(OSError):
                self._write(message)
