"""Names, figures and times as the page shows them."""

import math
import time
import unicodedata

from streamfit.terminal import printable
from streamfit.views.phrases import short

_PREFIXES = "MGTPE"
_JOINERS = "\u200c\u200d"


def legible(text: str) -> str:
    """A browser can show wide spaces, and the joiners that emoji and Persian need."""
    if text.isprintable():
        return text
    return "".join(c if c in _JOINERS or unicodedata.category(c) == "Zs" else printable(c) for c in text)


def shortened(text: str, most: int = 64) -> str:
    """Names differ most at their ends."""
    return text if len(text) <= most else f"{text[: most // 3]}…{text[most // 3 + 1 - most :]}"


def compact(value: float, digits: int = 4) -> str:
    """As in "512.3 G", since sizes in bytes would not fit a column."""
    if not 1e6 <= abs(value) < 1e21:
        return short(value, digits)
    power = int(math.log10(abs(value))) // 3
    return f"{short(value / 1000**power, digits)}\xa0{_PREFIXES[min(power, 6) - 2]}"


def zone_text(moment: float) -> str:
    """As in "IST (UTC+05:30)"."""
    clock = time.localtime(moment)
    hours, minutes = divmod(abs(clock.tm_gmtoff) // 60, 60)
    offset = f"UTC{'-' if clock.tm_gmtoff < 0 else '+'}{hours:02}:{minutes:02}"
    return clock.tm_zone if clock.tm_zone == "UTC" else f"{clock.tm_zone} ({offset})"


def moment_text(moment: float, now: float) -> str:
    clock = time.localtime(moment)
    return time.strftime("%H:%M:%S" if clock[:3] == time.localtime(now)[:3] else "%d %b %H:%M", clock)
