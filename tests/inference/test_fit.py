import json
import math
import re

import numpy as np
import pytest
import statsmodels.api as sm

from streamfit import Accumulator, StreamfitError
from tests.oracle import close


def fitted(x, y, w=None, features=1, degree=1, **choices):
    acc = Accumulator(features, degree)
    acc.update_many(x, y, w)
    return acc.fit(**choices)


NIST = {"Norris": 1, "Pontius": 2, "NoInt1": 1, "NoInt2": 1, "Filip": 10, "Longley": 1} | {
    f"Wampler{i}": 5 for i in range(1, 6)
}


@pytest.mark.parametrize("bulk", [True, False])
@pytest.mark.parametrize("name", NIST)
def test_nist_to_13_digits(reference, name, bulk):
    path = reference / "nist" / f"{name}.dat"
    text, table = path.read_text(), np.loadtxt(path, skiprows=60)
    acc = Accumulator(table.shape[1] - 1, NIST[name])
    for part in [table] if bulk else []:
        acc.update_many(part[:, 1:], part[:, 0])
    for row in [] if bulk else table:
        acc.update(row[1:], row[0])
    fit = acc.fit(intercept=not name.startswith("NoInt"))
    certified = [float(value) for row in re.findall(r"^\s+B\d+\s+(\S+)\s+(\S+)", text, re.M) for value in row]
    certified.append(float(re.search(r"Standard Deviation +([\d.E+-]+)", text)[1]))
    assert [
        *(value for term in fit.terms for value in (term.estimate, term.stderr)),
        fit.residual_std,
    ] == close(certified, 1e-13)


@pytest.mark.parametrize("intercept", [True, False])
def test_everything_agrees_with_statsmodels(intercept):
    rng = np.random.default_rng(0)
    x, y, w = rng.normal(size=(40, 3)) + 2, rng.normal(size=40), rng.uniform(0.2, 3, 40)
    design = sm.add_constant(x) if intercept else x
    fit, peer = fitted(x, y, w, 3, intercept=intercept, level=0.9), sm.WLS(y, design, w).fit()
    terms = [[t.estimate, t.stderr, t.t, t.p, t.low, t.high] for t in fit.terms]
    assert terms == close(
        np.column_stack([peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int(0.1)]), 1e-10
    )
    figures = peer.rsquared, peer.rsquared_adj, peer.fvalue, peer.f_pvalue, peer.ssr / 40, peer.scale**0.5
    assert (fit.r2, fit.adj_r2, fit.f, fit.f_p, fit.mse, fit.residual_std) == close(figures, 1e-10)
    assert fit.covariance == close(peer.cov_params(), 1e-10)
    forecast = peer.get_prediction(design, weights=w)
    assert np.column_stack(fit.interval(x, w=w)) == close(forecast.conf_int(obs=True, alpha=0.1), 1e-10)
    assert np.column_stack(fit.interval(x, "mean")) == close(forecast.conf_int(alpha=0.1), 1e-10)


def test_textbook_values():
    fit = fitted([0, 1, 2], [0, 2, 1], [1, 2, 1])
    assert (fit.slope, fit.intercept, round(fit.terms[1].stderr, 5)) == (0.5, 0.75, 1.06066)
    fit = fitted([2, 3, 4], [10, 11, 12], intercept=False)
    assert (fit.slope, fit.intercept, round(fit.r2, 6)) == (101 / 29, 0, 0.963722)
    fit = fitted([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
    assert (fit.slope, round(fit.terms[1].stderr, 6)) == (0.6, 0.282843)
    assert np.round(fit.interval(6), 5).tolist() == [1.67508, 9.92492]
    assert fitted([0, 1, 2, 3], [0, 1, 2, 7]).predict(4) == 8


@pytest.mark.parametrize("degree", [1, 3])
def test_ridge_leaves_the_intercept_alone(degree):
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=30) + 1, rng.normal(size=30)
    design = np.vander(x, degree + 1, increasing=True)
    smoother = np.linalg.solve(design.T @ design + np.diag([0] + [3.0] * degree), design.T)
    fit = fitted(x, y, degree=degree, ridge=3)
    loss = ((y - design @ smoother @ y) ** 2).sum()
    assert [*(term.estimate for term in fit.terms), fit.mse] == close([*smoother @ y, loss / 30], 1e-11)
    assert fit.covariance == close(smoother @ smoother.T * loss / (30 - np.trace(design @ smoother)), 1e-10)


@pytest.mark.parametrize("size", [3, 50, 5000])
def test_dependent_columns_are_named_and_predictions_stay_finite(size):
    rng = np.random.default_rng(2)
    a, b = rng.normal(size=size), rng.integers(100, size=size)
    x = np.column_stack([a, a, np.zeros(size), b, 3 * b + 1])
    fit = fitted(x, 1 + a + b, features=["a", "copy", "zero", "b", "thrice"])
    assert [term.name for term in fit.terms if math.isnan(term.estimate)] == ["copy", "zero", "thrice"]
    assert "copy, zero, thrice" in fit.status
    assert fit.predict(x) == pytest.approx(1 + a + b, rel=1e-12)


def test_nearly_dependent_columns_are_told_apart():
    a = np.arange(50.0)
    wobble = a % 2 * 2.0**-35
    fit = fitted(np.column_stack([a, a + wobble]), wobble, features=2)
    assert (fit.status, fit.terms[2].estimate) == ("ok", close(1, 1e-6))


@pytest.mark.parametrize("kind", ["mean", "prediction"])
def test_solve_ends_where_the_bands_reach_y(kind):
    x = 1.7e9 + np.arange(30)
    fit = fitted(x, -np.arange(30) + np.random.default_rng(3).normal(size=30))
    at, low, high = fit.solve(-100, kind)
    assert [fit.predict(at), fit.interval(low, kind)[0], fit.interval(high, kind)[1]] == close(
        [-100] * 3, 1e-8
    )


def test_solve_is_unbounded_without_a_clear_trend():
    assert fitted([1, 2, 3, 4, 5], [2, 4, 5, 4, 5]).solve(4) == (3, -math.inf, math.inf)
    assert all(map(math.isnan, fitted([1], [1]).solve(4)))


@pytest.mark.parametrize("y", [[1, 1, 1], [1, 2, 3], [None] * 3, [1, 2, None]])
def test_records_are_strict_json_and_reports_hold_no_nan(y):
    for method in ("ols", "deming"):
        fit = fitted([1, 2, 3], y, method=method, per="hour")
        assert json.loads(json.dumps(fit.to_dict(), allow_nan=False))["n"] == fit.n
        assert "nan" not in str(fit) + fit._repr_html_()


def test_the_report_opens_with_the_equation_and_keeps_names_as_text():
    assert str(fitted([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])).startswith("y = 0.6 × x + 2.2\n")
    fit = fitted([1, 2, 3], [3, 1, 0], features=["<b>\x1b[2J"])
    assert "\x1b" not in str(fit) and "<b>" not in fit._repr_html_()


@pytest.mark.parametrize(
    "choice",
    [
        {"level": 95},
        {"ridge": -1},
        {"per": "fortnight"},
        {"method": "york"},
        {"method": "deming", "error_ratio": 0},
    ],
)
def test_wrong_choices(choice):
    with pytest.raises(StreamfitError):
        fitted([1, 2], [1, 2], **choice)
