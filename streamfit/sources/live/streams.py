"""Stream sockets, read until they break, and the ones that we open."""

import socket
import time
from collections.abc import Callable
from contextlib import suppress

from streamfit.sources.live.address import Address
from streamfit.sources.live.dialling import Dialled
from streamfit.sources.live.hub import Channel, Hub
from streamfit.sources.live.lines import Lines


class Connection:
    def __init__(
        self, link: socket.socket, lines: Lines, hub: Hub, on_loss: Callable[["Connection"], None]
    ) -> None:
        self._link, self._lines, self._hub, self._on_loss = link, lines, hub, on_loss
        self.heard = time.monotonic()
        link.setblocking(False)
        if link.family in (socket.AF_INET, socket.AF_INET6):
            with suppress(OSError):  # macOS refuses options on a connection that was reset already
                _notice_dead_peer(link)
        hub.register(link.fileno(), self._read)
        hub.connections += 1

    def close(self) -> None:
        self._lines.cut("a disconnect")
        self._hub.unregister(self._link.fileno())
        self._hub.connections -= 1
        self._link.close()

    def _read(self) -> None:
        try:
            data = self._link.recv(self._hub.share)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data:
            self.heard = time.monotonic()
            self._lines.feed(data)
        else:
            self.close()
            self._on_loss(self)


def _notice_dead_peer(link: socket.socket) -> None:
    """A sensor that loses power closes nothing, and we never write. Probes find that out in two minutes."""
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in {
        "TCP_KEEPIDLE": 60,
        "TCP_KEEPALIVE": 60,
        "TCP_KEEPINTVL": 15,
        "TCP_KEEPCNT": 4,
    }.items():
        if hasattr(socket, option):
            link.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)


class Client(Dialled):
    """A server that sends us lines, by TCP or on a Unix socket."""

    def __init__(self, address: Address, hub: Hub) -> None:
        super().__init__(address, hub)
        self._channel = Channel(address.name, address.host or address.path)
        self._connection: Connection | None = None

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _connect(self) -> socket.socket:
        address = self._address
        if address.scheme == "tcp":
            return socket.create_connection((address.host, address.port), timeout=10)
        link = socket.socket(socket.AF_UNIX)
        try:
            link.connect(address.path)
        except OSError:
            link.close()
            raise
        return link

    def _on_link(self, link: socket.socket) -> None:
        self.lost, self._channel = None, self._channel.successor()
        self._hub.warn(f"connected to {self._address.name}")
        self._connection = Connection(link, Lines(self._channel, self._hub), self._hub, self._on_loss)

    def _on_loss(self, _: Connection) -> None:
        self._connection = None
        self._redial()
