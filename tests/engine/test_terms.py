"""Several y, C(column) and seasons."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from click.testing import CliRunner
from distributed import Client

import streamfit
from streamfit.cli import commands
from streamfit.errors import DataError, StreamfitError, UsageError

DAY = 86400


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr("streamfit.engine.plan.SMALLEST_PART", 1)


def run(*arguments):
    return CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)


def records(*arguments):
    return [json.loads(line) for line in run(*arguments, "--json").stdout.splitlines()]


@pytest.fixture(scope="module")
def rows():
    random, hours = np.random.default_rng(2), np.arange(24 * 30)
    rows = pd.DataFrame({"time": pd.Timestamp("2026-01-01") + pd.to_timedelta(hours, "h"), "hours": hours})
    rows = rows.assign(
        load=random.normal(size=len(rows)), shift=11 - hours // 60, site=np.where(hours % 5, "b", "a")
    )
    rows["temp1"] = 0.01 * hours + 3 * np.sin(2 * np.pi * hours / 24) + random.normal(0, 0.1, len(rows))
    rows["temp2"] = (rows.load * 2 + rows["shift"] ** 2 + random.normal(size=len(rows))).where(hours % 10 > 0)
    return rows


@pytest.fixture(scope="module")
def path(rows, tmp_path_factory):
    rows.to_csv(path := tmp_path_factory.mktemp("terms") / "rows.csv", index=False)
    return path


@pytest.mark.parametrize("by", [[], ["--by", "site"]])
def test_several_y_are_each_fitted_as_if_alone(path, tmp_path, by):
    asked = ["fit", path, "-x", "load", *by, "--threads", 1]
    together = records(*asked, "-y", "temp*", "--save", tmp_path / "s")
    alone = [record for y in ("temp1", "temp2") for record in records(*asked, "-y", y)]
    assert together == sorted(alone, key=lambda record: str(record["group"]))
    assert together[0]["missing"] == 0 < together[1]["missing"]
    assert records("show", tmp_path / "s") == together


def test_the_name_of_y_is_a_key_and_a_column(rows, tmp_path):
    fits = streamfit.fit(rows, "load", ["temp2", "temp1"], plot=tmp_path / "both.svg")
    assert list(fits) == fits.to_polars()["y"].to_list() == ["temp2", "temp1"]
    assert fits["temp1"].target == "temp1" and fits["temp1"].group == {}
    assert "temp1" in (tmp_path / "both.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("intercept", [True, False])
def test_levels_are_found_on_the_way_and_sorted_as_numbers(rows, path, threads, intercept):
    fit = streamfit.fit(path, ["C(shift)", "load", "C(site)"], "temp2", threads=threads, intercept=intercept)
    expected = smf.ols("temp2 ~ C(shift) + C(site) + load" + " - 1" * (not intercept), rows).fit()
    assert [term.name for term in fit.terms[-4:]] == ["shift=9", "shift=10", "shift=11", "site=b"]
    assert sorted(term.stderr for term in fit.terms) == pytest.approx(sorted(expected.bse), rel=1e-9)
    assert fit.predict(rows[:50]) == pytest.approx(expected.predict(rows[:50]).to_numpy(), rel=1e-9)


def test_levels_alone_give_the_means_and_an_unknown_one_no_prediction():
    table = {"kind": ["b", "a", "b", None, "c", "0"], "y": [1, 5, 3, 9, 4, None]}
    fit = streamfit.fit(table, ["C(kind)", "C(kind)"], "y")
    assert ([term.name for term in fit.terms], fit.n, fit.missing) == (
        ["intercept", "kind=b", "kind=c"],
        4,
        2,
    )
    assert fit.predict(["a", "b", "z"]) == pytest.approx([5, 2, np.nan], nan_ok=True)
    assert pickle.loads(pickle.dumps(fit)).predict({"kind": "c"}) == 4


def test_too_many_levels_point_to_absorb():
    with pytest.raises(DataError, match="--absorb id"):
        streamfit.fit({"id": np.arange(1200), "y": np.arange(1200)}, "C(id)", "y")


@pytest.mark.parametrize(
    "options",
    [
        ["-x", "load", "-x", "C(shift)", "-y", "temp2"],
        ["-x", "C(shift)", "-y", "temp*", "--by", "site"],
        ["-x", "load", "-y", "temp2", "--absorb", "shift"],
        ["-x", "time", "-y", "temp1", "--season", "day"],
    ],
)
def test_saved_and_updated_states_give_the_fit_of_all_rows(rows, path, tmp_path, options):
    def figures(*arguments):
        return [
            term[name]
            for one in records(*arguments)
            for term in one["terms"]
            for name in ("estimate", "stderr")
        ]

    expected = pytest.approx(figures("fit", path, *options), rel=1e-7)
    for name, part in (("a", rows[:300]), ("b", rows[300:])):
        part.to_csv(tmp_path / f"{name}.csv", index=False)
        run("fit", tmp_path / f"{name}.csv", *options, "--save", tmp_path / name)
        updated = figures("fit", tmp_path / "*.csv", *options, "--update", tmp_path / "nightly")
    run("merge", tmp_path / "a", tmp_path / "b", "-o", tmp_path / "all")
    assert updated == expected and figures("show", tmp_path / "all") == expected
    model = streamfit.load(tmp_path / "all")
    fits = model.fits() if isinstance(model, streamfit.Groups) else model.fit()
    assert str(fits).splitlines()[0] == run("show", tmp_path / "all").stdout.splitlines()[0]


def test_a_season_is_its_harmonics_and_the_rate_is_the_trends(rows, path):
    waves = " + ".join(f"np.{f}({k} * 2 * np.pi * hours / 24)" for k in (1, 2, 3, 4) for f in ("sin", "cos"))
    expected = smf.ols(f"temp1 ~ hours + {waves}", rows).fit()
    for x in ("time", "hours"):
        fit = streamfit.fit(path, x, "temp1", season="day", per="hour", se="classical", threads=3)
        assert fit.rate == fit.to_dict()["rate"] == pytest.approx(expected.params.hours, rel=1e-10)
        assert fit.rate_interval == pytest.approx(tuple(expected.conf_int().loc["hours"]), rel=1e-10)
        assert fit.predict(rows[x]) == pytest.approx(expected.fittedvalues.to_numpy(), abs=1e-9)


def test_a_limit_is_reached_when_the_peaks_reach_it(rows):
    fit = streamfit.fit(rows, "hours", "temp1", season="day")
    x, low, high = fit.solve(13.02)
    assert low <= x <= high and x == pytest.approx(42 * 24 + 6, abs=2)
    assert fit.predict(x) == pytest.approx(13.02) and fit.predict(np.arange(720, x, 0.1)).max() < 13.02
    assert np.isnan(fit.solve(-5).x)


def test_a_season_goes_with_a_degree_and_with_another_season(rows):
    bent = rows.assign(y=rows.temp1 + 1e-5 * rows.hours**2 + np.cos(2 * np.pi * rows.hours / 168))
    fit = streamfit.fit(bent, "time", "y", season=["week", "day"], degree=2, per="hour")
    low, high = fit.rate_interval
    assert fit.residual_std == pytest.approx(0.1, rel=0.1) and low < 0.01 + 2e-5 * 719 < high < low + 1e-3


def test_only_waves_that_the_rows_can_show_are_fitted(rows):
    fit = streamfit.fit(rows[::6], "time", "temp1", season="day")
    assert fit.status == "ok" and fit.names[1:] == ("season_day_sin1", "season_day_cos1", "season_day_cos2")
    with pytest.raises(DataError, match="too far apart"):
        streamfit.fit(rows[::24], "time", "temp1", season="day")
    with pytest.raises(DataError, match="less than one year"):
        streamfit.fit(rows, "time", "temp1", season="year")
    for wrong in ({"x": "load", "season": "day"}, {"x": "time", "season": "24"}):
        with pytest.raises(UsageError):
            streamfit.fit(rows, y="temp1", **wrong)


@pytest.mark.parametrize(
    ("shape", "advice"),
    [
        (lambda t: np.sin(2 * np.pi * t / DAY), "--season day"),
        (lambda t: (t / DAY % 7 > 5) * 2.0, "--season week"),
        (lambda t: t / (5 * 3600) % 1 * 3, "--season 5h"),
        (lambda t: (t / t[-1]) ** 2 * 20, "--degree 2"),
        (lambda t: t / t[-1], None),
    ],
)
def test_the_report_names_the_option_for_what_is_left_in_the_residuals(shape, advice):
    t = np.arange(0, 60 * DAY, 240)
    y = shape(t) + np.random.default_rng(3).normal(0, 0.5, len(t))
    report = str(streamfit.fit({"time": t.astype("M8[s]"), "y": y}))
    lines = [line for line in report.splitlines() if "--" in line]
    assert [advice in line for line in lines] == [True] * bool(advice)


def test_wandering_noise_is_not_taken_for_a_cycle():
    t = np.arange(0, 10 * DAY, 1800).astype("M8[s]")
    walks = np.random.default_rng(4).normal(size=(40, len(t))).cumsum(axis=1)
    assert not any("--season" in str(streamfit.fit({"time": t, "y": walk})) for walk in walks)


def test_predict_goes_by_name_and_names_what_is_wrong(rows):
    fit = streamfit.fit(rows, ["load", "hours"], "temp2")
    expected = fit.predict([rows.load[3], 3])
    assert fit.predict(rows.iloc[3]) == fit.predict(rows[["hours", "load"]])[3] == expected
    assert fit.predict({"hours": [2, 3], "load": rows.load[3]})[1] == expected
    for wrong in (
        rows[["load", "shift"]],
        {"load": 1},
        {"load": 1, "hours": "x"},
        {"load": 1, "hours": rows.time[0]},
    ):
        with pytest.raises(StreamfitError, match="'hours'"):
            fit.predict(wrong)
    line = streamfit.fit({"x": [0, 1, 2], "y": [1, 3, 5]})
    assert line.solve([3, 7]).x.tolist() == [1, 3]


def test_predict_works_out_terms_from_raw_columns(rows):
    zoned = rows.assign(time=rows.time.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    fit = streamfit.fit(zoned, ["log(hours + 1)", "C(hour(time))", "load * (site == 'a')"], "temp1")
    assert np.mean((zoned.temp1 - fit.predict(zoned)) ** 2) == pytest.approx(fit.mse, rel=1e-10)
    assert fit.predict(zoned.iloc[5]) == fit.predict(zoned)[5]
    with pytest.raises(UsageError, match="'hours'"):
        fit.predict(zoned[["time", "load", "site"]])


@pytest.mark.parametrize(
    ("start", "step", "se"),
    [(1.7e9, 60, "serial"), (1.7e12, 6e4, "serial"), (4e9, 1e6, "classical"), (0, 1, "classical")],
)
@pytest.mark.parametrize("threads", [1, 4])
def test_the_size_of_a_unix_time_makes_an_x_a_time(tmp_path, start, step, se, threads):
    walk = np.random.default_rng(5).normal(size=600).cumsum()
    np.savetxt(tmp_path / "log.csv", np.column_stack([start + step * np.arange(600), walk]), "%.3f", ",")
    assert streamfit.fit(tmp_path / "log.csv", threads=threads).se == se
    assert streamfit.fit(tmp_path / "log.csv", threads=threads, method="robust").se == se
    assert streamfit.curve(tmp_path / "log.csv", f"a + b * (x - {start})", [0, 0], threads=threads).se == se
    if start != 1.7e9:
        for needs_a_unit in ({"per": "hour"}, {"season": "1h"}):
            with pytest.raises(UsageError, match="time-unit"):
                streamfit.fit(tmp_path / "log.csv", **needs_a_unit)


def test_the_time_among_several_x_has_its_rate(path):
    (record,) = records("fit", path, "-x", "load", "-x", "time", "-y", "temp1", "--per", "day")
    assert record["rate"] == record["terms"][2]["rate"] == record["terms"][2]["estimate"] * DAY
    assert run("fit", path, "-x", "load", "-x", "shift", "-y", "temp1", "--per", "day").exit_code == 2


def test_a_cluster_gives_what_threads_do(path):
    jobs = [
        {"x": ["load", "C(shift)"], "y": "temp*", "by": "site", "se": "hac"},
        {"x": "load", "y": ["temp2", "temp1"], "absorb": "shift", "cluster": "site"},
        {"x": "time", "y": ["temp1", "load"], "absorb": "site", "season": "day"},
        {"x": "load", "y": ["temp1", "hours"], "method": "robust"},
    ]
    with Client(
        n_workers=1, threads_per_worker=2, dashboard_address="127.0.0.1:0", host="127.0.0.1"
    ) as client:
        for job in jobs:
            there, here = (
                streamfit.fit(path, **job, **how).to_pandas() for how in ({"client": client}, {"threads": 1})
            )
            pd.testing.assert_frame_equal(there, here, rtol=1e-7)


def test_a_series_of_the_raw_column_is_worked_out_like_a_frame():
    frame = pd.DataFrame({"price": [1.0, 2, 4, 8], "sold": [3.0, 5, 7, 9]})
    fit = streamfit.fit(frame, "log2(price)", "sold")
    assert fit.predict(frame.price) == pytest.approx(frame.sold)
    assert fit.predict(np.log2(frame.price.to_numpy())) == pytest.approx(frame.sold)


def test_a_season_is_solved_after_a_moment(tmp_path):
    hours = np.arange(240)
    frame = pd.DataFrame(
        {"time": pd.to_datetime(hours, unit="h"), "y": hours / 24 + np.sin(hours * np.pi / 12)}
    )
    fit = streamfit.fit(frame, "time", "y", season="day", save=tmp_path / "state")
    assert fit.solve(5, after=pd.Timestamp("1970-01-02")) == fit.solve(5, after=DAY)
    assert 4 * DAY < fit.solve(5, after=DAY).x < 5 * DAY
    assert "after the last reading" in run("predict", tmp_path / "state", "--solve", 5).stdout


def test_what_cannot_be_a_column_is_explained():
    frame = pd.DataFrame({"a": [1, 2, 1], "b": [2, 1, 3]})
    for role in ("x", "y", "by", "weight", "time"):
        with pytest.raises(UsageError, match="given by name"):
            streamfit.fit(frame, **{role: frame.a})
    with pytest.raises(UsageError, match=r"is an expression.*C\(a % 2\)"):
        streamfit.fit(frame, "a", "b", by="a % 2")
    with pytest.raises(UsageError, match="of the same column"):
        streamfit.fit(frame, "C(a)", "b", by="a")


@pytest.mark.parametrize("season", [(), ("--season", "day")])
def test_a_table_of_polynomials_has_the_rate_of_each(tmp_path, season):
    hours = np.arange(200)
    frame = pd.DataFrame({"time": pd.to_datetime(hours, unit="h"), "g": hours % 3})
    frame["y"] = (1 + frame.g) * (hours / 24) ** 2
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    rates = [2 * (1 + g) * hours[g::3][-1] / 24 for g in (2, 1, 0)]
    options = ("-x", "time", "-y", "y", "--by", "g", "--degree", 2, "--per", "day", "--sort=-rate", *season)
    shown = records("fit", path, *options, "-o", tmp_path / "fits.csv")
    assert [record["rate"] for record in shown] == pytest.approx(rates)
    assert pd.read_csv(tmp_path / "fits.csv").rate.tolist() == pytest.approx(rates)


@pytest.mark.parametrize("hours", [3, 6, 12])
def test_devices_that_report_at_their_own_minute_each_get_a_seasonal_trend(hours):
    times = np.arange(0, 30 * DAY, hours * 3600) + np.array([[600], [2500], [4000], [7000]])
    frame = pd.DataFrame({"time": pd.to_datetime(times.ravel(), unit="s")})
    frame["device"] = np.repeat(range(4), times.shape[1])
    frame["y"] = times.ravel() / DAY + np.sin(times.ravel() * 2 * np.pi / DAY + 1)
    fits = streamfit.fit(frame, "time", "y", by="device", season="day", per="day")
    assert [fit.rate for fit in fits.values()] == pytest.approx([1] * 4)
