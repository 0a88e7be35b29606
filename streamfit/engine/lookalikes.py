"""Finding a layout takes far longer than reading a small file, so files that look alike share one."""

import re
import string
from dataclasses import replace
from typing import Any

from streamfit.engine.inputs import Understood, as_text, constants_of, understand
from streamfit.formats.detect.layout import SAMPLE_BYTES, Layout
from streamfit.formats.detect.separators import is_aligned, kind_of
from streamfit.formats.detect.structure import line_shapes
from streamfit.formats.text.cells import Rule
from streamfit.formats.text.keyed import KeyedLayout
from streamfit.options.reading import Reading
from streamfit.sources.compression import head_of
from streamfit.sources.files import Input

_CLASSES = bytes.maketrans((string.digits + string.ascii_letters).encode(), b"0" * 10 + b"a" * 52)
_KEY = re.compile(rb'"[^"]*+"\s*:')
_CELL = re.compile(rb"(a)[a0_-]*+|-?(0)[0.]*+(?![-/:])")


class Lookalikes:
    """They have the same lines down to the first reading, and rows of the same shapes.

    The later ones are then held to the layout of the first, as the rows after a sample are.
    """

    def __init__(self, request: Reading) -> None:
        self._request = request
        self._head = 0
        self._is_keyed = False
        self._known: dict[Any, tuple[Layout | KeyedLayout, str]] = {}

    def understand(self, source: Input) -> Understood:
        sample, constants = head_of(source, SAMPLE_BYTES), constants_of(source, self._request)
        values = tuple(constants.values())
        if known := self._known.get(self._look(sample, constants)):
            layout, description = known
            return as_text(source, replace(layout, constants=values) if values else layout, description)
        found = understand(source, self._request)
        layout = found.layout
        if _is_settled(layout) and layout.constants == values and sample[layout.start :].isascii():
            self._head, self._is_keyed = layout.start, isinstance(layout, KeyedLayout)
            self._known[self._look(sample, constants)] = layout, layout.describe()
        return found

    def _look(self, sample: bytes, constants: dict[str, str]) -> Any:
        head, body = sample[: self._head], sample[self._head :]
        shapes = body.translate(None, b"0123456789-.") if self._is_keyed else line_shapes(body)
        first = body[: body.find(b"\n")]
        # Words may differ, but not which cells hold them. The digits of a key are part of its name.
        cells = _KEY.findall(first) if self._is_keyed else [_CELL.sub(rb"\1\2", first.translate(_CLASSES))]
        folders = [(name, kind_of(text)) for name, text in constants.items()]
        return head, frozenset(shapes.split(b"\n")), *cells, *folders


def _is_settled(layout: Any) -> bool:
    """Whether the text is read as it is, and the values of other files have nothing to add."""
    if isinstance(layout, KeyedLayout):
        is_direct = layout.noun == "line" and layout.dialect == "jsonl"
    else:
        is_direct = (
            isinstance(layout, Layout)
            and layout.codec == layout.encoding
            and not is_aligned(layout.separator)
        )
    return is_direct and not any(map(_is_open, layout.rules))


def _is_open(rule: Rule) -> bool:
    is_marked_on_a_guess = rule.is_guessed and (rule.likely == "," or rule.decimal == ",")
    return bool(
        rule.order_is_open
        or rule.words
        or rule.prefix
        or rule.suffix
        or (is_marked_on_a_guess and rule.decimal)
    )
