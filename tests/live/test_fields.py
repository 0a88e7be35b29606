"""Which series a feed has: fields, measurements, guesses of the time, options of their own, and pairs."""

import json
import math

import pytest

from streamfit.views.feed import write
from tests.live.feeding import Feed, T


def records(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def lasts(feed):
    return {name: one.last for name, one in feed.named.items()}


def test_every_number_of_a_device_is_a_series_and_status_topics_are_not_bad():
    feed = Feed(by="topic")
    kitchen = {
        "battery": 90,
        "contact": True,
        "ieee": "0x00158d",
        "version": "1.2",
        "update": {"state": "idle"},
    }
    feed.send(records(kitchen | {"temperature": 21.5}), "z/kitchen")
    feed.send(records(kitchen | {"temperature": None, "linkquality": 70}), "z/kitchen")
    feed.send(records({"action": "single"}), "z/button").send(records({"battery": 7}), "z/button")
    feed.send(records({"version": "1.35", "network": {"channel": 11}}), "z/bridge/info")
    feed.send("online\n", "z/bridge/state").send("Connected to 10.0.0.2 at 12\n", "z/log")
    feed.send(records({"brightness": 3}), "z/lamp/set")
    assert lasts(feed) == {
        "z/kitchen/battery": 90,
        "z/kitchen/temperature": 21.5,
        "z/kitchen/linkquality": 70,
        "z/button": 7,
    }
    assert (feed.report().totals.rows, feed.report().totals.bad, feed.report().messages) == (5, 0, 5)
    assert [(one.y, one.field, one.fit.target) for one in feed.report().series[2:]] == [
        ("linkquality",) * 3,
        ("battery", "", "battery"),
    ]


@pytest.mark.parametrize(
    ("y", "names"),
    [
        ("*.Temperature", ["A.Temperature", "B.Temperature"]),
        (["A.Humidity", "B.*", "absent"], ["A.Humidity", "B.Temperature"]),
        (["A.Temperature - B.Temperature", "A.Humidity"], ["A.Humidity", "A.Temperature - B.Temperature"]),
    ],
)
def test_y_repeats_and_takes_globs(y, names):
    first = {"Time": "2026-03-01T10:00:00", "A": {"Temperature": 1, "Humidity": 2}}
    feed = Feed(y=y).send(records(first)).send(records({"Time": "2026-03-01T10:01:00", "Uptime": 5}))
    feed.send(records(first | {"Time": "2026-03-01T10:02:00", "B": {"Temperature": 3}}))
    assert (sorted(feed.named), feed.report().totals.bad, feed.report().messages) == (names, 0, 1)


def test_the_columns_of_a_table_are_series():
    feed = Feed(exclude="c").send(f"time,a,b,c\n{T},1,5,0\n{T + 1},2,,0\n{T + 2},3,9,0\n")
    assert {name: (one.rate, one.counts.missing) for name, one in feed.named.items()} == {
        "a": (1, 0),
        "b": (2, 1),
    }
    assert feed.report().filtered == 3


def test_measurements_and_tags_are_series():
    lines = f"disk,path=/,host=a used=1,free=9i {T}\nmem,host=a used=2 {T}\ndisk,host=a,path=/x used=3 {T}\n"
    lines += f'cpu,host=a,cpu=0 idle=4,note="7" {T}\nswap,host=a used=5 {T}\n'
    assert lasts(Feed().send(lines)) == {
        "a, //used": 1, "a, //free": 9, "a/mem.used": 2, "a, /x": 3, "0, a": 4, "a/swap.used": 5
    }  # fmt: skip
    assert lasts(Feed(y="used", by="host").send(lines)) == {"a/disk": 3, "a/mem": 2, "a/swap": 5}


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize(
    ("row", "x", "ys"),
    [
        (lambda i: {"t": 20.5 + i, "h": 41}, "arrival", ["t", "h"]),
        (lambda i: {"t": T + i, "h": 41}, "t", ["h"]),
        (lambda i: {"millis": 5000 + i, "h": 41}, "millis", ["h"]),
        (lambda i: {"boot": "2026-01-01T00:00:00Z", "h": 41}, "arrival", ["h"]),
        (lambda i: {"when": f"2026-01-01T00:00:0{i}Z", "h": 41}, "when", ["h"]),
    ],
)
def test_a_column_is_the_time_only_if_it_behaves_like_one(row, x, ys, at_once):
    feed = Feed()
    for rows in [range(9)] if at_once else [[i] for i in range(9)]:
        feed.send(records(*map(row, rows)))
    assert [one.y for one in feed.report().series] == ys
    assert any(line.endswith(f"x is {x}") for line in feed.log)
    series = feed.report().series[0]
    assert (series.now > T - 10**7) == (x != "millis")
    assert series.fit.n >= 8


def test_a_large_x_is_no_date():
    series = Feed().send("bytes,seconds\n2000000000,1\n3000000000,2\n4000000000,3\n").series
    assert (series.is_time, series.per, series.rate) == (False, None, 1e-9)


def test_a_unit_in_the_name_changes_rates_and_durations_but_not_the_slope():
    lines = "".join(f"{hour},{100 - 2 * hour}\n" for hour in range(30))
    series = Feed(per="day", window="10h", below=0).send(f"Run Time (h),level\n{lines}").series
    assert (series.fit.n, series.fit.slope, series.rate) == (10, -2, -48)
    assert (series.forecast.x, series.remaining) == (50, pytest.approx(21 * 3600, abs=30))


@pytest.mark.parametrize("line", ["{t},{y}\n", '{{"time":{t},"v":{y}}}\n', "m v={y} {t}\n"])
def test_x_arrival_ignores_the_payloads_time(line):
    feed = Feed(x="arrival", y=2 if line[1] == "t" else "v")
    for i in range(3):
        feed.send(line.format(t=T, y=i), ago=20 - 10 * i)
    assert feed.series.rate == pytest.approx(0.1, rel=0.2)


def test_history_and_live_readings_join(monkeypatch):
    monkeypatch.setattr("time.time", lambda: T + 600.0)
    feed = Feed().send("time,level\n" + "".join(f"{T + 60 * i},{i}\n" for i in range(9)))
    feed.send("9\n", "live", ago=60).send('{"level": 10}\n', "json")
    assert (feed.series.fit.n, feed.series.fit.bad, feed.series.rate) == (11, 0, pytest.approx(1 / 60))


def test_a_clock_may_change_its_spelling():
    feed = Feed().send("time,v\n" + "".join(f"{T + i},{i}\n" for i in range(5)))
    feed.send("".join(f"2026-03-01T10:00:0{i}Z,{i}\n" for i in range(5, 10)))
    assert (feed.series.fit.n, feed.series.rate) == (10, pytest.approx(1))
    feed = Feed().send("".join(f"m v={i} {(T + i) * (1, 1000, 10**9)[i // 4]}\n" for i in range(12)))
    assert (feed.series.fit.n, feed.series.rate) == (12, pytest.approx(1))


def test_every_line_is_counted():
    array = json.dumps([{"time": T + i, "v": i} for i in range(3)])
    feed = Feed().send("Sensor ready\n").send(f"{array}\n").send(f'{{"time": {T + 3}, "v": 3}}\0\n{{"time\n')
    snapshot = feed.send("21.5\0\n", "other").report()
    assert (snapshot.totals.rows, snapshot.totals.bad, snapshot.messages) == (5, 1, 1)


def test_where_and_expressions():
    lines = "".join(f"{T + i},{'ab'[i % 2]},{i},2\n" for i in range(10))
    feed = Feed(y="volts * amps", where="site == 'a' and volts > 0").send(f"time,site,volts,amps\n{lines}")
    assert (feed.series.fit.n, feed.series.rate, feed.report().filtered) == (4, 2, 6)


def test_series_have_options_of_their_own():
    rules = [
        {"match": "*/battery", "below": 10, "within": "14d", "per": "day", "half_life": "30d"},
        {"match": ["z/freezer/temp*"], "rate-above": 2},
    ]
    feed = Feed(by="topic", window="10h", per="hour", series=rules)
    rows = [{"time": T + 3600 * i, "battery": 20 - i / 24, "temperature": 3 * i} for i in range(24)]
    feed.send(records(*rows), "z/freezer").send(records(*rows), "z/oven")
    assert {name: (one.fit.n, round(one.rate, 9), one.alert) for name, one in feed.named.items()} == {
        "z/freezer/battery": (24, -1, "soon"),
        "z/freezer/temperature": (10, 3, "past"),
        "z/oven/battery": (24, -1, "soon"),
        "z/oven/temperature": (10, 3, None),
    }


def test_a_dead_series_is_forgotten_but_its_readings_stay_counted():
    feed = Feed(by=1, forget_after="1h", keep_recent=True)
    feed.send([(name, T + 60 * i, i) for i in range(100) for name in "abc" if name != "a" or i < 10])
    assert (list(feed.named), feed.kinds(), feed.report().totals.rows) == (["b", "c"], ["forgotten"], 210)
    feed.send([("c", T + 6000, 100), ("a", T + 6000, 7)])
    assert lasts(feed) == {"b": 99, "c": 100, "a": 7}
    assert list(feed.tracker.recent("c").y) == list(range(101))


@pytest.mark.parametrize("order", ["mixed", "sensor first", "reference first"])
def test_two_feeds_pair_by_nearest_time(order):
    truth = [10 + 7 * i % 23 for i in range(50)]
    reference = [("ref", T + 60 * i, value) for i, value in enumerate(truth) if not 20 <= i < 25]
    sensor = [("cheap", T + 60 * i + (-20, 20)[i % 2], 2 * value + 1) for i, value in enumerate(truth)]
    rows = sensor + reference if order == "sensor first" else reference + sensor
    feed = Feed(by="topic", pair="ref", pair_within="25s")
    for topic, *row in sorted(rows, key=lambda row: row[1]) if order == "mixed" else rows:
        feed.send([row], topic)
    assert (feed.named["cheap"].held, feed.named["cheap"].counts.rows) == (1, 50)
    cheap = feed.report(final=True).find("cheap")
    assert (cheap.fit.n, cheap.counts.unpaired, cheap.fit.slope, cheap.fit.intercept) == (45, 5, 2, 1)
    assert (cheap.fit.names, cheap.is_time) == (("ref",), False)


@pytest.mark.parametrize("model", [{}, {"window": "1h"}, {"half_life": 9}])
def test_many_series_are_written_as_each_would_be(model, capsys):
    feed = Feed(by="id", below=0, within="1h", per="hour", **model)
    for i in range(12):
        rows = (
            {"id": f'é"{k}', "ts": T + 60 * i, "a": 50 + (k - 40) * i / 9 + i * k % 5, "b": 3}
            for k in range(99)
        )
        feed.send(records(*rows, {"id": "new", "ts": T + 60 * i, "a": 1 if i == 11 else None}))
    snapshot = feed.report()
    assert sum(len(places) for places, _ in snapshot.series.stacks()) > 100
    write(snapshot, as_json=True)
    for line, series in zip(capsys.readouterr().out.splitlines(), snapshot.series, strict=True):
        record, wanted = json.loads(line), series.to_dict() | {"passed_over": snapshot.messages}
        assert dict(flat({name: record[name] for name in wanted})) == pytest.approx(dict(flat(wanted)))
    assert list(snapshot.column("rate")) == pytest.approx([one.rate for one in snapshot.series], nan_ok=True)
    assert math.isnan(snapshot.find("new").rate)


def flat(value, path=()):
    if not isinstance(value, dict | list):
        yield path, value
        return
    for name, member in value.items() if isinstance(value, dict) else enumerate(value):
        yield from flat(member, (*path, name))


def test_a_word_in_one_field_does_not_cost_the_others():
    rows = [{"ts": T + i, "a": i, "b": {3: "probe error", 4: "offline"}.get(i, 7)} for i in range(6)]
    feed = Feed().send(records(*rows[:2])).send(records(*rows[2:]))
    assert ({name: one.fit.n for name, one in feed.named.items()}, feed.report().totals.bad) == (
        {"a": 6, "b": 4},
        0,
    )
