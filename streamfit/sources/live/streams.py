"""Single streams of bytes: standard input, named pipes, outgoing connections and serial ports."""

import os
import socket
import stat
import time
from collections.abc import Callable
from typing import Protocol

from streamfit.errors import FileError, UsageError
from streamfit.sources.live.address import Address
from streamfit.sources.live.hub import LONGEST_PAUSE, Channel, Hub, Source, longer
from streamfit.sources.live.lines import Lines


class Link(Protocol):
    def fileno(self) -> int: ...
    def close(self) -> None: ...


class Connection:
    """An open socket or port, read until it breaks."""

    def __init__(self, link: Link, lines: Lines, hub: Hub, on_loss: Callable[["Connection"], None]) -> None:
        self._link, self._lines, self._hub, self._on_loss = link, lines, hub, on_loss
        self._descriptor = link.fileno()
        self.heard = time.monotonic()
        os.set_blocking(self._descriptor, False)
        if isinstance(link, socket.socket) and link.family != socket.AF_UNIX:
            _notice_dead_peer(link)
        hub.register(self._descriptor, self._read)
        hub.connections += 1

    def close(self) -> None:
        self._lines.cut("a disconnect")
        self._hub.unregister(self._descriptor)
        self._hub.connections -= 1
        self._link.close()

    def _read(self) -> None:
        try:
            data = os.read(self._descriptor, self._hub.share)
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
    for option, value in (("TCP_KEEPIDLE", 60), ("TCP_KEEPINTVL", 15), ("TCP_KEEPCNT", 4)):
        if hasattr(socket, option):
            link.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)


class Dialled(Source):
    """A connection or port that we open, and open again whenever it is lost."""

    def __init__(self, address: Address, hub: Hub) -> None:
        self._address, self._hub = address, hub
        self._channel = Channel(address.name, address.host or address.path.partition("?")[0])
        self._connection: Connection | None = None
        self._pause = self._since = 0.0
        self._baud = _baud(address) if address.scheme == "serial" else 0

    def start(self) -> None:
        self._hub.dial(self._address.name, self._connect, self._on_link, self._pause)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _connect(self) -> Link:
        address = self._address
        if address.scheme == "tcp":
            return socket.create_connection((address.host, address.port), timeout=10)
        if address.scheme == "serial":
            import serial

            port: Link = serial.Serial(self._channel.peer, self._baud, exclusive=True)
            return port
        link = socket.socket(socket.AF_UNIX)
        try:
            link.connect(address.path)
        except OSError:
            link.close()
            raise
        return link

    def _on_link(self, link: Link) -> None:
        self._hub.warn(f"connected to {self._address.name}")
        self._channel = self._channel.successor()
        # A port is opened in the middle of whatever the device is sending.
        lines = Lines(self._channel, self._hub, skipping=self._address.scheme == "serial")
        self._connection = Connection(link, lines, self._hub, self._on_loss)
        self._since = time.monotonic()

    def _on_loss(self, _: Connection) -> None:
        self._hub.warn(f"lost {self._address.name}; trying again")
        self._connection = None
        self._pause = longer(self._pause if time.monotonic() - self._since < LONGEST_PAUSE else 0)
        self.start()


def _baud(address: Address) -> int:
    setting, _, value = (address.path.partition("?")[2] or "baud=9600").partition("=")
    if setting != "baud" or not value.isdecimal():
        raise UsageError(f"{address.name}: the one setting of a serial port is its speed, as in ?baud=115200")
    return int(value)


def is_pipe(name: str) -> bool:
    try:
        return name == "-" or stat.S_ISFIFO(os.stat(name).st_mode)
    except OSError:
        return False


class Pipe(Source):
    """Standard input, which ends, or a named pipe, which outlives each of its writers."""

    def __init__(self, name: str, hub: Hub) -> None:
        self._path, self._hub = name, hub
        self._lines = Lines(Channel("standard input" if name == "-" else name, local=True), hub)
        self._descriptor = -1
        self._is_file = False

    def start(self) -> None:
        try:
            # As one of a named pipe's writers, we never see its end. /dev/fd/N is a shell's <(command).
            mode = os.O_RDONLY if self._path.startswith("/dev/") else os.O_RDWR
            self._descriptor = os.dup(0) if self._path == "-" else os.open(self._path, mode)
        except OSError as error:
            raise FileError(f"cannot read {self._lines.channel.name}: {error.strerror}") from error
        kind = os.fstat(self._descriptor).st_mode
        self._is_file = not (stat.S_ISFIFO(kind) or stat.S_ISSOCK(kind) or os.isatty(self._descriptor))
        if not self._is_file:
            self._hub.register(self._descriptor, self._read)

    def poll(self) -> bool:
        if self._is_file and not self.ended:
            self._read()
            return True
        return False

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)

    def _read(self) -> None:
        try:
            data = os.read(self._descriptor, self._hub.share)
        except BlockingIOError:
            return
        except OSError as error:
            self._lines.cut(f"an error ({error.strerror})")
            data = b""
        # As in a file, the last line needs no line break.
        self._lines.feed(data or b"\n", backlog=self._is_file)
        if not data:
            self.ended = True
            if not self._is_file:
                self._hub.unregister(self._descriptor)
