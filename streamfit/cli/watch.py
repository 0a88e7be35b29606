"""`streamfit watch`."""

import gc
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import click

from streamfit.cli import options as o
from streamfit.errors import DataError
from streamfit.limits import MAX_CONNECTIONS
from streamfit.options.reading import Reading
from streamfit.options.solving import Solving
from streamfit.options.watching import Watching


@click.command(
    "watch",
    epilog=o.examples(
        "streamfit watch tank.csv -y level --by tank --window 6h --per hour --threshold 100",
        "streamfit watch --listen tcp://:9000 --json --state feed.state",
        "streamfit watch 'mqtt://broker/home/+/temperature' --half-life 10min --http 8000",
        "streamfit watch 'serial:///dev/ttyUSB0?baud=9600' -y temp --outliers 5",
    ),
)
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@o.flags(Watching)
@click.option("--http", metavar="[HOST:]PORT", help="Serve a dashboard, /metrics and /api/fits.")
@o.flags(Solving, without=["intercept", "ridge"])
@o.as_json
@o.flags(Reading)
def command(sources: tuple[str, ...], http: str | None, as_json: bool, **options: Any) -> None:
    """Fit live feeds as they arrive.

    SOURCE is - (standard input, the default), a file to follow, tcp://HOST:PORT, unix:///PATH,
    mqtt://HOST:PORT/TOPIC, mqtts://... or serial:///DEVICE?baud=9600. Without -x, x is the payload's own
    time, else the first of two columns, else the time of arrival. --by also takes topic and peer.

    The MQTT login comes from STREAMFIT_MQTT_USERNAME and STREAMFIT_MQTT_PASSWORD.
    """
    with ExitStack() as stack:
        signals = _Signals(stack)
        from streamfit.live.watch import watch
        from streamfit.views.feed import display
        from streamfit.views.phrases import summary_text

        feed = watch(*sources, **options, log=_tell, keep_recent=bool(http), start=False)
        signals.send_to(feed.stop)
        _tune_process()
        served = []
        if http:
            from streamfit.views.web import serve

            served.append(stack.enter_context(serve(http, feed.latest, feed.recent)))
        stack.enter_context(feed)
        for url in (*feed.urls, *served):
            _tell(f"listening on {url}")
        with display(as_json) as show:
            for snapshot in feed:
                show(snapshot)
    last = feed.latest()
    if as_json or not sys.stdout.isatty():
        _tell(summary_text(last))
    if not feed.was_stopped and not any(series.fit.status == "ok" for series in last.series):
        hint = ". Old lines have no time of arrival: name an x with -x" if last.totals.untimed else ""
        raise DataError(f"the feed ended with no line fitted{hint}")


class _Signals:
    """The first asks for the last report. One that comes over a second later will not wait for it."""

    def __init__(self, stack: ExitStack) -> None:
        self._first = 0.0
        self._stop: Callable[[], None] = lambda: None
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                stack.callback(signal.signal, number, signal.signal(number, self._handle))

    def send_to(self, stop: Callable[[], None]) -> None:
        self._stop = stop
        if self._first:
            stop()

    def _handle(self, number: int, _: object) -> None:
        self._first = self._first or time.monotonic()
        if time.monotonic() - self._first > 1:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        self._stop()


def _tell(message: str) -> None:
    with suppress(OSError):
        sys.stderr.write(f"{message}\n")
        sys.stderr.flush()


def _tune_process() -> None:
    import resource

    # A report makes dozens of objects for each series, and none in a cycle.
    gc.set_threshold(200_000)
    # After each read the loop has to win the interpreter back from whichever thread is writing a report.
    sys.setswitchinterval(0.0002)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_CONNECTIONS + 256
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
