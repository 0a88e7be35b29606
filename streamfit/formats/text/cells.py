"""The rule for the cells of one column, and reading columns of strings by such a rule."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from streamfit._kernel.text.cell_reader import Reader, Trouble  # type: ignore[attr-defined]
from streamfit._kernel.text.number_full import NumberReader
from streamfit._kernel.text.time_values import TimeReader
from streamfit.batch import Column, Floats
from streamfit.errors import DataError
from streamfit.formats.text.zones import LocalClock, abbreviations
from streamfit.limits import MAX_MAGNITUDE, MAX_WEIGHT
from streamfit.options.reading import DATE_ORDERS
from streamfit.texts import Texts
from streamfit.time import NANOSECONDS, SECOND

DAY_OF_YEAR = "yd"
_FIRST = {"d": "day", "m": "month", "y": "year"}

Ints = NDArray[np.int32]


@dataclass(frozen=True)
class Rule:
    """How one column is spelled. A cell that is spelled otherwise is bad."""

    name: str = ""
    kind: str = "number"
    """Or "date", with or without a time; or "clock": a time of day or stopwatch reading, taken as seconds."""
    missing: tuple[str, ...] = ()
    encoding: str = "utf-8"

    decimal: str | None = None
    likely: str = "."
    """The decimal mark where `decimal` is open. The other is one too, unless three digits follow it."""
    is_guessed: bool = False
    """Whether no number of the sample proves `decimal`."""
    words: tuple[str, ...] = ()
    """Examples, if the sample holds text and no number."""
    grouped: bool = False
    prefix: str = ""
    suffix: str = ""
    time_unit: str | None = None
    is_weight: bool = False
    is_huge: bool = False
    """Whether it is named after a unit of time, and its numbers are as large as Unix times."""

    orders: tuple[str, ...] = ()
    """The date orders that are still possible; none where the dates need no order."""
    bare: int = 0
    """The bits of `Bare` that say what digits alone mean."""
    timezone: str | None = None
    examples: tuple[str, ...] = ()
    """While the order is open: the first date seen, and one that the orders read differently."""

    @property
    def is_time(self) -> bool:
        return self.kind == "date" or self.time_unit is not None

    @property
    def order_is_open(self) -> bool:
        return len(self.orders) > 1

    @property
    def date_order(self) -> str | None:
        return self.orders[0] if len(self.orders) == 1 and self.orders[0] in DATE_ORDERS else None

    @property
    def needs_order(self) -> bool:
        """Whether a cell's meaning depends on the rows before it."""
        return self.kind == "clock" or self.timezone is not None

    def facts(self) -> list[str]:
        """What was understood, where that is more than plain numbers or ISO times."""
        facts = [
            "decimal commas" * (self.decimal == ","),
            "thousands separators" * self.grouped,
            f"{self.name} marked {self.prefix + self.suffix!r}" * bool(self.prefix or self.suffix),
            f"dates {_FIRST[self.date_order[0]]} first" if self.date_order and self.kind == "date" else "",
            f"{self.name} as seconds" * (self.kind == "clock"),
            f"clock in {self.timezone}" * bool(self.timezone and self.kind == "date"),
        ]
        return list(filter(None, facts))

    def describe(self) -> str:
        return ", ".join(self.facts())

    def narrowed(self, texts: Sequence[str], last: bool = False) -> "Rule":
        """Drops the date orders that `texts` rule out. `last` says that no more will come."""
        if not self.order_is_open:
            return self
        cells = [text for text in dict.fromkeys([*self.examples, *texts]) if text]
        read = {order: read_times(self, cells, order)[0] for order in self.orders}
        valid = np.array([~np.isnan(values) for values in read.values()])
        valid = valid[:, valid.any(axis=0)]
        if not valid.size:
            return self
        # Where the dates contradict each other, the earlier ones decide and the later ones are bad.
        lasts = [len(row) if row.all() else int(row.argmin()) for row in valid]
        orders = [order for order, lasted in zip(self.orders, lasts, strict=True) if lasted == max(lasts)]
        known = ~np.isnan(read[orders[0]])
        example = cells[int(known.argmax())]

        # Most dates with two-digit years could start with the year. That stays in question only while it
        # brings the readings closer together than another order does.
        spans = {order: np.nanmax(read[order]) - np.nanmin(read[order]) for order in orders}
        others = [span for order, span in spans.items() if order != "ymd"]
        if "ymd" in orders and others:
            settled = last and "-" not in example and spans["ymd"] == min(others)
            if settled or spans["ymd"] > min(others):
                orders.remove("ymd")
        if last and all(np.array_equal(read[orders[0]], read[order], equal_nan=True) for order in orders):
            orders = orders[:1]
        telling = cells[int((known & (read[orders[0]] != read[orders[-1]])).argmax())]
        return replace(self, orders=tuple(orders), examples=(example, telling))

    def reader(self) -> Reader:
        if self.order_is_open:
            raise DataError(
                f"dates such as {self.examples[-1].strip()!r} in column {self.name!r} can be read in more "
                f"than one order: say which with --date-order {' or --date-order '.join(self.orders)}"
            )
        fills = [fill.strip().encode(self.encoding, "replace") for fill in self.missing]
        if self.kind != "number":
            order = (*DATE_ORDERS, DAY_OF_YEAR).index(self.orders[0]) + 1 if self.orders else 0
            letters = abbreviations(self.timezone) if self.timezone else {}
            return TimeReader(
                order, self.bare, self.kind == "date", self.timezone is not None, fills, letters
            )
        return NumberReader(
            ord(self.decimal or self.likely),
            self.decimal is None,
            self.grouped,
            self.prefix.encode(self.encoding, "replace"),
            self.suffix.encode(self.encoding, "replace"),
            fills,
            np.array(fill_numbers(self.missing), dtype=np.float64),
            round(math.log10(NANOSECONDS[self.time_unit])) if self.time_unit else -1,
            MAX_WEIGHT if self.is_weight else MAX_MAGNITUDE,
            not self.is_weight,
        )


def fill_numbers(missing: Sequence[str]) -> tuple[float, ...]:
    """Those fill values that are numbers. They match a cell by value, however it is spelled."""
    numbers = []
    for text in missing:
        with contextlib.suppress(ValueError):
            numbers.append(float(text.replace(",", ".")))
    return tuple(numbers)


class CellReader:
    """Reads one column by its rule, in the order of the rows. Not to be shared between threads."""

    def __init__(self, rule: Rule, live: bool = False) -> None:
        self.rule = rule
        self.compiled = rule.reader()
        if live and rule.kind == "clock":
            self.compiled.wraps = True  # type: ignore[attr-defined]
        self._clock = LocalClock(rule.timezone) if rule.timezone and rule.kind == "date" else None

    def read(self, texts: Sequence[str | None]) -> tuple[Column, NDArray[np.bool_] | None]:
        """The column, with NaN for missing and bad cells, and which are bad, if any."""
        return self.read_buffer(Texts.of(texts, self.rule.encoding))

    def read_buffer(self, texts: Texts, codes: Ints | None = None) -> tuple[Column, NDArray[np.bool_] | None]:
        """The same for strings as Arrow holds them."""
        lanes, troubles = _read(self.compiled, texts)
        bad = troubles > Trouble.MISSING
        return self.column(lanes, codes), bad if bad.any() else None

    def column(self, lanes: Floats, codes: Ints | None = None) -> Column:
        """Makes a column of the compiled reader's output. `codes` gives the group of each row."""
        if self.rule.kind == "clock":
            return Column(lanes[0], None, True) if self.rule.is_time else Column(lanes[0] / SECOND)
        column = Column(lanes[0], lanes[1] if self.compiled.lanes > 1 else None, self.rule.is_time)
        return self._clock.to_utc(column, lanes[2] == 0, codes) if self._clock else column


def read_times(rule: Rule, texts: Sequence[str], order: str | None) -> tuple[Floats, Ints]:
    """Tries one date order, or none: the times, and the trouble with each cell."""
    reader = replace(rule, orders=(order,) if order else ()).reader()
    lanes, troubles = _read(reader, Texts.of(texts, rule.encoding))
    return lanes[0], troubles


def _read(reader: Reader, texts: Texts) -> tuple[Floats, Ints]:
    text, marks = texts.with_margins()
    rows = np.arange(len(marks) - 1, dtype=np.int32)
    lanes, troubles = np.empty((3, len(rows))), np.zeros_like(rows)
    reader.read_cells(text, marks, rows, lanes, troubles)
    return lanes, troubles >> 16
