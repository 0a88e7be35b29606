import json
import re
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

import streamfit
from streamfit.errors import FileError, UsageError

EXAMPLES = Path(__file__).parents[2] / "examples" / "site"
START = 1_800_000_000


@pytest.fixture
def config(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "site.toml").write_text(text, encoding=encoding)
        return tmp_path / "site.toml"

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_keys_are_the_options_and_paths_lie_beside_the_file(config, command, tmp_path, encoding):
    rows = "".join(f"{START + 60 * i},{name},{50 - i}\n" for i in range(30) for name in ("a", "b"))
    (tmp_path / "tanks.csv").write_text(f"time,tank,level\n{rows}", encoding="utf-8")
    text = """
        sources = "tanks.csv"
        state = "tanks.state"
        by = "tank"
        limit = 60
        json = true
        per = "day"
        half-life = "1h"
        below = 30
        [[series]]
        match = ["b"]
        window = 10
        below = 0
        within = "1h"
    """
    process = command("--config", config(text, encoding), "--per", "hour")
    a, b = map(json.loads, process.communicate()[0].splitlines()[-2:])
    assert (a["alert"], a["n"], a["rate"]) == ("past", 30, pytest.approx(-60))
    assert (b["alert"], b["n"], b["rate"]) == ("soon", 10, pytest.approx(-60))
    assert (tmp_path / "tanks.state").exists()


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ('windw = "6h"', "windw: there is no such option; did you mean window?"),
        ('window = "6 parsecs"', "window: "),
        ("window = 6h", "line 2, column 11). Text and durations need straight quotes"),
        ("below =\xa05", "no-break space"),
        ('quiet = "false"', "quiet: takes true or false"),
        ("below = true", "below: takes one text or number"),
        ("below = [1, 2]", "below: takes one text or number"),
        ('below = "low"', "below: below must be a number"),
        ("below = 5\nabove = 1", "below and above: "),
        ('per = "fortnight"', "per: per must be one of"),
        ('half-life = "1h"\nhalf_life = "2h"', "half_life: given twice"),
        ("threshold = 5", "threshold: --threshold is gone"),
        ("home-assistant = true", "home_assistant: --home-assistant needs --publish"),
        ('publish = "mqtt://me:secret@localhost/a/#"', "publish: --publish takes"),
        ('webhook = "ftp://localhost/secret"', "webhook: --webhook takes"),
        ('webhook = ["http://localhost/secret"]', "webhook: takes one"),
        ('http = "here"', "http: --http takes"),
        ('sources = ["mqtt://me:secret@localhost/a#b"]', "needs a topic"),
        ('config = "other.toml"', "config: there is no such option"),
        ('[series]\nmatch = "a"', "in double brackets"),
        ("[[series]]\nbelow = 1", "needs a match"),
        ('[[series]]\nmatch = "a"\nbelw = 1', "belw in [[series]] table 1: there is no such option"),
        ('[[series]]\nmatch = "a"\nhttp = 80', "http in [[series]] table 1: "),
        ('[[series]]\nmatch = "a"\n[[series]]\nmatch = "b"\nwindow = "x"', "window in [[series]] table 2: "),
    ],
)
def test_a_mistake_is_named_before_anything_starts(config, tmp_path, text, wanted):
    with pytest.raises(UsageError, match=re.escape(wanted)) as raised:
        streamfit.watch(config=config(f'state = "kept"\n{text}'), push=True).close()
    assert "secret" not in str(raised.value)
    assert [path.name for path in tmp_path.iterdir()] == ["site.toml"]


def test_a_file_that_is_not_there(tmp_path):
    with pytest.raises(FileError, match=r"cannot read .*site\.toml"):
        streamfit.watch(config=tmp_path / "site.toml")


def test_the_zigbee2mqtt_example(broker, running, tmp_path):
    broker.start()
    here = {"state": tmp_path / "state", "http": 0, "publish": f"{broker.url}/streamfit"}
    watch = running(f"{broker.url}/zigbee2mqtt/#", config=EXAMPLES / "zigbee2mqtt.toml", **here)
    watch.says("subscribed")
    chatter = [
        ("zigbee2mqtt/bridge/state", '{"state":"online"}'),
        ("zigbee2mqtt/bridge/health", '{"battery":1,"response_time":1749991304357}'),
        ("zigbee2mqtt/freezer/availability", '{"state":"online"}'),
        ("zigbee2mqtt/freezer/set", '{"temperature":5}'),
    ]
    readings = [
        ("zigbee2mqtt/freezer", '{"battery":80,"humidity":60.5,"linkquality":120,"temperature":-5.5}'),
        ("zigbee2mqtt/hall", '{"battery":90,"humidity":40.1,"linkquality":90,"temperature":21.5}'),
        ("zigbee2mqtt/door", '{"battery":4,"contact":true,"linkquality":60,"voltage":2700}'),
    ]
    for rounds in range(1, 7):
        broker.publish(chatter + readings)
        snapshot = watch.counts(rows=7 * rounds)
    assert {
        (series.group["topic"].removeprefix("zigbee2mqtt/"), series.y): series.alert
        for series in snapshot.series
    } == {
        ("freezer", "battery"): "ok",
        ("freezer", "humidity"): None,
        ("freezer", "temperature"): "past",
        ("hall", "battery"): "ok",
        ("hall", "humidity"): None,
        ("hall", "temperature"): None,
        ("door", "battery"): "past",
    }
    assert snapshot.totals.bad == 0


def test_the_disks_example(running, tmp_path):
    watch = running(config=EXAMPLES / "disks.toml", state=tmp_path / "state", http=0, listen="http://:0")
    lines = "".join(
        f"disk,device=sda1,fstype=ext4,host=web-1,mode=rw,path={path} free=5i,used_percent={80 + hour * rise}"
        f" {(START + hour * 3600) * 10**9}\n"
        for hour in range(48)
        for path, rise in (("/", 0.001), ("/var", 0.1), ("/tmp", 0.1))
    )
    with urllib.request.urlopen(
        f"{watch.watch.urls[0].rstrip('/')}/write?db=telegraf", lines.encode()
    ) as answer:
        assert answer.status == 204
    found = {series.name: (series.alert, series.per) for series in watch.counts(rows=144).series}
    assert found == {"web-1, /": ("ok", "day"), "web-1, /var": ("soon", "day"), "web-1, /tmp": ("ok", "hour")}


def test_the_systemd_unit(tmp_path):
    if not (program := shutil.which("systemd-analyze")):
        pytest.skip("systemd is not installed")
    unit = (EXAMPLES / "streamfit@.service").read_text(encoding="utf-8")
    (tmp_path / "streamfit@.service").write_text(
        unit.replace("/opt/streamfit/bin/streamfit", sys.executable), encoding="utf-8"
    )
    done = subprocess.run(
        [program, "verify", "--man=no", tmp_path / "streamfit@a.service"], capture_output=True, text=True
    )
    assert done.returncode == 0 and "streamfit" not in done.stderr, done.stderr
