"""The frozen result of a fit, whatever method made it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import numpy as np

from streamfit.arrays import as_column, is_scalar, sized
from streamfit.batch import Column, Floats
from streamfit.errors import KindError, NotALineError, UsageError
from streamfit.inference.crossing import Crossing, crossing, crossings
from streamfit.inference.design import Design, design_of
from streamfit.inference.figures import Figures, Subject
from streamfit.inference.inputs import inputs_of
from streamfit.inference.serial import reading_variance, se_of
from streamfit.inference.tangent import last_slope
from streamfit.inference.terms import FIGURES, Term, Terms, critical_t, p_of_f
from streamfit.time import NANOSECONDS, SECOND, SECONDS_PER
from streamfit.views.report import as_html, as_text

_T = TypeVar("_T")


class Surface(Protocol):
    """The fitted function. Times arrive as time columns."""

    def evaluate(self, x: Sequence[Column], variance: bool) -> tuple[Floats, Floats | None]:
        """The fitted values and, if asked, their variances."""

    def covariance(self) -> Floats:
        """That of the terms."""


@dataclass(frozen=True)
class Nowhere:
    """The surface of a fit that has no answer."""

    terms: int

    def evaluate(self, x: Sequence[Column], variance: bool) -> tuple[Floats, Floats | None]:
        return np.full_like(x[0].values, math.nan), np.full_like(x[0].values, math.nan)

    def covariance(self) -> Floats:
        return np.full((self.terms, self.terms), math.nan)


class Centre(NamedTuple):
    """The point of a straight line whose error is independent of the slope's. Times are in seconds."""

    x: float
    y: float
    variance: float


class Absorbed(NamedTuple):
    """The levels whose intercepts were taken out."""

    rows: Any
    """Theirs in the table of sums."""
    means: Floats
    """For each: its weight, and its mean of each column that `Solution.basis` speaks of."""


def _viewed(path: str, kind: type[_T]) -> _T:
    return cast(_T, property(attrgetter(path)))


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A view of a row of figures. Undefined values are NaN, and `status` then says why.

    A table reads its columns through one Fit of all rows, so each formula here has to suit arrays too.
    """

    subject: Subject
    figures: Figures
    status: str
    surface: Surface
    group: Mapping[str, str] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    """Further fields of the record."""
    remarks: tuple[str, ...] = ()
    """Further lines of the report."""
    glimpse: Floats | None = None
    """Some rows from all over the input, as `misfit` reads them."""
    absorbed: "Absorbed | None" = None

    r2 = _viewed("figures.r2", float)
    adj_r2 = _viewed("figures.adj_r2", float)
    f = _viewed("figures.f", float)
    mse = _viewed("figures.mse", float)
    """The mean loss: the residual sum of squares over n."""
    residual_std = _viewed("figures.residual_std", float)
    total_squares = _viewed("figures.total_squares", float)
    mean_weight = _viewed("figures.mean_weight", float)
    dof = _viewed("figures.dof", float)
    ranges = _viewed("figures.ranges", tuple[tuple[float, float], ...])
    """The least and greatest of each x, then of y. Times are in Unix seconds."""
    names = _viewed("subject.spec.names", tuple[str, ...])
    target = _viewed("subject.spec.target", str)
    degree = _viewed("subject.spec.degree", int)
    times = _viewed("subject.times", tuple[bool, ...])
    is_line = _viewed("subject.is_line", bool)
    method = _viewed("subject.method", str)
    level = _viewed("subject.solving.level", float)
    bad = _viewed("subject.provenance.bad", int)
    filtered = _viewed("subject.provenance.filtered", int)
    passed_over = _viewed("subject.provenance.messages", int)

    @property
    def n(self) -> int:
        return _count(self.figures.n)

    @property
    def missing(self) -> int:
        return _count(self.figures.missing)

    @property
    def per(self) -> str | None:
        return self.subject.solving.per

    @property
    def se(self) -> str:
        """How the errors were estimated: "classical", "serial", "hc1", "hc3", "hac" or "cluster"."""
        return cast(str, self.details.get("se") or se_of(self.figures))

    @property
    def time_unit(self) -> str | None:
        return self.subject.spec.time_unit

    @property
    def has_intercept(self) -> bool:
        """Whether the first term is one."""
        return (
            self.subject.solving.intercept and self.subject.terms[0] == "intercept" and self.method != "curve"
        )

    @cached_property
    def design(self) -> Design:
        return design_of(self.subject.spec, self.times, self.subject.provenance.levels)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that `predict` takes. Those of seasons and levels in `names` are made from them."""
        return (*self.design.numbers, *self.design.factors)

    @property
    def has_slope(self) -> bool:
        """Whether this is a straight line in one x, with or without seasons."""
        design = self.design
        return self.is_line or (len(self.names) - len(design.waves) == 1 and bool(design.waves))

    @property
    def slope_term(self) -> Term:
        self._require_slope()
        return cast(Term, self.terms[int(self.has_intercept)])

    @property
    def rate_term(self) -> Term | None:
        """The term of a straight line's x, or of the time among several x."""
        place = 0 if self.has_slope else self.design.clock
        is_straight = place is not None and self.degree + self.design.powers == 1 and self.method != "curve"
        return self.terms[self.has_intercept + (place or 0)] if is_straight else None

    def units_per(self, per: str | None) -> float:
        """What turns the time's coefficient into a rate per that much time."""
        return SECONDS_PER[per or "second"] / self.design.unit

    def _require_slope(self) -> None:
        if not self.has_slope:
            raise NotALineError("this fit is no straight line in one x; read its terms")

    @cached_property
    def terms(self) -> Terms:
        figures, reach = self.figures, critical_t(self.dof, self.level)
        each = zip(self.subject.terms, figures.estimates, figures.stderrs, strict=True)
        return Terms([Term(*term, figures.dof, reach) for term in each])

    @property
    def centre(self) -> Centre | None:
        """Only a straight line in one x has one."""
        figures = self.figures
        return Centre(figures.centre_x, figures.centre_y, figures.centre_variance) if self.is_line else None

    @property
    def notes(self) -> tuple[str, ...]:
        """What the report says of the input."""
        known = self.subject.provenance
        passed = f"Passed over {known.messages:,} line{'s' * (known.messages > 1)} without a reading."
        is_unsaid = known.messages and not any(line.startswith("Passed over") for line in known.understood)
        return (*self.remarks, *known.understood, *[passed] * bool(is_unsaid), *known.hints)

    @property
    def slope(self) -> float:
        """With time as x, per second."""
        self._require_slope()
        return cast(float, self.figures.estimates[int(self.has_intercept)])

    @property
    def intercept(self) -> float:
        if self.method == "curve" or self.subject.solving.intercept != self.has_intercept:
            return math.nan
        return cast(float, self.figures.estimates[0]) if self.has_intercept else 0.0

    @property
    def rate(self) -> float:
        """Per `per`: the slope, the time's coefficient among several x, or a polynomial's at its last x."""
        return self.rate_per(self.per)[0]

    @property
    def rate_interval(self) -> tuple[float, float]:
        return self.rate_per(self.per)[1:] if self.has_rate else (math.nan, math.nan)

    @property
    def has_rate(self) -> bool:
        is_polynomial = self.degree + self.design.powers > 1 and bool(self.per or self.design.clock == 0)
        return is_polynomial or self.rate_term is not None

    def rate_per(self, per: str | None) -> tuple[float, float, float]:
        """The rate and the ends of its interval."""
        scale = self.units_per(per)
        if self.rate_term or not self.has_rate:
            term = self.rate_term or self.slope_term
            return term.estimate * scale, term.low * scale, term.high * scale
        slope, stderr = last_slope(self)
        reach = critical_t(self.dof, self.level) * stderr
        return slope * scale, (slope - reach) * scale, (slope + reach) * scale

    @property
    def f_p(self) -> float:
        """The p value of F, which tests all terms but the intercept at once."""
        return cast(float, p_of_f(self.figures.rank - self.has_intercept, self.dof, self.f))

    @property
    def covariance(self) -> Floats:
        return self.surface.covariance()[-len(self.terms) :, -len(self.terms) :]

    def refitted(self, **changes: Any) -> "Fit":
        """The same rows by another method. Each keyword names a field here, in `Subject` or in `Figures`."""
        subject = self.subject._replace(**{k: changes.pop(k) for k in Subject._fields if k in changes})
        figures = changes.pop("figures", self.figures)
        figures = figures._replace(**{k: changes.pop(k) for k in Figures._fields if k in changes})
        return replace(self, subject=subject, figures=figures, **changes)

    def undefined(self, status: str, **changes: Any) -> "Fit":
        """A fit with these counts and no number that could be taken for a result."""
        count = len(changes.get("terms", self.subject.terms))
        details = {name: value for name, value in self.details.items() if name != "caveat"}
        blank = self.figures.undefined(count)
        return self.refitted(status=status, surface=Nowhere(count), figures=blank, details=details, **changes)

    def predict(self, x: Any) -> Any:
        """The fitted value for one row, or an array of them for many."""
        columns, is_one = self._columns(x)
        values = self.surface.evaluate(columns, False)[0]
        return float(values[0]) if is_one else values

    def interval(self, x: Any, kind: str = "prediction", w: Any = 1.0) -> tuple[Any, Any]:
        """Where a new reading of weight `w` should fall or, with kind="mean", where the line lies."""
        columns, is_one = self._columns(x)
        values, variances = self.surface.evaluate(columns, True)
        if self._scatter(kind):
            variances = reading_variance(self, columns, variances, w)
        reach = critical_t(self.dof, self.level) * np.sqrt(variances + np.zeros(np.shape(w)))
        low, high = values - reach, values + reach
        return (float(low[0]), float(high[0])) if is_one else (low, high)

    def solve(self, y: Any, kind: str = "mean", after: Any = None, w: Any = 1.0) -> Crossing:
        """Where the fit reaches y, and the x around it whose intervals of that kind hold y; arrays for many.

        With a season it is the first crossing from `after`, or else from the last reading.
        `w` is the weight of the reading y, for kind="prediction".
        Times are numbers in the model's `time_unit`, else in Unix seconds.
        """
        unit = SECOND / NANOSECONDS[self.time_unit] if self.time_unit and self.times[0] else 1.0
        targets = as_column([y] if is_scalar(y) else sized(y))
        if targets.is_time:
            raise KindError(f"{self.target} is a number, not a time")
        if after is not None:
            start = as_column([after])
            after = float(start.values[0]) / (SECOND if start.is_time else unit)
        if is_scalar(y):
            return Crossing(
                *(float(x) * unit for x in crossing(self, float(targets.values[0]), kind, after, w))
            )
        return Crossing(*(x * unit for x in crossings(self, targets.values, kind, w, after)))

    def _scatter(self, kind: str) -> float:
        if kind not in ("prediction", "mean"):
            raise UsageError(f'kind must be "prediction" or "mean", not {kind!r}')
        return self.residual_std * self.residual_std if kind == "prediction" else 0.0

    def _columns(self, x: Any) -> tuple[list[Column], bool]:
        """The model's columns, from the user's or from themselves, and whether those were a single row."""
        design = self.design
        is_made = isinstance(x, list) and len(x) == len(self.names) and isinstance(x[0], Column)
        numbers, labels, is_one = (
            (x, [], False) if is_made else inputs_of(x, design.numbers, design.factors, self.subject)
        )
        units = [(self.time_unit or "s") if is_time else None for is_time in self.times]
        columns = [as_column(column, unit) for column, unit in zip(numbers, units, strict=False)]
        for name, column, unit in zip(self.names, columns, units, strict=False):
            if column.is_time and not unit and self.n:
                raise KindError(f"the fit was made on plain numbers, but {name!r} holds times")
        return columns if is_made else design.expanded(columns, labels), is_one

    def to_dict(self) -> dict[str, Any]:
        """A record that strict JSON can hold: what is undefined or infinite is None."""
        terms = [{"name": term.name, **_figures(term, FIGURES)} for term in self.terms]
        record = {
            "group": dict(self.group),
            "y": self.target,
            "status": self.status,
            "n": self.n,
            "missing": self.missing,
            "bad": self.bad,
            "filtered": self.filtered,
            "passed_over": self.passed_over,
            "slope": _finite(self.slope) if self.has_slope else None,
            **_figures(self, _FIGURES),
            "level": self.level,
            "method": self.method,
            "se": self.se,
            "terms": terms,
        }
        if self.per:
            if self.rate_term and not self.has_slope:
                terms[self.has_intercept + (self.design.clock or 0)].update(self._rates())
            record.update(self._rates(), per=self.per)
        record.update({name: _finite(value) for name, value in self.details.items()})
        hints = self.subject.provenance.hints
        return record | {"hints": list(hints)} if hints else record

    def _rates(self) -> dict[str, Any]:
        rates = (self.rate if self.has_rate else math.nan, *self.rate_interval)
        return dict(zip(("rate", "rate_low", "rate_high"), map(_finite, rates), strict=True))

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)


_FIGURES = ("intercept", "r2", "adj_r2", "mse", "residual_std", "dof", "f", "f_p")


def _figures(owner: object, names: tuple[str, ...]) -> dict[str, float | None]:
    return {name: _finite(getattr(owner, name)) for name in names}


def _count(value: Any) -> int:
    return cast(int, value.astype(np.int64) if isinstance(value, np.ndarray) else int(value))


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
