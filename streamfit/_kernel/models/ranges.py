# cython: infer_types=True
"""The range of each column, which a model has found anyway."""

import cython
from cython.cimports.streamfit._kernel.arithmetic.record_layout import bounds_of
from cython.cimports.streamfit._kernel.models.model import Model


def ranges_of(model: Model) -> list[tuple[float, float]]:
    """The least and greatest of each x, and then of y. Without rows the least is the greater."""
    bounds = bounds_of(model.current(), cython.address(model.shape))
    return [(bounds[j].least, bounds[j].most) for j in range(model.shape.inputs)]
