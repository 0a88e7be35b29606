"""Steps, spikes, clocks and limits, with default options."""

import csv
import random
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

import streamfit
from tests.live.feeding import Feed, T

MODELS = [{}, {"window": 500}, {"window": "12h"}, {"half_life": "6h"}]
every_model = pytest.mark.parametrize("model", MODELS, ids=str)


def tank(level, count, pause=60, noise=1.5, seed=1, start=T):
    """`level` is a function of the reading's number."""
    rng = random.Random(seed)
    return [(start + pause * i, round(level(i) + rng.gauss(0, noise), 2)) for i in range(count)]


def draining(i):
    return 500 - i / 3


@every_model
@pytest.mark.parametrize(
    "level",
    [
        lambda i: draining(i) + 400 * (i >= 200),
        lambda i: draining(i) - 300 * (i >= 200),
        lambda i: draining(i) + 20 * np.clip(i - 180, 0, 20),
        lambda i: draining(i) + 150 * np.clip(i - 197, 0, 3),
        lambda i: draining(i) + 4 * np.clip(i - 100, 0, 100),
    ],
    ids=["refill", "burst", "pump", "short pump", "slow pump"],
)
def test_a_step_is_one_event_and_the_fit_is_of_what_follows(model, level):
    points = tank(level, 260)
    feed = Feed(per="hour", **model).send(points[:210])
    assert feed.series.low < -20 < feed.series.high
    assert feed.series.fit.n <= 11
    series = feed.send(points[210:]).series
    assert (feed.kinds(), series.steps) == (["step"], 1)
    assert series.rate == pytest.approx(-20, abs=2)


def test_a_counter_that_wraps_keeps_its_exact_rate():
    feed = Feed(per="minute").send([(T + 60 * i, (60000 + 700 * i) % 65536) for i in range(300)])
    assert (feed.series.rate, feed.kinds()) == (700, ["step"] * 4)


def test_a_forecast_on_few_readings_says_so():
    series = Feed(below=100).send(tank(lambda i: 900 - 9 * i + 2000 * (i >= 50), 54)).series
    assert (series.forecast.status, series.note) == (
        "too few readings",
        "rests on 4 readings since it started afresh",
    )


@every_model
@pytest.mark.parametrize("places", [[0], [1], [3], [7], [60], [60, 61], [60, 62], [0, 60, 98]], ids=str)
def test_spikes_are_counted_and_kept_out(model, places, exact_slope):
    points = tank(draining, 100)
    feed = Feed(below=100, **model).send([(t, -127 if i in places else y) for i, (t, y) in enumerate(points)])
    kept = [point for i, point in enumerate(points) if i not in places]
    assert (feed.series.fit.n, feed.series.counts.outliers) == (len(kept), len(places))
    assert (feed.kinds(), feed.series.alert) == (["spike"] * len(places), "ok")
    assert "half_life" in model or feed.series.fit.slope == exact_slope(kept)


@pytest.mark.parametrize(
    "points",
    [
        tank(lambda i: 20, 20_000),
        [(T + i, 21.5 + 0.0625 * (i // 300)) for i in range(2000)],
        [(T + 3600 * i, 100 - i // 40) for i in range(2000)],
        tank(lambda i: 20 + 8 * np.sin(i / 229), 5000, noise=0.05),
        tank(lambda i: -20 + abs(i % 40 - 20) / 5, 2000, noise=0.05),
        tank(lambda i: 1.002**i, 3000, noise=0.01),
    ],
    ids=["noise", "coarse sensor", "battery", "a day's cycle", "a compressor", "growth"],
)
@pytest.mark.parametrize("model", [{}, {"window": "1h"}], ids=str)
def test_ordinary_series_are_left_alone(points, model):
    assert Feed(**model).send(points).kinds() == []


def test_a_cycle_of_slow_rises_and_quick_falls_is_no_run_of_steps():
    points = tank(lambda i: -20 + min(i % 42 / 18, (42 - i % 42) / 3), 3000, noise=0.05)
    assert len(Feed(window="6h").send(points).kinds()) <= 1


def weather(real):
    import pyarrow.parquet as pq

    buoy = pq.read_table(real / "ndbc_stdmet.parquet").to_pandas().reset_index().sort_values("timestamp")
    for name in ("ATMP", "WTMP", "PRES"):
        known = buoy.dropna(subset=name)
        yield list(zip(known["timestamp"].to_numpy("M8[s]").astype(int), known[name], strict=True))
    with open(real / "nab_machine_temperature_system_failure.csv", encoding="utf-8") as file:
        rows = list(csv.reader(file))[1:]
    yield [(datetime.fromisoformat(t).replace(tzinfo=UTC).timestamp(), y) for t, y in rows]


def test_real_weather_has_at_most_an_event_in_a_thousand_readings(reference):
    for points in weather(reference / "real"):
        for model in ({}, {"window": 36}, {"window": "24h"}, {"window": "6h", "outliers": 5}):
            assert len(Feed(**model).send(points).kinds()) <= len(points) / 1000


def test_raw_equals_fit(tmp_path):
    points = [*tank(lambda i: draining(i) + 400 * (i > 50), 100), (5, 85), *tank(draining, 9)]
    (tmp_path / "log").write_text("".join(f"{t},{y}\n" for t, y in points), encoding="utf-8")
    feed, whole = Feed(raw=True).send(points), streamfit.fit(tmp_path / "log")
    assert (feed.series.fit.n, feed.series.fit.slope, feed.kinds()) == (110, whole.slope, [])


@every_model
@pytest.mark.parametrize("first", [0, 500_000])
def test_a_reboot_starts_afresh_and_its_first_glitch_is_left_out(model, first, exact_slope):
    after = tank(lambda i: 30 + i / 50, 60, noise=0.1, start=7)
    feed = Feed(time_unit="s", **model).send(
        [*tank(lambda i: 26 + i / 50, 200, noise=0.1, start=first), (2, 85), *after]
    )
    assert (feed.series.fit.n, feed.kinds()) == (60, ["clock", "spike"])
    assert "half_life" in model or feed.series.fit.slope == exact_slope(after)


@every_model
@pytest.mark.parametrize("place", [0, 2, 50])
@pytest.mark.parametrize(
    "stamps", [[0], [T + 86400], [4 * 10**9], [4 * 10**9] * 2, range(0, 1200, 60)], ids=str
)
def test_wild_stamps_cost_only_their_own_readings(model, place, stamps):
    points = tank(draining, 120)
    for i, stamp in enumerate(stamps, place):
        points[i] = stamp, points[i][1]
    feed = Feed(per="hour", **model).send(points)
    lost = place if place < 3 and len(stamps) > 3 else 0  # too few to be believed above the others
    assert feed.series.fit.n == 120 - len(stamps) - lost
    assert feed.series.rate == pytest.approx(-20, abs=1.5)
    assert set(feed.kinds()) == {"clock"}


@every_model
def test_a_time_of_day_passes_midnight(model):
    lines = "".join(f"{(1380 + i) // 60 % 24:02}:{i % 60:02}:00,{i}\n" for i in range(180))
    series = Feed(per="minute", **model).send(f"time,y\n{lines}").series
    assert (series.fit.n, series.rate) == (180, pytest.approx(1))


@every_model
@pytest.mark.parametrize("start", [0, T])
@pytest.mark.parametrize("spread", [2, 5, 20, 10**6, -1])
def test_readings_out_of_order_are_no_fault(model, start, spread):
    rng, points = random.Random(spread), tank(draining, 300, start=start)
    order = sorted(range(300), key=lambda i: i + rng.uniform(0, spread) if spread > 0 else -i)
    feed = Feed(time_unit="s", **model).send([points[i] for i in order])
    assert (feed.series.fit.n + feed.series.held, feed.kinds()) == (300, [])
    assert feed.series.last == points[-1][1]


@every_model
@pytest.mark.parametrize("again", [slice(None), slice(150, None), slice(197, None), slice(50, 120)], ids=str)
def test_replaying_history_adds_nothing(model, again):
    points = tank(lambda i: draining(i) + 400 * (i > 30), 230)
    once = Feed(**model).send(points).series
    series = Feed(**model).send(points[:200]).send(points[:200][again]).send(points[200:]).series
    assert (series.fit.n, series.fit.slope, series.steps) == (once.fit.n, pytest.approx(once.fit.slope), 1)
    assert series.counts.repeated == len(points[:200][again])


@pytest.mark.parametrize(
    "parts", [(slice(100), slice(150, None), slice(100, 150)), (slice(150, None), slice(150))]
)
def test_readings_that_come_late_are_no_replay(parts, exact_slope):
    points, feed = tank(draining, 200), Feed()
    for part in parts:
        feed.send(points[part])
    assert (feed.series.fit.n, feed.series.fit.slope, feed.kinds()) == (200, exact_slope(points), [])


def test_a_dated_clock_that_is_set_back_is_no_replay():
    points = [(t - 3600 * (i >= 150), y) for i, (t, y) in enumerate(tank(lambda i: i, 200, noise=0.3))]
    feed = Feed(per="minute").send(points)
    assert (feed.series.fit.n, feed.series.rate, feed.kinds()) == (50, pytest.approx(1, abs=0.02), ["clock"])


def test_an_outage_is_no_fault():
    points = tank(draining, 600)
    feed = Feed().send(points[:100] + points[500:])
    assert (feed.series.fit.n, feed.kinds()) == (200, [])


def test_how_lines_are_cut_into_turns_changes_nothing():
    points = tank(lambda i: draining(i % 700) + 90 * (i % 331 == 5), 3000)
    points[1000], points[2000:2010] = (0, 1), [(60 * i, y) for i, (_, y) in enumerate(points[2000:2010])]
    whole, parts = Feed(below=300).send(points), Feed(below=300)
    for start in range(0, 3000, 7):
        parts.send(points[start : start + 7])
    assert parts.kinds() == whole.kinds()
    assert (parts.series.counts, parts.series.fit.n) == (whole.series.counts, whole.series.fit.n)
    assert parts.series.fit.slope == pytest.approx(whole.series.fit.slope, rel=1e-14)


def alerts(points, every=1, **options):
    """Each in its turn."""
    feed = Feed(**options)
    for start in range(0, len(points), every):
        feed.send(points[start : start + every]).report()
    return [event.alert for event in feed.events if event.alert]


def test_a_tank_is_soon_then_past_then_ok():
    points = tank(lambda i: 200 - i / 3 + 500 * (i >= 340), 360)
    assert alerts(points, below=100, within="2h", window="6h") == ["soon", "past", "ok"]
    assert alerts([(t, -y) for t, y in points], above=-100, below=-2000) == ["past", "ok"]


@pytest.mark.parametrize("level", [97, 100, 101.5, 103])
def test_noise_at_the_limit_does_not_flap(level):
    assert len(alerts(tank(lambda i: level, 2000), every=5, below=100, within="1h", window="6h")) <= 2


def test_a_line_beyond_the_limit_is_not_past_while_the_readings_are_not():
    series = Feed(below=100, within="1h").send(tank(lambda i: 104 + 400 * 0.99**i, 500, noise=0.1)).series
    assert (series.value < 100, series.alert) == (True, "ok")


def test_a_limit_on_the_rate():
    points = tank(lambda i: -18 + np.clip(i - 200, 0, 100) / 15, 500, noise=0.1)
    assert alerts(points, every=2, rate_above=2, per="hour", window="30min") == ["past", "ok"]
    assert alerts(points, every=2, rate_below=-2, per="hour", window="30min") == []


@every_model
def test_a_dead_sensor_keeps_its_reading_and_alert_and_extrapolates_nothing(model):
    points = tank(lambda i: 130 - i / 3, 60)
    alive = Feed(below=100, within="2h", **model).send(points, ago=200).series
    dead = Feed(below=100, within="2h", **model).send(points, ago=400).series
    assert (alive.status, alive.now, alive.alert) == (
        "ok",
        pytest.approx(points[-1][0] + 200, abs=30),
        "soon",
    )
    assert (dead.status, dead.now, dead.last, dead.alert) == ("stale", *points[-1], "soon")
    assert (dead.forecast, dead.value) == (None, pytest.approx(110.3, abs=1.5))
    gone = Feed(below=200, **model).send(points, ago=10**6).series
    assert (gone.status, gone.alert, gone.last) == ("stale", "past", points[-1][1])


def test_stale_after_and_a_sensor_slower_than_its_window():
    points = tank(draining, 30, pause=7200)
    assert Feed(stale_after="1min").send(points, ago=70).series.status == "stale"
    series = Feed(window="1h").send(points, ago=4000).series
    assert series.status == "slower than its window"
    assert series.note == "readings come about every 2 h, so a window of 60 min holds too few"


def test_with_a_season_the_peaks_reach_the_limit():
    points = tank(lambda i: 50 + i / 24 + 10 * np.sin(i * np.pi / 12), 240, pause=3600, noise=0.1)
    series = Feed(season="day", per="day", above=75, within="7d", window="30d").send(points).series
    assert (series.rate, series.alert) == (pytest.approx(1, abs=0.01), "soon")
    assert series.forecast.remaining / 86400 == pytest.approx(5.25, abs=0.1)


def test_the_defaults_on_the_simulator(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(Path(__file__).parents[2] / "scripts"), *sys.path])
    from score_alerts import score

    found = dict(score(tanks=50, days=0.75, seed=3))
    assert min(found["times below the limit"], found["gradual crossings"]) >= 10
    assert found["missed alarms, after 5 readings"] == found["false alarms"] == 0
    assert found["crossings with no warning an hour before"] == 0
    assert found["false warnings"] <= 0.05 * found["warnings"]
    assert found["forecasts that hold the crossing"] >= 0.9 * found["forecasts"]
    assert found["rates whose interval holds the true one"] >= 0.9 * found["rates"]
    assert found["events: spike"] == pytest.approx(found["simulated: spike"], rel=0.05)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "water",
    [
        lambda i: 20 * min(i, 20),
        lambda i: 20 * np.clip(i - 12, 0, 20),
        lambda i: 80 * np.clip(i - 60, 0, 5),
        lambda i: 400 * (1 - np.exp(-max(i - 40, 0) / 6)),
        lambda i: 20 * np.clip(i - 60, 0, 20) + 300 * (i == 70),
    ],
    ids=["from the start", "early", "five readings", "a float valve", "with a spike"],
)
def test_the_rate_is_right_after_any_kind_of_filling(water, seed):
    series = Feed(per="hour").send(tank(lambda i: draining(i) + water(i), 160, seed=seed)).series
    assert (series.steps, series.rate) == (1, pytest.approx(-20, abs=2))


def test_a_sensor_that_sends_in_bursts_is_not_stale_between_them():
    points = [(T + 50 * (i // 6) + i % 6 / 8, 20) for i in range(30)]
    assert Feed().send(points, ago=60).series.status == "ok"


@pytest.mark.parametrize("options", [*MODELS, {"raw": True}, {"outliers": 3}, {"season": "day"}], ids=str)
def test_any_mix_of_faults_gives_the_same_however_it_is_cut(options):
    for seed in range(8):
        rng, t, y, points = random.Random(seed), T, 0, []
        for _ in range(600):
            t = rng.choice([0, T, t - 3600, t + 10**6, 4 * 10**9, 86000]) if rng.random() < 0.04 else t + 60
            y = rng.choice([0, 1e9, -y, y + 50]) if rng.random() < 0.06 else y + rng.randint(-1, 1)
            points.append(rng.choice(points) if points and rng.random() < 0.05 else (t, y))
        whole, parts = (Feed(time_unit="s", below=0, keep_recent=True, **options) for _ in range(2))
        whole.send(points[:1]).send(points[1:])
        for start in range(0, 600, 5):
            parts.send(points[start : start + 5])
        one, other = whole.series, parts.series
        assert (one.counts, one.steps, one.fit.n, one.alert) == (
            other.counts,
            other.steps,
            other.fit.n,
            other.alert,
        )
        left_out = one.counts.late + one.counts.outliers + one.counts.repeated + one.held
        assert one.fit.n + left_out <= one.counts.rows == 600
