"""The rules for single cells, held to Python's float, Fraction and datetime."""

import math
import random
import re
import struct
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from streamfit.errors import DataError
from streamfit.formats.detect.rules import infer_rule
from streamfit.formats.text.cells import CellReader, Rule
from streamfit.keys import Keys
from streamfit.options.reading import Reading
from streamfit.texts import Texts

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def exact(column):
    low = np.zeros_like(column.values) if column.low is None else column.low
    return [Fraction(a) + Fraction(b) if a == a else None for a, b in zip(column.values, low, strict=True)]


def read(texts, sample=None, **options):
    rule = infer_rule(sample or texts, Reading(**options), "v", clock=True)
    column, bad = CellReader(rule.narrowed(texts, last=True)).read(texts)
    return ["bad" if bad is not None and bad[i] else value for i, value in enumerate(exact(column))]


def nanoseconds(moment):
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1) * 1000


def digits(rng, most):
    text = "".join(rng.choices("0123456789", k=rng.randint(1, most)))
    cut = rng.randint(0, len(text))
    return rng.choice(["", "", "-", "+"]) + (text if rng.random() < 0.2 else f"{text[:cut]}.{text[cut:]}")


def halfway(rng):
    """The point between two doubles, or its neighbour in a late digit."""
    value = rng.uniform(1, 2) * 2.0 ** rng.randint(-30, 70)
    middle = (Fraction(value) + Fraction(math.nextafter(value, math.inf))) / 2
    places = rng.choice([0, 1, 3, 10, 17, 20, 120])
    whole = int(middle * 10**places) + rng.choice([0, 0, 1])
    return f"{whole // 10**places}.{whole % 10**places:0{places}}"


SPELLINGS = {
    "one word": lambda rng: digits(rng, 7),
    "two words": lambda rng: digits(rng, 14),
    "three words": lambda rng: digits(rng, 23),
    "longer": lambda rng: digits(rng, 60),
    "short exponents": lambda rng: f"{digits(rng, 12)}{rng.choice('eE')}{rng.randint(-25, 25):+03}",
    "exponents": lambda rng: f"{digits(rng, 22)}e{rng.randint(-350, 95)}",
    "repr": lambda rng: repr(rng.gauss(0, 1) * 10 ** rng.randint(-6, 18)),
    "any bits": lambda rng: repr(struct.unpack("d", struct.pack("Q", rng.randrange(0x58 << 56)))[0]),
    "halfway": halfway,
    **{f"{n} decimals": lambda rng, n=n: f"{rng.gauss(0, 1e4):#.{n}f}" for n in (0, 1, 7, 8, 15, 16)},
}


@pytest.mark.parametrize("kind", SPELLINGS)
@pytest.mark.parametrize("mark", ".,")
def test_numbers_are_those_of_float(kind, mark):
    rng = random.Random(kind)
    texts = [SPELLINGS[kind](rng) for _ in range(20_000)]
    column, bad = CellReader(Rule(decimal=mark)).read([text.replace(".", mark) for text in texts])
    assert bad is None
    assert [t for t, v in zip(texts, column.values.tolist(), strict=True) if v.hex() != float(t).hex()] == []


def test_a_digit_after_a_thousand_others_still_rounds():
    texts = ["9007199254740993." + "0" * 1000 + last for last in "01"] + ["0." + "0" * 900 + "1e901"]
    assert read(texts, ["1.5"]) == [2**53, 2**53 + 2, 1]


def test_only_what_float_accepts_is_a_number():
    rng = random.Random(1)
    for most in (5, 12, 22):
        texts = [
            "".join(rng.choices("0123456789" * 2 + "..-+e/:x", k=rng.randint(1, most))) for _ in range(20_000)
        ]
        column, bad = CellReader(Rule(decimal=".")).read(texts)
        for text, value, is_bad in zip(texts, column.values, bad, strict=True):
            try:
                expected = float(text)
            except ValueError:
                assert np.isnan(value) and is_bad == any(map(str.isdigit, text)), text
            else:
                assert is_bad if abs(expected) > 1e120 else value == expected, text


@pytest.mark.parametrize("text", [".", "-.", "1x.", "..", "1.2.", "--1."])
def test_a_point_in_its_usual_place_makes_no_number(text):
    assert read(["1.", text, "2."]) == [1, "bad" if "1" in text else None, 2]


def test_integers_keep_every_digit():
    rng = random.Random(2)
    numbers = [
        1,
        *(rng.randrange(-(2**63), 2**64) >> rng.randrange(14) for _ in range(5000)),
        2**64 - 1,
        -(2**63),
    ]
    assert read(list(map(str, numbers))) == numbers


@pytest.mark.parametrize(("unit", "power"), [("s", 9), ("ms", 6), ("us", 3), ("ns", 0)])
def test_unix_times_keep_every_nanosecond(unit, power):
    rng = random.Random(3)
    times = [
        rng.randrange(-(10**18), 2 * 10**18) // 10**cut * 10**cut for cut in range(10) for _ in range(300)
    ]
    assert read([f"{Decimal(time).scaleb(-power).normalize():f}" for time in times], time_unit=unit) == times


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["", "NaN", "NA", "?", "***", "-", "inf", "#DIV/0!", "Err:502", "-1.#IND", None], [None] * 11),
        (["1.5", "1.5", "1,5", "1.2.3", "12x", "0x1F", "1 2", "<5", "1e999"], [1.5, 1.5] + ["bad"] * 7),
        (["1,5", "2,25", "1.5", "1.234"], [1.5, 2.25, "bad", "bad"]),
        (["1,234.5", "1,234", "12,34,567", "1,23", "0,123"], [1234.5, 1234, 1234567, "bad", "bad"]),
        (["1.234,5", "1.234", "-1.234.567,25"], [1234.5, 1234, -1234567.25]),
        (["1 234,5", "1\xa0234,5", "1\u202f234", "1'234,5"], [1234.5, 1234.5, 1234, 1234.5]),
        (["950", "1,050"], [950, 1050]),
        (["21.5 °C", "-3°C", "4 °C", "70 °F", "5"], [21.5, -3, 4, "bad", "bad"]),
        (["5 m3/h", "6 m3/h", "7 m2/h"], [5, 6, "bad"]),
        (["$1,200.50", "-$3", "$-4"], [1200.5, -3, -4]),
        (["12.5%", "7 %"], [12.5, 7]),
        (["−2.5", " 3 ", "\xa04\xa0", '="5"', "'6", "1.5D+02"], [-2.5, 3, 4, 5, 6, 150]),
    ],
)
def test_spellings_of_numbers(texts, expected):
    assert read(texts, [text for text in texts if text is not None]) == expected


def test_fill_values_match_by_value_or_by_text():
    texts = ["1,5", "-200", "-200,0", "e42", "9,9e137"]
    assert read(texts, missing=("-200", "E42", "9.9e137")) == [1.5, None, None, None, None]
    assert read(["1 V", "-200", "2 V", "-200.0 V"], missing=("-200",)) == [1, None, 2, None]


def test_a_comma_before_three_digits_is_not_guessed():
    with pytest.raises(DataError, match="--decimal"):
        read(["1,250", "2,500"])
    assert read(["1,250"], decimal=",") == [1.25]
    assert read(["1,250"], decimal=".") == [1250]


def test_weights_cannot_be_negative():
    _, bad = CellReader(Rule(is_weight=True)).read(["1", "-1", "-0", "1e60"])
    assert bad.tolist() == [False, True, False, True]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y-%m-%d %H:%M:%S.%f",
        "%Y-%m-%dT%H:%M:%S,%fZ",
        "%Y-%m-%dT%H:%M:%S%z",
        "%Y-%m-%d %H:%M:%S.%f %z",
        "%Y-%m-%d %H:%M UTC",
        "%Y/%m/%d",
        "%Y%m%dT%H%M%SZ",
        "%Y%m%d%H%M%S",
        "%Y%m%d",
        "%Y-%m-%d_%H-%M-%S",
        "%Y-%j %H:%M",
        "%Y-%m",
        "%d.%m.%Y %H.%M.%S",
        "%d/%m/%y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%m-%d-%Y %I%p",
        "%d-%b-%y %H:%M:%S",
        "%B %d, %Y at %I:%M %p",
        "%b %Y",
        "%a, %d %b %Y %H:%M:%S %z",
        "%a %b %d %H:%M:%S %Y",
        "%d/%b/%Y:%H:%M:%S %z",
        "%H:%M:%S %d/%m/%Y",
        "%Y年%m月%d日 %H:%M",
    ],
)
@pytest.mark.parametrize("padded", [True, False])
def test_times_are_those_of_strptime(spelling, padded):
    rng = random.Random(spelling)
    moment, texts, expected = datetime(1969, 12, 1, tzinfo=UTC), [], []
    unpadded = spelling if "%m%d" in spelling else spelling.replace("%d", "%-d").replace("%m", "%-m")
    unpadded = unpadded.replace("%I", "%-I").replace(" %H:", " %-H:")

    def spelled(form):
        """A field at a time, as the strftime of Windows takes neither %-d nor every character."""
        return re.sub(
            r"%(-?)(.)", lambda field: moment.strftime(f"%{field[2]}").removeprefix("0" * len(field[1])), form
        )

    while moment.year < 2068:
        moment += timedelta(seconds=rng.random() * rng.choice([10, 1000, 50_000, 10**7]))
        if "%z" in spelling and rng.random() < 0.3:
            moment = moment.astimezone(timezone(timedelta(minutes=15 * rng.randint(-48, 48))))
        texts.append(spelled(spelling if padded else unpadded))
        expected.append(nanoseconds(datetime.strptime(spelled(spelling), spelling)))
    assert read(texts[:-1]) == expected[:-1]


def test_no_nanosecond_is_lost_in_any_century():
    texts = [
        "2026-01-01T00:00:00.123456789",
        "2026-01-01T00:00:01.000000001",
        "1659-01-01T00:00:00.000000007",
    ]
    new_year = nanoseconds(datetime(2026, 1, 1))
    assert read(texts) == [new_year + 123456789, new_year + 10**9 + 1, nanoseconds(datetime(1659, 1, 1)) + 7]


@pytest.mark.parametrize(
    "text",
    [
        *["2023-02-29 10:00:00", "1900-02-29 10:00:00", "2024-13-01 10:00:00", "2024-01-00 10:00:00"],
        *["2024-01-05 25:00:00", "2024-01-05 10:61:00", "2024-01-05 10:00:0x", "2024-01-05 13:00:00 PM"],
        *["2024-01-05 10:", "2024-01-0", "1704448800", "10:00:00", "01/02/2024", "2024-01-05 10:00:00 XYZ"],
    ],
)
def test_impossible_times_are_bad(text):
    good = "2024-01-05 10:00:00"
    assert read([good, text], [good]) == [nanoseconds(datetime(2024, 1, 5, 10)), "bad"]


def test_the_date_order_stays_open_until_a_date_settles_it():
    rule = infer_rule(["01/02/2024", "02/02/2024"], Reading(), "day")
    with pytest.raises(DataError, match="--date-order dmy or --date-order mdy"):
        CellReader(rule.narrowed(["03/02/2024"], last=True))
    assert rule.narrowed(["13/02/2024"]).date_order == "dmy"
    assert rule.narrowed(["02/13/2024"]).date_order == "mdy"
    assert infer_rule(["01/02/2024"], Reading(), "Date (MM/DD/YYYY)").date_order == "mdy"


def test_two_digit_years_that_may_come_first_are_not_guessed():
    assert infer_rule(["24/01/15", "24/01/16"], Reading()).orders == ("dmy", "ymd")
    assert infer_rule(["15/01/24", "16/01/24"], Reading()).orders == ("dmy",)


def test_times_of_day_are_seconds():
    assert read(["10:00:00", "10:00:01.5", "125:00:00"]) == [36000, 36001.5, 450000]
    assert read(["01:02.5", "01:03.0"]) == [62.5, 63]


def test_an_offset_outranks_the_time_zone():
    rule = replace(infer_rule(["2024-07-01 12:00"], Reading()), timezone="Europe/Berlin")
    column, _ = CellReader(rule).read(["2024-07-01 12:00", "2024-07-01 10:00Z"])
    assert exact(column) == [nanoseconds(datetime(2024, 7, 1, 10))] * 2


def test_keys_are_numbered_in_order_of_appearance():
    rng = random.Random(4)
    rows = [("k" * rng.randrange(40) + str(rng.randrange(300)), rng.choice(["", "é"])) for _ in range(20_000)]
    keys, codes = Keys(2), []
    for part in (rows[:7], rows[7:]):
        codes += keys.number([Texts.of(column) for column in zip(*part, strict=True)]).tolist()
    assert list(keys) == list(dict.fromkeys(rows))
    assert [keys[code] for code in codes] == rows
