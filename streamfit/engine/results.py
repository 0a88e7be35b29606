"""The fits of a finished pass, with what was learned about the input."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from streamfit.engine.parts import Tally
from streamfit.engine.plan import Plan
from streamfit.inference.fit import Fit
from streamfit.models.groups import Groups
from streamfit.views.report import moment, number

Columns = str | int | Sequence[str | int] | None


def notes_of(planned: Plan, tally: Tally) -> dict[str, Any]:
    """What is saved beside the sums, so that `show` and `predict` understand them as `fit` did."""
    request = planned.request
    first_bad = [f"The first bad row: {tally.first_bad}"] if tally.first_bad else []
    return {
        "by": list(planned.by_names),
        "bad": tally.bad,
        "messages": tally.messages + tally.totals,
        "understood": [*planned.notes, *first_bad],
        "request": {
            "missing": list(request.missing),
            "date_order": request.date_order or planned.readings[0].layout.date_order,
            "time_unit": request.time_unit,
            "timezone": request.timezone,
        },
    }


def fits_of(model: Any, **overrides: Any) -> "Fit | Fits":
    """The fit of a model, or those of its groups, with what its notes say about the input."""
    if isinstance(model, Groups):
        return Fits(model.fits(**overrides), model.notes)
    return _annotated(model.fit(**overrides), model.notes)


def keyed_as_asked(result: Any, by: Columns) -> Any:
    """A list of one column gives keys that are tuples of one."""
    if isinstance(result, Fits) and isinstance(by, list | tuple) and len(by) == 1:
        result.in_tuples = True
    return result


class Fits(Mapping[Any, Fit]):
    """The fit of each group, worked out when it is asked for. Bad rows belong to no group: all count them."""

    def __init__(self, fits: Mapping[Any, Fit], notes: Mapping[str, Any]) -> None:
        self._fits = fits
        self._notes = notes
        self.in_tuples = False

    def __getitem__(self, key: Any) -> Fit:
        if self.in_tuples and not (isinstance(key, tuple) and len(key) == 1):
            raise KeyError(key)
        return _annotated(self._fits[key[0] if self.in_tuples else key], self._notes)

    def __iter__(self) -> Iterator[Any]:
        return ((key,) for key in self._fits) if self.in_tuples else iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def __repr__(self) -> str:
        from streamfit.views.groups import group_table

        return "\n".join(group_table(self, most=20))


def _annotated(result: Fit, notes: Mapping[str, Any]) -> Fit:
    messages, hints = notes.get("messages", 0), notes.get("hints", [])
    lines = [*result.notes, *([] if result.group else _ranges(result)), *notes.get("understood", [])]
    if messages:
        lines.append(f"Passed over {messages:,} line{'s' * (messages > 1)} without a reading.")
    details = {**result.details, **({"hints": hints} if hints else {})}
    return result._with(bad=notes.get("bad", result.bad), notes=(*lines, *hints), details=details)


def _ranges(result: Fit) -> list[str]:
    columns = zip((*result.names, result.target), (*result.times, False), result.ranges, strict=True)
    spans = [
        f"{name} {moment(low)} to {moment(high)} UTC"
        if is_time
        else f"{name} {number(low, 13)} to {number(high, 13)}"
        for name, is_time, (low, high) in columns
    ]
    return [f"Ranges: {'; '.join(spans)}."] if result.n else []
