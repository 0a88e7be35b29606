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
    result = streamfit.rolling(x, y, window, half_life=half_life, w=w, stats=True)
    model = model_for(window, half_life)
    for i in range(150):
        residual = y[i] - model.predict(x[i])
        model.update(x[i], y[i], w[i])
        fit = model.fit()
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
    for row in (99_999, 100_000, 100_001, 100_500, 199_999):
        model.update_many(x[done : row + 1], y[done : row + 1])
        done = row + 1
        assert lines.slope[row] == pytest.approx(model.slope, rel=1e-13)
        assert lines.slope_stderr[row] == pytest.approx(model.fit().terms[1].stderr, rel=1e-10)
