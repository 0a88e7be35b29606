"""An MQTT subscription at QoS 1, in a session that the broker keeps while we are away.

MQTT says neither that an acknowledgement has arrived nor where a backlog ends. A probe tells both: it is a
request that changes nothing, and the broker answers it only after dealing with all that came before.
"""

import os
import socket
import ssl
import time
from contextlib import suppress
from hashlib import sha256
from typing import Any
from zlib import crc32

from paho.mqtt.client import Client, ConnectFlags, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from streamfit.errors import FileError, UsageError
from streamfit.limits import MAX_LIVE_LINE, MAX_SERIES
from streamfit.sources.live.address import Address
from streamfit.sources.live.hub import LONGEST_PAUSE, Channel, Hub, Source, longer
from streamfit.sources.live.lines import Lines, with_line_feeds

MESSAGES_PER_TURN = 1000
RECEIPTS_PER_PROBE = 64


class Subscription(Source):
    def __init__(self, address: Address, hub: Hub) -> None:
        self._address, self._hub = address, hub
        self._filter = _checked_filter(address)
        self._topics: dict[str, Channel] = {}
        self._receipts: dict[int, int] = {}
        """The checksum of each message, by its number, that the broker might send again."""
        self._probed: list[int] | None = []
        """The receipts that the awaited answer will make needless; None while none is awaited."""
        self._unacknowledged: list[int] = []
        self._backlog = _Backlog()
        self._link: Any = None
        self._descriptor = -1
        self._pause = self._since = 0.0
        self._delivered = 0
        self._has_news = self._was_accepted = False

    def start(self) -> None:
        self._receipts.update(self._hub.marks.get(f"receipts {self._address.name}", ()))
        self._client = client = self._new_client(keep_session=True)
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_unsubscribe = lambda *_: self._on_answer()
        client.on_message = self._on_message
        self._dial()

    def poll(self) -> bool:
        if self._link is None:
            return False
        if self._has_decrypted_bytes():
            self._read()
        self._client.loop_misc()
        if self._client.want_write():
            self._client.loop_write()
        if self._client.socket() is None:
            self._on_loss()
        return self._link is not None and self._has_decrypted_bytes()

    def mark(self) -> None:
        if self._has_news and self._hub.is_durable:
            self._hub.set_mark(f"receipts {self._address.name}", list(self._receipts.items()))
        self._has_news = False

    def saved(self) -> None:
        self.awaits_saving = False
        if self._link is not None:
            for number in self._unacknowledged:
                self._client.ack(number, 1)
            if self._probed is None and (self._backlog.is_open or len(self._receipts) > RECEIPTS_PER_PROBE):
                self._probed, self._backlog.messages = list(self._receipts), 0
                self._client.unsubscribe("streamfit/probe")
        self._unacknowledged.clear()

    def close(self) -> None:
        if self._link is None:
            return
        self._client.disconnect()
        self._link.close()
        if not self._hub.is_durable:
            # Nobody will come back for this session, and a clean one under its name is how to end it.
            with suppress(OSError):
                eraser = self._new_client(keep_session=False)
                eraser.connect_timeout = 1
                eraser.connect(self._address.host, self._address.port)
                eraser.loop(timeout=1)
                eraser.disconnect()

    def _new_client(self, keep_session: bool) -> Client:
        address = self._address
        # Every broker has to accept 23 letters and digits.
        name = "streamfit" + sha256(f"{self._hub.identity} {address.name}".encode()).hexdigest()[:14]
        client = Client(
            CallbackAPIVersion.VERSION2,
            name,
            clean_session=not keep_session,
            reconnect_on_failure=False,
            manual_ack=self._hub.is_durable,
        )
        if user := address.user or os.environ.get("STREAMFIT_MQTT_USERNAME"):
            client.username_pw_set(user, address.password or os.environ.get("STREAMFIT_MQTT_PASSWORD"))
        if address.scheme == "mqtts":
            try:
                context = ssl.create_default_context(cafile=os.environ.get("STREAMFIT_MQTT_CA"))
                if certificate := os.environ.get("STREAMFIT_MQTT_CERT"):
                    context.load_cert_chain(certificate, os.environ.get("STREAMFIT_MQTT_KEY"))
            except OSError as error:
                raise FileError(f"cannot load STREAMFIT_MQTT_CA, _CERT or _KEY: {error}") from error
            client.tls_set_context(context)
        return client

    def _dial(self) -> None:
        def connect() -> Any:
            self._client.connect(self._address.host, self._address.port, keepalive=30)
            if (link := self._client.socket()) is None:
                raise ConnectionError("the broker closed the connection")
            return link

        self._hub.dial(self._address.name, connect, self._on_link, self._pause)

    def _on_link(self, link: Any) -> None:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._link, self._descriptor, self._since = link, link.fileno(), time.monotonic()
        self._hub.register(self._descriptor, self._read)
        self._hub.connections += 1

    def _on_loss(self) -> None:
        self._hub.warn(f"lost {self._address.name}; trying again")
        self._hub.unregister(self._descriptor)
        self._hub.connections -= 1
        self._link, self._probed = None, []
        self._unacknowledged.clear()  # numbers mean nothing on another connection
        self._pause = longer(self._pause if time.monotonic() - self._since < LONGEST_PAUSE else 0)
        self._dial()

    def _has_decrypted_bytes(self) -> bool:
        return isinstance(self._link, ssl.SSLSocket) and self._link.pending() > 0

    def _read(self) -> None:
        client, full = self._client, self._hub.share
        self._delivered = 0
        try:
            for _ in range(self._hub.room(MESSAGES_PER_TURN)):
                before = self._delivered
                if client.loop_read() or self._delivered == before or self._delivered > full:
                    break
        except (UnicodeError, IndexError):  # a topic that is not UTF-8, or a packet that is not MQTT
            client.disconnect()
        if client.socket() is None:
            self._on_loss()

    def _on_connect(
        self, client: Client, _: object, flags: ConnectFlags, reason: ReasonCode, __: Any
    ) -> None:
        if reason.is_failure:
            message = f"{self._address.name} refused the connection: {reason}"
            if self._was_accepted or reason == "Server unavailable":
                return self._hub.warn(message)
            raise FileError(f"{message}. The login comes from STREAMFIT_MQTT_USERNAME and _PASSWORD.")
        self._was_accepted = True
        self._backlog, self._probed = _Backlog(flags.session_present), []  # subscribing is the first probe
        if not flags.session_present:
            self._receipts.clear()
            if self._hub.marks.get(f"session {self._address.name}"):
                self._hub.gaps.append(
                    f"{self._address.name} has forgotten our session; messages sent meanwhile are lost"
                )
        self._hub.set_mark(f"session {self._address.name}", True)
        client.subscribe(self._filter, qos=1)
        return None

    def _on_subscribe(self, _: Client, __: object, ___: int, reasons: list[ReasonCode], ____: Any) -> None:
        if reasons[0].is_failure:
            raise FileError(f"the broker does not allow a subscription to {self._address.name}")
        self._on_answer()
        self._hub.warn(f"subscribed to {self._address.name}")

    def _on_answer(self) -> None:
        for number in self._probed or ():
            self._receipts.pop(number, None)
        self._probed = None
        self._backlog.end_round()

    def _on_message(self, _: Client, __: object, message: MQTTMessage) -> None:
        body, topic, backlog = bytes(message.payload), message.topic, message.retain
        self._delivered += len(body) + 1
        if message.qos:
            if self._hub.is_durable:
                self._unacknowledged.append(message.mid)
                self.awaits_saving = self._has_news = True
            if self._backlog.is_open:
                self._backlog.messages += 1
                backlog = True
            # The flag only says that the broker missed our acknowledgement, not that we had the message.
            checksum = crc32(body)
            if message.dup and self._receipts.get(message.mid) == checksum:
                return
            self._receipts[message.mid] = checksum
        channel = self._topics.get(topic)
        if channel is None:
            channel = Channel(topic, self._address.host, topic)
            key = f"topic {self._address.host} {topic}"
            is_known = key in self._hub.marks or len(self._hub.marks) >= 2 * MAX_SERIES
            if len(self._topics) < MAX_SERIES:
                self._topics[topic] = channel
            if not is_known:
                self._hub.set_mark(key, True)
            elif message.retain:
                return
        elif message.retain:  # comes again with each subscription
            return
        if 10 in body or 13 in body or len(body) > MAX_LIVE_LINE:
            Lines(channel, self._hub).feed(_as_lines(body), backlog)
        elif body:
            self._hub.pieces.append((channel, body + b"\n", backlog))


def _as_lines(body: bytes) -> bytes:
    """A message's lines; an indented JSON object is one."""
    body = with_line_feeds(body.strip())
    if body.startswith(b"{") and not body.partition(b"\n")[0].rstrip().endswith(b"}"):
        body = b" ".join(body.splitlines())
    return body + b"\n"


def _checked_filter(address: Address) -> str:
    *parents, leaf = levels = address.path.split("/")
    misplaced = any(len(level) > 1 and ("+" in level or "#" in level) for level in levels)
    if not (parents or leaf) or misplaced or "#" in parents:
        raise UsageError(
            f"{address.name} needs a topic, in which + stands for one level and a final # for the rest, "
            "as in mqtt://localhost/home/+/temperature"
        )
    return address.path


class _Backlog:
    """A broker with a queue fills each round between probes. One smaller than the first has emptied it."""

    def __init__(self, is_open: bool = False) -> None:
        self.is_open = is_open
        self.messages = self._first_round = 0

    def end_round(self) -> None:
        self._first_round = self._first_round or self.messages
        self.is_open = self.is_open and 0 < self._first_round <= self.messages
