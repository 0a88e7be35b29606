"""Water tanks that drain, are refilled and have faulty sensors, for trying `watch` without hardware.

    python scripts/simulate.py | streamfit watch --by tank -y level --per hour --below 100 --outliers 5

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

import click

from streamfit.sources.live.address import Address

HEADER = "time,tank,level"
FORMATS = {
    "csv": lambda when, tank, level: f"{when:%Y-%m-%dT%H:%M:%SZ},{tank},{level}",
    "json": lambda when, tank, level: json.dumps({"time": when.isoformat(), "tank": tank, "level": level}),
    "influx": lambda when, tank, level: f"water,tank={tank} level={level} {when.timestamp():.0f}000000000",
}


def steps(tanks, seed):
    """For each minute, the reading of every tank. The second tank stands still and the fourth fills."""
    rng = random.Random(seed)
    levels = [rng.uniform(180, 600) for _ in range(tanks)]
    per_hour = [{1: 0.0, 3: 6.0}.get(tank % 5, -rng.uniform(4, 40)) for tank in range(tanks)]
    start = datetime.now(UTC).replace(microsecond=0)
    for minute in count():
        readings = []
        for tank in range(tanks):
            levels[tank] += per_hour[tank] / 60
            if not 60 < levels[tank] < 900:
                levels[tank] = 600.0
            spike = rng.choice((-80, 80)) if rng.random() < 0.002 else 0
            level = round(rng.gauss(levels[tank] + spike, 1.5), 1)
            readings.append((start + timedelta(minutes=minute), f"tank-{tank + 1}", level))
        yield readings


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
                for when, tank, level in readings:
                    send(tank, FORMATS[form](when, tank, level))
                time.sleep(rate and 1 / rate)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot send: {error}")
    with suppress(BrokenPipeError):
        sys.stdout.close()


if __name__ == "__main__":
    main()
