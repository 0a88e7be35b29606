import random

import pytest

from streamfit import UsageError
from streamfit.limits import MAX_LIVE_LINE
from streamfit.sources import live
from streamfit.sources.live.address import Address
from streamfit.sources.live.hub import Channel, Hub
from streamfit.sources.live.lines import Lines


@pytest.fixture
def hub():
    made = Hub(print)
    yield made
    made.close()


@pytest.mark.parametrize("seed", range(20))
def test_lines_are_the_same_however_the_bytes_are_split(hub, seed):
    rng = random.Random(seed)
    sizes = [1, 5, 30, MAX_LIVE_LINE - 1, MAX_LIVE_LINE + 1, 3 * MAX_LIVE_LINE]
    wanted = [b"%d" % (i % 10) * rng.choice(sizes) for i in range(20)]
    data = b"".join(line + rng.choice([b"\n", b"\r\n", b"\r"]) for line in wanted)
    lines, place = Lines(Channel("test"), hub), 0
    while place < len(data):
        size = rng.choice([1, 7, 1000, 50_000, 400_000])
        lines.feed(data[place : place + size])
        place += size
        assert len(lines.tail) <= MAX_LIVE_LINE
    assert all(piece.endswith(b"\n") for _, piece, _ in hub.pieces)
    kept = [line for line in wanted if len(line) <= MAX_LIVE_LINE]
    assert b"".join(piece for _, piece, _ in hub.pieces).split() == kept
    assert len(hub.rejected) == len(wanted) - len(kept)


def test_an_address_keeps_its_wildcard_and_hides_its_password():
    address = Address.parse("mqtts://ada:p%2F@ss@[::1]/home/+/#")
    assert (address.host, address.port, address.path, address.password) == ("::1", 8883, "home/+/#", "p/@ss")
    assert "ada" not in repr(address)


@pytest.mark.parametrize(
    "url",
    [
        "tcp://localhost",
        "tcp://:99999",
        "udp://:1",
        "ftp://ada:s3cret@localhost",
        "mqtt://ada:s3cret/x@localhost/a",
        "mqtt://ada:12/s3cret@localhost/a",
        "mqtt://localhost",
        "mqtt://ada:s3cret@localhost/a/#/b",
        "serial:///dev/null?baud=fast",
    ],
)
def test_a_wrong_url_is_refused_without_its_password(hub, url):
    with pytest.raises(UsageError) as refusal:
        live.source(url, hub)
    assert "s3cret" not in str(refusal.value)
