import json
import random
import shutil
import socket
import subprocess
import threading
import time

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

import streamfit


def subscribed(running, url, **options):
    watch = running(url, **options)
    watch.says("subscribed")
    return watch


def test_topics_are_series_and_payloads_may_differ(running, broker):
    watch = subscribed(running, f"{broker.start().url}/home/#", y="temp")
    messages = [("home/status", "online"), ("home/gone", ""), ("away/a", '{"time": 1, "temp": 1}')]
    for t in (1, 2, 3):
        messages += [
            ("home/a", json.dumps({"time": t, "temp": 2 * t, "hum": 40}, indent=2)),
            ("home/b", f"air temp={3 * t},hum=40i 177235920{t}000000000"),
        ]
    broker.publish(messages)
    last = watch.counts(rows=6)
    assert {s.group["topic"]: (s.fit.n, s.fit.slope) for s in last.series} == {
        "home/a": (3, 2),
        "home/b": (3, 3),
    }


def test_bare_numbers_are_timed_by_arrival(running, broker):
    watch = subscribed(running, f"{broker.start().url}/+/state")
    before = time.time()
    broker.publish([("a/state", "21.5"), ("b/state", "3"), ("a/state", "unavailable")])
    first, _ = watch.counts(rows=3).series
    assert (first.name, first.fit.n, first.counts.missing) == ("a/state", 1, 1)
    assert before <= first.fit.ranges[0][0] <= time.time()


def test_a_broker_restarted_in_mid_stream(running, broker, tmp_path, exact_slope):
    points = [(i, i * i % 11) for i in range(600)]
    broker.start().publish([("feed", "0,0")], retain=True)
    watch = subscribed(running, f"{broker.url}/feed", state=tmp_path / "state")
    for part in (points[1:200], points[200:400]):
        broker.publish([("feed", f"{x},{y}") for x, y in part])
        broker.stop()
        broker.start()
    broker.publish([("feed", f"{x},{y}") for x, y in points[400:]])
    watch.counts(rows=600)
    (series,) = watch.end().series
    assert (series.fit.n, series.fit.slope) == (600, exact_slope(points))


def test_a_backlog_is_untimed_and_a_retained_message_counts_once(running, broker, tmp_path):
    broker.start().publish([("feed", "1")], retain=True)
    first = subscribed(running, f"{broker.url}/feed", state=tmp_path / "state")
    assert first.counts(rows=1).totals.untimed == 1
    first.end()
    broker.publish([("feed", str(i)) for i in range(150)])
    second = subscribed(running, f"{broker.url}/feed", state=tmp_path / "state")
    seen = second.counts(rows=151).time
    second.when(lambda now: now.time > seen + 0.1)
    broker.publish([("feed", "5")])
    (series,) = second.counts(rows=152).series
    assert (series.counts.rows, series.counts.untimed, series.fit.n) == (152, 151, 1)


def test_the_limit_leaves_the_rest_with_the_broker(running, broker, tmp_path):
    options = {"state": tmp_path / "state"}
    subscribed(running, f"{broker.start().url}/feed", **options).end()
    broker.publish([("feed", f"{i},{i}") for i in range(30)])
    for total in (7, 14):
        assert (
            running(f"{broker.url}/feed", limit=7, **options).when(lambda now: now.final).totals.rows == total
        )
    assert running(f"{broker.url}/feed", **options).counts(rows=30).series[0].fit.ranges[0] == (0, 29)


@pytest.mark.parametrize("form", ["lines", "array"])
def test_a_limit_inside_a_message_loses_none_of_it(running, broker, tmp_path, exact_slope, form):
    url, state = f"{broker.start().url}/feed", tmp_path / "state"
    subscribed(running, url, state=state).end()
    points = [(1_772_359_200 + i, i * i % 7) for i in range(30)]
    for some in (points[:10], points[10:20], points[20:]):
        records = [{"time": x, "v": y} for x, y in some]
        body = json.dumps(records, indent=1) if form == "array" else "\n".join(map(json.dumps, records))
        broker.publish([("feed", body)])
    for total in (4, 8, 12):
        assert running(url, state=state, limit=4).when(lambda now: now.final).totals.rows == total
    watch = running(url, state=state)
    watch.counts(rows=30)
    (series,) = watch.end().series
    assert (series.fit.n, series.fit.slope) == (30, exact_slope(points))


def test_the_queue_is_found_under_another_spelling_of_the_broker(running, broker, tmp_path):
    first = subscribed(running, f"{broker.start().url}/feed", state=tmp_path / "state")
    first.says("max_queued_messages")
    first.end()
    broker.publish([("feed", f"{i},{i}") for i in range(5)])
    url = broker.url.replace("127.0.0.1", "localhost")
    assert running(f"{url}/feed", state=tmp_path / "state").counts(rows=5).series[0].fit.slope == 1


def test_a_killed_run_without_state_takes_no_share_of_a_subscription(running, command, broker):
    url = f"{broker.start().url}/$share/all/feed"
    killed = command(url)
    assert any("subscribed" in line for line in killed.stderr)
    killed.kill()
    killed.wait()
    watch = subscribed(running, url)
    broker.publish([("feed", f"{i},{i}") for i in range(20)])
    watch.counts(rows=20)
    broker.stop()
    broker.start()
    watch.says("only with --state")


@pytest.mark.parametrize("at_qos_1", [0, 5])
def test_a_backlog_at_qos_0_is_untimed(running, broker, tmp_path, at_qos_1):
    url = broker.start("allow_anonymous true\nqueue_qos0_messages true").url + "/feed"
    subscribed(running, url, state=tmp_path / "state").end()
    sender = Client(CallbackAPIVersion.VERSION2)
    sender.connect("127.0.0.1", broker.port)
    for i in range(3000):
        sender.publish("feed", i, int(i < at_qos_1))
    last = sender.publish("other", 0, 1)
    while not last.is_published():
        assert sender.loop(1) == 0
    sender.disconnect()
    watch = subscribed(running, url, state=tmp_path / "state")
    assert watch.counts(rows=3000).totals.untimed == 3000
    watch.says("3,000 messages were waiting")


def test_a_backlog_that_follows_the_confirmation_is_untimed(running, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        watch = running(f"mqtt://127.0.0.1:{server.getsockname()[1]}/f", state=tmp_path / "state")
        with server.accept()[0] as link:
            link.recv(1000)
            link.sendall(b"\x20\x02\x01\x00")  # the session is present
            link.sendall(b"\x90\x03" + link.recv(1000)[2:4] + b"\x01")
            time.sleep(0.1)
            link.sendall(b"".join(b"\x32\x06\x00\x01f\x00%c7" % number for number in range(1, 6)))
            assert watch.counts(rows=5).totals.untimed == 5


def test_topics_can_be_excluded(running, broker):
    watch = subscribed(running, f"{broker.start().url}/#", exclude=["z/bridge/#", "+/+/set", "*status"])
    topics = ["z/bridge", "z/bridge/log/a", "z/lamp/set", "z/lamp/status", "z/lamp"]
    broker.publish([(topic, "1") for topic in topics])
    last = watch.counts(rows=1)
    assert ([series.name for series in last.series], last.totals.bad) == (["z/lamp"], 0)


def test_kill_9_loses_no_message(running, command, broker, tmp_path, exact_slope):
    url, state, rng = f"{broker.start().url}/feed", tmp_path / "state", random.Random(3)
    subscribed(running, url, state=state).end()
    points = [(i, rng.randrange(100)) for i in range(3000)]
    sender = threading.Thread(target=broker.publish, args=([("feed", f"{x},{y}") for x, y in points],))
    sender.start()
    for _ in range(3):
        process = command(url, "--state", state)
        assert any("subscribed" in line for line in process.stderr)
        time.sleep(rng.uniform(0, 0.05))
        process.kill()
        process.wait()
    sender.join()
    watch = running(url, state=state)
    watch.counts(rows=3000)
    (series,) = watch.end().series
    assert (series.fit.n, series.fit.slope) == (3000, exact_slope(points))


def test_a_forgotten_session_is_a_gap(running, broker, tmp_path):
    watch = subscribed(running, f"{broker.start().url}/feed", state=tmp_path / "state")
    broker.stop()
    (broker.folder / "mosquitto.db").unlink()
    broker.start()
    watch.says("forgotten our session")


@pytest.mark.skipif(
    not (shutil.which("openssl") and shutil.which("mosquitto_passwd")), reason="needs openssl"
)
def test_tls_and_a_password_that_is_never_shown(running, broker, tmp_path, monkeypatch):
    for line in (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1",
        "mosquitto_passwd -c -b passwords ada s3cret",
    ):
        subprocess.run(line.split(), cwd=tmp_path, check=True, capture_output=True)
    broker.start(f"certfile {tmp_path}/cert\nkeyfile {tmp_path}/key\npassword_file {tmp_path}/passwords")
    url = f"mqtts://127.0.0.1:{broker.port}/$SYS/broker/clients/total"

    untrusted = running(url)
    untrusted.says("certificate verify failed")
    untrusted.end()

    monkeypatch.setenv("STREAMFIT_MQTT_CA", str(tmp_path / "cert"))
    with pytest.raises(streamfit.StreamfitError, match="Not authorized") as refusal:
        list(streamfit.watch(url.replace("//", "//ada:wrong-s3cret@")))
    in_url = subscribed(running, url.replace("//", "//ada:s3cret@"), state=tmp_path / "state")
    in_url.end()
    assert "s3cret" not in f"{refusal.value} {in_url.log} {(tmp_path / 'state').read_bytes()}"

    monkeypatch.setenv("STREAMFIT_MQTT_USERNAME", "ada")
    monkeypatch.setenv("STREAMFIT_MQTT_PASSWORD", "s3cret")
    assert subscribed(running, url).when(lambda now: now.connections).connections == 1
