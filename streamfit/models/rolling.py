"""The fit after every row of arrays."""

import sys
from typing import Any

import numpy as np

from streamfit._kernel.models.rolling import trace
from streamfit._kernel.models.rolling_simd import sweep
from streamfit.batch import Floats
from streamfit.errors import RowError
from streamfit.limits import MAX_MAGNITUDE
from streamfit.models.accumulator import Accumulator
from streamfit.models.forgetting import Decay, Window
from streamfit.models.methods import Arrays, ModelBase, Rolling
from streamfit.options.base import require
from streamfit.threads import across_cores
from streamfit.time import Span

_LONGEST_SWEPT = 1 << 14  # a sweep keeps 2 kB for each row of the window
_NO_TRACE_LEFT = 2048  # half-lives after which the largest weighted square is below the smallest double


def model_for(window: "Span | None", half_life: "Span | None", **settings: Any) -> ModelBase:
    """A Window, a Decay or, with neither span, an Accumulator."""
    require(window is None or half_life is None, "give a window or a half-life, not both")
    if window is not None:
        return Window(window, **settings)
    return Accumulator(**settings) if half_life is None else Decay(half_life, **settings)


def rolling(
    xs: Any,
    ys: Any,
    window: "Span | None" = None,
    *,
    half_life: "Span | None" = None,
    w: Any = None,
    t: Any = None,
    time_unit: str | None = None,
    stats: bool = False,
) -> Rolling:
    """The line after each row: over a window, with a half-life or, with neither, over all rows so far.

    `stats` adds R², standard errors and each row's residual from the line before it.

    >>> rolling([0, 1, 2, 3], [0, 1, 4, 9], 2).slope
    array([nan,  1.,  3.,  5.])
    """
    prototype = model_for(window, half_life, time_unit=time_unit)
    arrays = Arrays(prototype.names, xs, ys, w, t)
    results = np.empty((6 if stats else 2, arrays.size))

    if isinstance(prototype, Window) and w is None and not stats and _sweep(prototype, arrays, results):
        return Rolling(*results)

    def run(model: ModelBase, start: int, stop: int) -> ModelBase:
        for batch in arrays.batches(start, stop):
            rows = model.hold(batch)
            try:
                trace(rows, None, [model], results[:, start : start + batch.size])
            except RowError as error:
                raise RowError(f"row {start + (error.row or 0)}: {error}") from None
            start += batch.size
        return model

    def run_stretch(start: int, stop: int) -> tuple[Any, int, int, ModelBase]:
        """Starts from a guess at what the model holds by then."""
        try:
            model = _warmed(prototype, arrays, start, stats)
            return _memory(model), start, stop, run(model, start, stop)
        except RowError:
            if not start:
                raise
            return None, start, stop, prototype

    (*_, model), *later = across_cores(run_stretch, arrays.size, _shortest_stretch(prototype))
    for guess, start, stop, next_model in later:
        is_right = guess is not None and np.array_equal(guess, _memory(model))
        model = next_model if is_right else run(model, start, stop)
    return Rolling(*results)


def _sweep(window: Window, arrays: Arrays, results: Floats) -> bool:
    """Solves many windows of rows side by side, if there are enough of them to fill the lanes."""
    span = int(window.span)
    if window.spec.timed or span > min(_LONGEST_SWEPT, arrays.size // 16):
        return False
    batch = arrays.batch(0, arrays.size)
    x, y = batch.x[0].values, batch.y.values
    counts = None

    def all_count(start: int, stop: int) -> bool:
        return all(max(-v[start:stop].min(), v[start:stop].max()) <= MAX_MAGNITUDE for v in (x, y))

    if not all(across_cores(all_count, batch.size, 1 << 18)):
        window.hold(batch).check()
        counts = np.isfinite(x) & np.isfinite(y)
        batch = batch.take(counts)
    lines = results[:, : batch.size]
    trace(window.hold(batch.take(slice(span - 1))), None, [window], lines[:, : span - 1])

    def solve(start: int, stop: int) -> None:
        rows = window.hold(batch.take(slice(start, stop + span - 1)))
        sweep(rows, span, 1e9 if window.times[0] else 1.0, *lines[:, start + span - 1 : stop + span - 1])

    if batch.size >= span:
        across_cores(solve, batch.size - span + 1, max(1 << 15, 16 * span))
    if counts is not None:  # a missing row repeats the line before it
        latest = np.cumsum(counts) - 1
        results[:] = np.where(latest < 0, np.nan, results.take(latest, axis=1))
    return True


def _shortest_stretch(model: ModelBase) -> int:
    """Rows can be shared among threads only where the earlier ones are forgotten for good."""
    if isinstance(model, Decay) and not model.spec.timed:
        return max(1 << 16, int(2 * _NO_TRACE_LEFT * model.span))
    return 1 << 16 if isinstance(model, Window) else sys.maxsize


def _warmed(prototype: ModelBase, arrays: Arrays, stop: int, stats: bool) -> ModelBase:
    """A model of the rows before `stop`, from far enough back that the first of them are forgotten."""
    is_window = isinstance(prototype, Window)
    reach = 1024 if is_window else int(1.1 * _NO_TRACE_LEFT * prototype.spec.span) + 1
    while True:
        model, start = prototype.blank(), max(0, stop - reach)
        for batch in arrays.batches(start, stop):
            model._trace(batch, stats)
        is_enough = (
            2 * (model.n + model.missing) < reach if is_window else model.n > _NO_TRACE_LEFT * model.spec.span
        )
        if start == 0 or is_enough:
            return model
        reach *= 4


def _memory(model: ModelBase) -> Any:
    """What a window holds. A Decay's guess needs no check."""
    return model._rows() if isinstance(model, Window) else ()
