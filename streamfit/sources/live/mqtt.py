"""An MQTT subscription at QoS 1, in a session that, with saved state, the broker keeps while we are away.

MQTT says neither that an acknowledgement has arrived nor where a backlog ends. A probe tells both: it is a
request that changes nothing, and the broker answers it only after dealing with all that came before.
"""

import os
import socket
import ssl
import sys
import time
from dataclasses import dataclass
from fnmatch import fnmatchcase
from hashlib import sha256
from typing import Any
from zlib import crc32

from paho.mqtt.client import Client, ConnectFlags, MQTTMessage, topic_matches_sub
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from streamfit.errors import FileError, UsageError
from streamfit.limits import MAX_LIVE_LINE, MAX_SERIES
from streamfit.sources.live.address import Address
from streamfit.sources.live.dialling import Dialled
from streamfit.sources.live.hub import Channel, Hub
from streamfit.sources.live.lines import Lines, as_lines, end_of_lines

MESSAGES_PER_TURN = 1000
RECEIPTS_PER_PROBE = 64
LATE_BACKLOG_SECONDS = 0.5
"""How long after confirming the subscription a broker may begin to send what it has queued."""
USUAL_QUEUE = 1000
_QUEUE_ADVICE = f"Mosquitto queues only {USUAL_QUEUE:,} messages unless its max_queued_messages is raised"


def new_client(address: Address, client_id: str, **options: Any) -> Client:
    """With the login and the certificates for this broker."""
    client = Client(CallbackAPIVersion.VERSION2, client_id, **options)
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


@dataclass
class _Unfinished:
    """A message that is handed over line by line, since a limit may fall inside it."""

    message: MQTTMessage
    channel: Channel
    lines: bytes
    backlog: bool
    used: int


class Subscription(Dialled):
    def __init__(self, address: Address, hub: Hub) -> None:
        super().__init__(address, hub)
        self._name = address.name
        """Of the session: the URL by which the state first knew it."""
        hub.claimed.add(f"session {address.name}")
        self._filter = _checked_filter(address)
        self._topics: dict[str, Channel] = {}
        self._receipts: dict[int, int] = {}
        """The checksum of each message, by its number, that the broker might send again."""
        self._probed: list[int] | None = []
        """The receipts that the awaited answer will make needless; None while none is awaited."""
        self._unacknowledged: list[int] = []
        self._unfinished: _Unfinished | None = None
        self._partly_used: list[int] | None = None
        """The number, checksum and used bytes of a message that the broker will send again whole."""
        self._backlog = _Backlog()
        self._link: Any = None
        self._descriptor = -1
        self._delivered = self._room = 0
        self._has_news = self._was_accepted = self._is_announced = False

    def start(self) -> None:
        hub = self._hub
        self._name = self._session_name()
        self._host = Address.parse(self._name).host
        self._receipts.update(hub.marks.get(f"receipts {self._name}", ()))
        self._partly_used = hub.marks.get(f"partly used {self._name}")
        # Every broker has to accept 23 letters and digits.
        client_id = "streamfit" + sha256(f"{hub.identity} {self._name}".encode()).hexdigest()[:14]
        # Without state, nobody would come back for a session that a killed process left.
        self._client = client = new_client(
            self._address,
            client_id,
            clean_session=not hub.is_durable,
            reconnect_on_failure=False,
            manual_ack=hub.is_durable,
        )
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_unsubscribe = lambda *_: self._on_answer()
        client.on_message = self._on_message
        super().start()

    def poll(self) -> bool:
        if self._unfinished:
            self._room = self._hub.room(sys.maxsize)
            self._hand_over(self._unfinished)
        if self._link is None:
            return bool(self._unfinished)
        if self._has_decrypted_bytes():
            self._read()
        self._client.loop_misc()
        if self._client.want_write():
            self._client.loop_write()
        if self._client.socket() is None:
            self._on_loss()
        return bool(self._unfinished) or self._has_decrypted_bytes()

    def mark(self) -> None:
        if self._has_news and self._hub.is_durable:
            self._hub.set_mark(f"receipts {self._name}", list(self._receipts.items()))
            self._hub.set_mark(f"partly used {self._name}", self._partly_used)
        self._has_news = False

    def saved(self) -> None:
        self.awaits_saving = False
        if self._link is not None:
            for number in self._unacknowledged:
                self._client.ack(number, 1)
            if self._probed is None and (
                self._backlog.wants_probe or len(self._receipts) > RECEIPTS_PER_PROBE
            ):
                self._probed, self._backlog.messages = list(self._receipts), 0
                self._client.unsubscribe("streamfit/probe")
            if self._client.socket() is None:  # a failed write closed it, and select must not see that
                self._on_loss()
        self._unacknowledged.clear()

    def close(self) -> None:
        if self._link is not None:
            self._client.disconnect()
            self._link.close()

    def _session_name(self) -> str:
        """A broker has many spellings. If this turns out to be another, it will not know the session."""
        marks, claimed = self._hub.marks, self._hub.claimed
        if f"session {self._name}" not in marks:
            for key in marks:
                name = key.removeprefix("session ")
                if name != key and key not in claimed and Address.parse(name).path == self._filter:
                    claimed.add(key)
                    return name
        return self._name

    def _connect(self) -> Any:
        self._client.connect(self._address.host, self._address.port, keepalive=30)
        if (link := self._client.socket()) is None:
            raise ConnectionError("the broker closed the connection")
        return link

    def _on_link(self, link: Any) -> None:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._link, self._descriptor = link, link.fileno()
        self._hub.register(self._descriptor, self._read)
        self._hub.connections += 1

    def _on_loss(self) -> None:
        self._hub.unregister(self._descriptor)
        self._hub.connections -= 1
        self._link, self._probed = None, []
        self._unacknowledged.clear()  # numbers mean nothing on another connection
        if self._hub.is_durable:
            self._unfinished = None
        self._redial()

    def _has_decrypted_bytes(self) -> bool:
        return isinstance(self._link, ssl.SSLSocket) and self._link.pending() > 0

    def _read(self) -> None:
        client, full = self._client, self._hub.share
        self._delivered, self._room = 0, self._hub.room(sys.maxsize)
        try:
            for _ in range(MESSAGES_PER_TURN):
                if self._unfinished or not self._room:
                    break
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
        if not flags.session_present:
            self._receipts.clear()
            self._partly_used = None
            if self._hub.marks.get(f"session {self._name}"):
                cause = (
                    "has forgotten our session" if self._hub.is_durable else "queues for us only with --state"
                )
                self._hub.gaps.append(f"{self._address.name} {cause}; messages sent meanwhile are lost")
        self._was_accepted, self._is_announced, self.lost = True, False, None
        self._backlog, self._probed = _Backlog(flags.session_present), []  # subscribing is the first probe
        self._hub.set_mark(f"session {self._name}", True)
        client.subscribe(self._filter, qos=1)
        return None

    def _on_subscribe(self, _: Client, __: object, ___: int, reasons: list[ReasonCode], ____: Any) -> None:
        if reasons[0].is_failure:
            raise FileError(f"the broker does not allow a subscription to {self._address.name}")
        self._on_answer()

    def _on_answer(self) -> None:
        for number in self._probed or ():
            self._receipts.pop(number, None)
        self._probed = None
        self._backlog.end_round()
        if not (self._backlog.is_open or self._is_announced):
            self._is_announced, queued = True, self._backlog.total
            news = [
                f"subscribed to {self._address.name}" + f"; {queued:,} messages were waiting" * (queued > 1)
            ]
            if self._hub.is_durable and (queued >= USUAL_QUEUE or not self._backlog.was_open):
                news.append(f"While we are away, {_QUEUE_ADVICE}")
            self._hub.warn(". ".join(news))

    def _on_message(self, _: Client, __: object, message: MQTTMessage) -> None:
        body, hub = bytes(message.payload), self._hub
        self._delivered += len(body) + 1
        backlog = message.retain or (self._backlog.is_open and self._backlog.count(message.qos))
        # The flag only says that the broker missed our acknowledgement, not that we had the message.
        is_repeated = message.dup and self._receipts.get(message.mid) == crc32(body)
        partly = self._partly_used
        used = partly[2] if partly and partly[:2] == [message.mid, crc32(body)] else 0
        channel = None if is_repeated else self._channel_for(message.topic, body, message.retain and not used)
        if channel and body:
            if 10 in body or 13 in body or body[0] == ord("[") or len(body) > MAX_LIVE_LINE:
                return self._hand_over(_Unfinished(message, channel, as_lines(body), backlog, used))
            hub.pieces.append((channel, body + b"\n", backlog))
            self._room -= 1
        return self._confirm(message)

    def _channel_for(self, topic: str, body: bytes, is_retained: bool) -> Channel | None:
        """None for a message that is not to be read."""
        hub = self._hub
        if hub.is_own and hub.is_own(topic, body):
            return None
        if channel := self._topics.get(topic):
            return None if is_retained else channel  # what is retained comes again with each subscription
        if any(
            topic_matches_sub(unwanted, topic) or fnmatchcase(topic, unwanted) for unwanted in hub.excluded
        ):
            return None
        channel = Channel(topic, self._host, topic)
        channel.is_rationed = True
        if len(self._topics) < MAX_SERIES:
            self._topics[topic] = channel
        key = f"topic {self._host} {topic}"
        if key in hub.marks or len(hub.marks) >= 2 * MAX_SERIES:
            return None if is_retained else channel
        hub.set_mark(key, True)
        return channel

    def _hand_over(self, held: _Unfinished) -> None:
        rest, message = held.lines[held.used :], held.message
        size = end_of_lines(rest, self._room)
        self._room -= rest.count(b"\n", 0, size)
        Lines(held.channel, self._hub).feed(rest[:size], held.backlog)
        held.used += size
        self._unfinished, self._has_news = held if size < len(rest) else None, True
        receipt = [message.mid, crc32(message.payload)]
        if self._unfinished:
            self._partly_used = [*receipt, held.used] if message.qos else self._partly_used
            return
        if self._partly_used and self._partly_used[:2] == receipt:
            self._partly_used = None
        self._confirm(message)

    def _confirm(self, message: MQTTMessage) -> None:
        """All its lines have been handed over, so it is acknowledged once they are saved."""
        if message.qos and self._hub.is_durable:
            self._receipts[message.mid] = crc32(message.payload)
            self._unacknowledged.append(message.mid)
            self.awaits_saving = self._has_news = True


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
        self.is_open = self.was_open = is_open
        self.messages = self._first_round = self.total = 0
        self._not_before: float | None = None

    @property
    def wants_probe(self) -> bool:
        return self.is_open and (self.messages > 0 or time.monotonic() >= (self._not_before or 0))

    def count(self, qos: int) -> bool:
        self.messages += qos > 0  # the others wait for no acknowledgement, and so do not come in rounds
        self.total += 1
        return True

    def end_round(self) -> None:
        if self._not_before is None:
            self._not_before = time.monotonic() + LATE_BACKLOG_SECONDS * (not self.messages)
        self._first_round = self._first_round or self.messages
        if time.monotonic() >= self._not_before:
            self.is_open = self.is_open and 0 < self._first_round <= self.messages
