# cython: infer_types=True
"""What all models share: reading rows from Python, and the line after the latest one.

A subclass decides which record receives a row (`push`) and which one holds the fit (`current`).
Arguments are converted first, and the change then happens with the GIL held and no Python call in
between, so threads that share a model never see half a row.
"""

from __future__ import annotations

from typing import Any

import cython
from cython import Py_ssize_t, bint, double
from cython.cimports.libc.math import NAN, fabs, pow
from cython.cimports.libc.stdlib import free
from cython.cimports.streamfit._kernel.arithmetic.block_forms import rearranged
from cython.cimports.streamfit._kernel.arithmetic.closed_form import Line, height, line_of
from cython.cimports.streamfit._kernel.arithmetic.double_double import (
    Pair,
    Pairs,
    exact,
    rounded,
    scaled,
    tidy,
)
from cython.cimports.streamfit._kernel.arithmetic.held_rows import (
    COUNTS,
    MISSING,
    REFUSED,
    Rows,
    Verdict,
    judge,
    refusal,
)
from cython.cimports.streamfit._kernel.arithmetic.ldl import new_factor
from cython.cimports.streamfit._kernel.arithmetic.record import vanishing_spread
from cython.cimports.streamfit._kernel.arithmetic.record_layout import (
    MAX_WIDTH,
    Record,
    is_line,
    origin_of,
    shape_of,
    sums_of,
)
from cython.cimports.streamfit._kernel.arithmetic.time_blocks import ALONG_X, NO_CLOCK, Blocks
from cython.cimports.streamfit._kernel.columns.python_values import read
from cython.cimports.streamfit._kernel.models.model import MethodDescriptor, new_method
from numpy import concatenate, isfinite, ndarray

from streamfit import limits
from streamfit._kernel.columns.exact_integers import widen
from streamfit.batch import Batch, Column, Floats
from streamfit.errors import KindError, NotALineError, SpreadError, UsageError
from streamfit.options import provenance, solving
from streamfit.time import NANOSECONDS, SECOND, UNIX_UNITS, check_seconds

MAX_UNITLESS_TIME = cython.declare(double, limits.MAX_UNITLESS_TIME)
PLAIN = cython.declare(object, solving.PLAIN)
UNKNOWN = cython.declare(object, provenance.UNKNOWN)


def own_update(subclass: type[Any]) -> None:
    """CPython's quickest call of a compiled method needs the object's exact class to own that method."""
    method: Any = subclass.update
    if type(method) is type(Model.update):
        subclass.update = new_method(subclass, cython.cast(MethodDescriptor, method).d_method)


@cython.auto_pickle(False)
@cython.binding(False)
@cython.cclass
class Model:
    if not cython.compiled:  # for type checkers, which do not read model.pxd
        missing: int
        solving: Any
        provenance: Any
        times: tuple[bool, ...]
        settled: bint
        timed: bint
        x_is_time: bint
        failed: bint
        most_x: double
        factor: Any
        blocks: Blocks
        clock: int
        x_tells_time: bint

    def __dealloc__(self) -> None:
        free(self.blocks)

    def _configure(self, spec: Any, se: Any = None) -> None:
        self.spec = spec
        self.solving, self.provenance = PLAIN if se is None else PLAIN.changed(se=se), UNKNOWN
        self.shape = shape_of(len(spec.names), spec.degree)
        self.unit = NANOSECONDS.get(spec.time_unit or spec.x_unit, 0)
        self.x_tells_time = spec.x_unit is not None
        self._expect((False,) * len(spec.names))
        self.setup()

    def setup(self) -> cython.int:
        """Allocates an empty state."""
        return 0

    def inherit(self, other: Model) -> cython.int:
        """Takes over the settings of a model of the same class, but none of its rows."""
        self.spec, self.solving, self.shape, self.unit = other.spec, other.solving, other.shape, other.unit
        self.provenance = UNKNOWN
        self.times, self.x_is_time, self.most_x = other.times, other.x_is_time, other.most_x
        self.settled, self.timed = other.settled, other.timed
        self.clock, self.x_tells_time = other.clock, other.x_tells_time
        return self.setup()

    def spawn(self) -> Model:
        model: Model = type(self).__new__(type(self))
        model.inherit(self)
        return model

    def _spawn(self) -> Any:
        return self.spawn()

    def push(self, row: Pairs, w: double, t: Pair) -> cython.void:
        """Takes a row that counts. `t` is NaN where it has no time but in its x."""

    def take(self, rows: Rows, index: Py_ssize_t) -> Verdict:
        verdict = rows.load(index)
        if verdict == COUNTS:
            self.settled = True
            self.push(rows.row, rows.w, rows.t)
        self.missing += verdict == MISSING
        return verdict

    def _take(self, rows: Rows, index: Py_ssize_t) -> bool:
        """Tells whether the row was refused."""
        return 0 <= index < rows.size and self.take(rows, index) == REFUSED

    def prepare_trace(self, alone: bint, stats: bint) -> cython.void:
        """Readies the model for a read after every row, with or without statistics, and for nothing else."""

    def _export(self) -> Floats:
        """The whole state as numbers."""
        return concatenate([numbers.ravel() for _, numbers in self._parts()])

    def _parts(self) -> list[tuple[str, Any]]:
        """The state's numbers in pieces, each "plain", "rows", a "record" or "blocks"."""
        raise NotImplementedError

    def _restore(self, state: Floats) -> None:
        raise NotImplementedError

    def _absorb(self, other: Any) -> None:
        """Merges in a model of the same class and shape, which is spoilt by that."""
        raise NotImplementedError

    def _by_label(self, x: Any) -> list[Any] | None:
        raise NotImplementedError

    def _solved(self) -> Any:
        raise NotImplementedError

    def _is_many(self, x: Any) -> bool:
        raise NotImplementedError

    def current(self) -> Record:
        return cython.NULL

    def squared(self) -> Record:
        """The record with each decay factor squared; NULL where nothing decays."""
        return cython.NULL

    def mass(self) -> double:
        """The sum of the decay factors; the number of rows where nothing decays."""
        return self.current().n

    def squared_mass(self) -> double:
        return self.current().n

    def newest(self) -> double:
        """The stored decay factor of a row that is new right now."""
        return 1

    def timeline(self, spare: cython.pointer[Blocks], is_forced: bint) -> Blocks:
        """The blocks of time, or NULL. A model that makes them on demand does so in the caller's `spare`."""
        return self.blocks

    def wants_blocks(self, rows: Rows) -> bint:
        has_times: bint = rows.strips[rows.inputs + 1].values != cython.NULL
        return has_times or self.clock != NO_CLOCK or self.blocks != cython.NULL

    def _take_blocks(self, other: Model, sources: cython.const[Py_ssize_t][::1]) -> None:
        """`sources` has the other model's input for each of this one's, or -1."""
        free(self.blocks)
        old, new = cython.address(other.shape), cython.address(self.shape)
        self.blocks = rearranged(other.blocks, old, new, cython.address(sources[0]))

    def changed(self, row: Pairs, w: double) -> cython.void:
        """Keeps the factor in step with a row added to the current record; NULL for any other change."""
        if self.factor is not None and self.factor.patience > 0:
            if row:
                self.factor.absorb(row, w)
            else:
                self.factor.patience = 0

    def raise_if_failed(self) -> cython.int:
        if self.failed:
            self.failed = False
            raise MemoryError
        return 0

    def _expect(self, times: tuple[bool, ...], settled: bint = False) -> None:
        """Says which features are times. The first row that counts settles it."""
        if self.settled and times != self.times:
            raise KindError(
                "a feature cannot hold both times and plain numbers; give time_unit if the numbers are times"
            )
        self.times = times
        self.settled |= settled
        self.x_is_time = any(times)
        self.shape.shrink = 2.0**-30 if self.x_is_time and self.shape.degree > 1 else 1
        self.most_x = pow(limits.MAX_MAGNITUDE, 1.0 / self.shape.degree) / self.shape.shrink
        self.factor = None
        self.choose_clock()

    def choose_clock(self) -> cython.int:
        if self.x_is_time or self.x_tells_time:
            self.clock = self._time_column()
        else:
            self.clock = ALONG_X if self.solving is not PLAIN and self.solving.se == "serial" else NO_CLOCK
        return 0

    @property
    def _settled(self) -> bool:
        return self.settled

    def as_time(self, number: Pair) -> Pair:
        if not self.unit and fabs(number.hi) > MAX_UNITLESS_TIME:
            check_seconds(number.hi)
        number = scaled(number, self.unit or 1e9)
        return tidy(number.hi, number.lo)

    def _as_times(self, column: Column, is_checked: bint = True) -> Column:
        if column.is_time:
            return column
        if is_checked and not self.unit:
            check_seconds(abs(column.values).max(initial=0, where=isfinite(column.values)))
        return Column(*widen(column.values, self.unit or SECOND, column.low), True)

    def read_time(self, t: Any) -> Pair:
        moment: Pair = exact(0)
        return moment if read(t, cython.address(moment)) else self.as_time(moment)

    def read_x(self, value: Any, column: Py_ssize_t, result: Pairs) -> cython.int:
        is_time: bint = False
        if isinstance(value, float):
            result[0] = exact(value)
        else:
            is_time = read(value, result)
        if is_time != (self.x_is_time and self.times[column] is True):
            if is_time:
                self._expect((*self.times[:column], True, *self.times[column + 1 :]))
            else:
                result[0] = self.as_time(result[0])
        return 0

    def read_features(self, x: Any, row: Pairs) -> cython.int:
        features: Py_ssize_t = self.shape.inputs - 1
        if features == 1 and (isinstance(x, (float, int)) or not hasattr(x, "__len__")):
            return self.read_x(x, 0, row)
        values: Any = x if type(x) is list or type(x) is tuple else self._listed(x)
        if len(values) != features:
            raise UsageError(f"expected {features} values of x for one row, not {len(values)}")
        for j, value in enumerate(tuple(values)):
            self.read_x(value, j, row + cython.cast(Py_ssize_t, j))
        return 0

    def _listed(self, x: Any) -> list[Any]:
        if type(x) is dict:
            try:
                return [x[name] for name in self.spec.names]
            except KeyError:
                pass
        if (type(x) is not ndarray or x.dtype.names) and (cells := self._by_label(x)) is not None:
            return cells
        if (
            isinstance(x, (str, bytes, set, frozenset))
            or not hasattr(x, "__len__")
            or getattr(x, "ndim", 1) == 0
        ):
            return [x]
        return x.tolist() if getattr(getattr(x, "dtype", None), "kind", "") == "f" else list(x)

    def _begin(self, has_t: bint) -> None:
        """Without `t`, a unit of Unix time says that the first feature is a time."""
        is_time: bint = self.unit != 0 and not has_t and self.spec.time_unit in UNIX_UNITS
        if self.timed or self.unit:
            is_named: bint = self.spec.x_unit is not None and not (has_t and self.spec.time_unit)
            self.x_tells_time = is_named or (self.timed and not has_t and self.shape.inputs == 2)
        self._expect(tuple([j == 0 and is_time for j in range(self.shape.inputs - 1)]))

    def update(self, x: Any, y: Any, w: Any = 1.0, t: Any = None) -> None:
        """update($self, x, y, w=1.0, t=None)\n--\n\nAdds one row. With several features x is a sequence."""
        row = cython.declare(Pair[MAX_WIDTH])
        if not self.settled:
            self._begin(t is not None)
        if type(x) is float and self.shape.inputs == 2 and not self.x_is_time:
            row[0] = exact(x)
        else:
            self.read_features(x, row)
        self.learn(row, y, w, t)

    def learn(self, row: Pairs, y: Any, w: Any, t: Any) -> cython.int:
        """Completes a row whose features have been read, and takes it if it counts."""
        weight: Pair = exact(0)
        moment: Pair = exact(NAN)
        if type(y) is float and type(w) is float:
            row[self.shape.inputs - 1] = exact(y)
            weight = exact(w)
        elif read(y, row + self.shape.inputs - 1) or read(w, cython.address(weight)):
            raise KindError("y and the weight must be numbers, not times")
        if self.timed and t is not None:
            moment = self.read_time(t)
        elif self.timed:
            moment = row[self.times.index(True)] if self.x_is_time else self.as_time(row[self._time_column()])
        elif t is not None and not read(t, cython.address(moment)):
            moment.hi *= self.unit or 1e9
        verdict = judge(row, weight.hi, moment.hi if self.timed else 0, self.shape.inputs, self.most_x)
        if verdict == COUNTS:
            self.settled = True
            self.push(row, weight.hi, moment)
        elif verdict == MISSING:
            self.missing += 1
        elif verdict == REFUSED:
            raise refusal(row, weight.hi, self.shape.inputs, self.most_x)
        return self.raise_if_failed() if self.failed else 0

    def _time_column(self) -> int:
        if not (self.x_is_time or self.shape.inputs == 2 or self.spec.x_unit):
            raise UsageError("a duration needs the time of each row: give t=")
        return self.times.index(True) if self.x_is_time else int(self.spec.clock)

    def _features_of(self, columns: Any) -> list[Column]:
        if len(columns) != self.shape.inputs - 1:
            raise UsageError(f"expected {self.shape.inputs - 1} columns of x, not {len(columns)}")
        times = tuple([a.is_time or b for a, b in zip(columns, self.times, strict=True)])
        if times != self.times:
            self._expect(times)
        return [self._as_times(a) if b else a for a, b in zip(columns, self.times, strict=True)]

    def hold(self, batch: Batch) -> Rows:
        if not self.settled:
            self._begin(batch.t is not None)
        if batch.y.is_time or (batch.w and batch.w.is_time):
            raise KindError("y and the weight must be numbers, not times")
        x = self._features_of(batch.x)
        t = None
        if self.timed:
            t = self._as_times(batch.t or x[self._time_column()])
        elif batch.t and not self.x_is_time:
            t = self._as_times(batch.t, False)
        return Rows([*x, batch.y, batch.w, t], self.most_x, self.timed)

    def add(self, batch: Batch, skip_bad: bint = False) -> int:
        """Adds the rows in order, and tells how many bad ones it skipped."""
        rows: Rows = self.hold(batch)
        refused: Py_ssize_t = 0
        if not skip_bad:
            rows.check()
        for index in range(rows.size):
            refused += self.take(rows, index) == REFUSED
        self.raise_if_failed()
        return refused

    def _check_spread(self) -> None:
        if spread := vanishing_spread(self.current(), cython.address(self.shape)):
            raise SpreadError(spread)

    def _is_plain(self) -> bool:
        """Whether the fit is the least squares of the sums as they stand. Saved options can say otherwise."""
        if self.provenance is not UNKNOWN and self.provenance.needs_finishing:
            return False
        chosen = self.solving
        return chosen is PLAIN or (chosen.intercept and not chosen.ridge and chosen.method == "ols")

    def line_sums(self) -> Pairs:
        if not is_line(cython.address(self.shape)):
            raise NotALineError("this model is no straight line in one x; read fit().terms")
        return sums_of(self.current(), cython.address(self.shape))

    @property
    def slope(self) -> float:
        """NaN while undefined. With time as x, per second."""
        if not (self.solving is PLAIN and self.provenance is UNKNOWN) and not self._is_plain():
            return float(self._solved().slope)
        line: Line = line_of(self.line_sums())
        if line.slope.hi != line.slope.hi:
            self._check_spread()
        return rounded(scaled(line.slope, 1e9)) if self.x_is_time else line.slope.hi

    @property
    def intercept(self) -> float:
        """The fitted value where every x is zero; NaN while undefined."""
        if not (self.solving is PLAIN and self.provenance is UNKNOWN) and not self._is_plain():
            return float(self._solved().intercept)
        row = cython.declare(Pair[MAX_WIDTH])
        for j in range(self.shape.inputs):
            row[j] = exact(0)
        return self.estimate(row)

    def estimate(self, row: Pairs) -> double:
        record: Record = self.current()
        if is_line(cython.address(self.shape)):
            origin: Pairs = origin_of(record)
            return height(
                line_of(sums_of(record, cython.address(self.shape))), origin[0], origin[1], row[0]
            ).hi
        if self.factor is None:
            self.factor = new_factor(cython.address(self.shape))
            record = self.current()
        if self.factor.patience <= 0:
            self.factor.load(record, True)
        row[self.shape.inputs - 1] = exact(0)
        return (
            self.factor.predict(row).hi if self.factor.rank >= (2 if self.shape.inputs == 2 else 1) else NAN
        )

    def predict(self, x: Any) -> Any:
        """predict($self, x)\n--\n\nThe fitted value, or an array for many rows. NaN while undefined."""
        row = cython.declare(Pair[MAX_WIDTH])
        if (
            not self.settled
            or not ((self.solving is PLAIN and self.provenance is UNKNOWN) or self._is_plain())
            or (not isinstance(x, (float, int)) and self._is_many(x))
        ):
            return self._solved().predict(x)
        self.read_features(x, row)
        return self.estimate(row)

    @property
    def n(self) -> int:
        """The rows with a positive weight that the fit rests on."""
        return cython.cast(cython.longlong, self.current().n)
