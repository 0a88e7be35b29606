"""Works out the format and layout of one input, from a sample, and cuts it into parts."""

import codecs
import io
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from streamfit.engine.parts import BLOCK, Part, TablePart, TextPart
from streamfit.errors import DataError, StreamfitError
from streamfit.formats.columns import UnknownColumnError, fold, mentioned
from streamfit.formats.detect.layout import SAMPLE_BYTES, NoRowsYet, detect_layout
from streamfit.formats.text import documents
from streamfit.formats.text.delimited import settle_date_order, settle_top_total
from streamfit.formats.text.keyed import TITLES, detect_keyed, dialect_of
from streamfit.limits import MAX_DOCUMENT_BYTES, MAX_PREAMBLE_BYTES
from streamfit.options.reading import Reading
from streamfit.sources.compression import Compressed, head_of
from streamfit.sources.files import Held, Input, LocalFile, Spooled

if TYPE_CHECKING:
    from streamfit.formats.tables.arrow import Table

_SIGNATURES = {
    b"PAR1": "parquet",
    b"ARROW1\0": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"\x93NUMPY": "npy",
    b"PK\3\4": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
}


@dataclass(frozen=True)
class Understood:
    """An input, understood."""

    name: str
    layout: Any
    """Has x_names, y_name, by_names, times, date_order and order_is_open, whatever the format."""
    description: str
    size: int | None
    once: bool
    parts: Callable[[int | None], list[Part]]
    """Cuts the input into parts of about this many bytes, or with None leaves it whole."""


def understand(source: Input, request: Reading) -> Understood:
    sample = head_of(source, SAMPLE_BYTES)
    if sample[257:262] == b"ustar":
        raise DataError("a tar archive cannot be read as it is: unpack it first")
    kind = request.format or _kind_of(sample, request)
    if kind in ("parquet", "arrow", "npy"):
        table, source_read = _table(source, kind, sample)
        if constants := constants_of(source, request):
            from streamfit.formats.tables.partitions import WithConstants

            table = WithConstants(table, constants)
        return understand_table(source.name, table, source_read, request)
    if kind == "workbook":
        return _workbook(source, request)
    if kind == "json" or (kind == "jsonl" and _encoding(sample)):
        document = _whole(source)
        if encoding := _encoding(sample):
            document = document.decode(encoding, errors="replace").encode()
        lines = bytes(documents.json_lines(document, request)) if kind == "json" else document
        return _keyed(Held(source.name, lines), "jsonl", request, "record" if kind == "json" else "line")
    if kind in TITLES:
        return _keyed(source, kind, request, "line")
    return _delimited(source, request)


def is_lines(source: Input, request: Reading) -> bool:
    """Whether it can be read on from the start of any line."""
    sample = head_of(source, SAMPLE_BYTES)
    return (request.format or _kind_of(sample, request)) in ("csv", *TITLES) and not _encoding(sample)


def constants_of(source: Input, request: Reading) -> dict[str, str]:
    """The `name=value` folders above an input that are asked for as columns."""
    if "=" not in source.name:
        return {}
    asked = [*request.columns, *mentioned(request)]
    names = {fold(piece) for name in asked for piece in (name, *name.split("+"))}
    found = {name: text or "" for name, text in source.partitions.items() if fold(name) in names}
    return {name: re.sub(r"[\0\r\n]", " ", text) for name, text in found.items()}


def _kind_of(sample: bytes, request: Reading) -> str:
    for signature, kind in _SIGNATURES.items():
        if sample.startswith(signature) and (kind != "parquet" or sample[4:5] < b" " or sample[4] == 0x15):
            return kind
    if request.separator or request.header is not None:
        return "csv"
    if encoding := _encoding(sample):
        sample = sample.decode(encoding, errors="replace").encode()
    dialect = dialect_of(sample, request)
    # An array with a record a line is read as a document, so that a cut one is noticed.
    if documents.is_json_document(sample):
        return "json"
    return dialect or "csv"


def _encoding(sample: bytes) -> str | None:
    """That of JSON, where it is not UTF-8."""
    is_wide = sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return "utf-16" if is_wide else None


def _whole(source: Input) -> bytes:
    data, size = io.BytesIO(), source.size or 0
    for block, _ in source.blocks(BLOCK) if size <= MAX_DOCUMENT_BYTES else ():
        if (size := data.tell() + data.write(block)) > MAX_DOCUMENT_BYTES:
            break
    if size > MAX_DOCUMENT_BYTES:
        raise DataError(
            f"this format is read whole, up to {MAX_DOCUMENT_BYTES // 2**20:,} MB. "
            "CSV, JSON Lines and Parquet may have any size"
        )
    return data.getvalue()


def _rereader(source: Input) -> Callable[[], Iterator[bytes]] | None:
    return None if source.once else lambda: (block for block, _ in source.blocks(BLOCK))


def _sampled(source: Input, detect: Callable[[bytes, bool], Any]) -> tuple[Any, bytes | None]:
    """The layout, from as much as it takes to reach a row; and the sample, if that is the whole input."""
    size = SAMPLE_BYTES
    while True:
        sample = head_of(source, size)
        complete = len(sample) < size
        try:
            return detect(sample, complete), sample if complete else None
        except NoRowsYet:
            if complete or size >= MAX_PREAMBLE_BYTES:
                raise
            size = min(8 * size, MAX_PREAMBLE_BYTES)


def _delimited(source: Input, request: Reading, title: str = "") -> Understood:
    constants = constants_of(source, request)
    layout, whole = _sampled(
        source, lambda sample, complete: detect_layout(sample, request, complete, constants=constants)
    )
    reread = (lambda: iter([whole])) if whole else _rereader(source)
    if layout.order_is_open and reread:
        layout = settle_date_order(layout, reread)
    if (
        reread
        and not whole
        and layout.summed
        and layout.has_labels
        and not layout.order_is_open
        and not _resumed_at(source)
    ):
        layout = settle_top_total(layout, reread)
    description = layout.describe()
    if title:  # how the sheet was rewritten as text is no concern of the user's
        facts = (fact for fact in description.split(", ") if not fact.startswith(("tab", "UTF")))
        description = ", ".join([title, *facts]).replace(" line ", " row ")
    return as_text(source, layout, description)


def _keyed(source: Input, dialect: str, request: Reading, noun: str) -> Understood:
    def detect(sample: bytes, complete: bool) -> Any:
        lines = sample if complete else sample[: max(sample.rfind(b"\n"), sample.rfind(b"\r")) + 1]
        reread = (lambda: iter([sample])) if complete else _rereader(source)
        return detect_keyed(lines, dialect, request, reread=reread, constants=constants_of(source, request))

    layout, _ = _sampled(source, detect)
    return as_text(source, replace(layout, noun=noun), layout.describe())


def as_text(source: Input, layout: Any, description: str) -> Understood:
    def parts(size: int | None) -> list[Part]:
        if source.size is None:
            return [TextPart(source.name, source, 0, source.stored_size or 0, layout)]
        begin = _resumed_at(source)
        first = max(begin, layout.start)
        count = max(round((source.size - first) / size), 1) if size and layout.splittable else 1
        cuts = [first + (source.size - first) * i // count for i in range(1, count)]
        return [
            TextPart(source.name, source, start, stop - start, layout, stop, follows=start > begin)
            for start, stop in itertools.pairwise([begin, *dict.fromkeys(filter(None, cuts)), source.size])
        ]

    packing = f"{source.codec}, " if isinstance(source, Compressed) else ""
    return Understood(source.name, layout, packing + description, source.stored_size, source.once, parts)


def _resumed_at(source: Input) -> int:
    return int(getattr(source, "start", 0))


def _workbook(source: Input, request: Reading) -> Understood:
    refusal: StreamfitError | None = None
    with Held(source.name, _whole(source)).open() as workbook:
        for title, text, of_text in documents.sheets(workbook, request):
            try:
                return _delimited(Held(source.name, text), of_text, title)
            except (UnknownColumnError, NoRowsYet) as error:
                if refusal is None or isinstance(refusal, NoRowsYet):
                    refusal = type(error)(f"{title}: {error}")
    raise refusal or NoRowsYet("the workbook is empty")


def _table(source: Input, kind: str, sample: bytes) -> tuple["Table", Input]:
    from streamfit.formats.tables import files as tables

    if kind == "arrow" and not sample.startswith(b"ARROW1"):
        sampler = partial(source.open, sampling=True)
        return tables.ArrowStream(source.open, sampler, source.stored_size or 0, source.once), source
    if source.size is None:
        source = Spooled(source)
    opener = partial(source.open, sampling=True)  # columns are read here and there, as samples are
    if isinstance(source, LocalFile) and kind != "npy":
        opener = tables.native_opener(source.path)
    if kind == "arrow":
        return tables.ArrowFile(opener, source.size or 0), source
    return tables.Parquet(opener) if kind == "parquet" else tables.Npy(opener), source


def understand_table(name: str, table: "Table", source: Input | None, request: Reading) -> Understood:
    from streamfit.formats.tables.arrow import detect_table

    layout = detect_table(table, request)
    in_order = layout.needs_order or bool(request.timezone)

    def parts(size: int | None) -> list[Part]:
        pieces = table.pieces(size if size and not in_order else 2**62)
        return [
            TablePart(name, source, piece.start, its_size, table, layout, piece) for piece, its_size in pieces
        ]

    size = sum(part.size for part in parts(None))
    once = table.once or bool(source and source.once)
    return Understood(name, layout, table.title + layout.describe(), size or None, once, parts)
