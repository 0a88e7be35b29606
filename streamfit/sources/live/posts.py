"""Readings that are posted over HTTP: any payload at `/`, and InfluxDB's two write paths.

The server has a thread of its own. A post is handed to the loop whole, and answered once it is saved.
"""

import asyncio
import socket
from collections import deque
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple
from urllib.parse import parse_qsl

from aiohttp import web

from streamfit.errors import UsageError
from streamfit.limits import MAX_CONNECTIONS
from streamfit.sources.live.access import Access
from streamfit.sources.live.address import Address
from streamfit.sources.live.bodies import MAX_POST_BYTES, Refusal, check_sender, lines_of
from streamfit.sources.live.hub import Channel, Hub
from streamfit.sources.live.listeners import Listener
from streamfit.sources.live.serving import running

MOST_HELD_BYTES = 4 * MAX_POST_BYTES
"""Of all posts that are being received or wait for the loop. Past it, senders are told to try again."""
BODY_SECONDS = 60
_TRY_AGAIN = "this post was not taken; send it again"
_PRECISIONS = {
    "n": "ns",
    "ns": "ns",
    "u": "us",
    "us": "us",
    "µ": "us",
    "ms": "ms",
    "s": "s",
    "m": "min",
    "h": "h",
}


class _Sender(NamedTuple):
    """Posts that agree in these are one run of lines."""

    peer: str
    topic: str
    kind: tuple[bool, ...]
    """Tells JSON, named values and plain cells apart, since one host may run several programs."""
    time_unit: str | None
    """Of line protocol; None for other payloads."""


class _Post(NamedTuple):
    sender: _Sender
    lines: bytes
    is_saved: Future[bool]


class PostListener(Listener):
    def __init__(self, address: Address, hub: Hub) -> None:
        super().__init__(address, hub)
        if address.path or address.user:
            raise UsageError(f"{address.name}: --listen takes only a host and a port, as in http://:8086")
        self._waiting: deque[_Post] = deque()
        self._unsaved: list[Future[bool]] = []
        self._channels: dict[_Sender, Channel] = {}
        self._owed: set[object] = set()
        self._held = 0
        self._is_closing = False
        self._server = ExitStack()

    def start(self) -> None:
        link = self._bind(socket.SOCK_STREAM)
        ip, port = link.getsockname()[:2]
        self._access = Access.of(self._address.host, ip)
        self.url = self._access.url(port)
        app = web.Application()
        for path in ("/", "/write", "/api/v2/write"):
            app.router.add_post(path, self._write)
        for path in ("/ping", "/health"):
            app.router.add_get(path, _ping)
        app.router.add_route("*", "/query", self._query)
        self._server.enter_context(
            running(app, link, self._owed, auto_decompress=False, handler_cancellation=True)
        )

    def poll(self) -> bool:
        # While saving fails nothing more is taken: its sender would give up, and then post it again.
        room = 0 if self._unsaved else self._hub.share
        while self._waiting and room > 0 and self._hub.room(1):
            post = self._waiting.popleft()
            if post.is_saved.set_running_or_notify_cancel():
                self._hub.pieces.append((self._channel_of(post.sender), post.lines, False))
                self._unsaved.append(post.is_saved)
                self.awaits_saving = True
                room -= len(post.lines)
        return room <= 0 and not self._unsaved

    def saved(self) -> None:
        self._answer(True)
        if self._waiting:
            self._hub.wake()

    def close(self) -> None:
        self._is_closing = True
        while self._waiting:
            if (is_saved := self._waiting.popleft().is_saved).set_running_or_notify_cancel():
                self._unsaved.append(is_saved)
        self._answer(False)
        self._server.close()
        super().close()

    def _answer(self, is_saved: bool) -> None:
        for future in self._unsaved:
            future.set_result(is_saved)
        self._unsaved, self.awaits_saving = [], False

    def _channel_of(self, sender: _Sender) -> Channel:
        channel = self._channels.get(sender)
        if channel is None:
            if len(self._channels) >= MAX_CONNECTIONS:
                del self._channels[next(iter(self._channels))]
            name = f"{sender.peer}/{sender.topic}".rstrip("/")
            channel = self._channels[sender] = Channel(name, sender.peer, sender.topic)
            channel.format, channel.time_unit = sender.time_unit and "influx", sender.time_unit
            channel.is_rationed = True
        return channel

    async def _write(self, request: web.Request) -> web.Response:
        held, transport = 0, request.transport

        def hold(size: int) -> None:
            nonlocal held
            held, self._held = held + size, self._held + size
            if self._held > MOST_HELD_BYTES or self._is_closing:
                raise Refusal(503, _TRY_AGAIN)

        try:
            check_sender(request, self._access)
            async with asyncio.timeout(BODY_SECONDS):
                lines = await lines_of(request, hold)
            sender = _sender_of(request, lines[: lines.find(b"\n")])
            if lines:
                self._waiting.append(post := _Post(sender, lines, Future()))
                self._owed.add(transport)
                self._hub.wake()
                if not await asyncio.wrap_future(post.is_saved):
                    raise Refusal(503, _TRY_AGAIN)
        except TimeoutError:
            raise Refusal(408, f"the body did not arrive within {BODY_SECONDS} seconds") from None
        except Refusal as error:
            self._hub.call(partial(self._hub.warn, f"refused a post from {request.remote}: {error.why}"))
            raise
        finally:
            self._held -= held
            self._owed.discard(transport)
        return web.Response(status=204)

    async def _query(self, request: web.Request) -> web.Response:
        """Telegraf and others make their database before they write."""
        check_sender(request, self._access)
        asked = request.query.get("q") or dict(parse_qsl((await request.read()).decode("latin-1"))).get(
            "q", ""
        )
        if not asked.upper().startswith("CREATE DATABASE"):
            raise Refusal(400, "streamfit takes writes, and answers no query")
        return web.json_response({"results": [{"statement_id": 0}]})


async def _ping(request: web.Request) -> web.Response:
    if request.path == "/health":
        return web.json_response({"name": "streamfit", "status": "pass"})
    return web.Response(
        status=204, headers={"X-Influxdb-Version": "streamfit", "X-Influxdb-Build": "streamfit"}
    )


def _sender_of(request: web.Request, first_line: bytes) -> _Sender:
    query, unit = request.query, None
    if request.path != "/":
        unit = _PRECISIONS.get(query.get("precision") or "ns")
        if unit is None:
            raise Refusal(400, "precision is one of ns, us, ms, s, m and h")
    topic = query.get("topic") or query.get("bucket") or query.get("db", "")
    kind = first_line.startswith(b"{"), b"=" in first_line, b"," in first_line
    return _Sender(request.remote or "", topic, () if unit else kind, unit)
