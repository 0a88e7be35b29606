"""A saved fit as `predict` uses it: the columns that it takes, its terms, and the weights of new rows."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from streamfit.batch import Column, Floats
from streamfit.commands.listing import fits_of
from streamfit.errors import DataError, UsageError
from streamfit.expressions.term import Term
from streamfit.expressions.translate import Operand, translate
from streamfit.formats.columns import find, fold
from streamfit.formats.text.zones import find_zone
from streamfit.inference.crossing import crossings
from streamfit.inference.fit import Fit
from streamfit.inference.linear.deming import StraightLine
from streamfit.options.reading import Reading
from streamfit.storage import load
from streamfit.texts import Texts
from streamfit.time import SECOND, unit_in_name, unix_unit

Values = Mapping[str, Column | Texts]


class SavedFit:
    def __init__(self, path: str, request: Reading, level: float | None, kind: str) -> None:
        self.path, self.kind = path, kind
        model = load(path)
        self.result = fits_of(model, level=level)
        first = next(self.fits(), None)
        if first is None:
            raise DataError(f"{path} holds no rows")
        if isinstance(self.result, Fit) and math.isnan(self.result.mse):
            raise DataError(f"the fit in {path} is undefined: {self.result.status}")
        if first.absorbed:
            raise UsageError(
                "a fit with --absorb has no intercepts to predict from: fit C(column) in its place"
            )
        self.shape: Fit = first
        self._terms: Mapping[str, list[str]] = model.provenance.other.get("terms", {})
        remembered = model.provenance.request.chosen() | {"where": None}
        self.request = dataclasses.replace(request, **remembered | request.chosen())
        # Sums from Python or from an older version do not say where their weights came from.
        weight = self.request.weight or ("weight" if abs(first.figures.mean_weight - 1) > 1e-9 else None)
        self.weight: str | float = weight if weight and kind == "prediction" else 1.0
        """Of a new row: a number, a column or an expression. The line itself needs none."""
        if request.weight:
            with suppress(ValueError):
                self.weight = float(self.weight)
        if isinstance(self.weight, float) and not 0 < self.weight < math.inf:
            raise UsageError(f"a weight must be above 0, not {self.weight:g}")

    def fits(self) -> Iterator[Fit]:
        result = self.result
        return iter([result]) if isinstance(result, Fit) else map(result.at, result.order.tolist())

    def columns_in(self, *names: str) -> list[str]:
        """The raw columns that these columns or terms need, each once."""
        found = [raw for name in names for raw in (self._terms[name][1:] if name in self._terms else [name])]
        return list({fold(raw): raw for raw in found}.values())

    def term(self, name: str, known: Mapping[str, str] | None = None) -> Term | None:
        """None for a plain column. `known` has the kind of each column that it may use."""
        if name not in self._terms:
            return None
        text, *raw = self._terms[name]
        return self._translated(text, {one: (known or {}).get(one, "") for one in raw})[0]

    def _translated(self, text: str, kinds: Mapping[str, str]) -> tuple[Term, tuple[str, ...]]:
        def look_up(name: str) -> Operand:
            found = list(kinds)[find(name, list(kinds)).positions[0]]
            return Operand(found, kinds[found], unix_unit(self.request.time_unit or unit_in_name(found)))

        zone = self.request.timezone
        return translate(text, "expression", look_up, find_zone(zone) if zone else None)

    def weights(self, values: Mapping[str, Column]) -> Any:
        """Those of new rows, where they follow from these columns."""
        if isinstance(self.weight, float):
            return self.weight
        try:
            text = f"`{self.weight}`" if self.weight in values else self.weight
            term, names = self._translated(text, dict.fromkeys(values, "number"))
        except UsageError:
            raise self.weight_wanted() from None
        if any(term.reads_text):
            raise self.weight_wanted()
        return usable(term.column([values[name] for name in names]))

    def weight_wanted(self) -> UsageError:
        was = f", which was {self.request.weight!r} in the fit" * bool(self.request.weight)
        return UsageError(
            f"the interval of a new reading depends on its weight{was}: give it with --weight, as a number "
            "or a column, or ask for --interval mean"
        )

    def raw(self, name: str, values: Floats, is_time: bool = False) -> dict[str, Column]:
        """A model's x or y under its own name and, where its term can be undone, that of its column."""
        found = {name: Column(values * SECOND, None, True) if is_time else Column(values)}
        term = None if is_time else self.term(name)
        if term and (undone := term.inverse(values)) is not None:
            found[term.names[0]] = Column(undone)
        return found

    def applied(
        self, fit: Fit, x: Sequence[Column], labels: Sequence[Texts], known: Values | Floats
    ) -> list[Any]:
        """The prediction, its interval, and whether it is extrapolated.

        `known` has the weights, or the columns that they may follow from. The prediction serves as y.
        """
        outside = np.zeros(len(x[0].values) if x else labels[0].size, bool)
        for column, (least, most) in zip(x, fit.ranges, strict=False):
            values = seconds(column)
            outside |= (values < least) | (values > most)
        columns = fit.design.expanded(x, labels)
        prediction = fit.predict(columns)
        w = known
        if isinstance(known, Mapping):
            numbers = {name: one for name, one in known.items() if isinstance(one, Column)}
            w = self.weights(
                numbers if isinstance(self.weight, float) else self.raw(fit.target, prediction) | numbers
            )
        if fit.centre is None or fit.se != "classical":
            return [prediction, *fit.interval(columns, self.kind, w), outside]
        # A line's interval follows from its centre, at a fraction of the cost of a solve for each row.
        level = StraightLine(fit.centre._replace(y=0.0), 0.0, fit.terms[-1].stderr ** 2)
        _, reach = fit.refitted(surface=level).interval(columns, self.kind, w)
        return [prediction, prediction - reach, prediction + reach, outside]

    @property
    def unknown(self) -> str:
        """What solving gives: the column in x's term if that can be undone, else x itself."""
        if len(self.shape.inputs) > 1 or self.shape.design.factors:
            raise UsageError(
                f"only a fit in one x can be solved for it; this has {', '.join(self.shape.inputs)}"
            )
        return list(self.raw(self.shape.inputs[0], np.empty(0), self.shape.times[0]))[-1]

    def solved(self, fit: Fit, y: Floats, w: Floats | None = None) -> list[Any]:
        """`unknown` for each y, its interval, and whether it is extrapolated. Times are in seconds."""
        name, unknown = fit.inputs[0], self.unknown
        if w is None and isinstance(self.weight, str):
            x = crossings(fit, y, "mean")[0]
            w = self.weights(self.raw(fit.target, y) | self.raw(name, x, fit.times[0]))
        x, low, high = crossings(fit, y, self.kind, self.weights({}) if w is None else w)
        outside = (x < fit.ranges[0][0]) | (x > fit.ranges[0][1])
        if unknown == name:
            return [x, low, high, outside]

        def undone(values: Floats) -> Floats:
            return self.raw(name, values)[unknown].values

        # An end that lies beyond the term's range, or beyond a pole as in 1/x, is unbounded.
        middle, step = undone(x), np.minimum(np.minimum(x - low, high - x), np.abs(x) + 1) * 1e-6
        rises = np.sign(undone(x + step) - undone(x - step))
        ends = []
        for end, direction in ((low, -rises), (high, rises)):
            is_bounded = (undone(end) - middle) * direction >= 0
            ends.append(np.where(is_bounded, undone(end), np.where(direction > 0, np.inf, -np.inf)))
            ends[-1][np.isnan(end + middle) & ~np.isinf(end) | np.isnan(middle)] = np.nan
        return [middle, np.minimum(*ends), np.maximum(*ends), outside]


def seconds(column: Column) -> Floats:
    return column.values / SECOND if column.is_time else column.values


def usable(weights: Column) -> Floats:
    """A row with no weight, or none above 0, gets no interval."""
    return np.where((weights.values > 0) & (weights.values < np.inf), weights.values, np.nan)
