"""Applies a saved fit to values that the user typed: at given x, or backwards from given y."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamfit.batch import Column
from streamfit.commands.saved_fit import SavedFit, seconds
from streamfit.errors import UsageError
from streamfit.formats.columns import fold
from streamfit.formats.detect.rules import infer_rule
from streamfit.formats.detect.separators import kind_of
from streamfit.formats.prepare import spelled
from streamfit.formats.text.cells import CellReader
from streamfit.inference.crossing import crossing
from streamfit.texts import Texts
from streamfit.time import unix_unit
from streamfit.views.answers import Answer, Moment


def predict_at(saved: SavedFit, texts: Sequence[str]) -> Iterator[Answer]:
    design = saved.shape.design
    points = []
    for text in texts:
        typed = _Typed(saved, _cells(text, saved.columns_in(*saved.shape.inputs)))
        x = [typed.number(*each) for each in zip(design.numbers, saved.shape.times, strict=False)]
        labels = [typed.label(name) for name in design.factors]
        for (name, levels), label in zip(design.levels, labels, strict=True):
            if design._replace(levels=((name, levels),)).unknown([label])[0]:
                listed = ", ".join(levels[:20]) + ", ..." * (len(levels) > 20)
                raise UsageError(f"the fit has not seen {name} = {label.at(0)}. Its levels are {listed}")
        points.append((x, labels, typed))
    for fit in saved.fits():
        for x, labels, typed in points:
            y, low, high, outside = (values[0] for values in saved.applied(fit, x, labels, typed.read))
            yield Answer(fit, typed.shown(), (fit.target, y), low, high, bool(outside))


def solve_for(saved: SavedFit, texts: Sequence[str]) -> Iterator[Answer]:
    unknown = saved.unknown
    for fit in saved.fits():
        # A y of several columns, such as a/b, is given as a whole.
        (name, *others) = saved.columns_in(fit.target)
        for text in texts:
            typed = _Typed(saved, {fit.target if others else name: text})
            y = typed.number(fit.target, False).values
            x, low, high, outside = (values[0] for values in saved.solved(fit, y))
            if math.isnan(x):
                crossing(fit, float(y[0]), "mean")  # raises if that is because there are several
            found = {unknown: Moment(x) if fit.times[0] else x}
            yield Answer(fit, found, typed.shown().popitem(), low, high, bool(outside), is_backwards=True)


def _cells(text: str, names: Sequence[str]) -> dict[str, str]:
    """Values in the order of the names, or each after its name and an equals sign."""
    cells = [text] if len(names) == 1 else text.split(";" if ";" in text else ",")
    by_name = {
        fold(name): value for name, is_named, value in (cell.partition("=") for cell in cells) if is_named
    }
    if len(cells) == len(names) and set(by_name) == set(map(fold, names)):
        cells = [by_name[fold(name)] for name in names]
    elif len(cells) != len(names) or set(by_name) & set(map(fold, names)):
        raise UsageError(f"--at needs a value for each of {', '.join(names)}, with commas between them")
    return {name: cell.strip() for name, cell in zip(names, cells, strict=True)}


class _Typed:
    """One row as the user typed it, read as it would be in a file."""

    def __init__(self, saved: SavedFit, cells: dict[str, str]) -> None:
        self._saved, self._cells = saved, cells
        self.read: dict[str, Column] = {}

    def number(self, name: str, is_time: bool | None = None) -> Column:
        term = None if name in self._cells else self._saved.term(name, self._kinds())
        if term is None:
            return self._cell(name, is_time)
        reads = zip(term.names, term.reads_text, strict=True)
        column = term.column([self.label(raw) if is_text else self._cell(raw) for raw, is_text in reads])
        if not np.isfinite(column.values[0]):
            given = ", ".join(f"{raw} = {self._text(raw)}" for raw in term.names)
            raise UsageError(f"{name} has no value at {given}")
        return column

    def label(self, name: str) -> Texts:
        return spelled(self.number(name)) if self._saved.term(name) else Texts.of([self._text(name)])

    def shown(self) -> dict[str, Any]:
        read = {
            fold(name): (Moment if one.is_time else float)(seconds(one)[0]) for name, one in self.read.items()
        }
        return {name: read.get(fold(name), text) for name, text in self._cells.items()}

    def _kinds(self) -> dict[str, str]:
        return {name: kind_of(text) for name, text in self._cells.items()}

    def _text(self, name: str) -> str:
        return next(text for key, text in self._cells.items() if fold(key) == fold(name))

    def _cell(self, name: str, is_time: bool | None = None) -> Column:
        text, request = self._text(name), self._saved.request
        unit = (unix_unit(request.time_unit) or "s") if is_time else None
        request = dataclasses.replace(request, missing=(), time_unit=unit)
        column, _ = CellReader(infer_rule([text], request, name, clock=bool(is_time))).read([text])
        if not np.isfinite(column.values[0]) or is_time not in (None, column.is_time):
            raise UsageError(
                f"{name} must be {'a date or a Unix time' if is_time else 'a number'}, not {text!r}"
            )
        self.read[name] = column
        return column
