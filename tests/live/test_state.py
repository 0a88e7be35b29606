import json
import random
import shutil
import socket
import threading
import time
from itertools import pairwise

import pytest

import streamfit
from streamfit.live import store
from streamfit.live.saved import as_snapshot
from streamfit.options.watching import Limits


def rows(start, stop):
    return "".join(
        f"{i},{'ab'[i % 2]},{i * i % 13 + (1000 if i % 97 == 50 else 0)}\n" for i in range(start, stop)
    )


def results(snapshot):
    return [(s.group, s.counts, s.fit.n, s.fit.slope, s.fit.intercept) for s in snapshot.series]


def finished(*sources, **options):
    return list(streamfit.watch(*sources, log=lambda _: None, **options))[-1]


@pytest.mark.parametrize(
    "options", [{}, {"window": 30}, {"window": "1min"}, {"half_life": "20s"}, {"window": 50, "outliers": 6}]
)
def test_stopping_and_resuming_equals_one_run(tmp_path, options):
    log = tmp_path / "log"
    log.write_text("t,s,v\n" + rows(0, 100) + "100,a,1.2.3\n101,b,\n" + rows(102, 301))
    options = {"y": "v", "by": "s", **options}
    for _ in range(3):
        last = finished(log, state=tmp_path / "state", limit=100, **options)
    whole = finished(log, limit=300, **options)
    assert (whole.totals.bad, whole.totals.missing) == (1, 1)
    assert results(last) == results(whole)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log", "state"]


def test_the_state_is_ordinary_saved_state(tmp_path):
    (tmp_path / "log").write_text("1,2\n2,4\n3,7\n")
    last = finished(tmp_path / "log", state=tmp_path / "state", limit=3)
    assert streamfit.load(tmp_path / "state").fit().slope == last.series[0].fit.slope == 2.5


@pytest.mark.parametrize("window", [[], ["--window", "1000000"]])
def test_kill_9_at_random_moments_counts_a_file_exactly_once(command, tmp_path, exact_slope, window):
    log, rng, done = tmp_path / "log", random.Random(5), threading.Event()
    points = [(i, rng.randrange(1000)) for i in range(20_000)]
    text = "x,y\n" + "".join(f"{x},{y}\n" for x, y in points)

    def write():
        with open(log, "a", buffering=1) as file:
            place = 0
            while place < len(text):
                size = len(text) if done.wait(0.002) else 60_000 if place == 0 else 37
                file.write(text[place : place + size])
                file.flush()
                place += size

    writer = threading.Thread(target=write)
    writer.start()
    arguments = [log, "--state", tmp_path / "state", "--json", "--every", "0.05", *window]
    try:
        for _ in range(4):
            process = command(*arguments)
            process.record()
            time.sleep(rng.uniform(0, 0.6))
            process.kill()
            process.wait()
    finally:
        done.set()
        writer.join()
    record = command(*arguments).record(lambda record: record["n"] >= len(points))
    assert (record["n"], record["bad"], record["slope"]) == (len(points), 0, exact_slope(points))


@pytest.fixture
def crashed(running, tmp_path, until, monkeypatch):
    """A checkpoint of 5,000 rows and a journal of three more, as a crash would leave them."""
    monkeypatch.setattr(store, "SAVE_SECONDS", 0)
    (tmp_path / "log").write_text("".join(f"{i},{2 * i}\n" for i in range(5000)))
    options = {"window": 10_000, "state": tmp_path / "live"}
    finished(tmp_path / "log", limit=5000, **options)
    watch = running(listen="tcp://:0", **options)
    checkpoint, link = (tmp_path / "live").read_bytes(), watch.connect()
    for i in (5000, 5001, 5002):
        link.send(f"{i},{2 * i}\n".encode())
        watch.counts(rows=i + 1)
    assert (tmp_path / "live").read_bytes() == checkpoint
    assert 0 < (tmp_path / "live.journal").stat().st_size < 1000
    for ending in ("", ".journal"):
        shutil.copy(tmp_path / f"live{ending}", tmp_path / f"state{ending}")
    return lambda **changes: running(listen="tcp://:0", **options | {"state": tmp_path / "state"} | changes)


@pytest.mark.parametrize(("cut", "n"), [(0, 5003), (1, 5002), (30, 5002)])
def test_the_journal_is_replayed_up_to_a_record_cut_short(crashed, tmp_path, cut, n):
    journal = tmp_path / "state.journal"
    journal.write_bytes(journal.read_bytes()[: -cut or None])
    fit = crashed().end().series[0].fit
    assert (fit.n, fit.slope) == (n, 2)


def test_a_journal_already_in_the_checkpoint_is_not_applied_again(crashed, tmp_path):
    journal = (tmp_path / "state.journal").read_bytes()
    crashed().end()
    (tmp_path / "state.journal").write_bytes(journal)
    assert crashed().end().totals.rows == 5003


@pytest.mark.parametrize(
    ("name", "place"), [("state", 0), ("state", 999), ("state.journal", 2), ("state.journal", 40)]
)
def test_damage_is_refused_and_left_untouched(crashed, tmp_path, name, place):
    data = bytearray((tmp_path / name).read_bytes())
    data[place] ^= 0x40
    (tmp_path / name).write_bytes(data)
    before = {path: path.read_bytes() for path in tmp_path.glob("state*")}
    with pytest.raises(streamfit.StateError):
        crashed()
    assert {path: path.read_bytes() for path in tmp_path.glob("state*")} == before


def test_other_options_and_a_second_process_are_refused(crashed, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.glob("state*")}
    with pytest.raises(streamfit.StateError, match="-y was not given and is now 1"):
        crashed(y=1)
    assert {path: path.read_bytes() for path in tmp_path.glob("state*")} == before
    first = crashed(below=5, per="hour")  # these only change how the sums are read
    with pytest.raises(streamfit.StateError, match="in use"):
        crashed()
    assert first.end().totals.rows == 5003


def test_data_rotated_away_meanwhile_is_a_gap(tmp_path):
    log = tmp_path / "log"
    log.write_text("1,1\n2,2\n3,3\n")
    finished(log, state=tmp_path / "state", limit=2)
    log.unlink()
    log.write_text("4,4\n5,5\n6,6\n")
    snapshots = list(streamfit.watch(log, state=tmp_path / "state", limit=3))
    assert [event.kind for snapshot in snapshots for event in snapshot.events] == ["gap"]
    assert snapshots[-1].series[0].fit.n == 5


def test_a_full_disk_keeps_the_checkpoint_and_saving_resumes(command, tmp_path):
    state = tmp_path / "state"
    process = command(
        "--listen", "tcp://:0", "--window", 100_000, "--state", state, "--json", "--every", 0.05
    )
    address = process.url()
    import resource

    checkpoint, unlimited = state.read_bytes(), resource.RLIM_INFINITY
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (len(checkpoint), unlimited))
    with socket.create_connection((address.host, address.port)) as link:
        link.sendall("".join(f"{i},{i}\n" for i in range(5000)).encode())
    assert any("previous checkpoint is kept" in line for line in process.stderr)
    assert state.read_bytes() == checkpoint
    process.record(lambda record: record["n"] == 5000)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    assert "saved again" in process.stderr.readline()
    process.kill()
    assert streamfit.load(state).n == 5000


def test_the_order_of_day_and_month_outlives_a_restart(tmp_path):
    (tmp_path / "log").write_text("day;v\n30/01/2026;1\n31/01/2026;2\n01/02/2026;3\n02/02/2026;4\n")
    for _ in range(2):
        last = finished(tmp_path / "log", state=tmp_path / "state", limit=2, per="day")
    assert (last.series[0].fit.n, last.series[0].rate) == (4, pytest.approx(1))


def eventful(count):
    """A tank with refills, a pump, spikes, a wild stamp and a spell in 1970."""
    rng, lines = random.Random(2), []
    for i in range(count):
        level = 160 - i % 150 / 2 + 20 * min(max(i - 330, 0), 20) + 90 * (i % 97 == 0) + rng.gauss(0, 1)
        stamp = 60 * i + 1_772_359_200 * (not 200 <= i < 210) + 86400 * (i == 250)
        lines.append(f"{stamp},{level:.2f}\n")
    return "time,level\n" + "".join(lines)


@pytest.mark.parametrize("options", [{}, {"window": "2h"}, {"half_life": "1h"}])
def test_steps_and_alerts_are_the_same_whenever_a_run_stops(tmp_path, options):
    (tmp_path / "log").write_text(eventful(400), encoding="utf-8")

    def run(limits, state):
        asked = {"below": 100, "state": tmp_path / state, "log": len, **options}
        seen = [one for limit in limits for one in streamfit.watch(tmp_path / "log", limit=limit, **asked)]
        (last,) = seen[-1].series
        events = [(event.kind, event.x) for one in seen for event in one.events]
        return (
            [event for event in events if event[0] != "alert"],
            last.counts,
            last.steps,
            last.alert,
            last.fit.n,
        )

    # These end inside the first readings, a step, the spell in 1970, a wild stamp and the pump.
    assert run([3, 3, 143, 3, 50, 4, 6, 39, 82, 9, 10, 48], "parts") == run([400], "whole")


def test_an_alert_survives_a_restart_and_is_announced_once(tmp_path):
    (tmp_path / "log").write_text(eventful(149), encoding="utf-8")
    first, second = (finished(tmp_path / "log", state=tmp_path / "s", below=100, limit=n) for n in (148, 1))
    assert [event.alert for event in first.events if event.alert] == ["past"]
    assert (second.series[0].alert, second.events) == ("past", ())


def test_load_and_show_read_the_journal(crashed, tmp_path):
    assert streamfit.load(tmp_path / "state").n == streamfit.load(tmp_path / "live").n == 5003


def test_limits_on_saved_state(tmp_path):
    (tmp_path / "log").write_text(eventful(100), encoding="utf-8")
    finished(tmp_path / "log", state=tmp_path / "watched", limit=100)
    model = streamfit.Accumulator(time_unit="s")
    model.update_many([0, 60, 120, 180], [113, 112.5, 112, 111.5])
    streamfit.save(model, tmp_path / "fitted")
    for name in ("watched", "fitted"):
        state = streamfit.load(tmp_path / name)
        alerts = [
            as_snapshot(state, Limits.of(**limits)).series[0].alert
            for limits in (
                {"below": 100},
                {"below": 100, "within": "1h"},
                {"below": 150},
                {"rate_below": -0.001},
            )
        ]
        assert alerts == ["ok", "soon", "past", "past"]


@pytest.mark.parametrize(
    ("before", "after", "n"),
    [
        ({"window": "1h"}, {"window": "2h"}, 61),
        ({"window": "1h"}, {"window": 10}, 10),
        ({"window": 50}, {"window": "30min"}, 30),
        ({"window": 50}, {}, 51),
        ({"window": 50}, {"half_life": "1h"}, 51),
        ({"window": 50}, {"window": 50, "missing": 398}, 50),
        ({"window": 50}, {"window": 60, "missing": 398}, 50),
        ({"window": 50}, {"window": 60, "season": "10min", "below": 3}, 51),
        ({"half_life": "1h"}, {"half_life": "10min"}, 201),
        ({}, {"missing": -1, "outliers": 9}, 201),
        ({"window": 50}, {"series": [{"match": "a", "window": 20}]}, 20),
        ({}, {"window": 50}, 1),
    ],
)
def test_other_options_keep_all_the_history_that_they_can(tmp_path, before, after, n):
    rows = (f"{name},{1_772_359_200 + 60 * i},{2 * i}\n" for i in range(202) for name in "ab")
    (tmp_path / "log").write_text("".join(rows), encoding="utf-8")
    shared = {"by": 1, "state": tmp_path / "state", "per": "minute"}
    finished(tmp_path / "log", limit=400, **shared, **before)
    series = finished(tmp_path / "log", limit=2, **shared, **after).series[0]
    assert (series.fit.n, series.counts.rows, (tmp_path / "state.before").exists()) == (n, 201, n == 1)
    series = finished(tmp_path / "log", limit=2, **shared, **after).series[0]
    assert series.rate == pytest.approx(2)


def test_the_chart_covers_the_whole_fit_also_after_a_restart(running, tmp_path):
    (tmp_path / "log").write_text("time,v\n" + "".join(f"{i},{i}\n" for i in range(5000)), encoding="utf-8")
    for _ in range(2):
        watch = running(tmp_path / "log", state=tmp_path / "state", keep_recent=True)
        watch.counts(rows=5000)
        x = watch.watch.recent("").x
        watch.end()
        assert (x[0], list(x)) == (0, sorted(set(x)))
        assert max(b - a for a, b in pairwise([*x, 5000])) <= 64


def test_save_every_writes_only_so_often_and_at_the_end(running, tmp_path):
    watch = running(listen="tcp://:0", state=tmp_path / "state", save_every="1h")
    watch.connect().send(b"1,2\n2,4\n")
    seen = watch.counts(rows=2).time
    watch.when(lambda now: now.time > seen + 2 * store.SAVE_SECONDS)
    assert streamfit.load(tmp_path / "state").n == 0
    watch.end()
    assert streamfit.load(tmp_path / "state").n == 2


def test_a_header_is_kept_across_a_restart(command, tmp_path):
    for text in ("v,t\n10,1\n20,2\n", "30,3\n40,4\n"):
        out, _ = command("-y", "v", "--json", "--state", tmp_path / "state").communicate(text)
    assert (json.loads(out)["n"], json.loads(out)["slope"]) == (4, 10)
