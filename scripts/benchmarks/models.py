"""Several y, absorbed levels, published errors and robust lines."""

import numpy as np
import pandas as pd
import polars as pl

import streamfit
from benchmarks.harness import case


def panel(rows, levels):
    random = np.random.default_rng(1)
    firm, (a, b, noise) = random.integers(levels, size=rows), random.normal(size=(3, rows))
    effect = random.normal(size=levels)[firm]
    return pd.DataFrame(
        {"firm": firm, "a": a + effect, "b": b, "y": 2 * a - b + effect + noise * (1 + b * b)}
    )


def errors(fit):
    return [term.stderr for term in fit.terms]


@case
def several_y(bench):
    rows, names = bench.rows(1_000_000), [f"temp{j}" for j in range(40)]

    def write(path):
        x = np.arange(rows) / 8
        noise = np.random.default_rng(1).normal(size=(40, rows))
        columns = {name: (20 + 5 * x / x[-1] + own).round(2) for name, own in zip(names, noise, strict=True)}
        pl.DataFrame({"x": x, **columns}).write_csv(path)

    path = bench.file(f"sensors-{rows}.csv", write)
    query = pl.scan_csv(path).select((pl.cov("x", name) / pl.var("x")).alias(name) for name in names)
    yield bench.race(
        f"CSV, {rows:,} rows, 40 y in one pass",
        lambda: [fit.slope for fit in streamfit.fit(path, "x", "temp*").values()],
        {
            "Polars": lambda: query.collect().row(0),
            "Polars, streaming": lambda: query.collect(engine="streaming").row(0),
        },
        must=1.5,
    )


@case
def absorbed(bench):
    import pyfixest

    rows = bench.rows(5_000_000)
    frame = panel(rows, rows // 50)
    yield bench.race(
        f"{rows:,} rows in memory, absorbed and clustered on {rows // 50:,} levels",
        lambda: errors(streamfit.fit(frame, ["a", "b"], "y", absorb="firm", cluster="firm")),
        {"pyfixest": lambda: pyfixest.feols("y ~ a + b | firm", frame, vcov={"CRV1": "firm"}).se()},
        must=8,
        digits=9,
    )


@case
def published_errors(bench):
    import statsmodels.api as sm

    rows = bench.rows(5_000_000)
    frame = panel(rows, 100)
    terms, y = sm.add_constant(frame[["a", "b"]].to_numpy()), frame.y.to_numpy()
    for label, ours, theirs in [
        ("hc1", {"se": "hc1"}, {"cov_type": "HC1"}),
        ("hac with 20 lags", {"se": "hac", "lags": 20}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 20}}),
    ]:
        yield bench.race(
            f"{rows:,} rows in memory, {label}",
            lambda ours=ours: errors(streamfit.fit(frame, ["a", "b"], "y", **ours)),
            {"statsmodels": lambda theirs=theirs: sm.OLS(y, terms).fit(**theirs).bse},
            must=3,
            digits=9,
            rest=0.2,
        )


@case
def robust(bench):
    import statsmodels.api as sm

    rows, random = bench.rows(1_000_000), np.random.default_rng(1)
    x = random.uniform(0, 100, rows)
    y = 2.5 * x + random.normal(size=rows) + 500 * (random.random(rows) < 0.01)
    terms = sm.add_constant(x)
    yield bench.race(
        f"{rows:,} rows in memory, robust",
        lambda: streamfit.fit({"x": x, "y": y}, method="robust").slope,
        {"statsmodels' RLM": lambda: sm.RLM(y, terms, sm.robust.norms.TukeyBiweight()).fit().params[1]},
        must=5,
        digits=4,
        rest=0.2,
    )
