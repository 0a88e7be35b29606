import json
import time

import pytest

import streamfit
from streamfit.live import tracker

T = 1_772_359_200  # 2026-03-01T10:00:00Z

TIMED = {
    "two columns": (lambda i, v: f"{T + i},{v}", {}),
    "semicolons": (lambda i, v: f"01.03.2026 10:00:0{i};{str(v).replace('.', ',')}", {"date_order": "dmy"}),
    "a time in the middle": (lambda i, v: f"a,7,2026-03-01T10:00:0{i}Z,{v}", {"y": 4}),
    "a time second": (lambda i, v: f"{v}\t2026-03-01T10:00:0{i}Z", {}),
    "tasmota": (
        lambda i, v: json.dumps(
            {"Time": f"2026-03-01T10:00:0{i}", "SHT3X": {"Temperature": v, "Humidity": 4}}
        ),
        {"y": "SHT3X.Temperature"},
    ),
    "one number in JSON": (lambda i, v: json.dumps({"ts": T + i, "id": "a", "value": v}), {}),
    "node-red": (lambda i, v: json.dumps({"timestamp": (T + i) * 1000, "v": v}), {"time_unit": "ms"}),
    "telegraf": (lambda i, v: f"disk,host=a\\ b used=123i,pct={v} {T + i}000000000", {"y": "pct"}),
    "pairs": (lambda i, v: f"t:{T + i} temp:{v}\thum:40", {"y": "temp"}),
}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", TIMED)
def test_x_is_the_payloads_own_time(fed, name, end):
    line, options = TIMED[name]
    (series,) = fed("".join(line(i, 20.25 + i / 2) + end for i in range(4)), **options).series
    assert (series.fit.n, series.fit.bad, series.is_time) == (4, 0, True)
    assert series.fit.slope == pytest.approx(0.5, rel=1e-15, abs=0)
    assert series.fit.ranges[0] == (T, T + 3)


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("21.5", {}),
        ("temp:21.5", {}),
        ("temp:21.5 hum:40", {"y": "temp"}),
        ('{"temp": 21.5, "model": "x"}', {}),
        ("air temp=21.5", {}),
        ("21.5,40", {"y": 1}),
        ("3,21.5,40", {"y": 2}),
        ("temp\n21.5", {}),
        ("kitchen,21.5", {"by": 1}),
    ],
)
def test_otherwise_x_is_the_time_of_arrival_and_one_line_is_enough(running, line, options):
    watch, before = running(listen="tcp://:0", **options), time.time()
    watch.connect().send(f"{line}\n".encode())
    (series,) = watch.counts(rows=1).series
    assert (series.fit.n, series.fit.ranges[1][0], series.status) == (1, 21.5, "warming up")
    assert before <= series.fit.ranges[0][0] <= time.time()


def test_each_client_has_its_own_header_which_may_come_apart(running):
    watch = running(listen="tcp://:0", x="t", y="v")
    first, second = watch.connect(), watch.connect()
    first.send(b"t,v\n")
    second.send(b"Logger ready\nv;unit;t\n")
    seen = watch.when(lambda now: now.connections == 2).time
    watch.when(lambda now: now.time > seen)
    first.send(b"1,10\n")
    second.send(b"20;cm;2\n")
    fit = watch.counts(rows=2).series[0].fit
    assert (fit.slope, fit.intercept, fit.bad) == (10, 0, 0)


def test_each_of_several_numbers_is_a_series(fed):
    last = fed("temp:21.5 hum:40\n")
    assert [(one.name, one.y, one.last) for one in last.series] == [
        ("temp", "temp", 21.5),
        ("hum", "hum", 40),
    ]


def test_a_duration_asks_for_the_unit_of_large_numbers(tmp_path):
    (tmp_path / "log").write_text(f"{T}000,1\n")
    with pytest.raises(streamfit.UsageError, match="time-unit"):
        list(streamfit.watch(tmp_path / "log", window="1h"))


def test_bad_lines_never_stop_the_stream_and_are_logged_sparingly(fed):
    junk = [b"1.2.3,4", b'5,"6', b"\xff\xfe\x001,2", b"7", b"1e400x,2", b"8,1e200"]
    lines = [line for i in range(100) for line in (b"%d,%d" % (i, 3 * i), junk[i % len(junk)])]
    last = fed(b"\n".join([*lines, b"100,nan", b"101,ovf", b"102,-127\n"]), missing=-127)
    (series,) = last.series
    assert (series.fit.n, series.fit.slope, series.counts.missing, last.totals.bad) == (100, 3, 3, 100)
    assert 0 < len(fed.log) < 12


def test_a_banner_with_numbers_does_not_fix_the_shape(running):
    watch = running(listen="tcp://:0")
    link = watch.connect()
    link.send(b"ets Jun  8 2016 00:22:57\nrst:0x1 (POWERON_RESET),boot:0x13\nSensor v2.1 ready\n")
    watch.counts(bad=1)
    link.send(b"1,2\n2,4\n3,6\n")
    fit = watch.counts(rows=3).series[0].fit
    assert (fit.n, fit.slope) == (3, 2)


def test_groups_by_field_and_peer(fed):
    lines = [json.dumps({"t": t, "room": room, "v": k * t}) for t in (1, 2) for k, room in enumerate("ab")]
    last = fed("\n".join([*lines, ""]), y="v", by=["peer", "room"])
    assert [(s.group, s.fit.slope) for s in last.series] == [
        ({"peer": "127.0.0.1", "room": "a"}, 0),
        ({"peer": "127.0.0.1", "room": "b"}, 1),
    ]


def test_series_past_the_limit_are_bad_and_the_rest_go_on(fed, monkeypatch):
    monkeypatch.setattr(tracker, "MAX_SERIES", 3)
    last = fed("".join(f"s{k},{t},{t}\n" for t in (1, 2) for k in range(5)), by=1)
    assert ([s.fit.slope for s in last.series], last.totals.bad) == ([1, 1, 1], 4)
    assert "limit" in fed.log[-1]


def test_a_duration_goes_by_the_time_where_x_is_something_else(fed):
    lines = "".join(f"2026-03-01T10:{i:02}:00Z,{i % 7},{(2 if i < 30 else 3) * (i % 7)}\n" for i in range(60))
    fit = fed(f"time,load,heat\n{lines}", x="load", y="heat", window="10min").series[0].fit
    assert (fit.n, fit.slope) == (10, 3)


def test_a_header_in_another_order_is_obeyed_in_mid_stream(fed):
    fit = fed("t,v\n1,10\n2,20\nv,t\n30,3\n40,4\n", x="t", y="v").series[0].fit
    assert (fit.n, fit.slope, fit.bad) == (4, 10, 0)


def test_a_banner_that_was_taken_for_a_reading_is_taken_back(running):
    watch = running(listen="tcp://:0")
    link = watch.connect()
    link.send(b"Baud: 9600\n")
    watch.counts(rows=1)
    link.send(b"1,2\n2,4\n3,6\n")
    fit = watch.counts(rows=4).series[0].fit
    assert (fit.n, fit.slope, fit.target) == (3, 2, "y")


def test_two_quantities_are_not_mixed_in_one_series(running):
    watch = running(listen="tcp://:0")
    watch.connect().send(b"temp:1\ntemp:2\ntemp:3\n")
    watch.counts(rows=3)
    watch.connect().send(b"hum:40\n")
    assert {one.name: one.counts.rows for one in watch.counts(rows=4).series} == {"temp": 3, "hum": 1}


def test_times_where_y_belongs_are_bad_lines(fed):
    assert fed("1,2026-03-01T10:00:00Z\n", x=1, y=2).totals.bad == 1
    assert "holds times" in fed.log[0]


def test_a_duration_with_several_x_is_measured_along_the_first(fed):
    rows = "".join(f"{t},{t % 3},{2 * t + t % 3}\n" for t in range(20))
    (series,) = fed("t,load,y\n" + rows, x=["t", "load"], y="y", window="5s").series
    assert (series.fit.n, [term.estimate for term in series.fit.terms]) == (5, [0, 2, 1])
