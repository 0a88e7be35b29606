import gzip
import os
import random
import shutil
import subprocess
import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamfit
from streamfit import storage
from streamfit.commands.merge import merge_states
from streamfit.locks import holding

HEAD = b"Boiler log\nx,y,site\n"


def rows(start, stop):
    return b"".join(b"%d,%d,%c\n" % (i, i * i % 17, b"abc"[i % 3]) for i in range(start, stop))


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


def update(source="logs", **options):
    return streamfit.fit(source, **{"x": "x", "y": "y", "update": "state"} | options)


def figures(fit):
    record = fit.to_dict()
    counts = [record[name] for name in ("n", "missing", "bad", "passed_over", "filtered")]
    return pytest.approx([*counts, *(term.estimate for term in fit.terms)], rel=1e-12)


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "a.csv").write_bytes(HEAD + rows(0, 20))
    return tmp_path / "logs"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"degree": 2, "where": "y > 1"},
        {"x": ["x", "C(site)"]},
        {"absorb": "site"},
        {"by": "site"},
        {"season": "12s", "time_unit": "s"},
    ],
    ids=str,
)
def test_night_after_night_it_is_the_fit_of_all(logs, options):
    rng, count = random.Random(5), 20
    for night in range(12):
        count, new = count + 7, rows(count, count + 7).replace(b"c", b"cd"[night // 6 :][:1])
        match rng.choice(["grow", "grow", "add", "rotate", "compress"]):
            case "grow":
                append(logs / "a.csv", new)
            case "add":
                (logs / f"day{night}.csv").write_bytes(HEAD + new)
            case "rotate":
                (logs / "a.csv").rename(logs / f"a.csv.{night}")
                (logs / "a.csv").write_bytes(HEAD + new)
            case "compress":
                (logs / f"a{night}.gz").write_bytes(gzip.compress((logs / "a.csv").read_bytes() + new))
                (logs / "a.csv").write_bytes(HEAD)
        got, whole = update(**options), streamfit.fit("logs", **{"x": "x", "y": "y"} | options)
        for key in whole if "by" in options else [None]:
            assert figures(got[key] if key else got).expected == figures(whole[key] if key else whole)


def test_a_rerun_adds_nothing_and_old_files_may_go(logs):
    update()
    saved = (logs.parent / "state").read_bytes()
    assert "Added nothing" in str(update(["logs/a.csv", logs]))
    assert (logs.parent / "state").read_bytes() == saved
    (logs / "a.csv").unlink()
    pq.write_table(pa.table({"x": [20, 21], "y": [1, 2]}), logs / "b.parquet")
    assert [update().n, update().n, streamfit.load("state").n] == [22] * 3
    assert sorted(os.listdir()) == ["logs", "state"]


def test_the_state_may_lie_among_its_files_and_move_with_them(logs):
    update("logs/*", update="logs/sums")
    logs.rename("moved")
    append("moved/a.csv", rows(20, 25))
    assert update("moved", update="moved/sums").n == 25


@pytest.mark.parametrize(
    "change", [lambda text: text.replace(b"\n9,13", b"\n9,31"), lambda text: text[:-7], bytes.upper]
)
def test_a_rewritten_file_is_refused_by_name(logs, change):
    (logs / "a.csv").write_bytes(HEAD + rows(-5000, 5000))
    update()
    (logs / "a.csv").write_bytes(change((logs / "a.csv").read_bytes()))
    with pytest.raises(streamfit.StateError, match=r"a\.csv was rewritten"):
        update()
    assert streamfit.load("state").n == 10_000


def test_half_a_line_waits_for_its_end_or_for_a_quiet_day(logs):
    append(logs / "a.csv", b"20,1")
    fit = update()
    assert fit.n == 20 and "may be half written" in str(fit)
    append(logs / "a.csv", b"00,a\n21,5,b")
    assert update().ranges[1][1] == 100
    os.utime(logs / "a.csv", (time.time() - 90_000,) * 2)
    (logs / "b.csv").write_bytes(HEAD + rows(30, 32))
    assert update("logs/b.csv").n == 24
    append(logs / "a.csv", b"\n22,5,b\n")
    assert update().n == 25


def test_a_copy_is_not_counted_but_another_partition_is(logs):
    update()
    shutil.copy(logs / "a.csv", logs / "a (1).csv")
    assert "is a copy of" in str(update())
    append(logs / "a.csv", rows(20, 21))
    assert update().n == 21
    for place in (1, 2):
        (logs / f"place={place}").mkdir()
        (logs / f"place={place}" / "b.csv").write_bytes(HEAD + rows(50, 55))
        assert update().n == 21 + 5 * place


def test_a_bad_row_names_its_line_and_changes_nothing(logs):
    update()
    append(logs / "a.csv", rows(20, 23) + b"23,1.2.3,a\n" + rows(24, 25))
    with pytest.raises(streamfit.DataError, match="line 26"):
        update()
    fit = update(skip_bad=True)
    assert (fit.n, fit.bad, update().bad) == (24, 1, 1)


def test_the_order_of_dates_is_remembered(logs):
    (logs / "a.csv").write_bytes(b"x,y\n30/01/2026,1\n31/01/2026,2\n")
    update()
    (logs / "b.csv").write_bytes(b"x,y\n01/02/2026,3\n02/02/2026,4\n")
    assert update(per="day").rate == pytest.approx(1, rel=1e-15)


def test_what_cannot_be_updated(logs):
    update()
    streamfit.fit("logs", "x", "y", save="plain")
    with pytest.raises(streamfit.StateError, match="--where was not given"):
        update(where="x > 3")
    with pytest.raises(streamfit.UsageError, match="not made by --update"):
        update(update="plain")
    with pytest.raises(streamfit.StateError, match="not a streamfit state"):
        update(update="logs/a.csv")
    with pytest.raises(streamfit.UsageError, match="reads files"):
        update(pa.table({"x": [1], "y": [2]}))
    with holding("state"), pytest.raises(streamfit.StateError, match="in use"):
        update()


def test_a_state_that_has_grown_is_not_merged_in_again(logs):
    update()
    streamfit.fit("logs", "x", "y", save="all")
    merge_states(["all", "state"], "all")
    append(logs / "a.csv", rows(20, 25))
    update()
    with pytest.raises(streamfit.StateError, match="same rows"):
        merge_states(["all", "state"], "all")


def test_a_file_may_grow_during_the_run(logs, monkeypatch):
    from streamfit.commands import update as module

    def grow_and_plan(*arguments, plan=module.plan):
        append(logs / "a.csv", rows(20, 22))
        return plan(*arguments)

    monkeypatch.setattr(module, "plan", grow_and_plan)
    assert [update().n, update().n] == [20, 22]


def test_a_kill_just_before_the_state_is_replaced_and_runs_at_once(logs):
    update()
    append(logs / "a.csv", rows(20, 30))
    arguments = ["fit", "logs", "-x", "x", "-y", "y", "--update", "state"]
    dying = "import os; os.replace = lambda *_: os._exit(9); from streamfit.cli import main; main()"
    assert subprocess.run([sys.executable, "-c", dying, *arguments]).returncode == 9
    assert storage.load("state").n == 20
    line = [sys.executable, "-m", "streamfit", *arguments]
    runs = [subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for _ in range(3)]
    assert min([run.wait() for run in runs]) == 0
    assert (storage.load("state").n, sorted(os.listdir())) == (30, ["logs", "state"])


def test_several_y_and_partitions(logs):
    for night in (1, 2):
        (logs / f"hall={night}").mkdir()
        (logs / f"hall={night}" / "a.csv").write_bytes(b"x,y,z\n" + b"1,2,3\n2,4,\n3,7,%d\n" % night)
        append(logs / "hall=1" / "a.csv", b"%d,9,9\n" % (3 + night))
        options = {"x": "x", "y": ["y", "z"], "by": "hall"}
        got, whole = update("logs/hall=*", **options), streamfit.fit("logs/hall=*", **options)
        assert len(whole) == 2 * night
        assert all(figures(got[key]).expected == figures(fit) for key, fit in whole.items())
