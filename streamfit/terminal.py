"""Users' text, made safe to print."""


def printable(text: object) -> str:
    """Spells out control characters, so that a name cannot move the cursor or start a line."""
    return "".join(c if c.isprintable() or c == "\xa0" else ascii(c)[1:-1] for c in str(text))
