"""Turns the text of a filter or a term into a `Term`, and settles which columns it reads as text."""

import ast
import math
import re
from collections.abc import Callable
from datetime import UTC, tzinfo
from typing import Any, NamedTuple, NoReturn
from unicodedata import normalize

from streamfit.errors import UsageError
from streamfit.expressions import calendar
from streamfit.expressions.syntax import Syntax, closest
from streamfit.expressions.term import FUNCTIONS, Term

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.Mod: "%"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_TRUTHS = {"true": 1.0, "false": 0.0}
_CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e} | _TRUTHS


class Operand(NamedTuple):
    """What is known of a column that an expression names."""

    source: Any
    kind: str = ""
    """As in a `Heading`."""
    unit: str | None = None
    """Of its numbers, if they are times."""
    zone: tzinfo | None = None


def translate(
    text: str, noun: str, look_up: Callable[[str], Operand], zone: tzinfo | None = None
) -> tuple[Term, tuple[Any, ...]]:
    """The term and the source of each operand. An error of `look_up` is raised again with its place."""
    syntax = Syntax(text, noun, has_logic=True)
    translator = _Translator(syntax, look_up, zone)
    try:
        (translator.condition if noun == "filter" else translator.number)(syntax.tree)
    except RecursionError:
        syntax.refuse_depth()
    if not translator.operands:
        translator.refuse(syntax.tree, "it uses no column. Back quotes hold an odd name or a position")
    sources, reads_text = zip(*translator.operands, strict=True)
    return Term(
        syntax.text, tuple(translator.steps), reads_text, tuple(translator.names), translator.zone
    ), sources


class _Translator:
    def __init__(self, syntax: Syntax, look_up: Callable[[str], Operand], zone: tzinfo | None) -> None:
        self._syntax, self._look_up = syntax, look_up
        self.steps: list[tuple[Any, ...]] = []
        self.operands: dict[tuple[Any, bool], int] = {}
        self.names: list[str] = []
        called = {node.func for node in ast.walk(syntax.tree) if isinstance(node, ast.Call)}
        names = [node for node in ast.walk(syntax.tree) if isinstance(node, ast.Name) and node not in called]
        for node in sorted(called, key=lambda node: node.col_offset):
            self._check_function(node)
        self._columns: dict[ast.expr, Operand] = {}
        for name in sorted(names, key=lambda node: node.col_offset):
            self._find(name)
        self.zone = zone or next((one.zone for one in self._columns.values() if one.zone), UTC)

    def refuse(self, node: ast.expr, problem: str) -> NoReturn:
        raise UsageError(self._syntax.about(node, problem))

    def _find(self, node: ast.Name) -> None:
        name = self._syntax.spelling(node)
        try:
            self._columns[node] = self._look_up(name)
        except UsageError as error:
            if name.lower() not in _CONSTANTS or self._syntax.kind(node) == "quoted":
                compared = (
                    one.comparators for one in ast.walk(self._syntax.tree) if isinstance(one, ast.Compare)
                )
                may_be_text = self._columns and any(node in ast.walk(n) for nodes in compared for n in nodes)
                advice = f". If {name} is a text, put it in quotes" * bool(may_be_text)
                raise type(error)(self._syntax.about(node, f"{error}{advice}")) from None

    def _check_function(self, node: ast.expr) -> None:
        if not isinstance(node, ast.Name):
            self.refuse(node, "a product needs its *")
        name, known = self._syntax.spelling(node), sorted({*FUNCTIONS, *calendar.PARTS, "missing"})
        if name == "C":
            self.refuse(node, "C() must be the whole of an -x")
        if name.lower() not in known:
            close = "".join(f" (did you mean {n}?)" for n in closest(name.lower(), known, 0.65))
            self.refuse(
                node,
                f"there is no function {name!r}{close}. A name with brackets needs `back quotes`. "
                f"The functions are {', '.join(known)}",
            )

    def condition(self, node: ast.expr) -> None:
        if isinstance(node, ast.BinOp) or self._kind(node) == "time":
            self.refuse(node, "this is a value, not a condition: compare it with something")
        self.number(node)

    def number(self, node: ast.expr) -> None:
        """Adds the steps for a node that is a number, a time or a condition."""
        match node:
            case ast.Name() if node in self._columns:
                self._operand(node, False)
            case ast.Name():
                self.steps.append(("number", 0, _CONSTANTS[self._syntax.spelling(node).lower()]))
            case ast.Constant():
                self._constant(node)
            case ast.UnaryOp(op=ast.UAdd()):
                self.number(node.operand)
            case ast.UnaryOp(op=ast.USub()):
                self._apply("negative", node.operand)
            case ast.UnaryOp(op=ast.Not()):
                self.condition(node.operand)
                self.steps.append(("opposite", 1))
            case ast.BinOp() if type(node.op) in _OPERATORS:
                self._apply(_OPERATORS[type(node.op)], node.left, node.right)
            case ast.BoolOp():
                for place, value in enumerate(node.values):
                    if self._syntax.kind(value) in ("number", "text"):
                        self.refuse(
                            value, "this is no condition. For one of several values, write a in (1, 2)"
                        )
                    self.condition(value)
                    self.steps += [("both" if isinstance(node.op, ast.And) else "either", 2)] * (place > 0)
            case ast.Compare():
                sides = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
                for place, (left, sign, right) in enumerate(sides):
                    self._comparison(left, sign, right)
                    self.steps += [("both", 2)] * (place > 0)
            case ast.Call(keywords=[]):
                self._call(node, self._syntax.spelling(node.func).lower())
            case _:
                self._syntax.refuse(node)

    def _apply(self, name: str, *nodes: ast.expr) -> None:
        for node in nodes:
            if name in ("+", "-") and any(self._moment(other) is not None for other in nodes):
                self._as_time(node, only_with_unit=True)
            else:
                self.number(node)
        self.steps.append(("apply", len(nodes), name))

    def _constant(self, node: ast.expr) -> None:
        word = self._syntax.spelling(node)
        if self._syntax.kind(node) == "number":
            self.steps.append(
                ("number", 0, int(word) if word.isdecimal() and len(word) < 30 else float(word))
            )
        elif (moment := self._moment(node)) is not None:
            self.steps.append(("number", 0, moment, True))
        else:
            self.refuse(
                node,
                f"{word!r} is a text, where a number or a date such as '2026-03-01 12:00' belongs. "
                "A column's name goes in `back quotes`",
            )

    def _call(self, node: ast.Call, name: str) -> None:
        count = FUNCTIONS[name].nin if name in FUNCTIONS else 1
        if len(node.args) != count:
            self.refuse(node, f"{name} takes {count} value{'s' * (count > 1)}")
        (first, *_) = node.args
        if name in FUNCTIONS:
            self._apply(name, *node.args)
        elif name == "missing":
            (self._text if self._kind(first) in ("text", "string") else self.number)(first)
            self.steps.append(("missing", 1))
        elif not any(inner in self._columns for inner in ast.walk(first) if isinstance(inner, ast.Name)):
            self.refuse(first, f"{name} takes a column of times")
        else:
            self.number(first)
            self.steps.append(("part", 1, name, self._unit(first)))

    def _comparison(self, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> None:
        if isinstance(sign, ast.In | ast.NotIn):
            self._membership(left, right)
            self.steps += [("opposite", 1)] * isinstance(sign, ast.NotIn)
            return
        name = _COMPARISONS[type(sign)]
        typed, other = (left, right) if self._syntax.kind(left) == "text" else (right, left)
        word = self._syntax.spelling(typed) if self._syntax.kind(typed) == "text" else None
        if self._are_texts(other, typed, name):
            self._text(left)
            self._text(right)
        elif word is None:
            self.number(left)
            self.number(right)
        else:
            for node in (left, right):
                self._beside_text(node, node is typed, word, other)
        self.steps.append(("compare", 2, name))

    def _are_texts(self, other: ast.expr, typed: ast.expr, sign: str) -> bool:
        kind = self._kind(other)
        if self._syntax.kind(typed) != "text":
            return {kind, self._kind(typed)} <= {"text", "string"}
        word = self._syntax.spelling(typed)
        if (
            other not in self._columns
            or (word and kind == "time")
            or (kind == "number" and word.lower() in _TRUTHS)
        ):
            return False
        is_time = self._moment(typed) is not None or calendar.seconds_of_clock(word) is not None
        return kind == "text" or not (is_time or (kind == "number" and sign not in ("==", "!=")))

    def _beside_text(self, node: ast.expr, is_typed: bool, word: str, other: ast.expr) -> None:
        """One side of a comparison with a text that stands for a date, a time of day or a number."""
        if (seconds := calendar.seconds_of_clock(word)) is not None:
            if not is_typed:
                self.number(node)
            self.steps.append(("number", 0, seconds) if is_typed else ("time_of_day", 1, self._unit(node)))
        elif re.fullmatch(r"[-+]?\d+\.?\d*", word) or word.lower() in _TRUTHS:
            self.steps.append(
                ("number", 0, float(_TRUTHS.get(word.lower(), word)))
            ) if is_typed else self.number(node)
        elif not is_typed:
            self._as_time(node)
        elif isinstance(other, ast.Call) and self._syntax.spelling(other.func).lower() == "date":
            self._constant(node)
            self.steps[-1] = ("number", 0, calendar.moment_of(word, UTC), True)  # a date has no zone
        else:
            self._constant(node)

    def _as_time(self, node: ast.expr, only_with_unit: bool = False) -> None:
        self.number(node)
        if not only_with_unit or self._kind(node) == "number":
            self.steps.append(("as_time", 1, self._unit(node)))

    def _membership(self, left: ast.expr, right: ast.expr) -> None:
        if self._syntax.kind(left) == "text" and right in self._columns:
            self._text(left)
            self._text(right)
            self.steps.append(("compare", 2, "within"))
            return
        listed = right.elts if isinstance(right, ast.Tuple) else [right]
        kinds = {self._syntax.kind(node) for node in listed}
        words = [self._syntax.spelling(node) for node in listed]
        if not listed:
            self.refuse(right, "the list is empty")
        elif kinds == {"text"} and all(self._are_texts(left, node, "==") for node in listed):
            self._text(left)
            self.steps.append(("among", 1, frozenset(normalize("NFC", word) for word in words)))
        elif kinds == {"number"} and max(map(len, words)) < 16:  # longer ones need more than a double
            self.number(left)
            self.steps.append(("among", 1, frozenset(map(float, words))))
        else:
            for place, node in enumerate(listed):
                self._comparison(left, ast.Eq(), node)
                self.steps += [("either", 2)] * (place > 0)

    def _text(self, node: ast.expr) -> None:
        if node in self._columns:
            self._operand(node, True)
        else:
            self.steps.append(("text", 0, self._syntax.spelling(node)))

    def _operand(self, node: ast.expr, is_text: bool) -> None:
        place = self.operands.setdefault((self._columns[node].source, is_text), len(self.operands))
        self.names[place:] = self.names[place:] or [self._syntax.spelling(node)]
        self.steps.append(("operand", 0, place))

    def _moment(self, node: ast.expr) -> int | None:
        is_text = self._syntax.kind(node) == "text"
        return calendar.moment_of(self._syntax.spelling(node), self.zone) if is_text else None

    def _kind(self, node: ast.expr) -> str:
        return self._columns[node].kind if node in self._columns else ""

    def _unit(self, node: ast.expr) -> str | None:
        return self._columns[node].unit if node in self._columns else None
