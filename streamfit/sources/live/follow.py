"""A file read from its start, and on through growth, rotation and truncation.

The file is known by its content: the first bytes and those just before the place reached. An inode number
would miss a truncation that has been overtaken by new lines, and is reused after a deletion.
"""

import os
import stat
from zlib import crc32

from streamfit.errors import FileError
from streamfit.sources.live.hub import Channel, Hub, Source
from streamfit.sources.live.lines import Lines, end_of_lines, with_line_feeds

SAMPLE = 1024


class FollowedFile(Source):
    def __init__(self, path: str, hub: Hub) -> None:
        self._path, self._hub = path, hub
        self._key = f"file {os.path.abspath(path)}"
        self._lines = Lines(Channel(path, local=True), hub)
        self._descriptor = -1
        self._position = self._checksum = self._backlog_end = 0
        self._problem = ""

    def start(self) -> None:
        if mark := self._hub.marks.get(self._key):
            self._position, self._checksum = mark["position"], mark["checksum"]
            self._lines.tail, self._lines.skipping = mark["tail"].encode("latin-1"), mark["skipping"]
            self._lines.channel.header = mark["header"].encode("latin-1")
            self._lines.channel.date_order = mark["date_order"]
        try:
            self._descriptor = self._open()
            if not self._is_continued_by(self._descriptor):
                self._report_gap()
            self._backlog_end = os.fstat(self._descriptor).st_size
        except FileNotFoundError:
            self._complain("it does not exist yet")
        except OSError as error:
            raise FileError(f"cannot read {self._path}: {error.strerror}") from error

    def poll(self) -> bool:
        try:
            busy = (self._descriptor >= 0 and self._read()) or self._move_to_successor()
        except FileNotFoundError:
            return False
        except OSError as error:
            self._complain(str(error.strerror))
            return False
        self._problem = ""
        return busy

    def mark(self) -> None:
        self._hub.set_mark(
            self._key,
            {
                "position": self._position,
                "checksum": self._checksum,
                "tail": self._lines.tail.decode("latin-1"),
                "skipping": self._lines.skipping,
                "header": self._lines.channel.header.decode("latin-1"),
                "date_order": self._lines.channel.date_order,
            },
        )

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)

    def _open(self) -> int:
        descriptor = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(0, f"it is not a file (for a serial port, write serial://{self._path})")
        return descriptor

    def _read(self) -> bool:
        backlog = self._position < self._backlog_end
        size = min(self._hub.share, self._backlog_end - self._position) if backlog else self._hub.share
        data = os.pread(self._descriptor, size, self._position)
        # Checked after the read, so that the data cannot be from after a truncation.
        first, last = self._ends(self._descriptor)
        if crc32(first + last) != self._checksum:
            self._report_gap()
            return True
        if not data:
            return False
        room = self._hub.room(len(data))
        if room < len(data):
            data = data[: end_of_lines(with_line_feeds(data), room)]
        self._position += len(data)
        self._checksum = crc32((first + data[:SAMPLE])[:SAMPLE] + (last + data[-SAMPLE:])[-SAMPLE:])
        self._lines.feed(data, backlog)
        return True

    def _move_to_successor(self) -> bool:
        found = os.stat(self._path)
        if self._descriptor < 0:
            self._descriptor = self._open()
            return True
        # Until the writer has begun the new file, it may still be writing to the old one.
        if os.path.samestat(found, os.fstat(self._descriptor)) or not found.st_size:
            return False
        if not self._read():
            successor = self._open()
            os.close(self._descriptor)
            self._descriptor = successor
            if not self._is_continued_by(successor):  # an editor saves the same lines as a new file
                self._restart()
        return True

    def _ends(self, descriptor: int) -> tuple[bytes, bytes]:
        size = min(SAMPLE, self._position)
        return os.pread(descriptor, size, 0), os.pread(descriptor, size, self._position - size)

    def _is_continued_by(self, descriptor: int) -> bool:
        return crc32(b"".join(self._ends(descriptor))) == self._checksum

    def _report_gap(self) -> None:
        self._hub.gaps.append(
            f"{self._path} was rotated or truncated; "
            f"anything that followed its first {self._position:,} bytes has not been read"
        )
        self._restart()

    def _restart(self) -> None:
        self._lines.cut("the end of its file")
        self._lines.channel = self._lines.channel.successor()
        self._position = self._checksum = self._backlog_end = 0

    def _complain(self, problem: str) -> None:
        if problem != self._problem:
            self._hub.warn(f"waiting for {self._path}: {problem}")
        self._problem = problem
