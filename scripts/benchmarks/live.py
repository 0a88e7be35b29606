"""`watch` beside loops that do less, each in a process of its own on loopback. Times are for one reading.

The soak lasts STREAMFIT_SOAK_SECONDS, 180 unless set. The charts take a minute to fill their memory.
"""

import itertools
import json
import math
import os
import resource
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from paho.mqtt.client import CallbackAPIVersion, Client

from benchmarks.harness import COMMAND, Figure, Race, case

# Each peer says where it listens as `watch` does, and ends with a record like that of `watch --json`.
ASYNCIO_LINES = """
import asyncio, json, sys
async def main():
    done = asyncio.Event()
    async def client(reader, writer):
        n = sx = sy = sxx = sxy = 0
        async for line in reader:
            x, y = map(float, line.split(b","))
            n += 1; sx += x; sy += y; sxx += x * x; sxy += x * y
        print(json.dumps({"n": n}), flush=True)
        done.set()
    server = await asyncio.start_server(client, "127.0.0.1", 0)
    print(f"listening on :{server.sockets[0].getsockname()[1]}", file=sys.stderr, flush=True)
    await done.wait()
asyncio.run(main())
"""
UDP_RECEIVER = """
import json, socket, sys
link = socket.socket(type=socket.SOCK_DGRAM)
link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 23)
link.bind(("127.0.0.1", 0))
print(f"listening on :{link.getsockname()[1]}", file=sys.stderr, flush=True)
for n in range(1, int(sys.argv[1]) + 1):
    link.recv(65536)
print(json.dumps({"n": n}), flush=True)
"""
MQTT_RECEIVER = """
import json, sys
from paho.mqtt.client import CallbackAPIVersion, Client
client, n, wanted = Client(CallbackAPIVersion.VERSION2), 0, int(sys.argv[1])
def on_message(client, _, message):
    global n
    n += 1
    if n == wanted:
        print(json.dumps({"n": n}), flush=True)
        client.disconnect()
client.on_message = on_message
client.on_subscribe = lambda *_: print("subscribed to :0", file=sys.stderr, flush=True)
client.connect("127.0.0.1", int(sys.argv[2]))
client.subscribe("feed/#", qos=1)
client.loop_forever()
"""


def lines(count):
    noise = np.random.default_rng(1).normal(20, 0.1, count).tolist()
    return [b"%.1f,%.3f\n" % (1767220000 + i / 10, y) for i, y in enumerate(noise)]


@contextmanager
def receiver(arguments):
    """Yields the process once it is ready, and its port. STATE among the arguments is a new file."""
    with tempfile.TemporaryDirectory() as folder:
        line = [f"{folder}/state" if part == "STATE" else str(part) for part in arguments]
        with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            try:
                ready = next(
                    said for said in process.stderr if said.startswith((b"listening", b"subscribed"))
                )
                yield process, int(ready.rpartition(b":")[2].partition(b"/")[0])
            finally:
                process.kill()


def watch(*arguments):
    return [*COMMAND, "watch", "--json", *arguments]


def await_rows(process, count):
    assert any(json.loads(line)["n"] == count for line in process.stdout), "readings were lost"


def races(bench, work, measure, ours, peer_name, peer, must):
    """`measure` gives the time for one reading. The target is for the run without --state."""
    best = [math.inf] * 3
    for _ in range(bench.runs):
        best = list(map(min, best, (measure(line) for line in (ours, [*ours, "--state", "STATE"], peer))))
    yield Race(work, best[0], peer_name, best[2], must)
    yield Race(f"{work}, with --state", best[1], peer_name, best[2], 0)


@case
def tcp(bench):
    block = b"".join(lines(100_000))
    blocks = max(1, bench.rows(20_000_000) // 100_000)
    # The stamps run on from block to block, since a repeated reading is not fitted.
    texts = [block.replace(b"176722", b"%d" % (176722 + i)) for i in range(blocks)]
    peer = [sys.executable, "-c", ASYNCIO_LINES]

    def measure(arguments):
        count = max(1, blocks // 20) if arguments is peer else blocks
        with receiver(arguments) as (process, port):
            start = time.perf_counter()
            with socket.create_connection(("127.0.0.1", port)) as link:
                for text in texts[:count]:
                    link.sendall(text)
            await_rows(process, count * 100_000)
            return (time.perf_counter() - start) / (count * 100_000)

    ours = watch("--listen", "tcp://:0", "--limit", blocks * 100_000)
    yield from races(bench, "watch, TCP lines", measure, ours, "asyncio lines into plain sums", peer, 30)


@case
def udp(bench):
    """One sender goes flat out until the receiver has had enough, so what it drops costs it time."""
    # Without stamps, since the same ones again would be a replay, which is not fitted.
    count, messages = bench.rows(300_000), [line.partition(b",")[2] for line in lines(1000)]

    def measure(arguments):
        with receiver(arguments) as (process, port), socket.socket(type=socket.SOCK_DGRAM) as link:
            waiter = threading.Thread(target=await_rows, args=(process, count))
            waiter.start()
            start = time.perf_counter()
            while waiter.is_alive():
                for message in messages:
                    link.sendto(message, ("127.0.0.1", port))
            return (time.perf_counter() - start) / count

    ours, peer = watch("--listen", "udp://:0", "--limit", count), [sys.executable, "-c", UDP_RECEIVER, count]
    yield from races(bench, "watch, one-line UDP datagrams", measure, ours, "only receiving", peer, 0.8)


@contextmanager
def broker():
    program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.NamedTemporaryFile("w") as settings:
        settings.write(f"listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\n")
        settings.flush()
        with subprocess.Popen([program, "-c", settings.name], stderr=subprocess.PIPE) as process:
            try:
                next(line for line in process.stderr if b"running" in line)
                yield port
            finally:
                process.terminate()


def publish(port, messages, qos):
    """As raw MQTT 3.1.1, which is quick. The answer to the closing ping says that the broker has them all."""
    packets = [b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x3c\x00\x00"]
    for i, body in enumerate(messages):
        packet = b"\x00\x06feed/a" + struct.pack(">H", i % 65535 + 1) * qos + body.strip()
        packets.append(bytes([0x30 | qos << 1, len(packet)]) + packet)
    with socket.create_connection(("127.0.0.1", port)) as link, link.makefile("rb") as answers:
        link.sendall(b"".join(packets) + b"\xc0\x00")
        assert answers.read(4 + 4 * qos * len(messages) + 2).endswith(b"\xd0\x00")


@case
def mqtt(bench):
    """The messages wait at a real broker while the receiver is paused, so the publisher sets no pace."""
    messages = lines(bench.rows(50_000))
    for qos in (0, 1):
        with broker() as port:

            def measure(arguments, port=port, qos=qos):
                with receiver(arguments) as (process, _):
                    process.send_signal(signal.SIGSTOP)
                    publish(port, messages, qos)
                    start = time.perf_counter()
                    process.send_signal(signal.SIGCONT)
                    await_rows(process, len(messages))
                    seconds = time.perf_counter() - start
                    process.wait()
                    return seconds / len(messages)

            ours = watch(f"mqtt://127.0.0.1:{port}/feed/#", "--limit", len(messages))
            peer = [sys.executable, "-c", MQTT_RECEIVER, len(messages), port]
            work = f"watch, one-line MQTT messages at QoS {qos}"
            yield from races(bench, work, measure, ours, "paho only receiving", peer, 0.8)


def megabytes(process):
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


@contextmanager
def webhook():
    """Yields its URL and the posts that it took. It refuses every twentieth."""
    taken, tries = [], itertools.count()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            post, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), 503
            if next(tries) % 20:
                taken.append((post["series"], post["previous"], post["alert"]))
                status = 204
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", taken
        finally:
            server.shutdown()


def retained(port, topics):
    """The records that the broker holds. It sends them before it answers a later request."""
    records, client = [], Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _, __, message: records.append(json.loads(message.payload))
    client.on_subscribe = lambda *_: client.unsubscribe(topics)
    client.on_unsubscribe = lambda *_: client.disconnect()
    client.connect("127.0.0.1", port)
    client.subscribe(topics)
    client.loop_forever()
    return records


@case
def soak(bench):
    """2,000 devices send 5 fields five times a second, into a window that is full after four.

    Every series is published. Twenty of them sink below their limit and rise again every twenty seconds.
    """
    seconds = float(os.environ.get("STREAMFIT_SOAK_SECONDS", 180))
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(2048, hard), hard))
    options = ["--listen", "tcp://:0", "--by", "device", "--window", "4s", "--below", 0, "--within", "3s"]
    options += ["--state", "STATE", "--quiet", "--http", 0]
    ages, memory, noise = [], [], np.random.default_rng(1)

    with ExitStack() as stack:
        mqtt_port, (url, posts) = stack.enter_context(broker()), stack.enter_context(webhook())
        options += ["--publish", f"mqtt://127.0.0.1:{mqtt_port}/fits", "--webhook", url]
        process, port = stack.enter_context(receiver([*COMMAND, "watch", *options]))
        page = next(line for line in process.stderr if line.startswith(b"listening")).split()[-1].decode()
        reader = threading.Thread(target=process.stderr.read)
        reader.start()
        links = [stack.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(1000)]
        line = b'{"time":NOW,"device":"d%d-%d","a":%%.2f,"b":%%.2f,"c":%%.2f,"d":%%.2f,"e":%%.2f}\n'
        forms = [line % (client, 0) + line % (client, 1) for client in range(1000)]
        start, rounds = time.monotonic(), round(5 * seconds)
        for step in range(rounds):
            now, values = b"%.1f" % (1767225600 + step / 5), noise.normal(5000, 1, (1000, 10))
            values[:20, 0] += 50 * math.cos(step / 100 * math.tau) - 5000
            for link, form, ten in zip(links, forms, values.tolist(), strict=True):
                link.sendall(form.replace(b"NOW", now) % tuple(ten))
            memory.append(megabytes(process))
            if step % 7 == 0:
                with urlopen(f"{page}/healthz") as answer:
                    ages.append(json.load(answer)["report_age"])
            time.sleep(max(0, start + (step + 1) / 5 - time.monotonic()))
        process.terminate()
        reader.join()
        records = retained(mqtt_port, "fits/+/+")

    told, breaks = {}, 0
    for series, previous, alert in posts:
        breaks += told.get(series, "ok") != previous
        told[series] = alert
    breaks += sum(told.get(record["series"], "ok") != record["alert"] for record in records)
    assert posts, "no alert was raised"

    work, third = f"watch, 2,000 devices of 5 fields for {seconds:g} s", len(memory) // 3
    lost = rounds * 10_000 - sum(record["rows"] for record in records)
    yield Figure(f"{work}: readings missing from the published records", abs(lost), "rows", 0)
    yield Figure(f"{work}: changes of alert lost or repeated, of {len(posts):,}", breaks, "posts", 0)
    yield Figure(f"{work}: greatest age of the report", max(ages), "s")
    yield Figure(f"{work}: peak memory", max(memory), "MB")
    yield Figure(
        f"{work}: its growth in the last third", max(memory[-third:]) - max(memory[:-third]), "MB", 10
    )
