import json
import pickle
import re
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

import streamfit

NIST = """Bennett5 BoxBOD Chwirut1 Chwirut2 DanWood ENSO Eckerle4 Gauss1 Gauss2 Gauss3 Hahn1 Kirby2 Lanczos1
Lanczos2 Lanczos3 MGH09 MGH10 MGH17 Misra1a Misra1b Misra1c Misra1d Nelson Rat42 Rat43 Roszman1 Thurber"""
COOLING = "a*exp(-x/tau) + c"


def cooling(x, a, tau, c):
    return a * np.exp(-x / tau) + c


def readings(rows=200, noise=0.3, seed=0):
    x = np.linspace(0, 100, rows)
    return pd.DataFrame(
        {"x": x, "y": cooling(x, 60, 25, 20) + np.random.default_rng(seed).normal(0, noise, rows)}
    )


def estimates(fit):
    return [term.estimate for term in fit.terms]


def stderrs(fit):
    return [term.stderr for term in fit.terms]


def scipy_fit(frame, **options):
    def derivatives(x, a, tau, c):
        return np.column_stack([np.exp(-x / tau), a * x / tau**2 * np.exp(-x / tau), np.ones_like(x)])

    x, y = frame.x.to_numpy(), frame.y.to_numpy()
    return curve_fit(cooling, x, y, [60, 25, 20], jac=derivatives, xtol=1e-15, ftol=1e-15, **options)


def command(*arguments, text=None):
    call = [sys.executable, "-m", "streamfit", "curve", *arguments]
    return subprocess.run(call, input=text, capture_output=True, text=True)


@pytest.mark.parametrize("start", [0, 1], ids=["far", "near"])
@pytest.mark.parametrize("name", NIST.split())
def test_nist(reference, name, start):
    path = reference / "nist" / f"{name}.dat"
    text = path.read_text()
    left, model = re.search(r"^\s*(y|log\[y\])\s*=(.*?)\+\s*e\s*$", text, re.S | re.M).groups()
    table = {b: [*map(float, row.split())] for b, row in re.findall(r"^\s*(b\d+) =(.*)$", text, re.M)}
    y, *x = np.loadtxt(path, skiprows=60).T
    columns = {f"x{i}": column for i, column in enumerate(x)}
    frame = pd.DataFrame({**columns, "y": y if left == "y" else np.log(y)})

    fit = streamfit.curve(frame, model, {b: row[start] for b, row in table.items()}, x=list(columns), y="y")

    assert [term.name for term in fit.terms] == list(table)
    assert estimates(fit) == pytest.approx([row[2] for row in table.values()], rel=1e-9, abs=0)
    # The residuals of Lanczos1 are 1e-13, so rounding its inputs to doubles changes them by a thousandth.
    digits = 1e-2 if name == "Lanczos1" else 1e-8
    assert stderrs(fit) == pytest.approx([row[3] for row in table.values()], rel=digits, abs=0)


def test_weights_intervals_and_r2_agree_with_scipy():
    frame = readings().assign(w=np.tile([1, 4, 0.5, 2], 50))
    fit = streamfit.curve(frame, COOLING, "a=1,tau=10,c=0", x="x", y="y", weight="w")
    expected, covariance = scipy_fit(frame, sigma=frame.w.to_numpy() ** -0.5)
    assert estimates(fit) == pytest.approx(expected, rel=1e-9)
    assert fit.covariance == pytest.approx(covariance, rel=1e-7)
    squares = frame.w @ (frame.y - cooling(frame.x, *expected)) ** 2
    assert fit.mse == pytest.approx(squares / 200)
    assert 1 - fit.r2 == pytest.approx(
        squares / (frame.w @ (frame.y - np.average(frame.y, None, frame.w)) ** 2)
    )
    at_zero = np.array([1, 0, 1])
    reach = 1.972079 * np.sqrt(at_zero @ covariance @ at_zero + squares / 197)
    assert fit.interval(0) == pytest.approx(
        (at_zero @ expected - reach, at_zero @ expected + reach), rel=1e-6
    )
    assert pickle.loads(pickle.dumps(fit)).predict(3) == fit.predict(3)


def test_a_large_input_gives_the_fit_of_all_rows_with_any_threads(tmp_path):
    frame = readings(300_000)
    frame.to_parquet(tmp_path / "big.parquet", row_group_size=50_000)
    one, several = (streamfit.curve(tmp_path / "big.parquet", "exponential", threads=n) for n in (1, 3))
    assert estimates(one) == pytest.approx(scipy_fit(frame)[0], rel=1e-9)
    assert estimates(one) == pytest.approx(estimates(several), rel=1e-14)


@pytest.mark.parametrize("function", [cooling, lambda x, a, tau, c: cooling(np.asarray(x), a, tau, c)])
def test_functions(function):
    fit = streamfit.curve(readings(), function, [1, 10, 0])
    assert [term.name for term in fit.terms] == ["a", "tau", "c"]
    assert estimates(fit) == pytest.approx(scipy_fit(readings())[0], rel=1e-8)


@pytest.mark.parametrize(
    ("model", "x", "shape", "truth"),
    [
        ("exponential", (0, 9e-6), cooling, [-3e-9, 2e-6, 5e-9]),
        ("exponential", (5, 9), cooling, [2, -1.5, 100]),
        ("exponential", (0, 5000), cooling, [7, 40, 0.5]),
        ("exponential", (2000, 2020), lambda x, *p: cooling(x - 2000, *p), [3, 6, 1]),
        ("power", (0, 50), lambda x, a, b: a * x**b, [2.5, 0.5]),
        ("power", (1, 1e4), lambda x, a, b: a * x**b, [-40, -1.3]),
        ("logistic", (1900, 2000), lambda x, a, k, x0: a / (1 + np.exp(-k * (x - x0))), [9e9, 0.1, 1985]),
        ("logistic", (-5, 5), lambda x, a, k, x0: a / (1 + np.exp(-k * (x - x0))), [1, -6, -2]),
    ],
)
def test_named_models_need_no_start(model, x, shape, truth):
    x = np.linspace(*x, 300)
    fit = streamfit.curve(pd.DataFrame({"x": x, "y": shape(x, *truth)}), model)
    assert estimates(fit) == pytest.approx(truth, rel=1e-9, abs=0)


def test_a_time_counts_from_the_earliest_reading():
    frame = readings(101)
    times = np.datetime64("2026-03-01T00:00:00.000000001") + np.arange(101) * np.timedelta64(1, "m")
    fit = streamfit.curve(frame.assign(x=times)[::-1], "exponential", per="minute")
    expected = scipy_fit(frame)[0]
    assert estimates(fit) == pytest.approx(expected, rel=1e-9)
    half_past = datetime(2026, 3, 1, 0, 30, tzinfo=UTC)
    assert fit.predict(half_past) == pytest.approx(cooling(30, *expected))
    assert fit.solve(cooling(30, *expected)).x == pytest.approx(half_past.timestamp(), abs=1e-3)


def test_a_step_to_where_the_model_is_not_finite_is_rejected():
    x = np.linspace(1, 10, 50)
    fit = streamfit.curve(pd.DataFrame({"x": x, "y": np.log(x - 0.99)}), "log(x - b)", "b=-5")
    assert estimates(fit) == pytest.approx([0.99], rel=1e-12)


@pytest.mark.parametrize(
    ("model", "start", "options", "words"),
    [
        ("log(a - x)", "a=3", {}, "not finite at the start.*a=3"),
        (COOLING, "a=1,tau=10,c=0", {"max_passes": 2}, "did not converge.*tau="),
        ("a*b*x + c", "a=1,b=2,c=0", {}, "cannot determine a, b"),
    ],
)
def test_failure_is_an_error_with_the_last_estimate(model, start, options, words):
    with pytest.raises(streamfit.ConvergenceError, match=words) as caught:
        streamfit.curve(readings(), model, start, **options)
    assert "a" in caught.value.estimate


@pytest.mark.parametrize("y", [np.arange(20.0), np.ones(20), np.ones(2)], ids=["line", "flat", "few"])
def test_data_that_hold_no_exponential_give_no_result(y):
    with pytest.raises(streamfit.DataError):
        streamfit.curve(pd.DataFrame({"x": np.arange(len(y)), "y": y}), "exponential")


def test_groups_from_standard_input_and_one_that_fails():
    first, second = readings(seed=1), readings(seed=2)
    rows = pd.concat([first.assign(cup="a"), second.assign(cup="b"), first[:2].assign(cup="c")])
    text = rows.sort_values("x").to_csv(index=False) + "5,,a\n"
    done = command("-", "-x", "x", "-y", "y", "--by", "cup", "--model", "exponential", "--json", text=text)
    a, b, c = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, a["missing"], a["slope"]) == (1, 1, None)
    for record, frame in ((a, first), (b, second)):
        assert [term["estimate"] for term in record["terms"]] == pytest.approx(scipy_fit(frame)[0], rel=1e-9)
    assert "rows" in c["status"]
    assert [term["estimate"] for term in c["terms"]] == [None] * 3


def test_the_command_reports_and_refuses():
    text = readings().to_csv(index=False)
    assert COOLING in command("-", "--model", "exponential", text=text).stdout.splitlines()[0]
    failed = command("-", "--model", "sqrt(-a*x)", "--start", "a=1", "--json", text=text)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "a=1" in failed.stderr
    assert command("-", "--model", "a*x +", "--start", "a=1", text=text).returncode == 2
