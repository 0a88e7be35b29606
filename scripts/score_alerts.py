"""Scores the defaults of `watch` on simulated tanks, whose true levels are known.

    python scripts/score_alerts.py --tanks 100 --days 7

The options are those of the README: --window 6h --per hour --below 100 --within 2h. It reports each minute.
"""

from collections import Counter
from datetime import UTC, datetime
from itertools import islice

import click
import numpy as np
from simulate import NOISE, steps

from streamfit.live.payloads import Payloads
from streamfit.live.report import Reporter
from streamfit.live.settings import Settings
from streamfit.live.tracker import Tracker
from streamfit.options.reading import Reading
from streamfit.options.solving import Solving
from streamfit.sources.live.hub import Channel

LIMIT, WITHIN = 100, 120
MARGIN = 3 * NOISE
"""Nearer to the limit than this, either alert is right."""
START = datetime(2026, 3, 1, tzinfo=UTC)


def reports(minutes, window):
    """The snapshot after each minute's readings."""
    request = Reading(y=("level",), by=("tank",), skip_bad=True)
    settings = Settings(
        window=window, below=LIMIT, within=60 * WITHIN, request=request, solving=Solving("hour")
    )
    tracker, channel = Tracker(settings), Channel("simulator")
    payloads, reporter = Payloads(settings, tracker, len), Reporter(tracker, len)
    channel.header = b"time,tank,level\n"
    for readings in minutes:
        lines = [
            f"{one.when:%Y-%m-%dT%H:%M:%SZ},{one.tank},{one.level}\n"
            for one in readings
            if one.level is not None
        ]
        for step in payloads.steps(
            [(channel, "".join(lines).encode(), False)], [], tracker.began + 1e6, None
        ):
            tracker.apply(step)
        yield reporter.snapshot()


def runs(flags):
    """The start and end of each stretch where they hold."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()


def score(tanks, days, seed, window="6h"):
    minutes = list(islice(steps(tanks, seed, START), round(1440 * days)))
    found, alerts, rates, forecasts = Counter(), [], [], []
    for minute, snapshot in enumerate(reports(minutes, window)):
        places = [snapshot.column("name").tolist().index(one.tank) for one in minutes[minute]]
        alerts.append(snapshot.column("alert")[places])
        rates.append(np.array([snapshot.column(name)[places] for name in ("low", "high")]))
        found.update(f"events: {event.title}" for event in snapshot.events)
        for tank, place in enumerate(places if minute % 20 == 0 else ()):
            if snapshot.column("remaining")[place] > 0:
                outlook = snapshot.series[place].forecast
                forecasts.append((minute, tank, outlook.low, outlook.high))
    alerts, rates = np.array(alerts), np.array(rates)
    for tank in range(tanks):
        readings = [readings[tank] for readings in minutes]
        found.update(f"simulated: {one.fault}" for one in readings if one.fault)
        found.update(score_alerts(readings, alerts[:, tank]))
        found.update(score_rates(readings, *rates[:, :, tank].T))
    for minute, tank, low, high in forecasts:
        now = minutes[minute][tank]
        if now.true_rate < 0 and now.true_level > LIMIT:
            crossing = START.timestamp() + 60 * minute + 3600 * (LIMIT - now.true_level) / now.true_rate
            found["forecasts"] += 1
            found["forecasts that hold the crossing"] += low <= crossing <= high
    found["readings"] = tanks * len(minutes)
    return found


def score_alerts(readings, alerts):
    found = Counter()
    level, rate = np.array([(one.true_level, one.true_rate) for one in readings]).T
    is_heard = np.array([one.level is not None and one.when.year > 1970 for one in readings])
    for start, end in runs(level < LIMIT - MARGIN):
        heard = start + np.flatnonzero(is_heard[start:end])
        if len(heard) >= 10:
            found["times below the limit"] += 1
            found["missed alarms, after 5 readings"] += "past" not in alerts[start : heard[4] + 1]
    for start, end in runs(alerts == "past"):
        found["alarms"] += 1
        found["false alarms"] += level[max(0, start - 5) : end].min() > LIMIT + MARGIN
    for start, end in runs(alerts == "soon"):
        recent = slice(max(0, start - 5), end)
        found["warnings"] += 1
        found["false warnings"] += (
            level[recent] + 1.5 * WITHIN / 60 * np.minimum(rate[recent], 0)
        ).min() > LIMIT + MARGIN
    for start, _ in runs(level < LIMIT):
        if start > 60 and readings[start].fault != "burst":
            found["gradual crossings"] += 1
            found["crossings with no warning an hour before"] += alerts[start - 60] == "ok"
    return found


def score_rates(readings, low, high):
    """Of reports at least 8 minutes after the true rate last changed, or the level jumped."""
    rate = np.array([one.true_rate for one in readings])
    changes = np.diff(rate, prepend=np.inf) != 0
    is_settled = (np.convolve(changes, np.ones(8))[: len(rate)] == 0) & np.isfinite(low)
    holds = (low <= rate) & (rate <= high)
    return Counter(
        {
            "rates": int(is_settled.sum()),
            "rates whose interval holds the true one": int(holds[is_settled].sum()),
        }
    )


@click.command(help=__doc__.replace("\n    python", "\n\b\npython"))
@click.option("--tanks", default=100, show_default=True)
@click.option("--days", default=7.0, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("--window", default="6h", show_default=True, help="Empty for none.")
def main(tanks, days, seed, window):
    for name, count in sorted(score(tanks, days, seed, window or None).items()):
        print(f"{count:>10,} {name}")


if __name__ == "__main__":
    main()
