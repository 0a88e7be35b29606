import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn import linear_model
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from streamfit.sklearn import LinearRegression


@pytest.fixture
def data():
    rng = np.random.default_rng(1)
    X = rng.normal(10, 2, (500, 4))
    return X, 3 + X @ [1, -2, 0.5, 0] + rng.normal(size=500), rng.uniform(0.1, 3, 500)


@parametrize_with_checks([LinearRegression(), LinearRegression(fit_intercept=False)])
def test_passes_every_check_of_scikit_learn(estimator, check):
    check(estimator)


def test_checks_the_names_of_columns():
    check_dataframe_column_names_consistency("LinearRegression", LinearRegression())


@pytest.mark.parametrize("intercept", [True, False])
def test_agrees_with_statsmodels(data, intercept):
    X, y, w = data
    model = LinearRegression(fit_intercept=intercept).fit(X, y, sample_weight=w)
    expected = sm.WLS(y, sm.add_constant(X) if intercept else X, w).fit()
    assert model.coef_ == pytest.approx(expected.params[intercept:], rel=1e-10)
    assert model.intercept_ == pytest.approx(expected.params[0] if intercept else 0)
    assert model.predict(X) == pytest.approx(expected.fittedvalues, abs=1e-11)
    assert [term.stderr for term in model.summary().terms] == pytest.approx(expected.bse, rel=1e-10)
    assert model.rank_ == 4


@pytest.mark.parametrize("size", [1, 7, 499])
def test_chunks_equal_one_fit(data, size):
    X, y, w = data
    w[:7] = 0
    whole, model = LinearRegression().fit(X, y, w), LinearRegression()
    for start in range(0, len(y), size):
        model.partial_fit(*(values[start : start + size] for values in (X, y, w)))
    assert model.coef_.tolist() == whole.coef_.tolist()
    assert model.intercept_ == whole.intercept_
    assert model.predict(X).tolist() == whole.predict(X).tolist()


def test_fit_forgets_and_a_refused_chunk_changes_nothing(data):
    X, y, w = data
    model = LinearRegression().fit(X[:, :2], -y).fit(X, y)
    before = pickle.dumps(model)
    for arguments in ((X, y, -w), (X[:, :2], y), (X * np.nan, y), (X, y, w[:5])):
        with pytest.raises(ValueError):
            model.partial_fit(*arguments)
    assert pickle.dumps(model) == before == pickle.dumps(LinearRegression().fit(X, y))
    assert b"_kernel" not in before
    assert b"streamfit.models" not in before


def test_a_failed_first_fit_leaves_it_unfitted(data):
    X, y, w = data
    model = LinearRegression()
    for weights in (-w, 0 * w):
        with pytest.raises(ValueError, match="weight"):
            model.fit(X, y, weights)
        with pytest.raises(NotFittedError):
            model.predict(X)


def test_far_from_zero_predictions_keep_their_digits():
    steps = np.arange(100.0)
    model = LinearRegression().fit((1.8e15 + 3 * steps)[:, None], steps)
    assert model.coef_[0] == 1 / 3
    assert model.predict([[1.8e15 + 1]])[0] == pytest.approx(1 / 3, rel=1e-15)


def test_dependent_features_get_zero():
    frame = pd.DataFrame({"a": [1, 2, 4, 5], "twice": [2, 4, 8, 10], "fixed": 7})
    model = LinearRegression().fit(frame, [3, 5, 9, 11])
    assert (model.coef_.tolist(), model.intercept_, model.rank_) == ([2, 0, 0], 1, 1)
    assert "twice, fixed cannot be estimated" in model.summary().status
    assert (
        LinearRegression().fit(frame[["fixed"]], [3, 5, 7, 9]).predict(frame[["fixed"]]).tolist() == [6] * 4
    )


def test_scores_like_scikit_learn_in_a_pipeline(data):
    X, y, _ = data
    ours, theirs = (
        cross_val_score(make_pipeline(PolynomialFeatures(2), model), X, y)
        for model in (LinearRegression(), linear_model.LinearRegression())
    )
    assert ours == pytest.approx(theirs, rel=1e-8)
