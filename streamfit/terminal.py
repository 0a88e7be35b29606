"""Users' text, made safe to print."""

import json
from contextlib import suppress
from typing import Any


def printable(text: object) -> str:
    """Spells out control characters, so that a name cannot move the cursor or start a line."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\xa0" else ascii(c)[1:-1] for c in text)


def json_line(record: dict[str, Any]) -> str:
    """In ASCII, which every terminal and locale leaves alone. msgspec is quicker, but escapes too little."""
    import msgspec

    with suppress(UnicodeError):
        return msgspec.json.encode(record).decode("ascii")
    return json.dumps(record, allow_nan=False, separators=(",", ":"))
