"""Telling URLs from paths, and showing them without their secrets."""

import os
import re

from streamfit.errors import UsageError

URL = re.compile(r"[a-z][a-z0-9+.:-]+://", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=://)(?:[^/\s:\[]+:(?!\d*/)\S*|[^/\s]*)@")  # a password may hold a bare /


def shown(text: str) -> str:
    """Leaves out the passwords and signed queries of any URL in the text."""
    return re.sub(r"(?i)(https?://[^\s?]*)\?\S*", r"\1", _LOGIN.sub("", text))


def local(name: str | os.PathLike[str]) -> str:
    """The path that a path or a `file://` URL stands for. Any other URL is refused."""
    text = os.fspath(name)
    if not URL.match(text):
        return text
    if not text.lower().startswith("file://"):
        raise UsageError(f"{shown(text)} is a URL: saved state and outputs are files on this machine")
    from urllib.request import url2pathname

    typed = re.sub(r"(?i)^file://(localhost(?=/))?", "", text)
    return typed if os.path.lexists(typed) else url2pathname(typed)
