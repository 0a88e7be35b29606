import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from streamfit.errors import StateError, UsageError
from streamfit.live.outputs import webhook

SECRET = "/hooks/s3cr3t%2Fpart?sig=a%2Bb"
STALL = 0


class Receiver(BaseHTTPRequestHandler):
    """Answers with each of `server.script`, and then with `server.usual`."""

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = server.script.pop(0) if server.script else server.usual
        server.tries.append((self.path, self.headers["Authorization"], body))
        if status == STALL:
            server.released.wait()
            return
        if status == 200:
            server.taken.append(body)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(monkeypatch):
    for name, seconds in (("FIRST_PAUSE", 0.01), ("LONGEST_PAUSE", 0.05), ("LAST_SECONDS", 0.4)):
        monkeypatch.setattr(webhook, name, seconds)
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.script, server.usual, server.tries, server.taken = [], 200, [], []
        server.released = threading.Event()
        server.url = f"http://me:pa55@127.0.0.1:{server.server_port}{SECRET}"
        server.changes = lambda: [(body["series"], body["alert"]) for body in server.taken]
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture
def tanks(running, receiver):
    def start(**options):
        watch = running(push=True, x="x", y="level", by="tank", below=10, webhook=receiver.url, **options)

        def hold(tank, level):
            rows = watch.watch.latest().totals.rows
            watch.watch.push(*({"x": rows + i, "tank": tank, "level": level} for i in range(12)))
            watch.when(
                lambda now: (
                    now.totals.rows == rows + 12 and now.find(tank).alert == ("past" if level < 10 else "ok")
                )
            )

        watch.hold = hold
        return watch

    return start


def test_each_change_is_posted_once_with_a_sentence(tanks, receiver):
    watch = tanks()
    for tank, level in (("a", 50), ("<!here> @all", 5), ("a", 2), ("a", 2), ("a", 60)):
        watch.hold(tank, level)
    watch.end()
    assert receiver.changes() == [("<!here> @all", "past"), ("a", "past"), ("a", "ok")]
    odd, low, well = receiver.taken
    assert (low["text"], low["previous"], low["last"], low["group"]) == (
        "a: level is below 10, at 2",
        "ok",
        2,
        {"tank": "a"},
    )
    assert (well["content"], well["previous"]) == ("a: level is within its limits", "past")
    assert not {"<", ">", "@"} & set(odd["text"])
    assert receiver.tries[0][:2] == (SECRET, "Basic bWU6cGE1NQ==")


def test_an_alert_that_ends_before_the_next_report_is_posted(tanks, receiver):
    watch = tanks()
    levels = [50] * 20 + [2] * 20 + [50] * 20
    watch.watch.push(*({"x": x, "tank": "a", "level": level} for x, level in enumerate(levels)))
    watch.when(lambda now: now.totals.rows == 60)
    watch.end()
    assert [(body["previous"], body["alert"], body["text"]) for body in receiver.taken] == [
        ("ok", "past", "a: level is below 10, at 2"),
        ("past", "ok", "a: level is within its limits"),
    ]


def test_failures_and_stalls_delay_alerts_but_not_the_feed(tanks, receiver, until):
    receiver.script = [STALL, 500, 302, 404]
    watch = tanks()
    watch.hold("a", 1)
    until(lambda: receiver.tries)
    watch.hold("b", 1)
    watch.hold("a", 50)
    assert len(receiver.tries) == 1
    receiver.released.set()
    until(lambda: len(receiver.taken) == 3)
    assert receiver.changes() == [("a", "past"), ("b", "past"), ("a", "ok")]
    assert len({body["id"] for *_, body in receiver.tries[:5]}) == 1
    watch.says("the webhook works again")
    assert not any(part in line for line in watch.log for part in ("s3cr3t", "pa55", "127.0.0.1"))


def test_a_receiver_that_never_answers_is_tried_again(tanks, receiver, until, monkeypatch):
    monkeypatch.setattr(webhook, "ANSWER_SECONDS", 0.2)
    receiver.script = [STALL]
    watch = tanks()
    watch.hold("a", 1)
    until(lambda: receiver.taken)
    watch.says("no answer in 0.2 s")


def test_a_refused_message_does_not_block_the_rest(tanks, receiver, until):
    receiver.script = [400] * webhook.TRIES_OF_A_BODY
    watch = tanks()
    watch.hold("a", 1)
    watch.hold("b", 1)
    assert until(receiver.changes) == [("b", "past")]
    watch.says("keeps refusing the alert of a")


def test_a_full_queue_drops_what_is_overtaken(tanks, receiver, until, monkeypatch):
    monkeypatch.setattr(webhook, "MOST_QUEUED", 3)
    receiver.usual = 503
    watch = tanks()
    for tank, level in (("a", 1), ("b", 1), ("b", 50), ("b", 1), ("c", 1)):
        watch.hold(tank, level)
    watch.says("older were dropped", 2)
    receiver.usual = 200
    until(lambda: len(receiver.taken) == 3)
    assert receiver.changes() == [("a", "past"), ("b", "past"), ("c", "past")]


def test_a_restart_neither_loses_nor_repeats(tanks, receiver, until, tmp_path):
    watch = tanks(state=tmp_path / "state")
    watch.hold("a", 1)
    until(lambda: receiver.taken)
    receiver.usual = 503
    watch.hold("b", 1)
    watch.end()
    watch.says("has not taken: 1, kept for the next run")
    assert not any(part in path.read_bytes() for path in tmp_path.iterdir() for part in (b"s3cr3t", b"pa55"))

    receiver.usual = 200
    watch = tanks(state=tmp_path / "state")
    watch.hold("a", 50)
    watch.end()
    assert receiver.changes() == [("a", "past"), ("b", "past"), ("a", "ok")]
    (tmp_path / "state.webhook").write_bytes(b"{")
    with pytest.raises(StateError, match="damaged"):
        tanks(state=tmp_path / "state")


def test_what_is_queued_survives_a_kill(command, receiver, until, tmp_path, monkeypatch):
    monkeypatch.setenv("ALERTS", receiver.url)
    options = ["--below=10", "--quiet", "--every=1h", "--webhook=env:ALERTS", "--state", tmp_path / "state"]
    receiver.usual = 503
    process = command(*options)
    print(*(f"{x},{5 - x / 100}" for x in range(12)), sep="\n", file=process.stdin, flush=True)
    until(lambda: receiver.tries)
    process.kill()
    process.wait()
    receiver.usual = 200
    assert command(*options).communicate("")[0] == ""
    assert [body["id"] for body in receiver.taken] == [receiver.tries[0][2]["id"]]


@pytest.mark.parametrize(
    "url", ["s3cr3t", "http://", "http://localhost:s3cr3t/", "env:UNSET_HERE", "env:a/s3cr3t"]
)
def test_a_wrong_url_is_refused_and_not_shown(running, url):
    with pytest.raises(UsageError, match="--webhook") as raised:
        running(push=True, webhook=url)
    assert "s3cr3t" not in str(raised.value)
