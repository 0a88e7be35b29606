"""A retained record on MQTT for each series, renewed when it changes.

Nothing is queued: after an outage the broker gets the newest snapshot.
"""

import os
import re
import threading
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import msgspec
import numpy as np
from paho.mqtt.client import Client, MQTTMessage

from streamfit.inference.snapshot import Snapshot
from streamfit.live.outputs import Warn, home_assistant
from streamfit.live.outputs.records import name_of, record_of
from streamfit.options.base import require
from streamfit.sources.live.address import Address
from streamfit.sources.live.dialling import LONGEST_PAUSE, longer
from streamfit.sources.live.mqtt import new_client

UNCONFIRMED = 200
COUNTDOWN_SECONDS = 60
"""How often a record is renewed when nothing has changed but the time left to its limit."""
ANSWER_SECONDS, LAST_SECONDS = 3.0, 30.0
"""How long the end of a watch waits for a broker that is silent, and for one that is slow."""
# A broker hangs up on wildcards, control characters and non-characters in a topic.
_NON_CHARACTERS = "".join(chr(plane << 16 | low) for plane in range(17) for low in (0xFFFE, 0xFFFF))
_UNFIT = re.compile(f"[+#\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef{_NON_CHARACTERS}]")
_ESCAPED = re.compile(f"{_UNFIT.pattern}|%(?=[0-9A-F]{{2}})")
MOST_LEVELS = 100


class Publisher:
    def __init__(self, url: str, announces: bool, warn: Warn) -> None:
        self._address = address = Address.parse(url)
        self._prefix = address.path.rstrip("/") or "streamfit"
        require(
            address.scheme in ("mqtt", "mqtts")
            and not _UNFIT.search(self._prefix)
            and self._prefix[0] != "$",
            f"--publish takes mqtt://HOST/PREFIX, without + or #, not {address.name}",
        )
        self._status = f"{self._prefix}/status"
        self._announces, self._warn = announces, warn
        self._newest: Snapshot | None = None
        self._sent: dict[str, object] = {}
        """The version of each series' record that this connection has carried."""
        self._topics: dict[str, list[str]] = {}
        """Those that the broker may hold for each series."""
        self._unconfirmed = 0
        self._refusal: str | None = None
        self._closing = threading.Event()
        self._heard, self._is_abandoned = 0.0, False
        self._thread = threading.Thread(target=self._run, name="streamfit-publish", daemon=True)

    def is_own(self, topic: str, body: bytes) -> bool:
        """By its content too, since sensors may share the prefix."""
        if topic.startswith(f"{self._prefix}/"):
            return body.startswith(b'{"series":') or (
                topic == self._status and body in (b"online", b"offline")
            )
        return home_assistant.is_own(topic)

    def start(self) -> None:
        self._client()  # so that a missing certificate is an error now
        self._thread.start()

    def take(self, snapshot: Snapshot) -> None:
        self._newest = snapshot

    def close(self) -> None:
        self._closing.set()
        self._heard = began = time.monotonic()
        while self._thread.is_alive():
            if time.monotonic() > min(self._heard + ANSWER_SECONDS, began + LAST_SECONDS):
                self._is_abandoned = True
                return self._warn(f"{self._address.name} is too slow; the last records were not sent")
            self._thread.join(0.1)
        return None

    def _client(self) -> Client:
        client = new_client(self._address, f"streamfit{os.urandom(7).hex()}", reconnect_on_failure=False)
        client.will_set(self._status, "offline", qos=1, retain=True)
        client.max_inflight_messages = UNCONFIRMED
        client.on_connect, client.on_publish, client.on_message = (
            self._on_connect,
            self._on_publish,
            self._on_status,
        )
        return client

    def _run(self) -> None:
        pause, told = 0.0, ""
        while True:
            # A new client, since the old would send its stale records again after the new ones.
            client, began = self._client(), time.monotonic()
            self._sent, self._unconfirmed, self._refusal = {}, 0, None
            try:
                client.connect(self._address.host, self._address.port, keepalive=30)
                while not client.is_connected():
                    self._turn(client)
                self._warn(f"publishing to {self._address.name}")
                told = ""
                return self._serve(client)
            except (OSError, ValueError) as error:
                reason = str(getattr(error, "strerror", None) or error)
            finally:
                if link := client.socket():
                    link.close()
            if reason != told or self._closing.is_set():
                again = "the last records were not sent" if self._closing.is_set() else "trying again"
                self._warn(f"cannot publish to {self._address.name}: {reason}; {again}")
            if self._closing.is_set():
                return None
            told, pause = reason, longer(pause if time.monotonic() - began < LONGEST_PAUSE else 0)
            self._closing.wait(pause)

    def _serve(self, client: Client) -> None:
        self._publish(client, self._status, b"online")
        client.subscribe(self._status)
        done, rested = None, 0.0
        while True:
            is_last, snapshot = self._closing.is_set(), self._newest
            if snapshot and snapshot is not done and (is_last or time.monotonic() >= rested):
                began = time.thread_time()
                for topic, body in self._changes(snapshot):
                    self._publish(client, topic, body)
                    while self._unconfirmed >= UNCONFIRMED:
                        self._turn(client)
                # The feed needs the interpreter too.
                done, rested = snapshot, time.monotonic() + 2 * (time.thread_time() - began)
            if is_last:
                break
            self._turn(client)
        client.on_message = None
        self._publish(client, self._status, b"offline")
        while self._unconfirmed:
            self._turn(client)
        client.disconnect()

    def _changes(self, snapshot: Snapshot) -> Iterator[tuple[str, bytes]]:
        gone = set(self._topics)
        countdown = np.where(snapshot.column("remaining") > 0, snapshot.time // COUNTDOWN_SECONDS, 0).tolist()
        columns = (snapshot.column(name).tolist() for name in ("name", "rows", "status", "alert"))
        for place, version in enumerate(zip(*columns, countdown, strict=True)):
            name = version[0]
            gone.discard(name)
            if self._sent.get(name) == version or not version[1]:
                continue
            series = snapshot.series[place]
            topic = f"{self._prefix}/{topic_of(name_of(series))}"
            if name not in self._sent:
                self._topics[name] = [topic]
            if self._announces:
                for other, body in home_assistant.announcements(
                    series, topic, self._status, self._topics[name]
                ):
                    self._topics[name].append(other)
                    yield other, body
            self._sent[name] = version
            yield topic, msgspec.json.encode(record_of(series, snapshot.time))
        # A series that is renamed may keep its topic.
        kept = (
            {topic for name in self._topics.keys() - gone for topic in self._topics[name]} if gone else set()
        )
        for name in gone:
            yield from ((topic, b"") for topic in self._topics[name] if topic not in kept)
            del self._topics[name]
            self._sent.pop(name, None)

    def _publish(self, client: Client, topic: str, body: bytes) -> None:
        self._unconfirmed += 1
        client.publish(topic, body, qos=1, retain=True)

    def _turn(self, client: Client) -> None:
        if client.loop(0.05) or self._refusal or self._is_abandoned:
            raise ConnectionError(self._refusal or "the connection was lost")

    def _on_connect(self, _: Client, __: object, ___: object, reason: Any, ____: object) -> None:
        if reason.is_failure:
            self._refusal = f"{reason}. The login comes from STREAMFIT_MQTT_USERNAME and _PASSWORD"

    def _on_publish(self, *_: object) -> None:
        self._unconfirmed -= 1
        self._heard = time.monotonic()

    def _on_status(self, client: Client, _: object, message: MQTTMessage) -> None:
        """The will of an earlier connection comes only when the broker has given up on it."""
        if message.payload == b"offline":
            self._publish(client, self._status, b"online")


def topic_of(name: str) -> str:
    """Different names give different topics, and none is the status."""
    topic = _ESCAPED.sub(lambda found: quote(found[0], errors="surrogatepass"), name)
    *levels, rest = topic.split("/", MOST_LEVELS)
    return "%73tatus" if name == "status" else "/".join([*levels, rest.replace("/", "%2F")])
