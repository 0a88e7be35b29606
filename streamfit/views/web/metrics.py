"""A snapshot in Prometheus' text format. What is undefined is left out, since a 0 would be believed."""

import math
import re
from collections.abc import Callable, Iterable, Iterator

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamfit.inference.forecast import PAST
from streamfit.inference.snapshot import Series, Snapshot
from streamfit.views.web.board import short_status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def _slope(field: str) -> Callable[[Series], float]:
    return lambda series: getattr(series.fit.terms[-1], field) if series.fit.is_line else math.nan


def _remaining(series: Series) -> float:
    if not series.forecast:
        return math.nan
    return 0.0 if series.forecast.status == PAST else series.forecast.remaining


GAUGES: dict[str, tuple[str, Callable[[Series], float]]] = {
    "slope": ("The slope; per second where x is a time.", _slope("estimate")),
    "slope_low": ("The lower end of the slope's confidence interval.", _slope("low")),
    "slope_high": ("The upper end of the slope's confidence interval.", _slope("high")),
    "intercept": ("The line at x = 0; for a time, at the Unix epoch.", lambda s: s.fit.intercept),
    "value": ("The line at the present.", lambda s: s.value),
    "r2": ("The coefficient of determination.", lambda s: s.fit.r2),
    "residual_std": ("The standard deviation of the residuals.", lambda s: s.fit.residual_std),
    "fit_rows": ("Readings now in the fit.", lambda s: s.fit.n),
    "last_seen_timestamp_seconds": ("When the last reading arrived.", lambda s: s.last_seen),
    "threshold_remaining_seconds": (
        "Time until the line reaches the threshold; 0 once it is past.",
        lambda s: _remaining(s) if s.is_time else math.nan,
    ),
    "threshold_remaining_x": (
        "Distance to the threshold along an x that is not a time; 0 once it is past.",
        lambda s: math.nan if s.is_time else _remaining(s),
    ),
}
COUNTERS = {
    "rows": "Readings received, whatever became of them.",
    "missing": "Readings without a value.",
    "bad": "Readings that could not be used.",
    "late": "Readings too old for the window.",
    "untimed": "Readings with no known time.",
    "outliers": "Readings kept out of the fit as outliers.",
}
# Prometheus keeps the first two for histograms and summaries; the others are this module's own.
RESERVED_LABELS = ("le", "quantile", "status", "term")


def metrics(snapshot: Snapshot) -> bytes:
    return generate_latest(_Families(snapshot))


def label_names(columns: Iterable[str]) -> list[str]:
    """Distinct names in the snake case that Prometheus asks for."""
    names: list[str] = []
    for column in columns:
        name = (
            "_".join(re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", column).lower())) or "group"
        )
        while name[0].isdigit() or name in RESERVED_LABELS or name in names:
            name = f"group_{name}"
        names.append(name)
    return names


class _Families(Collector):
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def collect(self) -> Iterator[Metric]:
        snapshot = self._snapshot
        yield GaugeMetricFamily("streamfit_series", "Series being fitted.", len(snapshot.series))
        yield GaugeMetricFamily("streamfit_connections", "Open connections of senders.", snapshot.connections)
        yield GaugeMetricFamily("streamfit_report_timestamp_seconds", "When this was so.", snapshot.time)
        yield CounterMetricFamily(
            "streamfit_feed_bad", "All bad lines, with those that belong to no series.", snapshot.totals.bad
        )
        yield CounterMetricFamily(
            "streamfit_feed_messages", "Lines that were no readings.", snapshot.messages
        )
        if snapshot.series:
            yield from self._of_each_series()

    def _of_each_series(self) -> Iterator[Metric]:
        names = label_names(self._snapshot.series[0].group)
        labelled = [(list(series.group.values()), series) for series in self._snapshot.series]
        for name, (text, read) in GAUGES.items():
            gauge = GaugeMetricFamily(f"streamfit_{name}", text, labels=names)
            for labels, series in labelled:
                if math.isfinite(value := read(series)):
                    gauge.add_metric(labels, value)
            yield gauge
        for name, text in COUNTERS.items():
            counter = CounterMetricFamily(f"streamfit_{name}", text, labels=names)
            for labels, series in labelled:
                counter.add_metric(labels, getattr(series.counts, name))
            yield counter

        status = GaugeMetricFamily("streamfit_status", "1 for the present status.", labels=[*names, "status"])
        terms = GaugeMetricFamily(
            "streamfit_coefficient", "With several x, of each.", labels=[*names, "term"]
        )
        for labels, series in labelled:
            status.add_metric([*labels, short_status(series)], 1)
            for term in () if series.fit.is_line else series.fit.terms[1:]:
                if math.isfinite(term.estimate):
                    terms.add_metric([*labels, term.name], term.estimate)
        yield from (status, terms)
