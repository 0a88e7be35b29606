"""The one rule for what an output may replace.

It replaces an earlier output of its kind, or with `force` any file, but never an input or a state in use.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from streamfit.errors import FileError, UsageError
from streamfit.locks import refuse_if_held
from streamfit.models.state import MAGIC
from streamfit.paths import local
from streamfit.sources.files import Input, identity_of

_TITLES = {
    "state": "saved state",
    "picture": "an earlier picture",
    "fits": "an earlier table of fits",
    "rolling": "an earlier table of rolling fits",
    "predictions": "an earlier table of predictions",
}
_TABLES = {  # the first whose columns are all in a table's header is its kind
    "predictions": {"low", "high", "extrapolated"},
    "fits": {"status", "n", "missing"},
    "rolling": {"slope", "intercept"},
}
_SAMPLE = 1 << 20


def check_outputs(
    inputs: Iterable[Input | str | os.PathLike[str]] = (), force: bool = False, **outputs: Any
) -> None:
    """Refuses, before any work is done, outputs that cannot be written or would destroy something.

    Each keyword is a kind of output (state, picture, fits, rolling or predictions) with its path.
    What is no path, such as None or `-`, is passed over.
    """
    named = {
        kind: local(path)
        for kind, path in outputs.items()
        if isinstance(path, str | os.PathLike) and path != "-"
    }
    paths = {kind: path for kind, path in named.items() if os.path.isfile(path) or not os.path.exists(path)}
    for path in named.values():
        if os.path.isdir(path) or not os.path.basename(path):
            raise UsageError(f"cannot write {path or repr(path)}: name a file, not a folder")
    if len({os.path.normcase(os.path.realpath(path)) for path in paths.values()}) < len(paths):
        raise UsageError("two outputs name the same file: give each its own")
    read = {one.identity if isinstance(one, Input) else identity_of(local(one)) for one in inputs if paths}
    for kind, path in paths.items():
        if not os.path.isdir(os.path.dirname(os.path.abspath(path))):
            raise UsageError(f"cannot write {path}: its folder does not exist")
        refuse_if_held(path)
        refuse_if_held(os.path.realpath(path).removesuffix(".journal"))
        if not os.path.exists(path):
            continue
        if identity_of(path) in read:
            raise UsageError(f"{path} is an input: write to another file")
        if not force and os.path.getsize(path) and _kind_of(path) != kind:
            raise UsageError(
                f"{path} exists and is not {_TITLES[kind]}: choose another name, or replace it with --force"
            )


def _kind_of(path: str) -> str | None:
    try:
        with open(path, "rb") as file:
            head = file.read(_SAMPLE)
            file.seek(max(0, os.fstat(file.fileno()).st_size - _SAMPLE))
            tail = file.read()
    except OSError as error:
        raise FileError(f"cannot read {path}, which would be replaced: {error.strerror}") from error
    if MAGIC.startswith(head[: len(MAGIC)]):
        return "state"
    if head.startswith((b"\x89PNG", b"%PDF", b"<?xml")):
        return "picture" if b"Matplotlib v" in head + tail else None
    names = re.split(r'"?,"?', head.partition(b"\n")[0].decode(errors="replace").rstrip("\r"))
    if head.startswith(b"PAR1"):
        import pyarrow as pa
        import pyarrow.parquet as pq

        with suppress(pa.ArrowException, OSError):
            names = pq.read_schema(path).names
    # An added column is renamed where the input has one of that name.
    found = {re.sub(r"^(fit_)+|(?<=^slope).+", "", name) for name in names}
    return next((kind for kind, marks in _TABLES.items() if marks <= found), None)
