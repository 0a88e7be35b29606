"""How an option is declared. One field gives the command's flag, Python's keyword and the check of both."""

import inspect
import operator
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from streamfit.errors import UsageError

ColumnName = str | int
ColumnNames = ColumnName | Sequence[ColumnName]
Path = str | os.PathLike[str]
_T = TypeVar("_T")
_F = TypeVar("_F", bound=Callable[..., Any])


class Declared(NamedTuple):
    read: Callable[[Any], Any]
    """Turns what was typed or passed into the field's type."""
    help: str
    """Empty for an option that only Python has."""
    metavar: str | None
    choices: Collection[str]
    flags: tuple[str, ...]
    group: str
    """Its heading in `--help`, if not that of its class."""


def option(
    default: _T,
    read: Callable[[Any], Any] = str,
    help: str = "",
    metavar: str | None = None,
    *,
    choices: Collection[str] = (),
    flags: tuple[str, ...] = (),
    group: str = "",
) -> _T:
    """A field that users can set. The flag is made from the field's name unless `flags` are given."""
    return field(default=default, metadata={"option": Declared(read, help, metavar, choices, flags, group)})


def texts(value: Any) -> tuple[str, ...]:
    """For an option that can be repeated. A single value needs no list."""
    return tuple(map(str, [value] if isinstance(value, str) or not isinstance(value, Iterable) else value))


def whole(value: Any) -> int:
    return int(value) if isinstance(value, str) else operator.index(value)


def as_given(value: Any) -> Any:
    return value


def require(is_fine: object, complaint: str) -> None:
    if not is_fine:
        raise UsageError(complaint)


_KINDS: dict[Any, str] = {float: "a number", whole: "a whole number", os.fspath: "a path"}


@dataclass(frozen=True)
class Options:
    """A subclass checks ranges and combinations in `__post_init__`."""

    heading: ClassVar[str] = ""
    """That of its flags in `--help`."""

    @classmethod
    def of(cls, **given: Any) -> Self:
        """From users' values. None means not given."""
        return cls(**_read(cls, given))

    def changed(self, **given: Any) -> Self:
        read = given and _read(type(self), given)
        return replace(self, **read) if read else self

    def chosen(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        known = declared(type(self))
        return {name: value for name in known if (value := getattr(self, name)) != known[name].default}


def declared(kind: type[Options]) -> dict[str, Field[Any]]:
    return {name: one for name, one in kind.__dataclass_fields__.items() if "option" in one.metadata}


def _read(kind: type[Options], given: Mapping[str, Any]) -> dict[str, Any]:
    known, values = kind.__dataclass_fields__, {}
    for name, value in given.items():
        if value is None:
            continue
        require(name in known and known[name].metadata, f"there is no option {name!r}")
        read, _, _, choices, *_ = known[name].metadata["option"]
        try:
            values[name] = read(value)
        except UsageError:
            raise
        except (TypeError, ValueError):
            raise UsageError(f"{name} must be {_KINDS.get(read, 'something else')}, not {value!r}") from None
        if choices and values[name] not in choices:
            raise UsageError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return values


def share_out(given: Mapping[str, Any], *kinds: type[Options]) -> list[Any]:
    """An instance of each kind, from the keywords that belong to it."""
    shares = [{name: given[name] for name in declared(kind) if name in given} for kind in kinds]
    for name in set(given).difference(*shares):
        raise UsageError(f"there is no option {name!r}")
    return [kind.of(**share) for kind, share in zip(kinds, shares, strict=True)]


def with_keywords(*kinds: type[Options], without: Collection[str] = ()) -> Callable[[_F], _F]:
    """Spells out a function's `**options` in its signature, for `help` and for notebooks' completion."""

    def spell_out(function: _F) -> _F:
        signature = inspect.signature(function)
        own = {name: one for name, one in signature.parameters.items() if one.kind != one.VAR_KEYWORD}
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=one.default, annotation=one.type)
            for kind in kinds
            for name, one in declared(kind).items()
            if name not in own and name not in without
        ]
        function.__signature__ = signature.replace(parameters=[*own.values(), *keywords])  # type: ignore[attr-defined]
        return function

    return spell_out
