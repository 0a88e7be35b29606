"""The fits in saved state."""

import os
from typing import Any

from streamfit.commands.listing import listed
from streamfit.inference.fit import Fit
from streamfit.inference.fit_table import FitTable
from streamfit.models.groups import Groups
from streamfit.options.base import require
from streamfit.options.writing import Writing
from streamfit.storage import load


def fits_of(model: Any, **choices: Any) -> Fit | FitTable:
    return model.fits(**choices) if isinstance(model, Groups) else model.fit(**choices)


def show(state: str, **options: Any) -> Fit | FitTable:
    writing = Writing.of(**{name: options.pop(name) for name in ("output", "sort", "top")})
    model, output = load(state), writing.output or ""
    is_state = os.path.exists(output) and os.path.samefile(output, state)
    require(not is_state, f"{output} is the saved fit: write to another file")
    return listed(fits_of(model, **options), writing)
