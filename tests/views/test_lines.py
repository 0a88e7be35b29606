import json
from decimal import Decimal

import numpy as np

from streamfit.texts import Texts
from streamfit.views.lines import Times, csv_lines, json_lines


def cells(column):
    return bytes(csv_lines([column], False)).decode().split("\n")[:-1]


def test_doubles_have_the_shortest_digits_that_read_back():
    rng = np.random.default_rng(0)
    twos, tens = 2.0 ** np.arange(-1074, 1024), np.array([float(f"1e{k}") for k in range(-320, 309)])
    edges = [np.nextafter(values, to) for values in (twos, tens) for to in (0, np.inf)]
    rounded = [np.round(rng.normal(size=2000) * 10.0**size, 6 - size) for size in range(-6, 18)]
    values = np.concatenate(
        [rng.integers(0, 2**64, 100_000, np.uint64).view(float), twos, tens, *edges, *rounded]
    )
    values = values[np.isfinite(values)].tolist()
    spelled = cells(np.array(values))
    assert list(map(float, spelled)) == values
    # Among large whole numbers, the shortest may lie exactly halfway to a neighbour, and is then not taken.
    # Subnormal numbers get all their digits.
    longer = [
        (text, value)
        for text, value in zip(spelled, values, strict=True)
        if Decimal(text) != Decimal(repr(value))
    ]
    assert [pair for pair in longer if not (1e13 < abs(pair[1]) < 1e40 or abs(pair[1]) < 2.3e-308)] == []


def test_spellings():
    values = np.array([0, -0.0, 1, -20.5, 1e-5, 1.5e-7, 123456789.125, 1e15, 1e16, np.nan, np.inf])
    assert ",".join(cells(values)) == "0,-0,1,-20.5,0.00001,1.5e-7,123456789.125,1000000000000000,1e+16,,"
    whole = [0, 7, -10, 10**8, 2**63 - 1, -(2**63)]
    assert cells(np.array(whole)) == list(map(str, whole))
    record = {"a": np.array([1.0, np.nan]), "b": np.array([True, False]), "c": Texts.of(['"', "é"])}
    lines = bytes(json_lines(record, 2)).splitlines()
    assert lines[0] == rb'{"a":1.0,"b":true,"c":"\""}'
    assert json.loads(lines[1]) == {"a": None, "b": False, "c": "é"}


def test_times_are_spelled_as_numpy_does():
    ticks = np.random.default_rng(1).integers(-(2**63) + 1, 2**63, 20_000)
    expected = [
        text.replace("T", " ") for text in np.datetime_as_string(ticks.view("M8[ns]"), timezone="UTC")
    ]
    assert cells(Times(ticks, 9)) == expected
    assert cells(Times(np.array([951782400 * 10**9, -(2**63)]), 0)) == ["2000-02-29 00:00:00Z", ""]
