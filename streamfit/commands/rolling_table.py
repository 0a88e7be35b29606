"""The fit after every row of files or a frame: written as it goes, or gathered into arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamfit._kernel.columns.min_max import extremes
from streamfit.arrays import as_column
from streamfit.batch import Batch, Column, Floats
from streamfit.engine.passes import batches
from streamfit.engine.plan import plan
from streamfit.errors import DataError, RowError, UsageError
from streamfit.formats.choice import Choice
from streamfit.formats.decoder import Tally
from streamfit.keys import Keys, Renumbering
from streamfit.models.rolling import Roller, Rolling, model_for
from streamfit.options.base import require, share_out
from streamfit.options.reading import Reading
from streamfit.options.rolling import Tracing
from streamfit.options.solving import Solving
from streamfit.options.watching import Forgetting
from streamfit.outputs import check_outputs
from streamfit.texts import Texts
from streamfit.time import (
    NANOSECONDS,
    SECOND,
    SECONDS_PER,
    is_clock_name,
    is_unix_time,
    parse_span,
    settle_unit,
    unit_in_name,
)
from streamfit.views.tables import key_columns, table_writer


def write_rolling(
    files: Sequence[str], *, output: str | None, force: bool = False, **options: Any
) -> list[str]:
    """With neither `window` nor `half_life` the fit expands. Returns notes on the input."""
    job = _Job(files, options)
    planned = job.planned
    check_outputs(planned.inputs, force, rolling=output)
    with table_writer(output) as write:
        # A bar would be drawn through rows that go to the same terminal.
        for batch, results in job.run(progress=output not in (None, "-")):
            lines = job.finished(results)
            given = [*key_columns(planned.by_names, batch).items(), *batch.labels.items()]
            columns: dict[str, Any] = dict(given)
            if batch.t:
                columns[job.choice.named[-1][1].name] = batch.t
            lines.kept = columns | dict(
                zip((*planned.x_names, planned.y_name), (*batch.x, batch.y), strict=True)
            )
            write(lines._columns())
        if not job.rows:
            raise DataError("there are no rows to fit" + ": --where keeps none" * bool(job.tally.filtered))
    return job.notes()


def roll_table(source: Any, **options: Any) -> Rolling:
    """A row of a table that is bad or filtered out keeps its place, with no fit."""
    job = _Job(source, options)
    found = [(results, batch.positions, _copied(batch.labels)) for batch, results in job.run()]
    results = np.concatenate([np.empty((job.roller.height, 0)), *(one[0] for one in found)], axis=1)
    rows = np.arange(job.rows)
    if not job.planned.inputs and job.rows < job.tally.lines:
        rows = np.full(job.tally.lines, -1)
        rows[np.concatenate([np.empty(0, np.intp), *(one[1] for one in found)])] = np.arange(job.rows)
        results = np.append(results, np.full((len(results), 1), np.nan), axis=1)[:, rows]
    lines = job.finished(results)
    kept = ((name, [one[2][name] for one in found]) for name, _ in job.choice.labels)
    lines.kept = {name: Texts.joined([*pieces, Texts.of([""])]).take(rows) for name, pieces in kept}
    lines.row_labels = source.index if hasattr(source, "iloc") else None
    return lines


def _copied(labels: Any) -> dict[str, Texts]:
    return {name: Texts.joined([texts]) for name, texts in labels.items()}


class _Job:
    def __init__(self, source: Any, options: dict[str, Any]) -> None:
        request, forgetting, solving, tracing = share_out(options, Reading, Forgetting, Solving, Tracing)
        require(set(solving.chosen()) <= {"per"}, "rolling fits by plain least squares, with an intercept")
        span = forgetting.half_life if forgetting.window is None else forgetting.window
        self._is_timed, self._per = span is not None and parse_span(span)[1], solving.per
        keep = tuple((name, name) for name in tracing.keep)
        self.planned = planned = plan(source, replace(request, labels=keep, needs_time=self._is_timed))
        self.choice: Choice = planned.readings[0].layout.choice
        require(not self.choice.more_y, "rolling fits one y at a time")
        require(not self.choice.factors, "rolling has no C() terms; --by gives each level its own fit")
        model = model_for(forgetting.window, forgetting.half_life, features=list(planned.x_names))
        self.roller = Roller(model, tracing.stats, tracing.min_rows)
        self.tally, self.rows = Tally(), 0
        self._clock: tuple[int, str | None] | None = None

    def run(self, progress: bool = False) -> Iterator[tuple[Batch, Floats]]:
        groups = Renumbering(Keys(len(self.planned.by_names) or 1))
        for batch in batches(self.planned, self.tally, progress):
            if not batch.size:
                continue
            t = batch.t
            if self._per or (self._is_timed and not t):
                self._clock = self._clock or self._find_clock(
                    batch, is_needed_for_span=self._is_timed and not t
                )
                place, unit = self._clock or (0, "s")
                t = t or (as_column(batch.x[place], unit) if self._is_timed else None)
            codes = None if batch.codes is None else groups.codes(batch.keys, batch.codes)
            try:
                yield batch, self.roller.add(Batch(batch.x, batch.y, batch.w, t, codes))
            except RowError as error:
                raise DataError(f"at reading {self.rows + (error.row or 0) + 1:,}: {error}") from error
            self.rows += batch.size

    def _find_clock(self, batch: Batch, is_needed_for_span: bool) -> tuple[int, str | None] | None:
        """Which x is the time, and its unit if it is plain numbers. None while there are no numbers."""
        names, units, request = self.planned.x_names, self.planned.x_units, self.planned.request
        if True in self.planned.times:
            return self.planned.times.index(True), None
        ranges = [_range(column) for column in batch.x]
        if any(low > high for low, high in ranges):
            return None
        is_given = request.time_unit and not request.time
        for place, (name, unit, (low, high)) in enumerate(zip(names, units, ranges, strict=True)):
            # A unit in a name, as in `latency (ms)`, is enough for a rate but makes no clock.
            is_stopwatch = unit and unit != unit_in_name(name)
            is_clock = (
                (is_given and not place) or is_stopwatch or is_clock_name(name) or is_unix_time(low, high)
            )
            if is_clock or (unit and not is_needed_for_span):
                return place, settle_unit(name, unit, low, high)
        if is_needed_for_span and units[0]:
            raise UsageError(
                f"a duration needs a clock, and {names[0]!r} may not be one: name the column that holds the "
                f"time with --time, or confirm it with --time-unit {units[0]}"
            )
        return 0, settle_unit(names[0], None, *ranges[0])

    def finished(self, results: Floats) -> Rolling:
        lines = Rolling.of(results, self.planned.x_names)
        if self._per:
            place, unit = self._clock or (0, None)
            lines.rate = results[place] * (SECONDS_PER[self._per] * SECOND / NANOSECONDS[unit or "s"])
        return lines

    def notes(self) -> list[str]:
        tally, is_guessed = self.tally, self.choice.named and not self.planned.request.time
        return [
            *self.planned.notes,
            *[f"The time of each row is {pick.name!r}." for _, pick in self.choice.named if is_guessed],
            *left_out(tally, len(self.planned.readings) > 1),
        ]


def left_out(tally: Tally, with_files: bool) -> list[str]:
    return [
        *[f"Filtered out {tally.filtered:,} row{'s' * (tally.filtered > 1)}."] * bool(tally.filtered),
        *[f"Skipped {tally.bad:,} bad row{'s' * (tally.bad > 1)}."] * bool(tally.bad),
        *tally.notes(with_files),
    ]


def _range(column: Column) -> tuple[float, float]:
    low, high = extremes(column.values[np.isfinite(column.values)])
    return low, high
