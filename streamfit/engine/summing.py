"""The pass that every fit begins with: from a plan to the sums of all rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamfit._kernel.columns.min_max import extremes
from streamfit._kernel.models.ranges import ranges_of
from streamfit.batch import Batch, Column, Floats
from streamfit.engine.fills import FillWatch
from streamfit.engine.parts import Consumer
from streamfit.engine.plan import Plan
from streamfit.engine.reader import CLUSTER, Reader
from streamfit.formats.decoder import Tally
from streamfit.inference.design import design_of, indicators, level_term, levels_in, placed
from streamfit.inference.misfit import Glimpse
from streamfit.inference.season import season_names
from streamfit.keys import Keys
from streamfit.models.accumulator import Accumulator
from streamfit.models.finishing import owner_of, with_levels
from streamfit.models.record_table import RecordTable
from streamfit.options.base import require
from streamfit.options.modelling import Modelling
from streamfit.options.provenance import Provenance
from streamfit.options.reading import Reading
from streamfit.options.solving import PLAIN, Solving
from streamfit.options.spec import Spec
from streamfit.texts import Texts
from streamfit.time import (
    SECOND,
    UNIX_UNITS,
    is_clock_name,
    is_unix_time,
    settle_unit,
    unit_in_name,
    unix_unit,
)

_LINE = Modelling()
_MOST_POWERS = 3  # beside other terms they are powers about zero, which cancel
_CELLS_AT_ONCE = 1 << 20


class Summed(NamedTuple):
    model: Accumulator | RecordTable
    """With several y, a table whose last key says which."""
    also: Any
    """The merged consumers that saw each batch in the same pass."""
    glimpse: Glimpse


def blank_model(planned: Plan, modelling: Modelling = _LINE, solving: Solving = PLAIN) -> Accumulator:
    """With `absorb`, that column has to be the last of the plan's groups."""
    choice, x = planned.readings[0].layout.choice, planned.x_names
    for pick in choice.factors:
        require(
            not any(pick.positions == group.positions for group in choice.by),
            f"C({pick.name}) does not go with --by or --absorb of the same column",
        )
    levels = tuple({pick.name: ("",) for pick in choice.factors}.items())
    clock, unit = _clock(planned, bool(solving.per or modelling.season))
    if modelling.season and not any(planned.times):
        is_apart = planned.request.time is not None and not unit
        require(x and not is_apart, "--season adds a cycle to a trend, so it needs the time as an x")
        unit = unit or "s"  # until the pass has shown its size
    require(
        x or planned.request.time or solving.se != "serial", "--se serial needs an x of numbers, or --time"
    )
    made = [*season_names(modelling.season), *(level_term(name, "") for name, _ in levels)]
    degree = modelling.degree
    if made and degree > 1:
        require(len(x) == 1, "a polynomial takes one x")
        require(degree <= _MOST_POWERS, f"with --season or C(), the degree is at most {_MOST_POWERS}")
        made, degree = [*(f"{x[0]}^{power}" for power in range(2, degree + 1)), *made], 1
    time_unit = (
        unix_unit(planned.request.time_unit) if planned.times[:1] == (True,) or planned.request.time else None
    )
    model = Accumulator.__new__(Accumulator)
    target = "y" if choice.has_many_y else planned.y_name
    model._configure(Spec((*x, *made), degree, target, time_unit, x_unit=unit, clock=clock))
    model._expect((*planned.times, *[False] * len(made)))
    model.solving = solving
    model.fit()  # refuses a wrong option now, and not after the pass
    model.provenance = Provenance(
        (*planned.by_names, *["y"] * choice.has_many_y),
        levels=levels,
        season=modelling.season,
        absorbed=modelling.absorb is not None,
        has_y_key=choice.has_many_y,
    )
    return model


def _clock(planned: Plan, is_needed: bool) -> tuple[int, str | None]:
    """The x of plain numbers that tells the time, and its unit. `latency (ms)` does only if one is needed."""
    if any(planned.times):
        return 0, None
    stated = list(enumerate(zip(planned.x_names, planned.x_units, strict=True)))
    is_given = planned.request.time_unit and not planned.request.time
    for place, (name, unit) in stated:
        if is_clock_name(name) or (unit and (is_given or unit != unit_in_name(name))):
            return place, unit or "s"
    return next(((place, unit) for place, (_, unit) in stated if unit and is_needed), (0, None))


def has_time(planned: Plan, spec: Spec) -> bool:
    return any(planned.times) or bool(spec.x_unit or planned.request.time)


def sum_rows(reader: Reader, blank: Accumulator, also: Callable[[], Consumer] | None = None) -> Summed:
    planned, ys = reader.plan, reader.y_names
    sums, tally = reader.read(partial(_Sums, blank, len(planned.by_names), len(ys), also))
    for model in sums.models if planned.by_names else ():
        nameless = model.drop_nameless()
    tally.messages += nameless if planned.by_names else 0
    tally.filtered += sums.weightless
    model = _stacked(sums.models, ys) if blank.provenance.has_y_key else sums.models[0]
    owner = owner_of(model)
    _confirm_clock(planned, blank, sums, owner)
    hints = tuple(sums.fills.hints([*planned.x_names, *ys]))
    owner.provenance = _recorded(replace(owner.provenance, hints=hints), planned, tally)
    return Summed(model, sums.also, sums.glimpse)


def _confirm_clock(planned: Plan, blank: Accumulator, sums: "_Sums", owner: Accumulator) -> None:
    """The range of all rows settles what was guessed of plain numbers before the pass, or in its parts."""
    spans, clock = list(map(sums.fills.span, range(len(planned.x_names)))), blank.spec.clock
    if not has_time(planned, blank.spec):
        dated = next((place for place, span in enumerate(spans) if _is_dated(np.array(span))), None)
        owner.spec = replace(owner.spec, x_unit=None if dated is None else "s", clock=dated or 0)
        if sums.guesses - {dated}:  # their blocks of time are of something else
            owner.solving = replace(blank.solving, se="classical")
    elif blank.provenance.season and not any(planned.times) and spans[clock][0] <= spans[clock][1]:
        settle_unit(planned.x_names[clock], planned.x_units[clock], *spans[clock])


def _stacked(models: list[Any], ys: tuple[str, ...]) -> RecordTable:
    if isinstance(models[0], Accumulator):
        keys = Keys(1)
        keys.number([Texts.of(ys)])
        return RecordTable.of(models[0], keys, models)
    for table, name in zip(models, ys, strict=True):
        groups, count = table.keys, len(table.keys)
        table.keys = Keys(groups.width + 1)
        table.keys.number([*groups.columns(np.arange(count)), Texts.coded([name], np.zeros(count, np.int32))])
        table.keys.types = [*groups.types, None]
    total: RecordTable = models.pop(0)
    while models:
        total.merge(models.pop(0))
    return total


def _recorded(provenance: Provenance, planned: Plan, tally: Tally) -> Provenance:
    request, choice = planned.request, planned.readings[0].layout.choice
    cells = Reading(
        missing=request.missing,
        date_order=request.date_order or planned.readings[0].layout.date_order,
        time_unit=request.time_unit,
        timezone=request.timezone,
        weight=choice.weight and choice.weight.name,
    )
    return replace(
        provenance,
        bad=tally.bad,
        messages=tally.passed_over,
        filtered=tally.filtered,
        understood=(*planned.notes, *tally.notes(len(planned.readings) > 1)),
        request=cells,
        other={"terms": choice.terms} if choice.terms else {},
    )


class _Sums:
    """What one part adds its rows to: a model for each y."""

    def __init__(
        self, blank: Accumulator, key_width: int, ys: int, also: Callable[[], Consumer] | None
    ) -> None:
        self._blank, self._key_width, self._ys = blank, key_width, ys
        self._start(blank)
        self._may_be_dated = blank.solving.se == "auto" and not (any(blank.times) or blank.spec.x_unit)
        self.guesses: set[int | None] = set()
        """Which x each part has taken for a Unix time."""
        self._design = design = design_of(blank.spec, blank.times, blank.provenance.levels)
        self.fills = FillWatch(len(design.numbers) + ys)
        self.glimpse = Glimpse()
        self._glimpses = not (key_width or design.levels or ys > 1) and (
            len(design.numbers) == 1 or design.clock is not None
        )
        self.weightless = 0
        self.also = also() if also else None

    def _start(self, blank: Accumulator) -> None:
        table = partial(RecordTable, blank, self._key_width, blocks=not blank.provenance.absorbed)
        self.models: list[Any] = [table() if self._key_width else blank.blank() for _ in range(self._ys)]

    def add(self, batch: Batch) -> None:
        if self._may_be_dated and batch.size and batch.t is None:
            self._guess_clock(batch)
        if CLUSTER in batch.labels:
            batch = _lacking(batch, np.diff(batch.labels[CLUSTER].offsets) == 0)
        if self.also is not None:
            self.also.add(batch)
        for piece in self._expanded(batch):
            for model, y in zip(self.models, piece.ys, strict=True):
                model.add(piece._replace(y=y))
            if piece.w and not piece.w.values.all():
                rows = piece.w.values == 0
                self.weightless += int(
                    np.isfinite([column.values[rows] for column in (*piece.x, piece.y)]).all(0).sum()
                )
        if self._glimpses:  # by now the rows are in the cache
            self.glimpse.add(batch)
        self.fills.add(batch, self._ranges(len(batch.x)))

    def merge(self, later: "_Sums") -> None:
        if self._may_be_dated and later.guesses:  # this part has had no rows
            self.models, later.models = later.models, self.models
            self._may_be_dated = later._may_be_dated
        self.guesses |= later.guesses
        self._meet(owner_of(later.models[0]).provenance.levels)
        later._meet(owner_of(self.models[0]).provenance.levels)
        for ours, theirs in zip(self.models, later.models, strict=True):
            ours.merge(theirs)
        self.fills.merge(later.fills)
        self.glimpse.merge(later.glimpse)
        self.weightless += later.weightless
        if self.also is not None and later.also is not None:
            self.also.merge(later.also)

    def _guess_clock(self, batch: Batch) -> None:
        """Nothing but its size may say that an x is a time, and that shows only in the rows."""
        self._may_be_dated = False
        guess = next((place for place, column in enumerate(batch.x) if _is_dated(column.values[:64])), None)
        self.guesses.add(guess)
        if guess is not None:
            self._start(_respecified(self._blank, x_unit="s", clock=guess))

    def _ranges(self, numbers: int) -> list[tuple[float, float]] | None:
        if not isinstance(self.models[0], Accumulator):
            return None
        each = list(map(ranges_of, self.models))
        spans = zip(*(ranges[:numbers] for ranges in each), strict=True)
        return [*((min(ends)[0], max(end for _, end in ends)) for ends in spans), *(own[-1] for own in each)]

    def _meet(self, levels: Any) -> None:
        if levels:
            self.models = [with_levels(model, levels) for model in self.models]

    def _expanded(self, batch: Batch) -> Iterator[Batch]:
        """With the model's columns as x, few enough rows at a time to stay small."""
        design = self._design
        if not (design.waves or design.levels):
            yield batch
            return
        found = [levels_in(texts) for texts in batch.factors.values()]
        self._meet(
            tuple((name, tuple(levels)) for name, (levels, _) in zip(design.factors, found, strict=True))
        )
        owner = owner_of(self.models[0])
        known = [
            {level: at for at, level in enumerate(levels) if level} for _, levels in owner.provenance.levels
        ]
        places = [(placed(*cells, own), max(len(own), 1)) for cells, own in zip(found, known, strict=True)]
        for rows, piece in batch.pieces(min(_CELLS_AT_ONCE // len(owner.names), 16_384)):
            levels = [column for codes, count in places for column in indicators(codes[rows], count)]
            yield piece._replace(x=[*design.numeric(piece.x), *levels])


def _is_dated(values: Floats) -> bool:
    """Whether these are Unix times in seconds or in a finer unit."""
    low, high = extremes(np.ascontiguousarray(values))
    return low <= high and any(
        is_unix_time(low * size / SECOND, high * size / SECOND) for size in UNIX_UNITS.values()
    )


def _respecified(blank: Accumulator, **changes: Any) -> Accumulator:
    model = Accumulator.__new__(Accumulator)
    model._configure(replace(blank.spec, **changes))
    model.solving, model.provenance = blank.solving, blank.provenance
    model._expect(blank.times)
    return model


def _lacking(batch: Batch, rows: Any) -> Batch:
    """Makes these rows missing."""
    if not rows.any():
        return batch
    y, *more_y = (Column(np.where(rows, np.nan, column.values), column.low) for column in batch.ys)
    return batch._replace(y=y, more_y=more_y)
