"""Applies a saved fit to every row of files: from x to y or, for a file of unknowns, from y to x."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from streamfit.batch import Batch, Column, joined
from streamfit.commands.rolling_table import left_out
from streamfit.commands.saved_fit import SavedFit, usable
from streamfit.engine.passes import batches
from streamfit.engine.plan import Plan, plan
from streamfit.errors import DataError, UsageError
from streamfit.formats.choice import Choice
from streamfit.formats.columns import as_asked
from streamfit.formats.decoder import Tally
from streamfit.inference.fit import Fit
from streamfit.keys import Keys, Renumbering
from streamfit.options.reading import Reading
from streamfit.outputs import check_outputs
from streamfit.time import SECOND
from streamfit.views.answers import write_records
from streamfit.views.tables import key_columns, table_writer

_FEW_GROUPS = 16
_GATHERED_ROWS = 2**18


def predict_file(
    saved: SavedFit, files: Sequence[str], solve: str | None, output: str | None, as_json: bool, force: bool
) -> list[str]:
    """Writes a row for each row of the files. `solve` names the column of y. Returns notes for the user."""
    job = _Job(saved, files, solve)
    check_outputs([saved.path, *job.planned.inputs], force, predictions=output)
    tally = Tally()
    with nullcontext(write_records) if as_json else table_writer(output) as write:
        for batch in _gathered(batches(job.planned, tally, progress=True)):
            if batch.size:
                write(job.columns(batch))
        if not job.counts["rows"]:
            raise DataError("there are no rows" + ": --where keeps none" * bool(tally.filtered))
    return [*job.notes(), *left_out(tally, len(job.planned.readings) > 1)]


def _gathered(source: Iterator[Batch]) -> Iterator[Batch]:
    """Each group of a batch costs a call, so many groups get larger batches."""
    held: list[Batch] = []
    for batch in source:
        if held and (batch.keys is not held[0].keys or sum(one.size for one in held) >= _GATHERED_ROWS):
            yield joined(held)
            held = []
        if batch.codes is not None and len(batch.keys) > _FEW_GROUPS:
            held.append(joined([batch]))  # the decoder reuses its memory
        else:
            yield batch
    if held:
        yield joined(held)


class _Job:
    def __init__(self, saved: SavedFit, files: Sequence[str], solve: str | None) -> None:
        self._saved = saved
        self._groups = _Groups(saved)
        self.planned = planned = plan(files, self._request(solve))
        choices: list[Choice] = [reading.layout.choice for reading in planned.readings]
        if len({(one.outcome, bool(one.weight), *(pick.name for pick in one.texts)) for one in choices}) > 1:
            raise DataError("the files have different columns: predict each by itself, or give --bare")
        self._choice = choices[0]
        self._solves = bool(solve) or self._choice.outcome == "no x"
        self._unknown = saved.unknown if self._solves else ""
        if not self._solves:
            _check_times(planned, saved.shape)
        self.counts: Counter[str] = Counter()
        self._new_level = ""

    def _request(self, solve: str | None) -> Reading:
        saved, groups = self._saved, self._groups
        request, design = saved.request, saved.shape.design
        wanted = [*map(as_asked, design.numbers), *(f"C({as_asked(name)})" for name in design.factors)]
        x, by = request.x or tuple(wanted), request.by or tuple(map(as_asked, groups.names))
        factors = sum(text.startswith("C(") for text in x)
        if (len(x), factors, len(by)) != (len(wanted), len(design.factors), len(groups.names)):
            options = [*(f"-x {name}" for name in wanted), *(f"--by {name}" for name in groups.names)]
            raise UsageError(f"this fit reads the columns {' '.join(options)}: name as many")
        if len(request.y) > 1:
            raise UsageError("predict takes one y at a time")
        y = (solve,) if solve else request.y or (as_asked(groups.target),)
        if solve and saved.columns_in(groups.target) == [solve]:
            y = (groups.target,)
        weight = saved.weight if isinstance(saved.weight, str) else None
        may_lack = ("weight",) if solve else ("weight", "y", *["x"] * (len(wanted) == 1 and not request.x))
        request = replace(request, x=y if solve else x, y=y, by=by, weight=weight, may_lack=may_lack)
        return replace(request, time_unit=None) if solve else request

    def columns(self, batch: Batch) -> dict[str, Any]:
        saved, choice = self._saved, self._choice
        has_y = choice.outcome != "no y"
        x = {} if self._solves else {pick.name: one for pick, one in zip(choice.x, batch.x, strict=True)}
        given: dict[str, Any] = x | ({choice.y.name: batch.y} if has_y else {})
        if choice.weight and not choice.weight.term:
            given[choice.weight.name] = batch.w
        given |= {**key_columns(self.planned.by_names, batch), **batch.factors, **batch.labels}

        results: Any = None
        w = usable(batch.w) if batch.w else None
        for fit, rows in self._groups.of(batch):
            if self._solves:
                found = saved.solved(fit, batch.y.values[rows], None if w is None else w[rows])
            else:
                numbers = [column.take(rows) for column in batch.x]
                labels = [texts.take(rows) for texts in batch.factors.values()]
                known = dict(zip(fit.design.numbers, numbers, strict=True))
                found = saved.applied(fit, numbers, labels, known if w is None else w[rows])
            if isinstance(rows, slice):
                results = found
            else:
                results = np.full((4, batch.size), np.nan) if results is None else results
                results[:, rows] = found
        answer, low, high, outside = np.full((4, batch.size), np.nan) if results is None else results
        self._count(batch, answer, low, outside := outside == 1)

        added = {self._unknown or "prediction": answer, "low": low, "high": high}
        if self._solves and saved.shape.times[0]:
            added = {name: Column(values.round(3) * SECOND, None, True) for name, values in added.items()}
        if has_y and not self._solves:
            added["residual"] = batch.y.values - answer
        for name, column in (added | {"extrapolated": outside.view(np.int8)}).items():
            while name in given:
                name = f"fit_{name}"
            given[name] = column
        return given

    def _count(self, batch: Batch, answer: Any, low: Any, outside: Any) -> None:
        lacking, design = int(np.count_nonzero(np.isnan(answer))), self._saved.shape.design
        if lacking and batch.factors and (unknown := design.unknown([*batch.factors.values()])).any():
            self.counts["levels"] += int(np.count_nonzero(unknown))
            for (name, levels), texts in zip(design.levels, batch.factors.values(), strict=True):
                for row in np.flatnonzero(design._replace(levels=((name, levels),)).unknown([texts]))[:1]:
                    self._new_level = self._new_level or f"{name} = {texts.at(row)[:80]}"
        unsure = int(np.count_nonzero(np.isnan(low))) - lacking
        self.counts.update(
            rows=batch.size, outside=int(np.count_nonzero(outside)), lacking=lacking, unsure=unsure
        )

    def notes(self) -> list[str]:
        counts = self.counts
        counts["lacking"] -= counts["levels"]
        no_fit = ", or the group has no fit" * bool(self.planned.by_names)
        lines = {
            "outside": "Extrapolated {}: they lie outside the fitted range.",
            "levels": "No prediction for {}: the fit has not seen their level, such as "
            + self._new_level
            + ".",
            "lacking": f"No answer for {{}}: y is missing, or the fit does not reach it at one place{no_fit}."
            if self._solves
            else f"No prediction for {{}}: x is missing{no_fit}.",
            "unsure": "No interval for {}: their weight is not above 0, or the fit has too few rows.",
        }
        notes = [
            line.replace("{}", f"{counts[name]:,} of {counts['rows']:,} rows", 1)
            for name, line in lines.items()
            if counts[name]
        ]
        is_unasked = self._choice.outcome == "no x"
        return [*[f"The input has no {self._unknown}, so each row was solved for it."] * is_unasked, *notes]


class _Groups:
    """Finds the fit of each row."""

    def __init__(self, saved: SavedFit) -> None:
        self._table, self._fits = saved.result, dict[int, Fit]()
        self.names, self.target = list(saved.shape.group), saved.shape.target
        if isinstance(self._table, Fit):
            return
        self._rows = np.arange(len(self._table.figures))
        columns = self._table.group_keys.columns(self._rows)
        if self._table.subject.provenance.has_y_key:
            ys = np.array(columns.pop().strings())
            self.target = (*saved.request.y, ys[0] if len(set(ys)) == 1 else "")[0]
            self._rows, self.names = np.flatnonzero(ys == self.target), self.names[: len(columns)]
            if not len(self._rows):
                raise UsageError(f"say which fit to apply, with -y: one of {', '.join(dict.fromkeys(ys))}")
        if not columns:
            self._table = self._table.at(self._rows[0])
            return
        self._numbering = Renumbering(Keys(len(columns)))
        codes = self._numbering.keys.admit([texts.take(self._rows) for texts in columns])
        self._rows = self._rows[np.unique(codes, return_index=True)[1]]

    def of(self, batch: Batch) -> Iterator[tuple[Fit, Any]]:
        if isinstance(self._table, Fit):
            yield self._table, slice(None)
            return
        assert batch.codes is not None
        codes = self._numbering.codes(batch.keys, batch.codes)
        order = np.argsort(codes, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
            if (code := int(codes[rows[0]])) < len(self._rows):
                if code not in self._fits:
                    self._fits[code] = self._table.at(self._rows[code])
                yield self._fits[code], rows


def _check_times(planned: Plan, fit: Fit) -> None:
    for name, was_time, is_time in zip(planned.x_names, fit.times, planned.times, strict=False):
        if is_time != was_time:
            kinds = ["plain numbers", "times"][:: 1 if is_time else -1]
            advice = ". If those are Unix times, give --time-unit" * was_time
            raise DataError(f"the fit was made on {kinds[0]}, but column {name!r} holds {kinds[1]}{advice}")
