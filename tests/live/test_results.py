import math
import random

import numpy as np
import pytest
import statsmodels.api as sm

import streamfit


def lines(points):
    return "".join(",".join(map(str, point)) + "\n" for point in points)


def noisy(line, n, seed=1):
    rng = random.Random(seed)
    return [(t, line(t) + rng.gauss(0, 1)) for t in range(n)]


def test_the_rate_and_its_interval_agree_with_statsmodels(fed):
    points = noisy(lambda t: 500 - t / 10, 200)
    x, y = np.array(points).T
    peer = sm.OLS(y, sm.add_constant(x)).fit()
    (series,) = fed(lines(points), per="hour", below=100).series
    assert [series.rate, series.low, series.high] == pytest.approx(
        3600 * np.r_[peer.params[1], peer.conf_int()[1]]
    )
    assert series.value == pytest.approx(peer.params @ [1, series.now])
    outlook = series.forecast
    assert outlook.status == "reaches"
    assert outlook.low < 4000 < outlook.high
    assert outlook.x == pytest.approx((100 - peer.params[0]) / peer.params[1])
    assert outlook.remaining == pytest.approx(outlook.x - series.now)


@pytest.mark.parametrize(
    ("line", "options", "status"),
    [
        (lambda t: 150 - t, {}, "already past"),
        (lambda t: 50 + t, {}, "moving away"),
        (lambda t: 150 - t, {"window": 20}, "already past"),
        (lambda t: max(20, 150 - 2 * t), {"window": 20}, "already past"),
        (lambda t: 150 + t, {}, "moving away"),
        (lambda t: 50 - t, {}, "already past"),
        (lambda t: 150, {}, "no clear trend"),
        (lambda t: 20, {}, "already past"),
    ],
)
def test_no_date_unless_the_line_is_heading_there(fed, line, options, status):
    outlook = fed(lines(noisy(line, 200)), below=100, **options).series[0].forecast
    assert outlook.status == status
    assert math.isnan(outlook.x)


def test_a_silent_sensor_is_stale_and_then_recovers(running):
    watch = running(listen="tcp://:0", window="0.3s", above=9)
    link = watch.connect()
    link.send(b"0,0\n0.1,1\n0.2,2\n")
    (series,) = watch.when(lambda now: now.series and now.series[0].status == "stale").series
    assert series.to_dict()["slope"] is series.to_dict()["rate"] is series.forecast is None
    link.send(b"0.3,3\n")
    assert watch.counts(rows=4).totals.late == 0


def test_a_window_by_arrival_empties_by_the_clock(running):
    watch = running(listen="tcp://:0", window="0.2s")
    link = watch.connect()
    link.send(b"5\n")
    assert watch.when(lambda now: now.series and now.series[0].status == "stale").series[0].fit.n == 0
    link.send(b"6\n")
    assert watch.when(lambda now: now.series[0].fit.n == 1).series[0].fit.ranges[1] == (6, 6)


def test_a_sensor_silent_for_40_minutes_of_the_feeds_time_is_stale(fed):
    points = [(name, t, t) for t in range(0, 3000, 30) for name in "ab" if name == "b" or t < 600]
    silent, busy = fed(lines(points), by=1, window="4min").series
    assert (silent.status, busy.status) == ("stale", "ok")
    assert math.isnan(silent.fit.slope)


def test_sensors_with_unrelated_clocks_do_not_make_each_other_stale(fed):
    points = [(name, start + t, t) for t in range(0, 600, 30) for name, start in (("a", 0), ("b", 10**9))]
    assert [series.status for series in fed(lines(points), by=1, window="4min").series] == ["ok", "ok"]


def test_one_bad_clock_is_counted_and_dropped(fed):
    (series,) = fed(
        lines((t, 2 * t if t < 99 else 0) for t in (1, 2, 10**9, 3, 4, 5, 6)), window="1min"
    ).series
    assert (series.fit.n, series.fit.slope, series.counts.late, series.status) == (6, 2, 1, "ok")


@pytest.mark.parametrize("options", [{}, {"window": 500}, {"window": "1h"}])
def test_an_outlier_is_reported_and_kept_out(running, exact_slope, options):
    points = noisy(lambda t: t / 2, 100)
    points[60] = (60, 85.0)
    watch = running(listen="tcp://:0", outliers=5, limit=100, keep_recent=True, **options)
    watch.connect().send(lines(points).encode())
    snapshots = list(watch.watch)
    (event,) = (event for snapshot in snapshots for event in snapshot.events)
    assert (event.kind, event.x, event.y, event.expected) == ("outlier", 60, 85, pytest.approx(30, abs=1))
    (series,) = snapshots[-1].series
    assert (series.fit.n, series.counts.outliers) == (99, 1)
    assert series.fit.slope == exact_slope(points[:60] + points[61:])
    recent = watch.watch.recent(series.name)
    assert (list(recent.outlier_x), list(recent.x)) == ([60], [*range(60), *range(61, 100)])


@pytest.mark.parametrize("options", [{}, {"window": "1h"}, {"half_life": 10**18}])
def test_a_refill_starts_the_series_afresh(fed, exact_slope, options):
    points = noisy(lambda t: 200 - t if t < 50 else 900 - 2 * t, 100)
    (series,) = fed(lines(points), outliers=5, **options).series
    assert (series.fit.n, series.fit.slope) == (50, exact_slope(points[50:]))
    assert sum("level change" in line for line in fed.log) == 1


@pytest.mark.parametrize(
    "points",
    [
        [(1_767_225_600 + t / 10, 0.1 * t + 1 / 3) for t in range(500)],
        [(t, 21.5 if t % 40 < 39 else 21.6) for t in range(500)],
        noisy(lambda t: 0, 500),
    ],
    ids=["no noise", "a flickering last digit", "noise"],
)
def test_ordinary_readings_are_no_outliers(fed, points):
    assert fed(lines(points), outliers=5).totals.outliers == 0


def test_deming(fed):
    fit = fed(lines(enumerate([2, 4, 5, 4, 5], 1)), method="deming", window=5).series[0].fit
    assert fit.slope == pytest.approx(0.720759, abs=1e-6)


def test_several_x_and_weights(fed):
    points = [(a, b, 1 + 2 * a - b, 1 + a) for a in range(3) for b in range(3)]
    (series,) = fed("a,b,y,w\n" + lines(points), x=["a", "b"], y="y", weight="w").series
    assert [term.estimate for term in series.fit.terms] == pytest.approx([1, 2, -1])
    assert series.to_dict()["rate"] is None


def test_reports_come_while_the_feed_is_silent_and_leaving_the_loop_closes_all(running):
    watch = streamfit.watch(listen="tcp://:0", every=0.01)
    for count, snapshot in enumerate(watch):
        assert [series.status for series in snapshot.series] == ["warming up"]
        if count == 2:
            break
    assert watch.latest().final
    assert running(listen=watch.urls).watch.urls == watch.urls


@pytest.mark.parametrize(
    "options",
    [
        {"every": 0},
        {"every": "soon"},
        {"window": 5, "half_life": 5},
        {"outliers": 0},
        {"below": math.nan},
        {"below": 1, "x": ["a", "b"]},
        {"per": "fortnight"},
        {"threshold": 1},
        {"below": 2, "above": 1},
        {"within": "1h"},
        {"sheet": "a"},
        {"raw": True, "outliers": 5},
        {"x": "C(a)"},
        {"where": "a >"},
        {"series": [{"match": "a", "colour": 1}]},
        {"series": [{"match": "a", "window": "soon"}]},
        {"series": [{"below": 1}]},
        {"method": "york"},
        {"error_ratio": 2},
        {"limit": 0},
        {"format": "parquet"},
        {"timezone": "Mars/Olympus"},
        {"colour": "red"},
    ],
)
def test_a_wrong_call_is_refused_at_once(options):
    with pytest.raises(streamfit.UsageError):
        streamfit.watch(listen="tcp://:0", **options)
