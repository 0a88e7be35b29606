"""Intervals where residuals depend on time."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.signal import lfilter

import streamfit
from streamfit import Accumulator, Decay, Groups, UsageError, Window
from streamfit.inference import serial
from streamfit.models.widening import widened


def fading(rng, n, keep=0.9):
    return lfilter([1], [1, -keep], rng.normal(size=n + 200))[200:]


def series(n=3000, seed=0):
    rng = np.random.default_rng(seed)
    t = 1.7e9 + np.cumsum(rng.integers(1, 20, n)).astype(float)
    return t, 0.001 * (t - t[0]) + fading(rng, n), rng


def filled(model, *columns, **more):
    model.update_many(*columns, **more)
    return model


def errors(fit):
    return [*(term.stderr for term in fit.terms), fit.dof, fit.figures.ahead1]


MAKERS = {
    "accumulator": lambda *shape: Accumulator(*shape, time_unit="s"),
    "window": lambda *shape: Window("10h", *shape, time_unit="s"),
    "decay": lambda *shape: Decay("40min", *shape, time_unit="s"),
}


@pytest.mark.parametrize("shape", ["line", "weights", "cubic", "plane", "beside"])
@pytest.mark.parametrize("kind", MAKERS)
def test_order_merging_and_saving_change_nothing(kind, shape):
    t, y, rng = series()
    x = {"plane": np.c_[t, fading(rng, len(t))], "beside": fading(rng, len(t))}.get(shape, t)
    w = rng.uniform(0.1, 10, len(t)) if shape == "weights" else np.ones(len(t))
    size = {"cubic": (1, 3), "plane": (2,)}.get(shape, ())

    def of(rows):
        more = {"t": t[rows]} if shape == "beside" else {"w": w[rows]} if shape == "weights" else {}
        return filled(MAKERS[kind](*size), x[rows], y[rows], **more)

    whole, single, order = of(slice(None)), MAKERS[kind](*size), rng.permutation(len(t))
    for row in order:
        single.update(x[row], y[row], w[row], t[row] if shape == "beside" else None)
    parts = sum(of(rows) for rows in np.split(np.arange(len(t)), [7, 40, 2000]))
    assert whole.fit().se == "serial"
    for model in (of(order), single, parts, of(order[:9]) + of(order[9:]), pickle.loads(pickle.dumps(whole))):
        assert errors(model.fit()) == pytest.approx(errors(whole.fit()), rel=1e-6)
    assert pickle.loads(pickle.dumps(whole.fit())).covariance == pytest.approx(whole.fit().covariance)


@pytest.mark.parametrize("beside", [False, True])
def test_long_stretches_equal_single_rows(beside):
    t, y, rng = series(300_000)
    x = rng.normal(size=len(t)).cumsum() if beside else t
    y[::50_000] = np.nan
    order = rng.permutation(len(t))
    fits = [
        filled(Accumulator(time_unit="s"), x[rows], y[rows], t=t[rows] if beside else None).fit()
        for rows in (slice(None), order)
    ]
    assert fits[0].se == "serial"
    assert errors(fits[0]) == pytest.approx(errors(fits[1]), rel=1e-6)


def test_a_window_equals_an_accumulator_of_its_rows():
    t, y, _ = series()
    window, rest = (
        filled(Window(700, time_unit="s"), t, y),
        filled(Accumulator(time_unit="s"), t[-700:], y[-700:]),
    )
    assert errors(window.fit()) == pytest.approx(errors(rest.fit()), rel=1e-9)


@pytest.mark.parametrize("threads", [1, 2])
def test_groups_of_files_and_of_models_equal_single_models(tmp_path, threads):
    t, y, rng = series(60_000)
    keys = rng.choice(["a", "b", "c"], len(t))
    y[keys == "c"] = np.random.default_rng(1).normal(size=(keys == "c").sum())
    frame = pd.DataFrame({"time": pd.to_datetime(t, unit="s"), "y": y, "key": keys})
    frame.to_csv(tmp_path / "in.csv", index=False)
    table = streamfit.fit(
        tmp_path / "in.csv", x="time", y="y", by="key", threads=threads, save=tmp_path / "s"
    )
    groups = filled(Groups(), keys, frame.time, y).fits()
    for found in (table, groups, streamfit.load(tmp_path / "s").fits(), pickle.loads(pickle.dumps(table))):
        assert [found[key].se for key in "abc"] == ["serial", "serial", "classical"]
        for key in "abc":
            alone = filled(Accumulator(), frame.time[keys == key], y[keys == key]).fit()
            assert errors(found[key]) == pytest.approx(errors(alone), rel=1e-6)
            assert found[key].interval(t[-1] + 1e5) == pytest.approx(alone.interval(t[-1] + 1e5), rel=1e-6)


@pytest.mark.parametrize("kind", MAKERS)
def test_independent_noise_mostly_gives_the_classical_figures_exactly(kind):
    t, _, rng = series(500)
    models = [filled(MAKERS[kind](), t, rng.normal(size=len(t))) for _ in range(400)]
    same = [model.fit().to_dict() == model.fit(se="classical").to_dict() for model in models]
    assert 0.87 < np.mean(same) < 0.96


@pytest.mark.parametrize(
    ("noise", "least"), [(fading, 0.94), (lambda rng, n: rng.normal(size=n).cumsum(), 0.8)]
)
@pytest.mark.parametrize("kind", MAKERS)
def test_the_slope_s_interval_holds(kind, noise, least):
    t, _, rng = series()
    terms = [filled(MAKERS[kind](), t, noise(rng, len(t))).fit().terms[-1] for _ in range(300)]
    assert np.mean([term.low < 0 < term.high for term in terms]) > least
    assert np.median([term.high - term.estimate for term in terms]) < 2.5 * np.quantile(
        [abs(term.estimate) for term in terms], 0.95
    )


@pytest.mark.parametrize("keep", [0, 0.9])
def test_an_x_that_varies_inside_blocks_has_about_the_error_of_newey_and_west(keep):
    t, y, rng = series(50_000)
    x = np.c_[t, fading(rng, len(t), keep)]
    theirs = sm.OLS(y, sm.add_constant(x - x[0])).fit(cov_type="HAC", cov_kwds={"maxlags": 200})
    ours = filled(Accumulator(2, time_unit="s"), x, y).fit()
    assert ours.terms[2].stderr == pytest.approx(theirs.bse[2], rel=0.3)


def test_all_figures_agree_with_the_wider_covariance():
    t, y, rng = series()
    model = filled(Accumulator(2, time_unit="s"), np.c_[t, fading(rng, len(t))], y)
    fit, classical = model.fit(), model.fit(se="classical")
    estimates = np.array([term.estimate for term in fit.terms])
    assert list(estimates) == [term.estimate for term in classical.terms]
    factors = [ours.stderr / theirs.stderr for ours, theirs in zip(fit.terms, classical.terms, strict=True)]
    assert min(factors) > 1 and fit.figures.widening == pytest.approx(max(factors[1:]))
    assert np.sqrt(fit.covariance.diagonal()) == pytest.approx([term.stderr for term in fit.terms])
    assert fit.f == pytest.approx(estimates[1:] @ np.linalg.solve(fit.covariance[1:, 1:], estimates[1:]) / 2)


def test_a_random_walk_s_forecasts_hold():
    rng, t, hits = np.random.default_rng(0), 1.7e9 + np.arange(800.0), []
    for _ in range(300):
        y = rng.normal(size=800).cumsum()
        low, high = filled(Accumulator(time_unit="s"), t[:400], y[:400]).fit().interval(t[[410, 600, 799]])
        hits.append((low < y[[410, 600, 799]]) & (y[[410, 600, 799]] < high))
    assert min(np.mean(hits, 0)) > 0.88


@pytest.mark.parametrize("se", ["auto", "classical"])
@pytest.mark.parametrize("kind", ["mean", "prediction"])
def test_solving_inverts_the_band(se, kind):
    t, y, _ = series()
    fit = filled(Accumulator(time_unit="s"), t, y).fit(se=se)
    for target in (-5, 15, 50):
        x, low, high = fit.solve(target, kind)
        assert [fit.interval(low, kind)[1], fit.predict(x), fit.interval(high, kind)[0]] == pytest.approx(
            [target] * 3
        )
        _, low, high = serial.passage(fit.figures, target, 0.95)
        line = fit.solve(target)
        if se == "classical":
            assert (low - x, high - x) == pytest.approx((line.low - x, line.high - x), rel=1e-6)
        else:
            assert low < line.low + 1e-3 and line.high - 1e-3 < high


def test_a_plain_x_is_classical_unless_serial_is_asked_for_in_time():
    t, y, _ = series()
    x = t - t[0]
    plain, asked = filled(Accumulator(), x, y), filled(Accumulator(se="serial"), x, y)
    assert (plain.fit().se, serial.sentence(plain.fit()), asked.fit().se) == ("classical", None, "serial")
    assert asked.fit(se="auto").to_dict() == plain.fit().to_dict()
    assert errors(filled(Window(5000), x, y).fit(se="serial")) == pytest.approx(errors(asked.fit()))
    assert filled(Accumulator(time_unit="day"), x, y).fit().se == "serial"
    with pytest.raises(UsageError, match='se="serial"'):
        plain.fit(se="serial")
    with pytest.raises(UsageError, match="need the rows"):
        plain.fit(se="hc1")


def test_a_missing_time_costs_no_row():
    t, y, rng = series()
    t[::10], x = np.nan, fading(rng, len(t))
    model, plain = filled(Accumulator(), x, y, t=t), filled(Accumulator(), x, y)
    model.update(1.0, 2.0, t=math.nan)
    plain.update(1.0, 2.0)
    assert (model.n, model.slope, model.fit().se) == (plain.n, plain.slope, "serial")


def test_rounding_is_no_dependence():
    t = 1.7e9 + np.arange(100_000.0)
    for y in (0.1 * (t - t[0]), 1e6 + 1e-7 * (t - t[0]), np.full(len(t), 0.3)):
        assert filled(Accumulator(time_unit="s"), t, y).fit().se == "classical"


def test_a_long_gap_leaves_the_blocks_fine():
    t, y, _ = series()
    t[1500:] += 3e8
    assert filled(Accumulator(time_unit="s"), t, y).fit().figures.widening > 3


def test_decay_forgets_old_noise_however_long_it_runs():
    t, y, _ = series(200_000)
    y[:150_000] *= 1e6
    long, short = (
        filled(Decay("1h", time_unit="s"), t[rows], y[rows]) for rows in (slice(None), slice(170_000, None))
    )
    assert long.fit().se == "serial"
    assert errors(long.fit()) == pytest.approx(errors(short.fit()), rel=1e-6)


def test_a_new_column_keeps_the_blocks():
    t, y, rng = series()
    x = np.c_[rng.integers(0, 2, len(t)) * (np.arange(len(t)) >= 100), t]
    grown = widened(
        filled(Accumulator(), pd.to_datetime(t[:100], unit="s"), y[:100]), "ab", (False, True), [-1, 0]
    )
    whole = grown.blank()
    fits = filled(grown, x[100:], y[100:]).fit(), filled(whole, x, y).fit()
    assert fits[0].se == "serial"
    assert errors(fits[0]) == pytest.approx(errors(fits[1]), rel=1e-4)


def test_a_clear_trend_stays_clear(reference):
    table = pd.read_csv(
        reference / "real" / "gistemp_GLB.Ts+dSST.csv", skiprows=1, na_values="***", index_col=0
    )
    months = table.loc[1970:].iloc[:, :12].to_numpy(float).ravel()
    fit = filled(Accumulator(time_unit="year"), 1970 + np.arange(len(months)) / 12, months).fit()
    assert fit.se == "serial"
    assert 0.13 < 10 * fit.terms[1].low < 10 * fit.terms[1].high < 0.24
