"""An append-only file of checksummed records, which is also the lock on its state.

A crash can cut the last record short; that one was never confirmed to anyone. Any other flaw is damage.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import ExitStack
from io import BytesIO
from typing import BinaryIO
from zlib import crc32

from streamfit.errors import FileError, StateError
from streamfit.locks import holding
from streamfit.system import sync_file

_HEAD = struct.Struct("<QI")  # length and checksum of the body; a checksum of these two follows
_CHECK = struct.Struct("<I")
_BODY = _HEAD.size + _CHECK.size


class Journal:
    def __init__(self, path: str, owner: str) -> None:
        """`path` is `journal_of(owner)`."""
        self._path = path
        self._held = ExitStack()
        self._descriptor = self._held.enter_context(holding(owner))
        self.size = os.fstat(self._descriptor).st_size

    def records(self) -> Iterator[bytes]:
        with open(self._descriptor, "rb", closefd=False) as file:
            file.seek(0)
            yield from _records(file, self.size, self._path)

    def append(self, body: bytes) -> None:
        """On disk when it returns. After an OSError, `clear` has to come before the next record."""
        head = _HEAD.pack(len(body), crc32(body))
        rest = memoryview(head + _CHECK.pack(crc32(head)) + body)
        while rest:
            written = os.write(self._descriptor, rest)
            self.size += written
            rest = rest[written:]
        sync_file(self._descriptor)

    def clear(self) -> None:
        if self.size:
            os.ftruncate(self._descriptor, 0)
            sync_file(self._descriptor)
            self.size = 0

    def close(self) -> None:
        self._held.close()


def read_records(path: str) -> Iterator[bytes]:
    """Without the lock, for a reader of state that may be in use. None if there is no journal."""
    try:
        with open(path, "rb") as file:
            data = file.read()
    except FileNotFoundError:
        return
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    yield from _records(BytesIO(data), len(data), path)


def _records(file: BinaryIO, size: int, path: str) -> Iterator[bytes]:
    damaged = StateError(f"{path} is damaged. Remove it to resume from the checkpoint before it.")
    while len(head := file.read(_BODY)) == _BODY:
        length, checksum = _HEAD.unpack_from(head)
        if _CHECK.pack(crc32(head[: _HEAD.size])) != head[_HEAD.size :]:
            # After a power cut, the file's length may have been saved and its data not.
            if not (head + file.read()).strip(b"\0"):
                return
            raise damaged
        if file.tell() + length > size:
            return
        body = file.read(length)
        if crc32(body) != checksum:
            raise damaged
        yield body
