"""Messages for whoever runs the watch, at a rate that no sender can turn into a flood."""

import time
from collections.abc import Callable

from streamfit.terminal import printable

BURST = 10
SECONDS_EACH = 5.0


class Notices:
    """Passes on a burst at once, then one in every few seconds, saying how many it has left out."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._credit, self._updated, self._left_out = float(BURST), time.monotonic(), 0

    def __call__(self, message: str) -> None:
        now = time.monotonic()
        self._credit = min(BURST, self._credit + (now - self._updated) / SECONDS_EACH)
        self._updated = now
        if self._credit < 1:
            self._left_out += 1
            return
        self._credit -= 1
        more = f" (and {self._left_out:,} more messages not shown)" if self._left_out else ""
        self._left_out = 0
        self._write(printable(message[:400]) + more)
