"""Sockets that senders come to: TCP and Unix for many clients, and UDP."""

import errno
import os
import socket
import stat
import time
from collections import defaultdict
from contextlib import suppress
from itertools import repeat
from typing import Any

from streamfit import system
from streamfit.errors import FileError
from streamfit.limits import MAX_CONNECTIONS
from streamfit.sources.live.address import Address
from streamfit.sources.live.hub import Channel, Hub, Source
from streamfit.sources.live.lines import Lines, with_line_feeds
from streamfit.sources.live.streams import Connection

LARGEST_DATAGRAM = 1 << 16
DATAGRAMS_AT_ONCE = 64
IDLE_SECONDS = 60
"""When all places are taken, a client that has been silent for this long gives up its place."""


class Listener(Source):
    def __init__(self, address: Address, hub: Hub) -> None:
        self._address, self._hub = address, hub
        self._socket: socket.socket | None = None

    def close(self) -> None:
        if self._socket:
            self._socket.close()

    def _bind(self, kind: socket.SocketKind) -> socket.socket:
        address = self._address
        try:
            if address.scheme == "unix":
                _remove_abandoned(address.path)
                self._socket = socket.socket(socket.AF_UNIX, kind)
                self._socket.bind(address.path)
                self.url = address.name
            else:
                # Where a name such as localhost has both kinds of address, most senders expect IPv4.
                family, _, _, _, place = min(socket.getaddrinfo(address.host, address.port, type=kind))
                self._socket = socket.socket(family, kind)
                # Elsewhere this frees a port just after a restart. On Windows it would share one in use.
                reuse = kind == socket.SOCK_STREAM and not system.WINDOWS
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, reuse)
                self._socket.bind(place)
                host, port = self._socket.getsockname()[:2]
                self.url = f"{address.scheme}://{f'[{host}]' if ':' in host else host}:{port}"
            if kind == socket.SOCK_STREAM:
                self._socket.listen(MAX_CONNECTIONS)
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise FileError(f"cannot listen on {address.name}: {reason}") from error
        self._socket.setblocking(False)
        return self._socket


def _remove_abandoned(path: str) -> None:
    """Removes the socket that a killed process left behind; never a file, nor a socket in use."""
    if os.path.exists(path) and stat.S_ISSOCK(os.lstat(path).st_mode):
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            if probe.connect_ex(path) == errno.ECONNREFUSED:
                os.unlink(path)


class StreamListener(Listener):
    def __init__(self, address: Address, hub: Hub) -> None:
        super().__init__(address, hub)
        self._clients: set[Connection] = set()
        self._has_callers = False
        self._resume_at = 0.0

    def start(self) -> None:
        self._hub.register(self._bind(socket.SOCK_STREAM).fileno(), self._note_callers)

    def poll(self) -> bool:
        # Accepting may close a client, so it waits until the turn has read from them all.
        assert self._socket
        if self._resume_at and time.monotonic() > self._resume_at:
            self._resume_at = 0.0
            self._hub.register(self._socket.fileno(), self._note_callers)
        had_callers, self._has_callers = self._has_callers, False
        for _ in range(256 * had_callers):
            try:
                self._admit(*self._socket.accept())
            except BlockingIOError:
                break
            except ConnectionError:
                continue
            except OSError as error:
                self._hub.warn(f"{self.url} cannot accept a client: {error.strerror}")
                self._hub.unregister(self._socket.fileno())
                self._resume_at = time.monotonic() + 1
                break
        return had_callers

    def close(self) -> None:
        while self._clients:
            self._clients.pop().close()
        super().close()
        if self.url and self._address.scheme == "unix":
            with suppress(OSError):
                os.unlink(self._address.path)

    def _note_callers(self) -> None:
        self._has_callers = True

    def _admit(self, link: socket.socket, origin: tuple[str, int] | str) -> None:
        most = min(MAX_CONNECTIONS, system.MOST_SELECTED)
        if self._hub.connections >= most:
            idlest = min(self._clients, key=lambda client: client.heard, default=None)
            if idlest is None or time.monotonic() - idlest.heard < IDLE_SECONDS:
                self._hub.warn(f"{self.url} refused a client: the limit is {most:,} connections")
                link.close()
                return
            self._clients.remove(idlest)
            idlest.close()
        # The port is left out: it changes each time that a sensor reconnects.
        peer = origin[0] if isinstance(origin, tuple) else self._address.path
        lines = Lines(Channel(peer), self._hub)
        self._clients.add(Connection(link, lines, self._hub, self._clients.remove))


class DatagramListener(Listener):
    def __init__(self, address: Address, hub: Hub) -> None:
        super().__init__(address, hub)
        self._senders: dict[str, Channel] = {}

    def start(self) -> None:
        link = self._bind(socket.SOCK_DGRAM)
        for size in (1 << 20, 1 << 22, 1 << 23):  # UDP cannot push back, so a burst has to fit here
            with suppress(OSError):
                link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size)
        self._hub.register(link.fileno(), lambda: self._read(link))

    def _read(self, link: socket.socket) -> None:
        received: defaultdict[str, list[bytes]] = defaultdict(list)
        room = self._hub.share
        while room > 0:
            some: list[tuple[bytes, Any]] = []
            with suppress(OSError):  # nothing more has come; `extend` keeps what it has by then
                some.extend(map(link.recvfrom, repeat(LARGEST_DATAGRAM, DATAGRAMS_AT_ONCE)))
            for data, sender in some:
                received[sender[0]].append(data)
                room -= len(data) + 1
            if len(some) < DATAGRAMS_AT_ONCE:
                break
        for host, datagrams in received.items():
            channel = self._senders.get(host)
            if channel is None:
                if len(self._senders) >= MAX_CONNECTIONS:
                    del self._senders[next(iter(self._senders))]
                channel = self._senders[host] = Channel(host)
            lines = (b"\n".join(datagrams) + b"\n").replace(b"\n\n", b"\n")
            self._hub.pieces.append((channel, with_line_feeds(lines), False))
