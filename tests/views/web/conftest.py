import http.client
import json
import os
import subprocess
import sys
import time
from urllib.parse import urlsplit

import pytest

from tests.live.conftest import broker  # noqa: F401

START = 1_800_000_000
TANKS = {"steady": (300, 0), "<script>": (200, -0.5), "slow": (500, -0.25), "empty": (120, -1)}
"""The first level of each tank, and its change in a minute."""


class Served:
    """A real `streamfit watch --http`, fed through standard input."""

    def __init__(self, *options, port=0, token="", every="50ms"):
        self.token = token
        self.process = subprocess.Popen(
            [sys.executable, "-m", "streamfit", "watch", f"--http={port}", f"--every={every}", *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            env=os.environ | {"STREAMFIT_HTTP_TOKEN": token, "TZ": "Asia/Kolkata"},
        )
        urls = (line.split()[-1] for line in self.process.stderr if line.startswith("listening on"))
        self.listeners = [urlsplit(next(urls)).port for option in options if option.startswith("--listen")]
        self.url = next(urls)
        self.port, self.rows = urlsplit(self.url).port, 0

    def request(self, path, method="GET", **headers):
        link = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        link.request(method, path, headers=headers)
        response = link.getresponse()
        response.text = response.read().decode()
        link.close()
        return response

    def json(self, path):
        text = self.request(path, Authorization=f"Bearer {self.token}").text
        return json.loads(text, parse_constant=pytest.fail)

    def send(self, readings):
        """Returns once a report holds them."""
        for reading in readings:
            print(json.dumps(reading), file=self.process.stdin)
            self.rows += 1
        self.process.stdin.flush()
        deadline = time.monotonic() + 60
        while (totals := self.json("/api/view")["totals"])["rows"] < self.rows:
            assert time.monotonic() < deadline, totals
            time.sleep(0.05)
        return self

    def stop(self):
        """Gives the rest of standard error."""
        self.process.terminate()
        with self.process:
            return "" if self.process.stderr.closed else self.process.stderr.read()


@pytest.fixture
def served():
    started = []

    def start(*options, **settings):
        started.append(Served(*options, **settings))
        return started[-1]

    yield start
    for one in started:
        one.stop()


@pytest.fixture(scope="session")
def tanks():
    """An hour of four tanks; `<script>` has a spike and a missing value. A fifth has only just begun."""
    readings = [
        {
            "time": START + 60 * minute,
            "tank": tank,
            "level": level + change * minute + (0.5, -1, 0.5)[minute % 3],
        }
        for minute in range(60)
        for tank, (level, change) in TANKS.items()
    ]
    end = {"time": START + 59 * 60}
    readings.insert(160, {"time": START + 39 * 60 + 30, "tank": "<script>", "level": 260})
    readings.append({"time": START + 59 * 60 + 1, "tank": "<script>", "level": None})
    readings.append(end | {"tank": "new", "level": 7})
    one = Served(
        "-x",
        "time",
        "-y",
        "level",
        "--by=tank",
        "--per=hour",
        "--below=100",
        "--within=3h",
        "--outliers=6",
        "--stale-after=1h",
    )
    try:
        one.readings = readings
        yield one.send(readings)
    finally:
        one.stop()
