"""Where snapshots go besides the caller: the dashboard, MQTT and a webhook."""

from collections.abc import Callable
from typing import Protocol

from streamfit.inference.snapshot import Snapshot

Warn = Callable[[str], None]


class Output(Protocol):
    """Making one only checks its options."""

    def start(self) -> None: ...

    def take(self, snapshot: Snapshot) -> None:
        """Called on the loop's thread, so it returns at once."""

    def close(self) -> None:
        """Sends what is left, but gives up within seconds."""
