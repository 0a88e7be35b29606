"""The fit after every row: of batches as they come, or of whole arrays on all cores."""

import math
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamfit._kernel.models.rolling import Tracer
from streamfit._kernel.models.rolling_runs import fade, slide
from streamfit._kernel.models.rolling_simd import sweep
from streamfit.batch import NOTHING, Batch, Floats, joined
from streamfit.errors import RowError
from streamfit.frames import Columns, Framed
from streamfit.limits import MAX_MAGNITUDE
from streamfit.models.accumulator import Accumulator
from streamfit.models.forgetting import Decay, Window
from streamfit.models.methods import Arrays, ModelBase
from streamfit.models.record_table import check_group_count
from streamfit.options.base import require
from streamfit.threads import across_cores
from streamfit.time import SECOND, Span

if TYPE_CHECKING:
    import pandas

_LONGEST_SWEPT = 1 << 14  # a sweep keeps 2 kB for each row of the window
_NO_TRACE_LEFT = 2048  # half-lives after which the largest weighted square is below the smallest double


def model_for(window: "Span | None", half_life: "Span | None", **settings: Any) -> ModelBase:
    """A Window, a Decay or, with neither span, an Accumulator."""
    require(window is None or half_life is None, "give a window or a half-life, not both")
    if window is not None:
        return Window(window, **settings)
    return Accumulator(**settings) if half_life is None else Decay(half_life, **settings)


class _Rolling(NamedTuple):
    slope: Floats
    intercept: Floats
    r2: Floats | None = None
    slope_stderr: Floats | None = None
    intercept_stderr: Floats | None = None
    residual: Floats | None = None
    """y less its prediction from the rows before it."""


class Rolling(_Rolling, Framed):
    """The fit after each row; NaN while undefined. The last four are there only on request.

    With several x, `slope` and `slope_stderr` have a column for each of `names`.
    """

    names: Sequence[str] = ("x",)
    rate: Floats | None = None
    kept: Columns = NOTHING
    row_labels: Any = None
    """The index of the pandas input."""

    @classmethod
    def of(cls, results: Floats, names: Sequence[str]) -> "Rolling":
        """From rows of results, as a `Roller` gives them."""
        count = len(names)

        def slopes(first: int) -> Any:
            return results[first] if count == 1 else results[first : first + count].T

        more = () if len(results) == count + 1 else (results[count + 1], slopes(count + 2), *results[-2:])
        made = cls(slopes(0), results[count], *more)
        made.names = names
        return made

    def _columns(self) -> Columns:
        columns: dict[str, Any] = {}
        fields = {"slope": self.slope, "intercept": self.intercept, "rate": self.rate} | self._asdict()
        for field, values in fields.items():
            if values is not None and values.ndim == 2:
                columns |= {f"{field}_{name}": values[:, place] for place, name in enumerate(self.names)}
            elif values is not None:
                columns[field] = values
        given: dict[str, Any] = {}
        for name, column in self.kept.items():
            while name in columns or name in given:
                name += "_input"
            given[name] = column
        return given | columns

    def to_pandas(self) -> "pandas.DataFrame":
        frame = super().to_pandas()
        return frame if self.row_labels is None else frame.set_axis(self.row_labels)


class Roller:
    """Takes batches in order, and gives rows of results with a column for each of their rows."""

    def __init__(self, prototype: ModelBase, stats: bool = False, min_rows: int = 0) -> None:
        self.prototype, self.stats, self.min_rows = prototype, stats, min_rows
        spec = prototype.spec
        self.span = spec.span
        self.is_window = isinstance(prototype, Window)
        self.is_plain = len(spec.names) == 1 and not stats
        self.height = (len(spec.names) + 1) * (1 + stats) + 2 * stats
        # A line needs two rows, so after so many without a reading a window of rows has lost it.
        self.patience = self.span - 2 if self.is_window else self.span or math.inf
        if self.is_window and not spec.timed:
            require(min_rows <= self.span, f"a window of {self.span:.0f} rows never holds {min_rows}")
        self.models: list[ModelBase] = []
        self.lags = np.zeros(0)
        self._tail: Batch | None = None

    def blank(self) -> "Roller":
        return Roller(self.prototype.blank(), self.stats, self.min_rows)

    def trace(self, batch: Batch, results: Floats | None = None) -> Floats:
        """Row by row. The codes of the groups have to stay the same from batch to batch."""
        results = np.empty((self.height, batch.size)) if results is None else results
        rows = self.prototype.hold(batch)
        codes = None if batch.codes is None else np.ascontiguousarray(batch.codes, np.int32)
        if (more := (1 if codes is None else int(codes.max(initial=0)) + 1) - len(self.models)) > 0:
            check_group_count(len(self.models) + more)
            self.models += [self.prototype._spawn() for _ in range(more)]
            self.lags = np.append(self.lags, np.zeros(more))
        tracer = Tracer(self.prototype, self.stats, self.min_rows, self.patience, self.is_window)
        tracer.trace(rows, codes, self.models, self.lags, results)
        return results

    def add(self, batch: Batch) -> Floats:
        """Like `trace`, but sweeps a short window of rows, with the end of the batch before."""
        if not (self.can_sweep(batch) and self.span <= 2048):
            return self.trace(batch)
        batch = Batch(batch.x, batch.y)
        both = batch if self._tail is None else joined([self._tail, batch])
        results = np.empty((2, both.size))
        counts = self.sweep(both, results, is_threaded=False)
        span = int(self.span)
        rows = np.arange(max(both.size - span, 0), both.size)
        if counts is not None:
            rows = np.union1d(np.flatnonzero(counts)[-span:], rows)
        self._tail = both.take(rows)
        return results[:, both.size - batch.size :]

    def can_sweep(self, batch: Batch) -> bool:
        is_simple = self.is_plain and batch.w is None and batch.codes is None
        return is_simple and self.is_window and not self.prototype.spec.timed

    def sweep(self, batch: Batch, results: Floats, is_threaded: bool = True) -> Any:
        """Solves many windows of rows side by side. Tells which rows count, unless all do."""
        window, span, counts = self.prototype, int(self.span), None
        x, y = batch.x[0].values, batch.y.values
        if not all(across_cores(lambda a, b: _all_count(x[a:b], y[a:b]), batch.size, 1 << 18)):
            window.hold(batch).check()
            counts = np.isfinite(x) & np.isfinite(y)
            batch = batch.take(counts)
        lines = results[:, : batch.size]
        self.blank().trace(batch.take(slice(span - 1)), lines[:, : span - 1])

        def solve(start: int, stop: int) -> None:
            rows = window.hold(batch.take(slice(start, stop + span - 1)))
            sweep(rows, span, self.unit, *lines[:, start + span - 1 : stop + span - 1])

        if batch.size >= span:
            across_cores(solve, batch.size - span + 1, max(1 << 15, 16 * span) if is_threaded else batch.size)
        if counts is not None:
            places = np.arange(len(counts))
            lags = places - np.maximum.accumulate(np.where(counts, places, -sys.maxsize // 2))
            is_fresh = lags <= max(self.patience, 0)
            results[:] = np.where(is_fresh, results.take(np.cumsum(counts) - 1, axis=1), np.nan)
        return counts

    @property
    def unit(self) -> float:
        return SECOND if self.prototype.times[0] else 1.0


def roll_arrays(roller: Roller, arrays: Arrays) -> Floats:
    results = np.empty((roller.height, arrays.size))
    first = arrays.batch(0, 1)
    roller.prototype.hold(first)
    if roller.can_sweep(first) and roller.span <= min(_LONGEST_SWEPT, arrays.size // 16):
        roller.sweep(arrays.batch(0, arrays.size)._replace(t=None), results)
    elif not (roller.is_plain and first.w is None and roller.min_rows <= 2 and _run(roller, arrays, results)):
        _trace_on_threads(roller, arrays, results)
    return results


def _run(roller: Roller, arrays: Arrays, results: Floats) -> bool:
    """By the loops for a duration or a half-life in rows, if no row is missing or out of order."""
    model, span = roller.prototype, roller.span
    if arrays.size < 256 or model.spec.timed != roller.is_window or span < 1:
        return False

    def slide_part(start: int, stop: int) -> bool:
        """A piece at a time, so that converted times stay in the cache."""
        reach = 256
        while start < stop:
            first, end = max(start - reach, 0), min(start + max(1 << 16, 4 * reach), stop)
            batch = arrays.batch(first, end)
            t = model._as_times(batch.t or batch.x[0])
            if not _all_count(batch.x[0].values, batch.y.values, t.values):
                return False
            if first and t.values[start - first] - t.values[0] < 1.01 * span + 1024:
                reach *= 4
                continue
            is_sorted = not np.any(t.values[1:] < t.values[:-1])
            rows = model.hold(batch._replace(t=t))
            if not (is_sorted and slide(rows, start - first, span, roller.unit, *results[:, start:end])):
                return False
            start = end
        return True

    def fade_part(start: int, stop: int) -> bool:
        first = max(start - int(_NO_TRACE_LEFT * span), 0)
        batch = arrays.batch(first, stop)
        if is_whole := _all_count(batch.x[0].values, batch.y.values):
            fade(model.hold(batch), start - first, span, roller.unit, *results[:, start:stop])
        return is_whole

    return all(
        across_cores(slide_part if roller.is_window else fade_part, arrays.size, _least_stretch(roller))
    )


def _trace_on_threads(blank: Roller, arrays: Arrays, results: Floats) -> None:
    def run(roller: Roller, start: int, stop: int) -> Roller:
        for batch in arrays.batches(start, stop):
            try:
                roller.trace(batch, results[:, start : start + batch.size])
            except RowError as error:
                raise RowError(f"row {start + (error.row or 0)}: {error}") from None
            start += batch.size
        return roller

    def run_stretch(start: int, stop: int) -> tuple[Any, int, int, Roller]:
        """Starts from a guess at what the model holds by then."""
        try:
            roller = _warmed(blank, arrays, start)
            return _memory(roller), start, stop, run(roller, start, stop)
        except RowError:
            if not start:
                raise
            return None, start, stop, blank

    (*_, roller), *later = across_cores(run_stretch, arrays.size, _least_stretch(blank))
    for guess, start, stop, next_roller in later:
        is_right = guess is not None and np.array_equal(guess, _memory(roller))
        roller = next_roller if is_right else run(roller, start, stop)


def _least_stretch(roller: Roller) -> int:
    """Rows can be shared among threads only where the earlier ones are forgotten for good."""
    if isinstance(roller.prototype, Decay) and not roller.prototype.spec.timed:
        return max(1 << 16, int(2 * _NO_TRACE_LEFT * roller.span), roller.min_rows)
    return 1 << 16 if roller.is_window else sys.maxsize


def _warmed(blank: Roller, arrays: Arrays, stop: int) -> Roller:
    """After the rows before `stop`, from far enough back that the first of them are forgotten."""
    needed = max(_NO_TRACE_LEFT * blank.span, blank.min_rows)
    reach = 1024 if blank.is_window else int(1.1 * needed) + 1
    while True:
        roller, start = blank.blank(), max(0, stop - reach)
        for batch in arrays.batches(start, stop):
            roller.trace(batch)
        if start == 0:
            return roller
        (model,) = roller.models
        if 2 * (model.n + model.missing) < reach if blank.is_window else model.n > needed:
            return roller
        reach *= 4


def _memory(roller: Roller) -> Any:
    """What a window holds. A Decay's guess needs no check."""
    return [model._rows() for model in roller.models if isinstance(model, Window)]


def _all_count(*columns: Floats) -> bool:
    return all(max(-values.min(initial=0), values.max(initial=0)) <= MAX_MAGNITUDE for values in columns)
