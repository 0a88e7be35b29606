"""What the sources that we connect to share: trying until it works, and again after each loss."""

import threading
import time
from functools import partial
from typing import Any

from streamfit.errors import UsageError
from streamfit.sources.live.address import Address
from streamfit.sources.live.hub import Hub, Source

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 10.0


class Dialled(Source):
    def __init__(self, address: Address, hub: Hub) -> None:
        self._address, self._hub = address, hub
        self._pause = self._since = 0.0
        self.lost = f"{address.name} has not been reached yet"

    def start(self) -> None:
        threading.Thread(target=self._persist, name="streamfit-dial", daemon=True).start()

    def _connect(self) -> Any:
        """Something with `close`. Runs in a thread of its own, and so may block."""
        raise NotImplementedError

    def _on_link(self, link: Any) -> None:
        raise NotImplementedError

    def _redial(self) -> None:
        self.lost = f"lost {self._address.name}"
        self._hub.warn(f"{self.lost}; trying again")
        self._pause = longer(self._pause if time.monotonic() - self._since < LONGEST_PAUSE else 0)
        Dialled.start(self)

    def _persist(self) -> None:
        hub, name, pause = self._hub, self._address.name, self._pause
        while not hub.closing.wait(pause):
            try:
                link = self._connect()
            except OSError as error:
                told, self.lost = self.lost, f"cannot reach {name}: {error.strerror or error}"
                if self.lost != told:
                    hub.warn(f"{self.lost}; trying again")
                pause = longer(pause)
            except (ValueError, OverflowError) as error:
                return hub.call(partial(_refuse, name, error))
            else:
                self._since = time.monotonic()
                if hub.closing.is_set():
                    link.close()
                return hub.call(partial(self._on_link, link))
        return None


def longer(pause: float) -> float:
    return min(LONGEST_PAUSE, max(FIRST_PAUSE, 2 * pause))


def _refuse(name: str, error: Exception) -> None:
    raise UsageError(f"cannot use {name}: {error}") from error
