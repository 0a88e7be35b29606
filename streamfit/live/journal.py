"""An append-only file of checksummed records, which is also the lock on its state.

A crash can cut the last record short; that one was never confirmed to anyone. Any other flaw is damage.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from zlib import crc32

from filelock import lock_descriptor

from streamfit.errors import FileError, StateError
from streamfit.system import remove_and_close, sync_file

_HEAD = struct.Struct("<QI")  # length and checksum of the body; a checksum of these two follows
_CHECK = struct.Struct("<I")
_BODY = _HEAD.size + _CHECK.size


class Journal:
    def __init__(self, path: str, owner: str) -> None:
        self._path = path
        while True:
            try:
                self._file = open(path, "a+b", buffering=0)  # noqa: SIM115
            except OSError as error:
                raise FileError(f"cannot write {path}: {error.strerror}") from error
            self._descriptor = self._file.fileno()
            if not lock_descriptor(self._descriptor, blocking=False):
                self._file.close()
                raise StateError(f"{owner} is in use by another streamfit watch")
            if os.fstat(self._descriptor).st_nlink:  # else the last owner removed it as we waited
                break
            self._file.close()
        self.size = os.fstat(self._descriptor).st_size

    def records(self) -> Iterator[bytes]:
        self._file.seek(0)
        with open(self._descriptor, "rb", closefd=False) as file:
            while len(head := file.read(_BODY)) == _BODY:
                length, checksum = _HEAD.unpack_from(head)
                if _CHECK.pack(crc32(head[: _HEAD.size])) != head[_HEAD.size :]:
                    if not (head + file.read()).strip(
                        b"\0"
                    ):  # a power cut: the length was saved, the data not
                        return
                    raise self._damaged()
                if file.tell() + length > self.size:
                    return
                body = file.read(length)
                if crc32(body) != checksum:
                    raise self._damaged()
                yield body

    def append(self, body: bytes) -> None:
        """On disk when it returns. After an OSError, `clear` has to come before the next record."""
        head = _HEAD.pack(len(body), crc32(body))
        rest = memoryview(head + _CHECK.pack(crc32(head)) + body)
        while rest:
            written = self._file.write(rest)
            self.size += written
            rest = rest[written:]
        sync_file(self._descriptor)

    def clear(self) -> None:
        if self.size:
            self._file.truncate(0)
            sync_file(self._descriptor)
            self.size = 0

    def close(self) -> None:
        if self.size:
            self._file.close()
        else:
            with suppress(OSError):
                remove_and_close(self._path, self._file)

    def _damaged(self) -> StateError:
        return StateError(f"{self._path} is damaged. Remove it to resume from the checkpoint before it.")
