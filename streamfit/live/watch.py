"""`streamfit.watch`: runs the live loop in a thread, so that a slow reader never holds up the feed."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Unpack

from streamfit.inference.snapshot import Recent, Snapshot
from streamfit.limits import MAX_EVENTS
from streamfit.live.loop import Loop
from streamfit.live.settings import Settings
from streamfit.options.base import ColumnName, ColumnNames, Path, require, share_out, with_keywords
from streamfit.options.reading import Reading, ReadingKeywords
from streamfit.options.solving import Solving, SolvingKeywords
from streamfit.options.watching import Watching, WatchingKeywords


class _Keywords(ReadingKeywords, SolvingKeywords, WatchingKeywords, total=False):
    x: ColumnNames
    y: ColumnName | None
    by: ColumnNames


@with_keywords(Reading, Solving, Watching)
def watch(
    *sources: Path | Sequence[Path],
    log: Callable[[str], None] | None = None,
    start: bool = True,
    **options: Unpack[_Keywords],
) -> "Watch":
    """Fits live feeds as they arrive. Iterate over the result for a `Snapshot` at every report.

    The options are those of `streamfit watch`.
    `log` receives messages about bad lines and connections, which otherwise go to the "streamfit" logger.
    `keep_recent` makes `Watch.recent` work. With `start=False` nothing is opened until the first use.
    """
    names = [os.fspath(name) for source in sources for name in _several(source)]
    request, solving, watching = share_out(options, Reading, Solving, Watching)
    require(solving.intercept and not solving.ridge, "a live fit has an intercept and no ridge")
    request = replace(request, skip_bad=True)
    if not request.by and any(name.lower().startswith(("mqtt://", "mqtts://")) for name in names):
        request = replace(request, by=("topic",))
    settings = Settings(**vars(watching), request=request, solving=solving)
    urls, log = list(settings.listen), log or logging.getLogger("streamfit").warning
    feed = Watch(Loop(names or ["-"] * (not urls), urls, settings, log))
    return feed.__enter__() if start else feed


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
