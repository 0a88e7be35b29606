"""Lines whose fields carry their own names: JSON, Influx line protocol and `temp:21.5 hum:40`.

The layout and decoder have the surface of those for delimited text, and like them do no I/O.
"""

import codecs
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from streamfit._kernel.text.keyed_columns import Picker
from streamfit.batch import Batch
from streamfit.formats.columns import Choice, UnknownColumnError, choose, find
from streamfit.formats.detect.layout import NoRowsYet
from streamfit.formats.recipe import Assembler, Recipe, Texts, learn_recipe
from streamfit.formats.text.delimited import LineError
from streamfit.limits import MAX_FIELD_SEARCH, MAX_ROW_BYTES
from streamfit.options import Reading

TITLES = {"jsonl": "JSON", "influx": "line protocol", "pairs": "name:value pairs"}
_BATCH_ROWS = 32768
_WORD = rb"(?:[^\s,=\\]|\\.)++"
_FIELD = _WORD + rb'=(?:"(?:[^"\\]|\\.)*+"|[-+.\d][-+.\deEiu]*+|[tTfF][a-zA-Z]*+)'
_NAME = rb"[A-Za-z_\x80-\xff][^:=,;|\t]*+"
_SHAPES = {
    "jsonl": re.compile(rb'\x1e?(\{\s*".*|\[\s*[-\d"].*\],?)'),
    "influx": re.compile(rb"%s(,%s=%s)*+ +%s(,%s)*+( +-?\d+)?" % (_WORD, _WORD, _WORD, _FIELD, _FIELD)),
    # A time of day after a word, as in `Jan 5 12:30`, is no pair.
    "pairs": re.compile(
        rb"(?![^:=]*\b\d{1,2}:\d\d)(%s[:=] *+[^\s,;|]++(,\d++| \d\d?:[^\s,;|]++)?[ \t,;|]*+)++[^,;|\t]*"
        % _NAME
    ),
}


def dialect_of(sample: bytes) -> str | None:
    """The dialect of most of the last lines, which are past any title or banner. None if there is none."""
    lines = (line.strip() for line in reversed(sample.removeprefix(codecs.BOM_UTF8).splitlines()))
    last = list(itertools.islice((line for line in lines if re.match(rb"(?!#)(\D*\d|\{)", line)), 9))
    for dialect, shape in _SHAPES.items():
        if 2 * sum(bool(shape.fullmatch(line[:MAX_ROW_BYTES])) for line in last) > len(last):
            return dialect
    return None


def fields_of(sample: bytes, dialect: str) -> dict[str, list[str]]:
    """The texts of each field in `sample`, under its dotted name, in order of first appearance."""
    fields: dict[str, list[str]] = {}
    for name, text in Picker(dialect, [], 0).list_fields(sample + b"\n"):
        fields.setdefault(name.decode(errors="surrogateescape"), []).append(text.decode(errors="replace"))
    return fields


@dataclass(frozen=True)
class KeyedLayout(Recipe):
    dialect: str
    request: Reading
    names: tuple[str, ...]
    stamp_digits: int = 0
    """The length of line protocol's timestamps, which tells their unit and whether the last was cut."""

    newline: bytes = b"\n"
    start = 0

    @property
    def splittable(self) -> bool:
        return not self.needs_order

    def describe(self) -> str:
        unit = f", timestamps in {_stamp_unit(self.stamp_digits, self.request)}" if self.stamp_digits else ""
        return TITLES[self.dialect] + unit + super().describe()


def detect_keyed(
    sample: bytes,
    dialect: str,
    request: Reading,
    need_x: bool = True,
    reread: Callable[[], Iterable[bytes]] | None = None,
) -> KeyedLayout:
    """Chooses columns from `sample`, which is whole lines.

    `reread` gives the whole input in blocks. It is used for a field that the sample lacks or leaves open.
    """
    newline = b"\r" if b"\n" not in sample and b"\r" in sample.strip() else b"\n"
    sample = sample.replace(newline, b"\n")

    def whole_lines() -> Iterator[bytes]:
        return _whole_lines(block.replace(newline, b"\n") for block in (reread() if reread else [sample]))

    fields = fields_of(sample, dialect)
    if not fields:
        raise NoRowsYet(f"no line is well-formed {TITLES[dialect]}")
    if reread:
        _look_further(fields, dialect, request, whole_lines)
    names = tuple(fields)
    stamped = dialect == "influx" and "time" in fields
    if request.x or need_x:
        choice = choose(replace(request, x=request.x or ("time",) * stamped), names)
    else:
        y = request.y or (names[0] if len(names) == 1 else None)
        choice = choose(replace(request, x=(y,) if y else (), y=y), names)._replace(x=())
    digits = len(fields["time"][0]) if stamped else 0

    requests = []
    for place, pick in enumerate(choice.numbers):
        unit = request.time_unit if place == 0 and choice.x else None
        if stamped and pick.name == "time":
            unit = _stamp_unit(digits, request)
        requests.append(replace(request, time_unit=unit))
    picker = _picker(dialect, names, choice)
    chunks = (columns for block in whole_lines() for columns, _, _ in _picked(picker, block))
    rules = learn_recipe(choice, requests, chunks, bool(reread)).rules
    return KeyedLayout(choice, rules, dialect, request, names, digits, newline)


def _stamp_unit(digits: int, request: Reading) -> str:
    """Nanoseconds by the protocol, but writers may choose less. These lengths are the years 2001 to 2286."""
    return request.time_unit or {10: "s", 13: "ms", 16: "us"}.get(digits, "ns")


def _look_further(
    fields: dict[str, list[str]], dialect: str, request: Reading, whole_lines: Callable[[], Iterator[bytes]]
) -> None:
    """Adds fields that first appear after the sample, as those of a sensor that seldom reports do."""
    for wanted in filter(None, (*request.x, request.y, request.weight, *request.by, *request.extra)):
        # Case and escapes may differ, so the search is for the last plain word of the name.
        words = re.findall(rb"\w+", wanted.lower().encode(errors="replace"))
        searched = 0
        blocks = whole_lines()
        while words and not _has(fields, wanted) and searched < MAX_FIELD_SEARCH:
            if (block := next(blocks, None)) is None:
                break
            searched += len(block)
            for match in itertools.islice(re.finditer(words[-1] + rb"\b", block.lower()), 20):
                line = block[block.rfind(b"\n", 0, match.start()) + 1 : block.index(b"\n", match.end())]
                fields.update({k: v for k, v in fields_of(line, dialect).items() if k not in fields})


def _has(fields: Iterable[str], wanted: str) -> bool:
    try:
        find(wanted, list(fields))
    except UnknownColumnError:
        return False
    return True


def _whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for block in blocks:
        lines, end, rest = (rest[:MAX_ROW_BYTES] + block).rpartition(b"\n")
        if end:
            yield lines + end
    yield rest + b"\n"


def _picker(dialect: str, names: tuple[str, ...], choice: Choice) -> Picker:
    columns = [
        [names[position].encode(errors="surrogateescape") for position in pick.positions]
        for pick in (*choice.numbers, *choice.by)
    ]
    return Picker(dialect, columns, len(choice.numbers))


def _picked(
    picker: Picker, lines: bytes | memoryview
) -> Iterator[tuple[list[Texts], np.ndarray, np.ndarray]]:
    place = 0
    while place < len(lines):
        place, columns, starts, malformed = picker.pick(lines, place, _BATCH_ROWS)
        if len(starts):
            yield [Texts(*column) for column in columns], starts, malformed


class KeyedDecoder:
    """Turns bytes, split anywhere, into batches. A record that lacks a wanted field is a missing row."""

    totals = 0

    def __init__(
        self, layout: KeyedLayout, name: str = "input", at_start: bool = True, noun: str = "line"
    ) -> None:
        """Any line may be the first, so `at_start` changes nothing."""
        self._layout = layout
        self._name = name
        self._noun = noun
        self._picker = _picker(layout.dialect, layout.names, layout.choice)
        self._assembler = Assembler(layout)
        self._rest = bytearray()
        self.keys = self._assembler.key_reader.keys
        self.bad = 0
        self.first_bad: LineError | None = None
        self.places = np.empty(0, np.int64)
        """Where each row of the current batch begins, in a block of whole lines."""
        self.bad_places: list[int] = []
        """The same for the bad lines of the last block."""

    @property
    def pending(self) -> int:
        return len(self._rest)

    @property
    def lines(self) -> int:
        return int(self._picker.lines)

    @property
    def messages(self) -> int:
        return int(self._picker.messages)

    def feed(self, data: bytes | bytearray | memoryview) -> Iterator[Batch]:
        self.bad_places = []
        block = b"".join((self._rest, data)) if self._rest else bytes(data)
        if self._layout.newline == b"\r":
            block = block.replace(b"\r", b"\n")
        end = block.rfind(b"\n") + 1
        self._rest[:] = block[end:]
        yield from self._decode(block, end)
        if len(self._rest) > MAX_ROW_BYTES:
            raise self._error(self.lines + 1, f"the line is longer than {MAX_ROW_BYTES:,} bytes")

    def feed_all(self, blocks: Iterable[bytes | memoryview]) -> Iterator[Batch]:
        for block in blocks:
            yield from self.feed(block)

    def finish(self) -> Iterator[Batch]:
        last = bytes(self._rest).strip()
        stamp = re.search(rb" \d{%d,}$" % self._layout.stamp_digits, last)
        if self._layout.stamp_digits and last and not last.startswith(b"#") and not stamp:
            self._rest.clear()
            self.first_bad = self.first_bad or self._error(self.lines + 1, "the last line is cut short")
            self._reject(1)
        elif last:
            yield from self.feed(b"\n")

    def _decode(self, block: bytes, end: int) -> Iterator[Batch]:
        count = len(self._layout.rules)
        first_line = self.lines + 1
        for columns, starts, malformed in _picked(self._picker, memoryview(block)[:end]):
            codes = self._assembler.key_reader.read_buffers(columns[count:]) if columns[count:] else None
            batch, bad, explain = self._assembler.assemble(columns[:count], codes)
            bad = malformed if bad is None else bad | malformed
            if bad.any():
                if self.first_bad is None:
                    row = int(bad.argmax())
                    start = int(starts[row])
                    reason = self._malformed(block, start) if malformed[row] else explain(row)
                    self.first_bad = self._error(first_line + block.count(b"\n", 0, start), reason)
                self._reject(int(bad.sum()))
                self.bad_places += starts[bad].tolist()
                batch, starts = batch.take(~bad), starts[~bad]
            self.places = starts
            yield batch

    def _malformed(self, block: bytes, start: int) -> str:
        text = block[start : block.index(b"\n", start)].strip().decode(errors="replace")
        shown = text if len(text) <= 80 else f"{text[:50]} ... {text[-25:]}"
        return f"{shown!r} is not well-formed {TITLES[self._layout.dialect]}"

    def _reject(self, count: int) -> None:
        if self.first_bad and not self._layout.request.skip_bad:
            raise self.first_bad
        self.bad += count

    def _error(self, line: int, reason: str) -> LineError:
        return LineError(self._name, line, reason, self._noun)
