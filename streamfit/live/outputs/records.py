"""A series as it is sent out."""

import math
from typing import Any

from streamfit.inference.snapshot import Series


def name_of(series: Series) -> str:
    return series.name or series.y


def quantity_of(series: Series) -> str:
    """What is measured, unless that has no name or is all of the series' name."""
    return series.field or ("" if series.y in ("y", name_of(series)) else series.y)


def record_of(series: Series, now: float) -> dict[str, Any]:
    """That of `--json`. `series` comes first, by which a watch knows its own output."""
    remaining = None if math.isnan(series.remaining) else series.remaining
    return {"series": name_of(series), **series.to_dict(), "remaining": remaining, "time": now}
