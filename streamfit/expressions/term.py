"""An expression of columns, such as `log(price)` or `site == 'north'`, and its value for a batch of rows."""

import operator
from collections.abc import Callable, Sequence
from datetime import UTC, tzinfo
from functools import partial, reduce
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from streamfit._kernel.columns.exact_integers import widen
from streamfit._kernel.columns.min_max import extremes
from streamfit._kernel.text.key_table import KeyTable
from streamfit.arrays import as_column
from streamfit.batch import Column, Floats
from streamfit.errors import UsageError
from streamfit.expressions import calendar
from streamfit.expressions.formula import FUNCTIONS as SMOOTH
from streamfit.texts import Texts, all_of
from streamfit.time import SECOND

FUNCTIONS = SMOOTH | {"floor": np.floor, "ceil": np.ceil, "round": np.rint}
OPERATORS: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "%": np.mod,
    "negative": np.negative,
}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "within": lambda piece, whole: piece in whole,
}
# For each place that the unknown can have: from the other operand, if any, and the result to the unknown.
_UNDOING: dict[str, tuple[Callable[..., Any], ...]] = {
    "+": (lambda c, r: r - c,) * 2,
    "-": (lambda c, r: r + c, lambda c, r: c - r),
    "*": (lambda c, r: r / c,) * 2,
    "/": (lambda c, r: r * c, lambda c, r: c / r),
    "**": (lambda c, r: np.sign(r) * np.abs(r) ** np.divide(1, c), lambda c, r: np.log(r) / np.log(c)),
    "negative": (np.negative,),
    "log": (np.exp,),
    "ln": (np.exp,),
    "log2": (np.exp2,),
    "log10": (lambda r: 10.0**r,),
    "log1p": (np.expm1,),
    "exp": (np.log,),
    "expm1": (np.log1p,),
    "sqrt": (np.square,),
    "cbrt": (lambda r: r**3,),
}
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


class Truth(NamedTuple):
    """Where a condition holds, and where it fails. A row that lacks a value for it is in neither."""

    holds: NDArray[np.bool_]
    fails: NDArray[np.bool_]


class _Words(NamedTuple):
    """The distinct texts, and which of them each row has. A typed text has no rows."""

    distinct: list[str]
    codes: Any = 0


class Term(NamedTuple):
    """Steps for a stack: each names a method of `_Machine`, then how many values it takes, and settings."""

    text: str
    steps: tuple[tuple[Any, ...], ...]
    reads_text: tuple[bool, ...]
    """For each operand, whether it is read as text."""
    names: tuple[str, ...]
    """Each operand as the text spells it."""
    zone: tzinfo = UTC

    def column(self, operands: Sequence[Column | Texts]) -> Column:
        """A condition is 1 or 0. A value outside a function's domain is missing."""
        return _number(self._run(operands))

    def truth(self, operands: Sequence[Column | Texts]) -> Truth:
        return _truth(self._run(operands))

    def is_time(self, times: Sequence[bool]) -> bool:
        """Given which operands are. Refuses what makes no sense for times."""
        kinds = zip(self.reads_text, times, strict=True)
        return self.column(
            [Texts.of([]) if text else Column(np.empty(0), None, t) for text, t in kinds]
        ).is_time

    def inverse(self, values: Floats) -> Floats | None:
        """The operand that gives each value, NaN where none does. None unless the steps can be undone."""
        stack: list[Any] = []  # a number, or the functions that lead back from a value to the operand
        for name, count, *settings in self.steps:
            taken = [stack.pop() for _ in range(count)][::-1]
            chains = [place for place, one in enumerate(taken) if isinstance(one, list)]
            if name in ("operand", "number"):
                stack.append([] if name == "operand" else float(settings[0]))
            elif name == "apply" and not chains:
                stack.append((OPERATORS | FUNCTIONS)[settings[0]](*taken))
            elif name == "apply" and len(chains) == 1 and settings[0] in _UNDOING:
                chain = taken.pop(chains[0])
                stack.append([partial(_UNDOING[settings[0]][chains[0]], *taken), *chain])
            else:
                return None
        with np.errstate(all="ignore"):
            operand: Floats = reduce(lambda value, undo: undo(value), stack[0], values)
            again = self.column([Column(operand)]).values
        return np.where(np.isclose(again, values, 1e-6, 1e-12), operand, np.nan)

    def _run(self, operands: Sequence[Column | Texts]) -> Any:
        machine, stack = _Machine(self, operands), list[Any]()
        with np.errstate(all="ignore"):
            for name, count, *settings in self.steps:
                kept = len(stack) - count
                stack[kept:] = [getattr(machine, name)(*settings, *stack[kept:])]
        return stack[0]


class _Machine:
    def __init__(self, term: Term, operands: Sequence[Column | Texts]) -> None:
        self._term = term
        self._operands = [_words(one) if isinstance(one, Texts) else _finite(one) for one in operands]

    def operand(self, place: int) -> Column | _Words:
        return self._operands[place]

    def number(self, value: float, is_time: bool = False) -> Column:
        high: Any = np.float64(value)
        low: Any = np.float64(value - int(high)) if isinstance(value, int) else 0
        return Column(high, low or None, is_time)

    def text(self, value: str) -> _Words:
        return _Words([normalize("NFC", value)])

    def apply(self, name: str, *values: Any) -> Column:
        columns = [_number(value) for value in values]
        if name in ("+", "-") and len(columns) == 2:
            return _finite(self._sum(name, *columns))
        function = OPERATORS.get(name) or FUNCTIONS[name]
        plain = [column.values / SECOND if column.is_time else column.values for column in columns]
        if name == "%" and columns[0].low is not None and not columns[0].is_time:
            plain[0] = plain[0] % plain[1] + columns[0].low
        if function is np.power and (np.ndim(plain[1]) or not plain[1]):  # NaN ** 0 and 1 ** NaN are 1
            plain[0] = np.where(np.isnan(plain[0] + plain[1]), np.nan, plain[0])
            return _finite(Column(function(*plain) + 0 * plain[0]))
        return _finite(Column(function(*plain)))

    def _sum(self, sign: str, left: Column, right: Column) -> Column:
        """Two times differ by seconds, and a number added to a time is seconds."""
        is_time = left.is_time != right.is_time and (sign == "+" or left.is_time)
        if left.is_time or right.is_time:
            left, right = (c if c.is_time else _scaled(c, SECOND) for c in (left, right))
        added: Any = right.values if sign == "+" else -right.values
        values = left.values + added
        if left.low is None and right.low is None and not left.is_time:
            return Column(values)
        moved = values - left.values
        low = (left.values - (values - moved)) + (added - moved) + OPERATORS[sign](_low(left), _low(right))
        high = values + low
        if left.is_time and not is_time:
            return Column(high / SECOND)
        return Column(high, np.nan_to_num(low - (high - values)), is_time)

    def compare(self, sign: str, left: Any, right: Any) -> Truth:
        if isinstance(left, _Words):
            return _compare_words(_COMPARISONS[sign], left, right)
        left, right = _number(left), _number(right)
        if left.is_time != right.is_time:
            left, right = self.as_time(None, left), self.as_time(None, right)
        a, b = left.values, right.values
        if left.low is not None or right.low is not None:
            a, b = (a - b) + (_low(left) - _low(right)), 0.0
        holds = _COMPARISONS[sign](a, b)
        if sign in _OPPOSITES:
            return Truth(holds, _COMPARISONS[_OPPOSITES[sign]](a, b))
        differs = (a < b) | (a > b)
        return Truth(holds, differs) if sign == "==" else Truth(differs, ~holds)

    def among(self, listed: frozenset[Any], value: Any) -> Truth:
        if isinstance(value, _Words):
            found = np.array([word in listed for word in value.distinct], bool)[value.codes]
            return Truth(found, ~found)
        column = _number(value)
        if column.is_time:
            raise UsageError(
                f"in {self._term.text!r}, times are compared with numbers: write dates in quotes"
            )
        found = np.isin(column.values, list(listed))
        return Truth(found, ~found & ~np.isnan(column.values))

    def missing(self, value: Any) -> Truth:
        if isinstance(value, _Words):
            return self.among(frozenset([""]), value)
        absent = np.isnan(_number(value).values)
        return Truth(absent, ~absent)

    def both(self, left: Any, right: Any) -> Truth:
        left, right = _truth(left), _truth(right)
        return Truth(left.holds & right.holds, left.fails | right.fails)

    def either(self, left: Any, right: Any) -> Truth:
        return self.opposite(self.both(self.opposite(left), self.opposite(right)))

    def opposite(self, value: Any) -> Truth:
        holds, fails = _truth(value)
        return Truth(fails, holds)

    def as_time(self, unit: str | None, value: Any) -> Column:
        column = _number(value)
        if column.is_time or unit:
            return as_column(column, unit)
        if np.any(small := np.abs(column.values) < calendar.SMALLEST_UNIX_TIME):
            raise UsageError(
                f"in {self._term.text!r}, {np.extract(small, column.values)[0]:g} stands where a date "
                "belongs. A date goes in quotes, as in time >= '2026-03-01', and a year does not"
            )
        return calendar.unix_time(column)

    def part(self, name: str, unit: str | None, value: Any) -> Column:
        column = _number(value)
        if name in calendar.OF_THE_CLOCK and self._is_time_of_day(column, unit):
            return Column(calendar.part_of(np.floor(column.values), name))
        part = calendar.part_of(calendar.local_seconds(self.as_time(unit, column), self._term.zone), name)
        return _scaled(Column(part), SECOND) if name == "date" else Column(part)

    def time_of_day(self, unit: str | None, value: Any) -> Column:
        column = _number(value)
        if self._is_time_of_day(column, unit):
            return column
        column = self.as_time(unit, column)
        fraction = np.round((column.values % SECOND + _low(column)) % SECOND / SECOND, 9)
        return Column(calendar.local_seconds(column, self._term.zone) % calendar.DAY + fraction)

    @staticmethod
    def _is_time_of_day(column: Column, unit: str | None) -> bool:
        """Cells such as 09:30 are read as seconds."""
        return not (column.is_time or unit or np.any(column.values >= calendar.SMALLEST_UNIX_TIME))


def _low(column: Column) -> Any:
    return 0.0 if column.low is None else column.low


def _scaled(column: Column, nanoseconds: float) -> Column:
    low = None if column.low is None else np.atleast_1d(column.low)
    return Column(*widen(np.atleast_1d(column.values), nanoseconds, low), is_time=True)


def _finite(column: Column) -> Column:
    """Infinity would pass a comparison, and 1 / infinity would be a reading again."""
    low, high = extremes(np.ascontiguousarray(column.values))
    if low > -np.inf and high < np.inf:
        return column
    return column._replace(values=np.where(np.isinf(column.values), np.nan, column.values))


def _number(value: Column | Truth) -> Column:
    if isinstance(value, Column):
        return value
    return Column(np.where(value.holds | value.fails, value.holds, np.nan))


def _truth(value: Column | Truth) -> Truth:
    return value if isinstance(value, Truth) else Truth(np.abs(value.values) > 0, value.values == 0)


def _words(texts: Texts) -> _Words:
    table = KeyTable()
    codes = texts.numbered(table)
    return _Words([normalize("NFC", word) for word in all_of(table).strings()], codes)


def _compare_words(compare: Callable[[str, str], bool], left: _Words, right: _Words) -> Truth:
    """Each distinct pair is compared once."""
    count = max(len(right.distinct), 1)
    if np.ndim(left.codes) and np.ndim(right.codes):
        pairs, codes = np.unique(left.codes.astype(np.int64) * count + right.codes, return_inverse=True)
    else:
        pairs = np.arange(len(left.distinct) * len(right.distinct))
        codes = left.codes if np.ndim(left.codes) else right.codes
    answers = [compare(left.distinct[p // count], right.distinct[p % count]) for p in pairs.tolist()]
    holds = np.array(answers, bool).take(codes)
    return Truth(holds, ~holds)
