"""Each target takes a random generator and a scratch path, and runs one case."""

import json
import pickle
import socket
import struct
import zlib
from contextlib import suppress

import numpy as np

import streamfit
from fuzzing import inputs
from streamfit.engine import plan
from streamfit.formats.detect.layout import detect_layout
from streamfit.models.state import MAGIC
from streamfit.options.reading import Reading

plan.SMALLEST_PART = 200  # so that threads split even these small files


def report(result) -> list[tuple]:
    fits = [result] if isinstance(result, streamfit.Fit) else list(result.values())
    for fit in fits[:5]:
        json.dumps([str(fit), fit.to_dict()], allow_nan=False)
    return sorted((tuple(fit.group.values()), fit.n, fit.missing, fit.bad) for fit in fits)


def fit_file(random, path, data, asked):
    path.write_bytes(data)
    alone = report(streamfit.fit(path, threads=1, **asked))
    if random.random() < 0.3:
        try:
            shared = report(streamfit.fit(path, threads=2, **asked))
        except streamfit.StreamfitError as error:
            shared = error
        assert shared == alone, f"threads give {shared}, and one gives {alone}"


def pieces(random, data):
    cuts = sorted(random.randint(0, len(data)) for _ in range(random.choice([1, 5, 50])))
    return [data[start:stop] for start, stop in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def delimited(random, path):
    """Whole files, and the scanner alone on damage that the layout has not seen."""
    clean, asked = inputs.delimited(random), inputs.options(random)
    if random.random() < 0.4:
        return fit_file(random, path, inputs.damaged(random, clean), asked)
    layout = detect_layout(clean, Reading.of(**asked | {"skip_bad": True, "timezone": None}), True)

    def read(blocks, live):
        decoder = layout.decoder(live=live)
        values = [batch.numbers[-1].values.tobytes() for block in blocks for batch in decoder.feed(block)]
        values += [batch.numbers[-1].values.tobytes() for batch in decoder.finish()]
        decoder.take_rejected() if live else str(decoder.tally.first_bad)
        return b"".join(values), decoder.tally.bad, decoder.tally.messages, decoder.tally.lines

    for _ in range(10):
        data, live = clean[:2] + inputs.damaged(random, clean[2:]), random.random() < 0.3
        path.write_bytes(data)
        with suppress(streamfit.StreamfitError):
            assert read([data], live) == read(pieces(random, data), live), "the split changes the rows"
    return None


def keyed(random, path):
    fit_file(random, path, inputs.damaged(random, inputs.keyed(random)), inputs.options(random))


def binary(random, path):
    fit_file(random, path, inputs.damaged(random, inputs.binary(random)), inputs.options(random))


def live(random, path):
    """Nothing that a client sends may end the watch."""
    asked = inputs.options(random) | random.choice(
        [{}, {"window": 5}, {"window": "1h"}, {"half_life": "1min"}]
    )
    asked |= random.choice([{}, {"x": ()}, {"outliers": 3}, {"below": 1}, {"raw": True}]) | {
        "by": asked["by"] or ()
    }
    with streamfit.watch(listen=f"unix://{path}.socket", log=lambda text: None, **asked) as feed:
        for _ in range(3):
            data = inputs.damaged(random, random.choice([inputs.delimited, inputs.keyed])(random)[:20_000])
            with socket.socket(socket.AF_UNIX) as link:
                link.connect(f"{path}.socket")
                for piece in pieces(random, data):
                    link.sendall(piece)
                link.shutdown(socket.SHUT_WR)
                link.settimeout(30)
                link.recv(1)
        try:
            feed.close()
        except streamfit.StreamfitError as error:
            raise AssertionError("the watch has ended") from error
    for series in feed.latest().series[:5]:
        json.dumps(series.to_dict(), allow_nan=False)


def expression(random, path):
    text = f"a*{inputs.expression(random)}+b".encode()
    text = (inputs.damaged(random, text) if random.random() < 0.5 else text).decode(errors="replace")
    x = np.linspace(random.choice([-1, 0, 1]), 9, 12)
    start = {name: random.choice([0, 1, -2, 0.3, 1e200]) for name in "ab"}
    report(streamfit.curve({"x": x, "y": np.sqrt(x + 1)}, text, start, max_passes=20))


def state(random, path):
    """The checksum is made right again, so that the damage reaches the loader."""
    kind, *span = random.choice(
        [["Accumulator"], ["Window", 5], ["Window", "9s"], ["Decay", 4], ["Decay", "2s"]]
    )
    features, degree = random.choice([(1, 1), (1, 1), (1, 3), (3, 1)])
    model = getattr(streamfit, kind)(*span, features=features, degree=degree)
    if is_grouped := random.random() < 0.4:
        model = streamfit.Groups(model, *random.choice([(), (2,), (None, "5s")]))

    def feed(model):
        for t in (*range(8), 1e6):
            row = [random.random() for _ in range(features)], random.random()
            model.update(*[random.choice("abc")] * is_grouped, *row, t=t)

    feed(model)
    data = streamfit.dumps(model)[len(MAGIC) : -4]
    version, size = struct.unpack_from("<II", data)
    header, numbers = data[8 : 8 + size], bytearray(data[8 + size :])
    match random.randrange(4):
        case 0:
            header = inputs.damaged(random, header)
        case 1:
            header = json.dumps(swapped(random, json.loads(header))).encode()
        case 2:
            numbers = inputs.damaged(random, numbers)
        case _:
            for _ in range(random.randint(1, 4)):
                value = random.choice([0, -1, 1, 4, 0.5, 1e17, 1e300, -1e300, 5e-324])
                struct.pack_into("<d", numbers, 8 * random.randrange(len(numbers) // 8), value)
    body = MAGIC + struct.pack("<II", version, len(header)) + header + numbers
    loaded = streamfit.loads(body + struct.pack("<I", zlib.crc32(body)))
    report(loaded.fits() if isinstance(loaded, streamfit.Groups) else loaded.fit())
    if isinstance(loaded, streamfit.Groups) == is_grouped:
        feed(loaded)
    pickle.loads(pickle.dumps(loaded)).merge(loaded)


def swapped(random, value):
    """The same JSON with one value somewhere replaced."""
    if not (isinstance(value, dict | list) and value) or random.random() < 0.1:
        return random.choice(
            [None, True, -1, 0, 2, 0.5, 1e30, 10**30, "", "x", "window", [], [[]], {}, {"level": []}]
        )
    place = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[place] = swapped(random, value[place])
    return value


TARGETS = {target.__name__: target for target in (delimited, keyed, binary, live, expression, state)}
