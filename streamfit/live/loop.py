"""The turns of the live loop: read, fit, save, and a slice of the next report. All on one thread."""

import os
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from streamfit.inference.snapshot import ALERT, Snapshot
from streamfit.limits import MAX_EVENTS
from streamfit.live.notices import Notices
from streamfit.live.payloads import Payloads
from streamfit.live.report import Reporter
from streamfit.live.settings import Settings
from streamfit.live.store import Store
from streamfit.live.tracker import Tracker
from streamfit.sources import live
from streamfit.sources.live.hub import Hub, Source

POLL_SECONDS = 0.05
SHORTEST_SLICE = 0.002
DRAIN_SECONDS = 0.5


class Loop:
    def __init__(
        self, sources: Sequence[str], listen: Sequence[str], settings: Settings, log: Callable[[str], None]
    ) -> None:
        self._settings, self._log = settings, log
        self._cleanup = ExitStack()
        self.hub = Hub(Notices(log))
        self._cleanup.callback(self.hub.close)
        self._store: Store | None = None
        self.is_stopping = False
        self._names = sources, listen
        self._sources: list[Source] = []
        self._told_lost: tuple[str, ...] = ()
        self.tracker = Tracker(settings)
        # Apart, so that no run of spikes can keep an alert out of the log.
        alerts, others = Notices(log, burst=MAX_EVENTS), Notices(log)
        self._reporter = Reporter(
            self.tracker, lambda text: (alerts if text.startswith(ALERT) else others)(text)
        )
        self._of_payloads, self._complaint = Notices(log), ""
        self._payloads = Payloads(settings, self.tracker, self._of_payloads)

    def open(self, *more: Source) -> list[str]:
        """Resumes the state and starts the sources. Gives the listeners' URLs."""
        hub, (names, listen) = self.hub, self._names
        hub.excluded = self._settings.exclude
        self._sources = [live.source(name, hub) for name in dict.fromkeys(names)]
        self._sources += [*(live.listener(url, hub) for url in listen), *more]
        hub.identity, hub.rows_wanted = os.urandom(8).hex(), self._settings.limit
        if self._settings.state:
            hub.is_durable = True
            self._store = Store(self._settings.state, self.tracker, hub, self._log)
            self._cleanup.callback(self._store.close)
        for source in self._sources:
            self._cleanup.callback(source.close)
            source.start()
        return [source.url for source in self._sources if source.url]

    def report(self, final: bool = False) -> Snapshot:
        """All at once. Not while `run` is running."""
        snapshot = _advance(self._report(final), until=float("inf"))
        assert snapshot
        return snapshot

    def close(self) -> None:
        self._cleanup.close()

    def run(self, publish: Callable[[Snapshot], None], every: float, tells_losses: bool) -> None:
        """Until stopped, the limit is reached or every source has ended. The last snapshot is `final`.

        With `tells_losses`, a source that is lost or back brings a report at once.
        """
        due, effort = time.monotonic() + every, 0.0
        report: Generator[None, None, Snapshot] | None = None
        is_busy = True
        while not (self.is_stopping or self._is_done()):
            self.hub.turn(0 if is_busy or report else max(0, min(POLL_SECONDS, due - time.monotonic())))
            began = time.monotonic()
            is_busy = self._take_in()
            now = time.monotonic()
            if tells_losses and self._lost() != self._told_lost:
                due = min(due, now)
            if report is None and now >= due:
                report, effort = self._report(), 0.0
            if report is not None:
                # Reporting gets as long as taking in has just had, so that neither starves the other.
                snapshot = _advance(report, until=now + max(SHORTEST_SLICE, min(now - began, POLL_SECONDS)))
                effort += time.monotonic() - now
                if snapshot:
                    # Else a crash could take back an alert that has gone out.
                    if self._store and any(event.kind == ALERT for event in snapshot.events):
                        self._save(is_urgent=True)
                    publish(snapshot)
                    report, due = None, max(due + every, time.monotonic() + effort)
        self._drain()
        snapshot = None
        try:
            try:
                snapshot = self.report(final=True)  # before the last save, since it may change alerts
            finally:
                if self._store:
                    self._store.finish()
                    for source in self._sources:
                        source.saved()
            if not self.is_stopping:
                self._payloads.newcomers.insist()
        finally:
            self.close()  # whoever sees the last snapshot may reuse the state and the ports
            if snapshot:
                publish(snapshot)

    def _report(self, final: bool = False) -> Generator[None, None, Snapshot]:
        snapshot = yield from self._reporter.build(self.hub.connections, final)
        self._told_lost = self._lost()
        return replace(
            snapshot,
            lost=self._told_lost,
            complaint=self._complaint,
            is_saving=not (self._store and self._store.is_failing),
        )

    def _lost(self) -> tuple[str, ...]:
        return tuple(lost for source in self._sources if (lost := source.lost))

    def _is_done(self) -> bool:
        return self.hub.rows_wanted == 0 or all(source.ended for source in self._sources)

    def _drain(self) -> None:
        """What was sent before the signal counts, though a sender that never pauses cannot keep us."""
        deadline = time.monotonic() + DRAIN_SECONDS
        while not self._is_done() and time.monotonic() < deadline:
            was_ready = self.hub.turn(0.02)  # standard input comes through a thread
            if not (self._take_in() or was_ready):
                return

    def _take_in(self) -> bool:
        hub = self.hub
        is_busy = False
        for source in self._sources:
            is_busy |= source.poll()
        while hub.gaps:
            self._reporter.note_gap(hub.gaps.pop(0))
        if hub.pieces or hub.rejected:
            for step in self._payloads.steps(hub.pieces, hub.rejected, time.time(), hub.cut_at):
                self.tracker.apply(step)
                if self._store:
                    self._store.record(step)
                if len(step.bad) or (step.messages and not self.tracker.names):
                    self._complaint = self._of_payloads.last
                if hub.rows_wanted is not None:
                    hub.rows_wanted = max(0, hub.rows_wanted - step.rows)
            hub.pieces.clear()
            hub.rejected.clear()
        self._save(any(source.awaits_saving for source in self._sources))
        return is_busy

    def _save(self, is_urgent: bool) -> None:
        if self._store:
            for source in self._sources:
                source.mark()
            if not self._store.save(is_urgent):
                return
        self.hub.new_marks.clear()
        for source in self._sources:
            source.saved()


def _advance(report: Generator[None, None, Snapshot], until: float) -> Snapshot | None:
    try:
        while True:
            next(report)
            if time.monotonic() >= until:
                return None
    except StopIteration as done:
        snapshot: Snapshot = done.value
        return snapshot
