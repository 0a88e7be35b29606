"""Reads a model such as `a*exp(-x/tau)+c` onto a tape. The text is never handed to Python."""

import math
import re
from collections.abc import Collection, Sequence
from typing import NoReturn

import numpy as np

from streamfit.errors import UsageError
from streamfit.expressions.tape import Node, Tape
from streamfit.limits import MAX_FORMULA_DEPTH, MAX_FORMULA_LENGTH

_TRIGONOMETRIC = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
_PLAIN = ["exp", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "abs", "sign", *_TRIGONOMETRIC]
FUNCTIONS: dict[str, np.ufunc] = {
    **{name: getattr(np, name) for name in _PLAIN},
    **{prefix + name: getattr(np, "arc" + name) for prefix in ("arc", "a") for name in _TRIGONOMETRIC},
    "ln": np.log,
    "pow": np.power,
    "min": np.minimum,
    "max": np.maximum,
}
_OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_CLOSERS = {"(": ")", "[": "]"}
_TYPESET = str.maketrans("−–×·", "--**")
_TOKEN = re.compile(r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?P<name>[^\W\d]\w*)|\*\*|\S")


class Formula:
    """`result` is the model's step on `tape`. `parameters` are its own names, in `order` or as they appear.

    `e` is Euler's number unless it is among the names `declared` as parameters.
    """

    def __init__(
        self, text: str, features: int, declared: Collection[str] = (), order: Sequence[str] = ()
    ) -> None:
        if len(text) > MAX_FORMULA_LENGTH:
            raise UsageError(f"the model is longer than {MAX_FORMULA_LENGTH:,} characters")
        self.text = " ".join(re.sub(r"^\s*y\s*=", "", text.translate(_TYPESET)).split())
        self.tape = Tape()
        self.parameters = list(order)
        self._columns = {f"x{i + 1}": i for i in range(features)} | ({"x": 0} if features == 1 else {})
        self._constants = {"pi": math.pi, "π": math.pi} | ({} if "e" in declared else {"e": math.e})
        self._tokens = list(_TOKEN.finditer(self.text))[::-1]
        self._depth = 0
        self.result = self._sum()
        if self._tokens:
            self._refuse("an operator such as * or +")

    def _sum(self) -> Node:
        result = self._product()
        while sign := self._accept("+", "-"):
            result = self.tape.apply(_OPERATORS[sign], result, self._product())
        return result

    def _product(self) -> Node:
        result = self._factor()
        while sign := self._accept("*", "/"):
            result = self.tape.apply(_OPERATORS[sign], result, self._factor())
        return result

    def _factor(self) -> Node:
        self._depth += 1
        if self._depth > MAX_FORMULA_DEPTH:
            raise UsageError(f"the model is nested more than {MAX_FORMULA_DEPTH} deep")
        if sign := self._accept("+", "-"):
            result = -self._factor() if sign == "-" else self._factor()
        else:
            result = self._operand()
            if self._accept("**", "^"):
                result = self.tape.apply(np.power, result, self._factor())
        self._depth -= 1
        return result

    def _operand(self) -> Node:
        if opener := self._accept(*_CLOSERS):
            result = self._sum()
            self._expect(_CLOSERS[opener])
            return result
        if not self._tokens or not self._tokens[-1].lastgroup:
            self._refuse("a number, a name or a bracket")
        token = self._tokens.pop()
        if token.lastgroup == "number":
            return self.tape.node(float(token[0]))
        opener = self._accept(*_CLOSERS)
        return self._call(token[0], _CLOSERS[opener]) if opener else self._named(token[0])

    def _call(self, name: str, closer: str) -> Node:
        function = FUNCTIONS.get(name.lower())
        if function is None:
            raise UsageError(
                f"the model calls {name!r}, which is not a function. A product needs its *. "
                f"The functions are {', '.join(sorted(FUNCTIONS))}"
            )
        operands = [self._sum()]
        if function.nin == 2:
            self._expect(",")
            operands.append(self._sum())
        self._expect(closer)
        return self.tape.apply(function, *operands)

    def _named(self, name: str) -> Node:
        if name in self._columns:
            return self.tape.record("x", self._columns[name])
        if name in self._constants:
            return self.tape.node(self._constants[name])
        if name in FUNCTIONS and name not in ("min", "max"):  # these two are common names of parameters
            raise UsageError(f"in the model, {name} needs brackets: {name}(...)")
        if name == "x":
            raise UsageError(f"with several x columns, the model calls them {', '.join(self._columns)}")
        if name not in self.parameters:
            self.parameters.append(name)
        return self.tape.record("parameter", self.parameters.index(name))

    def _accept(self, *signs: str) -> str | None:
        return self._tokens.pop()[0] if self._tokens and self._tokens[-1][0] in signs else None

    def _expect(self, sign: str) -> None:
        if not self._accept(sign):
            self._refuse(repr(sign))

    def _refuse(self, wanted: str) -> NoReturn:
        place = f"before {self.text[self._tokens[-1].start() :][:20]!r}" if self._tokens else "at its end"
        raise UsageError(f"cannot read the model {self.text[:80]!r}: it needs {wanted} {place}")
