"""Saved state on disk: merging it, and keeping other files from being taken for it."""

import os
from collections.abc import Sequence
from dataclasses import replace

from streamfit.errors import StateError, UsageError
from streamfit.models.state import MAGIC
from streamfit.storage import load, write


def refuse_to_replace(path: str | os.PathLike[str] | None) -> None:
    """`--save *.csv`, with the state's name forgotten, must not destroy the first file."""
    if path is not None and os.path.isfile(path):
        with open(path, "rb") as file:
            if not MAGIC.startswith(file.read(len(MAGIC))):
                raise UsageError(f"{path} exists and is not saved state: choose another name, or remove it")


def merge_states(paths: Sequence[str], output: str) -> None:
    refuse_to_replace(output)
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise UsageError("a state is named twice, and its rows would count twice")
    total = load(paths[0])
    hints = dict.fromkeys(total.provenance.hints)
    for path in paths[1:]:
        later = load(path)
        try:
            total.merge(later)
        except StateError as error:
            raise StateError(f"cannot merge {path} with {paths[0]}: {error}") from error
        hints.update(dict.fromkeys(later.provenance.hints))
    if len(paths) > 1:
        understood = (f"Merged from {len(paths):,} saved states.",)
        total.provenance = replace(total.provenance, understood=understood, hints=tuple(hints)[:10])
    write(total, output)
