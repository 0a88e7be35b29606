"""`streamfit.watch`: runs the live loop in a thread, so that a slow reader never holds up the feed."""

import logging
import os
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from streamfit.inference.snapshot import Event, Recent, Snapshot
from streamfit.limits import MAX_EVENTS
from streamfit.live.loop import Loop
from streamfit.live.notices import Log, Notices
from streamfit.live.outputs import Output
from streamfit.live.settings import Settings
from streamfit.options.base import ColumnNames, Path, require, share_out, with_keywords
from streamfit.options.reading import Reading, ReadingKeywords
from streamfit.options.serving import Serving, ServingKeywords
from streamfit.options.solving import Solving, SolvingKeywords
from streamfit.options.watching import Watching, WatchingKeywords
from streamfit.sources.live.pushed import Pushed

if TYPE_CHECKING:
    from streamfit.live.outputs.dashboard import Dashboard

KINDS = Reading, Solving, Watching, Serving
OUTPUT_SECONDS = 1.0
"""The dashboard, MQTT, the webhook and the log of events get a snapshot this often, whatever `every` is."""


class _Keywords(ReadingKeywords, SolvingKeywords, WatchingKeywords, ServingKeywords, total=False):
    x: ColumnNames
    y: ColumnNames | None
    by: ColumnNames


@with_keywords(*KINDS, without=["json"])
def watch(
    *sources: Path | Sequence[Path],
    log: Callable[[str], None] | None = None,
    start: bool = True,
    **options: Unpack[_Keywords],
) -> "Watch":
    """Fits live feeds as they arrive. Iterate over the result for a `Snapshot` at every report.

    The options are those of `streamfit watch`.
    `log` receives messages about bad lines and connections, which otherwise go to the "streamfit" logger.
    `push` makes `Watch.push` work, and `keep_recent` makes `Watch.recent` work.
    With `start=False` nothing is opened until the first use.
    """
    keys: dict[str, Any] = {name: value for name, value in options.items() if _is_given(value)}
    if names := [os.fspath(name) for source in sources for name in _several(source)]:
        keys["sources"] = names
    if "config" in keys:
        from streamfit.live.config import Config

        config = Config(os.fspath(keys["config"]), *KINDS)
        feed = config.build(lambda keys: _checked(keys, log), keys)
    else:
        feed = _checked(keys, log)
    return feed.__enter__() if start else feed


def _checked(keys: dict[str, Any], log: Callable[[str], None] | None) -> "Watch":
    """Opens nothing."""
    options = dict(keys)
    names = options.pop("sources", [])
    request, solving, watching, serving = share_out(options, *KINDS)
    require(solving.intercept and not solving.ridge, "a live fit has an intercept and no ridge")
    request = replace(request, skip_bad=True)
    if not request.by and any(name.lower().startswith(("mqtt://", "mqtts://")) for name in names):
        request = replace(request, by=("topic",))
    watching = replace(watching, keep_recent=watching.keep_recent or serving.http is not None)
    settings = Settings(**vars(watching), request=request, solving=solving)
    return Watch(names or ["-"] * (not settings.listen and not serving.push), settings, serving, log)


def _is_given(value: object) -> bool:
    return value is not None and not (isinstance(value, tuple) and not value)


def _several(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | os.PathLike) else list(value)


class Watch:
    """A running watch. Leaving a `with` block or a `for` loop over it saves the state and closes all."""

    def __init__(
        self, names: Sequence[str], settings: Settings, serving: Serving, log: Callable[[str], None] | None
    ) -> None:
        self.serving = serving
        self.urls: list[str] = []
        """Where each listener, and then the dashboard, can be reached, with its real port."""
        self._names, self._settings = names, settings
        self._log = log or Log(logging.getLogger("streamfit").warning)
        self._owns_log = log is None
        self._outputs: list[Output] = []
        self._dashboard: Dashboard | None = None
        self._is_own: Callable[[str, bytes], bool] | None = None
        self._make_outputs()
        self._loop: Loop | None = None
        self._pushed: Pushed | None = None
        self._open_outputs = ExitStack()
        self._thread = threading.Thread(target=self._run, name="streamfit-watch", daemon=True)
        self._changed = threading.Condition()
        self._latest = Snapshot(time.time())
        self._unread: Snapshot | None = None
        self._events: tuple[Event, ...] = ()
        self._due = float("inf")
        self._error: BaseException | None = None
        self.outcome: str | None = None
        """None until the state is saved and the outputs are closed; then "done" or "failed"."""
        self._is_started = self.was_stopped = False

    def __enter__(self) -> "Watch":
        if not self._is_started:
            self._is_started = True
            try:
                self._open()
            except BaseException:
                self._end()
                raise
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Snapshot]:
        """A reader that falls behind gets the newest snapshot, with the events of those it missed."""
        with self:
            while not self._is_exhausted():
                if self._wait():
                    yield self._take()

    async def __aenter__(self) -> "Watch":
        import asyncio

        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        import asyncio

        await asyncio.to_thread(self.close)

    async def __aiter__(self) -> AsyncIterator[Snapshot]:
        import asyncio

        async with self:
            while not self._is_exhausted():
                if await asyncio.to_thread(self._wait):
                    yield self._take()

    def push(self, *readings: Any, topic: str = "") -> None:
        """Hands in readings, from any thread: numbers, tuples of cells, mappings of fields or lines of text.

        They are read as if a sensor had sent them. `topic` is what `by="topic"` sees.
        """
        require(self.serving.push, "push needs streamfit.watch(push=True)")
        self.__enter__()
        require(self._pushed and not self.was_stopped, "the watch has ended, and takes no more readings")
        assert self._pushed
        self._pushed.push(readings, topic)

    def latest(self) -> Snapshot:
        return self._latest

    def recent(self, name: str) -> Recent | None:
        """The last readings of the series with this name. Any thread may ask."""
        return self._loop.tracker.recent(name) if self._loop else None

    def stop(self) -> None:
        """Asks for the final snapshot. Safe in any thread and in a signal handler."""
        self.was_stopped = True
        if self._loop:
            self._loop.is_stopping = True
            self._loop.hub.wake()

    def close(self) -> None:
        """Stops and waits until the state is saved; `latest` then gives the final snapshot."""
        if self._thread.ident is None:
            return
        if not (self.outcome or self._latest.final):
            self.stop()
        while self._thread.is_alive():
            self._thread.join(0.2)
        error, self._error = self._error, None
        if error:
            raise error

    def _make_outputs(self) -> None:
        serving = self.serving
        if serving.webhook is not None:
            from streamfit.live.outputs.webhook import Webhook

            self._outputs.append(Webhook(serving.webhook, self._settings.state, Notices(self._log)))
        if serving.publish is not None:
            from streamfit.live.outputs.publish import Publisher

            publisher = Publisher(serving.publish, serving.home_assistant, Notices(self._log))
            self._outputs.append(publisher)
            self._is_own = publisher.is_own
        if serving.http is not None:
            from streamfit.live.outputs.dashboard import Dashboard

            self._dashboard = Dashboard(serving.http, self.recent)
            self._outputs.append(self._dashboard)

    def _open(self) -> None:
        if self._owns_log and isinstance(self._log, Log):
            self._log.start()
        self._loop = loop = Loop(self._names, self._settings.listen, self._settings, self._log)
        loop.is_stopping, loop.hub.is_own = self.was_stopped, self._is_own
        self._pushed = Pushed(loop.hub) if self.serving.push else None
        self.urls = loop.open(*filter(None, [self._pushed]))
        if self.serving.webhook and not (self._settings.has_limits or self._settings.series):
            self._log("the webhook will stay silent: there is no limit, such as --below, to raise an alert")
        for output in self._outputs:
            output.start()
            self._open_outputs.callback(output.close)
        if self._outputs:
            self._hand_out(loop.report())
        if self._dashboard:
            self.urls.append(self._dashboard.url)

    def _run(self) -> None:
        assert self._loop
        every = self._settings.every
        pace = min(every, OUTPUT_SECONDS) if self._outputs or self.serving.quiet else every
        self._due = time.monotonic() + every if pace < every else 0.0
        try:
            self._loop.run(self._hand_out, pace, tells_losses=self._dashboard is not None)
        except BaseException as error:
            self._error = error
        finally:
            self._end()

    def _end(self) -> None:
        with ExitStack() as last_first:
            last_first.callback(self._announce_end)
            if self._owns_log and isinstance(self._log, Log):
                last_first.callback(self._log.close, patience=2)
            last_first.callback(self._open_outputs.close)
            if self._loop:
                self._loop.close()

    def _announce_end(self) -> None:
        with self._changed:
            self.outcome = "failed" if self._error else "done"
            self._changed.notify_all()

    def _hand_out(self, snapshot: Snapshot) -> None:
        for output in self._outputs:
            output.take(snapshot)
        if snapshot.final:
            self._open_outputs.close()
        now = time.monotonic()
        is_due = snapshot.final or now >= self._due or (self.serving.quiet and bool(snapshot.events))
        with self._changed:
            self._latest, self._events = snapshot, (self._events + snapshot.events)[-MAX_EVENTS:]
            if is_due or self._unread:
                self._unread = snapshot
                self._changed.notify_all()
        if now >= self._due > 0:
            self._due = max(self._due + self._settings.every, now)

    def _is_exhausted(self) -> bool:
        return bool(self.outcome) and not self._unread

    def _wait(self) -> bool:
        """Not for long, so that a signal handler can run even if another thread took the signal."""
        with self._changed:
            self._changed.wait_for(lambda: self._unread or self.outcome, 0.2)
            return self._unread is not None

    def _take(self) -> Snapshot:
        with self._changed:
            snapshot, events, self._unread, self._events = self._unread, self._events, None, ()
        assert snapshot
        return snapshot if events == snapshot.events else replace(snapshot, events=events)
