"""A series as it is sent out."""

import math
from typing import Any

from streamfit.inference.snapshot import Series


def name_of(series: Series) -> str:
    return series.name or series.y


def record_of(series: Series, now: float) -> dict[str, Any]:
    """That of `--json`. `series` comes first, by which a watch knows its own output."""
    remaining = None if math.isnan(series.remaining) else series.remaining
    return {"series": name_of(series), **series.to_dict(), "remaining": remaining, "time": now}
