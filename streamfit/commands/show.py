"""The fits in saved state."""

from typing import Any

from streamfit.commands.listing import fits_of, listed
from streamfit.inference.fit import Fit
from streamfit.inference.fit_table import FitTable
from streamfit.options.writing import Writing
from streamfit.outputs import check_outputs
from streamfit.storage import load

__all__ = ["fits_of", "show"]


def show(state: str, **options: Any) -> Fit | FitTable:
    writing = Writing.of(**{name: options.pop(name) for name in ("output", "sort", "top", "force")})
    check_outputs([state], writing.force, fits=writing.output)
    model = load(state)
    return listed(fits_of(model, **options), writing)
