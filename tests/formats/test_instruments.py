"""Output as instruments, monitors and web services write it, with values that are known."""

import json
from datetime import UTC, date, datetime

import pytest

from streamfit.engine.passes import batches
from streamfit.engine.plan import plan
from streamfit.errors import DataError, UsageError
from streamfit.formats.detect.layout import detect_layout
from streamfit.formats.text.keyed import detect_keyed
from streamfit.options.reading import Reading
from streamfit.time import is_clock_name, settle_unit, unit_in_name

VALUES = [20.5, 21.25, -4, 22]
NINE = datetime(2026, 3, 14, 9, tzinfo=UTC).timestamp()


@pytest.fixture
def read(tmp_path):
    """x, with times in seconds, and y."""

    def read(text, x=None, y=None, **options):
        path = tmp_path / "input"
        path.write_bytes(text.encode())
        found = [], []
        for batch in batches(plan(path, Reading(x=(x,) if x else (), y=y or (), **options))):
            found[0].extend((batch.x[0].values / (1e9 if batch.x[0].is_time else 1)).tolist())
            found[1].extend(batch.y.values.tolist())
        return found

    return read


@pytest.mark.parametrize("count", [4, 4000])
@pytest.mark.parametrize(
    ("top", "line", "x", "y"),
    [
        ("", "{clock}.125 -> Temp: {y}", "1", "4"),
        ("", "{clock}.125 -> Temp: {y}", None, "Temp"),
        ("", "{clock}.125 -> {y},48", "1", "2"),
        ("08:59:59.000 -> temp,hum\n", "{clock}.125 -> {y},48", "time", "temp"),
        ("08:59:59.000 -> Booting\n", "{clock}.125 -> temp:{y} hum:48", "1", "temp"),
        ("", "2026-03-14 {clock} Temp: {y}", "1+2", "4"),
        ("", "2026-03-14 {clock},125 INFO temp={y}", "1", "temp"),
        ("", "[2026-03-14 {clock}.125] {y},48.5", "1", "2"),
        ("", "shed/raw {i},{y}", "2", "3"),
        ("", "2026-03-14 {clock} Temp: {y} C, Hum: 48 %", "timestamp", "Temp"),
        ("", "Run: {i} s\tTemperature: {y} *C", "Run", "Temperature"),
        ("", "Run time: {i} s, Air temp: {y} C", "Run time", "Air temp"),
        ("", "Time (s): {i} Temp (C): {y}", "Time (s)", "Temp (C)"),
        ("", 'tele/shed/SENSOR {{"Time":"2026-03-14T{clock}","Probe":{{"T":{y}}}}}', "Time", "Probe.T"),
        ("", '{clock}.125 -> {{"v":{y}}}', None, "v"),
        (
            "PING a 56 data bytes\n",
            "[{unix}.25] 64 bytes from a (::1): icmp_seq=1 time={y} ms",
            "1",
            "time",
        ),
        (
            "PING\n",
            "[{unix}.25] 64 bytes from 127.0.0.1: icmp_seq={i} ttl=64 time={y} ms",
            "icmp_seq",
            "time",
        ),
        ("Type\tt\tv\tLabel\n", "1\t{i}\t{y}", "t", "v"),
        ("Tag,t,v\n", "M5,{i},{y},300,0.5", "t", "v"),
        ("x-axis,1,2\nsecond,Volt,Volt\n", "{i},0.5,{y}", "x-axis", "3"),
        ("t    weight\n", "{i}    {sign}   {size} g", None, None),
        ("t,weight\n", "{i},{sign}   {size}", None, None),
        ("t  v\n", "{i}  {y}{star}", None, None),
        ("t  v\n", "{i}  {y}{remark}", None, None),
        ("", "m v={y} {unix}{zeros}", None, "v"),
        ("", "a=b v={y} {unix}", None, "v"),
    ],
)
def test_readings_a_second_apart(read, count, top, line, x, y):
    values = VALUES * (count // 4)
    text = top + "".join(
        line.format(
            i=i,
            y=value,
            clock=f"{9 + i // 3600:02}:{i // 60 % 60:02}:{i % 60:02}",
            unix=int(NINE) + i,
            zeros="000" * (i % 4),
            sign="-+"[value > 0],
            size=abs(value),
            star="*" * (i % 4 == 1),
            remark="  Provisional" * (i == count - 1),
        )
        + "\n"
        for i, value in enumerate(values)
    )
    xs, ys = read(text, x, y)
    assert ys == values
    assert [one - xs[0] for one in xs] == pytest.approx(range(count), abs=1e-6)


@pytest.mark.parametrize(
    "footer",
    [
        "Fit:,Lin\nFlux:,0.5\n",
        "-----BEGIN SIGNATURE-----\naB3dE5fG7hI9kLmN\n4x7+qQ2rS8tU1vW0\n4xQ=\n-----END SIGNATURE-----\n",
        "* estimated\n4 rows exported\n",
    ],
)
def test_footers(read, footer):
    assert (
        read("x,y,z\n" + "".join(f"{i},{y},1\n" for i, y in enumerate(VALUES)) + footer, "x", "y")[1]
        == VALUES
    )


def test_annotated_tables_of_influx(read):
    def table(kind, tag):
        top = f"#datatype,string,dateTime:RFC3339,{kind}{',string' * bool(tag)}\n,result,_time,_value{tag}\n"
        return top + "".join(f",,2026-03-14T09:00:0{i}Z,{y}{tag}\n" for i, y in enumerate(VALUES)) + "\n"

    assert (
        read(table("double", "") + table("long", "") + table("long", ",room"), "_time", "_value")[1]
        == VALUES * 3
    )


def test_arrays_in_json(read):
    times = [f"2026-03-14T09:0{i}" for i in range(4)]
    hourly = {"hourly": {"time": times, "temp": VALUES}, "daily": {"time": times[:2], "max": [1, 2]}}
    assert read(json.dumps(hourly), "hourly.time", "hourly.temp") == (
        [NINE + 60 * i for i in range(4)],
        VALUES,
    )
    assert read(json.dumps({"x": [1, 2, 3, 4], "y": VALUES}, indent=1)) == ([1, 2, 3, 4], VALUES)
    series = [{"metric": {"job": job}, "values": [[i, str(y)] for i, y in enumerate(VALUES)]} for job in "ab"]
    document = json.dumps({"status": "success", "data": {"result": series}})
    assert read(document, "values.0", "values.1", where="metric.job == 'b'") == ([0, 1, 2, 3], VALUES)


def test_json_numbers_know_no_locale_and_any_key_is_a_key(read):
    assert read('{"x":0,"y":1.125}\n{"x":1,"y":2.125}\n', decimal=",")[1] == [1.125, 2.125]
    assert read('{"x":0,"y":"1.125"}\n{"x":1,"y":"2,5"}\n', decimal=",")[1] == [1125, 2.5]
    assert read('{"x":0,"y":1,"":{"y":50}}\n' * 2, "x", "y")[1] == [1, 1]


def test_text_and_truth(read):
    assert read("x,y\n1,True\n2,false\n3,TRUE\n")[1] == [1, 0, 1]
    with pytest.raises(DataError, match="'site' holds text such as 'north'"):
        read("site,y\nnorth,1\nsouth,2\n", "site", "y")


def utc(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("name", "cells", "seconds", "zone"),
    [
        ("month", ["202412", "202501"], [utc(2024, 12, 1), utc(2025, 1, 1)], None),
        ("count", ["202412", "202501"], [202412, 202501], None),
        ("t", ["2020-Q4", "2021Q1", "Q2 2021"], [utc(2020, 10, 1), utc(2021, 1, 1), utc(2021, 4, 1)], None),
        ("hhmmss", ["5", "95959.5", "100000"], [5, 35999.5, 36000], None),
        ("hhmm", ["959", "1000"], [35940, 36000], None),
        ("t", ["59:58", "59:59", "1:00:00"], [3598, 3599, 3600], None),
        ("t (mm:ss)", ["59:59", "1:00:00"], [3599, 3600], None),
        ("t", ["2026-03-01T10:00:00+01:00[Europe/Berlin]"] * 2, [utc(2026, 3, 1, 9)] * 2, None),
        (
            "t",
            ["2026-03-29 00:30 GMT", "2026-03-29 02:30 BST"],
            [utc(2026, 3, 29, h, 30) for h in (0, 1)],
            "GB",
        ),
        ("t", ["2026-03-14 17:00 CST"] * 2, [NINE] * 2, "Asia/Shanghai"),
        ("t", ["2026-03-14 03:00 CST"] * 2, [NINE] * 2, None),
    ],
)
def test_spellings_of_time(read, name, cells, seconds, zone):
    assert read(f"{name},y\n" + "".join(f"{cell},1\n" for cell in cells), name, timezone=zone)[0] == seconds


def test_iso_weeks(read):
    days = [date.fromordinal(ordinal) for ordinal in range(710_000, 741_000, 37)]
    text = "t,y\n" + "".join("{}-W{:02}-{},1\n".format(*day.isocalendar()) for day in days)
    assert read(text)[0] == [utc(day.year, day.month, day.day) for day in days]


def test_milliseconds_in_a_column_of_their_own(read):
    text = "Date,Time,ms,y\n" + "".join(f"2026/03/14,09:00:00,{ms},1\n" for ms in (0, 5, 50, 750))
    assert [x - NINE for x in read(text, "Date+Time+ms", "y")[0]] == pytest.approx(
        [0, 0.005, 0.05, 0.75], abs=1e-6
    )


def test_a_live_clock_counts_on_past_midnight_and_a_c_string_is_a_reading():
    decoder = detect_layout(b"23:59:59,1\n", Reading(), live=True).decoder(live=True)
    (batch,) = decoder.feed(b"23:59:59,1\n00:00:01,21.5\0\n")
    assert [column.values.tolist() for column in batch.numbers] == [[86399, 86401], [1, 21.5]]


def test_a_live_line_may_be_an_array_of_records():
    line = b'[{"t":1,"v":5}, {"t":2,"v":6}]\n'
    (batch,) = detect_keyed(line, "jsonl", Reading(), live=True).decoder(live=True).feed(line * 2)
    assert (batch.numbers[1].values.tolist(), batch.lines.tolist()) == ([5, 6, 5, 6], [1, 1, 2, 2])


@pytest.mark.parametrize(
    ("name", "unit", "is_clock"),
    [
        ("Run Time (h)", "h", True),
        ("time_ms", "ms", True),
        ("timeMs", "ms", True),
        ("millis", "ms", True),
        ("Year", "year", True),
        ("decimal date", "year", True),
        ("Time/min", "min", True),
        ("days since 2000", "day", True),
        ("latency (ms)", "ms", False),
        ("uptime", None, True),
        ("temp_min", None, False),
        ("mm/day", None, False),
        ("cost per hour", None, False),
        ("Height (m)", None, False),
        ("mkt", None, False),
        ("T", None, False),
        ("t", None, True),
        ("temp_max_s", None, False),
    ],
)
def test_units_in_names(name, unit, is_clock):
    assert (unit_in_name(name), is_clock_name(name)) == (unit, is_clock)


def test_a_number_is_a_time_only_for_a_reason():
    assert settle_unit("x", "h", 0, 5) == "h"
    assert settle_unit("time", None, 0, 5) == settle_unit("x", None, 1.7e9, 1.8e9) == "s"
    assert (settle_unit("day", None, 0, 5), settle_unit("day", None, 1.7e9, 1.8e9)) == ("day", "s")
    for name, low, high in (("x", 0, 5), ("time", 1.7e12, 1.8e12), ("date", 45_000, 45_100)):
        with pytest.raises(UsageError, match="--time-unit"):
            settle_unit(name, None, low, high)
