"""What is saved beside the sums, so that `show` and `predict` understand them as `fit` did."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from streamfit.errors import StateError
from streamfit.options.reading import Reading

_COUNTS = ("bad", "messages", "filtered")


@dataclass(frozen=True)
class Provenance:
    by: tuple[str, ...] = ()
    bad: int = 0
    messages: int = 0
    """Lines that were not meant as readings."""
    understood: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()
    request: Reading = field(default_factory=Reading)
    """How cells were read."""
    filtered: int = 0
    levels: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Each `C(column)` with its levels, sorted. Sums have a column for every level."""
    season: tuple[str, ...] = ()
    """Sums have all the waves of these, and a fit has those that the rows can tell apart."""
    absorbed: bool = False
    """Whether the last column of `by`, but for that of y, holds levels with only an intercept each."""
    has_y_key: bool = False
    """Whether the last column of `by` says which y the sums are of."""
    other: Mapping[str, Any] = field(default_factory=dict)
    """Anything that JSON can hold, such as the rest of a watch's state."""

    @property
    def needs_finishing(self) -> bool:
        """Whether the sums hold more than a fit solves for: see `models.finishing`."""
        return bool(self.levels or self.season or self.absorbed)

    def without_counts(self) -> "Provenance":
        return self if self is UNKNOWN else replace(self, **dict.fromkeys(_COUNTS, 0))  # type: ignore[arg-type]

    def merged(self, later: "Provenance") -> "Provenance":
        if later is UNKNOWN:
            return self
        if self.by and later.by and self.by != later.by:
            raise StateError(
                f"cannot merge models that differ in their groups: {list(self.by)} and {list(later.by)}"
            )
        if self.by and later.by and (self.absorbed, self.has_y_key) != (later.absorbed, later.has_y_key):
            raise StateError(f"cannot merge models in which {self.by[-1]!r} has different roles")
        counts = {name: getattr(self, name) + getattr(later, name) for name in _COUNTS}
        return Provenance.from_saved(later.saved() | self.saved() | counts)

    def saved(self) -> dict[str, Any]:
        known = vars(self) | {"request": self.request.chosen(), "other": None}
        return {name: value for name, value in known.items() if value} | dict(self.other)

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> "Provenance":
        other = dict(saved)
        request = Reading.of(**other.pop("request", {}))
        known: dict[str, Any] = {name: int(other.pop(name, 0)) for name in _COUNTS}
        known |= {name: tuple(other.pop(name, ())) for name in ("by", "season", "understood", "hints")}
        known |= {name: bool(other.pop(name, False)) for name in ("absorbed", "has_y_key")}
        known["levels"] = tuple((name, tuple(levels)) for name, levels in other.pop("levels", ()))
        return cls(**known, request=request, other=other) if saved else UNKNOWN


UNKNOWN = Provenance()
