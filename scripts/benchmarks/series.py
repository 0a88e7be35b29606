"""A report of `watch` on very many series, each of which has a new reading and a limit."""

import math
import os
import time
from contextlib import redirect_stdout

import numpy as np

from benchmarks.harness import Figure, case
from streamfit.live.payloads import Payloads
from streamfit.live.report import Reporter
from streamfit.live.settings import Settings
from streamfit.live.tracker import Tracker
from streamfit.options.reading import Reading
from streamfit.sources.live.hub import Channel
from streamfit.views.feed import write


@case
def report(bench):
    """Each series has a full window of 30 readings."""
    count, noise = bench.rows(100_000), np.random.default_rng(1)
    settings = Settings(window="30min", below=0, within=3600, request=Reading(by=("1",), skip_bad=True))
    tracker, channel = Tracker(settings), Channel("feed")
    payloads, reporter = Payloads(settings, tracker, len), Reporter(tracker, len)
    making = writing = math.inf
    for minute in range(31 + bench.runs):
        levels = noise.normal(500 - minute, 1, count).tolist()
        lines = b"".join(b"s%d,%d,%.2f\n" % (k, 1767225600 + 60 * minute, y) for k, y in enumerate(levels))
        for step in payloads.steps([(channel, lines, False)], [], time.time(), None):
            tracker.apply(step)
        if minute >= 30:
            start = time.perf_counter()
            snapshot = reporter.snapshot()
            made = time.perf_counter()
            with open(os.devnull, "w", encoding="ascii") as out, redirect_stdout(out):
                write(snapshot, as_json=True)
            making, writing = min(making, made - start), min(writing, time.perf_counter() - made)
    assert abs(60 * snapshot.column("rate").mean() + 1) < 0.01
    yield Figure(f"watch, a report on {count:,} changed series with limits", making, "s", 1)
    yield Figure("watch, writing that report as JSON", writing, "s")
