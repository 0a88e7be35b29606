import json
import re
from contextlib import ExitStack

import jinja2
import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from streamfit.live.outputs.publish import topic_of

START = 1_800_000_000


@pytest.fixture
def listen(broker, until):
    """Gives what the broker retains, kept up to date, and every message."""

    def subscribe():
        held, seen, ready = {}, [], []
        client = Client(CallbackAPIVersion.VERSION2)
        client.on_message = lambda _, __, m: (held.update({m.topic: m.payload}), seen.append(m))
        client.on_subscribe = lambda *_: ready.append(True)
        client.connect("127.0.0.1", broker.port)
        client.subscribe("#", qos=1)
        client.loop_start()
        stack.callback(client.loop_stop)
        stack.callback(client.disconnect)
        until(lambda: ready)
        return held, seen

    with ExitStack() as stack:
        yield subscribe


def draining(minutes, **more):
    return [{"time": START + 60 * minute, "level": 100 - minute, **more} for minute in minutes]


def rows_at(held, topic):
    return json.loads(held.get(topic) or "{}").get("rows")


def test_records_are_retained_and_sent_only_when_they_change(broker, running, listen, until):
    _, seen = broker.start() and listen()
    watch = running(push=True, by="tank", per="hour", publish=f"{broker.url}/fits/")
    watch.watch.push(*draining(range(10), tank="a"), *draining(range(10), tank="b"))
    until(lambda: any(m.topic == "fits/b" for m in seen))
    for minute in range(10, 14):
        watch.watch.push(*draining([minute], tank="a"))
        watch.counts(rows=11 + minute)
    watch.end()
    held, _ = listen()
    until(lambda: len(held) == 3)
    record = json.loads(held["fits/a"])
    assert (record["series"], record["rows"], record["rate"]) == ("a", 14, pytest.approx(-60))
    assert next(m.payload for m in seen if m.topic == "fits/status") == b"online"
    assert (held["fits/status"], sum(m.topic == "fits/b" for m in seen)) == (b"offline", 1)


def test_a_killed_watch_is_offline(broker, command, listen, until):
    held, seen = broker.start() and listen()
    process = command("--publish", f"{broker.url}/fits", "--every=1h")
    print("x,level\n1,2\n2,4\n3,6", file=process.stdin, flush=True)
    until(lambda: rows_at(held, "fits/level") == 3 and held["fits/status"] == b"online")
    broker.publish([("fits/status", "offline")], retain=True)  # as the will of an earlier connection would
    until(lambda: [m.payload for m in seen if m.topic == "fits/status"] == [b"online", b"offline", b"online"])
    process.kill()
    until(lambda: held["fits/status"] == b"offline")


def test_the_broker_may_come_late_and_go_away(broker, running, listen, until):
    watch = running(push=True, publish=f"{broker.url}/fits")
    watch.watch.push(*draining(range(5)))
    watch.says("cannot publish")
    held, _ = broker.start() and listen()
    until(lambda: rows_at(held, "fits/level") == 5)
    broker.stop()
    watch.watch.push(*draining(range(5, 9)))
    held, _ = broker.start() and listen()
    until(lambda: rows_at(held, "fits/level") == 9 and held["fits/status"] == b"online")


def test_a_refused_login_is_said_without_the_password(broker, running):
    broker.start("allow_anonymous false")
    watch = running(push=True, publish=f"mqtt://me:s3cr3t@127.0.0.1:{broker.port}/fits")
    watch.says("Not authorized")
    assert "s3cr3t" not in str(watch.log)


def test_our_own_output_is_never_read_back(broker, running, listen, until):
    held, _ = broker.start() and listen()
    for run in range(2):  # the second finds the first's retained records
        watch = running(f"{broker.url}/#", publish=f"{broker.url}/home", home_assistant=True, below=0)
        watch.says("subscribed")
        for minute in range(5 + run):
            broker.publish([("home/tank", json.dumps(draining([minute])[0]))])
            until(lambda minute=minute: rows_at(held, "home/home/tank") == minute + 1)
        last = watch.end()
        assert ([series.name for series in last.series], last.totals.bad, last.messages) == (
            ["home/tank"],
            0,
            0,
        )


def test_any_name_has_a_topic_of_its_own(broker, running, listen, until):
    names = [
        "a+b",
        "a%2Bb",
        "a#",
        "status",
        "%73tatus",
        "tab\there",
        "\uffff",
        "50%",
        "x/" * 300 + "y",
        "küche",
    ]
    held, _ = broker.start() and listen()
    watch = running(push=True, by="tank", y="level", publish=f"{broker.url}/fits")
    watch.watch.push(*(reading for name in names for reading in draining(range(3), tank=name)))
    until(lambda: len(held) == len(names) + 1)
    assert [json.loads(held[f"fits/{topic_of(name)}"])["series"] for name in names] == names
    assert (held["fits/status"], topic_of("küche/50%")) == (b"online", "küche/50%")


def test_home_assistant_gets_sensors_that_read_the_records(broker, running, listen, until):
    held, _ = broker.start() and listen()
    rules = [{"match": "*/level", "below": 10, "within": "2h"}, {"match": "old*", "forget_after": "1s"}]
    options = {"by": "tank", "per": "hour", "series": rules, "home_assistant": True}
    watch = running(push=True, publish=f"{broker.url}/fits", **options)
    for tank in ("küche 1", "old"):
        watch.watch.push(*draining(range(31), tank=tank, volts=12))
    until(lambda: held.get("fits/old/level") == b"" and sum(map(bool, held.values())) == 7)

    states, configs = (
        {},
        {topic: json.loads(body) for topic, body in held.items() if body and "/config" in topic},
    )
    for topic, config in configs.items():
        assert re.fullmatch(r"homeassistant/sensor/[\w-]+/[\w-]+/config", topic, re.ASCII)
        assert (config["device"]["name"], held[config["availability_topic"]]) == ("küche 1", b"online")
        template = jinja2.Template(config["value_template"], undefined=jinja2.StrictUndefined)
        state = template.render(value_json=json.loads(held[config["state_topic"]]))
        states[config["name"]] = (
            state if "options" in config else float(state),
            config.get("unit_of_measurement"),
        )
    assert states == {
        "level rate": (pytest.approx(-60), "/h"),
        "level time to limit": (pytest.approx(1, abs=0.01), "h"),
        "level alert": ("soon", None),
        "volts rate": (0, "/h"),
    }
    assert len({config["unique_id"] for config in configs.values()}) == 4
