"""Reads a model such as `a*exp(-x/tau)+c` onto a tape."""

import ast
import math
import re
from collections.abc import Collection, Sequence

import numpy as np

from streamfit.errors import UsageError
from streamfit.expressions.syntax import Syntax
from streamfit.expressions.tape import Node, Tape
from streamfit.limits import MAX_PARAMETERS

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
_OPERATORS: dict[type[ast.AST], np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
}


class Formula:
    """`result` is the model's step on `tape`. `parameters` are its own names, in `order` or as they appear.

    `e` is Euler's number unless it is among the names `declared` as parameters.
    """

    def __init__(
        self, text: str, features: int, declared: Collection[str] = (), order: Sequence[str] = ()
    ) -> None:
        self._syntax = Syntax(re.sub(r"^\s*y\s*=", "", text), "model")
        self.text = self._syntax.text
        self.tape = Tape()
        self.parameters = list(order)
        self._columns = {f"x{i + 1}": i for i in range(features)} | ({"x": 0} if features == 1 else {})
        self._constants = {"pi": math.pi, "π": math.pi} | ({} if "e" in declared else {"e": math.e})
        # Operands before their operation and from left to right, without recursion: a sum may be long.
        nodes, waiting = [], [self._syntax.tree]
        while waiting:
            nodes.append(waiting.pop())
            waiting += self._operands(nodes[-1])
        steps: dict[ast.expr, Node] = {}
        for node in reversed(nodes):
            steps[node] = self._step(node, [steps[operand] for operand in self._operands(node)])
        self.result = steps[self._syntax.tree]

    def _operands(self, node: ast.expr) -> list[ast.expr]:
        """These are all the kinds of node that are allowed."""
        match node:
            case ast.BinOp():
                return [node.left, node.right]
            case ast.UnaryOp():
                return [node.operand]
            case ast.Call(func=ast.Name(), keywords=[]):
                return node.args
            case ast.Name() | ast.Constant():
                return []
        return self._syntax.refuse(node)

    def _step(self, node: ast.expr, operands: list[Node]) -> Node:
        match node:
            case ast.UnaryOp(op=ast.UAdd()):
                return operands[0]
            case ast.BinOp() | ast.UnaryOp():
                return self.tape.apply(_OPERATORS[type(node.op)], *operands)
            case ast.Call():
                return self._call(self._syntax.spelling(node.func), operands)
            case ast.Constant():
                return self.tape.node(float(self._syntax.spelling(node)))
        return self._named(self._syntax.spelling(node))

    def _call(self, name: str, operands: list[Node]) -> Node:
        function = FUNCTIONS.get(name.lower())
        if function is None:
            raise UsageError(
                f"the model calls {name!r}, which is not a function. A product needs its *. "
                f"The functions are {', '.join(sorted(FUNCTIONS))}"
            )
        if len(operands) != function.nin:
            raise UsageError(f"in the model, {name} takes {function.nin} value{'s' * (function.nin > 1)}")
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
            if len(self.parameters) >= MAX_PARAMETERS:
                raise UsageError(f"a model may have at most {MAX_PARAMETERS} parameters")
            self.parameters.append(name)
        return self.tape.record("parameter", self.parameters.index(name))
