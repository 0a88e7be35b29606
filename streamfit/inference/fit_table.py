"""The fits of many groups, as columns."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfit._kernel.text.key_table import KeyTable
from streamfit._kernel.text.text_columns import natural_ranks
from streamfit.batch import Floats
from streamfit.errors import UsageError
from streamfit.frames import Columns, Framed, Spelled
from streamfit.inference.figures import Figures, Subject
from streamfit.inference.fit import Fit, Nowhere
from streamfit.inference.linear.least_squares import CONSTANT_Y, NO_ERRORS, status_of
from streamfit.inference.serial import is_serial
from streamfit.keys import Keys, ListedKeys
from streamfit.texts import ASCII, Texts

Rows = NDArray[np.intp]
_CELLS_AT_ONCE = 1 << 18


@dataclass(frozen=True, eq=False, repr=False)
class FitTable(Mapping[Any, Fit], Framed):
    """A mapping from each group's key to its Fit, in order of first appearance, and a table by name.

    Once it is sorted or cut, both have that order. Bad rows belong to no group, so every fit counts them.
    """

    subject: Subject
    group_keys: Keys | ListedKeys
    figures: Floats
    """A row for each key."""
    fits: Sequence[Fit] | Callable[[int], Fit]
    """Those of each row: made when asked for, unless they hold more than their figures."""
    chosen: Rows | None = None
    in_tuples: bool = False
    """Whether a single column's keys are tuples of one."""

    @classmethod
    def of(cls, keys: Keys | ListedKeys, fits: Sequence[Fit], blank: Fit) -> "FitTable":
        """`blank` stands for the fits if there are none."""
        model = max(fits, key=lambda fit: fit.n > 0, default=blank)
        figures = np.array([fit.figures.row() for fit in fits]).reshape(len(fits), len(model.figures.row()))
        return cls(model.subject, keys, figures, fits)

    def refitted(self, fits: Sequence[Fit]) -> "FitTable":
        return FitTable.of(self.group_keys, fits, fits[0]) if fits else self

    @cached_property
    def by(self) -> tuple[str, ...]:
        width = self.group_keys.width
        known = self.subject.provenance.by
        names = known or tuple(f"key{j + 1}" if width > 1 else "key" for j in range(width))
        return names[:-1] if self.has_y_key else names

    @property
    def has_y_key(self) -> bool:
        """Whether there are several y, and the last part of each key is the name of one."""
        return self.subject.provenance.has_y_key

    @cached_property
    def order(self) -> Rows:
        """The rows as they are listed."""
        if self.chosen is not None:
            return self.chosen
        every = np.arange(len(self.figures))
        columns = self.group_keys.columns(every)
        ranks = [_ranks(texts) for texts in columns[: len(self.by)]]
        ranks += [texts.numbered(KeyTable()) for texts in columns[len(self.by) :]]  # as they were asked for
        return np.lexsort(ranks[::-1]) if ranks else every

    def listed(self, sort: str | None = None, top: int | None = None) -> "FitTable":
        """Ordered by a column of the table, descending after a minus sign, and cut. Undefined comes last."""
        if sort is None:
            return self if top is None else replace(self, chosen=self.order[:top])
        name = self.column_called(sort.removeprefix("-").strip())
        pieces: list[Any] = [self.columns(rows)[name] for rows in self.stretches()]
        if isinstance(pieces[0], np.ndarray):
            values = np.concatenate(pieces)
        else:
            texts = self.columns(self.order)[name]
            values = _ranks(texts.texts if isinstance(texts, Spelled) else texts)  # type: ignore[arg-type]
        places = np.argsort(-values if sort.startswith("-") else values, kind="stable")
        return replace(self, chosen=self.order[places[:top]])

    def column_called(self, wanted: str) -> str:
        names = list(self.columns(np.empty(0, np.intp)))
        for name in (*(name for name in names if name == wanted), *names):
            if name.casefold() == wanted.casefold():
                return name
        raise UsageError(f"cannot sort by {wanted!r}: the columns are {', '.join(names)}")

    def stretches(self) -> Iterator[Rows]:
        """The listed rows, few enough at a time to stay in the cache. At least one stretch."""
        step = _CELLS_AT_ONCE // self.figures.shape[1] + 1
        return (self.order[first : first + step] for first in range(0, len(self.order) or 1, step))

    def at(self, row: int) -> Fit:
        fit = self.fits(row) if callable(self.fits) else self.fits[row]
        values = [texts.at(0) for texts in self.group_keys.columns([row])]
        spec = fit.subject.spec
        if self.has_y_key or spec.x_unit != self.subject.spec.x_unit:
            spec = replace(self.subject.spec, target=values.pop() if self.has_y_key else spec.target)
        subject = fit.subject._replace(spec=spec, provenance=self.subject.provenance)
        return replace(fit, subject=subject, group=dict(zip(self.by, values, strict=True)))

    def stacked(self, rows: Rows) -> Fit:
        """One Fit whose every figure is an array, and whose status, group and caveat are `Texts`."""
        figures = Figures.of(self.figures[rows].T.copy(), self.subject)
        keys = self.group_keys.columns(rows)
        group = dict(zip(self.by, keys, strict=False))
        caveats = np.where(np.isnan(figures.noise), 1, 2 * (figures.total_squares == 0)) * ~np.isnan(
            figures.mse
        )
        details = {"y": keys[-1]} if self.has_y_key else {}
        shared = self._shared_se
        details["se"] = Texts.coded([shared or "classical", "serial"], is_serial(figures).astype(np.int32))
        details |= {"caveat": Texts.coded(["", NO_ERRORS, CONSTANT_Y], caveats)}
        return Fit(self.subject, figures, self._statuses(rows), Nowhere(0), group, details)  # type: ignore[arg-type]

    @cached_property
    def is_undefined(self) -> NDArray[np.bool_]:
        """For each row, whether its status is anything but "ok"."""
        if callable(self.fits):
            return np.asarray(np.isnan(Figures.of(self.figures.T, self.subject).estimates).any(axis=0))
        return np.array([fit.status != "ok" for fit in self.fits], bool)

    @cached_property
    def has_own_rates(self) -> bool:
        """Whether a polynomial's rates were asked for. Those come fit by fit, and not from `stacked`."""
        shape = self.stacked(np.empty(0, np.intp))
        return bool(shape.per and shape.has_rate and not shape.rate_term)

    @cached_property
    def _shared_se(self) -> str | None:
        """The kind of errors that further passes have given the fits."""
        return next(
            (fit.details["se"] for fit in (() if callable(self.fits) else self.fits) if "se" in fit.details),
            None,
        )

    def _statuses(self, rows: Rows) -> Texts:
        known, codes = {"ok": 0}, np.zeros(len(rows), np.int32)
        for place in np.flatnonzero(self.is_undefined[rows]).tolist():
            if callable(self.fits):
                status = status_of(self.subject, Figures.of(self.figures[rows[place]].tolist(), self.subject))
            else:
                status = self.fits[rows[place]].status
            codes[place] = known.setdefault(status, len(known))
        return Texts.coded(known, codes)

    def columns(self, rows: Rows) -> Columns:
        """The flat table."""
        fit: Any = self.stacked(rows)

        def repeated(text: str) -> Texts:
            return Texts.coded([text], np.zeros(len(rows), np.int32))

        y = fit.details["y"] if self.has_y_key else repeated(fit.target)
        table = {"y": y, "status": fit.status, "n": fit.n, "missing": fit.missing}
        whole = {"r2": fit.r2, "residual_std": fit.residual_std}
        for term in [fit.slope_term] if fit.has_slope else fit.terms:
            name = "slope" if fit.has_slope else _free(term.name, table | whole, "_term")
            table |= {name: term.estimate, f"{name}_low": term.low, f"{name}_high": term.high}
            table[f"{name}_stderr"] = term.stderr
        if fit.has_slope:
            table["intercept"] = fit.intercept + np.zeros(len(rows))
        table |= whole
        if self.has_own_rates or (fit.rate_term and (fit.per or any(fit.times))):
            each = (self.at(row).rate_per(fit.per) for row in rows.tolist())
            rates = np.reshape([*each], (-1, 3)).T.copy() if self.has_own_rates else fit.rate_per(fit.per)
            table |= dict(zip(("rate", "rate_low", "rate_high"), rates, strict=True))
            table["per"] = repeated(fit.per or "second")
        table["se"] = fit.se
        groups = zip(fit.group.items(), self.group_keys.types, strict=False)
        return {_free(name, table, "_input"): Spelled(texts, kind) for (name, texts), kind in groups} | table

    def _columns(self) -> Columns:
        return self.columns(self.order)

    @cached_property
    def _rows(self) -> dict[Hashable, int]:
        rows = np.arange(len(self.figures)) if self.chosen is None else self.chosen
        keys = self.group_keys.listed(rows)
        return dict(zip(((key,) for key in keys) if self.in_tuples else keys, rows.tolist(), strict=True))

    def __getitem__(self, key: Any) -> Fit:
        return self.at(self._rows[key])

    def __contains__(self, key: object) -> bool:
        return key in self._rows

    def __iter__(self) -> Iterator[Any]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self.figures if self.chosen is None else self.chosen)

    def __repr__(self) -> str:
        from streamfit.views.groups import FEW, group_table

        return "\n".join(group_table(self, FEW, "to_polars() and to_pandas() give all"))


def as_table(result: Fit | FitTable) -> FitTable:
    return result if isinstance(result, FitTable) else FitTable.of(ListedKeys([()]), [result], result)


def _ranks(texts: Texts) -> NDArray[np.int32]:
    ranks: NDArray[np.int32] = natural_ranks(
        *(texts if texts.holds_only(ASCII) else texts.rewritten(str.casefold))
    )
    return ranks


def _free(name: str, taken: Mapping[str, Any], suffix: str) -> str:
    while name in taken:
        name += suffix
    return name
