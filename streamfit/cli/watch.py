"""`streamfit watch`."""

import gc
import os
import signal
import sys
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from streamfit import system
from streamfit.cli import options as o
from streamfit.errors import DataError
from streamfit.limits import MAX_CONNECTIONS
from streamfit.options.reading import Reading
from streamfit.options.serving import Serving
from streamfit.options.solving import Solving
from streamfit.options.watching import Watching

if TYPE_CHECKING:
    from streamfit.inference.snapshot import Snapshot
    from streamfit.live.watch import Watch

BLOCKED_SECONDS = 2.0


@o.command(
    "watch",
    "streamfit watch tank.csv -y level --by tank --window 6h --per hour --below 100",
    "streamfit watch --listen tcp://:9000 --json --state feed.state",
    "streamfit watch 'mqtt://broker/home/+/temperature' --half-life 10min --http 8000",
    "streamfit watch 'serial:///dev/ttyUSB0?baud=9600' -y temp --above 30 --within 1h",
    "streamfit watch --config site.toml",
)
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@o.flags(Watching)
@o.flags(Serving)
@o.flags(Solving, without=["intercept", "ridge", "lags"])
@o.flags(Reading, without=["sheet", "member"])
def command(sources: tuple[str, ...], **options: Any) -> None:
    """Fit live feeds as they arrive.

    SOURCE is - (standard input, the default), a file to follow, tcp://HOST:PORT, unix:///PATH,
    mqtt://HOST:PORT/TOPIC, mqtts://... or serial:///DEVICE?baud=9600. Without -x, x is the payload's own
    time, else the first of two columns, else the time of arrival. Without -y, every number is a series.
    --by also takes topic and peer.

    The MQTT login comes from STREAMFIT_MQTT_USERNAME and STREAMFIT_MQTT_PASSWORD.
    """
    with ExitStack() as stack:
        signals = _Signals(stack)
        from streamfit.live.notices import Log
        from streamfit.live.watch import watch
        from streamfit.views.feed import display
        from streamfit.views.phrases import summary_text

        log = Log(_write_error)
        log.start()
        stack.callback(log.close)
        feed = watch(*sources, **options, log=log, start=False)
        signals.send_to(feed)
        _tune_process()
        as_json, is_quiet = feed.serving.json, feed.serving.quiet
        stack.enter_context(feed)
        for url in feed.urls:
            log(f"listening on {url}")
        if is_quiet and not as_json:
            for _ in feed:
                pass
        else:
            with display(as_json) as show:
                for snapshot in feed:
                    show(_eventful(snapshot) if is_quiet else snapshot)
        last = feed.latest()
        if as_json or is_quiet or not sys.stdout.isatty():
            log(summary_text(last))
    if not feed.was_stopped and not any(series.fit.status == "ok" for series in last.series):
        hint = ". Old lines have no time of arrival: name an x with -x" if last.totals.untimed else ""
        raise DataError(f"the feed ended with no line fitted{hint}")


def _eventful(snapshot: "Snapshot") -> "Snapshot":
    names = dict.fromkeys(event.series for event in snapshot.events if event.series is not None)
    return replace(snapshot, series=list(filter(None, map(snapshot.find, names))))


class _Signals:
    """The first asks for the last report. One that comes over a second later will not wait for it."""

    def __init__(self, stack: ExitStack) -> None:
        self._first = 0.0
        self._feed: Watch | None = None
        self._done = threading.Event()
        stack.callback(self._done.set)
        for number in system.stop_signals():
            stack.callback(signal.signal, number, signal.signal(number, self._handle))

    def send_to(self, feed: "Watch") -> None:
        self._feed = feed
        if self._first:
            feed.stop()
        threading.Thread(target=self._end_if_blocked, args=[feed], name="streamfit-end", daemon=True).start()

    def _handle(self, number: int, _: object) -> None:
        self._first = self._first or time.monotonic()
        if time.monotonic() - self._first > 1:
            system.end_by(number)
        if self._feed:
            self._feed.stop()

    def _end_if_blocked(self, feed: "Watch") -> None:
        """Once all is saved only printing is left. If that uses no processor time, nobody is reading it."""
        while True:
            is_printing, used = self._first and feed.outcome, time.process_time()
            if self._done.wait(BLOCKED_SECONDS if is_printing else 0.5):
                return
            if is_printing and time.process_time() - used < BLOCKED_SECONDS / 100:
                os._exit(int(feed.outcome == "failed"))


def _write_error(message: str) -> None:
    sys.stderr.write(f"{message}\n")
    sys.stderr.flush()


def _tune_process() -> None:
    # A report makes dozens of objects for each series, and none in a cycle.
    gc.set_threshold(200_000)
    # After each read the loop has to win the interpreter back from whichever thread is writing a report.
    sys.setswitchinterval(0.0002)
    system.allow_open_files(MAX_CONNECTIONS + 256)
