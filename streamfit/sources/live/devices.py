"""Pipes and serial ports. Not every system can wait for those among sockets, so a thread reads each."""

import os
import re
import select
import stat
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Full, Queue
from typing import Any

from streamfit import system
from streamfit.errors import FileError, UsageError
from streamfit.sources.live.address import Address
from streamfit.sources.live.dialling import Dialled
from streamfit.sources.live.hub import LARGEST_READ, Channel, Hub, Source
from streamfit.sources.live.lines import Lines

LOOK_UP_SECONDS = 0.1
"""How long a thread waits for bytes before it looks whether it is still wanted."""
SILENCE_SECONDS = 0.2
"""No device pauses this long between the characters of one write."""
FASTEST_BAUD = 100_000_000


class _Pump:
    """Calls `read` in a thread until it gives b"" or fails, a few reads ahead of the loop at most."""

    def __init__(self, read: Callable[[], bytes | None], close: Callable[[], object], hub: Hub) -> None:
        self.has_ended = False
        self.error: OSError | None = None
        self._hub = hub
        self._reads: Queue[bytes] = Queue(16)
        self._is_wanted = True
        self._thread = threading.Thread(
            target=self._run, args=(read, close), name="streamfit-read", daemon=True
        )
        self._thread.start()

    def take(self) -> bytes:
        taken, size = [], 0
        while size < self._hub.share and not self._reads.empty():
            taken.append(self._reads.get())
            size += len(taken[-1])
            self.has_ended = not taken[-1]
        return b"".join(taken)

    def stop(self) -> None:
        self._is_wanted = False
        self._thread.join(3 * LOOK_UP_SECONDS)

    def _run(self, read: Callable[[], bytes | None], close: Callable[[], object]) -> None:
        try:
            while self._is_wanted and (data := read()) != b"":
                if data:
                    self._put(data)
        except OSError as error:
            self.error = error
        finally:
            with suppress(OSError):
                close()
            self._put(b"")

    def _put(self, data: bytes) -> None:
        while self._is_wanted:
            with suppress(Full):
                self._reads.put(data, timeout=LOOK_UP_SECONDS)
                return self._hub.wake()
        return None


def is_pipe(name: str) -> bool:
    try:
        # Looking at a pipe of Windows would use up its one connection.
        return name == "-" or name.startswith("\\\\.\\pipe\\") or stat.S_ISFIFO(os.stat(name).st_mode)
    except OSError:
        return False


class Pipe(Source):
    """Standard input, which ends, or a named pipe, which outlives each of its writers."""

    def __init__(self, name: str, hub: Hub) -> None:
        self._path, self._hub = name, hub
        self._lines = Lines(Channel("standard input" if name == "-" else name, local=True), hub)
        self._pump: _Pump | None = None
        self._is_file = False

    def start(self) -> None:
        # As one of a named pipe's writers, we never see its end. /dev/fd/N is a shell's <(command).
        mode = "rb" if self._path == "-" or self._path.startswith(("/dev/", "\\\\")) else "r+b"
        try:
            pipe = open(os.dup(0) if self._path == "-" else self._path, mode, buffering=0)  # noqa: SIM115
        except OSError as error:
            raise FileError(f"cannot read {self._lines.channel.name}: {error.strerror}") from error
        self._is_file = stat.S_ISREG(os.fstat(pipe.fileno()).st_mode)
        system.widen_pipe(pipe)

        def read() -> bytes | None:
            # A read that outlived the watch would take bytes from whoever reads next.
            is_ready = system.WINDOWS or select.select([pipe], [], [], LOOK_UP_SECONDS)[0]
            return pipe.read(LARGEST_READ) if is_ready else None

        self._pump = _Pump(read, pipe.close, self._hub)

    def poll(self) -> bool:
        if self.ended or not self._pump:
            return False
        if data := self._pump.take():
            self._lines.feed(data, self._is_file)
        if self._pump.has_ended:
            if self._pump.error:
                self._lines.cut(f"an error ({self._pump.error.strerror})")
            self._lines.feed(b"\n", self._is_file)  # as in a file, the last line needs no line break
            self.ended = True
        return bool(data)

    def close(self) -> None:
        if self._pump:
            self._pump.stop()


class SerialPort(Dialled):
    def __init__(self, address: Address, hub: Hub) -> None:
        super().__init__(address, hub)
        self._device, _, settings = address.path.partition("?")
        setting, _, value = (settings or "baud=9600").partition("=")
        if setting != "baud" or not value.isdecimal():
            raise UsageError(
                f"{address.name}: the one setting of a serial port is its speed, as in ?baud=115200"
            )
        if not 0 < float(value) <= FASTEST_BAUD:
            raise UsageError(
                f"{address.name}: baud must be from 1 to {FASTEST_BAUD:,}, such as 9600 or 115200"
            )
        self._baud = int(value)
        self._lines = Lines(Channel(address.name, self._device), hub)
        self._pump: _Pump | None = None

    def poll(self) -> bool:
        if not self._pump:
            return False
        if data := self._pump.take():
            self._lines.feed(data)
        if self._pump.has_ended:
            self.close()
            self._redial()
        return bool(data)

    def close(self) -> None:
        if self._pump:
            self._pump.stop()
            self._pump = None
            self._lines.cut("a disconnect")
            self._hub.connections -= 1

    def _connect(self) -> Any:
        import serial

        return serial.Serial(self._device, self._baud, timeout=LOOK_UP_SECONDS, exclusive=True)

    def _on_link(self, port: Any) -> None:
        self.lost, self._lines = None, Lines(self._lines.channel.successor(), self._hub)
        self._pump = _Pump(_from_a_line_start(port), port.close, self._hub)
        self._hub.connections += 1
        self._hub.warn(f"connected to {self._address.name}")


def _from_a_line_start(port: Any) -> Callable[[], bytes | None]:
    """A port opens in the middle of whatever is being sent. A line begins after a break or a silence."""
    heard, has_begun = time.monotonic(), False

    def read() -> bytes | None:
        nonlocal heard, has_begun
        data: bytes = port.read(port.in_waiting or 1)
        if has_begun:
            return data or None
        if not data:
            has_begun = time.monotonic() - heard >= SILENCE_SECONDS
            return None
        heard, (_, *rest) = time.monotonic(), re.split(rb"[\r\n]", data, maxsplit=1)
        has_begun = bool(rest)
        return b"".join(rest) or None

    return read
