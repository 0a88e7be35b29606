import copy
import math
import pickle
import random
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from river import checks, compose, datasets, evaluate, metrics, preprocessing

from streamfit import StreamfitError, UsageError, limits
from streamfit.river import LinearRegression

MEMORIES = pytest.mark.parametrize("settings", [{}, {"window": 40}, {"half_life": 25}], ids=str)
NOON = datetime(2026, 5, 1, 12, tzinfo=UTC)


def stream(size=120, keys="abcd", presence=1.0, seed=1):
    rng = random.Random(seed)
    for _ in range(size):
        x = {key: rng.gauss(3, 2) for key in rng.sample(keys, len(keys)) if rng.random() < presence}
        yield x, 5 + sum((keys.index(key) - 1.5) * value for key, value in x.items()) + rng.gauss(0, 1)


def trained(rows, **settings):
    model = LinearRegression(**settings)
    for row in rows:
        model.learn_one(*row)
    return model


def design(xs, keys):
    return np.array([[1.0, *(x.get(key, 0.0) for key in keys)] for x in xs])


def reference_fit(rows, keys, window=None, half_life=None):
    rows = rows[-window:] if window else rows
    w = np.array([row[2] if len(row) > 2 else 1.0 for row in rows], float)
    w *= 0.5 ** (np.arange(len(rows))[::-1] / (half_life or math.inf))
    return sm.WLS([row[1] for row in rows], design([row[0] for row in rows], keys), w).fit()


@MEMORIES
def test_passes_every_check_of_river(settings):
    model = LinearRegression(**settings)
    assert not model._unit_test_skips()
    names = {check.__name__ for check in checks.yield_checks(model)}
    assert {"check_learn_many_matches_learn_one", "check_predict_many_matches_predict_one"} <= names
    random.seed(0)
    checks.check_estimator(model)


@MEMORIES
def test_every_prediction_is_that_of_a_fresh_fit(settings):
    """Features come and go, and one arrives late and sorts first. The run outlasts a cached factor."""
    rng = random.Random(2)
    rows = [*stream(60, "bcd", 0.8), *stream(1), *stream(400, "abcd", 0.8, seed=2)]
    rows = [(x, y, rng.uniform(0.5, 2)) for x, y in rows]
    model = trained(rows[:20], l2=0, **settings)
    for index, (x, y, w) in enumerate(rows[20:], 20):
        keys = "bcd" if index <= 60 else "abcd"
        expected = reference_fit(rows[:index], keys, **settings)
        assert model.predict_one(x) == pytest.approx(expected.predict(design([x], keys))[0], abs=1e-10)
        model.learn_one(x, y, w)
    expected = reference_fit(rows, "abcd", **settings).params
    assert list(model.weights) == list("abcd")
    assert [model.intercept, *model.weights.values()] == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("settings", [{}, {"half_life": 100}], ids=str)
@pytest.mark.parametrize("features", [2, 3, 4, 5, 45])
def test_any_mix_of_predicting_and_learning_keeps_every_digit(settings, features):
    """The factor that follows row by row against one made afresh, with a dependent and a constant column."""
    rng = random.Random(features)
    rows = [(x | {0.5: 2 * x[0], 1.5: 7}, y) for x, y in stream(250, list(range(features)))]
    model = LinearRegression(l2=0, **settings)
    for x, y in rows:
        for asked in rng.choice([[], [x], [x], [rows[0][0]], [x, rows[0][0]], [rows[0][0], x]]):
            assert model.predict_one(asked) == pytest.approx(
                copy.copy(model).predict_one(asked), rel=1e-15, abs=0
            )
        model.learn_one(x, y, rng.choice([1.0, 0.3, 50.0]))
    assert model.weights == pytest.approx(copy.copy(model).weights, rel=1e-15, abs=0)


def test_longley_row_by_row_has_the_exact_coefficients():
    data = sm.datasets.longley.load_pandas()
    model = LinearRegression()
    for x, y in zip(data.exog.to_dict("records"), data.endog, strict=True):
        model.predict_one(x)
        model.learn_one(x, y)
    table = np.array([[Fraction(value) for value in (1, *row)] for row in data.exog.join(data.endog).values])
    system = table[:, :-1].T @ table
    for j in range(7):
        pivot = system[j] / system[j, j]
        system = system - np.outer(system[:, j], pivot)
        system[j] = pivot
    found = [model.intercept, *(model.weights[name] for name in data.exog)]
    assert found == pytest.approx([float(value) for value in system[:, -1]], rel=1e-15, abs=0)


def test_interval_agrees_with_statsmodels():
    rows, x = list(stream()), {"a": 9.0, "c": -1.0}
    expected = reference_fit(rows, "abcd").get_prediction(design([x], "abcd")).conf_int(obs=True, alpha=0.1)
    assert trained(rows).predict_interval_one(x, level=0.9) == pytest.approx(tuple(expected[0]), rel=1e-11)


def test_interval_is_unbounded_until_there_is_a_residual():
    model = LinearRegression()
    for a in (1, 2, 3):
        assert model.predict_interval_one({"a": 1}) == (-math.inf, math.inf)
        model.learn_one({"a": a}, a * a)
    assert all(map(math.isfinite, model.predict_interval_one({"a": 1})))


@MEMORIES
@pytest.mark.parametrize("x", [{}, {"a": 1}, {"a": 1, "b": 2}])
def test_predicts_zero_and_then_the_mean(settings, x):
    model = LinearRegression(**settings)
    assert model.predict_one(x) == 0.0
    assert (model.weights, model.intercept) == ({}, 0.0)
    model.learn_one(x, 4)
    model.learn_one(x, 6)
    prediction = model.predict_one({"a": 7, "new": "anything"})
    assert type(prediction) is float
    assert prediction == pytest.approx(5.0138625 if "half_life" in settings else 5)
    assert model.weights == dict.fromkeys(x, 0.0)


def test_dependent_features_do_not_depend_on_the_order_of_arrival():
    rows = [({"b": v, "a": 2 * v, 3: 1.0, ("t", 1): v}, 1 + 4 * v) for v in (1.0, 2.0, 5.0)]
    flipped = [(dict(reversed(x.items())), y) for x, y in rows]
    expected = {3: 0.0, "a": 2.0, "b": 0.0, ("t", 1): 0.0}
    assert trained(rows).weights == trained(flipped).weights == expected


@MEMORIES
@pytest.mark.parametrize("gap", [None, math.nan, math.inf, pd.NA])
def test_rows_with_a_gap_are_counted_and_left_out(settings, gap):
    model = trained(stream(), **settings)
    before = model.weights
    model.learn_one({"a": gap}, 1.0)
    model.learn_one({"new": gap}, 1.0)
    model.learn_one({"a": 1.0}, gap)
    assert model.weights == before
    assert model.summary().missing == 3


def test_a_gap_in_a_prediction_is_the_mean_of_that_feature():
    rows = list(stream())
    model, mean = trained(rows), np.mean([x["a"] for x, _ in rows])
    expected = model.predict_one({"a": mean, "b": 1})
    assert model.predict_one({"a": None, "b": 1}) == pytest.approx(expected)
    assert model.predict_many(pd.DataFrame({"a": [math.nan], "b": [1]}))[0] == pytest.approx(expected)
    assert math.isfinite(model.predict_one({"a": -1.7e308, "d": 1.7e308}))


@MEMORIES
@pytest.mark.parametrize(
    ("row", "message"),
    [
        (({"a": "red"}, 1), "feature 'a'.*'red'"),
        (({"new": 1, "colour": "red"}, 1), "feature 'colour'"),
        (({"a": NOON}, 1), "feature 'a'.*both times and plain numbers"),
        (({"new": 1}, "high"), "expected a number"),
        (({"new": 1}, 1, -1), "weight"),
        (({"new": 1e200}, 1), "supported range"),
        ((dict.fromkeys(range(limits.MAX_FEATURES), 1.0), 1), "at most 1000 features"),
    ],
)
def test_a_refused_row_changes_nothing(settings, row, message):
    model = trained(stream(), **settings)
    before = pickle.dumps(model)
    with pytest.raises(StreamfitError, match=message):
        model.learn_one(*row)
    assert pickle.dumps(model) == before


def test_wrong_settings_are_refused():
    for settings in ({"window": 5, "half_life": 5}, {"window": 0}, {"half_life": "soon"}):
        with pytest.raises(UsageError):
            LinearRegression(**settings)
    with pytest.raises(UsageError, match="give t="):
        LinearRegression(window="1h").learn_one({"a": 1, "b": 2}, 3)


def test_a_window_lets_go_of_features_that_have_left_it():
    model = LinearRegression(window=5)
    for index in range(limits.MAX_FEATURES + 50):
        model.learn_one({"a": index % 7, f"visit {index // 3}": 1, f"visit {index}b": 0}, 2 * (index % 7))
    assert len(model.weights) <= 5
    assert model.predict_one({"a": 10}) == 20


def test_durations_take_t_or_a_feature_that_is_a_time():
    rows = list(stream())
    by_t, by_number, by_feature = (LinearRegression(window="40min", time_unit="ms") for _ in range(3))
    for minute, (x, y) in enumerate(rows):
        moment = NOON + timedelta(minutes=minute)
        by_t.learn_one(x, y, t=moment)
        by_number.learn_one(x, y, t=moment.timestamp() * 1000)
        by_feature.learn_one(x | {"when": moment}, y)
    expected = reference_fit(rows, "abcd", window=40).params[1:]
    assert list(by_t.weights.values()) == list(by_number.weights.values()) == pytest.approx(expected)
    clocked = [(x | {"when": 60.0 * minute}, y) for minute, (x, y) in enumerate(rows)]
    expected = reference_fit(clocked, [*"abcd", "when"], window=40).params[1:]
    assert list(by_feature.weights.values()) == pytest.approx(expected)


def test_unix_time_needs_no_scaler():
    model = trained(({"t": 1.8e9 + i, "on": i % 2}, 20 + 0.25 * i + 3 * (i % 2)) for i in range(50))
    assert model.weights == {"on": 3.0, "t": 0.25}
    assert model.predict_one({"t": 1.8e9 + 100}) == 45.0


@MEMORIES
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_equal_rows(settings, library):
    rows = [*stream(50, "cb"), *stream(50, "dca", seed=2)]
    rows = [(x | {"when": NOON + timedelta(seconds=i * i)}, y, 1 + i % 3) for i, (x, y) in enumerate(rows)]
    one, many = trained(rows, **settings), LinearRegression(**settings)
    for part in (rows[:50], rows[50:]):
        xs, ys, ws = zip(*part, strict=True)
        frame = library({key: [x[key] for x in xs] for key in xs[0]})
        many.learn_many(frame, np.array(ys), w=ws)
    assert many.weights == pytest.approx(one.weights, rel=1e-13)
    assert np.asarray(many.predict_many(frame)) == pytest.approx([one.predict_one(x) for x in xs], rel=1e-13)


def test_predict_many_keeps_the_index_and_works_untrained():
    frame = pd.DataFrame({0: [1.0, 2.0], 1: ["x", "y"]}, index=["p", "q"])
    model = LinearRegression()
    assert model.predict_many(frame).to_dict() == {"p": 0.0, "q": 0.0}
    with pytest.raises(StreamfitError, match="feature 1"):
        model.learn_many(frame, pd.Series([3, 5]))
    with pytest.raises(UsageError, match="2 rows and y has 3"):
        model.learn_many(frame[[0]], pd.Series([3, 5, 7]))
    assert model.weights == {}
    model.learn_many(frame[[0]], pd.Series([3, 5]))
    assert model.predict_many(frame).to_dict() == {"p": 3.0, "q": 5.0}


def test_pipelines_pass_weights_and_times():
    model = compose.Select("a", "b") | LinearRegression(window="40s")
    rows = [(x, y, 1 + i % 3) for i, (x, y) in enumerate(stream())]
    for second, (x, y, w) in enumerate(rows):
        model.learn_one(x, y, w=w, t=second)
    assert list(model[-1].weights.values()) == pytest.approx(reference_fit(rows, "ab", window=40).params[1:])
    assert "Contribution" in model.debug_one(rows[0][0])


def test_one_hot_categories_give_their_means():
    model = preprocessing.OneHotEncoder() | LinearRegression()
    for colour, y in [("red", 1), ("blue", 10), ("red", 3), ("green", 7), ("blue", 20)]:
        model.learn_one({"colour": colour}, y)
    assert [model.predict_one({"colour": c}) for c in ("red", "blue", "green")] == [2, 15, 7]


def test_progressive_validation_scores_the_fresh_fits():
    rows = list(datasets.TrumpApproval().take(120))
    keys = list(rows[0][0])
    shifted = [(x | {"ordinal_date": x["ordinal_date"] - 736389}, y) for x, y in rows]
    errors = [
        abs(y - reference_fit(shifted[:index], keys).predict(design([x], keys))[0])
        for index, (x, y) in enumerate(shifted[30:], 30)
    ]
    score = evaluate.progressive_val_score(rows[30:], trained(rows[:30]), metrics.MAE())
    assert score.get() == pytest.approx(np.mean(errors), rel=1e-9)
    timed = [(x, y, {"t": 86400 * day}) for day, (x, y) in enumerate(rows)]
    by_days = evaluate.progressive_val_score(timed, LinearRegression(window="30d"), metrics.MAE())
    by_rows = evaluate.progressive_val_score(rows, LinearRegression(window=30), metrics.MAE())
    assert by_days.get() == pytest.approx(by_rows.get())


def test_debug_one_lists_contributions_that_add_up():
    model = trained([({"a": 1}, 3), ({"a": 2}, 5), ({"a": 2, "b": 1}, 4)], l2=0)
    table = model.debug_one({"b": 3, "a": 10, "c\n": 1}, decimals=1)
    assert [line.split() for line in table.splitlines()] == [
        ["Name", "Value", "Weight", "Contribution"],
        ["a", "10.0", "2.0", "20.0"],
        ["Intercept", "1.0", "1.0", "1.0"],
        ["b", "3.0", "-1.0", "-3.0"],
        ["c\\n", "unseen"],
    ]


@MEMORIES
@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), lambda m: m.clone(include_attributes=True)],
)
def test_a_copied_pipeline_carries_on_by_itself(settings, duplicate):
    rows = list(stream(presence=0.8))
    model = compose.Discard("z") | LinearRegression(**settings)
    for x, y in rows[:60]:
        model.learn_one(x, y)
    before, twin = model[-1].weights, duplicate(model)
    for x, y in rows[60:]:
        twin.learn_one(x, y)
    assert model[-1].weights == before
    assert twin[-1].weights == pytest.approx(trained(rows, **settings).weights, rel=1e-14)


@MEMORIES
@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_pickles_name_only_public_modules(settings, protocol):
    model = compose.Discard("z") | trained(stream(), **settings)
    data = pickle.dumps(model, protocol)
    assert b"_kernel" not in data
    assert b"streamfit.models" not in data
    assert pickle.loads(data)[-1].weights == model[-1].weights


def test_river_sees_the_memory_of_a_window():
    assert trained(stream(2000), window=2000)._raw_memory_usage > 2000 * 5 * 8
