import json
import random

import numpy as np
import pytest

import streamfit
from streamfit.formats.text.keyed import detect_keyed, dialect_of, fields_of
from streamfit.options.reading import Reading


def rows_of(pieces, **asked):
    data = b"".join(pieces)
    decoder = detect_keyed(data, dialect_of(data), Reading(**asked)).decoder()
    rows = []
    for batches in [*map(decoder.feed, pieces), decoder.finish()]:
        for batch in batches:
            keys = [] if batch.codes is None else [[batch.keys[code] for code in batch.codes]]
            rows += zip(
                batch.numbers[0].values.tolist(), batch.numbers[1].values.tolist(), *keys, strict=True
            )
    return rows, decoder


def flattened(value, path=()):
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flattened(member, (*path, str(key)))
    else:
        yield (
            ".".join(path),
            [value if isinstance(value, str) else "" if value is None else json.dumps(value)],
        )


def test_fields_are_those_that_pythons_json_finds():
    rng = random.Random(1)

    def text():
        return "".join(rng.choices('ab"\\/\n\t{}[]:, é°漢😀', k=rng.randint(1, 6)))

    def value(depth):
        kind = rng.randrange(7 if depth < 3 else 5)
        if kind == 5:
            return {text(): value(depth + 1) for _ in range(rng.randrange(4))}
        if kind == 6:
            return [value(depth + 1) for _ in range(rng.randrange(4))]
        return [text(), rng.gauss(0, 1e9), rng.getrandbits(64), None, rng.random() < 0.5][kind]

    for _ in range(1000):
        record = {text(): value(0) for _ in range(5)}
        separators = rng.choice([(",", ":"), (" , ", " : ")])
        line = json.dumps(record, ensure_ascii=rng.random() < 0.5, separators=separators).encode()
        assert fields_of(line, "jsonl") == dict(flattened(record))
        assert fields_of(line[: rng.randrange(len(line))], "jsonl") == {}


def test_a_line_may_be_split_anywhere():
    data = b'{"t":1,"s":{"v":25}}\r\n\n{"s":{"v":"3.5"},"t":2}\n{"t":3,"s":{"v":true}}'
    for cut in range(len(data)):
        rows, _ = rows_of([data[:cut], data[cut:]], x=("t",), y="s.v")
        assert rows == [(1, 25), (2, 3.5), (3, 1)]


def test_absent_fields_are_missing_words_are_messages_and_broken_records_are_bad():
    data = b'{"t":1,"v":2}\n{"t":2}\nrebooting\n{"t":3,"v":null}\n'
    data += b'{"t":4,"v":\n{"t":5,"v":"1.2.3"}\n{"t":6,"v":NaN}\n'
    rows, decoder = rows_of([data], x=("t",), y="v", skip_bad=True)
    np.testing.assert_equal(rows, [(1, 2), (2, np.nan), (3, np.nan), (6, np.nan)])
    assert (decoder.tally.messages, decoder.tally.bad, decoder.tally.first_bad.line) == (1, 2, 5)
    with pytest.raises(streamfit.DataError, match=r"line 5.*not well-formed JSON"):
        rows_of([data], x=("t",), y="v")


def test_line_protocol_has_escapes_suffixes_and_quoted_strings():
    line = rb"my\ disk,host=a\ b\,c,k\=ey=v "
    line += rb'used=123i,note="x=1, \"y\" z",big=7u,up=T,p\ c=-4.5e1 1772359200000000001'
    assert dialect_of(line) == "influx"
    assert {name: texts[0] for name, texts in fields_of(line, "influx").items()} == {
        "measurement": "my disk",
        "host": "a b,c",
        "k=ey": "v",
        "used": "123",
        "note": 'x=1, "y" z',
        "big": "7",
        "up": "T",
        "p c": "-4.5e1",
        "time": "1772359200000000001",
    }


@pytest.mark.parametrize("ticks", [1, 10**3, 10**6, 10**9])
def test_line_protocol_in_any_precision(tmp_path, ticks):
    path = tmp_path / "a.lp"
    path.write_text("".join(f"m,id=a v={3 * i}i {(1772359200 + i) * ticks}\n" for i in range(5)))
    assert streamfit.fit(path, y="v").slope == 3


def test_line_protocol_cut_inside_its_last_timestamp_is_refused(tmp_path):
    path = tmp_path / "a.lp"
    path.write_text("".join(f"m v={i} 177235920{i}000000000\n" for i in range(5))[:-4])
    with pytest.raises(streamfit.DataError, match=r"line 5.*cut short"):
        streamfit.fit(path, "time", "v")


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        (b"temp:21.5\thum:40", {"temp": "21.5", "hum": "40"}),
        (b"temp=21.5 hum=40", {"temp": "21.5", "hum": "40"}),
        (b"Air temp: 21.5 C  hum: 40 %", {"Air temp": "21.5", "hum": "40 %"}),
        (b"temp:21,5;air hum:40", {"temp": "21,5", "air hum": "40"}),
        (b"time: 2026-03-01 10:00:00, v: 3", {"time": "2026-03-01 10:00:00", "v": "3"}),
    ],
)
def test_pairs(line, fields):
    assert dialect_of(line) == "pairs"
    assert {name: texts[0] for name, texts in fields_of(line, "pairs").items()} == fields


@pytest.mark.parametrize(
    "text",
    [
        "1,2\n3,4",
        "Serial: 123\nRate: 10\nt,v\n1,2\n2,3\n3,4",
        "Jan 5 12:30,4\nJan 6 12:30,5",
        "sensor:1,20.5,3\nsensor:2,20.5,4",
        "a,2026-03-01T10:00:00,5",
        "[10:00:01] 4\n[10:00:02] 5",
    ],
)
def test_delimited_text_is_not_taken_for_keyed(text):
    assert dialect_of(text.encode()) is None


def test_a_field_that_first_appears_far_into_the_file(tmp_path):
    path = tmp_path / "a.jsonl"
    late = (json.dumps({"t": i, "Probe": {"Temp °C": 2 * i}}) + "\n" for i in range(3))
    path.write_text('{"t":1,"status":"up"}\n' * 100_000 + "".join(late))
    fit = streamfit.fit(path, "t", "probe.temp °c")
    assert (fit.slope, fit.n, fit.missing) == (2, 3, 100_000)


RECORDS = [{"d": f"2026-03-0{i}", "h": "10:00:00", "m": {"v": 86400 * i, "s": "a,]}\n"}} for i in range(1, 5)]


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(RECORDS).encode(),
        json.dumps(RECORDS, indent=2).encode("utf-8-sig"),
        json.dumps(RECORDS, indent=2).encode("utf-16"),
        json.dumps({"ok": True, "data": RECORDS}).encode(),
        json.dumps({"ok": True, "data": RECORDS}, indent=1).encode(),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS).encode(),
        "\r\n".join(map(json.dumps, RECORDS)).encode("utf-16"),
    ],
    ids=["array", "indented", "utf-16", "wrapped", "wrapped and indented", "jq", "utf-16 lines"],
)
def test_json_documents(tmp_path, data):
    path = tmp_path / "a.json"
    path.write_bytes(data)
    fit = streamfit.fit(path, "d+h", "m.v")
    assert (fit.slope, fit.n) == (1, 4)
    path.write_bytes(data[:-2])
    with pytest.raises(streamfit.DataError):
        streamfit.fit(path, "d+h", "m.v")
