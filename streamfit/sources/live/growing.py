"""One open file that is being added to, and how far it has been read.

The file is known by its content: the first bytes and those just before the place reached. An inode number
would miss a truncation that has been overtaken by new lines, and is reused after a deletion.
"""

import os
import stat
from typing import Any
from zlib import crc32

from streamfit import system
from streamfit.sources.live.hub import Channel, Hub
from streamfit.sources.live.lines import Lines, end_of_lines, with_line_feeds

SAMPLE = 1024


class GrowingFile:
    def __init__(self, channel: Channel, hub: Hub, mark: dict[str, Any] | None = None) -> None:
        self.lines, self._hub = Lines(channel, hub), hub
        self._descriptor = -1
        self.position = self._checksum = self.inode = self.backlog_end = 0
        if mark:
            self.position, self._checksum, self.inode = (
                mark["position"],
                mark["checksum"],
                mark.get("inode", 0),
            )
            self.lines.tail, self.lines.skipping = mark["tail"].encode("latin-1"), mark["skipping"]
            channel.header, channel.date_order = mark["header"].encode("latin-1"), mark["date_order"]

    def mark(self) -> dict[str, Any]:
        return {
            "position": self.position,
            "checksum": self._checksum,
            "inode": self.inode,
            "tail": self.lines.tail.decode("latin-1"),
            "skipping": self.lines.skipping,
            "header": self.lines.channel.header.decode("latin-1"),
            "date_order": self.lines.channel.date_order,
        }

    @property
    def status(self) -> os.stat_result | None:
        """None unless it is open."""
        return os.fstat(self._descriptor) if self._descriptor >= 0 else None

    def continue_in(self, path: str, backlog: bool) -> bool:
        """Goes on in the file at `path`, if that begins with what has been read."""
        descriptor = system.open_shared(path)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise OSError(0, f"it is not a file (for a serial port, write serial://{path})")
            if crc32(b"".join(self._ends(descriptor))) != self._checksum:
                return False
            self._descriptor, descriptor = descriptor, self._descriptor
        finally:
            if descriptor >= 0:
                os.close(descriptor)
        self.inode, self.backlog_end = status.st_ino, status.st_size * backlog
        return True

    def read(self) -> bool:
        """Hands over a share of what is new. False if nothing is. Closes a file that has been truncated."""
        if self._descriptor < 0:
            return False
        backlog = self.position < self.backlog_end
        size = min(self._hub.share, self.backlog_end - self.position) if backlog else self._hub.share
        data = _read_at(self._descriptor, size, self.position)
        # Checked after the read, so that the data cannot be from after a truncation.
        first, last = self._ends(self._descriptor)
        if crc32(first + last) != self._checksum:
            self.close()
            return False
        if not data:
            return False
        room = self._hub.room(len(data))
        if room < len(data):
            data = data[: end_of_lines(with_line_feeds(data), room)]
        self.position += len(data)
        self._checksum = crc32((first + data[:SAMPLE])[:SAMPLE] + (last + data[-SAMPLE:])[-SAMPLE:])
        self.lines.feed(data, backlog)
        return True

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = -1

    def _ends(self, descriptor: int) -> tuple[bytes, bytes]:
        size = min(SAMPLE, self.position)
        return _read_at(descriptor, size, 0), _read_at(descriptor, size, self.position - size)


def _read_at(descriptor: int, size: int, offset: int) -> bytes:
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.read(descriptor, size)
