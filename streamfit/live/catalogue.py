"""Which series there are, and what each is called."""

import re

from streamfit.live.step import Key

BLANK = ("", "", "")
"""The end of the key of a series that its group alone identifies."""
_HEAD = re.compile(r"((?:[^, \\]|\\.)*)((?:[^ \\]|\\.)*)")
_TAG = re.compile(r"((?:[^,=\\]|\\.)+)=((?:[^,\\]|\\.)*)")


def unescaped(text: str) -> str:
    return re.sub(r"\\([ ,=])", r"\1", text)


def tags_of(text: str) -> dict[str, str]:
    """Line protocol's, as in `host=a,path=/`."""
    return {unescaped(name): unescaped(value) for name, value in _TAG.findall(text)}


def head_of(line: bytes) -> tuple[str, str]:
    """The tags of a line of line protocol, in order of their names, and its measurement."""
    head = _HEAD.match(line.decode(errors="replace").lstrip())
    assert head
    return ",".join(sorted(tag[0] for tag in _TAG.finditer(head[2]))), unescaped(head[1])


def group_of(by: tuple[str, ...], key: Key) -> dict[str, str]:
    values = dict(zip(by, key, strict=False))
    return values | tags_of(key[-3]) | values if key[-3] else values


class Catalogue:
    """A name is a group's values and, only where that group has several series, a slash and the field."""

    def __init__(self, by: tuple[str, ...]) -> None:
        self.by = by
        self.keys: list[Key] = []
        self.names: list[str] = []
        self.fields: list[str] = []
        self.codes: dict[Key, int] = {}
        self.named: dict[str, int] = {}
        self._groups: dict[Key, list[int]] = {}

    def __len__(self) -> int:
        return len(self.keys)

    def members(self, key: Key) -> list[int]:
        """The series of the key's group."""
        return self._groups.get(key[:-2], [])

    def aliases(self, key: Key, y: str) -> list[str]:
        """What a series can be matched by, whichever others its group has. `y` stands in for no field."""
        label, (measurement, field) = self._label(key), key[-2:]
        ends = [field or y, *([measurement, f"{measurement}.{field or y}"] if measurement else [])]
        return [label, *(f"{label}/{end}" for end in ends), *ends]

    def add(self, key: Key) -> int:
        self.keys.append(key)
        self.names.append("")
        self.fields.append("")
        self._enter(len(self.keys) - 1)
        return len(self.keys) - 1

    def rekey(self, code: int, key: Key) -> None:
        self.members(self.keys[code]).remove(code)
        del self.codes[self.keys[code]]
        self.keys[code] = key
        self._enter(code)

    def _enter(self, code: int) -> None:
        key = self.keys[code]
        self.codes[key] = code
        members = self._groups.setdefault(key[:-2], [])
        members.append(code)
        first, label = self.keys[members[0]], self._label(key)
        if len(members) == 1:
            self._call(code, label, "")
            return
        had_several = bool(first[-2]) and self.fields[members[0]].partition(".")[0] == first[-2]
        has_several = had_several or key[-2] != first[-2]
        for member in members if len(members) == 2 or has_several != had_several else [code]:
            measurement, field = self.keys[member][-2:]
            self._call(member, label, ".".join(filter(None, (measurement * has_several, field))) or "y")

    def _call(self, code: int, label: str, field: str) -> None:
        if self.named.get(self.names[code]) == code:
            del self.named[self.names[code]]
        name = plain = "/".join(filter(None, (label, field)))
        number = 1
        while self.named.setdefault(name, code) != code:  # the topic a/b beside the field b of the topic a
            number += 1
            name = f"{plain} ({number})"
        self.names[code], self.fields[code] = name, field

    def _label(self, key: Key) -> str:
        values = (*key[:-3], *tags_of(key[-3]).values()) if key[-3] else key[:-3]
        if len(values) == 1:
            return values[0]
        return ", ".join(
            f'"{text.replace(chr(34), 2 * chr(34))}"' if "," in text or '"' in text else text
            for text in values
        )

    def only(self, codes: list[int]) -> "Catalogue":
        """These series keep their names."""
        kept = Catalogue(self.by)
        kept.restore([self.keys[c] for c in codes], [self.fields[c] for c in codes])
        return kept

    def restore(self, keys: list[Key], fields: list[str]) -> None:
        self.keys, self.names, self.fields = keys, [""] * len(keys), fields
        for code, key in enumerate(keys):
            self.codes[key] = code
            self._groups.setdefault(key[:-2], []).append(code)
            self._call(code, self._label(key), fields[code])
