"""Compressed inputs, known by their first bytes. One that is cut short or damaged raises when read."""

import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from importlib import import_module
from typing import IO, Any

from streamfit.errors import DataError, UsageError
from streamfit.sources.files import Guarded, Input, Spooled

_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ\0",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
}
LARGEST_ZSTD_WINDOW = 31
"""As a power of two: all that `zstd --long` can write."""
_OTHER_ZIP_ERRORS = RuntimeError, OSError, ValueError  # a password, an unknown method, a wild offset or name
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


@dataclass
class Compressed(Input):
    packed: Input
    codec: str
    member: str | None = None
    member_size: int | None = None

    def __post_init__(self) -> None:
        self.name = f"{self.packed.name}/{self.member}" if self.member else self.packed.name
        self.size = None
        self.once, self.version = self.packed.once, self.packed.version

    @contextmanager
    def open(self, sampling: bool = False) -> Iterator[IO[bytes]]:
        with self.packed.open(sampling) as packed, self._unpack(packed) as stream:
            yield stream

    @property
    def stored_size(self) -> int | None:
        return self.member_size if self.member else self.packed.size

    def blocks(self, size: int, sampling: bool = False) -> Iterator[tuple[bytes, int]]:
        with self.packed.open(sampling) as packed, self._unpack(packed) as stream:
            tell = packed.tell if self.packed.size else lambda: 0
            before = tell()
            while block := stream.read(size):
                stored, before = tell() - before, tell()
                yield block, stored if self.packed.size else len(block)

    @contextmanager
    def _unpack(self, packed: IO[bytes]) -> Iterator[IO[bytes]]:
        if self.member is None:
            stream = _decompressing(packed, self.codec)
        else:
            import zipfile

            try:
                stream = zipfile.ZipFile(packed).open(self.member)  # noqa: SIM115
            except (zipfile.BadZipFile, *_OTHER_ZIP_ERRORS) as error:
                raise DataError(f"cannot unpack {self.name}: {error}") from error
        with stream:
            yield io.BufferedReader(Guarded(stream, self._damaged))

    def check_unchanged(self) -> None:
        self.packed.check_unchanged()

    def _damaged(self, error: Exception) -> DataError:
        if "requires too much memory" in str(error):
            return DataError(f"{self.name} is damaged, or needs a zstd window past the limit of 2 GB")
        return DataError(f"{self.name} is cut short or damaged ({self.codec}: {error})")


def _decompressing(packed: IO[bytes], codec: str) -> Any:
    if codec == "gzip":
        return import_module("isal.igzip").open(packed)
    if codec == "bzip2":
        return _Streams(packed, import_module("bz2").BZ2Decompressor)
    if codec == "xz":
        lzma = import_module("lzma")
        return _Streams(packed, lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ))
    zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    options = {zstd.DecompressionParameter.window_log_max: LARGEST_ZSTD_WINDOW}
    return _Streams(packed, lambda: zstd.ZstdDecompressor(options=options))


class _Streams(io.RawIOBase):
    """Streams end to end, perhaps padded with zeros. `bz2.open` and `lzma.open` stop unseen at a bad one."""

    def __init__(self, packed: IO[bytes], new_decompressor: Callable[[], Any]) -> None:
        self._packed, self._new_decompressor = packed, new_decompressor
        self._decompressor = new_decompressor()
        self._place = 0

    def tell(self) -> int:
        return self._place

    def readinto(self, buffer: Any) -> int:
        plain = b""
        while not plain:
            data = b""
            if self._decompressor.eof:
                data = self._decompressor.unused_data
                while not (data := data.lstrip(b"\0")):
                    if not (data := self._packed.read(2**17)):
                        return 0
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input and not (data := self._packed.read(2**17)):
                raise EOFError("it ends inside a stream")
            plain = self._decompressor.decompress(data, len(buffer))
        buffer[: len(plain)] = plain
        self._place += len(plain)
        return len(plain)


def head_of(source: Input, size: int) -> bytes:
    with source.open(sampling=True) as stream:
        return stream.read(size)


def unpacked(source: Input, member: str | None) -> list[Input]:
    """What `source` holds: itself, its decompressed bytes, or a zip archive's files that match `member`."""
    head = head_of(source, 16)
    if head.startswith((b"PK\3\4", b"PK\5\6")):
        return _members(source if source.size else Spooled(source), member)
    for codec, signature in _SIGNATURES.items():
        if re.match(signature, head):
            return [Compressed(source, codec)]
    return [source]


def _members(archive: Input, pattern: str | None) -> list[Input]:
    import zipfile

    try:
        with archive.open() as stream:
            sizes = {entry.filename: entry.compress_size for entry in zipfile.ZipFile(stream).infolist()}
    except (zipfile.BadZipFile, *_OTHER_ZIP_ERRORS) as error:
        raise DataError(f"{archive.name} is cut short or damaged (zip: {error})") from error
    if _WORKBOOK_MEMBERS.intersection(sizes):
        return [archive]
    names = [name for name in sizes if not re.search(r"/$|(^|/)(\.[^./]|__MACOSX/)", name)]
    if not names:
        raise DataError(f"{archive.name} holds no file")
    # Archives often hold notes, or the same table in two formats, so several files are not taken unasked.
    chosen = [name for name in names if pattern is None or name == pattern or fnmatch(name, pattern)]
    if not chosen or (pattern is None and len(chosen) > 1):
        listing = ", ".join(names[:20]) + ", ..." * (len(names) > 20)
        raise UsageError(f"{archive.name} holds {listing}: choose with --member NAME, or --member '*.csv'")
    return [Compressed(archive, "zip", name, sizes[name]) for name in chosen]
