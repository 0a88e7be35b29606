"""Works out from a sample how the cells of one column are spelled."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from streamfit._kernel.text.cell_reader import Trouble  # type: ignore[attr-defined]
from streamfit._kernel.text.time_grammar import Bare  # type: ignore[attr-defined]
from streamfit.errors import DataError
from streamfit.formats.text.cells import DAY_OF_YEAR, Rule, read_times
from streamfit.options.reading import DATE_ORDERS, Reading
from streamfit.time import may_be_date_name, unit_in_name, unix_unit

_GROUP = "[ '\u2019\xa0\u202f\u2009]"
_SIGN = "[-+−–]?"
_PREFIX = r"[$€£¥₹]|R\$|CHF|USD|EUR|GBP|(?!Err:)[^\W\d][\w ()/%°]{0,30}[:=]"
_BODY = rf"\d+(?:[.,]\d+|{_GROUP}\d{{3}}(?!\d))*\.?|[.,]\d+"
_UNIT = (
    r'(?![eE][-+]?$|[xX][\da-fA-F]+$)(?:[^\W\d_]|[%°‰$€£¥℃℉/"]|\*(?=[CF]))(?:[^\s,;|:]| (?=[^\W\d])){0,15}'
)
_NUMBER = re.compile(
    rf"{_SIGN}(?P<prefix>{_PREFIX})?\s*{_SIGN}(?P<body>{_BODY})(?:[eE][-+]?\d+|[dD][-+]\d+)?"
    rf"[*#†‡]*?\s*(?P<suffix>{_UNIT})?\0?"
)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:([.,])\d{2,3}(?=\1))*[.,]\d{3}")
_MIXED = re.compile(r"[1-9]\d{0,2}([.,])(?:\d{2,3}\1)*\d{3}(?!\1)[.,]\d*")
_PLAIN = re.compile(r"(?:(?!(?:1[89]|2[01])\d{4,}(?:\0|$))-?\d++(?:\.\d++)?(?:e[-+]?\d++)?(?:\0|$))++")
_ANY_DIGIT = str.maketrans("23456789", "11111111")
_DAY_OF_YEAR_NAME = re.compile(r"\+(?:doy|[jy]day|jd|julian.?day|day.?of.?year)(?:\+|$)", re.IGNORECASE)
_CLOCK_NAME = re.compile(r"(?<![a-z])hhmm(ss)?(?![a-z])", re.IGNORECASE)
_MONTH_NAME = re.compile(r"month|monat|mois|period|yyyymm|^ym$|dat[eu]", re.IGNORECASE)
_NO_TEXT = re.compile(
    r"\W*|#.*|[-+]?(n/?a|nan|nat|null|none|inf\w*|missing|unavailable|unknown|true|false)", re.I
)
_MINUTES_NAME = re.compile(r"(?<![:a-z])(?:mm?:ss?|min:sec)", re.IGNORECASE)


def spellings(cells: Iterable[str]) -> Counter[str]:
    """Counts the cells that hold a digit, taking as one those that differ only in their digits above 0."""
    counts = Counter("\0".join(cells).translate(_ANY_DIGIT).split("\0"))
    found: Counter[str] = Counter()
    for text, count in counts.items():
        if "0" in text or "1" in text:
            found[text.strip().removeprefix('="').removeprefix("'").removesuffix('"' * ('="' in text))] += (
                count
            )
    return found


def decimal_mark(body: str) -> str | None:
    """The decimal mark that a number's digits and marks prove, if they prove one."""
    marks = [mark for mark in body if mark in ".,"]
    if len(set(marks)) == 2 or (len(marks) == 1 and not _THOUSANDS.fullmatch(body)):
        return marks[-1]
    return None


def infer_rule(
    sample: Sequence[str],
    request: Reading,
    name: str = "",
    clock: bool = False,
    joined: bool = False,
    *,
    encoding: str = "utf-8",
    separator: str = "",
    neighbours: str | None = None,
) -> Rule:
    """`clock` marks the first x, and `joined` a time put together from several columns.

    `neighbours` is the decimal mark that the other columns prove.
    """
    rule = Rule(
        name,
        missing=request.missing,
        time_unit=unix_unit(request.time_unit) if clock else None,
        encoding=encoding,
    )
    if unit_in_name(name) and any(re.fullmatch(r"\d{10,}(\.\d*)?", cell) for cell in sample[:5]):
        rule = replace(rule, is_huge=True)
    fills = {fill.strip().lower() for fill in request.missing}
    cells = [cell for cell in sample if cell.strip().lower() not in fills] if fills else sample
    if (
        separator == ","
        and not (joined or request.decimal)
        and _PLAIN.fullmatch("\0".join(cells))
        and not _CLOCK_NAME.search(name)
    ):
        return replace(rule, decimal=".", is_guessed=True)
    found = spellings(cells)
    numbers = [(match, count) for text, count in found.items() if (match := as_number(text))]

    bare = _bare_digits(name, found, cells, joined) if joined or (clock and not request.time_unit) else 0
    if not found:
        words = dict.fromkeys(cell for cell in cells[:200] if not _NO_TEXT.fullmatch(cell.strip()))
        rule = replace(rule, words=tuple(words)[:3])
    if bare or 2 * sum(count for match, count in numbers if not match["suffix"]) < found.total():
        timed = replace(rule, bare=bare, timezone=request.timezone)
        if time_rule := _time_rule(timed, cells, request.date_order, joined):
            return time_rule

    affixes: Counter[tuple[str, str]] = Counter({("", ""): 0})
    for match, count in numbers:
        affixes[match["prefix"] or "", match["suffix"] or ""] += count
    prefix, suffix = affixes.most_common(1)[0][0]
    # The spellings have lost their digits, as in m3.
    if "1" in prefix + suffix:
        real = Counter(
            (m["prefix"] or "", m["suffix"] or "") for m in map(as_number, map(str.strip, cells)) if m
        )
        prefix, suffix = max(real, key=real.__getitem__, default=("", ""))
    bodies: Counter[str] = Counter()
    for match, count in numbers:
        bodies[match["body"]] += count
    marks = _marks(bodies, request.decimal, separator, neighbours)
    if marks is None:
        example = next(filter(_THOUSANDS.search, cells))
        raise DataError(
            f"in column {name!r}, {example.strip()!r} may hold a decimal mark or a thousands separator: "
            "name the decimal mark with --decimal . or --decimal ,"
        )
    is_guessed = not request.decimal and not any(decimal_mark(body) for body in bodies)
    return replace(
        rule,
        decimal=marks[0],
        likely="," if separator == ";" else ".",
        is_guessed=is_guessed,
        grouped=marks[1],
        prefix=prefix,
        suffix=suffix,
    )


def as_number(text: str) -> re.Match[str] | None:
    """The prefix, body and suffix of a number under either decimal mark."""
    match = _NUMBER.fullmatch(text) if len(text) < 1000 else None
    body = match["body"] if match else ""
    several_marks = body.count(".") + body.count(",") > 1
    return None if several_marks and not (_MIXED.fullmatch(body) or _THOUSANDS.fullmatch(body)) else match


def _marks(
    bodies: Counter[str], given: str | None, separator: str, neighbours: str | None
) -> tuple[str | None, bool] | None:
    """The decimal mark, and whether the other one separates thousands. None if the sample allows both."""
    if given:
        return given, True
    votes: Counter[str] = Counter()
    doubts: Counter[str] = Counter()
    grouping = set()
    for body, count in bodies.items():
        marks = [mark for mark in body if mark in ".,"]
        if len(marks) > 1:
            grouping.add(marks[0])
        if marks:
            proven = decimal_mark(body) or (_other(marks[0]) if len(marks) > 1 else None)
            (votes if proven else doubts)[proven or marks[0]] += count
    if votes:
        mark = max(votes, key=lambda mark: votes[mark] + doubts[mark] * (mark not in grouping))
        return mark, _other(mark) in grouping
    if not doubts:
        return neighbours or ("." if separator == "," else None), False

    # Every mark has exactly three digits after it.
    mark = doubts.most_common(1)[0][0]
    plain = {len(body) for body in bodies if body.isdigit()}
    passes_a_thousand = 3 in plain and max(plain) == 3
    if neighbours == mark:
        return mark, False
    if neighbours:
        return None if separator == "," == neighbours and not passes_a_thousand else (neighbours, True)
    if mark == ".":
        return None if passes_a_thousand and separator == ";" else (".", False)
    if passes_a_thousand:
        return None if separator == ";" else (".", True)
    return (",", False) if separator == ";" else None


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def _bare_digits(name: str, found: Counter[str], cells: Sequence[str], joined: bool) -> int:
    """Digits such as 20240131 are dates only if all of them can be, and the name or their number says so."""
    if joined:
        return int(Bare.DATES | Bare.MILLISECONDS * (unit_in_name(name.rpartition("+")[2]) == "ms"))
    if clock := _CLOCK_NAME.search(name):
        return int(Bare.HHMMSS if clock[1] else Bare.HHMM)
    if not found or not all(text.isdigit() and len(text) in (6, 8, 10, 12, 14) for text in found):
        return 0
    filled = {cell.strip() for cell in cells if cell.strip().isdigit()}
    if any(len(text) == 6 for text in found):
        # Twelve months and a step into the next year are no ordinary count.
        bare, says_so = (
            Bare.MONTHS,
            _MONTH_NAME.search(name) or (len(filled) > 12 and len({c[4:] for c in filled}) == 12),
        )
    else:
        bare, says_so = Bare.DATES, len(filled) >= 12 or may_be_date_name(name)
    is_recent = all(("19" if len(cell) == 10 else "18") <= cell < "22" for cell in filled)
    is_valid = (
        says_so and is_recent and not read_times(Rule(name, "date", bare=bare), list(filled), None)[1].any()
    )
    return int(bare) if is_valid else 0


def _time_rule(rule: Rule, cells: Sequence[str], order: str | None, joined: bool) -> Rule | None:
    if joined and _DAY_OF_YEAR_NAME.search(rule.name):
        return replace(rule, kind="date", orders=(DAY_OF_YEAR,))
    for kind in ("date", "clock"):
        rule = replace(rule, kind=kind)
        troubles = read_times(rule, cells, None)[1]
        filled = troubles != Trouble.MISSING
        if filled.any() and 2 * np.sum(troubles == Trouble.MALFORMED) <= filled.sum():
            break
    else:
        if not joined:
            return None
        rule = replace(rule, kind="date")
    if rule.kind == "clock":
        # A stopwatch shows 59:59 and then 1:00:00, where a clock shows 23:59.
        text = " ".join(cells)
        grows = re.search(r"(?<![:\d])[3-5]\d:\d\d 0?1:00:\d\d", text)
        return replace(rule, bare=rule.bare | Bare.MINUTES * bool(grows or _MINUTES_NAME.search(rule.name)))
    if order:
        return replace(rule, orders=(order,))
    unordered = troubles == Trouble.NO_ORDER
    if not unordered.any():
        return rule
    rule = replace(rule, orders=DATE_ORDERS, examples=(cells[int(unordered.argmax())],)).narrowed(cells)
    named = _order_in_name(rule.name)
    return replace(rule, orders=(named,)) if named in rule.orders and named else rule


def _order_in_name(name: str) -> str | None:
    """Reads `Date (MM/DD/YYYY)`, `TT.MM.JJJJ` and `year+month+day`."""
    day, month, year = r"(?:dd?|tt|dy|day)", r"(?:mm?|mo|month)", r"(?:yy|yyyy|jj|jjjj|yr|year)"
    for order, parts in {
        "dmy": (day, month, year),
        "mdy": (month, day, year),
        "ymd": (year, month, day),
    }.items():
        if re.search(rf"(?<![a-z]){'[-/.+_ ]?'.join(parts)}(?![a-z])", name.lower()):
            return order
    return None
