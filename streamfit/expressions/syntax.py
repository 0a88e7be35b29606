"""Users' expressions as Python's syntax trees. Nothing is ever compiled or run."""

import ast
import bisect
import re
from typing import NoReturn

from streamfit.errors import UsageError
from streamfit.limits import MAX_FORMULA_DEPTH, MAX_FORMULA_LENGTH

_TYPESET = str.maketrans("−–×·", "--**")
_TOKEN = re.compile(r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?P<name>[^\W\d]\w*)|\*\*|\S")
_SIGNS = {"^": "**", "[": "(", "]": ")"} | {sign: sign for sign in ("**", *"+-*/(),")}


class Syntax:
    """Python sees only stand-ins for names and numbers, so `lambda` is a name and `007` a number."""

    def __init__(self, text: str, noun: str) -> None:
        if len(text) > MAX_FORMULA_LENGTH:
            raise UsageError(f"the {noun} is longer than {MAX_FORMULA_LENGTH:,} characters")
        self.text, self._noun = " ".join(text.translate(_TYPESET).split()), noun
        self._tokens = list(_TOKEN.finditer(self.text))
        self._starts: list[int] = []
        source, depth = "", 0
        for token in self._tokens:
            self._starts.append(len(source))
            word = {"number": "0", "name": "_"}.get(token.lastgroup or "") or _SIGNS.get(token[0], "?")
            source += f"{word} "
            depth += (word == "(") - (word == ")")
            if depth > MAX_FORMULA_DEPTH:
                self._refuse_depth()
        try:
            self.tree = ast.parse(source, mode="eval").body
        except SyntaxError as error:
            is_cut = "never closed" in error.msg or not error.offset or error.offset > len(source)
            self._refuse(None if is_cut else (error.offset or 1) - 1)
        except (RecursionError, MemoryError):
            self._refuse_depth()

    def spelling(self, node: ast.expr) -> str:
        """That of a name or a number."""
        return self._token_at(node.col_offset)[0]

    def refuse(self, node: ast.expr) -> NoReturn:
        self._refuse(node.col_offset)

    def _token_at(self, offset: int) -> re.Match[str]:
        return self._tokens[bisect.bisect(self._starts, offset) - 1]

    def _refuse(self, offset: int | None) -> NoReturn:
        problem = "a number, a name or a bracket is missing at its end"
        if offset is not None:
            rest = self.text[self._token_at(offset).start() :]
            problem = f"it makes no sense from {rest[:20]!r} on. Is an operator such as * or + missing?"
        raise UsageError(f"cannot read the {self._noun} {self.text[:80]!r}: {problem}") from None

    def _refuse_depth(self) -> NoReturn:
        raise UsageError(f"the {self._noun} is nested more than {MAX_FORMULA_DEPTH} deep") from None
