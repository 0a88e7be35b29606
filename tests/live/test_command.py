import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

SIMULATOR = [sys.executable, Path(__file__).parents[2] / "scripts" / "simulate.py", "--rate", "0"]


def test_standard_input_ends_with_a_report(command):
    process = command("--json", "--above", 8)
    out, _ = process.communicate("x,y\n0,0\n1,1\n2,2\n3,7")
    record = json.loads(out.splitlines()[-1])
    assert (record["n"], record["slope"], record["status"], record["group"]) == (4, 2.2, "ok", {})
    assert (record["forecast"]["status"], process.returncode) == ("no clear trend", 0)


def test_a_feed_that_ends_unfitted_is_an_error(command, tmp_path):
    (tmp_path / "old").write_text("1\n2\n3\n")
    with open(tmp_path / "old") as old:
        process = command("--json", stdin=old)
    out, errors = process.communicate()
    assert (json.loads(out)["untimed"], json.loads(out)["slope"], process.returncode) == (3, None, 1)
    assert "no time of arrival" in errors


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_brings_a_last_report_with_all_that_was_sent(command, number):
    process = command("--listen", "tcp://:0", "--json", "--every", "1h")
    address = process.url()
    with socket.create_connection((address.host, address.port)) as link:
        link.send(b"1,2\n2,4\n3,6\n")
    process.send_signal(number)
    assert (process.record()["n"], process.wait()) == (3, 0)


@pytest.mark.parametrize("form", ["csv", "json", "influx"])
def test_the_simulator_gives_events_and_forecasts(command, form):
    text = subprocess.check_output([*SIMULATOR, "--steps", "300", "--format", form], text=True)
    process = command("--by", "tank", "-y", "level", "--per", "hour", "--below", 100, "--json")
    records = list(map(json.loads, process.communicate(text)[0].splitlines()))
    last = {record["group"]["tank"]: record for record in records}
    assert [record["rows"] for record in last.values()] == [300] * 5
    assert last["tank-4"]["rate"] == pytest.approx(6, abs=0.3)
    assert [last[f"tank-{n}"]["forecast"]["status"] for n in (3, 4)] == ["reaches", "moving away"]
    events = [event["event"] for record in records for event in record["events"]]
    assert events.count("outlier") == sum(record["outliers"] for record in last.values()) > 0


def test_the_table_on_a_terminal_shows_names_as_text(command):
    screen, terminal = os.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "140", "NO_COLOR": "1"}
    process = command("--by", 1, "--above", 9, stdout=terminal, env=environment)
    os.close(terminal)
    process.communicate("".join(f"[red]a\x1b[2J,{t},{2 * t}\n" for t in range(4)))
    shown = b""
    with suppress(OSError), open(screen, "rb", buffering=0) as file:
        while chunk := file.read(65536):
            shown += chunk
    assert rb"[red]a\x1b[2J" in shown
    assert b"\x1b[2J" not in shown
    assert b"reaches 9 at" in shown


def test_a_closed_pipe_saves_the_state_and_leaves_no_traceback(command, tmp_path):
    process = command("--every", 0.02, "--state", tmp_path / "state")
    assert "warming up" in process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", -signal.SIGPIPE)
    assert [path.name for path in tmp_path.iterdir()] == ["state"]
