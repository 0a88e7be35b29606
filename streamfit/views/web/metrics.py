"""A snapshot in Prometheus' text format. What is undefined is left out, since a 0 would be believed."""

import math
import re
from collections.abc import Callable, Iterable, Iterator

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamfit.inference.snapshot import BEYOND, OK, SOON, Series, Snapshot
from streamfit.views.web.finding import short_status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def _slope(field: str) -> Callable[[Series], float]:
    return lambda series: getattr(series.fit.slope_term, field) if series.fit.has_slope else math.nan


ALERT_LEVELS: dict[str | None, float] = {OK: 0, SOON: 1, BEYOND: 2}
GAUGES: dict[str, tuple[str, Callable[[Series], float]]] = {
    "slope": ("The slope; per second where x is a date or Unix time.", _slope("estimate")),
    "slope_low": ("The lower end of the slope's confidence interval.", _slope("low")),
    "slope_high": ("The upper end of the slope's confidence interval.", _slope("high")),
    "intercept": ("The line at x = 0; for a time, at the Unix epoch.", lambda s: s.fit.intercept),
    "value": ("The line at the present.", lambda s: s.value),
    "last": ("The newest reading, as it came.", lambda s: s.last),
    "alert": ("0 for ok, 1 for soon and 2 for past.", lambda s: ALERT_LEVELS.get(s.alert, math.nan)),
    "r2": ("The coefficient of determination.", lambda s: s.fit.r2),
    "residual_std": ("The standard deviation of the residuals.", lambda s: s.fit.residual_std),
    "fit_rows": ("Readings now in the fit.", lambda s: s.fit.n),
    "last_seen_timestamp_seconds": ("When the last reading arrived.", lambda s: s.last_seen),
    "threshold_remaining_seconds": (
        "Time until the line reaches a limit; 0 once it is past.",
        lambda s: s.remaining if s.is_time else math.nan,
    ),
    "threshold_remaining_x": (
        "Distance to a limit along an x that is not a time; 0 once it is past.",
        lambda s: math.nan if s.is_time else s.remaining,
    ),
}
COUNTERS = {
    "rows": "Readings received, whatever became of them.",
    "missing": "Readings without a value.",
    "bad": "Readings that could not be used.",
    "late": "Readings too old for the window.",
    "untimed": "Readings with no known time.",
    "outliers": "Readings kept out of the fit as spikes or outliers.",
    "repeated": "Readings that the series had already.",
    "unpaired": "Readings that found no partner.",
}
# Prometheus keeps the first two for histograms and summaries; the others are this module's own.
RESERVED_LABELS = ("le", "quantile", "status", "term")


def metrics(snapshot: Snapshot) -> bytes:
    return generate_latest(_Families(snapshot))


def label_names(columns: Iterable[str], reserved: Iterable[str] = RESERVED_LABELS) -> list[str]:
    """Distinct names in the snake case that Prometheus asks for."""
    names: list[str] = []
    for column in columns:
        name = (
            "_".join(re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", column).lower())) or "group"
        )
        while name[0].isdigit() or name in reserved or name in names:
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
        yield GaugeMetricFamily(
            "streamfit_sources_lost", "Sources that cannot be reached.", len(snapshot.lost)
        )
        if snapshot.series:
            yield from self._of_each_series()

    def _of_each_series(self) -> Iterator[Metric]:
        labelled = list(_labelled(self._snapshot))
        for name, (text, read) in GAUGES.items():
            samples = ((labels, read(series)) for labels, series in labelled)
            yield _filled(GaugeMetricFamily(f"streamfit_{name}", text), samples)
        for name, text in COUNTERS.items():
            samples = ((labels, getattr(series.counts, name)) for labels, series in labelled)
            yield _filled(CounterMetricFamily(f"streamfit_{name}", text), samples)
        yield _filled(
            CounterMetricFamily("streamfit_steps", "How often the fit has started afresh."),
            ((labels, series.steps) for labels, series in labelled),
        )
        yield _filled(
            GaugeMetricFamily("streamfit_status", "1 for the present status."),
            ((labels | {"status": short_status(series.status)}, 1) for labels, series in labelled),
        )
        yield _filled(
            GaugeMetricFamily("streamfit_coefficient", "With several x, of each."),
            (
                (labels | {"term": term.name}, term.estimate)
                for labels, series in labelled
                if not series.fit.has_slope
                for term in series.fit.terms[1:]
            ),
        )


def _labelled(snapshot: Snapshot) -> Iterator[tuple[dict[str, str], Series]]:
    """Series of one feed may be grouped by different columns, and a column has one label throughout."""
    everyone = list(snapshot.series)
    columns = list(dict.fromkeys(column for series in everyone for column in series.group))
    has_fields = any(series.field for series in everyone)
    reserved = RESERVED_LABELS + ("field",) * has_fields
    names = dict(zip(columns, label_names(columns, reserved), strict=True))
    for series in everyone:
        labels = {names[column]: value for column, value in series.group.items()}
        yield labels | {"field": series.field or series.y} if has_fields else labels, series


def _filled(family: Metric, samples: Iterable[tuple[dict[str, str], float]]) -> Metric:
    name = family.name + "_total" * (family.type == "counter")
    for labels, value in samples:
        if math.isfinite(value):
            family.add_sample(name, labels, value)
    return family
