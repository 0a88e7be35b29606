"""Merging saved states, each of which counts once however often a merge is tried."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from hashlib import file_digest
from typing import Any, NamedTuple

from streamfit.errors import StateError, UsageError
from streamfit.locks import holding
from streamfit.models.finishing import aligned
from streamfit.outputs import check_outputs
from streamfit.paths import local
from streamfit.sources.files import identity_of
from streamfit.storage import load, read, write


class _Held(NamedTuple):
    """What a state holds, as far as that can be known."""

    path: str
    digest: str
    parts: set[str]
    """The digests of all that was merged into it, and the identity of a state that grows."""


def merge_states(names: Sequence[str], output: str, force: bool = False) -> list[str]:
    """Gives what the user should be told."""
    paths, output = list(map(local, names)), local(output)
    check_outputs((), force, state=output)
    identities = set(map(identity_of, paths))
    if len(identities) < len(paths):
        raise UsageError("a state is named twice, and its rows would count twice")
    # Two runs that add to one total must not both begin from the old one.
    with holding(output) if os.path.isfile(output) else nullcontext():
        total, merged, notes = _merged(paths)
        if len(merged) > 1:
            _note_parts(total, merged)
        if len(merged) > 1 or not (os.path.exists(output) and os.path.samefile(merged[0].path, output)):
            write(total, output)
    return [
        *notes,
        f"Merged {len(merged):,} state{'s' * (len(merged) > 1)}. `streamfit show` reports the fit.",
    ]


def _merged(paths: Sequence[str]) -> tuple[Any, list[_Held], list[str]]:
    states = list(map(_held_in, paths))
    holders = {part: state for state in states for part in state.parts}
    total, merged, notes = None, [], []
    seen: dict[str, str] = {}
    for state in states:
        if holder := (holders[state.digest].path if state.digest in holders else seen.get(state.digest)):
            notes.append(f"The rows of {state.path} are in {holder} already, and were not counted again.")
            continue
        if shared := state.parts & seen.keys():
            raise StateError(
                f"{state.path} and {seen[shared.pop()]} hold some of the same rows, which would count twice"
            )
        seen |= dict.fromkeys((state.digest, *state.parts), state.path)
        merged.append(state)
        later = load(state.path)
        total = later if total is None else _joined(total, later, f"{state.path} with {merged[0].path}")
    return total, merged, notes


def _held_in(path: str) -> _Held:
    other = read(path).provenance.other
    growing = (other[kind]["identity"] for kind in ("update", "watch") if kind in other)
    with open(path, "rb") as file:
        return _Held(path, file_digest(file, "sha256").hexdigest()[:24], {*other.get("parts", ()), *growing})


def _joined(total: Any, later: Any, which: str) -> Any:
    total, later = aligned(total, later)
    ours, theirs = total.provenance, later.provenance
    try:
        total.merge(later)
    except StateError as error:
        raise StateError(f"cannot merge {which}: {error}") from error
    other = dict(total.provenance.other)
    if "update" in ours.other and "update" in theirs.other:
        files = [*ours.other["update"]["files"], *theirs.other["update"]["files"]]
        other["update"] = ours.other["update"] | {"files": files}
    hints = tuple(dict.fromkeys(ours.hints + theirs.hints))[:10]
    total.provenance = replace(total.provenance, hints=hints, other=other)
    return total


def _note_parts(total: Any, merged: list[_Held]) -> None:
    parts = sorted({part for state in merged for part in (state.digest, *state.parts)})
    # No watch can resume it, and no journal belongs to it.
    other = {name: value for name, value in total.provenance.other.items() if name != "watch"}
    understood = (f"Merged from {len(merged):,} saved states.",)
    total.provenance = replace(total.provenance, understood=understood, other=other | {"parts": parts})
