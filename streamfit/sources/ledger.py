"""Which bytes of which files a state has counted, and so what is new in the files of this run.

A file is known by its content, once unpacked: it may be renamed, rotated or compressed between runs.
"""

import io
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from typing import IO, Annotated, Any, NamedTuple

import msgspec
import numpy as np
from isal.isal_zlib import crc32

from streamfit.errors import FileError, StateError, UsageError
from streamfit.limits import MAX_ROW_BYTES
from streamfit.sources.compression import Compressed, head_of, unpacked
from streamfit.sources.files import Input, LocalFile, Spooled, find, partitions_in

QUIET_SECONDS = 86_400
"""A last line without a line break may be half written, until its file has been left alone for this long."""
_LEADS = [2**power for power in range(17)]
_BLOCK = 2**20
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class Counted(NamedTuple):
    """The first `size` bytes of a file."""

    name: str
    member: str = ""
    size: _Count = 0
    lines: _Count = 0
    checksum: int = 0
    lead: int = 0
    """The checksum of as many of the first bytes as the largest of `_LEADS` that fits, to look it up by."""
    version: tuple[Any, ...] = ()
    """While the file has this version, all of it is counted."""
    awaits_line_end: bool = False


@dataclass
class Stretch(Input):
    """A file of lines as far as `size`, to be read from `start`. It may grow meanwhile."""

    whole: Input
    start: int
    size: int
    lines_before: int

    def __post_init__(self) -> None:
        self.name, self.once, self.identity = self.whole.name, self.whole.once, self.whole.identity

    @contextmanager
    def open(self, sampling: bool = False) -> Iterator[IO[bytes]]:
        with self.whole.open(sampling) as stream:
            yield io.BufferedReader(_Ending(stream, self.size))


class _Ending(io.RawIOBase):
    def __init__(self, stream: Any, end: int) -> None:
        self._stream, self._end = stream, end

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._stream.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        return int(self._stream.readinto(memoryview(buffer)[: max(0, self._end - self._stream.tell())]))


@dataclass
class News:
    inputs: list[Input] = field(default_factory=list)
    """What is to be read."""
    grown: int = 0
    copies: list[tuple[str, str]] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)


class Ledger:
    def __init__(
        self, saved: Iterable[Sequence[Any]], folder: str, is_lines: Callable[[Input], bool]
    ) -> None:
        """Names are kept relative to `folder`. Only an input that `is_lines` can be read from its middle."""
        self._entries = msgspec.convert(saved, list[Counted])
        self._folder, self._is_lines = folder, is_lines
        self._read: dict[str, tuple[Input, int, Counted | None]] = {}
        """By name: each input that is read, the place of its entry, and what that held before."""
        self.news = News()

    def saved(self) -> list[Counted]:
        return [entry for entry in self._entries if entry.size]

    def take(self, files: Sequence[Input], member: str | None) -> None:
        """Counts in all of these files, and fills `news` with what had not been."""
        if pipe := next((file for file in files if file.once), None):
            raise UsageError(f"--update needs files that it can know again, not {pipe.name}")
        places: defaultdict[str, list[int]] = defaultdict(list)
        for place, entry in enumerate(self._entries):
            places[entry.name].append(place)
        named = {self._name_of(file): file for file in files}
        awaited = {entry.name for entry in self._entries if entry.awaits_line_end} - named.keys()
        for path in filter(os.path.isfile, (os.path.join(self._folder, name) for name in sorted(awaited))):
            named |= {self._name_of(file): file for file in find(path)}

        owners: dict[int, str] = {}
        strangers: list[tuple[Input, Counted, int | None]] = []
        for name, file in named.items():
            if file.version and {tuple(self._entries[at].version) for at in places[name]} == {file.version}:
                owners |= dict.fromkeys(places[name], file.name)
                continue
            for content in unpacked(file, member):
                blank = Counted(name, getattr(content, "member", None) or "")
                own = next(
                    (at for at in reversed(places[name]) if self._entries[at].member == blank.member), None
                )
                if own is not None and _continues(content, self._entries[own]):
                    owners[own] = content.name
                    self._advance(content, blank, own)
                elif name not in awaited:
                    strangers.append((content, blank, own))
        self._recognise(strangers, owners)

    def forget(self, names: Iterable[str]) -> None:
        """These held no row yet. A header alone is how many files begin, so it must not identify one."""
        for name in names:
            if name in self._read:
                _, place, before = self._read.pop(name)
                self._entries[place] = before or Counted("")

    def confirm(self) -> None:
        """After the pass: raises unless what was read is what has been noted."""
        for content, place, _ in self._read.values():
            try:
                content.check_unchanged()
            except FileError:
                if not _continues(content, self._entries[place]):
                    raise

    def _recognise(self, strangers: list[tuple[Input, Counted, int | None]], owners: dict[int, str]) -> None:
        """Finds what was counted under another name. The rest is new, unless it took a file's place."""
        by_lead: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        for place, entry in enumerate(self._entries):
            by_lead[_lead_size(entry.size), entry.lead].append(place)
        before = list(self._entries)
        for content, blank, _ in strangers:
            head = head_of(content, _LEADS[-1]) if by_lead else b""
            alike = (
                at
                for size in _LEADS
                if size <= len(head)
                for at in by_lead.get((size, crc32(head[:size])), ())
            )
            known = [at for at in alike if _may_be(content, before[at]) and _continues(content, before[at])]
            match = max(known, key=lambda at: (before[at].size, at not in owners), default=None)
            if match is not None and match not in owners:
                owners[match] = content.name
                self._advance(content, blank, match)
                continue
            self._entries.append(blank)
            self._advance(content, blank, len(self._entries) - 1)
            if match is not None and self._entries[-1][2:5] in (
                before[match][2:5],
                self._entries[match][2:5],
            ):
                self.news.inputs.pop()
                self.news.copies.append((content.name, owners[match]))
            elif match is not None and before[match].lines > 3:
                raise StateError(
                    f"{content.name} begins with the rows that were counted in {owners[match]}: "
                    "leave one of them out"
                )
        for content, _, own in strangers:
            if own is not None and own not in owners:
                raise StateError(
                    f"{content.name} was rewritten after it was counted, and rows cannot be taken out. "
                    "If it was rotated, name the old file too. Otherwise remove the state and fit all again"
                )

    def _advance(self, content: Input, blank: Counted, place: int) -> None:
        old, whole = self._entries[place], content
        is_lines = self._is_lines(content)
        packed = content.packed if isinstance(content, Compressed) else content
        age = time.time() - packed.modified / 1e9 if isinstance(packed, LocalFile) else QUIET_SECONDS
        stop = content.size
        if is_lines and stop and age < QUIET_SECONDS:
            stop = max(_last_line_end(content, stop), old.size)
        size, lines, checksum = old.size, old.lines, old.checksum
        for block in _blocks(content, old.size, stop):
            size, checksum = size + len(block), crc32(block, checksum)
            lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == 10))
        is_open = stop != content.size
        # A file can change again within one tick of its clock.
        version = content.version if abs(age) > 2 and not is_open else ()
        lead = crc32(head_of(content, _lead_size(size)))
        self._entries[place] = Counted(
            blank.name, blank.member, size, lines, checksum, lead, version, is_open
        )
        self.news.unfinished += [content.name] * is_open
        if size > old.size:
            if old.size and not is_lines:
                raise StateError(f"{content.name} has changed, and only lines of text can be added to")
            if old.size or (is_lines and content.size):
                whole = Stretch(content if content.size else Spooled(content), old.size, size, old.lines)
            self._read[content.name] = content, place, old if old.size else None
            self.news.inputs.append(whole)
            self.news.grown += bool(old.size)

    def _name_of(self, file: Input) -> str:
        if isinstance(file, LocalFile):
            with suppress(ValueError):  # on another drive
                return os.path.relpath(os.path.realpath(file.path), self._folder).replace(os.sep, "/")
            return file.path
        # Its query, which may be secret, is part of what a URL names.
        return f"{file.name}#{sha256(repr(file.identity).encode()).hexdigest()[:12]}"


def _lead_size(size: int) -> int:
    return min(1 << size.bit_length() >> 1, _LEADS[-1])


def _may_be(content: Input, entry: Counted) -> bool:
    """The same bytes in another partition are other rows."""
    theirs = partitions_in(entry.name)
    return all(theirs.get(name, text) == text for name, text in content.partitions.items())


def _continues(content: Input, entry: Counted) -> bool:
    """Whether it begins with the counted bytes, and has not gone on in the middle of their last line."""
    if content.size is not None and content.size < entry.size:
        return False
    size, checksum, seam = 0, 0, b""
    for block in _blocks(content, 0, entry.size + 1):
        checksum, seam = crc32(block[: entry.size - size], checksum), (seam + block[-2:])[-2:]
        size += len(block)
    return (
        size >= entry.size
        and checksum == entry.checksum
        and (size == entry.size or seam.strip(b"\r\n") != seam)
    )


def _blocks(content: Input, start: int, stop: int | None) -> Iterator[bytes]:
    with content.open() as stream:
        place = stream.seek(start) if content.size and start else 0
        while block := stream.read(_BLOCK if stop is None else min(_BLOCK, stop - place)):
            if place + len(block) > start:
                yield block[max(0, start - place) :]
            place += len(block)


def _last_line_end(content: Input, size: int) -> int:
    for reach in (2**12, MAX_ROW_BYTES):
        start = max(0, size - reach)
        tail = b"".join(_blocks(content, start, size))
        if (end := max(tail.rfind(b"\n"), tail.rfind(b"\r")) + 1) or not start:
            return start + end if tail[end:].strip(b" \t\x1a") else size
    return size
