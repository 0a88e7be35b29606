"""Models in files."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from streamfit.atomic import replacing
from streamfit.errors import FileError, StateError, StreamfitError
from streamfit.models.state import MAGIC, dumps, loads
from streamfit.outputs import check_outputs
from streamfit.paths import local


@contextmanager
def trusting(path: str | os.PathLike[str]) -> Iterator[None]:
    """Around code that takes up what is saved beside the sums: if that has the wrong form, it is damage."""
    try:
        yield
    except StreamfitError:
        raise
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, zlib.error) as error:
        raise StateError(f"{os.fspath(path)}: the state is damaged: {error}") from error


def save(model: Any, path: str | os.PathLike[str], *, force: bool = False) -> None:
    """Writes an Accumulator, Window, Decay or Groups. The file holds the old state or all of the new.

    A file that is not saved state is replaced only with `force`, and a state that is in use never.
    """
    check_outputs(force=force, state=path)
    write(model, path)


def write(model: Any, path: str | os.PathLike[str]) -> None:
    """For a caller that has checked the place, or holds its lock."""
    data = dumps(model)
    with replacing(path) as file:
        file.write(data)


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote. For a watch's state, that includes the readings in its journal."""
    model = read(path)
    if "watch" not in model.provenance.other:
        return model
    # Only the live layer, which is above this one, can replay a journal.
    with trusting(path):
        return import_module("streamfit.live.saved").with_journal(local(path), model)


def read(path: str | os.PathLike[str]) -> Any:
    """The file alone, whatever a watch's journal beside it holds."""
    path = local(path)
    try:
        with open(path, "rb") as file:
            start = file.read(len(MAGIC))  # a large foreign file is refused unread
            return loads(start + file.read() if start == MAGIC else start)
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or error}") from error
    except StateError as error:
        raise StateError(f"{path}: {error}") from None
