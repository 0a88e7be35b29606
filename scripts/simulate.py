"""Water tanks that drain, burst and are refilled, with sensors that fail, for trying `watch`.

    python scripts/simulate.py | streamfit watch --by tank -y level --per hour --below 100 --within 2h

The tanks' clock runs a minute in each step, so that hours pass while you look.
"""

import json
import random
import socket
import sys
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from typing import NamedTuple

import click

from streamfit.sources.live.address import Address

HEADER = "time,tank,level"
FORMATS = {
    "csv": lambda when, tank, level: f"{when:%Y-%m-%dT%H:%M:%SZ},{tank},{level}",
    "json": lambda when, tank, level: json.dumps({"time": when.isoformat(), "tank": tank, "level": level}),
    "influx": lambda when, tank, level: f"water,tank={tank} level={level} {int(when.timestamp()) * 10**9}",
}


EPOCH = datetime.fromtimestamp(0, UTC)
NOISE, FULL, EMPTY = 1.5, 600.0, 20.0


class Reading(NamedTuple):
    when: datetime
    tank: str
    level: float | None
    """None while the sensor is dead."""
    true_level: float
    true_rate: float
    """An hour."""
    fault: str


class Tank:
    """Of every five, the second stands still and the fourth fills."""

    def __init__(self, number, rng):
        self.name, self.rng = f"tank-{number + 1}", rng
        self.level = rng.uniform(180, FULL)
        self.usual_rate = {1: 0.0, 3: 6.0}.get(number % 5, -rng.uniform(4, 40))
        self.pumping = self.dead = self.unset = self.uptime = self.burst = 0
        self.pump_rate = 0.0

    def flow(self):
        """Moves the water by a minute. Gives the rate, and what has begun."""
        rng, began = self.rng, ""
        if self.burst:
            self.burst -= 1
            if self.burst:
                return 0.0, ""
        if not self.pumping and not 60 < self.level < 900:
            self.pumping, began = rng.choice((1, 20)), "refill"
            self.pump_rate = 60 * (FULL - self.level) / self.pumping
        elif not self.pumping and self.level > 200 and rng.random() < 1 / 3000:
            self.level, self.burst = EMPTY, 90
            return 0.0, "burst"
        rate = self.pump_rate if self.pumping else self.usual_rate
        self.pumping = max(0, self.pumping - 1)
        self.level += rate / 60
        return rate, began

    def read(self, when):
        rng, (rate, fault) = self.rng, self.flow()
        level, luck = round(rng.gauss(self.level, NOISE), 1), rng.random()
        if self.dead:
            self.dead, level = self.dead - 1, None
        elif self.unset:  # its clock starts from 1970 until it is set
            self.unset, self.uptime = self.unset - 1, self.uptime + 60
            when = EPOCH + timedelta(seconds=self.uptime)
        elif fault:
            pass
        elif luck < 1 / 500:
            level, fault = round(level + rng.choice((-1, 1)) * rng.uniform(80, 400), 1), "spike"
        elif luck > 1 - 1 / 4000:
            self.dead, level, fault = rng.randint(10, 90), None, "silence"
        elif luck > 1 - 2 / 4000:
            self.unset, self.uptime, when, fault = rng.randint(0, 9), 0, EPOCH, "reboot"
        elif luck > 1 - 3 / 4000:
            when, fault = when + timedelta(days=rng.choice((1, 30, 3650))), "wild stamp"
        return Reading(when, self.name, level, self.level, rate, fault)


def steps(tanks, seed, start=None):
    """For each minute, the reading of every tank."""
    rng = random.Random(seed)
    every, start = (
        [Tank(number, rng) for number in range(tanks)],
        start or datetime.now(UTC).replace(microsecond=0),
    )
    for minute in count():
        yield [tank.read(start + timedelta(minutes=minute)) for tank in every]


@contextmanager
def sender(url):
    """Yields a function that sends one line about one tank."""
    if url == "-":
        yield lambda tank, line: print(line, flush=True)
        return
    address = Address.parse(url)
    if address.scheme == "mqtt":
        from paho.mqtt.client import CallbackAPIVersion, Client

        client = Client(CallbackAPIVersion.VERSION2)
        client.connect(address.host, address.port)
        client.loop_start()
        topic = address.path or "tanks"
        yield lambda tank, line: client.publish(f"{topic}/{tank}", line, qos=1).wait_for_publish()
        client.disconnect()
        return
    is_unix = address.scheme == "unix"
    kind = socket.SOCK_DGRAM if address.scheme == "udp" else socket.SOCK_STREAM
    with socket.socket(socket.AF_UNIX if is_unix else socket.AF_INET, kind) as link:
        link.connect(address.path if is_unix else (address.host, address.port))
        yield lambda tank, line: link.sendall(f"{line}\n".encode())


@click.command(help=__doc__.replace("\n    python", "\n\b\npython"))
@click.option(
    "--to", default="-", metavar="URL", help="tcp://, udp://, unix:// or mqtt://, in place of stdout."
)
@click.option("--format", "form", type=click.Choice(list(FORMATS)), default="json", show_default=True)
@click.option("--tanks", default=5, show_default=True)
@click.option("--rate", default=10.0, show_default=True, help="Steps a second; 0 for no pause.")
@click.option("--steps", "length", type=int, help="End after this many steps.")
@click.option("--seed", default=1, show_default=True)
def main(to, form, tanks, rate, length, seed):
    try:
        with suppress(BrokenPipeError, KeyboardInterrupt), sender(to) as send:
            if form == "csv":
                send("header", HEADER)
            for readings in islice(steps(tanks, seed), length):
                for when, tank, level, *_ in readings:
                    if level is not None:
                        send(tank, FORMATS[form](when, tank, level))
                time.sleep(rate and 1 / rate)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot send: {error}")
    with suppress(BrokenPipeError):
        sys.stdout.close()


if __name__ == "__main__":
    main()
