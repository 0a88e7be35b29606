"""The lock on a state that a run adds to. It is held on `STATE.journal`, and ends with its process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from streamfit import system
from streamfit.errors import FileError, StateError


def journal_of(state: str) -> str:
    return f"{os.path.realpath(state)}.journal"


@contextmanager
def holding(state: str) -> Iterator[int]:
    """Yields the journal's descriptor. A journal that is left empty is removed."""
    path = journal_of(state)
    while True:
        try:
            journal = open(path, "a+b", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise FileError(f"cannot write {path}: {error.strerror}") from error
        with journal:
            if not system.try_lock(journal.fileno()):
                raise StateError(f"{state} is in use by another streamfit watch, update or merge")
            if not os.fstat(journal.fileno()).st_nlink:  # the last holder removed it just now
                continue
            try:
                yield journal.fileno()
            finally:
                if not os.fstat(journal.fileno()).st_size:
                    with suppress(OSError):
                        system.remove_and_close(path, journal)
            return


def refuse_if_held(state: str) -> None:
    if os.path.exists(journal_of(state)):
        with holding(state):
            pass
