"""Paths, globs, URLs and standard input, as inputs that can be opened from their start more than once."""

import glob
import io
import os
import re
import stat
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any
from urllib.parse import unquote

from streamfit import system
from streamfit.errors import FileError, MissingPackageError, StreamfitError, UsageError
from streamfit.paths import URL, local, shown

_PACKAGES = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_NOT_DATA = re.compile(
    r"(^|/)(\.|_[^=/]*(/|$))|(^|/)(~\$[^/]*|(readme|licen[cs]e)(\.\w+)?|thumbs\.db|desktop\.ini)$"
    r"|(~|\.(md|rst|html|pdf|png|svg|jpe?g|py|sh|toml|ya?ml|state|journal|crc|lock|tmp|part|swp|bak|orig))$",
    re.IGNORECASE,
)
"""Below a folder that is read: what is hidden, Spark's markers, documents and unfinished files."""
_VERSION_FIELDS = ("ETag", "etag", "generation", "LastModified", "Last-Modified", "mtime")


class Input:
    """Bytes with a name. Those with a size are files: they can be read by ranges, and again."""

    name: str
    size: int | None
    once = False
    """A pipe: it cannot be sent to a worker, and only what was sampled can be read again."""
    identity: Hashable = None
    """The same for every name of one file. None for what is no file."""
    version: tuple[Any, ...] = ()
    """Changes whenever the bytes do. Empty if nothing tells."""

    @property
    def partitions(self) -> dict[str, str | None]:
        return partitions_in(self.name)

    def open(self, sampling: bool = False) -> AbstractContextManager[IO[bytes]]:
        raise NotImplementedError

    @property
    def stored_size(self) -> int | None:
        """The size before any decompression: what progress is measured in."""
        return self.size

    def blocks(self, size: int, sampling: bool = False) -> Iterator[tuple[bytes, int]]:
        """All the bytes, each block with the number of stored bytes that it took."""
        with self.open(sampling) as stream:
            while block := stream.read(size):
                yield block, len(block)

    def check_unchanged(self) -> None:
        """Raises if the bytes may no longer be those that were sampled."""


def partitions_in(path: str) -> dict[str, str | None]:
    """What its `name=value` folders say, outermost first. Hive's null is None."""
    pairs = re.findall(r"(?:^|(?<=[/\\]))([^/\\=]+)=([^/\\]*)(?=[/\\])", path) if "=" in path else []
    return {unquote(name): None if text == _HIVE_NULL else unquote(text) for name, text in pairs}


class Held(Input):
    """Bytes in memory, made from a format that is read whole. They are not cut into ranges."""

    def __init__(self, name: str, data: bytes) -> None:
        self.name = name
        self.size = None
        self._data = data

    def open(self, sampling: bool = False) -> IO[bytes]:
        return io.BytesIO(self._data)


class Guarded(io.RawIOBase):
    """A stream of a library that has exceptions of its own, with ours in their place."""

    def __init__(self, stream: Any, explain: Callable[[Exception], StreamfitError]) -> None:
        self._stream = stream
        self._explain = explain

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._stream.seek(offset, whence))

    def tell(self) -> int:
        return int(self._stream.tell())

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._stream.readinto(buffer))
        except (StreamfitError, MemoryError):
            raise
        except Exception as error:
            raise self._explain(error) from error


@dataclass
class LocalFile(Input):
    name: str
    path: str
    size: int
    modified: int
    identity: Hashable = None
    version: tuple[Any, ...] = ()

    @contextmanager
    def open(self, sampling: bool = False) -> Iterator[IO[bytes]]:
        with reading(self.name):
            file = open(self.path, "rb")  # noqa: SIM115
        with file:
            yield file

    def check_unchanged(self) -> None:
        with reading(self.name):
            now = os.stat(self.path)
        if (now.st_size, now.st_mtime_ns) != (self.size, self.modified):
            raise FileError(
                f"{self.name} changed while it was being read: fit a copy, or use `streamfit watch`"
            )


@dataclass
class RemoteFile(Input):
    name: str
    filesystem: Any
    path: str
    size: int | None
    version: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        self.identity = self.name, self.path

    @contextmanager
    def open(self, sampling: bool = False) -> Iterator[IO[bytes]]:
        with reading(self.name):
            # Each read is a request, so a sample asks for little and a pass for much.
            file = self.filesystem.open(self.path, "rb", block_size=2**18 if sampling else 2**23)
        with file:
            yield io.BufferedReader(Guarded(file, lambda error: unreadable(self.name, error)))

    def check_unchanged(self) -> None:
        with reading(self.name):
            self.filesystem.invalidate_cache()
            now = _version(self.filesystem.info(self.path))
        if now != self.version:
            raise FileError(f"{self.name} changed while it was being read")


class Pipe(Input):
    """A stream that can be read once. What is read while sampling is kept, and served again."""

    once = True

    def __init__(self, name: str, stream: IO[bytes]) -> None:
        self.name = name
        self.size = None
        self._stream = stream
        self._kept = bytearray()
        system.widen_pipe(stream)
        with suppress(OSError, ValueError):
            self.identity = identity_of(stream.fileno())

    @contextmanager
    def open(self, sampling: bool = False) -> Iterator[IO[bytes]]:
        yield io.BufferedReader(_Replay(self._stream, self._kept, sampling))


class _Replay(io.RawIOBase):
    def __init__(self, stream: IO[bytes], kept: bytearray, keeping: bool) -> None:
        self._stream: Any = stream
        self._kept = kept
        self._keeping = keeping
        self._place = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._place >= len(self._kept):
            if not self._keeping:
                return int(self._stream.readinto(buffer))
            self._kept += self._stream.read(len(buffer))
        piece = self._kept[self._place : self._place + len(buffer)]
        buffer[: len(piece)] = piece
        self._place += len(piece)
        return len(piece)


class Spooled(Input):
    """A copy in a nameless temporary file, for a format that has to be read from its end."""

    once = True
    size: int

    def __init__(self, original: Input) -> None:
        self.name = original.name
        import tempfile

        self._copy = tempfile.TemporaryFile()  # noqa: SIM115
        self._copy.writelines(block for block, _ in original.blocks(2**20))
        self._copy.flush()
        self.size = self._copy.tell()

    def __del__(self) -> None:
        self._copy.close()

    @contextmanager
    def open(self, sampling: bool = False) -> Iterator[IO[bytes]]:
        self._copy.seek(0)
        with open(self._copy.fileno(), "rb", closefd=False) as file:
            yield file


def identity_of(file: str | int) -> Hashable:
    with reading(str(file)):
        return _identity(os.stat(file), file)


def _identity(status: os.stat_result, file: str | int) -> Hashable:
    # Some network drives number no files.
    return (status.st_dev, status.st_ino or (file if isinstance(file, int) else os.path.realpath(file)))


def find_all(patterns: Iterable[str | os.PathLike[str]]) -> tuple[Input, ...]:
    """The inputs that these stand for. A file counts once, however often and by whatever name it is given."""
    distinct: dict[Hashable, Input] = {}
    for pattern in patterns:
        for found in find(pattern):
            distinct.setdefault(found.identity or id(found), found)
    uses: Counter[str] = Counter()
    for found in distinct.values():  # URLs may differ only in their queries, which are not shown
        uses[found.name] += 1
        found.name += f" ({uses[found.name]})" * (uses[found.name] > 1)
    return tuple(distinct.values())


def find(pattern: str | os.PathLike[str]) -> list[Input]:
    """The inputs that a path, glob, URL or `-` stands for, in the order of their names."""
    text = os.fspath(pattern)
    if text == "-":
        if sys.stdin is None:
            raise FileError("standard input is closed")
        return [Pipe("standard input", getattr(sys.stdin.buffer, "raw", sys.stdin.buffer))]
    if text.lower().startswith(("http://", "https://")):
        from streamfit.sources.web import WebFile

        return [WebFile(text)]
    if URL.match(text) and not text.lower().startswith("file://"):
        return _remote(text)
    text = os.path.expanduser(local(text))
    if os.path.isdir(text):
        return [_local(os.path.join(text, name)) for name in _data_among(_below(text), text)]
    if os.path.lexists(text) or not glob.has_magic(text):
        return [_local(text)]
    matches = sorted(glob.glob(text, recursive=True), key=_natural)
    # Folders count only where nothing else matches, as with `data/year=202*`.
    files = [_local(path) for path in matches if not os.path.isdir(path)] or list(find_all(matches))
    if not files:
        raise FileError(f"no file matches {text}")
    return files


def _below(folder: str, above: tuple[Hashable, ...] = ()) -> Iterator[str]:
    """The names of the regular files in and below a folder. Links are followed, but not in a circle."""
    if (identity := identity_of(folder)) in above:
        return
    with reading(folder):
        entries = list(os.scandir(folder))
    for entry in entries:
        if entry.is_file():
            yield entry.name
        elif entry.is_dir() and not _NOT_DATA.match(entry.name) and entry.name != "lost+found":
            yield from (f"{entry.name}/{name}" for name in _below(entry.path, (*above, identity)))


def _data_among(names: Iterable[str], folder: str) -> list[str]:
    chosen = sorted((name for name in names if not _NOT_DATA.search(name)), key=_natural)
    if not chosen:
        raise FileError(f"the folder {folder} holds no data file")
    return chosen


def _natural(name: str) -> list[str]:
    """Puts part2 before part10."""
    return [piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", name)]


def _local(path: str) -> Input:
    with reading(path):
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return Pipe(path, open(path, "rb", buffering=0))
    version = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    return LocalFile(path, os.path.abspath(path), *version[:2], _identity(status, path), version)


def _remote(url: str) -> list[Input]:
    import fsspec

    scheme = url.partition("://")[0].rpartition("::")[2].lower()
    try:
        filesystem, path = fsspec.url_to_fs(url)
    except ImportError as error:
        advice = f"run `pip install {_PACKAGES[scheme]}`" if scheme in _PACKAGES else error
        raise MissingPackageError(f"reading {scheme}:// needs another package: {advice}") from error
    except Exception as error:
        raise UsageError(f"cannot open {shown(url)}: {shown(str(error))}") from error

    with reading(shown(url)):
        filesystem.invalidate_cache()
        found = filesystem.glob(path, detail=True) if glob.has_magic(path) else {path: filesystem.info(path)}
        if found.get(path, {}).get("type") == "directory":
            top, below = f"{path.rstrip('/')}/", filesystem.find(path, detail=True)
            names = _data_among((name.removeprefix(top) for name in below), shown(url))
            found = {top + name: below[top + name] for name in names}
    paths = sorted((path for path in found if found[path]["type"] != "directory"), key=_natural)
    if not paths:
        raise FileError(f"no file matches {shown(url)}")
    return [
        RemoteFile(shown(f"{scheme}://{path}"), filesystem, path, found[path]["size"], _version(found[path]))
        for path in paths
    ]


def _version(info: dict[str, Any]) -> tuple[object, ...]:
    # A listing and a single look-up round times differently, so a checksum goes first and alone.
    return (info["size"], next((str(info[field]) for field in _VERSION_FIELDS if info.get(field)), None))


def unreadable(name: str, error: BaseException) -> FileError:
    if isinstance(error, FileNotFoundError) and not error.strerror:
        # fsspec calls every failed request "not found", and keeps the real reason as the cause.
        reason = str(error.__cause__ or "No such file")
    else:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return FileError(f"cannot read {name}: {shown(reason)}")


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except StreamfitError:
        raise
    except Exception as error:  # each file system has exceptions of its own
        raise unreadable(name, error) from error
