import math
from datetime import datetime, timedelta

import numpy as np
import pytest

from streamfit import Accumulator, Decay, StreamfitError, Window
from tests.oracle import close, exact_line


@pytest.mark.parametrize("spike", [1e8, 1e37])
def test_a_spike_leaves_no_trace(spike):
    window = Window(20)
    for i in range(100):
        x = i % 4 - 1.0
        window.update(spike if i == 0 else x, 2 * x + 3)
        assert i < 20 or (window.slope, window.intercept) == (2, 3)


@pytest.mark.parametrize("size", [2, 3, 10, 37])
def test_every_window_is_exact(size):
    rng = np.random.default_rng(size)
    x = 1_700_000_000 * 10**9 + np.cumsum(rng.integers(1, 10**8, 200))
    y, w = rng.normal(size=200), 10 ** rng.uniform(-9, 9, 200)
    y[50] = 1e37
    window = Window(size)
    for i in range(200):
        window.update(x[i], y[i], w[i])
        rows = slice(max(0, i + 1 - size), i + 1)
        if i and rng.random() < 0.7:
            assert (window.slope, window.intercept) == close(exact_line(x[rows], y[rows], w[rows]))


def test_a_long_run_equals_a_fresh_fit():
    window, rng = Window(1000), np.random.default_rng(0)
    y = rng.normal(size=1_000_000)
    for lap in range(100):
        x = 1.7e9 + 0.1 * np.arange(lap * len(y), (lap + 1) * len(y))
        window.update_many(x, y)
        assert math.isfinite(window.slope)
    assert (window.slope, window.intercept) == close(exact_line(x[-1000:], y[-1000:]))


@pytest.mark.parametrize("seed", range(5))
def test_late_rows_count_while_inside_the_window(seed):
    rng = np.random.default_rng(seed)
    window, kept, now, late = Window("30s"), [], -math.inf, 0
    for i in range(300):
        t = float(i - (rng.integers(45) if i > 50 and i % 3 == 0 else 0))
        y = rng.normal()
        window.update(t, y)
        now = max(now, t)
        late += t <= now - 30
        kept = [row for row in [*kept, (t, y)] if row[0] > now - 30]
        assert (window.n, window.late) == (len(kept), late)
        assert i == 0 or window.slope == close(exact_line(*zip(*kept, strict=True))[0])


def test_a_silent_sensor_empties_the_window():
    window, start = Window("4min"), datetime(2026, 3, 1)
    for second in range(0, 240, 10):
        window.update(start + timedelta(seconds=second), second)
    window.advance(start + timedelta(minutes=6))
    assert (window.n, window.slope) == (11, 1)
    window.advance(start + timedelta(minutes=44))
    assert window.n == 0 and math.isnan(window.slope)


@pytest.fixture(params=[Window, Decay])
def timed(request):
    return request.param("10s")


@pytest.mark.parametrize("wild", [1e9, -1e9])
def test_one_bad_clock(timed, wild):
    for t in (1, 2, wild, 3, 4):
        timed.update(t, 2 * t if t != wild else 0)
    assert (timed.n, timed.late, timed.slope) == (4, 1, 2)


@pytest.mark.parametrize("start", [1e6, -1e6])
def test_a_real_gap_or_reset_is_followed_with_all_its_rows(timed, start):
    timed.update_many([1, 2, 3], [9, 9, 9])
    t, y = start + np.arange(6), np.array([0, 5, 1, 7, 2, 3])
    timed.update_many(t, y)
    w = 2 ** (np.arange(6) / 10) if isinstance(timed, Decay) else None
    assert (timed.late, timed.slope) == (0, close(exact_line(t, y, w)[0], 1e-14))


def test_a_wild_time_among_held_rows_is_not_followed():
    window = Window("10s")
    window.update_many([1, 2, 500, 501, 1e9, 502], [0, 0, 500, 501, 0, 502])
    assert (window.n, window.late, window.slope) == (3, 1, 1)


def test_time_may_be_apart_from_x_and_in_another_unit():
    window = Window(timedelta(seconds=2), time_unit="ms")
    window.update_many([5, 1, 2], [0, 3, 6], t=1.7e12 + np.array([0, 1000, 2000]))
    assert (window.n, window.slope) == (2, 3)


def test_large_times_need_their_unit(timed):
    for call in (lambda: timed.update(1.7e12, 1), lambda: timed.update_many([1.7e12], [1])):
        with pytest.raises(StreamfitError, match="time_unit"):
            call()


@pytest.mark.parametrize(
    ("span", "seconds"), [("1h30min", 5400), ("15 Minutes", 900), ("250ms", 0.25), ("2d", 172800)]
)
def test_spellings_of_durations(span, seconds):
    assert Window(span).span == seconds * 1e9


@pytest.mark.parametrize("span", [0, -1, 2.5, "", "1M", "soon", "5 parsecs", math.nan, math.inf, None])
def test_wrong_spans(span):
    with pytest.raises(StreamfitError):
        Window(span)


def test_half_life_in_time():
    decay = Decay("5s")
    decay.update_many([0, 5, 15], [1, 0, 0])
    fit = decay.fit()
    residuals = np.array([1, 0, 0]) - fit.predict([0, 5, 15])
    assert (decay.slope, decay.n, decay.sum_w) == (-13 / 345, 3, 1 + 1 / 4 + 1 / 8)
    assert fit.mse == close(np.average(residuals**2, weights=[1, 2, 8]), 1e-14)


def test_decay_stays_accurate_far_from_where_it_began():
    x = np.r_[np.arange(100.0), 1e15 + np.arange(600.0)]
    y = np.sin(np.arange(700))
    decay = Decay(1)
    decay.update_many(x, y)
    assert decay.slope == close(exact_line(x, y, 2.0 ** np.arange(-699, 1))[0])


def test_no_wind_up():
    decay, rng = Decay(20), np.random.default_rng(0)
    decay.update_many(np.arange(50), np.arange(50))
    for _ in range(1000):
        decay.update_many(np.full(1000, 7.0), rng.normal(size=1000))
        assert not math.isinf(decay.slope) and not math.isinf(decay.fit().terms[1].stderr)
    decay.update_many(np.arange(2000), 5 - 3.0 * np.arange(2000))
    assert (decay.slope, decay.n) == (close(-3), 1_002_050)


@pytest.mark.parametrize("half_life", [5, 50])
def test_decay_intervals_cover_the_truth(half_life):
    rng, x = np.random.default_rng(1), np.arange(8.0 * half_life)
    hits = np.zeros(3)
    for _ in range(2000):
        decay = Decay(half_life)
        decay.update_many(x, 1 + 2 * x + rng.normal(size=len(x)))
        fit, truth = decay.fit(), 1 + 2 * len(x)
        intervals = [
            (fit.terms[1].low, fit.terms[1].high),
            fit.interval(len(x), "mean"),
            fit.interval(len(x)),
        ]
        hits += [
            low < value < high
            for (low, high), value in zip(intervals, (2, truth, truth + rng.normal()), strict=True)
        ]
    assert all(0.93 <= share <= 0.97 for share in hits / 2000), hits


def test_a_window_solves_like_an_accumulator():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=50), rng.normal(size=50)
    window, fresh = Window(30, degree=3), Accumulator(degree=3)
    window.update_many(x, y)
    fresh.update_many(x[20:], y[20:])
    assert window.fit(ridge=2).covariance == close(fresh.fit(ridge=2).covariance, 1e-14)


@pytest.mark.parametrize("disorder", ["reversed", "shuffled", "lagging"])
def test_a_window_of_rows_far_out_of_order_is_right_after_each(disorder):
    rng, n = np.random.default_rng(0), 6000
    t, y = np.arange(float(n)), rng.normal(size=n)
    arrival = {
        "reversed": t // 1000 * 2000 - t,
        "shuffled": t + rng.uniform(0, 1400, n),
        "lagging": t + 900 * (t % 2),
    }[disorder]
    t, window = t[np.argsort(arrival)], Window("2500s")
    for row in range(n):
        window.update(t[row], y[row])
        slope = window.slope
        if row % 97 == 5:
            inside = t[: row + 1] > t[: row + 1].max() - 2500
            assert window.n == inside.sum()
            assert slope == pytest.approx(
                np.polyfit(t[: row + 1][inside], y[: row + 1][inside], 1)[0], rel=1e-8
            )
            assert window.copy().fit().terms[1].stderr == pytest.approx(
                window.fit().terms[1].stderr, rel=1e-9
            )
    window.advance(1e6)
    assert window.n == 0
