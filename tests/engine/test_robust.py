"""`method="robust"`, and the plain report's warning of junk."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import brentq

import streamfit


def line(rows=5000, seed=0):
    random = np.random.default_rng(seed)
    x = random.uniform(0, 100, rows)
    return pd.DataFrame({"x": x, "y": 1 + 2.5 * x + random.normal(size=rows)})


def robust(rows, x="x", **options):
    return streamfit.fit(rows, x, "y", method="robust", **options)


@pytest.mark.parametrize(("column", "junk"), [("x", 1e7), ("y", -1e7), ("x", 9.9e37), ("y", 1e100)])
def test_five_junk_rows_are_pointed_out_and_discounted(column, junk):
    rows = line()
    clean = streamfit.fit(rows[5:])
    rows.loc[:4, column] = junk
    assert "--method robust" in str(streamfit.fit(rows)) and "robust" not in str(clean)
    assert "In 1 of 5 fits a handful" in str(streamfit.fit(rows.assign(g=rows.index // 1000), by="g"))
    fit = robust(rows)
    assert fit.slope == pytest.approx(clean.slope, abs=clean.terms[1].stderr)
    assert fit.terms[1].stderr == pytest.approx(clean.terms[1].stderr, rel=0.05)
    assert (fit.n, fit.method, fit.to_dict()["discounted"]) == (5000, "robust", 5)


@pytest.mark.parametrize("column", ["x", "y"])
def test_two_fifths_of_the_rows_may_be_junk(column):
    rows = line()
    rows.loc[:1999, column] = 400 + rows.x / 50
    fit = robust(rows)
    assert fit.slope == pytest.approx(2.5, abs=0.003) and fit.details["discounted"] == 2000


def test_it_is_the_m_estimate_at_the_least_s_scale():
    rows = line()
    rows.loc[:499, "y"] += 6
    fit, terms = robust(rows), sm.add_constant(rows.x).to_numpy()

    def reweighted(scale_of, limit, coefficients):
        for _ in range(300):
            residuals = rows.y.to_numpy() - terms @ coefficients
            roots = (1 - (residuals / (limit * (scale := scale_of(residuals)))) ** 2).clip(0)
            coefficients = np.linalg.lstsq(terms * roots[:, None], rows.y * roots)[0]
        return coefficients, scale

    def m_scale(residuals):
        def excess(scale):
            return (1 - (1 - (residuals / (1.547645 * scale)) ** 2).clip(0) ** 3).sum() - 2499

        return brentq(excess, 0.5, 3, xtol=1e-13)

    start, scale = reweighted(m_scale, 1.547645, np.array([1, 2.5]))
    expected, _ = reweighted(lambda _: scale, 4.685061, start)
    assert (fit.intercept, fit.slope, fit.residual_std) == pytest.approx((*expected, scale), rel=1e-8)


def test_threads_and_order_change_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("streamfit.engine.plan.SMALLEST_PART", 1)
    rows = line()
    rows.loc[::7, "y"] = 0
    rows.sample(frac=1, random_state=1).to_csv(tmp_path / "rows.csv", index=False)
    fit = robust(rows)
    assert robust(rows).to_dict() == fit.to_dict()
    assert robust(tmp_path / "rows.csv", threads=3).slope == pytest.approx(fit.slope, rel=1e-10)


def test_groups_weights_and_polynomials(tmp_path):
    rows = line(400).assign(group=np.arange(400) % 2, w=1e-9)
    rows["y"] += rows.group * rows.x**2
    rows.loc[:9, "x"] = -1e6
    fits = robust(rows, by="group", degree=2, weight="w", plot=tmp_path / "fits.svg")
    assert [fit.terms["x^2"].estimate for fit in fits.values()] == pytest.approx([0, 1], abs=1e-3)
    assert [fit.details["discounted"] for fit in fits.values()] == [5, 5]
    assert "too\N{NO-BREAK SPACE}far" in (tmp_path / "fits.svg").read_text(encoding="utf-8")


def test_rows_that_lie_exactly_on_a_line():
    fit = robust({"x": range(10), "y": [0, 2, 4, 6, 99, 10, 12, 14, 16, 18]})
    assert (fit.slope, fit.details["discounted"]) == (pytest.approx(2), 1) and "exactly" in str(fit)
    assert robust(line(4)).status.startswith("too few rows")


def test_ordinary_rows_get_no_warning():
    assert not any("robust" in str(streamfit.fit(line(n, n))) for n in range(3, 200, 3))


def test_a_weighted_fit_says_how_a_miss_depends_on_the_weight():
    rows = line(500).assign(w=400)
    plain, weighted = streamfit.fit(rows, "x", "y"), streamfit.fit(rows, "x", "y", weight="w")
    assert f"/ √w, which is {plain.residual_std:.3g} at the mean weight of 400" in str(weighted)
