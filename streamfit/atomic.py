"""Writing a file so that it holds either the old content or all of the new."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from streamfit.errors import FileError, StreamfitError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `path` once the block has ended without an error."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a device or pipe must not be replaced
            with open(path, "wb") as stream:
                yield stream
        else:
            with _draft_of(Path(path).resolve()) as draft:
                yield draft
    except (StreamfitError, BrokenPipeError):
        raise
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def _draft_of(target: Path) -> Iterator[BinaryIO]:
    # A folder, since a file made by tempfile could be read only by its owner.
    with tempfile.TemporaryDirectory(".tmp", _draft_prefix(target), target.parent) as room:
        draft = Path(room, "draft")
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    # The new name survives a power cut only once the folder is on disk too.
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def remove_drafts(path: str) -> None:
    """Those left by a process that was killed. Only for a file that no one else can be writing."""
    target = Path(path).resolve()
    for room in target.parent.glob(f"{glob.escape(_draft_prefix(target))}{'?' * 8}.tmp"):
        shutil.rmtree(room, ignore_errors=True)


def _draft_prefix(target: Path) -> str:
    return f".{target.name[:100]}."
