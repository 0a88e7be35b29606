"""Applies a saved fit: at given x, backwards from given y, or to every row of a file."""

import dataclasses
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from streamfit.batch import Batch, Column, Floats
from streamfit.commands.show import fits_of
from streamfit.engine.passes import batches
from streamfit.engine.plan import plan
from streamfit.errors import DataError, UsageError
from streamfit.formats.columns import as_asked
from streamfit.formats.decoder import Tally
from streamfit.formats.detect.rules import infer_rule
from streamfit.formats.text.cells import CellReader
from streamfit.inference.crossing import crossing
from streamfit.inference.fit import Fit
from streamfit.inference.linear.deming import StraightLine
from streamfit.options.reading import Reading
from streamfit.storage import load
from streamfit.time import SECOND
from streamfit.views.answers import Answer, write_records


class Predictor:
    """A saved fit, and the way that its input was read."""

    def __init__(self, path: str, request: Reading, level: float | None, kind: str) -> None:
        self._path, self._kind = path, kind
        model = load(path)
        self._result = fits_of(model, level=level)
        self._known: dict[Any, Fit] = {}
        self._first = next(self.fits(), None)
        if self._first is None:
            raise DataError(f"{path} holds no rows")
        if isinstance(self._result, Fit) and math.isnan(self._result.mse):
            raise DataError(f"the fit in {path} is undefined: {self._result.status}")
        self._shape: Fit = self._first
        self._request = dataclasses.replace(request, **model.provenance.request.chosen() | request.chosen())

    def fits(self) -> Iterator[Fit]:
        result = self._result
        return iter([result]) if isinstance(result, Fit) else map(result.at, result.order.tolist())

    def at(self, texts: Sequence[str]) -> Iterator[Answer]:
        points = [self._point(text) for text in texts]
        for fit in self.fits():
            for x in points:
                y, low, high, outside = (values[0] for values in self._applied(fit, x))
                yield Answer(
                    fit, tuple(float(_seconds(column)[0]) for column in x), y, low, high, bool(outside)
                )

    def solve(self, texts: Sequence[str]) -> Iterator[Answer]:
        targets = [float(self._cell(text, self._shape.target, False).values[0]) for text in texts]
        for fit in self.fits():
            for y in targets:
                x, low, high = crossing(fit, y, self._kind)
                least, most = fit.ranges[0]
                yield Answer(fit, (x,), y, low, high, bool(x < least or x > most), is_backwards=True)

    def write(self, files: Sequence[str], output: str | None, as_json: bool) -> list[str]:
        """Writes a row for each row of the files. Returns what the user should be told."""
        from streamfit.views.tables import key_columns, table_writer

        planned = plan(files, self._file_request(), y_optional=True)
        planned.check_output(output)
        if output and os.path.exists(output) and os.path.samefile(output, self._path):
            raise UsageError(f"{output} is the saved fit: write to another file")
        choices = [reading.layout.choice for reading in planned.readings]
        kept = {(one.y in one.x, *(pick.name for pick in one.texts)) for one in choices}
        if len(kept) > 1:
            raise DataError("the files have different columns: predict each by itself, or give --bare")
        for name, was_time, is_time in zip(planned.x_names, self._shape.times, planned.times, strict=True):
            if is_time != was_time:
                kinds = ["plain numbers", "times"][:: 1 if is_time else -1]
                advice = ". If those are Unix times, give --time-unit" * was_time
                raise DataError(
                    f"the fit was made on {kinds[0]}, but column {name!r} holds {kinds[1]}{advice}"
                )

        has_y = planned.y_name not in planned.x_names
        taken = {*planned.x_names, planned.y_name, *(pick.name for pick in choices[0].texts)}
        tally = Tally()
        rows = outside = unknown = 0
        with nullcontext(write_records) if as_json else table_writer(output) as write:
            for batch in batches(planned, tally, progress=True):
                added = self._added(batch)
                if not has_y:
                    del added["residual"]
                given = dict(
                    zip([*planned.x_names, *[planned.y_name] * has_y], [*batch.x, batch.y], strict=False)
                )
                write(
                    given
                    | key_columns(planned.by_names, batch)
                    | dict(batch.labels)
                    | {_free(k, taken): v for k, v in added.items()}
                )
                rows += batch.size
                outside += int(np.count_nonzero(added["extrapolated"]))
                unknown += int(np.count_nonzero(np.isnan(added["prediction"])))
        return [
            *[f"Extrapolated {outside:,} of {rows:,} rows: they lie outside the fitted range."]
            * bool(outside),
            *[f"No prediction for {unknown:,} of {rows:,} rows: x is missing, or the group has no fit."]
            * bool(unknown),
            *[f"Skipped {tally.bad:,} bad row{'s' * (tally.bad > 1)}."] * bool(tally.bad),
        ]

    def _file_request(self) -> Reading:
        request, fit = self._request, self._shape
        x = request.x or tuple(map(as_asked, fit.names))
        by = request.by or tuple(map(as_asked, fit.group))
        if len(x) != len(fit.names) or len(by) != len(fit.group) or request.weight:
            wanted = [*(f"-x {name}" for name in fit.names), *(f"--by {name}" for name in fit.group)]
            raise UsageError(f"this fit reads the columns {' '.join(wanted)}: name as many, and no --weight")
        return dataclasses.replace(request, x=x, y=request.y or (as_asked(fit.target),), by=by)

    def _added(self, batch: Batch) -> dict[str, Any]:
        results = np.full((4, batch.size), np.nan)
        for fit, rows in self._groups(batch):
            results[:, rows] = self._applied(fit, [column.take(rows) for column in batch.x])
        prediction, low, high, outside = results
        return {
            "prediction": prediction,
            "low": low,
            "high": high,
            "residual": batch.y.values - prediction,
            "extrapolated": (outside == 1).astype(np.int8),
        }

    def _groups(self, batch: Batch) -> Iterator[tuple[Fit, Any]]:
        if isinstance(self._result, Fit):
            yield self._result, slice(None)
            return
        assert batch.codes is not None
        used, codes = np.unique(batch.codes, return_inverse=True)
        keys: list[Any] = [batch.keys[code] for code in used.tolist()]
        places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
        groups = np.array([places[key] for key in keys], np.intp)[codes]
        runs = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
        for key, rows in zip(places, runs, strict=False):
            if key not in self._known and key in self._result:
                self._known[key] = self._result[key]
            if key in self._known:
                yield self._known[key], rows

    def _point(self, text: str) -> list[Column]:
        names = self._shape.names
        cells = [text] if len(names) == 1 else text.split(";" if ";" in text else ",")
        if len(cells) != len(names):
            raise UsageError(f"--at needs a value for each of {', '.join(names)}, with commas between them")
        return [self._cell(*each) for each in zip(cells, names, self._shape.times, strict=True)]

    def _cell(self, text: str, name: str, is_time: bool) -> Column:
        """A value as the user typed it, read as it would be in a file."""
        request = dataclasses.replace(
            self._request, missing=(), time_unit=self._request.time_unit or "s" * is_time or None
        )
        refusal = UsageError(
            f"{name} must be {'a date or a Unix time' if is_time else 'a number'}, not {text!r}"
        )
        column, _ = CellReader(infer_rule([text], request, name, clock=is_time)).read([text])
        if not np.isfinite(column.values[0]) or column.is_time != is_time:
            raise refusal
        return column

    def _applied(self, fit: Fit, x: Sequence[Column]) -> tuple[Floats, Floats, Floats, Any]:
        outside = np.zeros(len(x[0].values), bool)
        for column, (least, most) in zip(x, fit.ranges, strict=False):
            values = _seconds(column)
            outside |= (values < least) | (values > most)
        prediction = fit.predict(list(x))
        if fit.centre is None:
            return prediction, *fit.interval(list(x), kind=self._kind), outside
        # A line's interval follows from its centre, at a fraction of the cost of a solve for each row.
        level = StraightLine(fit.centre._replace(y=0.0), 0.0, fit.terms[-1].stderr ** 2)
        _, reach = fit.refitted(surface=level).interval(list(x), kind=self._kind)
        return prediction, prediction - reach, prediction + reach, outside


def _seconds(column: Column) -> Floats:
    return column.values / SECOND if column.is_time else column.values


def _free(name: str, taken: set[str]) -> str:
    while name in taken:
        name = f"fit_{name}"
    return name
