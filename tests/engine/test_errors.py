"""hc1, hc3, hac, clusters and absorbed levels, against statsmodels."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from click.testing import CliRunner
from scipy.optimize import curve_fit

import streamfit
from streamfit.cli import commands
from streamfit.errors import UsageError

KINDS = {
    "hc1": ({"se": "hc1"}, lambda rows: {"cov_type": "HC1"}),
    "hc3": ({"se": "hc3"}, lambda rows: {"cov_type": "HC3"}),
    "hac": ({"se": "hac", "lags": 7}, lambda rows: {"cov_type": "HAC", "cov_kwds": {"maxlags": 7}}),
    "cluster": ({"cluster": "site"}, lambda rows: {"cov_type": "cluster", "cov_kwds": {"groups": rows.site}}),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr("streamfit.engine.plan.SMALLEST_PART", 1)


@pytest.fixture(scope="module")
def rows():
    random, n = np.random.default_rng(1), 900
    rows = pd.DataFrame(
        {"a": random.normal(5, 1, n), "b": random.normal(size=n), "w": random.uniform(1, 4, n)}
    )
    rows = rows.assign(
        site=random.integers(30, size=n), unit=random.integers(12, size=n), half=np.arange(n) % 2
    )
    noise = np.convolve(random.normal(size=n), np.ones(4), "same") * rows.a + rows.site % 5
    rows["y"] = 2 * rows.a - rows.b + rows.unit + noise
    rows["z"] = rows.y.where(rows.index % 7 > 0) ** 2
    return rows


@pytest.fixture(scope="module")
def path(rows, tmp_path_factory):
    rows.to_csv(path := tmp_path_factory.mktemp("errors") / "rows.csv", index=False)
    return path


def errors(fit):
    return [term.stderr for term in fit.terms]


def close(expected):
    return pytest.approx(np.asarray(expected), rel=1e-10)


@each_kind
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ a + b", {"x": ["a", "b"]}),
        ("y ~ a + b - 1", {"x": ["a", "b"], "intercept": False}),
        ("y ~ a + I(a**2)", {"x": "a", "degree": 2}),
        ("y ~ a", {"x": "a", "weight": "w"}),
    ],
)
def test_errors_bands_and_f_are_those_of_statsmodels(rows, path, kind, formula, options):
    ours, theirs = KINDS[kind]
    weights = rows.w if "weight" in options else 1
    expected = smf.wls(formula, rows, weights=weights).fit(**theirs(rows), use_t=True)
    fit = streamfit.fit(path, y="y", threads=3, **options, **ours)
    assert fit.se == fit.to_dict()["se"] == kind
    assert errors(fit) == close(expected.bse)
    assert [term.low for term in fit.terms] == close(expected.conf_int()[0])
    assert fit.f == close(expected.fvalue)
    band, reach = expected.get_prediction(rows[:3]), fit.terms[0].reach
    assert fit.interval(rows[:3], "mean")[0] == close(band.predicted_mean - reach * band.se_mean)


@each_kind
def test_each_group_and_y_has_its_own_errors(rows, path, kind):
    ours, theirs = KINDS[kind]
    fits = streamfit.fit(path, "a", ["y", "z"], by="half", threads=2, **ours)
    assert len(fits) == 4
    for (half, y), fit in fits.items():
        own = rows[rows.half == int(half)].dropna(subset=y)
        assert errors(fit) == close(smf.ols(f"{y} ~ a", own).fit(**theirs(own)).bse)


@each_kind
def test_a_pipe_gives_what_the_file_does(path, kind):
    options = [f"--{name}={value}" for name, value in KINDS[kind][0].items()]
    piped, read = (
        CliRunner().invoke(commands, ["fit", name, "-x", "a", "-y", "z", *options], input=path.read_bytes())
        for name in ("-", str(path))
    )
    assert "Errors are" in piped.stdout and piped.stdout.splitlines()[:-1] == read.stdout.splitlines()[:-1]


@pytest.mark.parametrize("lags", [None, 0, 100, 2000])
def test_lags_may_be_longer_than_a_part_or_the_input(rows, path, lags):
    scores = sm.add_constant(rows.a).to_numpy() * smf.ols("y ~ a", rows).fit().resid.to_numpy()[:, None]
    fit = streamfit.fit(path, "a", "y", se="hac", lags=lags, threads=4)
    apart = np.abs(np.subtract.outer(rows.index.to_numpy(), rows.index.to_numpy()))
    used = 6 if lags is None else lags
    bread = np.linalg.inv(sm.add_constant(rows.a).T @ sm.add_constant(rows.a))
    assert fit.details["lags"] == used
    assert ("too small" in str(fit)) == (4 * used > fit.n)
    assert fit.covariance == close(bread @ scores.T @ (1 - apart / (used + 1)).clip(0) @ scores @ bread)


def test_solving_uses_the_same_band(path):
    fit = streamfit.fit(path, "a", "y", se="hc3")
    _, low, high = fit.solve(18)
    assert (fit.interval(low, "mean")[1], fit.interval(high, "mean")[0]) == pytest.approx((18, 18))


def test_petersens_panel():
    panel = np.loadtxt(Path(sm.stats.__file__).parent / "tests" / "test_data.txt")
    fit = streamfit.fit(pd.DataFrame(panel, columns=["firm", "year", "x", "y"]), "x", "y", cluster="firm")
    assert (round(fit.terms["x"].stderr, 4), fit.details["clusters"], fit.dof) == (0.0506, 500, 499)


def test_a_row_without_a_cluster_is_missing(rows):
    holed = rows.assign(site=rows.site.astype(str).where(rows.index % 9 > 0))
    fit = streamfit.fit(holed, "a", "y", cluster="site")
    assert (fit.n, fit.missing) == (800, 100)
    assert errors(fit) == close(errors(streamfit.fit(holed.dropna(subset="site"), "a", "y", cluster="site")))


def test_one_cluster_gives_no_errors(rows):
    fit = streamfit.fit(rows.assign(site="here"), "a", "y", cluster="site")
    assert fit.status == "ok" and np.isnan(errors(fit)).all() and "single cluster" in str(fit)


@pytest.mark.parametrize("kind", [None, *KINDS])
@pytest.mark.parametrize(
    ("terms", "options"),
    [("a + b", {"x": ["a", "b"]}), ("a + I(a**2)", {"x": "a", "degree": 2, "weight": "w"})],
)
def test_absorbing_equals_a_term_for_each_level(rows, path, kind, terms, options):
    ours, theirs = KINDS.get(kind, ({}, lambda rows: {}))
    weights = rows.w if "weight" in options else 1
    expected = smf.wls(f"y ~ C(unit) + {terms}", rows, weights=weights).fit(**theirs(rows))
    fit = streamfit.fit(path, y="y", absorb="unit", threads=3, **options, **ours)
    assert [term.estimate for term in fit.terms] == close(expected.params[-2:])
    assert errors(fit) == close(expected.bse[-2:])
    assert (fit.r2, fit.adj_r2) == close((expected.rsquared, expected.rsquared_adj))
    assert fit.to_dict()["intercept"] is None and fit.details["levels"] == 12


def test_grunfelds_firms():
    firms = sm.datasets.grunfeld.load_pandas().data
    dummies = smf.ols("invest ~ C(firm) + value + capital", firms)
    asked = {"x": ["value", "capital"], "y": "invest", "absorb": "firm"}
    assert errors(streamfit.fit(firms, **asked)) == close(dummies.fit().bse[-2:])
    # Intercepts inside clusters are not counted as terms, as in pyfixest 0.60, which gives these.
    expected = close([0.01510826699857007, 0.052472404391976604])
    assert errors(streamfit.fit(firms, cluster="firm", **asked)) == expected
    assert errors(streamfit.fit(firms.assign(owner=firms.firm + "s"), cluster="owner", **asked)) == expected


def test_absorbed_levels_go_with_groups_several_y_and_levels(rows, path):
    fits = streamfit.fit(path, ["a", "C(site)"], ["y", "z"], by="half", absorb="unit", threads=2)
    for (half, y), fit in fits.items():
        expected = smf.ols(f"{y} ~ C(unit) + C(site) + a", rows[rows.half == int(half)]).fit()
        assert (fit.terms["a"].estimate, fit.terms["a"].stderr) == close((expected.params.a, expected.bse.a))
    assert list(fits.to_pandas().columns[:2]) == ["half", "y"]


def test_curves_and_absorbed_fits_widen_their_errors_for_noise_that_wanders(tmp_path):
    random, t = np.random.default_rng(2), np.arange(500)
    for noise, se in (
        (random.normal(size=(2, 500)), "classical"),
        (random.normal(size=(2, 500)).cumsum(1), "serial"),
    ):
        panel = {
            "time": np.tile(t, 2).astype("M8[s]"),
            "y": (noise + np.array([[0], [900]])).ravel(),
            "unit": np.repeat([0, 1], 500),
        }
        tea = {"time": t.astype("M8[s]"), "y": 600 * np.exp(-t / 90) + noise[0]}
        for fit in (
            partial(streamfit.fit, panel, "time", "y", absorb="unit"),
            partial(streamfit.curve, tea, "exponential"),
        ):
            auto, classical = fit(), fit(se="classical")
            assert auto.se == se
            assert (
                errors(auto) == errors(classical)
                if se == "classical"
                else errors(auto)[-1] > 5 * errors(classical)[-1]
            )
    streamfit.fit(panel, "time", "y", absorb="unit", save=tmp_path / "state")
    assert "cannot show dependence" in CliRunner().invoke(commands, ["show", str(tmp_path / "state")]).stdout


def test_levels_far_apart_cost_no_digits():
    unit, step = np.repeat(np.arange(50), 4), np.tile([0, 1, 2, 3], 50)
    fit = streamfit.fit(
        {"x": unit * 1e13 + step, "y": unit * 7e12 + 3 * step, "unit": unit}, "x", "y", absorb="unit"
    )
    assert fit.slope == 3


def test_an_x_that_never_varies_within_a_level_is_named(rows):
    fit = streamfit.fit(rows.assign(size=rows.unit / 7), ["a", "size"], "y", absorb="unit")
    assert fit.status.startswith("size cannot be estimated: constant within each unit")


@each_kind
def test_a_curve_has_the_errors_of_its_linearised_rows(rows, kind):
    ours, theirs = KINDS[kind]
    (a, b), _ = curve_fit(lambda x, a, b: a * x**b, rows.a, rows.y, xtol=1e-14, ftol=1e-14)
    derivatives = np.column_stack([rows.a**b, a * rows.a**b * np.log(rows.a)])
    expected = sm.OLS(rows.y - a * rows.a**b, derivatives).fit(**theirs(rows))
    fit = streamfit.curve(rows, "power", x="a", y="y", **ours)
    assert errors(fit) == pytest.approx(expected.bse.to_numpy(), rel=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"lags": 3},
        {"se": "hac", "lags": -1},
        {"se": "hc1", "cluster": "site"},
        {"se": "hc1", "ridge": 1},
        {"absorb": "unit", "intercept": False},
        {"absorb": "unit", "by": "unit"},
        {"method": "robust", "se": "hc3"},
    ],
)
def test_options_that_clash_are_refused(rows, options):
    with pytest.raises(UsageError):
        streamfit.fit(rows, "a", "y", **options)
