import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from fractions import Fraction

import pytest

import streamfit
from streamfit.sources.live.address import Address


def wait_until(condition, what=lambda: ""):
    deadline = time.monotonic() + 30
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited in vain: {what()}"
        time.sleep(0.005)
    return found


@pytest.fixture
def until():
    return wait_until


@pytest.fixture
def exact_slope():
    def slope(points):
        xs, ys = ([Fraction(value) for value in column] for column in zip(*points, strict=True))
        n, sum_x, sum_y = len(xs), sum(xs), sum(ys)
        covariance = n * sum(x * y for x, y in zip(xs, ys, strict=True)) - sum_x * sum_y
        return pytest.approx(float(covariance / (n * sum(x * x for x in xs) - sum_x**2)), rel=1e-15, abs=0)

    return slope


class Running:
    """A watch in this process, with what it has logged."""

    def __init__(self, stack, *sources, **options):
        self.stack, self.log = stack, []
        self.watch = stack.enter_context(
            streamfit.watch(*sources, every=0.02, log=self.log.append, **options)
        )

    def when(self, condition):
        return wait_until(
            lambda: condition(snapshot := self.watch.latest()) and snapshot,
            lambda: (self.watch.latest().totals, self.log),
        )

    def counts(self, **wanted):
        return self.when(lambda now: all(getattr(now.totals, name) >= n for name, n in wanted.items()))

    def says(self, text, times=1):
        wait_until(lambda: sum(text in line for line in self.log) >= times, lambda: self.log)

    def connect(self, which=0, origin="127.0.0.1"):
        address = Address.parse(self.watch.urls[which])
        kind = socket.SOCK_DGRAM if address.scheme == "udp" else socket.SOCK_STREAM
        link = self.stack.enter_context(
            socket.socket(socket.AF_INET if address.host else socket.AF_UNIX, kind)
        )
        if address.host:
            link.bind((origin, 0))
        link.connect(address.path or (address.host, address.port))
        return link

    def end(self):
        self.watch.close()
        return self.watch.latest()


@pytest.fixture
def running():
    with ExitStack() as stack:
        yield lambda *sources, **options: Running(stack, *sources, **options)


@pytest.fixture
def fed(running):
    """Sends text over one connection; gives the final snapshot."""

    def feed(text, **options):
        watch = running(listen="tcp://:0", **options)
        link = watch.connect()
        link.sendall(text.encode() if isinstance(text, str) else text)
        link.shutdown(socket.SHUT_WR)
        assert link.recv(1) == b""
        feed.log = watch.log
        return watch.end()

    return feed


class Command(subprocess.Popen):
    def url(self):
        for line in self.stderr:
            if line.startswith("listening on "):
                return Address.parse(line.split()[-1])
        raise AssertionError("it never listened")

    def record(self, condition=lambda record: True):
        return next(record for record in map(json.loads, self.stdout) if condition(record))


@pytest.fixture
def command():
    started = []

    def start(*arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        line = [sys.executable, "-m", "streamfit", "watch", *map(str, arguments)]
        started.append(Command(line, text=True, **pipes | options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


class Broker:
    def __init__(self, folder, program):
        self.folder, self.program, self.process = folder, program, None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"mqtt://127.0.0.1:{self.port}"

    def start(self, settings="allow_anonymous true"):
        configuration = self.folder / "mosquitto.conf"
        configuration.write_text(
            f"user root\npersistence true\npersistence_location {self.folder}/\nmax_queued_messages 0\n"
            f"set_tcp_nodelay true\nlistener {self.port} 127.0.0.1\n{settings}\n"
        )
        self.process = subprocess.Popen([self.program, "-c", configuration], stderr=subprocess.DEVNULL)
        wait_until(self._is_up)
        return self

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()

    def publish(self, messages, retain=False):
        from paho.mqtt.client import CallbackAPIVersion, Client

        client = Client(CallbackAPIVersion.VERSION2)
        client.connect("127.0.0.1", self.port)
        receipts = [client.publish(topic, body, qos=1, retain=retain) for topic, body in messages]
        while not all(receipt.is_published() for receipt in receipts):
            assert client.loop(1) == 0
        client.disconnect()

    def _is_up(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture
def broker(tmp_path):
    program = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin:/usr/local/sbin")
    if not program:
        pytest.skip("mosquitto is not installed")
    made = Broker(tmp_path, program)
    yield made
    made.stop()
