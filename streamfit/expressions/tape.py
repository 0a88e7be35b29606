"""Arithmetic as data: a list of steps, each of which uses only earlier ones.

A step is known by its position. Equal steps are stored once, so a model and its derivatives share their work.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from streamfit.batch import Floats


class Node:
    """One step of a tape. Arithmetic on it, by operator or by NumPy, records further steps."""

    def __init__(self, tape: "Tape", position: int) -> None:
        self.tape, self.position = tape, position

    def __array_ufunc__(self, function: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or function not in _PARTIALS:
            return NotImplemented
        return self.tape.apply(function, *operands)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("a step is not an array")

    def __bool__(self) -> bool:
        raise TypeError("a step has no value to branch on")

    def __eq__(self, other: object) -> bool:
        raise TypeError("a step has no value to compare")

    def __neg__(self) -> "Node":
        return self.tape.apply(np.negative, self)

    def __abs__(self) -> "Node":
        return self.tape.apply(np.absolute, self)


def _record_operator(name: str, function: np.ufunc) -> None:
    setattr(Node, f"__{name}__", lambda self, other: self.tape.apply(function, self, other))
    setattr(Node, f"__r{name}__", lambda self, other: self.tape.apply(function, other, self))


_record_operator("add", np.add)
_record_operator("sub", np.subtract)
_record_operator("mul", np.multiply)
_record_operator("truediv", np.divide)
_record_operator("pow", np.power)

# For each function, its derivative by each operand, given the result `r` and the operands.
_PARTIALS: dict[np.ufunc, tuple[Callable[..., Any], ...]] = {
    np.add: (lambda r, a, b: 1, lambda r, a, b: 1),
    np.subtract: (lambda r, a, b: 1, lambda r, a, b: -1),
    np.multiply: (lambda r, a, b: b, lambda r, a, b: a),
    np.divide: (lambda r, a, b: 1 / b, lambda r, a, b: r * (-1 / b)),
    np.power: (lambda r, a, b: b * a ** (b - 1), lambda r, a, b: r * np.log(a)),
    np.maximum: (lambda r, a, b: (1 + np.sign(a - b)) / 2, lambda r, a, b: (1 - np.sign(a - b)) / 2),
    np.minimum: (lambda r, a, b: (1 - np.sign(a - b)) / 2, lambda r, a, b: (1 + np.sign(a - b)) / 2),
    np.negative: (lambda r, a: -1,),
    np.absolute: (lambda r, a: np.sign(a),),
    np.sign: (lambda r, a: 0,),
    np.square: (lambda r, a: 2 * a,),
    np.sqrt: (lambda r, a: 0.5 / r,),
    np.cbrt: (lambda r, a: 1 / (3 * r**2),),
    np.exp: (lambda r, a: r,),
    np.expm1: (lambda r, a: np.exp(a),),
    np.log: (lambda r, a: 1 / a,),
    np.log2: (lambda r, a: 1 / math.log(2) / a,),
    np.log10: (lambda r, a: 1 / math.log(10) / a,),
    np.log1p: (lambda r, a: 1 / (1 + a),),
    np.sin: (lambda r, a: np.cos(a),),
    np.cos: (lambda r, a: -np.sin(a),),
    np.tan: (lambda r, a: 1 + r**2,),
    np.arcsin: (lambda r, a: 1 / np.sqrt((1 - a) * (1 + a)),),
    np.arccos: (lambda r, a: -1 / np.sqrt((1 - a) * (1 + a)),),
    np.arctan: (lambda r, a: 1 / (1 + a**2),),
    np.sinh: (lambda r, a: np.cosh(a),),
    np.cosh: (lambda r, a: np.sinh(a),),
    np.tanh: (lambda r, a: 1 / np.cosh(a) ** 2,),
    np.arcsinh: (lambda r, a: 1 / np.sqrt(a**2 + 1),),
    np.arccosh: (lambda r, a: 1 / np.sqrt((a - 1) * (a + 1)),),
    np.arctanh: (lambda r, a: 1 / ((1 - a) * (1 + a)),),
}


class Tape:
    """Steps of four kinds: ("x", index), ("parameter", index), ("number", value), (function, *positions)."""

    def __init__(self) -> None:
        self.steps: list[tuple[Any, ...]] = []
        self._positions: dict[tuple[Any, ...], int] = {}

    def record(self, *step: Any) -> Node:
        if step not in self._positions:
            self._positions[step] = len(self.steps)
            self.steps.append(step)
        return Node(self, self._positions[step])

    def node(self, value: Node | float) -> Node:
        if isinstance(value, Node):
            return value
        if np.ndim(value):
            raise TypeError("an array cannot be a step")
        return self.record("number", float(value))

    def apply(self, function: np.ufunc, *operands: Node | float) -> Node:
        nodes = [self.node(operand) for operand in operands]
        steps = [self.steps[node.position] for node in nodes]
        if all(step[0] == "number" for step in steps):
            with np.errstate(all="ignore"):
                return self.node(function(*(step[1] for step in steps)))
        if function is np.multiply and steps[0] == ("number", 1):
            return nodes[1]
        if function in (np.multiply, np.divide, np.power) and steps[1] == ("number", 1):
            return nodes[0]
        if function is np.power and steps[1] == ("number", 2):
            return self.apply(np.square, nodes[0])
        return self.record(function, *(node.position for node in nodes))

    def gradient(self, result: Node, parameters: int) -> list[Node]:
        """Records the derivative of `result` by each parameter, with the chain rule from the outside in."""
        varies = self.reached_by("parameter")
        slopes: dict[int, Any] = {result.position: self.node(1)}
        for position in range(result.position, -1, -1):
            function, *operands = self.steps[position]
            if position not in slopes or isinstance(function, str):
                continue
            nodes = [Node(self, step) for step in (position, *operands)]
            for operand, partial in zip(operands, _PARTIALS[function], strict=True):
                if varies[operand]:
                    share = slopes[position] * partial(*nodes)
                    slopes[operand] = slopes[operand] + share if operand in slopes else share
        return [self.node(slopes.get(self.record("parameter", i).position, 0)) for i in range(parameters)]

    def reached_by(self, kind: str) -> list[bool]:
        """For each step, whether its value depends on a step of this kind."""
        reached: list[bool] = []
        for function, *operands in self.steps:
            reached.append(
                function == kind if isinstance(function, str) else any(reached[i] for i in operands)
            )
        return reached


class Program:
    """The steps of a tape that lead to some results, ready to run on columns."""

    def __init__(self, tape: Tape, results: Iterable[Node]) -> None:
        self._results = [result.position for result in results]
        needed = set(self._results)
        last_use = dict.fromkeys(needed, -1)
        for position in range(max(needed), -1, -1):
            function, *operands = tape.steps[position]
            if position in needed and not isinstance(function, str):
                needed.update(operands)
                last_use = dict.fromkeys(operands, position) | last_use

        # A row of the workspace serves a later step once its value has been used, which keeps it in cache.
        is_column = tape.reached_by("x")
        rows: dict[int, int] = {}
        free: list[int] = []
        self.width = 0
        self._plan: list[tuple[int, Any, list[Any], int | None]] = []
        for position in sorted(needed):
            function, *operands = tape.steps[position]
            if is_column[position] and function != "x":
                free += [rows[i] for i in set(operands) if i in rows and last_use[i] == position]
                rows[position] = free.pop() if free else self.width
                self.width = max(self.width, rows[position] + 1)
            self._plan.append((position, function, operands, rows.get(position)))

    def run(self, x: Sequence[Floats], parameters: Floats, workspace: Floats) -> list[Any]:
        """Each result: a number if all rows share it, else a column that may lie in `workspace`."""
        values: dict[int, Any] = {}
        for position, function, operands, row in self._plan:
            if function == "number":
                values[position] = operands[0]
            elif isinstance(function, str):
                values[position] = (x if function == "x" else parameters)[operands[0]]
            else:
                out = None if row is None else workspace[row]
                values[position] = function(*[values[i] for i in operands], out=out)
        return [values[position] for position in self._results]
