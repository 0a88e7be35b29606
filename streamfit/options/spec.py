"""What a model is a model of: its columns and, if it forgets, how fast."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from numbers import Integral

from streamfit.errors import UsageError
from streamfit.limits import MAX_DEGREE, MAX_FEATURES
from streamfit.time import NANOSECONDS, UNIX_UNITS


@dataclass(frozen=True)
class Spec:
    names: tuple[str, ...]
    degree: int = 1
    target: str = "y"
    time_unit: str | None = None
    span: float = 0.0
    """A window's length or a half-life: in nanoseconds if `timed`, else in rows."""
    timed: bool = False
    x_unit: str | None = None
    """The unit of time that the plain numbers of the x at `clock` count. The slope stays per that unit."""
    clock: int = 0
    labels: tuple[str, ...] = field(default=(), compare=False)
    """Where the x were given no names: those of the first frame or row that had any."""

    def __post_init__(self) -> None:
        if len(self.names) > MAX_FEATURES:
            raise UsageError(f"at most {MAX_FEATURES} features are supported, not {len(self.names)}")
        if not all(isinstance(name, str) for name in (*self.names, self.target)):
            raise UsageError("the names of columns must be text")
        if not isinstance(self.degree, (int, Integral)) or not 1 <= self.degree <= MAX_DEGREE:
            raise UsageError(f"the degree must be a whole number from 1 to {MAX_DEGREE}, not {self.degree!r}")
        if self.degree > 1 and len(self.names) != 1:
            raise UsageError("a polynomial takes one x")
        for unit in (self.time_unit, self.x_unit):
            if unit is not None and not (isinstance(unit, str) and unit in NANOSECONDS):
                raise UsageError(f"time_unit must be one of {', '.join(NANOSECONDS)}, not {unit!r}")
        if self.x_unit is None and self.time_unit not in UNIX_UNITS:
            object.__setattr__(self, "x_unit", self.time_unit)
        if self.clock and not 0 < self.clock < len(self.names):
            raise UsageError(f"there is no x at position {self.clock}")


_cached_spec = lru_cache(maxsize=64, typed=True)(Spec)


def checked_spec(names: tuple[str, ...], degree: int, target: str, time_unit: str | None) -> Spec:
    """Making a model should not take longer than a small fit."""
    try:
        return _cached_spec(names, degree, target, time_unit)
    except TypeError:  # an argument cannot be hashed, and the checks will name it
        return Spec(names, degree, target, time_unit)


def feature_names(features: int | Sequence[str]) -> tuple[str, ...]:
    if isinstance(features, (int, Integral)):
        if not 1 <= features <= MAX_FEATURES:
            raise UsageError(f"features must be from 1 to {MAX_FEATURES}, not {features}")
        return ("x",) if features == 1 else tuple(f"x{j + 1}" for j in range(features))
    if not (hasattr(features, "__len__") and getattr(features, "ndim", 1) == 1 and len(features)):
        raise UsageError(f"features must be a count or a list of names, not {features!r}")
    return (features,) if isinstance(features, str) else tuple(features)
