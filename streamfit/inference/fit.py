"""The frozen result of a fit, whatever method made it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from streamfit._kernel.columns.python_values import NANOSECONDS
from streamfit.arrays import as_column, features_of, is_one_row, sized
from streamfit.batch import Column, Floats
from streamfit.errors import NotALineError, UsageError
from streamfit.inference.terms import SECONDS_PER, Term, critical_t, special
from streamfit.views.report import as_html, as_text


class Surface(Protocol):
    """The fitted function. Times arrive as time columns."""

    def evaluate(self, x: Sequence[Column], variance: bool) -> tuple[Floats, Floats | None]:
        """The fitted values and, if asked, their variances."""

    def covariance(self) -> Floats:
        """That of the terms."""


class Centre(NamedTuple):
    """The point of a straight line whose error is independent of the slope's. Times are in seconds."""

    x: float
    y: float
    variance: float


class Crossing(NamedTuple):
    x: float
    low: float
    high: float


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """Undefined values are NaN, and `status` then says why."""

    status: str
    n: int
    missing: int
    terms: tuple[Term, ...]
    """The intercept first, if there is one."""
    r2: float
    adj_r2: float
    f: float
    mse: float
    """The mean loss: the residual sum of squares over n."""
    residual_std: float
    total_squares: float
    dof: float
    level: float
    names: tuple[str, ...]
    target: str
    times: tuple[bool, ...]
    """Which of the x are times."""
    ranges: tuple[tuple[float, float], ...]
    """The least and greatest of each x, then of y. Times are in Unix seconds."""
    surface: Surface
    centre: Centre | None = None
    """Only a straight line in one x has one."""
    degree: int = 1
    has_intercept: bool = True
    method: str = "ols"
    time_unit: str | None = None
    per: str | None = None
    bad: int = 0
    group: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_line(self) -> bool:
        return self.centre is not None

    @property
    def slope(self) -> float:
        """With time as x, per second."""
        if not self.is_line:
            raise NotALineError("this fit is no straight line in one x; read its terms")
        return self.terms[-1].estimate

    @property
    def intercept(self) -> float:
        if self.method == "curve":
            return math.nan
        return self.terms[0].estimate if self.has_intercept else 0.0

    @property
    def rate(self) -> float:
        """The slope per `per`."""
        return self.slope * SECONDS_PER[self.per or "second"]

    @property
    def f_p(self) -> float:
        """The p value of F, which tests all terms but the intercept at once."""
        return float(special().fdtrc(self.n - self.dof - self.has_intercept, self.dof, self.f))

    @property
    def covariance(self) -> Floats:
        return self.surface.covariance()

    def _with(self, **changes: Any) -> "Fit":
        """As `dataclasses.replace`, which takes as long as the fit itself."""
        changed = object.__new__(Fit)
        vars(changed).update(vars(self), **changes)
        return changed

    def predict(self, x: Any) -> Any:
        """The fitted value for one row, or an array of them for many."""
        columns, is_one = self._columns(x)
        values = self.surface.evaluate(columns, False)[0]
        return float(values[0]) if is_one else values

    def interval(self, x: Any, kind: str = "prediction", w: Any = 1.0) -> tuple[Any, Any]:
        """Where a new reading of weight `w` should fall or, with kind="mean", where the line lies."""
        columns, is_one = self._columns(x)
        values, variances = self.surface.evaluate(columns, True)
        reach = critical_t(self.dof, self.level) * np.sqrt(variances + self._scatter(kind) / np.asarray(w))
        low, high = values - reach, values + reach
        return (float(low[0]), float(high[0])) if is_one else (low, high)

    def solve(self, y: float, kind: str = "mean") -> Crossing:
        """Where the line reaches y, and every x whose interval of that kind holds y (Fieller's method).

        Times are numbers in the model's `time_unit`, else in Unix seconds.
        """
        if self.centre is None:
            raise NotALineError("only a straight line in one x can be solved for x")
        centre, slope, t = self.centre, self.slope, critical_t(self.dof, self.level)
        run = (y - centre.y) / slope if slope else math.nan
        blur = t * self.terms[-1].stderr / abs(slope) if slope else t * self.terms[-1].stderr + math.inf
        firmness = 1 - blur * blur
        if firmness <= 0:
            low, high = -math.inf, math.inf
        else:
            width = t * math.sqrt(centre.variance + self._scatter(kind)) / slope
            reach = math.sqrt(blur * run * blur * run + firmness * width * width)
            low, high = (run - reach) / firmness, (run + reach) / firmness
        unit = 1e9 / NANOSECONDS[self.time_unit] if self.time_unit and self.times[0] else 1.0
        return Crossing(*((centre.x + offset) * unit for offset in (run, low, high)))

    def _scatter(self, kind: str) -> float:
        if kind not in ("prediction", "mean"):
            raise UsageError(f'kind must be "prediction" or "mean", not {kind!r}')
        return self.residual_std * self.residual_std if kind == "prediction" else 0.0

    def _columns(self, x: Any) -> tuple[list[Column], bool]:
        is_one = not isinstance(x, Column) and is_one_row(x, len(self.names))
        if isinstance(x, dict):
            x = [x[name] for name in self.names]
        elif is_one and hasattr(x, "ndim"):
            x = x[()]
        columns = features_of([x] if is_one else sized(x), self.names)
        units = [(self.time_unit or "s") if is_time else None for is_time in self.times]
        return [as_column(column, unit) for column, unit in zip(columns, units, strict=True)], is_one

    def to_dict(self) -> dict[str, Any]:
        """A record that strict JSON can hold: what is undefined or infinite is None."""
        record = {
            "group": dict(self.group),
            "status": self.status,
            "n": self.n,
            "missing": self.missing,
            "bad": self.bad,
            "slope": _finite(self.slope) if self.is_line else None,
            **_figures(self, _FIGURES),
            "level": self.level,
            "method": self.method,
            "terms": [{"name": term.name, **_figures(term, _TERM_FIGURES)} for term in self.terms],
        }
        if self.per:
            record.update(rate=_finite(self.rate) if self.is_line else None, per=self.per)
        return record | {name: _finite(value) for name, value in self.details.items()}

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)


_FIGURES = ("intercept", "r2", "adj_r2", "mse", "residual_std", "dof", "f", "f_p")
_TERM_FIGURES = ("estimate", "stderr", "t", "p", "low", "high")


def _figures(owner: object, names: tuple[str, ...]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value := getattr(owner, name)) else None for name in names}


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
