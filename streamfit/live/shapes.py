"""Works out from a channel's first lines what its payloads are, and which values are x and y."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from streamfit.errors import DataError, UsageError
from streamfit.formats.columns import (
    Heading,
    OtherRecord,
    UnknownColumnError,
    as_asked,
    find,
    fold,
    mentioned,
    needed,
)
from streamfit.formats.detect.layout import Layout, detect_layout, heading_of
from streamfit.formats.detect.structure import detect_structure
from streamfit.formats.text import keyed
from streamfit.formats.text.keyed import KeyedLayout, detect_keyed, dialect_of
from streamfit.live.catalogue import head_of, tags_of
from streamfit.live.guesses import Sample, guess_time, numbers_among, pair_x
from streamfit.live.settings import ARRIVAL, Settings
from streamfit.options.reading import Reading
from streamfit.sources.live.hub import Channel
from streamfit.time import NANOSECONDS, SECOND, is_clock_name, is_unix_time, may_be_time_name, settle_unit

MOST_FIELDS = 1000
"""Of one shape of payload."""
_STATUS_TOPIC = re.compile(r"^\$SYS/|/bridge/|/(availability|LWT|set|get|config)$")


@dataclass(frozen=True)
class Payload:
    layout: Layout | KeyedLayout
    by: tuple[str | None, ...]
    """For each --by, the property of the channel that stands for it; None where it is a column."""
    x_names: tuple[str, ...]
    clock: str | None
    """Where durations are not measured along x: the column that tells the time, or ARRIVAL."""
    unit: float
    """The seconds in one unit of x; 0 if that is no time."""
    fields: tuple[str, ...]
    """What tells each y's series from the others of its group. Empty for the only y, or a nameless one."""
    is_open: bool
    """Later lines may bring further fields."""
    stamp_unit: str | None
    """Where the sender has said that x is a Unix time in minutes or hours."""
    x_is_guessed: bool
    is_dated: bool
    """x is a date, not the time since some start."""
    doubted: tuple[str, str] | None = field(default=None, compare=False)
    """A field with the date that it has held so far, which is the time if it moves on."""

    @property
    def dialect(self) -> str | None:
        return self.layout.dialect if isinstance(self.layout, KeyedLayout) else None

    @property
    def by_arrival(self) -> bool:
        return ARRIVAL in (self.clock, self.x_names[0])

    def describe(self) -> str:
        clock = f", timed by {self.clock}" if self.clock else ""
        ys = [pick.name for pick in self.layout.choice.ys]
        named = ", ".join(ys[:12]) + f" and {len(ys) - 12} more" * (len(ys) > 12)
        return f"{self.layout.describe()}; y is {named}, x is {', '.join(self.x_names)}{clock}"


def detect_shape(header: bytes, lines: bytes, channel: Channel, settings: Settings) -> Payload:
    """Raises NoRowsYet if `lines` hold no reading, and another StreamfitError if they cannot be used."""
    request = _request(header + lines, channel, settings)
    dialect = {None: dialect_of(lines), "csv": None, "json": "jsonl"}.get(request.format, request.format)
    sample = _keyed_sample(lines, dialect) if dialect else _table_sample(header + lines, request)
    columns = sample.heading

    def is_column(name: str) -> bool:
        if name == "topic" and channel.topic:
            return False
        return name not in ("topic", "peer") or name in map(fold, columns.names)

    by = tuple(None if is_column(name) else name for name in request.by)
    wants_arrival = request.x[:1] == (ARRIVAL,) and ARRIVAL not in columns.names
    request = replace(request, by=tuple(filter(is_column, request.by)), x=request.x[wants_arrival:])
    has_one_y = len(request.y) == 1 and not _is_glob(request.y[0], columns.names)
    if not request.y and is_status_topic(channel.topic):
        raise OtherRecord("it is a topic of status or commands; name a field with -y to fit it")
    try:
        others = replace(request, y=request.y if has_one_y else ()).columns
        taken = {place for name in others for place in needed(name, columns.names)}
    except UnknownColumnError as error:
        raise (OtherRecord(*error.args) if dialect else error) from None
    free = [place for place in range(len(columns.names)) if place not in taken]
    named = [
        place for name in request.y if not _is_glob(name, columns.names) for place in _places(name, columns)
    ]
    time, doubted = guess_time(sample, [place for place in free if place not in named], bool(request.by))

    x, clock = request.x, request.time
    if not (x or wants_arrival):
        places = time or pair_x(columns, free, named, bool(request.y))
        x = ("+".join(_called(columns, place) for place in places),) * bool(places)
        free = [place for place in free if place not in places]
    free = [place for place in free if place not in time]
    is_no_time = bool(x) and not wants_arrival and _is_no_time(columns, x[0], request, settings)
    if is_no_time and settings.is_timed and not clock:
        clock = "+".join(_called(columns, place) for place in time) or ARRIVAL
    ys = request.y if has_one_y else _fields(sample, request, free)

    asked = replace(request, x=x, y=ys, time=None if clock == ARRIVAL else clock)
    if wants_arrival or not x:  # a stand-in, so that nothing else is taken for x
        asked = replace(asked, x=(ys[0], *x), time=None, time_unit=None)
    layout = _layout(header, lines, dialect, asked)
    x_names = (ARRIVAL, *layout.x_names[1:]) if wants_arrival or not x else tuple(layout.x_names)
    if not x and not wants_arrival and request.time:  # the time is all there is to be x
        layout = _layout(
            header, lines, dialect, replace(asked, x=(request.time,), time_unit=request.time_unit)
        )
        x_names, clock = tuple(layout.x_names), None
    unit = _unit(layout, x_names, columns, request, settings, is_no_time)
    names = [pick.name for pick in layout.choice.ys]
    is_alone = has_one_y or (len(ys) == 1 and names[0] not in map(str.strip, columns.names) and not request.y)
    stamp_unit = channel.time_unit if x_names == ("time",) and not layout.times[0] else None
    unit = 1.0 if stamp_unit else unit
    return Payload(
        layout,
        by,
        x_names,
        None if x_names[0] == ARRIVAL else clock,
        unit,
        ("",) if is_alone else tuple(names),
        is_open=bool(dialect) and not has_one_y,
        is_dated=unit > 0 and (layout.times[0] or is_unix_time(*[_size(columns, x_names[0]) * unit] * 2)),
        stamp_unit=stamp_unit,
        x_is_guessed=not settings.request.x,
        doubted=None if settings.request.x else doubted,
    )


def is_status_topic(topic: str) -> bool:
    return bool(_STATUS_TOPIC.search(topic))


def _request(text: bytes, channel: Channel, settings: Settings) -> Reading:
    """With what the channel has shown or declared."""
    request = settings.request
    is_guessable = channel.is_local and not text.isascii()  # one line is too little to guess an encoding from
    return replace(
        request,
        date_order=request.date_order or channel.date_order,
        format=channel.format or request.format,
        time_unit=channel.time_unit or request.time_unit,
        encoding=request.encoding or (None if is_guessable else "utf-8"),
    )


def _keyed_sample(lines: bytes, dialect: str) -> Sample:
    fields = keyed.fields_of(lines, dialect)
    if not fields:
        raise DataError(f"{lines.splitlines()[0][:80].decode(errors='replace')!r} is not well-formed")
    labels: set[str] = set()
    if dialect == "influx":
        labels = {"measurement", *(tag for line in lines.splitlines() for tag in tags_of(head_of(line)[0]))}
        labels.update(re.findall(r'([^ ,=]+)="', lines.decode(errors="replace")))
    elif dialect == "jsonl":
        quoted = set(re.findall(r'"([^"]*)"\s*:\s*"', lines.decode(errors="replace")))
        labels = {name for name in fields if name in quoted or name.rpartition(".")[2] in quoted}
    return Sample(keyed.heading_of(fields), list(fields.values()), dialect, labels)


def _table_sample(text: bytes, request: Reading) -> Sample:
    table = detect_structure(text, request)
    rows = [row.cells for row in table.rows[:200] if len(row.cells) >= len(table.kinds)]
    return Sample(
        heading_of(table), [[row[places[0]] for row in rows] for places in table.places], None, set()
    )


def _fields(sample: Sample, request: Reading, free: list[int]) -> tuple[str, ...]:
    """Every number, or those of the fields asked for that this payload has."""
    columns = sample.heading
    if not request.y:
        if request.where:  # a column that only selects rows
            selecting = {
                p for name in mentioned(Reading(where=request.where)) for p in _places(name, columns)
            }
            numbers = numbers_among(sample, free)
            free = [p for p in numbers if p not in selecting or len(set(sample.cells[p])) > 1] or numbers
        return _few_enough([_called(columns, place) for place in numbers_among(sample, free)])
    found: list[str] = []
    for wanted in request.y:
        places = _places(wanted, columns)
        if _is_glob(wanted, columns.names):
            matches = [p for p in places if p in free and columns.kind(p) == "number"]
            found += [_called(columns, place) for place in matches]
        elif places:
            found.append(wanted)
        elif not sample.dialect:
            needed(wanted, columns.names)
    if not found:
        names = ", ".join(map(repr, columns.names[:20]))
        error = OtherRecord if sample.dialect else UnknownColumnError
        raise error(f"no number among {names} matches -y {' or '.join(map(repr, request.y))}")
    return _few_enough([*dict.fromkeys(found)])


def _few_enough(fields: list[str]) -> tuple[str, ...]:
    if len(fields) > MOST_FIELDS:
        raise UnknownColumnError(f"a payload has over {MOST_FIELDS:,} numbers: choose some with -y")
    return tuple(fields)


def _layout(header: bytes, lines: bytes, dialect: str | None, request: Reading) -> Layout | KeyedLayout:
    layout: Layout | KeyedLayout
    if dialect:
        layout = detect_keyed(lines, dialect, request, live=True)
    else:
        layout = detect_layout(header + lines, request, live=True)
        if layout.codec != layout.encoding.removesuffix("-sig"):
            raise DataError(f"a live feed cannot be in {layout.encoding.upper()}")
    for pick in (*layout.choice.ys, *filter(None, [layout.choice.weight])):
        place = layout.choice.place_of(pick)
        if place is not None and getattr(layout.rules[place], "is_time", False):
            raise DataError(f"column {pick.name!r} holds times, which can only be x")
    return layout


def _unit(
    layout: Layout | KeyedLayout,
    x_names: tuple[str, ...],
    columns: Heading,
    request: Reading,
    settings: Settings,
    is_no_time: bool,
) -> float:
    """Asks if the options need a time as x, and nothing says that it is one."""
    name, place = x_names[0], layout.choice.place_of(layout.choice.x[0])
    if len(x_names) > 1 or name == ARRIVAL or layout.times[0]:
        return float(len(x_names) == 1)
    unit = request.time_unit if place is None else layout.unit(place, request.time_unit)
    size, is_unnamed = _size(columns, name), as_asked(name) != name
    if settings.needs_time_as_x or (settings.is_timed and not (is_no_time or request.time)):
        if not unit and (is_unnamed or may_be_time_name(name)):
            name = (
                name if is_clock_name(name) or "dat" in fold(name) else "seconds" if size < 1e11 else "time"
            )
        unit = settle_unit(name, unit, size, size)
    elif is_no_time:
        return 0.0
    elif not unit and (is_clock_name(name) or is_unnamed or name == "x"):
        unit = next(
            (u for u in ("s", "ms", "us", "ns") if is_unix_time(*[size * NANOSECONDS[u] / SECOND] * 2)), None
        )
        with suppress(UsageError):
            unit = unit or (settle_unit(name, None, size, size) if is_clock_name(name) else None)
    return NANOSECONDS[unit] / SECOND if unit else 0.0


def _is_glob(wanted: str, names: Sequence[str]) -> bool:
    """`a * b` is a product, and `a*` a glob."""
    return wanted not in names and bool(
        re.search(r"^\*|\*$|\?|\.\*|\*\.|[_\W]\*[_\W](?<! \* )|_\*|\*_", wanted)
    )


def _places(wanted: str, columns: Heading) -> tuple[int, ...]:
    try:
        return needed(wanted, columns.names)
    except UnknownColumnError:
        return ()


def _called(columns: Heading, place: int) -> str:
    name = columns.names[place]
    return name if name and columns.names.count(name) == 1 else str(place + 1)


def _size(columns: Heading, wanted: str) -> float:
    try:
        return abs(float(columns.examples[find(as_asked(wanted), columns.names).positions[0]]))
    except (ValueError, UsageError):
        return 0


def _is_no_time(columns: Heading, wanted: str, request: Reading, settings: Settings) -> bool:
    """Whether an x is plainly something other than the time."""
    places = _places(wanted, columns)
    if (
        not places
        or any(columns.kinds[p] == "time" for p in places)
        or (request.time_unit and not request.time)
    ):
        return False
    name = columns.names[places[0]]
    is_named_so = is_clock_name(name) or may_be_time_name(name) or "date" in fold(name)
    return settings.solving.method == "deming" or bool(request.time) or (bool(name) and not is_named_so)
