"""A POST for each change of alert, in order and at least once."""

import asyncio
import math
import os
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from streamfit import __version__
from streamfit.atomic import remove_drafts, replacing
from streamfit.errors import FileError, StateError, UsageError
from streamfit.inference.snapshot import BEYOND, OK, SOON, Series, Snapshot
from streamfit.live.outputs import Warn
from streamfit.live.outputs.records import name_of, quantity_of, record_of
from streamfit.options.base import require
from streamfit.terminal import printable
from streamfit.views.phrases import alert_text

MOST_QUEUED = 10_000
ANSWER_SECONDS = 10.0
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 60.0
LAST_SECONDS = 4.0
ABOUT_THE_BODY, TRIES_OF_A_BODY = (400, 413, 415, 422), 5
"""A message that the receiver will never take must not hold back those behind it."""
# Whoever can name a series must not be able to call a whole channel or hide a link.
_HARMLESS = str.maketrans("<>@[]", "\u2039\u203a\uff20()")


class _Saved(msgspec.Struct):
    told: dict[str, str]
    """The alert that was last queued for each series, unless that was "ok"."""
    queue: list[tuple[str, msgspec.Raw]]


class Webhook:
    def __init__(self, url: str, state: str | None, warn: Warn) -> None:
        self._url, self._warn = _checked(url), warn
        self._path = state and f"{os.path.realpath(state)}.webhook"
        self._told: dict[str, str] = {}
        self._queue: deque[tuple[str, msgspec.Raw]] = deque()
        self._snapshots: deque[Snapshot] = deque(maxlen=8)
        self._is_closing = self._is_unsaved = self._cannot_save = False
        self._trouble = ""
        self._thread = threading.Thread(target=self._main, name="streamfit-webhook", daemon=True)
        self._loop: asyncio.AbstractEventLoop
        self._news, self._queued = asyncio.Event(), asyncio.Event()

    def start(self) -> None:
        if self._path and os.path.exists(self._path):
            try:
                saved = msgspec.json.decode(Path(self._path).read_bytes(), type=_Saved)
            except msgspec.DecodeError:
                raise StateError(
                    f"{self._path} is damaged. Remove it, and the present alerts are sent again."
                ) from None
            self._told, self._queue = saved.told, deque(saved.queue)
            remove_drafts(self._path)
        self._loop = asyncio.new_event_loop()
        self._thread.start()

    def take(self, snapshot: Snapshot) -> None:
        self._snapshots.append(snapshot)
        self._loop.call_soon_threadsafe(self._news.set)

    def close(self) -> None:
        self._is_closing = True
        self._loop.call_soon_threadsafe(self._news.set)
        self._thread.join()
        self._loop.close()

    def _main(self) -> None:
        self._loop.run_until_complete(self._run())

    async def _run(self) -> None:
        sender = asyncio.create_task(self._send())
        while self._snapshots or not self._is_closing:
            await self._news.wait()
            self._news.clear()
            while self._snapshots:
                self._compare(self._snapshots.popleft())
            self._save()
            self._queued.set()
        # What is saved can wait for the next run.
        deadline = time.monotonic() + LAST_SECONDS / (4 if self._path and self._trouble else 1)
        while self._queue and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        sender.cancel()
        with suppress(asyncio.CancelledError):
            await sender
        self._save()
        if self._queue:
            fate = "kept for the next run" if self._path and not self._is_unsaved else "lost without --state"
            self._warn(f"changes of alert that the webhook has not taken: {len(self._queue):,}, {fate}")

    def _compare(self, snapshot: Snapshot) -> None:
        told = {}
        brief = {one.series: one for one in snapshot.events if one.alert and not math.isnan(one.expected)}
        names, alerts = snapshot.column("name").tolist(), snapshot.column("alert").tolist()
        for place, (name, alert) in enumerate(zip(names, alerts, strict=True)):
            before = self._told.get(name, OK)
            if event := brief.get(name):
                series = snapshot.series[place]
                cause = "below" if event.expected == series.limits.below else "above"
                then = replace(series, alert=BEYOND, cause=cause, last=event.y, forecast=None)
                self._queue.append((name, _message(then, before, snapshot.time)))
                before, self._is_unsaved = BEYOND, True
            if alert in (SOON, BEYOND):
                told[name] = alert
            if alert and alert != before:
                self._queue.append((name, _message(snapshot.series[place], before, snapshot.time)))
        self._is_unsaved |= told != self._told
        self._told = told
        if (excess := len(self._queue) - MOST_QUEUED) > 0:
            # Those that a later one of their series has overtaken go first.
            last = {name: place for place, (name, _) in enumerate(self._queue)}
            dropped = set(sorted(range(len(self._queue)), key=set(last.values()).__contains__)[:excess])
            self._queue = deque(one for place, one in enumerate(self._queue) if place not in dropped)
            self._warn(
                f"the webhook's queue holds {MOST_QUEUED:,} changes of alert; {excess:,} older were dropped"
            )

    def _save(self) -> None:
        if not (self._path and self._is_unsaved):
            return
        try:
            with replacing(self._path) as file:
                file.write(msgspec.json.encode(_Saved(self._told, list(self._queue))))
            self._is_unsaved = self._cannot_save = False
        except FileError as error:
            if not self._cannot_save:
                self._warn(f"{error}; alerts are still sent")
            self._cannot_save = True

    async def _send(self) -> None:
        headers = {"Content-Type": "application/json", "User-Agent": f"streamfit/{__version__}"}
        timeout = aiohttp.ClientTimeout(ANSWER_SECONDS)
        async with aiohttp.ClientSession(headers=headers, timeout=timeout, trust_env=True) as session:
            while True:
                await self._queued.wait()
                self._queued.clear()
                while self._queue:
                    first = self._queue[0]
                    await self._deliver(session, first)
                    if self._queue[0] is first:
                        self._queue.popleft()
                    self._is_unsaved = True
                self._save()

    async def _deliver(self, session: aiohttp.ClientSession, message: tuple[str, msgspec.Raw]) -> None:
        pause, refusals = FIRST_PAUSE, 0
        while self._queue[0] is message:
            asked = ""
            try:
                # A redirected POST would become a GET without its body.
                async with session.post(self._url, data=bytes(message[1]), allow_redirects=False) as answer:
                    status, asked = answer.status, answer.headers.get("Retry-After", "")
                trouble = "" if 200 <= status < 300 else f"it answered {status}"
                refusals += status in ABOUT_THE_BODY
            except (aiohttp.ClientError, OSError, ValueError) as error:
                trouble = _reason(error)
            if trouble != self._trouble:
                self._warn(
                    f"the webhook failed: {trouble}; trying again" if trouble else "the webhook works again"
                )
            self._trouble = trouble
            if not trouble:
                return
            if refusals == TRIES_OF_A_BODY:
                self._warn(f"the webhook keeps refusing the alert of {message[0]}, which is dropped")
                return
            await asyncio.sleep(max(pause, min(3600, int(asked[:9]) if asked.isdecimal() else 0)))
            pause = min(LONGEST_PAUSE, 2 * pause)


def _message(series: Series, before: str, now: float) -> msgspec.Raw:
    subject = name_of(series)
    if not series.field and (quantity := quantity_of(series)):
        subject += f": {quantity}"
    text = printable(f"{subject} {alert_text(series)}").translate(_HARMLESS)[:2000]
    # Slack and Mattermost show `text`, and Discord `content`.
    more: dict[str, Any] = {"id": os.urandom(12).hex(), "previous": before, "text": text, "content": text}
    return msgspec.Raw(msgspec.json.encode(record_of(series, now) | more))


def _checked(given: str) -> URL:
    """No message may show any part of it: with some services even the host is the secret."""
    if given.startswith("env:"):
        variable = given.removeprefix("env:")
        require(variable.isidentifier(), "--webhook env: takes the name of an environment variable")
        given = os.environ.get(variable, "")
        require(given, f"--webhook is to come from {variable}, which is not set")
    given = given.strip()
    with suppress(ValueError):
        # A signed URL has to be sent as it was spelled.
        url = URL(given, encoded=given.isascii() and given.isprintable() and " " not in given)
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    raise UsageError("--webhook takes a URL that begins with http:// or https://, or env:NAME")


def _reason(error: Exception) -> str:
    """The library's own messages hold the URL."""
    if isinstance(error, TimeoutError):
        return f"no answer in {ANSWER_SECONDS:g} s"
    if isinstance(error, aiohttp.ClientSSLError):
        return "its TLS or certificate was not accepted"
    if isinstance(error, aiohttp.ClientConnectorError):
        return "cannot connect"
    return "the connection broke, or the answer was not HTTP"
