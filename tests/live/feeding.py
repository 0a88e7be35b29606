"""Drives the series without sources or threads, so that tests decide how lines are cut into turns."""

import time

from streamfit.live.payloads import Payloads
from streamfit.live.report import Reporter
from streamfit.live.settings import Settings
from streamfit.live.tracker import Tracker
from streamfit.options.base import share_out
from streamfit.options.reading import Reading
from streamfit.options.solving import Solving
from streamfit.options.watching import Watching
from streamfit.sources.live.hub import Channel

T = 1_772_359_200  # 2026-03-01T10:00:00Z


class Feed:
    def __init__(self, **options):
        request, solving, watching = share_out(options | {"skip_bad": True}, Reading, Solving, Watching)
        self.settings, self.log = Settings(**vars(watching), request=request, solving=solving), []
        self.tracker = Tracker(self.settings)
        self.payloads = Payloads(self.settings, self.tracker, self.log.append)
        self.reporter = Reporter(self.tracker, self.log.append)
        self.channels, self.events = {}, []

    def send(self, lines, topic="", ago=0.0):
        """`lines` are text, or rows of values. `ago` is how long since they arrived."""
        if not isinstance(lines, str):
            lines = "".join(",".join(map(str, row)) + "\n" for row in lines)
        channel = self.channels.setdefault(topic, Channel(topic or "feed", topic=topic))
        for step in self.payloads.steps([(channel, lines.encode(), False)], [], time.time() - ago, None):
            self.tracker.commit(step)
        return self

    def report(self, final=False):
        snapshot = self.reporter.snapshot(final)
        self.events += snapshot.events
        return snapshot

    @property
    def series(self):
        (one,) = self.report().series
        return one

    @property
    def named(self):
        return {one.name: one for one in self.report().series}

    def kinds(self):
        self.report()
        return [event.title for event in self.events]
