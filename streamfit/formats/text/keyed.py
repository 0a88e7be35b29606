"""Lines whose fields carry their own names: JSON, Influx line protocol and `temp:21.5 hum:40`."""

import codecs
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from streamfit._kernel.text.keyed_columns import Picker
from streamfit.batch import NOTHING
from streamfit.formats.columns import Heading, UnknownColumnError, choose, mentioned, needed
from streamfit.formats.decoder import Decoded, LineError, Passed, Tally, TextDecoder, shown
from streamfit.formats.detect.layout import NoRowsYet, with_constants
from streamfit.formats.detect.separators import kind_of
from streamfit.formats.prepare import sift
from streamfit.formats.recipe import Assembler, Recipe, learn_recipe
from streamfit.keys import Keys
from streamfit.limits import MAX_FIELD_SEARCH, MAX_ROW_BYTES
from streamfit.options.reading import Reading
from streamfit.texts import Texts

TITLES = {"jsonl": "JSON", "influx": "line protocol", "pairs": "name:value pairs"}
_BATCH_ROWS = 32768
_WORD = rb"(?:[^\s,=\\]|\\.)++"
_FIELD = _WORD + rb'=(?:"(?:[^"\\]|\\.)*+"|[-+.\d][-+.\deEiu]*+|[tTfF][a-zA-Z]*+)'
_NAME = rb"[A-Za-z_\x80-\xff][^:=,;|\t]*+"
_STAMP = rb"\[?\d(?:[-+/.:TZ\d]|,\d| \d\d?:){4,}+\]?\s+(?:->? +)?(?:\[?(?:INFO|DEBUG)\]? +)?"
_PAIR = rb"%s[:=] *+[^\s,;|]++(,\d++| \d\d?:[^\s,;|]++)?" % _NAME
_SHAPES = {
    "jsonl": re.compile(rb'\x1e?((%s)?([^{\[",;\t]+ )?(\[\s*)?\{\s*".*|\[\s*[-\d"].*\],?)' % _STAMP),
    "influx": re.compile(
        rb"(?:[^\s,\\]|\\.)++(,%s=%s)*+ +%s(,%s)*+( +-?\d+)?" % (_WORD, _WORD, _FIELD, _FIELD)
    ),
    # A time of day after a word, as in `Jan 5 12:30`, is no pair.
    "pairs": re.compile(rb"(?![^:=]*\b\d{1,2}:\d\d)(%s[ \t,;|]*+)++[^,;|\t]*" % _PAIR),
}
# After a time or with units, pairs are also aligned or delimited columns.
_LOOSE_PAIRS = re.compile(
    rb"(%s)?(?![^:=]*\b\d{1,2}:\d\d)(\d+ [^=,;|]*: )?(%s( [^\s,;|:=]{1,8}+(?![:=]))?[ \t,;|]*+)++[^,;|\t]*"
    % (_STAMP, _PAIR)
)


def dialect_of(sample: bytes, request: Reading | None = None) -> str | None:
    """The dialect of most of the last lines, which are past any title or banner. None if there is none."""
    tail = sample[-4096:] if sample.count(b"\n", -4096) > 40 else sample
    if not any(mark in tail for mark in b":=[{"):
        return None
    lines = (line.strip() for line in reversed(tail.removeprefix(codecs.BOM_UTF8).splitlines()))
    last = list(itertools.islice((line for line in lines if re.match(rb"(?!#)(\D*\d|\{)", line)), 9))

    def is_usual(shape: re.Pattern[bytes]) -> bool:
        return 2 * sum(bool(shape.fullmatch(line[:MAX_ROW_BYTES])) for line in last) > len(last)

    if dialect := next((dialect for dialect, shape in _SHAPES.items() if is_usual(shape)), None):
        # Line protocol has no word between its fields, while `a=1 b=2` has no measurement.
        return (
            "pairs"
            if dialect == "influx" and all(re.match(rb"[^ ,]*=[-+.\d]", line) for line in last)
            else dialect
        )
    if not is_usual(_LOOSE_PAIRS):
        return None
    named = [wanted for wanted in request.columns if not re.fullmatch(r"[\d+]+", wanted)] if request else []
    if not (request and request.columns):
        return "pairs"
    fields = fields_of(b"\n".join(last), "pairs")
    return "pairs" if any(_has(fields, wanted) for wanted in named) else None


def fields_of(sample: bytes, dialect: str) -> dict[str, list[str]]:
    """The texts of each field in `sample`, under its dotted name, in order of first appearance."""
    fields: dict[str, list[str]] = {}
    for name, text in Picker(dialect, [], 0).list_fields(sample + b"\n"):
        fields.setdefault(name.decode(errors="surrogateescape"), []).append(text.decode(errors="replace"))
    # The words of a banner must not come before the fields of the readings.
    return {name: texts for name, texts in fields.items() if len(texts) > 1 or dialect != "pairs"} | fields


def heading_of(fields: dict[str, list[str]]) -> Heading:
    examples = [
        next((text for text in texts if text and kind_of(text) != "text"), "") for texts in fields.values()
    ]
    return Heading(list(fields), [kind_of(text) or "text" for text in examples], examples, is_keyed=True)


@dataclass(frozen=True)
class KeyedLayout(Recipe):
    dialect: str
    request: Reading
    names: tuple[str, ...]
    stamp_digits: int = 0
    """The length of line protocol's first timestamp."""

    newline: bytes = b"\n"
    noun: str = "line"
    constants: tuple[str, ...] = ()
    """The columns that the input's path holds. Their positions follow those of `names`."""
    start = 0

    @property
    def splittable(self) -> bool:
        return not self.needs_order

    @property
    def can_be_joined(self) -> bool:
        return not self.stamp_digits  # else a last line may be cut

    def decoder(self, name: str = "input", at_start: bool = True, live: bool = False) -> TextDecoder:
        """Any line may be the first, so `at_start` changes nothing."""
        return _KeyedDecoder(self, name, live)

    def describe(self) -> str:
        unit = f", timestamps in {_stamp_unit(self.stamp_digits, self.request)}" if self.stamp_digits else ""
        return TITLES[self.dialect] + unit + super().describe()


def detect_keyed(
    sample: bytes,
    dialect: str,
    request: Reading,
    live: bool = False,
    reread: Callable[[], Iterable[bytes]] | None = None,
    constants: Mapping[str, str] = NOTHING,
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
    constants = {name: text for name, text in constants.items() if not _has(fields, name)}
    heading = with_constants(heading_of(fields), constants)
    choice = choose(replace(request, x=request.x or ("time",) * stamped), heading, live)
    digits = len(fields["time"][0]) if stamped else 0

    requests = []
    for place, pick in enumerate(choice.numbers):
        unit = request.time_unit if place == choice.clock else None
        if stamped and pick.name == "time":
            unit = request.time_unit or "ns"
        # Only a number in quotes can follow a locale.
        key = re.escape(pick.name.rpartition(".")[2].encode(errors="replace"))
        is_quoted = dialect == "pairs" or not request.decimal or re.search(key + rb'"?\s*[:=]\s*"', sample)
        requests.append(replace(request, time_unit=unit, decimal=request.decimal if is_quoted else "."))
    layout = KeyedLayout(
        choice, (), dialect, request, names, digits, newline, constants=tuple(constants.values())
    )
    picker = _picker(layout)
    chunks = (columns for block in whole_lines() for columns, *_ in _picked(picker, block, layout))
    return replace(layout, rules=learn_recipe(choice, requests, chunks, bool(reread)).rules)


def _stamp_unit(digits: int, request: Reading) -> str:
    """Nanoseconds by the protocol, but writers may choose less. These lengths are the years 2001 to 2286."""
    return request.time_unit or {10: "s", 13: "ms", 16: "us"}.get(digits, "ns")


def _look_further(
    fields: dict[str, list[str]], dialect: str, request: Reading, whole_lines: Callable[[], Iterator[bytes]]
) -> None:
    """Adds fields that first appear after the sample, as those of a sensor that seldom reports do."""
    for wanted in dict.fromkeys((*request.columns, *mentioned(request))):
        # Case and escapes may differ, so the search is for the last plain word of the name.
        words = re.findall(rb"\w+", wanted.lower().encode(errors="replace"))
        searched = 0
        blocks = whole_lines()
        while words and not _has(fields, wanted) and searched < MAX_FIELD_SEARCH:
            if (block := next(blocks, None)) is None:
                break
            searched += len(block)
            matches = itertools.islice(re.finditer(words[-1] + rb"\b", block.lower()), 20)
            for start in sorted({block.rfind(b"\n", 0, match.start()) + 1 for match in matches}):
                line = block[start : block.index(b"\n", start)]
                fields.update({k: v for k, v in fields_of(line, dialect).items() if k not in fields})


def _has(fields: Iterable[str], wanted: str) -> bool:
    try:
        needed(wanted, list(fields))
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


def _picker(layout: KeyedLayout) -> Picker:
    names = [name.encode(errors="surrogateescape") for name in layout.names] + [b"\n"] * len(layout.constants)
    picks = (*layout.choice.numbers, *layout.choice.texts)
    columns = [[names[position] for position in pick.positions] for pick in picks]
    return Picker(layout.dialect, columns, len(layout.choice.numbers), not layout.request.time_unit)


def _picked(
    picker: Picker, lines: bytes | memoryview, layout: KeyedLayout
) -> Iterator[tuple[list[Texts], np.ndarray, np.ndarray, np.ndarray]]:
    place = 0
    while place < len(lines):
        place, columns, starts, numbers, malformed = picker.pick(lines, place, _BATCH_ROWS)
        texts = [Texts(*column) for column in columns]
        for index, pick in enumerate(
            (*layout.choice.numbers, *layout.choice.texts) if layout.constants else ()
        ):
            if min(pick.positions) >= len(layout.names):
                text = " ".join(layout.constants[position - len(layout.names)] for position in pick.positions)
                texts[index] = Texts.coded([text], np.zeros(len(starts), np.intp))
        if len(starts):
            yield texts, starts, numbers, malformed


class _KeyedDecoder(TextDecoder):
    """A record that lacks a wanted field is a missing row."""

    def __init__(self, layout: KeyedLayout, name: str, live: bool) -> None:
        self._layout, self._name, self._live = layout, name, live
        self._picker = _picker(layout)
        self._assembler = Assembler(layout, live)
        self._rest = bytearray()
        self._bad = self._filtered = 0
        self._first_bad: LineError | None = None
        self._rejected: list[int] = []

    @property
    def keys(self) -> Keys:
        return self._assembler.keys

    @property
    def pending(self) -> int:
        return len(self._rest)

    @property
    def tally(self) -> Tally:
        picker = self._picker
        passed = tuple(
            Passed(self._name, line, "a comment" if text.startswith(b"#") else "a message", shown(text))
            for line, text in picker.passed
        )
        return Tally(picker.lines, self._bad, picker.messages, 0, self._first_bad, self._filtered, passed)

    def take_rejected(self) -> tuple[list[int], str]:
        taken = self._rejected, self._first_bad.reason if self._first_bad else ""
        self._rejected, self._first_bad = [], None
        return taken

    def feed(self, data: bytes | bytearray | memoryview) -> Iterator[Decoded]:
        block = b"".join((self._rest, data)) if self._rest else bytes(data)
        if self._layout.newline == b"\r":
            block = block.replace(b"\r", b"\n")
        end = block.rfind(b"\n") + 1
        self._rest[:] = block[end:]
        yield from self._decode(block, end)
        if len(self._rest) > MAX_ROW_BYTES:
            raise self._error(self._picker.lines + 1, f"the line is longer than {MAX_ROW_BYTES:,} bytes")

    def finish(self) -> Iterator[Decoded]:
        last = bytes(self._rest).strip()
        stamp = re.search(rb" (\d+)$", last)
        # Without a timestamp the line may end in a cut value, but it gives no row if the time is wanted.
        is_cut = (
            len(stamp[1]) not in (10, self._layout.stamp_digits, 19) if stamp else not any(self._layout.times)
        )
        if self._layout.stamp_digits and last and not last.startswith(b"#") and is_cut:
            self._rest.clear()
            self._reject([self._picker.lines + 1], "the last line is cut short")
        elif last:
            yield from self.feed(b"\n")

    def _decode(self, block: bytes, end: int) -> Iterator[Decoded]:
        count, keyed = len(self._layout.rules), len(self._layout.choice.by)
        for columns, starts, lines, malformed in _picked(self._picker, memoryview(block)[:end], self._layout):
            codes = self.keys.number(columns[count : count + keyed]) if keyed else None
            decoded, bad, explain = self._assembler.assemble(columns[:count], codes, columns[count + keyed :])
            decoded, bad = decoded._replace(lines=lines), malformed if bad is None else bad | malformed
            spared = self._assembler.spared
            lost = bad if spared is None else malformed | (bad & ~spared)
            kept = ~lost
            if truth := sift(decoded, self._layout.choice):
                bad = bad & (malformed | ~truth.fails)
                kept &= truth.holds
                self._filtered += int(np.count_nonzero(~kept & ~(bad & lost)))
            if bad.any():
                row = int(bad.argmax())
                reason = self._malformed(block, int(starts[row])) if malformed[row] else explain(row)
                self._first_bad = self._first_bad or self._error(int(lines[row]), reason)
                self._reject(lines[bad & lost].tolist(), reason)
            if not kept.all():
                decoded = decoded.take(np.flatnonzero(kept))
            yield decoded

    def _malformed(self, block: bytes, start: int) -> str:
        text = block[start : block.index(b"\n", start)].strip().decode(errors="replace")
        text = text if len(text) <= 80 else f"{text[:50]} ... {text[-25:]}"
        return f"{text!r} is not well-formed {TITLES[self._layout.dialect]}"

    def _reject(self, lines: list[int], reason: str) -> None:
        self._first_bad = self._first_bad or self._error(lines[0], reason)
        if self._live:
            self._rejected += lines
        elif not self._layout.request.skip_bad:
            raise self._first_bad
        self._bad += len(lines)

    def _error(self, line: int, reason: str) -> LineError:
        return LineError(self._name, line, reason, self._layout.noun)
