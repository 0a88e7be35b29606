"""The config file of a watch: its options as TOML keys. The options' own checks decide what is right."""

import difflib
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from streamfit.errors import FileError, UsageError
from streamfit.options.base import Options, declared, require, texts

_T = TypeVar("_T")
Keys = dict[str, Any]

LARGEST_FILE = 1 << 22


class Config:
    def __init__(self, path: str, *kinds: type[Options]) -> None:
        self._path = path
        self._defaults = {name: one.default for kind in kinds for name, one in declared(kind).items()}
        del self._defaults["config"]
        keys = self._table(_parsed(path), "", sources=(), series=())
        tables = keys.get("series", [])
        require(
            isinstance(tables, list) and all(isinstance(table, dict) for table in tables),
            f"{path}: series: begin each table with [[series]], in double brackets",
        )
        if tables:
            keys["series"] = [self._table(table, _within(i), match=()) for i, table in enumerate(tables)]
        if "sources" in keys:
            keys["sources"] = list(map(self._beside, texts(keys["sources"])))
        if isinstance(keys.get("state"), str):
            keys["state"] = self._beside(keys["state"])
        self._keys = keys

    def build(self, make: Callable[[Keys], _T], overrides: Keys) -> _T:
        """Gives `make` the keys. If it refuses them, the key without which it would not is named."""

        def complaint(keys: Keys) -> str | None:
            try:
                make(keys | overrides)
            except UsageError as error:
                return str(error)
            return None

        try:
            return make(self._keys | overrides)
        except UsageError as error:
            without = {place: complaint(rest) for place, rest in _without_each(self._keys)}
            cures = [place for place, other in without.items() if other is None]
            places = cures or [place for place, other in without.items() if other != str(error)]
            where = f"{self._path}: {' and '.join(places[:3])}" if places else f"with {self._path}"
            raise UsageError(f"{where}: {error}") from None

    def _table(self, table: Mapping[str, Any], within: str, **more: object) -> Keys:
        """Values are never shown, since they may be secrets."""
        defaults, keys = self._defaults | more, {}
        for key, value in table.items():
            name, where = key.replace("-", "_"), f"{self._path}: {key}{within}"
            name = "sources" if name == "source" else name
            if name not in defaults:
                near = difflib.get_close_matches(name, defaults, 1)
                raise UsageError(
                    f"{where}: there is no such option" + "".join(f"; did you mean {n}?" for n in near)
                )
            require(name not in keys, f"{where}: given twice")
            if name != "series" and (wanted := _wanted(value, defaults[name])):
                raise UsageError(f"{where}: takes {wanted}")
            keys[name] = value
        return keys

    def _beside(self, name: str) -> str:
        """A service has to find the same files from whichever folder it is started in."""
        if name == "-" or "://" in name:
            return name
        return os.path.join(os.path.dirname(self._path), os.path.expanduser(name))


def _parsed(path: str) -> Keys:
    try:
        with Path(path).open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    require(
        len(data) <= LARGEST_FILE, f"{path} is over the limit of {LARGEST_FILE >> 20} MB for a config file"
    )
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        keys = tomllib.loads(re.sub("\r\n?", "\n", text))
    except UnicodeError:
        raise UsageError(f"{path} is not text in UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        is_value = str(error).startswith(("Invalid value", "Expected newline"))
        hint = '. Text and durations need straight quotes, as in window = "6h"' * is_value
        hint = ". It holds a no-break space, as text copied from a web page may" if "\xa0" in text else hint
        raise UsageError(f"{path} is not valid TOML: {error}{hint}") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{path} holds a number or a nest of brackets that is too long to read") from None
    require(keys, f"{path} holds no options")
    return keys


def _wanted(value: Any, default: object) -> str | None:
    """Python would take "false" for true and true for 1, which in a file are mistakes."""
    if isinstance(default, bool):
        return None if isinstance(value, bool) else "true or false, without quotes"
    is_repeatable = default == ()
    values = value if is_repeatable and isinstance(value, list) else [value]
    if any(type(one) is int and not -(2**63) <= one < 2**63 for one in values):
        return "no whole number beyond TOML's 64 bits"
    if all(type(one) in (str, int, float) for one in values):
        return None
    return "text or a number, or a list of them" if is_repeatable else "one text or number"


def _within(index: int) -> str:
    return f" in [[series]] table {index + 1}"


def _without_each(keys: Keys) -> Iterator[tuple[str, Keys]]:
    tables = keys.get("series", [])
    for name in keys:
        if name not in ("series", "sources"):
            yield name, _without(keys, name)
    for i, table in enumerate(tables):
        for name in table:
            if name != "match":
                yield (
                    name + _within(i),
                    keys | {"series": [*tables[:i], _without(table, name), *tables[i + 1 :]]},
                )


def _without(keys: Keys, name: str) -> Keys:
    return {other: value for other, value in keys.items() if other != name}
