import os
import signal
import subprocess
import sys
import time

import pytest
from click.testing import CliRunner

import streamfit
from streamfit.atomic import all_or_none, replacing
from streamfit.cli import commands
from streamfit.locks import holding

ROWS = b"x,y\n1,2\n2,4.1\n3,6\n"
WRITERS = {
    "state": (["fit", "a.csv", "--save"], "out"),
    "merged": (["merge", "s", "-o"], "out"),
    "fits": (["fit", "a.csv", "-o"], "out.csv"),
    "shown": (["show", "s", "-o"], "out.parquet"),
    "rolling": (["rolling", "a.csv", "--expanding", "-o"], "out.csv"),
    "rolling parquet": (["rolling", "a.csv", "--expanding", "-o"], "out.parquet"),
    "predictions": (["predict", "s", "a.csv", "-o"], "out.csv"),
    "picture": (["fit", "a.csv", "--plot"], "out.svg"),
}


def run(*arguments):
    return CliRunner().invoke(commands, arguments, catch_exceptions=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_bytes(ROWS)
    streamfit.fit("a.csv", save="s")
    return tmp_path


@pytest.mark.parametrize("kind", WRITERS)
def test_an_output_replaces_its_own_kind_and_others_only_by_force(folder, kind):
    command, name = WRITERS[kind]
    for other in (ROWS, (folder / "s").read_bytes()) if name != "out" else (ROWS,):
        (folder / name).write_bytes(other)
        refused = run(*command, name)
        assert (refused.exit_code, (folder / name).read_bytes()) == (2, other)
        assert "--force" in refused.stderr
    assert run(*command, name, "--force").exit_code == 0
    assert run(*command, name).exit_code == 0
    with holding(name):
        assert "in use" in run(*command, name, "--force").stderr


@pytest.mark.parametrize("kind", WRITERS)
def test_a_url_is_refused_without_its_password(kind):
    command, name = WRITERS[kind]
    refused = run(*command, f"http://me:secret@127.0.0.1:9/{name}")
    assert refused.exit_code == 2 and "secret" not in refused.output


def test_tables_of_different_commands_are_different_kinds():
    tables = [WRITERS[kind][0] for kind in ("fits", "rolling", "predictions")]
    for first in tables:
        run(*first, "out.csv", "--force")
        assert [run(*second, "out.csv").exit_code for second in tables] == [
            2 * (one != first) for one in tables
        ]


def test_force_never_replaces_an_input(folder):
    os.link("a.csv", "link.csv")
    for source in ("a.csv", "link.csv", (folder / "a.csv").as_uri(), "."):
        assert "is an input" in run("fit", source, "-o", "a.csv", "--force").stderr
    assert "is an input" in run("predict", "s", "a.csv", "-o", "s", "--force").stderr
    assert "same file" in run("fit", "a.csv", "-o", "new", "--save", "./new").stderr
    with open("a.csv", "rb") as given:
        line = [sys.executable, "-m", "streamfit", "fit", "-", "-o", "a.csv", "--force"]
        assert subprocess.run(line, stdin=given, capture_output=True).returncode == 2
    assert (folder / "a.csv").read_bytes() == ROWS


def test_save_in_python_keeps_the_same_rule(folder):
    model = streamfit.load("s")
    with pytest.raises(streamfit.UsageError, match="not saved state"):
        streamfit.save(model, "a.csv")
    with holding("s"), pytest.raises(streamfit.StateError, match="in use"):
        streamfit.save(model, "s", force=True)
    streamfit.save(model, "a.csv", force=True)
    assert streamfit.load((folder / "a.csv").as_uri()).n == 3


def test_a_run_that_fails_changes_no_file(folder):
    (folder / "none.csv").write_bytes(b"x,y\n1,\n2,\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert run("fit", "none.csv", "-x", "x", "-y", "y", "--save", "s", "-o", "out.csv").exit_code == 1
    with pytest.raises(ZeroDivisionError), all_or_none():
        with replacing("s") as file:
            file.write(b"new")
        raise ZeroDivisionError
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_sigterm_leaves_no_draft(folder):
    program = "import sys; from streamfit.atomic import replacing\nwith replacing('out'): sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as process:
        while not list(folder.glob(".*/draft")):
            assert process.poll() is None
            time.sleep(0.01)
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert sorted(os.listdir()) == ["a.csv", "s"]


def test_a_merge_can_be_tried_again(folder):
    for day in "bc":
        (folder / f"{day}.csv").write_bytes(ROWS)
        streamfit.fit(f"{day}.csv", save=day)
    for states in (["s", "b"], ["s", "b"], ["b", "s"], ["s", "b", "c"], ["s", "c"]):
        assert run("merge", *states, "-o", "s").exit_code == 0
        assert streamfit.load("s").n == (9 if "c" in states else 6)
    assert "in s already" in run("merge", "s", "b", "-o", "s").stderr
    run("merge", "b", "c", "-o", "both")
    assert "some of the same rows" in run("merge", "s", "both", "-o", "s").stderr
    assert streamfit.load("s").n == 9
