"""Targets for expressions, models, live series, saved state, the config file and posts."""

import gzip
import json
import logging
import shutil
import socket
import struct
import zlib
from contextlib import closing, suppress
from logging.handlers import BufferingHandler
from unittest.mock import patch
from urllib.parse import urlsplit

import msgspec
import numpy as np

import streamfit
from fuzzing import inputs, series
from streamfit.live.journal import Journal
from streamfit.live.store import Store
from streamfit.live.watch import KINDS
from streamfit.locks import journal_of
from streamfit.models.state import MAGIC
from streamfit.options.base import declared

ODD = [True, -1, 0, 1, 2, 0.5, 1e30, 2**31, 2**63 - 1, "", "x", "5s", [], [[]], [0], ["x"], {}]


def read_out(result) -> None:
    str(result)
    for fit in [result] if isinstance(result, streamfit.Fit) else list(result.values())[:3]:
        json.dumps([str(fit), fit.to_dict()], allow_nan=False)


def fresh(path):
    shutil.rmtree(folder := path.with_suffix(".files"), ignore_errors=True)
    folder.mkdir()
    return folder


def source(random, path):
    table = series.columns(random)
    path.write_text("".join(series.lines(table)), "utf-8")
    return random.choice([table, path])


def terms(random, path):
    role = random.choice(["where", "where", "x", "y", "weight"])
    suited = series.condition if role == "where" else series.number
    text = random.choice([series.expression, suited, suited])(random).encode()
    text = (inputs.damaged(random, text) if random.random() < 0.15 else text).decode(errors="replace")
    asked = {"x": "x", "y": "y"} | series.some(random, 0.3, timezone=["Europe/Berlin"], skip_bad=[True])
    asked[role] = text
    read_out(streamfit.fit(source(random, path), **asked))


def fits(random, path):
    asked = series.fit_options(random) | {"threads": random.choice([1, 2]), "skip_bad": True}
    read_out(streamfit.fit(source(random, path), **asked))


def rolling(random, path):
    asked = {"x": random.choice(["time", "x", ["x", "w"]]), "y": "y", "skip_bad": True}
    asked |= series.span(random) if random.random() < 0.9 else {"expanding": True}
    asked |= series.some(random, 0.3, by=["key"], weight=["w"], time=["time"], stats=[True], min_rows=[1, 5])
    streamfit.rolling(source(random, path), **asked)


def pushed(lines, asked, state) -> None:
    with streamfit.watch(push=True, state=state, every="1ms", log=lambda text: None, **asked) as feed:
        feed.push(*lines)
    str(feed.latest())
    for one in feed.latest().series[:5]:
        json.dumps([str(one), one.to_dict()], allow_nan=False)


def resumed(lines, asked, state) -> None:
    try:
        pushed(lines, asked, state)
    except streamfit.StateError as error:
        raise AssertionError("a sound state was refused") from error


def feeds(random, path):
    """With a restart, at which the span may change."""
    header, *rows = series.lines(series.columns(random))
    asked, state, cut = series.watch_options(random), fresh(path) / "state", random.randint(0, len(rows))
    pushed([header, *rows[:cut]], asked, state)
    if random.random() < 0.3:
        asked |= {"window": None, "half_life": None} | series.span(random)
    resumed([header, *rows[cut:]], asked, state)
    streamfit.load(state)


def altered(random, value):
    """The same nest of values with one of them changed."""
    if isinstance(value, bytes) and value:
        at = random.randrange(len(value))
        return random.choice([value[:at], value * 2, value[:at] + b"\xff" + value[at + 1 :]])
    if not (isinstance(value, dict | list) and value) or random.random() < 0.1:
        return random.choice([None, *ODD])
    place = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if random.random() < 0.1:
        del value[place]
    else:
        value[place] = altered(random, value[place])
    return value


def spoil(random, state) -> None:
    """The checksum is made right again, so that the damage reaches the loader."""
    data = state.read_bytes()[len(MAGIC) : -4]
    version, size = struct.unpack_from("<II", data)
    header, numbers = json.loads(data[8 : 8 + size]), np.frombuffer(data[8 + size :], "<f8").copy()
    if random.random() < 0.5 or not len(numbers):
        notes = header["notes"]
        altered(random, notes.get("watch") or notes.get("update") or notes or header)
    else:
        counts = np.flatnonzero((numbers == numbers.round()) & (numbers != 0))
        for _ in range(random.randint(1, 3)):
            at = random.choice(counts if len(counts) and random.random() < 0.6 else range(len(numbers)))
            numbers[at] = random.choice([0, -1, 1, 4, 65, 0.5, 2**31, 1e17, 1e300, -1e300, 5e-324])
    text = json.dumps(header).encode()
    body = MAGIC + struct.pack("<II", version, len(text)) + text + numbers.tobytes()
    state.write_bytes(body + struct.pack("<I", zlib.crc32(body)))


def updates(random, path):
    header, *rows = series.lines(series.columns(random))
    asked, state = series.fit_options(random) | {"skip_bad": True}, fresh(path) / "state"
    path.write_text("".join([header, *rows[::2]]), "utf-8")
    streamfit.fit(path, update=state, **asked)
    if state.exists():
        spoil(random, state)
    path.write_text("".join([header, *rows[::2], *rows[1::2]]), "utf-8")
    read_out(streamfit.fit(path, update=state, **asked))


def checkpoints(random, path):
    header, *rows = series.lines(series.columns(random))
    asked, state = series.watch_options(random), fresh(path) / "state"
    pushed([header, *rows[:300]], asked, state)
    spoil(random, state)
    pushed([header, *rows[-100:]], asked, state)


def journals(random, path):
    """A watch's real steps, written again with one change."""
    lines, asked = series.lines(series.columns(random))[:300], series.watch_options(random)
    steps, state, crashed = [], fresh(path) / "state", path.with_suffix(".files") / "crashed"
    with (
        patch.object(Store, "record", lambda _, step: steps.append(msgspec.msgpack.encode(step.packed()))),
        streamfit.watch(push=True, state=state, log=lambda text: None, **asked) as feed,
    ):
        shutil.copy(state, crashed)
        feed.push(*lines)
    generation = streamfit.load(crashed).provenance.other["watch"]["generation"]
    steps = list(map(msgspec.msgpack.decode, steps))
    record = [generation, {}, steps]
    if is_damaged := random.random() < 0.7:
        altered(random, random.choice([record, *steps, *steps]))
    body = msgspec.msgpack.encode(record)
    with closing(Journal(journal_of(str(crashed)), str(crashed))) as journal:
        journal.append(inputs.damaged(random, body) if is_damaged and random.random() < 0.2 else body)
    (pushed if is_damaged else resumed)(lines, asked, crashed)


def config(random, path):
    """The watch is never started, so no name in the file is opened."""
    names = [*(name for kind in KINDS for name in declared(kind)), "sources", "match"]
    values = [*map(json.dumps, ODD), "nan", "inf", "-inf", "1e-320", "9" * 400, "2026-03-01", "09:30:00"]
    values += ['"\\u0000"', '"day"', '"1e999h"', '"["', '"tcp://127.0.0.1:0"', '"mqtt://[::1"', '"a b"']
    values += ["[" * 2000 + "]" * 2000, "9" * 5000]

    def table():
        return [
            f"{name} = {random.choice(values)}" for name in random.sample(names, random.choice([1, 1, 2]))
        ]

    lines = table() if random.random() < 0.7 else []
    if random.random() < 0.4:
        name = random.choice(["window", "half-life", "season", "per", "below", "within", "raw", "outliers"])
        match = random.choice(['"a*"'] * 20 + values)
        lines += ["[[series]]", f"match = {match}"]
        lines += [f"{name} = {random.choice(values)}"]
    text = "\n".join(lines).encode()
    path.write_bytes(inputs.damaged(random, text) if random.random() < 0.2 else text)
    streamfit.watch(config=path, start=False)


def request(random) -> bytes:
    body = inputs.damaged(random, random.choice([inputs.keyed, inputs.delimited])(random)[:3000])
    body = random.choice([body, body, inputs.damaged(random, b"x=1&y=2.5&key=%C3%BC"), b"q=CREATE+DATABASE"])
    headers = series.some(
        random,
        0.2,
        Authorization=["Basic !", "Basic dTpw", "Basic ü", "Token ü", "Bearer"],
        Expect=["100-continue", "x"],
        Host=["[", "[::1]:x", "ü", ""],
    )
    form = "application/x-www-form-urlencoded"
    kinds = [form, f"{form}; charset=none", "multipart/form-data", "multipart/form-data; boundary=x", ";="]
    headers = {"Host": "localhost", "Content-Type": random.choice(["text/plain"] * 5 + kinds)} | headers
    if random.random() < 0.2:
        headers["Content-Encoding"], body = "gzip", inputs.damaged(random, gzip.compress(body, mtime=0))
    if random.random() < 0.2:
        headers["Transfer-Encoding"], body = "chunked", b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
    else:
        headers["Content-Length"] = len(body)
    target = random.choice(["/", "/", "/write", "/api/v2/write", "/query", "/ping"])
    target += random.choice(["", "", "?precision=s", "?precision=h", "?topic=%ff%00", "?db=\udcff", "?p=%ff"])
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    whole = (
        f"POST {target} HTTP/1.1\r\n{head}Connection: close\r\n\r\n".encode(errors="surrogateescape") + body
    )
    return inputs.damaged(random, whole) if random.random() < 0.3 else whole


def posts(random, path):
    """No request may end the watch, get a 500 or leave a traceback in the log."""
    asked = series.some(random, 0.5, by=["topic", "key"], y=["y"], state=[fresh(path) / "state"])
    logging.getLogger().addHandler(logged := BufferingHandler(1000))
    try:
        with streamfit.watch(listen="http://127.0.0.1:0", log=lambda text: None, **asked) as feed:
            for _ in range(10):
                path.write_bytes(data := request(random))
                address = "127.0.0.1", urlsplit(feed.urls[0]).port
                with socket.create_connection(address, 0.3) as link, suppress(OSError):
                    link.sendall(data)
                    link.recv(100)
    except streamfit.StreamfitError as error:
        raise AssertionError("the watch has ended") from error
    finally:
        logging.getLogger().removeHandler(logged)
    for record in logged.buffer:
        if record.exc_info:
            raise record.exc_info[1]


TARGETS = {
    target.__name__: target
    for target in (terms, fits, rolling, feeds, updates, checkpoints, journals, config, posts)
}
