import io
import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from click.testing import CliRunner

import streamfit
from streamfit.cli import commands

LINE = "x,y\n1,2\n2,4\n3,5\n4,4\n5,5\n"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, *more):
    return CliRunner().invoke(commands, [*line.split(), *more], catch_exceptions=False)


def put(name, text):
    with open(name, "w") as file:
        file.write(text)


def saved(text, options=""):
    put("in.csv", text)
    run(f"fit in.csv --save s {options}")


def records(line, *more):
    return [json.loads(row) for row in run(f"predict s --json {line}", *more).stdout.splitlines()]


def table(line):
    return pd.read_csv(io.StringIO(run(f"predict s {line}").stdout), dtype={"id": str})


def test_at_gives_the_prediction_interval_and_says_when_it_extrapolates():
    saved(LINE)
    inside, beyond = records("--at 5 --at 6")
    assert (inside["extrapolated"], beyond["extrapolated"]) == (False, True)
    assert [beyond[k] for k in ("prediction", "low", "high")] == pytest.approx(
        [5.8, 1.67508, 9.92492], abs=1e-5
    )
    assert "Extrapolated" in run("predict s --at -1").stdout
    assert "Extrapolated" not in run("predict s --at 2").stdout


@pytest.mark.parametrize("degree", [1, 2])
def test_solve_ends_where_the_intervals_just_hold_the_reading(degree):
    x = np.arange(10.0)
    y = 2 * x + 0.05 * x**2 + np.random.default_rng(0).normal(0, 0.2, 10)
    saved(pd.DataFrame({"x": x, "y": y}).to_csv(index=False), f"--degree {degree}")
    (found,) = records("--solve 11")
    places = np.vander([found["low"], found["x"], found["high"]], degree + 1)
    frame = sm.OLS(y, np.vander(x, degree + 1)).fit().get_prediction(places).summary_frame()
    assert [frame.obs_ci_upper[0], frame["mean"][1], frame.obs_ci_lower[2]] == pytest.approx(
        [11] * 3, rel=1e-9
    )
    assert not found["extrapolated"]


def test_solve_without_one_answer():
    saved(LINE)
    assert "unbounded" in run("predict s --solve 4").stdout
    saved("x,y\n-2,4\n-1,1\n0,0.1\n1,1\n2,4\n", "--degree 2")
    assert "ambiguous" in run("predict s --solve 2").stderr
    assert run("predict s --solve -5").exit_code == 1


def test_times_are_read_as_the_fitted_file_was():
    saved("t,v\n30/01/2026 00:00,1\n31/01/2026 00:00,2\n01/02/2026 00:00,3\n")
    assert records("--at", "03/02/2026 12:00")[0]["prediction"] == pytest.approx(5.5)
    assert records("--at 2026-02-02")[0]["prediction"] == pytest.approx(4)
    assert records("--solve 4")[0]["x"] == pytest.approx(
        datetime(2026, 2, 2, tzinfo=UTC).timestamp(), abs=1e-3
    )
    saved("t,v\n1767225600000,1\n1767225601000,2\n1767225602000,3\n", "--time-unit ms")
    assert records("--at 1767225603000")[0]["prediction"] == pytest.approx(4)
    assert "2026-01-01 00:00:03" in run("predict s --solve 4").stdout


def test_a_file_keeps_its_rows_and_columns():
    saved(LINE)
    put("new.csv", "id,y,x,low\n007,3,2,a\n=b,,6,b\nc,1,,c\n")
    result = table("new.csv")
    assert list(result) == [
        "x",
        "y",
        "id",
        "low",
        "prediction",
        "fit_low",
        "high",
        "residual",
        "extrapolated",
    ]
    assert result.id.tolist() == ["007", "'=b", "c"]
    assert result.prediction.tolist() == pytest.approx([3.4, 5.8, np.nan], nan_ok=True)
    assert result.residual.tolist() == pytest.approx([-0.4, np.nan, np.nan], nan_ok=True)
    assert result.extrapolated.tolist() == [0, 1, 0]
    assert "Extrapolated 1 of 3 rows" in run("predict s new.csv").stderr
    assert [row["extrapolated"] for row in records("new.csv")] == [False, True, False]
    put("bare.csv", "x\n1\n2\n")
    assert list(table("bare.csv")) == ["x", "prediction", "low", "high", "extrapolated"]


def test_groups_and_several_x_over_many_batches():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": random.random(70_000), "b": random.random(70_000), "g": random.choice([*"pqr"], 70_000)}
    )
    frame = frame.assign(y=frame.a * (frame.g == "p") + 2 * frame.b, id=frame.index.astype(str))
    saved(frame[frame.g != "r"].to_csv(index=False), "-x a -x b -y y --by g")
    assert [row["prediction"] for row in records("--at 1,10")] == pytest.approx([21, 20])
    put("new.csv", frame.to_csv(index=False))
    result = table("new.csv")
    assert result.id.tolist() == frame.id.tolist()
    np.testing.assert_allclose(result.prediction, frame.y.where(frame.g != "r"), atol=1e-12)


@pytest.mark.parametrize(
    "line", ["", "--at 1 --solve 2", "--at soon", "--at 2026-01-01", "in.csv -o s", "in.csv -o in.csv"]
)
def test_wrong_calls_change_nothing(line):
    saved(LINE)
    assert run(f"predict s {line}").exit_code == 2
    assert len(table("in.csv")) == 5


def test_many_groups_keep_their_rows_in_order():
    frame = pd.DataFrame({"g": np.arange(70_000) % 50, "x": np.arange(70_000), "id": "a"})
    saved(frame.assign(y=frame.g * frame.x).to_csv(index=False), "-x x -y y --by g")
    np.testing.assert_array_equal(table("in.csv").prediction, frame.g * frame.x)


def calibration(seed=0, size=40):
    random = np.random.default_rng(seed)
    conc = np.geomspace(1, 1000, size)
    return pd.DataFrame({"conc": conc, "signal": 3 * conc * random.normal(1, 0.02, size), "w": conc**-2})


@pytest.mark.parametrize("weight", ["w", "1/conc^2"])
def test_new_rows_have_their_own_weights(weight):
    standards, new = calibration(), calibration(1, 7)
    saved(standards.to_csv(index=False), f"-x conc -y signal --weight {weight}")
    put("new.csv", new.to_csv(index=False))
    theirs = sm.WLS(standards.signal, sm.add_constant(standards.conc), standards.w).fit()
    expected = theirs.get_prediction(sm.add_constant(new.conc), weights=new.w).conf_int(obs=True)
    np.testing.assert_allclose(table("new.csv")[["low", "high"]], expected, 1e-9)
    assert records("--at 1000 --weight 1e-6")[0]["high"] == pytest.approx(expected[-1, 1])
    put("bare.csv", "conc\n1000\n")
    for line in ("--at 1000", "bare.csv"):
        if weight == "w":
            result = run(f"predict s {line}")
            assert (result.exit_code, "--weight" in result.stderr) == (2, True)
            assert run(f"predict s {line} --interval mean").exit_code == 0
        else:
            assert records(line)[0]["high"] == pytest.approx(expected[-1, 1])


def test_unknowns_of_a_weighted_calibration_are_covered():
    inside = []
    for seed in range(15):
        saved(calibration(seed).to_csv(index=False), "-x conc -y signal --weight 1/conc^2")
        unknowns = calibration(100 + seed, 100)
        put("new.csv", unknowns[["signal"]].to_csv(index=False))
        found = table("new.csv")
        inside.append((found.low < unknowns.conc) & (unknowns.conc < found.high))
    assert 0.92 < np.mean(inside) < 0.98
    assert np.mean(np.array(inside)[:, -20:]) > 0.9


@pytest.mark.parametrize(
    "options", ["", "--degree 2", "-x log(conc) -y log(signal)", "-x 1/conc -y 1/signal"]
)
def test_a_file_of_unknowns_equals_solving_each(options):
    saved(calibration().head(10)[["conc", "signal"]].to_csv(index=False), options)
    put("new.csv", "id,signal\na,6\nb,\nc,20\n")
    found = table("new.csv")
    assert list(found)[-4:] == ["conc", "low", "high", "extrapolated"]
    each = [[row[name] for name in ("x", "low", "high")] for row in records("--solve 6 --solve 20")]
    np.testing.assert_allclose(found.loc[[0, 2], ["conc", "low", "high"]], each)
    assert each[0][1] < each[0][0] == pytest.approx(2, rel=0.05) and each[0][0] < each[0][2]
    assert found.extrapolated.tolist() == [0, 0, 1]
    assert "No answer for 1 of 3 rows" in run("predict s new.csv").stderr
    assert table("in.csv --solve signal").fit_conc[3] == pytest.approx(calibration().conc[3], rel=0.1)


def test_terms_and_levels_take_raw_columns():
    rows = [(price, day, 2 * np.log(price) + (day == 7)) for price in (1, 2, 5) for day in (5, 6, 7)]
    text = "price,when,sold\n" + "".join(f"{p},2026-03-0{d} 10:00,{s}\n" for p, d, s in rows)
    saved(text, "-x log(price) -x C(weekday(when)) -y sold --where price<9")
    for at in ("10,2026-03-14", "when=2026-03-14,price=10"):
        assert records("--at", at)[0]["prediction"] == pytest.approx(2 * np.log(10) + 1)
    assert "At price = 10, when = 2026-03-14" in run("predict s --at 10,2026-03-14").stdout
    assert "has not seen weekday(when) = 1" in run("predict s --at 10,2026-03-09").stderr
    assert "no value at price = -1" in run("predict s --at=-1,2026-03-14").stderr
    put("new.csv", "when,price\n2026-03-13,10\n2026-03-09,1\n2026-03-13,0\n")
    assert table("new.csv").prediction.tolist() == pytest.approx(
        [2 * np.log(10), np.nan, np.nan], nan_ok=True
    )
    assert table("new.csv --where price==10").price.tolist() == [10]
    notes = run("predict s new.csv").stderr
    assert "1 of 3 rows: the fit has not seen their level, such as weekday(when) = 1" in notes
    assert "1 of 3 rows: x is missing" in notes


def test_levels_alone():
    saved("site,v\na,1\na,3\nb,7\nb,9\n", "-x C(site) -y v")
    put("new.csv", "id,site\n1,b\n")
    assert table("new.csv").prediction.tolist() == [8] == [records("--at b")[0]["prediction"]]


def test_a_season_is_in_the_prediction():
    t = 1_767_225_600 + 3600 * np.arange(120)
    v = t % 10**7 / 1e5 + np.sin(2 * np.pi * (t % 86400) / 86400)
    frame = pd.DataFrame({"t": pd.to_datetime(t, unit="s"), "v": v})
    saved(frame[:96].to_csv(index=False), "--season day")
    put("new.csv", frame[96:].to_csv(index=False))
    np.testing.assert_allclose(table("new.csv").prediction, v[96:], 1e-9)
    assert records("--at", "2026-01-05 06:00")[0]["prediction"] == pytest.approx(v[102])


def test_several_y_are_applied_one_at_a_time():
    saved("g,x,a,b\n1.0,0,0,0\n1.0,1,2,3\n", "-x x -y a -y b --by g")
    assert {row["target"]: row["prediction"] for row in records("--at 2")} == {"a": 4, "b": 6}
    put("new.csv", "g,x\n1,2\n")
    assert "-y: one of a, b" in run("predict s new.csv").stderr
    assert table("new.csv -y b").prediction.tolist() == [6]


def test_weights_are_asked_for_where_only_the_sums_show_them():
    for model, w, code in ((streamfit.Accumulator(), [1, 4, 9], 2), (streamfit.Decay(2), None, 0)):
        model.update_many([1, 2, 3], [2, 4, 7], w)
        streamfit.save(model, "s")
        assert run("predict s --at 2").exit_code == code
