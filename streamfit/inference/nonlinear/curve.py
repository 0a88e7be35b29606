"""A nonlinear model: its values and its derivatives by each parameter, on a block of rows."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from streamfit.batch import Floats
from streamfit.errors import DataError, UsageError
from streamfit.expressions.formula import Formula
from streamfit.expressions.tape import Node, Program, Tape
from streamfit.inference.nonlinear.starts import NAMED
from streamfit.limits import MAX_PARAMETERS

Start = str | Mapping[str, float] | Iterable[float] | None
Function = Callable[..., Any]
Maker = Callable[[Sequence[Floats], Floats, Floats], "Curve"]  # from the x, y and weights of a sample

_NUDGE = 6e-6  # the cube root of the precision, at which a central difference is most accurate


class Curve:
    """A function that can only be called. Its derivatives are central differences."""

    workspace_rows = 0
    is_exact = False

    def __init__(self, text: str, start: Mapping[str, float], function: Function) -> None:
        if not 0 < len(start) <= MAX_PARAMETERS:
            raise UsageError(f"a model needs from 1 to {MAX_PARAMETERS} parameters, not {len(start)}")
        self.text = text
        self.names = tuple(start)
        self.start = np.array(list(start.values()), float)
        self._function = function

    def values(self, x: Sequence[Floats], parameters: Floats) -> Floats:
        # The function gets a copy, since it may write to its argument.
        result = self._function(np.array(x[0] if len(x) == 1 else x), *parameters)
        if np.shape(result) not in ((), x[0].shape) or np.iscomplexobj(result):
            raise UsageError("the model must return one real number for each row of x")
        return np.broadcast_to(np.asarray(result, float), x[0].shape)

    def linearise(self, x: Sequence[Floats], parameters: Floats, workspace: Floats) -> list[Floats]:
        """The values, then the derivatives by each parameter."""
        return [
            self.values(x, parameters),
            *(self._difference(x, parameters, i) for i in range(len(parameters))),
        ]

    def check_rows_are_apart(self, x: Sequence[Floats]) -> None:
        """A function that uses x[0] or x.mean() would be a different model in each block."""
        half = len(x[0]) // 2
        whole = self.values(x, self.start)
        for rows in (slice(half), slice(half, None)):
            if half and not np.allclose(
                self.values([c[rows] for c in x], self.start), whole[rows], 1e-9, 0, True
            ):
                raise UsageError(
                    "the model's value for a row must depend on that row's x alone, "
                    "since it is called on one block of rows at a time"
                )

    def _difference(self, x: Sequence[Floats], parameters: Floats, index: int) -> Floats:
        above, below = parameters.copy(), parameters.copy()
        nudge = _NUDGE * max(abs(parameters[index]), 1e-3 * (abs(self.start[index]) or 1))
        above[index] += nudge
        below[index] -= nudge
        return np.asarray((self.values(x, above) - self.values(x, below)) / (above[index] - below[index]))


class TapedCurve(Curve):
    """A model whose every step is known, so that its derivatives are exact."""

    is_exact = True

    def __init__(self, text: str, start: Mapping[str, float], result: Node) -> None:
        super().__init__(text, start, float)
        self._values = Program(result.tape, [result])
        self._linearised = Program(result.tape, [result, *result.tape.gradient(result, len(start))])
        self.workspace_rows = self._linearised.width

    def values(self, x: Sequence[Floats], parameters: Floats) -> Floats:
        workspace = np.empty((self._values.width, len(x[0])))
        return np.broadcast_to(self._values.run(x, parameters, workspace)[0], x[0].shape)

    def linearise(self, x: Sequence[Floats], parameters: Floats, workspace: Floats) -> list[Floats]:
        results = self._linearised.run(x, parameters, workspace[:, : len(x[0])])
        columns = [result if np.ndim(result) else np.full(len(x[0]), result) for result in results]
        for index, column in enumerate(columns[1:]):
            if not math.isfinite(column.sum()):
                # The chain rule can meet 0 times infinity where the model itself is smooth: a*x^b at x = 0.
                rows = ~np.isfinite(column)
                columns[index + 1] = column.copy()
                columns[index + 1][rows] = self._difference([c[rows] for c in x], parameters, index)
        return columns


def curve_maker(model: str | Function, start: Start, features: int) -> tuple[Sequence[str], Maker]:
    """Checks a model before any data is read, and gives its parameters' names and what makes its Curve."""
    if isinstance(model, str) and model.strip().lower() in NAMED:
        names, guess = NAMED[model.strip().lower()]
        if features > 1:
            raise UsageError(f"the {model} model takes one x")
        given = _starting_values(_parsed(start), names, is_partial=True)

        def guessed(x: Sequence[Floats], y: Floats, w: Floats) -> Curve:
            text, values = guess(x[0], y, w)
            if not np.ptp(x[0]) or not np.isfinite([*values.values()]).all():
                raise DataError(f"the data suggest no {model} curve to start from: x must vary")
            return _from_text(text, values | given, 1)

        return names, guessed
    if not isinstance(model, str) and not callable(model):
        raise UsageError(f"a model is an expression, a name or a function, not a {type(model).__name__}")
    curve = (_from_text if isinstance(model, str) else _from_function)(model, _parsed(start), features)

    def checked(x: Sequence[Floats], y: Floats, w: Floats) -> Curve:
        if not curve.is_exact:
            curve.check_rows_are_apart(x)
        return curve

    return curve.names, checked


def _from_text(text: Any, start: dict[str, float] | list[float], features: int) -> Curve:
    formula = Formula(text, features, start if isinstance(start, dict) else ())
    if not formula.tape.reached_by("x")[formula.result.position] and (
        len(formula.parameters) > 1 or formula.parameters != list(start)
    ):
        raise UsageError(
            f"the model {formula.text[:80]!r} does not use x. The -x column is called x in it; "
            f"several are x1, x2, ... The models with a name are {', '.join(NAMED)}"
        )
    values = _starting_values(start, formula.parameters)
    if isinstance(start, dict):  # the terms come in the order in which the user listed them
        values, formula = start, Formula(text, features, start, order=list(start))
    return TapedCurve(formula.text, values, formula.result)


def _from_function(function: Any, start: dict[str, float] | list[float], features: int) -> Curve:
    arguments = list(inspect.signature(function).parameters.values())
    names = [a.name for a in arguments if a.kind in (a.POSITIONAL_ONLY, a.POSITIONAL_OR_KEYWORD)][1:]
    if any(a.kind is a.VAR_POSITIONAL for a in arguments):
        more = start if isinstance(start, dict) else [f"p{i + 1}" for i in range(len(names), len(start))]
        names += [name for name in more if name not in names]
    # As in a call, the last arguments keep their defaults unless they are given a start.
    optional = {a.name for a in arguments if a.default is not a.empty}
    while (
        names
        and names[-1] in optional
        and (names[-1] not in start if isinstance(start, dict) else len(names) > len(start))
    ):
        names.pop()
    values = _starting_values(start, names)
    name = getattr(function, "__name__", "f")
    text = f"{name if name.isidentifier() else 'f'}({', '.join(['x', *names])})"

    tape = Tape()
    x = tuple(tape.record("x", i) for i in range(features))
    parameters = [tape.record("parameter", i) for i in range(len(names))]
    try:
        result = tape.node(function(x[0] if features == 1 else x, *parameters))
    except Exception:  # it does more than arithmetic; a real fault shows again when it gets numbers
        return Curve(text, values, function)
    return TapedCurve(text, values, result)


def _parsed(start: Any) -> dict[str, float] | list[float]:
    if isinstance(start, str):
        pairs = [item.partition("=") for item in start.replace(";", ",").split(",") if item.strip()]
        for name, sign, _ in pairs:
            if not sign:
                raise UsageError(f"starting values are written as a=1,tau=2.5; {name.strip()!r} has no =")
        start = {name.strip(): value for name, _, value in pairs}
        if len(start) < len(pairs):
            raise UsageError("a parameter has two starting values")
    if start is None or isinstance(start, Mapping):
        return {name: _finite(value, name) for name, value in (start or {}).items()}
    return [_finite(value, "each parameter") for value in start]


def _finite(value: Any, name: str) -> float:
    try:
        if math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError):
        pass
    raise UsageError(f"the starting value of {name} must be a finite number, not {value!r}")


def _starting_values(
    start: dict[str, float] | list[float], names: Sequence[str], is_partial: bool = False
) -> dict[str, float]:
    listed = ", ".join(names) or "none"
    if isinstance(start, list):
        if len(start) != len(names):
            raise UsageError(f"there are {len(start)} starting values, but the parameters are {listed}")
        return dict(zip(names, start, strict=True))
    if unknown := [name for name in start if name not in names]:
        raise UsageError(
            f"{unknown[0]!r} has a starting value but is not a parameter. The parameters are {listed}"
        )
    if (lacking := [name for name in names if name not in start]) and not is_partial:
        example = ",".join(f"{name}={start.get(name, 1):g}" for name in names)
        raise UsageError(
            f"no starting value for {', '.join(lacking)}. Give one for each parameter: --start {example}"
        )
    return {name: start[name] for name in names if name in start}
