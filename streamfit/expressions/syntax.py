"""Users' expressions as Python's syntax trees. Nothing is ever compiled or run."""

import ast
import bisect
import re
from collections.abc import Iterable
from typing import NoReturn

from streamfit.errors import UsageError
from streamfit.limits import MAX_FORMULA_DEPTH, MAX_FORMULA_LENGTH

_TOKEN = re.compile(
    r"(?P<number>(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?P<name>[^\W\d]\w*(?:\.\w+)*)"
    r"""|(?P<quoted>`(?:[^`]|``)*`)|(?P<text>'(?:[^']|'')*'|"(?:[^"]|"")*"|\u2018[^\u2019]*\u2019|“[^”]*”)"""
    r"|\*\*|[<>=!]=|<>|&&|\|\||\S"
)
_BARE_DATE = re.compile(
    r"(?:19|2[01])\d\d(?:([-/])[01]?\d\1[0-3]?\d|-0\d)(?![\w.])|[0-3]?\d/[0-3]?\d/(?:19|2[01])\d\d(?![\w.])"
)
_STAND_INS = {"number": "0", "text": "0", "name": "_", "quoted": "_"}
_TYPESET = {"−": "-", "–": "-", "×": "*", "·": "*"}
_ARITHMETIC = {"^": "**", "[": "(", "]": ")"} | _TYPESET | {sign: sign for sign in ("**", *"+-*/(),")}
_LOGIC = {word: word for word in ("and", "or", "not", "in", "%", "<", ">", "<=", ">=", "==", "!=")}
_LOGIC |= {"=": "==", "<>": "!=", "≠": "!=", "≤": "<=", "≥": ">="}
_LOGIC |= {"&": "and", "&&": "and", "|": "or", "||": "or", "!": "not"}


class Syntax:
    """Python sees only stand-ins for names, numbers and texts, so `lambda` is a name and `007` a number.

    A model is arithmetic alone. With `has_logic` there are also comparisons, texts and back quotes.
    """

    def __init__(self, text: str, noun: str, has_logic: bool = False) -> None:
        if len(text) > MAX_FORMULA_LENGTH:
            raise UsageError(f"the {noun} is longer than {MAX_FORMULA_LENGTH:,} characters")
        self.text = text.strip() if has_logic else " ".join(text.translate(str.maketrans(_TYPESET)).split())
        self._noun = noun
        self._tokens = list(_TOKEN.finditer(self.text))
        self._starts: list[int] = []
        signs = _ARITHMETIC | _LOGIC if has_logic else _ARITHMETIC
        source, depth = "", 0
        for token in self._tokens:
            self._starts.append(len(source))
            kind = token.lastgroup if has_logic or token.lastgroup in ("number", "name") else None
            kind = None if kind == "name" and "." in token[0] and not has_logic else kind
            if has_logic and kind == "number" and (date := _BARE_DATE.match(self.text, token.start())):
                problem = f"{date[0]} would be arithmetic. A date goes in quotes, as in '2026-03-01'"
                raise UsageError(
                    f"in the {noun} {self.text[:80]!r}, at character {date.start() + 1}: {problem}"
                )
            word = signs.get(token[0].lower()) or _STAND_INS.get(kind or "", "?")
            source += f"{word} "
            depth += (word == "(") - (word == ")")
            if depth > MAX_FORMULA_DEPTH:
                self.refuse_depth()
        if "?" in source:  # before Python's parser, which would report some later trouble first
            self._refuse(source.index("?"))
        try:
            self.tree = ast.parse(source, mode="eval").body
        except SyntaxError as error:
            is_cut = "never closed" in error.msg or not error.offset or error.offset >= len(source)
            self._refuse(None if is_cut else (error.offset or 1) - 1)
        except (RecursionError, MemoryError):
            self.refuse_depth()

    def spelling(self, node: ast.expr) -> str:
        """That of a name, a number or a text, without its quotes."""
        return _unquoted(self._token_at(node.col_offset))

    def kind(self, node: ast.expr) -> str | None:
        """One of "number", "text", "name" and "quoted", or None if the node is more than one word."""
        is_word = isinstance(node, ast.Name | ast.Constant)
        return self._token_at(node.col_offset).lastgroup if is_word else None

    def about(self, node: ast.expr, problem: str) -> str:
        """A message that shows the place."""
        start = self._token_at(node.col_offset).start()
        return f"in the {self._noun} {self.text[:80]!r}, at character {start + 1}: {problem}"

    def refuse(self, node: ast.expr) -> NoReturn:
        self._refuse(node.col_offset)

    def refuse_depth(self) -> NoReturn:
        raise UsageError(f"the {self._noun} is nested more than {MAX_FORMULA_DEPTH} deep") from None

    def _token_at(self, offset: int) -> re.Match[str]:
        return self._tokens[bisect.bisect(self._starts, offset) - 1]

    def _refuse(self, offset: int | None) -> NoReturn:
        problem = "a number, a name or a bracket is missing at its end"
        if offset is not None:
            start = self._token_at(offset).start()
            rest = self.text[start:]
            advice = "Is an operator such as * or + missing?"
            if self._noun != "model":
                advice = "Is an operator missing, or `back quotes` around an odd name?"
                advice = "That quote never closes" if rest[0] in "'\"`" else advice
            problem = f"it makes no sense from {rest[:20]!r} on, at character {start + 1}. {advice}"
        raise UsageError(f"cannot read the {self._noun} {self.text[:80]!r}: {problem}") from None


def names_in(text: str) -> list[str]:
    """The words that may be columns, even where the text is no expression."""
    tokens = (t for t in _TOKEN.finditer(text[:MAX_FORMULA_LENGTH]) if t.lastgroup in ("name", "quoted"))
    return [
        _unquoted(token)
        for token in tokens
        if token[0].lower() not in (*_LOGIC, "pi", "true", "false")
        and not text[token.end() :].lstrip().startswith("(")
    ]


def closest(word: str, known: Iterable[str], likeness: float = 0.6) -> list[str]:
    """The one that was probably meant, or none."""
    import difflib

    return difflib.get_close_matches(word, known, 1, likeness)


def with_back_quotes(text: str, names: Iterable[str]) -> str:
    """Around each odd name, such as CO(GT), that stands in the text as it is spelled."""
    odd = {name.strip() for name in names if re.search(r"[^\W\d]", name) and "`" not in name}
    odd = {name for name in odd if not name.isidentifier() and name in text}
    if not odd:
        return text
    longest_first = "|".join(map(re.escape, sorted(odd, key=len, reverse=True)))
    pattern = rf"""`[^`]*`|'[^']*'|"[^"]*"|(?<![\w.])({longest_first})(?![\w.])"""
    return re.sub(pattern, lambda match: f"`{match[1]}`" if match[1] else match[0], text)


def _unquoted(token: re.Match[str]) -> str:
    word = token[0]
    return word[1:-1].replace(word[0] * 2, word[0]) if token.lastgroup in ("quoted", "text") else word
