"""Writing files so that each holds either its old content or all of the new, and no draft stays behind."""

import glob
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from streamfit import system
from streamfit.errors import FileError, StreamfitError
from streamfit.paths import local

_rooms: set[str] = set()
_waiting: ContextVar[tuple[ExitStack, list[tuple[Path, Path]]] | None] = ContextVar("drafts", default=None)


@contextmanager
def all_or_none() -> Iterator[None]:
    """The files that this thread writes with `replacing` take their places only if the block ends well."""
    if _waiting.get():
        yield
        return
    drafts: list[tuple[Path, Path]] = []
    with ExitStack() as cleanup:
        cleanup.callback(_waiting.reset, _waiting.set((cleanup, drafts)))
        yield
        for draft, target in drafts:
            with _writing(target):
                system.replace(draft, target)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `path` once the block has ended without an error."""
    path = local(path)
    with _writing(path):
        if os.path.exists(path) and not os.path.isfile(path):  # a device or pipe must not be replaced
            with open(path, "wb") as stream:
                yield stream
            return
        with all_or_none():
            cleanup, drafts = _waiting.get()  # type: ignore[misc]
            target = Path(path).resolve()
            draft = Path(cleanup.enter_context(_room_beside(target)), "draft")
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                system.sync_file(file.fileno())
            drafts.append((draft, target))


@contextmanager
def _writing(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, StreamfitError) or system.is_reader_gone(error):
            raise
        raise FileError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def _room_beside(target: Path) -> Iterator[str]:
    """A folder, since a file made by tempfile could be read only by its owner."""
    import tempfile

    with ExitStack() as stack:
        for number in system.stop_signals() if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) == signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, _end_without_drafts))
        room = stack.enter_context(tempfile.TemporaryDirectory(".tmp", _draft_prefix(target), target.parent))
        _rooms.add(room)
        stack.callback(_rooms.discard, room)
        yield room


def _end_without_drafts(number: int, _: object) -> None:
    for room in list(_rooms):
        shutil.rmtree(room, ignore_errors=True)
    system.end_by(number)


def remove_drafts(path: str) -> None:
    """Those left by a process that was killed. Only for a file that no one else can be writing."""
    target = Path(path).resolve()
    for room in target.parent.glob(f"{glob.escape(_draft_prefix(target))}{'?' * 8}.tmp"):
        shutil.rmtree(room, ignore_errors=True)


def _draft_prefix(target: Path) -> str:
    return f".{target.name[:100]}."
