import numpy as np
import pandas as pd
import pytest
from river import checks, datasets, time_series
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge

from streamfit import UsageError
from streamfit.river import LinearRegression


def errors(model, xs, ys):
    for row, y in zip(xs, ys, strict=True):
        yield y - model.predict_one(x := dict(enumerate(row)))
        model.learn_one(x, y)


@pytest.mark.parametrize(("data", "most"), [(datasets.AirlinePassengers(), 13), (datasets.WaterFlow(), 2)])
def test_a_forecaster_does_not_explode(data, most):
    model, misses = time_series.SNARIMAX(p=12, d=1, q=3, regressor=LinearRegression()), []
    for _, y in data:
        misses.append(abs(y - model.forecast(1)[0]))
        model.learn_one(y)
    assert np.mean(misses) < most


def test_few_rows_for_the_features_do_about_as_well_as_the_mean():
    xs, ys = (values[:30] for values in load_diabetes(return_X_y=True))
    guarded, plain = (np.abs([*errors(LinearRegression(l2=l2), xs, ys)]).mean() for l2 in ("auto", 0))
    assert guarded < 55 < 100 < plain


@pytest.mark.parametrize("settings", [{}, {"window": 80}, {"half_life": 60}], ids=str)
@pytest.mark.parametrize("features", [1, 5])
def test_a_well_determined_fit_is_exact_even_far_away(settings, features):
    rng = np.random.default_rng(0)
    xs = rng.normal(size=(300, features))
    xs[-1] = 1000
    ys = xs.sum(axis=1) + rng.normal(size=300)
    guarded, plain = ([*errors(LinearRegression(l2=l2, **settings), xs, ys)] for l2 in ("auto", 0))
    assert guarded[40:] == pytest.approx(plain[40:], abs=1e-11) and guarded[:10] != plain[:10]


@pytest.mark.parametrize("half_life", [None, 7])
def test_a_number_is_that_ridge_penalty(half_life):
    xs, ys = (values[:8] for values in load_diabetes(return_X_y=True))
    model = LinearRegression(l2=0.3, half_life=half_life)
    list(errors(model, xs[:5], ys[:5]))
    model.learn_many(pd.DataFrame(xs[5:]), ys[5:])
    expected = Ridge(0.3).fit(xs, ys, 0.5 ** (np.arange(8)[::-1] / (half_life or np.inf)))
    assert [*model.weights.values(), model.intercept] == pytest.approx([*expected.coef_, expected.intercept_])
    assert model.predict_many(pd.DataFrame(xs)).tolist() == pytest.approx(expected.predict(xs))
    assert model.summary().intercept == pytest.approx(model.intercept)


def test_a_ridge_passes_rivers_checks():
    checks.check_estimator(LinearRegression(l2=1.0))


@pytest.mark.parametrize("l2", [-1, "none", None, float("nan")])
def test_a_wrong_penalty_is_refused(l2):
    with pytest.raises(UsageError, match="l2"):
        LinearRegression(l2=l2)
