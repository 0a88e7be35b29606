"""Works out from a channel's first lines what its payloads are, and which values are x and y."""

from dataclasses import dataclass, replace

from streamfit.errors import DataError
from streamfit.formats.columns import (
    Heading,
    OtherRecord,
    UnknownColumnError,
    as_asked,
    find,
    fold,
    needed,
    time_among,
)
from streamfit.formats.detect.layout import Layout, detect_layout, heading_of
from streamfit.formats.detect.structure import detect_structure
from streamfit.formats.text import keyed
from streamfit.formats.text.keyed import KeyedLayout, detect_keyed, dialect_of
from streamfit.live.settings import Settings
from streamfit.sources.live.hub import Channel
from streamfit.time import check_seconds, may_be_time_name, refuse_serial_days

ARRIVAL = "arrival"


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
    def by_arrival(self) -> bool:
        return self.clock == ARRIVAL or not (self.layout.x_names or self.clock)

    @property
    def x_names(self) -> tuple[str, ...]:
        return tuple(self.layout.x_names) or (self.clock or ARRIVAL,)

    def describe(self) -> str:
        clock = f", timed by {self.clock}" if self.clock else ""
        return f"{self.layout.describe()}; y is {self.layout.y_name}, x is {', '.join(self.x_names)}{clock}"


def detect_shape(header: bytes, lines: bytes, channel: Channel, settings: Settings) -> Payload:
    """Raises NoRowsYet if `lines` hold no reading, and another StreamfitError if they cannot be used."""
    request = replace(settings.request, date_order=settings.request.date_order or channel.date_order)
    dialect = {None: dialect_of(lines), "csv": None, "json": "jsonl"}.get(request.format, request.format)
    if not (request.encoding or (channel.is_local and not (header + lines).isascii())):
        request = replace(request, encoding="utf-8")  # one line is too little to guess another from
    columns = (
        _keyed_heading(lines, dialect) if dialect else heading_of(detect_structure(header + lines, request))
    )

    def is_column(name: str) -> bool:
        if name == "topic" and channel.topic:
            return False
        return name not in ("topic", "peer") or name in map(fold, columns.names)

    by = tuple(None if is_column(name) else name for name in request.by)
    request = replace(request, by=tuple(filter(is_column, request.by)))
    try:
        taken = {place for name in request.columns for place in needed(name, columns.names)}
    except UnknownColumnError as error:
        raise (OtherRecord(*error.args) if dialect else error) from None
    clock = request.time
    if request.x and settings.is_timed and not clock and _is_no_time(columns, request.x[0], settings):
        places = time_among(columns, [place for place in range(len(columns.names)) if place not in taken])
        request = replace(request, time="+".join(_called(columns, place) for place in places) or None)
        clock = request.time or ARRIVAL

    layout: Layout | KeyedLayout
    if dialect:
        layout = detect_keyed(lines, dialect, request, live=True)
    else:
        layout = detect_layout(header + lines, request, live=True)
        if layout.codec != layout.encoding.removesuffix("-sig"):
            raise DataError(f"a live feed cannot be in {layout.encoding.upper()}")
    for name, rule in zip(
        filter(None, (layout.y_name, request.weight)), layout.rules[len(layout.x_names) :], strict=False
    ):
        if not isinstance(rule, bool) and rule.is_time:
            raise DataError(f"column {name!r} holds times, which can only be x")
    if layout.x_names and settings.needs_seconds and not (clock or layout.times[0]):
        name = layout.x_names[0]
        check_seconds(size := _size(columns, name))
        if "dat" in fold(name):  # one value of a `time` may as well be an uptime
            refuse_serial_days(name, size, size)
    is_guessed = not settings.request.y and layout.y_name in map(str.strip, columns.names)
    return Payload(layout, by, clock, is_guessed)


def _keyed_heading(lines: bytes, dialect: str) -> Heading:
    fields = keyed.fields_of(lines, dialect)
    if not fields:
        raise DataError(f"{lines.splitlines()[0][:80].decode(errors='replace')!r} is not well-formed")
    return keyed.heading_of(fields)


def _called(columns: Heading, place: int) -> str:
    name = columns.names[place]
    return name if name and columns.names.count(name) == 1 else str(place + 1)


def _size(columns: Heading, wanted: str) -> float:
    place = find(as_asked(wanted), columns.names)
    try:
        return abs(float(columns.examples[place.positions[0]]))
    except ValueError:
        return 0


def _is_no_time(columns: Heading, wanted: str, settings: Settings) -> bool:
    """Whether an x that the user named is plainly something other than the time."""
    place = find(wanted, columns.names).positions[0]
    name = columns.names[place]
    if columns.kinds[place] == "time" or settings.request.time_unit or _size(columns, wanted) > 1e9:
        return False
    return settings.solving.method == "deming" or (bool(name) and not may_be_time_name(name))
