"""Distances from an origin, which curves and York's line share."""

from streamfit.batch import Column, Floats
from streamfit.time import SECOND


def since(column: Column, origin: Column, unit: float = SECOND) -> Floats:
    """The distance from an origin of one row, without losing a digit; for times, in `unit` nanoseconds."""
    distance = column.values - origin.values
    if column.low is not None:
        distance += column.low
    if origin.low is not None:
        distance -= origin.low
    if column.is_time:
        distance /= unit
    return distance
