import gzip
import json
import os
import signal
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from streamfit.cli import COMMANDS, commands

COMMAND = [sys.executable, "-m", "streamfit"]
FIVE = "x,y\n1,2\n2,4\n3,5\n4,4\n5,5\n"
GROUPED = "id,x,y\n10,1,1\n9,1,5\n10,2,3\n9,2,4\nlone\x1b[2J,1,1\n"


def run(*arguments, stdin=None):
    return CliRunner().invoke(commands, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def records(*arguments, stdin=None):
    return [json.loads(line) for line in run(*arguments, "--json", stdin=stdin).stdout.splitlines()]


@pytest.fixture
def five(tmp_path):
    (tmp_path / "five.csv").write_text(FIVE)
    return tmp_path / "five.csv"


@pytest.mark.parametrize("entry", range(18))
def test_files_of_instruments_and_agencies(reference, entry):
    expected = json.loads((reference / "real" / "expected.json").read_text())[entry]
    result = run("fit", reference / "real" / expected["file"], *expected["args"], "--json")
    assert result.exit_code == 0
    found = map(json.loads, result.stdout.splitlines())
    (record,) = [record for record in found if record["group"] == expected.get("group", {})]
    assert record["n"] == expected["n"]
    assert record["slope"] == pytest.approx(expected["slope"], rel=1e-12, abs=0)
    assert record["intercept"] == pytest.approx(expected["intercept"], rel=1e-12, abs=0)


def test_real_files_that_must_be_refused(reference):
    ambiguous = run("fit", reference / "real" / "hobo_ampm.csv", "-x", 2, "-y", 3)
    assert (ambiguous.exit_code, "--date-order" in ambiguous.stderr) == (1, True)
    misnamed = run("fit", reference / "real" / "arduino_bmp388_putty.log", "-x", "time", "-y", 2)
    assert (misnamed.exit_code, "names 3 columns and the rows have 4" in misnamed.stderr) == (1, True)


def test_options_of_the_fit(five):
    (plain,) = records("fit", five)
    assert (plain["slope"], plain["intercept"], plain["n"], plain["status"]) == (0.6, 2.2, 5, "ok")
    assert records("fit", five, "--no-intercept")[0]["slope"] == pytest.approx(66 / 55)
    assert records("fit", five, "--ridge", 2)[0]["slope"] == pytest.approx(0.5)
    assert records("fit", five, "--method", "deming")[0]["slope"] == pytest.approx(0.720759, abs=1e-6)
    assert records("fit", five, "--method", "deming", "--error-ratio", 1e12)[0]["slope"] == pytest.approx(0.6)
    assert records("fit", five, "--level", 0.9)[0]["terms"][1]["high"] == pytest.approx(1.265632, abs=1e-6)
    assert records("fit", five, "--per", "hour", "--time-unit", "s")[0]["rate"] == pytest.approx(2160)
    assert len(records("fit", five, "--degree", 2)[0]["terms"]) == 3


def test_the_report_says_what_was_understood(five):
    report = run("fit", five).stdout
    assert report.startswith("y = ")
    assert f"Read {five}: comma-separated" in report


@pytest.mark.parametrize(
    ("arguments", "stdin", "code", "message"),
    [
        (["absent.csv"], None, 1, "cannot read absent.csv: No such file"),
        (["absent*.csv"], None, 1, "no file matches"),
        (["-"], "", 1, "standard input"),
        (["-", "-y", "z"], FIVE, 2, "The columns are 'x', 'y'"),
        (["-"], "x,y\n1,2\n1,3\n", 1, "undefined"),
        (["-"], FIVE + "6,7.7.7\n", 1, "standard input, line 7"),
        (["-", "--error-ratio", "2"], FIVE, 2, "--method deming"),
        (["-", "--save", "absent/state"], FIVE, 2, "folder does not exist"),
    ],
)
def test_exit_codes(arguments, stdin, code, message):
    result = run("fit", *arguments, stdin=stdin)
    assert result.exit_code == code
    assert message in result.stderr


def test_a_group_that_cannot_be_fitted_does_not_stop_the_others():
    result = run("fit", "-", "--by", "id", stdin=GROUPED)
    assert [line.split()[:4] for line in result.stdout.splitlines()[3:5]] == [
        ["9", "2", "0", "-1"],
        ["10", "2", "0", "2"],
    ]
    assert "lone\\x1b[2J" in result.stdout
    assert (result.exit_code, "1 of 3 groups" in result.stderr) == (1, True)


def test_any_format_can_be_piped():
    parquet = pa.BufferOutputStream()
    pq.write_table(pa.table({"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]}), parquet)
    for data in gzip.compress(FIVE.encode()), parquet.getvalue().to_pybytes():
        assert records("fit", "-", stdin=data)[0]["slope"] == 0.6


def test_show_gives_the_very_report_that_was_saved(five, tmp_path):
    reported = run("fit", five, "--no-intercept", "--level", 0.8, "--save", tmp_path / "state").stdout
    assert run("show", tmp_path / "state").stdout == reported


def test_merged_states_are_the_fit_of_all_rows(tmp_path):
    later = "x,id,y\n3,10,6\n3,9,1\n4,9,1.1.1\n"
    for name, text in {"a": GROUPED, "b": later}.items():
        (tmp_path / f"{name}.csv").write_text(text)
        run("fit", tmp_path / f"{name}.csv", "--by", "id", "--skip-bad", "--save", tmp_path / name)
    assert run("merge", tmp_path / "a", tmp_path / "b", "-o", tmp_path / "a").exit_code == 0
    assert [(r["n"], r["slope"], r["bad"]) for r in records("show", tmp_path / "a")[:2]] == [
        (3, -2, 1),
        (3, 2.5, 1),
    ]


def test_data_is_never_replaced_by_state(five, tmp_path):
    assert run("fit", five, "--save", five).exit_code == 2
    assert run("fit", "-", "--save", five, stdin=FIVE).exit_code == 2
    run("fit", five, "--save", tmp_path / "state")
    assert run("merge", tmp_path / "state", "-o", five).exit_code == 2
    assert five.read_text() == FIVE


def test_every_help_has_an_example():
    for name in [[], *([name] for name in COMMANDS)]:
        assert "Example" in run(*name, "--help").stdout


def test_help_and_a_plain_fit_load_nothing_heavy(five):
    def loaded(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "streamfit", *arguments]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        return {line.rpartition("|")[2].strip() for line in log.splitlines()}

    heavy = {"pyarrow", "pandas", "rich", "matplotlib", "fsspec", "aiohttp", "river"}
    assert not loaded("--help") & {*heavy, "numpy", "scipy"}
    assert not loaded("fit", five) & heavy


def test_a_closed_pipe_and_a_full_disk_give_no_traceback(five):
    reading, writing = os.pipe()
    os.close(reading)
    closed = subprocess.run([*COMMAND, "fit", five], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (closed.returncode, closed.stderr) == (-signal.SIGPIPE, b"")
    if os.path.exists("/dev/full"):
        with open("/dev/full", "wb") as full:
            done = subprocess.run([*COMMAND, "fit", five], stdout=full, stderr=subprocess.PIPE, text=True)
        assert (done.returncode, done.stderr) == (1, "Error: No space left on device\n")


def test_a_long_run_shows_progress_on_a_terminal_and_stops_at_ctrl_c():
    ours, theirs = os.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(
        [*COMMAND, "fit", "-"], stdin=subprocess.PIPE, stderr=theirs, env=environment
    ) as process:
        os.close(theirs)
        process.stdin.write(b"x,y\n" + b"1,2\n" * 1_000_000)
        process.stdin.flush()
        shown = b""
        while b"MB" not in shown:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == -signal.SIGINT
    os.close(ours)


def test_a_locale_without_the_signs_of_the_report(five):
    narrow = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert subprocess.check_output([*COMMAND, "fit", five], env=narrow).startswith(b"y = 0.6 ? x + 2.2")


def test_two_spellings_of_an_accent_are_one_group():
    (record,) = records("fit", "-", "--by=id", stdin="id,x,y\nZo\xeb,1,1\nZoe\u0308,2,3\n")
    assert (record["group"], record["slope"]) == ({"id": "Zo\xeb"}, 2)


def test_the_day_numbers_of_a_spreadsheet_are_not_taken_for_seconds():
    days = "Date,level\n46089,10\n46090,8\n"
    assert "day numbers" in run("fit", "-", "--per=hour", stdin=days).stderr
    assert "day numbers" in run("rolling", "-", "--window=2d", stdin=days).stderr
    watched = subprocess.run([*COMMAND, "watch", "--per=hour"], input=days, capture_output=True, text=True)
    assert "day numbers" in watched.stderr
    assert records("fit", "-", stdin=days)[0]["slope"] == -2
    assert records("fit", "-", "--per=minute", "--time-unit=s", stdin=days)[0]["rate"] == -120
