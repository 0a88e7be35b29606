import math

import numpy as np
import pytest

import streamfit
from streamfit.models.rolling import model_for
from tests.oracle import close, exact_line


@pytest.mark.parametrize(
    ("window", "half_life"), [(10, None), ("7s", None), (None, None), (None, 5), (None, "4s")]
)
def test_each_row_equals_the_model_fed_that_far(window, half_life):
    rng = np.random.default_rng(0)
    x, y, w = (
        (1.7e12 + np.cumsum(rng.integers(1, 2000, 150))).astype("M8[ms]"),
        rng.normal(size=150),
        rng.uniform(1, 3, 150),
    )
    y[40] = math.nan
    x[40] = x[39]
    result = streamfit.rolling(x, y, window, half_life=half_life, w=w, stats=True)
    model = model_for(window, half_life)
    for i in range(150):
        residual = y[i] - model.predict(x[i])
        model.update(x[i], y[i], w[i])
        fit = model.fit(se="classical")
        expected = fit.slope, fit.intercept, fit.r2, fit.terms[1].stderr, fit.terms[0].stderr, residual
        assert [column[i] for column in result] == pytest.approx(expected, rel=1e-12, abs=0, nan_ok=True)


@pytest.mark.parametrize("window", [100, 5000, "10s"])
def test_threads_agree_with_exact_fractions_across_their_seams(window):
    rng = np.random.default_rng(1)
    x, y = 1.7e9 + 0.125 * np.arange(300_000), rng.normal(size=300_000)
    y[149_990:149_995] = math.nan
    result = streamfit.rolling(x, y, window)
    assert result.r2 is None
    for i in (131_072, 149_999, 150_000, 150_001, 299_999):
        rows = np.flatnonzero(~np.isnan(y[: i + 1]))
        rows = rows[x[rows] > x[i] - 10] if window == "10s" else rows[-window:]
        assert (result.slope[i], result.intercept[i]) == close(exact_line(x[rows], y[rows]))


def test_every_gap_is_followed_at_once():
    slopes = streamfit.rolling([0, 1, 100, 101], [0, 1, 0, 5], "10s").slope
    np.testing.assert_array_equal(slopes, [math.nan, 1, math.nan, 5])


@pytest.mark.parametrize("row", [10, 150_000, 200_000])
def test_time_running_backwards_is_refused(row):
    t = np.arange(300_000.0)
    t[row:] -= 100
    with pytest.raises(streamfit.DataError, match=f"row {row}: time runs backwards"):
        streamfit.rolling(t, t, "10s")


@pytest.mark.parametrize("gap", [0, 60_000])
def test_a_half_life_across_threads_equals_one_model_fed_every_row(gap):
    rng = np.random.default_rng(5)
    x, y = 1.7e9 + np.arange(200_000) / 10, rng.normal(size=200_000)
    y[100_000 - gap : 100_000] = np.nan
    y[99_000 - gap] = 1e100
    lines, model, done = streamfit.rolling(x, y, half_life=8, stats=True), streamfit.Decay(8), 0
    for row in (99_999 - gap, 100_000, 100_001, 100_500, 199_999):
        model.update_many(x[done : row + 1], y[done : row + 1])
        done = row + 1
        assert lines.slope[row] == pytest.approx(model.slope, rel=1e-13)
        assert lines.slope_stderr[row] == pytest.approx(model.fit().terms[1].stderr, rel=1e-10)


@pytest.mark.parametrize(
    "span", [{"window": "10s"}, {"window": "1s"}, {"window": "2h"}, {"half_life": 1}, {"half_life": 30}]
)
def test_the_loops_for_whole_arrays_equal_the_row_by_row_fit(span):
    rng = np.random.default_rng(2)
    steps = rng.choice([0, 125, 250, 1000, 20_000], 140_000, p=[0.1, 0.6, 0.2, 0.099, 0.001])
    x, y = (1.7e12 + np.cumsum(steps)).astype("M8[ms]"), 1e6 + rng.normal(size=len(steps))
    y[5000], y[7000:7500] = 1e90, 3.0
    quick, plain = streamfit.rolling(x, y, **span), streamfit.rolling(x, y, w=1.0, **span)
    # A half-life's weights are rounded otherwise, which shows where the slope is near zero.
    noise = 1e-13 * np.nanmedian(np.abs(plain.slope)) * ("half_life" in span)
    np.testing.assert_allclose(quick.slope, plain.slope, rtol=1e-10 if noise else 4e-16, atol=noise)
    np.testing.assert_allclose(
        quick.intercept, plain.intercept, rtol=1e-10 if noise else 4e-16, atol=noise * 2e9
    )


@pytest.mark.parametrize(
    "span", [{"window": 12}, {"window": "12s"}, {"half_life": 6}, {"half_life": "6s"}, {}]
)
def test_several_x_equal_the_model_fed_that_far(span):
    rng = np.random.default_rng(3)
    x, y, t = rng.normal([0, 1e6, 5], size=(60, 3)), rng.normal(size=60), np.arange(60.0)
    result = streamfit.rolling(x, y, t=t, stats=True, **span)
    model = model_for(span.get("window"), span.get("half_life"), features=3)
    assert np.isnan(result.slope[:3]).all()
    for i in range(60):
        residual = y[i] - model.predict(x[i])
        model.update(x[i], y[i], t=t[i])
        if i > 3:
            fit = model.fit(se="classical")
            expected = [term.estimate for term in fit.terms] + [term.stderr for term in fit.terms]
            found = [
                result.intercept[i],
                *result.slope[i],
                result.intercept_stderr[i],
                *result.slope_stderr[i],
            ]
            assert [*found, result.r2[i], result.residual[i]] == pytest.approx([*expected, fit.r2, residual])
    assert list(result.to_pandas())[:4] == ["slope_x1", "slope_x2", "slope_x3", "intercept"]


@pytest.mark.parametrize("stats", [False, True])
@pytest.mark.parametrize(
    ("span", "last"),
    [({"window": 5}, 102), ({"window": "5s"}, 102), ({"half_life": 5}, 104), ({"half_life": "5s"}, 104)],
)
def test_no_old_slope_is_carried_through_missing_rows(span, last, stats):
    x = np.arange(300.0)
    y = np.where((x >= 100) & (x < 200), np.nan, x * x)
    slopes = streamfit.rolling(x, y, stats=stats, **span).slope
    assert np.flatnonzero(np.isnan(slopes[:200])).tolist() == [0, *range(last + 1, 200)]
    if span == {"window": "5s"}:
        assert slopes[99:103].tolist() == [194, 195, 196, 197]


@pytest.mark.parametrize("span", [{"window": 10}, {"window": "10s"}, {"half_life": 3}, {}])
def test_min_rows(span):
    x = np.arange(400.0)
    assert np.flatnonzero(np.isnan(streamfit.rolling(x, x, min_rows=7, **span).slope)).tolist() == [*range(6)]


def test_arrays_in_groups():
    slopes = streamfit.rolling([0, 0, 1, 1], [0, 0, 2, 3], 2, by=["a", "b", "a", "b"]).slope
    np.testing.assert_array_equal(slopes, [math.nan, math.nan, 2, 3])
