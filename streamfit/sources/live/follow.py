"""A path followed through growth, rotation and truncation, also while we were not running.

Each line is read once, or a gap is reported.
"""

import math
import os
import re
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple

from streamfit.errors import FileError
from streamfit.sources.live.growing import GrowingFile
from streamfit.sources.live.hub import Channel, Hub, Source
from streamfit.system import WINDOWS

KEPT_OPEN = 0 if WINDOWS else 2
"""Rotated files that are still read, for a writer that has not moved on.
On Windows, holding one would stop the next rotation from replacing it."""


class _Rotated(NamedTuple):
    age: tuple[float, float]
    """Sorts the oldest first."""
    path: str
    inode: int

    @property
    def style(self) -> str:
        return re.sub(r"\d+", "0", self.path)


class FollowedFile(Source):
    def __init__(self, path: str, hub: Hub) -> None:
        self._path, self._hub = path, hub
        self._key = f"file {os.path.abspath(path)}"
        others = [key.removeprefix("file ") for key in hub.claimed if key.startswith("file ")]
        self.ended = any(_is_same(path, other) for other in others)  # named twice
        hub.claimed.add(self._key)
        self._file = self._new_file()
        self._earlier: list[GrowingFile] = []
        self._closed: deque[tuple[int, float]] = deque(maxlen=1000)
        """The inode and time of files read to the end. One written to late looks younger than it is."""
        self._age: tuple[float, ...] = (math.inf, math.inf)
        """Files that were rotated away and are younger than this have not been read."""

    def start(self) -> None:
        if self.ended:
            return
        try:
            self._resume()
            self._move_on(backlog=True)
        except FileNotFoundError:
            self._complain("it does not exist yet")
        except OSError as error:
            raise FileError(f"cannot read {self._path}: {error.strerror}") from error

    def poll(self) -> bool:
        if self.ended:
            return False
        try:
            busy = any(file.read() for file in (*self._earlier, self._file)) or self._move_on(backlog=False)
        except FileNotFoundError:
            self.lost = self.lost or f"waiting for {self._path}: it does not exist"
            return False
        except OSError as error:
            self._complain(str(error.strerror))
            return False
        self.lost = None
        return busy

    def mark(self) -> None:
        if not self.ended:
            age = None if math.isinf(self._age[0]) else [self._age[0], min(self._age[1], 1e300)]
            earlier = [file.mark() for file in self._earlier]
            self._hub.set_mark(self._key, self._file.mark() | {"age": age, "earlier": earlier})

    def close(self) -> None:
        for file in (*self._earlier, self._file):
            file.close()

    def _new_file(self, mark: dict[str, Any] | None = None) -> GrowingFile:
        channel = Channel(self._path, local=True)
        channel.is_rationed = True
        return GrowingFile(channel, self._hub, mark)

    def _resume(self) -> None:
        mark = self._hub.marks.get(self._key) or self._take_over()
        if not mark:
            return
        self._file, self._age = self._new_file(mark), tuple(mark.get("age") or self._age)
        self._earlier = [self._new_file(earlier) for earlier in mark.get("earlier", ())]
        rotated = self._rotated()
        for file in (*self._earlier, self._file):
            # Its number goes first, since a new file may begin with the same header.
            places = [one.path for one in rotated if one.inode == file.inode]
            _find(file, places + [self._path] * (file is self._file))

    def _take_over(self) -> dict[str, Any] | None:
        """The mark that this file left under another path, as before its folder was renamed."""
        hub = self._hub
        for key, mark in list(hub.marks.items()):
            if key.startswith("file ") and mark and key not in hub.claimed:
                old_path, file = key.removeprefix("file "), self._new_file(mark)
                is_moved = os.path.basename(old_path) == os.path.basename(self._path)
                is_moved &= not os.path.exists(os.path.dirname(old_path))
                is_mine = is_moved or (file.position and _find(file, [self._path]))
                file.close()
                if is_mine:
                    hub.set_mark(key, None)
                    hub.set_mark(self._key, mark)
                    return dict(mark)
        return None

    def _move_on(self, backlog: bool) -> bool:
        """With all read so far, turns to the next file if there is one. True if there is more to read."""
        for file in [file for file in self._earlier if not (file.status and file.status.st_nlink)]:
            if not file.read():
                file.close()
                self._earlier.remove(file)
        file, found = self._file, os.stat(self._path)
        held = file.status
        if held and os.path.samestat(found, held):
            self._age = (found.st_mtime, math.inf)
            return False
        # Until the writer has begun the new file, it may still be writing to the old one.
        if held and not found.st_size:
            return False
        if held and file.read():
            return True
        rotated = self._rotated()
        kept_as = next((one for one in rotated if held and one.inode == held.st_ino), None)
        if not kept_as and file.continue_in(self._path, backlog):  # an editor saves the same lines anew
            self._report_unread(rotated, held)
            return True
        if not held:
            # Truncation in place can lose what came after the copy was made, so the gap stands either way.
            if _find(file, [one.path for one in reversed(rotated) if one.age[0] >= self._age[0]]):
                self._hub.gaps.append(
                    f"{self._path} was copied and truncated; lines written in between are lost"
                )
                return True
            self._hub.gaps.append(
                f"{self._path} was rotated or truncated; "
                f"anything that followed its first {file.position:,} bytes has not been read"
            )
        elif not kept_as:
            self._report_unread(rotated, held)
        known = {found.st_ino, file.inode, *(earlier.inode for earlier in self._earlier)}
        alike = (one for one in rotated if kept_as and one.style == kept_as.style)
        known |= {one.inode for one in rotated if (one.inode, one.age[0]) in self._closed}
        missed = next((one for one in alike if one.age > self._age and one.inode not in known), None)
        new = GrowingFile(file.lines.channel.successor(), self._hub)
        new.continue_in(missed.path if missed else self._path, backlog or bool(missed))
        if new.inode != (missed.inode if missed else found.st_ino) or _inodes(rotated) != _inodes(
            self._rotated()
        ):
            new.close()  # another rotation is under way
            return True
        self._retire(file)
        self._file = new
        self._age = missed.age if missed else (found.st_mtime, math.inf)
        return True

    def _retire(self, old: GrowingFile) -> None:
        is_cut = bool(old.lines.tail) or old.lines.skipping
        old.lines.cut("the end of its file")
        old.lines.skipping = is_cut
        self._earlier.append(old)
        if len(self._earlier) > KEPT_OPEN:
            oldest = self._earlier.pop(0)
            if status := oldest.status:
                self._closed.append((status.st_ino, status.st_mtime))
            oldest.close()

    def _report_unread(self, rotated: list[_Rotated], held: os.stat_result | None) -> None:
        """Our file is not among the rotated ones, so nothing shows that a younger one is its successor."""
        since = held.st_mtime if held else self._age[0]
        known = {file.inode for file in (*self._earlier, self._file)}
        if unread := [one.path for one in rotated if one.age[0] > since and one.inode not in known]:
            self._hub.gaps.append(
                f"{self._path} was rotated more than once; {unread[0]} may not have been read"
            )

    def _rotated(self) -> list[_Rotated]:
        """Such as log.csv.1, log.csv-20260301.gz and log.2026-03-01.csv, beside log.csv."""
        folder, name = os.path.split(self._path)
        stem, suffix = map(re.escape, os.path.splitext(name))
        pattern = re.compile(
            rf"{stem}(?:{suffix})?[-_.](\d[-_.:T\d]*?|old)(?:{suffix})?(?:\.(?:gz|bz2|xz|zst))?"
        )
        found = []
        with suppress(OSError):
            for match in filter(None, map(pattern.fullmatch, os.listdir(folder or "."))):
                with suppress(OSError):
                    status = os.stat(path := os.path.join(folder, match[0]))
                    number = int(re.sub(r"\D", "", match[1]) or 1)
                    # Where times are equal: counts rise with age, and dates fall.
                    age = status.st_mtime, float(-number if number < 10_000 else number)
                    found.append(_Rotated(age, path, status.st_ino))
        return sorted(found)

    def _complain(self, problem: str) -> None:
        told, self.lost = self.lost, f"waiting for {self._path}: {problem}"
        if self.lost != told:
            self._hub.warn(self.lost)


def _find(file: GrowingFile, places: list[str]) -> bool:
    for place in places:
        with suppress(OSError):
            if file.continue_in(place, backlog=True):
                return True
    return False


def _inodes(rotated: list[_Rotated]) -> set[int]:
    return {one.inode for one in rotated}


def _is_same(path: str, other: str) -> bool:
    try:
        return os.path.samefile(path, other)
    except OSError:
        return os.path.realpath(path) == os.path.realpath(other)
