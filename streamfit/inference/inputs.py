"""What a user hands to `predict`, as columns: by name wherever there are names, else by position."""

from collections.abc import Mapping, Sequence
from typing import Any

from streamfit.arrays import by_label, features_of, is_one_row, is_scalar, labels_of, named_column, sized
from streamfit.batch import Column
from streamfit.errors import UsageError
from streamfit.inference.figures import Subject
from streamfit.texts import Texts


def inputs_of(
    x: Any, numbers: Sequence[str], factors: Sequence[str], subject: Subject
) -> tuple[list[Column], list[Texts], bool]:
    """The numbers, the labels, and whether `x` was a single row."""
    names = (*numbers, *factors)
    if isinstance(x, Column) or (isinstance(x, list) and x and isinstance(x[0], Column)):
        return features_of(x, names), [], False
    terms = subject.provenance.other.get("terms", {})
    if len(names) == 1 and getattr(x, "name", None) in terms.get(names[0], ())[1:]:
        x = {x.name: x}  # a Series of the raw column, as `price` is for log(price)
    if (labels := labels_of(x, names)) is not None:
        if any(name in terms and name not in labels for name in names):
            columns = [_worked_out(x, labels, name, terms, subject) for name in names]
        else:
            columns = by_label(x, labels, names, subject.spec.labels)
        is_one = all(map(is_scalar, columns))
        size = max((len(column) for column in columns if not is_scalar(column)), default=1)
        columns = [[column] * size if is_scalar(column) else column for column in columns]
    else:
        is_one = is_one_row(x, len(names))
        rows = [x[()] if getattr(x, "ndim", None) == 0 else x] if is_one else sized(x)
        if not factors:
            return features_of(rows, names), [], is_one
        columns = [rows] if len(names) == 1 else list(zip(*rows, strict=False))
        if len(columns) != len(names):
            raise UsageError(f"each row needs a value for each of {', '.join(names)}")
    if len({len(column) for column in columns}) > 1:
        raise UsageError(f"the columns {', '.join(names)} differ in length")
    texts = [Texts.of(map(_spelled, column)) for column in columns[len(numbers) :]]
    return list(map(named_column, numbers, columns)), texts, is_one


def _worked_out(x: Any, labels: Sequence[Any], name: str, terms: Mapping[str, Any], subject: Subject) -> Any:
    """The values of a term such as `log(price)`, from the raw columns."""
    from zoneinfo import ZoneInfo

    from streamfit.expressions.translate import Operand, translate

    def raw(wanted: str) -> Any:
        if wanted not in labels:
            raise UsageError(f"x has no value for {wanted!r}, only for {', '.join(map(repr, labels[:30]))}")
        return by_label(x, labels, [wanted])[0]

    def operand(wanted: str) -> Operand:
        kind = getattr(values := raw(wanted), "dtype", values)
        zone = getattr(kind, "tz", None) or getattr(kind, "tzinfo", None) or getattr(kind, "time_zone", None)
        # A time without a zone is already on the clock that its parts are read from.
        zone = zone and (subject.provenance.request.timezone or zone)
        try:
            return Operand(wanted, zone=ZoneInfo(zone) if isinstance(zone, str) else zone)
        except (KeyError, ValueError):
            raise UsageError(f"give {wanted!r} as times without a zone, on the clock of {zone}") from None

    if name in labels or name not in terms:
        return raw(name)
    term, sources = translate(terms[name][0], "term", operand)
    given = list(map(raw, sources))
    columns = [[values] if is_scalar(values) else values for values in given]
    result = term.column(
        [
            Texts.of(map(_spelled, values)) if is_text else named_column(source, values)
            for source, values, is_text in zip(sources, columns, term.reads_text, strict=True)
        ]
    )
    values = result.values.astype("M8[ns]") if result.is_time else result.values
    return values[0] if all(map(is_scalar, given)) else values


def _spelled(value: Any) -> str:
    value = value.as_py() if hasattr(value, "as_py") else value
    return "" if value is None or str(value) in ("nan", "<NA>") else str(value)
