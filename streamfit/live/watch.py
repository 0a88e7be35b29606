"""`streamfit.watch`: runs the live loop in a thread, so that a slow reader never holds up the feed."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from streamfit.errors import UsageError
from streamfit.inference.snapshot import Recent, Snapshot
from streamfit.limits import MAX_EVENTS
from streamfit.live.loop import Loop
from streamfit.live.settings import Settings
from streamfit.models.spec import Span, parse_span
from streamfit.options import request_of

Name = str | os.PathLike[str]


def watch(
    *sources: Name | Sequence[Name],
    listen: str | Sequence[str] = (),
    x: str | int | Sequence[str | int] = (),
    y: str | int | None = None,
    by: str | int | Sequence[str | int] = (),
    window: Span | None = None,
    half_life: Span | None = None,
    every: Span = 1.0,
    limit: int | None = None,
    state: Name | None = None,
    threshold: float | None = None,
    outliers: float | None = None,
    per: str | None = None,
    level: float | None = None,
    method: str = "ols",
    error_ratio: float | None = None,
    log: Callable[[str], None] | None = None,
    keep_recent: bool = False,
    start: bool = True,
    **reading: Any,
) -> "Watch":
    """Fits live feeds as they arrive. Iterate over the result for a `Snapshot` at every report.

    The options are those of `streamfit watch`; `reading` takes weight, missing, time_unit and the like.
    `log` receives messages about bad lines and connections, which otherwise go to the "streamfit" logger.
    `keep_recent` makes `Watch.recent` work. With `start=False` nothing is opened until the first use.
    """
    names = [os.fspath(name) for source in sources for name in _several(source)]
    urls = _several(listen)
    request = replace(request_of(x=x, y=y, by=by, **reading), skip_bad=True)
    if not request.by and any(name.lower().startswith(("mqtt://", "mqtts://")) for name in names):
        request = replace(request, by=("topic",))
    settings = Settings(
        request,
        window=window,
        half_life=half_life,
        every=_seconds(every),
        limit=limit,
        state=None if state is None else os.fspath(state),
        threshold=threshold,
        outliers=outliers,
        per=per,
        level=level,
        method=method,
        error_ratio=error_ratio,
        keep_recent=keep_recent,
    )
    feed = Watch(
        Loop(names or ["-"] * (not urls), urls, settings, log or logging.getLogger("streamfit").warning)
    )
    return feed.__enter__() if start else feed


def _seconds(every: Span) -> float:
    try:
        size, is_duration = parse_span(every)
    except UsageError:
        raise UsageError(f"--every takes a duration such as 1s or 200ms, not {every!r}") from None
    return size / 1e9 if is_duration else size


def _several(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | os.PathLike) else list(value)


class Watch:
    """A running watch. Leaving a `with` block or a `for` loop over it saves the state and closes all."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._thread = threading.Thread(target=self._run, name="streamfit-watch", daemon=True)
        self._changed = threading.Condition()
        self._latest = Snapshot(time.time())
        self._unread: Snapshot | None = None
        self._error: BaseException | None = None
        self._is_started = self._has_ended = False
        self.urls: list[str] = []
        """Where each listener can be reached, with its real port."""

    def __enter__(self) -> "Watch":
        if not self._is_started:
            self._is_started = True
            try:
                self.urls = self._loop.open()
            except BaseException:
                self._has_ended = True
                self._loop.close()
                raise
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Snapshot]:
        """A reader that falls behind gets the newest snapshot, with the events of those it missed."""
        with self:
            while True:
                with self._changed:
                    # The timeout lets a signal handler run even if another thread took the signal.
                    while not (self._unread or self._has_ended):
                        self._changed.wait(0.2)
                    snapshot, self._unread = self._unread, None
                if snapshot is None:
                    return
                yield snapshot

    @property
    def was_stopped(self) -> bool:
        return self._loop.is_stopping

    def latest(self) -> Snapshot:
        return self._latest

    def recent(self, name: str) -> Recent | None:
        """The last readings of the series with this name. Any thread may ask."""
        return self._loop.tracker.recent(name)

    def stop(self) -> None:
        """Asks for the final snapshot. Safe in any thread and in a signal handler."""
        self._loop.is_stopping = True
        self._loop.hub.wake()

    def close(self) -> None:
        """Stops and waits until the state is saved; `latest` then gives the final snapshot."""
        if self._thread.ident is None:
            self._loop.close()
            return
        if not self._has_ended:
            self.stop()
        self._thread.join()
        error, self._error = self._error, None
        if error:
            raise error

    def _run(self) -> None:
        try:
            try:
                self._loop.run(self._publish)
            finally:
                self._loop.close()
        except BaseException as error:
            self._error = error
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def _publish(self, snapshot: Snapshot) -> None:
        with self._changed:
            self._latest = snapshot
            if self._unread and self._unread.events:
                snapshot = replace(snapshot, events=(self._unread.events + snapshot.events)[-MAX_EVENTS:])
            self._unread = snapshot
            self._changed.notify_all()
