"""Works out from a channel's first lines what its payloads are, and which values are x and y."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from streamfit.errors import DataError, UsageError
from streamfit.formats.columns import UnknownColumnError, find, fold
from streamfit.formats.detect.layout import Layout, detect_layout
from streamfit.formats.detect.rules import refuse_serial_days
from streamfit.formats.detect.separators import kind_of
from streamfit.formats.detect.structure import detect_structure
from streamfit.formats.text.keyed import KeyedLayout, detect_keyed, dialect_of, fields_of
from streamfit.limits import MAX_UNITLESS_TIME
from streamfit.live.settings import Settings
from streamfit.options import Reading
from streamfit.sources.live.hub import Channel

ARRIVAL = "arrival"
ASK_FOR_UNIT = "is too large for a time in seconds: give its unit with --time-unit"
_TIME_NAME = re.compile(r"(.*\.)?[_@]?(t|ts|(date.?)?time(.?stamp)?|date|epoch|unix(.?time)?)( ?[(\[].*)?")
_ELAPSED_NAME = re.compile(r"x|s|ms|.*(time|sec|millis|micros|elapsed|tick|stamp|clock).*")


class OtherRecord(UnknownColumnError):
    """Keyed lines without the fields asked for, such as a device's status."""


@dataclass(frozen=True)
class Payload:
    layout: Layout | KeyedLayout
    by: tuple[str | None, ...]
    """For each --by, the property of the channel that stands for it; None where it is a column."""
    clock: str | None
    """Where durations are not measured along x: the column that tells the time, or ARRIVAL."""
    y_is_guessed: bool
    """It has a name of its own, which the user did not give."""

    @property
    def dialect(self) -> str | None:
        return self.layout.dialect if isinstance(self.layout, KeyedLayout) else None

    @property
    def x_names(self) -> tuple[str, ...]:
        return tuple(self.layout.x_names) or (ARRIVAL,)

    def describe(self) -> str:
        clock = f", timed by {self.clock}" if self.clock else ""
        return f"{self.layout.describe()}; y is {self.layout.y_name}, x is {', '.join(self.x_names)}{clock}"


class _Columns(NamedTuple):
    names: list[str]
    kinds: list[str]
    examples: list[str]

    def place(self, wanted: str) -> int:
        return find(wanted, self.names).positions[0]

    def called(self, place: int) -> str:
        name = self.names[place]
        return name if name and self.names.count(name) == 1 else str(place + 1)

    def size(self, place: int) -> float:
        try:
            return abs(float(self.examples[place])) if self.kinds[place] == "number" else 0
        except ValueError:
            return 0


def is_time_name(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(fold(name)))


def detect_shape(header: bytes, lines: bytes, channel: Channel, settings: Settings) -> Payload:
    """Raises NoRowsYet if `lines` hold no reading, and another StreamfitError if they cannot be used."""
    request = replace(settings.request, date_order=settings.request.date_order or channel.date_order)
    dialect = {None: dialect_of(lines), "csv": None, "json": "jsonl"}.get(request.format, request.format)
    if not (request.encoding or (channel.is_local and not (header + lines).isascii())):
        request = replace(request, encoding="utf-8")  # one line is too little to guess another from
    columns = _keyed_columns(lines, dialect) if dialect else _delimited_columns(header + lines, request)

    def is_column(name: str) -> bool:
        if name == "topic" and channel.topic:
            return False
        return name not in ("topic", "peer") or name in map(fold, columns.names)

    by = tuple(None if is_column(name) else name for name in request.by)
    request = replace(request, by=tuple(filter(is_column, request.by)))
    asked = filter(None, (*request.x, request.y, request.weight, *request.by))
    try:
        taken = {place for name in asked for place in find(name, columns.names).positions}
    except UnknownColumnError as error:
        raise (OtherRecord(*error.args) if dialect else error) from None
    request, clock = _with_x_and_y(request, columns, taken, bool(dialect), settings)

    layout: Layout | KeyedLayout
    if dialect:
        layout = detect_keyed(lines, dialect, request, need_x=False)
    else:
        layout = detect_layout(header + lines, request, need_x=False)
        if layout.codec != layout.encoding.removesuffix("-sig"):
            raise DataError(f"a live feed cannot be in {layout.encoding.upper()}")
    for name, rule in zip(
        filter(None, (layout.y_name, request.weight)), layout.rules[len(request.x) :], strict=False
    ):
        if not isinstance(rule, bool) and rule.is_time:
            raise DataError(f"column {name!r} holds times, which can only be x")
    if request.x and settings.needs_seconds and not (clock or layout.times[0]):
        place = columns.place(request.x[0])
        if columns.size(place) > MAX_UNITLESS_TIME:
            raise UsageError(f"{columns.examples[place]} {ASK_FOR_UNIT}")
        if "dat" in fold(columns.names[place]):  # one value of a `time` may as well be an uptime
            refuse_serial_days(columns.names[place], columns.size(place), columns.size(place))
    is_guessed = settings.request.y is None and bool(columns.names[columns.place(request.y or "")])
    return Payload(layout, by, clock, is_guessed)


def _keyed_columns(lines: bytes, dialect: str) -> _Columns:
    fields = fields_of(lines, dialect)
    if not fields:
        raise DataError(f"{lines.splitlines()[0][:80].decode(errors='replace')!r} is not well-formed")
    examples = [
        next((text for text in texts if kind_of(text) != "text" and text), "") for texts in fields.values()
    ]
    return _Columns(list(fields), [kind_of(text) or "text" for text in examples], examples)


def _delimited_columns(sample: bytes, request: Reading) -> _Columns:
    table = detect_structure(sample, request)
    row = next(
        (row.cells for row in table.rows if len(row.cells) >= len(table.kinds)), [""] * len(table.kinds)
    )
    cells = [places[0] for places in table.places]
    return _Columns(table.names, [table.kinds[cell] for cell in cells], [row[cell] for cell in cells])


def _with_x_and_y(
    request: Reading, columns: _Columns, taken: set[int], is_keyed: bool, settings: Settings
) -> tuple[Reading, str | None]:
    """Fills in x, which stays empty for the time of arrival, and y. Also gives `Payload.clock`."""
    names, kinds, _ = columns
    free = [place for place in range(len(names)) if place not in taken]
    times = [place for place in free if kinds[place] != "text" and is_time_name(names[place])]
    dates = [place for place in free if kinds[place] == "time"]
    x, y, clock = request.x, request.y, None

    if x and settings.is_timed and _is_no_time(columns, columns.place(x[0]), settings):
        times = (times or dates)[:1]
        clock = columns.called(times[0]) if times else ARRIVAL
        request = replace(request, extra=(clock,) if times else ())
    elif not x:
        is_split = (
            not is_keyed and len(dates) == 2 and [":" in columns.examples[p] for p in dates] == [False, True]
        )
        times = dates if is_split else (times or dates)[:1]
        pair = sorted({*free, *([columns.place(y)] if y else [])})
        is_pair = not is_keyed and len(pair) == 2 and pair[0] in free
        if not times and is_pair and kinds[pair[0]] == "number" and (y or kinds[pair[1]] != "text"):
            times = pair[:1]
        x = ("+".join(map(columns.called, times)),) * bool(times)
    else:
        times = dates

    if y is None:
        # Without names, a number among words may as well be part of a sentence.
        left = [place for place in free if place not in times]
        may_pick = len(left) > 1 and (any(names) or kinds == ["number", "text"])
        numbers = [place for place in left if kinds[place] == "number"] if may_pick else left
        if is_keyed and not any(kinds[place] == "number" for place in numbers):
            raise OtherRecord(f"there is no number among {', '.join(map(repr, names[:20]))}")
        if not numbers:
            raise UnknownColumnError("there is no column left to be y")
        if len(numbers) > 1:
            choices = ", ".join(
                repr(names[place]) if names[place] else str(place + 1) for place in numbers[:30]
            )
            raise UnknownColumnError(f"say which column to fit, with -y: one of {choices}")
        y = columns.called(numbers[0])
    return replace(request, x=x, y=y), clock


def _is_no_time(columns: _Columns, place: int, settings: Settings) -> bool:
    """Whether an x that the user named is plainly something other than the time."""
    name = columns.names[place]
    if columns.kinds[place] == "time" or settings.request.time_unit or columns.size(place) > 1e9:
        return False
    if settings.method == "deming":
        return True
    return bool(name) and not (is_time_name(name) or _ELAPSED_NAME.fullmatch(fold(name)))
