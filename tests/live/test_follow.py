import os
import shutil
import time

import pytest

from streamfit.sources.live.follow import FollowedFile
from streamfit.sources.live.hub import Hub


def append(path, text):
    with open(path, "a", encoding="ascii") as file:
        file.write(text)


def test_a_file_is_read_from_its_start_and_half_a_line_waits(running, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("Boiler room\nt,v\n1,10\n2,2")
    watch = running(log, y="v")
    watch.counts(rows=1)
    append(log, "0\n3,30\n")
    fit = watch.counts(rows=3).series[0].fit
    assert (fit.n, fit.slope, fit.bad) == (3, 10, 0)


def test_a_file_may_appear_later(running, tmp_path):
    watch = running(tmp_path / "log")
    watch.says("does not exist yet")
    (tmp_path / "log").write_text("5\n")
    assert watch.counts(rows=1).series[0].fit.n == 1


def test_rotation_loses_nothing_and_a_new_header_is_obeyed(running, tmp_path):
    log, old = tmp_path / "log", tmp_path / "log.1"
    log.write_text("t,v\n1,10\n")
    watch = running(log, x="t", y="v")
    watch.counts(rows=1)
    log.rename(old)
    log.touch()
    time.sleep(0.1)
    append(old, "2,20\n")  # the writer has not yet reopened
    append(log, "3,30\n")
    watch.counts(rows=3)
    log.replace(old)
    log.write_text("v,t\n40,4\n")
    fit = watch.counts(rows=4).series[0].fit
    assert (fit.n, fit.slope, fit.intercept, fit.bad) == (4, 10, 0, 0)


def test_a_truncation_is_seen_even_when_the_file_has_outgrown_it(running, tmp_path):
    log = tmp_path / "log"
    log.write_text("1,10\n2,20\n")
    watch = running(log)
    watch.counts(rows=2)
    with open(log, "r+") as file:
        file.write("3,30\n4,40\n5,50\n")
    fit = watch.counts(rows=5).series[0].fit
    assert (fit.n, fit.slope) == (5, 10)
    watch.says("gap")


def test_a_file_saved_anew_with_more_lines_is_not_counted_twice(running, tmp_path):
    log, draft = tmp_path / "log", tmp_path / "draft"
    log.write_text("1,10\n2,20\n")
    watch = running(log)
    watch.counts(rows=2)
    draft.write_text("1,10\n2,20\n3,30\n")
    draft.replace(log)
    assert watch.counts(rows=3).totals.rows == 3


def test_old_lines_have_no_time_of_arrival(running, tmp_path):
    log = tmp_path / "log"
    log.write_text("20.5\n20.6\n20.7\n")
    watch = running(log)
    watch.counts(rows=3)
    append(log, "20.8\n")
    (series,) = watch.counts(rows=4).series
    assert (series.fit.n, series.counts.untimed) == (1, 3)


def rows(start, stop):
    return "x,y\n" + "".join(f"{i},{2 * i}\n" for i in range(start, stop))


def write(path, text, age):
    path.write_text(text, encoding="ascii")
    os.utime(path, (time.time() - age,) * 2)


@pytest.mark.parametrize(
    "names", [("log.csv.3", "log.csv.2", "log.csv.1"), [f"log-2026-03-0{d}.csv" for d in "123"]]
)
def test_rotations_between_runs_lose_nothing(running, tmp_path, names):
    log, state = tmp_path / "log.csv", tmp_path / "state"
    write(log, rows(0, 10), age=50)
    write(tmp_path / "log.csv.9", rows(500, 510), age=90)
    write(tmp_path / "log-other.csv", rows(500, 510), age=0)
    first = running(log, state=state)
    first.counts(rows=10)
    first.end()
    log.rename(tmp_path / names[0])
    append(tmp_path / names[0], rows(10, 20).partition("\n")[2])
    write(tmp_path / names[1], rows(20, 30), age=20)
    write(tmp_path / names[2], rows(30, 40), age=20)
    write(log, rows(40, 50), age=0)
    second = running(log, state=state)
    second.counts(rows=50)
    fit = second.end().series[0].fit
    assert (fit.n, fit.ranges[0]) == (50, (0, 49))
    assert not any("gap" in line for line in second.log)


def test_a_writer_that_keeps_the_rotated_file_is_still_read_also_after_a_restart(running, tmp_path):
    log, old, state = tmp_path / "log", tmp_path / "log.1", tmp_path / "state"
    write(log, rows(0, 5), age=9)
    watch = running(log, state=state)
    watch.counts(rows=5)
    log.rename(old)
    write(log, rows(5, 10), age=0)
    watch.counts(rows=10)
    append(old, "10,20\n")
    watch.counts(rows=11)
    watch.end()
    append(old, "11,22\n")
    assert running(log, state=state).counts(rows=12).series[0].fit.ranges[0] == (0, 11)


def test_a_file_that_was_rotated_out_of_reach_is_a_gap(running, tmp_path):
    log, state = tmp_path / "log", tmp_path / "state"
    write(log, rows(0, 5), age=9)
    running(log, state=state, limit=5).when(lambda now: now.final)
    write(log, rows(20, 25), age=0)
    watch = running(log, state=state)
    assert watch.counts(rows=10).totals.rows == 10
    watch.says("has not been read")


@pytest.mark.parametrize("move", [os.rename, shutil.copytree])
def test_a_file_is_known_under_any_path(running, tmp_path, move):
    (tmp_path / "a").mkdir()
    write(tmp_path / "a" / "log", rows(0, 5), age=9)
    running(tmp_path / "a" / "log", state=tmp_path / "a" / "state", limit=5).when(lambda now: now.final)
    move(tmp_path / "a", tmp_path / "b")
    log = tmp_path / "b" / "log"
    append(log, "5,10\n")
    watch = running(log, f"{log.parent}/./log", log.as_uri(), state=tmp_path / "b" / "state")
    watch.counts(rows=6)
    assert watch.end().totals.rows == 6


def test_a_missing_file_is_a_lost_source(tmp_path):
    hub = Hub(lambda message: None)
    source = FollowedFile(str(tmp_path / "log"), hub)
    source.start()
    assert "does not exist" in source.lost
    (tmp_path / "log").touch()
    source.poll()
    assert source.lost is None
    source.close()
    hub.close()
