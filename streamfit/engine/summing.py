"""The pass that every fit begins with: from a plan to the sums of all rows."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from streamfit.batch import Batch
from streamfit.engine.fills import FillWatch
from streamfit.engine.parts import Consumer
from streamfit.engine.passes import consume
from streamfit.engine.plan import Plan
from streamfit.formats.decoder import Tally
from streamfit.inference.fit import Fit
from streamfit.inference.fit_table import FitTable
from streamfit.models.accumulator import Accumulator
from streamfit.models.record_table import RecordTable
from streamfit.options.provenance import Provenance
from streamfit.options.reading import Reading
from streamfit.options.running import Running
from streamfit.options.solving import PLAIN, Solving
from streamfit.time import refuse_serial_days


class Summed(NamedTuple):
    model: Accumulator | RecordTable
    also: Any
    """The merged consumers that saw each batch in the same pass."""

    def fits(self) -> Fit | FitTable:
        model = self.model
        return model.fits(model.prototype.solving) if isinstance(model, RecordTable) else model.fit()


def blank_model(planned: Plan, degree: int = 1, solving: Solving = PLAIN) -> Accumulator:
    request = planned.request
    model = Accumulator(list(planned.x_names), degree, target=planned.y_name, time_unit=request.time_unit)
    model.solving, model.provenance = solving, Provenance(planned.by_names)
    model._expect(planned.times)
    model.fit()  # refuses a wrong option now, and not after the pass
    return model


def sum_rows(
    planned: Plan, blank: Accumulator, running: Running, also: Callable[[], Consumer] | None = None
) -> Summed:
    make = partial(_Sums, blank, len(planned.by_names), also)
    if running.is_remote:
        from streamfit.engine.cluster import connected, consume_on

        with nullcontext(running.client) if running.scheduler is None else connected(running.scheduler) as on:
            sums, tally = consume_on(on, planned, make, running.progress)
    else:
        sums, tally = consume(planned, make, running.threads, running.progress)
    if blank.solving.per and not planned.times[0]:
        refuse_serial_days(planned.x_names[0], *sums.fills.span(0))
    owner = sums.model
    if isinstance(owner, RecordTable):
        tally.messages += owner.drop_nameless()
        owner = owner.prototype
    hints = sums.fills.hints([*planned.x_names, planned.y_name])
    owner.provenance = replace(_provenance(planned, tally), hints=tuple(hints))
    return Summed(sums.model, sums.also)


def _provenance(planned: Plan, tally: Tally) -> Provenance:
    request = planned.request
    first_bad = [f"The first bad row: {tally.first_bad}"] if tally.first_bad else []
    cells = Reading(
        missing=request.missing,
        date_order=request.date_order or planned.readings[0].layout.date_order,
        time_unit=request.time_unit,
        timezone=request.timezone,
    )
    understood = (*planned.notes, *first_bad)
    return Provenance(planned.by_names, tally.bad, tally.messages + tally.totals, understood, request=cells)


class _Sums:
    """What one part adds its rows to."""

    def __init__(self, blank: Accumulator, key_width: int, also: Callable[[], Consumer] | None) -> None:
        self.model: Any = RecordTable(blank, key_width) if key_width else blank.blank()
        self.fills = FillWatch(len(blank.names) + 1)
        self.also = also() if also else None

    def add(self, batch: Batch) -> None:
        self.model.add(batch)
        self.fills.add(batch)
        if self.also is not None:
            self.also.add(batch)

    def merge(self, later: "_Sums") -> None:
        self.model.merge(later.model)
        self.fills.merge(later.fills)
        if self.also is not None and later.also is not None:
            self.also.merge(later.also)
