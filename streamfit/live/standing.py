"""How a set of like series stands at one moment, worked out for all at once."""

import math
from typing import Any

import numpy as np

from streamfit.batch import Column
from streamfit.inference.figures import Figures
from streamfit.inference.forecast import (
    OUTLOOKS,
    REACHES,
    TOO_FEW,
    Outlook,
    Trend,
    alerts_of,
    outlook_of,
)
from streamfit.inference.season import periods
from streamfit.inference.terms import critical_t
from streamfit.live.settings import Profile
from streamfit.live.tracker import COUNTS, Tracker
from streamfit.models.record_table import Solved
from streamfit.time import SECOND, SECONDS_PER

PAUSES_OF_SILENCE = 5
SHORTEST_SILENCE, SILENCE_EARLY, SILENCE_AT_FIRST = 2.0, 60.0, 3600.0
"""In seconds: the least that makes a series stale, and the same while it has shown one pause, or none."""
FEW_READINGS = 6
_NEEDED = (
    "last",
    "newest",
    "last_seen",
    "unit",
    "steps",
    "held",
    "waiting",
    "turns",
    "is_ramp",
    "side",
    "announced",
)


def silence_of(tracker: Tracker, entries: Any, now: float) -> Any:
    """In seconds. Where the others' time has run on without a series, as in a recording, that counts too."""
    silence = np.where(entries["last_seen"] > 0, np.maximum(now - entries["last_seen"], 0), 0)
    if tracker.last < 0:
        return silence
    latest = tracker.entries[tracker.last]
    behind = np.minimum(tracker.progress - entries["progress"], latest["t"] - entries["t"])
    has_clock = (
        (entries["unit"] > 0) & (entries["last_seen"] > 0) & (entries["gap"] > 0) & (latest["unit"] > 0)
    )
    return np.maximum(silence, behind * has_clock)


class Standing:
    """Nothing here refers to what the tracker goes on changing."""

    def __init__(self, tracker: Tracker, codes: Any, profile: Profile, solved: Solved, now: float) -> None:
        entries, catalogue = tracker.entries[codes], tracker.catalogue
        self.codes, self.profile, self.solved = codes, profile, solved
        self.noted = noted = {name: entries[name].copy() for name in _NEEDED}
        self.counts = tracker.counts(codes)
        places = codes.tolist()
        self.keys = list(map(catalogue.keys.__getitem__, places))
        self.names = list(map(catalogue.names.__getitem__, places))
        self.fields = list(map(catalogue.fields.__getitem__, places))
        self._by, self._y, self._bad = catalogue.by, tracker.y_name(("",)), tracker.bad
        noted["waiting"] += noted["held"] * (noted["unit"] > 0)
        if tracker.pairing.waiting:
            unpaired = [len(tracker.pairing.waiting.get(code, ())) for code in codes.tolist()]
            noted["waiting"] += unpaired
            self.counts[COUNTS.index("rows")] += unpaired
        with np.errstate(all="ignore"):
            self._find_silence(tracker, entries, now)
            self._find_trend()

    def _find_silence(self, tracker: Tracker, entries: Any, now: float) -> None:
        profile, noted = self.profile, self.noted
        silence = silence_of(tracker, entries, now)
        by_feed = silence > np.maximum(now - noted["last_seen"], 0)
        # A recording that is played fast has shorter pauses than its clock says.
        own = np.where(noted["unit"] > 0, entries["gap"], 0)
        is_live = (entries["steady"] >= 4) & ~by_feed
        pause = np.where(is_live, entries["pause"], np.maximum(entries["pause"], own))
        self.pause = np.where(own > 0, own, pause)
        span = profile.window_seconds or math.inf
        patience = np.maximum(PAUSES_OF_SILENCE * pause, min(SHORTEST_SILENCE, span))
        has_no_clock = (own == 0) | (entries["by_arrival"] > 0)
        is_unknown = (pause < 0.01) & has_no_clock & (entries["arrivals"] < 16) & ~is_live
        patience = np.maximum(patience, min(SILENCE_EARLY, span) * (has_no_clock & (entries["arrivals"] < 3)))
        patience[is_unknown] = min(SILENCE_AT_FIRST, span)
        self.is_stale = silence >= (profile.stale_after or patience)
        # The rows before a long silence are out of the window, though no row has yet pushed them out.
        self.is_empty = self.is_stale & (silence >= span)
        passed = np.where(self.is_stale | (noted["unit"] == 0), 0, silence / noted["unit"])
        if self.solved.like.times[0]:
            noted["unit"] = np.ones(len(passed))
        self.now = np.where(np.isnan(entries["newest"]), math.nan, entries["x"] + passed)

    def _find_trend(self) -> None:
        profile, noted, subject = self.profile, self.noted, self.solved.subject
        rows = self.solved.figures
        if subject.method != "ols":
            rows = np.array([self.solved.fit(row).figures.row() for row in range(len(rows))])
        figures = Figures.of(rows.T, subject)
        self.n = figures.n * ~self.is_empty
        self.is_fitted = ~np.isnan(figures.estimates).any(axis=0) & ~self.is_empty
        has_slope = np.where(self.is_fitted & (subject.is_line or bool(profile.season)), 1, math.nan)
        unit = np.where(noted["unit"] > 0, noted["unit"], 1)
        slope = figures.estimates[1] * has_slope
        # Degrees of freedom are rounded for the test of an alert, since each distinct one costs a quantile.
        dof = np.where(
            figures.dof > 30, np.floor(2 ** (np.floor(16 * np.log2(figures.dof)) / 16)), figures.dof
        )
        blur = critical_t(np.nan_to_num(np.round(dof, 1), nan=1), profile.solving.level) * figures.stderrs[1]
        value = figures.centre_y + slope * (self.now - figures.centre_x)
        self.per = np.where(noted["unit"] > 0, SECONDS_PER[profile.solving.per or "second"], 1)
        self.is_young = (noted["steps"] > 0) & (figures.n < FEW_READINGS)
        self.covers_cycle = np.ones(len(slope), bool)
        if profile.season:
            first, last = figures.ranges[0]
            self.covers_cycle = (last - first) * unit >= periods(subject.spec.names)[1]
            self.is_young |= ~self.covers_cycle
        trend = Trend(
            value,
            slope / unit,
            blur * has_slope / unit,
            figures.n,
            self.is_young,
            noted["newest"],
            noted["held"] > 0,
            noted["side"],
        )
        outlook = outlook_of(trend, profile)
        self._crossings: dict[int, Any] = {}
        if profile.season:
            trend = self._add_season(trend, outlook, unit)
        self.alerts = alerts_of(trend, outlook, profile, self.per, noted["announced"], self.is_stale)
        is_shown = ~self.is_stale | (noted["side"] != 0)
        self.outlook = outlook._replace(status=outlook.status * is_shown)
        self.value, self.rate = trend.value, slope / unit * self.per
        self._figures, self._scale = rows, has_slope * self.per / unit
        reaches = self.outlook.status == OUTLOOKS.index(REACHES)
        self.remaining = np.where(noted["side"] != 0, 0, np.where(reaches, outlook.remaining, math.nan))
        self.is_slow = (profile.window_seconds > 0) & (2 * self.pause >= profile.window_seconds)

    def _add_season(self, trend: Trend, outlook: Outlook, unit: Any) -> Trend:
        """A limit is reached when the peaks reach it, whether or not there is a trend."""
        blur, is_clock = trend.blur.copy(), self.solved.like.times[0]
        for row in np.flatnonzero(self.is_fitted).tolist():
            fit, now = self.solved.fit(row), self.now[row]
            at = Column(np.array([now * (SECOND if is_clock else 1)]), None, is_clock)
            trend.value[row] = fit.predict(at)[0]
            if trend.side[row] or trend.is_young[row]:
                continue
            limits = [limit for limit in (self.profile.below, self.profile.above) if limit is not None]
            found = [(fit.solve(limit, after=now), limit) for limit in limits]
            for crossing, limit in sorted(one for one in found if math.isfinite(one[0].high))[:1]:
                self._crossings[row], outlook.status[row] = crossing, OUTLOOKS.index(REACHES)
                outlook.limit[row], outlook.remaining[row] = limit, (crossing.x - now) * unit[row]
                blur[row] = min(blur[row], abs(trend.slope[row]) / 3)
            if row not in self._crossings and outlook.status[row] == OUTLOOKS.index(REACHES):
                outlook.status[row] = OUTLOOKS.index(TOO_FEW)
        return trend._replace(blur=blur)
